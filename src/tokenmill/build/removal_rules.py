"""Which documents `remove` takes out, why, and what it was asked for that matches nothing."""

import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tokenmill.build.copying import digest_of
from tokenmill.core import drops
from tokenmill.core.arrays import Flags, Ints
from tokenmill.core.columns import take_rows, to_arrow, to_numpy, to_strings
from tokenmill.core.decoding import decode
from tokenmill.core.errors import DataError, UsageError
from tokenmill.core.manifest import Manifest
from tokenmill.core.wording import counted, listing
from tokenmill.dataset.index import EPOCH
from tokenmill.dataset.selection import ShardRun
from tokenmill.dataset.stored import StoredDataset
from tokenmill.dedup import on_shards
from tokenmill.dedup.corpus_step import Workplace
from tokenmill.query.categories import UNKNOWN, category_sizes
from tokenmill.query.named_documents import places_of
from tokenmill.query.searching import documents_containing
from tokenmill.query.token_pass import Speller, stretches
from tokenmill.recipe.on_datasets import RemoveOptions
from tokenmill.recipe.settings import Settings
from tokenmill.steps.spelling_options import speller
from tokenmill.storage import shown, store_of

STEP = "remove"
DECONTAMINATE = "decontaminate"
_EVIDENCE = ("detail", "text", "match")


@dataclass(frozen=True)
class RunRules:
    """The rules as they bear on one run, before its ids and categories are read."""

    named: list[tuple[str, Ints]]
    """A reason in words, and the places in the run that it holds for."""
    contaminated: pa.Table | None
    """The evidence, with each document's place in the run as `line`."""

    def apply(
        self, run: ShardRun, by_column: dict[str, pa.Array], matched: set[tuple[str, str]]
    ) -> tuple[Flags, pa.Table | None]:
        """Flag what leaves, and say why for each. The first rule that holds gives the reason."""
        rules = list(self.named)
        for name, values in by_column.items():
            column = run.column(name).cast(pa.string())
            column = column.fill_null(to_strings([UNKNOWN])[0]) if name == "category" else column
            is_listed = pc.is_in(column, values)
            matched.update((name, value) for value in column.filter(is_listed).unique().to_pylist())
            rules.append((f"by its {name}", np.flatnonzero(to_numpy(is_listed))))
        nothing = pa.nulls(len(rules), pa.string())
        causes = pa.table([to_strings([text for text, _ in rules]), nothing, nothing], _EVIDENCE)
        cause = np.full(run.documents, -1)
        if (found := self.contaminated) is not None:
            cause[to_numpy(found["line"])] = len(rules) + np.arange(len(found))
            causes = pa.concat_tables([causes, found.select(_EVIDENCE).cast(causes.schema)])
        for number, (_, places) in reversed(list(enumerate(rules))):
            cause[places] = number
        removed = cause >= 0
        if not removed.any():
            return removed, None
        why, kinds = take_rows(causes, cause[removed]), to_arrow(1 * (cause[removed] >= len(rules)))
        why = why.append_column("step", to_strings([STEP, DECONTAMINATE]).take(kinds))
        reasons = to_strings([drops.REMOVED, drops.CONTAMINATED])
        return removed, why.append_column("reason", reasons.take(kinds))


