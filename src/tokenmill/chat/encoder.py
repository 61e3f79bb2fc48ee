"""Examples to documents with ids and masks: the one path of `pack` and `encode_chat`."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from tokenmill.chat.alignment import Aligner, Marked, Tokens
from tokenmill.chat.composer import Composer
from tokenmill.chat.conversation import Conversation, Example, Refusal, Rendered
from tokenmill.chat.encoded_chat import EncodedChat, Unfit, fitted, too_long
from tokenmill.chat.sandbox import OTHER_RECORD
from tokenmill.chat.template import ChatTemplate
from tokenmill.core.arrays import Ids
from tokenmill.core.errors import DataError
from tokenmill.recipe.settings import Settings
from tokenmill.tokenizer.verified import VerifiedEncoder

# With fewer, measuring the messages first would cost more than it could save.
MANY_ANSWERS = 8
TALLIES = (
    "templated",
    "joined",
    "special_text",
    "straddling_tokens",
    "dropped_reasoning",
    "unlike_inference",
    "supplied_stop",
    "truncated",
)


class _Draft(NamedTuple):
    """A document before it is encoded."""

    texts: list[Marked]
    """A chat's text; or each whole side, then the prompt."""
    bos: str
    """To go before the ids."""
    rendered: Rendered
    first_prompt: str
    label: bool | None
    counts: dict[str, int]


