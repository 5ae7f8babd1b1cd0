"""What entries inherit, from a list's row in whatever form the caller has it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from floeberg._bridge.types import Inheritance, Statuses
from floeberg._native import LazyValues

if TYPE_CHECKING:
    from pyiceberg.typedef import Record

_PLAIN = ("manifest_length", "partition_spec_id", "sequence_number", "added_snapshot_id")
_COUNTS = ("added_files_count", "existing_files_count", "deleted_files_count")
_NAMES = (*_PLAIN, "first_row_id", *_COUNTS)
_FIRST_ROW_ID_POSITION = 15


def inheritance_from(manifest: Any) -> Inheritance:
    """Takes a mapping, or an object that has the list's fields as attributes."""
    data = getattr(manifest, "_data", None)
    if data is None and isinstance(manifest, Mapping):
        found = {name: manifest[name] for name in _NAMES if name in manifest}
    else:
        found = {name: it for name in _NAMES if (it := getattr(manifest, name, ...)) is not ...}
    if not found:
        raise TypeError("manifest must be a ManifestFile, or a row of a manifest list as a mapping")
    if data is not None:
        # PyIceberg has no property for it, and at read version 2 no place either.
        has_place = len(data) > _FIRST_ROW_ID_POSITION
        hidden = stored_number(manifest, "first_row_id")
        found["first_row_id"] = data[_FIRST_ROW_ID_POSITION] if has_place else hidden
    length, spec_id, sequence_number, snapshot_id, first_row_id, *counts = (
        _integer(name, found.get(name)) for name in _NAMES
    )
    entries = sum(count for count in counts if count and count > 0)
    return Inheritance(length, spec_id, sequence_number or 0, snapshot_id, first_row_id, entries)


def stored_number(record: Record, name: str) -> int | None:
    """A field that floeberg read, even if PyIceberg's read version has no place for it."""
    values: object = record._data
    return values.stored_number(name) if isinstance(values, LazyValues) else None


def statuses(*, discard_deleted: bool) -> Statuses:
    return "live" if discard_deleted else "all"


def _integer(name: str, value: Any) -> int | None:
    # pandas has NaN for a null.
    if value is None or value != value:
        return None
    if not hasattr(value, "__index__") or not -(2**63) <= value < 2**63:
        raise TypeError(f"the manifest's {name} is no 64-bit integer")
    return int(value)
