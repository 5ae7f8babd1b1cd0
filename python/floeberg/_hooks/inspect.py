"""PyIceberg's inspect tables."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any
from uuid import UUID

import pyarrow as pa
from pyiceberg.expressions import BooleanExpression
from pyiceberg.partitioning import PartitionField
from pyiceberg.table import ALWAYS_TRUE, Table
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.snapshots import Snapshot

from floeberg import _native
from floeberg._bridge import compat, inspect_schemas
from floeberg._bridge.binding import bind, parsed
from floeberg._bridge.hooks import Original
from floeberg._bridge.metadata import (
    check_may_be_empty,
    partition_type,
    table_partition,
)
from floeberg._bridge.scans import schemas_of, select
from floeberg._bridge.types import value_type
from floeberg._operations.inspect import existing_snapshot, files_table, snapshot_of
from floeberg._storage.manifests import manifests_of
from floeberg._storage.store import Store

if TYPE_CHECKING:
    from pyiceberg.table.inspect import InspectTable


def inspect_entries(_: Original, inspect: InspectTable, snapshot_id: int | None = None) -> pa.Table:
    table = inspect.tbl
    partition = table_partition(inspect.tbl.metadata)
    manifests = manifests_of(Store(table.io), [existing_snapshot(inspect.tbl, snapshot_id)])
    scan = select(table.metadata, manifests, statuses="all", partition=partition)
    schema = inspect_schemas.entries(table.schema(), partition.fields)
    return _table(files_table(table, scan, schema, "kept"))


def inspect_files(
    _: Original,
    inspect: InspectTable,
    snapshot_id: int | None = None,
    data_file_filter: Iterable[int] | None = None,
) -> pa.Table:
    return _files(inspect.tbl, [snapshot_of(inspect.tbl, snapshot_id)], data_file_filter)


def inspect_all_files(
    _: Original, inspect: InspectTable, data_file_filter: Iterable[int] | None = None
) -> pa.Table:
    return _files(inspect.tbl, inspect.tbl.metadata.snapshots, data_file_filter)


def inspect_partitions(
    _: Original,
    inspect: InspectTable,
    snapshot_id: int | None = None,
    row_filter: str | BooleanExpression = ALWAYS_TRUE,
    case_sensitive: bool = True,
) -> pa.Table:
    metadata = inspect.tbl.metadata
    manifests = manifests_of(Store(inspect.tbl.io), [existing_snapshot(inspect.tbl, snapshot_id)])
    schemas = schemas_of(metadata, snapshot_id)
    bound = bind(parsed(row_filter), schemas, case_sensitive=case_sensitive)
    shown = None if compat.partitions_table_shows_all_specs() else manifests.spec_ids
    partition = table_partition(metadata, shown)
    # An id beyond a long, which some writers take, is in no entry.
    times = {it.snapshot_id: it.timestamp_ms for it in metadata.snapshots if it.snapshot_id < 2**63}
    scan = select(metadata, manifests, bound, partition=partition)
    return _table(
        _native.partitions_table(scan, inspect_schemas.partitions(partition.fields), times)
    )


def inspect_manifests(_: Original, inspect: InspectTable) -> pa.Table:
    current = inspect.tbl.current_snapshot()
    return _manifests(inspect.tbl, [current] if current else [], inspect_schemas.MANIFESTS)


def inspect_all_manifests(_: Original, inspect: InspectTable) -> pa.Table:
    return _manifests(inspect.tbl, inspect.tbl.snapshots(), inspect_schemas.all_manifests())


def _manifests(table: Table, snapshots: list[Snapshot], schema: pa.Schema) -> pa.Table:
    """Each manifest's row is made once, however many snapshots list it."""
    metadata = table.metadata
    specs = table.specs()
    lists = list(dict.fromkeys(snapshot.manifest_list for snapshot in snapshots))
    listed = _native.listed_manifests(Store(table.io), lists)
    renderers = functools.cache(lambda id: [_renderer(metadata, it) for it in specs[id].fields])
    stored = _table(listed["manifests"]).to_pylist()
    rows = pa.Table.from_pylist(
        [_manifest_row(it, renderers(it["partition_spec_id"])) for it in stored], schema
    )
    parts = []
    for snapshot in snapshots:
        if snapshot.manifest_list not in listed["places"]:
            check_may_be_empty(snapshot)
            continue
        part = rows.take(_table(listed["places"][snapshot.manifest_list])["place"])
        if (at := schema.get_field_index("reference_snapshot_id")) >= 0:
            part = part.set_column(at, schema.field(at), pa.repeat(snapshot.snapshot_id, len(part)))
        parts.append(part)
    return pa.concat_tables(parts) if parts else schema.empty_table()


def _table(stream: _native.ArrowStream) -> pa.Table:
    return pa.RecordBatchReader.from_stream(stream).read_all()


def _files(
    table: Table, snapshots: Iterable[Snapshot | None], contents: Iterable[int] | None
) -> pa.Table:
    partition = table_partition(table.metadata)
    scan = select(table.metadata, manifests_of(Store(table.io), snapshots), partition=partition)
    schema = inspect_schemas.files(table.schema(), partition.fields)
    return _table(files_table(table, scan, schema, "kept", contents))


def _renderer(metadata: TableMetadata, field: PartitionField) -> Callable[[Any], str | None]:
    """A function from a summary's bound to its text."""
    kind = partition_type(metadata, field)

    @functools.cache
    def render(bound: bytes | None) -> str | None:
        value = None if bound is None else _native.decode_bound(value_type(kind), bound)
        if value is None:
            return None
        return field.transform.to_human_string(kind, bound if isinstance(value, UUID) else value)

    return render


def _manifest_row(
    stored: dict[str, Any], renderers: list[Callable[[Any], str | None]]
) -> dict[str, Any]:
    own, other = ("delete", "data") if stored["content"] else ("data", "delete")
    row = {
        **stored,
        "path": stored["manifest_path"],
        "length": stored["manifest_length"],
        "reference_snapshot_id": 0,
        "partition_summaries": [
            {**summary, **{end: render(summary[end]) for end in ("lower_bound", "upper_bound")}}
            for summary, render in zip(stored["partitions"] or [], renderers, strict=False)
        ],
    }
    for status in ("added", "existing", "deleted"):
        row[f"{status}_{own}_files_count"] = stored[f"{status}_files_count"]
        row[f"{status}_{other}_files_count"] = 0
    return row
