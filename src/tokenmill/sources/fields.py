"""Find the fields that hold a record's text, id and category, and name those left out."""

import json
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

from tokenmill.core.errors import DataError
from tokenmill.core.reporting import Remark
from tokenmill.core.wording import listing
from tokenmill.sources.records import look_up
from tokenmill.sources.survey import MAX_DEPTH, prose_chars

TEXT_NAMES = ("text", "content", "body", "document", "raw_content", "sentence")
ID_NAMES = ("id", "doc_id", "document_id", "uid", "uuid", "_id")
CATEGORY_NAMES = ("category", "metadata.category", "meta.category")
# A sample has one record from each of a few files if each file is a single object.
MAX_WRAPPERS = 8

MUCH_OF_THE_PROSE = 0.3

LABEL_NAMES = {
    *(*ID_NAMES, "url", "uri", "category", "label", "language", "lang", "version", "license"),
    *("date", "time", "timestamp", "created", "created_at", "author", "source", "tags", "path"),
}
_PROMPT_NAMES = {"prompt", "instruction", "input", "inputs", "question", "query", "problem", "q"}
_ANSWER_NAMES = {
    *("answer", "answers", "response", "responses", "completion", "output", "outputs", "reply"),
    *("solution", "chosen", "rejected", "rejected_response", "messages", "conversations"),
}
_MASK_NAMES = {
    *("loss_mask", "label_mask", "completion_mask", "assistant_masks", "mask", "masked"),
    *("train", "loss", "weight"),
}
_VERDICT_NAMES = {"label", "labels", "target", "targets", "kto_tag"}


def leaves(record: Any, prefix: str = "", depth: int = 1) -> Iterator[tuple[str, Any]]:
    """Yield a record's fields by dotted name."""
    for key, value in record.items() if isinstance(record, dict) else ():
        if isinstance(value, dict) and value and depth < MAX_DEPTH:
            yield from leaves(value, f"{prefix}{key}.", depth + 1)
        else:
            yield f"{prefix}{key}", value


def field_names(sample: Iterable[Any]) -> list[str]:
    """Return the dotted name of every field that some record has, in the order met."""
    return list(dict.fromkeys(name for record in sample for name, _ in leaves(record)))


def find_text_field(sample: Sequence[Any], field_line: str = "") -> str | None:
    """Return the text's field; None if the records are bare texts. Stop rather than guess.

    `field_line` holds the `--field` options to suggest then.
    """
    found = [pair for record in sample for pair in leaves(record)]
    names = Counter(name for name, _ in found)
    if not names:
        return None
    prose: Counter[str] = Counter()
    for name, value in found:
        if isinstance(value, str):
            prose[name] += prose_chars(value)
    if "text" in prose:
        return "text"
    usual = [name for name in prose if _last_part(name) in TEXT_NAMES]
    if not usual:
        if "text" in names:
            return "text"
        _refuse_whole_tables(found, prose.total(), len(sample))
    dominant = [name for name, size in prose.most_common(1) if size > 0.8 * prose.total()]
    if len(usual) == 1 and dominant in ([], usual):
        return usual[0]
    only = dominant or list(prose)
    if not usual and len(only) == 1 and _last_part(only[0]) not in LABEL_NAMES:
        # What has never a space or a letter beyond ASCII may be words, or may be codes.
        values = (value for name, value in found if name == only[0] and isinstance(value, str))
        if (dominant or all(map(str.isalpha, values))) and not _has_two_sides(found, only[0]):
            return only[0]
    raise DataError(
        f"It is not clear which field holds the text (the records have: {listing(names, 20)}).",
        "Name it with --text-field. If the records are prompts with answers, say what the "
        f"fields hold, as in: {field_line or '--field prompt=NAME --field completion=NAME'}",
    )


def _has_two_sides(found: Sequence[tuple[str, Any]], longest: str) -> bool:
    """Whether records ask and answer, so that the longest field is only a half of each."""
    names = {_last_part(name) for name, value in found if value not in (None, "")}
    if names & _PROMPT_NAMES and names & {*_ANSWER_NAMES, "target", "targets", "a"}:
        return True
    others = [
        (name, value)
        for name, value in found
        if name != longest and _last_part(name) not in LABEL_NAMES and prose_chars(value)
    ]
    if others and _last_part(longest) in _PROMPT_NAMES | _ANSWER_NAMES:
        return True
    questions = Counter(name for name, value in others if str(value).endswith(("?", "؟", "？")))
    return 2 * max(questions.values(), default=0) > sum(name == longest for name, _ in found)


