"""Deletes rows, and appends others in their place."""

from __future__ import annotations

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc
from pyiceberg import expressions as ex
from pyiceberg.table.metadata import TableMetadata

from floeberg._bridge import properties
from floeberg._bridge.binding import bind, parsed
from floeberg._bridge.filters import RowFilter
from floeberg._bridge.partition_filter import partition_filter
from floeberg._commit.change import Step, Target, View
from floeberg._operations.append import appending
from floeberg._operations.delete import delete, filter_for_deletes
from floeberg._operations.keys import in_table_schema, matching
from floeberg._operations.write import Rows, check_rows, write_rows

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
        return Step((appending(view, target, write_rows(view.metadata, view.store, rows)),))
    deleting = filter_for_deletes(view, expression, case_sensitive=case_sensitive)
    scanning = bind(expression, [view.metadata.schema()], case_sensitive=case_sensitive)
    is_ambiguous = scanning.tests != deleting.tests
    checked = _checked_for_nulls(view.metadata, rows, scanning, deleting) if is_ambiguous else rows
    added = write_rows(view.metadata, view.store, checked)
    return Step((*delete(view, target, deleting, _ISOLATION), appending(view, target, added)))


def _checked_for_nulls(
    metadata: TableMetadata, rows: Rows, scanning: RowFilter, deleting: RowFilter
) -> Iterator[pa.RecordBatch]:
    """A scan's NOT IN gives a null, but a delete's leaves it. Written back, it would be doubled."""
    for batch in rows.to_batches() if isinstance(rows, pa.Table) else rows:
        own = in_table_schema(batch, metadata)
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


def overwrite_partitions(view: View, target: Target, rows: Rows) -> Step:
    """The rows of other specs go too, if the current one would put them in these partitions."""
    metadata = view.metadata
    check_rows(metadata, rows)
    if metadata.spec().is_unpartitioned():
        raise ValueError("Cannot apply dynamic overwrite on an unpartitioned table.")
    if not (added := write_rows(metadata, view.store, rows)):
        return Step()
    row_filter = partition_filter(metadata, added.partitions())
    return Step((*delete(view, target, row_filter, _ISOLATION), appending(view, target, added)))
