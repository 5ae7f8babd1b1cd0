import datetime as dt
import math
import struct
from decimal import Decimal
from functools import partial
from operator import methodcaller
from pathlib import Path
from uuid import UUID

import duckdb
import pyarrow as pa
import pyiceberg
import pytest
from pyiceberg import transforms as tr
from pyiceberg import types as t
from pyiceberg.partitioning import PartitionField, PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.table.statistics import StatisticsFile

import floeberg
from support import avro, files
from support.shared import cases
from support.tables import (
    STOCK_IS_REFERENCE,
    TableBuilder,
    both,
    corpus_table,
    needs_reference,
    routed,
)

ORDERED = [
    "entries",
    "files",
    "data_files",
    "delete_files",
    "partitions",
    "manifests",
    "all_manifests",
]
UNORDERED = ["all_files", "all_data_files", "all_delete_files"]


def assert_equal(stock, ours, ordered=True):
    # PyArrow 18 drops the metadata of a map's fields when it imports a schema, as it does ours.
    assert ours.schema.equals(pa.schema(stock.schema), check_metadata=True)
    ours.validate(full=True)
    rows = [[repr(row) for row in table.to_pylist()] for table in (stock, ours)]
    assert rows[0] == rows[1] if ordered else sorted(rows[0]) == sorted(rows[1])


@pytest.fixture
def evolved(catalog):
    """Appends, a delete and an overwrite, while the schema and the spec change."""
    columns = {
        "id": (t.IntegerType(), 1),
        "name": (t.StringType(), "größe"),
        "price": (t.DecimalType(9, 2), Decimal("-1.28")),
        "ratio": (t.FloatType(), 0.1),
        "at": (t.TimestamptzType(), dt.datetime(2024, 2, 29, tzinfo=dt.timezone.utc)),
        "day": (t.DateType(), dt.date(1969, 12, 31)),
        "time": (t.TimeType(), dt.time(12)),
        "flag": (t.BooleanType(), True),
        "code": (t.FixedType(2), b"ab"),
        "blob": (t.BinaryType(), b"" if STOCK_IS_REFERENCE else b"a"),
        "tags": (t.ListType(90, t.StringType(), element_required=False), ["a"]),
        "point": (t.StructType(t.NestedField(91, "x", t.LongType())), {"x": 1}),
    }
    schema = Schema(
        *(t.NestedField(n, name, it[0]) for n, (name, it) in enumerate(columns.items(), 1))
    )
    table = catalog.create_table("db.t", schema)

    def rows(*ids):
        values = {name: value for name, (_, value) in columns.items()}
        full = [{**values, "id": id, "name": None if id % 3 else "é"} for id in ids]
        return pa.Table.from_pylist(full, table.schema().as_arrow())

    table.append(rows(1, 2))
    with table.update_spec() as spec:
        spec.add_identity("name").add_field("at", tr.DayTransform()).add_identity("price")
    table.append(rows(3, 4, 5))
    with table.update_schema() as update:
        if STOCK_IS_REFERENCE:
            update.update_column("id", t.LongType()).update_column("ratio", t.DoubleType())
        update.add_column("later", t.StringType())
    with table.update_spec() as spec:
        spec.remove_field("price").add_field("id", tr.TruncateTransform(2))
    table.append(rows(6, 7, 2**40 if STOCK_IS_REFERENCE else 9))
    table.delete("id = 3")
    table.overwrite(rows(8), "id = 1")
    return table


def test_every_table_equals_stocks(evolved):
    for name in ORDERED + UNORDERED:
        assert_equal(*both(getattr(evolved.inspect, name)), ordered=name in ORDERED)
    for snapshot in evolved.snapshots():
        for name in ("entries", "files", "partitions"):
            call = methodcaller(name, snapshot.snapshot_id)
            assert_equal(*both(partial(call, evolved.inspect)))


@pytest.mark.skipif(pyiceberg.__version__.startswith("0.10"), reason="came in PyIceberg 0.11")
@pytest.mark.parametrize("row_filter", ["NAME is null", "id > 5", "id < 0"])
def test_partitions_with_a_filter(evolved, row_filter):
    assert_equal(
        *both(lambda: evolved.inspect.partitions(row_filter=row_filter, case_sensitive=False))
    )


