"""Datasets on disk: opening, reading, writing and publishing them."""
