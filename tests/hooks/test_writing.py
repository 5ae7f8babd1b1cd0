import copy
import gc
import io
import io as memory
import json
import math
import random
from array import array
from decimal import Decimal
from types import MappingProxyType

import fastavro
import pyarrow as pa
import pyiceberg.manifest as stock
import pytest
from pyiceberg import transforms as tr
from pyiceberg import types as t
from pyiceberg.io import load_file_io
from pyiceberg.io.pyarrow import PyArrowFile
from pyiceberg.partitioning import PartitionField, PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.utils.lazydict import LazyDict

import floeberg
from floeberg._bridge.types import value_type
from support import files, rows
from support.engines import with_duckdb, with_polars
from support.tables import STOCK_IS_REFERENCE, needs_reference, routed
from support.values import PARTITION_VALUES, identity_spec, new_entry

CODECS = {
    "null": "null",
    "gzip": "deflate",
    "snappy": "snappy",
    "zstd": "zstandard",
    "bzip2": "bzip2",
}
UNPARTITIONED = PartitionSpec(), identity_spec(t.LongType())[1]
STATISTICS = {
    "column_sizes": {1: 2**62, 2**31 - 1: 0},
    "nan_value_counts": {},
    "lower_bounds": {1: b"", 2: b"\xff" * 70},
    "key_metadata": b"\0",
    "split_offsets": [4, 2**40],
    "sort_order_id": 3,
}


@pytest.fixture
def write(tmp_path):
    """Write entries with floeberg or with stock, and return the ManifestFile and the bytes."""

    def write(
        entries, layout=UNPARTITIONED, version=2, codec="gzip", ours=True, method="add_entry"
    ):
        floeberg.install(write=ours)
        output = load_file_io().new_output(str(tmp_path / "m.avro"))
        with stock.write_manifest(version, *layout, output, 7001, codec) as writer:
            for entry in entries:
                getattr(writer, method)(entry)
        floeberg.uninstall()
        return writer.to_manifest_file(), (tmp_path / "m.avro").read_bytes()

    return write


def in_version(version, entries):
    expected = rows.from_objects(entries)
    for row in expected:
        row["data_file"].pop("spec_id", None)
        if version == 1:
            del row["sequence_number"], row["file_sequence_number"]
    return expected


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("kind", PARTITION_VALUES, ids=str)
def test_every_partition_type(write, kind, version):
    entries = [new_entry([value], **STATISTICS) for value in [*PARTITION_VALUES[kind], None]]
    manifest, data = write(entries, identity_spec(kind, required=True), version)
    rows.same(rows.from_fastavro(data), in_version(version, entries))
    rows.assert_manifest_reads_as(data, in_version(version, entries))
    if "_ns" not in str(kind) and kind != t.DoubleType():
        read = manifest.fetch_manifest_entry(load_file_io())
        rows.same(
            [list(e.data_file.partition) for e in read],
            [list(e.data_file.partition) for e in entries],
        )
    [summary] = manifest.partitions
    ordered = [value for value in PARTITION_VALUES[kind] if value == value]
    bounds = [
        floeberg._native.decode_bound(value_type(kind), it)
        for it in (summary.lower_bound, summary.upper_bound)
    ]
    assert bounds == [min(ordered), max(ordered)]
    assert (summary.contains_null, summary.contains_nan) == (
        True,
        math.nan in PARTITION_VALUES[kind],
    )


