"""Reads a local table by the spec's words, with fastavro and PyArrow, and none of floeberg."""

import functools
import json
import zlib
from pathlib import Path
from typing import NamedTuple

import fastavro
import pyarrow.parquet as pq
from pyroaring import BitMap64

ROW_ID, LAST_UPDATED = 2147483540, 2147483539
PATH_ID, POSITION_ID = 2147483546, 2147483545


class Entry(NamedTuple):
    file: dict
    spec_id: int
    sequence_number: int
    first_row_id: int | None


def local(location):
    return Path(location.removeprefix("file://"))


class PlainReader:
    """It decodes each file once, but looks every time whether the file is still there."""

    def __init__(self):
        self._records = functools.cache(_avro_records)
        self._rows = functools.cache(_parquet_rows)

    def entries(self, snapshot):
        """The live ones, with what they inherit."""
        for manifest in self._records(_existing(snapshot["manifest-list"])):
            next_row_id = manifest.get("first_row_id")
            for entry in self._records(_existing(manifest["manifest_path"])):
                if entry["status"] == 2:
                    continue
                file, number = entry["data_file"], entry.get("sequence_number")
                if number is None:
                    number = manifest.get("sequence_number", 0)
                    assert entry["status"] == 1 or not number, "an old entry has no sequence number"
                first_row_id = file.get("first_row_id")
                if first_row_id is None and next_row_id is not None:
                    first_row_id, next_row_id = next_row_id, next_row_id + file["record_count"]
                _existing(file["file_path"])
                yield Entry(file, manifest["partition_spec_id"], number, first_row_id)

    def rows(self, snapshot):
        """Each live row by field id, with its lineage, its file's `entry` and its `position`."""
        entries = list(self.entries(snapshot))
        deletes = [it for it in entries if it.file.get("content")]
        found = []
        for entry in (it for it in entries if not it.file.get("content")):
            own = [delete for delete in deletes if self.applies(delete, entry)]
            stored = self._rows(entry.file["file_path"])
            assert len(stored) == entry.file["record_count"]
            gone = self._positions(own, entry.file["file_path"])
            for position, row in enumerate(stored):
                if position not in gone and not any(self._has_key(it, row) for it in own):
                    found.append({**row, **_lineage(row, entry, position)})
                    found[-1] |= {"entry": entry, "position": position}
        return found

    @staticmethod
    def applies(delete, data):
        file = delete.file
        is_near = (delete.spec_id, file["partition"]) == (data.spec_id, data.file["partition"])
        if file["content"] == 2:
            is_global = not file["partition"]
            return data.sequence_number < delete.sequence_number and (is_near or is_global)
        lower, upper = (
            {it["key"]: it["value"].decode() for it in file[end] or () if it["key"] == PATH_ID}
            for end in ("lower_bounds", "upper_bounds")
        )
        path = data.file["file_path"]
        is_named = file.get("referenced_data_file") in (None, path)
        is_within = lower.get(PATH_ID, path) <= path <= upper.get(PATH_ID, path)
        return is_near and is_named and is_within and data.sequence_number <= delete.sequence_number

    def _positions(self, deletes, path):
        files = [it.file for it in deletes if it.file["content"] == 1]
        if vectors := [it for it in files if it["file_format"] == "PUFFIN"]:
            [vector] = vectors
            return _vector(vector)
        rows = (row for file in files for row in self._rows(file["file_path"]))
        return {row[POSITION_ID] for row in rows if row[PATH_ID] == path}

    def _has_key(self, delete, row):
        ids = delete.file["equality_ids"] if delete.file["content"] == 2 else None
        keys = self._rows(delete.file["file_path"]) if ids else ()
        return any(all(key.get(it) == row.get(it) for it in ids) for key in keys)


def metadata_at(location):
    return json.loads(local(location).read_text())


def _existing(location):
    assert local(location).exists(), f"{location} is gone"
    return location


def _avro_records(location):
    with local(location).open("rb") as file:
        return list(fastavro.reader(file))


def _parquet_rows(location):
    table = pq.ParquetFile(local(location)).read(use_threads=False)
    # A file without ids has the table's first columns.
    ids = [
        int((it.metadata or {}).get(b"PARQUET:field_id", n)) for n, it in enumerate(table.schema, 1)
    ]
    return [dict(zip(ids, row.values(), strict=True)) for row in table.to_pylist()]


def _vector(file):
    start, size = file["content_offset"], file["content_size_in_bytes"]
    blob = local(file["file_path"]).read_bytes()[start : start + size]
    assert zlib.crc32(blob[4:-4]) == int.from_bytes(blob[-4:], "big")
    positions = set(BitMap64.deserialize(blob[8:-4]))
    assert len(positions) == file["record_count"]
    return positions


def _lineage(row, entry, position):
    if entry.first_row_id is None:
        return {ROW_ID: None, LAST_UPDATED: None}
    inherited = {ROW_ID: entry.first_row_id + position, LAST_UPDATED: entry.sequence_number}
    return {field: value for field, value in inherited.items() if row.get(field) is None}
