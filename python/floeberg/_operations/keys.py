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
from floeberg._bridge.fields import fields_to_write, path_to
from floeberg._bridge.filters import Comparison, Junction, Node, Operator, RowFilter, Test
from floeberg._bridge.projection import ProjectedFilter
from floeberg._bridge.types import value_type

# Beyond these, a filter of an upsert's keys costs more than the reading that it saves.
_MOST_COMBINATIONS = 10_000
_MOST_VALUES = 100_000


def in_table_schema(rows: pa.RecordBatch, metadata: TableMetadata) -> pa.RecordBatch:
    """The rows with the table's names and types, as they would be written."""
    fields = fields_to_write(metadata)
    return pa.RecordBatchReader.from_stream(_native.in_schema(fields, rows)).read_next_batch()


def columns_of(rows: pa.RecordBatch, schema: Schema, field_ids: Iterable[int]) -> pa.RecordBatch:
    """The columns of these fields. Each is null where a struct around it is."""

    def column(field_id: int) -> pa.Array:
        first, *rest = (field.name for field in path_to(schema.fields, field_id))
        found = pc.struct_field(rows[first], rest) if rest else rows[first]
        return found.storage if isinstance(found, pa.ExtensionArray) else found

    return pa.RecordBatch.from_pydict({str(it): column(it) for it in field_ids})


def matching(rows: pa.RecordBatch, schema: Schema, row_filter: RowFilter) -> pa.Array:
    """Tells for each row whether it matches. The filter must have a test."""
    ids = sorted({test.field_id for test in row_filter.tests})
    columns = columns_of(rows, schema, ids)
    bits = _native.matching_rows(ProjectedFilter(row_filter.root, {}), ids, columns)
    return pa.Array.from_buffers(pa.bool_(), len(rows), [None, pa.py_buffer(bits)])


def key_filter(keys: pa.Table | None, key: Sequence[NestedField]) -> RowFilter:
    """Matches the rows that have one of these keys and, if the keys are many, others too."""
    if keys is None:
        return RowFilter(Junction("and", [_test(field, "in", []) for field in key]))
    columns = [_plain(column, field) for column, field in zip(keys.columns, key, strict=True)]
    if len(key) == 1 or len(keys) > _MOST_COMBINATIONS:
        return RowFilter(
            Junction(
                "and", [it for pair in zip(key, columns, strict=True) for it in _covering(*pair)]
            )
        )
    tests = [_test(field, "in", []) for field in key]

    def equal_to(values: Sequence[Any]) -> Node:
        pairs = zip(tests, values, strict=True)
        return Junction("and", [it._replace(comparison=Comparison("in", [v])) for it, v in pairs])

    rows = zip(*(column.to_pylist() for column in columns), strict=True)
    return RowFilter(Junction("or", list(map(equal_to, rows))))


def _covering(field: NestedField, column: pa.ChunkedArray) -> list[Node]:
    if len(column) <= _MOST_VALUES or len(column := column.unique()) <= _MOST_VALUES:
        return [_test(field, "in", column.to_pylist())]
    ends = pc.min_max(column).as_py()
    return [_test(field, ">=", [ends["min"]]), _test(field, "<=", [ends["max"]])]


def _plain(column: pa.ChunkedArray, field: NestedField) -> pa.ChunkedArray:
    """The column, in a type whose Python values are a filter's literals."""
    is_floating = pa.types.is_floating(column.type)
    if column.null_count or (is_floating and pc.any(pc.is_nan(column)).as_py()):
        raise ValueError(f"the key column {field.name} holds a null or a NaN, which equals nothing")
    if pa.types.is_temporal(column.type):
        return column.cast(pa.int32() if column.type.bit_width == 32 else pa.int64())
    return column.cast(pa.large_string()) if isinstance(field.field_type, StringType) else column


def _test(field: NestedField, operator: Operator, values: list[Any]) -> Test:
    kind = field.field_type
    comparison = Comparison(operator, values)
    return Test(
        field.field_id, kind, value_type(kind), comparison, passes_null=False, passes_nan=False
    )
