"""What an earlier release wrote opens whole."""

import fastavro
import pyarrow as pa
import pytest

import floeberg
from support.shared import cases


def stored(path):
    with path.open("rb") as file:
        return list(fastavro.reader(file))


@pytest.mark.parametrize("path", cases("released/*-manifest.avro"))
def test_a_manifest(path):
    def essence(entry):
        file = entry["data_file"]
        return entry["status"], file["file_path"], file["record_count"], file["split_offsets"]

    ours = pa.table(floeberg.read_manifest(path, discard_deleted=False)).to_pylist()
    assert ours and list(map(essence, ours)) == list(map(essence, stored(path)))


@pytest.mark.parametrize("path", cases("released/*-list.avro"))
def test_a_list(path):
    ours = pa.table(floeberg.read_manifest_list(path)).to_pylist()
    assert ours and all(
        it.items() <= row.items() for it, row in zip(stored(path), ours, strict=True)
    )
