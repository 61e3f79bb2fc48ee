"""Make a dataset from the documents of others: what `convert`, `mix` and `remove` share."""

import hashlib
import os
import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tokenmill.core.code_digest import code_digest
from tokenmill.core.errors import DataError, UsageError
from tokenmill.core.manifest import Manifest, TokenizerRecord
from tokenmill.core.reporting import Reporter
from tokenmill.dataset.damage import require_intact
from tokenmill.dataset.opening import open_with_manifest
from tokenmill.dataset.owners import checksums_of
from tokenmill.dataset.sharding import Run, write_shards, write_small_files
from tokenmill.dataset.stored import StoredDataset
from tokenmill.dataset.workspace import Workspace
from tokenmill.dataset.writing import FileMaker
from tokenmill.formats import format_named
from tokenmill.parallel.executor import Executor
from tokenmill.parallel.local import local_executor
from tokenmill.recipe.settings import Settings
from tokenmill.storage import is_url, join, shown, store_of
from tokenmill.tokenizer.config import TEMPLATE_FILE
from tokenmill.tokenizer.exporting import export

# Fewer tokens than this are written before a worker could start.
IN_PROCESS_TOKENS = 50_000_000
REBUILD = "Use --rebuild to replace it, or choose another folder."


@dataclass(frozen=True)
class Planned:
    splits: Mapping[str, Sequence[Run]]
    copies: Mapping[str, str] = field(default_factory=dict)
    """More files for the new dataset, by name: where each lies, as in `Workspace.spool`."""
    warnings: Sequence[str] = ()
    text_bytes: Mapping[str, int | None] = field(default_factory=dict)
    """Of the splits whose documents are unchanged."""


class Reworked(NamedTuple):
    dataset: StoredDataset
    was_up_to_date: bool = False
    reused_bytes: int = 0
    """The size of the shards that an interrupted run had finished."""


def rework(
    sources: Mapping[str, StoredDataset],
    output: str | os.PathLike[str],
    manifest: Manifest,
    plan: Callable[[Executor, Workspace], Planned],
    settings: Settings,
    reporter: Reporter,
) -> Reworked:
    """Verify the sources, write what `plan` selects of them, and open that.

    `sources` go by the paths that the user gave; the first one's tokenizer is stored. The
    manifest's `fingerprints` must cover all that the result depends on: by
    them a finished dataset is up to date, and an interrupted run keeps the shards that it wrote.
    `plan` may complete the manifest, or refuse. Nothing has been written by then.
    """
    folder = os.path.expanduser(os.fspath(output))
    for name, source in sources.items():
        _require_apart(name, source, folder)
    note = {"reworking": [*manifest.fingerprints, code_digest()]}
    tokens = sum(source.manifest.tokens for source in sources.values())
    workers = settings.running.workers
    is_small = workers == 1 or (workers is None and tokens <= IN_PROCESS_TOKENS)
    with (
        Workspace(folder) as workspace,
        local_executor(workers, is_small=is_small) as executor,
    ):
        previous = workspace.previous_run()
        if not settings.output.rebuild and (existing := workspace.existing):
            if existing.fingerprints != manifest.fingerprints:
                problem = f"{workspace.name} holds a dataset that was made differently."
                raise DataError(problem, REBUILD)
            require_intact(executor, workspace.folder, existing.files, Reporter(), REBUILD)
            reporter.note(f"{workspace.name} is up to date: nothing to do.")
            return Reworked(open_with_manifest(folder, existing), was_up_to_date=True)
        if not settings.output.rebuild and previous and previous.get("inputs"):
            raise DataError(f"{workspace.name} holds an unfinished run of pack.", REBUILD)
        # New checksums over damaged tokens would hide the damage for good.
        for source in sources.values():
            for owner, files in checksums_of(source):
                require_intact(executor, owner, files, reporter, "Restore it, or pack again.")
        planned = plan(executor, workspace)
        manifest.warnings = [*manifest.warnings, *planned.warnings]
        workspace.begin(note, keep_parts=(previous or {}).get("reworking") == note["reworking"])
        first, size = next(iter(sources.values())), settings.output.shard_tokens
        tokenizer = _tokenizer_files(first, manifest.tokenizer)
        reused = write_shards(
            executor, workspace, manifest, planned.splits, size, reporter, resumes=True
        )
        for name, count in planned.text_bytes.items():
            manifest.splits[name].text_bytes = count
        _stage_copies(workspace, manifest, planned.copies)
        extra = format_named(manifest.format).extra_files(manifest)
        write_small_files(workspace, manifest, tokenizer | extra)
        workspace.publish(manifest)
    for warning in planned.warnings:
        reporter.warn(warning)
    return Reworked(open_with_manifest(folder, manifest), reused_bytes=reused)


def _require_apart(name: str, source: StoredDataset, output: str) -> None:
    """The source is only read, and new shards among its own would be taken for part of it."""

    def real(path: str) -> str:
        return shown(path).rstrip("/") if is_url(path) else os.path.realpath(path)

    entries = source.entries
    beside = {real(os.path.dirname(e.shard.path)) for e in entries if e.index is None}
    roots = {os.path.dirname(os.path.dirname(e.index.path)) for e in entries if e.index}
    inside = tuple(join(real(root), "") for root in (os.path.expanduser(name), *roots))
    if real(output) in beside or join(real(output), "").startswith(inside):
        raise UsageError(
            f"{shown(output)} is, or lies in, a folder that is being read.",
            "Choose an output folder outside it.",
        )


def _tokenizer_files(source: StoredDataset, record: TokenizerRecord) -> dict[str, bytes]:
    """Keep a dataset's own copy, and what lies beside it, such as a chat template.

    Store any other tokenizer as `pack` would, and record that.
    """
    old, tokenizer = source.manifest, source.tokenizer
    files = {
        name.removeprefix("tokenizer/"): store_of(source.path).read(join(source.path, name))
        for name in old.files
        if name.startswith("tokenizer/")
    }
    template = files.get(TEMPLATE_FILE) if old.template else None
    files = {name: data for name, data in files.items() if name not in old.tokenizer.sha256}
    if tokenizer is not None and tokenizer.hashes == old.tokenizer.sha256:
        files |= tokenizer.files
    elif tokenizer is not None:
        pad_id = record.eos_id if record.pad_id is None else record.pad_id
        ids = record.bos_id, record.eos_id, pad_id
        bos, eos, pad = (id_ if (id_ or 0) < tokenizer.vocab_size else None for id_ in ids)
        templates = None if template is None else {"default": template.decode()}
        add_bos = record.bos_added if old.kind == "text" else None
        made = export(tokenizer, bos=bos, eos=eos, pad=pad, templates=templates, add_bos=add_bos)
        record.source_sha256 = tokenizer.hashes
        record.sha256 = {name: hashlib.sha256(data).hexdigest() for name, data in made.items()}
        files |= made
    return {f"tokenizer/{name}": data for name, data in files.items()}


def _stage_copies(workspace: Workspace, manifest: Manifest, copies: Mapping[str, str]) -> None:
    workspace.claim(copies)
    maker = FileMaker(workspace.stage)
    for name, path in copies.items():
        with store_of(path).open(path) as original, maker.create(name) as copy:
            shutil.copyfileobj(original, copy)
    manifest.files |= maker.files
