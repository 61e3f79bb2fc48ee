"""TRL's real trainers, on a random model of one layer, fed as docs/training.md says."""

import math
from copy import deepcopy

import numpy as np
import pytest

from tests.support import real_tokenizer
from tests.training import data

torch = pytest.importorskip("torch")
datasets = pytest.importorskip("datasets")
transformers = pytest.importorskip("transformers")
trl = pytest.importorskip("trl")

# Llama 3's way: the template begins with BOS, and the tokenizer adds one too.
TEMPLATE = (
    "{{ bos_token }}{% for message in messages %}"
    "<|{{ message.role }}|>\n{{ message.content }}{{ eos_token }}{% endfor %}"
    "{% if add_generation_prompt %}<|assistant|>\n{% endif %}"
)


@pytest.fixture(scope="module")
def with_bos(tmp_path_factory):
    """The folder of a small tokenizer that adds BOS, and pads with EOS."""
    import tokenizers

    core = tokenizers.ByteLevelBPETokenizer()
    specials = ["<s>", "</s>", "<|user|>", "<|assistant|>", "<|end|>"]
    core.train_from_iterator(data.texts(50), 320, special_tokens=specials, show_progress=False)
    core.post_processor = tokenizers.processors.TemplateProcessing(
        single="<s> $A", special_tokens=[("<s>", 0)]
    )
    folder = tmp_path_factory.mktemp("with-bos")
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizers.Tokenizer.from_str(core.to_str()),
        bos_token="<s>",
        eos_token="</s>",
        pad_token="</s>",
        chat_template=TEMPLATE,
    ).save_pretrained(folder)
    return folder


@pytest.fixture(params=["smollm2", "with-bos"])
def tokenizer(request, with_bos):
    return with_bos if request.param == "with-bos" else real_tokenizer(request.param)


def tiny_model(vocab_size):
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    config = transformers.LlamaConfig(vocab_size=vocab_size, num_hidden_layers=1, **sizes)
    return transformers.LlamaForCausalLM(config)


def load(dataset, tmp_path):
    return datasets.load_dataset(dataset.path, cache_dir=str(tmp_path / "cache"))


def train(method, dataset, tmp_path, **settings):
    """Train for an epoch, and return each batch as the loss function got it."""
    seen = []

    class Recording(getattr(trl, f"{method}Trainer")):
        def compute_loss(self, model, inputs, *more, **options):
            seen.append(deepcopy(inputs))
            return super().compute_loss(model, inputs, *more, **options)

    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(f"{dataset.path}/tokenizer")
    model = tiny_model(len(tokenizer))
    before = model.lm_head.weight.detach().clone()
    arguments = getattr(trl, f"{method}Config")(
        output_dir=str(tmp_path / "run"),
        max_length=None,
        num_train_epochs=1,
        per_device_train_batch_size=3,
        learning_rate=1e-2,
        use_cpu=True,
        bf16=False,
        report_to="none",
        save_strategy="no",
        disable_tqdm=True,
        **settings,
    )
    result = Recording(
        model=model,
        args=arguments,
        train_dataset=load(dataset, tmp_path)["train"],
        processing_class=tokenizer,
        **({"ref_model": tiny_model(len(tokenizer))} if method == "DPO" else {}),
    ).train()
    assert 0 < result.training_loss < math.inf
    assert not torch.equal(before, model.lm_head.weight)
    return seen


def stored_chats(dataset):
    return sorted((doc.ids.tolist(), data.labels_of(doc)) for doc in dataset["train"])


def test_sft_batches_hold_exactly_our_labels(tokenizer, tmp_path):
    dataset = data.pack(tmp_path, data.chats(7), tokenizer)
    seen = train("SFT", dataset, tmp_path)
    found = zip(data.unpadded(seen), data.unpadded(seen, "labels"), strict=True)
    assert sorted(found) == stored_chats(dataset)
    assert all((batch["labels"][batch["attention_mask"] == 0] == -100).all() for batch in seen)


@pytest.mark.parametrize("padding_free", [True, False])
def test_packed_sft_batches_hold_our_labels_and_boundaries(tokenizer, padding_free, tmp_path):
    dataset = data.pack(tmp_path, data.chats(9), tokenizer, pack_sequences=True, max_length=200)
    assert 1 < dataset.manifest.splits["train"].rows < 9
    found = []
    for batch in train("SFT", dataset, tmp_path, packing=False, padding_free=padding_free):
        assert "attention_mask" not in batch
        cuts = np.flatnonzero(batch["position_ids"] == 0)[1:].tolist()
        parts = (batch[name].flatten().tensor_split(cuts) for name in ("input_ids", "labels"))
        found += [(ids.tolist(), labels.tolist()) for ids, labels in zip(*parts, strict=True)]
    # A row's padding is one more sequence: one id throughout, and no label.
    chats = [(ids, labels) for ids, labels in found if len(set(ids)) > 1 or set(labels) != {-100}]
    assert sorted(chats) == stored_chats(dataset)


