"""Files by path or by fsspec URL, through the few operations that both kinds of store have."""

from functools import cache

from tokenmill.storage.base import FileStat, Store, is_url, join, shown
from tokenmill.storage.local import LocalStore

__all__ = ["FileStat", "Store", "is_url", "join", "shown", "store_of"]


def store_of(path: str) -> Store:
    return _store(remote=is_url(path))


@cache
def _store(*, remote: bool) -> Store:
    if not remote:
        return LocalStore()
    from tokenmill.storage.remote import RemoteStore

    return RemoteStore()
