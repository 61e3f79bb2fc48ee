"""The routes under /api/datasets."""

from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Path, Query, Response

from tokenmill.core.errors import TokenmillError
from tokenmill.dataset.stored import StoredDataset
from tokenmill.query.browsing import PagedDocuments, SampleList, SplitList
from tokenmill.query.categories import contents_of
from tokenmill.query.excerpts import Excerpt
from tokenmill.query.named_documents import split_or_default
from tokenmill.query.sample_file import SPLIT, SampleFile
from tokenmill.query.statistics import statistics as count_statistics
from tokenmill.query.watching import RawInput, Snapshot
from tokenmill.recipe.command_line import changed_options, command_for
from tokenmill.recipe.option import flag
from tokenmill.recipe.settings import OPTIONS
from tokenmill.web import worker_calls
from tokenmill.web.catalog import Catalog, last_part
from tokenmill.web.jobs import Jobs
from tokenmill.web.replies import problem_of, reply, section_json
from tokenmill.web.site import LIMITS
from tokenmill.web.tokenizer_catalog import tokenizer_name

LISTED = 100
"""Of inputs, categories and sources, in an overview."""
PARTS = ("statistics", "categories", "documents", "search", "check")

Place = Annotated[int, Query(ge=0, le=1 << 53)]
Page = Annotated[int, Query(ge=1, le=1 << 53)]
PageSize = Annotated[int, Query(ge=1, le=LIMITS.page_size)]


