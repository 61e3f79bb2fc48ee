"""One run of `mix`: find what each source offers, take its share, and hand that to the writer."""

import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction

import msgspec
import numpy as np

from tokenmill.build.copying import Copy, layout_for, select
from tokenmill.build.left_out import drops_table, write_drops
from tokenmill.build.mixing import shares, spreading
from tokenmill.build.mixing.agreement import MixedDatasets, require_one_shape
from tokenmill.build.mixing.entries import EVERY_CATEGORY, MixEntry, as_recipe_keys, entries_in
from tokenmill.build.mixing.leaks import find_leaks, survivors_of
from tokenmill.build.mixing.mixture_record import mixture_manifest, source_record
from tokenmill.build.mixing.shares import Claim, MixPlan
from tokenmill.build.reworking import Planned, Reworked, rework
from tokenmill.core import drops
from tokenmill.core.arrays import Ints
from tokenmill.core.columns import to_strings
from tokenmill.core.errors import DataError, UsageError
from tokenmill.core.manifest import SourceRecord
from tokenmill.core.reporting import Reporter
from tokenmill.core.wording import counted, listing
from tokenmill.dataset.dropped import drops_name
from tokenmill.dataset.selection import ShardRun
from tokenmill.dataset.sharding import Run
from tokenmill.dataset.workspace import Workspace
from tokenmill.dedup.corpus_step import Workplace
from tokenmill.parallel.executor import Executor
from tokenmill.query.categories import coded
from tokenmill.query.token_pass import Speller, executor_for
from tokenmill.recipe.groups import SPLITS
from tokenmill.recipe.on_datasets import DatasetRequest, MixOptions
from tokenmill.storage import shown

# More than this, and the field is an id rather than a category.
MOST_CATEGORIES = 5000


@dataclass
class _Offer:
    """What one source has."""

    entry: int
    record: SourceRecord
    runs: list[ShardRun]

    @property
    def tokens(self) -> int:
        return sum(run.tokens for run in self.runs)


