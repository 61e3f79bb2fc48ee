"""Everything that a worker needs to know about a run, with nothing left to detect."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

from tokenmill.core.errors import UsageError
from tokenmill.core.manifest import WHOLE_RECORD, SignalRecord, StepRecord, TokenizerRecord
from tokenmill.core.reporting import Remark
from tokenmill.core.wording import listing
from tokenmill.corpus.finding import Corpus
from tokenmill.corpus.packed import SHARD, stored_signals
from tokenmill.dedup.corpus_step import CorpusStep, corpus_steps
from tokenmill.formats import format_named, formats_that
from tokenmill.formats.format import Contents, Format
from tokenmill.recipe.groups import TokenOptions
from tokenmill.recipe.option import flag
from tokenmill.recipe.settings import Settings
from tokenmill.sources.records import ObjectRecords
from tokenmill.steps.chain import Chain
from tokenmill.steps.step import Signal, Step
from tokenmill.tokenizer import Tokenizer
from tokenmill.tokenizer.exporting import export
from tokenmill.tokenizer.extending import with_special_tokens
from tokenmill.tokenizer.verified import VerifiedEncoder

if TYPE_CHECKING:
    from tokenmill.chat.setup import ChatSetup

# Less input would not repay loading the code that reads in bulk.
BULK_BYTES = 4 << 20


@dataclass(frozen=True)
class Job:
    settings: Settings
    """With kind and format filled in; for text, BOS and EOS too; for one source, its fields."""
    sources: Sequence[Settings]
    tokenizer: Tokenizer
    format: str
    contents: Contents
    chains: Sequence[Chain]
    """For each source. Only the driver has them: a worker makes its own from the settings."""
    stored_files: dict[str, bytes]
    """The dataset's copy of what it was encoded with. This too stays with the driver."""
    chats: Sequence["ChatSetup"] = ()
    """For each source, unless they hold text."""
    corpus_steps: Sequence[CorpusStep] = ()
    signals: Sequence[Signal] = ()
    """Those of all sources, since every shard has the same columns."""
    steps: Sequence[StepRecord] = ()
    remarks: Sequence[Remark] = ()
    clean_field: str | None = None
    """For `clean`, the field that gets the cleaned text."""
    expected_bytes: int = 0
    """How much there is to encode, which decides the engine."""
    reference_address: str | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"chains": (), "stored_files": {}}

    def encoder(self, *, allow_special: bool) -> VerifiedEncoder:
        return VerifiedEncoder(
            self.tokenizer,
            allow_special=allow_special,
            fast=self.settings.tokens.engine == "auto",
            expected_bytes=self.expected_bytes,
            reference_address=self.reference_address,
        )

    def for_source(self, number: int) -> Self:
        return replace(self, settings=self.sources[number], chats=self.chats[number : number + 1])

    def on_reference(self) -> Self:
        settings, *sources = (
            each.with_values(engine="reference") for each in (self.settings, *self.sources)
        )
        return replace(self, settings=settings, sources=sources)

    @property
    def chat(self) -> "ChatSetup | None":
        return self.chats[0] if self.chats else None

    @property
    def needs_keys(self) -> bool:
        """Whether a step over the corpus may yet drop documents."""
        return bool(self.corpus_steps)

    @property
    def tokenizes_at_once(self) -> bool:
        """Otherwise parts hold text: for good, or until a step over the corpus has edited it."""
        return not self.clean_field and not any(step.edits for step in self.corpus_steps)

    @property
    def is_large_and_plain(self) -> bool:
        is_plain = self.contents.kind == "text" and not self.settings.cleaning.changed()
        return is_plain and not self.clean_field and self.expected_bytes >= BULK_BYTES

    @property
    def bos(self) -> int | None:
        """The id to put before each document, if any."""
        return self.contents.tokenizer.bos_id if self.settings.tokens.bos else None

    @property
    def eos(self) -> int | None:
        return self.contents.tokenizer.eos_id if self.settings.tokens.eos else None

    @property
    def template(self) -> dict[str, Any] | None:
        """What the manifest records of the chat template."""
        return self.chat.record() if self.chat else None

    def load_steps(self) -> None:
        """Load their models and lists, where most of what can be wrong with them shows."""
        for chain in self.chains:
            for step in chain.steps:
                step.load()
        for over_corpus in self.corpus_steps:
            over_corpus.load()