class ChatEncoder:
    def __init__(
        self, encoder: VerifiedEncoder, template: ChatTemplate, settings: Settings
    ) -> None:
        self.composer = Composer(encoder.tokenizer, template, settings)
        self._aligner = Aligner(encoder)
        self._encoder, self._tokenizer = encoder, encoder.tokenizer
        self._settings = settings
        self._is_chat = settings.input.kind == "chat"

    def encode(self, examples: Sequence[Example]) -> list[list[EncodedChat | Unfit] | Refusal]:
        """Return each example's documents, or why it has none."""
        try:
            drafts = list(map(self._drafts_or_refusal, examples))
            whole = [d for own in drafts if isinstance(own, list) for d in own]
            texts = [text for draft in whole if isinstance(draft, _Draft) for text in draft.texts]
            tokens = iter(self._aligner.align(texts) if texts else ())
        except DataError as error:
            if len(examples) == 1:
                return [Refusal(error.problem.rstrip("."))]
            return [self.encode([example])[0] for example in examples]
        finish, options = self._chat if self._is_chat else self._pair, self._settings.chat
        return [
            [d if isinstance(d, Unfit) else fitted(finish(d, tokens), options) for d in own]
            if isinstance(own, list)
            else own
            for own in drafts
        ]

    def _drafts_or_refusal(self, example: Example) -> list[_Draft | Unfit] | Refusal:
        side, train_on = example.sides[0], self._settings.chat.train_on
        if train_on == "last":
            side = side._replace(trained=side.trained[-1:])
        try:
            if example.label is not False:
                _require_answers(side)
            if not self._is_chat:
                return [self._pair_draft(example)]
            if train_on != "each":
                return [self._chat_draft(side, example)]
            limit, last = self._settings.chat.max_length, self._last_that_may_fit(side)
            return [
                self._chat_draft(side.through(position), example)
                if position <= last
                else too_long(f"over {limit:,}", self._settings.chat)
                for position in side.trained
            ]
        except Refusal as refusal:
            return refusal
        except UnicodeEncodeError as error:
            half = ord(error.object[error.start])
            return Refusal(f"the record holds U+{half:04X}, half of a surrogate pair")
        except RecursionError:
            return Refusal("the record is nested too deeply")

    def _last_that_may_fit(self, side: Conversation) -> int:
        """Find the message before which even the bare texts are over the limit."""
        limit = self._settings.chat.max_length
        if limit is None or len(side.trained) < MANY_ANSWERS or side.is_joined:
            return len(side.messages)
        # A template may drop reasoning and trim the edges. It must keep the rest.
        texts = [m["content"].rpartition("</think>")[2].strip() for m in side.messages[:limit]]
        "".join(texts).encode()  # Raises at half a surrogate pair.
        lengths = np.maximum(1, np.diff(self._encoder.encode(texts).offsets))
        return int(np.searchsorted(np.cumsum(lengths), limit))

    def _compose(self, side: Conversation) -> tuple[Rendered, str, dict[str, int]]:
        """Return the text, the BOS to put before it, and its tallies."""
        rendered = self.composer.compose(side)
        size, limit = len(rendered.text.encode()), self._settings.input.max_document_bytes
        if size > limit:
            raise Refusal(
                f"the conversation has {size:,} bytes, and the limit is {limit:,}",
                "Raise --max-document-bytes",
            )
        counts = {
            "text_bytes": size,
            "joined" if side.is_joined else "templated": 1,
            "special_text": int(bool(rendered.plain)),
            "dropped_reasoning": rendered.dropped_reasoning,
            "unlike_inference": rendered.unlike_inference,
            "supplied_stop": int(rendered.supplied_stop),
        }
        if self._settings.tokens.allow_special:
            rendered = rendered._replace(plain=())
        bos, wanted = self.composer.bos, self.composer.wants_bos(side)
        if wanted is not None and bos and rendered.text.startswith(bos):
            if wanted and self._is_chat:
                return rendered, "", counts
            rendered = _without_start(rendered, len(bos))
        return rendered, bos if wanted else "", counts

    def _chat_draft(self, side: Conversation, example: Example) -> _Draft:
        rendered, bos, counts = self._compose(side)
        text = rendered.text
        if self._settings.tokens.eos and not text.endswith(self.composer.eos):
            text += self.composer.eos
        places = [*chain.from_iterable(rendered.trained), *rendered.turn_starts]
        texts = [Marked(text, places, rendered.plain)]
        return _Draft(texts, bos, rendered, example.first_prompt, None, counts)

    def _pair_draft(self, example: Example) -> _Draft:
        """An unpaired answer is a pair with one side."""
        (chosen, bos, counts), *others = map(self._compose, example.sides)
        sides = [chosen]
        for rejected, _, more in others:
            sides.append(rejected)
            counts["text_bytes"] += more.pop("text_bytes")
            counts |= {name: max(counts[name], count) for name, count in more.items()}
        start = min(side.trained[0][0] for side in sides)
        prompt = chosen.text[:start]
        if not sides[-1].text.startswith(prompt):
            raise Refusal(
                "the template renders the prompt differently for the two answers",
                OTHER_RECORD,
            )
        texts = []
        for side in sides:
            text = side.text[: side.trained[-1][1]]
            # TRL adds EOS to an answer that ends in anything else.
            if self._settings.tokens.eos is not False and not text.endswith(self.composer.eos):
                text += self.composer.eos
            turns = [place for place in side.turn_starts if place <= start]
            texts.append(Marked(text, [start, *turns], side.plain))
        texts.append(Marked(prompt, (), [span for span in chosen.plain if span[0] < start]))
        return _Draft(texts, bos, chosen, example.first_prompt, example.label, counts)

    def _chat(self, draft: _Draft, tokens: Iterator[Tokens]) -> EncodedChat:
        ids, before, after = self._with_bos(next(tokens), draft.bos)
        edges = 2 * len(draft.rendered.trained)
        if self._settings.chat.train_on == "all":
            mask = np.ones(len(ids), np.bool_)
        else:
            mask = np.zeros(len(ids), np.bool_)
            for start, end in zip(before[:edges:2], after[1:edges:2], strict=True):
                mask[start:end] = True
            draft.counts["straddling_tokens"] = sum(map(int.__ne__, before[:edges], after))
        text, roles = draft.bos + draft.texts[0].text, draft.rendered.turn_roles
        turns = [0, *before[edges + 1 :]]
        return EncodedChat(ids, mask, text, turns, roles, draft.first_prompt, draft.counts)

    def _pair(self, draft: _Draft, tokens: Iterator[Tokens]) -> EncodedChat:
        *sides, prompt = (self._with_bos(t, draft.bos) for t in islice(tokens, len(draft.texts)))
        # As in TRL, the answers start where either side departs from the prompt alone.
        shared = min(_shared_length(prompt.ids, side.ids) for side in sides)
        chosen = sides[0]
        ids = np.concatenate([chosen.ids, *(side.ids[shared:] for side in sides[1:])])
        draft.counts["straddling_tokens"] = max(shared, *(s.after[0] for s in sides)) - shared
        *wholes, asked = (marked.text for marked in draft.texts)
        answers = [text[len(asked) :] for text in wholes]
        turns = [0, *(min(turn, shared) for turn in chosen.before[2:])]
        # Where transformers adds BOS to these texts, they must not have it already.
        spelled_bos = "" if self._tokenizer.automatic_tokens[0] else draft.bos
        return EncodedChat(
            ids,
            np.arange(len(ids)) >= shared,
            "".join([draft.bos, asked, *answers]),
            turns,
            draft.rendered.turn_roles[: len(turns)],
            draft.first_prompt,
            draft.counts,
            prompt_tokens=shared,
            chosen_tokens=len(chosen.ids) - shared if len(sides) == 2 else None,
            pair_texts=(spelled_bos + asked, *answers),
            label=draft.label,
        )

    def _with_bos(self, tokens: Tokens, bos: str) -> Tokens:
        if not bos:
            return tokens
        first = np.array([self._tokenizer.added_tokens[bos]], np.uint32)
        before, after = ([n + 1 for n in places] for places in (tokens.before, tokens.after))
        return Tokens(np.concatenate([first, tokens.ids]), before, after)


def _require_answers(side: Conversation) -> None:
    """An empty answer would teach the model to stop at once."""
    for position in side.trained:
        message = side.messages[position]
        if (not (text := message["content"]) or text.isspace()) and "tool_calls" not in message:
            if len(side.trained) == 1:
                raise Refusal("the record has no answer: what the assistant says is empty")
            if not side.is_joined:
                remedy = 'Fill it in, or give it "weight": 0'
                raise Refusal(f"message {position + 1} is an empty answer", remedy)


def _without_start(rendered: Rendered, size: int) -> Rendered:
    return rendered._replace(
        text=rendered.text[size:],
        trained=[(start - size, end - size) for start, end in rendered.trained],
        turn_starts=[max(0, start - size) for start in rendered.turn_starts],
        plain=[(max(0, start - size), end - size) for start, end in rendered.plain],
    )


def _shared_length(ids: Ids, others: Ids) -> int:
    size = min(len(ids), len(others))
    differences = np.flatnonzero(ids[:size] != others[:size])
    return int(differences[0]) if len(differences) else size
