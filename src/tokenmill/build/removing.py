"""`tokenmill.remove`: a copy of a dataset without some of its documents."""

import os
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import msgspec
import numpy as np
import pyarrow as pa

from tokenmill.build.copying import Copy, digest_of, layout_for, open_source, select
from tokenmill.build.left_out import drops_table, write_drops
from tokenmill.build.removal_rules import RemovalRules, RunRules
from tokenmill.build.reworking import Planned, Reworked, rework
from tokenmill.core.arrays import Flags, Ints, row_sums
from tokenmill.core.columns import to_numpy
from tokenmill.core.errors import UsageError
from tokenmill.core.manifest import FunnelRow, Manifest, ReworkRecord
from tokenmill.core.reporting import Reporter
from tokenmill.dataset.dropped import drops_name
from tokenmill.dataset.selection import ShardRun
from tokenmill.dataset.stored import StoredDataset
from tokenmill.dataset.workspace import Workspace
from tokenmill.dedup.corpus_step import Workplace
from tokenmill.formats import format_named
from tokenmill.formats.format import Format
from tokenmill.parallel.executor import Executor
from tokenmill.query.categories import coded
from tokenmill.query.token_pass import Speller
from tokenmill.recipe.on_datasets import DatasetRequest, RemoveOptions, indexes_in
from tokenmill.recipe.settings import Settings
from tokenmill.storage import join, shown

# What one task looks through, and so what one list of drops covers.
TASK_TOKENS = 1 << 24


class _Case(NamedTuple):
    """What the manifest's counts are kept by."""

    split: str
    source: str | None
    category: str | None
    reason: str
    step: str


_Losses: TypeAlias = dict[_Case, Ints]
"""The documents, the tokens and the bytes of text that left."""


class _RemovalTask(NamedTuple):
    number: int
    split: str
    runs: list[tuple[ShardRun, RunRules]]


class _Sifted(NamedTuple):
    removed: list[Flags | None]
    listed_in: str | None
    losses: list[tuple[_Case, Ints]]
    matched: set[tuple[str, str]]


def remove(request: DatasetRequest, options: RemoveOptions, reporter: Reporter) -> Reworked:
    """See `tokenmill.remove`."""
    given = request.one_dataset("remove")
    output, source = request.require_output(), open_source(given, **request.opening)
    path = given.path if isinstance(given, StoredDataset) else os.fspath(given)
    indexes = indexes_in(request.arguments.get("indexes", ()))
    rules = RemovalRules(
        source, indexes, options, request.arguments.get("id_list"), request.settings
    )
    layout, settings = _output(source, request.settings)
    copy = Copy(source, layout, settings.output)
    recipe: dict[str, Any] = {"inputs": shown(path)} | rules.as_given | request.recipe
    made = ReworkRecord("remove", recipe, digest_of(copy.fingerprint, rules.fingerprint))
    # A copy of its own, since the counts change.
    manifest = msgspec.convert(msgspec.to_builtins(copy.manifest), Manifest)
    manifest.reworked.append(made)
    manifest.description = settings.output.description or manifest.description
    manifest.notes += copy.changes

    def plan(executor: Executor, workspace: Workspace) -> Planned:
        selector, warnings = select([copy], manifest, reporter)
        rules.search(Workplace(executor, workspace.spool, reporter, list(source)), manifest)
        tasks = list(_tasks({name: selector.runs(0, name) for name in source}, rules))
        owners = [record.source for record in manifest.inputs]
        speller = Speller.of(source.tokenizer)
        sift = partial(
            _sift, workspace.spool, speller, rules.by_column, owners, manifest.is_mixture
        )
        splits: dict[str, list[ShardRun]] = {name: [] for name in source}
        lists = {name: join(source.path, name) for name in manifest.dropped_files}
        losses: _Losses = {}
        matched = set()
        reporter.stage("Choosing documents", source.manifest.tokens, "tokens")
        for task, sifted in zip(tasks, executor.map(sift, tasks), strict=True):
            for (run, _), removed in zip(task.runs, sifted.removed, strict=True):
                if rest := run if removed is None else run.where(~removed):
                    splits[task.split].append(rest)
                reporter.advance(run.tokens)
            if sifted.listed_in:
                lists[drops_name(len(lists))] = sifted.listed_in
            for case, lost in sifted.losses:
                losses[case] = lost + losses.get(case, 0)
            matched |= sifted.matched
        warnings += rules.unmatched(matched)
        if not any(splits.values()):
            raise UsageError("That would remove every document.", "Remove fewer.")
        manifest.dropped_files = list(lists)
        _account(manifest, losses)
        touched = {case.split for case in losses}
        sizes = {n: s.text_bytes for n, s in source.manifest.splits.items() if n not in touched}
        return Planned(splits, lists, warnings, sizes)

    return rework({path: source}, output, manifest, plan, settings, reporter)