def left_out(survey: Mapping[str, int], read: Collection[str]) -> list[Remark]:
    """Name the fields of a run's survey that nothing read, and warn of those that may matter."""
    used = tuple(f"{name.lower()}." for name in read)
    unread = [
        name
        for name in survey
        if not f"{name.lower()}.".startswith(used)
        and not any(inner.startswith(f"{name.lower()}.") for inner in used)
    ]
    if not unread:
        return []
    unread.sort(key=lambda name: -survey[name])
    remarks = [Remark(f"Field{'s' * (len(unread) > 1)} left out: {listing(unread, 20)}.")]
    total = sum(survey.values())
    for name in unread:
        share, outer = survey[name] / max(1, total), name.lower().partition(".")[0]
        if share >= MUCH_OF_THE_PROSE and _last_part(name) not in LABEL_NAMES:
            why = f"holds about {share:.0%} of the prose. If it is the text, use --text-field."
        elif outer in _ANSWER_NAMES:
            why = (
                "looks like an answer. For fine-tuning, name the fields with --field ROLE=NAME, "
                "and give no --text-field."
            )
        elif outer in _MASK_NAMES | _VERDICT_NAMES:
            why = (
                "looks like a label or a mask, and every text is trained on alike. Choose by it "
                "with --keep, or store it with --category-field."
            )
        else:
            continue
        remarks.append(Remark(f'The field "{name}" was left out, but {why}', is_warning=True))
    return remarks


def wrapped_records(key: str, where: str = "The input") -> DataError:
    path = f".{key}" if key.replace(".", "_").isidentifier() and key.isascii() else ".FIELD"
    return DataError(
        f'{where} is an object that wraps its records in the list "{key}".',
        f"Take them out of it, for example with: jq -c '{path}[]' FILE > records.jsonl",
    )


def _refuse_whole_tables(found: Sequence[tuple[str, Any]], prose: int, records: int) -> None:
    """Notice a file that is one object, before its title is taken for its only text."""
    if records > MAX_WRAPPERS:
        return
    for name, value in found:
        holds_objects = isinstance(value, list) and value and isinstance(value[0], dict)
        if isinstance(value, list) and (
            prose_chars(value) > prose or (holds_objects and not prose)
        ):
            raise wrapped_records(name)
        if name.endswith(".0") and isinstance(value, str):
            raise DataError(
                f'The input is a table saved column by column (it has the field "{name}").',
                'Save it row by row; in pandas, to_json(orient="records", lines=True).',
            )


def _last_part(name: str) -> str:
    return name.lower().rpartition(".")[2].strip()


def find_named_field(sample: Sequence[Any], usual_names: Sequence[str]) -> str | None:
    present = {name.lower(): name for name in field_names(sample)}
    return next((present[name] for name in usual_names if name in present), None)


def has_field(sample: Sequence[Any], name: str) -> bool:
    return any(look_up(record, name) is not None for record in sample) or any(
        f"{leaf}.".startswith(f"{name}.") for leaf in field_names(sample)
    )


def require_field(sample: Sequence[Any], name: str | None, option: str) -> None:
    """Refuse a field that is likely misspelt, since it would quietly give nothing."""
    if name is not None and sample and not has_field(sample, name):
        raise DataError(
            f'None of the first records has the field "{name}" that {option} names.',
            f"They have: {listing(field_names(sample), 20) or 'no fields'}.",
        )


def as_label(value: object) -> str | None:
    """Write a field's value as text, for an id, a category or a group."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, dict | list | bool):
        return json.dumps(value, ensure_ascii=False, default=str)
    return str(value)


def why_no_text(
    record: Any, value: Any, field: str | None, *, others_have_it: bool = False
) -> tuple[str, str]:
    """Return the problem and the remedy for a record whose text is `value`, not a string."""
    if not isinstance(record, dict):
        return f"the record is {_described(record)}, not an object or a text", "Repair the record"
    present = dict(leaves(record))
    if value is not None or field in present:
        return f'the field "{field}" is {_described(value)}, not text', "Repair the record"
    problem = f'no field "{field or "text"}" (this record has: {listing(present) or "nothing"})'
    texts = [
        name
        for name, other in present.items()
        if isinstance(other, str)
        and _last_part(name) not in LABEL_NAMES
        and (prose_chars(other) or _last_part(name) in TEXT_NAMES)
    ]
    if others_have_it or not texts:
        return problem, "Give the record a text"
    return problem, f"Use --text-field {max(texts, key=lambda name: len(present[name]))}"


def _described(value: Any) -> str:
    names = {type(None): "null", list: "a list", dict: "an object", bytes: "bytes"}
    return names.get(type(value), "a number" if type(value) in (int, float) else repr(value)[:40])
