"""Lists the files under a location, through the file system under a stock `FileIO`."""

from __future__ import annotations

import os
from collections.abc import Callable
from datetime import datetime
from typing import Any, NamedTuple

import pyarrow.fs
from pyiceberg.io import FileIO

from floeberg._bridge.file_systems import place_of


class FileFacts(NamedTuple):
    size: int
    # The POSIX time of its last change, if it is known.
    changed: float | None


class Folder(NamedTuple):
    """The files under a location, however deep. A file is known by its place in the list."""

    root: str
    relative_paths: list[str]
    describe: Callable[[int], FileFacts]

    def location(self, place: int) -> str:
        return f"{self.root}/{self.relative_paths[place]}"


def list_folder(io: FileIO, location: str) -> Folder:
    if (found := place_of(io, location)) is None:
        raise ValueError(
            f"{type(io).__name__} cannot list files: that takes PyArrowFileIO or FsspecFileIO"
        )
    system, root = found
    if isinstance(system, pyarrow.fs.FileSystem):
        entries = system.get_file_info(pyarrow.fs.FileSelector(root, recursive=True))
        files = [entry for entry in entries if entry.is_file]
        paths = [file.path for file in files]

        def describe(at: int) -> FileFacts:
            return FileFacts(files[at].size, files[at].mtime_ns and files[at].mtime_ns / 1e9)

    else:
        system.invalidate_cache()
        details = system.find(root, detail=True)
        paths = [
            path for path, it in details.items() if it["type"] == "file" and not path.endswith("/")
        ]

        def describe(at: int) -> FileFacts:
            return FileFacts(details[paths[at]]["size"], _changed_at(details[paths[at]]))

    prefix = f"{root}/"
    if stray := next((path for path in paths if not path.startswith(prefix)), None):
        raise ValueError(f"the listing of {root!r} has {stray!r}, which is spelled otherwise")
    return Folder(location, [path[len(prefix) :] for path in paths], describe)


def _changed_at(details: dict[str, Any]) -> float | None:
    """Each of fsspec's file systems has its own key for it."""
    when = next(filter(None, map(details.get, ("mtime", "LastModified", "last_modified"))), None)
    return when.timestamp() if isinstance(when, datetime) else when


def leaves_by_a_link(io: FileIO, location: str, folder: str) -> bool:
    """A local listing follows links into folders that may not be the table's."""
    system, root = place_of(io, location) or (None, "")
    if not isinstance(system, pyarrow.fs.LocalFileSystem) and "file" not in getattr(
        system, "protocol", ()
    ):
        return False
    return os.path.realpath(os.path.join(root, folder)) != os.path.normpath(
        os.path.join(os.path.realpath(root), folder)
    )
