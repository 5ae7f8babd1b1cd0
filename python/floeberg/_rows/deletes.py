"""Tells which rows of a data file are deleted. Each delete file is read once, when first needed."""

from __future__ import annotations

import functools
import os
import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import pyarrow as pa
import pyarrow.compute as pc
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.types import NestedField

from floeberg import _native
from floeberg._bridge.metadata import newest_schema_with
from floeberg._bridge.types import DataFileRead, DeleteFileRead, VectorRef
from floeberg._rows.files import Layouts, Opener
from floeberg._rows.matching import Columns, key_batch, mask_of
from floeberg._storage.store import Store

T = TypeVar("T")

_POSITION_DELETES = pa.schema(
    {"file_path": pa.dictionary(pa.int32(), pa.string()), "pos": pa.int64()}
)


class EqualityDeletes(NamedTuple):
    """Those of one partition that compare the same columns."""

    fields: list[NestedField]
    # From each key to the sequence number of its latest delete.
    keys: _native.KeyMap


class FileDeletes(NamedTuple):
    sequence_number: int
    positions: list[_native.Positions]
    equalities: list[EqualityDeletes]

    def field_ids(self) -> set[int]:
        return {field.field_id for deletes in self.equalities for field in deletes.fields}

    def live(self, columns: Columns, start: int, count: int) -> pa.Array | None:
        """For each row from the position `start` on, whether it is live. None if all are."""
        bitmaps = [_native.live_rows(self.positions, start, count)] if self.positions else []
        for fields, keys in self.equalities:
            bitmaps.append(keys.not_above(key_batch(columns, fields), self.sequence_number))
        masks = [mask_of(bits, count) for bits in bitmaps]
        return functools.reduce(pc.and_, masks) if masks else None


class DeleteSet(NamedTuple):
    """A scan's delete files. Its data files refer to them, and to the scopes, by their places."""

    files: Sequence[DeleteFileRead]
    # The equality deletes of each partition.
    scopes: Sequence[Sequence[int]]


class Deletes:
    def __init__(
        self, delete_set: DeleteSet, metadata: TableMetadata, fetcher: Store, layouts: Layouts
    ) -> None:
        self._files, self._scopes = delete_set
        self._metadata, self._fetcher, self._layouts = metadata, fetcher, layouts
        self._opener = Opener(fetcher)
        self._loaded: dict[Hashable, Any] = {}
        self._locks: dict[Hashable, threading.Lock] = {}
        vectors = [at for at, file in enumerate(self._files) if file["format"] == "PUFFIN"]
        groups = _native.near_vectors([_vector(self._files[at]) for at in vectors])
        self._vector_groups = [[vectors[at] for at in group] for group in groups]
        self._group_of = {at: n for n, group in enumerate(self._vector_groups) for at in group}

    def of(self, file: DataFileRead) -> FileDeletes:
        positions = (self._positions(number, file["path"]) for number in file["position_deletes"])
        scopes = [self._once(self._read_scope, scope) for scope in file["equality_scopes"]]
        equalities = [deletes for scope in scopes for deletes in scope]
        return FileDeletes(file["sequence_number"], list(filter(None, positions)), equalities)

    def _once(self, load: Callable[[int], T], number: int) -> T:
        key = (load.__name__, number)
        # A fork can leave a lock held for good.
        with self._locks.setdefault((os.getpid(), key), threading.Lock()):
            if key not in self._loaded:
                self._loaded[key] = load(number)
        loaded: T = self._loaded[key]
        return loaded

    def _positions(self, number: int, path: str) -> _native.Positions | None:
        if number in self._group_of:
            return self._once(self._read_vectors, self._group_of[number])[number]
        return self._once(self._read_positions, number).get(path)

    def _read_vectors(self, group: int) -> dict[int, _native.Positions]:
        numbers = self._vector_groups[group]
        vectors = _native.read_vectors(self._fetcher, [_vector(self._files[it]) for it in numbers])
        return dict(zip(numbers, vectors, strict=True))

    def _read_positions(self, number: int) -> dict[str, _native.Positions]:
        file, names = self._files[number], _POSITION_DELETES.names
        with self._opener.open(file["path"], file["format"]) as rows:
            tables = [rows.read(at, names, size) for at, size in enumerate(rows.group_sizes())]
        batches = [
            pa.RecordBatch.from_arrays([batch[name] for name in names], schema=_POSITION_DELETES)
            for table in tables
            for batch in table.to_batches()
        ]
        return _native.positions_by_path(file["path"], batches)

    def _read_scope(self, scope: int) -> list[EqualityDeletes]:
        by_ids: dict[tuple[int, ...], EqualityDeletes] = {}
        for file in (self._files[number] for number in self._scopes[scope]):
            ids = tuple(sorted(set(file["equality_ids"] or ())))
            if ids not in by_ids:
                fields = [self._field(field_id, file) for field_id in ids]
                by_ids[ids] = EqualityDeletes(fields, _native.KeyMap())
            for keys in self._read_keys(file, by_ids[ids].fields):
                by_ids[ids].keys.insert_all(keys, file["sequence_number"])
        return list(by_ids.values())

    def _read_keys(
        self, file: DeleteFileRead, fields: list[NestedField]
    ) -> Iterator[pa.RecordBatch]:
        with self._opener.open(file["path"], file["format"]) as rows:
            layout, ids = self._layouts.of(rows.schema), {field.field_id for field in fields}
            if not ids or not ids <= layout.paths.keys():
                raise _corrupt(file, "the equality delete lacks the columns that it compares")
            for group, size in enumerate(rows.group_sizes()):
                for batch in rows.read(group, list(layout.names(ids)), size).to_batches():
                    yield key_batch(layout.columns(batch, {}), fields)

    def _field(self, field_id: int, file: DeleteFileRead) -> NestedField:
        """In its latest type. A column that was dropped still applies."""
        if (schema := newest_schema_with(self._metadata, field_id)) is not None:
            return schema.find_field(field_id)
        raise _corrupt(file, f"the equality delete compares field {field_id}, which no schema has")


def _vector(file: DeleteFileRead) -> VectorRef:
    if file["offset"] is None or file["size"] is None:
        raise _corrupt(file, "the deletion vector has no offset or size")
    return VectorRef(file["path"], file["offset"], file["size"], file["records"])


def _corrupt(file: DeleteFileRead, fault: str) -> Exception:
    return _native.CorruptManifestError(f"{file['path']!r}: {fault}")
