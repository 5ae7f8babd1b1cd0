"""Deletes rows, and appends others in their place."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyiceberg import expressions as ex
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.transforms import IdentityTransform
from pyiceberg.typedef import Record

from floeberg._bridge import properties
from floeberg._bridge.binding import bind, parsed
from floeberg._bridge.filters import RowFilter
from floeberg._bridge.new_files import new_files
from floeberg._commit.change import Step, Target, View
from floeberg._operations.append import appending
from floeberg._operations.delete import delete, filter_for_deletes
from floeberg._operations.keys import matching
from floeberg._operations.upsert import in_table_schema
from floeberg._operations.write import Rows, check_rows, write_rows, written_files

_ISOLATION = properties.UPDATE_ISOLATION.name


def overwrite(
    view: View,
    target: Target,
    rows: Rows,
    expression: str | ex.BooleanExpression,
    *,
    case_sensitive: bool,
) -> Step:
    check_rows(view.metadata, rows)
    expression = parsed(expression)
    if expression == ex.AlwaysFalse():
        return Step((appending(view, target, write_rows(view, rows)),))
    deleting = filter_for_deletes(view, expression, case_sensitive=case_sensitive)
    scanning = bind(expression, [view.metadata.schema()], case_sensitive=case_sensitive)
    if scanning.tests != deleting.tests:
        checked = _checked_for_nulls(view.metadata, rows, scanning, deleting)
        rows = pa.RecordBatchReader.from_batches(rows.schema, checked).read_all()
    added = write_rows(view, rows)
    return Step((*delete(view, target, deleting, _ISOLATION), appending(view, target, added)))


def _checked_for_nulls(
    metadata: TableMetadata, rows: Rows, scanning: RowFilter, deleting: RowFilter
) -> Iterator[pa.RecordBatch]:
    """A scan's NOT IN gives a null, but a delete's leaves it. Written back, it would be doubled."""
    for batch in rows.to_batches() if isinstance(rows, pa.Table) else rows:
        own = in_table_schema(pa.table(batch), metadata)
        scanned, deleted = (matching(own, metadata.schema(), it) for it in (scanning, deleting))
        if pc.and_not(scanned, deleted).true_count:
            tests = (it for it in scanning.tests if it.passes_null and it not in deleting.tests)
            name = metadata.schema().find_column_name(next(tests).field_id)
            raise ValueError(
                f"a new row has a null in {name}, but NOT IN deletes no null, so the old ones "
                f"would stay beside it: add `or {name} is null` to the filter to replace them, "
                f"or `and {name} is not null` to keep them"
            )
        yield batch


def overwrite_partitions(view: View, target: Target, rows: pa.Table) -> Step:
    metadata = view.metadata
    if not isinstance(rows, pa.Table):
        raise ValueError(f"Expected PyArrow table, got: {rows}")
    if metadata.spec().is_unpartitioned():
        raise ValueError("Cannot apply dynamic overwrite on an unpartitioned table.")
    for field in metadata.spec().fields:
        if not isinstance(field.transform, IdentityTransform):
            raise ValueError(
                "For now dynamic overwrite does not support a table with "
                f"non-identity-transform field in the latest partition spec: {field}"
            )
    check_rows(metadata, rows)
    if not (files := written_files(view, rows)):
        return Step()
    expression = _partition_filter(metadata, (file.partition for file in files))
    row_filter = filter_for_deletes(view, expression, case_sensitive=True)
    added = appending(view, target, new_files(metadata, files))
    return Step((*delete(view, target, row_filter, _ISOLATION), added))


def _partition_filter(
    metadata: TableMetadata, partitions: Iterable[Record]
) -> ex.BooleanExpression:
    names = [metadata.schema().find_column_name(it.source_id) for it in metadata.spec().fields]

    def test(name: Any, value: Any) -> ex.BooleanExpression:
        # PyIceberg's annotations do not show these constructors.
        if value is None or value != value:
            return (ex.IsNull if value is None else ex.IsNaN)(name)  # type: ignore[call-arg]
        return ex.EqualTo(name, value)  # type: ignore[call-arg]

    parts = [ex.And(ex.AlwaysTrue(), *map(test, names, it)) for it in partitions]  # type: ignore[call-overload]
    return ex.Or(ex.AlwaysFalse(), *parts)
