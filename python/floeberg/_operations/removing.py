"""Removes single rows, in the way that the table asks for.

One pass over the files that may have them marks their positions. Copy-on-write then writes the
marked files again, and merge-on-read writes a delete for each. Either conflicts with any commit
that has removed one of those files, or given it a delete.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Literal

from pyiceberg.schema import Schema
from pyiceberg.table.snapshots import Operation

from floeberg import _native
from floeberg._bridge import properties
from floeberg._bridge.fields import lineage_columns
from floeberg._bridge.filters import RowFilter, everything
from floeberg._bridge.scans import select
from floeberg._bridge.writer_settings import parquet_settings, writer_settings
from floeberg._commit import version3
from floeberg._commit.change import NO_PATHS, Change, Expectations, Removal, View
from floeberg._operations.read import RowReader, plan_reads, request_for
from floeberg._operations.write import Destination, file_names, writing


def merges_on_read(view: View, setting: properties.Property[str]) -> bool:
    mode = setting.among(view.metadata, ("copy-on-write", "merge-on-read"))
    return mode == "merge-on-read" and view.metadata.format_version > 1


class Candidates:
    """The files that may have matching rows, with all of their deletes."""

    def __init__(
        self,
        view: View,
        manifests: _native.Manifests,
        row_filter: RowFilter,
        purpose: Literal["delete", "change"],
        cleared: _native.PathSet = NO_PATHS,
    ) -> None:
        metadata, committed = view.metadata, view.committed
        matching = select(metadata, manifests.without(cleared), row_filter)
        next_row_id = version3.next_row_id(committed) if committed.format_version >= 3 else 0
        deletes = select(metadata, manifests)
        self._reads = plan_reads(metadata, matching, purpose, deletes, next_row_id)
        self._reader = RowReader(metadata, view.store, self._reads)
        self._view = view
        self._manifests = manifests.locations

    def read(self, request: _native.RowRequest) -> _native.RowReader:
        return self._reader.started(request, self._reads)

    def removal(self, marks: _native.Marks, paths: _native.PathSet) -> Removal:
        holders = marks.holders(paths)
        return Removal(paths, holders, self._manifests - holders)

    def expectations(self, marks: _native.Marks) -> Expectations:
        """What a change expects that moves marked rows, or their neighbours, to other files."""
        last_committed = getattr(self._view.committed, "last_sequence_number", 0)
        return Expectations(rows_without_ids=marks.lack_row_ids(last_committed))

    def rewriting(self, marks: _native.Marks, dropped: Change) -> Change:
        """The change after `dropped`, which removes files whole."""
        metadata, store = self._view.metadata, self._view.store
        paths = marks.paths - dropped.removed.paths
        lineage = lineage_columns(metadata)
        change = self._view.change(Operation.OVERWRITE, dropped.target)
        if not paths:
            return replace(change, is_empty=True)
        version3.check_types(metadata.schema())
        request = request_for(metadata, Schema(*metadata.schema().fields, *lineage), everything())
        with writing(metadata, store, writer_settings(metadata, lineage)) as writer:
            marks.rewrite(paths, self._reader.native, request, writer)
            added = writer.finish()
        removed = self.removal(marks, paths)
        if dropped.target.branch is None:
            # Both snapshots follow main's head, so this one has not lost the first one's files.
            removed = removed.joined(dropped.removed)
        expected = self.expectations(marks)
        return replace(change, added=(added,), removed=removed, expectations=expected)

    def with_deletes(self, marks: _native.Marks, dropped: Change) -> Change:
        """`dropped`, with a vector or a position file for each marked file that keeps a row."""
        metadata = self._view.metadata
        emptied = marks.emptied(self._reader.native)
        marked, has_vectors = marks.paths - emptied, metadata.format_version >= 3
        names = file_names("-deletes.puffin" if has_vectors else "-deletes.parquet")
        with Destination(metadata, self._view.store, names).in_use() as destination:
            parquet = None if has_vectors else parquet_settings(metadata)
            added = marks.write_deletes(marked, parquet, destination)
        removed = dropped.removed.joined(self.removal(marks, emptied))._replace(marked=marked)
        return replace(
            dropped,
            added=tuple(added),
            removed=removed,
            expectations=dropped.expectations._replace(format_version=metadata.format_version),
            is_empty=not (removed.paths or marked),
        )
