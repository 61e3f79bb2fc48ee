"""Bring the many spellings of a list of messages to one. What has no plain meaning is refused."""

import json
import re
from typing import Any

from tokenmill.chat.conversation import UNTRAINED, Message, Range, Refusal
from tokenmill.core.reporting import Remark
from tokenmill.core.wording import listing
from tokenmill.sources.values import as_number, shown

_CALLERS = ("function_call", "tool_call")
ROLES = {
    spelling: role
    for role, spellings in {
        "system": ("system",),
        "developer": ("developer",),
        "user": ("user", "human", "prompter", "customer"),
        "assistant": ("assistant", "gpt", "chatgpt", "model", "bot", "ai", "agent", *_CALLERS),
        "tool": ("tool", "function", "observation", "ipython", "tool_response", "environment"),
    }.items()
    for spelling in spellings
}
REASONING = ("reasoning_content", "thinking", "reasoning")
MARKS = {
    **dict.fromkeys(("weight", "loss_weight", "loss_scale", "loss_mask", "step_loss_mask"), True),
    **dict.fromkeys(("train", "training", "trainable", "loss", "label"), True),
    "masked": False,
}
"""The keys that say whether a message or a part is trained, each with the value for "yes"."""
# These two also have other uses, such as a measured loss or a topic.
_MAY_MEAN_OTHER = ("loss", "label")
_DETAILS = ("train_detail", "training_detail")
_CONTENT = ("content", "value", "refusal", "text", "parts")
ARGUMENTS = ("arguments", "parameters", "args", "input")
_CALL_KEYS = {"id", "index", "type", "function", "name", *ARGUMENTS}
_TEXT_PARTS = ("text", "input_text", "output_text", "refusal")
# An item with no role holds a whole exchange: XTuner's, ms-swift's and the like.
_EXCHANGE = {
    "system": "system",
    **dict.fromkeys(("input", "human", "user", "query", "prompt", "question"), "user"),
    **dict.fromkeys(("output", "assistant", "response", "answer", "bot"), "assistant"),
}
SPOKEN_KEYS = frozenset((*_CONTENT, *REASONING, *_EXCHANGE))
"""Those under which an item holds what is said, and not roles, ids or tool calls."""
_TRUTHS = dict.fromkeys(("true", "yes", "good", "desirable", "positive", "chosen", "correct"), True)
_TRUTHS |= dict.fromkeys(("false", "no", "bad", "undesirable", "negative", "rejected"), False)
_TRUTHS |= {"incorrect": False, "wrong": False, "thumbs_up": True, "thumbs_down": False}
_AS_TEXT = re.compile(
    rf"""\s*(?:\[\s*)?\{{.*?["'](?:role|from)["']\s*:\s*["']({"|".join(ROLES)})["']""", re.DOTALL
)
_TRAINED_PROMPT = Remark(
    "In {count} record{s} a message other than the assistant's is marked to be trained. Only "
    "--train-on all trains those."
)


def truth_of(value: Any) -> bool | None:
    """Read a label or a mark as good or bad; None if it is neither."""
    if (number := as_number(value)) is not None:
        return True if number == 1 else False if number <= 0 else None
    return _TRUTHS.get(str(value).strip().lower()) if isinstance(value, str | bool) else None


def holds_messages(value: Any) -> bool:
    """Whether a value is a list of messages, or the JSON text that tables make of one."""
    return first_role(value) is not None


def first_role(value: Any) -> str | None:
    if isinstance(value, str):
        found = _AS_TEXT.match(value)
        return ROLES[found[1]] if found and value.rstrip().endswith(("]", "}")) else None
    first = value[0] if isinstance(value, list) and value else None
    spelled = first.get("role", first.get("from")) if isinstance(first, dict) else None
    return ROLES.get(str(spelled).lower())


