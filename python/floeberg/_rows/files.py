"""Opens Parquet and ORC files, and finds the table's fields in them."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any
from uuid import UUID

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyiceberg.io.pyarrow import pyarrow_to_schema
from pyiceberg.schema import Schema
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.types import IcebergType, NestedField, StructType

from floeberg import _native
from floeberg._bridge.filters import Test
from floeberg._bridge.metadata import newest_schema_with
from floeberg._bridge.types import ColumnChunk, RowGroup
from floeberg._rows.matching import Columns, comparable_type
from floeberg._storage.store import Store

# For fewer, handing columns to other threads costs more than it saves.
_ROWS_FOR_THREADS = 200_000


class ParquetRows:
    def __init__(self, stream: Any, dictionary_columns: Iterable[str], *, is_local: bool) -> None:
        self._file = pq.ParquetFile(stream, pre_buffer=not is_local)
        self.schema = self._file.schema_arrow
        if encoded := [name for name in dictionary_columns if name in self.schema.names]:
            metadata = self._file.metadata
            self._file = pq.ParquetFile(
                stream, metadata=metadata, read_dictionary=encoded, pre_buffer=not is_local
            )
            self.schema = self._file.schema_arrow

    def group_sizes(self) -> list[int]:
        metadata = self._file.metadata
        if metadata.num_row_groups == 1:
            return [metadata.num_rows]
        return [metadata.row_group(at).num_rows for at in range(metadata.num_row_groups)]

    def read(self, group: int, names: list[str], rows: int) -> pa.Table:
        reader = self._file.reader
        leaves = [at for at, path in enumerate(reader.column_paths) if path[0] in names]
        return reader.read_row_group(group, leaves, use_threads=rows >= _ROWS_FOR_THREADS)

    def statistics(self, group: int, layout: Layout, tests: Iterable[Test]) -> RowGroup:
        stored, chunks = self._file.metadata.row_group(group), {}
        leaves = {tuple(path): at for at, path in enumerate(self._file.reader.column_paths)}
        for test in {test.field_id: test for test in tests}.values():
            leaf = leaves.get(layout.paths.get(test.field_id, ()))
            if leaf is not None and (found := stored.column(leaf).statistics) is not None:
                encode = _bound_encoder(
                    test, found.physical_type, layout.stored_type(test.field_id)
                )
                is_bounded = encode is not None and found.has_min_max
                chunks[test.field_id] = ColumnChunk(
                    found.null_count if found.has_null_count else None,
                    encode(found.min_raw) if encode and is_bounded else None,
                    encode(found.max_raw) if encode and is_bounded else None,
                )
        return RowGroup(stored.num_rows, chunks)


def _bound_encoder(test: Test, physical: str, stored: pa.DataType) -> Callable[[Any], bytes] | None:
    """From Parquet's statistics to Iceberg's bounds, where the two mean the same."""
    wanted, is_integer = comparable_type(test.field_type), physical in ("INT32", "INT64")
    if pa.types.is_decimal(wanted) and getattr(stored, "scale", None) == wanted.scale:
        return (lambda it: it.to_bytes(8, "big", signed=True)) if is_integer else bytes
    if pa.types.is_floating(wanted) and physical in ("FLOAT", "DOUBLE"):
        return struct.Struct("<f" if physical == "FLOAT" else "<d").pack
    if test.kind.name in ("string", "binary", "uuid", "fixed") and physical.endswith("BYTE_ARRAY"):
        return bytes
    are_integers = pa.types.is_signed_integer(stored) and pa.types.is_integer(wanted)
    return struct.Struct("<q").pack if is_integer and (are_integers or stored == wanted) else None


class OrcRows:
    """Read as one group, which has no statistics."""

    def __init__(self, stream: Any) -> None:
        import pyarrow.dataset as ds

        self._fragment = ds.OrcFileFormat().make_fragment(stream)
        self.schema = self._fragment.physical_schema

    def group_sizes(self) -> list[int]:
        return [self._fragment.count_rows()]

    def read(self, group: int, names: list[str], rows: int) -> pa.Table:
        return self._fragment.to_table(columns=[it for it in self.schema.names if it in names])


class Opener:
    def __init__(self, store: Store) -> None:
        self._io, self._reads_local_files = store.io, store.reads_local_files

    @contextmanager
    def open(
        self, location: str, file_format: str, dictionary_columns: Iterable[str] = ()
    ) -> Iterator[ParquetRows | OrcRows]:
        if file_format not in ("PARQUET", "ORC"):
            raise ValueError(f"Unsupported file format: {file_format}, of {location!r}")
        path = _native.local_path(location) if self._reads_local_files else None
        with pa.OSFile(path) if path else self._io.new_input(location).open() as stream:
            if file_format == "ORC":
                yield OrcRows(stream)
            else:
                yield ParquetRows(stream, dictionary_columns, is_local=path is not None)


class Layout:
    """Where the table's fields are in the files of one Arrow schema."""

    def __init__(self, stored: pa.Schema, schema: Schema, metadata: TableMetadata) -> None:
        """The two schemas have the same fields in the same order."""
        self.stored, self.schema, self._metadata = stored, schema, metadata
        # The names that lead to each field that is in no list or map.
        self.paths: dict[int, tuple[str, ...]] = {}
        self._add_paths(self.schema.fields, stored, ())

    def _add_paths(
        self, fields: Iterable[NestedField], stored: Any, above: tuple[str, ...]
    ) -> None:
        for field, own in zip(fields, stored, strict=True):
            self.paths[field.field_id] = (*above, own.name)
            if isinstance(field.field_type, StructType):
                self._add_paths(field.field_type.fields, own.type, (*above, own.name))

    def stored_type(self, field_id: int) -> pa.DataType:
        kind = self.stored
        for name in self.paths[field_id]:
            kind = kind.field(name).type
        return kind

    def names(self, field_ids: Iterable[int]) -> set[str]:
        """The top-level columns to read for these fields."""
        nearest = (self._nearest_stored(field_id) for field_id in field_ids)
        return {self.paths[field_id][0] for field_id in nearest if field_id is not None}

    def columns(self, batch: pa.RecordBatch, constants: dict[int, Any]) -> Columns:
        """A field that the file lacks has its value in `constants`, its default, or null."""

        def column(field_id: int, kind: IcebergType) -> pa.Array:
            if field_id not in self.paths:
                return self._absent(field_id, kind, batch, constants)
            array = self._stored(field_id, batch)
            if isinstance(array, pa.ExtensionArray):
                array = array.storage
            if not kind.is_primitive or array.type == (wanted := comparable_type(kind)):
                return array
            # Nanoseconds are cut, as they are in the result.
            return array.cast(wanted, safe=not pa.types.is_timestamp(array.type))

        return column

    def _stored(self, field_id: int, batch: pa.RecordBatch) -> pa.Array:
        first, *rest = self.paths[field_id]
        return pc.struct_field(batch[first], rest) if rest else batch[first]

    def _absent(
        self, field_id: int, kind: IcebergType, batch: pa.RecordBatch, constants: dict[int, Any]
    ) -> pa.Array:
        field, parent = self._in_table(field_id)
        value = constants.get(field_id, field.initial_default if field else None)
        if value is None or not kind.is_primitive or parent not in (None, *self.paths):
            return pa.nulls(len(batch), comparable_type(kind) if kind.is_primitive else pa.bool_())
        scalar = pa.scalar(value.bytes if isinstance(value, UUID) else value, comparable_type(kind))
        if parent is None:
            return pa.repeat(scalar, len(batch))
        return pc.if_else(self._stored(parent, batch).is_valid(), scalar, None)

    def _nearest_stored(self, field_id: int) -> int | None:
        if field_id in self.paths:
            return field_id
        parent = self._in_table(field_id)[1]
        return parent if parent in self.paths else None

    def _in_table(self, field_id: int) -> tuple[NestedField | None, int | None]:
        """The field, and the id of the struct around it."""
        if (schema := newest_schema_with(self._metadata, field_id)) is None:
            return None, None
        return schema.find_field(field_id), schema._lazy_id_to_parent.get(field_id)


class Layouts:
    """Most of a table's files share a few schemas, and converting one is slow."""

    def __init__(self, metadata: TableMetadata, **conversion: Any) -> None:
        self._metadata, self._conversion = metadata, conversion
        self._known: dict[bytes, Layout] = {}

    def of(self, stored: pa.Schema) -> Layout:
        key = stored.remove_metadata().serialize().to_pybytes()
        if key not in self._known:
            schema = pyarrow_to_schema(stored, self._metadata.name_mapping(), **self._conversion)
            self._known[key] = Layout(stored, schema, self._metadata)
        return self._known[key]
