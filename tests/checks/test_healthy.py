"""A healthy dataset gets no warning."""

import pytest

import tokenmill
from tests.checks.planting import faults, sentences
from tests.support import real_tokenizer, write_jsonl
from tokenmill.formats import FORMATS

pytestmark = pytest.mark.filterwarnings("ignore::tokenmill.TokenmillWarning")

TEXTS = [*sentences(40), "x² ｆ ﬁ  two  spaces\n\ta <|endoftext|> b </s> [SEP] {c}", "a"]
CHATS = [
    {"messages": [{"role": role, "content": text} for role, text in zip(roles, turn, strict=True)]}
    for roles in [("user", "assistant") * 2]
    for turn in (sentences(4, seed, words=6) for seed in range(20))
]
PAIRS = [
    dict(zip(("prompt", "chosen", "rejected"), sentences(3, seed, words=6), strict=True))
    for seed in range(20)
]
STRINGS = [{"prompt": pair["prompt"], "completion": " " + pair["chosen"]} for pair in PAIRS]


def pack(folder, records, name, **options):
    source, tokenizer = write_jsonl(folder / "in.jsonl", records), real_tokenizer(name)
    return tokenmill.pack(
        source, folder / "out", tokenizer=tokenizer, engine="reference", **options
    )


@pytest.mark.parametrize("name", ["bytes", "gpt2"])
@pytest.mark.parametrize("format", FORMATS)
def test_every_format_with_and_without_its_manifest(tmp_path, format, name):
    size = None if format == "flat" else 700
    data = pack(tmp_path, TEXTS, name, format=format, val=0.3, shard_tokens=size)
    report = tokenmill.check(data.path)
    assert (report.findings, report.documents) == ([], len(TEXTS))
    assert report.tokens == data.manifest.tokens
    (tmp_path / "out" / "manifest.json").rename(tmp_path / "elsewhere")
    (tmp_path / "out" / "index").rename(tmp_path / "index")
    assert faults(data.path, tokenizer=data.tokenizer) == {}


@pytest.mark.parametrize("name", ["t5", "bert", "smollm2", "mistral-spm"])
def test_every_family_of_tokenizer(tmp_path, name):
    assert faults(pack(tmp_path, TEXTS, name)) == {}


@pytest.mark.parametrize(
    ("options", "notes"),
    [
        ({"bos": True}, []),
        ({"bos": True, "eos": False}, []),
        ({"eos_token": "Ċ"}, []),
        ({"eos": False}, ["missing-eos"]),
        ({"allow_special": True}, ["control-token"]),
    ],
)
def test_what_was_asked_for_is_at_most_a_note(tmp_path, options, notes):
    findings = tokenmill.check(pack(tmp_path, TEXTS, "gpt2", **options)).findings
    assert [(found.severity, found.code) for found in findings] == [("note", n) for n in notes]


@pytest.mark.parametrize("name", ["bytes", "smollm2"])
@pytest.mark.parametrize(
    ("records", "options"),
    [
        (CHATS, {}),
        (CHATS, {"train_on": "last"}),
        (CHATS, {"train_on": "each"}),
        (CHATS, {"train_on": "all"}),
        (CHATS, {"train_on": "all", "format": "megatron"}),
        (CHATS, {"format": "olmo"}),
        (CHATS, {"max_length": 512, "pack_sequences": True}),
        (STRINGS, {}),
        (PAIRS, {}),
    ],
)
def test_chats_and_pairs(tmp_path, name, records, options):
    data = pack(tmp_path, records, name, **options)
    assert tokenmill.check(data).findings == []
    if data.format == "parquet" and options.get("train_on") != "all":
        assert faults(tmp_path / "out" / "train-00000.parquet", tokenizer=data.tokenizer) == {}


def test_a_template_whose_markers_are_plain_text(tmp_path):
    template = (
        "{% for m in messages %}<|{{ m.role }}|>{{ m.content }}<|end|>{% endfor %}"
        "{{ '<|assistant|>' if add_generation_prompt else '' }}"
    )
    assert faults(pack(tmp_path, CHATS, "gpt2", template=template)) == {}


def test_answers_that_packing_cut_short_are_reported(tmp_path):
    records = [{"prompt": "Q", "completion": "x" * 3}, {"prompt": "R", "completion": "abcdefghijk"}]
    found = faults(pack(tmp_path, records, "bytes", max_length=8, overflow="truncate"))
    assert {code: each.examples for code, each in found.items()} == {"truncated": ["train:1"]}
