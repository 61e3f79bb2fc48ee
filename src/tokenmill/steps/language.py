"""`--language`: keep the texts that a model takes for one of some languages."""

import os
from collections.abc import Sequence
from functools import cached_property, lru_cache
from importlib.metadata import version
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from tokenmill.core import drops
from tokenmill.core.arrays import Ints
from tokenmill.core.errors import UsageError
from tokenmill.core.reporting import Remark
from tokenmill.core.wording import listing
from tokenmill.recipe.groups import CleaningOptions
from tokenmill.recipe.option import flag
from tokenmill.steps.batch import Batch
from tokenmill.steps.language_codes import LanguageCode, macrolanguage_of, parse_language
from tokenmill.steps.language_fasttext import FastTextModel, model_path
from tokenmill.steps.step import Signal, Step
from tokenmill.storage.checksums import checksum_of

DEFAULT_SCORE = 0.65
# A long text is judged by so many evenly spaced stretches of so many bytes.
STRETCHES, STRETCH_BYTES = 8, 100
# So many texts are judged at once, since each takes a row of scores for all labels.
GROUP = 2048

# Scripts that ISO 15924 also has a wider code for.
_PART_OF = {"Hans": "Hani", "Hant": "Hani", "Hang": "Kore", "Aran": "Arab"}


class LanguageModel(Protocol):
    name: str
    labels: list[str]
    stand_ins: dict[str, str]
    """For a language, a label that much of its text gets, and that therefore counts for it."""

    def judge(self, samples: Sequence[str], wanted: Sequence[int]) -> tuple[Ints, NDArray[Any]]:
        """Return each text's likeliest label or -1, and the probability of the wanted labels."""


class _Choice(NamedTuple):
    model: LanguageModel
    wanted: list[int]
    labels: NDArray[np.object_]
    """The model's labels as they are stored, and None last, for a text with nothing to go by."""
    remarks: list[Remark]


class LanguageFilter(Step):
    name = "language"
    judges_whole = True

    def __init__(self, languages: Sequence[str], least: float, source: str | None) -> None:
        self.signals = [Signal("language_score", least), Signal("language", kind="label")]
        self._languages, self._least, self._source = languages, least, source

    def load(self) -> None:
        self._choice.model.judge([], [])

    def digest(self) -> str:
        if self._source is None:
            return f"py3langid {version('py3langid')}"
        return checksum_of(model_path(self._source))

    def apply(self, batch: Batch) -> None:
        model, wanted, labels, remarks = self._choice
        samples = list(map(_sample, batch.utf8().rows))
        groups = (samples[at : at + GROUP] for at in range(0, len(samples), GROUP))
        judged = [model.judge(group, wanted) for group in groups]
        best, scores = map(np.concatenate, zip(*judged, strict=True))
        batch.signal("language_score", scores)
        batch.signal("language", found := labels[best])
        batch.remarks.update(remarks)
        batch.drop(
            scores < self._least,
            drops.WRONG_LANGUAGE,
            lambda place: (
                f"it reads as {found[place] or 'no language'}; its score for "
                f"{listing(self._languages)} is {np.floor(scores[place] * 1000) / 1000:g}, "
                f"and the limit is {self._least:g}"
            ),
        )

    @cached_property
    def _choice(self) -> _Choice:
        stamp = None if self._source is None else os.stat(model_path(self._source)).st_mtime_ns
        model = _load(self._source, stamp)
        known = [parse_language(label) or LanguageCode(label) for label in model.labels]
        wanted, remarks = set(), []
        for name in self._languages:
            asked = parse_language(name) or LanguageCode(name)
            places = _places(asked, known)
            if not places:
                raise self._unknown(name, model, known)
            if _is_wider(known[places[0]], asked):
                text = (
                    f"--language {name} keeps other scripts too: the model has one label for all."
                )
                remarks.append(Remark(text))
            wanted.update(places)
            if stand_in := model.stand_ins.get(asked.language):
                wanted.add(model.labels.index(stand_in))
        return _Choice(model, sorted(wanted), np.array([*map(str, known), None]), remarks)

    def _unknown(self, name: str, model: LanguageModel, known: list[LanguageCode]) -> UsageError:
        asked = parse_language(name)
        if self._source is not None:
            remedy = (
                f"Use another model, or one of its labels: {listing(sorted(model.labels), 20)}."
            )
        elif asked is None:
            remedy = "Give an ISO 639 code or an English name, such as en, eng_Latn or English."
        else:
            remedy = (
                "Use a fastText model that does, such as GlotLID: pip install fasttext-community, "
                "and add --language-model cis-lmu/glotlid"
            )
        if asked is None:
            return UsageError(f'--language "{name}" is not a language\'s code or name.', remedy)
        kin = (asked.language, macrolanguage_of(asked.language))
        if nearest := sorted({str(code) for code in known if code.language in kin}):
            remedy = f"The nearest that it knows is --language {nearest[0]}\n{remedy}"
        return UsageError(f'{model.name} does not know the language "{name}".', remedy)


@lru_cache(maxsize=1)
def _load(source: str | None, stamp: int | None) -> LanguageModel:
    """Keep one model for a process, so that a forked worker's step finds the driver's."""
    if source is not None:
        return FastTextModel(source)
    from tokenmill.steps.language_builtin import BuiltinModel

    return BuiltinModel()


def _places(asked: LanguageCode, known: list[LanguageCode]) -> list[int]:
    """Find a language among a model's labels. Failing that, find the members of its group."""
    places = [at for at, code in enumerate(known) if code.language == asked.language] or [
        at for at, code in enumerate(known) if macrolanguage_of(code.language) == asked.language
    ]
    return [at for at in places if _scripts_overlap(asked.script, known[at].script)]


def _scripts_overlap(one: str | None, other: str | None) -> bool:
    return not one or not other or one in (other, _PART_OF.get(other)) or _PART_OF.get(one) == other


def _is_wider(label: LanguageCode, asked: LanguageCode) -> bool:
    """Whether a label may cover much text that is not in the script asked for."""
    if asked.script in ("Hans", "Hant"):
        return label.script != asked.script
    return bool(asked.script) and not label.script and asked.script != asked.usual_script


def _sample(data: bytes) -> str:
    if len(data) > STRETCHES * STRETCH_BYTES:
        # Each stretch is the middle of its share, so that a header or a footer counts for little.
        share = len(data) // STRETCHES
        starts = range((share - STRETCH_BYTES) // 2, share * STRETCHES, share)
        data = b" ".join([data[start : start + STRETCH_BYTES] for start in starts])
    # What does not decode is a character that the end of a stretch has cut.
    return data.decode(errors="ignore")


def steps(options: CleaningOptions) -> list[Step]:
    if not options.language:
        given = flag(next(iter(options.changed("language"))))
        raise UsageError(f"{given} needs --language.", "Name one to keep, such as --language en.")
    least = DEFAULT_SCORE if options.min_language_score is None else options.min_language_score
    return [LanguageFilter(options.language, least, options.language_model)]
