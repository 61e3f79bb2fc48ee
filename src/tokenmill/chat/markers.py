"""Learn from probe conversations how a template opens and closes the assistant's turns.

What is trained is what the model must generate: everything after the generation prompt, up to
and including the token that stops it.
"""

import re
from collections.abc import Collection
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from tokenmill.chat import dialect as probes
from tokenmill.chat.conversation import Message, Refusal
from tokenmill.chat.dialect import CHAT, TOOL_CHAT, TOOLS, Dialect
from tokenmill.chat.sandbox import OTHER_TEMPLATE

_LOOKS_LIKE_A_MARKER = r"<[^<>\s]{1,60}>|\[/?[A-Z_]{2,40}\]"


class Opening(NamedTuple):
    """The generation prompt, in two parts."""

    opener: str
    """What comes before every answer, such as `<|im_start|>assistant\\n`."""
    prefill: str
    """The rest, such as `<think>\\n`, which not every rendered answer begins with."""
    in_history: str
    """What stands in the prefill's place in earlier turns, such as a lone `</think>`."""


class Stops(NamedTuple):
    middle: str | None
    final: str
    is_supplied: bool
    """The template ends a turn only by starting the next, so a final turn needs `final` added."""


class Markers:
    def __init__(
        self, dialect: Dialect, added_tokens: Collection[str], eos_tokens: Collection[str]
    ) -> None:
        self._dialect = dialect
        self._eos_tokens = eos_tokens
        used = [t for t in added_tokens if t.strip() and t in dialect.compiled.source]
        known = map(re.escape, sorted({*used, *eos_tokens}, key=len, reverse=True))
        self._marker = re.compile("|".join([*known, _LOOKS_LIKE_A_MARKER]))
        self._atom = re.compile(rf"{self._marker.pattern}|\w+|.", re.DOTALL)
        self._user_tail = self._after(probes.QUESTION, CHAT[:1])
        self._after_user = self._learn_after_user()
        self.stops = self._learn_stops()
        closers = [*self._marker.findall(self._user_tail)[:1], self.stops.middle]
        self.closers = [] if self.stops.is_supplied else list(filter(None, closers))
        """What may end a turn of any role."""

    def opening(self, previous_role: str | None) -> Opening:
        if previous_role == "user":
            return self._after_user
        if previous_role == "tool":
            return self._after_tool
        opener = self._after_user.opener
        header = opener[len(self.shared_start(opener, self._user_tail.lstrip())) :]
        if not header.strip():
            raise Refusal("the template cannot open an answer that follows no user or tool")
        return self._after_user._replace(opener=header.lstrip())

    def shared_start(self, first: str, *others: str) -> str:
        """Return the common prefix, never ending inside a marker or a word."""
        end = 0
        for atoms in zip(*map(self._atom.findall, (first, *others)), strict=False):
            if len(set(atoms)) > 1:
                break
            end += len(atoms[0])
        return first[:end]

    @cached_property
    def call_stops(self) -> Stops:
        middle = self._after(probes.ARGUMENT, TOOL_CHAT, until=probes.RESULT)
        final = self._after(probes.ARGUMENT, TOOL_CHAT[:2])
        if self.stops.is_supplied:
            following = self._marker.findall(middle[len(self.shared_start(middle, final)) :])
            if following:
                return Stops(following[0], following[0], is_supplied=True)
        elif in_final := self._marker.findall(final):
            usual = [s for s in (self.stops.final, self.stops.middle) if s and s in in_final]
            stop = (usual or in_final[-1:])[0]
            in_middle = (s for s in (self.stops.middle, stop) if s and s in middle)
            return Stops(next(in_middle, None), stop, is_supplied=False)
        raise Refusal("the template ends a tool call with no stop token", OTHER_TEMPLATE)

    def _learn_after_user(self) -> Opening:
        prompt = self._after(probes.QUESTION, CHAT[:1], prompt=True)
        final = self._after(probes.QUESTION, CHAT[:2], until=probes.ANSWER)
        history = final
        with suppress(Refusal):
            history = self._after(probes.QUESTION, CHAT, until=probes.ANSWER)
        opening = self._opening(probes.QUESTION, CHAT[:1], prompt, history, final)
        header = final[len(self.shared_start(final, prompt)) :]
        if prompt == self._user_tail and re.search(r"(?i)assistant|model|bot|response", header):
            raise Refusal(
                "the template has no generation prompt, so it does not say where an answer starts",
                "Make it honour add_generation_prompt, or use another --template",
            )
        return opening

    @cached_property
    def _after_tool(self) -> Opening:
        prompt = self._after(probes.RESULT, TOOL_CHAT[:3], prompt=True)
        final = self._after(probes.RESULT, TOOL_CHAT, until=probes.LAST_ANSWER)
        history = self._after(probes.RESULT, TOOL_CHAT + CHAT[:2], until=probes.LAST_ANSWER)
        return self._opening(probes.RESULT, TOOL_CHAT[:3], prompt, history, final)

    def _opening(
        self, word: str, before: list[Message], prompt: str, history: str, final: str
    ) -> Opening:
        """Find what every kind of answer begins with, after messages that end in `word`."""
        leads, thinking = [final], CHAT[1] | {"reasoning_content": probes.THOUGHT}
        for answer, first_word in ((thinking, probes.THOUGHT), (TOOL_CHAT[1], probes.ARGUMENT)):
            with suppress(Refusal):
                leads.append(self._after(word, [*before, answer], until=first_word))
        opener = self.shared_start(prompt, history, *leads)
        if not opener.strip():
            raise Refusal(
                "the template puts nothing before an answer to find it by", OTHER_TEMPLATE
            )
        return Opening(opener.lstrip(), prompt[len(opener) :], history[len(opener) :])

    def _learn_stops(self) -> Stops:
        final = self._after(probes.ANSWER, CHAT[:2])
        middle = final
        with suppress(Refusal):
            middle = self._after(probes.ANSWER, CHAT, until=probes.FOLLOW_UP)
        in_middle, in_final = self._marker.findall(middle), self._marker.findall(final)
        if not in_final:
            if not in_middle or not middle.lstrip().startswith(in_middle[0]):
                raise Refusal("the template ends an answer with no stop token", OTHER_TEMPLATE)
            return Stops(in_middle[0], in_middle[0], is_supplied=True)
        shared = self._marker.findall(self.shared_start(middle, final))
        opener = self._after_user.opener
        if opener in final:
            # It appends the generation prompt unasked. A turn ends as the user's does.
            closer = self._marker.findall(opener)[:1]
            shared = [marker for marker in shared if marker in closer] or shared[:1]
        stop = self._first_eos(shared) or next(iter(shared[-1:] or in_middle), None)
        last = self._first_eos(in_final) or (shared or in_final)[-1]
        return Stops(stop, last, is_supplied=False)

    def _first_eos(self, markers: list[str]) -> str | None:
        return next((marker for marker in markers if marker in self._eos_tokens), None)

    def _after(
        self, word: str, messages: list[Message], *, until: str = "", prompt: bool = False
    ) -> str:
        """Render a probe, and return what follows one of its words."""
        has_calls = any("tool_calls" in message for message in messages)
        text = self._dialect.render(messages, TOOLS if has_calls else None, prompt=prompt)
        _, found, rest = text.partition(word)
        if not found or until not in rest:
            lost = "tool calls or their results" if has_calls else "messages"
            raise Refusal(f"the template leaves out {lost}", OTHER_TEMPLATE)
        return rest.partition(until)[0] if until else rest
