"""Apply a profile, a recipe's folds, and the policies for joiners, digits and diacritics.

One step can make work for an earlier one: a fold can leave a pair that composes. So the steps
repeat until nothing changes, which is also why normalising twice equals normalising once.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import chain

from tokenmill.errors import UsageError, listing
from tokenmill.settings import Settings
from tokenmill.text import rewriting
from tokenmill.text.characters import in_groups, is_much_ascii
from tokenmill.text.composing import compose
from tokenmill.text.profiles import PROFILES, Profile
from tokenmill.text.rewriting import TATWEEL, ZWNJ, Step

# No step changes this or reaches across it, so a batch is normalised as one text.
_SEPARATOR = "\0"
_MAX_ROUNDS = 40
_MAX_GROWTH = 64
_CODE_POINTS = re.compile(r"(?: *[Uu]\+[0-9A-Fa-f]{4,6})+ *")


class Normalizer:
    """The `Cleaning` settings as a function. Making one checks them."""

    def __init__(self, settings: Settings) -> None:
        profile = _profile_named(settings.normalize)
        folds = _folds(profile, settings.folds)
        # Accents are taken off composed text, so that a hamza is never taken off its letter.
        form = profile.form if profile else "NFC" if settings.strip_diacritics else None
        self._compose = partial(compose, form) if form else None
        self._steps: list[Step] = []
        if profile and profile.arabic_script:
            self._steps.append(rewriting.expand_presentation_forms)
        if settings.zwnj != "keep":
            self._steps.append(rewriting.fold(ZWNJ, " " if settings.zwnj == "space" else ""))
        if folds.pop(TATWEEL, None) is not None:
            self._steps.append(rewriting.remove_tatweel)
        if self._compose:
            self._steps.append(self._compose)
        longest_first = sorted(folds, key=lambda source: (-len(source), source))
        self._steps += [rewriting.fold(source, folds[source]) for source in longest_first]
        self._check_folds(folds)
        if profile:
            self._check_protected(profile, folds, str(settings.normalize))
        # The checks come before these two, which lose what they lose on purpose.
        if settings.digits != "keep":
            self._steps.append(rewriting.rewrite_digits(_zero(settings, profile)))
        if settings.strip_diacritics:
            self._steps.append(rewriting.strip_diacritics)
        self._changes_ascii = settings.digits == "native" or any(map(str.isascii, folds))

    def __call__(self, text: str) -> str:
        steps, unchanged = self._steps, 0
        limit = _MAX_GROWTH * (len(text) + 100)
        for turn in range(_MAX_ROUNDS * len(steps) + 1):
            if unchanged == len(steps):
                return text
            step = steps[turn % len(steps)]
            before, text = text, step(text)
            # A Unicode form need not look at its own result again; a fold of "aa" to "a" must.
            unchanged = unchanged + 1 if text == before else int(step is self._compose)
            if len(text) > limit:
                break
        raise UsageError(
            "The folds never settle: what one writes, another rewrites without end.",
            "Change the recipe's folds so that no replacement brings back what is replaced.",
        )

    def each(self, texts: Sequence[str]) -> list[str]:
        return list(chain.from_iterable(map(self._group, in_groups(texts))))

    def _group(self, texts: Sequence[str]) -> list[str]:
        results = list(texts)
        if self._changes_ascii or not is_much_ascii(texts):
            return self._together(results)
        places = [place for place, text in enumerate(texts) if not text.isascii()]
        for place, text in zip(places, self._together([texts[p] for p in places]), strict=True):
            results[place] = text
        return results

    def _together(self, texts: list[str]) -> list[str]:
        joined = _SEPARATOR.join(texts)
        normal = self(joined)
        if normal is joined:
            return texts
        results = normal.split(_SEPARATOR)
        return results if len(results) == len(texts) else list(map(self, texts))

    def _check_folds(self, folds: Mapping[str, str]) -> None:
        for source, target in folds.items():
            if source in self(source):
                raise UsageError(
                    f"The fold of {_spelled(source)} to {_spelled(target)} is undone by another "
                    "fold, or by the Unicode form.",
                    "Leave it out, or switch the other off with false.",
                )

    def _check_protected(self, profile: Profile, folds: Mapping[str, str], name: str) -> None:
        respellings = str.maketrans(dict(profile.respellings))

        def canonical(text: str) -> str:
            composed = unicodedata.normalize("NFC", text)
            return unicodedata.normalize("NFD", composed.translate(respellings))

        def protected_in(text: str) -> Counter[str]:
            return Counter(c for c in canonical(text) if c in profile.protected)

        probes = [*profile.protected, *profile.respellings.values()]
        harmed = [text for text in probes if canonical(self(text)) != canonical(text)]
        harmed += [text for text in folds if protected_in(text) - protected_in(self(text))]
        if harmed:
            raise UsageError(
                f"The folds would turn {_spelled(harmed[0])} into {_spelled(self(harmed[0]))}, "
                f"and lose a letter or mark that the {name} profile protects.",
                'Leave that fold out, or use normalize = "nfc", which protects nothing.',
            )


def _profile_named(name: str | None) -> Profile | None:
    if name is not None and name.lower() not in PROFILES:
        raise UsageError(
            f'There is no profile "{name}".', f"--normalize takes {listing(PROFILES)}."
        )
    return None if name is None else PROFILES[name.lower()]


def _zero(settings: Settings, profile: Profile | None) -> str:
    if settings.digits == "ascii":
        return "0"
    if profile is None or profile.zero is None:
        languages = listing(name for name, other in PROFILES.items() if other.zero)
        raise UsageError("--digits native needs a language.", f"Add --normalize with {languages}.")
    return profile.zero


def _folds(profile: Profile | None, changes: Mapping[str, str | bool]) -> dict[str, str]:
    """Lay a recipe's folds over the profile's. The rule for tatweel counts as one of those."""
    own = dict(profile.folds) if profile else {}
    if profile and profile.arabic_script:
        own[TATWEEL] = ""
    folds = dict(own)
    for written, change in changes.items():
        source = _characters(written)
        if profile:
            source = unicodedata.normalize(profile.form, source)
        if not source:
            raise UsageError("A fold has nothing to replace.", 'Write it as "U+0647" = "U+06C1".')
        if isinstance(change, str):
            folds[source] = _characters(change)
        elif source not in own:
            raise UsageError(
                f"There is no fold of {_spelled(source)} to switch {'on' if change else 'off'}.",
                f"The profile folds: {listing(map(_spelled, own), 20) or 'nothing'}.",
            )
        elif not change:
            folds.pop(source, None)
    if folds.get(TATWEEL):
        raise UsageError("A tatweel can be removed or kept, not replaced.", 'Use "" or false.')
    return folds


def _characters(written: str) -> str:
    """Read one side of a fold: the characters themselves, or code points such as U+06CD."""
    codes = list(map(ord, written))
    if _CODE_POINTS.fullmatch(written):
        codes = [int(digits, 16) for digits in written.upper().split("U+")[1:]]
    if not all(0 < code <= 0x10FFFF and not 0xD800 <= code <= 0xDFFF for code in codes):
        raise UsageError(f"A fold cannot hold {written!r}.", "It takes characters other than NUL.")
    return "".join(map(chr, codes))


def _spelled(text: str) -> str:
    return " ".join(f"U+{ord(character):04X}" for character in text) or "nothing"
