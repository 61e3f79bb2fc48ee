"""The drafter for each kind of data."""

from tokenmill.packing.drafts import Drafter
from tokenmill.packing.job import Job
from tokenmill.packing.text_drafter import TextDrafter


def make_drafter(job: Job) -> Drafter:
    return TextDrafter(job)
