"""Pack text, chats and preference pairs into token shards, and see what the model will see.

Only the names in `__all__` are public. They are imported on first use, so that
`import tokenmill` and `tokenmill --help` load no heavy library.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from tokenmill.errors import DataError, TokenmillError, TokenmillWarning, UsageError
from tokenmill.version import __version__

if TYPE_CHECKING:
    from tokenmill.chat.api import encode_chat
    from tokenmill.checks import check
    from tokenmill.conversion.api import convert
    from tokenmill.dataset import Dataset, Document, Split, open
    from tokenmill.dataset.queries.sampling import sample
    from tokenmill.inspector import Translator, inspect, inspect_ids
    from tokenmill.inspector.comparing import compare
    from tokenmill.packing.api import pack
    from tokenmill.packing.preview import preview
    from tokenmill.tokenizer import Tokenizer, load_tokenizer

_MODULES = {
    "Dataset": "dataset",
    "Document": "dataset",
    "Split": "dataset",
    "Tokenizer": "tokenizer",
    "Translator": "inspector",
    "check": "checks",
    "compare": "inspector.comparing",
    "convert": "conversion.api",
    "encode_chat": "chat.api",
    "inspect": "inspector",
    "inspect_ids": "inspector",
    "load_tokenizer": "tokenizer",
    "open": "dataset",
    "pack": "packing.api",
    "preview": "packing.preview",
    "sample": "dataset.queries.sampling",
}

__all__ = [
    "DataError",
    "Dataset",
    "Document",
    "Split",
    "Tokenizer",
    "TokenmillError",
    "TokenmillWarning",
    "Translator",
    "UsageError",
    "__version__",
    "check",
    "compare",
    "convert",
    "encode_chat",
    "inspect",
    "inspect_ids",
    "load_tokenizer",
    "open",
    "pack",
    "preview",
    "sample",
]


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'tokenmill' has no attribute {name!r}")
    return getattr(import_module(f"tokenmill.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
