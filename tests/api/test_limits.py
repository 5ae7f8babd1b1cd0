"""Hostile sizes are refused in a process that has little memory and little CPU time."""

import bz2
import json
import sys
import zlib

import cramjam
import pyarrow as pa
import pytest

import floeberg
from support import avro, files
from support.avro import Raw, long
from support.files import array, field, record
from support.process import run_python

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's resource limits")

SCHEMA = files.entry_schema()
MEGABYTE = bytes(1 << 20)

CAPPED_READ = """
    import resource, sys
    resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
    resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
    import floeberg
    try:
        print(len(floeberg.manifest.read_manifest_entries(sys.argv[1]).entries()), "entries")
    except floeberg.ManifestError as error:
        print(type(error).__name__, error)
"""


def with_unknown(kind, value, entries=1):
    schema = files.entry_schema()
    schema["fields"].append(field(9000, "unknown", kind, False))
    return avro.container(schema, [{**files.entry(), "unknown": value}] * entries)


def deflate_bomb():
    compressor = zlib.compressobj(wbits=-15)
    piece = compressor.compress(MEGABYTE) + compressor.flush(zlib.Z_FULL_FLUSH)
    return piece * 4096 + compressor.flush()


def one_block(codec, data):
    return avro.header(SCHEMA, codec) + avro.block(1, data)


def nested(levels):
    return '{"type":"array","items":' * levels + '"int"' + "}" * levels


def doubling_empty_records(levels):
    kind = record("e0")
    for n in range(levels):
        kind = record(f"e{n + 1}", {"name": "a", "type": kind}, {"name": "b", "type": f"e{n}"})
    return kind


def many_bombs():
    header, block = avro.parts(SCHEMA, [files.entry(key_metadata=MEGABYTE * 8)], codec="zstandard")
    return header + block * 200


def repeated_data_file(times):
    unknown = record("r", *[{"name": "u", "type": "int"}] * times)
    references = [{"name": "data_file", "type": "r"}] * times
    return avro.header(record("e", {"name": "data_file", "type": unknown}, *references))


LINK = record("link", {"name": "next", "type": ["null", "link"]})

PAST_A_LIMIT = {
    "deflate bomb": lambda: one_block("deflate", deflate_bomb()),
    "zstandard bomb": lambda: one_block("zstandard", bytes(cramjam.zstd.compress(MEGABYTE)) * 4096),
    "bzip2 bomb": lambda: one_block("bzip2", bz2.compress(MEGABYTE) * 4096),
    "bombs within the limit": many_bombs,
    "snappy length": lambda: one_block("snappy", b"\xff\xff\xff\xff\x0f" + bytes(9)),
    "empty items": lambda: with_unknown(array("null"), Raw(long(2**62) + b"\0")),
    "runs of empty items": lambda: with_unknown(array(record("e")), Raw(long(10**6) * 99 + b"\0")),
    "map count": lambda: files.manifest([files.entry(column_sizes=Raw(b"\2" + long(2**40)))]),
    "header": lambda: avro.header(SCHEMA, comment="x" * (65 << 20)),
    "schema size": lambda: avro.header({**SCHEMA, "doc": "x" * (5 << 20)}),
    "namespace": lambda: avro.header({**SCHEMA, "namespace": "x" * 2000}),
    "schema depth": lambda: avro.header(nested(40)),
    "JSON depth": lambda: avro.header(nested(100_000)),
    "recursive value": lambda: with_unknown(LINK, Raw(b"\2" * 10**6 + b"\0")),
    "partition fields": lambda: files.manifest(
        [], partition=[field(n, f"p{n}", "int") for n in range(1001)]
    ),
    "fixed size": lambda: files.manifest(
        [], partition=[field(1, "p", {"type": "fixed", "name": "f", "size": 2**40})]
    ),
}

FALSE_PROMISES = {
    "data_file": lambda: repeated_data_file(5000),
    "path length": lambda: files.manifest([files.entry(file_path=Raw(long(2**60)))]),
    "block size": lambda: avro.header(SCHEMA) + long(1) + long(2**60),
    "record count": lambda: avro.header(SCHEMA) + avro.block(2**60, b""),
    "map count": lambda: files.manifest([files.entry(lower_bounds=Raw(b"\2" + long(10**7)))]),
    "snappy length": lambda: one_block("snappy", b"\xff\xff\xff\xff\x01" + bytes(9)),
}

WITHIN_LIMITS = {
    "empty items": lambda: with_unknown(array("null"), Raw(long(10**7) + b"\0"), entries=5000),
    "doubling records": lambda: with_unknown(doubling_empty_records(28), Raw(b""), entries=5000),
    "depth": lambda: with_unknown(json.loads(nested(28)), [], entries=5000),
}


def capped_read(make, tmp_path):
    (tmp_path / "m.avro").write_bytes(make())
    return run_python(CAPPED_READ, tmp_path / "m.avro")


@pytest.mark.parametrize("case", PAST_A_LIMIT)
def test_past_a_limit(case, tmp_path):
    outcome = capped_read(PAST_A_LIMIT[case], tmp_path)
    assert outcome.startswith("ManifestLimitError") and "over the limit of" in outcome


@pytest.mark.parametrize("case", FALSE_PROMISES)
def test_a_stated_size_allocates_nothing(case, tmp_path):
    assert capped_read(FALSE_PROMISES[case], tmp_path).startswith("CorruptManifestError")


@pytest.mark.parametrize("case", WITHIN_LIMITS)
def test_values_of_no_bytes_take_no_time(case, tmp_path):
    assert capped_read(WITHIN_LIMITS[case], tmp_path) == "5000 entries"


def test_a_million_manifests_in_one_block():
    schema = files.list_schema()
    summaries = [{"contains_null": False, "lower_bound": bytes(8), "upper_bound": bytes(8)}] * 3
    row = avro.encode(schema, files.listed("s3://lake/" + "p" * 140, partitions=summaries))
    data = avro.header(schema, "zstandard") + avro.block(
        10**6, avro.CODECS["zstandard"](row * 10**6)
    )
    batches = pa.RecordBatchReader.from_stream(floeberg.read_manifest_list(data))
    assert sum(batch.num_rows for batch in batches) == 10**6
