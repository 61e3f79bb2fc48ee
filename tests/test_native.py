"""Native functions: compiled once, and never served stale."""

import os
import subprocess
import sys

import numpy as np
import pytest

from tokenmill.native.function import native
from tokenmill.native.instructions import (
    bits_below,
    bits_equal,
    copy_32,
    eight_bytes,
    lowest_of_sixteen,
    put_eight_bytes,
    set_bits,
    trailing_zeros,
)

MODULE = """
import sys, numpy
from tokenmill.native.function import native

@native
def scaled(value: int) -> int:
    return {factor} * value

@native
def total(values, count: int) -> int:
    found = 0
    for place in range(count):
        found += scaled(values[place])
    return found

print(total(numpy.arange(5), 5), "numba" in sys.modules)
"""


def test_machine_code_is_kept_until_the_source_changes(tmp_path):
    def run(factor):
        (tmp_path / "own.py").write_text(MODULE.format(factor=factor))
        environment = os.environ | {"TOKENMILL_CACHE": str(tmp_path / "cache")}
        command = [sys.executable, tmp_path / "own.py"]
        return subprocess.check_output(command, env=environment, text=True).split()

    assert [run(2), run(2), run(3)] == [["20", "True"], ["20", "False"], ["30", "True"]]


def every_instruction(data, numbers, results) -> None:
    for place in range(100):
        eight = eight_bytes(data, place)
        put_eight_bytes(data, 200 + place, eight)
        copy_32(data, place, data, 260 + place)
        results[6 * place] = eight
        results[6 * place + 1] = trailing_zeros(eight)
        results[6 * place + 2] = lowest_of_sixteen(numbers, place)
        results[6 * place + 3] = bits_equal(data, place, 34)
        results[6 * place + 4] = bits_below(data, place, 32)
        results[6 * place + 5] = set_bits(eight)


def test_the_instructions_do_what_their_python_says():
    found = []
    for function in (every_instruction, native(every_instruction)):
        rng = np.random.default_rng(0)
        data = rng.choice(np.uint8([0, 0, 0, 0, 0, 0, 0, 4, 34, 200]), 400)
        numbers, results = rng.integers(0, 1 << 32, 200, np.uint32), np.zeros(600, np.uint64)
        function(data, numbers, results)
        found.append((data.tolist(), results.tolist()))
    assert found[0] == found[1]


def test_what_machine_code_cannot_do_is_refused():
    @native
    def strided(values) -> int:
        return values[1]

    @native
    def raising(value: int) -> int:
        if value:
            raise ValueError
        return 7

    @native
    def printing(value: int) -> None:
        print(value)

    with pytest.raises(TypeError, match="contiguous"):
        strided(np.arange(8)[::2])
    with pytest.raises(TypeError, match="not self-contained"):
        printing(1)
    with pytest.raises(RuntimeError, match="raising raised"):
        raising(1)
    assert raising(0) == 7
