"""Find the files of every source, and settle how each is read."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from tokenmill.chat.shapes import detect_kind, field_line
from tokenmill.core.errors import DataError, UsageError
from tokenmill.core.reporting import Remark
from tokenmill.core.wording import listing
from tokenmill.corpus.chunk_reading import sample_of
from tokenmill.corpus.packed import SHARD, open_as_input, open_shards
from tokenmill.corpus.turn_tables import TurnTable, turn_columns
from tokenmill.dataset.stored import StoredDataset
from tokenmill.recipe.groups import InputOptions
from tokenmill.recipe.option import flag
from tokenmill.recipe.request import SourceRequest
from tokenmill.recipe.settings import DEFAULTS, Settings
from tokenmill.sources import fields
from tokenmill.sources.inputs import FoundInputs, InputFile, find_inputs
from tokenmill.sources.locating import absolute, is_dataset
from tokenmill.storage import join, shown

BY_RECORD = "record"
"""The value of `--split-by` that names no field."""
# Only so much of a list is searched for opened datasets, since it may hold millions of records.
_MOST_DATASETS = 1000


@dataclass(frozen=True)
class CorpusSource:
    """Files that are read alike. One of a recipe's sources is several if it names datasets."""

    request: SourceRequest
    settings: Settings
    """With its kind and its fields filled in."""
    sample: list[Any]


@dataclass
class Corpus(FoundInputs):
    sources: list[CorpusSource] = field(default_factory=list)
    datasets: dict[str, StoredDataset] = field(default_factory=dict)
    """Those among the inputs, by name."""

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files)

    def options_of(self, file: InputFile) -> InputOptions:
        return self.sources[file.source].settings.input


def find_corpus(requests: Sequence[SourceRequest], *, output: str | None, spool: str) -> Corpus:
    """List the files to read. What can be read only once is first copied into `spool`.

    With an `output`, ready-made test and validation sets come first, so that of equal documents
    the copy in training is the one dropped.
    """
    corpus = Corpus()
    for number, request in enumerate(requests):
        try:
            _add(corpus, request, output, join(spool, str(number)))
        except (DataError, UsageError) as error:
            if request.name is None:
                raise
            raise type(error)(f'Source "{request.name}": {error.problem}', error.remedy) from error
    order = ("test", "val", None) if output else (None, "val", "test")
    # One source's folder may hold a file that another holds out.
    held_out = {_identity(file) for file in corpus.files if file.split}
    files = [f for f in corpus.files if f.split or not held_out or _identity(f) not in held_out]
    files.sort(key=lambda file: order.index(file.split))
    corpus.files = [replace(file, number=number) for number, file in enumerate(files)]
    corpus.passed_over = list(dict.fromkeys(corpus.passed_over))
    return corpus


def corpus_in(data: StoredDataset) -> Corpus:
    """Take an open dataset as it is, whoever wrote it and whatever it holds."""
    # What has been stored is not too large to read.
    request = SourceRequest(data, DEFAULTS.with_values(max_document_bytes=sys.maxsize))
    files = open_shards(data)
    return Corpus(files, sources=[_settled(request, request.settings, files, [], data)])


def files_of(name: str, settings: Settings, spool: str) -> list[InputFile]:
    """List an input's files, for a reader to whom the shape of their records does not matter."""
    groups = _files(Corpus(), SourceRequest(name, settings), None, spool)
    return [file for _, files in groups for file in files]


def _add(corpus: Corpus, request: SourceRequest, output: str | None, spool: str) -> None:
    for data, files in _files(corpus, request, output, spool):
        number = len(corpus.sources)
        own = request.settings
        sample = sample_of(files, own.input)
        if not data and (columns := turn_columns(sample, own.input)):
            files[:] = TurnTable(columns, own.input, corpus.remarks).regrouped(files, spool)
            own = own.with_values(id_field=own.input.id_field or columns["conversation"])
            sample = sample_of(files, own.input)
        corpus.sources.append(_settled(request, own, files, sample, data))
        corpus.files += [
            replace(file, source=number, category=request.category or file.category)
            for file in files
        ]


