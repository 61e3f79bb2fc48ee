"""Call a `@native` function: find its machine code in the cache, or else have it compiled."""

import ctypes
import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np

from tokenmill.storage.caching import cached, source_digest

F = TypeVar("F", bound=Callable[..., Any])

_ENTRY = "entry"


def native(function: F) -> F:
    def call(*arguments: Any) -> int:
        dtypes = tuple(a.dtype if isinstance(a, np.ndarray) else "" for a in arguments)
        result, exception = ctypes.c_int64(), ctypes.c_int64()
        if _loaded(function, dtypes)[0](result, exception, *map(_as_in_c, arguments)) > 0:
            raise RuntimeError(f"The native function {function.__name__} raised an exception.")
        return result.value

    call.native_source = function  # type: ignore[attr-defined]
    return cast(F, call)


def _as_in_c(argument: Any) -> int:
    if not isinstance(argument, np.ndarray):
        return int(argument)
    if not argument.flags.c_contiguous:
        raise TypeError("A native function takes only contiguous arrays.")
    return argument.ctypes.data


@cache
def _loaded(function: Any, dtypes: tuple[Any, ...]) -> tuple[Callable[..., int], object]:
    """Return what to call, and the owner of its memory."""
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    triple, cpu = llvm.get_process_triple(), llvm.get_host_cpu_name()
    features = llvm.get_host_cpu_features().flatten()
    machine = llvm.Target.from_triple(triple).create_target_machine(cpu, features, opt=3, jit=True)
    kinds, source = list(map(str, dtypes)), Path(function.__code__.co_filename)

    def compile_anew() -> bytes:
        from tokenmill.native.compiler import machine_code

        return machine_code(function, kinds, machine, _ENTRY)

    sources = source_digest(source.parent), source_digest(Path(__file__).parent)
    key = source.name, function.__name__, kinds, sources, triple, cpu, features
    # Beside the source if it can be, as Python's own is: it belongs to the installation.
    beside = source.parent / "__pycache__"
    folder = beside / "native" if os.access(f"{beside}/.", os.W_OK) else None
    code = cached((key, llvm.llvm_version_info), compile_anew, folder)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    slot = ctypes.POINTER(ctypes.c_int64)
    taken = [slot, slot, *(ctypes.c_void_p if kind else ctypes.c_int64 for kind in kinds)]
    return ctypes.CFUNCTYPE(ctypes.c_int32, *taken)(engine.get_function_address(_ENTRY)), engine
