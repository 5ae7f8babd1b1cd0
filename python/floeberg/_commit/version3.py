"""What PyIceberg lacks to commit to format version 3, and what it would get wrong there."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from pyiceberg.schema import Schema, index_by_id
from pyiceberg.table.metadata import TableMetadata, TableMetadataV3
from pyiceberg.table.snapshots import Snapshot
from pyiceberg.table.update import UpgradeFormatVersionUpdate, _apply_table_update

from floeberg import _native
from floeberg._bridge import compat

if TYPE_CHECKING:
    import pyarrow as pa

# PyIceberg gives the first two bounds as if they were plain bytes, and stores the third.
_MISWRITTEN_TYPES = ("geometry", "geography", "unknown")


class Upgrade(UpgradeFormatVersionUpdate):
    """Stands in for an upgrade to version 3 while PyIceberg applies it."""


@_apply_table_update.register(Upgrade)
def _upgrade(update: Upgrade, metadata: TableMetadata, context: Any) -> TableMetadata:
    if metadata.format_version == 3:
        return metadata
    context.add_update(update)
    fields: dict[str, Any] = {**dict(metadata), "format_version": 3, "next_row_id": 0}
    return TableMetadataV3.model_construct(**fields)


def check_supported(format_version: int) -> None:
    if format_version >= 3 and not compat.has_row_lineage():
        raise compat.LeftToPyIcebergError("committing to format version 3 needs PyIceberg 0.12")


def next_row_id(metadata: TableMetadata) -> int:
    """PyIceberg gives a new table none."""
    if (stored := getattr(metadata, "next_row_id", None)) is not None:
        return int(stored)
    return max(
        ((it.first_row_id or 0) + (it.added_rows or 0) for it in metadata.snapshots), default=0
    )


def with_next_row_id(metadata: TableMetadata) -> TableMetadata:
    if metadata.format_version < 3:
        return metadata
    check_supported(metadata.format_version)
    return metadata.model_copy(update={"next_row_id": next_row_id(metadata)})


def check_keeps_metadata(metadata: TableMetadata, *, encodes_snapshots: bool = False) -> None:
    """Snapshots are otherwise written back as the text that they were read from."""
    if metadata.format_version < 3:
        return
    lost: list[str] = getattr(metadata.schemas, "lost_keys", list)()
    if encodes_snapshots:
        stored = json.loads(f"[{getattr(metadata.snapshots, 'text', '')}]")
        known = {field.alias or name for name, field in Snapshot.model_fields.items()}
        lost = [*lost, *sorted({key for it in stored for key in it} - known)]
    if lost:
        raise _refusal(
            f"PyIceberg would drop {', '.join(map(repr, lost))} from the table's metadata"
        )
    if "encryption.key-id" in metadata.properties:
        raise _refusal("the table has 'encryption.key-id', and PyIceberg writes no encrypted files")


def check_types(schema: Schema) -> None:
    for field_id, field in index_by_id(schema).items():
        if str(field.field_type).startswith(_MISWRITTEN_TYPES):
            name = schema.find_column_name(field_id)
            raise _refusal(f"PyIceberg cannot write column {name!r}, of type {field.field_type}")


def check_defaults(schema: Schema, provided: pa.Schema) -> None:
    """PyIceberg fills a column that the rows lack with nulls."""
    from pyiceberg.io.pyarrow import pyarrow_to_schema

    defaulted = [it for it in index_by_id(schema).values() if it.write_default is not None]
    if not defaulted:
        return
    present = index_by_id(pyarrow_to_schema(provided, schema.name_mapping, format_version=3))
    if lacking := _names(schema, (it.field_id for it in defaulted if it.field_id not in present)):
        raise _refusal(f"the rows lack {lacking}, whose write default PyIceberg ignores")


def _names(schema: Schema, field_ids: Iterable[int]) -> str:
    return ", ".join(repr(schema.find_column_name(it)) for it in field_ids)


def _refusal(reason: str) -> Exception:
    return _native.UnsupportedManifestError(f"the commit is refused: {reason}")
