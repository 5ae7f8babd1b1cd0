"""Single manifests and lists as Arrow streams."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from floeberg import _native
from floeberg._bridge.inheritance import inheritance_from, statuses
from floeberg._bridge.source import Source, load
from floeberg._native import ArrowStream

if TYPE_CHECKING:
    from pyiceberg.manifest import ManifestFile


def read_manifest(
    source: Source,
    *,
    manifest: ManifestFile | Mapping[str, Any] | None = None,
    discard_deleted: bool = True,
    columns: Iterable[str] | None = None,
    batch_bytes: int = _native.DEFAULT_BATCH_BYTES,
) -> ArrowStream:
    """Read a manifest's entries.

    Args:
        source: Bytes, a local path, a binary file object or a PyIceberg `InputFile`.
        manifest: The `ManifestFile`, or the row of `read_manifest_list`, to inherit from.
            Without it, values come as stored.
        discard_deleted: Leave out the entries whose status is DELETED.
        columns: Fields of the entry or of its data file. The others are skipped, not decoded.
        batch_bytes: The largest size of a batch. A larger entry is a batch of its own.

    Example:
        >>> pyarrow.table(floeberg.read_manifest("m0.avro", columns=["file_path"]))
    """
    if batch_bytes < 1:
        raise ValueError(f"batch_bytes must be positive, not {batch_bytes}")
    return _native.read_manifest(
        load(source),
        inheritance=None if manifest is None else inheritance_from(manifest),
        statuses=statuses(discard_deleted=discard_deleted),
        columns=column_names(columns),
        batch_bytes=batch_bytes,
    )


def read_manifest_list(source: Source) -> ArrowStream:
    """Read a manifest list: one row for each manifest.

    Args:
        source: Bytes, a local path, a binary file object or a PyIceberg `InputFile`.

    Example:
        >>> pyarrow.table(floeberg.read_manifest_list("snap-1.avro"))["manifest_path"]
    """
    return _native.read_manifest_list(load(source))


def column_names(columns: Iterable[str] | None) -> list[str] | None:
    if isinstance(columns, str):
        raise TypeError(f"columns must be a list of names, such as [{columns!r}]")
    return None if columns is None else list(columns)
