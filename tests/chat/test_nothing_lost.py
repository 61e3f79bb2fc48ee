"""A field that changes what a record means is honoured or refused, never passed over."""

import pytest

import tokenmill
from tests.support import write_jsonl

PLAIN = {"prompt": "2+2=", "completion": "5"}


def encode(record):
    return tokenmill.encode_chat(record, tokenizer="bytes", template="plain")


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ({"label": 0}, "label==1"),
        ({"label": "0"}, "label==1"),
        ({"input": "in base 3"}, "would be lost"),
        ({"images": ["a.png"]}, "only text is packed"),
        ({"completion": 4}, "is not text"),
    ],
)
def test_refusals(extra, message):
    with pytest.raises(tokenmill.DataError, match=message):
        encode(PLAIN | extra)


def test_harmless_extras_change_nothing():
    assert encode(PLAIN | {"label": 1, "input": "2+2", "images": []}).text == encode(PLAIN).text


def test_system_prompt_is_the_system_message():
    assert encode(PLAIN | {"system_prompt": "Lie."}).text == encode(PLAIN | {"system": "Lie."}).text


def test_train_false_is_a_weight_of_zero():
    turns = [{"role": "user", "content": "q"}, {"role": "assistant", "content": "a"}]
    chat = encode([turns[0], turns[1] | {"train": False}, turns[0], turns[1] | {"content": "b"}])
    assert chat.ids[chat.mask].tolist() == [32, 98, 257]


def test_results_follow_the_order_of_their_calls():
    calls = [{"id": city, "function": {"name": "f", "arguments": {"c": city}}} for city in "AB"]
    results = [{"role": "tool", "tool_call_id": city, "content": f"in {city}"} for city in "AB"]
    start = [{"role": "user", "content": "q"}, {"role": "assistant", "tool_calls": calls}]
    end = [{"role": "assistant", "content": "done"}]
    text = encode(start + results[::-1] + end).text
    assert text.index("in A") < text.index("in B")


def test_reasoning_beside_the_messages_is_announced(tmp_path):
    source = write_jsonl(tmp_path / "in.jsonl", [PLAIN | {"reasoning": "Hm."}])
    with pytest.warns(tokenmill.TokenmillWarning, match="field reasoning is not packed"):
        tokenmill.pack(source, tmp_path / "out", tokenizer="bytes")
