"""Who runs next, and the storage, catalog and clock that give way at each step."""

import datetime as dt
import threading
import time
from contextlib import contextmanager
from unittest import mock

from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.exceptions import CommitStateUnknownException
from pyiceberg.io.pyarrow import PyArrowFile, PyArrowFileIO

_current = threading.local()


class Turns:
    def __init__(self, rng):
        self._rng, self._gates = rng, []
        self._chance = rng.choice([0.03, 0.15, 0.5])

    def run(self, *writers):
        errors = []

        def play(writer, gate):
            gate.acquire()
            _current.turns, _current.gate = self, gate
            try:
                writer()
            except BaseException as error:
                errors.append(error)
            self._gates.remove(gate)
            if self._gates:
                self._rng.choice(self._gates).release()

        self._gates = [threading.Semaphore(0) for _ in writers]
        pairs = zip(writers, self._gates, strict=True)
        threads = [threading.Thread(target=play, args=pair, daemon=True) for pair in pairs]
        for thread in threads:
            thread.start()
        self._gates[0].release()
        for thread in threads:
            thread.join()
        if errors:
            raise errors[0]

    def give_way(self, chance):
        if self._rng.random() < (chance or self._chance):
            self._rng.choice(self._gates).release()
            _current.gate.acquire()


def give_way(chance=None):
    if turns := getattr(_current, "turns", None):
        turns.give_way(chance)


@contextmanager
def alone():
    """No other writer runs meanwhile."""
    turns, _current.turns = getattr(_current, "turns", None), None
    try:
        yield
    finally:
        _current.turns = turns


class _File(PyArrowFile):
    def open(self, seekable=True):
        give_way()
        return super().open(seekable)

    def create(self, overwrite=False):
        give_way()
        return super().create(overwrite)


class YieldingIO(PyArrowFileIO):
    def new_input(self, location):
        path = location.removeprefix("file://")
        return _File(location, path, self.fs_by_scheme("file", ""))

    new_output = new_input

    def delete(self, location):
        give_way()
        super().delete(location)


class UnsteadyCatalog(SqlCatalog):
    """It loses requests and answers, and repeats requests. `landed` hears of each real commit."""

    rng, landed, fault_rate = None, None, 0

    def commit_table(self, table, requirements, updates):
        def deliver():
            response = SqlCatalog.commit_table(self, table, requirements, updates)
            self.landed(response)
            return response

        faults = ["lost request", "lost answer", "broken line", "doubled"]
        is_faulty = getattr(_current, "turns", None) and self.rng.random() < self.fault_rate
        fault = self.rng.choice(faults) if is_faulty else None
        give_way(0.4)
        if fault == "lost request":
            raise CommitStateUnknownException(fault)
        response = deliver()
        give_way(0.8 if fault else None)
        if fault == "lost answer":
            raise CommitStateUnknownException(fault)
        if fault == "broken line":
            raise ConnectionResetError(fault)
        return deliver() if fault == "doubled" else response


@contextmanager
def jumping_clock():
    """Gives a function that sets how many seconds the clock is off. Each look takes 1 ms."""
    state = {"now": time.time(), "offset": 0}

    def now():
        state["now"] += 0.001
        return state["now"] + state["offset"]

    class Datetime(dt.datetime):
        @classmethod
        def now(cls, tz=None):
            return dt.datetime.fromtimestamp(now(), tz)

    with mock.patch("time.time", now), mock.patch("pyiceberg.table.update.datetime", Datetime):
        yield lambda seconds: state.update(offset=seconds)
