"""Two audits of the text: test items in it, and near copies of one split's documents in another."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from tokenmill.checks.checked_dataset import CheckedDataset
from tokenmill.checks.findings import MAX_EXAMPLES, Cases, Finding, finding
from tokenmill.checks.suspects import HeldOutRuns
from tokenmill.core.columns import keep_rows, to_numpy
from tokenmill.core.wording import counted
from tokenmill.dedup import on_shards
from tokenmill.dedup.contamination import Contamination
from tokenmill.dedup.corpus_step import Workplace
from tokenmill.dedup.near import NearDuplicates
from tokenmill.dedup.on_shards import ShardTask
from tokenmill.query.token_pass import Speller
from tokenmill.recipe.groups import DedupOptions
from tokenmill.steps.spelling_options import SPELLING_OPTIONS, speller
from tokenmill.storage import join

# With more training tokens than this, only suspects are compared by their words.
MANY_TOKENS = 20_000_000
# The table of held-out runs has up to 16 bytes for each token while it is made.
FEW_HELD_OUT_TOKENS = 16_000_000


def audit_findings(
    datasets: Sequence[CheckedDataset],
    options: DedupOptions,
    place: Workplace,
    *,
    is_thorough: bool,
) -> list[Finding]:
    audit, found = _Audit(datasets, place), []
    if options.decontaminate:
        found += audit.contamination(options)
    return found + (audit.near_duplicates(is_thorough) if options.near_dedup else [])


class _Audit:
    def __init__(self, datasets: Sequence[CheckedDataset], place: Workplace) -> None:
        splits = [(n, name) for n, checked in enumerate(datasets) for name in checked.dataset]
        # Held-out splits first, so that it is the copy in training that is named.
        self._splits = sorted(splits, key=lambda split: split[1] == "train")
        self._datasets = datasets
        self._spellers = [Speller.of(checked.tokenizer) for checked in datasets]
        names = [name for _, name in self._splits]
        self._place = place._replace(inputs=names)
        self._tasks = [
            ShardTask(stretch, owner, file, names.index(name))
            for file, (owner, name) in enumerate(self._splits)
            for stretch in datasets[owner].readable
            if stretch.split == name
        ]

    def contamination(self, options: DedupOptions) -> list[Finding]:
        found, steps = [], dict[str, Contamination]()
        for number, checked in enumerate(self._datasets):
            # Test items are normalised as each dataset was.
            settings = checked.dataset.manifest.settings
            if (key := str(list(map(settings.get, SPELLING_OPTIONS)))) not in steps:
                words, folder = options.decontaminate_words, join(self._place.folder, str(number))
                steps[key] = Contamination(options.decontaminate, words, folder, speller(settings))
            step = steps[key]
            step.load()
            own = self._test_items(step, number) if checked.tokenizer else [_NO_TOKENIZER]
            found += [replace(each, dataset=checked.name) for each in own]
        return found

    def _test_items(self, step: Contamination, owner: int) -> list[Finding]:
        place = self._place._replace(folder=join(self._place.folder, f"test-items-{owner}"))
        tasks = [task for task in self._tasks if task.speller == owner]
        place.reporter.stage("Looking for test items", len(tasks), "steps")
        keys = on_shards.keys_of(step, tasks, self._spellers, place)
        decision, tables = on_shards.decide(step, keys, place)
        found = Cases()
        for table in tables:
            found.add(len(table), _first_rows(table, "file", "line", "detail"))
        said = " ".join(remark.worded(1) for remark in decision.remarks)
        if not found.count:
            return [finding("not-contaminated", said, 0)]
        examples = [self._index(file, line) for file, line, _ in found.first]
        message = (
            f"{counted(found.count, 'document')} with words of a test item. {said} "
            f"{examples[0]} has {found.first[0][-1]}."
        )
        return [finding("contaminated", message, found.count, examples)]

    def near_duplicates(self, is_thorough: bool) -> list[Finding]:
        tasks = [task for task in self._tasks if not task.stretch.shard.is_cut_evenly]
        if len({task.split for task in tasks}) < 2:
            return []
        step, place = NearDuplicates(None, apart=["split"]), self._place
        step.load()
        place.reporter.stage("Comparing the splits", len(tasks), "steps")
        held_out = [task for task in tasks if task.stretch.split != "train"]
        keys = on_shards.keys_of(step, held_out, self._spellers, place)
        wanted = None if is_thorough else self._suspects(held_out)
        keys += on_shards.keys_of(step, tasks[len(held_out) :], self._spellers, place, wanted)
        by_file = defaultdict[int, Cases](Cases)
        for table in on_shards.decide(step, keys, place)[1]:
            file = int(to_numpy(table["file"])[0])
            # Exact copies have a finding of their own.
            table = keep_rows(table, to_numpy(table["piece"]) != to_numpy(table["survivor_piece"]))
            first = _first_rows(table, "line", "survivor_file", "survivor_line", "detail")
            by_file[file].add(len(table), first)
        return [self._near_copies(file, found) for file, found in by_file.items() if found.count]

    def _suspects(self, held_out: Sequence[ShardTask]) -> HeldOutRuns | None:
        sizes = [(name, self._datasets[owner].dataset[name].tokens) for owner, name in self._splits]
        tokens = sum(size for name, size in sizes if name != "train")
        is_small = sum(size for _, size in sizes) - tokens <= MANY_TOKENS
        has_one_vocabulary = len({len(each.data) for each in self._spellers}) == 1
        if is_small or tokens > FEW_HELD_OUT_TOKENS or not has_one_vocabulary:
            return None
        ids = (batch.documents.ids for task in held_out for batch in task.stretch.batches())
        return HeldOutRuns.of(ids, tokens)

    def _near_copies(self, file: int, copies: Cases) -> Finding:
        _, other_file, other_line, similarity = copies.first[0]
        (owner, split), other = self._splits[file], self._splits[other_file][0]
        examples = [self._index(file, line) for line, *_ in copies.first]
        original = self._index(other_file, other_line)
        original += f" of {self._datasets[other].name}" * (other != owner)
        message = (
            f"{copies.count:,} of the documents in {split}: nearly the same as one in another "
            f"split. {examples[0]} and {original} have {similarity}."
        )
        found = finding("near-split-overlap", message, copies.count, examples)
        return replace(found, dataset=self._datasets[owner].name)

    def _index(self, file: int, line: int) -> str:
        return f"{self._splits[file][1]}:{line}"


def _first_rows(table: pa.Table, *names: str) -> Iterator[tuple[Any, ...]]:
    return zip(*(table[name][:MAX_EXAMPLES].to_pylist() for name in names), strict=True)


_NO_TOKENIZER = finding(
    "not-checked",
    "Without a tokenizer, test items could not be looked for.",
    severity="error",
    remedy="Name it with --tokenizer.",
)