@pytest.mark.parametrize(
    ("value", "bound"),
    [("-1.28", b"\x80"), ("1.28", b"\0\x80"), ("0.00", b"\0"), ("-1.29", b"\xff\x7f")],
)
@needs_reference
def test_summary_bounds_are_minimal(write, value, bound):
    manifest, _ = write([new_entry([Decimal(value)])], identity_spec(t.DecimalType(38, 2)))
    assert manifest.partitions[0].lower_bound == bound


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("codec", CODECS)
def test_every_codec_in_blocks_of_about_64_kb(write, codec, version):
    entries = [new_entry(**STATISTICS) for _ in range(1500)]
    manifest, data = write(entries, version=version, codec=codec)
    assert rows.avro_header(data)["avro.codec"] == CODECS[codec]
    assert rows.from_fastavro(data) == in_version(version, entries)
    read = manifest.fetch_manifest_entry(load_file_io())
    assert [it["data_file"] for it in in_version(2, read)] == [
        it["data_file"] for it in in_version(2, entries)
    ]
    *full, _ = (
        len(block.bytes_.getvalue()) for block in fastavro.block_reader(memory.BytesIO(data))
    )
    assert len(full) >= 3 and all(64_000 <= size < 64_500 for size in full)


def test_the_conventions_that_other_engines_need(write):
    names = ["9 a.b", "größe😎", "c"]
    kinds = [t.UUIDType(), t.UUIDType(), t.DecimalType(9, 2)]
    schema = Schema(
        *(t.NestedField(n, f"c{n}", kind, True) for n, kind in enumerate(kinds, 1)), schema_id=4
    )
    fields = (
        PartitionField(n + 1, 1000 + n, tr.IdentityTransform(), name)
        for n, name in enumerate(names)
    )
    _, data = write([new_entry([None] * 3)], (PartitionSpec(*fields, spec_id=2), schema))
    header = rows.avro_header(data)
    assert (
        header["schema-id"],
        header["partition-spec-id"],
        header["format-version"],
        header["content"],
    ) == ("4", "2", "2", "data")
    assert [field["name"] for field in json.loads(header["partition-spec"])] == names
    assert Schema.model_validate_json(header["schema"]) == schema
    root = json.loads(header["avro.schema"])
    defined = files.avro.definitions(root)
    pairs = {f"k{key}_v{key + 1}" for key in (117, 119, 121, 138, 126, 129)}
    assert set(defined) == {"manifest_entry", "r2", "r102", "uuid_fixed", "decimal_9_2", *pairs}
    assert all("field-id" in field for kind in defined.values() for field in kind.get("fields", []))
    first, second, third = defined["r102"]["fields"]
    assert [(it["name"], it.get("iceberg-field-name")) for it in (first, second, third)] == [
        ("_9_x20a_x2Eb", names[0]),
        ("gr_xF6_xDFe_xD83D_xDE0E", names[1]),
        ("c", None),
    ]
    assert (second["type"], defined["decimal_9_2"]["size"]) == (["null", "uuid_fixed"], 4)
    [equality_ids] = (field for field in defined["r2"]["fields"] if field["field-id"] == 135)
    assert equality_ids["type"][1] == {"type": "array", "items": "int", "element-id": 136}


@pytest.mark.parametrize("method", ["add", "existing", "delete", "add_entry"])
def test_the_writer_counts_and_writes_as_before(write, method):
    entries = [
        new_entry([n % 3 or None], stock.ManifestEntryStatus(n % 3), **STATISTICS) for n in range(7)
    ]
    before = copy.deepcopy(entries)
    (theirs, their_data), (ours, our_data) = (
        write(entries, identity_spec(t.LongType()), ours=ours, method=method)
        for ours in (False, True)
    )
    assert rows.from_fastavro(our_data) == rows.from_fastavro(their_data)
    assert ours.manifest_length == len(our_data) and ours._data[2:] == theirs._data[2:]
    assert rows.from_objects(entries) == rows.from_objects(before)


def test_the_writer_validates_as_before(write):
    unnumbered = new_entry(status=stock.ManifestEntryStatus.EXISTING)
    unnumbered.sequence_number = None
    with pytest.raises(ValueError, match="Only entries with status ADDED"):
        write([new_entry(), unnumbered])
    with pytest.raises(ValueError, match="empty manifest"):
        write([])


