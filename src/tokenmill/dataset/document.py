"""One stored document: where it came from, and how it is shown and fed to a model."""

import html
import sys
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from importlib import import_module
from typing import Any, NamedTuple

import msgspec

from tokenmill.core.arrays import Flags, Ids
from tokenmill.core.errors import UsageError
from tokenmill.core.wording import counted, visible
from tokenmill.dataset.padding import Row, padded, padding_id, sides_of
from tokenmill.tokenizer import Tokenizer

# A notebook stores its outputs, and a document can be a whole shard.
MAX_DOCUMENT_TOKENS = 100_000


@dataclass(frozen=True)
class Source:
    """The record behind a document. `line` counts from 1, and is the row in a table."""

    file: str
    line: int | None = None
    piece: int = 0
    id: str | None = None
    category: str | None = None

    def __str__(self) -> str:
        return self.file if self.line is None else f"{self.file}:{self.line}"


class Pair(NamedTuple):
    prompt: Ids
    chosen: Ids
    rejected: Ids


class _Collated(type):
    """Has PyTorch's `default_collate` use `collate`, from the moment that it is given a document.

    PyTorch documents a table of types for this. A list of documents runs no code of ours before
    their type is looked up there, so the lookup itself adds the entry.
    """

    def __hash__(cls) -> int:
        asking = sys._getframe(1).f_globals
        if asking.get("__name__") == "torch.utils.data._utils.collate":
            asking["default_collate_fn_map"].setdefault(cls, lambda batch, **_: collate(batch))
        return super().__hash__()


@dataclass(frozen=True, eq=False)
class Document(metaclass=_Collated):
    """A text, a conversation or a preference pair, exactly as stored."""

    split: str
    index: int
    ids: Ids
    """With BOS and EOS. For a pair: its prompt, chosen and rejected answers, end to end."""
    mask: Flags | None = None
    """For each id, whether it is trained; None for plain text."""
    source: Source | None = None
    pair: Pair | None = None
    tokenizer: Tokenizer | None = field(default=None, repr=False)
    signals: dict[str, Any] = field(default_factory=dict)
    """What the steps measured of it, such as a language score, by name."""
    fields: dict[str, Any] | None = None
    """Its whole record, in a dataset that `clean` wrote. `ids` are then the text's UTF-8 bytes."""
    label: bool | None = None
    """For an unpaired answer, whether it is a good one."""

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def text(self) -> str | None:
        """What the ids decode to, special tokens included; None without a tokenizer."""
        if self.fields is not None:
            return self.ids.tobytes().decode()
        return self.tokenizer.decode(self.ids) if self.tokenizer else None

    def rows(self) -> list[Row]:
        """Return what a model is fed: one sequence, or a pair's prompt with each answer."""
        if self.pair is None:
            return [Row(self.ids, self.mask, label=self.label)]
        return sides_of(self.ids, self.mask, len(self.pair.prompt), len(self.pair.chosen))

    def _repr_html_(self) -> str:
        """Return a stored document as coloured tokens; what is not trained is dimmed."""
        from tokenmill.notebook import markup
        from tokenmill.tokenizer.spans import spans_of_ids

        unit = "token" if self.fields is None else "byte"
        facts = [f"{self.split}:{self.index}", counted(len(self), unit)]
        if self.mask is not None:
            facts.append(f"{int(self.mask.sum()):,} trained")
        if self.label is not None:
            facts.append("good answer" if self.label else "bad answer")
        if source := self.source:
            facts += [str(source), *filter(None, [source.category])]
        blocks = [markup.heading_html(" · ".join(facts))]
        start = 0
        for name, ids in (self.pair._asdict() if self.pair else {"": self.ids}).items():
            shown = ids[:MAX_DOCUMENT_TOKENS]
            if name:
                blocks.append(markup.note_html(name))
            if self.fields is not None:
                text = html.escape(visible(shown.tobytes().decode(errors="ignore")))
                blocks.append(f'<div class="text" dir="auto">{text}</div>')
            elif self.tokenizer is None:
                blocks.append(f'<div class="text">{" ".join(map(str, shown.tolist()))}</div>')
            else:
                mask = None if self.mask is None else self.mask[start : start + len(shown)]
                spans = spans_of_ids(self.tokenizer, shown, mask)
                blocks.append(markup.spans_html(spans, self.tokenizer))
            if len(shown) < len(ids):
                blocks.append(
                    markup.note_html(f"{len(ids) - len(shown):,} more {unit}s are not shown.")
                )
            start += len(ids)
        return markup.page_html(blocks)

    def to_json(self) -> dict[str, Any]:
        found = {
            "split": self.split,
            "index": self.index,
            "ids": self.ids.tolist(),
            "text": self.text,
            "mask": None if self.mask is None else self.mask.astype(int).tolist(),
            "source": self.source and asdict(self.source),
        }
        if self.signals:
            found["signals"] = self.signals
        if self.fields is not None:
            found |= {"ids": None, "bytes": len(self), "fields": json_values(self.fields)}
        if self.label is not None:
            found["label"] = self.label
        if self.pair:
            found["pair"] = {part: ids.tolist() for part, ids in self.pair._asdict().items()}
        return found


def collate(documents: Sequence[Document]) -> dict[str, Any]:
    """Pad documents into the tensors of one batch: a `collate_fn` for a `DataLoader`.

    The tensors are named and filled as the arrays of `Batches` are.
    """
    if documents[0].fields is not None:
        raise holds_no_tokens(documents[0].split)
    tokenizer, torch = documents[0].tokenizer, import_module("torch")
    pad_id = padding_id(tokenizer.pad_id, tokenizer.eos_id) if tokenizer else 0
    batch = padded([document.rows() for document in documents], pad_id)
    return {name: torch.from_numpy(array) for name, array in batch.items()}


def holds_no_tokens(split: str) -> UsageError:
    return UsageError(
        f"{split} holds cleaned text, and no tokens.",
        "Pack it first: tokenmill pack FOLDER -o DIR -t TOKENIZER",
    )


def json_values(fields: object) -> Any:
    """A table's fields may hold dates, bytes and NaN, which JSON lacks."""
    return msgspec.json.decode(msgspec.json.encode(fields, enc_hook=str))
