"""The drafter for each kind of data."""

from tokenmill.packing.drafts import Drafter
from tokenmill.packing.job import Job
from tokenmill.packing.text_drafter import TextDrafter


def make_drafter(job: Job) -> Drafter:
    if job.chat is None:
        return TextDrafter(job)
    from tokenmill.packing.chat_drafter import ChatDrafter  # Text never pays for Jinja.

    return ChatDrafter(job)
