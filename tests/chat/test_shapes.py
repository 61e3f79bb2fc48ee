import json

import pytest

from tests.chat.support import CHATML, TOOLS, assistant, call, result, system, trained, user
from tokenmill import DataError, encode_chat
from tokenmill.chat.shapes import detect_kind

HI = "<bos>User: Hi\n\nAssistant: Yo<eos>"


def encode(record, **options):
    return encode_chat(record, tokenizer="bytes", **options)


def sharegpt(*turns):
    return {"conversations": [{"from": who, "value": text} for who, text in turns]}


@pytest.mark.parametrize(
    "record",
    [
        [user("Hi"), assistant("Yo")],
        {"messages": [user("Hi"), assistant("Yo")], "tools": None, "prompt": "unused"},
        {"messages": json.dumps([user("Hi"), assistant("Yo")])},
        [user([{"type": "text", "text": "H"}, {"type": "text", "text": "i"}]), assistant("Yo")],
        [user("Hi") | {"name": None}, assistant("Yo", tool_calls=None, weight=1, toxic=False)],
        [user("Hi"), assistant(None, refusal="Yo")],
        sharegpt(("human", "Hi"), ("gpt", "Yo")),
        {"instruction": "Hi", "output": "Yo"},
        {"instruction": "Hi", "input": "", "output": "Yo", "text": "rendered by someone else"},
        {"prompt": [user("Hi")], "completion": [assistant("Yo")]},
        {"prompt": [user("Hi")], "completion": "Yo"},
    ],
)
def test_shapes_give_the_same_chat(record):
    chat = encode(record)
    assert (chat.text, trained(chat)) == (HI, [" Yo<eos>"])


def test_alpaca_with_input_system_and_history():
    record = {"instruction": "Add", "input": "1 2", "output": "3", "system": "S"}
    chat = encode(record | {"history": [["Hi", "Yo"]]})
    assert chat.text == (
        "<bos>System: S\n\nUser: Hi\n\nAssistant: Yo<eos>\n\nUser: Add\n1 2\n\nAssistant: 3<eos>"
    )
    assert trained(chat) == [" Yo<eos>", " 3<eos>"]


def test_strings_are_joined_unless_a_template_is_given():
    record = {"prompt": "Hi", "completion": "Yo"}
    assert (encode(record).text, trained(encode(record))) == ("<bos>HiYo<eos>", ["Yo<eos>"])
    assert encode(record, template="plain").text == HI
    assert encode(record, bos=False, eos=False).text == "HiYo"


def test_strings_that_spell_out_bos_and_eos_get_one_of_each():
    chat = encode({"prompt": "<bos>a", "completion": "b<eos>"})
    assert chat.ids.tolist() == [256, 97, 98, 257]


def test_a_system_prompt_beside_strings_is_not_lost():
    assert "System: S" in encode({"system": "S", "prompt": "Hi", "completion": "Yo"}).text


def test_answers_within_a_prompt_and_of_weight_zero_are_not_trained():
    before = [user("A"), assistant("B"), user("C")]
    assert trained(encode({"prompt": before, "completion": [assistant("D")]})) == [" D<eos>"]
    weighted = [user("A"), assistant("B", weight=0), user("C"), assistant("D", weight=1)]
    assert trained(encode(weighted)) == [" D<eos>"]


