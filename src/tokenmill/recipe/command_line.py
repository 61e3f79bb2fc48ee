"""Write options as the flags, or the recipe, that would give them."""

import json
import shlex
from collections.abc import Iterator, Mapping
from typing import Any

from tokenmill.core.manifest import DatasetRecord, Manifest
from tokenmill.recipe.option import flag
from tokenmill.recipe.settings import DEFAULTS, OPTIONS, as_json_values


def as_flags(options: Mapping[str, Any]) -> str:
    """Leave out what is at its default.

    >>> as_flags({"dedup": True, "eos": False, "keep": ["score>=3"], "val": 0.0})
    "--dedup --no-eos --keep 'score>=3'"
    """
    return _flags(changed_options(options))


def as_recipe(options: Mapping[str, Any]) -> str:
    """The same as TOML. Besides options, there can be `inputs`, `tokenizer` and `sources`."""
    return _recipe(changed_options(options))


def command_for(manifest: Manifest, output: str = "out") -> str:
    """Return shell lines that make the dataset again, from the folder in which it was made."""
    return "\n".join(_history(record_of(manifest, output)))


def record_of(manifest: Manifest, name: str) -> DatasetRecord:
    """Return how a dataset was made. It has no recipe unless `pack` or `clean` made it."""
    read = tuple(f"{parent.name.rstrip('/')}/" for parent in manifest.read_from)
    counts = (pair for split in manifest.splits.values() for pair in split.languages.items())
    # A language that only a stray document has does not describe the dataset.
    languages = (language for language, count in counts if 1000 * count.tokens >= manifest.tokens)
    return DatasetRecord(
        name,
        "clean" if manifest.text_field else "pack",
        manifest.recipe or (_recorded(manifest) if "dedup" in manifest.settings else {}),
        manifest.funnel,
        manifest.reports,
        manifest.sources,
        manifest.dropped,
        manifest.reworked,
        manifest.read_from,
        bool(read) and not all(each.name.startswith(read) for each in manifest.inputs),
        list(dict.fromkeys(languages)),
    )


def as_command(verb: str, recipe: Mapping[str, Any], output: str) -> str:
    """What has no flag goes through a recipe file, which the first of two lines writes."""
    return _command(verb, changed_options(recipe), output)


def _history(made: DatasetRecord) -> Iterator[str]:
    """Each command writes the folder that the next one was given."""
    folders = [each.recipe["inputs"] for each in made.reworked if not each.datasets]
    outputs = map(shlex.quote, [*folders, made.name])
    for dataset in made.read_from:
        yield from _history(dataset)
    if not made.reworked or not made.reworked[0].datasets:
        first = next(outputs)
        yield from [as_command(made.command, made.recipe, first)] if made.recipe else []
    for each in made.reworked:
        for dataset in each.datasets:
            yield from _history(dataset)
        yield _command(each.command, dict(each.recipe), next(outputs))


def _command(verb: str, options: dict[str, Any], output: str) -> str:
    start, has_no_flag = f"tokenmill {verb}", isinstance(options.get("ids"), list)
    has_no_flag |= any(n in OPTIONS and not OPTIONS[n].on_command_line for n in options)
    if "sources" in options or has_no_flag:
        text = shlex.quote(_recipe(options))
        return f"printf %s {text} > recipe.toml\n{start} --config recipe.toml -o {output}"
    inputs = options.pop("inputs", "INPUT")
    arguments = [*([inputs] if isinstance(inputs, str) else inputs), *options.pop("indexes", ())]
    return f"{start} {shlex.join(arguments)} -o {output} {_flags(options)}".rstrip()


def _flags(options: Mapping[str, Any]) -> str:
    return " ".join(filter(None, (_as_flag(name, value) for name, value in options.items())))


def _recipe(options: Mapping[str, Any]) -> str:
    lines = [f"{name} = {_toml(value)}" for name, value in options.items() if name != "sources"]
    for source in options.get("sources", ()):
        lines += ["", "[[sources]]", *(f"{name} = {_toml(v)}" for name, v in source.items())]
    return "\n".join(lines) + "\n"


def _recorded(manifest: Manifest) -> dict[str, Any]:
    """Make up a recipe for a dataset that was stored without one."""
    options = changed_options({"tokenizer": manifest.tokenizer.name, **manifest.settings})
    for entry in manifest.inputs:
        key = f"{entry.split}_input" if entry.split else "inputs"
        options.setdefault(key, []).append(entry.name)
    return options | ({"on_error": "skip"} if "invalid" in manifest.dropped else {})


def changed_options(options: Mapping[str, Any]) -> dict[str, Any]:
    defaults = as_json_values(DEFAULTS.values())
    return {name: v for name, v in options.items() if v is not None and v != defaults.get(name)}


def _as_flag(name: str, value: object) -> str:
    if isinstance(value, bool):
        return flag(name if value else f"no_{name}")
    if isinstance(value, dict):
        written = {
            k: v if name == "field" else json.dumps(v, ensure_ascii=False) for k, v in value.items()
        }
        value = [f"{key}={item}" for key, item in written.items()]
    label = name if name in OPTIONS and not OPTIONS[name].on_command_line else flag(name)
    values = value if isinstance(value, list | tuple) else [value]
    return " ".join(f"{label} {shlex.quote(str(item))}" for item in values)


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_toml(k)} = {_toml(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_toml, value))}]"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