class MessageReader:
    """Reads the messages of one record, and keeps account of what else they hold."""

    def __init__(self) -> None:
        self.unread: list[tuple[str, Any]] = []
        self.extras: list[tuple[str, str, Any]] = []
        self.tools: list[Any] = []
        """Those that were listed within a message."""
        self.remarks: list[Remark] = []

    def read(self, value: Any, field: str) -> list[Message]:
        if not isinstance(value, list):
            value = parsed(value, f'"{field}"')
            value = [value] if isinstance(value, dict) else value
            if not isinstance(value, list):
                raise Refusal(f'"{field}" is not a list of messages')
        messages: list[Message] = []
        has_calls = False
        for number, given in enumerate(value, 1):
            if not isinstance(given, dict):
                if not isinstance(given, list) or len(given) != 2:
                    raise Refusal(f'item {number} of "{field}" is not a message with a role')
                given = {"user": given[0], "assistant": given[1]}
            is_bare = len(given) == 2 and type(given.get("content")) is str
            if is_bare and given.get("role") in ("user", "assistant", "system"):
                messages.append(given)
                continue
            try:
                self._add(messages, {key: item for key, item in given.items() if item is not None})
            except Refusal as error:
                raise Refusal(f"message {number} {error.problem}", error.remedy) from None
            has_calls |= "tool_calls" in messages[-1]
        if has_calls:
            _order_results(messages)
        return messages

    def _add(self, messages: list[Message], given: dict[str, Any]) -> None:
        """Read one item, taking from it each key that is understood."""
        spelled = given.pop("role" if "role" in given else "from", None)
        if spelled is None:
            return self._add_exchange(messages, given)
        role = ROLES.get(spelled.strip().lower()) if isinstance(spelled, str) else None
        if role is None:
            raise Refusal(
                f'has the unknown role "{str(spelled)[:40]}"',
                "Use system, developer, user, assistant or tool",
            )
        *results, message = self._message(role, given, is_call=spelled.lower() in _CALLERS)
        messages += results
        # ms-swift gives each call of one turn as a message, after the turn's text.
        if spelled == "tool_call" and messages and messages[-1]["role"] == "assistant":
            turn = messages.pop()
            if turn.get(UNTRAINED) != message.get(UNTRAINED):
                raise Refusal("is marked to be trained otherwise than the rest of its turn")
            message = turn | {"tool_calls": turn.get("tool_calls", []) + message["tool_calls"]}
        return messages.append(message)

    def _add_exchange(self, messages: list[Message], given: dict[str, Any]) -> None:
        names = {role: key for key, role in _EXCHANGE.items() if key in given}
        if not names.keys() & {"user", "assistant"}:
            raise Refusal(f"has no role (it has: {listing(given) or 'nothing'})")
        said = {role: given.pop(key) for role, key in names.items()}
        for role, content in said.items():
            if content or role != "system":
                rest = given if role == list(said)[-1] else {}
                self._add(messages, rest | {"role": role, "content": content})

    def _message(self, role: str, given: dict[str, Any], *, is_call: bool) -> list[Message]:
        """Return the message, after any tool results that were among its parts."""
        present, is_trained = listing(given), _mark(given)
        content = self._one_of(given, _CONTENT)
        calls = self._one_of(given, ("tool_calls", "function_call", "tool_call")) or []
        if is_call and not calls:
            calls, content = content, ""
        calls = parsed(calls, "has a tool call that")
        parts = _Parts(list(calls) if isinstance(calls, list) else [calls], is_trained)
        parts.reasoning = self._one_of(given, REASONING) or ""
        if not isinstance(parts.reasoning, str):
            raise Refusal("has reasoning that is not text")
        if role == "tool" and content is not None and not _is_text(content):
            content = _as_json(content)
        if isinstance(content, list):
            for part in content:
                self._add_part(parts, {"text": part} if isinstance(part, str) else part)
            content, is_trained = parts.text, parts.whole_mark()
        if content is None and not (parts.calls or parts.reasoning):
            raise Refusal(f"has no content (it has: {present or 'only a role'})")
        if not isinstance(content, str | None):
            raise Refusal("has content that is neither text nor a list of parts")
        if (parts.calls or parts.reasoning) and role != "assistant":
            raise Refusal("has tool calls or reasoning, but is not the assistant's")
        message: Message = {"role": role, "content": content or ""}
        untrained = parts.untrained
        if detail := self._one_of(given, _DETAILS):
            untrained = _untrained_in(detail, len(message["content"]))
        message |= given
        self.extras += [(role, key, value) for key, value in given.items()]
        if role != "assistant":
            self.remarks += [_TRAINED_PROMPT] * bool(is_trained)
        elif is_trained is False or untrained == [(0, len(message["content"]))]:
            message[UNTRAINED] = True
        elif untrained:
            message[UNTRAINED] = untrained
        if parts.reasoning:
            message["reasoning_content"] = parts.reasoning
        if parts.calls:
            message["tool_calls"] = list(map(_read_call, parts.calls))
            self.unread += [
                (f"messages.tool_calls.{key}", value)
                for call in parts.calls
                for key, value in call.items()
                if key not in _CALL_KEYS
            ]
        return parts.results if parts.results and not content else [*parts.results, message]

    def _add_part(self, parts: "_Parts", given: Any) -> None:
        if not isinstance(given, dict):
            raise Refusal(f"has a content part that is {shown(given)}", "Keep only the text parts")
        part = {key: value for key, value in given.items() if value is not None}
        kind, mark = part.pop("type", "text"), _mark(part)
        if kind == "tool_use":
            call = {key: part.pop(key, None) for key in ("id", "name", "input")}
            parts.calls.append(call | {"arguments": call["input"]})
        elif kind == "tool_result":
            result = {"role": "tool", "content": part.pop("content", "") or ""}
            result |= {"tool_call_id": part.pop("tool_use_id")} if "tool_use_id" in part else {}
            self._add(parts.results, result)
        else:
            value = self._one_of(part, ("text", "thinking", *_CONTENT, *REASONING))
            if kind == "tool_call" and value:
                parts.calls.append(parsed(value, "has a tool call that"))
            elif kind == "tools":
                self.tools += read_tools(value) or []
            elif kind in REASONING and isinstance(value, str):
                parts.reasoning += value
            elif kind in _TEXT_PARTS and isinstance(value, str):
                parts.add_text(value, mark)
            else:
                problem = f'has a content part of type "{str(kind)[:40]}" with no text'
                raise Refusal(problem, "Keep only the text parts")
        parts.marks.append((kind in _TEXT_PARTS, parts.default if mark is None else mark))
        self.unread += [(f"messages.content.{key}", value) for key, value in part.items()]

    def _one_of(self, given: dict[str, Any], keys: tuple[str, ...]) -> Any:
        """Take keys that mean the same, and return the first value that says something."""
        found = {key: given.pop(key) for key in keys if key in given}
        if len(found) < 2:
            return next(iter(found.values()), None)
        value = next(filter(None, found.values()), "")
        self.unread += [
            (f"messages.{key}", other) for key, other in found.items() if other != value
        ]
        return value


