"""Make a record of each conversation in a table that has a row for each turn.

A conversation's rows can lie anywhere in a file, so no chunk could be read without the rest. The
conversations are written to the spool as JSON Lines, each on the line of its first row, and are
then read like any other chats. Memory holds the ids, and the conversations that are under way.
"""

import json
import shlex
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from tokenmill.chat.messages import MARKS, REASONING, ROLES, holds_messages
from tokenmill.chat.shapes import TURN_ROLES
from tokenmill.chat.table_padding import remove_padding
from tokenmill.core.errors import DataError
from tokenmill.core.reporting import Remark
from tokenmill.core.wording import listing
from tokenmill.corpus.chunk_reading import bad_record, in_order
from tokenmill.recipe.groups import InputOptions
from tokenmill.sources.fields import as_label, field_names, leaves, require_field
from tokenmill.sources.inputs import InputFile
from tokenmill.sources.records import look_up
from tokenmill.sources.spooling import spool
from tokenmill.sources.survey import MAX_FIELDS
from tokenmill.sources.values import as_date, as_number, is_null, shown
from tokenmill.storage import join

SAMPLE_ROWS = 200

_GROUPS = ("conversation", "chat", "dialogue", "dialog", "session", "thread", "conv", "convo")
_USUAL_NAMES = {
    "conversation": [name + end for end in ("_id", "id", "") for name in _GROUPS] + ["id"],
    "role": ["role", "from", "speaker", "sender", "author"],
    "content": ["content", "message", "text", "value", "utterance", "body"],
    "turn": [
        *("turn", "turn_id", "turn_index", "turn_idx", "turn_number", "message_index"),
        *("position", "order", "seq", "step", "index", "timestamp", "created_at"),
    ],
}
# These describe one message, even where only one row of a conversation fills them.
_OF_A_MESSAGE = {*MARKS, *REASONING, "name", "tool_calls", "function_call", "tool_call_id"}
_OF_A_MESSAGE -= {"label"}
_UNORDERED = Remark(
    "The turns of {count} conversation{s} were taken as they come, since the column that should "
    "order them holds something other than numbers or dates."
)
_SAME_IDS = Remark(
    "In {count} case{s} a conversation's id comes again in another file. Its rows there were read "
    "as another conversation: to make one of them, put them in one file.",
    is_warning=True,
)


def turn_columns(sample: Sequence[Any], options: InputOptions) -> dict[str, str] | None:
    """Return the columns by their roles, if the records are turns; None if they are not."""
    given = {role: name for role, name in options.field.items() if role in TURN_ROLES}
    rows = [row for row in sample if isinstance(row, dict)][:SAMPLE_ROWS]
    if options.text_field or options.kind in ("text", "preference") or not rows:
        return None
    if not given and (options.field.keys() - {"label", "system", "tools"} or _holds_chats(rows[0])):
        return None
    for name in filter(None, given.values()):
        require_field(sample, name, "--field")
    present = field_names(rows)
    names = {name.strip().lower().replace(" ", "_"): name for name in present}
    usual = {r: [names[n] for n in _USUAL_NAMES[r] if n in names] for r in TURN_ROLES}
    groups = [name for name in usual["conversation"] if _repeats(rows, name)]
    usual["conversation"] = groups or [n for n in usual["conversation"] if n.lower() != "id"]
    # Rows that are sorted by turn can begin with a long run of one role.
    is_named = "role" in names and (
        any(name.lower() != "id" for name in groups)
        or bool(usual["conversation"] and _speakers(rows, names["role"]))
    )
    candidates = usual["role"] + present[:MAX_FIELDS]
    speaking = [name for name in candidates if _speakers(rows, name) >= {"user", "assistant"}]
    usual["role"] = speaking or usual["role"]
    # Texts by a "human" or a "model" are no turns, unless they are grouped or that is their role.
    is_role = {"role", "from", "speaker"}.intersection(map(str.lower, speaking))
    if not (given or is_named or (speaking and (groups or is_role))):
        return None
    found = {role: next(iter(usual[role]), "") for role in TURN_ROLES} | given
    looks = (
        f"The input looks like a table with a row for each turn (it has: {listing(present, 20)})"
    )
    as_text = f"To pack each row as a text, use --text-field {found['content'] or 'NAME'}."
    if "parent_id" in names and "conversation" not in given:
        raise DataError(
            f'{looks}, and "parent_id" says that its conversations can branch.',
            f"Write each thread as one record with a list of messages. {as_text}",
        )
    if missing := [role for role in ("conversation", "role", "content") if not found[role]]:
        free = [name for name in present if name not in found.values()]
        free.sort(key=lambda name: sum(len(str(look_up(row, name))) for row in rows))
        guesses = {role: free.pop(-(role == "content")) if free else "NAME" for role in missing}
        line = " ".join(f"--field {shlex.quote(f'{r}={name}')}" for r, name in guesses.items())
        raise DataError(
            f"{looks}, but it is not clear which field holds each turn's {listing(missing)}.",
            f"{as_text} For chats, say what the fields hold, as in: {line}",
        )
    if not _speakers(rows, found["role"]):
        speakers = listing(dict.fromkeys(shown(look_up(row, found["role"])) for row in rows), 4)
        raise DataError(
            f"{looks}, but it is not clear who is the assistant among {speakers}.",
            f"Call the speakers user and assistant. {as_text}",
        )
    return {role: name for role, name in found.items() if name}


def _holds_chats(row: Any) -> bool:
    return any(holds_messages(value) for _, value in leaves(row))


def _repeats(rows: Sequence[Any], name: str) -> bool:
    values = [as_label(value) for row in rows if not is_null(value := look_up(row, name))]
    return len(set(values)) < len(values)


