"""Try a recipe's steps on a sample that stays in memory, so that each try takes a moment."""

import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokenmill.core import drops
from tokenmill.core.errors import DataError, UsageError
from tokenmill.core.reporting import Remark
from tokenmill.core.wording import listing
from tokenmill.corpus.chunk_reading import spread_records
from tokenmill.corpus.finding import find_corpus
from tokenmill.dataset.document import Source
from tokenmill.query.cleaning import EXCERPT_CHARS, bounds_of
from tokenmill.query.histogram import Judged, Readings, histogram, label_counts
from tokenmill.recipe.command_line import as_command, as_recipe
from tokenmill.recipe.groups import CleaningOptions
from tokenmill.recipe.request import SourceRequest
from tokenmill.recipe.settings import Settings
from tokenmill.sources.records import Records
from tokenmill.steps.batch import READABLE, Batch
from tokenmill.steps.chain import READ, Chain
from tokenmill.steps.quality.rules import TABLE
from tokenmill.steps.step import Signal
from tokenmill.storage import shown

LISTED = 20
# Whoever tries a recipe need not be who may read this machine's files or run code on it. So an
# option is listed here only once it is known to name no file, model or program.
SAFE_OPTIONS = (
    *("text_field", "documents"),
    *("html", "split_lines", "normalize", "zwnj", "digits", "strip_diacritics"),
    *("min_chars", "max_chars", "script", "min_script_ratio", "language", "min_language_score"),
    *("quality", "limits", "mask_pii"),
    # A sample says little of duplicates, so these only go into the recipe.
    *("dedup", "near_dedup"),
)
# The options that move a signal's low and high limits. The quality rules have theirs in [limits].
_LIMIT_OPTIONS = {
    "characters": {"low": "min_chars", "high": "max_chars"},
    "language_score": {"low": "min_language_score"},
    "script_ratio": {"low": "min_script_ratio"},
}
_QUALITY_KEYS = {limit.key for limit in TABLE}


@dataclass(frozen=True)
class TrialSample:
    text_field: str | None
    batches: list[tuple[str, Records]]
    """Each with the name of its file."""


@lru_cache(maxsize=2)
def _sample_of(
    path: str, version: str, text_field: str | None, documents: str | None, records: int
) -> TrialSample:
    """Read the first records of some files from all over an input, once for each `version`."""
    settings = Settings.parse({"text_field": text_field, "documents": documents})
    with tempfile.TemporaryDirectory(prefix="tokenmill-") as spool:
        corpus = find_corpus([SourceRequest(path, settings)], output=None, spool=spool)
        found = spread_records(corpus.files, corpus.options_of, records)
    if not found:
        raise DataError("The input holds no record.", "Check that the files are not empty.")
    options = corpus.options_of(found[0][0])
    if options.kind != "text":
        raise UsageError(
            "Recipes are tried on text, and these records are chats or pairs.",
            "Use `tokenmill pack --preview`, or name a text field.",
        )
    return TrialSample(options.text_field, [(file.name, each) for file, each in found])


def try_recipe(
    path: str,
    version: str,
    records: int,
    *,
    options: Mapping[str, Any],
    signal: str | None,
    step: str | None,
) -> dict[str, Any]:
    """Say what `options` keep and drop of so many `records` of an input, as JSON values.

    One `signal` is described in full. `step` narrows the dropped documents that are listed.
    """
    if others := [name[:40] for name in options if name not in SAFE_OPTIONS]:
        raise UsageError(
            f"{listing(others)} cannot be tried here.",
            "Add it to the recipe once you have copied it.",
        )
    settings = Settings.parse(options)
    sample = _sample_of(path, version, settings.input.text_field, settings.input.documents, records)
    run = _TrialRun(sample, settings.cleaning)
    signals = {each.name: each for each in run.chain.signals}
    chosen = signals.get(signal or "", run.chain.signals[0])
    read = partial(run.readings, chosen)
    is_label = chosen.kind == "label"
    spread = label_counts(read()) if is_label else histogram(read, bounds_of(chosen))
    step = step if any(name == step for name, _, _ in run.dropped) else None
    dropped = [each for name, each, _ in run.dropped if step in (None, name)]
    recipe = {"inputs": [shown(path)], **options} | ({"on_error": "skip"} if run.has_bad else {})
    return {
        "records": sum(len(each) + len(each.bad) for _, each in sample.batches),
        "step": step,
        "files": len({name for name, _ in sample.batches}),
        "funnel": run.funnel(),
        "signals": [run.describe(each) for each in signals.values()],
        "signal": {"name": chosen.name} | spread,
        "kept": run.kept[:LISTED],
        "dropped": dropped[:LISTED],
        "notes": [remark.worded(count) for remark, count in run.remarks.items() if count],
        "recipe": as_recipe(recipe),
        "command": as_command("clean", recipe, "cleaned"),
    }


