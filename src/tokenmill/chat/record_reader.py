"""Read a record as a chat, a pair or a labelled answer, by the roles of its fields."""

import os
from functools import lru_cache
from operator import itemgetter
from typing import Any, NamedTuple

from tokenmill.chat.conversation import (
    ASSISTANT,
    HUMAN,
    SPEAKER,
    UNTRAINED,
    Conversation,
    Example,
    Message,
    Refusal,
    said,
)
from tokenmill.chat.record_fields import RecordFields, lacking
from tokenmill.chat.shapes import FieldFinder, field_line, flattened
from tokenmill.core.reporting import Remark
from tokenmill.recipe.groups import InputOptions, Kind

_WITHIN_ANSWER = Remark(
    "In {count} record{s} an answer has a user's or a tool's turn within it, and that is trained "
    "too: DPO and KTO trainers take no mask. End each answer before such a turn.",
    is_warning=True,
)
_NO_ANSWER = "the conversation has no answer: no assistant message is to be trained"
# Strings that are joined as they are would have no place for these.
_NEED_TEMPLATE = ("system", "tools", "history", "documents")
_ROLE, _CONTENT = itemgetter("role"), itemgetter("content")


class _Sides(NamedTuple):
    """The messages of each side, before the system prompt is added."""

    messages: list[list[Message]]
    prompt: range | None = None
    """Where the prompt lies, if the record gives it apart. No answer within it is trained."""


class RecordReader:
    def __init__(self, options: InputOptions, joins_strings: bool | None = None) -> None:
        """`joins_strings` overrules the shapes on whether strings go without a template."""
        self._finder = FieldFinder(options.field)
        self._kind: Kind = options.kind or "chat"
        self._joins_strings = joins_strings

    def read(self, record: Any) -> Example:
        if not isinstance(record, dict):
            if not isinstance(record, list):
                raise Refusal("the record is neither an object nor a list of messages")
            record = {"messages": record}
        found = self._finder.find(record := flattened(record), self._kind)
        if found is None:
            raise self._unknown_shape(record)
        is_bare = len(found.names) == 1 and self._kind == "chat"
        if is_bare and (side := _bare_chat(record.get(found.names.get("messages")))):
            return Example([side], None, [(name, record[name]) for name in found.unread], [], [])
        joins = found.is_joined if self._joins_strings is None else self._joins_strings
        try:
            return _example(RecordFields(record, found, self._kind, self._finder.given), joins)
        except RecursionError:
            raise Refusal("the record is nested too deeply") from None

    def _unknown_shape(self, record: dict[str, Any]) -> Refusal:
        if self._kind != "preference" and self._finder.kind_of(record) == "preference":
            return Refusal("this is a preference pair", "Pack pairs on their own, with no --kind")
        lack = 'lacks "chosen" or "rejected"' if self._kind == "preference" else "has no answer"
        return lacking(f"the record {lack}", record, self._kind, self._finder.given)


def _bare_chat(messages: Any) -> Conversation | None:
    """A short cut for most chats, whose messages have a usual role and a text, and no more."""
    try:
        question, answers = _positions(tuple(map(_ROLE, messages)))
        sizes, types = set(map(len, messages)), set(map(type, map(_CONTENT, messages)))
    except (KeyError, TypeError, ValueError):
        return None
    is_bare = sizes == {2} and types == {str} and messages[question]["content"].strip()
    return Conversation(messages, answers) if is_bare else None


@lru_cache(maxsize=256)
def _positions(roles: tuple[str, ...]) -> tuple[int, list[int]]:
    """Return where the first question and the answers are, or raise `ValueError`."""
    if set(roles) - {"system"} != {"user", "assistant"} or roles[-1] != "assistant":
        raise ValueError(roles)
    return roles.index("user"), [n for n, role in enumerate(roles) if role == "assistant"]


