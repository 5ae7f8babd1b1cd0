"""A scan's rows and their count."""

import contextlib
import copy
import itertools
from collections.abc import Collection, Iterable, Iterator
from typing import Any, Literal, NamedTuple

import pyarrow as pa
from pyiceberg.expressions import AlwaysTrue, BooleanExpression
from pyiceberg.io import FileIO
from pyiceberg.io.pyarrow import ArrowScan, schema_to_pyarrow
from pyiceberg.schema import Schema
from pyiceberg.table import DataScan, FileScanTask
from pyiceberg.table.metadata import TableMetadata

from floeberg import _native
from floeberg._bridge import compat
from floeberg._bridge.binding import bind
from floeberg._bridge.fields import metadata_columns
from floeberg._bridge.filters import RowFilter
from floeberg._bridge.hooks import Original
from floeberg._bridge.scans import forget_bound_filter
from floeberg._bridge.tasks import files_of_tasks
from floeberg._operations.plan import filter_of, plan_of
from floeberg._operations.read import Files, RowReader, plan_reads, request_for
from floeberg._storage.store import Store


def to_arrow(_: Original, scan: DataScan, dictionary_columns: Iterable[str] = ()) -> pa.Table:
    schema = _result_schema(scan)
    with _opened(scan, "rows", schema, dictionary_columns) as (reader, request, files):
        return reader.table(request, files, schema, scan.limit)


def to_arrow_batch_reader(
    _: Original, scan: DataScan, dictionary_columns: Iterable[str] = ()
) -> pa.RecordBatchReader:
    result = _result_schema(scan)
    logging = contextlib.ExitStack()
    reader, request, files = logging.enter_context(
        _opened(scan, "rows", result, dictionary_columns)
    )

    def batches() -> Iterator[pa.RecordBatch]:
        with logging:
            yield from reader.batches(request, files, scan.limit)

    schema = schema_to_pyarrow(result)
    found = batches()
    if dictionary_columns and (first := next(found, None)) is not None:
        found = itertools.chain([first], found)
        fields = (
            first.schema.field(it.name) if it.name in dictionary_columns else it for it in schema
        )
        schema = pa.schema(fields, schema.metadata)
    return pa.RecordBatchReader.from_batches(schema, (batch.cast(schema) for batch in found))


def count(_: Original, scan: DataScan) -> int:
    _result_schema(scan)  # It refuses an unknown snapshot or column.
    with _opened(scan, "count", Schema(), ()) as (reader, request, files):
        total = sum(map(len, reader.batches(request, files, scan.limit)))
        total += files.counted if isinstance(files, _native.Reads) else 0
    return total if scan.limit is None else max(min(total, scan.limit), 0)


def _result_schema(scan: DataScan) -> Schema:
    """Selected metadata columns come last. A table's own column hides its namesake."""
    names = {it.name for schema in scan.table_metadata.schemas for it in schema.fields}
    wanted = set(scan.selected_fields) - names
    if not (more := [it for it in metadata_columns(scan.table_metadata) if it.name in wanted]):
        return scan.projection()
    own = copy.copy(scan)
    own.selected_fields = tuple(set(scan.selected_fields) - {it.name for it in more})
    return Schema(*own.projection().fields, *more)


@contextlib.contextmanager
def _opened(
    scan: DataScan,
    purpose: Literal["rows", "count"],
    result: Schema,
    dictionary_columns: Iterable[str],
) -> Iterator[tuple[RowReader, _native.RowRequest, Files]]:
    metadata = scan.table_metadata
    store = Store(scan.io)
    encoded = set(dictionary_columns)
    has_own_planner = type(scan).plan_files is not DataScan.plan_files or "plan_files" in vars(scan)
    if has_own_planner or compat.plans_on_server(scan):
        yield _of_tasks(scan.plan_files(), metadata, store, result, filter_of(scan), encoded)
        return
    plan = plan_of(scan)
    reads = plan_reads(metadata, plan.native, purpose)
    request = request_for(metadata, result, plan.row_filter, dictionary_columns=encoded)
    try:
        yield RowReader(metadata, store, reads), request, reads
    finally:
        # The plan goes on beside the reading, and a limit may end it early.
        plan.log(f"{reads.given} read")


def _of_tasks(
    tasks: Iterable[FileScanTask],
    metadata: TableMetadata,
    store: Store,
    result: Schema,
    row_filter: RowFilter,
    dictionary_columns: Collection[str],
) -> tuple[RowReader, _native.RowRequest, Files]:
    files, deletes = files_of_tasks(tasks, row_filter, metadata, store.get)
    request = request_for(metadata, result, row_filter, dictionary_columns=dictionary_columns)
    return RowReader(metadata, store, deletes), request, files


class _ScanArguments(NamedTuple):
    """The arguments of an `ArrowScan`, by its own names."""

    table_metadata: TableMetadata
    io: FileIO
    projected_schema: Schema
    row_filter: BooleanExpression
    case_sensitive: bool = True
    limit: int | None = None
    dictionary_columns: Collection[str] = ()

    def bound(self) -> RowFilter:
        schemas = [self.projected_schema, self.table_metadata.schema()]
        return bind(self.row_filter, schemas, case_sensitive=self.case_sensitive)


def remember_filter(original: Original, scan: ArrowScan, *args: Any, **kwargs: Any) -> None:
    """An `ArrowScan` keeps its filter only as PyIceberg binds it, which can change its meaning."""
    given = _ScanArguments(*args, **kwargs)
    try:
        original(scan, *args, **kwargs)
    except (TypeError, ValueError):
        # floeberg binds more, such as a decimal however it is spelled.
        given.bound()
        original(scan, given.table_metadata, given.io, given.projected_schema, AlwaysTrue())
        forget_bound_filter(scan)
    vars(scan)["floeberg_arguments"] = given


def read_tasks(
    _: Original, scan: ArrowScan, tasks: Iterable[FileScanTask]
) -> Iterator[pa.RecordBatch]:
    given: _ScanArguments | None = vars(scan).get("floeberg_arguments")
    if given is None:
        raise compat.LeftToPyIcebergError("the scan was made without floeberg")
    metadata = given.table_metadata
    result = given.projected_schema
    store = Store(given.io)
    reader, request, files = _of_tasks(
        tasks, metadata, store, result, given.bound(), given.dictionary_columns
    )
    return reader.batches(request, files, given.limit)
