"""The routes that show how a dataset was cleaned, and try a recipe on an input."""

from functools import partial
from itertools import islice
from typing import Annotated, Any

from fastapi import APIRouter, Response
from pydantic import BaseModel, Field

from tokenmill.dataset.document import Source
from tokenmill.query import cleaning
from tokenmill.query.browsing import find_stored
from tokenmill.query.watching import Snapshot
from tokenmill.web import worker_calls
from tokenmill.web.catalog import Catalog
from tokenmill.web.dataset_routes import Page, PageSize, Place, paging_of
from tokenmill.web.jobs import Jobs
from tokenmill.web.replies import reply

Name = Annotated[str | None, Field(max_length=200)]


class _Recipe(BaseModel, extra="forbid"):
    options: dict[str, Any] = {}
    signal: Name = None
    step: Name = None


class CleaningRoutes:
    def __init__(self, catalog: Catalog, jobs: Jobs) -> None:
        self._catalog, self._jobs = catalog, jobs

    def router(self) -> APIRouter:
        router = APIRouter(prefix="/api/datasets/{name}")
        for part in ("funnel", "signal", "dropped", "beside", "stored"):
            router.get(f"/{part}")(getattr(self, part))
        router.post("/recipe")(self.recipe)
        return router

    def funnel(self, name: str) -> Response:
        with self._catalog[name].reading() as snapshot:
            return reply({"funnel": self._funnel(snapshot)})

    def signal(self, name: str, signal: str) -> Response:
        with self._catalog[name].reading() as snapshot:
            work = partial(cleaning.signal_spread, snapshot.stored, signal)
            return reply(self._jobs.lookups.result(snapshot.key("signal", signal), work))

    def dropped(
        self,
        name: str,
        reason: str | None = None,
        step: str | None = None,
        page: Page = 1,
        size: PageSize = 20,
    ) -> Response:
        with self._catalog[name].reading() as snapshot:
            data = snapshot.stored
            counts, wanted = data.manifest.dropped, reason
            if step is not None:
                counts = {row["step"]: row["dropped"] for row in self._funnel(snapshot)}
                wanted = step
            total = sum(counts.values()) if wanted is None else counts.get(wanted, 0)
            paging, first = paging_of(total, page, size)
            records = islice(cleaning.dropped_by(data, reason, step, first), min(size, total))
            return reply(paging | {"records": list(records)})

    def beside(
        self, name: str, rank: Place, reason: str | None = None, step: str | None = None
    ) -> Response:
        with self._catalog[name].reading() as snapshot:
            work = partial(cleaning.side_by_side, snapshot.stored, reason, step, rank)
            return reply(self._jobs.lookups.result(snapshot.key(reason, step, rank), work))

    def stored(self, name: str, file: str, line: Place, piece: Place = 0) -> Response:
        with self._catalog[name].reading() as snapshot:
            work = partial(find_stored, snapshot.stored, source := Source(file, line, piece))
            split, index = self._jobs.lookups.result(snapshot.key(source), work)
            return reply({"split": split, "index": index})

    def recipe(self, name: str, request: _Recipe) -> Response:
        with self._catalog[name].reading() as snapshot:
            path, asked = snapshot.location.path, dict(request)
            work = partial(worker_calls.try_recipe, path, snapshot.version, asked)
            return reply(self._jobs.recipes.result(snapshot.key(repr(request)), work))

    def _funnel(self, snapshot: Snapshot) -> list[dict[str, Any]]:
        work = partial(cleaning.funnel, snapshot.stored)
        return self._jobs.counts.result(snapshot.key("funnel"), work)