class RemovalRules:
    def __init__(
        self,
        dataset: StoredDataset,
        indexes: Sequence[str],
        options: RemoveOptions,
        id_list: Iterable[object] | None,
        settings: Settings,
    ) -> None:
        """Read the files that the rules name, and refuse an index that names no document."""
        self._dataset, self._options, self._dedup = dataset, options, settings.dedup
        self.as_given: dict[str, Any] = {"indexes": list(indexes)} if indexes else {}
        """What the recipe has besides options."""
        ids = _ids_in(options.ids) if options.ids else None
        if id_list is not None:
            ids = self.as_given["ids"] = list(dict.fromkeys(map(str, id_list)))
        self._listed = {"id": ids or [], "category": list(options.category)}
        self.by_column = {name: to_strings(own) for name, own in self._listed.items() if own}
        if not (indexes or self.by_column or options.containing or self._dedup.decontaminate):
            raise UsageError(
                "There is nothing to remove." if ids is None else "The list of ids is empty.",
                "Give indexes, --ids, --category, --containing or --decontaminate.",
            )
        self._ranges = _merged(places_of(dataset, index) for index in indexes)
        self._found: list[tuple[str, dict[str, Ints]]] = []
        self._contaminated: dict[str, pa.Table] = {}
        self._warnings: list[str] = []
        asked = sorted(self._listed["id"]), sorted(options.category), options.containing
        ranges = {split: own.tolist() for split, own in self._ranges.items()}
        self.fingerprint = digest_of(ranges, *asked, self._benchmarks())

    def search(self, place: Workplace, manifest: Manifest) -> None:
        """Look through the tokens for the texts and the test items, and note that in `manifest`."""
        for text in self._options.containing:
            found, notes = documents_containing(self._dataset, text, place.executor, place.reporter)
            self._found.append((f'contains "{text}"', found))
            manifest.notes += notes
            if not any(map(len, found.values())):
                self._warnings.append(f'No document contains "{text}".')
        if self._dedup.decontaminate:
            self._find_test_items(place, manifest)

    def for_run(self, split: str, first: int, count: int) -> RunRules:
        def within(indexes: Ints) -> slice:
            return slice(*np.searchsorted(indexes, [first, first + count]).tolist())

        named = [(text, own[split][within(own[split])] - first) for text, own in self._found]
        if (edges := self._ranges.get(split)) is not None:
            # A document in a range has an odd number of edges at or before it.
            is_inside = np.searchsorted(edges, first + np.arange(count), "right") % 2
            named.insert(0, ("by its index", np.flatnonzero(is_inside)))
        if (table := self._contaminated.get(split)) is not None:
            lines = to_numpy(table["line"])
            table = take_rows(table.select(_EVIDENCE), np.arange(len(lines))[within(lines)])
            table = table.append_column("line", to_arrow(lines[within(lines)] - first))
        return RunRules(named, table)

    def unmatched(self, matched: set[tuple[str, str]]) -> list[str]:
        """Refuse a category that the dataset lacks, and return the warnings."""
        ids, categories = (
            [value for value in values if (name, value) not in matched]
            for name, values in self._listed.items()
        )
        entries = self._dataset.entries
        if categories:
            known = sorted({name for entry in entries for name in category_sizes(entry)})
            raise UsageError(
                f'No document has the category "{categories[0]}".', f"Use one of: {listing(known)}."
            )
        warnings = list(self._warnings)
        if ids:
            asked = len(self._listed["id"])
            which = "the id" if asked == 1 else f"{len(ids):,} of the {counted(asked, 'id')}"
            warnings.append(f"No document has {which}: {listing(ids, 5)}.")
        if "train" in self._ranges and any(e.index and EPOCH in e.index.columns for e in entries):
            warnings.append(
                "This mixture repeats documents, and an index names one copy. To remove all "
                "copies, use --ids or --containing, or remove from the source and mix again."
            )
        return warnings

    def _benchmarks(self) -> tuple[str, int | None] | None:
        if not self._dedup.decontaminate:
            return None
        if self._dataset.tokenizer is None:
            raise UsageError(
                "Without a tokenizer, test items cannot be looked for.", "Name it with --tokenizer."
            )
        from tokenmill.dedup.contamination import Contamination  # It loads Numba.

        # Lives as long as the rules do, since the step keeps its index there.
        self._spool = tempfile.TemporaryDirectory(prefix="tokenmill-remove-")
        words, spelled = self._dedup.decontaminate_words, speller(self._dataset.manifest.settings)
        self._step = Contamination(self._dedup.decontaminate, words, self._spool.name, spelled)
        return self._step.digest(), words

    def _find_test_items(self, place: Workplace, manifest: Manifest) -> None:
        self._step.load()
        tasks = [
            on_shards.ShardTask(stretch, 0, number, number)
            for number, split in enumerate(self._dataset.values())
            for stretch in stretches(split)
        ]
        place.reporter.stage("Looking for test items", len(tasks), "steps")
        spellers = [Speller.of(self._dataset.tokenizer)]
        keys = on_shards.keys_of(self._step, tasks, spellers, place)
        decision, tables = on_shards.decide(self._step, keys, place)
        by_split: dict[str, list[pa.Table]] = {}
        for table in tables:
            split = place.inputs[table["file"][0].as_py()]
            by_split.setdefault(split, []).append(table.select(["line", *_EVIDENCE]))
        self._contaminated = {n: pa.concat_tables(t).sort_by("line") for n, t in by_split.items()}
        for remark in decision.remarks:
            (self._warnings if remark.is_warning else manifest.notes).append(remark.worded(1))
        report, earlier = decision.report or {}, manifest.reports.get(DECONTAMINATE, {})
        benchmarks = [*earlier.get("benchmarks", ()), *report["benchmarks"]]
        manifest.reports[DECONTAMINATE] = report | {"benchmarks": benchmarks}


def _merged(places: Iterable[tuple[str, range]]) -> dict[str, Ints]:
    """Return each split's ranges as their rising edges, with those that touch joined."""
    edges: dict[str, list[int]] = {}
    for split, span in sorted(places, key=lambda place: (place[0], place[1].start)):
        own = edges.setdefault(split, [])
        if own and span.start <= own[-1]:
            own[-1] = max(own[-1], span.stop)
        else:
            own += [span.start, span.stop]
    return {split: np.array(own) for split, own in edges.items()}


def _ids_in(path: str) -> list[str]:
    try:
        text = decode(store_of(path).read(path))
    except FileNotFoundError:
        raise UsageError(f"--ids: there is no file {shown(path)}.", "Check its path.") from None
    except UnicodeError as error:
        raise DataError(f"{shown(path)}: {error}.", "Save it as UTF-8, an id a line.") from error
    lines = text.replace("\r", "\n").split("\n")
    return list(dict.fromkeys(filter(None, map(str.strip, lines))))