@pytest.mark.skipif(not hasattr(stock.ManifestWriter, "tell"), reason="came in PyIceberg 0.12")
def test_tell_grows_with_each_entry_and_stays_near_the_final_size(tmp_path):
    floeberg.install(write=True)
    rng, output = random.Random(1), load_file_io().new_output(str(tmp_path / "m.avro"))
    with stock.write_manifest(2, *UNPARTITIONED, output, 7001, "gzip") as writer:
        told = [writer.tell()]
        told += [writer.add(new_entry(key_metadata=rng.randbytes(99))).tell() for _ in range(1000)]
    assert told == sorted(set(told))
    assert 0.9 * len(output) < told[-1] <= len(output)


def read_by_floeberg(**fields):
    data = files.manifest(
        [files.full_entry(snapshot_id=1, sequence_number=1, **fields)], partition=[]
    )
    return rows.entry_objects(data, files.listed())


def test_an_entry_that_floeberg_read_is_written_without_python_values(write):
    [entry] = read_by_floeberg()
    _, data = write([entry])
    assert not any(
        isinstance(it, dict | list | bytes) for it in gc.get_referents(entry.data_file._data)
    )
    assert rows.from_fastavro(data) == in_version(2, [entry])


def test_counts_in_stocks_own_mapping_and_in_any_other(write):
    [entry] = read_by_floeberg()
    expected = {1: 10, 2: 20, 7: 70}
    entry.data_file[6] = LazyDict([(1, 10, 7, 0, 2, 20), array("Q", [7, 70])])
    entry.data_file[7] = MappingProxyType(expected)
    [row] = fastavro.reader(io.BytesIO(write([entry])[1]))
    for name in ("column_sizes", "value_counts"):
        assert [(it["key"], it["value"]) for it in row["data_file"][name]] == [*expected.items()]


def test_changes_are_written_as_they_stand_when_the_entry_is_added(write):
    [entry] = read_by_floeberg()

    def changing():
        entry.data_file.lower_bounds[7] = b"new"
        entry.data_file.split_offsets.pop()
        yield entry
        del entry.data_file.lower_bounds[1]
        entry.data_file[1], entry.data_file[6] = "renamed", None
        yield entry

    first, second = (row["data_file"] for row in rows.from_fastavro(write(changing())[1]))
    assert (list(first["lower_bounds"]), first["split_offsets"]) == ([1, 2, 7], [4])
    assert (list(second["lower_bounds"]), second["file_path"]) == ([2, 7], "renamed")
    assert "column_sizes" in first and "column_sizes" not in second


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        (t.IntegerType(), 2**31),
        (t.LongType(), 2**63),
        (t.LongType(), 1.5),
        (t.FloatType(), 1e39),
        (t.StringType(), b"bytes"),
        (t.StringType(), "\ud800"),
        (t.BinaryType(), "text"),
        (t.FixedType(3), b"ab"),
        (t.UUIDType(), b"short"),
        (t.DecimalType(5, 2), Decimal("1000.00")),
        (t.DecimalType(5, 2), Decimal("0.001")),
        (t.DecimalType(5, 2), Decimal("NaN")),
        (t.BooleanType(), 2),
    ],
    ids=ascii,
)
def test_a_partition_value_that_does_not_fit(write, kind, value):
    with pytest.raises(ValueError, match=r"does not fit.*partition"):
        write([new_entry([None]), new_entry([value])], identity_spec(kind))


@pytest.mark.parametrize(
    "fields",
    [
        {"file_path": None},
        {"file_format": "CSV"},
        {"content": 3},
        {"sort_order_id": 2**31},
        {"equality_ids": [2**31]},
        {"split_offsets": [None]},
        {"column_sizes": {1: None}},
        {"value_counts": {2**31: 1}},
        {"lower_bounds": {1: "text"}},
        {"upper_bounds": {1: None}},
        {"partition": [1]},
    ],
    ids=str,
)
def test_a_field_that_does_not_fit(write, fields):
    with pytest.raises(ValueError, match=f"field {next(iter(fields))}"):
        write([new_entry(), new_entry(**fields)])


