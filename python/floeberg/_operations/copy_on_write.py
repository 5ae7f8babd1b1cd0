"""Writes data files again, without the rows that match."""

from __future__ import annotations

from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from pyiceberg.manifest import DataFile
from pyiceberg.schema import Schema
from pyiceberg.types import LongType, NestedField

from floeberg import _native
from floeberg._bridge.filters import RowFilter
from floeberg._bridge.new_files import new_files
from floeberg._bridge.scans import select
from floeberg._bridge.types import DataFileRead
from floeberg._commit import version3
from floeberg._commit.change import View
from floeberg._operations.write import written_files
from floeberg._rows.reader import RowReader, Rows, both
from floeberg._rows.scans import files_of, table_of

_ROW_ID = NestedField(2147483540, "_row_id", LongType())
_LINEAGE = (_ROW_ID, NestedField(2147483539, "_last_updated_sequence_number", LongType()))


class Rewritten(NamedTuple):
    paths: _native.PathSet
    added: _native.NewFiles
    # Whether a committed file among them had no row ids yet.
    lacked_row_ids: bool


def rewrite(
    view: View, row_filter: RowFilter, manifests: _native.Manifests, cleared: _native.PathSet
) -> Rewritten:
    metadata, committed = view.metadata, view.committed
    matching = select(metadata, manifests.without(cleared), row_filter)
    files = files_of(_native.Reads(matching, "rows", select(metadata, manifests)))
    reader = RowReader(metadata, view.store, row_filter, files.deletes, metadata.schema())
    lineage, output = _LINEAGE if metadata.format_version >= 3 else (), view
    if lineage:
        version3.check_types(schema := metadata.schema())
        extended = Schema(*schema.fields, *_LINEAGE, schema_id=schema.schema_id)
        output = view._replace(metadata=metadata.model_copy(update={"schemas": [extended]}))
    next_row_id = version3.next_row_id(committed) if committed.format_version >= 3 else 0

    def replacement(file: DataFileRead) -> tuple[DataFileRead, list[DataFile]] | None:
        # A retry can change the ids that are not committed yet.
        if file["first_row_id"] is not None and file["first_row_id"] >= next_row_id:
            file = {**file, "first_row_id": None}
        parts = list(reader.rows(file, prune=False, extra=[it.field_id for it in lineage]))
        if not any(pc.any(rows.wanted()).as_py() for rows in parts):
            return None
        staying = []
        for rows in parts:
            stays = both(rows.live, pc.invert(rows.matches))
            batch = rows.project(rows.batch.filter(stays))
            for field in lineage:
                batch = batch.append_column(field.name, _lineage(field, rows, file).filter(stays))
            staying.append(batch)
        return file, written_files(output, table_of(staying, output.metadata.schema()))

    undecided = (file for file in files.data if file["undecided"])
    replaced = list(filter(None, map(replacement, undecided)))
    return Rewritten(
        _native.PathSet([file["path"] for file, _ in replaced]),
        new_files(metadata, [it for _, written in replaced for it in written]),
        any(file["first_row_id"] is None and _is_committed(file, view) for file, _ in replaced),
    )


def _is_committed(file: DataFileRead, view: View) -> bool:
    return file["sequence_number"] <= getattr(view.committed, "last_sequence_number", 0)


def _lineage(field: NestedField, rows: Rows, file: DataFileRead) -> pa.Array:
    """Where a row stores none, it inherits from its file."""
    stored = rows.columns(field.field_id, field.field_type)
    if file["first_row_id"] is None:
        return stored
    if field is not _ROW_ID:
        return stored.fill_null(file["sequence_number"])
    ones = pa.repeat(1, len(stored))
    return pc.coalesce(stored, pc.cumulative_sum(ones, file["first_row_id"] + rows.start - 1))
