"""Tests and keys of rows that are in memory, in the table's schema."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyiceberg.schema import Schema
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.types import NestedField, StringType

from floeberg import _native
from floeberg._bridge.fields import field_of, path_to
from floeberg._bridge.filters import Comparison, Junction, Node, RowFilter, Test
from floeberg._bridge.projection import ProjectedFilter
from floeberg._bridge.types import value_type


def in_table_schema(rows: pa.RecordBatch, metadata: TableMetadata) -> pa.RecordBatch:
    """As they would be written."""
    fields = [field_of(it, for_writing=True) for it in metadata.schema().fields]
    return pa.RecordBatchReader.from_stream(_native.in_schema(fields, rows)).read_next_batch()


def columns_of(rows: pa.RecordBatch, schema: Schema, field_ids: Iterable[int]) -> pa.RecordBatch:
    """Each is null where a struct around it is."""

    def column(field_id: int) -> pa.Array:
        first, *rest = (field.name for field in path_to(schema.fields, field_id))
        found = pc.struct_field(rows[first], rest) if rest else rows[first]
        return found.storage if isinstance(found, pa.ExtensionArray) else found

    return pa.RecordBatch.from_pydict({str(it): column(it) for it in field_ids})


def matching(rows: pa.RecordBatch, schema: Schema, row_filter: RowFilter) -> pa.Array:
    """Of a filter that has a test."""
    ids = sorted({test.field_id for test in row_filter.tests})
    columns = columns_of(rows, schema, ids)
    bits = _native.matching_rows(ProjectedFilter(row_filter.root, {}), ids, columns)
    return pa.Array.from_buffers(pa.bool_(), len(rows), [None, pa.py_buffer(bits)])


def keys_of(rows: pa.RecordBatch, schema: Schema, key: Sequence[NestedField]) -> pa.RecordBatch:
    return columns_of(rows, schema, [field.field_id for field in key])


def key_filter(keys: pa.RecordBatch, key: Sequence[NestedField]) -> RowFilter:
    """Matches the rows that have one of these keys."""
    lists = [_literals(keys[str(field.field_id)], field) for field in key]
    tests = [_any_of(field, values) for field, values in zip(key, lists, strict=True)]
    if len(tests) == 1:
        return RowFilter(tests[0])

    def equal_to(values: Sequence[Any]) -> Node:
        pairs = zip(tests, values, strict=True)
        return Junction("and", [it._replace(comparison=Comparison("in", [v])) for it, v in pairs])

    return RowFilter(Junction("or", [equal_to(it) for it in zip(*lists, strict=True)]))


def _literals(column: pa.Array, field: NestedField) -> list[Any]:
    if pa.types.is_temporal(column.type):
        column = column.view(pa.int32() if column.type.bit_width == 32 else pa.int64())
    elif isinstance(field.field_type, StringType):
        column = column.cast(pa.large_string())
    values: list[Any] = column.to_pylist()
    if any(value is None or value != value for value in values):
        raise ValueError(f"the key column {field.name} holds a null or a NaN, which equals nothing")
    return values


def _any_of(field: NestedField, values: list[Any]) -> Test:
    kind, comparison = field.field_type, Comparison("in", values)
    return Test(
        field.field_id, kind, value_type(kind), comparison, passes_null=False, passes_nan=False
    )
