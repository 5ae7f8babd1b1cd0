import contextlib
import itertools
import pickle
import random

import pyarrow as pa
import pytest
from pyiceberg.io import load_file_io

import floeberg
from floeberg import CorruptManifestError, UnsupportedManifestError
from support import avro, files, rows
from support.avro import Raw
from support.files import entry

SCHEMA = files.entry_schema()
RECORD = avro.encode(SCHEMA, entry())
READERS = [
    lambda data: pa.table(floeberg.read_manifest(data)),
    lambda data: rows.entry_objects(data, {}),
    lambda data: floeberg.manifest.read_manifest_entries(data).entries(),
]


def with_field(name, /, **changes):
    schema = files.entry_schema()
    fields = schema["fields"] + files.data_file_fields(schema)
    next(field for field in fields if field["name"] == name).update(changes)
    return schema


def nulled(name, kind):
    damaged = {**entry(**{name: None}), name: None}
    return avro.container(with_field(name, type=["null", kind]), [damaged])


CORRUPT = {
    "it is empty": b"",
    "not an Avro file": b"<html>Access denied</html>",
    "no avro.schema": b"Obj\x01\x00" + avro.MARKER,
    "schema is not valid": avro.header("{"),
    "type nowhere is not defined": avro.header(with_field("status", type="nowhere")),
    "neither a manifest nor": avro.header(files.record("other")),
    "it is a manifest list": files.manifest_list([files.listed()]),
    "missing.*file_path": avro.header(with_field("file_path", **{"field-id": 9000})),
    "twice.*file_path": avro.header(with_field("file_format", **{"field-id": 100})),
    "wrong type.*record_count": avro.header(with_field("record_count", type="string")),
    "sync marker is wrong": files.manifest([entry()])[:-1] + b"!",
    "1 bytes left over": avro.header(SCHEMA) + avro.block(1, RECORD + b"\0"),
    "truncated.*block 0": avro.header(SCHEMA) + avro.block(2**62, RECORD),
    "-1 is not valid as a length": avro.header(SCHEMA) + avro.block(-1, RECORD),
    "checksum is wrong": avro.header(SCHEMA, "snappy")
    + avro.block(1, avro.CODECS["snappy"](RECORD)[:-4] + bytes(4)),
    "status 7 is not valid": files.manifest([entry(status=7)]),
    "content 3 is not valid": files.manifest([entry(content=3)]),
    "not valid UTF-8.*file_path": files.manifest([entry(file_path=b"s3://\xff")]),
    "overlong.*record_count": files.manifest([entry(record_count=Raw(b"\x80" * 10 + b"\0"))]),
    "overlong.*snapshot_id": files.manifest([entry(snapshot_id=Raw(b"\xff" * 9 + b"\x04"))]),
    "overlong.*file_size": files.manifest([entry(file_size_in_bytes=Raw(b"\xff" * 9 + b"\x02"))]),
    "not valid as an int.*column_sizes": files.manifest([entry(column_sizes={2**31: 1})]),
    "no branch 2.*key_metadata": files.manifest([entry(key_metadata=Raw(b"\x04"))]),
    "is null.*status": nulled("status", "int"),
    "is null.*file_path": nulled("file_path", "string"),
    "is null.*record_count": nulled("record_count", "long"),
    "is null.*partition": nulled("partition", files.record("r102", *files.PARTITION)),
    "is null.*data_file": nulled("data_file", SCHEMA["fields"][-1]["type"]),
    **{
        f"(?#{codec})cannot be decompressed": avro.header(SCHEMA, codec)
        + avro.block(1, b"\x07" * 9)
        for codec in ("deflate", "snappy", "zstandard", "bzip2")
    },
}

UNSUPPORTED = {
    "it is encrypted": b"AGS1" + bytes(60),
    "it is a Parquet file": b"PAR1" + bytes(60) + b"PAR1",
    "codec lz4 is not supported": avro.header(SCHEMA, "lz4"),
    'format "CSV" is not supported': files.manifest([entry(file_format="CSV")]),
    "not of a primitive type": files.manifest(
        [], partition=[files.field(1, "p", files.array("int"))]
    ),
}


