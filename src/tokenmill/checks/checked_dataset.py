"""One dataset under check: what is known of it, the tasks that it needs, and their results."""

import operator
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

import msgspec
import pyarrow as pa

from tokenmill.checks import files
from tokenmill.checks import foreign_shards as foreign
from tokenmill.checks.copies import Group, KeyMaker
from tokenmill.checks.expectations import Expected, Sampled, expect, sample_documents
from tokenmill.checks.findings import Finding, Tally, finding
from tokenmill.checks.fine_tuning import (
    TurnIds,
    check_fine_tuning,
    find_turn_ids,
    fine_tuning_findings,
    is_labelled_text,
)
from tokenmill.checks.garbled_text import TextChecks, text_findings
from tokenmill.checks.repetition import check_repetition, repetition_findings
from tokenmill.checks.tokens import Content, check_frame, check_ids, token_findings
from tokenmill.checks.wrong_tokenizer import wrong_tokenizer
from tokenmill.core.errors import DataError
from tokenmill.core.reporting import Reporter
from tokenmill.dataset.damage import damage_in
from tokenmill.dataset.stored import StoredDataset
from tokenmill.formats import reader_named
from tokenmill.parallel.blocks import Block, write_blocks
from tokenmill.parallel.executor import Executor
from tokenmill.query.token_pass import Stretch, TokenBatch, stretches
from tokenmill.storage import join, store_of
from tokenmill.tokenizer import Tokenizer

_TALLIED = (repetition_findings, text_findings, fine_tuning_findings, foreign.scan_findings)


@dataclass
class Checked:
    tally: Tally = field(default_factory=Tally)
    keys: list[Block] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)


@dataclass(frozen=True)
class TokenChecks:
    """The one pass over the tokens: every batch goes through each family of checks."""

    expected: Expected
    turn_ids: TurnIds | None
    check_text: TextChecks | None
    key_maker: KeyMaker
    straddles: bool
    """Whether a split may begin with the end of a document of another."""
    seeks_zeros: bool

    def __call__(self, stretch: Stretch, group: int, keys_path: str) -> Checked:
        result, keys = Checked(), []
        try:
            for batch in stretch.batches():
                tally = Tally(stretch.split, batch.first)
                content = self._check(batch, tally)
                result.tally.merge(tally)
                if not batch.skipped:
                    keys += self.key_maker.keys(stretch, batch, content, group)
        except (DataError, OSError) as error:
            result.findings.append(files.unreadable(error))
        if keys:
            result.keys = write_blocks(keys_path, [pa.concat_tables(keys).combine_chunks()])
        return result

    def _check(self, batch: TokenBatch, tally: Tally) -> Content:
        documents, expected = batch.documents, self.expected
        content = check_frame(batch, expected, tally, is_rest=self.straddles and batch.first == 0)
        check_ids(documents, content, expected, tally)
        foreign.check_labels(documents, tally)
        if self.seeks_zeros:
            foreign.check_zeros(documents, tally)
        tally.sums["tokens"] += len(documents.ids)
        # The other checks judge a very long document by its first portion.
        if not batch.skipped:
            tally.sums["documents"] += len(documents)
            check_repetition(documents.ids, content, tally)
            if self.check_text:
                self.check_text(documents, tally)
            if self.turn_ids and not batch.continues:
                check_fine_tuning(documents, expected, self.turn_ids, tally)
        return content


