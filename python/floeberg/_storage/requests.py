"""Reads and writes one file, with the fewest requests that its file system allows."""

from __future__ import annotations

import errno
import os
import shutil
from contextlib import closing
from typing import Any

from pyiceberg.io import FileIO, InputFile, OutputFile

from floeberg._bridge import file_systems

_COPY_BYTES = 8 << 20


def output_at(io: FileIO, location: str) -> OutputFile:
    return file_systems.with_single_requests(io, io.new_output(location))


def write(file: OutputFile, data: bytes) -> None:
    with closing(file.create(overwrite=True)) as stream:
        stream.write(data)


def move(path: str, file: OutputFile) -> None:
    with open(path, "rb") as source, closing(file.create(overwrite=True)) as stream:
        shutil.copyfileobj(source, stream, _COPY_BYTES)
    os.remove(path)


def read(file: InputFile, start: int | None = None, length: int = 0) -> bytes:
    """All of it, or a range, which comes short where the file ends."""
    if place := file_systems.s3fs_place_of(file):
        return read_from_s3fs(place.system, place.path, start, length)
    with file.open() as stream:
        if start is None:
            return bytes(stream.read())
        stream.seek(0, os.SEEK_END)
        stream.seek(min(start, stream.tell()))
        return bytes(stream.read(length))


def read_from_s3fs(system: Any, path: str, start: int | None, length: int) -> bytes:
    """To open a file, or to read it in parts, s3fs would first ask for its size."""
    try:
        end = None if start is None else start + length
        return bytes(system.cat_file(path, start=start or 0, end=end))
    except OSError as error:
        if start and error.errno == errno.EINVAL:  # The file ends before the range.
            return b""
        raise