def make_job(corpus: Corpus, given: Tokenizer, asked: Settings, spool: str) -> Job:
    tokenizer = with_special_tokens(given, asked.tokens.add_special_token)
    sources = [_with_steps_packaged(source.settings) for source in corpus.sources]
    kind = _one_kind(corpus)
    format = asked.output.format or ("megatron" if kind == "text" else "parquet")
    layout = format_named(format)
    layout.require_output(asked.output)
    _require_fit(kind, asked, layout)
    is_one = len(sources) == 1 and corpus.sources[0].request.name is None
    settings = (sources[0] if is_one else asked).with_values(kind=kind, format=format)
    settings = _with_frame(settings, layout, tokenizer)
    sources = [replace(s, tokens=settings.tokens, output=settings.output) for s in sources]
    chats = [] if kind == "text" else _chat_setups(corpus, settings, sources, tokenizer, layout)
    chains = [Chain(own.cleaning) for own in sources]
    for source, chain in zip(corpus.sources, chains, strict=True):
        sample = ObjectRecords(source.sample, range(len(source.sample)), last_line=0)
        for step in chain.steps:
            step.check(sample)
    steps = [step for chain in chains for step in chain.steps]
    over_corpus = corpus_steps(settings, spool)
    if any(file.split for file in corpus.files) and (kind != "text" or not asked.dedup.dedup):
        from tokenmill.dedup.exact import SharedWithHeldOut

        over_corpus.insert(
            len(over_corpus) - bool(asked.dedup.dedup_lines), SharedWithHeldOut(kind)
        )
    dtype = layout.dtype_for(tokenizer.vocab_size)
    masked = bool(chats) and settings.chat.train_on != "all"
    remarks = [remark for step in steps for remark in step.remarks]
    record, files = TokenizerRecord(None, None, None, None), dict[str, bytes]()
    if layout.holds_tokens:
        record, files = _stored_tokenizer(tokenizer, settings.tokens, chats[0] if chats else None)
        remarks += _about_tokenizer(given, tokenizer)
    return Job(
        settings,
        sources,
        tokenizer,
        layout.name,
        Contents(kind, dtype, masked, record, settings=settings.affecting_output()),
        chains,
        files,
        chats,
        over_corpus,
        signals=_signals(corpus, steps),
        steps=_step_records([*steps, *over_corpus]),
        remarks=list(dict.fromkeys(remarks)),
        clean_field=None if layout.holds_tokens else _clean_field(kind, sources),
    )


def _chat_setups(
    corpus: Corpus, run: Settings, sources: Sequence[Settings], tokenizer: Tokenizer, layout: Format
) -> list["ChatSetup"]:
    from tokenmill.chat.setup import require_chat_options, set_up  # Text never pays for Jinja.

    chats = []
    for source, own in zip(corpus.sources, sources, strict=True):
        require_chat_options(own)
        if layout.holds_tokens:
            chats.append(set_up(source.sample, tokenizer, own))
        elif own.input.field != run.input.field:
            raise UsageError(
                "clean keeps each record's fields, and a source has a --field of its own.",
                "Clean it apart, or give the recipe to pack.",
            )
    return chats


def _clean_field(kind: str, sources: Sequence[Settings]) -> str:
    if kind != "text":
        return WHOLE_RECORD
    names = {own.input.text_field or "text" for own in sources}
    return names.pop() if len(names) == 1 else "text"


def _with_steps_packaged(settings: Settings) -> Settings:
    if not settings.cleaning.steps:
        return settings
    from tokenmill.steps.user_steps import packaged

    return settings.with_values(steps=packaged(settings.cleaning.steps))


def _signals(corpus: Corpus, steps: Sequence[Step]) -> list[Signal]:
    shards = {file.source: file for file in corpus.files if file.type == SHARD}
    found = [signal for file in shards.values() for signal in stored_signals(file)]
    found += [signal for step in steps for signal in step.signals]
    return list({signal.name: signal for signal in found}.values())


def _one_kind(corpus: Corpus) -> str:
    kinds = {corpus.options_of(file).kind: file.name for file in corpus.files if file.size}
    if len(kinds) > 1:
        found = listing(f"{kind} in {name}" for kind, name in kinds.items())
        raise UsageError(f"The sources are of different kinds: {found}.", "Pack each kind apart.")
    return next(iter(kinds), None) or corpus.sources[0].settings.input.kind or "text"


