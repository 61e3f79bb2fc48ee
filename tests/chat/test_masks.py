import json
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.chat.support import (
    CHATML,
    TOOLS,
    assistant,
    call,
    result,
    system,
    trained,
    trl_templates,
    user,
    with_trl,
)
from tests.support import real_tokenizer
from tokenmill import DataError, UsageError, encode_chat, load_tokenizer

TWO_TURNS = [user("Hi"), assistant("Hello."), user("Bye"), assistant("Farewell.")]
THINKING = [
    user("Q1"),
    assistant("A1", reasoning_content="R1"),
    user("Q2"),
    assistant("A2", reasoning_content="R2"),
]


def test_a_stock_template_trains_each_answer_with_its_stop():
    tokenizer = real_tokenizer("smollm2")
    chat = encode_chat(TWO_TURNS, tokenizer=tokenizer)
    assert tokenizer.pad_id == tokenizer.eos_id == chat.ids[chat.mask][-1]
    assert trained(chat, tokenizer) == ["Hello.<|im_end|>", "Farewell.<|im_end|>"]
    assert chat.ids.tolist() == tokenizer.encode(chat.text, allow_special=True)
    assert chat.turn_roles == ["system", "user", "assistant", "user", "assistant"]
    headers = [tokenizer.decode(chat.ids[start:]).split("\n")[0] for start in chat.turn_starts]
    assert headers == [f"<|im_start|>{role}" for role in chat.turn_roles]


def test_train_on():
    assert trained(encode_chat(TWO_TURNS, tokenizer="bytes", train_on="last")) == [
        " Farewell.<eos>"
    ]
    assert encode_chat(TWO_TURNS, tokenizer="bytes", train_on="all").mask.all()
    with pytest.raises(UsageError, match="one document"):
        encode_chat(TWO_TURNS, tokenizer="bytes", train_on="each")


def test_an_opening_greeting_and_two_answers_in_a_row():
    messages = [assistant("Hi"), user("Q"), assistant("A"), assistant("B"), user("Thanks")]
    chat = encode_chat(messages, tokenizer="bytes", template=CHATML)
    assert trained(chat) == ["Hi<|im_end|>", "A<|im_end|>", "B<|im_end|>"]


@pytest.mark.parametrize(("bos", "count"), [(None, 1), (True, 1), (False, 0)])
def test_a_template_with_bos_and_a_tokenizer_that_adds_one(bos, count):
    chat = with_trl("llama3", TWO_TURNS, bos=bos)
    assert (chat.ids == 256).sum() == (chat.ids[0] == 256) == count
    assert trained(chat) == ["Hello.<|eot_id|>", "Farewell.<|eot_id|>"]


def test_bos_and_eos_on_request():
    chat = encode_chat(TWO_TURNS[:2], tokenizer="bytes", template=CHATML, bos=True, eos=True)
    assert (chat.ids[0], chat.ids[-1], trained(chat)) == (256, 257, ["Hello.<|im_end|>"])


@pytest.mark.parametrize("name", ["smollm2", "mistral-spm", "t5", "cl100k_base", "bytes"])
def test_special_token_text_in_content_stays_text(name):
    tokenizer = real_tokenizer(name)
    eos = tokenizer.decode([tokenizer.eos_id]) or "</s>"
    arguments = {f"a{eos}": f"b {eos}"}
    messages = [user(f"x {eos} y"), assistant(f"z {eos} z", tool_calls=[call(arguments)])]
    chat = encode_chat(messages, tokenizer=tokenizer, template="plain")
    assert (chat.ids == tokenizer.eos_id).nonzero()[0].tolist() == [len(chat.ids) - 1]
    assert chat.mask[-1]
    assert chat.counts["special_text"] == 1
    allowed = encode_chat(messages, tokenizer=tokenizer, template="plain", allow_special=True)
    assert (allowed.ids == tokenizer.eos_id).sum() == 5


def test_special_token_text_across_a_prompt_and_its_completion_stays_text():
    chat = encode_chat({"prompt": "a<eo", "completion": "s>b"}, tokenizer="bytes")
    assert chat.ids.tolist() == [256, *b"a<eos>b", 257]


def test_a_token_across_the_boundary_is_trained_and_counted():
    tokenizer = real_tokenizer("gpt2")
    chat = encode_chat({"prompt": "The sky is ", "completion": "blue"}, tokenizer=tokenizer)
    assert chat.ids.tolist() == [*tokenizer.encode("The sky is blue"), 50256]
    assert trained(chat, tokenizer) == [" blue<|endoftext|>"]
    assert chat.counts["straddling_tokens"] == 1


def test_offsets_survive_a_normaliser_that_leaves_the_total_unchanged(tmp_path):
    """NFC takes a byte from e + U+0301, and gives U+0958 three more."""
    spec = json.loads(real_tokenizer("gpt2").files["tokenizer.json"])
    (tmp_path / "tokenizer.json").write_text(json.dumps(spec | {"normalizer": {"type": "NFC"}}))
    record = {"prompt": "e\u0301 " * 3 + "a b", "completion": " c d \u0958"}
    chat = encode_chat(record, tokenizer=tmp_path)
    assert trained(chat, tmp_path) == [" c d \u0915\u093c<|endoftext|>"]


