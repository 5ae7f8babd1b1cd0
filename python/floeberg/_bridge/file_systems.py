"""What lies under PyIceberg's two stock `FileIO`s."""

import os
from typing import Any, NamedTuple

from pyiceberg.io import FileIO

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
