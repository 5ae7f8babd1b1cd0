"""A scan's rows and their count."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any, Literal

import pyarrow as pa
import pyarrow.compute as pc
from pyiceberg.expressions import AlwaysTrue
from pyiceberg.io.pyarrow import ArrowScan, schema_to_pyarrow
from pyiceberg.schema import Schema
from pyiceberg.table import DataScan, FileScanTask

from floeberg import _native
from floeberg._bridge import compat
from floeberg._bridge.binding import bind
from floeberg._bridge.hooks import Original
from floeberg._bridge.types import DataFileRead
from floeberg._operations.plan import Plan, filter_of, plan_of
from floeberg._rows.reader import RowReader
from floeberg._rows.scans import Files, batches, files_of, files_of_tasks, table_of
from floeberg._storage.store import Store


def to_arrow(_: Original, scan: DataScan, dictionary_columns: Iterable[str] = ()) -> pa.Table:
    schema = scan.projection()
    reader, files = _open(scan, "rows", schema, dictionary_columns)
    return table_of(batches(reader, files.data, scan.limit), schema)


def to_arrow_batch_reader(
    _: Original, scan: DataScan, dictionary_columns: Iterable[str] = ()
) -> pa.RecordBatchReader:
    schema = schema_to_pyarrow(scan.projection())
    reader, files = _open(scan, "rows", scan.projection(), dictionary_columns)
    found = batches(reader, files.data, scan.limit)
    if dictionary_columns and (first := next(found, None)) is not None:
        found = itertools.chain([first], found)
        fields = (
            first.schema.field(it.name) if it.name in dictionary_columns else it for it in schema
        )
        schema = pa.schema(fields, schema.metadata)
    return pa.RecordBatchReader.from_batches(schema, (batch.cast(schema) for batch in found))


def count(_: Original, scan: DataScan) -> int:
    scan.projection()  # It refuses an unknown snapshot or column.
    reader, files = _open(scan, "count", Schema(), ())
    limit, read = scan.limit, 0

    def total() -> int:
        return read + files.counted()

    for rows in reader.in_order(reader.count, files.data):
        read += rows
        if limit is not None and total() >= limit:
            break
    return total() if limit is None else max(min(total(), limit), 0)


def _open(
    scan: DataScan,
    purpose: Literal["rows", "count"],
    result: Schema,
    dictionary_columns: Iterable[str],
) -> tuple[RowReader, Files]:
    has_own_planner = type(scan).plan_files is not DataScan.plan_files or "plan_files" in vars(scan)
    if has_own_planner or compat.plans_on_server(scan):
        row_filter = filter_of(scan)
        files = files_of_tasks(scan.plan_files(), row_filter, scan.io)
    else:
        row_filter = (plan := plan_of(scan)).row_filter
        files = files_of(_native.Reads(plan.native, purpose))
        files = files._replace(data=_logged(files.data, plan))
    metadata = scan.table_metadata
    return RowReader(
        metadata, Store(scan.io), row_filter, files.deletes, result, dictionary_columns
    ), files


def _logged(files: Iterable[DataFileRead], plan: Plan) -> Iterator[DataFileRead]:
    """The plan goes on beside the reading, and a limit may end it early."""
    count = 0
    try:
        for file in files:
            count += 1
            yield file
    finally:
        plan.log(f"{count} read")


def remember_filter(
    original: Original,
    scan: Any,
    table_metadata: Any,
    io: Any,
    projected_schema: Any,
    row_filter: Any,
    *args: Any,
    **kwargs: Any,
) -> None:
    """An `ArrowScan` keeps its filter only as PyIceberg binds it, which can change its meaning."""
    try:
        original(scan, table_metadata, io, projected_schema, row_filter, *args, **kwargs)
    except (TypeError, ValueError):
        # floeberg binds more, such as a decimal however it is spelled.
        original(scan, table_metadata, io, projected_schema, AlwaysTrue(), *args, **kwargs)
        bind(
            row_filter,
            [projected_schema, table_metadata.schema()],
            case_sensitive=scan._case_sensitive,
        )
        del scan._bound_row_filter
    scan._unbound_row_filter = row_filter


def read_tasks(
    _: Original, scan: ArrowScan, tasks: Iterable[FileScanTask]
) -> Iterator[pa.RecordBatch]:
    if (expression := getattr(scan, "_unbound_row_filter", None)) is None:
        raise compat.LeftToPyIcebergError("the scan was made without floeberg")
    metadata, result = scan._table_metadata, scan._projected_schema
    row_filter = bind(expression, [result, metadata.schema()], case_sensitive=scan._case_sensitive)
    files = files_of_tasks(tasks, row_filter, scan._io)
    encoded = getattr(scan, "_dictionary_columns", ())
    reader = RowReader(metadata, Store(scan._io), row_filter, files.deletes, result, encoded)
    return batches(reader, files.data, scan._limit)


def project_list(
    original: Original, visitor: Any, list_type: Any, list_array: Any, value_array: Any
) -> Any:
    return _with_nulls_of(list_array, original(visitor, list_type, list_array, value_array))


def project_map(
    original: Original,
    visitor: Any,
    map_type: Any,
    map_array: Any,
    key_result: Any,
    value_result: Any,
) -> Any:
    return _with_nulls_of(
        map_array, original(visitor, map_type, map_array, key_result, value_result)
    )


def _with_nulls_of(stored: Any, projected: Any) -> Any:
    """PyIceberg's projection makes a null list or map of structs an empty one."""
    if projected is None or projected.null_count == stored.null_count:
        return projected
    # The view brings back a map's field ids.
    return pc.if_else(stored.is_valid(), projected, None).view(projected.type)
