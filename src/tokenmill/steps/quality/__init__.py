"""`--quality`: the rules of Gopher, C4 and FineWeb, as one step that splits each text once."""

from collections import Counter
from functools import partial

import numpy as np

from tokenmill.core import drops
from tokenmill.core.reporting import Remark
from tokenmill.recipe.groups import CleaningOptions
from tokenmill.steps.batch import Batch
from tokenmill.steps.quality.rules import ENGLISH, GROUPS, TABLE, Limit, limits_by_group
from tokenmill.steps.step import Signal, Step

_GUESSED = Remark(
    "With no --language, the quality rules went by each text's script and common words, and took "
    "{count} document{s} for English."
)
_LINES_REMOVED = Remark("C4's rules removed {count} line{s} from documents that passed them.")
_CITATIONS_REMOVED = Remark("C4's rules removed {count} citation mark{s}, such as [1].")


class Quality(Step):
    name = "quality"

    def __init__(self, options: CleaningOptions) -> None:
        self._sets = set(options.quality)
        self._limits = limits_by_group(self._sets, options.limits)
        self._rules = [limit for limit in TABLE if limit.drops and limit.rule_set in self._sets]
        # A row for each rule. NaN, which no value is past, stands for a rule that is off.
        self._bounds = np.array(
            [[limits[rule.key] for limits in self._limits] for rule in self._rules], np.float64
        )
        english = self._limits[ENGLISH]
        self._measured = list(dict.fromkeys(rule.signal for rule in self._rules))
        self.signals = [
            *(Signal(n, english.get(f"min_{n}"), english.get(f"max_{n}")) for n in self._measured),
            Signal("language_group", kind="label"),
        ]

    def load(self) -> None:
        from tokenmill.steps.quality.measuring import measure

        measure([b"A text."], None, self._sets, self._limits)

    def apply(self, batch: Batch) -> None:
        # Numba takes a second to import, which a run that only checks its options must not pay.
        from tokenmill.steps.quality.measuring import measure

        languages = batch.signals.get("language")
        found = measure(batch.utf8().rows, languages, self._sets, self._limits)
        values, groups = found.values, found.groups
        bounds = self._bounds[:, groups]
        fails = np.empty(bounds.shape, np.bool_)
        for row, rule in enumerate(self._rules):
            for group, default in enumerate(rule.others or (), 1):
                if default is None:
                    values[rule.signal][groups == group] = np.nan
            is_past = np.less if rule.is_least else np.greater
            fails[row] = is_past(values[rule.signal], bounds[row])
        passed = fails.sum(axis=0) == 0
        for name in self._measured:
            batch.signal(name, values[name])
        batch.signal("language_group", np.array(list(GROUPS), object)[groups])

        remarks: Counter[Remark] = Counter()
        for group, count in enumerate(np.bincount(groups).tolist()):
            if remark := (languages is None and _GUESSED) if group == ENGLISH else self._on(group):
                remarks[remark] = count
        if "c4" in self._sets:
            batch.texts = found.texts.replacing(batch.texts, passed)
            remarks[_LINES_REMOVED] = int(values["removed_lines"][passed].sum())
            remarks[_CITATIONS_REMOVED] = int(values["removed_citations"][passed].sum())
        batch.remarks += remarks

        def detail(row: int, place: int) -> str:
            rule = self._rules[row]
            return _detail(rule, values[rule.signal].item(place), bounds.item(row, place))

        if batch.is_trial:
            for row, rule in enumerate(self._rules):
                batch.drop(fails[row], drops.LOW_QUALITY, partial(detail, row), rule=rule.signal)
        else:
            first = fails.argmax(axis=0).tolist()
            batch.drop(~passed, drops.LOW_QUALITY, lambda place: detail(first[place], place))

    def _on(self, group: int) -> Remark | None:
        """Say how a group's rules differ from those for English."""
        english = self._limits[ENGLISH]
        other = {key: value for key, value in self._limits[group].items() if value != english[key]}
        skipped = [key for key, value in other.items() if value is None]
        changed = [f"{key} = {value:g}" for key, value in other.items() if value is not None]
        lists = {"skipped": skipped, "used": changed}
        said = " and ".join(f"{verb} {', '.join(keys)}" for verb, keys in lists.items() if keys)
        start = f"For {{count}} document{{s}} in {list(GROUPS.values())[group]}, the quality rules"
        return Remark(f"{start} {said}.") if said else None


def _detail(rule: Limit, value: float, bound: float) -> str:
    # With more digits where three would show the limit itself, or a number on its other side.
    shown = round(value, 3)
    if (shown - bound) * (value - bound) <= 0:
        shown = value
    side = "below" if rule.is_least else "above"
    return f"{rule.rule_set}: {rule.signal} is {shown:,.10g}, {side} {rule.key} = {bound:,.10g}"


def steps(options: CleaningOptions) -> list[Step]:
    return [Quality(options)]
