"""PyIceberg's scan tasks, as the reader of data files takes them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any
from uuid import UUID

from pyiceberg.conversions import to_bytes
from pyiceberg.manifest import DataFile, DataFileContent
from pyiceberg.table import FileScanTask
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.puffin import PuffinFile
from pyiceberg.types import PrimitiveType, UUIDType

from floeberg._bridge.fields import identities_of
from floeberg._bridge.filters import Junction, RowFilter
from floeberg._bridge.inheritance import stored_number
from floeberg._bridge.metadata import newest_schema_with
from floeberg._bridge.types import DataFileRead, DeleteFileRead, DeleteSet

# An entry's last fields in V3.
_OFFSET_POSITION, _SIZE_POSITION = 18, 19


def files_of_tasks(
    tasks: Iterable[FileScanTask],
    row_filter: RowFilter,
    metadata: TableMetadata,
    get: Callable[[str], bytes],
) -> tuple[list[DataFileRead], DeleteSet]:
    """Callers make tasks by hand, so neither their residuals nor their counts are trusted."""
    identities = identities_of(metadata)
    schema_with = functools.cache(functools.partial(newest_schema_with, metadata))
    places: dict[DeleteFileRead, int] = {}

    def constants(file: DataFile) -> Iterator[tuple[int, bytes]]:
        for position, field_id in identities.get(getattr(file, "spec_id", -1), ()):
            value: Any = file.partition[position] if position < len(file.partition or ()) else None
            schema = None if value is None else schema_with(field_id)
            if schema is not None and isinstance(kind := schema.find_type(field_id), PrimitiveType):
                is_text = isinstance(kind, UUIDType) and isinstance(value, str)
                yield field_id, to_bytes(kind, UUID(value) if is_text else value)

    def described(task: FileScanTask) -> DataFileRead:
        deletes = filter(None, (_delete(it, task.file, get) for it in task.delete_files))
        return DataFileRead(
            path=task.file.file_path,
            format=task.file.file_format,
            size=task.file.file_size_in_bytes,
            records=None,
            sequence_number=0,
            first_row_id=None,
            constants=list(constants(task.file)),
            must_filter=row_filter.root != Junction("and", []),
            position_deletes=[places.setdefault(it, len(places)) for it in deletes],
            equality_scopes=[],
        )

    return list(map(described, tasks)), DeleteSet(list(places))


def _delete(
    file: DataFile, data_file: DataFile, get: Callable[[str], bytes]
) -> DeleteFileRead | None:
    if file.content == DataFileContent.EQUALITY_DELETES:
        raise ValueError("a task has an equality delete: read through the scan, with to_arrow()")
    whole = DeleteFileRead(file.file_path, file.file_format, file.record_count)
    if file.file_format != "PUFFIN":
        return whole
    offset, size = (stored_number(file, it) for it in ("content_offset", "content_size_in_bytes"))
    if offset is None and len(file) > _SIZE_POSITION:
        offset, size = file[_OFFSET_POSITION], file[_SIZE_POSITION]
    if offset is not None:
        return whole._replace(offset=offset, size=size)
    # PyIceberg's objects have no place for it, so a pickle or another planner loses it.
    blobs = PuffinFile(get(file.file_path)).footer.blobs
    named = [it for it in blobs if it.properties.get("referenced-data-file") == data_file.file_path]
    listed = [it for it in named if it.properties.get("cardinality") == str(file.record_count)]
    if not named:
        return None
    blob = (listed or named)[-1]
    records = int(blob.properties.get("cardinality", file.record_count))
    return whole._replace(offset=blob.offset, size=blob.length, records=records)
