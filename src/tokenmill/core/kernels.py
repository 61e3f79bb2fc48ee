"""Compile loops over bytes with Numba. Only a run that uses such a loop may import this."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])

# No kernel is called from C, and the wrapper for that takes time to compile.
_compiled = partial(numba.njit, nogil=True, no_cfunc_wrapper=True)


def kernel(function: F) -> F:
    """Compile a function on first use, and keep the result for later runs.

    Numba keeps it beside the source or, where that is read-only, in the user's cache. It raises
    RuntimeError if it can write to neither, and then a folder chosen for tokenmill's cache serves.
    """
    with suppress(RuntimeError):
        return cast(F, _compiled(cache=True)(function))
    if chosen := os.environ.get("TOKENMILL_CACHE"):
        numba.config.CACHE_DIR = os.path.join(chosen, "kernels")
        with suppress(RuntimeError):
            return cast(F, _compiled(cache=True)(function))
    return cast(F, _compiled()(function))
