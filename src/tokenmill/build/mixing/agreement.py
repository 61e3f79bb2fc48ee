"""Open the datasets of a mixture, and refuse those that one trainer could not read as one."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tokenmill.build.copying import Copy, open_one_of_several
from tokenmill.build.fitting import KINDS
from tokenmill.build.mixing.entries import MixEntry
from tokenmill.core.errors import UsageError
from tokenmill.dataset.joining import require_same_ids
from tokenmill.dataset.stored import StoredDataset
from tokenmill.storage import shown


class MixedDatasets:
    """Each dataset once, however many sources name it."""

    def __init__(self, entries: Sequence[MixEntry], opening: Mapping[str, Any]) -> None:
        self.by_path: dict[str, StoredDataset] = {}
        """The one whose tokenizer reads the ids of all comes first."""
        self.paths: list[str] = []
        """Each entry's key in `by_path`."""
        self.notes: list[str] = []
        self.warnings: list[str] = []
        owners: dict[str, str] = {}
        for entry in entries:
            dataset = self.by_path.get(entry.path) or open_one_of_several(entry.dataset, opening)
            files = _shard_files(dataset)
            path = next((owners[file] for file in files if file in owners), entry.path)
            if _shard_files(self.by_path.setdefault(path, dataset)) != files:
                raise UsageError(
                    f"{shown(path)} and {shown(entry.path)} have shards in common.",
                    "Name each shard once. To repeat a source, raise its share and --max-epochs.",
                )
            owners |= dict.fromkeys(files, path)
            self.paths.append(path)
        self._settle_tokenizer(opening)

    def _settle_tokenizer(self, opening: Mapping[str, Any]) -> None:
        known = {path: each.tokenizer for path, each in self.by_path.items() if each.tokenizer}
        if not known:
            if len(self.by_path) > 1:
                self.warnings.append(
                    "None of the datasets records its tokenizer, so nothing shows that their ids "
                    "mean the same. Name it with --tokenizer to store it with the mixture."
                )
            return
        first = max(known, key=lambda path: self.by_path[path].manifest.tokenizer.vocab_size or 0)
        widest = known[first]
        for path, tokenizer in known.items():
            require_same_ids(first, widest, path, tokenizer)
            if more := widest.vocab_size - tokenizer.vocab_size:
                self.notes.append(
                    f"The tokenizer of {shown(first)} has {more:,} more ids than that of "
                    f"{shown(path)} and agrees on the rest, so the mixture has it."
                )
        for path in (path for path in list(self.by_path) if path not in known):
            self.by_path[path] = open_one_of_several(path, {**opening, "tokenizer": widest})
            self.warnings.append(
                f"{shown(path)} does not record its tokenizer. It was taken to be {widest.name}, "
                f"as in {shown(first)}; if so, say --tokenizer {widest.name}."
            )
        self.by_path = {first: self.by_path[first]} | self.by_path


def require_one_shape(copies: Mapping[str, Copy]) -> None:
    """Compare the datasets as they will be stored, since a layout may move their separators."""
    traits: list[tuple[Callable[[Copy], str | None], str]] = [
        (lambda copy: f"holds {KINDS[copy.manifest.kind]}", "Mix each kind by itself."),
        (_framing, "Pack them with the same --bos, --eos, --bos-token and --eos-token."),
        (_template, "Pack them with the same --template."),
        (_rows, "Pack them with the same --pack-sequences and --max-length."),
        (_pair_texts, "Pack both from their text."),
    ]
    for describe, remedy in traits:
        found = {text: path for path, copy in copies.items() if (text := describe(copy))}
        if len(found) > 1:
            facts = [f"{shown(path)} {text}" for text, path in found.items()]
            raise UsageError(f"{facts[0]}, but {facts[1]}.", remedy)


def _framing(copy: Copy) -> str | None:
    record = copy.manifest.tokenizer
    bos = f"BOS {record.bos_id}" if record.bos_added else "no BOS"
    eos = f"EOS {record.eos_id}" if record.eos_added else "no EOS"
    return f"has {bos} and {eos} around each document" if copy.manifest.kind == "text" else None


def _template(copy: Copy) -> str | None:
    manifest = copy.manifest
    if not manifest.template or not manifest.counts.get("templated"):
        return None
    hashes = "+".join(sorted(digest[:8] for digest in manifest.template["sha256"].values()))
    return f"has the chat template {hashes}"


def _rows(copy: Copy) -> str | None:
    if not copy.manifest.is_packed:
        return "is not packed into rows"
    length = copy.manifest.settings.get("max_length")
    return "is packed into rows" + (f" of {length:,} tokens" if length else "")


def _pair_texts(copy: Copy) -> str | None:
    if copy.manifest.kind != "preference":
        return None
    pairs = next(entry for entry in copy.source.entries if entry.documents).shard.read(0, 1).pairs
    return "has only the ids of its pairs" if not pairs or pairs.texts is None else "has texts too"


def _shard_files(dataset: StoredDataset) -> set[str]:
    return {os.path.realpath(entry.shard.path) for entry in dataset.entries}
