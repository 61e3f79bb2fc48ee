"""The one-screen account of a dataset that `info`, and each command that makes one, prints."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING

from tokenmill.core.manifest import FunnelRow, Manifest, SourceRecord, SplitRecord
from tokenmill.core.wording import counted, human_bytes, listing
from tokenmill.formats import format_named
from tokenmill.recipe.command_line import as_flags
from tokenmill.recipe.groups import InputOptions, TokenOptions
from tokenmill.recipe.settings import GROUP_OF
from tokenmill.render.progress import Progress
from tokenmill.render.terminal import aligned, one_line, print_json, print_rows, tally
from tokenmill.storage import shown

if TYPE_CHECKING:
    from tokenmill.build.pipeline import Outcome
    from tokenmill.build.reworking import Reworked

MOST_NOTES = 12
_ORIGINS = {"tokenizer": "the tokenizer's", "option": "from --template", "plain": "plain"}


def summary_rows(manifest: Manifest, folder: str) -> Iterator[tuple[str, str]]:
    # Only a manifest that was made up from another tool's shards lists no files.
    is_foreign = not manifest.files
    if manifest.description:
        yield "About", one_line(manifest.description)
    if manifest.settings and not manifest.is_mixture:
        yield from reading_rows(manifest)
    elif manifest.reworked:
        yield from _reworking_rows(manifest)
    if source := manifest.converted_from:
        origin = f"from {one_line(source.path)} ({one_line(source.format)})"
        yield "Converted", "\n".join([origin, *map(one_line, source.changes)])
    yield "Stored", _stored(manifest, folder)
    if not manifest.text_field:
        yield "Tokenizer", _tokenizer(manifest)
    if manifest.inferred:
        yield "Inferred", "\n".join(map(one_line, manifest.inferred))
    if manifest.kind != "text" and manifest.settings and not manifest.text_field:
        yield from _chat_rows(manifest)
    if manifest.engine:
        yield "Engine", _engine(manifest)
    if not is_foreign and not manifest.joins:
        yield (
            "Next" if manifest.text_field else "Train",
            format_named(manifest.format).trainer_hint(manifest, manifest.part_of or folder),
        )


def print_run(
    manifest: Manifest, ran: "Outcome | Reworked", folder: str, progress: Progress, as_json: bool
) -> None:
    """Print how `pack`, `clean`, `mix` or `remove` ended."""
    seconds = sum(progress.stage_seconds.values())
    if as_json:
        from tokenmill.dataset.opening import open_with_manifest

        facts = {"up_to_date": ran.was_up_to_date, "resumed_bytes": ran.reused_bytes}
        times = {"seconds": seconds, "stage_seconds": progress.stage_seconds}
        print_json(open_with_manifest(folder, manifest).info() | facts | times)
        return
    rows = list(summary_rows(manifest, shown(folder)))
    if not ran.was_up_to_date and (speed := _speed(manifest, seconds, ran.reused_bytes)):
        rows.insert(-1, ("Speed", f"{seconds:.1f} s{speed}"))
    print_rows(rows)


def _speed(manifest: Manifest, seconds: float, reused_bytes: int) -> str:
    resumed = f"; resumed, with {human_bytes(reused_bytes)} already"
    if not manifest.reworked:
        done = sum(entry.size for entry in manifest.inputs) - reused_bytes
        return f", {human_bytes(done / seconds)}/s" + (f"{resumed} encoded" if reused_bytes else "")
    if reused_bytes:
        return f"{resumed} written"
    if manifest.text_field:
        return ""
    rate = manifest.tokens / seconds
    return f", {rate / 1e6:,.1f}M tokens/s" if rate >= 1e6 else f", {rate:,.0f} tokens/s"


def funnel_rows(funnel: Sequence[FunnelRow]) -> Iterator[tuple[str, str, str, str]]:
    """What is left after each step, and how many documents that took away or added."""
    for before, row in pairwise([*funnel[:1], *funnel]):
        change = f"{row.documents - before.documents:+,}" * (row.documents != before.documents)
        yield row.step, f"{row.documents:,}", human_bytes(row.bytes), change


def funnel_lines(funnel: Sequence[FunnelRow]) -> str:
    return aligned([("", "documents", "text", ""), *funnel_rows(funnel)])


def reading_rows(manifest: Manifest) -> Iterator[tuple[str, str]]:
    yield "Read", _read(manifest)
    if manifest.passed_over:
        yield "Not read", one_line(listing(manifest.passed_over, 4))
    if settings := _settings(manifest):
        yield "Settings", one_line(settings)
    if len(manifest.funnel) > 1:
        yield "Steps", funnel_lines(manifest.funnel)
    yield "Dropped", tally(manifest.dropped)
    signals = [signal for step in manifest.steps for signal in step.signals]
    if counts := [signal.name for signal in signals if signal.kind == "count"]:
        yield "Counted", tally({name: manifest.counts.get(name, 0) for name in counts})
    if manifest.sources:
        yield "Sources", "\n".join(one_line(_source(manifest, each)) for each in manifest.sources)
    yield from _note_rows(manifest)


def _reworking_rows(manifest: Manifest) -> Iterator[tuple[str, str]]:
    if manifest.is_mixture:
        yield "Mixed", _mixed_lines(manifest.sources)
    yield "Dropped", tally(manifest.dropped)
    yield from _note_rows(manifest)


def _note_rows(manifest: Manifest) -> Iterator[tuple[str, str]]:
    if notes := manifest.notes:
        more = [f"And {len(notes) - MOST_NOTES:,} more: see --json."] * (len(notes) > MOST_NOTES)
        yield "Notes", "\n".join(map(one_line, notes[:MOST_NOTES] + more))


def _source(manifest: Manifest, source: SourceRecord) -> str:
    name = f"{source.name} ({source.license})" if source.license else source.name
    kept = f"{counted(source.documents, 'document')}, {_amount(manifest, source.tokens)}"
    return f"{name}: {kept}; dropped {tally(source.dropped)}"


def _amount(manifest: Manifest, tokens: int) -> str:
    return human_bytes(tokens) if manifest.text_field else counted(tokens, "token")


def _read(manifest: Manifest) -> str:
    inputs = manifest.inputs
    where = one_line(inputs[0].name) if len(inputs) == 1 else counted(len(inputs), "file")
    size = human_bytes(sum(entry.size for entry in inputs))
    fields = [
        f'{role} from "{one_line(name)}"'
        for role in ("text", "id", "category")
        if (name := manifest.settings.get(f"{role}_field"))
    ]
    lines = [f"{counted(manifest.records, 'record')} in {where} ({size})", ", ".join(fields)]
    return "\n".join(filter(None, lines))


def _settings(manifest: Manifest) -> str:
    """Leave out what other rows show."""
    # Files count through their content, so only the recipe has their names.
    files = {n: manifest.recipe.get(n) for n in ("block_urls", "steps", "decontaminate")}
    return as_flags(
        {
            name: value
            for name, value in (manifest.settings | files).items()
            if GROUP_OF.get(name) not in (None, InputOptions, TokenOptions) and name != "format"
        }
    )


def _stored(manifest: Manifest, folder: str) -> str:
    size = human_bytes(sum(file.size for file in manifest.files.values() or manifest.inputs))
    layout = manifest.format if manifest.text_field else f"{manifest.format}, {manifest.dtype}"
    rows = [
        (
            f"{name:<4}",
            counted(split.documents, "document") + " " * (split.documents == 1),
            _amount(manifest, split.tokens),
            counted(len(split.shards), "shard") + " " * (len(split.shards) == 1),
        )
        for name, split in manifest.splits.items()
    ]
    return f"{one_line(folder)}: {layout}, {size}\n{aligned(rows)}"


def _tokenizer(manifest: Manifest) -> str:
    record = manifest.tokenizer
    bos = f"BOS {record.bos_id} before each document" if record.bos_added else "no BOS"
    eos = f"EOS {record.eos_id} after each document" if record.eos_added else "no EOS"
    name = one_line(record.name or "unknown (name it with --tokenizer)")
    name += f", {record.vocab_size:,} ids" if record.vocab_size else ""
    # In chats and pairs, the template decides where special tokens go.
    lines = [f"{name}; {bos}; {eos}" if manifest.kind == "text" else name]
    if count := manifest.counts.get("unknown_tokens"):
        lines.append(f"{counted(count, 'unknown token')} ({count / manifest.tokens:.2%})")
    if count := manifest.counts.get("special_text"):
        fate = "became special tokens" if manifest.settings.get("allow_special") else "stayed text"
        lines.append(f"special-token text in {counted(count, 'document')} {fate}")
    return "\n".join(lines)


def _engine(manifest: Manifest) -> str:
    engine = manifest.engine
    assert engine is not None
    name, reference = (f"{n} {engine.versions.get(n, '')}" for n in (engine.name, engine.reference))
    if engine.name == engine.reference:
        return f"{name}, the reference"
    share = min(1.0, engine.checked_bytes / max(1, engine.encoded_bytes))
    checked = f"a probe, each new character and {share:.2%} of the text"
    return f"{name}, checked against {reference} on {checked}"


def _chat_rows(manifest: Manifest) -> Iterator[tuple[str, str]]:
    splits = {one_line(name): s for name, s in manifest.splits.items() if s.documents}
    limit = manifest.settings.get("max_length")
    rows = {
        "Template": _template(manifest),
        "Lengths": [f"{n:<6}{_percentiles(s)}" for n, s in splits.items() if s.lengths],
        "Trained": _trained(manifest),
        "Rows": [
            f"{name:<6}{counted(s.rows, 'row')} of {limit:,} tokens, "
            f"{s.tokens / (s.rows * limit):.1%} full"
            for name, s in splits.items()
            if s.rows and limit
        ],
    }
    if rows["Lengths"] and manifest.kind == "preference":
        rows["Lengths"].append("counting the prompt and both answers")
    if limit:
        cut, dropped = manifest.counts.get("truncated", 0), manifest.dropped.get("too_long", 0)
        rows["Lengths"].append(f"over {limit:,} tokens: {cut:,} truncated, {dropped:,} dropped")
    return ((label, "\n".join(lines)) for label, lines in rows.items() if lines)


def _template(manifest: Manifest) -> list[str]:
    record, counts = manifest.template or {}, manifest.counts
    lines = []
    if counts.get("templated"):
        facts = [_ORIGINS.get(record.get("origin", ""), "unknown")]
        if stop := record.get("stop"):
            facts.append(f"answers end with {one_line(stop)}")
        if date := record.get("date"):
            facts.append(f"its date is fixed at {one_line(date)}")
        lines.append("; ".join(facts))
    if count := counts.get("joined"):
        lines.append(f"none for {counted(count, 'document')} given as strings, joined as they are")
    if count := counts.get("dropped_reasoning"):
        lines.append(f"it dropped the reasoning of {counted(count, 'turn')}")
    if count := counts.get("supplied_stop"):
        lines.append(f"it ends no final turn, so a stop was added to {counted(count, 'document')}")
    return lines


def _percentiles(split: SplitRecord) -> str:
    return "  ".join(f"{one_line(name)} {value:,}" for name, value in split.lengths.items())


def _trained(manifest: Manifest) -> list[str]:
    if not manifest.masked:
        return ["every token"]
    trained = sum(split.trained_tokens or 0 for split in manifest.splits.values())
    lines = [f"{trained:,} of {manifest.tokens:,} tokens ({trained / max(1, manifest.tokens):.1%})"]
    if count := manifest.counts.get("straddling_tokens"):
        lines.append(f"including {counted(count, 'token')} across the edge of an answer")
    return lines


def plan_lines(sources: Sequence[SourceRecord]) -> str:
    rows = [
        (s.name, f"{s.available:,}", f"{s.share:.1%}", f"{s.wanted:,}", f"{s.epochs:.2f}")
        for s in sources
    ]
    available, wanted = (sum(getattr(s, n) for s in sources) for n in ("available", "wanted"))
    total = [("all", f"{available:,}", "", f"{wanted:,}", "")] * (len(sources) > 1)
    return aligned([("", "available", "share", "wanted", "epochs"), *rows, *total])


def _mixed_lines(sources: Sequence[SourceRecord]) -> str:
    whole = max(1, sum(source.tokens for source in sources))
    rows = [
        (s.name, f"{s.tokens:,}", f"{s.tokens / whole:.1%}", f"{s.epochs:.2f}") for s in sources
    ]
    return aligned([("", "tokens", "share", "epochs"), *rows])
