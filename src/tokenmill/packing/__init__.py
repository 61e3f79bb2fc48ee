"""The pipeline behind `tokenmill pack`: plan, encode, dedup, order, assemble, publish."""