class CheckedDataset:
    def __init__(self, dataset: StoredDataset, name: str, tokenizer: Tokenizer | None) -> None:
        self.dataset, self.name = dataset, name
        # Unlike `dataset.manifest`, this does not count documents, which damage can prevent.
        self._manifest = (
            next((split.manifest for split in dataset.values()), None) or dataset.manifest
        )
        self._layout = reader_named(self._manifest.format)
        self.holds_tokens = dataset.holds_tokens
        # Only a dataset that was made here records what was asked for.
        self._trusted = self._manifest.engine is not None or not self.holds_tokens
        self.tally = Tally()
        self.keys: dict[str, list[Block]] = {split: [] for split in dataset}
        is_deduplicated = bool(self._manifest.settings.get("dedup"))
        self.groups = {split: Group(name, split, is_deduplicated) for split in dataset}
        self.tokenizer = tokenizer if self.holds_tokens else None
        self.readable: list[Stretch] = []
        """What the pass over the tokens could read."""
        self._findings: list[Finding] = []
        self._damaged: set[str] = set()

    @property
    def findings(self) -> list[Finding]:
        # Several tasks can stumble over one damaged file.
        distinct = {found.message: found for found in self._findings}
        return [replace(found, dataset=self.name) for found in distinct.values()]

    def check(
        self,
        executor: Executor,
        reporter: Reporter,
        *,
        groups: dict[str, int],
        key_width: int,
        folder: str,
    ) -> None:
        """Run every check that needs no other dataset, and leave the documents' keys."""
        dataset = self.dataset
        self._check_files(executor, reporter)
        sound = self._sound_shards(executor)
        tasks = [each for name in dataset for each in stretches(dataset[name], sound[name])]
        self._load_tokenizer()
        sample = sample_documents(tasks)
        scan = self._token_checks(tasks, sample, key_width, min(groups.values(), default=0))
        if dataset.is_foreign:
            self._check_foreign(sound, sample)

        def work() -> Iterator[Callable[[], Checked | list[Finding]]]:
            if self.tokenizer and self.holds_tokens:
                yield partial(wrong_tokenizer, self.tokenizer, foreign.without_zeroed(sample))
            for number, task in enumerate(tasks):
                group = groups[task.split]
                yield partial(scan, task, group, join(folder, f"{group}-{number}"))

        reporter.stage("Checking", sum(split.tokens for split in dataset.values()), "tokens")
        scanned, tally = iter(tasks), self.tally
        for result in executor.map(operator.call, work()):
            if isinstance(result, Checked):
                tally.merge(result.tally)
                self.keys[(stretch := next(scanned)).split] += result.keys
                self.readable += [] if result.findings else [stretch]
                reporter.advance(result.tally.sums["tokens"])
            self._findings += result.findings if isinstance(result, Checked) else result
        if self.holds_tokens:
            self._findings += token_findings(tally, scan.expected, self._manifest, self.tokenizer)
        for findings_in in _TALLIED:
            self._findings += findings_in(tally)

    def _token_checks(
        self, tasks: list[Stretch], sample: list[Sampled], key_width: int, number: int
    ) -> TokenChecks:
        """Work out what to look for. `number` tells this dataset from the others."""
        manifest, tokenizer, trusted = self._manifest, self.tokenizer, self._trusted
        is_text = manifest.kind == "text"
        turn_ids = None if is_text else find_turn_ids(manifest, tokenizer, trusted=trusted)
        may_be_text = manifest.kind == "chat" and not trusted
        if turn_ids and may_be_text and is_labelled_text(sample, turn_ids, tokenizer):
            manifest = msgspec.structs.replace(manifest, kind="text")
            turn_ids = replace(turn_ids, trains_all=True, min_truncated=None)
        is_unbounded = any(task.shard.is_cut_evenly for task in tasks)
        expected = expect(manifest, tokenizer, sample, trusted=trusted, is_unbounded=is_unbounded)
        # Rows may be padded with id 0.
        is_ordinary = tokenizer is not None and 0 not in expected.special_ids
        may_be_padded = not is_ordinary and (self._layout.may_pad_rows or not is_text)
        # --split-by keeps a record's pieces together, whatever it groups by.
        may_part_records = len(self.dataset) > 1 and not manifest.settings.get("split_by")
        record_salt = number if may_part_records and not self.dataset.is_foreign else None
        return TokenChecks(
            expected,
            turn_ids,
            TextChecks(tokenizer) if tokenizer else None,
            KeyMaker(key_width, manifest.kind != "text", record_salt),
            straddles=not trusted and self._layout.leads_with_separator,
            seeks_zeros=not trusted and self._layout.stores_bare_ids and not may_be_padded,
        )

    def _check_foreign(self, sound: dict[str, set[int]], sample: list[Sampled]) -> None:
        entries = [self.dataset[name].entries[n] for name in sound for n in sorted(sound[name])]
        self._findings += foreign.opening_findings(entries) + foreign.padding_findings(entries)
        if self._layout.assumes_uint16:
            seen = 1 + max((int(each.head.max()) for each in sample), default=0)
            size = self.tokenizer.vocab_size if self.tokenizer else seen
            self._findings += foreign.needless_width(entries, size)

    def _check_files(self, executor: Executor, reporter: Reporter) -> None:
        if self.dataset.is_foreign:
            return
        self._findings += files.unfinished_rebuild(self.dataset.path)
        try:
            for damage in damage_in(executor, self.dataset.path, self._manifest.files, reporter):
                self._findings.append(finding(damage.fault, f"{damage.problem}."))
                # A changed file can still be read, which shows what changed.
                if damage.fault != "wrong-checksum":
                    self._damaged.add(damage.name)
        except OSError as error:
            self._findings.append(files.unreadable(error))

    def _sound_shards(self, executor: Executor) -> dict[str, set[int]]:
        """Check each shard's layout, and return the numbers of those that are worth reading."""
        dataset, manifest = self.dataset, self._manifest
        sound: dict[str, set[int]] = {}
        for name, split in dataset.items():
            records = () if dataset.is_foreign else manifest.splits[name].shards
            lost = {n for n, s in enumerate(records) if self._damaged & {*s.files, s.index}}
            numbers = [number for number in range(len(split.entries)) if number not in lost]
            entries = (split.entries[n] for n in numbers)
            faults = list(executor.map(partial(files.shard_faults, trusted=self._trusted), entries))
            sound[name] = {n for n, found in zip(numbers, faults, strict=True) if not found}
            self._findings += [each for found in faults for each in found]
        total = sum(len(split.entries) for split in dataset.values())
        if left_out := total - sum(map(len, sound.values())):
            message = f"{left_out:,} of {total:,} shards: too damaged for their tokens to be read."
            remedy = "Check again when the errors are mended."
            self._findings.append(finding("not-checked", message, left_out, remedy=remedy))
        if dataset.is_foreign and store_of(dataset.path).is_folder(dataset.path):
            self._findings += files.gaps_in_series(entry.name for entry in manifest.inputs)
        return sound

    def _load_tokenizer(self) -> None:
        # If the dataset's copy is missing or has changed, its size or checksum shows that.
        with suppress(DataError):
            self.tokenizer = self.tokenizer or self.dataset.tokenizer
        if self.tokenizer is None:
            message = (
                "Without a tokenizer, the text, the ids' range and stop tokens were not checked."
            )
            remedy = "Name the tokenizer with --tokenizer."
            self._findings.append(finding("not-checked", message, remedy=remedy))