def test_spellings_of_tool_use_give_the_same_ids():
    question, answer, arguments = user("Q"), assistant("A"), {"city": "Zürich"}
    function = {"name": "get_weather", "arguments": json.dumps(arguments)}
    use = {"type": "tool_use", "id": "x", "name": "get_weather", "input": arguments}
    returned = {"type": "tool_result", "tool_use_id": "x", "content": '{"t": 2}'}
    middles = [
        [assistant("", tool_calls=[call(arguments)]), result('{"t": 2}')],
        [assistant(None, tool_calls=[call(json.dumps(arguments))]), result({"t": 2})],
        [assistant(None, function_call=function), {"role": "function", "content": '{"t": 2}'}],
        [assistant([use]), user([returned])],
    ]
    records = [{"messages": [question, *middle, answer], "tools": TOOLS} for middle in middles]
    turns = [("function_call", json.dumps(function)), ("observation", '{"t": 2}')]
    bare_tools = json.dumps([TOOLS[0]["function"]])
    records.append(sharegpt(("human", "Q"), *turns, ("gpt", "A")) | {"tools": bare_tools})
    chats = list(map(encode, records))
    assert len({(chat.ids.tobytes(), chat.mask.tobytes()) for chat in chats}) == 1
    assert trained(chats[0]) == [
        ' <tool_call>{"name": "get_weather", "arguments": {"city": "Zürich"}}</tool_call><eos>',
        " A<eos>",
    ]


@pytest.mark.parametrize(
    "answer",
    [
        assistant("A", reasoning_content="R"),
        assistant("A", thinking="R"),
        assistant("A", reasoning="R"),
        assistant([{"type": "thinking", "thinking": "R"}, {"type": "text", "text": "A"}]),
    ],
)
def test_spellings_of_reasoning(answer):
    assert trained(encode([user("Q"), answer])) == [" <think>R</think> A<eos>"]


def test_a_developer_is_the_system_to_a_template_that_knows_none():
    chat = encode(
        [{"role": "developer", "content": "D"}, user("Q"), assistant("A")], template=CHATML
    )
    assert chat.text.startswith("<|im_start|>system\nD<|im_end|>")


@pytest.mark.parametrize(
    ("record", "complaint"),
    [
        ([user("Q")], "no answer"),
        ([user("Q"), assistant(" ")], "no answer"),
        ([user("Q"), assistant("A", weight=0)], "no answer"),
        ({"messages": []}, "no answer"),
        ({"prompt": "Q"}, "no answer"),
        ({"prompt": "Q", "completion": ""}, "no answer"),
        ([assistant("A")], "no prompt"),
        ([system("S"), assistant("A")], "no prompt"),
        ({"completion": "A"}, "no prompt"),
        ({"prompt": "", "completion": "A"}, "no prompt"),
        ({"instruction": "", "output": "A"}, "no prompt"),
        ([user("Q"), {"role": "narrator", "content": "A"}], 'message 2 has the unknown role "narr'),
        ([{"role": ["user"], "content": "Q"}], "unknown role"),
        ([{"content": "Q"}], "message 1 has no role"),
        ([user(None), assistant("A")], "has no content"),
        ([user(7), assistant("A")], "neither text nor"),
        ([user([{"type": "image_url", "image_url": {}}]), assistant("A")], 'type "image_url"'),
        ([user("Q"), assistant("A", weight=0.5)], "only 0 or 1"),
        ([user("Q"), assistant("", tool_calls=[call("{oops")])], "not valid JSON"),
        ([user("Q"), assistant("", tool_calls=[{"function": {}}])], "no name"),
        ([user("Q"), assistant("", tool_calls=[call({"a": b"x"})])], "bytes, which is not JSON"),
        ({"messages": ["Q", "A"]}, "not a message"),
        ({"messages": 3}, "not a list"),
        ({"instruction": "Q", "output": 3}, "not a list"),
        ([user("x\ud83d"), assistant("A")], r"U\+D83D"),
        ({"prompt": "Q", "completion": "A", "label": False}, "label==true"),
        ("Q and A", "neither an object"),
    ],
)
def test_bad_records(record, complaint):
    with pytest.raises(DataError, match=complaint):
        encode(record)


def test_the_kind_is_judged_over_many_records():
    chat, pair = {"messages": []}, {"chosen": "a", "rejected": "b"}
    assert detect_kind([{"text": "a"}, {"text": "b"}, chat]) == "text"
    assert detect_kind([{"prompt": "no answer"}, {"oops": 1}, chat]) == "chat"
    assert detect_kind([pair | chat]) == "preference"
    assert detect_kind([{"text": "a", "messages": 12}, "a line"]) == "text"
