import itertools
import operator
import os
from functools import partial

import pytest

from tokenmill.parallel.local import LocalPool, WorkerDied
from tokenmill.parallel.process import ask_driver


def test_results_keep_their_order_and_tasks_are_drawn_lazily():
    drawn = itertools.count()
    with LocalPool(2) as pool:
        results = pool.map(partial(operator.mul, 3), drawn)
        assert list(itertools.islice(results, 50)) == list(range(0, 150, 3))
    assert next(drawn) < 60


def test_errors_and_deaths_reach_the_driver():
    with LocalPool(1) as pool:
        with pytest.raises(ValueError, match="invalid literal"):
            list(pool.map(int, ["x"]))
        assert list(pool.map(print, ["printing does not disturb the results"])) == [None]
        with pytest.raises(WorkerDied, match="exited with 3"):
            list(pool.map(os._exit, [3]))


def test_a_task_can_ask_the_driver():
    with LocalPool(2) as pool:
        assert list(pool.map_answering(ask_driver, range(20), operator.neg)) == [*range(0, -20, -1)]
        assert list(pool.map(ask_driver, ["anyone?"])) == [None]