class Mixer:
    def __init__(
        self,
        request: DatasetRequest,
        options: MixOptions,
        reporter: Reporter,
        show_plan: Callable[[MixPlan], None] = lambda _: None,
    ) -> None:
        """Refuse what the manifests alone show. `show_plan` is called before any writing."""
        self._request, self._options = request, options
        self._reporter, self._show_plan = reporter, show_plan
        entries = entries_in(request.arguments.get("inputs"), request.arguments.get("sources"))
        self._entries, self._datasets = entries, MixedDatasets(entries, request.opening)
        _require_sensible(entries, self._datasets.paths, options)
        sources, output = self._datasets.by_path, request.settings.output
        layout = layout_for(list(sources.values()), output.format)
        self._copies = {path: Copy(source, layout, output) for path, source in sources.items()}
        require_one_shape(self._copies)
        self._manifest = mixture_manifest(
            self._copies, as_recipe_keys(entries) | request.recipe, options
        )
        sizes = {"shard_tokens": output.shard_tokens, "sample_tokens": output.sample_tokens}
        self._manifest.settings |= sizes
        self._manifest.notes += self._datasets.notes
        self._warnings = list(self._datasets.warnings)

    def preview(self) -> MixPlan:
        tokens = sum(copy.manifest.tokens for copy in self._copies.values())
        with (
            tempfile.TemporaryDirectory(prefix="tokenmill-mix-") as folder,
            executor_for(tokens, self._request.settings.running.workers) as executor,
        ):
            self._plan(Workplace(executor, folder, self._reporter, ()))
        return self._as_plan()

    def run(self) -> Reworked:
        def plan(executor: Executor, workspace: Workspace) -> Planned:
            return self._plan(Workplace(executor, workspace.spool, self._reporter, ()))

        output, settings = self._request.require_output(), self._request.settings
        return rework(
            self._datasets.by_path, output, self._manifest, plan, settings, self._reporter
        )

    def _plan(self, place: Workplace) -> Planned:
        manifest = self._manifest
        selector, warnings = select(list(self._copies.values()), manifest, self._reporter)
        self._warnings += warnings
        manifest.inputs = [
            msgspec.structs.replace(record, source=shown(path))
            for path, records in zip(self._copies, selector.inputs_by_dataset, strict=True)
            for record in records
        ]
        runs = {
            (path, split): list(selector.runs(number, split))
            for number, (path, copy) in enumerate(self._copies.items())
            for split in copy.source
        }
        held_out = [(key[0], run) for key, own in runs.items() if key[1] != "train" for run in own]
        self._keep_categories_asked_for(runs)
        copies = self._drop_leaks(held_out, runs, place)
        strands = self._strands(list(self._offers(runs)))
        splits: dict[str, list[Run]] = {"train": list(spreading.interleaved(strands))}
        for path in dict.fromkeys(self._datasets.paths):
            for split in (name for name in SPLITS[1:] if (path, name) in runs):
                splits.setdefault(split, []).extend(runs[path, split])
        return Planned({n: splits[n] for n in SPLITS if n in splits}, copies, self._warnings)

    def _keep_categories_asked_for(self, runs: dict[tuple[str, str], list[ShardRun]]) -> None:
        """Where only some categories of a dataset are sources, its other documents stay behind."""
        pairs = list(zip(self._datasets.paths, self._entries, strict=True))
        for (path, split), own in runs.items():
            categories = [entry.category for name, entry in pairs if name == path]
            asked = {EVERY_CATEGORY if name is None else name for name in categories}
            if EVERY_CATEGORY in asked:
                continue
            seen, kept = set[str](), []
            for run in own:
                names, codes = coded(run.column("category"))
                seen.update(names if len(seen) < MOST_CATEGORIES else asked.intersection(names))
                kept.append(run.where(np.array([name in asked for name in names])[codes]))
            if split == "train" and (missing := sorted(asked - seen)):
                raise UsageError(
                    f'{shown(path)} has no training document of the category "{missing[0]}".',
                    f"Use one of: {listing(sorted(seen))}.",
                )
            own[:] = filter(None, kept)

    def _drop_leaks(
        self,
        held_out_by_path: list[tuple[str, ShardRun]],
        runs: dict[tuple[str, str], list[ShardRun]],
        place: Workplace,
    ) -> dict[str, str]:
        """Take the leaks out of `runs`, and return the file that lists them."""
        train = [(key, run) for key, own in runs.items() if key[1] == "train" for run in own]
        width = min(4, np.dtype(self._manifest.dtype).itemsize)
        held_out = [run for _, run in held_out_by_path]
        found = list(find_leaks(held_out, [run for _, run in train], width, place))
        self._warn_of_shared([path for path, _ in held_out_by_path], found)
        leaks = [(n - len(held_out), rows, of) for n, rows, of in found if n >= len(held_out)]
        if not leaks:
            return {}
        speller = Speller.of(next(iter(self._datasets.by_path.values())).tokenizer)
        survivors = survivors_of(held_out, np.concatenate([of for *_, of in leaks]))
        said = {"reason": drops.DUPLICATE, "step": "mix", "detail": "equal to a held-out document"}
        for name, text in said.items():
            survivors = survivors.append_column(name, to_strings([text] * len(survivors)))
        starts = np.cumsum([0, *(len(rows) for _, rows, _ in leaks)]).tolist()
        tables = (
            drops_table(train[n][1].read().take(rows), speller, survivors.slice(start, len(rows)))
            for (n, rows, _), start in zip(leaks, starts, strict=False)
        )
        name = drops_name(0)
        path = write_drops(place.folder, name, tables)
        leaked = {number: rows for number, rows, _ in leaks}
        for key, _ in train:
            runs[key] = []
        for number, (key, run) in enumerate(train):
            if number not in leaked:
                runs[key].append(run)
            elif rest := run.where(~np.isin(np.arange(run.documents), leaked[number])):
                runs[key].append(rest)
        self._manifest.dropped, self._manifest.dropped_files = {drops.DUPLICATE: starts[-1]}, [name]
        self._manifest.notes.append(
            f"Left out {counted(starts[-1], 'training document')} that val or test has too."
        )
        return {name: path}

    def _warn_of_shared(self, paths: list[str], found: list[tuple[int, Ints, Ints]]) -> None:
        """Warn of documents that two datasets hold out. `paths` has each held-out run's dataset."""
        owners = np.array(paths)
        shared = sum(
            int(np.count_nonzero(owners[originals >> 32] != paths[number]))
            for number, _, originals in found
            if number < len(paths)
        )
        if shared:
            self._warnings.append(
                f"The datasets hold out {counted(shared, 'document')} more than once, so val and "
                "test may repeat or share them. `tokenmill check` finds them in the mixture."
            )

    def _offers(self, runs: dict[tuple[str, str], list[ShardRun]]) -> Iterator[_Offer]:
        divided: dict[str, dict[str, list[ShardRun]]] = {}
        for number, (path, entry) in enumerate(
            zip(self._datasets.paths, self._entries, strict=True)
        ):
            train, manifest = runs.get((path, "train"), []), self._copies[path].source.manifest
            parts: dict[str | None, list[ShardRun]] = {None: train}
            if entry.category is not None:
                found = divided[path] = divided.get(path) or _by_category(path, train)
                names = sorted(found) if entry.category == EVERY_CATEGORY else [entry.category]
                parts = {name: found.get(name, []) for name in names} or parts
            for category, own in parts.items():
                record = source_record(path, manifest, category)
                record.license = entry.license or record.license
                if entry.name:
                    record.name = entry.name + f"@{category}" * (entry.category == EVERY_CATEGORY)
                if not any(run.tokens for run in own):
                    raise DataError(
                        f"{record.name} has no training tokens that val and test lack.",
                        "Leave it out of the mixture.",
                    )
                yield _Offer(number, record, own)

    def _strands(self, offers: list[_Offer]) -> list[list[spreading.EpochRun]]:
        options, sizes = self._options, [offer.tokens for offer in offers]
        claims = [
            Claim(entry.share, [offer.tokens for offer in offers if offer.entry == number])
            for number, entry in enumerate(self._entries)
            if entry.share
        ] or [Claim(Fraction(1), sizes)]
        if (whole := sum(claim.share for claim in claims)) not in (1, 100):
            note = f"The shares add up to {float(whole):g}, and each counts as its part of that."
            self._manifest.notes.append(note)
        parts = shares.shares_of(claims, options.temperature)
        wanted = shares.wanted_tokens(sizes, parts, options)
        records = self._manifest.sources = [offer.record for offer in offers]
        for record, size, share, tokens in zip(records, sizes, parts, wanted, strict=True):
            record.available, record.share, record.wanted = size, float(share), tokens
            record.epochs = tokens / size
        self._show_plan(self._as_plan())
        shares.require_few_epochs(records, sizes, parts, options)
        repeats = any(tokens > size for tokens, size in zip(wanted, sizes, strict=True))
        strands = []
        for number, (offer, tokens) in enumerate(zip(offers, wanted, strict=True)):
            seed = options.seed, number
            strand = spreading.strand_of(
                offer.runs, tokens, seed, shuffles=options.shuffle, counts=repeats
            )
            offer.record.documents = sum(each.run.documents for each in strand)
            offer.record.tokens = sum(each.run.tokens for each in strand)
            offer.record.epochs = offer.record.tokens / offer.tokens
            strands.append(strand)
        self._check_for_empty(records)
        return strands

    def _check_for_empty(self, records: list[SourceRecord]) -> None:
        empty = [record.name for record in records if not record.tokens]
        if len(empty) == len(records):
            raise UsageError("No share is as long as a document.", "Raise --tokens.")
        if empty:
            self._warnings.append(
                f"Nothing was taken from {listing(empty)}: the share is shorter than a document. "
                "Raise --tokens, or the share."
            )

    def _as_plan(self) -> MixPlan:
        return MixPlan(self._manifest.sources, self._manifest.notes, self._warnings)


