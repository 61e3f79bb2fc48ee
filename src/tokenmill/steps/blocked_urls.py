"""`--block-urls`: drop the pages whose address a list names.

A list of domains and address prefixes is held as sorted 64-bit hashes: 8 bytes an entry.
"""

import ipaddress
import re
from array import array
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, lru_cache
from itertools import chain
from typing import Any
from urllib.parse import unquote

import idna
import numpy as np
from xxhash import xxh3_64_intdigest, xxh3_128_hexdigest

from tokenmill.core import drops
from tokenmill.core.decoding import encoding_of
from tokenmill.core.errors import DataError, UsageError
from tokenmill.core.reporting import Remark
from tokenmill.core.wording import listing
from tokenmill.recipe.groups import CleaningOptions
from tokenmill.sources.fields import field_names
from tokenmill.sources.input_file import InputFile
from tokenmill.sources.records import Records
from tokenmill.sources.streams import head_of, stored_layout, utf8_blocks
from tokenmill.steps.batch import Batch
from tokenmill.steps.step import Step
from tokenmill.storage import shown, store_of
from tokenmill.storage.compression import BrokenStream

URL_FIELDS = (
    *("url", "metadata.url", "meta.url", "URL", "uri", "link", "source_url", "page_url"),
    *("WARC-Target-URI", "metadata.WARC-Target-URI", "warc_headers.warc-target-uri"),
)

_NO_ADDRESS = Remark("--block-urls let through {count} document{s} with no address.", True)

MAX_HOST_CHARS = 253
MAX_LINE_BYTES = 64 << 10
# Published lists of millions have a few odd lines. A larger share means another kind of file.
MAX_BAD_SHARE = 0.001

# Nearly every line of a large list is a bare domain, or one after a hosts file's address.
_LINE = re.compile(
    rb"(?:(?:0\.0\.0\.0|127\.0\.0\.1)[ \t]+)?+((?:[a-z0-9_-]++\.)++[a-z0-9_-]++)\n|(.*)\n"
)
_COMMENT = re.compile(r"^\s*!.*|(?:^|\s)#.*")
_ADDRESS = re.compile(
    r"(?:(?:[a-z][a-z0-9+.-]*:)?//)?(?:[^/?#@]*@)?(\[[0-9a-f:.]+\]|[^/?#:]+)(?::\d*)?([/?][^#]*)?(?:#.*)?"
)
_HOST = re.compile(r"[a-z0-9_-]+(?:\.[a-z0-9_-]+)*|\[[0-9a-f:.]+\]")
# A prefix may end anywhere but within a word or a number.
_BOUNDARY = re.compile(r"[^\W_]+|.", re.DOTALL)


class BlockedUrls(Step):
    name = "blocked_urls"
    judges_whole = True

    def __init__(self, paths: Sequence[str], field: str | None) -> None:
        self.reads = URL_FIELDS if field is None else (field,)
        self._files = tuple(map(_list_file, paths))

    def load(self) -> None:
        self._list.entries_for([])

    def digest(self) -> str:
        return self._list.digest()

    def check(self, sample: Records) -> None:
        values = (value for name in self.reads for value in sample.field(name))
        if len(sample) and not any(map(_address, values)):
            present = field_names(sample.values())
            raise DataError(
                "--block-urls needs addresses, and none of the first records has one in "
                f"{listing(self.reads, 3)} (they have: {listing(present, 20) or 'no fields'}).",
                "Name the field with --url-field, or leave out --block-urls.",
            )

    def apply(self, batch: Batch) -> None:
        addresses: list[tuple[str, str] | None] = [None] * len(batch)
        for name in self.reads:
            pairs = zip(addresses, batch.field(name), strict=True)
            if all(addresses := [found or _address(value) for found, value in pairs]):
                break
        else:
            batch.remarks[_NO_ADDRESS] += addresses.count(None)
        batch.remarks.update(self._list.remarks)
        entries = self._list.entries_for(addresses)
        batch.drop(
            np.isin(np.arange(len(batch)), list(entries)),
            drops.BLOCKED_URL,
            lambda place: f"the list has {entries[place]}",
        )

    @cached_property
    def _list(self) -> "BlockList":
        return _load(self._files)


def _address(value: Any) -> tuple[str, str] | None:
    return split_address(value) if isinstance(value, str) else None


def _list_file(path: str) -> InputFile:
    stat = store_of(path).stat(path)
    if stat is None:
        raise UsageError(
            f"--block-urls {shown(path)} is not a file.",
            "Give a file that has a domain or an address on each line.",
        )
    return InputFile(0, path, shown(path), stat.size, stat.stamp)


def steps(options: CleaningOptions) -> list[Step]:
    if not options.block_urls:
        raise UsageError("--url-field needs --block-urls.", "Add a list, or leave it out.")
    return [BlockedUrls(options.block_urls, options.url_field)]


