"""Let every rule judge every text of a sample, so that its limit can be chosen before a run.

In a run the first rule that fails drops a text, which hides what the later ones would do.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from tokenmill.build.job import Job
from tokenmill.corpus.chunk_reading import Sample
from tokenmill.dataset.document import Source
from tokenmill.dataset.dropped import Dropped
from tokenmill.dataset.index import SIGNAL_PREFIX, signals_in
from tokenmill.steps.batch import Batch

EXAMPLES = 3


@dataclass
class Rule:
    """One limit of a step, or a step that has no limits."""

    step: str
    name: str
    """The signal that the limit is on; without one, the reason for dropping."""
    low: float | None = None
    high: float | None = None
    dropped: int = 0
    """How many documents of the sample fail it, whatever the other rules say of them."""
    examples: list[Dropped] = field(default_factory=list)

    def is_failed_by(self, entry: Dropped) -> bool:
        if (value := entry.signals.get(self.name)) is None or entry.step != self.step:
            return False
        return bool(
            (self.low is not None and value < self.low)
            or (self.high is not None and value > self.high)
        )


def try_rules(job: Job, sample: Sample, in_a_run: Sequence[Dropped]) -> list[Rule]:
    """`in_a_run` is what a run drops of the sample. Only steps on texts can be tried apart."""
    limits = [
        Rule(step.name, signal.name, signal.low, signal.high)
        for step in job.steps
        for signal in step.signals
        if (signal.low, signal.high) != (None, None)
    ]
    found, others = list(in_a_run), dict[tuple[str, str], Rule]()
    if job.contents.kind == "text":
        over_corpus = {step.name for step in job.corpus_steps}
        found = [*_trial(job, sample), *(each for each in found if each.step in over_corpus)]
    for entry in found:
        failed = [rule for rule in limits if rule.is_failed_by(entry)]
        key = entry.step or entry.reason, entry.reason
        for rule in failed or [others.setdefault(key, Rule(*key))]:
            rule.dropped += 1
            rule.examples += [entry][: EXAMPLES - len(rule.examples)]
    order = {step.name: place for place, step in enumerate(job.steps)}
    return sorted([*limits, *others.values()], key=lambda rule: order.get(rule.step, -1))


def _trial(job: Job, sample: Sample) -> Iterator[Dropped]:
    for file, records in sample:
        batch = Batch.of(records, job.sources[file.source].input.text_field)
        batch.is_trial = True
        job.chains[file.source].run(batch)
        for drop in batch.dropped:
            source = Source(file.name, int(records.lines[drop.record]), drop.piece)
            judged = (each for each in (drop.signals or {}).items() if drop.rule in ("", each[0]))
            signals = signals_in({SIGNAL_PREFIX + name: value for name, value in judged})
            detail, step = drop.detail or None, drop.step or None
            yield Dropped(drop.reason, source, drop.excerpt, detail, None, step, signals)