def test_sentencepiece_masks():
    tokenizer = real_tokenizer("mistral-spm")
    chat = encode_chat(TWO_TURNS, tokenizer=tokenizer, template=trl_templates()["mistral"])
    pieces = [tokenizer.pieces[id_] for id_ in chat.ids[chat.mask]]
    assert "".join(pieces) == "▁Hello.</s>▁Farewell.</s>"
    assert (chat.ids == tokenizer.bos_id).sum() == 1


PIECES = ["a", "é", "鬱", " ", "\n", "1", '"', "<|im_end|>", "<|im_start|>assistant\n", "zqx0xqz"]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=6).map(lambda parts: "".join(parts) + "x")


@given(st.lists(st.tuples(TEXTS, TEXTS), min_size=1, max_size=3))
def test_no_content_moves_a_mask(turns):
    messages = [m for asked, answer in turns for m in (user(asked), assistant(answer))]
    tokenizer = real_tokenizer("smollm2")
    chat = encode_chat(messages, tokenizer=tokenizer)
    assert tokenizer.decode(chat.ids) == chat.text
    assert tokenizer.is_control[chat.ids].sum() == 2 * (len(messages) + 1)
    for span, (_, answer) in zip(trained(chat, tokenizer), turns, strict=True):
        # The header's newline is trained when it shares a token with the answer's first space.
        assert span in (f"{answer}<|im_end|>", f"\n{answer}<|im_end|>" * answer[0].isspace())


def test_qwen3_drops_earlier_reasoning_and_it_is_counted():
    chat = with_trl("qwen3", THINKING)
    assert trained(chat) == ["A1<|im_end|>", "<think>\nR2\n</think>\n\nA2<|im_end|>"]
    assert chat.counts["dropped_reasoning"] == 1
    inline = [
        assistant(f"<think>\n{m['reasoning_content']}\n</think>\n\n{m['content']}")
        if m["role"] == "assistant"
        else m
        for m in THINKING
    ]
    again = with_trl("qwen3", inline)
    assert (again.text, again.mask.tolist()) == (chat.text, chat.mask.tolist())
    assert again.counts["dropped_reasoning"] == 1


def test_what_the_prompt_supplies_is_not_trained():
    assert trained(with_trl("qwen3_5_think", THINKING[:2])) == ["R1\n</think>\n\nA1<|im_end|>"]
    off = {"enable_thinking": False}
    assert trained(with_trl("qwen3", TWO_TURNS[:2], template_arg=off)) == ["Hello.<|im_end|>"]
    own = {"messages": TWO_TURNS[:2], "chat_template_kwargs": off}
    assert trained(with_trl("qwen3", own)) == ["Hello.<|im_end|>"]


def test_a_closing_tag_that_only_history_has_is_not_trained():
    chat = with_trl("deepseekv4_1_flash", THINKING)
    assert trained(chat) == ["A1<｜end▁of▁sentence｜>", "R2</think>A2<｜end▁of▁sentence｜>"]
    assert chat.counts["unlike_inference"] == 1


def test_a_missing_final_stop_is_supplied():
    messages = [user("Q"), assistant("", tool_calls=[call({})])]
    assert trained(with_trl("glm5", TWO_TURNS)) == ["Hello.<|user|>", "Farewell.<|user|>"]
    assert trained(with_trl("glm5", messages))[0].endswith("</tool_call><|observation|>")


def test_a_turn_ends_at_the_first_of_the_models_stops(tmp_path):
    spec = json.loads(real_tokenizer("smollm2").files["tokenizer.json"])
    (tmp_path / "tokenizer.json").write_text(json.dumps(spec))
    (tmp_path / "tokenizer_config.json").write_text('{"eos_token": "<|endoftext|>"}')
    template = CHATML.replace("{% endif %}", "{% else %}{{ eos_token }}{% endif %}")
    only_eos = encode_chat(TWO_TURNS[:2], tokenizer=tmp_path, template=template)
    assert trained(only_eos, tmp_path) == ["Hello.<|im_end|>\n<|endoftext|>"]
    (tmp_path / "generation_config.json").write_text('{"eos_token_id": [0, 2]}')
    both = encode_chat(TWO_TURNS[:2], tokenizer=tmp_path, template=template)
    assert trained(both, tmp_path) == ["Hello.<|im_end|>"]


@pytest.mark.parametrize("name", ["qwen2_5", "llama3_1", "gptoss", "deepseekv3", "lfm2_2_5_v3"])
def test_arguments_as_an_object_or_as_json_give_the_same_tokens(name):
    arguments = {"city": 'O\'Hare "north"\nside', "days": 2}
    one, other = (
        with_trl(name, [user("Q"), assistant(None, tool_calls=[call(form)]), result('say "hi"')])
        for form in (arguments, json.dumps(arguments))
    )
    assert (one.ids.tolist(), one.mask.tolist()) == (other.ids.tolist(), other.mask.tolist())
    [span] = trained(one)
    assert "Hare" in span
    assert "{'city" not in span
    assert '\\"city' not in span


