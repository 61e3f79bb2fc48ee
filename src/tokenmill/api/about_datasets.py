"""The functions that say what datasets are: `diff` and `card`."""

import os
from typing import Any, Unpack

from tokenmill.api.datasets import Dataset
from tokenmill.build.copying import open_one_of_several, open_source
from tokenmill.checks import diffing
from tokenmill.checks.diffing import Difference
from tokenmill.core.errors import UsageError
from tokenmill.core.manifest import MANIFEST
from tokenmill.core.reporting import Reporter
from tokenmill.dataset.stored import StoredDataset
from tokenmill.recipe.keywords import OpeningKeywords, Path
from tokenmill.recipe.on_datasets import card_request, diff_request
from tokenmill.render.data_card import Card, card_of
from tokenmill.storage import join, shown, store_of


def diff(
    a: Path | Dataset | None = None,
    b: Path | Dataset | None = None,
    *,
    limit: int | None = None,
    workers: int | None = None,
    config: Path | None = None,
    reporter: Reporter | None = None,
    **options: Unpack[OpeningKeywords],
) -> Difference:
    """Say what changed from the dataset `a` to `b`: settings, counts and documents.

    The result has up to `limit` examples, 5 by default, of each kind of change. `options` say how
    to read another tool's shards, as in `convert`.

    >>> old = tokenmill.pack(texts=["One.", "One.", "Two."], output="old", tokenizer="bytes")
    >>> new = tokenmill.pack(texts=["One.", "Three."], output="new", tokenizer="bytes", dedup=True)
    >>> found = tokenmill.diff(old, new)
    >>> found.added, found.removed, found.unchanged, found.settings
    (1, 2, 1, {'dedup': [False, True]})
    """
    named = [each for each in (a, b) if each is not None] or None
    given = {"inputs": named, "limit": limit, "workers": workers}
    request, own = diff_request({**given, **options}, config)
    inputs = request.arguments.get("inputs")
    if not isinstance(inputs, list | tuple) or len(inputs) != 2:
        raise UsageError("diff compares two datasets.", "Name the old one, and then the new one.")
    return diffing.diff(
        list(map(_path_of, inputs)),
        [open_one_of_several(each, request.opening, relabels=False) for each in inputs],
        limit=own.limit,
        workers=request.settings.running.workers,
        reporter=reporter or Reporter(),
    )


def card(
    path: Path | Dataset | None = None,
    output: Path | None = None,
    *,
    name: str | None = None,
    license: str | None = None,
    config: Path | None = None,
    **options: Unpack[OpeningKeywords],
) -> Card:
    """Return a dataset's card, in Markdown for the Hugging Face Hub, from its manifest alone.

    It is also written to the file `output`, if one is given. `name` is its title, and `license`
    takes the place of the sources' licences in its metadata.

    >>> data = tokenmill.pack(texts=["One."], output="tiny", tokenizer="bytes")
    >>> tokenmill.card(data, license="CC BY 4.0").metadata["license"]
    'cc-by-4.0'
    """
    given = {"inputs": path, "output": output, "name": name, "license": license}
    request, own = card_request({**given, **options}, config)
    source = request.one_dataset("card")
    dataset = open_source(source, **request.opening)
    opening = {key: request.recipe[key] for key in request.opening}
    made = card_of(dataset.manifest, shown(_path_of(source)), own, opening)
    if "output" in request.arguments:
        file = request.require_output()
        _require_spare(file, dataset)
        store_of(file).write(file, made.encode())
    return made


def _path_of(dataset: Any) -> str:
    return dataset.path if isinstance(dataset, StoredDataset) else str(os.fspath(dataset))


def _require_spare(file: str, dataset: StoredDataset) -> None:
    manifest = dataset.manifest
    shards = (name for s in manifest.splits.values() for shard in s.shards for name in shard.files)
    own = (
        shards
        if dataset.is_foreign
        else (join(dataset.path, n) for n in (MANIFEST, *manifest.files))
    )
    if os.path.isdir(file) or os.path.realpath(file) in map(os.path.realpath, own):
        raise UsageError(
            f"{shown(file)} is a folder, or a file of the dataset.",
            "Name a file such as README.md.",
        )