@pytest.mark.parametrize("cause", [*CORRUPT, *UNSUPPORTED])
def test_damage_is_refused_by_name(cause):
    error = CorruptManifestError if cause in CORRUPT else UnsupportedManifestError
    for read in READERS:
        with pytest.raises(error, match=cause):
            read((CORRUPT | UNSUPPORTED)[cause])


def test_a_manifest_is_no_list():
    with pytest.raises(CorruptManifestError, match="it is a manifest, not a manifest list"):
        floeberg.read_manifest_list(files.manifest([]))


def test_an_error_names_the_file_and_the_place(tmp_path):
    header, first, second = avro.parts(SCHEMA, [entry(), entry(content=9)], per_block=1)
    path = tmp_path / "m.avro"
    path.write_bytes(header + first + second)
    with pytest.raises(ValueError) as raised:
        floeberg.read_manifest(path)
    place = f"block 1 at byte {len(header + first)}, byte 4 of its data, field content"
    assert str(raised.value) == f"{path}: content 9 is not valid ({place})"
    assert type(pickle.loads(pickle.dumps(raised.value))) is CorruptManifestError


def test_names_from_a_file_cannot_drive_the_terminal():
    with pytest.raises(CorruptManifestError) as raised:
        floeberg.read_manifest(avro.header(with_field("status", type="\x1b[2J\n\0")))
    assert str(raised.value).isprintable()


@pytest.mark.parametrize("codec", avro.CODECS)
def test_a_cut_is_refused_unless_it_is_between_blocks(codec):
    parts = avro.parts(SCHEMA, [files.full_entry(n) for n in range(3)], codec, per_block=1)
    data, boundaries = b"".join(parts), list(itertools.accumulate(map(len, parts)))
    for length in range(1, len(data)):
        if length in boundaries:
            assert len(READERS[0](data[:length])) == boundaries.index(length)
        else:
            with pytest.raises(CorruptManifestError, match="it is truncated"):
                floeberg.read_manifest(data[:length])


def test_the_list_reveals_a_cut_between_blocks():
    *kept, last = avro.parts(SCHEMA, [entry(0), entry(1, status=2), entry(2)], per_block=1)
    cut, length = b"".join(kept), len(b"".join(kept) + last)
    listing = files.listed(manifest_length=length, added_files_count=2, deleted_files_count=1)
    with pytest.raises(CorruptManifestError, match=r"truncated.*2 entries.*3 entries"):
        floeberg.read_manifest(cut, manifest=listing)
    with pytest.raises(CorruptManifestError, match="truncated"):
        rows.entry_objects(cut, {**listing, "partitions": [{"contains_null": True}]})
    assert len(rows.entry_objects(cut, {**listing, "manifest_length": len(cut)})) == 2
    assert len(rows.entry_objects(cut, {**listing, "added_files_count": 1})) == 2


def test_random_damage_gives_valid_rows_or_a_manifest_error():
    rng = random.Random(1)
    data = files.manifest([files.full_entry(n) for n in range(4)], codec="null")
    start, readable = len(avro.header(SCHEMA)), 0
    for _ in range(3000):
        damaged = bytearray(data)
        damaged[rng.randrange(rng.choice([0, start]), len(data))] = rng.randrange(256)
        with contextlib.suppress(floeberg.ManifestError):
            READERS[0](damaged).validate(full=True)
            readable += 1
    assert 100 < readable < 2900


def test_a_missing_file_is_not_found(tmp_path):
    location = str(tmp_path / "gone.avro")
    with pytest.raises(FileNotFoundError):
        floeberg.read_manifest(location)
    with pytest.raises(FileNotFoundError):
        floeberg.pyiceberg.fetch_manifest_entry(
            rows.manifest_file(files.listed(location)), load_file_io()
        )
    with pytest.raises(FileNotFoundError):
        list(floeberg.pyiceberg.read_manifest_list(load_file_io().new_input(location)))
