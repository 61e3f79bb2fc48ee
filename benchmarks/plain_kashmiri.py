"""examples/kashmiri-bytes.toml as one would write it by hand: plain Python, a document at a time.

Usage: python -m benchmarks.plain_kashmiri INPUT.jsonl OUT_DIR

It leaves out the cutting of lines over 1,000 characters, of which the benchmark has none.
"""

import hashlib
import json
import re
import sys
import unicodedata
from array import array
from pathlib import Path

BOS, EOS = 256, 257
PRESENTATION_FORM = re.compile("[\ufb50-\ufdff\ufe70-\ufefc]")
BARE_TATWEEL = re.compile("\u0640(?![\u064b-\u065f\u0670\u06d6-\u06ed])")
FOLDS = {
    "\u066e\u06ea": "\u0620",
    "\u0643": "\u06a9",
    "\u064a": "\u06cc",
    "\u06c5": "\u06c4",
    "\u06cd": "\u0620",
    "\u0673": "\u0627\u065f",
}


def normalize(text: str) -> str:
    text = PRESENTATION_FORM.sub(lambda m: unicodedata.normalize("NFKC", m[0]).lstrip(), text)
    text = unicodedata.normalize("NFC", BARE_TATWEEL.sub("", text))
    for source, target in FOLDS.items():
        text = text.replace(source, target)
    return unicodedata.normalize("NFC", text)


def arabic_share(text: str) -> float:
    letters = [character for character in text if character.isalpha()]
    return sum("\u0600" <= letter <= "\u08ff" for letter in letters) / max(1, len(letters))


def main(source: Path, out: Path) -> None:
    tokens = {split: array("H") for split in ("train", "val", "test")}
    seen = set()
    words = 0
    with source.open(encoding="utf-8") as file:
        for row in file:
            for line in json.loads(row)["text"].split("\n"):
                text = normalize(line.strip())
                if len(text) < 10 or arabic_share(text) < 0.3:
                    continue
                data = text.encode()
                digest = hashlib.sha1(b"0:" + data).digest()
                if digest in seen:
                    continue
                seen.add(digest)
                share = int.from_bytes(digest[:8]) / 2**64
                split = "val" if share < 0.01 else "test" if share < 0.02 else "train"
                tokens[split].extend([BOS, *data, EOS])
                words += len(text.split())
    out.mkdir(exist_ok=True)
    for split, ids in tokens.items():
        (out / f"{split}.bin").write_bytes(ids.tobytes())
    counts = {split: len(ids) for split, ids in tokens.items()}
    (out / "meta.json").write_text(json.dumps({"counts": counts, "words": words}))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
