"""Describe a run in a manifest: what was asked for, what was read, and what became of it."""

import os
from collections.abc import Sequence
from typing import Any

from tokenmill.build.accounting import funnel_of, total
from tokenmill.build.changes import source_settings
from tokenmill.build.job import Job
from tokenmill.build.parts import Part
from tokenmill.core.manifest import EngineRecord, InputRecord, Manifest, SourceRecord
from tokenmill.core.version import installed_version
from tokenmill.corpus.finding import Corpus
from tokenmill.recipe.command_line import record_of
from tokenmill.recipe.request import (
    ADDED_TO,
    SOURCE_OPTIONS,
    TEXT_FORMATS,
    Request,
    SourceRequest,
    as_recorded,
)
from tokenmill.recipe.settings import DEFAULTS, Settings
from tokenmill.sources.digests import combine
from tokenmill.storage import shown


def manifest_of(request: Request, job: Job, corpus: Corpus, parts: Sequence[Part]) -> Manifest:
    """Return all but what writing the shards adds."""
    contents, funnel = job.contents, funnel_of(parts)
    return Manifest(
        description=job.settings.output.description,
        kind=contents.kind,
        format=job.format,
        dtype=contents.dtype,
        masked=contents.masked,
        text_field=job.clean_field,
        tokenizer=contents.tokenizer,
        engine=_engine_record(job, parts),
        settings=job.settings.affecting_output(),
        recipe=_recipe(request, job),
        steps=list(job.steps),
        template=job.template,
        records=funnel[0].documents,
        funnel=funnel,
        sources=_source_records(job, corpus, parts),
        splits={},
        dropped=total(part.dropped_counts for part in parts),
        counts=total(part.counts for part in parts),
        inputs=_input_records(corpus, parts),
        revisions=corpus.revisions,
        passed_over=corpus.passed_over,
        read_from=[record_of(data.manifest, name) for name, data in corpus.datasets.items()],
    )


def _engine_record(job: Job, parts: Sequence[Part]) -> EngineRecord | None:
    uses, reference = [part.engine for part in parts if part.engine], job.tokenizer.library
    if not uses:
        return None
    return EngineRecord(
        name=uses[0].name,
        reference=reference,
        versions={package: installed_version(package) for package in (uses[0].name, reference)},
        probe=uses[0].probe,
        encoded_bytes=sum(part.funnel.get("encoding", (0, 0))[1] for part in parts),
        checked_bytes=sum(use.checked_bytes for use in uses),
    )


def _input_records(corpus: Corpus, parts: Sequence[Part]) -> list[InputRecord]:
    partials: list[list[str]] = [[] for _ in corpus.files]
    for part in parts:
        for number, partial in part.digests.items():
            partials[number].append(partial)
    return [
        InputRecord(
            file.name,
            file.size,
            file.digest or combine(partials[file.number]),
            file.stamp,
            file.category,
            file.split,
            corpus.sources[file.source].request.name,
        )
        for file in corpus.files
    ]


def _source_records(job: Job, corpus: Corpus, parts: Sequence[Part]) -> list[SourceRecord]:
    requests = {source.request.name: source.request for source in corpus.sources}
    records = []
    for name, settings in source_settings(job, corpus).items():
        own = [part for part in parts if corpus.sources[part.source].request.name == name]
        segments = [segment for part in own for segment in part.documents.values()]
        records.append(
            SourceRecord(
                name=name,
                category=requests[name].category,
                license=requests[name].license,
                settings=settings,
                documents=sum(segment.documents for segment in segments),
                tokens=sum(segment.tokens for segment in segments),
                dropped=total(part.dropped_counts for part in own),
                funnel=funnel_of(own),
            )
        )
    return records


def _recipe(request: Request, job: Job) -> dict[str, Any]:
    recipe = _asked(request.settings, DEFAULTS)
    if job.clean_field:
        recipe["format"] = {layout: name for name, layout in TEXT_FORMATS.items()}[job.format]
    else:
        recipe = {"tokenizer": job.tokenizer.name} | recipe
    if request.sources[0].name is None:
        return _inputs(request.sources[0]) | recipe
    shared = request.settings.with_values(val_input=(), test_input=())
    sources = [
        _inputs(source)
        | {key: label for key in ("name", "category", "license") if (label := getattr(source, key))}
        | {n: v for n, v in _asked(source.settings, shared).items() if n in SOURCE_OPTIONS}
        for source in request.sources
        if source.settings is not request.settings
    ]
    return recipe | {"sources": sources}


def _inputs(source: SourceRequest) -> dict[str, list[str]]:
    """Nothing for what came from memory."""
    given = source.inputs if isinstance(source.inputs, list | tuple) else [source.inputs]
    if source.are_texts or not all(isinstance(name, str | os.PathLike) for name in given):
        return {}
    return {"inputs": [shown(os.fspath(name)) for name in given]}


def _asked(settings: Settings, inherited: Settings) -> dict[str, Any]:
    before = inherited.values()
    own = {name: value for name, value in settings.values().items() if value != before[name]}
    return as_recorded(own | {n: own[n][len(before[n]) :] for n in ADDED_TO if n in own})
