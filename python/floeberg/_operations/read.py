"""Reads the rows of planned files. `src/data` does the work."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Literal, NamedTuple, TypeAlias

import pyarrow as pa
from pyiceberg.io.pyarrow import schema_to_pyarrow
from pyiceberg.schema import Schema
from pyiceberg.table.metadata import TableMetadata

from floeberg import _native
from floeberg._bridge import fields
from floeberg._bridge.filters import RowFilter
from floeberg._bridge.projection import ProjectedFilter
from floeberg._bridge.types import DataFileRead, DeleteFileRead, DeleteSet
from floeberg._storage.store import Store

Files: TypeAlias = _native.Reads | Sequence[DataFileRead]


def plan_reads(
    metadata: TableMetadata,
    scan: _native.Scan,
    purpose: Literal["rows", "count", "delete", "change"] = "rows",
    delete_scan: _native.Scan | None = None,
    next_row_id: int | None = None,
) -> _native.Reads:
    """`src/scan/reads.rs` explains the arguments."""
    identities = fields.identities_of(metadata)
    return _native.Reads(scan, delete_scan or scan, purpose, identities, next_row_id)


class ReadTask(NamedTuple):
    """Files with only their own deletes. It can be pickled, and read in another process."""

    files: list[DataFileRead]
    deletes: DeleteSet


def task_of(files: Sequence[DataFileRead], deletes: DeleteSet) -> ReadTask:
    """`deletes` are those of the whole plan. All live rows of the files are read."""
    scopes = sorted({it for file in files for it in file.equality_scopes})
    positions = (file.position_deletes for file in files)
    used = sorted(set(itertools.chain(*positions, *(deletes.scopes[it] for it in scopes))))
    scope_places, places = ({old: new for new, old in enumerate(it)} for it in (scopes, used))
    renumbered = [
        file._replace(
            must_filter=False,
            position_deletes=[places[it] for it in file.position_deletes],
            equality_scopes=[scope_places[it] for it in file.equality_scopes],
        )
        for file in files
    ]
    own_scopes = [[places[it] for it in deletes.scopes[scope]] for scope in scopes]
    return ReadTask(renumbered, DeleteSet([deletes.files[it] for it in used], own_scopes))


def delete_set_of(reads: _native.Reads) -> DeleteSet:
    files, scopes = reads.delete_set()
    return DeleteSet([DeleteFileRead(*it) for it in files], scopes)


def request_for(
    metadata: TableMetadata,
    result: Schema,
    row_filter: RowFilter,
    dictionary_columns: Collection[str] = (),
    keys_of: _native.Upsert | None = None,
) -> _native.RowRequest:
    columns = [
        fields.field_of(it)._replace(as_dictionary=it.name in dictionary_columns)
        for it in result.fields
    ]
    tested = fields.filter_columns(metadata, result, row_filter)
    return _native.RowRequest(columns, ProjectedFilter(row_filter.root, {}), tested, keys_of)


class RowReader:
    """It makes one pass at a time, and reads each delete file once for all of them."""

    def __init__(
        self, metadata: TableMetadata, store: Store, deletes: _native.Reads | DeleteSet
    ) -> None:
        if isinstance(deletes, DeleteSet):
            ids = {id for file in deletes.files for id in file.equality_ids}
        else:
            ids = deletes.equality_ids
        keys = fields.key_columns(metadata, ids)
        mapping = fields.mapping_of(metadata)
        self.native = _native.RowReader(store, deletes, keys, mapping, _decode_orc)

    def batches(
        self, request: _native.RowRequest, files: Files, limit: int | None = None
    ) -> Iterator[pa.RecordBatch]:
        """It holds a bounded amount ahead of the caller."""
        if limit is not None and limit <= 0:
            return
        for run in self._runs(request, files, "stream"):
            for batch in run:
                if limit is not None and (limit := limit - len(batch)) <= 0:
                    yield batch.slice(0, len(batch) + limit)
                    return
                yield batch

    def table(
        self, request: _native.RowRequest, files: Files, result: Schema, limit: int | None = None
    ) -> pa.Table:
        if limit is not None:
            return table_of(self.batches(request, files, limit), result)
        return _joined([run.read_all() for run in self._runs(request, files, "all")], result)

    def started(self, request: _native.RowRequest, files: Files) -> _native.RowReader:
        """For what takes the rows in Rust."""
        self.native.start(request, files, "piped")
        return self.native

    def _runs(
        self, request: _native.RowRequest, files: Files, pace: Literal["all", "stream"]
    ) -> Iterator[pa.RecordBatchReader]:
        self.native.start(request, files, pace)
        while streams := self.native.take():
            while streams:
                yield pa.RecordBatchReader.from_stream(streams.pop(0))


def table_of(batches: Iterable[pa.RecordBatch], schema: Schema) -> pa.Table:
    return _joined([pa.Table.from_batches([batch]) for batch in batches], schema)


def _joined(tables: list[pa.Table], schema: Schema) -> pa.Table:
    """Each file's columns keep its own Arrow types, as far as those of all files go together."""
    if tables and all(it.schema == tables[0].schema for it in tables):
        return pa.concat_tables(tables) if len(tables) > 1 else tables[0]
    plain = schema_to_pyarrow(schema, include_field_ids=False)
    if not tables:
        # PyArrow's own way fails on a UUID in a struct.
        return pa.Table.from_arrays([pa.nulls(0, it.type) for it in plain], schema=plain)
    try:
        return pa.concat_tables(tables, promote_options="permissive")
    except pa.ArrowTypeError:
        kinds = [{table.field(at).type for table in tables} for at in range(len(plain))]
        pairs = zip(plain, kinds, strict=True)
        common = pa.schema(it.with_type(*own) if len(own) == 1 else it for it, own in pairs)
        return pa.concat_tables(table.cast(common) for table in tables)


def _decode_orc(data: bytes, names: list[str] | None) -> list[pa.RecordBatch]:
    import pyarrow.dataset as ds
    from pyarrow import orc

    if names == []:
        # PyArrow would decode all columns.
        rows = pa.nulls(orc.ORCFile(pa.BufferReader(data)).nrows)
        return [pa.record_batch([rows], ["none"]).select([])]
    file = ds.OrcFileFormat().make_fragment(pa.BufferReader(data))
    if names is None:
        return [pa.RecordBatch.from_pylist([], file.physical_schema)]
    return list(file.to_batches(columns=names, use_threads=False))