class DatasetRoutes:
    def __init__(self, catalog: Catalog, jobs: Jobs) -> None:
        self._catalog, self._jobs = catalog, jobs

    def router(self) -> APIRouter:
        router = APIRouter(prefix="/api/datasets")
        router.get("")(self.datasets)
        router.get("/{name}")(self.dataset)
        router.get("/{name}/documents/{index}")(self.document)
        for part in PARTS:
            router.get(f"/{{name}}/{part}")(getattr(self, part))
        return router

    def datasets(self) -> Response:
        cards = []
        for served in self._catalog:
            try:
                cards.append(_card(served.current()))
            except (TokenmillError, OSError) as error:
                cards.append({"name": served.name, "error": problem_of(error)})
        return reply({"datasets": cards})

    def dataset(self, name: str) -> Response:
        with self._catalog[name].reading() as snapshot:
            data = snapshot.data
            return reply(
                _card(snapshot) | (_making(data) if isinstance(data, StoredDataset) else {})
            )

    def statistics(self, name: str, split: str | None = None) -> Response:
        with self._catalog[name].reading() as snapshot:
            work = partial(count_statistics, snapshot.stored, split=split)
            found = self._jobs.counts.result(snapshot.key("statistics", split), work)
            lists = {key: getattr(found, key) for key in ("categories", "sources")}
            sizes = {f"{key}_count": len(shares) for key, shares in lists.items()}
            return reply(vars(found) | sizes | {key: each[:LISTED] for key, each in lists.items()})

    def categories(self, name: str, split: str | None = None) -> Response:
        with self._catalog[name].reading() as snapshot:
            listed = self._list(snapshot, split)
            found: dict[str, Any] = {"bad_lines": 0, "first_bad_line": None}
            if isinstance(listed, SampleList):
                found = {key: getattr(listed.scanned, key) for key in found}
            contents = listed.contents
            rows = [
                {"name": each, "documents": contents.size(each)} for each in contents.categories
            ]
            found |= {"documents": contents.size(None), "too_many": contents.has_too_many}
            return reply(found | {"categories": rows})

    def documents(
        self,
        name: str,
        split: str | None = None,
        category: str | None = None,
        page: Page = 1,
        size: PageSize = 20,
        version: str | None = None,
    ) -> Response:
        limit = min(LIMITS.preview_tokens, LIMITS.page_tokens // size)
        with self._catalog[name].reading(version) as snapshot:
            listed = self._list(snapshot, split)
            paging, first = paging_of(listed.size(category), page, size)
            found = listed.page(category, first, size, limit=limit)
            return reply(paging | {"documents": list(map(_excerpt_json, found))})

    def document(
        self,
        name: str,
        index: Annotated[int, Path(ge=0, le=1 << 53)],
        split: str | None = None,
        category: str | None = None,
        start: Place = 0,
        limit: Annotated[int, Query(ge=1, le=LIMITS.document_tokens)] = 20_000,
        version: str | None = None,
    ) -> Response:
        with self._catalog[name].reading(version) as snapshot:
            listed = self._list(snapshot, split)
            found = listed.document(index, start=start, limit=limit)
            return reply(_excerpt_json(found) | listed.neighbours(index, category)._asdict())

    def search(
        self,
        name: str,
        text: Annotated[str, Query(min_length=1, max_length=LIMITS.search_characters)],
        split: str | None = None,
    ) -> Response:
        with self._catalog[name].reading() as snapshot:
            _ = snapshot.browsable
            work = partial(worker_calls.search, snapshot.location, snapshot.version, text, split)
            return reply(self._jobs.searches.result(snapshot.key(text, split), work))

    def check(self, name: str, after: str | None = None) -> Response:
        with self._catalog[name].reading() as snapshot:
            _ = snapshot.stored
            checks, work = self._jobs.checks, partial(worker_calls.check, snapshot.location)
            key = snapshot.key(snapshot.location.files_version())
            if (found := checks.result(key, work))["checked_at"] == after:
                checks.forget(key)
                found = checks.result(key, work)
            return reply(found)

    def _list(self, snapshot: Snapshot, split: str | None) -> PagedDocuments:
        if isinstance(data := snapshot.browsable, SampleFile):
            return SampleList(data, self._jobs.scans.result(snapshot.key(), data.scan))
        chosen = split_or_default(data, split)
        key, work = snapshot.key("contents", chosen.name), partial(contents_of, chosen)
        return SplitList(chosen, data.tokenizer, partial(self._jobs.counts.result, key, work))


def _excerpt_json(excerpt: Excerpt) -> dict[str, Any]:
    return vars(excerpt) | {"sections": list(map(section_json, excerpt.sections))}


def paging_of(total: int, page: int, size: int) -> tuple[dict[str, Any], int]:
    """Describe a page, and give the rank of its first item. One past the end is the last."""
    pages = max(1, -(-total // size))
    page = min(page, pages)
    return {"page": page, "pages": pages, "size": size, "total": total}, (page - 1) * size


def _card(snapshot: Snapshot) -> dict[str, Any]:
    data, card = snapshot.data, {"name": snapshot.name, "version": snapshot.version}
    if isinstance(data, SampleFile):
        return card | {"kind": "sample", "bytes": data.size, "splits": [{"name": SPLIT}]}
    if isinstance(data, RawInput):
        return card | {"kind": "input", "bytes": data.size, "files": data.files, "splits": []}
    manifest = data.manifest
    figures = ("documents", "tokens", "trained_tokens", "rows", "lengths")
    splits = [
        {"name": name, "shards": len(split.shards)} | {key: getattr(split, key) for key in figures}
        for name, split in manifest.splits.items()
    ]
    facts = ("description", "kind", "format", "dtype", "documents", "tokens", "dropped")
    label = manifest.tokenizer.name
    return (
        card
        | {key: getattr(manifest, key) for key in facts}
        | {"bytes": sum(file.size for file in manifest.files.values()), "splits": splits}
        | {"tokenizer": tokenizer_name(snapshot), "tokenizer_label": label and last_part(label)}
        | {"holds_tokens": not manifest.text_field}
    )


def _making(data: StoredDataset) -> dict[str, Any]:
    """How a dataset was made, without the lists that grow with it."""
    manifest = data.manifest
    facts = ("tokenmill", "records", "engine", "template", "counts", "warnings", "notes")
    # What was asked for stays in the manifest of a copy, which that command does not make.
    is_built = not (data.is_foreign or manifest.converted_from or manifest.part_of)
    return {key: getattr(manifest, key) for key in (*facts, "converted_from", "reports")} | {
        "options": {
            flag(name): value
            for name, value in changed_options(manifest.settings).items()
            if name in OPTIONS
        },
        "command": command_for(manifest) if is_built else None,
        "has_funnel": bool(manifest.funnel),
        "sources": manifest.sources[:LISTED],
        "is_cut": any(map(manifest.settings.get, ("split_lines", "chunk_chars"))),
        "vocabulary": manifest.tokenizer,
        "inputs": [{"name": each.name, "bytes": each.size} for each in manifest.inputs[:LISTED]],
        "inputs_count": len(manifest.inputs),
        "is_foreign": data.is_foreign,
        "inferred": data.inferred or manifest.inferred,
    }
