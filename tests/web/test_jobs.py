import os
import threading
import time
from functools import partial

import pytest

from tokenmill import TokenmillError
from tokenmill.web.jobs import Lane, ProcessLane, StillWorking
from tokenmill.web.replies import Busy

FOR_EVER = partial(time.sleep, 3600)


def test_a_lane_shares_a_job_and_refuses_a_long_queue():
    lane, gate, runs = Lane("searches", width=1, kept=4, waiting=1), threading.Event(), []

    def work():
        runs.append(gate.wait())
        return "found"

    for key in ("a", "a", "b"):
        with pytest.raises(StillWorking):
            lane.result(key, work)
    with pytest.raises(Busy, match="other searches"):
        lane.result("c", work)
    gate.set()
    lane.start("b", work).result()
    assert (lane.result("a", work), len(runs)) == ("found", 2)


def test_a_failure_is_not_remembered():
    lane = Lane("counts", width=1, kept=4)
    lane.start("a", lambda: 1 / 0).exception(60)
    with pytest.raises(ZeroDivisionError):
        lane.result("a", lambda: 1 / 0)
    assert lane.start("a", lambda: 1).result(60) == 1


@pytest.mark.parametrize(
    ("limit", "error"), [("seconds", TokenmillError), ("patience", StillWorking)]
)
def test_a_job_that_is_late_or_unwanted_is_stopped(limit, error):
    lane = ProcessLane("comparisons", width=1, kept=4, **{limit: 0.2})
    assert isinstance(lane.start("a", FOR_EVER).exception(60), error)
    lane.close()


def test_a_lane_outlives_its_worker_and_leaves_none_behind():
    lane = ProcessLane("checks", width=1, kept=4)
    assert "died" in str(lane.start("a", partial(os._exit, 3)).exception(60))
    worker = lane.start("b", os.getpid).result(60)
    assert lane.start("c", os.getpid).result(60) == worker != os.getpid()
    lane.start("d", FOR_EVER)
    lane.close()
    with pytest.raises(ProcessLookupError):
        os.kill(worker, 0)
