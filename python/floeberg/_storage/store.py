"""Gets and puts a table's files through its `FileIO`."""

from __future__ import annotations

import contextlib
import functools
import os
import weakref
from collections.abc import Callable, Generator, Iterable, Iterator
from contextvars import ContextVar
from typing import Any

from pyiceberg.io import FileIO, InputFile

from floeberg import _native
from floeberg._bridge import file_systems
from floeberg._bridge.source import load
from floeberg._bridge.types import FileRequest
from floeberg._storage import concurrency, requests
from floeberg._storage.memory import Memory
from floeberg._storage.uploads import Uploads

# Fewer files do not repay building a client of their own.
_FILES_PER_CLIENT = 25
# What a store that remembers may hold.
_HELD_BYTES = 64 << 20

_memory_of_job: ContextVar[Memory | None] = ContextVar("memory_of_job", default=None)


@contextlib.contextmanager
def one_job(*, remembers: bool = True) -> Iterator[None]:
    """All stores that this thread makes meanwhile remember together, or not at all."""
    token = _memory_of_job.set(Memory(_HELD_BYTES if remembers else 0))
    try:
        yield
    finally:
        _memory_of_job.reset(token)


class Store:
    """The files of one call, or of one transaction. Rust gets through it what is not local.

    A store that `remembers` gets no file twice, nor one that it put, as far as they fit its memory.
    """

    def __init__(self, io: FileIO, *, remembers: bool = False) -> None:
        self.io = io
        # Each file that was put, or begun, in order.
        self.written: list[str] = []
        # The written files that a pickled copy of the transaction may commit too.
        self.shared: frozenset[str] = frozenset()
        self.memory = _memory_of_job.get() or Memory(_HELD_BYTES if remembers else 0)
        self.uploads = Uploads()

    def __getstate__(self) -> dict[str, Any]:
        self.uploads.await_earlier_calls()
        self.shared = frozenset(self.written)
        return {**vars(self), "memory": Memory(self.memory.room), "uploads": Uploads()}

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
        if any(request["location"] in self.uploads.unheld for request in wanted):
            self.uploads.flush()
        # Rust holds the iterator where the collector cannot see it, so it must close no cycle.
        return _parts_joined(weakref.proxy(self), wanted)

    def put(self, location: str, data: bytes) -> None:
        """The file may be stored only when `uploads.flush` returns."""
        self.written.append(location)
        self.upload(location, data)

    def upload(self, location: str, data: bytes) -> None:
        """Like `put`, for a file that is already among the written ones."""
        file = requests.output_at(self.io, location)
        if self.local_path(location):
            requests.write(file, data)
            return
        if not self.memory.hold_file(location, data):
            self.uploads.unheld.add(location)
        self.uploads.start(functools.partial(requests.write, file, data), len(data))

    def upload_and_remove(self, location: str, path: str) -> None:
        self.uploads.unheld.add(location)
        file = requests.output_at(self.io, location)
        self.uploads.start(functools.partial(requests.move, path, file), os.path.getsize(path))

    def take_over(self, step: Store) -> None:
        """Takes charge of the files that a step has written. Some may still be on their way."""
        if step.memory is not self.memory:
            # Later steps could not read the files from there.
            step.uploads.flush()
        self.uploads.take_over(step.uploads)
        self.io = step.io
        self.written += step.written
        step.written = []

    def getter(self, request: FileRequest, *, is_one_of_many: bool) -> Callable[[], bytes]:
        """The file is looked up here: fsspec would build a client for each thread that does so."""
        location = request["location"]
        start = request["start"]
        length = request["length"] or 0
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


def existing(io: FileIO, locations: Iterable[str]) -> list[str]:
    def exists(file: InputFile) -> bool:
        try:
            return file.exists()
        except OSError:  # S3 denies a look at a missing key to those who may not list.
            return False

    files = [io.new_input(location) for location in locations]
    answers = concurrency.in_order(exists, files)
    return [file.location for file, answer in zip(files, answers, strict=True) if answer]


def _parts_joined(store: Store, wanted: list[FileRequest]) -> Iterator[bytes]:
    splits = [store.memory.split(request) for request in wanted]
    lacking = [part for parts in splits for part in parts if not isinstance(part, bytes)]
    with contextlib.closing(_downloads(store, lacking)) as fetched:
        for parts in splits:
            yield b"".join([part if isinstance(part, bytes) else next(fetched) for part in parts])


def _downloads(store: Store, wanted: list[FileRequest]) -> Generator[bytes]:
    # Listed lengths can be wrong: the next ones are taken to be as far off as the worst so far.
    unlisted = 0
    is_many = len(wanted) > _FILES_PER_CLIENT
    getters = ((store.getter(it, is_one_of_many=is_many), it["length"] or 0) for it in wanted)
    files = concurrency.in_order(lambda it: it[0](), getters, lambda it: it[1] + unlisted)
    with contextlib.closing(files):
        for request, data in zip(wanted, files, strict=True):
            unlisted = max(unlisted, len(data) - (request["length"] or 0))
            store.memory.hold(request, data)
            yield data
