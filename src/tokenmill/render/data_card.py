"""A data card: what a manifest says about a dataset, as Markdown for the Hugging Face Hub."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

from tokenmill.core.manifest import UNKNOWN_LICENSE, DatasetRecord, FunnelRow, Manifest
from tokenmill.core.wording import counted, human_bytes
from tokenmill.formats import format_named
from tokenmill.recipe.command_line import command_for, record_of
from tokenmill.recipe.on_datasets import CardOptions
from tokenmill.render.card_metadata import card_metadata
from tokenmill.render.markdown import code_block, front_matter, table, text
from tokenmill.render.summary import funnel_rows
from tokenmill.render.terminal import tally

MOST_ROWS = 50
_NOT_RECORDED = "not recorded"
_NOUNS = {
    "text": "document",
    "chat": "conversation",
    "preference": "preference pair",
    "unpaired": "labelled answer",
}


class Card(str):
    """A data card's Markdown. It is a string, and a notebook shows it formatted."""

    metadata: dict[str, Any]
    """What the YAML at its head says."""

    @classmethod
    def of(cls, metadata: dict[str, Any], blocks: Sequence[str]) -> Self:
        card = cls("\n\n".join([front_matter(metadata), *blocks]) + "\n")
        card.metadata = metadata
        return card

    def to_json(self) -> dict[str, Any]:
        return {"markdown": str(self), "metadata": self.metadata}

    def _repr_markdown_(self) -> str:
        return self.partition("\n---\n")[2]


def card_of(manifest: Manifest, path: str, options: CardOptions, opening: dict[str, Any]) -> Card:
    """`opening` has the keywords with which `path` was opened."""
    name = options.name or os.path.basename(os.path.abspath(path))
    made = record_of(manifest, path)
    history = list(_with_ancestors(made))
    # `pack` keeps no language for the documents of a cleaned text, so that text's own stand in.
    read = (parent for each in history for parent in each.read_from if not each.languages)
    metadata = card_metadata(
        manifest,
        name,
        [options.license] if options.license else made.licenses,
        [language for each in (made, *read) for language in each.languages],
    )
    blocks = [
        f"# {text(name)}",
        *_overview(manifest, options.license),
        *_sources(manifest),
        *_by_name(manifest, "categories", "Category"),
        *_by_name(manifest, "languages", "Language"),
        *_recipe(manifest, path),
        *_cleaning(history),
        *_contamination(history),
        *_loading(manifest, path, opening),
    ]
    return Card.of(metadata, blocks)


def _with_ancestors(made: DatasetRecord) -> Iterator[DatasetRecord]:
    """Yield the datasets that it was made from, and then itself."""
    for parent in made.parents:
        yield from _with_ancestors(parent)
    yield made


def _unit(manifest: Manifest) -> str:
    return "Bytes" if manifest.text_field else "Tokens"


def _overview(manifest: Manifest, license: str | None) -> Iterator[str]:
    if manifest.description:
        yield text(manifest.description)
    record, documents = manifest.tokenizer, counted(manifest.documents, _NOUNS[manifest.kind])
    layout = f"in the {text(manifest.format)} layout"
    if manifest.text_field:
        facts = [f"{documents} with {human_bytes(manifest.tokens)} of text, {layout}."]
    else:
        name = text(record.name or _NOT_RECORDED)
        name += f", with {record.vocab_size:,} ids" if record.vocab_size else ""
        facts = [
            f"{documents} with {counted(manifest.tokens, 'token')}, as {manifest.dtype} {layout}.",
            f"The tokenizer is {name}.",
        ]
        if manifest.kind == "text":
            facts += [f"Each document begins with the id {record.bos_id}."] * record.bos_added
            facts += [f"Each document ends with the id {record.eos_id}."] * record.eos_added
    if trained := sum(split.trained_tokens or 0 for split in manifest.splits.values()):
        facts.append(f"Loss masks mark {trained:,} of the tokens as trained.")
    yield " ".join(facts + [f"Its licence is {text(license)}."] * bool(license))
    rows = [(name, split.documents, split.tokens) for name, split in manifest.splits.items()]
    yield table(["Split", "Documents", _unit(manifest)], rows)


def _sources(manifest: Manifest) -> Iterator[str]:
    yield "## Sources"
    sources, headings = manifest.sources, ["Source", "Licence", "Documents", _unit(manifest)]
    rows: list[list[object]] = [
        [each.name, each.license or _NOT_RECORDED, each.documents, each.tokens] for each in sources
    ]
    if manifest.is_mixture:
        whole = max(1, sum(each.tokens for each in sources))
        for row, each in zip(rows, sources, strict=True):
            row += [f"{each.tokens / whole:.1%}", each.available, f"{each.epochs:.2f}"]
        yield "The training split is a mixture. The sources' own val and test were carried over."
        yield table([*headings, "Share", "Available", "Epochs"], rows, names=2)
    elif sources:
        yield table(headings, rows, names=2)
    else:
        files = [(each.name, human_bytes(each.size)) for each in manifest.inputs]
        yield from _long_table(["File", "Size"], files)
        licenses = record_of(manifest, "").licenses
        if licenses == [UNKNOWN_LICENSE]:
            yield "No licence is recorded for these files."
        else:
            yield f"The datasets that it was made from are licensed: {text('; '.join(licenses))}."
    if manifest.revisions:
        yield table(["Hub dataset", "Commit"], manifest.revisions.items(), names=2)


