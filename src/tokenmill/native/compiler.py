"""Turn a `@native` function into machine code that needs nothing of Numba's or Python's."""

from collections.abc import Callable, Sequence
from functools import cache
from types import FunctionType
from typing import Any

import llvmlite.binding as llvm
import numba
from llvmlite import ir
from numba.extending import intrinsic

from tokenmill.native import instructions

# Division by zero does not raise, and nothing counts references.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False}
_OPTIONS |= {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "forceinline": True}
_I8, _I32, _I64 = map(ir.IntType, (8, 32, 64))
_32_BYTES = ir.VectorType(_I8, 32)


def machine_code(
    function: Callable[..., Any], kinds: Sequence[str | None], machine: Any, entry: str
) -> bytes:
    """Compile for arguments that are arrays of these types, or integers where there is None.

    The entry has Numba's own convention: `status(&result, &exception, *arguments)`. A `cfunc`
    would call into Python to report errors, unless the optimiser happened to prove there are none.
    """
    taken = [numba.types.CPointer(getattr(numba, k)) if k else numba.int64 for k in kinds]
    given = numba.void if function.__annotations__["return"] is None else numba.int64
    [compiled] = numba.njit(given(*taken), **_OPTIONS)(_linked(function)).overloads.values()
    module = llvm.parse_assembly(compiled.library.get_llvm_str())
    module.get_function(compiled.fndesc.mangled_name).name = entry
    # LLVM would end the process on a name that it cannot find when it loads the code.
    needed = [each.name for each in module.functions if each.is_declaration]
    if missing := [name for name in needed if not name.startswith("llvm.")]:
        raise TypeError(f"{function.__name__} is not self-contained: it needs {missing}.")
    return bytes(machine.emit_object(module))


def _linked(function: Callable[..., Any]) -> Callable[..., Any]:
    """Copy a function, so that it calls the compiled form of each thing that it calls."""
    names = dict(function.__globals__)
    for name in function.__code__.co_names:
        if inner := getattr(names.get(name), "native_source", None):
            names[name] = _inlined(inner)
        elif getattr(names.get(name), "__module__", None) == instructions.__name__:
            names[name] = _INSTRUCTIONS[names[name]]
    return FunctionType(function.__code__, names)


@cache
def _inlined(function: Callable[..., Any]) -> Any:
    return numba.njit(_linked(function), **_OPTIONS)


def _address(builder: Any, arguments: Any, kind: Any) -> Any:
    return builder.bitcast(builder.gep(arguments[0], [arguments[1]]), kind.as_pointer())


def _prefetch(typing: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(builder, arguments, _I8)
        shape = ir.FunctionType(ir.VoidType(), [address.type, _I32, _I32, _I32])
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], shape)
        # The numbers say: for reading, into every level of the cache, as data.
        builder.call(function, [address, _I32(0), _I32(3), _I32(1)])

    return numba.void(array, numba.int64), generate


def _eight_bytes(typing: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(builder, arguments, _I64), align=1)

    return numba.uint64(array, numba.int64), generate


def _put_eight_bytes(typing: Any, array: Any, index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(builder, arguments, _I64), align=1)

    return numba.void(array, numba.int64, numba.uint64), generate


def _copy_32(typing: Any, source: Any, index: Any, target: Any, place: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector = builder.load(_address(builder, arguments, _32_BYTES), align=1)
        builder.store(vector, _address(builder, arguments[2:], _32_BYTES), align=1)

    return numba.void(source, numba.int64, target, numba.int64), generate


def _bits_where(comparison: str) -> Any:
    def bits(typing: Any, array: Any, index: Any, byte: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            vector = builder.load(_address(builder, arguments, _32_BYTES), align=1)
            first = builder.insert_element(_32_BYTES(None), arguments[2], _I32(0))
            repeated = builder.shuffle_vector(first, first, ir.VectorType(_I32, 32)([0] * 32))
            flags = builder.icmp_unsigned(comparison, vector, repeated)
            return builder.zext(builder.bitcast(flags, _I32), _I64)

        return numba.int64(array, numba.int64, numba.uint8), generate

    return bits


def _lowest_of_sixteen(typing: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = builder.load(_address(builder, arguments, ir.VectorType(_I32, 16)), align=4)
        shape = ir.FunctionType(_I32, [vector.type])
        function = builder.module.declare_intrinsic("llvm.vector.reduce.umin.v16i32", (), shape)
        return builder.zext(builder.call(function, [vector]), _I64)

    return numba.int64(array, numba.int64), generate


def _trailing_zeros(typing: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(0))

    return numba.int64(numba.uint64), generate


def _set_bits(typing: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return numba.int64(numba.uint64), generate


_INSTRUCTIONS = {
    instructions.prefetch: intrinsic(_prefetch),
    instructions.eight_bytes: intrinsic(_eight_bytes),
    instructions.put_eight_bytes: intrinsic(_put_eight_bytes),
    instructions.copy_32: intrinsic(_copy_32),
    instructions.bits_equal: intrinsic(_bits_where("==")),
    instructions.bits_below: intrinsic(_bits_where("<")),
    instructions.lowest_of_sixteen: intrinsic(_lowest_of_sixteen),
    instructions.trailing_zeros: intrinsic(_trailing_zeros),
    instructions.set_bits: intrinsic(_set_bits),
}
