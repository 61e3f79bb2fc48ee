"""Name a text's language. Short or doubtful text is "unknown", never English."""

import re
import unicodedata
from dataclasses import dataclass

from tokenmill.inspector.detector import load_detector

UNKNOWN = "unknown"
MIN_LETTER_BYTES = 16
MIN_CONFIDENCE = 0.5
SAMPLE_CHARS = 2000

# The detector has no Kashmiri and calls it Urdu. These letters and vowel marks tell it apart.
_KASHMIRI = re.compile("[\u0620\u0655\u065a\u065b\u065f\u0672\u0673\u06c4]")
# "zxx" is its label for no language. It takes much Mandarin for Wu, which is Chinese too.
_RENAMED = {"zxx": UNKNOWN, "wuu": "zh"}


@dataclass(frozen=True)
class Language:
    code: str
    """An ISO 639 code, "unknown", or whatever the user named."""
    detected: bool = True


def detect_language(text: str) -> Language:
    sample = _sample(text)
    if len("".join(filter(str.isalpha, sample)).encode()) < MIN_LETTER_BYTES:
        return Language(UNKNOWN)
    code, confidence = load_detector().classify(sample)
    # Decomposed Arabic has U+0655 too, until it is composed.
    marks = sample if code == "ur" else unicodedata.normalize("NFC", sample)
    if code in ("ur", "fa", "ps", "ar") and _KASHMIRI.search(marks):
        return Language("ks")
    return Language(_RENAMED.get(code, code) if confidence >= MIN_CONFIDENCE else UNKNOWN)


def _sample(text: str) -> str:
    if len(text) <= SAMPLE_CHARS:
        return text
    starts = range(0, len(text), len(text) // 4 + 1)
    return " ".join(text[start : start + SAMPLE_CHARS // 4] for start in starts)
