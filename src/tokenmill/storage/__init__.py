"""Files by path or by fsspec URL, through the few operations that both kinds of store have."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from tokenmill.storage.disk import LocalStore
from tokenmill.storage.store import FileStat, Store, is_http, is_url, join, shown

__all__ = [
    "FileStat",
    "Store",
    "for_each",
    "is_http",
    "is_url",
    "join",
    "shown",
    "stat_all",
    "store_of",
]

T = TypeVar("T")
R = TypeVar("R")

REQUESTS_AT_ONCE = 32
_LOCAL = LocalStore()


def store_of(path: str) -> Store:
    if not is_url(path):
        return _LOCAL
    from tokenmill.storage.http import HttpStore
    from tokenmill.storage.remote import RemoteStore

    return HttpStore() if is_http(path) else RemoteStore()


def for_each(function: Callable[[T], R], items: Sequence[T], *, remote: bool) -> list[R]:
    """A run may name thousands of files, and an object store is slow to answer each request."""
    if not remote:
        return list(map(function, items))
    threads = ThreadPoolExecutor(REQUESTS_AT_ONCE)
    try:
        return list(threads.map(function, items))
    finally:
        threads.shutdown(cancel_futures=True)


def stat_all(paths: Sequence[str]) -> list[FileStat | None]:
    return for_each(lambda path: store_of(path).stat(path), paths, remote=any(map(is_url, paths)))
