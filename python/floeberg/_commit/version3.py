"""What PyIceberg lacks to commit to format version 3, and what it would get wrong there."""

from __future__ import annotations

from pyiceberg.schema import Schema, index_by_id
from pyiceberg.table.metadata import TableMetadata

from floeberg import _native
from floeberg._bridge import compat

# Their Parquet types and their bounds are not implemented.
_UNWRITTEN_TYPES = ("geometry", "geography")


def check_supported(format_version: int) -> None:
    if format_version >= 3 and not compat.has_row_lineage():
        raise compat.LeftToPyIcebergError("committing to format version 3 needs PyIceberg 0.12")


def next_row_id(metadata: TableMetadata) -> int:
    """PyIceberg gives a new table none."""
    if (stored := getattr(metadata, "next_row_id", None)) is not None:
        return int(stored)
    ends = ((it.first_row_id or 0) + (it.added_rows or 0) for it in metadata.snapshots)
    return max(ends, default=0)


def check_keeps_metadata(metadata: TableMetadata, lost_keys: list[str]) -> None:
    if lost_keys:
        names = ", ".join(map(repr, lost_keys))
        raise _refusal(f"PyIceberg would drop {names} from the table's metadata")
    if "encryption.key-id" in metadata.properties:
        raise _refusal("the table has 'encryption.key-id', and no encrypted file can be written")


def check_types(schema: Schema) -> None:
    for field_id, field in index_by_id(schema).items():
        if str(field.field_type).startswith(_UNWRITTEN_TYPES):
            name = schema.find_column_name(field_id)
            raise _refusal(f"floeberg cannot write column {name!r}, of type {field.field_type}")


def _refusal(reason: str) -> Exception:
    return _native.UnsupportedManifestError(f"the commit is refused: {reason}")
