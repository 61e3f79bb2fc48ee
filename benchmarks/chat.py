"""Multi-turn chats with masks, end to end, beside `datasets.map` over `apply_chat_template`."""

import json
import random
import sys
from collections.abc import Iterator
from importlib import metadata
from itertools import cycle, islice
from pathlib import Path

from benchmarks.harness import TOKENMILL, Bench, Row
from tokenmill.parallel.process import usable_cores

CHATS = 50_000
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TARGET = 6

# transformers can mask only with a template that has generation tags, so it gets trl's rewrite.
PEER = """
import sys
import datasets
from transformers import AutoTokenizer

chats, out, model, template, cores = sys.argv[1:]
tokenizer = AutoTokenizer.from_pretrained(model)
tokenizer.chat_template = open(template).read()

def encode(batch):
    return tokenizer.apply_chat_template(
        batch["messages"], return_dict=True, return_assistant_tokens_mask=True
    )

data = datasets.Dataset.from_json(chats, cache_dir=out)
data = data.map(encode, batched=True, num_proc=int(cores), remove_columns=["messages"])
assert any(data[0]["assistant_masks"])
"""


def write_chats(bench: Bench, path: Path, count: int = CHATS) -> None:
    """Two to four exchanges each, of short questions and longer answers cut from the corpus."""
    rng = random.Random(0)
    texts = (record["text"] for record in islice(bench.records(), 200_000))
    passages = (text[n : n + 900] for text in texts for n in range(0, len(text) - 900, 900))
    supply = cycle(passage for passage in passages if passage[:40].strip())
    with path.open("w", encoding="utf-8") as file:
        for _ in range(count):
            messages = []
            for passage in islice(supply, rng.randint(2, 4)):
                cut, end = rng.randint(40, 200), rng.randint(300, 900)
                messages.append({"role": "user", "content": passage[:cut].strip()})
                messages.append({"role": "assistant", "content": passage[cut:end].strip() or "No."})
            file.write(json.dumps({"messages": messages}, ensure_ascii=False) + "\n")


def run(bench: Bench) -> Iterator[Row]:
    chats = bench.made("chats.jsonl", lambda path: write_chats(bench, path))
    tagged = metadata.distribution("trl").locate_file("trl/chat_templates/smollm2_training.jinja")
    pack = [*TOKENMILL, "pack", chats, "-o", bench.out, "-t", MODEL]
    peer = [sys.executable, "-c", PEER, chats, bench.out, MODEL, str(tagged), str(usable_cores())]
    ours = bench.medians({"tokenmill": pack})["tokenmill"]
    # The peer takes about a minute, so it runs once.
    theirs = bench.medians({"datasets.map": peer}, runs=1)["datasets.map"]
    size = f"{CHATS:,} chats ({chats.stat().st_size / 1e6:.0f} MB) with SmolLM2's tokenizer"
    yield Row(f"{size}: tokenmill", f"{ours:.1f} s, {CHATS / ours:,.0f} chats/s")
    yield Row("The same with `datasets.map` and `apply_chat_template`", f"{theirs:.1f} s")
    ratio = theirs / ours
    yield Row("Chats: tokenmill's lead", f"{ratio:.1f}x", f"at least {TARGET}x", ratio >= TARGET)
