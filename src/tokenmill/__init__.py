"""Pack text, chats and preference pairs into token shards, and see what the model will see.

Only the names in `__all__` are public. They are imported on first use, so that
`import tokenmill` and `tokenmill --help` load no heavy library.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from tokenmill.core.errors import DataError, TokenmillError, TokenmillWarning, UsageError
from tokenmill.core.version import __version__

if TYPE_CHECKING:
    from tokenmill.api.about_datasets import card, diff
    from tokenmill.api.building import clean, pack, preview, read, train_tokenizer
    from tokenmill.api.datasets import Dataset, Split, open
    from tokenmill.api.from_datasets import convert, mix, remove
    from tokenmill.chat.encode_one import encode_chat
    from tokenmill.checks import check
    from tokenmill.dataset.document import Document, collate
    from tokenmill.inspector import Translator, inspect, inspect_ids
    from tokenmill.inspector.comparing import compare
    from tokenmill.query.sampling import sample
    from tokenmill.steps.batch import Batch
    from tokenmill.steps.normalize import normalize
    from tokenmill.steps.step import Signal, Step
    from tokenmill.steps.user_steps import batch_step
    from tokenmill.tokenizer import Tokenizer, load_tokenizer

_MODULES = {
    "Batch": "steps.batch",
    "Dataset": "api.datasets",
    "Document": "dataset.document",
    "Signal": "steps.step",
    "Split": "api.datasets",
    "Step": "steps.step",
    "Tokenizer": "tokenizer",
    "Translator": "inspector",
    "batch_step": "steps.user_steps",
    "card": "api.about_datasets",
    "check": "checks",
    "clean": "api.building",
    "collate": "dataset.document",
    "compare": "inspector.comparing",
    "convert": "api.from_datasets",
    "diff": "api.about_datasets",
    "encode_chat": "chat.encode_one",
    "inspect": "inspector",
    "inspect_ids": "inspector",
    "load_tokenizer": "tokenizer",
    "mix": "api.from_datasets",
    "normalize": "steps.normalize",
    "open": "api.datasets",
    "pack": "api.building",
    "preview": "api.building",
    "read": "api.building",
    "remove": "api.from_datasets",
    "sample": "query.sampling",
    "train_tokenizer": "api.building",
}

__all__ = [
    "Batch",
    "DataError",
    "Dataset",
    "Document",
    "Signal",
    "Split",
    "Step",
    "Tokenizer",
    "TokenmillError",
    "TokenmillWarning",
    "Translator",
    "UsageError",
    "__version__",
    "batch_step",
    "card",
    "check",
    "clean",
    "collate",
    "compare",
    "convert",
    "diff",
    "encode_chat",
    "inspect",
    "inspect_ids",
    "load_tokenizer",
    "mix",
    "normalize",
    "open",
    "pack",
    "preview",
    "read",
    "remove",
    "sample",
    "train_tokenizer",
]


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'tokenmill' has no attribute {name!r}")
    return getattr(import_module(f"tokenmill.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
