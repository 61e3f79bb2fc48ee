"""Calls into the library that a worker process can make. Each returns what the page is sent."""

from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, TypeAlias

import msgspec

import tokenmill.inspector as inspector
from tokenmill.chat.encode_one import encode_chat
from tokenmill.checks import check as check_dataset
from tokenmill.core.arrays import Ids
from tokenmill.dataset.stored import StoredDataset
from tokenmill.inspector.comparison import Comparison
from tokenmill.inspector.inspection import TokenSpans
from tokenmill.inspector.several_tokenizers import Candidates
from tokenmill.inspector.text_language import language_name
from tokenmill.inspector.token_facts import describe_pieces
from tokenmill.parallel.process import usable_cores
from tokenmill.query.browsing import search_typed
from tokenmill.query.excerpts import sections_of
from tokenmill.query.sample_file import SampleFile
from tokenmill.query.watching import Data, Location, RawInput
from tokenmill.tokenizer import Tokenizer
from tokenmill.web.replies import Quiet, failures_json, section_json, spans_json
from tokenmill.web.site import LIMITS

CONTEXT_CHARACTERS = 120

Examination: TypeAlias = Callable[..., dict[str, Any]]
"""`inspect`, `decode` or `chat`."""

# In a worker: the version of each dataset that it has open, with its tokenizer parsed.
_opened: dict[str, tuple[str, Data]] = {}


def search(location: Location, version: str, text: str, split: str | None) -> bytes:
    data = _open(location, version)
    assert not isinstance(data, RawInput)
    found = search_typed(
        data,
        text,
        split=split,
        workers=_workers(),
        limit=LIMITS.search_hits,
        context=CONTEXT_CHARACTERS,
        timeout=LIMITS.search_seconds,
    )
    return msgspec.json.encode(found)


def check(location: Location) -> dict[str, Any]:
    began = datetime.now(UTC).isoformat()
    # Opened afresh, since a file that is held open can still be read after it is deleted.
    data = location.open()
    assert isinstance(data, StoredDataset)
    report = check_dataset(data, workers=_workers(), reporter=Quiet())
    return report.to_json() | {"checked_at": began}


def compare(
    tokenizers: Mapping[str, Tokenizer],
    corpus: tuple[Location, str] | str,
    languages: Sequence[str],
) -> Comparison:
    """Compare on a dataset or on parallel text."""
    options: dict[str, Any] = {"parallel": corpus, "languages": languages}
    if not isinstance(corpus, str):
        data = _open(*corpus)
        options = {"inputs": data, "sample": LIMITS.compare_bytes}
        if not isinstance(data, StoredDataset):
            field = "text" if isinstance(data, SampleFile) else None
            options |= {"inputs": corpus[0].path, "text_field": field, "on_error": "skip"}
    return inspector.compare(tokenizer=tokenizers, reporter=Quiet(), **options)


def try_recipe(path: str, version: str, asked: Mapping[str, Any]) -> bytes:
    from tokenmill.build.recipe_trial import try_recipe

    return msgspec.json.encode(try_recipe(path, version, LIMITS.recipe_records, **asked))


def examine(
    task: Examination,
    tokenizers: Mapping[str, Tokenizer],
    options: Mapping[str, Any],
    *,
    may_all_fail: bool,
) -> dict[str, Any]:
    """The bulk of the result is encoded here, so that for a long text a worker does that too."""
    candidates = Candidates(tokenizers, Quiet(), may_all_fail=may_all_fail)
    found = task(candidates, **options)
    results = msgspec.json.encode(found["results"])
    return found | {"results": results, "failures": failures_json(candidates.failures)}


def inspect(candidates: Candidates, text: str, **options: Any) -> dict[str, Any]:
    found = inspector.inspect(text, candidates, **options)
    results = [
        _tokens_json(result)
        | {
            "metrics": result.metrics,
            "lossless": result.lossless,
            "fragmented_words": result.fragmented_words,
            "round_trip": {
                "exact": result.round_trip.exact,
                "changes": [change.to_json() for change in result.round_trip.changes],
            },
            "english": result.english,
        }
        for result in found.results
    ]
    language = {"language": found.language, "language_name": language_name(found.language.code)}
    return {"results": results} | language | found.verdict.to_json()


def decode(candidates: Candidates, text: str, *, special: bool) -> dict[str, Any]:
    found = inspector.inspect_ids(text, candidates, special=special)
    return {"results": [_tokens_json(result) | {"text": result.text} for result in found.results]}


def chat(candidates: Candidates, messages: list[dict[str, str]], **options: Any) -> dict[str, Any]:
    def result(name: str, tokenizer: Tokenizer) -> dict[str, Any]:
        chat = encode_chat(messages, tokenizer=tokenizer, **options)
        roles = list(zip(chat.turn_starts, chat.turn_roles, strict=False))
        return vocabulary_json(name, tokenizer, chat.ids) | {
            "template": "own" if tokenizer.config.chat_templates() else "plain",
            "tokens": len(chat.ids),
            "trained": int(chat.mask.sum()),
            "sections": list(map(section_json, sections_of(tokenizer, chat.ids, chat.mask, roles))),
        }

    return {"results": list(candidates.each(result).values())}


def vocabulary_json(name: str, tokenizer: Tokenizer, ids: Ids) -> dict[str, Any]:
    return {
        "tokenizer": name,
        "family": tokenizer.family,
        "vocab_size": tokenizer.vocab_size,
        "warnings": tokenizer.warnings,
        "score_meaning": tokenizer.scores.meaning,
        "pieces": [piece.to_json() for piece in describe_pieces(tokenizer, ids)],
    }


def _tokens_json(result: TokenSpans) -> dict[str, Any]:
    spans = {"spans": spans_json(result.spans)}
    return vocabulary_json(result.name, result.tokenizer, result.spans.ids) | spans


def _open(location: Location, version: str) -> Data:
    if location.path not in _opened or _opened[location.path][0] != version:
        _opened[location.path] = version, location.open()
    return _opened[location.path][1]


def _workers() -> int:
    return max(1, usable_cores() // 2)
