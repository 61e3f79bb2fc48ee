"""The funnel, signals, duplicates side by side, shares, and trying a recipe."""

import json
import os
import random
import re
import subprocess
import sys
from pathlib import Path

import pytest

import tokenmill
from tests.support import ROOT, dataset_bytes, write_jsonl
from tests.web.serving import forgive_refusals, serving
from tokenmill.query.watching import Location, RawInput

WORDS = ["mill", "river", "wheel", "stone", "grain", "flour", "water", "night", "sack", "oven"]


def prose(seed, words):
    return " ".join(random.Random(seed).choices(WORDS, k=words)) + "."


# A document of each length from 1 to 100 characters, then a copy, and one with no text.
RECORDS = [{"body": "x" * length} for length in range(1, 101)] + [{"body": "x" * 50}, {"body": 7}]
ESSAY, QUESTION = prose(1, 200), prose(2, 20)
SIMILAR = [ESSAY, ESSAY.replace(".", " at dusk.").replace("mill ", "factory ", 1)]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("cleaning")
    crawl = write_jsonl(root / "crawl/a.jsonl", RECORDS).parent
    steps = {"min_chars": 20, "max_chars": 90, "dedup": True, "on_error": "skip", "workers": 1}
    held_out = write_jsonl(root / "held out.jsonl", [{"body": "y" * 30}])
    sources = [{"inputs": crawl, "name": "web", "license": "CC0"}, {"texts": ["z" * 40]}]
    with pytest.warns(tokenmill.TokenmillWarning, match="Bad records"):
        tokenmill.pack(crawl, root / "packed", tokenizer="bytes", val_input=held_out, **steps)
        tokenmill.clean(sources=sources, output=root / "text", **steps)
    write_jsonl(root / "essays.jsonl", [*SIMILAR, f"{prose(3, 300)} {QUESTION.upper()} The end."])
    exam = write_jsonl(root / "exam.jsonl", [f"Question: {QUESTION}"])
    options = {"near_dedup": True, "decontaminate": exam, "tokenizer": "bytes", "workers": 1}
    with pytest.warns(tokenmill.TokenmillWarning, match="Most of the data"):
        tokenmill.pack(root / "essays.jsonl", root / "essays", **options)
    tokenmill.mix({root / "packed": 0.4, root / "essays": 0.6}, root / "mixed", tokens=1905)
    return root


@pytest.fixture(scope="module")
def site(root):
    with serving("packed", "text", "essays", "mixed", "crawl", "essays.jsonl", cwd=root) as server:
        yield server


def run_in_shell(command, folder):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(["sh", "-ec", command], cwd=folder, env=os.environ | {"PATH": path}, check=True)


def test_each_step_of_the_funnel_opens_on_what_it_dropped(page, expect, site):
    page.goto(f"{site.url}#/datasets/packed")
    rows = page.get_by_role("table", name="Funnel").locator("tbody tr")
    expect(rows).to_contain_text(["read103", "readable1021", "length7329", "dedup721"])
    rows.get_by_role("link", name="length").focus()
    page.keyboard.press("Enter")
    expect(page.locator(".results")).to_contain_text("29 dropped")
    page.keyboard.press("ArrowRight")
    expect(page.locator(".card .tag")).to_have_text(["too long"] * 9)
    page.get_by_label("Step").select_option("readable (1)")
    expect(page.locator(".card")).to_contain_text(["a.jsonl:102"])


def test_a_signal_shows_the_documents_on_either_side_of_its_limits(page, expect, site):
    page.goto(f"{site.url}#/datasets/packed")
    page.get_by_role("link", name="characters").click()
    expect(page.locator(".limit")).to_have_text(["at least 20", "at most 90"])
    values = [20, 21, 22, 23, 19, 18, 17, 16, 90, 89, 88, 87, 91, 92, 93, 94]
    expect(page.locator(".value")).to_have_text(list(map(str, values)))
    expect(page.locator(".excerpt").first).to_have_text("x" * 20)
    page.locator(".index").first.click()
    expect(page.locator(".tokens")).to_have_text(f"<bos>{'x' * 20}<eos>")
    bins = site.api("datasets/packed/signal", signal="characters")["bins"]
    assert [sum(each[side] for each in bins) for side in ("kept", "dropped")] == [72, 30]
    assert site.refusal("datasets/packed/signal", signal="words") == (
        400,
        'There is no signal "words". Use one of: characters.',
    )


