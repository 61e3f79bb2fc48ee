"""What `diff` prints."""

import json
from collections.abc import Iterator, Mapping

from tokenmill.checks.diffing import Difference, DiffExample
from tokenmill.render.terminal import aligned, one_line

MOST_CATEGORIES = 12
EXCERPT_WIDTH = 80


def diff_rows(found: Difference) -> Iterator[tuple[str, str]]:
    yield "Compared", one_line(f"{' → '.join(found.paths)}, by {found.compared_by}")
    settings = [
        one_line(f"{name}: {' → '.join(json.dumps(value, ensure_ascii=False) for value in values)}")
        for name, values in found.settings.items()
    ]
    yield "Settings", "\n".join(settings) or "no change"
    yield "Splits", _counts(found.splits)
    changed = {
        name: counts
        for name, counts in found.categories.items()
        if any(before != after for before, after in counts.values())
    }
    if changed and len(found.categories) > 1:
        names = sorted(
            changed, key=lambda n: -abs(changed[n]["tokens"][1] - changed[n]["tokens"][0])
        )
        more = len(names) - MOST_CATEGORIES
        lines = _counts({name: changed[name] for name in names[:MOST_CATEGORIES]})
        yield "Categories", lines + f"\nAnd {more:,} more: see --json." * (more > 0)
    moved = f", of which {found.moved:,} in another split" * bool(found.moved)
    changes = f"{found.added:,} added, {found.removed:,} removed"
    yield "Documents", f"{changes}, {found.unchanged:,} unchanged{moved}"
    for kind, examples in found.examples.items():
        if examples:
            yield kind.capitalize(), "\n".join(map(_example, examples))
    yield from (("Note", one_line(note)) for note in found.notes)


def _counts(table: Mapping[str, Mapping[str, list[int]]]) -> str:
    rows = [["", "documents", "", "tokens", ""]]
    for name, counts in table.items():
        rows.append([name])
        for before, after in counts.values():
            is_same = before == after
            rows[-1] += (
                [f"{before:,}", ""]
                if is_same
                else [f"{before:,} → {after:,}", f"{after - before:+,}"]
            )
    return aligned(rows)


def _example(example: DiffExample) -> str:
    where = one_line(f"{example.split}:{example.index}  {example.source}")
    return f"{where}\n  {one_line(example.excerpt)[:EXCERPT_WIDTH]}"
