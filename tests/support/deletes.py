"""Writes delete files of each kind, as streaming writers do."""

import itertools
import json
import uuid
import zlib
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyiceberg.manifest import DataFile, DataFileContent
from pyiceberg.typedef import Record
from pyroaring import BitMap64

PATH_ID, POSITION_ID = 2147483546, 2147483545
NOWHERE = Record()


def _new_path(table, ending):
    path = Path(table.location().removeprefix("file://"), "data", f"{uuid.uuid4()}.{ending}")
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _described(path, content, records, partition, **fields):
    return DataFile.from_args(
        3,
        content=content,
        file_path=str(path),
        file_format=path.suffix[1:].upper(),
        partition=partition,
        record_count=records,
        file_size_in_bytes=path.stat().st_size,
        **fields,
    )


def equality_delete(table, keys, field_ids, partition=NOWHERE):
    pq.write_table(keys, path := _new_path(table, "parquet"), compression="zstd")
    content = DataFileContent.EQUALITY_DELETES
    numbers = {
        field_id: pc.min_max(keys[name]).as_py()
        for field_id in field_ids
        if (name := table.schema().find_column_name(field_id)) in keys.column_names
        and keys[name].type == pa.int64()
        and not keys[name].null_count
    }
    lower, upper = (
        {id: it[end].to_bytes(8, "little", signed=True) for id, it in numbers.items()}
        for end in ("min", "max")
    )
    return _described(
        path,
        content,
        len(keys),
        partition,
        equality_ids=list(field_ids),
        null_value_counts=dict.fromkeys(numbers, 0),
        lower_bounds=lower,
        upper_bounds=upper,
    )


def position_delete(table, positions, partition=NOWHERE):
    """`positions` has a list for each data file's path."""
    schema = pa.schema(
        pa.field(name, kind, False, {"PARQUET:field_id": str(id)})
        for name, kind, id in [
            ("file_path", pa.string(), PATH_ID),
            ("pos", pa.int64(), POSITION_ID),
        ]
    )
    pairs = sorted((path, at) for path, own in positions.items() for at in own)
    rows = pa.table(list(zip(*pairs, strict=True)), schema)
    pq.write_table(
        rows, path := _new_path(table, "parquet"), compression="zstd", store_schema=False
    )
    lower, upper = ({PATH_ID: end(positions).encode()} for end in (min, max))
    content = DataFileContent.POSITION_DELETES
    return _described(path, content, len(rows), partition, lower_bounds=lower, upper_bounds=upper)


def vectors(table, positions, partition=NOWHERE, is_puffin=False):
    """In one file. Delta's converters write it without Puffin's magic and footer."""
    blobs, path = {}, _new_path(table, "puffin")
    for data_path, own in positions.items():
        body = bytes.fromhex("d1d33964") + BitMap64(own).serialize()
        blobs[data_path] = len(body).to_bytes(4, "big") + body + zlib.crc32(body).to_bytes(4, "big")
    start = b"PFA1" if is_puffin else b"\x01"
    offsets = dict(
        zip(blobs, itertools.accumulate(map(len, blobs.values()), initial=len(start)), strict=False)
    )
    listed = [
        {
            "type": "deletion-vector-v1",
            "fields": [POSITION_ID],
            "snapshot-id": -1,
            "sequence-number": -1,
        }
        | {"offset": offsets[it], "length": len(blobs[it])}
        | {"properties": {"referenced-data-file": it, "cardinality": str(len(positions[it]))}}
        for it in blobs
    ]
    footer = json.dumps({"blobs": listed}).encode()
    end = start + footer + len(footer).to_bytes(8, "little") + start if is_puffin else b""
    path.write_bytes(start + b"".join(blobs.values()) + end)
    files = []
    for data_path, blob in blobs.items():
        place = {
            "referenced_data_file": data_path,
            "content_offset": offsets[data_path],
            "content_size_in_bytes": len(blob),
        }
        files.append(
            _described(
                path,
                DataFileContent.POSITION_DELETES,
                len(positions[data_path]),
                partition,
                **place,
            )
        )
    return files


def commit(table, *files):
    """floeberg must be installed: its producers put each file into a manifest of its content."""
    with table.transaction() as transaction, transaction.update_snapshot().fast_append() as append:
        for file in files:
            append.append_data_file(file)
