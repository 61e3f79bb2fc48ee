import subprocess
import sys
from functools import partial

import pytest

import tokenmill
from tests.support import byte_texts, run_process, write_corpus, write_jsonl

pytestmark = pytest.mark.filterwarnings("ignore:Most of the data", "ignore:Bad records")
STEPS = """\
import tokenmill

BANNED = "lorem"

def drop_lorem(text):
    return None if BANNED in text else text.upper()

def divide(text):
    return text * (1 // len(text.replace("bad", "")) + 1)

@tokenmill.batch_step(signals=["stars"])
def well_rated(batch):
    stars = batch.field("meta.stars")
    batch.signal("stars", stars)
    batch.drop([count < 4 for count in stars])
"""


def packed(texts, folder, *steps, **options):
    return tokenmill.pack(texts=texts, output=folder, tokenizer="bytes", steps=steps, **options)


@pytest.fixture
def steps_file(tmp_path):
    (tmp_path / "steps.py").write_text(STEPS)
    return tmp_path / "steps.py"


def test_a_step_edits_or_drops_under_its_name(tmp_path):
    def no_lorem(text):
        return None if "lorem" in text else text

    data = packed(["a lorem", " b ", "x"], tmp_path, no_lorem, str.strip, lambda t: t.strip("x"))
    assert byte_texts(data["train"]) == ["b"]
    assert [(e.reason, e.step) for e in data.dropped()] == [
        ("no_lorem",) * 2,
        ("empty", "<lambda>"),
    ]
    assert [(row["step"], row["documents"], row["bytes"]) for row in data.info()["funnel"]] == [
        ("read", 3, 11),
        ("no_lorem", 2, 4),
        ("strip", 2, 2),
        ("<lambda>", 1, 1),
    ]


def test_a_step_is_made_once_to_check_it_and_once_for_the_work(tmp_path):
    log = str(tmp_path / "log")

    class Counted(tokenmill.Step):
        def __init__(self):
            with open(log, "a") as file:
                file.write("made\n")

        def apply(self, batch):
            pass

    records = [{"text": "One.", "unread": 1}]
    tokenmill.pack(records, tmp_path / "out", tokenizer="bytes", steps=Counted, workers=1)
    assert (tmp_path / "log").read_text() == "made\n" * 2


def test_a_batch_step_sees_fields_and_its_signals_are_stored(steps_file, tmp_path, cli):
    records = [{"text": f"{n} stars", "meta": {"stars": n}} for n in (5, 1)]
    source = write_jsonl(tmp_path / "in.jsonl", records)
    step = f"{steps_file}:well_rated"
    assert cli("clean", source, "-o", tmp_path / "out", "--step", step).status == 0
    data = tokenmill.open(tmp_path / "out")
    assert [(d.text, d.signals) for d in data["train"]] == [("5 stars", {"stars": 5})]
    assert [(e.reason, e.signals) for e in data.dropped()] == [("well_rated", {"stars": 1})]


def test_a_class_is_a_step(tmp_path):
    class Halves(tokenmill.Step):
        name = "halves"

        def apply(self, batch):
            batch.cut(lambda text: text.split("|"))

    assert byte_texts(packed(["a|b", "c"], tmp_path, Halves())["train"]) == ["a", "b", "c"]


def test_a_step_that_raises_is_named_with_both_places(steps_file, tmp_path, cli):
    source = write_jsonl(tmp_path / "in.jsonl", ["good", "bad", "fine"])
    command = (
        "pack",
        source,
        "-o",
        tmp_path / "out",
        "-t",
        "bytes",
        "--step",
        f"{steps_file}:divide",
    )
    stopped = cli(*command)
    assert stopped.status == 1
    assert f"{source}:2: the step divide raised ZeroDivisionError at {steps_file}:9" in stopped.err
    assert cli(*command, "--on-error", "skip", "--json").json()["dropped"] == {"invalid": 1}


