"""Files on their way to an object store."""

from __future__ import annotations

import contextlib
import os
import weakref
from collections.abc import Callable, Iterable

from floeberg._storage.concurrency import Tasks, concurrent_requests


class Uploads:
    """The uploads of one call, or those that a transaction has taken over from its calls.

    Once one has failed, every later `flush` raises. So a caller that takes the first error for
    something else, and goes on, still cannot commit the file.
    """

    def __init__(self) -> None:
        self.running: Tasks[None] | None = None
        # The files that can be read only once they have arrived, since no memory holds them.
        self.unheld: set[str] = set()
        self.failure: str | None = None
        # Never changed in place, so any thread may wait for them. One that has failed stays.
        self._of_earlier_calls: tuple[Tasks[None], ...] = ()

    def start(self, upload: Callable[[], None], size: int) -> None:
        if self.running is None:
            self.running = Tasks(concurrent_requests())
        while not self.running.has_room(size):
            self._await_oldest(self.running)
        self.running.start(upload, size)

    def _await_oldest(self, running: Tasks[None]) -> None:
        try:
            running.take()
        except BaseException as error:
            self.failure = self.failure or repr(error)
            raise

    def take_over(self, call: Uploads) -> None:
        """Lets a call's few small uploads go on beside those of the next calls."""
        room = concurrent_requests() - len(call.running or ())
        if call.unheld or call.failure or room <= 0:
            call.flush()
        if not call.running:
            return
        while sum(map(len, self._of_earlier_calls)) > room:
            self._of_earlier_calls[0].wait()
            self._of_earlier_calls = self._of_earlier_calls[1:]
        call.running.release_threads()
        self._of_earlier_calls += (call.running,)
        _taken_over.add(call.running)
        call.running = None

    @property
    def has_earlier_calls(self) -> bool:
        return bool(self._of_earlier_calls)

    def await_earlier_calls(self) -> None:
        """If one of their uploads has failed, this raises each time."""
        for uploads in self._of_earlier_calls:
            uploads.wait()

    def flush(self) -> None:
        """Raises if an upload has failed. Either way, none is still running afterwards."""
        try:
            if self.failure:
                raise OSError(f"a file could not be stored: {self.failure}")
            while self.running:
                self._await_oldest(self.running)
            self.await_earlier_calls()
        finally:
            self.abandon()

    def abandon(self) -> None:
        """Waits for those that have begun, so that none arrives after its file is deleted."""
        if self.running is not None and not self.running.close(wait=True):
            self.failure = self.failure or "its upload was given up"
        self.running = None
        self.unheld = set()
        _settle(self._of_earlier_calls)


def _settle(calls: Iterable[Tasks[None]]) -> None:
    for uploads in list(calls):
        with contextlib.suppress(Exception):
            uploads.wait()


# A child gets a transaction, but not the threads that are uploading its files.
_taken_over: weakref.WeakSet[Tasks[None]] = weakref.WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=lambda: _settle(_taken_over))
