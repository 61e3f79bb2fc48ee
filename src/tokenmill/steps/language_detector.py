"""py3langid's model, unpacked once into the cache, from where all processes share its tables."""

from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np

from tokenmill.storage import store_of
from tokenmill.storage.downloads import cache_folder

# In the order that the identifier takes them, but for the last, which is a keyword.
_TABLES = ("nb_ptc", "nb_pc", "nb_classes", "tk_nextmove", "tk_output", "tk_row")


@cache
def load_detector() -> Any:
    from py3langid import __version__
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    folder = cache_folder() / "languages" / f"py3langid-{__version__}"
    with suppress(OSError, ValueError, EOFError):
        tables = (np.load(folder / f"{name}.npy", mmap_mode="r") for name in _TABLES)
        weights, priors, labels, *automaton = map(np.asarray, tables)
        # It walks these an item at a time, which a memoryview serves as plain integers.
        moves, features, rows = (table.data for table in automaton)
        return LanguageIdentifier(
            weights, priors, labels.tolist(), moves, features, norm_probs=True, tk_row=rows
        )
    detector = LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
    # A read-only cache, or another process that got there first, costs only time.
    with suppress(OSError):
        for name in _TABLES:
            path = str(folder / f"{name}.npy")
            with store_of(path).create(path) as file:
                np.save(file, np.asarray(getattr(detector, name)))
    return detector
