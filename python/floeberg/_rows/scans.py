"""A scan's rows, from floeberg's own plan or from tasks that something else planned."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import pyarrow as pa
from pyiceberg.io import FileIO
from pyiceberg.io.pyarrow import schema_to_pyarrow
from pyiceberg.manifest import DataFile, DataFileContent
from pyiceberg.schema import Schema
from pyiceberg.table import FileScanTask
from pyiceberg.table.puffin import PuffinFile

from floeberg import _native
from floeberg._bridge.filters import Junction, RowFilter
from floeberg._bridge.inheritance import stored_number
from floeberg._bridge.types import DataFileRead, DeleteFileRead
from floeberg._rows.deletes import DeleteSet
from floeberg._rows.reader import RowReader, empty_batch
from floeberg._storage.store import Store

# An entry's last fields in V3.
_OFFSET_POSITION, _SIZE_POSITION = 18, 19


class Files(NamedTuple):
    data: Iterable[DataFileRead]
    deletes: DeleteSet
    # Gives the rows that metadata has counted so far. Their files are not in `data`.
    counted: Callable[[], int] = int


def files_of(reads: _native.Reads) -> Files:
    return Files(
        reads, DeleteSet(reads.delete_files(), reads.equality_scopes()), lambda: reads.counted
    )


def files_of_tasks(tasks: Iterable[FileScanTask], row_filter: RowFilter, io: FileIO) -> Files:
    """Their residuals are not trusted: the rows decide the whole filter."""
    undecided = list(range(len(row_filter.tests)))
    if not undecided and not _is_true(row_filter.root):
        tasks = []
    data: list[DataFileRead] = []
    numbers: dict[tuple[str, int | None], int] = {}
    deletes: list[DeleteFileRead] = []
    for task in tasks:
        own = []
        for found in (_delete(it, task.file, io) for it in task.delete_files):
            if found:
                own.append(numbers.setdefault((found["path"], found["offset"]), len(deletes)))
                deletes += [found] * (own[-1] == len(deletes))
        data.append(
            DataFileRead(
                path=task.file.file_path,
                format=task.file.file_format,
                spec_id=getattr(task.file, "spec_id", -1),
                partition=task.file.partition._data if task.file.partition else (),
                records=task.file.record_count,
                sequence_number=0,
                first_row_id=None,
                undecided=undecided,
                position_deletes=own,
                equality_scopes=[],
            )
        )
    return Files(data, DeleteSet(deletes, []))


def _is_true(node: object) -> bool:
    """Of a filter without tests."""
    assert isinstance(node, Junction)
    return (all if node.connective == "and" else any)(map(_is_true, node.parts))


def _delete(file: DataFile, data_file: DataFile, io: FileIO) -> DeleteFileRead | None:
    if file.content == DataFileContent.EQUALITY_DELETES:
        raise ValueError("a task has an equality delete: read through the scan, with to_arrow()")
    offset = size = None
    if file.file_format == "PUFFIN":
        offset, size = (
            stored_number(file, "content_offset"),
            stored_number(file, "content_size_in_bytes"),
        )
        if offset is None and len(file) > _SIZE_POSITION:
            offset, size = file[_OFFSET_POSITION], file[_SIZE_POSITION]
        if offset is None:
            # PyIceberg's objects have no place for it, so a pickle or another planner loses it.
            blobs = PuffinFile(Store(io).get(file.file_path)).footer.blobs
            named = [
                it
                for it in blobs
                if it.properties.get("referenced-data-file") == data_file.file_path
            ]
            listed = [
                it for it in named if it.properties.get("cardinality") == str(file.record_count)
            ]
            if not named:
                return None
            blob = (listed or named)[-1]
            offset, size = blob.offset, blob.length
            return _described(
                file, offset, size, int(blob.properties.get("cardinality", file.record_count))
            )
    return _described(file, offset, size, file.record_count)


def _described(
    file: DataFile, offset: int | None, size: int | None, records: int
) -> DeleteFileRead:
    return DeleteFileRead(
        path=file.file_path,
        format=file.file_format,
        records=records,
        sequence_number=0,
        offset=offset,
        size=size,
        equality_ids=None,
    )


def batches(
    reader: RowReader, files: Iterable[DataFileRead], limit: int | None
) -> Iterator[pa.RecordBatch]:
    if limit is not None and limit <= 0:
        return
    left = limit
    for of_file in reader.in_order(lambda file: reader.matching_rows(file, limit), files):
        for batch in of_file:
            if left is not None and (left := left - len(batch)) <= 0:
                yield batch.slice(0, len(batch) + left)
                return
            yield batch


def table_of(all_batches: Iterable[pa.RecordBatch], schema: Schema) -> pa.Table:
    if not (found := list(all_batches)):
        return pa.Table.from_batches(
            [empty_batch(schema_to_pyarrow(schema, include_field_ids=False))]
        )
    if all(batch.schema == found[0].schema for batch in found):
        return pa.Table.from_batches(found)
    tables = (pa.Table.from_batches([batch]) for batch in found)
    return pa.concat_tables(tables, promote_options="permissive")