class _TrialRun:
    def __init__(self, sample: TrialSample, options: CleaningOptions) -> None:
        # Lengths are always measured, so that there is a first limit to move.
        self.chain = Chain(replace(options, min_chars=options.min_chars or 0))
        self.kept: list[Judged] = []
        self.dropped: list[tuple[str, Judged, Mapping[str, Any]]] = []
        """Each with its step and its signals."""
        self.remarks = Counter[Remark](r for step in self.chain.steps for r in step.remarks)
        self.has_bad = False
        self._signals: list[dict[str, NDArray[Any]]] = []
        self._left: Counter[tuple[str, str]] = Counter()
        for name, records in sample.batches:
            self._add(name, records, sample.text_field)

    def funnel(self) -> list[dict[str, Any]]:
        dropped = Counter(step for step, _, _ in self.dropped)
        return [
            {"step": name, "dropped": dropped[name]}
            | {unit: self._left[name, unit] for unit in ("documents", "bytes")}
            for name in (READ, *(step.name for step in self.chain.steps))
        ]

    def readings(self, signal: Signal) -> Iterator[Readings]:
        kept = np.concatenate([each[signal.name] for each in self._signals])
        yield Readings(kept, True, self.kept.__getitem__)
        values = np.array([signals.get(signal.name) for _, _, signals in self.dropped], kept.dtype)
        yield Readings(values, False, lambda row: self.dropped[row][1])

    def describe(self, signal: Signal) -> dict[str, Any]:
        """Name the options that move a signal's limits, and count the documents past them."""
        bounds, name = bounds_of(signal), signal.name
        keys = {"low": f"min_{name}", "high": f"max_{name}"}
        in_table = {side: f"limits.{key}" for side, key in keys.items() if key in _QUALITY_KEYS}
        past = (b.beyond(each.values) > 0 for b in bounds for each in self.readings(signal))
        return signal._asdict() | {
            "options": _LIMIT_OPTIONS.get(name, in_table),
            "documents_past": sum(map(int, map(np.count_nonzero, past))),
        }

    def _add(self, file: str, records: Records, text_field: str | None) -> None:
        batch = _FullerBatch.of(records, text_field)
        for step, (documents, size) in self.chain.run(batch).items():
            self._left.update({(step, "documents"): documents, (step, "bytes"): size})

        def source(record: int, piece: int) -> Source:
            return Source(file, int(records.lines[record]), piece)

        places = zip(batch.record.tolist(), batch.piece.tolist(), strict=True)
        self.kept += (
            Judged(source(*place), _excerpt(text))
            for place, text in zip(places, batch.texts, strict=True)
        )
        self._signals.append(batch.signals)
        self.remarks += batch.remarks
        for bad in records.bad:
            found = Judged(Source(file, bad.line), bad.excerpt, drops.INVALID, bad.problem)
            self.dropped.append((READ, found, {}))
        for drop in sorted(batch.dropped, key=lambda drop: drop[:2]):
            found = Judged(source(*drop[:2]), _excerpt(drop.excerpt), drop.reason, drop.detail)
            self.dropped.append(
                (READ if drop.step == READABLE else drop.step, found, drop.signals or {})
            )
        self.has_bad |= bool(records.bad) or any(drop.is_fatal for drop in batch.dropped)


class _FullerBatch(Batch):
    excerpt_chars = EXCERPT_CHARS


def _excerpt(text: str) -> str:
    return text[:EXCERPT_CHARS].encode(errors="backslashreplace").decode()
