"""The text to learn from and the text to measure on.

The corpus goes through the first stages of `pack`, with bytes for tokens. So it is read, cleaned
and split exactly as `pack` would do it, and what `pack` would hold out is never learned from.
"""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from tokenmill.build.corpus_stage import Reports
from tokenmill.build.job import Job, make_job
from tokenmill.build.part_stage import make_parts, part_task, read_parts
from tokenmill.build.parts import Part
from tokenmill.build.pipeline import IN_PROCESS_BYTES
from tokenmill.build.run_record import manifest_of
from tokenmill.build.run_warnings import remarks_in, require_documents
from tokenmill.core.arrays import offsets_of, row_sums
from tokenmill.core.columns import from_lists
from tokenmill.core.errors import DataError
from tokenmill.core.manifest import Manifest
from tokenmill.core.reporting import Remark, Reporter
from tokenmill.core.wording import human_bytes
from tokenmill.corpus.finding import Corpus, find_corpus
from tokenmill.dataset.workspace import Workspace
from tokenmill.parallel.local import local_executor
from tokenmill.recipe.settings import Settings
from tokenmill.recipe.training_request import TrainingRequest
from tokenmill.tokenizer import load_tokenizer
from tokenmill.tokenizer_training.reservoir import Reservoir

# About a million tokens.
MEASURED_BYTES = 4_000_000
# Where there is no val or test split, so much of the sample is set aside to measure on.
SET_ASIDE_SHARE = 0.05
_FEWEST_TO_SET_ASIDE = 10


@dataclass
class CorpusSample:
    reading: Manifest
    """What was read and dropped, as `pack` would record it."""
    remarks: Counter[Remark]
    shares: dict[str | None, float]
    training: dict[str | None, Reservoir]
    """By the source that has the share; without shares there is one, under None."""
    held_out: dict[str, Reservoir]

    @property
    def size(self) -> int:
        return sum(source.size for source in self.training.values())

    def shrink(self, size: float) -> None:
        """Keep about so many bytes, or as many as there are with every source at its share."""
        most = min(self.training[name].offered / share for name, share in self.shares.items())
        for name, share in self.shares.items():
            self.training[name].shrink(min(size, most) * share + 1)

    def glimpse(self, size: float) -> list[str]:
        """Return about so many bytes of the training text."""
        sources = ((self.training[name], share) for name, share in self.shares.items())
        return [text for each, share in sources for text in each.first(size * share)]

    def text_to_measure(self) -> tuple[str, list[str]]:
        """Return where it is from, and the text. It is no longer among the training text."""
        for split, reservoir in self.held_out.items():
            if reservoir.size:
                return split, reservoir.first(MEASURED_BYTES)
        part = min(MEASURED_BYTES / self.size, SET_ASIDE_SHARE)
        large = [each for each in self.training.values() if len(each) >= _FEWEST_TO_SET_ASIDE]
        if texts := [text for each in large for text in each.first(part * each.size, remove=True)]:
            return "set aside", texts
        warning = (
            "There are too few documents to set some aside, so the figures are for the training "
            "text, and flatter the tokenizer. Give other text with --val-input."
        )
        self.remarks[Remark(warning, is_warning=True)] = 1
        return "train", self.glimpse(MEASURED_BYTES)

    def drain(self) -> Iterator[str]:
        for source in self.training.values():
            yield from source.drain()


def sample_corpus(
    request: TrainingRequest, size: int, workspace: Workspace, reporter: Reporter
) -> CorpusSample:
    asked, seed = request.corpus, request.vocabulary.seed
    corpus = find_corpus(asked.sources, output=workspace.folder, spool=workspace.spool)
    shares = request.shares or {None: 1.0}
    training = {n: Reservoir(size * shares[n] + 1, [seed, at]) for at, n in enumerate(shares)}
    held_out = {split: Reservoir(MEASURED_BYTES, [0]) for split in ("val", "test")}

    def take(part: Part) -> None:
        name = corpus.sources[part.source].request.name if request.shares else None
        for split, segment in part.documents.items():
            ids, offsets = from_lists(segment.read()["ids"])
            if ids.max(initial=0) > 255:  # BOS or EOS.
                ids, offsets = ids[ids < 256], offsets_of(row_sums(ids < 256, offsets))
            reservoir = training[name] if split == "train" else held_out[split]
            reservoir.offer(ids.astype(np.uint8), offsets)

    made: Iterable[Part]
    parts, reports = [], Reports()
    workers, is_small = asked.settings.running.workers, corpus.size <= IN_PROCESS_BYTES
    with local_executor(workers, is_small=is_small) as executor:
        job = _job(corpus, asked.settings, workspace.spool)
        job.load_steps()
        if job.corpus_steps:  # Only these need all of the corpus on the disk at once.
            made, reports = make_parts(executor, job, corpus, workspace, reporter)
        else:
            reporter.stage("Cleaning", corpus.size, "bytes")
            made = read_parts(executor, part_task(job, corpus, workspace), corpus, reporter)
        for part in made:
            take(part)
            parts.append(part)
            for path in () if job.corpus_steps else {block.path for block in part.blocks()}:
                os.remove(path)
    reading = manifest_of(asked, job, corpus, parts)
    require_documents(reading, parts, corpus)
    reading.text_field = "text"  # So that it is shown in bytes, and not in tokens.
    remarks = corpus.remarks + reports.remarks + Counter([*request.remarks, *job.remarks])
    remarks += remarks_in(job, parts)
    remarks.update(_about_shares(training, shares, size))
    return CorpusSample(reading, remarks, shares, training, held_out)


def _job(corpus: Corpus, settings: Settings, spool: str) -> Job:
    is_text = all(source.settings.input.kind == "text" for source in corpus.sources)
    as_bytes = {"bos": False, "eos": False} if is_text else {"template": "plain"}
    corpus.sources = [
        replace(source, settings=source.settings.with_values(**as_bytes))
        for source in corpus.sources
    ]
    job = make_job(corpus, load_tokenizer("bytes"), settings.with_values(**as_bytes), spool)
    return job if settings.dedup.changed() else replace(job, corpus_steps=())


def _about_shares(
    training: dict[str | None, Reservoir], shares: dict[str | None, float], size: int
) -> Iterator[Remark]:
    scarce = min(shares, key=lambda name: training[name].offered / shares[name])
    offered = training[scarce].offered
    if not offered:
        raise DataError(
            "No text is left to learn from" + (f' in the source "{scarce}".' if scarce else "."),
            "Check what the filters drop with `tokenmill pack --preview`, and what is held out.",
        )
    if len(shares) > 1 and offered < size * shares[scarce]:
        yield Remark(
            f'The source "{scarce}" has {human_bytes(offered)}. No text is repeated, so the '
            f"others were cut to keep its share at {shares[scarce]:.0%}."
        )