def _require_fit(kind: str, settings: Settings, layout: Format) -> None:
    """Refuse options, and a layout, that do not suit the kind of data."""
    chat = settings.chat
    if kind == "text":
        if unused := list(map(flag, chat.changed())):
            raise UsageError(
                f"{listing(unused)}: the input is text, not chats.",
                "Leave that out, or give --kind chat to learn what the records lack.",
            )
        return
    if settings.dedup.dedup_lines:
        raise UsageError("--dedup-lines: the input is not text.", "Leave that out.")
    if not layout.holds_tokens:
        if layout.has_typed_columns:
            raise UsageError(
                "clean writes chats and pairs as JSON Lines: Parquet would change tool calls.",
                "Use --format jsonl.",
            )
        return
    needs = (
        (kind != "chat", "holds_pairs", "cannot hold preference pairs or labelled answers", ""),
        (chat.pack_sequences, "holds_packed_rows", "cannot hold packed rows", ""),
        (
            chat.train_on != "all",
            "holds_masks",
            "has trainers that ignore masks, so they would train on the prompts too",
            ", or --train-on all if that is what you want",
        ),
    )
    for is_needed, ability, problem, way_out in needs:
        if is_needed and not getattr(layout, ability):
            raise UsageError(
                f"The {layout.name} format {problem}.",
                f"Use --format {formats_that(ability)}{way_out}.",
            )
    layout.require_columns(chat.carry)


def _with_frame(settings: Settings, layout: Format, tokenizer: Tokenizer) -> Settings:
    """Settle whether BOS and EOS go around each text. In a chat, the template decides."""
    settings = layout.settle(settings, tokenizer)
    tokens = settings.tokens
    if settings.input.kind != "text":
        return settings
    adds_bos = tokens.bos_token is not None or tokenizer.adds_bos
    return settings.with_values(
        bos=layout.holds_tokens and (adds_bos if tokens.bos is None else tokens.bos),
        eos=layout.holds_tokens and tokens.eos is not False,
    )


def _step_records(steps: Sequence[Step | CorpusStep]) -> list[StepRecord]:
    records = [
        StepRecord(
            step.name,
            step.version,
            step.digest(),
            [SignalRecord(*signal) for signal in getattr(step, "signals", ())],
        )
        for step in steps
    ]
    return [record for place, record in enumerate(records) if record not in records[:place]]


def _stored_tokenizer(
    tokenizer: Tokenizer, tokens: TokenOptions, chat: "ChatSetup | None"
) -> tuple[TokenizerRecord, dict[str, bytes]]:
    """Return its record, and files that give transformers the tokens and template of the data."""
    record = TokenizerRecord(
        name=tokenizer.name,
        vocab_size=tokenizer.vocab_size,
        bos_id=tokenizer.require_id("bos", tokens.bos_token)
        if tokens.bos or tokens.bos_token
        else tokenizer.bos_id,
        eos_id=tokenizer.require_id("eos", tokens.eos_token)
        if tokens.eos or tokens.eos_token
        else tokenizer.eos_id,
        pad_id=tokenizer.pad_id,
        bos_added=bool(tokens.bos),
        eos_added=bool(tokens.eos),
        source_sha256=tokenizer.hashes,
    )
    stop = tokenizer.added_tokens.get(chat.stop) if chat and chat.stop else None
    copy = export(
        tokenizer,
        bos=record.bos_id,
        eos=record.eos_id,
        pad=record.eos_id if record.pad_id is None else record.pad_id,
        templates=chat.template.sources if chat and chat.template.origin != "tokenizer" else None,
        # In a chat or a pair, BOS is part of the text.
        add_bos=None if chat else record.bos_added,
        stops=[] if stop is None else [stop],
    )
    record.sha256 = {name: hashlib.sha256(data).hexdigest() for name, data in copy.items()}
    files = {f"tokenizer/{name}": data for name, data in copy.items()}
    return record, files | chat.template.files if chat else files


def _about_tokenizer(given: Tokenizer, used: Tokenizer) -> Iterator[Remark]:
    yield from (Remark(warning, is_warning=True) for warning in given.warnings)
    new = [f"{t} (id {n})" for t, n in used.special_tokens.items() if t not in given.special_tokens]
    if new:
        yield Remark(
            f"Added to the dataset's tokenizer/: {listing(new)}. The model's embeddings need "
            f"{used.vocab_size:,} rows: resize_token_embeddings({used.vocab_size}) if it has fewer."
        )
