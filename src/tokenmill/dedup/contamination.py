"""`--decontaminate`: drop the documents that share a run of words with a test item.

A run that many different documents have is boilerplate, such as a licence or an instruction, and
drops none of them. That never excuses a document that holds a whole item: a test question that
was copied all over the web is the worst case, and not an exception.
"""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import xxhash

from tokenmill.core import drops
from tokenmill.core.arrays import Ints, offsets_of, rows_at
from tokenmill.core.columns import keep_rows, take_rows, to_arrow, to_numpy, to_strings
from tokenmill.core.reporting import Remark
from tokenmill.core.wording import counted
from tokenmill.dedup.benchmarks import Benchmarks, read_benchmarks
from tokenmill.dedup.corpus_step import CorpusStep, Decision, Keyable, PartKeys, Workplace
from tokenmill.dedup.passages import CONTEXT_BYTES, Passages, StoredPassages, index_passages
from tokenmill.dedup.run_index import find_runs
from tokenmill.dedup.words import words_of
from tokenmill.parallel import partition
from tokenmill.parallel.blocks import Block, TableSource, grouped, read_all, write_blocks
from tokenmill.recipe.groups import SPLITS
from tokenmill.recipe.settings import Settings
from tokenmill.steps.spelling_options import speller
from tokenmill.storage import join

DEFAULT_WORDS = 13
# A run in more documents than this is boilerplate. The figure is GPT-3's.
MOST_DOCUMENTS = 10
# A document with this share of a passage's words holds it whole.
WHOLE = 0.9
EXAMPLES = 20


class _Found(NamedTuple):
    blocks: list[Block]
    items: dict[int, tuple[int, int]]
    """For each item, the file and line of the first document that has it."""
    documents: Counter[int]
    """By benchmark."""
    spared: int


class Contamination(CorpusStep):
    name = "decontaminate"
    reason = drops.CONTAMINATED

    def __init__(
        self, inputs: Sequence[str], words: int | None, spool: str, spelled: Callable[[str], str]
    ) -> None:
        self._words, self._spool = words or DEFAULT_WORDS, spool
        self._benchmarks: Benchmarks | None = read_benchmarks(inputs, spool, spelled)
        self._files = {os.path.normpath(file) for _, file, _ in self._benchmarks.items}
        self._digest = self._benchmarks.digest()

    def digest(self) -> str:
        return self._digest

    def load(self) -> None:
        """Index the benchmarks in a scratch file, so that the step is small enough to send."""
        if self._benchmarks is not None:
            path = join(self._spool, "benchmarks", "index")
            self._stored, self._remarks = index_passages(self._benchmarks, self._words, path)
            self._benchmarks = None
            self.keys(Keyable([b"Compile once, and not in every worker."], b"", []))

    def keys(self, documents: Keyable) -> pa.Table:
        """Return a row for each passage that a document holds whole, or else for each run."""
        passages, words = self._stored.read(), words_of(documents.texts)
        matches = find_runs(words, passages.index, self._words)
        rows = rows_at(words.offsets, matches.first_words)
        # One match for each run that a document has.
        chosen = np.sort(np.unique(rows * len(passages.index.hashes) + matches.runs, True)[1])
        match, run = passages.with_sharers(chosen, matches.runs[chosen])
        whole = passages.held_whole(rows[match], run, WHOLE)
        partial_ones = chosen[~np.isin(rows[chosen], rows[match[whole]])]
        match = np.append(match[whole], partial_ones)
        run = np.append(run[whole], matches.runs[partial_ones])
        order = np.argsort(match, kind="stable")
        is_whole, match, run = order < len(whole), match[order], run[order]
        texts, firsts, which = np.unique(rows[match], return_index=True, return_inverse=True)
        bases, contexts = offsets_of(list(map(len, documents.texts))), [""] * len(match)
        for text, first in zip(texts.tolist(), firsts.tolist(), strict=True):
            at = int(words.byte_starts[matches.first_words[match[first]]] - bases[text])
            around = documents.texts[text][max(0, at - CONTEXT_BYTES) : at + 2 * CONTEXT_BYTES]
            contexts[first] = around.decode(errors="ignore")
        digests = b"".join(xxhash.xxh3_64_digest(documents.texts[text]) for text in texts.tolist())
        columns = {"row": rows[match], "run": run, "is_whole": is_whole}
        columns["content"] = np.frombuffer(digests, np.int64)[which]
        return pa.table(
            {n: to_arrow(c) for n, c in columns.items()} | {"text": to_strings(contexts)}
        )

    def decide(self, keys: Sequence[PartKeys], place: Workplace) -> Decision:
        groups = list(grouped(keys, partition.BUCKET_BYTES))
        place.reporter.stage("Finding test items", len(groups), "steps")
        own = [n for n, name in enumerate(place.inputs) if os.path.normpath(name) in self._files]
        holders = np.zeros((0, 2), np.int64)
        for some in place.executor.map(partial(_holders_in, own), groups):
            holders = _few_of_each_run(np.concatenate([holders, some]))
        runs, counts = np.unique(holders[:, 0], return_counts=True)
        common = runs[counts > MOST_DOCUMENTS]
        blocks, documents, spared = list[Block](), Counter[int](), 0
        items: dict[int, tuple[int, int]] = {}
        for found in place.map("found", partial(_judge, self._stored, own, common), groups):
            blocks, spared = [*blocks, *found.blocks], spared + found.spared
            items |= {item: at for item, at in found.items.items() if item not in items}
            documents += found.documents
        passages = self._stored.read()
        report = _report(passages, items, documents, place.inputs)
        remarks = [*self._remarks, *map(_summary, report)]
        boilerplate = [passages.spelled(run)[0] for run in common[:EXAMPLES].tolist()]
        if spared:
            note = (
                f"Kept {counted(spared, 'document')} whose only words in common with a test item "
                f'are in more than {MOST_DOCUMENTS} documents, such as "{boilerplate[0]}".'
            )
            remarks.append(Remark(note))
        facts = {"words": self._words, "spared": spared, "boilerplate": boilerplate}
        return Decision(blocks, remarks, {"benchmarks": report} | facts)


