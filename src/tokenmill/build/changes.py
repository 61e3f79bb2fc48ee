"""Compare a run with what is already in its output folder, and say what differs."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from tokenmill.build.job import Job
from tokenmill.core.code_digest import code_digest
from tokenmill.core.errors import DataError
from tokenmill.core.manifest import FORMAT_VERSION, InputRecord, StepRecord, TokenizerRecord
from tokenmill.core.reporting import Reporter
from tokenmill.core.wording import listing
from tokenmill.corpus.finding import Corpus
from tokenmill.dataset.damage import damage_in
from tokenmill.dataset.workspace import Workspace
from tokenmill.parallel.executor import Executor
from tokenmill.recipe.option import flag
from tokenmill.recipe.settings import DEFAULTS
from tokenmill.sources.digests import whole_digest
from tokenmill.sources.inputs import InputFile
from tokenmill.storage import stat_all


def fingerprint(job: Job, corpus: Corpus) -> dict[str, Any]:
    """Return all that the stored documents depend on, besides the inputs."""
    return {
        "format_version": FORMAT_VERSION,
        "code": [code_digest(), *(f"{step.name} {step.version}" for step in job.steps)],
        "tokenizer": _identity(job.contents.tokenizer),
        "template": job.template,
        "settings": job.settings.affecting_output(),
        "sources": source_settings(job, corpus),
        "fields": [
            [s.input.text_field, s.input.id_field, s.input.category_field] for s in job.sources
        ],
        "steps": _digests(job.steps),
    }


def source_settings(job: Job, corpus: Corpus) -> dict[str, dict[str, Any]]:
    """Return, for each of a recipe's sources, the options in which it differs from the run."""
    run, found = job.settings.affecting_output(), {}
    for source, settings in zip(corpus.sources, job.sources, strict=True):
        if source.request.name is not None:
            own = {n: value for n, value in settings.affecting_output().items() if value != run[n]}
            # The steps' digests tell what is in these files, but not which source has them.
            cleaning = settings.cleaning
            files = {
                "steps": [str(code.name) for code in cleaning.steps],
                "block_urls": len(cleaning.block_urls),
                "language_model": cleaning.language_model is not None,
            }
            found[source.request.name] = own | {name: has for name, has in files.items() if has}
    return found


def require_unchanged(executor: Executor, workspace: Workspace, job: Job, corpus: Corpus) -> None:
    """Stop unless the finished dataset is whole, and is what this run would make."""
    manifest = workspace.existing
    assert manifest is not None
    before = {
        "tokenizer": _identity(manifest.tokenizer),
        "template": manifest.template,
        "settings": manifest.settings,
        "sources": {source.name: source.settings for source in manifest.sources},
        "steps": _digests(manifest.steps),
    }
    changes = _changed_job(before, job, corpus)
    changes += [f"it was made by {each.command}" for each in manifest.reworked[-1:]]
    changes += _changed_inputs(executor, manifest.inputs, corpus.files)
    licenses = {source.request.name: source.request.license for source in corpus.sources}
    changes += [
        f'the licence of "{source.name}" changed'
        for source in manifest.sources
        if licenses.get(source.name, source.license) != source.license
    ]
    if changes:
        raise _refusal(f"{workspace.name} holds a dataset that was made differently", changes)
    if damage := list(damage_in(executor, workspace.folder, manifest.files, Reporter())):
        problems = [each.problem for each in damage]
        raise _refusal(f"The dataset in {workspace.name} is damaged", problems)


def begin_or_resume(
    workspace: Workspace, job: Job, corpus: Corpus, reporter: Reporter
) -> dict[str, Any]:
    """Start a run, keeping the parts of an unfinished one that had the same fingerprint.

    A part also records the inputs that it came from, and is made again if they were touched.
    """
    sizes = {file.name: file.size for file in corpus.files}
    now = fingerprint(job, corpus)
    note: dict[str, Any] = {"fingerprint": now, "inputs": sizes, "on_reference": False}
    keep, rebuild = False, job.settings.output.rebuild
    if (previous := workspace.previous_run()) is not None and "fingerprint" in previous:
        other_job = _changed_job(previous["fingerprint"], job, corpus)
        changes = other_job + _changed_files(previous["inputs"], sizes)
        # After an error, the user has been told to change something.
        if changes and not (rebuild or previous.get("failed")):
            raise _refusal(f"{workspace.name} holds an unfinished run that differs", changes)
        if previous["fingerprint"].get("code") != now["code"] and not other_job:
            changes = other_job = ["tokenmill has changed"]
        if changes:
            reporter.note(f"Since the unfinished run, {listing(changes, 3)}; that work is redone.")
        keep = not other_job and not (rebuild and previous.get("library_changed"))
        note["on_reference"] = keep and previous["on_reference"]
    workspace.begin(note, keep_parts=keep)
    return note


