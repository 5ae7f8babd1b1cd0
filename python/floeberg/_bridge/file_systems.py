"""What lies under PyIceberg's two stock `FileIO`s."""

import copy
import functools
import json
import os
import uuid
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

from pyiceberg.io import FileIO, InputFile, OutputFile

_STOCK_FILE_IO = {"pyiceberg.io.pyarrow.PyArrowFileIO", "pyiceberg.io.fsspec.FsspecFileIO"}


class Place(NamedTuple):
    # PyArrow's or fsspec's.
    system: Any
    path: str


class _Environment(NamedTuple):
    sources_of_keys: dict[str, object]
    # File systems without keys share no twin, since a profile's keys change over time.
    owner: uuid.UUID


# By the `id` of a file system, for as long as it lives.
_environments: dict[int, _Environment] = {}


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
    """The location's file system and path, if `io` is a stock one or derives from one."""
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
    """The file's place, if it is a stock file on s3fs."""
    system = getattr(file, "_fs", None)
    if type(file).__module__ != "pyiceberg.io.fsspec" or not is_s3fs(system):
        return None
    return Place(system, file.location)


def note_environment(system: object) -> None:
    """Remembers where a file system of PyArrow's, which has just been made, looks for its keys."""
    if _is_pyarrow_s3(system):
        _environments[id(system)] = _Environment(_sources_of_keys(), uuid.uuid4())
        weakref.finalize(system, _environments.pop, id(system), None)


def with_single_requests(io: FileIO, file: OutputFile) -> OutputFile:
    """PyArrow begins an upload in parts even for a few bytes, unless it is told to wait and see.

    The file gets a twin of its file system that is told so. Other callers keep theirs.
    """
    system: Any = getattr(file, "_filesystem", None)
    # A file system does not tell its strategy for retries, so a twin would lose a chosen one.
    is_plain = is_stock(io) and "s3.retry-strategy-impl" not in io.properties
    if not is_plain or not _is_pyarrow_s3(system):
        return file
    make, (options,) = system.__reduce__()
    if options.get("allow_delayed_open", True) or options["default_metadata"]:
        return file
    owner = None
    if not options["access_key"]:
        # A twin finds the same keys only in the same environment.
        environment = _environments.get(id(system))
        if environment is None or environment.sources_of_keys != _sources_of_keys():
            return file
        owner = environment.owner
    twin = copy.copy(file)
    delayed = json.dumps(options | {"allow_delayed_open": True})
    vars(twin)["_filesystem"] = _twin(make, delayed, owner, os.getpid())
    return twin


def _is_pyarrow_s3(system: object) -> bool:
    return type(system).__name__ == "S3FileSystem" and not is_s3fs(system)


def _sources_of_keys() -> dict[str, object]:
    """The variables that the AWS SDK reads, and when its two files were last changed."""
    variables = {name: it for name, it in os.environ.items() if name.startswith("AWS_")}
    files = [
        os.path.expanduser(variables.get("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials")),
        os.path.expanduser(variables.get("AWS_CONFIG_FILE", "~/.aws/config")),
    ]
    return {**variables, **{it: os.stat(it).st_mtime_ns for it in files if os.path.exists(it)}}


@functools.lru_cache(maxsize=8)
def _twin(make: Callable[[Any], object], options: str, owner: object, process: int) -> object:
    """It keeps its connections from one commit to the next, but not across a fork."""
    return make(json.loads(options))