def _long_table(headings: Sequence[str], rows: Sequence[Sequence[object]]) -> Iterator[str]:
    yield table(headings, rows[:MOST_ROWS])
    if len(rows) > MOST_ROWS:
        yield f"The manifest lists {len(rows) - MOST_ROWS:,} more."


def _by_name(manifest: Manifest, key: str, heading: str) -> Iterator[str]:
    """Add up the splits by their `key`, which is categories or languages."""
    documents, tokens = Counter[str](), Counter[str]()
    for split in manifest.splits.values():
        for name, count in getattr(split, key).items():
            documents[name] += count.documents
            tokens[name] += count.tokens
    yield f"## {key.capitalize()}"
    if not documents:
        yield f"The manifest records no {heading.lower()} for its documents."
        return
    counts = [(name, documents[name], size) for name, size in tokens.most_common()]
    if rest := manifest.documents - documents.total():
        counts.append((f"({_NOT_RECORDED})", rest, manifest.tokens - tokens.total()))
    rows = [(*row, f"{row[2] / max(1, manifest.tokens):.1%}") for row in counts]
    yield from _long_table([heading, "Documents", _unit(manifest), "Share"], rows)


def _recipe(manifest: Manifest, path: str) -> Iterator[str]:
    yield "## Recipe"
    if commands := command_for(manifest, path):
        yield f"It was made by tokenmill {text(manifest.tokenmill)}, with these commands."
        yield code_block(commands, "sh")
    else:
        yield "Another tool made these shards, and they do not record how."
    if origin := manifest.converted_from:
        said = f"It was converted from {origin.path}, in the {origin.format} layout."
        yield text(" ".join([said, *origin.changes]))
    if remarks := [*manifest.inferred, *manifest.warnings]:
        yield "\n".join(f"- {text(remark)}" for remark in remarks)


def _cleaning(history: Sequence[DatasetRecord]) -> Iterator[str]:
    blocks: list[str] = []
    for made in history:
        # A mixture's sources only repeat the funnels of its datasets, which have come before.
        parts = [each for each in made.sources if each.funnel and not each.dataset]
        for part in parts:
            title = f"{made.name}: {part.name}" if len(history) > 1 else part.name
            blocks += _funnel(title, part.license, part.funnel, part.dropped)
        if not parts and (made.funnel or made.dropped):
            blocks += _funnel(made.name, None, made.funnel, made.dropped)
    if blocks:
        yield from ["## What each step left", *blocks]


def _funnel(
    name: str, license: str | None, funnel: Sequence[FunnelRow], dropped: Mapping[str, int]
) -> Iterator[str]:
    yield f"### {text(name)}" + (f" ({text(license)})" if license else "")
    if rows := [(*row, change.replace("-", "−")) for *row, change in funnel_rows(funnel)]:
        yield table(["Step", "Documents", "Text", "Change"], rows)
    yield f"Dropped: {text(tally(dropped))}."


def _contamination(history: Sequence[DatasetRecord]) -> Iterator[str]:
    yield "## Contamination"
    rows = [
        (made.name, each["name"], each["items"], each["found"], each["documents"])
        for made in history
        for each in made.reports.get("decontaminate", {}).get("benchmarks", ())
    ]
    if not rows:
        yield "No search for the items of a benchmark is recorded."
        return
    yield "Documents that share a run of words with an item of these benchmarks were dropped."
    yield table(["Dataset", "Benchmark", "Items", "Found", "Documents dropped"], rows, names=2)
    if unsearched := list(dict.fromkeys(_unsearched(history[-1]))):
        yield f"No search is recorded for {text(', '.join(unsearched))}."


def _unsearched(made: DatasetRecord) -> Iterator[str]:
    if "decontaminate" not in made.reports:
        for parent in made.parents:
            yield from _unsearched(parent)
        yield from [made.name] if made.reads_files or not made.parents else []


def _loading(manifest: Manifest, path: str, opening: dict[str, Any]) -> Iterator[str]:
    yield "## Loading it"
    keywords = (f", {name.removeprefix('source_')}={value!r}" for name, value in opening.items())
    split = next((name for name, each in manifest.splits.items() if each.documents), None)
    part = "text" if manifest.tokenizer.sha256 or manifest.text_field else "ids"
    lines = ["import tokenmill", "", f"data = tokenmill.open({path!r}{''.join(keywords)})"]
    lines += [f"print(data[{split!r}][0].{part})"] * (split is not None)
    yield code_block("\n".join(lines), "python")
    if manifest.files and not manifest.joins and not manifest.text_field:
        yield "A trainer reads its files as they are."
        hint = format_named(manifest.format).trainer_hint(manifest, manifest.part_of or path)
        yield code_block(hint, "text")