def test_how_it_was_made_makes_it_again(site, root, tmp_path):
    run_in_shell(site.api("datasets/packed")["command"], tmp_path)
    assert dataset_bytes(tmp_path / "out") == dataset_bytes(root / "packed")


def test_a_near_duplicate_and_a_contaminated_text_stand_beside_their_like(page, expect, site):
    page.goto(f"{site.url}#/datasets/essays/dropped?reason=near_duplicate")
    expect(page.locator("del")).to_have_text(["factory", "at dusk"])
    expect(page.locator("ins")).to_have_text(["mill"])
    page.goto(f"{site.url}#/datasets/essays/dropped")
    page.get_by_text("Beside the test item").focus()
    page.keyboard.press("Enter")
    expect(page.locator("mark")).to_have_count(2)
    found, item = page.locator("mark").all_text_contents()
    assert (found, item in QUESTION, len(item.split()) >= 13) == (item.upper(), True, True)
    page.get_by_role("link", name="Overview").click()
    expect(page.get_by_role("table", name="Benchmarks")).to_contain_text("exam.jsonl111")


def test_a_mixture_shows_its_shares_and_its_command(page, expect, site, root, tmp_path):
    page.goto(f"{site.url}#/datasets/mixed")
    train = tokenmill.open(root / "mixed")["train"]
    shares = [100 * each.tokens / train.tokens for each in train.manifest.sources]
    table = page.get_by_role("table", name="Shares")
    expect(table.locator("td:nth-child(2)")).to_have_text([f"{round(s, 1):g}%" for s in shares])
    expect(table.locator("th")).to_contain_text(["Asked for", "Available", "Epochs"])
    run_in_shell(page.locator("pre").text_content(), tmp_path)
    assert dataset_bytes(tmp_path / "out") == dataset_bytes(root / "mixed")


def test_cleaned_text_is_shown_with_no_word_of_tokens(page, expect, site):
    page.goto(f"{site.url}#/datasets/text")
    expect(page.get_by_role("table", name="Shares")).to_contain_text(re.compile("web99%.*CC0"))
    expect(page.locator(".loading")).to_have_count(0)
    assert not re.search(r"[Tt]oken(s|izer)\b", page.locator("main").text_content())
    page.get_by_role("searchbox").fill("zz")
    page.keyboard.press("Enter")
    page.locator(".index").click()
    expect(page.locator(".card")).to_have_text(re.compile(f"40 bytes{'z' * 40}$"))


def test_a_limit_is_moved_by_keyboard_and_its_command_does_the_same(page, expect, site, tmp_path):
    page.goto(site.url)
    page.get_by_role("link", name="crawl").click()
    totals = page.locator(".totals dd")
    expect(totals).to_contain_text(["101", "1"])
    page.get_by_role("spinbutton", name="characters, at least").fill("31")
    expect(totals).to_contain_text(["71", "31"])
    slider = page.get_by_role("slider", name="characters, at most")
    slider.focus()
    page.keyboard.press("PageDown")
    expect(page.locator("pre").last).to_contain_text("--max-chars 82")
    expect(totals).to_contain_text(["53", "49"])
    expect(slider).to_be_focused()
    expect(page).to_have_url(re.compile("max_chars"))
    page.reload()
    expect(totals).to_contain_text(["53", "49"])
    run_in_shell(page.locator("pre").last.text_content(), tmp_path)
    assert tokenmill.open(tmp_path / "cleaned").manifest.documents == 53

    page.get_by_role("spinbutton", name="characters, at least").fill("95")
    expect(page.get_by_role("alert")).to_contain_text("No document could pass both")
    expect(page.locator("pre")).to_have_count(0)
    forgive_refusals(page)


def test_a_quality_limit_goes_into_the_recipe_with_its_rules(page, expect, site, tmp_path):
    page.goto(f"{site.url}#/datasets/essays.jsonl/recipe")
    page.get_by_label("gopher").check()
    page.get_by_label("Signal").select_option("words")
    page.get_by_role("spinbutton", name="words, at least").fill("250")
    recipe = page.locator("pre").first
    expect(recipe).to_contain_text('"min_words" = 250')
    expect(page.locator(".rule").first).to_contain_text("2 documents past it")
    (tmp_path / "recipe.toml").write_text(recipe.text_content())
    found = tokenmill.preview(config=tmp_path / "recipe.toml")
    assert page.locator(".totals dd").nth(1).text_content() == str(sum(found.dropped.values()))
    page.get_by_label("gopher").uncheck()
    expect(recipe).not_to_contain_text("limits")


