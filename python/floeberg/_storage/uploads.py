"""Files on their way to an object store."""

from __future__ import annotations

import contextlib
from collections.abc import Callable

from floeberg._storage.concurrency import Tasks, concurrent_requests


class Uploads:
    """The uploads of one call, or those that a transaction has taken over from its calls."""

    def __init__(self) -> None:
        self.running: Tasks[None] | None = None
        # The files that can be read only once they have arrived, since no memory holds them.
        self.unheld: set[str] = set()
        # Never changed in place, so any thread may wait for them. One that has failed stays.
        self._of_earlier_calls: tuple[Tasks[None], ...] = ()

    def start(self, upload: Callable[[], None], size: int) -> None:
        if self.running is None:
            self.running = Tasks(concurrent_requests())
        while not self.running.has_room(size):
            self.running.take()
        self.running.start(upload, size)

    def take_over(self, call: Uploads) -> None:
        """Lets a call's few small uploads go on beside those of the next calls."""
        room = concurrent_requests() - len(call.running or ())
        if call.unheld or room <= 0:
            call.flush()
        if not call.running:
            return
        while sum(map(len, self._of_earlier_calls)) > room:
            self._of_earlier_calls[0].wait()
            self._of_earlier_calls = self._of_earlier_calls[1:]
        call.running.release_threads()
        self._of_earlier_calls += (call.running,)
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
            while self.running:
                self.running.take()
            self.await_earlier_calls()
        finally:
            self.abandon()

    def abandon(self) -> None:
        """Waits for those that have begun, so that none arrives after its file is deleted."""
        if self.running is not None:
            self.running.close(wait=True)
        self.running = None
        self.unheld = set()
        for uploads in self._of_earlier_calls:
            with contextlib.suppress(Exception):
                uploads.wait()
