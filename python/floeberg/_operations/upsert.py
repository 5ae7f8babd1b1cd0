"""Updates the rows whose keys exist, and inserts the others."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc
from pyiceberg.io import pyarrow as stock
from pyiceberg.io.pyarrow import (
    _to_requested_schema,
    pyarrow_to_schema,
)
from pyiceberg.table import DOWNCAST_NS_TIMESTAMP_TO_US_ON_WRITE, UpsertResult
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.snapshots import Operation
from pyiceberg.types import NestedField
from pyiceberg.utils.config import Config

from floeberg import _native
from floeberg._bridge.metadata import manifests_of
from floeberg._bridge.scans import select
from floeberg._operations.delete import Target, delete_rows
from floeberg._rows.files import Layout
from floeberg._rows.matching import Columns, KeyFilter, key_batch
from floeberg._rows.reader import RowReader
from floeberg._rows.scans import batches, files_of, table_of


def upsert_rows(
    target: Target, given: pa.Table, key: Sequence[NestedField], *, update: bool, insert: bool
) -> UpsertResult:
    transaction, metadata = target.transaction, target.transaction.table_metadata
    source = _in_table_schema(given, metadata)
    keys = KeyFilter(_columns(source, metadata), key)
    if len(keys.rows) < len(source):
        raise ValueError(
            "Duplicate rows found in source dataset based on the key columns. No upsert executed"
        )
    found = _matching_rows(target, metadata, keys)
    numbers = pa.array(keys.rows.numbers(key_batch(_columns(found, metadata), key)), pa.int64())
    result = UpsertResult()
    if update and len(found):
        if pc.count_distinct(numbers).as_py() < len(numbers):
            raise ValueError("Target table has duplicate rows, aborting upsert")
        if missing := [name for name in found.schema.names if name not in given.schema.names]:
            raise ValueError(
                f"Target schema's field names are not matching: the rows lack {missing}"
            )
        changed = numbers.filter(_differ(source.take(numbers), found)).sort()
        if len(changed):
            changed_keys = KeyFilter(_columns(source.take(changed), metadata), key)
            delete_rows(target, changed_keys, Operation.OVERWRITE)
            transaction.append(given.take(changed), dict(target.snapshot_properties), target.branch)
        result.rows_updated = len(changed)
    if insert:
        new = given.filter(pc.invert(pc.is_in(pa.array(range(len(given)), pa.int64()), numbers)))
        if len(new):
            transaction.append(new, dict(target.snapshot_properties), target.branch)
        result.rows_inserted = len(new)
    return result


def _in_table_schema(rows: pa.Table, metadata: TableMetadata) -> pa.RecordBatch:
    """As they would be written."""
    schema, version = metadata.schema(), metadata.format_version
    downcasts = Config().get_bool(DOWNCAST_NS_TIMESTAMP_TO_US_ON_WRITE) or False
    stock._check_pyarrow_schema_compatible(schema, rows.schema, downcasts, version)
    own = pyarrow_to_schema(rows.schema, schema.name_mapping, downcasts, version)
    return _to_requested_schema(
        schema, own, _one_batch(rows), downcast_ns_timestamp_to_us=downcasts
    )


def _one_batch(rows: pa.Table) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays(
        [it.combine_chunks() for it in rows.columns], schema=rows.schema
    )


def _columns(batch: pa.RecordBatch, metadata: TableMetadata) -> Columns:
    """Of a batch in the table's schema."""
    return Layout(batch.schema, metadata.schema(), metadata).columns(batch, {})


def _matching_rows(target: Target, metadata: TableMetadata, keys: KeyFilter) -> pa.RecordBatch:
    io, schema = target.transaction._table.io, metadata.schema()
    head = metadata.snapshot_by_name(target.branch or "main")
    files = files_of(_native.Reads(select(metadata, manifests_of(io, [head]), keys), "rows"))
    reader = RowReader(metadata, io, keys, files.deletes, schema)
    return _one_batch(table_of(batches(reader, files.data, None), schema))


def _differ(new: pa.RecordBatch, old: pa.RecordBatch) -> pa.Array:
    return functools.reduce(pc.or_, map(_values_differ, new.columns, old.columns))


def _values_differ(new: pa.Array, old: pa.Array) -> pa.Array:
    new, old = (it.storage if isinstance(it, pa.ExtensionArray) else it for it in (new, old))
    if pa.types.is_nested(new.type) or pa.types.is_null(new.type):
        pairs = zip(new.to_pylist(), old.to_pylist(), strict=True)
        return pa.array([repr(left) != repr(right) for left, right in pairs], pa.bool_())
    if pa.types.is_floating(new.type):
        # By their bits, so that -0.0 replaces 0.0, and a NaN is no change from itself.
        new, old = (it.cast(pa.float64()).view(pa.int64()) for it in (new, old))
    return pc.coalesce(pc.not_equal(new, old), pc.xor(new.is_null(), old.is_null()))
