"""Everything that a worker needs to know about a run, with nothing left to detect."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from tokenmill.errors import DataError, UsageError, listing
from tokenmill.formats import format_named
from tokenmill.formats.base import Contents
from tokenmill.manifest import FORMAT_VERSION, TokenizerRecord
from tokenmill.settings import Settings, flag
from tokenmill.sources import fields
from tokenmill.sources.inputs import InputFile
from tokenmill.sources.reading import sample_records
from tokenmill.tokenizer import Tokenizer


@dataclass(frozen=True)
class Job:
    settings: Settings
    """With kind, fields, format, BOS and EOS filled in."""
    tokenizer: Tokenizer
    format: str
    contents: Contents

    @property
    def bos(self) -> int | None:
        """The id to put before each document, if any."""
        return self.contents.tokenizer.bos_id if self.settings.bos else None

    @property
    def eos(self) -> int | None:
        return self.contents.tokenizer.eos_id if self.settings.eos else None

    @property
    def template(self) -> dict[str, Any] | None:
        """What the manifest records of the chat template."""
        return None

    @property
    def stored_files(self) -> dict[str, bytes]:
        """The dataset's copy of what it was encoded with."""
        return {f"tokenizer/{name}": data for name, data in self.tokenizer.files.items()}

    def warnings(self, counts: Mapping[str, int]) -> list[str]:
        """Return what this kind of data has to say about a run's `counts`."""
        return []

    def fingerprint(self) -> dict[str, Any]:
        """Return all that the stored tokens depend on, besides the inputs."""
        return {
            "format_version": FORMAT_VERSION,
            "tokenizer": self.tokenizer.hashes,
            "template": self.template,
            "settings": self.settings.affecting_output(),
        }


def make_job(files: Sequence[InputFile], tokenizer: Tokenizer, settings: Settings) -> Job:
    sample = sample_records(files, settings)
    settings = _with_fields(settings, sample)
    settings = replace(settings, kind="text", format=settings.format or "megatron")
    if settings.text_field is None:
        settings = replace(settings, text_field=fields.find_text_field(sample))
    if unused := settings.changed_in("Chat"):
        raise UsageError(f"{listing(unused)}: the input is text, not chats.", "Leave that out.")
    settings = replace(
        settings,
        bos=_first_given(settings.bos, settings.bos_token is not None or tokenizer.adds_bos),
        eos=_first_given(settings.eos, True),
    )
    assert settings.format is not None
    assert settings.kind is not None
    layout = format_named(settings.format)
    if layout.one_file_per_split and settings.shard_tokens:
        raise UsageError(
            f"The {layout.name} format has one file per split.", "Leave out --shard-tokens."
        )
    dtype = layout.dtype_for(tokenizer.vocab_size)
    contents = Contents(settings.kind, dtype, False, _tokenizer_record(tokenizer, settings))
    return Job(settings, tokenizer, layout.name, contents)


def _first_given(chosen: bool | None, default: bool) -> bool:
    return default if chosen is None else chosen


def _with_fields(settings: Settings, sample: Sequence[Any]) -> Settings:
    for option in ("id_field", "category_field"):
        name = getattr(settings, option)
        if name is not None and sample and not fields.has_field(sample, name):
            present = dict.fromkeys(name for record in sample for name, _ in fields.leaves(record))
            raise DataError(
                f'None of the first records has the field "{name}" that {flag(option)} names.',
                f"They have: {listing(present, 20) or 'no fields'}.",
            )
    return replace(
        settings,
        id_field=settings.id_field or fields.find_named_field(sample, fields.ID_NAMES),
        category_field=settings.category_field
        or fields.find_named_field(sample, fields.CATEGORY_NAMES),
    )


def _tokenizer_record(tokenizer: Tokenizer, settings: Settings) -> TokenizerRecord:
    return TokenizerRecord(
        name=tokenizer.name,
        vocab_size=tokenizer.vocab_size,
        bos_id=tokenizer.require_id("bos", settings.bos_token)
        if settings.bos
        else tokenizer.bos_id,
        eos_id=tokenizer.require_id("eos", settings.eos_token)
        if settings.eos
        else tokenizer.eos_id,
        pad_id=tokenizer.pad_id,
        bos_added=bool(settings.bos),
        eos_added=bool(settings.eos),
        sha256=tokenizer.hashes,
    )
