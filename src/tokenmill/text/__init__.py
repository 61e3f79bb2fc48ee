"""Cut, normalise and filter texts, in that order."""
