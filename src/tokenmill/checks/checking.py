"""`tokenmill.check`."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TypeAlias, Unpack, get_args

from tokenmill.checks.checked_dataset import CheckedDataset
from tokenmill.checks.codes import CODES, Severity
from tokenmill.checks.copies import copy_findings, key_width
from tokenmill.checks.files import cannot_open, unreadable
from tokenmill.checks.findings import Finding, Report, finding
from tokenmill.core.errors import DataError, UsageError
from tokenmill.core.reporting import Reporter
from tokenmill.dataset.opening import OpenOptions, datasets_at
from tokenmill.dataset.stored import StoredDataset
from tokenmill.dedup.corpus_step import Workplace
from tokenmill.query.token_pass import executor_for
from tokenmill.recipe.groups import DedupOptions
from tokenmill.recipe.settings import Settings
from tokenmill.storage import join, shown
from tokenmill.tokenizer import TokenizerSource, load_tokenizer

_Path: TypeAlias = str | os.PathLike[str]


def check(
    *paths: str | os.PathLike[str] | StoredDataset,
    tokenizer: TokenizerSource | None = None,
    format: str | None = None,
    decontaminate: _Path | Sequence[_Path] = (),
    decontaminate_words: int | None = None,
    near_dedup: bool | None = None,
    workers: int | None = None,
    reporter: Reporter | None = None,
    **options: Unpack[OpenOptions],
) -> Report:
    """Look for faults in datasets, and for documents that they share.

    A dataset that is missing, damaged or unfinished is a finding, not an exception. `tokenizer`,
    `format` and `options` are those of `tokenmill.open`. `decontaminate` names benchmarks to look
    for, as in `pack`. `near_dedup` makes the search for near copies across splits thorough
    on a large dataset too, or switches it off.

        for finding in tokenmill.check("out").findings:
            print(finding.severity, finding.code, finding.message)
    """
    if not paths:
        raise UsageError("There is nothing to check.", "Give one dataset or more.")
    asked = {"decontaminate": decontaminate, "decontaminate_words": decontaminate_words}
    audits = Settings.parse(asked | {"near_dedup": near_dedup is not False}).dedup
    chosen = None if tokenizer is None else load_tokenizer(tokenizer)
    datasets: list[CheckedDataset] = []
    findings: list[Finding] = []
    first_names: dict[frozenset[str], str] = {}

    @contextmanager
    def reported(name: str) -> Iterator[None]:
        try:
            yield
        except DataError as error:
            findings.append(replace(cannot_open(name, error), dataset=shown(name)))
        except OSError as error:
            findings.append(replace(unreadable(error), dataset=shown(name)))

    for path in paths:
        if isinstance(path, StoredDataset):
            datasets.append(CheckedDataset(path, shown(path.path), chosen))
            continue
        openers = {}
        with reported(os.fspath(path)):
            openers = datasets_at(path, tokenizer=chosen, format=format, **options)
        for name, opener in openers.items():
            with reported(name):
                checked = CheckedDataset(opener(), name, chosen)
                if first_names.setdefault(checked.dataset.shard_files, name) == name:
                    datasets.append(checked)
    findings += _run(datasets, audits, bool(near_dedup), workers, reporter or Reporter())
    severities, codes = get_args(Severity), list(CODES)
    findings.sort(key=lambda found: (severities.index(found.severity), codes.index(found.code)))
    documents = sum(each.tally.sums["documents"] for each in datasets)
    tokens = sum(each.tally.sums["tokens"] for each in datasets if each.holds_tokens)
    text_bytes = sum(each.tally.sums["tokens"] for each in datasets if not each.holds_tokens)
    return Report(findings, documents, tokens, text_bytes)


def _run(
    datasets: Sequence[CheckedDataset],
    audits: DedupOptions,
    is_thorough: bool,
    workers: int | None,
    reporter: Reporter,
) -> list[Finding]:
    # Training splits come first, so that it is the held-out copy that an example names.
    splits = [(checked, name) for checked in datasets for name in checked.dataset]
    splits.sort(key=lambda split: split[1] != "train")
    width = key_width(checked.dataset for checked in datasets)
    tokens = sum(checked.dataset[name].tokens for checked, name in splits)
    with (
        tempfile.TemporaryDirectory(prefix="tokenmill-check-") as folder,
        executor_for(tokens, workers) as executor,
    ):
        for checked in datasets:
            numbers = {name: n for n, (owner, name) in enumerate(splits) if owner is checked}
            checked.check(executor, reporter, groups=numbers, key_width=width, folder=folder)
        keys = [block for checked, name in splits for block in checked.keys[name]]
        groups = [checked.groups[name] for checked, name in splits]
        findings = list(copy_findings(executor, keys, groups, join(folder, "buckets")))
        if audits.decontaminate or (audits.near_dedup and len({name for _, name in splits}) > 1):
            from tokenmill.checks.audits import audit_findings  # It loads Numba.

            place = Workplace(executor, join(folder, "audits"), reporter, ())
            findings += audit_findings(datasets, audits, place, is_thorough=is_thorough)
    findings += [found for checked in datasets for found in checked.findings]
    return findings + _incomparable(datasets)


def _incomparable(datasets: Sequence[CheckedDataset]) -> list[Finding]:
    tokenizers = [checked.tokenizer for checked in datasets if checked.tokenizer]
    if all(other.token_bytes == tokenizers[0].token_bytes for other in tokenizers[1:]):
        return []
    message = "The datasets have different tokenizers, so equal texts in them were not found."
    return [finding("not-checked", message, remedy="Compare datasets of one tokenizer.")]
