"""See how tokenizers cut a text, and compare them on a corpus or across languages."""

from tokenmill.inspector.candidates import known_tokenizers
from tokenmill.inspector.decoding import Decoding, inspect_ids
from tokenmill.inspector.inspection import Inspection, inspect
from tokenmill.inspector.translation import Translator

__all__ = ["Decoding", "Inspection", "Translator", "inspect", "inspect_ids", "known_tokenizers"]