def test_without_snapshots(catalog):
    table = catalog.create_table("db.t", pa.schema({"x": pa.int64()}))
    for name in ("files", "all_files", "manifests", "all_manifests"):
        assert_equal(*both(getattr(table.inspect, name)))
    for call in (
        table.inspect.entries,
        table.inspect.partitions,
        lambda: floeberg.files(table, snapshot_id=5),
    ):
        with pytest.raises(ValueError, match="snapshot"):
            routed(call)
    assert len(pa.table(floeberg.files(table))) == 0


@needs_reference
@pytest.mark.parametrize("path", cases("corpus/**/*.metadata.json"))
def test_corpus_tables_equal_stocks(path):
    compared = 0
    for name in ORDERED + UNORDERED:
        try:
            table = corpus_table(path)
            stock = getattr(table.inspect, name)()
            stock.to_pylist()
        except Exception:
            continue
        assert_equal(stock, routed(getattr(table.inspect, name)), ordered=name in ORDERED)
        compared += 1
    if not compared:
        pytest.skip("stock cannot inspect it")


def identity(name="x", spec_id=0):
    return PartitionSpec(PartitionField(1, 1000, tr.IdentityTransform(), name), spec_id=spec_id)


def column(table, name, method="files"):
    return routed(getattr(table.inspect, method))[name].to_pylist()


def test_entries_without_column_sizes():
    builder = TableBuilder({"x": t.LongType()})
    [data_file] = column(builder.add(builder.file()).build(), "data_file", "entries")
    assert (data_file["column_sizes"], data_file["value_counts"]) == (None, [])


def test_uuid_partitions():
    builder = TableBuilder({"x": t.UUIDType()}, identity())
    table = builder.add(builder.file([UUID(int=5).bytes], lower_bounds={1: bytes(16)})).build()
    assert column(table, "readable_metrics")[0]["x"]["lower_bound"] == UUID(int=0)
    for method in ("files", "partitions"):
        assert column(table, "partition", method) == [{"x": UUID(int=5)}]


def test_a_renamed_partition_field_keeps_its_values():
    builder = TableBuilder({"x": t.LongType()}, identity("old"), identity("new", 1))
    table = builder.add(builder.file([1])).add(builder.file([1]), spec=1).build()
    assert column(table, "partition") == [{"new": 1}] * 2
    assert column(table, "file_count", "partitions") == [2]


def test_a_dropped_source_column(evolved):
    with evolved.update_schema() as update:
        update.delete_column("price")
    assert Decimal("-1.28") in [partition["price"] for partition in column(evolved, "partition")]
    summaries = [
        it for row in column(evolved, "partition_summaries", "all_manifests") for it in row
    ]
    assert "-1.28" in [summary["lower_bound"] for summary in summaries]


def test_partitions_join_nans_and_count_empty_files_and_deletes():
    builder = TableBuilder({"x": t.DoubleType()}, identity())
    builder.add(
        builder.file([math.nan]), builder.file([1.0], record_count=0), builder.file([math.nan])
    )
    table = builder.add(
        builder.file([1.0], content=1), builder.file([1.0], content=2, record_count=3)
    ).build()
    result = routed(table.inspect.partitions).to_pydict()
    assert (result["file_count"], result["record_count"]) == ([2, 1], [20, 0])
    assert result["position_delete_record_count"] == [0, 10]
    assert result["equality_delete_record_count"] == [0, 3]
    assert column(table, "content", "delete_files") == [1, 2]
    assert column(table, "content", "all_data_files") == [0, 0, 0]


def test_partitions_of_a_table_with_an_unsigned_snapshot_id():
    builder = TableBuilder({"x": t.LongType()})
    builder.add(builder.file()).snapshot().snapshots[0]["snapshot-id"] = 2**63 + 1
    assert column(builder.build(), "file_count", "partitions") == [1]


def test_an_empty_string_is_a_summarys_bound():
    builder = TableBuilder({"x": t.StringType()}, identity())
    summary = {"contains_null": False, "lower_bound": b"", "upper_bound": b"a"}
    table = builder.add(builder.file([""]), partitions=[summary]).build()
    [[shown]] = column(table, "partition_summaries", "manifests")
    assert (shown["lower_bound"], shown["upper_bound"]) == ("", "a")


