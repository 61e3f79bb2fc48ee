"""Look at a run's totals, and speak up about what its user would not expect."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from tokenmill.build.accounting import total
from tokenmill.build.job import Job
from tokenmill.build.parts import Part
from tokenmill.core import drops
from tokenmill.core.errors import DataError
from tokenmill.core.manifest import Manifest
from tokenmill.core.reporting import Remark, notes_and_warnings
from tokenmill.core.wording import listing
from tokenmill.corpus.finding import Corpus
from tokenmill.recipe.settings import Settings
from tokenmill.sources.fields import left_out

NOTABLE_UNKNOWN_SHARE = 0.01
# A remark can name a file, and there can be a million files.
MOST_REMARKS = 200


def wanted_splits(settings: Settings, corpus: Corpus) -> list[str]:
    ready_made = {file.split for file in corpus.files}
    asked = (
        name for name in ("val", "test") if getattr(settings.splits, name) or name in ready_made
    )
    return ["train", *asked]


def require_documents(manifest: Manifest, parts: Sequence[Part], corpus: Corpus) -> None:
    if any(part.documents for part in parts):
        return
    if not manifest.dropped:
        passed = [remark.worded(n) for part in parts for remark, n in part.remarks][:2]
        problem = " ".join(["The input holds no record.", *passed])
        raise DataError(problem, "Check that the files are not empty.")
    remedy = "Loosen the settings; pack or clean with --preview shows their effect."
    if first := next((part.first_problem for part in parts if part.first_problem), None):
        name = corpus.files[first.file].name
        remedy = f"In the first bad record of {name}, {first.problem}. {first.remedy}."
    elif manifest.dropped.keys() == {drops.EMPTY} and _was_blank(manifest):
        field = corpus.options_of(corpus.files[-1]).text_field
        advice = f'The field "{field}" is empty. Name another with --text-field.'
        remedy = advice if field else "Check that the files hold text."
    problem = f"Nothing is left to write: all was dropped ({_reasons(manifest.dropped)})."
    raise DataError(problem, remedy)


def _was_blank(manifest: Manifest) -> bool:
    """Whether the texts were empty as they were read, and not made so by a step."""
    read, *later = manifest.funnel
    gone = next(place for place, row in enumerate(later) if not row.documents)
    return read.bytes <= 4 * read.documents or (gone == 0 and later[0].step == "empty")


def add_remarks(
    manifest: Manifest, job: Job, parts: Sequence[Part], remarks: Counter[Remark]
) -> None:
    """Fill in the manifest's notes and warnings, from `remarks` and from the parts."""
    notes, warnings = notes_and_warnings(remarks + remarks_in(job, parts))
    warnings += [*_about_documents(manifest, job.settings), *_about_tokens(manifest, job)]
    for chat, settings in zip(job.chats, job.sources, strict=False):
        warnings += chat.warnings(manifest.counts, settings)
    manifest.notes, manifest.warnings = _bounded(notes), _bounded(warnings)


def _bounded(sentences: Sequence[str]) -> list[str]:
    distinct = list(dict.fromkeys(sentences))
    more = len(distinct) - MOST_REMARKS
    return distinct if more <= 0 else [*distinct[:MOST_REMARKS], f"And {more:,} more of these."]


def remarks_in(job: Job, parts: Sequence[Part]) -> Counter[Remark]:
    remarks = Counter[Remark]()
    for part in parts:
        remarks.update(dict(part.remarks))
        remarks.update(map(Remark, part.engine.passed_over if part.engine else ()))
    return remarks + Counter(_unread_fields(job, parts))


def _unread_fields(job: Job, parts: Sequence[Part]) -> Iterator[Remark]:
    for number, settings in enumerate(job.sources):
        survey = total(part.survey for part in parts if part.source == number)
        if survey and job.chats:
            counts = (f"{name} ({count:,})" for name, count in survey.items())
            yield Remark(f"Fields left out (in how many records): {listing(counts, 40)}.")
        elif survey:
            options = settings.input
            read = [options.text_field or "text", options.id_field, options.category_field]
            read += [settings.splits.split_by]
            read += [name for step in job.chains[number].steps for name in step.reads]
            yield from left_out(Counter(survey), set(filter(None, read)))


def _about_documents(manifest: Manifest, settings: Settings) -> Iterator[str]:
    kept, dropped = manifest.documents, sum(manifest.dropped.values())
    if dropped > kept:
        reasons = _reasons(manifest.dropped)
        yield f"Most of the data was dropped: {dropped:,} of {dropped + kept:,} ({reasons})."
    if invalid := manifest.dropped.get(drops.INVALID):
        yield f"Bad records were skipped: {invalid:,}. `show --dropped` lists them."
    for source in manifest.sources:
        if not source.documents:
            yield f'Nothing is left of the source "{source.name}" ({_reasons(source.dropped)}).'
    for name, split in manifest.splits.items():
        if not split.documents:
            reason = (
                f"no document of the {kept:,} hashed into it. Change the shares or --split-seed"
                if settings.splits.val or settings.splits.test
                else "all of its input was dropped"
            )
            yield f"The {name} split is empty: {reason}."


def _about_tokens(manifest: Manifest, job: Job) -> Iterator[str]:
    tokenizer, counts = job.tokenizer, manifest.counts
    if (share := counts.get("unknown_tokens", 0) / manifest.tokens) >= NOTABLE_UNKNOWN_SHARE:
        yield (
            f"{share:.1%} of the tokens are unknown to {tokenizer.name}, and their text is lost. "
            "`tokenmill compare` shows which tokenizers keep it."
        )
    for role, token in (("bos", job.bos), ("eos", job.eos)):
        if token is not None and token not in tokenizer.added_tokens.values():
            yield (
                f'{role.upper()} is "{tokenizer.pieces[token]}" (id {token}), which ordinary text '
                f"has too. --{role}-token takes a token's text, not its id."
            )
        if doubled := counts.get(f"doubled_{role}"):
            yield (
                f"Documents with two {role.upper()} tokens, since their text already had one: "
                f"{doubled:,}. If all texts have it, add --no-{role}."
            )


def _reasons(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{reason} {count:,}" for reason, count in counts.items()) or "no record"