def _example(fields: RecordFields, joins_strings: bool) -> Example:
    if "segments" in fields.names:
        sides = [_segments(fields)]
    else:
        is_listed = "messages" in fields.names
        found = _from_messages(fields) if is_listed else _from_prompt(fields, joins_strings)
        sides = _conversations(fields, found) if isinstance(found, _Sides) else found
    label = fields.label(sides[0].messages[sides[0].trained[-1]]["content"])
    remarks = list(dict.fromkeys(fields.remarks))
    example = Example(sides, label, fields.unread, fields.extras, remarks)
    if example.first_prompt.strip() or "segments" in fields.names:
        return example
    problem = "the conversation has no prompt: no user speaks before the answer"
    match fields.values.get("messages"):
        case [{"output": _} | {"content": _} as only]:  # Some tools keep plain text in this shape.
            name = f"{fields.names['messages']}.0.{'output' if 'output' in only else 'content'}"
            raise Refusal(problem, f"If these are plain texts, use --text-field {name}")
    raise fields.lacking(problem)


def _from_messages(fields: RecordFields) -> _Sides:
    messages = fields.messages("messages")
    if "rejected" in fields.names:  # It stands in for the last answer, or is a whole side.
        given = fields.answer("rejected")
        rejected = fields.spoken("assistant", given, "rejected")
        if rejected and rejected[0]["role"] == "assistant":
            users = [n for n, message in enumerate(messages, 1) if message["role"] == "user"]
            rejected = (
                messages[: -1 if isinstance(given, str) or not users else users[-1]] + rejected
            )
        return _Sides([messages, rejected])
    if fields.values.get("completion") is not None:
        is_named = "completion" in fields.given
        if is_named or (messages and messages[-1]["role"] != "assistant"):
            answer = fields.spoken("assistant", fields.answer("completion"), "completion")
            start = 0 if is_named else len(messages)
            return _Sides([messages + answer], range(start, len(messages)))
        fields.leave("completion")
    return _Sides([messages])


def _from_prompt(fields: RecordFields, joins_strings: bool) -> _Sides | list[Conversation]:
    roles = ["chosen", "rejected"] if fields.kind == "preference" else ["completion"]
    prompt, answers = fields.prompt(), list(map(fields.answer, roles))
    if all(isinstance(answer, str) for answer in answers):
        if len(answers) == 2 and (not prompt or all(a.startswith(HUMAN) for a in answers)):
            prompt, answers = _split_strings(fields, *answers)
        is_text = isinstance(prompt, str)
        if is_text and joins_strings and not any(map(fields.values.get, _NEED_TEMPLATE)):
            turns = ([said("user", prompt), said("assistant", answer)] for answer in answers)
            return [Conversation(messages, [1], is_joined=True) for messages in turns]
        if is_text and prompt.startswith(HUMAN) and prompt.endswith(ASSISTANT):
            prompt, answers = None, [_transcript(prompt + answer) for answer in answers]
    asked = [] if prompt is None else fields.spoken("user", prompt, "prompt")
    ends = [fields.spoken("assistant", *each) for each in zip(answers, roles, strict=True)]
    if all(_holds_prompt(end, asked, fields.kind == "preference") for end in ends):
        fields.leave("prompt", "context", "history")
        return _Sides(ends)
    if len(ends) == 2 and asked[-1:] == ends[0]:  # The prompt is a copy of the chosen side.
        asked = asked[:-1]
    history = fields.messages("history")
    is_split = any(end and end[0]["role"] != "user" for end in ends) or fields.kind == "chat"
    place = range(len(history), len(history) + len(asked)) if is_split else None
    return _Sides([history + asked + end for end in ends], place)


def _conversations(fields: RecordFields, found: _Sides) -> list[Conversation]:
    """Settle what is trained, and add what any record may have."""
    sides, untrained = found.messages, found.prompt or range(0)
    if fields.kind != "chat":
        untrained = range(_shared_length(sides) if found.prompt is None else found.prompt.stop)
        _require_answers(fields, [side[len(untrained) :] for side in sides])
    given = fields.values.get("system")
    system = fields.spoken("system", given, "system") if given else []
    if sides[0][: len(system)] == system:
        system = []
    conversations, others = [], fields.for_template()
    for side in sides:
        answers = (n for n, message in enumerate(side) if message["role"] == "assistant")
        wanted = (n for n in answers if n not in untrained and side[n].get(UNTRAINED) is not True)
        if not (trained := [len(system) + position for position in wanted]):
            raise Refusal(_NO_ANSWER)
        conversations.append(Conversation(system + side, trained, **others))
    return conversations


