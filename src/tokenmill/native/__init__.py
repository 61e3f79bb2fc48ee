"""Loops that Numba compiles once, and that later runs call without it.

Numba takes most of a second and 100 MB to load even a cached kernel, which a plain `pack` cannot
afford. A `@native` function is kept as machine code, and loads in a few milliseconds.

In return it is as bare as C. It takes integers and contiguous arrays, and returns an integer or
nothing. An array is only a pointer there: it has no length and no slices, and no index is checked.
It cannot allocate, and it calls only other such functions and `instructions`.
"""