def test_a_batch_step_that_raises_costs_only_the_bad_record(tmp_path):
    @tokenmill.batch_step
    def doubled(batch):
        batch.texts = [str(2 * int(text)) for text in batch.texts]

    data = packed(["1", "two", "3"], tmp_path, doubled, on_error="skip")
    assert byte_texts(data["train"]) == ["2", "6"]
    assert "ValueError" in next(data.dropped("invalid")).detail


def test_a_test_in_place_of_a_step_is_refused(tmp_path):
    with pytest.raises(tokenmill.DataError, match="returned bool, not the text to keep or None"):
        packed(["a"], tmp_path, lambda text: len(text) > 3)


@pytest.mark.parametrize(
    ("old", "new", "is_change"),
    [
        ('"lorem"', '"ipsum"', True),
        ("upper", "lower", True),
        ("import tokenmill\n", "import tokenmill  # A comment.\n\n\n", False),
        ("count < 4", "count < 3", False),
    ],
)
def test_changed_code_is_a_changed_setting(old, new, is_change, steps_file, tmp_path, cli):
    source = write_jsonl(tmp_path / "in.jsonl", ["one", "two"])
    command = ("clean", source, "-o", tmp_path / "out", "--step", f"{steps_file}:drop_lorem")
    assert cli(*command).status == 0
    steps_file.write_text(STEPS.replace(old, new))
    assert ("the step drop_lorem changed" if is_change else "up to date") in cli(*command).err


def test_what_a_function_holds_is_part_of_its_code(tmp_path):
    def longer(than, text):
        return text if len(text) > than else None

    for step in (partial(longer, 1), partial(longer, 1)):
        packed(["a", "bb", "ccc"], tmp_path, step)
    with pytest.raises(tokenmill.DataError, match="the step longer changed"):
        packed(["a", "bb", "ccc"], tmp_path, partial(longer, 2))


SCRIPT = """
import os, tokenmill
from neighbour import SUFFIX, mark

def with_pandas(text):
    import pandas
    return f"{text} {pandas.Series([os.getpid() != driver]).all()}"

driver = 0
steps = [with_pandas, mark, lambda text: text + SUFFIX]
data = tokenmill.clean("corpus", "out", steps=steps, workers=2)
print(data["train"][0].text[-7:], data.info()["steps"][-1]["digest"])
"""


def test_workers_run_a_scripts_functions_and_may_import_pandas(tmp_path):
    pytest.importorskip("pandas")
    write_corpus(tmp_path / "corpus")
    (tmp_path / "code").mkdir()
    (tmp_path / "code/neighbour.py").write_text("SUFFIX = '!?'\ndef mark(text): return text + '.'")
    (tmp_path / "code/script.py").write_text(SCRIPT)
    command = [sys.executable, "code/script.py"]
    first, again = (subprocess.check_output(command, cwd=tmp_path, text=True) for _ in range(2))
    assert first.startswith("True.!? ") and again == first


def test_forked_workers_run_a_file_of_steps(steps_file, tmp_path):
    corpus, step = write_corpus(tmp_path / "corpus"), f"{steps_file}:drop_lorem"
    done = run_process("clean", corpus, "-o", tmp_path / "out", "--step", step, "--json")
    assert done.json()["funnel"][-1]["step"] == "drop_lorem"


@pytest.mark.parametrize(
    ("address", "said"),
    [("{}", "names no function"), ("{}:other", "It has: drop_lorem, divide"), ("{}x:f", "No such")],
)
def test_a_wrong_address_is_a_usage_error(address, said, steps_file, tmp_path, cli):
    source = write_jsonl(tmp_path / "in.jsonl", ["a"])
    done = cli("clean", source, "-o", tmp_path / "out", "--step", address.format(steps_file))
    assert done.status == 2 and said in done.err
    assert not (tmp_path / "out").exists()


