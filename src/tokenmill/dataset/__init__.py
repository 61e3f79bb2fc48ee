"""Datasets on disk: opening, reading, writing and publishing them."""

from tokenmill.dataset.dataset import Dataset
from tokenmill.dataset.document import Document
from tokenmill.dataset.opening import open
from tokenmill.dataset.split import Split

__all__ = ["Dataset", "Document", "Split", "open"]
