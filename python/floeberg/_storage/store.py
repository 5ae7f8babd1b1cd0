"""Gets and puts a table's files through its `FileIO`."""

from __future__ import annotations

import contextlib
import functools
import os
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from pyiceberg.io import FileIO, InputFile

from floeberg import _native
from floeberg._bridge import file_systems
from floeberg._bridge.source import load
from floeberg._bridge.types import FileRequest
from floeberg._storage import concurrency, requests

# Fewer files do not repay building a client of their own.
_FILES_PER_CLIENT = 25
# What a store that remembers may hold.
_HELD_BYTES = 64 << 20

# A whole file's location, or that with the start and the length of a range.
_Key: TypeAlias = str | tuple[str, int, int | None]


@dataclass
class _Memory:
    room: int
    files: dict[_Key, bytes] = field(default_factory=dict)


_memory_of_job: ContextVar[_Memory | None] = ContextVar("memory_of_job", default=None)


@contextlib.contextmanager
def one_job(*, remembers: bool = True) -> Iterator[None]:
    """All stores that this thread makes meanwhile remember together, or not at all."""
    token = _memory_of_job.set(_Memory(_HELD_BYTES if remembers else 0))
    try:
        yield
    finally:
        _memory_of_job.reset(token)


class Store:
    """The files of one call, or of one transaction. Rust gets through it what is not local.

    Iceberg never changes a file, so a store that `remembers` gets none twice, nor one that it put,
    as far as they fit its memory.
    """

    def __init__(self, io: FileIO, *, remembers: bool = False) -> None:
        self.io = io
        # Each file that was put, or begun, in order.
        self.written: list[str] = []
        # Those of them that a pickled copy of the transaction may commit too.
        self.shared: frozenset[str] = frozenset()
        self.memory = _memory_of_job.get() or _Memory(_HELD_BYTES if remembers else 0)
        self._uploads: concurrency.Tasks[None] | None = None
        self._unheld_uploads: set[str] = set()

    def __getstate__(self) -> dict[str, Any]:
        self.shared = frozenset(self.written)
        return {**vars(self), "memory": _Memory(self.memory.room)}

    def for_one_step(self) -> Store:
        """It remembers what this one does, but its uploads and written files are its own."""
        store = Store(self.io)
        store.memory = self.memory
        return store

    @property
    def reads_local_files(self) -> bool:
        return file_systems.opens_local_files_plainly(self.io)

    def local_path(self, location: str) -> str | None:
        """Where the file is, if it may be opened directly."""
        path = _native.local_path(location)
        return path if path and self.reads_local_files else None

    def get(self, location: str) -> bytes:
        if path := self.local_path(location):
            return load(path).data
        return next(self.fetch([FileRequest(location=location, length=None, start=None)]))

    def fetch(self, wanted: list[FileRequest]) -> Iterator[bytes]:
        """The files in order, each fetched ahead of need."""
        if any(request["location"] in self._unheld_uploads for request in wanted):
            self.flush()
        # Rust holds the iterator where the collector cannot see it, so it must close no cycle.
        return _downloads(weakref.proxy(self), wanted)

    def put(self, location: str, data: bytes) -> None:
        """The file may be stored only when `flush` returns."""
        self.written.append(location)
        self.upload(location, data)

    def upload(self, location: str, data: bytes) -> None:
        """Of a file that is among the written ones."""
        file = requests.output_at(self.io, location)
        if self.local_path(location):
            requests.write(file, data)
            return
        if not self.hold(location, data):
            self._unheld_uploads.add(location)
        self._start_upload(functools.partial(requests.write, file, data), len(data))

    def upload_and_remove(self, location: str, path: str) -> None:
        self._unheld_uploads.add(location)
        file = requests.output_at(self.io, location)
        self._start_upload(functools.partial(requests.move, path, file), os.path.getsize(path))

    def _start_upload(self, upload: Callable[[], None], size: int) -> None:
        if self._uploads is None:
            self._uploads = concurrency.Tasks(concurrency.concurrent_requests())
        while not self._uploads.has_room(size):
            self._uploads.take()
        self._uploads.start(upload, size)

    def take_over(self, step: Store) -> None:
        """The files of a step, once they are stored: anyone may commit what a transaction holds."""
        step.flush()
        self.io = step.io
        self.written += step.written
        step.written = []

    def flush(self) -> None:
        """Raises if an upload has failed. Either way, none is still running afterwards."""
        try:
            while self._uploads:
                self._uploads.take()
        finally:
            self.abandon_uploads()

    def abandon_uploads(self) -> None:
        if self._uploads is not None:
            self._uploads.close(wait=True)
        self._uploads, self._unheld_uploads = None, set()

    def hold(self, key: _Key, data: bytes) -> bool:
        memory = self.memory
        if key not in memory.files and len(data) <= memory.room:
            memory.files[key] = data
            memory.room -= len(data)
        return key in memory.files

    def getter(self, request: FileRequest, *, is_one_of_many: bool) -> Callable[[], bytes]:
        """The file is looked up here: fsspec would build a client for each thread that does so."""
        location, start, length = request["location"], request["start"], request["length"] or 0
        if (held := self.memory.files.get(_key_of(request))) is not None:
            return lambda: held
        if start is not None and (whole := self.memory.files.get(location)) is not None:
            return lambda: whole[start : start + length]
        file = self.io.new_input(location)
        if is_one_of_many and (place := file_systems.s3fs_place_of(file)):
            system = self._with_more_connections(place.system)
            return functools.partial(requests.read_from_s3fs, system, place.path, start, length)
        return functools.partial(requests.read, file, start, length)

    def _with_more_connections(self, system: Any) -> Any:
        """All threads share one s3fs client, which has ten connections. This one has more.

        PyIceberg attaches a remote signer to its own client alone, so that one stays.
        """
        if file_systems.has_remote_signer(self.io):
            return system
        options = system.storage_options
        config = {"max_pool_connections": self._connections, **options.get("config_kwargs", {})}
        # fsspec caches its clients by their options.
        return type(system)(**{**options, "config_kwargs": config})

    @functools.cached_property
    def _connections(self) -> int:
        return concurrency.concurrent_requests()


def _key_of(request: FileRequest) -> _Key:
    location, start = request["location"], request["start"]
    return location if start is None else (location, start, request["length"])


def existing(io: FileIO, locations: Iterable[str]) -> list[str]:
    def exists(file: InputFile) -> bool:
        try:
            return file.exists()
        except OSError:  # S3 denies a look at a missing key to those who may not list.
            return False

    files = [io.new_input(location) for location in locations]
    answers = concurrency.in_order(exists, files)
    return [file.location for file, answer in zip(files, answers, strict=True) if answer]


def _downloads(store: Store, wanted: list[FileRequest]) -> Iterator[bytes]:
    # Listed lengths can be wrong: the next ones are taken to be as far off as the worst so far.
    unlisted = 0
    is_many = len(wanted) > _FILES_PER_CLIENT
    getters = ((store.getter(it, is_one_of_many=is_many), it["length"] or 0) for it in wanted)
    files = concurrency.in_order(lambda it: it[0](), getters, lambda it: it[1] + unlisted)
    with contextlib.closing(files):
        for request, data in zip(wanted, files, strict=True):
            unlisted = max(unlisted, len(data) - (request["length"] or 0))
            store.hold(_key_of(request), data)
            yield data