def test_readable_metrics_of_promoted_and_undecodable_bounds():
    builder = TableBuilder(
        {"at": t.TimestampType(), "n": t.LongType(), "s": t.StringType(), "d": t.DecimalType(3, 1)}
    )
    bounds = {1: struct.pack("<i", 1), 2: b"\1\2\3", 3: b"\xe2", 4: b"\x7f\xff", 99: b"?"}
    table = builder.add(builder.file(lower_bounds=bounds)).build()
    [metrics] = column(table, "readable_metrics")
    assert [it["lower_bound"] for it in metrics.values()] == [
        dt.datetime(1970, 1, 2),
        None,
        None,
        None,
    ]
    assert column(table, "lower_bounds") == [list(bounds.items())]


def test_the_files_stream(evolved):
    first = evolved.snapshots()[0].snapshot_id
    for snapshot_id in (None, first):
        streamed = pa.table(floeberg.files(evolved, snapshot_id=snapshot_id))
        stock = evolved.inspect.files(snapshot_id)
        assert_equal(stock, streamed.select(stock.column_names))
    chosen = floeberg.files(evolved, columns=["record_count", "content"])
    assert pa.schema(chosen).names == ["record_count", "content"]
    assert duckdb.sql("select sum(record_count) from chosen").fetchall() == [
        (evolved.scan().count(),)
    ]
    with pytest.raises(ValueError, match='no column "status"'):
        floeberg.files(evolved, columns=["status"])


def test_the_files_stream_has_the_v3_fields():
    builder = TableBuilder({"x": t.LongType()})
    builder.add(builder.file(), first_row_id=7)
    builder.add(
        builder.file(
            content=1, referenced_data_file="f0", content_offset=4, content_size_in_bytes=9
        )
    )
    stream = floeberg.files(builder.build())  # noqa: F841
    columns = "first_row_id, referenced_data_file, content_offset, content_size_in_bytes"
    query = f"select {columns} from stream"
    assert duckdb.sql(query).fetchall() == [(7, None, None, None), (None, "f0", 4, 9)]


@pytest.mark.parametrize("method", ["entries", "files", "all_files", "partitions"])
def test_an_error_in_a_later_manifest_keeps_its_type(method):
    builder = TableBuilder({"x": t.LongType()})
    table = builder.add(builder.file()).add_bytes(b"PAR1").build()
    with pytest.raises(floeberg.UnsupportedManifestError, match="Parquet"):
        routed(getattr(table.inspect, method))
    del table.io.files["memory://m1.avro"]
    with pytest.raises(FileNotFoundError):
        routed(getattr(table.inspect, method))


def reachable(table):
    rows = pa.table(floeberg.reachable_files(table)).to_pylist()
    kinds = {row["path"]: row["kind"] for row in rows}
    assert len(kinds) == len(rows)
    return kinds


def test_reachable_files_are_all_that_the_table_has_written(evolved):
    root = Path(evolved.location().removeprefix("file://"))
    for name in ("stats.puffin", "version-hint.text"):
        (root / "metadata" / name).write_text("")
    statistics = StatisticsFile(
        snapshot_id=evolved.current_snapshot().snapshot_id,
        statistics_path=f"file://{root}/metadata/stats.puffin",
        file_size_in_bytes=0,
        file_footer_size_in_bytes=0,
        blob_metadata=[],
    )
    evolved.update_statistics().set_statistics(statistics).commit()
    kinds = {
        ".json": "metadata",
        ".text": "metadata",
        ".puffin": "statistics",
        ".parquet": "data",
        ".avro": "manifest",
    }
    on_disk = {
        f"file://{path}": "manifest_list" if path.name.startswith("snap-") else kinds[path.suffix]
        for path in root.rglob("*")
        if path.is_file()
    }
    found = reachable(evolved)
    assert found.items() <= on_disk.items()
    # PyIceberg itself leaves a few manifests behind, which no list names.
    listed = {it.manifest_path for s in evolved.snapshots() for it in s.manifests(evolved.io)}
    assert all(
        on_disk[path] == "manifest" and path not in listed for path in on_disk.keys() - found.keys()
    )


def two_snapshots():
    builder = TableBuilder({"x": t.LongType()})
    builder.add(builder.file(name="a"), {**builder.file(name="gone"), "status": 2}).snapshot()
    return builder.add(builder.file(name="a")).add(builder.file(name="d", content=1))


def test_reachable_files_reads_each_manifest_once_and_skips_deleted_entries():
    table = two_snapshots().build()
    found = reachable(table)
    assert {path: kind for path, kind in found.items() if "://" not in path} == {
        "a": "data",
        "d": "delete",
    }
    assert set(table.io.opened.values()) == {1}


