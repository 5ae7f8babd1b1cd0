"""Tells whether a difference between the two sides is one of stock PyIceberg's known faults.

Each cause is proved for the case at hand, by the spec's rules or by the rows themselves.
"""

from __future__ import annotations

import functools
from array import array
from typing import Any

import pyarrow as pa
from pyiceberg.expressions import BooleanExpression
from pyiceberg.io.pyarrow import ArrowScan
from pyiceberg.manifest import DataFile, ManifestEntry, ManifestEntryStatus
from pyiceberg.table import FileScanTask, Table
from pyiceberg.typedef import Record

from floeberg._api.tables import files
from floeberg._bridge.classes import values_of
from floeberg._bridge.inheritance import stored_number

_PATH_FIELD_ID = 2147483546


def of_values(theirs: Any, ours: Any) -> str | None:
    if isinstance(theirs, Record) and isinstance(ours, Record):
        narrowed = [array("f", [it])[0] if isinstance(it, float) else it for it in values_of(ours)]
        if repr(narrowed) == repr(values_of(theirs)):
            return "stock reads a double as a float"
    return None


class PlanJudge:
    def __init__(
        self, table: Table, row_filter: BooleanExpression, entries: list[ManifestEntry]
    ) -> None:
        """`entries` are all of the snapshot's, as floeberg reads them."""
        self._table = table
        self._row_filter = row_filter
        self._entries: dict[str, list[ManifestEntry]] = {}
        for entry in (it for it in entries if it.status != ManifestEntryStatus.DELETED):
            self._entries.setdefault(entry.data_file.file_path, []).append(entry)

    def cause(self, theirs: FileScanTask | None, ours: FileScanTask | None) -> str | None:
        """The known fault that explains why two tasks for one data file differ, if one does."""
        if theirs is None:
            return "stock skips a file that may match"
        if ours is None:
            has_match = self._count(theirs.file, self._row_filter)
            return None if has_match else "stock keeps a file in which no row matches"
        their_deletes, our_deletes = (
            {it.file_path for it in task.delete_files} for task in (theirs, ours)
        )
        if their_deletes != our_deletes:
            applying = self._applying(ours.file, their_deletes | our_deletes)
            if applying != our_deletes:
                return None
            if their_deletes > applying:
                return "stock attaches deletes that are for other files"
            return "stock leaves out deletes that apply"
        is_sound = self._count(ours.file, ours.residual) == self._count(ours.file, self._row_filter)
        return "stock words the residual otherwise, or wrongly" if is_sound else None

    def _count(self, file: DataFile, row_filter: BooleanExpression) -> int:
        """The rows alone decide it: floeberg trusts no statistics of a task that it is given."""
        metadata = self._table.metadata
        scan = ArrowScan(metadata, self._table.io, metadata.schema(), row_filter)
        return sum(map(len, scan.to_record_batches([FileScanTask(file)])))

    @functools.cached_property
    def _references(self) -> dict[tuple[str, int | None], str | None]:
        columns = ["file_path", "content_offset", "referenced_data_file"]
        rows = pa.table(files(self._table, columns=columns)).to_pylist()
        return {(it["file_path"], it["content_offset"]): it["referenced_data_file"] for it in rows}

    def _applying(self, file: DataFile, paths: set[str]) -> set[str]:
        data = self._entries[file.file_path][0]
        found = [
            it.data_file for path in paths for it in self._entries[path] if self._applies(it, data)
        ]
        return {it.file_path for it in [it for it in found if it.file_format == "PUFFIN"] or found}

    def _applies(self, delete: ManifestEntry, data: ManifestEntry) -> bool:
        own, file = delete.data_file, data.data_file
        if (delete.sequence_number or 0) < (data.sequence_number or 0):
            return False
        if named := self._references[own.file_path, stored_number(own, "content_offset")]:
            return named == file.file_path
        path = file.file_path.encode()
        lower, upper = (
            (it or {}).get(_PATH_FIELD_ID, path) for it in (own.lower_bounds, own.upper_bounds)
        )
        is_beside = (own.spec_id, repr(own.partition)) == (file.spec_id, repr(file.partition))
        return bool(is_beside and lower <= path <= upper)
