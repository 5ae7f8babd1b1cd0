"""PyIceberg writes, fastavro checks the bytes, and each of floeberg's interfaces reads them."""

import importlib.metadata
import math
from decimal import Decimal

import pyiceberg.manifest as stock
import pytest
from pyiceberg import types as t
from pyiceberg.io import load_file_io
from pyiceberg.partitioning import PartitionField, PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.transforms import BucketTransform

import floeberg
from support import files, rows
from support.tables import STOCK_IS_REFERENCE
from support.values import PARTITION_VALUES, identity_spec, new_entry


def write(tmp_path, spec, schema, entries):
    output = load_file_io().new_output(str(tmp_path / "m.avro"))
    with stock.write_manifest(2, spec, schema, output, 7001, "deflate") as writer:
        for entry in entries:
            writer.add_entry(entry)
    return (tmp_path / "m.avro").read_bytes()


def audit(data, entries):
    expected = rows.from_objects(entries)
    rows.same(rows.from_fastavro(data), expected)
    rows.assert_manifest_reads_as(data, expected)


@pytest.mark.parametrize("kind", PARTITION_VALUES, ids=str)
def test_identity_partition(kind, tmp_path):
    entries = [new_entry(partition=[value]) for value in [*PARTITION_VALUES[kind], None]]
    data = write(tmp_path, *identity_spec(kind), entries)
    audit(data, entries)
    *datums, null = (
        e.data_file.partition[0] for e in floeberg.manifest.read_manifest_entries(data).entries()
    )
    assert {(datum.name, datum.type) for datum in datums} == {("p", str(kind))}
    assert null is None


def test_two_fields_with_a_bucket(tmp_path):
    spec, schema = identity_spec(t.DecimalType(9, 2))
    schema = Schema(*schema.fields, t.NestedField(2, "id", t.UUIDType()))
    spec = PartitionSpec(*spec.fields, PartitionField(2, 1001, BucketTransform(16), "id_bucket"))
    entries = [new_entry(partition=[Decimal("-0.01"), 15]), new_entry(partition=[None, 0])]
    audit(write(tmp_path, spec, schema, entries), entries)


def test_delete_files_and_odd_statistics(tmp_path):
    entries = [
        new_entry(content=stock.DataFileContent.POSITION_DELETES, key_metadata=b"\0\xff"),
        new_entry(content=stock.DataFileContent.EQUALITY_DELETES, equality_ids=[1, 2**31 - 1]),
        new_entry(lower_bounds={1: b"\1\2\3", 999: b"\xff"}, upper_bounds={}),
    ]
    data = write(tmp_path, PartitionSpec(), identity_spec(t.LongType())[1], entries)
    audit(data, entries)
    if STOCK_IS_REFERENCE:
        assert '"element-id": 136, "items": "long"' in rows.avro_header(data)["avro.schema"]


@pytest.fixture
def core():
    if importlib.metadata.version("pyiceberg-core") != "0.11.0":
        pytest.skip("the drop-in follows pyiceberg-core 0.11.0")
    return importlib.import_module("pyiceberg_core").manifest


def getters(value, like):
    """All that pyiceberg-core's object `like` offers, read from `value`."""
    if isinstance(like, list):
        return [getters(*pair) for pair in zip(value, like, strict=True)]
    if hasattr(like, "value"):
        return value.value()
    if type(like).__name__.startswith("Py"):
        names = [name for name in dir(like) if name[0] != "_"]
        return {name: getters(getattr(value, name), getattr(like, name)) for name in names}
    return value


@pytest.mark.parametrize(
    ("kind", "value"),
    [(t.StringType(), "é"), (t.DateType(), -1), (t.DoubleType(), math.pi), (t.BinaryType(), b"\0")],
    ids=str,
)
def test_the_dropin_gives_pyiceberg_cores_answers(core, kind, value, tmp_path):
    entries = [
        new_entry(
            partition=[value], column_sizes={1: 5}, lower_bounds={1: b"abcd" * 2}, split_offsets=[4]
        ),
        new_entry(partition=[None], status=stock.ManifestEntryStatus.DELETED),
    ]
    if kind == t.DateType():
        entries[0].data_file.lower_bounds[1] = b"abcd"
    data = write(tmp_path, *identity_spec(kind), entries)
    theirs = core.read_manifest_entries(data).entries()
    mine = floeberg.manifest.read_manifest_entries(data).entries()
    rows.same(getters(mine, theirs), getters(theirs, theirs))


def test_the_dropin_gives_pyiceberg_cores_list(core):
    counts = {f["name"]: 1 for f in files.list_schema()["fields"] if f["name"].endswith("_count")}
    summary = {"contains_null": True, "lower_bound": b"a"}
    schema = files.list_schema(2)
    for field in schema["fields"]:
        if field["name"] in counts:
            field["type"] = field["type"][1]
    data = files.avro.container(schema, [files.listed(partitions=[summary], **counts)])
    theirs = core.read_manifest_list(data).entries()
    mine = floeberg.manifest.read_manifest_list(data).entries()
    rows.same(getters(mine, theirs), getters(theirs, theirs))


@pytest.mark.parametrize("version", [1, 2, 3])
def test_the_dropin_detects_the_version(version):
    manifest = floeberg.manifest.read_manifest_entries(files.manifest([], version))
    listed = floeberg.manifest.read_manifest_list(files.manifest_list([files.listed()], version))
    assert manifest.format_version == listed.format_version == version
    assert listed.entries()[0].partitions is None
