import subprocess
import sys

import pytest

from tests.training import data
from tests.training.data import as_lists
from tokenmill import UsageError

torch = pytest.importorskip("torch")
DataLoader = torch.utils.data.DataLoader


@pytest.mark.parametrize("kind", ["chat", "pairs"])
def test_a_split_gives_padded_tensors_in_forked_workers(splits, kind):
    loader = DataLoader(splits[kind], batch_size=5, num_workers=2, multiprocessing_context="fork")
    found = list(loader)
    assert {array.dtype for batch in found for array in batch.values()} == {torch.int64}
    assert as_lists(found) == as_lists(splits[kind].batches(batch_size=5))


def test_a_split_gives_padded_tensors_in_a_spawned_worker(splits):
    mixed = torch.utils.data.ConcatDataset([splits["chat"], splits["packed"]])
    loader = DataLoader(mixed, 5, shuffle=True, num_workers=1, multiprocessing_context="spawn")
    stored = [data.labels_of(doc) for kind in ("chat", "packed") for doc in splits[kind]]
    assert sorted(data.unpadded(loader, "labels")) == sorted(stored)


def test_a_list_of_documents_gives_padded_tensors_in_a_spawned_worker(splits):
    loader = DataLoader(list(splits["chat"]), 5, num_workers=1, multiprocessing_context="spawn")
    assert as_lists(loader) == as_lists(splits["chat"].batches(batch_size=5))


def test_text_documents_are_padded_whole(splits):
    loader = DataLoader(splits["text"], batch_size=7)
    assert data.unpadded(loader, "labels") == [doc.ids.tolist() for doc in splits["text"]]


def test_ones_own_collate_function_gets_documents(splits):
    loader = DataLoader(splits["text"], batch_size=7, num_workers=2, collate_fn=list)
    assert [doc.text for batch in loader for doc in batch] == [
        f"<bos>{text}<eos>" for text in data.texts(60)
    ]


@pytest.mark.parametrize(
    ("kind", "start"),
    [("text", "fork"), ("packed", "fork"), ("pairs", "fork"), ("packed", "spawn")],
)
def test_workers_resume_batches_in_order(splits, kind, start):
    batches = splits[kind].batches(batch_size=2, seq_len=320, seed=0, start_step=1)
    loader = DataLoader(
        batches,
        batch_size=None,
        sampler=batches.steps,
        num_workers=2 if start == "fork" else 1,
        multiprocessing_context=start,
    )
    assert len(loader) == len(batches) - 1 > 1
    assert as_lists(loader) == as_lists(batches)


def test_documents_from_workers_share_one_tokenizer(splits):
    documents = list(DataLoader(splits["chat"], batch_size=None, num_workers=2))
    assert [doc.text for doc in documents] == [doc.text for doc in splits["chat"]]
    assert len({id(doc.tokenizer) for doc in documents}) == 1


def test_a_loader_cannot_replay_the_steps_before_a_resumption(splits):
    batches = splits["chat"].batches(batch_size=2, start_step=3)
    with pytest.raises(UsageError, match=r"sampler=batches\.steps"):
        list(DataLoader(batches, batch_size=None))


def test_reading_never_imports_torch(tmp_path):
    path = data.pack(tmp_path, data.chats(3), template="plain").path
    script = (
        "import sys, tokenmill; split = tokenmill.open(sys.argv[1])['train'];"
        "split[0], list(split.batches(batch_size=2)); sys.exit('torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, path], check=True)


def test_a_tiny_model_learns_from_byte_batches(tmp_path):
    dataset = data.pack(tmp_path, data.texts(400), val=0.2)
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Embedding(258, 32), torch.nn.Linear(32, 258))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.03)

    def loss_of(batch):
        logits = model(torch.from_numpy(batch["input_ids"]))[:, :-1]
        targets = torch.from_numpy(batch["labels"])[:, 1:]
        return torch.nn.functional.cross_entropy(logits.flatten(0, 1), targets.flatten())

    (held_out,) = dataset["val"].batches(batch_size=1000, seq_len=32, drop_last=False)
    before = loss_of(held_out).item()
    for epoch in range(2):
        for batch in dataset["train"].batches(batch_size=8, seq_len=32, seed=0, epoch=epoch):
            optimizer.zero_grad()
            loss_of(batch).backward()
            optimizer.step()
    # Words are drawn at random, so a loss near 0 would mean that inputs give labels away.
    assert 0.5 < loss_of(held_out).item() < before / 3


def test_only_a_loader_changes_anything_in_torch(tmp_path):
    path = data.pack(tmp_path, data.texts(4)).path
    script = """
import pickle, sys
from torch.utils.data import DataLoader, _utils
before = dict(_utils.collate.default_collate_fn_map)
import tokenmill
split = tokenmill.open(sys.argv[1])["train"]
documents = pickle.loads(pickle.dumps([split[0], *split, split[:2][0]]))
[own] = DataLoader(documents, batch_size=6, collate_fn=tokenmill.collate)
assert _utils.collate.default_collate_fn_map == before
[default] = DataLoader(documents[1:5], batch_size=4)
assert default["labels"].equal(own["labels"][1:5])
"""
    subprocess.run([sys.executable, "-c", script, path], check=True)
