"""One run of `pack` or `clean`, from inputs to a published dataset."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow.compute  # noqa: F401  (now, so that forked workers do not each import it)

from tokenmill.build import changes
from tokenmill.build.accounting import list_dropped, move_text_bytes_to_splits, segments_of
from tokenmill.build.cleaned_records import (
    CarryingRun,
    CleanedRun,
    merged_types,
    storable,
    types_from_bytes,
)
from tokenmill.build.corpus_stage import Reports
from tokenmill.build.drafting import Drafts
from tokenmill.build.job import Job, make_job
from tokenmill.build.part_stage import make_parts
from tokenmill.build.part_task import LibraryChanged
from tokenmill.build.parts import Part
from tokenmill.build.run_record import manifest_of
from tokenmill.build.run_warnings import add_remarks, require_documents, wanted_splits
from tokenmill.build.segments import Segment
from tokenmill.build.shuffling import shuffle
from tokenmill.core.errors import DataError
from tokenmill.core.manifest import Manifest
from tokenmill.core.reporting import Remark, Reporter
from tokenmill.core.wording import listing
from tokenmill.corpus.finding import Corpus, find_corpus
from tokenmill.dataset.sharding import Run, write_shards, write_small_files
from tokenmill.dataset.workspace import Workspace
from tokenmill.formats import format_named
from tokenmill.formats.format import ShardPlan
from tokenmill.parallel.executor import Executor
from tokenmill.parallel.local import local_executor
from tokenmill.recipe.groups import RunOptions
from tokenmill.recipe.request import Request
from tokenmill.recipe.settings import Settings
from tokenmill.storage import join
from tokenmill.tokenizer import Tokenizer
from tokenmill.tokenizer.verified import EngineDisagreement

# Less input than this is done before a worker could start.
IN_PROCESS_BYTES = 256 << 10


@dataclass(frozen=True)
class Outcome:
    manifest: Manifest
    was_up_to_date: bool = False
    reused_bytes: int = 0
    """Input that an interrupted run had already worked through."""


def run(
    request: Request, tokenizer: Tokenizer, reporter: Reporter, reference_address: str | None = None
) -> Outcome:
    settings = request.settings
    with Workspace(request.require_output()) as workspace:
        corpus = find_corpus(request.sources, output=workspace.folder, spool=workspace.spool)
        with _executor(settings.running, corpus, workspace) as executor:
            job = make_job(corpus, tokenizer, settings, workspace.spool)
            job = replace(job, expected_bytes=corpus.size, reference_address=reference_address)
            if workspace.existing is not None and not settings.output.rebuild:
                changes.require_unchanged(executor, workspace, job, corpus)
                return Outcome(workspace.existing, was_up_to_date=True)
            job.load_steps()
            note = changes.begin_or_resume(workspace, job, corpus, reporter)
            try:
                outcome = _build(executor, request, job, corpus, workspace, note, reporter)
            except DataError as error:
                workspace.note(note | {"failed": str(error)})
                raise
            except LibraryChanged:
                workspace.note(note | {"library_changed": True})
                raise
        workspace.publish(outcome.manifest)
    for warning in outcome.manifest.warnings:
        reporter.warn(warning)
    return outcome


def _executor(options: RunOptions, corpus: Corpus, workspace: Workspace) -> Executor:
    if options.ray is None:
        return local_executor(options.workers, is_small=corpus.size <= IN_PROCESS_BYTES)
    from tokenmill.parallel.cluster import RayCluster

    ends = {file.path: file.stored.size for file in (corpus.files[0], corpus.files[-1])}
    return RayCluster(options.ray, inputs=ends, scratch=workspace.scratch)


def _build(
    executor: Executor,
    request: Request,
    job: Job,
    corpus: Corpus,
    workspace: Workspace,
    note: dict[str, Any],
    reporter: Reporter,
) -> Outcome:
    settings, layout, stored = job.settings, format_named(job.format), job.stored_files
    # Most clashes with the user's own files show in the first shard's names, before any work.
    workspace.claim([*layout.file_names(job.contents, ShardPlan("train", 0, 0, 0)), *stored])
    parts, reports = _checked_parts(executor, job, corpus, workspace, note, reporter)
    manifest = manifest_of(request, job, corpus, parts)
    require_documents(manifest, parts, corpus)
    manifest.reports = reports.by_step
    manifest.files = list_dropped(executor, parts, workspace, reporter)
    manifest.dropped_files = list(manifest.files)
    remarks = corpus.remarks + reports.remarks
    remarks.update([*request.remarks, *job.remarks])
    types = merged_types(types_from_bytes(part.field_types) for part in parts)
    types = storable(types, job.clean_field or "")
    if untyped := [name for name, type in types.items() if type is None]:
        remarks[Remark(f"No one type holds the values of {listing(untyped)}: stored as JSON.")] = 1
    splits: dict[str, Sequence[Run]] = {}
    for split in wanted_splits(settings, corpus):
        folder = join(workspace.scratch, split)
        kept = _in_stored_order(executor, segments_of(parts, split), settings, folder, reporter)
        with_fields = CleanedRun if job.clean_field else CarryingRun if types else None
        splits[split] = [with_fields(each, types) for each in kept] if with_fields else kept
    drafts, size = Drafts(parts, job.contents.dtype), settings.output.shard_tokens
    write_shards(executor, workspace, manifest, splits, size, reporter, draft_of=drafts.of)
    move_text_bytes_to_splits(manifest)
    add_remarks(manifest, job, parts, remarks)
    write_small_files(workspace, manifest, stored | layout.extra_files(manifest))
    return Outcome(manifest, reused_bytes=sum(part.input_bytes for part in parts if part.reused))


def _checked_parts(
    executor: Executor,
    job: Job,
    corpus: Corpus,
    workspace: Workspace,
    note: dict[str, Any],
    reporter: Reporter,
) -> tuple[list[Part], Reports]:
    """Start over on the reference if the fast engine is caught out, in this run or before it."""
    if not note["on_reference"]:
        try:
            return make_parts(executor, job, corpus, workspace, reporter, for_shards=True)
        except EngineDisagreement as error:
            note["on_reference"] = (
                f"{error.problem} Its work was discarded, and the run started over on the "
                "reference engine."
            )
            workspace.note(note)
            reporter.note(note["on_reference"])
    parts, reports = make_parts(executor, job.on_reference(), corpus, workspace, reporter)
    reports.remarks[Remark(note["on_reference"], is_warning=True)] = 1
    return parts, reports


def _in_stored_order(
    executor: Executor, segments: list[Segment], settings: Settings, folder: str, reporter: Reporter
) -> list[Segment]:
    output, chat = settings.output, settings.chat
    if output.shuffle and segments:
        segments = shuffle(executor, segments, output.seed, join(folder, "shuffled"), reporter)
    if chat.pack_sequences and chat.max_length and segments:
        from tokenmill.build.best_fit import pack_rows

        segments = pack_rows(executor, segments, chat.max_length, join(folder, "rows"), reporter)
    return segments
