"""Drive the tasks that turn inputs into parts, and then the steps over the corpus."""

import json
import os
import shutil
from collections.abc import Iterator
from itertools import chain

from tokenmill.build.changes import fingerprint, require_inputs_untouched
from tokenmill.build.corpus_stage import Reports, apply_step
from tokenmill.build.drafting import Forecast, can_draft
from tokenmill.build.job import Job
from tokenmill.build.part_task import PartTask
from tokenmill.build.parts import Part
from tokenmill.build.tasks import chunk_bytes, plan_tasks
from tokenmill.core.errors import TokenmillError
from tokenmill.core.reporting import Reporter
from tokenmill.core.wording import human_bytes
from tokenmill.corpus.chunk_reading import bad_record
from tokenmill.corpus.finding import Corpus
from tokenmill.dataset.workspace import Workspace
from tokenmill.dedup.corpus_step import Workplace
from tokenmill.parallel.executor import Executor
from tokenmill.parallel.local import LocalPool
from tokenmill.storage import join

# By then an engine's cache is full, and the later stages are long enough to be worth a new start.
MANY_PARTS = 64


def make_parts(
    executor: Executor,
    job: Job,
    corpus: Corpus,
    workspace: Workspace,
    reporter: Reporter,
    *,
    for_shards: bool = False,
) -> tuple[list[Part], Reports]:
    """Return the parts in input order, with all that the run drops taken out of them."""
    task = part_task(job, corpus, workspace)
    parts: list[Part] = []
    # The parts of an earlier run would not ask for their places.
    may_draft = for_shards and not (workspace.remote or os.path.exists(task.folder))
    reporter.stage("Encoding" if job.tokenizes_at_once else "Cleaning", corpus.size, "bytes")
    for part in read_parts(executor, task, corpus, reporter, may_draft=may_draft):
        if not parts and not part.reused and not workspace.remote:
            _warn_of_space(part, corpus.size, job, workspace, reporter)
        parts.append(part)
    if len(parts) > MANY_PARTS:
        executor.forget()
    scratch = join(workspace.scratch, task.attempt)
    return after_reading(executor, task, parts, corpus, scratch, reporter)


def part_task(job: Job, corpus: Corpus, workspace: Workspace) -> PartTask:
    # A folder per engine keeps out the parts, and the late tasks, of an attempt on the other.
    folder = join(workspace.parts, job.settings.tokens.engine)
    identity = json.dumps(fingerprint(job, corpus))
    return PartTask(os.urandom(8).hex(), job, identity, folder, chunk_bytes(corpus.files))


def read_parts(
    executor: Executor,
    task: PartTask,
    corpus: Corpus,
    reporter: Reporter,
    *,
    may_draft: bool = False,
) -> Iterator[Part]:
    """Yield each part as soon as it is written, before any step over the corpus."""
    executor.prepare(lambda: task.load(corpus.files[-1].source))
    parts: list[Part] = []
    if may_draft and isinstance(executor, LocalPool) and can_draft(task.job, executor.workers):
        forecast = Forecast(task.job, join(task.folder, f"drafts-{task.attempt}"))
        tasks = enumerate(plan_tasks(corpus, executor.workers, in_turn=True))
        made = executor.map_answering(task.drafting, tasks, forecast.answer)
    else:
        made = executor.map(task, plan_tasks(corpus, executor.workers))
    for part in chain.from_iterable(made):
        if part.continues_file:
            part.line_base = parts[-1].line_base + parts[-1].lines
        _append(parts, part, task.job, corpus)
        yield part
        reporter.advance(part.input_bytes)
    require_inputs_untouched(corpus.files)


def after_reading(
    executor: Executor,
    task: PartTask,
    parts: list[Part],
    corpus: Corpus,
    scratch: str,
    reporter: Reporter,
) -> tuple[list[Part], Reports]:
    job, reports, names = task.job, Reports(), [file.name for file in corpus.files]
    for step in job.corpus_steps:
        place = Workplace(executor, join(scratch, step.name), reporter, names)
        parts = apply_step(step, parts, place, reports)
        if step.edits:
            reporter.stage("Editing and encoding", len(parts), "steps")
            tasks = [(join(scratch, "edited", str(n)), part) for n, part in enumerate(parts)]
            parts = []
            for part in executor.map(task.edited, tasks):
                _append(parts, part, job, corpus)
                reporter.advance(1)
    return parts, reports


def _append(parts: list[Part], part: Part, job: Job, corpus: Corpus) -> None:
    """Add a part, unless it stops the run."""
    if (found := part.first_problem) and job.sources[part.source].input.on_error == "stop":
        where = f"{corpus.files[found.file].name}:{part.line_base + found.line}"
        raise bad_record(where, found.problem, found.remedy)
    first, own = (parts or [part])[0].engine, part.engine
    if first and own and (first.probe, first.name) != (own.probe, own.name):
        raise TokenmillError(
            "Two workers encode the probe text differently, or on different engines.",
            "Install the same package versions everywhere, then use --rebuild.",
        )
    parts.append(part)


def _warn_of_space(
    first: Part, total: int, job: Job, workspace: Workspace, reporter: Reporter
) -> None:
    """Only a warning: the first part may be unlike the rest, and a full disk loses no work."""
    settings = job.settings
    is_reordered = settings.output.shuffle or settings.chat.pack_sequences
    copies = 2 + is_reordered + bool(settings.dedup.dedup_lines)
    size = sum(block.size for block in (*first.blocks(), *first.drafted()))
    needed = copies * size * total / max(1, first.input_bytes)
    free = shutil.disk_usage(workspace.folder).free
    if needed > free:
        reporter.warn(
            f"This run looks set to need up to {human_bytes(needed)} with its scratch files, and "
            f"{workspace.name} has {human_bytes(free)} free. If the disk fills, make room and "
            "run the same command again."
        )
