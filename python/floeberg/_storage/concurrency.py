"""The one way in which floeberg's Python code waits for several things at once."""

from __future__ import annotations

import functools
import itertools
import os
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent import futures
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Generic, NamedTuple, TypeVar

from pyiceberg.utils.concurrent import ExecutorFactory

T = TypeVar("T")
Item = TypeVar("Item")

# The most that is on its way to or from a store. One larger file travels alone.
BYTES_IN_FLIGHT = 64 << 20
_REQUESTS = 32
# A caller may want only the first results, so a map starts with few calls.
_FIRST_REQUESTS = 16


def concurrent_requests() -> int:
    return ExecutorFactory.max_workers() or _REQUESTS


class _Task(NamedTuple):
    call: Callable[[], object]
    future: Future[object] | None
    size: int


class Tasks(Generic[T]):
    """Calls that run side by side, and whose results are taken in the order of their start.

    With one thread, each call runs on the caller's own, when its result is taken.
    """

    def __init__(self, threads: int) -> None:
        self._threads = threads
        self._process = os.getpid()
        # Not PyIceberg's shared pool: a caller may be running in it, and would wait for itself.
        self._pool: ThreadPoolExecutor | None = None
        self._started: deque[_Task] = deque()
        self._bytes = 0

    def __len__(self) -> int:
        return len(self._started)

    def has_room(self, size: int) -> bool:
        return not self._started or self._bytes + size <= BYTES_IN_FLIGHT

    def start(self, call: Callable[[], T], size: int = 0) -> None:
        self._start_again_after_fork()
        if self._threads > 1 and self._pool is None:
            self._pool = ThreadPoolExecutor(self._threads, thread_name_prefix="floeberg")
        self._started.append(_Task(call, self._pool.submit(call) if self._pool else None, size))
        self._bytes += size

    def take(self) -> T:
        self._start_again_after_fork()
        call, future, size = self._started.popleft()
        self._bytes -= size
        return future.result() if future else call()  # type: ignore[return-value]

    def release_threads(self) -> None:
        """Lets the threads end with their calls. From here on, `wait` is all that may be called."""
        if self._pool:
            self._pool.shutdown(wait=False)

    def wait(self) -> None:
        """Waits for all calls, and raises the first error. It can be repeated, by any thread."""
        running = [task.future for task in self._started if task.future]
        if self._process != os.getpid() and not all(it.done() for it in running):
            raise RuntimeError("the process was forked while calls were running on other threads")
        futures.wait(running)
        for future in running:
            future.result()

    def close(self, *, wait: bool) -> bool:
        """Forgets the calls that have not begun. Tells whether all that were left had succeeded."""
        is_own = self._process == os.getpid()
        if self._pool and is_own:
            self._pool.shutdown(wait, cancel_futures=True)
        are_fine = all(is_own and _has_succeeded(task.future) for task in self._started)
        self._pool = None
        self._started = deque()
        self._bytes = 0
        return are_fine

    def _start_again_after_fork(self) -> None:
        if self._process != os.getpid():
            started = self._started
            self.close(wait=False)
            self._process = os.getpid()
            for call, _, size in started:
                self.start(call, size)  # type: ignore[arg-type]


def _has_succeeded(future: Future[object] | None) -> bool:
    return bool(future and future.done() and not future.cancelled() and not future.exception())


def in_order(
    work: Callable[[Item], T],
    items: Iterable[Item],
    expected_bytes: Callable[[Item], int] = lambda _: 0,
    most_threads: int | None = None,
    *,
    waits: bool = False,
) -> Generator[T]:
    """Like `map`, but it works on a bounded number of items, and of bytes, ahead.

    If it is closed early, it `waits` for the calls that have begun, or leaves them to end alone.
    """
    items = iter(items)
    first = list(itertools.islice(items, 2))
    threads = concurrent_requests() if len(first) > 1 else 1
    threads = min(threads, most_threads or threads)
    tasks = Tasks[T](threads)
    window = min(threads, _FIRST_REQUESTS)
    try:
        for item in itertools.chain(first, items):
            while len(tasks) >= window or not tasks.has_room(expected_bytes(item)):
                yield tasks.take()
                window = min(window + 3, 2 * threads)
            tasks.start(functools.partial(work, item), expected_bytes(item))
        while tasks:
            yield tasks.take()
    finally:
        tasks.close(wait=waits)
