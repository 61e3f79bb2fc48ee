"""The functions that read a corpus: `pack`, `clean`, `preview`, `read` and `train_tokenizer`."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Literal, Unpack

from tokenmill.api.datasets import Dataset
from tokenmill.build.launch import launch
from tokenmill.core.errors import UsageError
from tokenmill.core.reporting import Reporter
from tokenmill.core.wording import listing
from tokenmill.dataset.opening import open_with_manifest
from tokenmill.recipe.groups import InputOptions
from tokenmill.recipe.keywords import (
    CleanOptions,
    InputKeywords,
    PackOptions,
    Path,
    SourceOptions,
    SourceWithShare,
    TrainTokenizerOptions,
)
from tokenmill.recipe.request import Request, make_request, make_text_request
from tokenmill.recipe.settings import OPTIONS
from tokenmill.recipe.training_request import make_training_request
from tokenmill.sources.inputs import Inputs
from tokenmill.tokenizer import TokenizerSource

if TYPE_CHECKING:
    from tokenmill.build.preview import Preview
    from tokenmill.corpus.reading import Record
    from tokenmill.tokenizer_training.report import TrainedTokenizer


def pack(
    inputs: Inputs | Dataset | None = None,
    output: Path | None = None,
    *,
    tokenizer: TokenizerSource | None = None,
    config: Path | None = None,
    texts: Iterable[str] | None = None,
    sources: Sequence[SourceOptions] | None = None,
    **options: Unpack[PackOptions],
) -> Dataset:
    """Pack inputs into a dataset in the folder `output`, and open it.

    In place of `inputs` give `texts`, which are never taken for paths, or `sources`, each with
    options of its own. `options` are those of `tokenmill pack`, with underscores. All arguments
    override the TOML recipe `config`. A call that was interrupted resumes, and one that has
    finished does nothing. What deserves attention is issued as a `TokenmillWarning`.

    >>> texts = ["One.", "Two.", "One."]
    >>> data = tokenmill.pack(texts=texts, output="out", tokenizer="bytes", dedup=True)
    >>> len(data["train"]), data.info()["dropped"]
    (2, {'duplicate': 1})
    """
    given = {"inputs": inputs, "texts": texts, "sources": sources, "output": output}
    return _built(make_request({**given, "tokenizer": tokenizer, **options}, config))


def clean(
    inputs: Inputs | Dataset | None = None,
    output: Path | None = None,
    *,
    format: Literal["jsonl", "parquet"] | None = None,
    config: Path | None = None,
    texts: Iterable[str] | None = None,
    sources: Sequence[SourceOptions] | None = None,
    **options: Unpack[CleanOptions],
) -> Dataset:
    """Take inputs through the steps of `pack`, and write each record with its cleaned text.

    The result opens like a packed dataset, and is an input to `pack`.

    >>> data = tokenmill.clean(texts=["Short.", "Long enough."], output="text", min_chars=10)
    >>> [document.text for document in data["train"]]
    ['Long enough.']
    """
    given = {"inputs": inputs, "texts": texts, "sources": sources, "output": output}
    return _built(make_text_request({**given, "format": format, **options}, config))


def preview(
    inputs: Inputs | Dataset | None = None,
    *,
    tokenizer: TokenizerSource | None = None,
    config: Path | None = None,
    limit: int = 10,
    output: Path | None = None,
    texts: Iterable[str] | None = None,
    sources: Sequence[SourceOptions] | None = None,
    **options: Unpack[PackOptions],
) -> "Preview":
    """Show what `tokenmill.pack` would make of the first `limit` records, and write nothing.

    It takes the same options. Without a tokenizer it uses `bytes`, and for chats the plain
    template. `rules` says what each rule would drop of a sample of 1,000 records, or of `limit`
    if that is more. Duplicates are found only within the records read.

    >>> tokenmill.preview(texts=["One. Two."], chunk_chars=5).records[0].after
    ['One.', 'Two.']
    """
    from tokenmill.build.preview import preview_of

    given = {"inputs": inputs, "texts": texts, "sources": sources, "output": output}
    arguments = {**given, "tokenizer": tokenizer, **options}
    return preview_of(make_request(arguments, config, default_tokenizer="bytes"), limit)


def read(
    inputs: Inputs | Dataset | None = None,
    *,
    config: Path | None = None,
    sources: Sequence[SourceOptions] | None = None,
    **options: Unpack[InputKeywords],
) -> Iterator["Record"]:
    """Yield the records of any input that `pack` takes, in order, before any cleaning.

    >>> next(tokenmill.read([{"id": 7, "text": "Seven."}])).fields
    {'id': 7, 'text': 'Seven.'}
    """
    from tokenmill.corpus.reading import read_corpus

    if others := [name for name in options if name in OPTIONS.keys() - InputOptions.options()]:
        raise UsageError(f"{listing(others)}: read takes only input options.", "Use clean.")
    arguments = {"inputs": inputs, "sources": sources, **options}
    request = make_request(arguments, config, default_tokenizer="bytes")
    return read_corpus(request.sources, Reporter())


def train_tokenizer(
    inputs: Inputs | Dataset | None = None,
    output: Path | None = None,
    *,
    config: Path | None = None,
    texts: Iterable[str] | None = None,
    sources: Sequence[SourceWithShare] | None = None,
    **options: Unpack[TrainTokenizerOptions],
) -> "TrainedTokenizer":
    """Train a tokenizer, or `extend` one, write it to the folder `output`, and measure it.

    It reads and cleans as `pack` does, and never learns from a val or test split. `options` are
    those of `tokenmill train-tokenizer`, with underscores. Each of `sources` may have a `share`.

    >>> texts = [f"The mill turned {number} times." for number in range(100)]
    >>> made = tokenmill.train_tokenizer(texts=texts, output="mill", vocab_size=280)
    >>> made.vocab_size, len(made.tokenizer.encode("The mill turned"))
    (280, 3)
    """
    from tokenmill.tokenizer_training.trainer import train

    given = {"inputs": inputs, "texts": texts, "sources": sources, "output": output}
    return train(make_training_request({**given, **options}, config), Reporter())


def _built(request: Request) -> Dataset:
    manifest = launch(request, Reporter()).manifest
    return Dataset.of(open_with_manifest(request.require_output(), manifest))
