"""Filters on real rows, in the cases where PyIceberg gives other rows."""

import math
from decimal import Decimal
from uuid import UUID

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg import expressions as ex
from pyiceberg import types as t
from pyiceberg.typedef import Record

import floeberg
from support.model import TRUNCATE
from support.plain_reader import local
from support.tables import both, described, needs_reference, routed, table_of


def assert_rows(table, row_filter, expected):
    scan = table.scan(row_filter)
    assert sorted(routed(scan.to_arrow)["y"].to_pylist()) == expected
    assert routed(scan.count) == len(expected)


@pytest.mark.parametrize("partitioned", [False, True])
def test_a_float_literal_finds_its_rows(catalog, partitioned):
    table = table_of(catalog, t.FloatType(), [[0.1], [0.2]], partitioned)
    assert_rows(table, "x = 0.1", [0])
    assert_rows(table, "x <= 0.1", [0])
    assert_rows(table, "x > 0.1", [1])


def test_a_negated_prefix_that_is_longer_than_a_truncated_partition(catalog):
    table = table_of(catalog, t.StringType(), [])
    with table.update_spec() as spec:
        spec.add_field("x", TRUNCATE)
    table.append(pa.table({"x": ["abc", "abd", "ab"], "y": [0, 1, 2]}))
    assert_rows(table, ex.NotStartsWith("x", "abc"), [1, 2])


def test_a_uuid_partition_finds_its_rows(catalog):
    low, high = UUID(int=5), UUID(int=2**127)
    table = table_of(catalog, t.UUIDType(), [[low.bytes], [high.bytes]])
    # PyIceberg cannot split rows by UUID, so the files are moved into their partitions.
    data_files = [task.file for task in table.scan().plan_files()]
    table.delete()
    with table.update_spec() as spec:
        spec.add_identity("x")
    with table.transaction() as transaction, transaction.update_snapshot().fast_append() as append:
        for data_file, value in zip(data_files, [high, low], strict=True):
            data_file[3], data_file.spec_id = Record(value), 1
            append.append_data_file(data_file)
    assert_rows(table, ex.EqualTo("x", high), [1])
    assert_rows(table, ex.LessThanOrEqual("x", low), [0])
    assert_rows(table, ex.And(ex.In("x", [low, high]), ex.EqualTo("y", 1)), [1])
    assert_rows(table, ex.Or(ex.NotIn("x", [low, high]), ex.IsNull("x")), [])


def test_uuids_within_one_file(catalog):
    table = table_of(catalog, t.UUIDType(), [[UUID(int=n).bytes for n in range(3)], [None]])
    assert_rows(table, ex.GreaterThan("x", UUID(int=0)), [0, 0])
    assert_rows(table, ex.IsNull("x"), [1])


def test_a_null_partition_under_an_ordering(catalog):
    table = table_of(catalog, t.LongType(), [[None], [None], [9]], partitioned=True)
    assert_rows(table, "x < 5 or y = 1", [1])
    assert_rows(table, "not (x < 5) or y = 1", [1, 2])


@needs_reference
def test_promoted_types_time_travel_and_branches(catalog):
    table = table_of(catalog, t.IntegerType(), [[1], [2]], partitioned=True)
    first = table.snapshots()[0].snapshot_id
    table.manage_snapshots().create_branch(first, "side").commit()
    with table.update_schema() as schema:
        schema.update_column("x", t.LongType())
    table.append(pa.table({"x": [2**40], "y": [2]}))
    table.append(pa.table({"x": [7], "y": [3]}), branch="side")
    assert_rows(table, "x >= 2", [1, 2])
    scans = [table.scan("x > 0", snapshot_id=first), table.scan("x > 0").use_ref("side")]
    for scan, count in zip(scans, [1, 2], strict=True):
        stock, ours = both(lambda scan=scan: described(scan.plan_files()))
        assert ours == stock and len(ours) == len(pa.table(floeberg.plan(scan))) == count


def test_a_table_without_snapshots(catalog):
    scan = table_of(catalog, t.LongType(), []).scan("x = 1")
    assert routed(scan.plan_files) == [] and len(pa.table(floeberg.plan(scan))) == 0


@pytest.mark.parametrize("partitioned", [False, True])
@pytest.mark.parametrize(
    ("kind", "values", "row_filter", "expected"),
    [
        (t.LongType(), [[None], [3], [9]], "x != 3", [2]),
        (t.DoubleType(), [[3.0, math.nan]], "not (x < 5.0)", [0]),
        (t.DoubleType(), [[0.0, 0.0], [-0.0]], "x in (0.0, 5.0)", [0, 0, 1]),
        (t.FloatType(), [[math.inf, 1.0]], ex.EqualTo("x", math.inf), [0]),
        (t.FloatType(), [[math.inf, 1.0]], ex.EqualTo("x", 1e300), []),
        (t.IntegerType(), [[2**31 - 1]], ex.In("x", [2**31, 2**32]), []),
        (t.IntegerType(), [[1], [2]], "x <= 1.5", [0]),
        (
            t.DecimalType(5, 2),
            [[Decimal(100)], [Decimal(1)]],
            ex.EqualTo("x", Decimal("1E+2")),
            [0],
        ),
    ],
    ids=str,
)
def test_a_filter_means_one_thing(catalog, kind, values, row_filter, expected, partitioned):
    assert_rows(routed(lambda: table_of(catalog, kind, values, partitioned)), row_filter, expected)


def test_a_count_has_its_limit(catalog):
    table = table_of(catalog, t.LongType(), [[1, 2], [3, 4]])
    assert [routed(table.scan(limit=it).count) for it in (0, 2, 9)] == [0, 2, 4]


def test_names_bind_to_the_schema_that_the_result_shows(catalog):
    table = table_of(catalog, t.LongType(), [[1]])
    first = table.current_snapshot().snapshot_id
    with table.update_schema() as schema:
        schema.delete_column("x")
    with table.update_schema() as schema:
        schema.add_column("x", t.LongType()).add_column("z", t.LongType())
    assert_rows(table, "x != 1", [])
    assert_rows(table, "x is null", [0])
    scan = table.scan("x = 1 and z is null", snapshot_id=first)
    assert routed(scan.to_arrow).to_pylist() == [{"x": 1, "y": 0}]


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        (t.UUIDType(), lambda n: UUID(int=n).bytes),
        (t.LongType(), int),
        (t.FloatType(), float),
        (t.DateType(), int),
        (t.TimestamptzType(), int),
        (t.DecimalType(9, 0), Decimal),
        (t.DecimalType(30, 0), Decimal),
        (t.StringType(), "{:03}".format),
    ],
)
def test_row_groups_are_pruned(catalog, kind, value):
    table = table_of(catalog, kind, [])
    table.transaction().set_properties({"write.parquet.row-group-limit": 10}).commit_transaction()
    table.append(
        pa.table({"x": [value(n) for n in range(100)], "y": range(100)}, table.schema().as_arrow())
    )
    [task] = table.scan().plan_files()
    path = local(task.file.file_path)
    data, footer = bytearray(path.read_bytes()), pq.read_metadata(path)
    for chunk in (footer.row_group(it).column(0) for it in range(10) if it != 5):
        data[chunk.data_page_offset : chunk.data_page_offset + 8] = b"\xff" * 8
    path.write_bytes(data)
    assert routed(table.scan(ex.EqualTo("x", value(55))).to_arrow)["y"].to_pylist() == [55]
    with pytest.raises(floeberg.CorruptManifestError):
        routed(table.scan(ex.EqualTo("x", value(65))).to_arrow)