class _Parts:
    """What the parts of one message add up to."""

    def __init__(self, calls: list[Any], default: bool | None) -> None:
        self.calls, self.default = calls, default
        self.text, self.reasoning = "", ""
        self.results: list[Message] = []
        self.untrained: list[Range] = []
        self.marks: list[tuple[bool, bool | None]] = []
        """For each part, whether it is text, and whether it is to be trained."""

    def add_text(self, text: str, mark: bool | None) -> None:
        if text and (self.default if mark is None else mark) is False:
            self.untrained.append((len(self.text), len(self.text) + len(text)))
        self.text += text

    def whole_mark(self) -> bool | None:
        marks = {mark for _, mark in self.marks}
        if False in marks and len(marks) > 1 and (False, False) in self.marks and not self.results:
            raise Refusal(
                "has reasoning or a tool call that is marked as not to be trained, in a message "
                "that is",
                "Mark the whole message, or only its text",
            )
        return self.default if not marks else marks.pop() if len(marks) == 1 else None


def _mark(given: dict[str, Any]) -> bool | None:
    """Take the marks from a message or a part, and return whether it is to be trained."""
    found = []
    for key in [key for key in given if key in MARKS]:
        truth = truth_of(given[key])
        if truth is not None or given[key] == "":
            found += [truth == MARKS[key]] if given.pop(key) != "" else []
        elif key not in _MAY_MEAN_OTHER:
            raise Refusal(f"has the {key} {shown(given[key])}, and a mask holds only 0 or 1")
    return all(found) if found else None


