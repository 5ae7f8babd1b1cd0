"""Lists and deletes files through the file system under a table's `FileIO`."""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any, NamedTuple

import pyarrow.fs
from pyiceberg.io import FileIO

from floeberg._storage import store as file_io

# S3's limit for one request.
_BATCH_KEYS = 1000

Progress = Callable[[int, int], None]


class Folder(NamedTuple):
    """The files under a location, however deep."""

    relative_paths: list[str]
    # From a place in that list, to the size and the POSIX time of the last change, if it is known.
    describe: Callable[[int], tuple[int, float | None]]


def _file_system(io: FileIO, location: str) -> tuple[Any, str] | None:
    """And the location's path in it. A `FileIO` would cut a location at `?` or `#`."""
    folder, slash, name = location.rpartition("/")
    special = next((at for at, letter in enumerate(location) if letter in "?#;"), None)
    if special is not None:
        folder, slash, rest = location[:special].rpartition("/")
        name = rest + location[special:]
    file: Any = io.new_input(f"{folder}{slash}x")
    if hasattr(file, "_filesystem"):
        return file._filesystem, file._path[:-1] + name
    if hasattr(file, "_fs"):
        return file._fs, file._fs._strip_protocol(file.location)[:-1] + name
    return None


def list_folder(io: FileIO, location: str) -> Folder:
    if (found := _file_system(io, location)) is None:
        raise ValueError(
            f"{type(io).__name__} cannot list files: that takes PyArrowFileIO or FsspecFileIO"
        )
    system, root = found
    if isinstance(system, pyarrow.fs.FileSystem):
        entries = system.get_file_info(pyarrow.fs.FileSelector(root, recursive=True))
        files = [entry for entry in entries if entry.is_file]
        paths = [file.path for file in files]

        def describe(at: int) -> tuple[int, float | None]:
            return files[at].size, files[at].mtime_ns and files[at].mtime_ns / 1e9

    else:
        system.invalidate_cache()
        details = system.find(root, detail=True)
        paths = [
            path for path, it in details.items() if it["type"] == "file" and not path.endswith("/")
        ]

        def describe(at: int) -> tuple[int, float | None]:
            return details[paths[at]]["size"], _changed_at(details[paths[at]])

    prefix = f"{root}/"
    if stray := next((path for path in paths if not path.startswith(prefix)), None):
        raise ValueError(f"the listing of {root!r} has {stray!r}, which is spelled otherwise")
    return Folder([path[len(prefix) :] for path in paths], describe)


def _changed_at(details: dict[str, Any]) -> float | None:
    """Each of fsspec's file systems has its own key for it."""
    when = next(filter(None, map(details.get, ("mtime", "LastModified", "last_modified"))), None)
    return when.timestamp() if isinstance(when, datetime) else when


def leaves_by_a_link(io: FileIO, location: str, folder: str) -> bool:
    """A local listing follows links into folders that may not be the table's."""
    system, root = _file_system(io, location) or (None, "")
    if not isinstance(system, pyarrow.fs.LocalFileSystem) and "file" not in getattr(
        system, "protocol", ()
    ):
        return False
    return os.path.realpath(os.path.join(root, folder)) != os.path.normpath(
        os.path.join(os.path.realpath(root), folder)
    )


def existing(io: FileIO, locations: Iterable[str]) -> list[str]:
    files = [io.new_input(location) for location in locations]
    with file_io.new_pool(file_io.concurrent_requests()) as pool:
        return [
            it.location
            for it, exists in zip(files, pool.map(lambda it: it.exists(), files), strict=True)
            if exists
        ]


def delete_files(io: FileIO, locations: Sequence[str], progress: Progress) -> dict[str, str]:
    """Gives the error for each file that is not gone afterwards."""
    failures: dict[str, str] = {}
    tasks = _tasks(io, locations)
    pool = file_io.new_pool(threads := file_io.concurrent_requests())
    try:
        while round_of_tasks := list(itertools.islice(tasks, 8 * threads)):
            for outcome in pool.map(lambda task: task(), round_of_tasks):
                failures |= {location: error for location, error in outcome.items() if error}
                progress(len(outcome), len(locations))
    finally:
        pool.shutdown(cancel_futures=True)
    return failures


# Deletes some files, and gives for each its error or None.
_Task = Callable[[], dict[str, str | None]]


def _tasks(io: FileIO, locations: Sequence[str]) -> Iterator[_Task]:
    by_bucket: dict[tuple[Any, str], dict[str, str]] = {}
    for location in locations:
        system, path = (file_io.is_stock(io) and _file_system(io, location)) or (None, location)
        if hasattr(system, "call_s3"):
            bucket, key = path.split("/", 1)
            by_bucket.setdefault((system, bucket), {})[key] = location
        else:
            # Not fsspec's `rm`, which takes a bracket or a star for a pattern.
            delete = (
                io.delete
                if system is None
                else getattr(system, "delete_file", None) or system.rm_file
            )
            yield _single(delete, path, location)
    for (system, bucket), keys in by_bucket.items():
        pairs = iter(keys.items())
        while batch := dict(itertools.islice(pairs, _BATCH_KEYS)):
            yield _batch(system, bucket, batch)


def _single(delete: Callable[[str], None], path: str, location: str) -> _Task:
    def task() -> dict[str, str | None]:
        try:
            delete(path)
        except FileNotFoundError:
            pass
        except Exception as error:
            return {location: f"{type(error).__name__}: {error}"}
        return {location: None}

    return task


def _batch(system: Any, bucket: str, locations: dict[str, str]) -> _Task:
    def task() -> dict[str, str | None]:
        request = {"Objects": [{"Key": key} for key in locations], "Quiet": True}
        try:
            answer = system.call_s3("delete_objects", Bucket=bucket, Delete=request)
        except Exception as error:
            return dict.fromkeys(locations.values(), f"{type(error).__name__}: {error}")
        finally:
            system.invalidate_cache()
        errors = {
            it["Key"]: f"{it.get('Code')}: {it.get('Message')}" for it in answer.get("Errors", [])
        }
        return {location: errors.get(key) for key, location in locations.items()}

    return task
