"""One run of `train-tokenizer`, from inputs to a folder and its report."""

import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path

import regex

from tokenmill.core.errors import DataError, UsageError
from tokenmill.core.reporting import Remark, Reporter, notes_and_warnings
from tokenmill.core.wording import human_bytes, listing
from tokenmill.dataset.workspace import Workspace
from tokenmill.recipe.training_request import TrainingRequest
from tokenmill.recipe.vocabulary import VocabularyOptions
from tokenmill.storage import shown
from tokenmill.tokenizer import Tokenizer, load_tokenizer
from tokenmill.tokenizer.loading import from_files
from tokenmill.tokenizer_training.byte_pairs import WORD, BytePairs
from tokenmill.tokenizer_training.corpus_sample import CorpusSample, sample_corpus
from tokenmill.tokenizer_training.extension import Extension
from tokenmill.tokenizer_training.new_scripts import NewScripts, main_scripts
from tokenmill.tokenizer_training.output_folder import TokenizerFolder
from tokenmill.tokenizer_training.report import HeldOutText, TrainedTokenizer, measure
from tokenmill.tokenizer_training.special_tokens import folder_files, special_tokens
from tokenmill.tokenizer_training.unigram import Unigram

OLD_IDS_FILE = "new_tokens.json"
# The text that each trainer can learn from in about 2 GB of memory.
SAMPLE_BYTES = {"bpe": 400_000_000, "unigram": 50_000_000, "extension": 100_000_000}
# Memory goes on distinct words, and a long one seldom comes twice. In Chinese or Thai, where a
# word is a whole clause, a byte therefore costs many times as much.
LONG_WORD_BYTES, LONG_WORD_COST = 24, 15
GLIMPSE_BYTES = 200_000


def train(request: TrainingRequest, reporter: Reporter) -> TrainedTokenizer:
    options, path = request.vocabulary, request.corpus.require_output()
    folder = TokenizerFolder(path, options)
    base = None if options.extend is None else load_tokenizer(options.extend)
    extension = Extension(base) if base else None
    scripts = NewScripts(options.add_script) if options.add_script else None
    others = [*filter(None, [base]), *map(load_tokenizer, options.compare)]
    specials = special_tokens(options, base)
    first_id = base.vocab_size if base else _fixed_ids(options)
    wanted = _tokens_to_learn(options, first_id + len(specials))
    with Workspace(path) as workspace:
        sample = _sample(request, workspace, reporter)
        origin, texts = sample.text_to_measure()
        sizes = {name: source.size for name, source in sample.training.items()}
        reporter.stage("Training", len(wanted), "steps")
        most = max(wanted.values())
        if extension:
            scripts = scripts or NewScripts(main_scripts(sample.glimpse(GLIMPSE_BYTES)))
            extension.learn(sample.drain(), most, scripts)
        learner = extension or _new_learner(request, sample, most)
        held_out, measurements = HeldOutText.of(origin, texts), []
        files: dict[str, bytes] = {}
        for size, count in wanted.items():
            spec, learned = learner.spec(count)
            if learned < count:
                raise _too_little(options, size, size - count + learned, sum(sizes.values()))
            inner = f"sizes/{size}/" if files else ""
            made = from_files(shown(os.path.join(path, inner)), folder_files(spec, options, base))
            files |= {inner + name: data for name, data in _files(made, extension).items()}
            measurements.append(measure(made, texts, held_out, range(first_id, first_id + count)))
            reporter.advance(1)
        measurements += [measure(other, texts, held_out) for other in others]
        folder.write(files)
    made = load_tokenizer(Path(path))
    if base and scripts:
        sample.remarks.update(_about_extension(base, scripts, options))
    notes, warnings = notes_and_warnings(sample.remarks)
    for warning in warnings:
        reporter.warn(warning)
    return TrainedTokenizer(
        path,
        made.family,
        {text: made.special_tokens[text] for text in specials},
        measurements,
        held_out,
        sizes,
        sum(source.offered for source in sample.training.values()),
        base.name if base else None,
        scripts.names if scripts else [],
        sample.reading,
        notes,
        warnings,
    )


def _new_learner(request: TrainingRequest, sample: CorpusSample, most: int) -> Unigram | BytePairs:
    if request.vocabulary.model == "unigram":
        return Unigram(sample.drain())
    return BytePairs(sample.drain(), most, request.corpus.settings.running.workers)


def _fixed_ids(options: VocabularyOptions) -> int:
    return Unigram.FIXED if options.model == "unigram" else BytePairs.FIXED


def _tokens_to_learn(options: VocabularyOptions, unlearned: int) -> dict[int, int]:
    """Return them by the size that was asked for."""
    if options.extend is not None:
        return {size: size for size in options.sizes}
    least = unlearned + (Unigram.FEWEST if options.model == "unigram" else 1)
    if min(options.sizes) < least:
        raise UsageError(
            f"--vocab-size {min(options.sizes)} is too small: bytes and special tokens alone "
            f"take {unlearned} ids.",
            f"Use at least --vocab-size {least}",
        )
    return {size: size - unlearned for size in options.sizes}


def _sample(request: TrainingRequest, workspace: Workspace, reporter: Reporter) -> CorpusSample:
    options = request.vocabulary
    size: float = (
        options.sample_bytes or SAMPLE_BYTES["extension" if options.add else options.model]
    )
    sample = sample_corpus(request, int(size), workspace, reporter)
    if options.sample_bytes is None:
        text = "\n".join(sample.glimpse(GLIMPSE_BYTES))
        lengths = map(len, map(str.encode, regex.findall(WORD, text)))
        long_share = sum(n for n in lengths if n > LONG_WORD_BYTES) / len(text.encode())
        size /= max(1, LONG_WORD_COST * long_share)
    sample.shrink(size)
    return sample


def _files(made: Tokenizer, extension: Extension | None) -> Mapping[str, bytes]:
    if extension is None:
        return made.files
    lines = (f'"{id_}": {json.dumps(old)}' for id_, old in extension.old_ids(made).items())
    return made.files | {OLD_IDS_FILE: ("{\n" + ",\n".join(lines) + "\n}\n").encode()}


def _about_extension(
    base: Tokenizer, scripts: NewScripts, options: VocabularyOptions
) -> Iterator[Remark]:
    if scripts.occur_in(b"e"):
        yield Remark("The new tokens are Latin, so English text may get new ids.")
    if options.chat and base.config.chat_templates():
        yield Remark(f"--chat replaced the chat template of {base.name}.")


def _too_little(options: VocabularyOptions, asked: int, most: int, size: int) -> DataError:
    more = "Give more text"
    more += f" in {listing(options.add_script)}" if options.add_script else ""
    more += " or a larger --sample-bytes" if options.sample_bytes else ""
    is_of_use = most >= 1 if options.add else most > _fixed_ids(options) + Unigram.FEWEST
    return DataError(
        f"There is too little text for {options.size_flag} {asked}: its {human_bytes(size)} "
        f"give only {most:,} {'new tokens' if options.add else 'ids'}.",
        f"{more}, or use at most {options.size_flag} {most}" if is_of_use else f"{more}.",
    )
