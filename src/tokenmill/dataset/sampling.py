"""`tokenmill.sample`: the same number of documents from each category, chosen by a seed."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np
import xxhash

from tokenmill.arrays import Ids
from tokenmill.dataset import opening
from tokenmill.dataset.categories import category_blocks, category_sizes
from tokenmill.dataset.dataset import Dataset
from tokenmill.dataset.permutation import Permutation
from tokenmill.dataset.scanning import chosen_splits
from tokenmill.dataset.split import Split
from tokenmill.errors import UsageError, listing
from tokenmill.reporting import Reporter
from tokenmill.storage import is_url, join, shown, store_of


class _Shard(NamedTuple):
    dataset: Dataset
    split: Split
    number: int
    sizes: Counter[str]


def sample(
    *paths: str | os.PathLike[str] | Dataset,
    output: str | os.PathLike[str] | None = None,
    per_category: int = 100,
    seed: int = 0,
    category: str | Sequence[str] = (),
    split: str | None = None,
    reporter: Reporter | None = None,
    **options: Any,
) -> list[dict[str, Any]]:
    """Return up to `per_category` documents of each category, and write them to `output`.

    A row has `category`, `path`, `text` and `num_tokens`. Every document of a category is equally
    likely, whichever of the datasets it is in, and only the chosen ones are read. A larger
    sample with the same seed contains the smaller. `options` are those of `tokenmill.open`.

        rows = tokenmill.sample("out", output="sampled.jsonl", per_category=20, seed=1)
    """
    if not paths:
        raise UsageError("There is nothing to sample.", "Give one dataset or more.")
    if per_category < 1:
        raise UsageError(f"--per-category must be at least 1, not {per_category}.")
    datasets = [p if isinstance(p, Dataset) else opening.open(p, **options) for p in paths]
    target = None if output is None else _safe_target(os.fspath(output), datasets)
    shards = [
        _Shard(dataset, each, number, category_sizes(entry))
        for dataset in datasets
        for each in chosen_splits(dataset, split)
        for number, entry in enumerate(each.entries)
    ]
    sizes: Counter[str] = Counter()
    for shard in shards:
        sizes.update(shard.sizes)
    wanted = [category] if isinstance(category, str) else category
    for name in set(wanted) - set(sizes):
        raise UsageError(
            f'There is no category "{name}".', f"Use one of: {listing(sorted(sizes))}."
        )
    ranks = {name: _ranks(name, sizes[name], per_category, seed) for name in wanted or sizes}
    rows = [_row(shard, index, name) for shard, index, name in _located(shards, ranks)]
    rows.sort(key=lambda row: row["category"])
    if any(row["text"] is None for row in rows):
        (reporter or Reporter()).warn(
            "Without a tokenizer there is no text, so the rows hold ids. Name one with --tokenizer."
        )
    if target is not None:
        store_of(target).write(target, msgspec.json.Encoder().encode_lines(rows))
    return rows


def _safe_target(output: str, datasets: Sequence[Dataset]) -> str:
    def resolved(path: str) -> str:
        return path if is_url(path) else os.path.realpath(path)

    path = os.path.expanduser(output)
    if store_of(path).is_folder(path):
        raise UsageError(f"{shown(path)} is a folder.", "Name a file, such as sampled.jsonl.")
    for dataset in datasets if store_of(path).stat(path) else ():
        names = [*dataset.manifest.files, "manifest.json"]
        own = [dataset.path, *(join(dataset.path, name) for name in names)]
        own += [entry.shard.path for split in dataset.values() for entry in split.entries]
        own += [entry.name for entry in dataset.manifest.inputs]
        if resolved(path) in map(resolved, own):
            raise UsageError(
                f"{shown(path)} belongs to the data that is sampled.", "Choose another --output."
            )
    return path


def _ranks(category: str, size: int, count: int, seed: int) -> Ids:
    """Choose places among a category's documents, independently of the other categories."""
    order = Permutation(size, seed, xxhash.xxh3_64_intdigest(category.encode(errors="replace")))
    return np.sort(order.at(np.arange(min(size, count))))


def _located(shards: Sequence[_Shard], ranks: dict[str, Ids]) -> Iterator[tuple[_Shard, int, str]]:
    """Yield each chosen document's shard, index in its split and category, in stored order."""
    seen: dict[str, int] = defaultdict(int)

    def within_next(name: str, size: int, after: int) -> Ids:
        low, high = np.searchsorted(ranks[name], [after, after + size])
        return ranks[name][low:high] - after

    for shard in shards:
        entry = shard.split.entries[shard.number]
        base = int(shard.split.document_offsets[shard.number])
        names = [name for name in shard.sizes if name in ranks]
        chosen = {name: within_next(name, shard.sizes[name], seen[name]) for name in names}
        found = [(row, name) for name, rows in chosen.items() for row in rows.tolist()]
        if found and entry.index is not None:
            found, passed = [], Counter[str]()
            for start, present, codes in category_blocks(entry):
                for code, name in enumerate(present):
                    if len(chosen.get(name, ())):
                        rows = start + np.flatnonzero(codes == code)
                        places = within_next(name, len(rows), seen[name] + passed[name])
                        found += [(row, name) for row in rows[places].tolist()]
                        passed[name] += len(rows)
        yield from ((shard, base + row, name) for row, name in sorted(found))
        for name in names:
            seen[name] += shard.sizes[name]


def _row(shard: _Shard, index: int, category: str) -> dict[str, Any]:
    document, manifest = shard.split[index], shard.dataset.manifest
    assert document.source is not None
    ids, tokenizer = document.ids, document.tokenizer
    if tokenizer and manifest.kind == "text" and len(ids):
        # The BOS and EOS around a text are not part of it.
        record = manifest.tokenizer
        frame = {record.bos_id, record.eos_id, tokenizer.bos_id, tokenizer.eos_id}
        ids = ids[int(ids[0] in frame) : len(ids) - int(ids[-1] in frame)]
    row = {
        "category": category,
        "path": document.source.file,
        "text": tokenizer.decode(ids) if tokenizer else None,
        "num_tokens": len(document),
        "line": document.source.line,
        "dataset": shown(shard.dataset.path),
        "split": document.split,
        "index": index,
    }
    return row if tokenizer else row | {"ids": ids.tolist()}
