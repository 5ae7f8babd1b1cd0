"""Writes data files again, without the rows that match."""

from __future__ import annotations

from typing import NamedTuple

from pyiceberg.schema import Schema

from floeberg import _native
from floeberg._bridge.fields import LAST_UPDATED, ROW_ID
from floeberg._bridge.filters import RowFilter
from floeberg._bridge.scans import select
from floeberg._bridge.types import DataFileRead
from floeberg._bridge.writer_settings import writer_settings
from floeberg._commit import version3
from floeberg._commit.change import View
from floeberg._operations.read import RowReader, files_in, plan_reads, request_for
from floeberg._operations.write import writing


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
    reads = plan_reads(metadata, matching, "rows", select(metadata, manifests))
    reader = RowReader(metadata, view.store, reads)
    lineage = [ROW_ID, LAST_UPDATED] if metadata.format_version >= 3 else []
    schema = Schema(*metadata.schema().fields, *lineage)
    version3.check_types(schema)
    going = request_for(metadata, Schema(), row_filter)
    staying = request_for(metadata, schema, row_filter, "others")
    next_row_id = version3.next_row_id(committed) if committed.format_version >= 3 else 0

    replaced = list[DataFileRead]()
    with writing(metadata, view.store, writer_settings(metadata, lineage)) as writer:
        for file in files_in(reads):
            if not file.must_filter or next(reader.batches(going, [file]), None) is None:
                continue
            # A retry can change the ids that are not committed yet.
            has_lasting_ids = file.first_row_id is not None and file.first_row_id < next_row_id
            replaced.append(file if has_lasting_ids else file._replace(first_row_id=None))
            reader.copy(staying, replaced[-1:], writer)
            writer.end_files()
        added = writer.finish()
    return Rewritten(
        _native.PathSet([file.path for file in replaced]),
        added,
        any(file.first_row_id is None and _is_committed(file, view) for file in replaced),
    )


def _is_committed(file: DataFileRead, view: View) -> bool:
    return file.sequence_number <= getattr(view.committed, "last_sequence_number", 0)
