"""The files and entries tables, from a native scan."""

from collections.abc import Iterable
from typing import Literal

import pyarrow as pa
from pyiceberg.expressions import AlwaysTrue, BooleanExpression
from pyiceberg.table import Table
from pyiceberg.table.snapshots import Snapshot

from floeberg import _native
from floeberg._bridge import inspect_schemas
from floeberg._bridge.binding import bind
from floeberg._bridge.metadata import table_partition
from floeberg._bridge.scans import schemas_of, select
from floeberg._bridge.types import TableColumn, value_type
from floeberg._storage.manifests import manifests_of
from floeberg._storage.store import Store


def snapshot_of(table: Table, snapshot_id: int | None) -> Snapshot | None:
    if snapshot_id is None:
        return table.current_snapshot()
    if (snapshot := table.snapshot_by_id(snapshot_id)) is None:
        raise ValueError(f"Cannot find snapshot with ID {snapshot_id}")
    return snapshot


def existing_snapshot(table: Table, snapshot_id: int | None) -> Snapshot:
    if (snapshot := snapshot_of(table, snapshot_id)) is None:
        raise ValueError("Cannot get a snapshot as the table does not have any.")
    return snapshot


def files_table(
    table: Table,
    scan: _native.Scan,
    schema: pa.Schema,
    retention: Literal["streamed", "kept"],
    contents: Iterable[int] | None = None,
) -> _native.ArrowStream:
    columns = [TableColumn(it.field_id, value_type(it.field_type)) for it in table.schema().fields]
    contents = list(contents or range(3))
    return _native.files_table(
        scan, schema, contents=contents, columns=columns, retention=retention
    )


def stream_files(
    table: Table,
    snapshot_id: int | None,
    columns: list[str] | None,
    row_filter: BooleanExpression | None = None,
) -> _native.ArrowStream:
    partition = table_partition(table.metadata)
    *stored, metrics = inspect_schemas.files(table.schema(), partition.fields)
    fields = {field.name: field for field in [*stored, *inspect_schemas.V3_FIELDS, metrics]}
    if unknown := [name for name in columns or [] if name not in fields]:
        raise ValueError(f'there is no column "{unknown[0]}"; the columns are {", ".join(fields)}')
    chosen = [fields[name] for name in dict.fromkeys(fields if columns is None else columns)]
    # DuckDB and Parquet refuse a struct without fields.
    schema = pa.schema(field for field in chosen if field.type != pa.struct([]))
    bound = bind(row_filter or AlwaysTrue(), schemas_of(table.metadata, snapshot_id))
    manifests = manifests_of(Store(table.io), [snapshot_of(table, snapshot_id)])
    scan = select(table.metadata, manifests, bound, partition=partition)
    return files_table(table, scan, schema, "streamed")
