"""What to read, where to write and how: arguments laid over a TOML recipe."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

from tokenmill.core.errors import UsageError
from tokenmill.core.reporting import Remark
from tokenmill.core.wording import listing
from tokenmill.recipe.groups import ChatOptions, CleaningOptions, InputOptions, TokenOptions
from tokenmill.recipe.option import flag
from tokenmill.recipe.settings import OPTIONS, Settings, as_json_values
from tokenmill.recipe.vocabulary import VocabularyOptions
from tokenmill.storage import shown

SOURCE_OPTIONS = (*InputOptions.options(), *CleaningOptions.options(), "val_input", "test_input")
# A source's own filters of these kinds come on top of the run's. Any other option replaces it.
ADDED_TO = ("block_urls", "keep", "steps")
TOKENS_ONLY = (*TokenOptions.options(), *ChatOptions.options(), "shard_tokens", "sample_tokens")
"""The options that `clean` has no use for."""
TEXT_FORMATS = {"jsonl": "jsonl", "parquet": "parquet-text"}
"""The layouts of `clean`, by the value of its `--format`."""
_PATHS = ("tokenizer", "mix_base", "ids", *(name for name in OPTIONS if OPTIONS[name].is_path))
# They leave no trace in a dataset, whose bytes are the same however it was run.
_NOT_RECORDED = ("rebuild", "workers", "ray")


@dataclass(frozen=True)
class SourceRequest:
    """Some inputs that are read and cleaned alike."""

    inputs: Any
    settings: Settings
    name: str | None = None
    """Set for one of several `sources`."""
    category: str | None = None
    license: str | None = None
    are_texts: bool = False


@dataclass(frozen=True)
class Request:
    sources: list[SourceRequest]
    output: str | None
    tokenizer: Any
    settings: Settings
    remarks: tuple[Remark, ...] = ()

    def require_output(self) -> str:
        if not self.output:
            raise UsageError("There is no output folder.", "Name one with -o DIR.")
        return self.output


def make_request(
    arguments: Mapping[str, Any],
    config: str | os.PathLike[str] | None = None,
    *,
    default_tokenizer: str | None = None,
) -> Request:
    """`arguments` are options, what to read, `output` and `tokenizer`; None means not given."""
    values = laid_over(config, arguments)
    if "compression" in values:
        raise UsageError("Token shards are not compressed.", "--compression is for clean.")
    request = _request(values, arguments, default_tokenizer)
    if request.tokenizer is None:
        raise UsageError("There is no tokenizer.", "Name one with -t, such as -t gpt2 or -t bytes.")
    return request


def make_text_request(
    arguments: Mapping[str, Any], config: str | os.PathLike[str] | None = None
) -> Request:
    """The same for `clean`, which can use a recipe that was written for `pack`."""
    for_tokens = ("tokenizer", *TOKENS_ONLY)
    if given := [flag(name) for name in for_tokens if arguments.get(name) is not None]:
        raise UsageError(f"{listing(given)}: clean makes no tokens.", "Leave it out, or use pack.")
    values = laid_over(config, arguments)
    unused = [name for name in for_tokens if values.pop(name, None) is not None]
    if (format := values.pop("format", "jsonl")) not in TEXT_FORMATS:
        if arguments.get("format") is not None:
            raise UsageError(f'clean cannot write "{format}".', "Use --format jsonl or parquet.")
        format, unused = "jsonl", [*unused, "format"]
    request = _request(values, arguments, "bytes")
    remarks = [Remark(f"The recipe's {listing(unused)} had no use: clean makes no tokens.")]
    return replace(
        request,
        settings=request.settings.with_values(format=TEXT_FORMATS[format]),
        remarks=(*request.remarks, *remarks[: len(unused)]),
    )


def laid_over(config: str | os.PathLike[str] | None, given: Mapping[str, Any]) -> dict[str, Any]:
    values = {}
    if config is not None:
        from tokenmill.recipe.toml_file import read_recipe

        values = read_recipe(os.fspath(config))
    return values | {name: value for name, value in given.items() if value is not None}


def as_recorded(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return options for a manifest's recipe, with objects by name and no password in a URL."""
    kept = {name: value for name, value in options.items() if name not in _NOT_RECORDED}
    return as_json_values(kept | {n: _named(kept[n]) for n in _PATHS if n in kept}, _named)


def _named(value: Any) -> Any:
    if isinstance(value, tuple):
        return list(map(_named, value))
    if isinstance(value, str | os.PathLike):
        return shown(os.fspath(value))
    if isinstance(value, Integral):
        return int(value)
    return str(getattr(value, "name", None) or getattr(value, "__name__", type(value).__name__))


