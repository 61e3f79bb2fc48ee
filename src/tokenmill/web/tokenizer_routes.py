"""The routes that inspect and compare tokenizers."""

import os
from collections.abc import Hashable, Mapping
from dataclasses import asdict
from functools import partial
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, Field

from tokenmill.core.errors import TokenmillError, UsageError
from tokenmill.inspector import Translator, flores
from tokenmill.inspector.comparison import Comparison
from tokenmill.inspector.fragmented_words import DEFAULT_THRESHOLD
from tokenmill.inspector.metrics import DEFAULT_WINDOW
from tokenmill.inspector.parallel_text import ParallelText
from tokenmill.steps.quality.rules import TABLE
from tokenmill.steps.spelling.profiles import PROFILES
from tokenmill.tokenizer import Tokenizer
from tokenmill.web import worker_calls
from tokenmill.web.catalog import Catalog, last_part
from tokenmill.web.jobs import Jobs, StillWorking
from tokenmill.web.replies import Forbidden, TooLarge, failures_json, problem_of, reply
from tokenmill.web.site import LIMITS, Site
from tokenmill.web.tokenizer_catalog import Chosen, TokenizerCatalog

# More than this, over all its tokenizers, would keep the GIL from other requests for too long.
INLINE_CHARACTERS = 60_000
_RULE_SETS = {own.rule_set: [r.key for r in TABLE if r.rule_set == own.rule_set] for own in TABLE}


class _Text(BaseModel, extra="forbid"):
    text: str


class _Tokenizers(BaseModel, extra="forbid"):
    tokenizers: list[str]
    distinct: bool = False


class _Decode(_Text, _Tokenizers):
    special: bool = True


class _Inspect(_Text, _Tokenizers):
    english: str | None = None
    language: Annotated[str | None, Field(max_length=40)] = None
    normalize: Annotated[str | None, Field(max_length=40)] = None
    window: int = DEFAULT_WINDOW
    threshold: int = DEFAULT_THRESHOLD
    special: bool = False
    allow_special: bool = False


class _Message(BaseModel, extra="forbid"):
    role: Annotated[str, Field(max_length=40)]
    content: str


class _Chat(_Tokenizers):
    messages: Annotated[list[_Message], Field(max_length=LIMITS.chat_messages)]
    train_on: Literal["assistant", "last", "all"] = "assistant"
    allow_special: bool = False