def _files(
    corpus: Corpus, request: SourceRequest, output: str | None, spool: str
) -> list[tuple[StoredDataset | None, list[InputFile]]]:
    """Return a source's files by their dataset, and note in the corpus what was passed over."""
    dataset_of: dict[str, StoredDataset] = {}

    def shards_of(folder: str, given_as: str | None) -> Iterator[tuple[str | None, str]]:
        if output and _real(folder) == _real(output):
            raise UsageError(f"{shown(folder)} is both input and output.", "Choose another output.")
        data, remarks = open_as_input(folder)
        corpus.datasets[shown(folder)] = data
        corpus.remarks.update(remarks)
        splits = {name: split.shards for name, split in data.manifest.splits.items()}
        if given_as and splits.get(given_as) and len(splits) > 1:
            corpus.remarks[Remark(f"Of {shown(folder)}, only the {given_as} split was read.")] += 1
            splits = {given_as: splits[given_as]}
        for name, shards in splits.items():
            for shard in shards:
                dataset_of[join(data.path, shard.files[0])] = data
                yield given_as or (None if name == "train" else name), join(folder, shard.files[0])

    inputs, settings = request.inputs, request.settings
    inputs = ({"text": text} for text in inputs) if request.are_texts else _with_paths(inputs)
    found = find_inputs(inputs, settings, output=output, spool=spool, shards_of=shards_of)
    makes_splits = settings.splits.val or settings.splits.test or settings.splits.split_by
    if makes_splits and any(file.split for file in found.files):
        raise UsageError(
            "The input is a dataset with a val or test split of its own, which it keeps.",
            "Leave out --val, --test and --split-by.",
        )
    corpus.passed_over += found.passed_over
    corpus.revisions |= found.revisions
    corpus.remarks += found.remarks
    groups: dict[str | None, tuple[StoredDataset | None, list[InputFile]]] = {}
    for file in found.files:
        data = dataset_of.get(file.path)
        file = replace(file, type=SHARD, category=None) if data else file
        groups.setdefault(data.path if data else None, (data, []))[1].append(file)
    return list(groups.values())


def _with_paths(inputs: Any) -> Any:
    """Put its folder in the place of each opened dataset."""
    listed = inputs[:_MOST_DATASETS] if isinstance(inputs, list | tuple) else ()
    if any(isinstance(item, StoredDataset) for item in listed):
        return tuple(map(_with_paths, inputs))
    if not isinstance(inputs, StoredDataset):
        return inputs
    if not is_dataset(inputs.path):
        raise UsageError(
            f"{shown(inputs.path)} is not a dataset that tokenmill wrote.",
            "Make one of it with `tokenmill convert --tokenizer`.",
        )
    return inputs.path


def _real(path: str) -> str:
    return absolute(path, resolve=True).rstrip("/")


def _identity(file: InputFile) -> tuple[str, int | None]:
    """Equal files on the Hub are links to one blob, and are still separate files."""
    return file.name if file.name.startswith("hf:") else _real(file.path), file.offset


def _settled(
    request: SourceRequest,
    settings: Settings,
    files: Sequence[InputFile],
    sample: list[Any],
    data: StoredDataset | None,
) -> CorpusSource:
    options = settings.input
    for option in ("id_field", "category_field"):
        fields.require_field(sample, getattr(options, option), flag(option))
    if settings.splits.split_by != BY_RECORD:
        fields.require_field(sample, settings.splits.split_by, "--split-by")
    if data is not None and data.manifest.kind != "text" and not data.holds_tokens:
        # Cleaned chats are read as they were.
        stored = {"kind": data.manifest.kind, "field": data.manifest.settings["field"]}
        stored |= {name: data.manifest.settings[name] for name in ("id_field", "category_field")}
        unset = {name: value for name, value in stored.items() if not getattr(options, name)}
        unset["field"] = stored["field"] | options.field
        settings = settings.with_values(**({} if options.text_field else unset))
        return CorpusSource(
            request, settings.with_values(kind=settings.input.kind or "text"), sample
        )
    if data is not None or (request.are_texts and all(file.split is None for file in files)):
        if options.kind not in (None, "text"):
            names = listing((file.name for file in files), 1)
            raise UsageError(f"--kind {options.kind}: {names} holds text.", "Leave it out.")
        field = options.text_field or (data and data.manifest.text_field) or "text"
        return CorpusSource(request, settings.with_values(kind="text", text_field=field), sample)
    kind = detect_kind(sample, options)
    if not sample and settings.chat.changed():
        kind = options.kind or "chat"  # So that the complaint is about the input, not the options.
    found = {"id_field": fields.find_named_field(sample, fields.ID_NAMES)}
    if not request.category:
        found["category_field"] = fields.find_named_field(sample, fields.CATEGORY_NAMES)
    if kind == "text" and options.text_field is None:
        found["text_field"] = fields.find_text_field(sample, field_line(next(iter(sample), {})))
    unnamed = {name: value for name, value in found.items() if getattr(options, name) is None}
    return CorpusSource(request, settings.with_values(kind=kind, **unnamed), sample)
