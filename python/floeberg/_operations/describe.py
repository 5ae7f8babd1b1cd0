"""Makes the entries of Parquet files that others wrote. `src/data/describe.rs` does the work."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.io import InputFile
from pyiceberg.table.metadata import TableMetadata

from floeberg import _native
from floeberg._bridge.fields import field_of, mapped_fields
from floeberg._bridge.fitting import check_file_fits
from floeberg._bridge.writer_settings import metrics_modes, target_spec
from floeberg._commit import version3
from floeberg._storage.concurrency import in_order
from floeberg._storage.store import Store

_FILES_PER_ROUND = 500
# Enough for most footers.
_END_BYTES = 64 << 10


def describe_files(metadata: TableMetadata, store: Store, paths: Sequence[str]) -> _native.NewFiles:
    def check(end: bytes) -> None:
        check_file_fits(metadata, pq.read_metadata(pa.BufferReader(end)).schema.to_arrow_schema())

    schema = metadata.schema()
    version3.check_types(schema)
    # The mapping that readers will use, so that each column's statistics go to its field.
    mapping = mapped_fields(metadata.name_mapping() or schema.name_mapping)
    fields = list(map(field_of, schema.fields))
    describer = _native.Describer(fields, mapping, target_spec(metadata), metrics_modes(metadata))
    for start in range(0, len(paths), _FILES_PER_ROUND):
        locations = paths[start : start + _FILES_PER_ROUND]
        describer.add(list(zip(locations, _ends(store, locations), strict=True)), check)
    return describer.files()


def _ends(store: Store, locations: Sequence[str]) -> Iterator[str | tuple[bytes, int]]:
    """Each file's local path, or else its size after its last bytes."""
    paths = list(map(store.local_path, locations))
    remote = (store.io.new_input(it) for it, path in zip(locations, paths, strict=True) if not path)
    fetched = in_order(_fetch_end, remote)
    return (path or next(fetched) for path in paths)


def _fetch_end(file: InputFile) -> tuple[bytes, int]:
    with file.open() as stream:
        stream.seek(0, os.SEEK_END)
        size = stream.tell()
        stream.seek(max(size - _END_BYTES, 0))
        end = stream.read()
        needed = int.from_bytes(end[-8:-4], "little") + 8
        if end.endswith(b"PAR1") and needed > len(end):
            stream.seek(max(size - needed, 0))
            end = stream.read()
        return end, size