def _require_answers(fields: RecordFields, answers: list[list[Message]]) -> None:
    roles = ("chosen", "completion", "messages", "rejected")
    names = [fields.names[role] for role in roles if role in fields.names]
    for name, answer in zip((names[0], names[-1]), answers, strict=False):
        speakers = [message["role"] for message in answer]
        if speakers[:1] != ["assistant"] or speakers[-1] != "assistant":
            raise Refusal(f'after the shared prompt, "{name}" is not an assistant\'s answer')
        if any(UNTRAINED in message for message in answer):
            raise Refusal(
                f'some of the answer in "{name}" is marked as not to be trained, and DPO and KTO '
                "trainers take no mask"
            )
        if len(set(speakers)) > 1:
            fields.remarks.append(_WITHIN_ANSWER)


def _segments(fields: RecordFields) -> Conversation:
    """Axolotl's texts with no template, each labelled as trained or not."""
    segments, messages = fields.values["segments"], []
    for segment in segments if isinstance(segments, list) else [None]:
        match segment:
            case {"text": str(text), "label": bool(is_trained)}:
                messages.append(said("assistant" if is_trained else "user", text))
            case _:
                raise Refusal('a segment lacks its "text", or a "label" of true or false')
    if fields.kind != "chat":
        raise Refusal("segments make a chat, and nothing else", "Leave out --kind")
    if not (trained := [n for n, message in enumerate(messages) if message["role"] != "user"]):
        raise Refusal(_NO_ANSWER)
    fields.leave(*_NEED_TEMPLATE)
    return Conversation(messages, trained, is_joined=True)


def _split_strings(fields: RecordFields, chosen: str, rejected: str) -> tuple[str, list[str]]:
    """Take the shared start for the prompt, up to a speaker's label or else a whole word."""
    shared = os.path.commonprefix([chosen, rejected])  # noqa: RUF071
    if shared.startswith(HUMAN) and ASSISTANT in shared:
        end = shared.rindex(ASSISTANT) + len(ASSISTANT)
    else:
        last_space = max(map(shared.rfind, " \n\t"))
        end = len(shared[: last_space + 1].rstrip(" ")) if last_space >= 0 else 0
        if not end and not shared.isascii():  # Some scripts put no spaces between words.
            end = len(shared)
        if fields.unread and (line := field_line(fields.record, fields.kind, fields.names)):
            warning = (
                "The prompt of {count} pair{s} is only the words that both sides begin with. If "
                f"another field holds it, say so, as in: {line}"
            )
            fields.remarks.append(Remark(warning, is_warning=True))
    if not shared[:end].strip():
        raise fields.lacking("the pair has no prompt, and its sides do not begin alike")
    fields.leave("prompt")
    return chosen[:end], [chosen[end:], rejected[end:]]


def _transcript(text: str) -> list[Message]:
    parts = SPEAKER.split(text)
    return list(map(said, parts[1::2], parts[2::2]))


def _holds_prompt(side: list[Message], prompt: list[Message], is_pair: bool) -> bool:
    """Whether a side is a whole conversation, and not what follows the prompt."""
    if not prompt or not side or side[0]["role"] in ("assistant", "tool"):
        return not prompt
    # Beside whole sides, a pair's prompt is often their question in some other form.
    return side[: len(prompt)] == prompt or (is_pair and prompt[-1]["role"] == "user")


def _shared_length(sides: list[list[Message]]) -> int:
    """Count the messages that all sides begin with, leaving each at least its last."""
    turns = list(zip(*(side[:-1] for side in sides), strict=False))
    return next((n for n, turn in enumerate(turns) if turn[0] != turn[-1]), len(turns))
