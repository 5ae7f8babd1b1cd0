"""Gets and puts a table's files through its `FileIO`."""

from __future__ import annotations

import errno
import functools
import os
import shutil
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

from pyiceberg.io import FileIO, InputFile, OutputFile

from floeberg import _native
from floeberg._bridge import file_systems
from floeberg._bridge.source import load
from floeberg._bridge.types import FileRequest
from floeberg._storage import concurrency

# Fewer files do not repay building a client of their own.
_FILES_PER_CLIENT = 25
# What a store that remembers may hold.
_HELD_BYTES = 64 << 20
_COPY_BYTES = 8 << 20


@dataclass
class _Memory:
    room: int
    files: dict[str, bytes] = field(default_factory=dict)


class Store:
    """The files of one call, or of one transaction. Rust gets through it what is not local.

    Iceberg never changes a file, so a store that `remembers` gets none twice, nor one that it put.
    """

    def __init__(self, io: FileIO, *, remembers: bool = False) -> None:
        self.io = io
        # Each file that was put, or begun, in order.
        self.written: list[str] = []
        # Those of them that a pickled copy of the transaction may commit too.
        self.shared: frozenset[str] = frozenset()
        self.memory = _Memory(_HELD_BYTES if remembers else 0)
        self._uploads: concurrency.Tasks[None] | None = None
        self._unheld_uploads: set[str] = set()

    def __getstate__(self) -> dict[str, Any]:
        self.flush()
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

    def fetch(self, requests: list[FileRequest]) -> Iterator[bytes]:
        """The files in order, each fetched ahead of need."""
        if any(request["location"] in self._unheld_uploads for request in requests):
            self.flush()
        # Rust holds the iterator where the collector cannot see it, so it must close no cycle.
        return _downloads(weakref.proxy(self), requests)

    def put(self, location: str, data: bytes) -> None:
        """The file may be stored only when `flush` returns."""
        self.written.append(location)
        self.upload(location, data)

    def upload(self, location: str, data: bytes) -> None:
        """Of a file that is among the written ones."""
        file = self.io.new_output(location)
        if self.local_path(location):
            write(file, data)
            return
        if not self.hold(location, data):
            self._unheld_uploads.add(location)
        self._start_upload(functools.partial(write, file, data), len(data))

    def upload_and_remove(self, location: str, path: str) -> None:
        self._unheld_uploads.add(location)
        file = self.io.new_output(location)
        self._start_upload(functools.partial(_move, path, file), os.path.getsize(path))

    def _start_upload(self, upload: Callable[[], None], size: int) -> None:
        if self._uploads is None:
            self._uploads = concurrency.Tasks(concurrency.concurrent_requests())
        while not self._uploads.has_room(size):
            self._uploads.take()
        self._uploads.start(upload, size)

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

    def hold(self, location: str, data: bytes) -> bool:
        memory = self.memory
        if location not in memory.files and len(data) <= memory.room:
            memory.files[location] = data
            memory.room -= len(data)
        return location in memory.files

    def getter(self, request: FileRequest, *, is_one_of_many: bool) -> Callable[[], bytes]:
        """The file is looked up here: fsspec would build a client for each thread that does so."""
        location, start, length = request["location"], request["start"], request["length"] or 0
        if (held := self.memory.files.get(location)) is not None:
            return lambda: held if start is None else held[start : start + length]
        place = file_systems.place_of(self.io, location) if file_systems.is_stock(self.io) else None
        if place is None or not file_systems.is_s3fs(place.system):
            return functools.partial(_read, self.io.new_input(location), start, length)
        system = self._with_more_connections(place.system) if is_one_of_many else place.system
        # In one request: to open a file, or to read it in parts, s3fs first asks for its size.
        return functools.partial(_read_from_s3fs, system, place.path, start, length)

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


def write(file: OutputFile, data: bytes) -> None:
    with closing(file.create(overwrite=True)) as stream:
        stream.write(data)


def _move(path: str, file: OutputFile) -> None:
    with open(path, "rb") as source, closing(file.create(overwrite=True)) as stream:
        shutil.copyfileobj(source, stream, _COPY_BYTES)
    os.remove(path)


def existing(io: FileIO, locations: Iterable[str]) -> list[str]:
    def exists(file: InputFile) -> bool:
        try:
            return file.exists()
        except OSError:  # S3 denies a look at a missing key to those who may not list.
            return False

    files = [io.new_input(location) for location in locations]
    answers = concurrency.in_order(exists, files)
    return [file.location for file, answer in zip(files, answers, strict=True) if answer]


def _read(file: InputFile, start: int | None, length: int) -> bytes:
    """A range comes short where the file ends."""
    if start is None:
        return load(file).data
    with file.open() as stream:
        stream.seek(0, os.SEEK_END)
        stream.seek(min(start, stream.tell()))
        return bytes(stream.read(length))


def _read_from_s3fs(system: Any, path: str, start: int | None, length: int) -> bytes:
    try:
        end = None if start is None else start + length
        return bytes(system.cat_file(path, start=start or 0, end=end))
    except OSError as error:
        if start and error.errno == errno.EINVAL:  # The file ends before the range.
            return b""
        raise


def _downloads(store: Store, requests: list[FileRequest]) -> Iterator[bytes]:
    # Listed lengths can be wrong: the next ones are taken to be as far off as the worst so far.
    unlisted = 0
    is_many = len(requests) > _FILES_PER_CLIENT
    getters = ((store.getter(it, is_one_of_many=is_many), it["length"] or 0) for it in requests)
    files = concurrency.in_order(lambda it: it[0](), getters, lambda it: it[1] + unlisted)
    with closing(files):
        for request, data in zip(requests, files, strict=True):
            unlisted = max(unlisted, len(data) - (request["length"] or 0))
            if request["start"] is None:
                store.hold(request["location"], data)
            yield data