@pytest.mark.parametrize(
    ("version", "fields"),
    [
        (1, {"content": 1}),
        (1, {"equality_ids": [1]}),
        (2, {"first_row_id": 5}),
        (2, {"content_offset": 4}),
        (2, {"file_format": "PUFFIN"}),
        (2, {"referenced_data_file": "a"}),
    ],
    ids=str,
)
def test_what_a_version_cannot_express_is_refused(write, version, fields):
    with pytest.raises(
        ValueError, match=f"V{version} data manifest cannot hold.*{next(iter(fields))}"
    ):
        write([new_entry(), *read_by_floeberg(**fields)], version=version)


def test_v3_fields_of_a_hand_made_file_are_not_dropped(write):
    write([new_entry(_table_format_version=3)])
    with pytest.raises(ValueError, match=r"cannot hold.*content_offset"):
        write([new_entry(_table_format_version=3, content_offset=4)])


def test_a_refused_first_entry_is_the_error_that_is_raised(write):
    with pytest.raises(ValueError, match="cannot hold"):
        write(read_by_floeberg(content=1), version=1)


def test_a_delete_manifest_keeps_the_referenced_file(tmp_path):
    class DeleteWriter(stock.ManifestWriterV2):
        def content(self):
            return stock.ManifestContent.DELETES

    floeberg.install(write=True)
    with DeleteWriter(
        *UNPARTITIONED, load_file_io().new_output(str(tmp_path / "m")), 1, "gzip"
    ) as writer:
        writer.existing(*read_by_floeberg(content=1, referenced_data_file="a"))
    data = (tmp_path / "m").read_bytes()
    assert rows.from_fastavro(data)[0]["data_file"]["referenced_data_file"] == "a"
    assert rows.avro_header(data)["content"] == "deletes"


@pytest.mark.parametrize("version", [1, 2])
def test_lists_equal_stocks_and_leave_their_input_alone(write, tmp_path, version):
    manifest, _ = write([new_entry([1]), new_entry([None])], identity_spec(t.LongType()))
    before = copy.deepcopy(manifest._data)

    def write_list(manifests):
        output = load_file_io().new_output(str(tmp_path / "list.avro"))
        with stock.write_manifest_list(version, output, 7001, None, 9, "gzip") as writer:
            writer.add_manifests(manifests).add_manifests([])
        return (tmp_path / "list.avro").read_bytes()

    ours = routed(lambda: write_list([manifest]), write=True)
    assert manifest._data == before
    read = list(floeberg.pyiceberg.read_manifest_list(rows.MemoryFile(ours)))
    again, theirs = routed(lambda: write_list(read), write=True), write_list([manifest])
    assert rows.from_fastavro(ours) == rows.from_fastavro(again) == rows.from_fastavro(theirs)
    headers = [{**rows.avro_header(it), "avro.schema": None} for it in (ours, theirs)]
    assert headers[0] == headers[1]
    assert set(files.avro.definitions(json.loads(rows.avro_header(ours)["avro.schema"]))) == {
        "manifest_file",
        "r508",
    }


@pytest.mark.parametrize("failing", ["write", "close"])
@pytest.mark.parametrize("victim", ["-m0.avro", "snap-"])
def test_a_failed_write_leaves_the_table_as_it_was(catalog, monkeypatch, failing, victim):
    table = catalog.create_table("db.t", pa.schema({"x": pa.int64()}))
    table.append(pa.table({"x": [1]}))

    def fail(*_):
        raise OSError("the disk is full")

    def create(self, overwrite=False, create=PyArrowFile.create):
        broken = type("Broken", (), {"write": len, "close": lambda _: None, failing: fail})
        return broken() if victim in self.location else create(self, overwrite)

    monkeypatch.setattr(PyArrowFile, "create", create)
    with pytest.raises(OSError, match="the disk is full"):
        routed(lambda: table.append(pa.table({"x": [2]})), write=True)
    assert catalog.load_table("db.t").scan().to_arrow()["x"].to_pylist() == [1]