def _untrained_in(detail: Any, length: int) -> list[Range]:
    """Axolotl trains only the stretches that it is told to, each up to and with `end_offset`."""
    try:
        stretches = [
            (int(item["begin_offset"]), int(item["end_offset"]) + 1)
            for item in parsed(detail, "has a train_detail that")
            if truth_of(item["train"])
        ]
    except (TypeError, KeyError, ValueError, OverflowError):
        raise Refusal("has a train_detail without begin_offset, end_offset and train") from None
    gaps, done = [], 0
    for start, end in [*sorted(stretches), (length, length)]:
        if done < min(start, length):
            gaps.append((done, min(start, length)))
        done = max(done, end)
    return gaps


def _order_results(messages: list[Message]) -> None:
    """Most templates print no ids, so only its position ties a result to its call."""
    for place, message in enumerate(messages, 1):
        ids = [str(call.get("id")) for call in message.get("tool_calls", ())]
        following = messages[place : place + len(ids)]
        results = {str(m.get("tool_call_id")): m for m in following if m["role"] == "tool"}
        if len(ids) > 1 and sorted(results) == sorted(ids):
            messages[place : place + len(ids)] = [results[call] for call in ids]


def read_tools(value: Any) -> list[Any] | None:
    tools = parsed(value, '"tools"') if value else None
    if not tools:
        return None
    tools = [parsed(tool, '"tools"') for tool in tools] if isinstance(tools, list) else [None]
    if not all(isinstance(tool, dict) for tool in tools):
        raise Refusal('"tools" is not a list of objects')
    return [_read_tool(_without_nulls(tool)) for tool in tools]


def parsed(value: Any, what: str) -> Any:
    """Tables often hold nested values as JSON text."""
    try:
        return json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        raise Refusal(f"{what} is not valid JSON") from None


def _without_nulls(value: Any) -> Any:
    """Remove the null keys that a table adds to give all its objects the same fields."""
    if isinstance(value, list):
        return [_without_nulls(item) for item in value]
    if not isinstance(value, dict):
        return value
    kept = (key for key in value if value[key] is not None or key in ("default", "const"))
    return {key: _without_nulls(value[key]) for key in kept}


def _read_tool(tool: dict[str, Any]) -> dict[str, Any]:
    if "function" in tool or "name" not in tool:
        return tool
    renamed = {"parameters" if key == "input_schema" else key: tool[key] for key in tool}
    renamed.pop("type", None)
    return {"type": "function", "function": renamed}


def _is_text(content: Any) -> bool:
    """Tell text and content parts from a tool's structured result."""
    if isinstance(content, list) and content:
        kinds = (*_TEXT_PARTS, "image", "image_url")
        return all(isinstance(part, dict) and part.get("type") in kinds for part in content)
    return isinstance(content, str)


def _read_call(call: Any) -> dict[str, Any]:
    function = (call.get("function") or call) if isinstance(call, dict) else None
    if not isinstance(function, dict) or not isinstance(function.get("name"), str):
        raise Refusal("has a tool call with no name")
    spellings = map(function.get, ARGUMENTS)
    arguments = parsed(next(filter(None, spellings), {}), 'has a tool call whose "arguments"')
    if not isinstance(arguments, dict):
        raise Refusal("has a tool call whose arguments are not an object")
    identity = {} if call.get("id") is None else {"id": call["id"]}
    function = {"name": function["name"], "arguments": arguments}
    return identity | {"type": "function", "function": function}


def _as_json(value: Any) -> str:
    try:
        return json.dumps(value, ensure_ascii=False)
    except TypeError:
        raise Refusal("has content that is not JSON") from None
