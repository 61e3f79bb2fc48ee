"""`tokenmill.compare`."""

import os
import tempfile
from collections.abc import Sequence
from typing import Any, Literal, Unpack

from tokenmill.core.errors import UsageError
from tokenmill.core.reporting import Reporter
from tokenmill.core.wording import listing
from tokenmill.corpus.finding import corpus_in, find_corpus
from tokenmill.dataset.opening import open_stored
from tokenmill.dataset.stored import StoredDataset
from tokenmill.inspector import flores
from tokenmill.inspector.corpus_texts import CorpusTexts
from tokenmill.inspector.fragmented_words import DEFAULT_THRESHOLD, check_threshold
from tokenmill.inspector.on_corpus import DEFAULT_SAMPLE_BYTES, CorpusComparison, compare_on_corpus
from tokenmill.inspector.on_parallel import ParallelComparison, compare_on_parallel
from tokenmill.inspector.parallel_text import ParallelText
from tokenmill.inspector.several_tokenizers import Candidates, Tokenizers
from tokenmill.recipe.keywords import InputKeywords
from tokenmill.recipe.option import flag
from tokenmill.recipe.request import SourceRequest
from tokenmill.recipe.settings import Settings
from tokenmill.sources.inputs import Inputs
from tokenmill.sources.locating import is_dataset
from tokenmill.steps.spelling_options import SpellingKeywords
from tokenmill.storage import shown


class CompareOptions(InputKeywords, SpellingKeywords, total=False):
    allow_special: bool | None
    engine: Literal["auto", "reference"] | None
    seed: int | None


def compare(
    inputs: Inputs | StoredDataset | None = None,
    tokenizer: Tokenizers = (),
    *,
    parallel: str | os.PathLike[str] | None = None,
    languages: str | Sequence[str] = (),
    sample: int | None = DEFAULT_SAMPLE_BYTES,
    threshold: int = DEFAULT_THRESHOLD,
    reporter: Reporter | None = None,
    **options: Unpack[CompareOptions],
) -> CorpusComparison | ParallelComparison:
    """Compare tokenizers on a corpus, or on `parallel` text: a folder, or "flores200".

    `inputs` is anything that `pack` reads, or a dataset, opened or by its folder. About `sample`
    bytes of it are measured, or all with None. `options` are `pack`'s for input and normalising,
    `allow_special`, `engine` and `seed`. Of several tokenizers, one that fails is listed in
    `failures`, with a warning.

        tokenmill.compare("corpus/", ["gpt2", "o200k_base"]).rows
        tokenmill.compare(parallel="flores200", tokenizer="gpt2", languages=["deu", "kas_Arab"])
    """
    settings, reporter = Settings.parse(options), reporter or Reporter()
    given = [name for name, value in options.items() if value is not None]
    if foreign := [flag(n) for n in given if n not in CompareOptions.__optional_keys__]:
        raise UsageError(f"compare has no option {listing(foreign)}.", "Leave that out.")
    if (inputs is None) == (parallel is None):
        raise UsageError(
            "compare needs either an input or --parallel, and not both.",
            "Name your corpus, or use --parallel flores200.",
        )
    check_threshold(threshold)
    if parallel is not None:
        _refuse_input_options(settings, "parallel text")
        candidates = Candidates(tokenizer, reporter)
        is_flores = parallel == flores.NAME
        folder = os.path.expanduser(flores.flores_folder(reporter) if is_flores else parallel)
        title = flores.TITLE if is_flores else shown(folder)
        names = [languages] if isinstance(languages, str) else languages
        wanted = [name for group in names for name in group.replace(",", " ").split()]
        text = ParallelText(folder)
        return compare_on_parallel(title, text, wanted, candidates, settings, reporter)
    if languages:
        raise UsageError(
            "--language chooses from parallel text.", "Add --parallel, or leave it out."
        )
    if sample is not None and (not isinstance(sample, int) or sample < 1):
        raise UsageError(f"--sample cannot be {sample!r}.", "Give a size in bytes, such as 10M.")
    candidates = Candidates(tokenizer, reporter)
    with tempfile.TemporaryDirectory(prefix="tokenmill-") as spool:
        corpus = _texts(inputs, settings, spool)
        return compare_on_corpus(
            corpus, candidates, settings, size=sample, threshold=threshold, reporter=reporter
        )


def _texts(inputs: Any, settings: Settings, spool: str) -> CorpusTexts:
    only = inputs[0] if isinstance(inputs, list | tuple) and len(inputs) == 1 else inputs
    path = os.path.expanduser(only) if isinstance(only, str | os.PathLike) else ""
    if is_dataset(path) and (data := open_stored(path)).manifest.kind != "text":
        only = data
    if isinstance(only, StoredDataset):
        _refuse_input_options(settings, "a stored dataset")
        return CorpusTexts(corpus_in(only), shown(only.path))
    corpus = find_corpus([SourceRequest(inputs, settings)], output=None, spool=spool)
    return CorpusTexts(corpus, listing(corpus.datasets, 3))


def _refuse_input_options(settings: Settings, what: str) -> None:
    if unused := list(map(flag, settings.input.changed())):
        raise UsageError(f"{listing(unused)} cannot apply to {what}.", "Leave that out.")
