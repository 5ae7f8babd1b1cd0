"""Files' bytes, through a table's `FileIO`."""

import os
import weakref
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from typing import Any

from pyiceberg.io import FileIO, InputFile, OutputFile
from pyiceberg.utils.concurrent import ExecutorFactory

from floeberg import _native
from floeberg._bridge.source import load
from floeberg._bridge.types import FileRequest, LoadedFile

# The most that is fetched ahead of the decoder. One larger file is fetched alone.
BYTES_IN_FLIGHT = 64 << 20
_REQUESTS = 32
_FIRST_REQUESTS = 8
# Fewer files do not repay building a client of their own.
_FILES_PER_CLIENT = 25

_STOCK_FILE_IO = {"pyiceberg.io.pyarrow.PyArrowFileIO", "pyiceberg.io.fsspec.FsspecFileIO"}


def is_stock(io: FileIO) -> bool:
    kind = type(io)
    return (
        f"{kind.__module__}.{kind.__name__}" in _STOCK_FILE_IO
        and getattr(io.new_input, "__module__", None) == kind.__module__
    )


def reads_local_files(io: FileIO) -> bool:
    """Whether opening a local path directly is just what `io` would do."""
    return os.name == "posix" and is_stock(io) and "DEFAULT_SCHEME" not in io.properties


def read(io: FileIO, location: str) -> LoadedFile:
    path = _native.local_path(location) if reads_local_files(io) else None
    return LoadedFile(location, load(path or io.new_input(location)).data)


def write(file: OutputFile, data: bytes) -> None:
    with closing(file.create(overwrite=True)) as stream:
        stream.write(data)


def concurrent_requests() -> int:
    return ExecutorFactory.max_workers() or _REQUESTS


def new_pool(threads: int) -> ThreadPoolExecutor:
    """Not PyIceberg's shared pool: a caller may be running in it, and would wait for itself."""
    return ThreadPoolExecutor(threads, thread_name_prefix="floeberg")


def _is_on_s3fs(file: InputFile) -> bool:
    return type(getattr(file, "_fs", None)).__module__ == "s3fs.core"


def _with_enough_connections(io: FileIO, file: Any, threads: int) -> Any:
    """All threads share one s3fs client, which has ten connections. This one has more.

    PyIceberg attaches a remote signer to its own client alone, so that one stays.
    """
    if not _is_on_s3fs(file) or not is_stock(io) or "s3.signer" in io.properties:
        return file
    options = file._fs.storage_options
    config = {"max_pool_connections": threads, **options.get("config_kwargs", {})}
    # fsspec caches its clients by their options.
    file._fs = type(file._fs)(**{**options, "config_kwargs": config})
    return file


class Fetcher:
    """Gives the native reader the files that it cannot open itself."""

    def __init__(self, io: FileIO) -> None:
        self.io = io
        self.reads_local_files = reads_local_files(io)

    def __call__(self, requests: list[FileRequest]) -> "Downloads":
        return Downloads(self, requests)


class Downloads:
    """Files in order, each fetched ahead of need."""

    def __init__(self, fetcher: Fetcher, requests: list[FileRequest]) -> None:
        # Rust holds this object where the collector cannot see it, so it must close no cycle.
        self._fetcher = weakref.proxy(fetcher)
        self._waiting = deque(requests)
        self._started: deque[tuple[FileRequest, Future[bytes], int]] = deque()
        self._pool: ThreadPoolExecutor | None = None
        self._process = os.getpid()
        self._threads = concurrent_requests() if len(requests) > 1 else 1
        self._is_many = len(requests) > _FILES_PER_CLIENT
        self._window = min(self._threads, _FIRST_REQUESTS)
        # Listed lengths can be wrong: the next ones are taken to be as far off as the worst.
        self._unlisted = 0

    def next(self) -> bytes:
        if self._process != os.getpid():
            self._start_again_after_fork()
        if len(self._waiting) == 1 and not self._started:
            request = self._waiting.popleft()
            return _download(self._fetcher.io.new_input(request["location"]), request)
        self._start_more()
        _, future, expected = self._started[0]
        data = future.result()
        self._started.popleft()
        self._unlisted += max(len(data) - expected, 0)
        self._window = min(self._window + 3, 2 * self._threads)
        return data

    def close(self) -> None:
        if self._pool and self._process == os.getpid():
            self._pool.shutdown(wait=False, cancel_futures=True)
        self._pool = None
        self._started.clear()

    def _start_more(self) -> None:
        self._pool = self._pool or new_pool(self._threads)
        in_flight = sum(expected for _, _, expected in self._started)
        while self._waiting and len(self._started) < self._window:
            request = self._waiting[0]
            expected = (request["length"] or 0) + self._unlisted
            in_flight += expected
            if self._started and in_flight > BYTES_IN_FLIGHT:
                return
            file = self._fetcher.io.new_input(request["location"])
            if self._is_many:
                file = _with_enough_connections(self._fetcher.io, file, self._threads)
            self._started.append((request, self._pool.submit(_download, file, request), expected))
            self._waiting.popleft()

    def _start_again_after_fork(self) -> None:
        self._waiting.extendleft(request for request, _, _ in reversed(self._started))
        self.close()
        self._process = os.getpid()


def _download(file: Any, request: FileRequest) -> bytes:
    if request["start"] is None and type(file).__name__ == "FsspecInputFile" and _is_on_s3fs(file):
        # In one request: to open it, or to read it in parts, s3fs first asks for its size.
        return bytes(file._fs.cat_file(file.location, start=0))
    if request["start"] is None:
        return load(file).data
    with file.open() as stream:
        stream.seek(request["start"])
        return bytes(stream.read(request["length"] or 0))
