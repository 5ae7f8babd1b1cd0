"""Deletes files, many at a time."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from pyiceberg.io import FileIO

from floeberg._bridge import file_systems
from floeberg._storage.concurrency import in_order

# S3's limit for one request.
_BATCH_KEYS = 1000

# Is told how many more files are done.
Progress = Callable[[int], None]
# Deletes some files, and gives for each its error or None.
_Deletion = Callable[[], dict[str, str | None]]


def delete_files(
    io: FileIO, locations: Sequence[str], progress: Progress = lambda count: None
) -> dict[str, str]:
    """Gives the error for each file that is not gone afterwards."""
    failures: dict[str, str] = {}
    for outcome in in_order(lambda deletion: deletion(), _deletions(io, locations)):
        failures |= {location: error for location, error in outcome.items() if error}
        progress(len(outcome))
    return failures


def _deletions(io: FileIO, locations: Sequence[str]) -> Iterator[_Deletion]:
    is_stock = file_systems.is_stock(io)
    # A remote signer is sent no body, so it cannot sign the keys of a batch.
    may_batch = is_stock and not file_systems.has_remote_signer(io)
    by_bucket: dict[tuple[Any, str], dict[str, str]] = {}
    for location in locations:
        if not is_stock or (place := file_systems.place_of(io, location)) is None:
            yield functools.partial(_delete_one, io.delete, location, location)
        elif may_batch and file_systems.is_s3fs(place.system):
            bucket, key = place.path.split("/", 1)
            by_bucket.setdefault((place.system, bucket), {})[key] = location
        else:
            # Not fsspec's `rm`, which takes a bracket or a star for a pattern.
            delete = getattr(place.system, "delete_file", None) or place.system.rm_file
            yield functools.partial(_delete_one, delete, place.path, location)
    for (system, bucket), keys in by_bucket.items():
        pairs = iter(keys.items())
        while batch := dict(itertools.islice(pairs, _BATCH_KEYS)):
            yield functools.partial(_delete_batch, system, bucket, batch)


def _delete_one(delete: Callable[[str], None], path: str, location: str) -> dict[str, str | None]:
    try:
        delete(path)
    except FileNotFoundError:
        pass
    except Exception as error:
        return {location: f"{type(error).__name__}: {error}"}
    return {location: None}


def _delete_batch(system: Any, bucket: str, locations: dict[str, str]) -> dict[str, str | None]:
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
