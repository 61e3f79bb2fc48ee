"""Unfinished work, hidden in the output folder, and the step that publishes it.

On a local disk, files are staged and then moved into place under a journal, so the old dataset
is whole until the new one is, and a crash among the moves is completed by the next run. An
object store has no rename or lock: files go straight to their names, the manifest is written
last, and replacing a finished dataset is refused.
"""

import json
import os
import tempfile
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from typing import Any, Self

from tokenmill.core.errors import DataError, TokenmillError, UsageError
from tokenmill.core.manifest import MANIFEST, Manifest, parse_manifest
from tokenmill.core.wording import listing
from tokenmill.storage import is_url, join, shown, store_of
from tokenmill.storage.disk import sync_folder

WORK_FOLDER = ".tokenmill"
_JOURNAL = "journal.json"
_CLAIMS = "claims.json"
_RUN = "run.json"


def read_manifest(folder: str) -> Manifest | None:
    """Return a folder's manifest, or None if it has none."""
    path = join(folder, MANIFEST)
    store = store_of(path)
    return parse_manifest(store.read(path), shown(path)) if store.stat(path) else None


def is_unfinished(folder: str) -> bool:
    return _exists(join(folder, WORK_FOLDER, _RUN)) or is_publishing(folder)


def why_unfinished(folder: str) -> str | None:
    """Return the error at which a folder's run stopped, with its remedy; None if it was killed."""
    path = join(folder, WORK_FOLDER, _RUN)
    with suppress(OSError, ValueError, KeyError):
        cause = json.loads(store_of(path).read(path))["failed"]
        return cause if isinstance(cause, str) else None
    return None


def is_publishing(folder: str) -> bool:
    return _exists(join(folder, WORK_FOLDER, _JOURNAL))


def _exists(path: str) -> bool:
    return store_of(path).stat(path) is not None


