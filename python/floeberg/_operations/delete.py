"""Removes exactly the rows that match: whole files unread, and the others by copy on write."""

from __future__ import annotations

import itertools
import uuid
import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from pyiceberg.io.pyarrow import _dataframe_to_data_files
from pyiceberg.manifest import DataFile
from pyiceberg.schema import Schema
from pyiceberg.table import TableProperties, Transaction
from pyiceberg.table.snapshots import Operation
from pyiceberg.types import LongType, NestedField

from floeberg import _native
from floeberg._bridge.filters import RowFilter
from floeberg._bridge.metadata import manifests_of
from floeberg._bridge.scans import select
from floeberg._bridge.types import DataFileRead
from floeberg._commit import version3
from floeberg._commit.producers import Delete, Overwrite
from floeberg._rows.reader import RowReader, Rows, both
from floeberg._rows.scans import files_of, table_of

_ROW_ID = NestedField(2147483540, "_row_id", LongType())
_LINEAGE = (_ROW_ID, NestedField(2147483539, "_last_updated_sequence_number", LongType()))


class Target(NamedTuple):
    """Where a change goes."""

    transaction: Transaction
    branch: str | None
    snapshot_properties: Mapping[str, str]

    def producer(self, kind: Any, operation: Operation, **options: Any) -> Any:
        return kind(
            operation=operation,
            transaction=self.transaction,
            io=self.transaction._table.io,
            branch=self.branch,
            snapshot_properties=self.snapshot_properties,
            **options,
        )


def delete_rows(target: Target, row_filter: RowFilter, isolation: Operation) -> None:
    mode = target.transaction.table_metadata.properties.get(TableProperties.DELETE_MODE)
    if mode == TableProperties.DELETE_MODE_MERGE_ON_READ:
        warnings.warn(
            "Merge on read is not yet supported, falling back to copy-on-write", stacklevel=4
        )
    with target.producer(Delete, Operation.DELETE) as dropping:
        dropping.row_filter, dropping._isolation_operation = row_filter, isolation
    if not dropping.rewrites_needed:
        if not dropping.files_affected:
            warnings.warn("Delete operation did not match any records", stacklevel=4)
        return
    cleared, write_uuid = dropping.dropped["cleared"], uuid.uuid4()
    if replacements := _Rewriter(target, row_filter, cleared, write_uuid).replacements():
        with target.producer(Overwrite, Operation.OVERWRITE, commit_uuid=write_uuid) as replacing:
            replacing.row_filter, replacing._isolation_operation = row_filter, isolation
            replacing._starting_snapshot_id = getattr(dropping, "_starting_snapshot_id", None)
            replacing.cleared, replacing.replaced_paths = cleared, [it.path for it in replacements]
            for file in itertools.chain.from_iterable(it.files for it in replacements):
                replacing.append_data_file(file)


class Replacement(NamedTuple):
    path: str
    files: list[DataFile]


class _Rewriter:
    def __init__(
        self, target: Target, row_filter: RowFilter, cleared: _native.PathSet, write_uuid: uuid.UUID
    ) -> None:
        self._metadata, self._io = metadata, io = (
            target.transaction.table_metadata,
            target.transaction._table.io,
        )
        head = metadata.snapshot_by_name(target.branch or "main")
        manifests = manifests_of(io, [head]).without(cleared)
        matching, everything = select(metadata, manifests, row_filter), select(metadata, manifests)
        self._files = files_of(_native.Reads(matching, "rows", everything))
        self._reader = RowReader(metadata, io, row_filter, self._files.deletes, metadata.schema())
        self._lineage = _LINEAGE if metadata.format_version >= 3 else ()
        if self._lineage:
            version3.check_types(schema := metadata.schema())
            extended = Schema(*schema.fields, *_LINEAGE, schema_id=schema.schema_id)
            self._metadata = metadata.model_copy(update={"schemas": [extended]})
        self._write_uuid, self._counter = write_uuid, itertools.count()

    def replacements(self) -> list[Replacement]:
        return list(filter(None, self._reader.in_order(self._replace, self._files.data)))

    def _replace(self, file: DataFileRead) -> Replacement | None:
        parts = list(
            self._reader.rows(file, prune=False, extra=[it.field_id for it in self._lineage])
        )
        if not any(
            wanted is None or wanted.true_count for wanted in (rows.wanted() for rows in parts)
        ):
            return None
        staying = []
        for rows in parts:
            if rows.matches is not None:
                stays = both(rows.live, pc.invert(rows.matches))
                batch = rows.project(rows.batch.filter(stays))
                for field in self._lineage:
                    batch = batch.append_column(
                        field.name, _lineage(field, rows, file).filter(stays)
                    )
                staying.append(batch)
        table: pa.Table = table_of(staying, self._metadata.schema())
        if not len(table):
            return Replacement(file["path"], [])
        written = _dataframe_to_data_files(
            self._metadata, table, self._io, self._write_uuid, self._counter
        )
        return Replacement(file["path"], list(written))


def _lineage(field: NestedField, rows: Rows, file: DataFileRead) -> pa.Array:
    """Where a row stores none, it inherits from its file."""
    stored = rows.columns(field.field_id, field.field_type)
    if field is not _ROW_ID:
        return stored.fill_null(file["sequence_number"])
    if file["first_row_id"] is None:  # No commit has given ids since the upgrade.
        return stored
    ones = pa.repeat(1, len(stored))
    return pc.coalesce(stored, pc.cumulative_sum(ones, file["first_row_id"] + rows.start - 1))