def test_reading_alone_does_not_change_what_is_written(write):
    _, data = write([new_entry(), new_entry()], ours=False)
    assert len(list(fastavro.block_reader(memory.BytesIO(data)))) == 2


def commit_at_random(catalog, name, seed):
    rng = random.Random(seed)
    properties = {
        "format-version": str(1 + seed % 2),
        "write.avro.compression-codec": ["gzip", "snappy", "null"][seed % 3],
        "commit.manifest-merge.enabled": "true",
        "commit.manifest.min-count-to-merge": "3",
    }
    schema = pa.schema(
        [pa.field("id", pa.int64(), False), ("kind", pa.string()), ("price", pa.decimal128(9, 2))]
    )
    table = catalog.create_table(name, schema, properties=properties)
    changes = [
        ("kind", tr.IdentityTransform()),
        ("id", tr.BucketTransform(2)),
        ("price", tr.IdentityTransform()),
    ]

    def new_rows(ids):
        values = [(id, rng.choice(["a", "b", None]), Decimal(rng.randrange(-1, 2))) for id in ids]
        return pa.table(list(zip(*values, strict=True)), schema)

    actions = ["append", "append", "delete", "overwrite", "upsert", "evolve"] * 2
    for step, action in enumerate(["append", *rng.sample(actions, len(actions))]):
        fresh = range(step * 5, step * 5 + 5)
        if action == "append":
            table.append(new_rows(fresh))
        elif action == "delete":
            table.delete(f"id < {rng.randrange(step * 3)} and price >= 0")
        elif action == "overwrite":
            table.overwrite(new_rows(fresh), f"id = {rng.randrange(step * 5)}")
        elif action == "upsert":
            table.upsert(new_rows([rng.randrange(step * 5), fresh[0]]), ["id"])
        else:
            with table.update_spec() as spec:
                spec.add_field(*changes.pop(rng.randrange(len(changes))))
    return table


def without_names(table):
    """The live and deleted entries, less their files' names and sizes."""
    snapshots = [snapshot.snapshot_id for snapshot in table.snapshots()]
    entries = table.inspect.entries().to_pylist()
    for entry in entries:
        entry["snapshot_id"] = snapshots.index(entry["snapshot_id"])
        # Older versions may name the snapshot that added a deleted file, against the spec.
        if entry["status"] == 2 and not STOCK_IS_REFERENCE:
            del entry["snapshot_id"]
        for name in ("file_path", "file_size_in_bytes", "column_sizes"):
            del entry["data_file"][name]
        del entry["readable_metrics"]
    return sorted(map(repr, entries))


def sorted_rows(arrow):
    return sorted(arrow.to_pylist(), key=repr)


@pytest.mark.filterwarnings("ignore:Delete operation did not match")
@pytest.mark.parametrize("seed", range(6))
def test_the_same_commits_give_the_same_table(catalog, seed):
    theirs = commit_at_random(catalog, "db.stock", seed)
    expected = sorted_rows(theirs.scan().to_arrow())
    for name, write in [("db.read", False), ("db.written", True)]:
        ours = routed(lambda name=name: commit_at_random(catalog, name, seed), write)
        assert (
            sorted_rows(routed(ours.scan().to_arrow))
            == sorted_rows(ours.scan().to_arrow())
            == expected
        )
        assert without_names(ours) == without_names(theirs)


@pytest.mark.filterwarnings("ignore:Delete operation did not match")
@pytest.mark.parametrize("seed", range(4))
def test_polars_and_duckdb_scan_what_floeberg_committed(catalog, seed):
    table = routed(lambda: commit_at_random(catalog, "db.t", seed), write=True)
    expected = sorted_rows(table.scan().to_arrow())
    assert sorted_rows(with_polars(table)) == sorted_rows(with_duckdb(table)) == expected