class TokenizerRoutes:
    def __init__(
        self, site: Site, catalog: Catalog, tokenizers: TokenizerCatalog, jobs: Jobs
    ) -> None:
        self._site, self._catalog, self._tokenizers, self._jobs = site, catalog, tokenizers, jobs
        self._translator = Translator(endpoint=site.translate_endpoint, model=site.translate_model)

        if site.parallel != flores.NAME:
            # A mistake in this path, too, should stop the command.
            ParallelText(os.path.expanduser(site.parallel))

    def router(self) -> APIRouter:
        router = APIRouter(prefix="/api")
        for name in ("site", "tokenizers", "pieces", "compare"):
            router.get(f"/{name}")(getattr(self, name))
        for name in ("inspect", "decode", "chat", "translate"):
            router.post(f"/{name}")(getattr(self, name))
        return router

    def site(self) -> Response:
        site, translator = self._site, self._translator
        translation: dict[str, Any] = {"state": "off"}
        if site.is_private:
            translation = {"endpoint": translator.endpoint, "key": translator.key_variable}
            translation["state"] = "ready" if translator.is_ready else "no key"
        parallel = {
            "title": self._parallel_title(),
            "is_flores": site.parallel == flores.NAME,
            "cached": self._has_parallel_text(),
        }
        return reply(
            {"title": site.title, "description": site.description, "limits": LIMITS}
            | {"translation": translation, "profiles": list(PROFILES), "rule_sets": _RULE_SETS}
            | {"parallel": parallel if parallel["cached"] or site.downloads else None}
        )

    def tokenizers(self) -> Response:
        return reply({"tokenizers": self._tokenizers.offered()})

    def pieces(
        self, tokenizer: str, id: Annotated[list[int], Query(min_length=1, max_length=100)]
    ) -> Response:
        [loaded] = self._all_ready([tokenizer]).ready.values()
        ids = np.array([each for each in id if 0 <= each < loaded.vocab_size], np.int64)
        return reply(worker_calls.vocabulary_json(tokenizer, loaded, ids))

    def inspect(self, request: _Inspect) -> Response:
        size = _limited("The text", len(request.text), LIMITS.text_characters)
        size += _limited("The English text", len(request.english or ""), LIMITS.text_characters)
        return self._examine(worker_calls.inspect, request, size)

    def decode(self, request: _Decode) -> Response:
        size = _limited("The text", len(request.text), LIMITS.text_characters)
        return self._examine(worker_calls.decode, request, size)

    def chat(self, request: _Chat) -> Response:
        size = sum(len(message.content) for message in request.messages)
        _limited("The conversation", size, LIMITS.chat_characters)
        return self._examine(worker_calls.chat, request, size)

    def translate(self, request: _Text) -> Response:
        if not self._site.is_private:
            raise Forbidden(
                "Translation is off, because this server can be reached from other machines.",
                "Paste the English text instead.",
            )
        return reply(asdict(self._translator.translate(request.text)))

    def compare(
        self,
        tokenizer: Annotated[list[str], Query()],
        dataset: str | None = None,
        language: Annotated[tuple[str, ...], Query(max_length=256)] = (),
        format: Literal["json", "csv"] = "json",
        distinct: bool = False,
        order: Annotated[str, Query(max_length=10_000, pattern=r"^([0-9]{1,5}( |$))*$")] = "",
    ) -> Response:
        ready, _, failures, repeats = self._all_ready(tokenizer, distinct=distinct)

        def run(corpus: Any, key: Hashable) -> Comparison:
            work = partial(worker_calls.compare, ready, corpus, language)
            return self._jobs.comparisons.result((_identity(ready), key), work)

        if dataset is None:
            if not self._site.downloads and not self._has_parallel_text():
                raise Forbidden("This server has no parallel text.", "Start it with --parallel.")
            found = run(self._site.parallel, language)
        elif language:
            raise UsageError("Languages are chosen from parallel text.", "Leave out the dataset.")
        else:
            with self._catalog[dataset].reading() as snapshot:
                found = run((snapshot.location, snapshot.version), snapshot[:2])
        if format == "csv":
            saved = {"Content-Disposition": 'attachment; filename="comparison.csv"'}
            csv = found.to_csv(list(map(int, order.split())))
            return Response(csv, media_type="text/csv", headers=saved)
        corpus = dataset or self._parallel_title()
        failed = failures_json([*failures, *found.failures])
        return reply(found.to_json() | {"corpus": corpus, "failures": failed, "repeats": repeats})

    def _examine(self, task: worker_calls.Examination, request: _Tokenizers, size: int) -> Response:
        is_chat = isinstance(request, _Chat)
        ready, loading, failures, repeats = self._tokenizers.choose(
            request.tokenizers, distinct=request.distinct, for_chats=is_chat
        )
        # An error is the request's own only where no other tokenizer could have had a result.
        may_all_fail = is_chat or len(request.tokenizers) > 1 or not ready
        options = request.model_dump(exclude=set(_Tokenizers.model_fields))
        work = partial(worker_calls.examine, task, ready, options, may_all_fail=may_all_fail)
        if size * len(ready) <= INLINE_CHARACTERS:
            found = work()
        else:
            found = self._jobs.texts.result((task, _identity(ready), repr(request)), work)
        failed = failures_json(failures) + found["failures"]
        results = msgspec.Raw(found["results"])
        return reply(
            found | {"results": results, "loading": loading, "failures": failed, "repeats": repeats}
        )

    def _all_ready(self, names: list[str], *, distinct: bool = False) -> Chosen:
        chosen = self._tokenizers.choose(names, distinct=distinct)
        if chosen.loading:
            raise StillWorking
        if not chosen.ready:
            raise TokenmillError(**problem_of(chosen.failures[0].cause))
        return chosen

    def _parallel_title(self) -> str:
        parallel = self._site.parallel
        return flores.TITLE if parallel == flores.NAME else last_part(parallel)

    def _has_parallel_text(self) -> bool:
        return self._site.parallel != flores.NAME or flores.cached_folder().is_dir()


def _identity(tokenizers: Mapping[str, Tokenizer]) -> Hashable:
    """A rebuilt dataset can offer another tokenizer under the same name."""
    return tuple((name, *each.hashes.values()) for name, each in tokenizers.items())


def _limited(what: str, size: int, limit: int) -> int:
    if size > limit:
        raise TooLarge(
            f"{what} has {size:,} characters, and the limit here is {limit:,}.",
            "Use an excerpt, or the command line.",
        )
    return size
