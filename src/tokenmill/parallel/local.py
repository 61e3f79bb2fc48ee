"""A pool of worker processes that exit with their driver.

`multiprocessing` would do neither of the two things needed here: its workers outlive a killed
driver, and they import `__main__`, which runs an unguarded script again.

Where it is safe, workers are forked, and so share the driver's imports and vocabulary instead
of loading their own. Everywhere else they are fresh interpreters.
"""

import gc
import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from queue import SimpleQueue
from typing import IO, Any

from tokenmill.core.errors import TokenmillError
from tokenmill.parallel.executor import Executor, InProcess, R, T, in_window
from tokenmill.parallel.process import (
    ENVIRONMENT,
    Asked,
    is_single_threaded,
    may_fork,
    release_free_memory,
    serve,
    usable_cores,
)

TASKS_AHEAD_PER_WORKER = 3


def local_executor(workers: int | None, *, is_small: bool, tasks: int | None = None) -> Executor:
    """Choose where up to `tasks` run. A job `is_small` if it ends before a worker could start."""
    count = workers or usable_cores()
    if is_small or (tasks is not None and min(count, tasks) <= 1):
        return InProcess()
    return LocalPool(min(count, tasks or count))


class WorkerDied(TokenmillError):
    pass


class LocalPool(Executor):
    def __init__(self, workers: int) -> None:
        self.workers = workers
        self._reset()
        if not may_fork():
            self._start(_spawn)

    def prepare(self, load: Callable[[], object]) -> None:
        if not self._started:
            # On a thread, whose caches go with it: each worker would only copy them and move on.
            with ThreadPoolExecutor(1) as thread:
                thread.submit(load).result()
            release_free_memory()

    def map(self, function: Callable[[T], R], tasks: Iterable[T]) -> Iterator[R]:
        return self.map_answering(function, tasks, lambda question: None)

    def map_answering(
        self, function: Callable[[T], R], tasks: Iterable[T], answer: Callable[[Any], object]
    ) -> Iterator[R]:
        """Map, and reply to the tasks' `ask_driver` with `answer`, on several threads at once."""
        if not self._started:
            self._start(_fork if is_single_threaded() else _spawn)
        pickled = pickle.dumps(function, pickle.HIGHEST_PROTOCOL)

        def submit(task: T) -> "Future[R]":
            return self._threads.submit(self._run, pickled, task, answer)

        for future in in_window(submit, tasks, self.workers * TASKS_AHEAD_PER_WORKER):
            yield future.result()

    def forget(self) -> None:
        # An engine's cache goes only with its process, and a new fork takes milliseconds.
        if any(isinstance(worker.process, _Forked) for worker in self._started):
            self.close()
            self._reset()

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        for worker in self._started:
            worker.process.kill()
        self._threads.shutdown()
        for worker in self._started:
            worker.close()

    def _reset(self) -> None:
        self._threads = ThreadPoolExecutor(self.workers)
        self._started: list[_Worker] = []
        self._idle: SimpleQueue[_Worker] = SimpleQueue()

    def _start(self, start: Callable[[], "_Worker"]) -> None:
        for _ in range(self.workers):
            self._started.append(start())
            self._idle.put(self._started[-1])

    def _run(self, function: bytes, task: object, answer: Callable[[Any], object]) -> Any:
        worker = self._idle.get()
        try:
            return worker.call(function, task, answer)
        finally:
            self._idle.put(worker)


@contextmanager
def running_beside(function: Callable[[T], object], task: T) -> Iterator[None]:
    """Have a worker of its own run a function, whose result is not wanted, until the block ends."""
    worker = _fork() if may_fork() and is_single_threaded() else _spawn()
    try:
        with suppress(OSError):
            worker.send(pickle.dumps(function), task)
        yield
    finally:
        worker.process.kill()
        worker.close()


class _Forked:
    """As much of `subprocess.Popen` as the pool uses."""

    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._status: int | None = None

    def kill(self) -> None:
        if self._status is None:
            with suppress(ProcessLookupError):
                os.kill(self._pid, signal.SIGKILL)

    def wait(self) -> int:
        if self._status is None:
            self._status = os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])
        return self._status


class _Worker:
    def __init__(
        self, process: "subprocess.Popen[bytes] | _Forked", requests: IO[bytes], replies: IO[bytes]
    ) -> None:
        self.process = process
        self._requests, self._replies = requests, replies
        self._function = b""

    def send(self, function: bytes, task: object) -> None:
        message = (None if function is self._function else function, pickle.dumps(task, 5))
        self._write(message)
        self._function = function

    def call(self, function: bytes, task: object, answer: Callable[[Any], object]) -> Any:
        with self._alive():
            self.send(function, task)
            result, error = pickle.load(self._replies)
        while isinstance(result, Asked):
            answered = answer(result.question)
            with self._alive():
                self._write(answered)
                result, error = pickle.load(self._replies)
        if error is not None:
            raise error
        return result

    def _write(self, message: object) -> None:
        pickle.dump(message, self._requests, 5)
        self._requests.flush()

    @contextmanager
    def _alive(self) -> Iterator[None]:
        try:
            yield
        except (OSError, EOFError, pickle.UnpicklingError):
            status = self.process.wait()
            cause = f"was killed by signal {-status}" if status < 0 else f"exited with {status}"
            raise WorkerDied(
                f"A worker process {cause}.",
                "Run the same command again to resume; if memory ran out, with fewer --workers.",
            ) from None

    def close(self) -> None:
        self.process.wait()
        for pipe in (self._requests, self._replies):
            with suppress(OSError):
                pipe.close()


def _spawn() -> _Worker:
    search_path = os.pathsep.join(map(os.path.abspath, sys.path))
    process = subprocess.Popen(
        [sys.executable, "-P", "-c", "from tokenmill.parallel.process import serve; serve()"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | ENVIRONMENT | {"PYTHONPATH": search_path},
        # Ctrl-C is the driver's to handle.
        start_new_session=True,
    )
    assert process.stdin
    assert process.stdout
    return _Worker(process, process.stdin, process.stdout)


def _fork() -> _Worker:
    their_requests, requests = os.pipe()
    replies, their_replies = os.pipe()
    pid = os.fork()
    if pid == 0:
        try:
            os.setsid()
            gc.freeze()
            os.dup2(their_requests, 0)
            os.dup2(their_replies, 1)
            # The driver's lock and its ends of the pipes must close when it dies.
            os.closerange(3, max(map(int, os.listdir("/proc/self/fd"))) + 1)
            serve()
        finally:
            os._exit(1)
    os.close(their_requests)
    os.close(their_replies)
    return _Worker(_Forked(pid), os.fdopen(requests, "wb"), os.fdopen(replies, "rb"))