class BlockList:
    def __init__(self, files: Sequence[InputFile]) -> None:
        self._longest_prefix = 0
        self.remarks: list[Remark] = []
        hashes = array("Q")
        for file in files:
            before = len(hashes)
            for entries in self._read(file):
                hashes.extend(map(xxh3_64_intdigest, entries))
            if len(hashes) == before:
                self.remarks.append(Remark(f"{file.name} lists nothing to block.", True))
        self._hashes = np.frombuffer(hashes, np.uint64)
        self._hashes.sort()

    def digest(self) -> str:
        return xxh3_128_hexdigest(self._hashes.data)

    def entries_for(self, addresses: Sequence[tuple[str, str] | None]) -> dict[int, str]:
        """Return an entry that blocks it for each host and path that has one, by its place."""
        keys = [self._keys(*address) if address else [] for address in addresses]
        flat = list(chain.from_iterable(keys))
        if not flat or not len(self._hashes):
            return {}
        hashes = np.fromiter(map(xxh3_64_intdigest, map(_utf8, flat)), np.uint64, len(flat))
        nearest = self._hashes.take(np.searchsorted(self._hashes, hashes), mode="clip")
        places = np.repeat(np.arange(len(keys)), list(map(len, keys)))
        return {int(places[at]): flat[at] for at in np.flatnonzero(nearest == hashes)}

    def _keys(self, host: str, path: str) -> list[str]:
        """List every entry that would block an address."""
        # An entry's "www." stays, or that of a blog host would block all of its blogs.
        keys, rest = [f"www.{host}"], host
        while rest:
            keys.append(rest)
            rest = "" if host[-1].isdigit() else rest.partition(".")[2]
        if path and self._longest_prefix:
            site = host.removeprefix("www.")
            # The slash lets the entry of a folder block the folder's own page.
            path = (path if path.endswith("/") else f"{path}/")[: self._longest_prefix + 1]
            keys += [site + path[: part.end()] for part in _BOUNDARY.finditer(path, 1)]
        return keys

    def _read(self, file: InputFile) -> Iterator[list[bytes]]:
        bad: list[int] = []
        example, total = "", 0
        for first, lines in _lines(file):
            entries = [plain for plain, _ in lines if plain]
            others = enumerate(lines, first) if len(entries) < len(lines) else ()
            for number, (_, line) in others:
                try:
                    entries += map(_utf8, self._entries(line.decode()) if line else ())
                except ValueError:
                    bad.append(number)
                    example = example or repr(line[:60].decode(errors="replace"))
            total += len(entries)
            yield entries
        if not bad:
            return
        more = f" Nor are these lines: {listing(bad[1:], 20)}." if bad[1:] else ""
        problem = f"{file.name}:{bad[0]}: {example} is not a domain or an address.{more}"
        if len(bad) > MAX_BAD_SHARE * total:
            raise DataError(
                problem,
                "Write one a line in UTF-8, such as example.com, example.com/ads or .xxx, "
                "or put # before the line.",
            )
        self.remarks.append(Remark(f"{problem} Such a line blocks nothing.", is_warning=True))

    def _entries(self, line: str) -> list[str]:
        """Read a line that is more than a bare domain, or raise `ValueError`."""
        words = _COMMENT.sub("", line.removeprefix("\ufeff")).split()
        if len(words) > 1:
            ipaddress.ip_address(words[0])
            # A hosts file also names its own machine, as "localhost" for one.
            return [self._entry(word) for word in words[1:] if "." in word]
        return list(map(self._entry, words))

    def _entry(self, word: str) -> str:
        if word.startswith("||") and word.endswith("^"):
            word = word[2:-1]
        bare = word.removeprefix("*.").removeprefix(".")
        bare = bare[:-1] if bare.endswith("/*") else bare
        address = split_address(bare, needs_dot=not word.startswith(("*.", ".")))
        if address is None or "*" in bare:
            raise ValueError(word)
        host, path = address[0], address[1] if address[1] != "/" else ""
        self._longest_prefix = max(self._longest_prefix, len(path))
        return host.removeprefix("www.") + path if path else host


# One for a process, so that a forked worker's step finds the driver's.
_load = lru_cache(maxsize=1)(BlockList)


def split_address(address: str, *, needs_dot: bool = True) -> tuple[str, str] | None:
    """Return the host, and the path with its query, each in one spelling; None if it has no host.

    >>> split_address("HTTPS://me@Bücher.example.:8080/A%20b?c#d")
    ('xn--bcher-kva.example', '/a b?c')
    """
    match = _ADDRESS.fullmatch(address.strip().lower())
    if not match:
        return None
    host, path = match[1].removesuffix("."), unquote(match[2] or "").lower()
    if not host.isascii():
        # Crawls hold names that IDNA's stricter rules refuse, such as those with emoji.
        with suppress(UnicodeError):
            host = ".".join(map(_ascii_label, idna.uts46_remap(host, False).rstrip(".").split(".")))
    is_named = "." in host or "//" in address or not needs_dot
    if not is_named or len(host) > MAX_HOST_CHARS or not _HOST.fullmatch(host):
        return None
    return host, f"/{path}" if path.startswith("?") else path


def _ascii_label(label: str) -> str:
    return label if label.isascii() else "xn--" + label[:MAX_HOST_CHARS].encode("punycode").decode()


def _utf8(key: str) -> bytes:
    return key.encode(errors="surrogatepass")


def _lines(file: InputFile) -> Iterator[tuple[int, list[tuple[bytes, bytes]]]]:
    """Yield many lines at a time, each as a bare domain or as another, with the first's number."""
    layout = replace(stored_layout(file), cr_line_ends=True)
    if not (encoding := encoding_of(head_of(file, layout, 4))).startswith("utf-8"):
        layout = replace(layout, encoding=encoding)
    done, rest = 0, b""
    try:
        for block, _ in chain(utf8_blocks(file, layout), [(b"\n", 0)]):
            whole, end, rest = (rest + block).rpartition(b"\n")
            lines = _LINE.findall(whole.lower() + end)
            yield done + 1, lines
            done += len(lines)
            if len(rest) > MAX_LINE_BYTES:
                raise BrokenStream("a line is too long for an address", "Write one a line.")
    except BrokenStream as error:
        raise error.after(file.name, done) from error
