"""A drop-in for `pyiceberg_core.manifest`."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from floeberg._bridge.inheritance import inheritance_from, statuses
from floeberg._bridge.source import Source, load
from floeberg._native import (
    DataFile,
    Datum,
    FieldSummary,
    Manifest,
    ManifestEntry,
    ManifestFile,
    ManifestList,
)

if TYPE_CHECKING:
    import pyiceberg.manifest

__all__ = [
    "DataFile",
    "Datum",
    "FieldSummary",
    "Manifest",
    "ManifestEntry",
    "ManifestFile",
    "ManifestList",
    "read_manifest_entries",
    "read_manifest_list",
]


def read_manifest_entries(
    bs: Source,
    *,
    manifest: "ManifestFile | pyiceberg.manifest.ManifestFile | Mapping[str, Any] | None" = None,
    discard_deleted: bool = False,
) -> Manifest:
    """Read a manifest of any format version.

    Args:
        bs: Bytes, a local path, a binary file object or a PyIceberg `InputFile`.
        manifest: The manifest's row in its list, for the entries to inherit from.
        discard_deleted: Leave out the entries whose status is DELETED.

    Example:
        >>> read_manifest_entries("m0.avro").entries()[0].data_file.file_path
    """
    inheritance = None if manifest is None else inheritance_from(manifest)
    wanted = statuses(discard_deleted=discard_deleted)
    return Manifest(load(bs), inheritance=inheritance, statuses=wanted)


def read_manifest_list(bs: Source) -> ManifestList:
    """Read a manifest list of any format version.

    Args:
        bs: Bytes, a local path, a binary file object or a PyIceberg `InputFile`.

    Example:
        >>> read_manifest_list("snap-1.avro").entries()[0].manifest_path
    """
    return ManifestList(load(bs))