def _speakers(rows: Sequence[Any], name: str) -> set[str]:
    """Return the roles that a column names, if it holds little else."""
    roles = [ROLES.get(str(look_up(row, name)).strip().lower()) for row in rows]
    return set(filter(None, roles)) if 2 * roles.count(None) < len(rows) else set()


@dataclass
class _Conversation:
    line: int
    rows: list[Any] = field(default_factory=list)
    missing: int = 0
    """How many of its rows are still to come."""


class TurnTable:
    """The files of one source."""

    def __init__(self, columns: dict[str, str], options: InputOptions, remarks: Counter[Remark]):
        self._columns, self._options, self._remarks = columns, options, remarks
        self._taken = 0
        """How many rows of the next file finish the last conversation of the one before."""

    def regrouped(self, files: Sequence[InputFile], folder: str) -> list[InputFile]:
        counts = [Counter(key for _, key, _ in self._rows(file)) for file in files]
        result, seen = [], set[str]()
        for number, file in enumerate(files):
            following = files[number + 1 : number + 2] if len(counts[number]) > 1 else []
            path = join(folder, f"conversations-{number}")
            lines = self._lines(file, counts[number], following, seen)
            copy = spool(lines, path, file.name)
            result.append(replace(copy, category=file.category, split=file.split, type="jsonl"))
        roles = listing(f"{role}={name}" for role, name in self._columns.items())
        self._remarks[Remark(f"Each row was read as a turn of a conversation ({roles}).")] = 1
        return result

    def _rows(self, file: InputFile, *, is_final: bool = False) -> Iterator[tuple[int, str, Any]]:
        """Yield each row with its line and its conversation. None stands for an unreadable row."""
        name, key, is_after_bad = self._columns["conversation"], "", False
        for records in in_order(file, self._options) if file.size else ():
            if is_final:
                self._remarks.update(records.remarks)
                self._remarks.update(remove_padding(records.values()) if records.has_schema else {})
            rows = zip(records.lines.tolist(), records.values(), strict=True)
            problems = {bad.line: bad[1:3] for bad in records.bad}
            for line, row in sorted([*rows, *((n, None) for n in problems)], key=lambda r: r[0]):
                if is_null(value := look_up(row, name)):
                    lack = (
                        f'the row has no "{name}", so its conversation is not known',
                        "Fill it in",
                    )
                    if self._options.on_error == "stop":
                        raise bad_record(f"{file.name}:{line}", *problems.get(line, lack))
                    # It may be a turn of the conversation before it or of the next: both are lost.
                    yield line, key, None
                    is_after_bad = True
                    continue
                # Exports turn the 7 of a column with gaps into 7.0.
                key = (as_label(value) or "").strip().removesuffix(".0")
                yield line, key, row
                if is_after_bad:
                    yield line, key, None
                is_after_bad = False

    def _lines(
        self, file: InputFile, counts: Counter[str], following: Sequence[InputFile], seen: set[str]
    ) -> Iterator[bytes]:
        rows, written = self._rows(file, is_final=True), 0
        for _ in range(self._taken):
            counts[next(rows)[1]] -= 1
        if again := len(seen.intersection(+counts)):
            self._remarks[_SAME_IDS] += again
        seen.update(counts)
        self._taken, left = 0, counts.total()
        waiting: deque[_Conversation] = deque()
        under_way: dict[str, _Conversation] = {}
        for line, key, row in rows:
            if key not in under_way:
                waiting.append(under_way.setdefault(key, _Conversation(line, missing=counts[key])))
            conversation = under_way[key]
            conversation.rows.append(row)
            conversation.missing -= 1
            if not (left := left - 1) and following and following[0].split == file.split:
                conversation.rows += self._continuation(key, following[0])
            if not conversation.missing:
                del under_way[key]
            while waiting and not waiting[0].missing:
                done = waiting.popleft()
                text = json.dumps(self._record(done.rows), default=str)
                yield b"\n" * (done.line - written - 1) + text.encode() + b"\n"
                written = done.line

    def _continuation(self, key: str, file: InputFile) -> Iterator[Any]:
        """A table that was cut into files of equal size is cut within conversations."""
        for _, own, row in self._rows(file):
            if own != key:
                return
            self._taken += 1
            yield row

    def _in_turn(self, rows: list[Any], turns: list[Any]) -> list[Any]:
        for read in (as_number, as_date):
            places: list[Any] = list(map(read, turns))
            if None not in places:
                return [rows[n] for n in sorted(range(len(rows)), key=places.__getitem__)]
        self._remarks[_UNORDERED] += 1
        return rows

    def _record(self, rows: list[Any]) -> dict[str, Any]:
        """What all rows agree on describes the conversation; the rest stays with its message."""
        columns = self._columns
        if None in rows:
            return {"messages": ["an unreadable row beside this conversation may be its turn"]}
        if "turn" in columns:
            rows = self._in_turn(rows, [look_up(row, columns["turn"]) for row in rows])
        own = {name.lower() for role, name in columns.items() if role != "conversation"}
        messages = [{r: look_up(row, columns[r]) for r in ("role", "content")} for row in rows]
        record: dict[str, Any] = {}
        for name in dict.fromkeys(name for row in rows for name in row if name.lower() not in own):
            cells = zip(messages, (row.get(name) for row in rows), strict=True)
            filled = [(message, value) for message, value in cells if not is_null(value)]
            if name.lower() in _OF_A_MESSAGE or any(value != filled[0][1] for _, value in filled):
                for message, value in filled:
                    message.setdefault(name.lower(), value)
            else:
                record[name] = filled[0][1] if filled else None
        return record | {"messages": messages}
