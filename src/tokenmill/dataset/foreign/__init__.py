"""Shards that another tool wrote: finding them, and working out what they do not record."""
