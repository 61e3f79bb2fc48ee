"""Cleaning as a user meets it: through `pack` and `show --dropped`."""

import json
import subprocess
import sys
import unicodedata

import pytest
import regex
from hypothesis import given
from hypothesis import strategies as st

import tokenmill
from tests.support import byte_texts, write_jsonl
from tokenmill.core import characters
from tokenmill.steps.script import ScriptShare

pytestmark = pytest.mark.filterwarnings("ignore::tokenmill.TokenmillWarning")


@pytest.fixture
def pack(tmp_path):
    def run(records, **options):
        source = write_jsonl(tmp_path / "in.jsonl", records)
        return tokenmill.pack(source, tmp_path / "out", tokenizer="bytes", rebuild=True, **options)

    return run


def dropped(data):
    return [(entry.source.line, entry.source.piece, entry.reason) for entry in data.dropped()]


def test_by_default_text_is_stored_as_given(pack):
    texts = [" e\u0301 \ufb01\u200c\u0643\u0661\r\n\nx ", "1"]
    data = pack([*texts, "", " \n"])
    assert byte_texts(data["train"]) == texts
    assert data.manifest.dropped == {"empty": 2}


def test_no_cleaning_imports_nothing_heavy():
    code = (
        "import sys; from tokenmill.steps.chain import *; Chain(CleaningOptions());"
        "print(sorted({'regex', 'pyarrow'} & sys.modules.keys()))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


def test_lines_and_chunks_are_numbered_within_their_record(pack):
    records = [{"text": " one\r\n\nx\nTwo. Three.\na\u2028b", "id": "A"}, " \n ", "last"]
    data = pack(records, split_lines=True, chunk_chars=7, min_chars=2)
    assert byte_texts(data["train"]) == ["one", "Two.", "Three.", "a\u2028b", "last"]
    sources = [(d.source.line, d.source.piece, d.source.id) for d in data["train"]]
    assert sources == [(1, 0, "A"), (1, 2, "A"), (1, 3, "A"), (1, 4, "A"), (3, 0, None)]
    assert dropped(data) == [(1, 1, "too_short"), (2, 0, "empty")]
    assert data.manifest.records == 3


def test_a_record_larger_than_a_group_is_cleaned_in_order(pack):
    english = "e" * (characters.GROUP_CHARS // 10)
    lines = [line for n in range(40) for line in (f"\u0643 {n}", f"{english} {n}")]
    data = pack(["\n".join(lines)], split_lines=True, normalize="urdu", script="Arabic")
    assert byte_texts(data["train"]) == [f"\u06a9 {n}" for n in range(40)]


def test_a_lone_line_is_stripped_like_any_other(pack):
    assert byte_texts(pack([" one "], split_lines=True)["train"]) == ["one"]


def test_pieces_are_within_the_limit_after_normalising(pack):
    texts = byte_texts(pack(["\ufdfa\ufdfa"], normalize="nfkc", chunk_chars=10)["train"])
    assert max(map(len, texts)) <= 10
    assert " ".join(texts) == unicodedata.normalize("NFKC", "\ufdfa\ufdfa")


def test_cutting_brings_a_record_under_the_document_limit(pack):
    with pytest.raises(tokenmill.DataError, match="--chunk-chars"):
        pack(["word " * 100], max_document_bytes=50)
    assert len(pack(["word " * 100], max_document_bytes=50, chunk_chars=50)["train"]) == 10


def test_filters_see_normalised_text_and_are_counted_apart(pack):
    records = ["e\u0301e\u0301", "e\u0301" * 4, "abcde", "\u0640\u0640\u0640", "abc"]
    data = pack(records, normalize="urdu", min_chars=3, max_chars=4)
    assert byte_texts(data["train"]) == ["éééé", "abc"]
    assert data.manifest.dropped == {"empty": 1, "too_long": 1, "too_short": 1}
    assert data.manifest.settings["normalize"] == "urdu"


def test_a_lone_surrogate_is_still_reported_with_its_line(pack):
    with pytest.raises(tokenmill.DataError, match=r"in\.jsonl:2: .*surrogate"):
        pack(["fine", "x\ud83d y" * 100], normalize="kashmiri", script="Latin", chunk_chars=50)


def test_script_filter(pack):
    records = ["سَلاْم 123 ...", "hello", "ab سل", "abc سل", "12345", "नमस्ते"]
    data = pack(records, script="Arabic")
    assert byte_texts(data["train"]) == [records[0], records[2]]
    assert [entry.detail for entry in data.dropped()][1:3] == [
        "the share of Arabic letters is 0.4, below 0.5",
        "it has no letters",
    ]
    data = pack(records, script=["arab", "Deva"], min_script_ratio=1)
    assert byte_texts(data["train"]) == [records[0], records[5]]
    assert len(pack(records, script="Arabic", min_script_ratio=0)["train"]) == 6


@given(st.lists(st.text("aZ é1س\u064eー漢\U00020000", max_size=150) | st.just("ascii " * 200)))
def test_script_share_agrees_with_counting_by_hand(texts):
    for share, text in zip(ScriptShare(["Latin,Japanese"])(texts), texts, strict=True):
        letters = regex.findall(r"\p{L}", text)
        wanted = [letter for letter in letters if letter != "س"]
        assert share == len(wanted) / len(letters) if letters else share != share


def test_the_ratio_can_come_from_a_field(pack):
    records = [{"text": "a\nb", "ks_ratio": "0.9"}, {"text": "س", "ks_ratio": 0.6}]
    data = pack(records, script_ratio_field="ks_ratio", min_script_ratio=0.7, split_lines=True)
    assert byte_texts(data["train"]) == ["a", "b"]
    assert [entry.detail for entry in data.dropped()] == ["ks_ratio is 0.6, below 0.7"]


@pytest.mark.parametrize(
    ("record", "options", "message"),
    [
        ({"r": 85}, {"script_ratio_field": "r"}, "r is 85, not a share"),
        ({"r": None}, {"script_ratio_field": "r"}, "r is null, not a share"),
        ({"q": 1}, {"script_ratio_field": "r"}, r'no field "r" \(this record has: text, q\)'),
        ({"q": 1}, {"keep": "r>0"}, r'no field "r" \(this record has: text, q\)'),
        ({"r": "high"}, {"keep": "r>0"}, 'r is "high", and --keep "r>0" needs a number'),
    ],
)
def test_a_missing_or_mistyped_field_is_a_bad_record(pack, record, options, message):
    records = [{"text": "good", "r": 1}, {"text": "a\nb", **record}]
    with pytest.raises(tokenmill.DataError, match=rf"in\.jsonl:2: {message}"):
        pack(records, **options)
    data = pack(records, on_error="skip", split_lines=True, **options)
    assert dropped(data) == [(2, 0, "invalid")]


def test_keep_compares_the_numbers_of_a_csv_file_as_numbers(tmp_path):
    (tmp_path / "in.csv").write_text("text,score\nten,10\ntwo,2\nnone,\nthree,3.0\n")
    data = tokenmill.pack(tmp_path / "in.csv", tmp_path / "out", tokenizer="bytes", keep="score>=3")
    assert byte_texts(data["train"]) == ["ten", "three"]


def test_show_dropped_gives_reason_place_excerpt_and_survivor(pack, cli, tmp_path):
    texts = ["café au lait", "no", "привет всем", "low \x1b[2J score", "cafe\u0301 au lait"]
    records = [{"text": text, "score": 1 if "low" in text else 5} for text in texts]
    pack(records, normalize="nfc", min_chars=3, script="Latin", keep="score>=3", dedup=True)
    rows = cli("show", tmp_path / "out", "--dropped", "--json").json_lines()
    assert [(row["source"]["line"], row["reason"], row["excerpt"]) for row in rows] == [
        (2, "too_short", "no"),
        (3, "wrong_script", "привет всем"),
        (4, "filtered", texts[3]),
        (5, "duplicate", "café au lait"),
    ]
    out = cli("show", tmp_path / "out", "--dropped").out
    assert "in.jsonl:4  filtered (fails score>=3: score is 1)" in out
    assert f"duplicate (same as {tmp_path / 'in.jsonl'}:1)" in out
    assert "\x1b" not in out


def test_dropping_most_or_all_is_loud(cli, tmp_path):
    source = write_jsonl(tmp_path / "in.jsonl", ["a", "b", "long enough"])
    result = cli("pack", source, "-o", tmp_path / "most", "-t", "bytes", "--min-chars", 5)
    assert result.status == 0
    assert "Warning: Most of the data was dropped: 2 of 3 (too_short 2)" in result.err
    result = cli("pack", source, "-o", tmp_path / "all", "-t", "bytes", "--script", "Han")
    assert result.status == 1
    assert "wrong_script 3" in result.err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--normalize", "klingon"], "nfc, nfkc, kashmiri"),
        (["--script", "Kashmiri"], 'no Unicode script "Kashmiri"'),
        (["--script", "Latin}"], "no Unicode script"),
        (["--keep", "score"], "--keep"),
        (["--min-script-ratio", "0.7"], "nothing to apply to"),
        (["--digits", "native"], "needs a language"),
        (["--digits", "native", "--normalize", "nfc"], "needs a language"),
        (["--limit", "3"], "only with --preview"),
    ],
)
def test_wrong_options_are_refused_before_anything_is_made(cli, tmp_path, options, message):
    source = write_jsonl(tmp_path / "in.jsonl", ["text"])
    result = cli("pack", source, "-o", tmp_path / "out", "-t", "bytes", *options)
    assert (result.status, message in result.err) == (2, True), result.err
    assert not (tmp_path / "out").exists()


def test_a_recipe_s_folds_are_applied_and_recorded(pack, tmp_path):
    recipe = tmp_path / "recipe.toml"
    recipe.write_text('normalize = "kashmiri"\n[folds]\n"U+06CD" = false\n"U+0647" = "U+06C1"\n')
    data = pack(["\u06cd\u0647\u0643"], config=recipe)
    assert byte_texts(data["train"]) == ["\u06cd\u06c1\u06a9"]
    manifest = json.loads((tmp_path / "out" / "manifest.json").read_text())
    assert manifest["settings"]["folds"] == {"U+06CD": False, "U+0647": "U+06C1"}