def _require_sensible(entries: list[MixEntry], paths: list[str], options: MixOptions) -> None:
    taken: dict[str, list[str | None]] = defaultdict(list)
    for path, entry in zip(paths, entries, strict=True):
        taken[path].append(entry.category)
    for path, categories in taken.items():
        is_whole = len(categories) > 1 and {None, EVERY_CATEGORY} & set(categories)
        if is_whole or len(set(categories)) < len(categories):
            raise UsageError(
                f"Some documents of {shown(path)} are in two sources.",
                "Name each once. To repeat a source, raise its share and --max-epochs.",
            )
    is_divided = any(entry.category == EVERY_CATEGORY for entry in entries)
    if options.temperature is None or is_divided:
        return
    if len(entries) == 1:
        raise UsageError(
            "--temperature weighs sources against each other, and there is only one.",
            f"To weigh its categories, write '{shown(entries[0].path)}@{EVERY_CATEGORY}'.",
        )
    if entries[0].share:
        raise UsageError(
            "--temperature works out the shares, and they are given.", "Leave out one of the two."
        )


def _by_category(path: str, runs: Iterable[ShardRun]) -> dict[str, list[ShardRun]]:
    found: dict[str, list[ShardRun]] = {}
    for run in runs:
        (names, codes), lengths = coded(run.column("category")), run.own_lengths()
        if len(found.keys() | names) > MOST_CATEGORIES:
            raise UsageError(
                f"{shown(path)} has over {MOST_CATEGORIES:,} categories.",
                "Mix it whole, or name the categories to take.",
            )
        for code, name in enumerate(names):
            found.setdefault(name, []).extend(filter(None, [run.where(codes == code, lengths)]))
    return found