def test_sft_keeps_a_chat_longer_than_its_default_limit(with_bos, tmp_path):
    messages = [data.turn("user", "x " * 700), data.turn("assistant", "Too many.")]
    dataset = data.pack(tmp_path, [{"messages": messages}], with_bos)
    assert dataset["train"].tokens > 1024
    (labels,) = data.unpadded(train("SFT", dataset, tmp_path), "labels")
    assert labels == data.labels_of(dataset["train"][0])


@pytest.mark.parametrize("shape", ["messages", "strings"])
def test_dpo_sees_the_ids_that_we_stored(tokenizer, shape, tmp_path):
    records = data.pairs(5)
    if shape == "strings":
        records = [{k: f" {v[0]['content']}" for k, v in record.items()} for record in records]
    dataset = data.pack(tmp_path, records, tokenizer)
    assert_dpo_sees_the_stored_ids(dataset, tmp_path)


@pytest.mark.parametrize(
    ("old", "new"),
    [("{{ bos_token }}", ""), ("{{ eos_token }}", "<|end|>\n")],
    ids=["no-bos", "a-stop-that-is-not-eos"],
)
@pytest.mark.filterwarnings("ignore:Answers end with")
def test_dpo_adds_nothing_when_template_and_tokenizer_disagree(with_bos, old, new, tmp_path):
    template = tmp_path / "template.jinja"
    template.write_text(TEMPLATE.replace(old, new))
    dataset = data.pack(tmp_path, data.pairs(3), with_bos, template=template)
    assert_dpo_sees_the_stored_ids(dataset, tmp_path)


def assert_dpo_sees_the_stored_ids(dataset, tmp_path):
    seen = train("DPO", dataset, tmp_path)
    found = []
    for batch in seen:
        rows = zip(data.unpadded([batch]), data.unpadded([batch], "completion_mask"), strict=True)
        sides = list(rows)
        found += zip(sides[: len(sides) // 2], sides[len(sides) // 2 :], strict=True)
    stored = [
        tuple((row.ids.tolist(), row.trained.astype(int).tolist()) for row in doc.rows())
        for doc in dataset["train"]
    ]
    assert sorted(found) == sorted(stored)


@pytest.mark.parametrize("records", [data.chats(4), data.pairs(4)], ids=["chats", "pairs"])
def test_the_tokenizer_that_adds_bos_leaves_exactly_one(with_bos, records, tmp_path):
    rows = [row for doc in data.pack(tmp_path, records, with_bos)["train"] for row in doc.rows()]
    assert {tuple(np.flatnonzero(row.ids == 0).tolist()) for row in rows} == {(0,)}


@pytest.mark.parametrize("records", [data.chats(40), data.pairs(40)], ids=["chats", "pairs"])
def test_load_dataset_opens_the_right_splits(records, tmp_path):
    dataset = data.pack(tmp_path, records, template="plain", val=0.25, test=0.25, shard_tokens=700)
    loaded = load(dataset, tmp_path)
    names = {"train": "train", "validation": "val", "test": "test"}
    assert set(loaded) == set(names)
    for theirs, ours in names.items():
        column = loaded[theirs].column_names[0]
        stored = [(doc.pair.prompt if doc.pair else doc.ids).tolist() for doc in dataset[ours]]
        assert list(loaded[theirs][column]) == stored


def test_a_model_keeps_the_documents_of_a_packed_batch_apart(splits):
    model = tiny_model(258)

    def summed_loss(batches, *names):
        total = 0.0
        for batch in batches:
            inputs = {name: torch.from_numpy(batch[name]) for name in ("input_ids", *names)}
            logits = model(**inputs, use_cache=False).logits[:, :-1].double()
            targets = torch.from_numpy(batch["labels"][:, 1:])
            total += torch.nn.functional.cross_entropy(logits.mT, targets, reduction="sum").item()
        return total

    split = splits["packed"]
    apart = [{k: v.numpy() for k, v in b.items()} for b in torch.utils.data.DataLoader(split, 25)]
    wanted = pytest.approx(summed_loss(apart, "attention_mask"), abs=0.01)
    packed = split.batches(batch_size=8)
    assert summed_loss(packed, "position_ids") == wanted
    assert summed_loss(packed, "attention_mask") != wanted