def _request(
    values: dict[str, Any], arguments: Mapping[str, Any], default_tokenizer: str | None
) -> Request:
    remarks = _pass_over_vocabulary(values, arguments)
    output, tokenizer = values.pop("output", None), values.pop("tokenizer", default_tokenizer)
    what = {key: values.pop(key) for key in list(values) if key in ("inputs", "texts", "sources")}
    settings = Settings.parse(values)
    if not what:
        raise UsageError("There is no input.", "Name at least one file, folder or glob.")
    if len(what) > 1:
        raise UsageError(f"There are both {' and '.join(what)}.", "Give only one of them.")
    sources = (
        _sources(what["sources"], settings) if "sources" in what else [_source(what, settings)]
    )
    folder = None if output is None else os.path.expanduser(os.fspath(output))
    return Request(sources, folder, tokenizer, settings, (*remarks, *_without_effect(settings)))


def _pass_over_vocabulary(values: dict[str, Any], arguments: Mapping[str, Any]) -> list[Remark]:
    """Take out what only `train-tokenizer` reads, so that one recipe serves both commands."""
    remarks = []
    recipe_only = values.keys() - arguments.keys() - OPTIONS.keys()
    if unused := [name for name in VocabularyOptions.options() if name in recipe_only]:
        remarks.append(Remark(f"Only train-tokenizer uses the recipe's {listing(unused)}."))
    for name in unused:
        del values[name]
    tables = values.get("sources")
    if isinstance(tables, list | tuple) and any(map(_has_share, tables)):
        warning = (
            "Every source was read whole: only train-tokenizer uses its share. To blend by "
            "tokens, pack each source and give the datasets to `tokenmill mix` as DATASET=SHARE."
        )
        remarks.append(Remark(warning, is_warning=True))
    return remarks


def _has_share(table: object) -> bool:
    return isinstance(table, Mapping) and "share" in table


def _source(what: Mapping[str, Any], settings: Settings) -> SourceRequest:
    if "texts" not in what:
        return SourceRequest(what["inputs"], settings)
    texts = what["texts"]
    if isinstance(texts, str | bytes | Mapping) or not isinstance(texts, Iterable):
        raise UsageError(
            f"texts cannot be one {type(texts).__name__}.", "Give a list or a generator of strings."
        )
    return SourceRequest(texts, settings, are_texts=True)


def _sources(tables: Any, settings: Settings) -> list[SourceRequest]:
    is_list = isinstance(tables, list | tuple) and all(isinstance(t, Mapping) for t in tables)
    if not is_list or not tables:
        raise UsageError("sources must be a list of tables.", "Begin each with [[sources]].")
    sources: list[SourceRequest] = []
    if settings.splits.val_input or settings.splits.test_input:
        sources.append(SourceRequest((), settings, "held out"))
    for number, table in enumerate(tables, 1):
        try:
            source = _listed_source(dict(table), settings)
        except UsageError as error:
            raise UsageError(f"Source {number}: {error.problem}", error.remedy) from None
        is_taken = not source.name or any(source.name == other.name for other in sources)
        name = f"{source.name or 'source'} {number}" if is_taken else source.name
        sources.append(replace(source, name=name))
    return sources


def _listed_source(table: dict[str, Any], run: Settings) -> SourceRequest:
    what = {key: table.pop(key) for key in list(table) if key in ("inputs", "texts")}
    if len(what) != 1:
        raise UsageError("it needs either inputs or texts.", 'Add: inputs = "folder/"')
    if "licence" in table:
        table.setdefault("license", table.pop("licence"))
    table.pop("share", None)
    labels = {key: table.pop(key, None) for key in ("name", "category", "license")}
    if wrong := [key for key, value in labels.items() if not isinstance(value, str | None)]:
        raise UsageError(f"its {wrong[0]} must be a string.", "Write it in quotes.")
    if shared := [key for key in table if key in OPTIONS and key not in SOURCE_OPTIONS]:
        raise UsageError(f"{shared[0]} holds for a whole run.", "Move it above [[sources]].")
    given, inherited = Settings.parse(table).values(), run.values()
    own = {name: given[name] for name in table if table[name] is not None}
    own |= {name: inherited[name] + own[name] for name in ADDED_TO if name in own}
    source = _source(what, run.with_values(**{"val_input": (), "test_input": ()} | own))
    first = (
        source.inputs[0] if isinstance(source.inputs, tuple) and source.inputs else source.inputs
    )
    path = shown(os.fspath(first)) if isinstance(first, str | os.PathLike) else None
    name = labels["name"] or labels["category"] or (None if source.are_texts else path)
    return replace(source, name=name, category=labels["category"], license=labels["license"])


def _without_effect(settings: Settings) -> Iterable[Remark]:
    splits, output = settings.splits, settings.output
    if output.seed and not output.shuffle:
        advice = "Add --shuffle" + ", or use --split-seed for other splits" * bool(splits.val)
        yield Remark(f"--seed had no effect, since nothing is shuffled. {advice}.", is_warning=True)
    for name in ("split_seed", "split_by"):
        if name in splits.changed() and not (splits.val or splits.test):
            yield Remark(f"{flag(name)} had no effect. Add --val or --test.", is_warning=True)
