"""What lies under PyIceberg's two stock `FileIO`s."""

import copy
import functools
import json
import os
from collections.abc import Callable
from typing import Any, NamedTuple

from pyiceberg.io import FileIO, InputFile, OutputFile

_STOCK_FILE_IO = {"pyiceberg.io.pyarrow.PyArrowFileIO", "pyiceberg.io.fsspec.FsspecFileIO"}


class Place(NamedTuple):
    # PyArrow's or fsspec's.
    system: Any
    path: str


def is_stock(io: FileIO) -> bool:
    kind = type(io)
    return f"{kind.__module__}.{kind.__name__}" in _STOCK_FILE_IO and all(
        getattr(method, "__module__", None) == kind.__module__
        for method in (io.new_input, io.new_output, io.delete)
    )


def opens_local_files_plainly(io: FileIO) -> bool:
    """Whether opening a local path directly is just what `io` would do."""
    return os.name == "posix" and is_stock(io) and "DEFAULT_SCHEME" not in io.properties


def has_remote_signer(io: FileIO) -> bool:
    return "s3.signer" in io.properties


def place_of(io: FileIO, location: str) -> Place | None:
    """None unless `io` is a stock one, or derives from one."""
    # A `FileIO` would cut the location at any of these.
    end = min((at for it in "?#;" if (at := location.find(it)) >= 0), default=len(location))
    folder, slash, _ = location[:end].rpartition("/")
    name = location[len(folder + slash) :]
    file: Any = io.new_input(f"{folder}{slash}x")
    if hasattr(file, "_filesystem"):
        return Place(file._filesystem, file._path[:-1] + name)
    if hasattr(file, "_fs"):
        return Place(file._fs, file._fs._strip_protocol(file.location)[:-1] + name)
    return None


def is_s3fs(system: object) -> bool:
    return type(system).__module__ == "s3fs.core"


def s3fs_place_of(file: InputFile) -> Place | None:
    """Of a stock file on s3fs."""
    system = getattr(file, "_fs", None)
    if type(file).__module__ != "pyiceberg.io.fsspec" or not is_s3fs(system):
        return None
    return Place(system, file.location)


def with_single_requests(io: FileIO, file: OutputFile) -> OutputFile:
    """PyArrow begins an upload in parts even for a few bytes, unless it is told to wait and see.

    The file gets a twin of its file system that is told so. Other callers keep theirs.
    """
    system: Any = getattr(file, "_filesystem", None)
    # A file system does not tell its strategy for retries, so a twin would lose a chosen one.
    is_plain = is_stock(io) and "s3.retry-strategy-impl" not in io.properties
    if not is_plain or type(system).__name__ != "S3FileSystem":
        return file
    make, (options,) = system.__reduce__()
    if options.get("allow_delayed_open", True) or options["default_metadata"]:
        return file
    # Without keys of its own, a twin might find others in the environment than the first did.
    if not options["access_key"]:
        return file
    twin: Any = copy.copy(file)
    twin._filesystem = _twin(make, json.dumps(options | {"allow_delayed_open": True}), os.getpid())
    return twin  # type: ignore[no-any-return]


@functools.lru_cache(maxsize=8)
def _twin(make: Callable[[Any], object], options: str, process: int) -> object:
    """It keeps its connections from one commit to the next, but not across a fork."""
    return make(json.loads(options))