def require_inputs_untouched(files: Sequence[InputFile]) -> None:
    by_path = {file.path: file for file in files}
    for file, stat in zip(by_path.values(), stat_all(list(by_path)), strict=True):
        if stat != file.stored:
            raise DataError(
                f"{file.name} changed while it was being read.",
                "Run the command again when nothing is writing to it.",
            )


def _refusal(headline: str, changes: Sequence[str]) -> DataError:
    lines = [*changes[:10], *([f"and {len(changes) - 10:,} more"] if len(changes) > 10 else [])]
    return DataError(
        f"{headline}:" + "".join(f"\n  {line}" for line in lines),
        "Use --rebuild to replace it, or choose another folder.",
    )


def _identity(tokenizer: TokenizerRecord) -> list[Any]:
    """Its size counts too: a later release may read the same files better."""
    return [tokenizer.source_sha256 or tokenizer.sha256, tokenizer.vocab_size]


def _digests(steps: Sequence[StepRecord]) -> list[list[str]]:
    return [[step.name, step.digest] for step in steps if step.digest]


def _changed_job(before: Mapping[str, Any], job: Job, corpus: Corpus) -> list[str]:
    now, changes = fingerprint(job, corpus), []
    # An unfinished run of the first release noted the tokenizer's files alone.
    if before["tokenizer"] not in (now["tokenizer"], now["tokenizer"][0]):
        changes.append(f"the tokenizer changed (it is now {job.tokenizer.name})")
    if before["template"] != now["template"]:
        changes.append("the chat template changed")
    # An option that did not exist then had today's default.
    old = DEFAULTS.affecting_output() | before["settings"]
    changes += [
        f"{flag(name)} changed from {_value(old[name])} to {_value(value)}"
        for name, value in now["settings"].items()
        if old[name] != value
    ]
    if (steps := before.get("steps", [])) != now["steps"]:
        changes += _differences(dict(steps), dict(now["steps"]), "step")
    if (sources := before.get("sources", {})) != now["sources"]:
        changes += _differences(sources, now["sources"], "source")
    return changes


def _value(value: Any) -> str:
    return "unset" if value is None else json.dumps(value, ensure_ascii=False)


def _changed_inputs(
    executor: Executor, before: Sequence[InputRecord], files: Sequence[InputFile]
) -> list[str]:
    known = {(entry.size, entry.stamp): entry.digest for entry in before if entry.stamp}
    digests = [file.digest or known.get((file.size, file.stamp)) for file in files]
    sizes = {entry.size for entry in before}
    touched = [file for file in files if digests[file.number] is None and file.size in sizes]
    for file, digest in zip(touched, executor.map(whole_digest, touched), strict=True):
        digests[file.number] = digest
    old = {entry.name: (entry.digest, entry.category, entry.split) for entry in before}
    new = {file.name: (digests[file.number], file.category, file.split) for file in files}
    return _changed_files(old, new)


def _changed_files(old: Mapping[str, object], new: Mapping[str, object]) -> list[str]:
    """Inputs that were only renamed or moved have not changed."""
    return [] if list(old.values()) == list(new.values()) else _differences(old, new, "input")


def _differences(old: Mapping[str, object], new: Mapping[str, object], noun: str) -> list[str]:
    changes = [f"the {noun} {n} changed" for n in old if n in new and old[n] != new[n]]
    changes += [f"the {noun} {name} is new" for name in new if name not in old]
    changes += [f"the {noun} {name} is gone" for name in old if name not in new]
    return changes or [f"the order of the {noun}s changed"]
