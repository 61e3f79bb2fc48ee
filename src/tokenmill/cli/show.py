from itertools import islice
from typing import Any

import click

from tokenmill.cli.options import dataset_options, json_option, take_opening
from tokenmill.core.errors import LARGEST, UsageError
from tokenmill.recipe.option import flag
from tokenmill.render.terminal import print_json

_COUNT: dict[str, Any] = {"type": click.IntRange(0, LARGEST), "metavar": "N"}
_BATCH_OPTIONS = {
    "batch_size": "the rows of a batch on each rank.",
    "seq_len": "the length of a window of text.",
    "seed": "the seed of the order. By default there is no shuffling.",
    "epoch": "the epoch, from 0.",
    "world_size": "the number of ranks.",
    "rank": "only this rank. By default all.",
}
_BATCH_PARAMS: list[click.Parameter] = [
    click.Option([flag(name)], type=int, metavar="N", help=f"With --batch, {help}")
    for name, help in _BATCH_OPTIONS.items()
]


@click.command("show", params=_BATCH_PARAMS, context_settings={"ignore_unknown_options": True})
@click.argument("path")
@click.argument("indexes", nargs=-1, metavar="[INDEX]...")
@click.option("--batch", "step", help="Show the documents of this training step.", **_COUNT)
@click.option("--drop-last/--no-drop-last", default=None, help="With --batch, as in `batches`.")
@click.option("--split", metavar="NAME", help="The split to read. By default train.")
@click.option("--ids", "with_ids", is_flag=True, help="Show the ids too.")
@click.option("--dropped", is_flag=True, help="List what was dropped instead.")
@click.option("--reason", metavar="REASON", help="With --dropped, only for this reason.")
@click.option("--limit", help="Show at most so many.", **_COUNT)
@dataset_options()
@json_option
def command(
    path: str,
    indexes: tuple[str, ...],
    step: int | None,
    split: str | None,
    with_ids: bool,
    dropped: bool,
    reason: str | None,
    limit: int | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Show documents as the model sees them.

    An INDEX is a number (7, or -1 for the last) or a range (10:20), and may name its split
    (val:7). Without one, the first three documents are shown.
    """
    import tokenmill
    from tokenmill.query.named_documents import select, split_or_default
    from tokenmill.render.document_view import (
        print_document,
        print_dropped,
        print_how_read,
        print_row,
    )
    from tokenmill.training.batches import Batches, step_documents

    opening = take_opening(options)
    arguments = {n: options[n] for n in (*_BATCH_OPTIONS, "drop_last") if options[n] is not None}
    if step is None and arguments:
        raise UsageError(f"{flag(next(iter(arguments)))} needs --batch.", "Name the step to show.")
    if step is not None and (indexes or dropped or reason or "batch_size" not in arguments):
        raise UsageError(
            "--batch needs --batch-size, and takes no index and no --dropped.",
            "Give the arguments that the run gave to `batches`.",
        )
    if (dropped or reason) and (indexes or split):
        raise UsageError("What was dropped has no index or split.", "Use --reason or --limit.")
    dataset = tokenmill.open(path, **opening)
    if dropped or reason:
        print_dropped(dataset, reason, limit, as_json=as_json)
    elif step is None:
        documents = select(dataset, indexes, split, limit)
        print_how_read(dataset)
        for each in documents:
            print_json(each.to_json()) if as_json else print_document(each, with_ids=with_ids)
    else:
        batches = Batches(split_or_default(dataset, split), **arguments)
        ranks = [options["rank"]] if "rank" in arguments else range(options["world_size"] or 1)
        print_how_read(dataset)
        for rank, row, parts in islice(step_documents(batches, step, ranks), limit):
            place = {"step": step, "rank": rank, "row": row}
            print_row(place, parts, with_ids=with_ids, as_json=as_json)
