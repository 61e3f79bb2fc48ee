"""The web app, timed inside Chromium against a real server."""

import statistics
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from playwright.sync_api import Page, sync_playwright

import tokenmill
from benchmarks.harness import Bench, Row
from tests.web.serving import Server, launch_chromium, serving

# Resolves with the milliseconds from `act` to the frame after `isDone` first holds.
_TIMED = """
const timed = (act, isDone) => new Promise((resolve) => {
  const began = performance.now();
  const watcher = new MutationObserver(() => {
    if (!isDone()) return;
    watcher.disconnect();
    requestAnimationFrame(() => setTimeout(() => resolve(performance.now() - began)));
  });
  watcher.observe(document.querySelector("main"), {childList: true, subtree: true});
  act();
});
"""
_KEYSTROKE = f"""() => {{ {_TIMED}
  const before = document.querySelector(".tokens");
  const type = () => document.execCommand("insertText", false, "e");
  return timed(type, () => document.querySelector(".tokens") !== before);
}}"""
_VISIT = f"""([address, selector]) => {{ {_TIMED}
  const before = document.querySelector(selector);
  const isDone = () => ![null, before].includes(document.querySelector(selector));
  return timed(() => (location.hash = address), isDone);
}}"""
# Five lines a frame is a brisk turn of the wheel. It starts afresh at each fifth of the text.
_SCROLL = """async () => {
  const scroller = document.querySelector(".scroller");
  const frame = () => new Promise(requestAnimationFrame);
  const gaps = [];
  for (let fifth = 0; fifth < 5; fifth++) {
    scroller.scrollTop = (scroller.scrollHeight * fifth) / 5;
    for (let step = 0, last = await frame(); step < 60; step++) {
      scroller.scrollTop += 145;
      const now = await frame();
      gaps.push(now - last);
      last = now;
    }
  }
  return gaps;
}"""


def run(bench: Bench) -> Iterator[Row]:
    packed = bench.packed()
    text = ""
    for record in bench.records():
        if len(text := text + record["text"]) > 1_000_000:
            break
    with serving(packed, "-t", "gpt2") as server, sync_playwright() as playwright:
        if (browser := launch_chromium(playwright)) is None:
            raise SystemExit("The web benchmark needs Chromium: put one on PATH.")
        page = browser.new_page(viewport={"width": 1280, "height": 900})
        server.api("inspect", {"text": text[:100], "tokenizers": ["gpt2", "dataset:packed"]})
        # This comes before the overview, which would start the check.
        yield _while_busy(server)
        yield from _inspecting(page, server, text, bench.runs)
        yield from _browsing(page, server, bench.runs)
        browser.close()


def _inspecting(page: Page, server: Server, text: str, runs: int) -> Iterator[Row]:
    def show(text: str) -> None:
        file = {"name": "a.txt", "mimeType": "text/plain", "buffer": text.encode()}
        page.locator("[type=file]").set_input_files(file)
        page.locator(".summary", has_text=f"{len(text):,} characters").wait_for(timeout=120_000)

    page.goto(f"{server.url}#/inspect?t=gpt2&text=")
    text = text.replace("\r", "")
    show(text[:5000])
    took = statistics.median(page.evaluate(_KEYSTROKE) for _ in range(10 * runs))
    yield Row("Keystroke to tokens, 5,000 characters", f"{took:.0f} ms", "under 100 ms", took < 100)

    show(text[: tokenmill.load_tokenizer("gpt2").align(text[:500_000]).ends[:100_000][-1]])
    tokens = page.locator(".headline dd").first.text_content()
    gaps = page.evaluate(_SCROLL)
    usual, slow = statistics.median(gaps), statistics.quantiles(gaps, n=20)[-1]
    figure = f"{usual:.0f} ms a frame; 95% within {slow:.0f} ms"
    yield Row(f"Scrolling {tokens} tokens", figure, "95% within two frames (34 ms)", slow < 34)


def _browsing(page: Page, server: Server, runs: int) -> Iterator[Row]:
    """Each address is new to the browser, and time runs until its content is painted."""
    [*_, last] = server.api("datasets/packed/categories")["categories"]
    page.goto(f"{server.url}#/")
    page.locator(".dataset").wait_for()
    for size in (20, 500):
        pages = -(-last["documents"] // size)
        start = f"#/datasets/packed/browse?category={last['name']}&size={size}&view=tokens"
        numbers = sorted({1 + pages * step // (4 * runs) for step in range(4 * runs + 1)})
        times = [page.evaluate(_VISIT, [f"{start}&page={n}", ".card"]) for n in numbers]
        yield _page_row(f"A page of {size} documents, until the first are shown", times)
    whole = page.evaluate(_VISIT, [start, f".card:nth-child({min(size, last['documents'])})"])
    yield Row(f"A page of {size} documents, until the last is there", f"{whole:.0f} ms")
    visits = [
        [f"#/datasets/packed/documents/{n * 7}?view=tokens", ".card"] for n in range(4 * runs)
    ]
    yield _page_row("One document", [page.evaluate(_VISIT, visit) for visit in visits])
    visits = [[f"#/datasets/packed?n={n}", ".histogram"] for n in range(runs)]
    yield _page_row("The overview", [page.evaluate(_VISIT, visit) for visit in visits])


def _page_row(what: str, times: list[float]) -> Row:
    figure = f"{statistics.median(times):.0f} ms; slowest {max(times):.0f} ms"
    return Row(what, figure, "under 200 ms", max(times) < 200)


def _while_busy(server: Server) -> Row:
    """Time pages of documents for as long as searches, a check and a comparison run."""

    def page_ms() -> float:
        began = time.perf_counter()
        server.api("datasets/packed/documents", page=3)
        return 1000 * (time.perf_counter() - began)

    idle = statistics.median(page_ms() for _ in range(20))
    with ThreadPoolExecutor(4) as pool:
        jobs = [pool.submit(server.api, "datasets/packed/search", text=t) for t in ("the", "e ")]
        jobs.append(pool.submit(server.api, "compare", tokenizer="gpt2", dataset="packed"))
        jobs.append(pool.submit(server.api, "datasets/packed/check"))
        times = [page_ms()]
        while not all(job.done() for job in jobs):
            times.append(page_ms())
            time.sleep(0.05)
        for job in jobs:
            job.result()
    usual = statistics.median(times)
    figure = f"{usual:.0f} ms; slowest {max(times):.0f} ms; {idle:.0f} ms when idle"
    what = "A request during two searches, a check and a comparison"
    return Row(what, figure, "under 200 ms", max(times) < 200)