def step(settings: Settings, spool: str) -> CorpusStep:
    options, spelled = settings.dedup, speller(settings.values())
    return Contamination(options.decontaminate, options.decontaminate_words, spool, spelled)


def _matches(group: Sequence[TableSource], own: Sequence[int]) -> pa.Table:
    """`own` are the inputs that are benchmarks too. As a ready-made split, such a file stays."""
    table = read_all(group)
    if not own:
        return table
    is_train = to_numpy(table["split"]) == SPLITS.index("train")
    return keep_rows(table, is_train | ~np.isin(to_numpy(table["file"]), own))


def _holders_in(own: Sequence[int], group: Sequence[TableSource]) -> Ints:
    table = _matches(group, own)
    pairs = np.stack([to_numpy(table["run"]), to_numpy(table["content"])], axis=1)
    return _few_of_each_run(pairs[~to_numpy(table["is_whole"])])


def _few_of_each_run(pairs: Ints) -> Ints:
    """Keep enough distinct documents of each run to tell whether it has too many."""
    pairs = pairs[np.lexsort(pairs.T[::-1])]
    pairs = pairs[np.append(True, np.diff(pairs, axis=0).any(axis=1))[: len(pairs)]]
    ranks = np.arange(len(pairs)) - np.searchsorted(pairs[:, 0], pairs[:, 0])
    return np.compress(ranks <= MOST_DOCUMENTS, pairs, axis=0)


def _judge(
    stored: StoredPassages,
    own: Sequence[int],
    common: Ints,
    path: str,
    group: Sequence[TableSource],
) -> _Found:
    table, passages = _matches(group, own), stored.read()
    names = to_numpy(table["part"]).astype(np.int64) << 32 | to_numpy(table["row"])
    _, firsts, document = np.unique(names, return_index=True, return_inverse=True)
    runs, is_whole = to_numpy(table["run"]), to_numpy(table["is_whole"])
    telling = np.flatnonzero(is_whole | ~np.isin(runs, common))
    chosen = telling[np.unique(document[telling], return_index=True)[1]]
    details, contexts = [], []
    for run in runs[chosen].tolist():
        shared, context = passages.spelled(run)
        details.append(f'{passages.where(passages.item_of(run))}: "{shared}"')
        contexts.append(context)
    decided = take_rows(table.select(["part", "row", "text"]), firsts[document[chosen]])
    decided = decided.append_column("detail", to_strings(details))
    decided = decided.append_column("match", to_strings(contexts))
    in_part = telling[~is_whole[telling]]
    rows, shared_runs = passages.with_sharers(in_part, runs[in_part])
    rows = np.append(np.flatnonzero(is_whole), rows)
    order = np.argsort(rows, kind="stable")
    rows, items = rows[order], passages.item_of(np.append(runs[is_whole], shared_runs)[order])
    found, first = np.unique(items, return_index=True)
    origins = (to_numpy(table[name])[rows[first]].tolist() for name in ("file", "line"))
    hits = set(zip(document[rows].tolist(), passages.benchmarks[items].tolist(), strict=True))
    return _Found(
        write_blocks(path, [decided] if len(decided) else []),
        dict(zip(found.tolist(), zip(*origins, strict=True), strict=True)),
        Counter(benchmark for _, benchmark in hits),
        spared=len(firsts) - len(chosen),
    )


def _report(
    passages: Passages,
    items: dict[int, tuple[int, int]],
    documents: Counter[int],
    inputs: Sequence[str],
) -> list[dict[str, Any]]:
    found = defaultdict(list)
    for item in sorted(items):
        found[passages.benchmarks[item]].append(item)
    return [
        {
            "name": name,
            "items": int(np.count_nonzero(passages.benchmarks == number)),
            "found": len(found[number]),
            "documents": documents[number],
            "examples": [
                {"item": passages.where(n), "document": f"{inputs[items[n][0]]}:{items[n][1]}"}
                for n in found[number][:EXAMPLES]
            ],
        }
        for number, name in enumerate(passages.names)
    ]


def _summary(benchmark: dict[str, Any]) -> Remark:
    items = counted(benchmark["items"], "item")
    text = f"{benchmark['name']}: found {benchmark['found']:,} of {items}"
    for example in benchmark["examples"][:1]:
        text += f", in {counted(benchmark['documents'], 'document')} such as {example['document']}"
    return Remark(f"{text}.")
