"""Tokenizers behind one interface. No code outside this package imports a tokenizer library."""

from tokenmill.tokenizer.base import Tokenizer
from tokenmill.tokenizer.loading import TokenizerSource, load_tokenizer
from tokenmill.tokenizer.results import Aligned, Encoded

__all__ = ["Aligned", "Encoded", "Tokenizer", "TokenizerSource", "load_tokenizer"]
