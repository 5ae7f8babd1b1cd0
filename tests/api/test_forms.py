"""Every form that writers give a schema and its values, alone and in seeded mixtures."""

import random

import pyarrow as pa
import pytest

import floeberg
from support import avro, files, rows
from support.files import field
from support.forms import (
    AN_ID,
    PARTITION_FORMS,
    UUID_FIXED,
    add_unknown_fields,
    disguise,
    random_manifest,
    write,
)


@pytest.mark.parametrize("seed", range(150))
def test_any_mixture_of_forms_reads(seed):
    rng = random.Random(seed)
    schema, stored, expected = random_manifest(rng)
    rows.assert_manifest_reads_as(write(schema, stored, rng), expected)


@pytest.mark.parametrize("seed", range(60))
def test_a_selection_equals_those_columns_of_a_full_read(seed):
    rng = random.Random(seed)
    data = write(*random_manifest(rng)[:2], rng)
    listing = files.listed(first_row_id=5)
    full = pa.table(floeberg.read_manifest(data, manifest=listing)).flatten()
    names = [name for name in full.column_names if rng.random() < 0.3] or ["status"]
    columns = [name.removeprefix("data_file.") for name in reversed(names)]
    chosen = pa.table(floeberg.read_manifest(data, manifest=listing, columns=columns))
    assert chosen.flatten().equals(full.select(names))


@pytest.mark.parametrize("seed", range(40))
def test_any_mixture_of_forms_reads_as_a_list(seed):
    rng = random.Random(seed)
    summaries = [
        {"contains_null": True, "contains_nan": False, "lower_bound": b"", "upper_bound": b"z"},
        {"contains_null": False},
    ]
    stored = [
        files.listed(n, partitions=rng.choice([None, [], summaries]), first_row_id=n or None)
        for n in range(rng.randrange(9))
    ]
    expected = rows.tidy(stored)
    schema = disguise(files.list_schema(), rng, keep_ids=rng.random() < 0.5)
    add_unknown_fields(schema, stored, rng)
    rows.assert_list_reads_as(write(schema, stored, rng), expected)


@pytest.mark.parametrize(("kind", "stored", "value", "arrow_type"), PARTITION_FORMS, ids=repr)
def test_partition_values_have_their_real_types(kind, stored, value, arrow_type):
    partition = [{**field(1000, "a_x2Eb", kind), "iceberg-field-name": "a.b"}]
    data = files.manifest([files.entry(partition={"a_x2Eb": stored})], partition=partition)
    read = pa.table(floeberg.read_manifest(data)).flatten().schema.field("data_file.partition")
    assert read.type == pa.struct([("a.b", arrow_type)])
    assert read.type[0].metadata[b"PARQUET:field_id"] == b"1000"
    rows.same(rows.from_arrow(floeberg.read_manifest(data))[0]["data_file"]["partition"], [value])


@pytest.mark.parametrize("second", ["uuid_fixed", UUID_FIXED], ids=["by name", "defined again"])
def test_a_named_type_used_twice(second):
    partition = [field(1000, "a", UUID_FIXED), field(1001, "b", second)]
    entry = files.entry(partition={"a": AN_ID.bytes, "b": AN_ID.bytes})
    [read] = rows.from_arrow(floeberg.read_manifest(files.manifest([entry], partition=partition)))
    assert read["data_file"]["partition"] == [AN_ID, AN_ID]


def test_ids_decide_over_names():
    schema = files.entry_schema()
    count, size = files.data_file_fields(schema)[4:6]
    count["field-id"], size["field-id"] = size["field-id"], count["field-id"]
    [read] = rows.from_arrow(floeberg.read_manifest(avro.container(schema, [files.entry()])))
    assert (read["data_file"]["record_count"], read["data_file"]["file_size_in_bytes"]) == (5e9, 10)


def test_a_manifest_may_lack_the_partition_field():
    schema = files.entry_schema(1)
    del files.data_file_fields(schema)[2]
    expected = rows.tidy([files.entry(partition={})])
    rows.assert_manifest_reads_as(avro.container(schema, [files.entry()]), expected)


def test_a_v1_list_with_old_names_and_no_ids():
    schema = files.list_schema(1)
    for each in schema["fields"]:
        each["name"] = each["name"].replace("_files_count", "_data_files_count")
        del each["field-id"]
    data = avro.container(schema, [files.listed(added_data_files_count=3)])
    rows.assert_list_reads_as(data, [files.listed(added_files_count=3, sequence_number=0)])


def test_an_unsigned_snapshot_id_reads_as_in_java():
    data = files.manifest(
        [files.entry(snapshot_id=avro.Raw(b"\2" + b"\x82" + b"\x80" * 8 + b"\2"))]
    )
    assert rows.from_fastavro(data)[0]["snapshot_id"] == 1
    rows.assert_manifest_reads_as(data, rows.from_fastavro(data))


def test_deflate_streams_may_have_a_tail():
    schema = files.entry_schema()
    stream = avro.CODECS["deflate"](avro.encode(schema, files.entry()))
    data = avro.header(schema, "deflate") + avro.block(1, stream + b"abc")
    rows.assert_manifest_reads_as(data, rows.tidy([files.entry()]))


@pytest.mark.parametrize("count", [1, 2])
def test_partition_values_of_the_unknown_type_keep_their_places(count):
    partition = [files.field(1000 + n, f"p{n}", "null", optional=False) for n in range(count)]
    entries = [files.entry(partition={f"p{n}": None for n in range(count)})] * 2
    data = files.manifest(entries, partition=partition)
    rows.assert_manifest_reads_as(data, rows.from_fastavro(data))
    assert len(rows.entry_objects(data, files.listed())[1].data_file.partition) == count
