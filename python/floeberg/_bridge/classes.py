"""The installed PyIceberg's record classes, and the order of their fields."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple

import pyiceberg.manifest as stock
from pyiceberg.typedef import Record, TableVersion
from pyiceberg.types import NestedField

from floeberg import _native


class RecordLayout(NamedTuple):
    cls: type
    field_ids: list[int]


class ClassArguments(NamedTuple):
    record: type
    entry: RecordLayout
    data_file: RecordLayout
    manifest_file: RecordLayout
    summary: RecordLayout
    # Each enum's members, in the order of their codes.
    statuses: list[stock.ManifestEntryStatus]
    file_contents: list[stock.DataFileContent]
    manifest_contents: list[stock.ManifestContent]
    formats: dict[str, stock.FileFormat]


def values_of(record: Record) -> list[Any]:
    return list(record._data)


def classes() -> _native.Classes:
    """Looked up on each call, since `pyiceberg.manifest` can be reloaded.

    It refuses a schema with a field that floeberg does not know, which a rewrite would erase.
    """
    return _classes_for(stock.DataFile, stock.DEFAULT_READ_VERSION)


@lru_cache(maxsize=4)
def _classes_for(data_file: type, version: TableVersion) -> _native.Classes:
    def layout(cls: type, fields: Iterable[NestedField]) -> RecordLayout:
        return RecordLayout(cls, [field.field_id for field in fields])

    arguments = ClassArguments(
        Record,
        layout(stock.ManifestEntry, stock.MANIFEST_ENTRY_SCHEMAS[version].fields),
        layout(data_file, stock.DATA_FILE_TYPE[version].fields),
        layout(stock.ManifestFile, stock.MANIFEST_LIST_FILE_SCHEMAS[version].fields),
        layout(stock.PartitionFieldSummary, stock.PARTITION_FIELD_SUMMARY_TYPE.fields),
        sorted(stock.ManifestEntryStatus),
        sorted(stock.DataFileContent),
        sorted(stock.ManifestContent),
        dict(stock.FileFormat.__members__),
    )
    return _native.Classes(arguments)