@pytest.mark.parametrize(
    "option",
    ["steps", "block_urls", "language_model", "decontaminate", "inputs", "output", "config", "ray"],
)
def test_a_request_names_no_file_model_or_step(site, option):
    status, message = site.refusal("datasets/crawl/recipe", {"options": {option: "step.py:run"}})
    assert (status, "cannot be tried here" in message) == (400, True)


def test_a_crawl_is_tried_as_a_run_would_read_it():
    from tokenmill.build.recipe_trial import try_recipe

    crawl, options = str(ROOT / "examples/crawl.warc.gz"), {"language": ["en"], "min_chars": 200}
    found = try_recipe(crawl, "", 500, options=options, signal="language", step=None)
    records = tokenmill.preview(crawl, limit=500, **options).records
    kept = [text[:400] for record in records for text in record.after]
    assert [each.excerpt for each in found["kept"]] == kept[:20] != []
    assert {"name": "eng_Latn", "kept": len(kept), "dropped": 0} in found["signal"]["labels"]


def test_no_option_that_can_be_tried_is_a_path():
    from tokenmill.build.recipe_trial import SAFE_OPTIONS
    from tokenmill.recipe.settings import OPTIONS

    assert [name for name in SAFE_OPTIONS if OPTIONS[name].is_path] == []


def test_trying_writes_nothing_and_an_input_is_not_browsed(site, root):
    before = sorted(root.rglob("*"))
    for name in ("crawl", "packed", "text"):
        found = site.api(f"datasets/{name}/recipe", {"options": {"max_chars": 20}})
        assert found["kept"][-1]["excerpt"] == "x" * 20
    assert sorted(root.rglob("*")) == before
    for part in ("documents", "search", "dropped", "check"):
        assert "not yet packed" in site.refusal(f"datasets/crawl/{part}", text="x")[1]


def test_shards_that_do_not_open_do_not_pass_for_an_input(tmp_path):
    (tmp_path / "notes.txt").write_text("About these shards")
    assert Location(str(tmp_path)).open() == RawInput(files=1, size=18)
    write_jsonl(tmp_path / "a.jsonl", ["a"])
    assert Location(str(tmp_path / "*.jsonl")).open().files == 1
    (tmp_path / "a.bin").write_bytes(bytes(8))
    with pytest.raises(tokenmill.TokenmillError, match="idx"):
        Location(str(tmp_path), options={"format": "megatron"}).open()


def test_datasets_that_do_not_open_do_not_pass_for_an_input(tmp_path):
    tokenmill.clean(texts=["A text."], output=tmp_path / "a")
    (tmp_path / "a/manifest.json").write_text("{")
    with pytest.raises(tokenmill.TokenmillError):
        Location(str(tmp_path / "*")).open()


def test_datasets_from_before_the_funnel_still_show(page, expect):
    folders = [path.parent for path in (ROOT / "tests/compatibility/v1").glob("*/manifest.json")]
    assert folders
    with serving(*folders) as server:
        for folder in folders:
            assert server.api(f"datasets/{folder.name}")["command"].startswith("tokenmill pack ")
            server.api(f"datasets/{folder.name}/dropped")
        page.goto(f"{server.url}#/datasets/{folders[0].name}")
        expect(page.locator("time")).to_be_visible()
        expect(page.locator(".loading, .failure")).to_have_count(0)
        page.goto("about:blank")


def test_no_view_of_the_cleaning_is_wider_than_a_phone(page, expect, site):
    page.set_viewport_size({"width": 360, "height": 700})
    options = json.dumps({"min_chars": 5})
    views = [
        "packed",
        "packed/signal",
        "essays/dropped",
        "mixed",
        f"crawl/recipe?options={options}",
    ]
    for view in views:
        page.goto("about:blank")
        page.goto(f"{site.url}#/datasets/{view}")
        expect(page.locator(".panel, .card").first).to_be_visible()
        expect(page.locator(".loading, .failure")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, view