@pytest.mark.parametrize("name", ["qwen3", "llama3_1", "smolvlm"])
def test_a_developer_and_content_parts_are_never_lost(name):
    parts = [{"type": "text", "text": "Question"}]
    chat = with_trl(name, [{"role": "developer", "content": "Rule"}, user(parts), assistant("A")])
    assert chat.text == with_trl(name, [system("Rule"), user("Question"), assistant("A")]).text
    assert "Rule" in chat.text
    assert "Question" in chat.text


CALLING = [user("Q"), assistant("", tool_calls=[call({"city": "Oslo"})])]
PARALLEL = [user("Q"), assistant("", tool_calls=[call({"city": "A"}), call({"city": "B"}, 2)])]


@pytest.mark.parametrize(
    ("name", "record", "complaint"),
    [
        ("smollm2", CALLING, "leaves out tool calls"),
        ("smollm2", {"messages": TWO_TURNS, "tools": TOOLS}, "leaves out the list of tools"),
        ("gptoss", PARALLEL, "leaves out a tool call in message 2"),
        ("gemma", [system("S"), *TWO_TURNS], "System role not supported"),
        ("phi3", [user("Q"), result("T"), assistant("A")], "leaves out"),
        ("qwen3", [user("Q"), assistant("End with </think>, then talk.")], "cuts the answer"),
        ("qwen3", [user("Q"), assistant("It is </think>"), *TWO_TURNS], "cuts the answer"),
        ("nemotron_3_nano", [user("Q"), assistant("A </think> B"), *TWO_TURNS], "does not mark"),
    ],
)
def test_a_conversation_that_the_template_would_damage_is_refused(name, record, complaint):
    with pytest.raises(DataError, match=complaint):
        with_trl(name, record)


@pytest.mark.parametrize(
    ("template", "complaint"),
    [
        ("{% for m in messages %}{{ m.content }} {% endfor %}", "nothing before an answer"),
        (CHATML.replace("<|im_end|>", "").replace("<|im_start|>", "# "), "no stop token"),
        (CHATML.partition("{% if")[0], "no generation prompt"),
        (CHATML.replace("m.content", "m.content[:12]"), "cannot be proved"),
        (CHATML.replace("m.content", "m.text"), "does not print"),
        ("{{ messages.__class__.__mro__[1] }}", "unsafe"),
        ("{{ messages.append(1) }}", "unsafe"),
        ("{{ dict.clear(messages[0]) }}", "no attribute 'clear'"),
        ("{{ messages[0].update(role='x') }}", "unsafe"),
    ],
)
def test_a_template_that_cannot_be_understood_is_refused(template, complaint):
    with pytest.raises(DataError, match=complaint):
        encode_chat(
            [user("A longer question"), assistant("A")], tokenizer="bytes", template=template
        )


def test_the_date_is_fixed_and_can_be_set():
    assert "Today Date: 01 Jan 2026" in with_trl("llama3_2", TWO_TURNS).text
    chosen = with_trl("llama3_2", TWO_TURNS, template_arg={"today": "2030-05-06"})
    assert "Today Date: 06 May 2030" in chosen.text


def test_sources_of_a_template(tmp_path):
    (tmp_path / "t.jinja").write_text(CHATML)
    model = tmp_path / "model"
    model.mkdir()
    for name, data in load_tokenizer("bytes").files.items():
        (model / name).write_bytes(data)
    for_tools = "{{ tools | tojson }}" + CHATML
    named = [{"name": "default", "template": CHATML}, {"name": "tool_use", "template": for_tools}]
    (model / "tokenizer_config.json").write_text(json.dumps({"chat_template": named}))
    shutil.copy(model / "tokenizer_config.json", tmp_path / "config.json")
    expected = encode_chat(TWO_TURNS, tokenizer=model).text
    assert expected.startswith("<|im_start|>user\nHi")
    for source in (tmp_path / "t.jinja", tmp_path / "config.json", model, CHATML):
        assert encode_chat(TWO_TURNS, tokenizer="bytes", template=source).text == expected
    with_tools = encode_chat({"messages": TWO_TURNS, "tools": TOOLS}, tokenizer=model)
    assert with_tools.text == json.dumps(TOOLS) + expected


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"template": "missing.jinja"}, 'no template at "missing.jinja"'),
        ({"template": "bytes"}, "has no chat template"),
        ({"template": "{% if %}"}, "not valid Jinja"),
        ({"template_arg": {"messages": []}}, "cannot set messages"),
        ({"template_arg": {"today": "soon"}}, "cannot be"),
        ({"eos_token": "a"}, "must be an added token"),
        ({"dedup": True}, "does not apply"),
    ],
)
def test_wrong_options(options, complaint):
    with pytest.raises(UsageError, match=complaint):
        encode_chat(TWO_TURNS, tokenizer="bytes", **options)
