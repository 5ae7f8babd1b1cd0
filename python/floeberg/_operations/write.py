"""Writes rows to data files. `src/data/writer` does the work."""

from __future__ import annotations

import contextlib
import functools
import itertools
import os
import tempfile
import uuid
import warnings
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

import pyarrow as pa
from pyiceberg.io import FileIO
from pyiceberg.manifest import DataFile
from pyiceberg.partitioning import PartitionFieldValue, PartitionKey
from pyiceberg.table.locations import load_location_provider
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.typedef import Record

from floeberg import _native
from floeberg._bridge import properties
from floeberg._bridge.classes import classes
from floeberg._bridge.fitting import check_names_are_known, check_rows_fit
from floeberg._bridge.metadata import schema_for
from floeberg._bridge.types import WriterSettings
from floeberg._bridge.writer_settings import writer_settings
from floeberg._commit import version3
from floeberg._storage.deleting import delete_files
from floeberg._storage.store import Store

Rows: TypeAlias = pa.Table | pa.RecordBatchReader


def check_rows(metadata: TableMetadata, rows: Rows) -> None:
    if not isinstance(rows, pa.Table | pa.RecordBatchReader):
        raise ValueError(f"Expected pa.Table or pa.RecordBatchReader, got: {rows}")
    version3.check_types(metadata.schema())
    check_rows_fit(metadata, rows.schema)


class Destination:
    """Names new files, and takes those that Rust may not write by itself."""

    def __init__(self, metadata: TableMetadata, store: Store, names: Iterator[str]) -> None:
        self._provider = load_location_provider(metadata.location, metadata.properties)
        self._store = store
        self._names = names
        self._spec = metadata.spec()
        self._schema = schema_for(metadata, metadata.spec())
        self._scratch: tempfile.TemporaryDirectory[str] | None = None

    def new_file(self, partition: list[Any]) -> tuple[str, str | None]:
        """Its location and, if it may be opened directly, its path."""
        location = self._provider.new_data_location(next(self._names), self._key(partition))
        self._store.written.append(location)
        return location, self._store.local_path(location)

    def _key(self, partition: list[Any]) -> PartitionKey | None:
        if self._spec.is_unpartitioned() or not partition:
            return None
        values = list(map(PartitionFieldValue, self._spec.fields, partition))
        key = PartitionKey(values, self._spec, self._schema)
        # PyIceberg would convert the values once more, and refuse two fields of one column.
        vars(key)["partition"] = Record(*partition)
        return key

    def scratch_path(self) -> str:
        self._scratch = self._scratch or tempfile.TemporaryDirectory(prefix="floeberg-")
        return os.path.join(self._scratch.name, uuid.uuid4().hex)

    def put(self, location: str, data: bytes) -> None:
        self._store.upload(location, data)

    def move(self, location: str, path: str) -> None:
        self._store.upload_and_remove(location, path)

    @contextlib.contextmanager
    def in_use(self) -> Iterator[Destination]:
        try:
            yield self
            if self._scratch:
                self._store.uploads.flush()
        except BaseException:
            self._store.uploads.abandon()
            raise
        finally:
            if self._scratch:
                self._scratch.cleanup()


def file_names(
    suffix: str = ".parquet",
    write_id: uuid.UUID | None = None,
    counter: Iterator[int] | None = None,
) -> Iterator[str]:
    """Names for data files, in PyIceberg's pattern."""
    write_id = write_id or uuid.uuid4()
    return (f"00000-{number}-{write_id}{suffix}" for number in counter or itertools.count())


@contextlib.contextmanager
def writing(
    metadata: TableMetadata,
    store: Store,
    settings: WriterSettings | None = None,
    names: Iterator[str] | None = None,
) -> Iterator[_native.RowWriter]:
    """Each file that it begins is among the store's written ones."""
    if (wanted := properties.FILE_FORMAT.of(metadata).lower()) != "parquet":
        _warn_of_format(metadata.location, wanted)
    with Destination(metadata, store, names or file_names()).in_use() as destination:
        yield _native.RowWriter(settings or writer_settings(metadata), destination)


@functools.cache
def _warn_of_format(location: str, wanted: str) -> None:
    message = f"{location!r} asks for {wanted!r} files, but floeberg writes Parquet"
    warnings.warn(message, stacklevel=2)


def write_rows(
    metadata: TableMetadata,
    store: Store,
    rows: pa.Table | Iterable[pa.RecordBatch],
    names: Iterator[str] | None = None,
) -> _native.NewFiles:
    with writing(metadata, store, names=names) as writer:
        if isinstance(rows, pa.Table):
            writer.write(rows.to_batches(), "caller")
        else:
            for batch in rows:
                writer.write([batch], "writer")
        return writer.finish()


@contextlib.contextmanager
def all_stored_or_none(io: FileIO) -> Iterator[Store]:
    """For files that no commit has taken charge of yet."""
    store = Store(io)
    try:
        yield store
        store.uploads.flush()
    except BaseException:
        store.uploads.abandon()
        delete_files(io, store.written)
        raise


def data_files_of(
    metadata: TableMetadata,
    rows: Rows,
    io: FileIO,
    write_id: uuid.UUID | None,
    counter: Iterator[int] | None,
) -> Iterator[DataFile]:
    """Writes the rows outside of any commit, and gives PyIceberg's objects for the files."""
    version3.check_types(metadata.schema())
    check_names_are_known(metadata, rows.schema)
    with all_stored_or_none(io) as store:
        files = write_rows(metadata, store, rows, file_names(write_id=write_id, counter=counter))
    yield from files.data_files(classes())
