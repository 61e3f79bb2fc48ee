"""Look at a run's totals, and speak up about what its user would not expect."""

from collections.abc import Mapping

from tokenmill import drops
from tokenmill.errors import DataError
from tokenmill.packing.accounting import Accounts
from tokenmill.settings import Settings


def wanted_splits(settings: Settings) -> list[str]:
    asked = {
        "val": settings.val or settings.val_input,
        "test": settings.test or settings.test_input,
    }
    return ["train", *(split for split, is_asked in asked.items() if is_asked)]


def judge(accounts: Accounts, settings: Settings) -> list[str]:
    """Refuse an empty dataset, and return warnings about any other."""
    kept = {split: sum(s.documents for s in found) for split, found in accounts.segments.items()}
    total, dropped = sum(kept.values()), accounts.dropped.total()
    if not total and not dropped:
        raise DataError("The input holds no record.", "Check that the files are not empty.")
    if not total:
        raise DataError(
            f"Nothing is left to write: all was dropped ({_reasons(accounts.dropped)}).",
            "Loosen the settings; --preview shows their effect on the first records.",
        )
    warnings = []
    if dropped > total:
        warnings.append(
            f"Most of the data was dropped: {dropped:,} of {dropped + total:,} "
            f"({_reasons(accounts.dropped)})."
        )
    if invalid := accounts.dropped[drops.INVALID]:
        warnings.append(f"Bad records were skipped: {invalid:,}. `show --dropped` lists them.")
    for split in wanted_splits(settings):
        if split not in kept:
            reason = (
                f"no document of the {total:,} hashed into it. Change the shares or --split-seed"
                if settings.val or settings.test
                else "all of its input was dropped"
            )
            warnings.append(f"The {split} split is empty: {reason}.")
    return warnings


def _reasons(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{reason} {count:,}" for reason, count in counts.items())
