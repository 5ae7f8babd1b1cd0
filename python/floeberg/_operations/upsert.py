"""Updates the rows whose keys exist, and inserts the others.

It conflicts with a commit that has changed the rows of one of its keys, or added one. Where
metadata cannot rule that out, it reads those rows again, and starts over if they are the same.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from pyiceberg.exceptions import ValidationException
from pyiceberg.schema import Schema
from pyiceberg.table import UpsertResult
from pyiceberg.table.snapshots import Operation
from pyiceberg.types import NestedField

from floeberg import _native
from floeberg._bridge import properties
from floeberg._bridge.filters import RowFilter
from floeberg._bridge.scans import select
from floeberg._commit.change import Expectations, Step, Target, View
from floeberg._operations.append import appending
from floeberg._operations.delete import delete
from floeberg._operations.keys import in_table_schema, key_filter, keys_of
from floeberg._operations.read import RowReader, plan_reads, request_for
from floeberg._operations.write import check_rows, write_rows
from floeberg._storage.manifests import manifests_of


class Upsert(NamedTuple):
    target: Target
    rows: pa.Table
    key: list[NestedField]
    updates: bool
    inserts: bool


def key_of(
    schema: Schema, rows: pa.Table, names: Sequence[str] | None, *, case_sensitive: bool
) -> list[NestedField]:
    wanted = schema.identifier_field_ids if names is None else names
    if not (key := [schema.find_field(name, case_sensitive) for name in wanted]):
        raise ValueError(
            "Join columns could not be found, please set identifier-field-ids "
            "or pass in explicitly."
        )
    for field in key:
        if not field.field_type.is_primitive:
            raise ValueError(f"the key column {field.name} is not of a primitive type")
        if field in schema.fields and field.name not in rows.schema.names:
            raise KeyError(f'Field "{field.name}" does not exist in schema of the rows')
    return key


def upsert(
    view: View, request: Upsert, result: UpsertResult, seen: pa.RecordBatch | None = None
) -> Step:
    """`seen` are the rows that had the keys when it was first run."""
    target, given, key, updates, inserts = request
    if not (updates or inserts):
        raise ValueError("no upsert options selected...exiting")
    metadata = view.metadata
    check_rows(metadata, given)
    source = in_table_schema(_one_batch(given), metadata)
    keys = keys_of(source, metadata.schema(), key)
    with_keys, row_of_key = key_filter(keys, key), _native.KeyMap(keys)
    if len(row_of_key) < len(source):
        raise ValueError(
            "Duplicate rows found in source dataset based on the key columns. No upsert executed"
        )
    found = _matching_rows(view, target, with_keys)
    numbers = pa.array(row_of_key.numbers(keys_of(found, metadata.schema(), key)), pa.int64())
    in_order = found.take(pc.sort_indices(numbers))
    if seen is not None and (len(seen) != len(found) or _differ(seen, in_order).true_count):
        raise ValidationException("Rows with the upsert's keys were concurrently changed")
    expected = Expectations(with_keys, properties.MERGE_ISOLATION.name)
    changes = [replace(view.change(Operation.DELETE, target), expectations=expected, is_empty=True)]
    if updates and len(found):
        if pc.count_distinct(numbers).as_py() < len(numbers):
            raise ValueError("Target table has duplicate rows, aborting upsert")
        if missing := [name for name in found.schema.names if name not in given.schema.names]:
            raise ValueError(
                f"Target schema's field names are not matching: the rows lack {missing}"
            )
        changed = numbers.filter(_differ(source.take(numbers), found)).sort()
        if len(changed):
            for change in delete(view, target, key_filter(keys.take(changed), key), ""):
                own = change.expectations._replace(rows=None, isolation_property=None)
                changes.append(replace(change, expectations=own))
            changes.append(
                appending(view, target, write_rows(metadata, view.store, given.take(changed)))
            )
        result.rows_updated = len(changed)
    if inserts:
        new = given.filter(pc.invert(pc.is_in(pa.array(range(len(given)), pa.int64()), numbers)))
        if len(new):
            changes.append(appending(view, target, write_rows(metadata, view.store, new)))
        result.rows_inserted = len(new)
    redo = functools.partial(_redo, request=request, schema=metadata.schema(), seen=in_order)
    return Step(tuple(changes), redo=redo)


def _redo(view: View, request: Upsert, schema: Schema, seen: pa.RecordBatch) -> Step:
    if view.metadata.schema() != schema:
        raise ValidationException(
            "The schema has changed, and so may the rows of the upsert's keys"
        )
    return upsert(view, request, UpsertResult(), seen)


def _one_batch(rows: pa.Table) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays(
        [it.combine_chunks() for it in rows.columns], schema=rows.schema
    )


def _matching_rows(view: View, target: Target, row_filter: RowFilter) -> pa.RecordBatch:
    metadata, schema = view.metadata, view.metadata.schema()
    manifests = manifests_of(view.store, [view.head(target.branch)])
    reads = plan_reads(metadata, select(metadata, manifests, row_filter))
    request = request_for(metadata, schema, row_filter)
    return _one_batch(RowReader(metadata, view.store, reads).table(request, reads, schema))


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
