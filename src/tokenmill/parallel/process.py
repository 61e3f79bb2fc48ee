"""Set up a process whose only job is tokenmill's work, and have it serve a local pool."""

import gc
import os
import pickle
import sys
import threading
import time
import traceback
from contextlib import suppress
from functools import cache
from pathlib import Path
from queue import SimpleQueue
from typing import Any, BinaryIO, NamedTuple

# One engine thread per process is faster than the engines' own threads, and bounds memory.
# Libraries read these when they are imported, or first used.
ENVIRONMENT = {
    "RAYON_NUM_THREADS": "1",
    "FASTOKENS_BPE_THREADS": "1",
    "TOKENIZERS_PARALLELISM": "false",
    "OPENBLAS_NUM_THREADS": "1",
    "ARROW_DEFAULT_MEMORY_POOL": "system",
}

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


class Asked(NamedTuple):
    """Sent in place of a result, by a task that goes on when it has the answer."""

    question: object


_driver: "tuple[BinaryIO, SimpleQueue[Any]] | None" = None


def ask_driver(question: object) -> Any:
    """From within a task, get the reply of the function that `map_answering` was given."""
    assert _driver is not None
    replies, requests = _driver
    replies.write(pickle.dumps((Asked(question), None), pickle.HIGHEST_PROTOCOL))
    replies.flush()
    return requests.get()


def serve() -> None:
    """Take tasks from standard input, and write their results to standard output."""
    global _driver
    become_worker()
    replies = os.fdopen(os.dup(1), "wb")
    # Whatever a library prints must not land among the results.
    os.dup2(2, 1)
    requests: SimpleQueue[tuple[bytes | None, bytes]] = SimpleQueue()
    threading.Thread(target=_listen, args=(os.fdopen(0, "rb"), requests), daemon=True).start()
    _driver = replies, requests
    refuse_pandas()
    function: Any = None
    while True:
        new_function, task = requests.get()
        try:
            function = pickle.loads(new_function) if new_function else function
            reply = pickle.dumps((function(pickle.loads(task)), None), pickle.HIGHEST_PROTOCOL)
        except BaseException as error:  # A Rust panic is not an Exception.
            reply = _pickled_error(error)
        try:
            replies.write(reply)
            replies.flush()
        except OSError:
            os._exit(0)


def _listen(stream: BinaryIO, requests: "SimpleQueue[Any]") -> None:
    """Read requests; the pipe closes when the driver dies, however it dies."""
    try:
        while True:
            requests.put(pickle.load(stream))
    finally:
        os._exit(0)


def _pickled_error(error: BaseException) -> bytes:
    trace = "".join(traceback.format_exception(error))
    error.add_note(f"In a worker:\n{trace}")
    try:
        reply = pickle.dumps((None, error))
        pickle.loads(reply)
    except Exception:
        return pickle.dumps((None, RuntimeError(trace)))
    return reply


@cache
def become_worker() -> None:
    os.environ.update(ENVIRONMENT)
    # A batch is thousands of records with no cycles among them, which the collector need not see.
    gc.set_threshold(100_000)
    # glibc would return each batch's buffers to the system, and fault them in again.
    _call_glibc("mallopt", _M_MMAP_THRESHOLD, 16 << 20)
    _call_glibc("mallopt", _M_TRIM_THRESHOLD, 32 << 20)
    _call_glibc("mallopt", _M_ARENA_MAX, 1)


class _WithoutPandas:
    """pyarrow imports pandas if it can, at a cost of 0.3 s and 50 MB for nothing that we use."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("Workers do without pandas.", name=name)


def refuse_pandas() -> None:
    sys.meta_path.insert(0, _WithoutPandas())


def allow_pandas() -> None:
    """A user's step may import what it likes."""
    sys.meta_path[:] = [each for each in sys.meta_path if not isinstance(each, _WithoutPandas)]


def release_free_memory() -> None:
    _call_glibc("malloc_trim", 0)


def _call_glibc(name: str, *arguments: int) -> None:
    if sys.platform == "linux":
        import ctypes

        with suppress(AttributeError, OSError):
            getattr(ctypes.CDLL(None), name)(*arguments)


def may_fork() -> bool:
    """Whether this process was set up as its workers must be, as the command line's is."""
    return sys.platform == "linux" and ENVIRONMENT.items() <= os.environ.items()


def is_single_threaded() -> bool:
    """A forked child has only one thread, and would wait for ever on a lock that another held."""
    for _ in range(5):
        with suppress(OSError):
            names = [path.read_text() for path in Path("/proc/self/task").glob("*/comm")]
            # Arrow's allocator has a thread of its own, and looks after it across a fork.
            if sum(not name.startswith("jemalloc") for name in names) == 1:
                return True
        time.sleep(0.002)  # A thread that has just been joined is still listed for a moment.
    return False


def usable_cores() -> int:
    """Count the cores that this process may use, within its affinity and container quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    try:
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
    except (OSError, ValueError):
        return cores or 1
    return max(1, min(cores or 1, -(-quota // period)))
