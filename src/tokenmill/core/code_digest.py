"""Identify the code that is running, so that no dataset is made by two versions of it."""

import os
import unicodedata
from functools import cache

import xxhash

_PACKAGE = os.path.dirname(os.path.dirname(__file__))
_MAKE_DOCUMENTS = (
    *("build", "chat", "core", "corpus", "dedup", "native", "sources", "steps", "tokenizer"),
)


@cache
def code_digest() -> str:
    """A version number would not do: it takes someone to remember to raise it."""
    digest = xxhash.xxh3_64(unicodedata.unidata_version.encode())
    for package in _MAKE_DOCUMENTS:
        for folder, _, names in sorted(os.walk(os.path.join(_PACKAGE, package))):
            for name in sorted(name for name in names if name.endswith(".py")):
                with open(os.path.join(folder, name), "rb") as file:
                    digest.update(file.read())
    return digest.hexdigest()