def _output(source: StoredDataset, settings: Settings) -> tuple[Format, Settings]:
    """The copy has its source's layout and sizes, unless others are asked for."""
    output = settings.output
    if source.holds_tokens:
        layout = layout_for([source], output.format)
    elif output.format is None:
        layout = format_named(source.format)
    else:
        raise UsageError(f"{shown(source.path)} holds text, not tokens.", "Leave out --format.")
    own = source.manifest.settings if layout.name == source.format else {}
    sizes = {n: getattr(output, n) or own.get(n) for n in ("shard_tokens", "sample_tokens")}
    return layout, settings.with_values(**sizes)


def _tasks(splits: dict[str, Iterator[ShardRun]], rules: RemovalRules) -> Iterator[_RemovalTask]:
    number = 0
    for name, runs in splits.items():
        task, first, tokens = _RemovalTask(number, name, []), 0, 0
        for run in runs:
            if tokens >= TASK_TOKENS:
                yield task
                task, tokens = _RemovalTask(number := number + 1, name, []), 0
            task.runs.append((run, rules.for_run(name, first, run.documents)))
            first, tokens = first + run.documents, tokens + run.tokens
        yield task
        number += 1


def _sift(
    folder: str,
    speller: Speller,
    by_column: dict[str, pa.Array],
    owners: Sequence[str | None],
    by_category: bool,
    task: _RemovalTask,
) -> _Sifted:
    found = _Sifted([], None, [], set())
    tables = []
    for run, rules in task.runs:
        removed, why = rules.apply(run, by_column, found.matched)
        found.removed.append(None if why is None else removed)
        if why is None or (gone := run.where(removed)) is None:
            continue
        batch = gone.read()
        tables.append(drops_table(batch, speller, why))
        assert batch.origins is not None
        files = to_numpy(batch.origins["file"])
        names, codes = coded(batch.origins["category"]) if by_category else ([None], 0 * files)
        (reasons, reason_codes), steps = coded(why["reason"]), why["step"]
        cases = (files.astype(np.int64) * len(names) + codes) * len(reasons) + reason_codes
        _, firsts, which = np.unique(cases, return_index=True, return_inverse=True)
        sizes = row_sums(speller.text_sizes.take(batch.ids, mode="clip"), batch.offsets)
        sums = [np.bincount(which, each) for each in (None, batch.lengths, sizes)]
        for row, lost in zip(firsts.tolist(), np.array(sums, np.int64).T, strict=True):
            where = owners[files[row]], names[codes[row]]
            case = _Case(task.split, *where, reasons[reason_codes[row]], steps[row].as_py())
            found.losses.append((case, lost))
    path = write_drops(folder, f"dropped-{task.number}", tables) if tables else None
    return found._replace(listed_in=path)


def _account(manifest: Manifest, losses: _Losses) -> None:
    """Take what left off the counts of the whole and of each source."""
    losses = dict(sorted(losses.items(), key=lambda item: item[0].step, reverse=True))
    _note_losses(manifest.dropped, manifest.funnel, losses)
    for source in manifest.sources:
        name = source.dataset or source.name
        own = {case: lost for case, lost in losses.items() if case.source == name}
        if manifest.is_mixture:
            taken = (c for c in own if c.split == "train" and source.category in (None, c.category))
            own = {case: own[case] for case in taken}
        documents, tokens, _ = sum(own.values(), np.zeros(3, np.int64)).tolist()
        source.documents -= documents
        source.tokens -= tokens
        if source.available:
            source.epochs = source.tokens / source.available
        # A mixture's source keeps the funnel of its dataset, of which it may have any part.
        _note_losses(source.dropped, [] if manifest.is_mixture else source.funnel, own)
    for name in ("text_bytes", "words") if losses else ():
        manifest.counts.pop(name, None)


def _note_losses(dropped: dict[str, int], funnel: list[FunnelRow], losses: _Losses) -> None:
    for step in dict.fromkeys(case.step for case in losses) if funnel else ():
        own, left = [lost for case, lost in losses.items() if case.step == step], funnel[-1]
        documents, _, size = np.sum(own, axis=0).tolist()
        funnel.append(FunnelRow(step, left.documents - documents, max(0, left.bytes - size)))
    for case, lost in losses.items():
        dropped[case.reason] = dropped.get(case.reason, 0) + int(lost[0])
