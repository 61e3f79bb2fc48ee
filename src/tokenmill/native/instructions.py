"""Single instructions for `@native` functions. The Python here says what each does."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Numba makes a float of a signed and an unsigned 64-bit integer together, so types are spelled out.
I64: Callable[[Any], int] = np.int64  # type: ignore[assignment]
U64: Any = np.uint64
U32: Any = np.uint32
U8: Any = np.uint8


def prefetch(array: NDArray[Any], index: int) -> None:
    """Start fetching an item from memory, and do not wait for it."""


def eight_bytes(array: NDArray[np.uint8], index: int) -> Any:
    return array[index : index + 8].view(np.uint64)[0]


def put_eight_bytes(array: NDArray[np.uint8], index: int, value: Any) -> None:
    array[index : index + 8].view(np.uint64)[0] = value


def copy_32(source: NDArray[np.uint8], index: int, target: NDArray[np.uint8], place: int) -> None:
    target[place : place + 32] = source[index : index + 32]


def bits_equal(array: NDArray[np.uint8], index: int, byte: int) -> int:
    """Test 32 bytes; the first gives the lowest bit."""
    return sum(1 << place for place in range(32) if array[index + place] == byte)


def bits_below(array: NDArray[np.uint8], index: int, byte: int) -> int:
    return sum(1 << place for place in range(32) if array[index + place] < byte)


def lowest_of_sixteen(array: NDArray[np.uint32], index: int) -> int:
    return int(array[index : index + 16].min())


def trailing_zeros(bits: Any) -> int:
    return (int(bits) & -int(bits)).bit_length() - 1 if bits else 64


def set_bits(bits: Any) -> int:
    return int(bits).bit_count()
