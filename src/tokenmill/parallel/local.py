"""A pool of worker processes that exit with their driver.

`multiprocessing` would do neither of the two things needed here: its workers outlive a killed
driver, and they import `__main__`, which runs an unguarded script again.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from queue import SimpleQueue
from typing import Any

from tokenmill.errors import TokenmillError
from tokenmill.parallel.executor import SINGLE_THREADED, Executor, R, T, in_window

TASKS_AHEAD_PER_WORKER = 3

# glibc would otherwise return each batch's buffers to the system and fault them in again.
_REUSE_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(64 << 20)}


class WorkerDied(TokenmillError):
    pass


class LocalPool(Executor):
    def __init__(self, workers: int) -> None:
        self.workers = workers
        self._threads = ThreadPoolExecutor(workers)
        self._processes = [_Worker() for _ in range(workers)]
        self._idle: SimpleQueue[_Worker] = SimpleQueue()
        for process in self._processes:
            self._idle.put(process)

    def map(self, function: Callable[[T], R], tasks: Iterable[T]) -> Iterator[R]:
        pickled = pickle.dumps(function, pickle.HIGHEST_PROTOCOL)

        def submit(task: T) -> "Future[R]":
            return self._threads.submit(self._run, pickled, task)

        for future in in_window(submit, tasks, self.workers * TASKS_AHEAD_PER_WORKER):
            yield future.result()

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        for process in self._processes:
            process.kill()
        self._threads.shutdown()
        for process in self._processes:
            process.wait()

    def _run(self, function: bytes, task: object) -> Any:
        process = self._idle.get()
        try:
            return process.call(function, task)
        finally:
            self._idle.put(process)


class _Worker:
    def __init__(self) -> None:
        search_path = os.pathsep.join(map(os.path.abspath, sys.path))
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "tokenmill.parallel.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=_REUSE_MEMORY | os.environ | SINGLE_THREADED | {"PYTHONPATH": search_path},
            # Ctrl-C is the driver's to handle.
            start_new_session=True,
        )
        assert self._process.stdin
        assert self._process.stdout
        self._requests, self._replies = self._process.stdin, self._process.stdout
        self._function = b""

    def call(self, function: bytes, task: object) -> Any:
        message = (None if function is self._function else function, pickle.dumps(task, 5))
        try:
            pickle.dump(message, self._requests, 5)
            self._requests.flush()
            self._function = function
            result, error = pickle.load(self._replies)
        except (OSError, EOFError, pickle.UnpicklingError):
            status = self._process.wait()
            cause = f"was killed by signal {-status}" if status < 0 else f"exited with {status}"
            raise WorkerDied(
                f"A worker process {cause}.",
                "Run the same command again to resume; if memory ran out, with fewer --workers.",
            ) from None
        if error is not None:
            raise error
        return result

    def kill(self) -> None:
        self._process.kill()

    def wait(self) -> None:
        self._process.wait()
        for pipe in (self._requests, self._replies):
            with suppress(OSError):
                pipe.close()
