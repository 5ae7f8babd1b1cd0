"""PyIceberg's read functions."""

from collections.abc import Iterator
from typing import Any

from pyiceberg.io import FileIO, InputFile
from pyiceberg.manifest import ManifestEntry, ManifestFile
from pyiceberg.table.snapshots import Snapshot

from floeberg._api import records as ours
from floeberg._bridge.hooks import Original
from floeberg._bridge.metadata import check_may_be_empty


def fetch_manifest_entry(_: Original, *args: Any, **kwargs: Any) -> list[ManifestEntry]:
    return ours.fetch_manifest_entry(*args, **kwargs)


def read_manifest_list(_: Original, input_file: InputFile) -> Iterator[ManifestFile]:
    # Read now, while a refusal can still leave the call to the original.
    return iter(list(ours.read_manifest_list(input_file)))


def snapshot_manifests(original: Original, snapshot: Snapshot, io: FileIO) -> object:
    if not (manifests := original(snapshot, io)):
        check_may_be_empty(snapshot)
    return manifests