def test_an_error_names_the_file_of_a_function_that_was_sent(tmp_path):
    with pytest.raises(tokenmill.DataError, match=r"ZeroDivisionError at .*test_user_steps.py:\d"):
        packed(["a"], tmp_path, lambda text: 1 / 0)


def test_a_notebooks_step_may_load_its_model_in_a_cached_function(tmp_path):
    cell = {"__name__": "__main__"}
    code = """
import functools

@functools.cache
def marks(count):
    return "!" + marks(count - 1) if count else ""

def shout(text):
    return text + marks(2)
"""
    exec(code, cell)
    assert byte_texts(packed(["a"], tmp_path, cell["shout"])["train"]) == ["a!!"]


def test_a_file_of_steps_is_run_anew_for_each_run(tmp_path):
    words, file = tmp_path / "words.txt", tmp_path / "steps.py"
    words.write_text("a")
    file.write_text(
        f"import pathlib\nBAD = pathlib.Path({str(words)!r}).read_text()\nseen = []\n"
        "def f(text):\n    seen.append(text)\n    return None if text == BAD else text\n"
    )
    for _ in range(2):
        assert byte_texts(packed(["a", "b"], tmp_path / "out", f"{file}:f")["train"]) == ["b"]
    words.write_text("b")
    with pytest.raises(tokenmill.DataError, match="the step f changed"):
        packed(["a", "b"], tmp_path / "out", f"{file}:f")


def test_a_class_may_declare_a_signal_by_name(tmp_path):
    class Measure(tokenmill.Step):
        signals = ("size",)

        def apply(self, batch):
            batch.signal("size", batch.measure(len))

    assert packed(["abc"], tmp_path, Measure)["train"][0].signals == {"size": 3}


@pytest.mark.parametrize(
    ("members", "said"),
    [
        ({"apply": lambda self, batch: ["A"]}, "the step Mine returned a value"),
        ({"__init__": lambda self, limit: None}, "name an instance of Mine"),
        ({"load": lambda self: {}["Model"]}, r"KeyError at .*\('Model'\)"),
        ({"signals": [tokenmill.Signal("tokens", kind="count")]}, "a name that is in use"),
    ],
)
def test_a_mistake_in_a_class_is_named(members, said, tmp_path):
    step = type("Mine", (tokenmill.Step,), {"apply": lambda self, batch: None} | members)
    with pytest.raises(tokenmill.TokenmillError, match=said):
        packed(["a"], tmp_path, step)


def test_a_step_never_shares_a_row_with_a_step_over_the_corpus(tmp_path):
    def dedup_lines(text):
        return None if text == "a" else text

    funnel = packed(["a", "b", "c"], tmp_path, dedup_lines, dedup_lines=2).info()["funnel"]
    rows = [(row["step"], row["documents"]) for row in funnel]
    assert rows == [("read", 3), ("dedup_lines_2", 2), ("dedup_lines", 2)]


@pytest.mark.parametrize("change", ["rules.MARK = '?'", "rules.inner.END = '?'", "f.more = '?'"])
def test_what_a_step_reaches_through_a_module_is_part_of_its_code(change, tmp_path, monkeypatch):
    (tmp_path / "my_rules.py").write_text("import my_inner as inner\nMARK = '!'\n")
    (tmp_path / "my_inner.py").write_text("END = '.'\ndef ended(text):\n    return text + END\n")
    monkeypatch.syspath_prepend(tmp_path)
    cell = {"__name__": "__main__"}
    code = "def f(text):\n    return rules.inner.ended(text + rules.MARK + f.more)\nf.more = ''"
    try:
        exec(f"import my_rules as rules\n{code}", cell)
        for _ in range(2):
            assert byte_texts(packed(["a"], tmp_path / "out", cell["f"])["train"]) == ["a!."]
        exec(change, cell)
        with pytest.raises(tokenmill.DataError, match="the step f changed"):
            packed(["a"], tmp_path / "out", cell["f"])
    finally:
        del sys.modules["my_rules"], sys.modules["my_inner"]