class Workspace:
    """Holds an output folder for one run."""

    def __init__(self, folder: str) -> None:
        self.name = shown(folder)
        self.remote = is_url(folder)
        self.folder = folder.rstrip("/") if self.remote else os.path.abspath(folder)
        self._store = store_of(self.folder)
        self._work = join(self.folder, WORK_FOLDER)
        self.parts = join(self._work, "parts")
        """Encoded input, which a later run can reuse."""
        self.spool = join(self._work, "spool")
        self.scratch = join(self._work, "scratch")
        self.stage = self.folder if self.remote else join(self._work, "stage")
        """Where the new dataset's files are written."""
        self.existing: Manifest | None = None
        self._cleanup = ExitStack()
        self._unwritable: OSError | None = None
        self._owner = os.urandom(8).hex()

    def __enter__(self) -> Self:
        with self._cleanup as cleanup:
            if not self.remote:
                self._hold(cleanup)
            self.existing = read_manifest(self.folder)
            cleanup.callback(self._tidy)
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        self._cleanup.close()

    def previous_run(self) -> dict[str, Any] | None:
        """Return what `begin` was given by a run that did not finish."""
        found: dict[str, Any] | None = self._read(_RUN)
        return found

    def begin(self, run: dict[str, Any], *, keep_parts: bool = False) -> None:
        """Start writing, with a note of this run for whoever finds it unfinished."""
        if self._unwritable:
            raise self._unwritable
        if self.remote and self.existing is not None:
            raise UsageError(
                f"{self.name} holds a dataset, and an object store cannot replace one safely.",
                "Write to a new address, then delete the old one.",
            )
        for folder in (self.scratch, join(self._work, "stage")):
            self._store.remove(folder)
        if not keep_parts:
            self._store.remove(self.parts)
        self._write(_RUN, run | {"owner": self._owner})

    def note(self, run: dict[str, Any]) -> None:
        self._require_ownership()
        self._write(_RUN, run | {"owner": self._owner})

    def claim(self, names: Iterable[str]) -> None:
        """Make sure that writing these files would replace none that tokenmill did not write."""
        self._require_ownership()
        names = set(names)
        ours = set(self._read(_CLAIMS) or ()).union(self.existing.files if self.existing else ())
        if self.remote:
            taken = (names - ours) & self._store.walk(self.folder).keys()
        else:
            taken = {name for name in names - ours if self._in_the_way(name)}
        if taken:
            raise DataError(
                f"{self.name} already holds {listing(sorted(taken))}, which tokenmill did not "
                "write and will not replace.",
                "Move those files away and run the command again, or choose another folder.",
            )
        if self.remote:
            self._write(_CLAIMS, sorted(ours | names))

    def publish(self, manifest: Manifest) -> None:
        """Make the staged files the dataset. Every file must have been claimed."""
        self._require_ownership()
        if self.remote:
            for name in set(self._read(_CLAIMS) or ()) - manifest.files.keys():
                self._store.remove(join(self.folder, name))
        self._store.write(join(self.stage, MANIFEST), manifest.to_bytes(), durable=True)
        if self.remote:
            self._store.remove(self._work)
            return
        self.claim(manifest.files)
        for folder in {os.path.dirname(join(self.stage, name)) for name in manifest.files}:
            sync_folder(folder)
        obsolete = self.existing.files.keys() - manifest.files.keys() if self.existing else ()
        self._write(_JOURNAL, {"move": list(manifest.files), "remove": sorted(obsolete)})
        sync_folder(self._work)
        self._complete_journal()

    def _require_ownership(self) -> None:
        """With no lock, the run that began last goes on, and any other stops before it writes."""
        if self.remote and (self.previous_run() or {}).get("owner") != self._owner:
            raise TokenmillError(
                f"Another run has taken over {self.name}.", "Let it finish; run one at a time."
            )

    def _complete_journal(self) -> None:
        """Carry out the journal, if there is one. Every step can be repeated."""
        if (journal := self._read(_JOURNAL)) is None:
            return
        if _exists(join(self.stage, MANIFEST)):
            self._store.remove(join(self.folder, MANIFEST))
        for name in journal["remove"]:
            with suppress(FileNotFoundError):
                os.remove(join(self.folder, name))
        for names in (journal["move"], [MANIFEST]):
            for name in names:
                os.makedirs(os.path.dirname(join(self.folder, name)), exist_ok=True)
                if _exists(join(self.stage, name)):
                    os.replace(join(self.stage, name), join(self.folder, name))
            for folder in {os.path.dirname(join(self.folder, name)) for name in names}:
                sync_folder(folder)
        for name in (_RUN, _JOURNAL):
            self._store.remove(join(self._work, name))

    def _hold(self, cleanup: ExitStack) -> None:
        """A finished dataset on a read-only disk can still be found to be up to date."""
        try:
            self._lock(cleanup)
        except OSError as error:
            if is_publishing(self.folder) or not _exists(join(self.folder, MANIFEST)):
                raise
            self._unwritable = error
            self.spool = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="tokenmill-"))
        else:
            self._complete_journal()

    def _lock(self, cleanup: ExitStack) -> None:
        from filelock import FileLock, Timeout

        if os.path.isfile(self.folder):
            raise UsageError(f"{self.name} is a file.", "The output must be a folder.")
        if not os.path.isdir(self.folder):
            cleanup.callback(_if_possible, os.rmdir, self.folder)
        os.makedirs(self._work, exist_ok=True)
        cleanup.callback(_if_possible, os.rmdir, self._work)
        path = join(self._work, "lock")
        try:
            cleanup.enter_context(FileLock(path).acquire(blocking=False))
        except Timeout:
            raise TokenmillError(
                f"Another run is writing to {self.name}.", "Wait for it, or choose another folder."
            ) from None
        cleanup.callback(_if_possible, os.remove, path)

    def _tidy(self) -> None:
        """Leave only what a later run can use."""
        with suppress(OSError, TokenmillError):
            if not (self.remote or self._unwritable or is_publishing(self.folder)):
                for folder in (self.spool, self.scratch, self.stage):
                    self._store.remove(folder)
                if not is_unfinished(self.folder):
                    self._store.remove(self.parts)
            elif self.remote and self.existing is not None:
                self._store.remove(self._work)

    def _in_the_way(self, name: str) -> bool:
        top = join(self.folder, name.split("/")[0])
        return os.path.lexists(join(self.folder, name)) or ("/" in name and os.path.isfile(top))

    def _read(self, name: str) -> Any:
        path = join(self._work, name)
        try:
            return json.loads(self._store.read(path)) if _exists(path) else None
        except ValueError as error:
            raise DataError(f"{shown(path)} is damaged.", f"Delete {shown(self._work)}.") from error

    def _write(self, name: str, value: object) -> None:
        self._store.write(join(self._work, name), json.dumps(value).encode(), durable=True)


def _if_possible(remove: Callable[[str], None], path: str) -> None:
    """A folder stays unless it is empty, and Windows keeps an open file."""
    with suppress(OSError):
        remove(path)
