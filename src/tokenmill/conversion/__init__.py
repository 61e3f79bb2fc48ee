"""The same tokens in another layout, through the writers that `pack` uses."""