@pytest.mark.parametrize("victim", ["memory://m2.avro", "memory://list7001.avro"])
@pytest.mark.parametrize("damage", ["missing", "cut"])
def test_an_unreadable_file_is_never_a_shorter_list(victim, damage):
    table = two_snapshots().build()
    data = table.io.files.pop(victim)
    if damage == "cut":
        table.io.files[victim] = data[:-1]
    with pytest.raises((OSError, ValueError), match=victim):
        reachable(table)


@pytest.mark.parametrize("blocks_left", [0, 1])
def test_a_list_cut_between_blocks_is_noticed(blocks_left):
    totals = {"operation": "append", "total-data-files": "1", "total-delete-files": "1"}
    builder = two_snapshots()
    builder.snapshots[0]["summary"] = totals
    listed = [{**row, "added_files_count": 1, "existing_files_count": 0} for row in builder.listed]
    parts = avro.parts(files.list_schema(), listed, per_block=1)
    table = builder.build()
    table.io.files["memory://list7001.avro"] = b"".join(parts[:3])
    assert "a" in reachable(table)
    table.io.files["memory://list7001.avro"] = b"".join(parts[: 1 + blocks_left])
    with pytest.raises(floeberg.CorruptManifestError, match="truncated"):
        reachable(table)


def test_totals_that_are_known_to_be_wrong():
    builder = two_snapshots()
    builder.snapshots[0]["summary"] = {"operation": "append", "total-data-files": "99"}
    table = builder.build()
    with pytest.raises(floeberg.CorruptManifestError, match="check_totals=False"):
        reachable(table)
    paths = pa.table(floeberg.reachable_files(table, check_totals=False))["path"].to_pylist()
    assert sorted(paths) == sorted(reachable(two_snapshots().build()))


@pytest.mark.parametrize("path", cases("corpus/**/*.metadata.json"))
def test_reachable_files_of_corpus_tables(path):
    try:
        table = corpus_table(path)
        manifests = [it for snapshot in table.snapshots() for it in snapshot.manifests(table.io)]
        entries = [entry for it in set(manifests) for entry in it.fetch_manifest_entry(table.io)]
    except Exception:
        pytest.skip("stock cannot read it")
    found = {path for path, kind in reachable(table).items() if kind in ("data", "delete")}
    assert found == {entry.data_file.file_path for entry in entries}


@pytest.mark.parametrize(
    ("kind", "transform"),
    [
        (t.DecimalType(9, 2), tr.BucketTransform(9)),
        (t.LongType(), tr.BucketTransform(9)),
        (t.TimestampType(), tr.HourTransform()),
    ],
    ids=str,
)
def test_a_field_that_v1_made_void_keeps_its_values(kind, transform):
    specs = (
        PartitionSpec(PartitionField(1, 1000, it, "p"), spec_id=n)
        for n, it in enumerate([transform, tr.VoidTransform()])
    )
    builder = TableBuilder({"x": kind}, *specs)
    table = builder.add(builder.file([7])).add(builder.file([None]), spec=1).build()
    planned = pa.table(floeberg.plan(table.scan()))["partition"].to_pylist()
    assert column(table, "partition") == planned == [{"p": 7}, {"p": None}]


def test_a_partition_name_that_is_used_again():
    again = PartitionSpec(PartitionField(1, 1001, tr.BucketTransform(4), "x"), spec_id=1)
    builder = TableBuilder({"x": t.LongType()}, identity(), again)
    table = builder.add(builder.file([10])).build()
    for stream in (floeberg.plan(table.scan()), floeberg.files(table)):
        assert pa.table(stream)["partition"].to_pylist() == [{"x_1000": 10, "x": None}]


def test_v1_specs_that_use_one_field_id_for_different_columns():
    specs = [
        PartitionSpec(PartitionField(n + 1, 1000, tr.IdentityTransform(), name), spec_id=n)
        for n, name in enumerate("xy")
    ]
    builder = TableBuilder({"x": t.LongType(), "y": t.StringType()}, *specs)
    table = builder.add(builder.file([7])).add(builder.file(["a"]), spec=1).build()
    expected = [{"x": 7, "y": None}, {"x": None, "y": "a"}]
    assert column(table, "partition") == column(table, "partition", "partitions") == expected
    assert pa.table(floeberg.plan(table.scan()))["partition"].to_pylist() == expected
