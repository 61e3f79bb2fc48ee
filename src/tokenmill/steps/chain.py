"""Turn options into their steps, and take a batch through them."""

from collections import Counter
from collections.abc import Iterator
from importlib import import_module
from itertools import count

from tokenmill.core import drops
from tokenmill.core.errors import UsageError
from tokenmill.recipe.groups import CleaningOptions
from tokenmill.steps.batch import Batch
from tokenmill.steps.step import Step

READ = "read"
"""The funnel's first row."""
# A user's step takes another name than these, which are rows of the funnel or drop reasons.
_OTHER_ROWS = (
    *(READ, "readable", "storable", "encoding", drops.INVALID, drops.DUPLICATE),
    *("decontaminate", "dedup", "near_dedup", "held_out", "dedup_lines"),
)
# Blank texts stay until the cutting is done, so that a piece's number does not depend on them.
_LAST_TO_CUT = "chunk"


class DropEmpty(Step):
    name = "empty"

    def apply(self, batch: Batch) -> None:
        batch.drop_blank()


class Chain:
    """The steps that some options ask for, in order. Making one checks the options."""

    def __init__(self, options: CleaningOptions) -> None:
        self.steps = list(_steps(options))
        self.signals = [signal for step in self.steps for signal in step.signals]
        taken = set(_OTHER_ROWS)
        for step in self.steps:
            names = (f"{step.name}_{n}" if n > 1 else step.name for n in count(1))
            step.name = next(name for name in names if name not in taken)
            taken.add(step.name)
        for name, times in Counter(signal.name for signal in self.signals).items():
            if times > 1:
                raise UsageError(f'Two steps record the signal "{name}".', "Rename one of them.")

    def run(self, batch: Batch) -> dict[str, tuple[int, int]]:
        """Apply every step. Return the documents and bytes that were left after each."""
        for signal in self.signals:
            batch.signals[signal.name] = signal.unmeasured(len(batch))
        funnel = {READ: (len(batch), batch.utf8().size)}
        is_cut = False
        for step in self.steps:
            batch.step, before = step.name, batch.utf8()
            if len(batch):
                step.apply(batch)
            if is_cut and batch.utf8() is not before:
                batch.drop_blank()
            is_cut = is_cut or isinstance(step, DropEmpty)
            funnel[step.name] = len(batch), batch.utf8().size
        batch.step = ""
        return funnel


def _steps(options: CleaningOptions) -> Iterator[Step]:
    for module in dict.fromkeys(option.step for option in options.options().values()):
        if options.changed(module):
            yield from import_module(f"tokenmill.steps.{module}").steps(options)
        if module == _LAST_TO_CUT:
            yield DropEmpty()
