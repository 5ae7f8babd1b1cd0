"""Deletes, overwrites and upserts, in the cases where PyIceberg loses or leaves rows."""

import math
import struct
from decimal import Decimal
from uuid import UUID

import pyarrow as pa
import pytest
from pyiceberg import expressions as ex
from pyiceberg import types as t

import floeberg
from support import deletes, editing, rows
from support.model import narrow
from support.tables import table_of

pytestmark = pytest.mark.filterwarnings("ignore:Delete operation did not match")
A, B, NAN = UUID(int=1), UUID(int=2), math.nan


@pytest.fixture(autouse=True)
def installed(stock_pyiceberg):
    floeberg.install()


def values(table, name="x"):
    return sorted(map(repr, table.scan().to_arrow()[name].to_pylist()))


def assert_values(table, expected):
    assert values(table) == sorted(map(repr, expected))


@pytest.mark.parametrize("partitioned", [False, True])
@pytest.mark.parametrize(
    ("kind", "files", "row_filter", "kept"),
    [
        (t.UUIDType(), [[A.bytes, B.bytes], [None, None]], ex.NotEqualTo("x", A), [A, None, None]),
        (t.DoubleType(), [[NAN, 5.0]], "x = 5.0", [NAN]),
        (t.DoubleType(), [[NAN, 5.0]], "x != 5.0", [5.0]),
        (t.LongType(), [[None, 5]], "x != 7", [None]),
        (t.LongType(), [[None, 5], [None]], "x not in (7, 8)", [None, None]),
        (t.IntegerType(), [[None, 5]], ex.LessThan("x", 2**40), [None]),
        (t.FloatType(), [[0.7]], "x < 0.7", [narrow(0.7)]),
        (t.FloatType(), [[0.1], [0.5]], "x != 0.1", [narrow(0.1)]),
        (t.LongType(), [[None, 5]], "(x is null and y = 1) or x > 1", [None]),
        (t.LongType(), [[2, None]], "x = 1 or y = 0", []),
    ],
    ids=str,
)
def test_exactly_the_matching_rows_go(catalog, kind, files, row_filter, kept, partitioned):
    table = table_of(catalog, kind, files, partitioned)
    table.delete(row_filter)
    assert_values(table, kept)


def set_values(name, value):
    return lambda file: [pair.update(value=value) for pair in file[name] if pair["key"] == 1]


def test_a_negative_null_count_proves_nothing(catalog):
    table = table_of(catalog, t.LongType(), [[None, 5]])
    editing.edit_files(table, set_values("null_value_counts", -1))
    table.delete("x = 5")
    assert_values(table, [None])


def test_bounds_that_are_upside_down_prove_nothing(catalog):
    table = table_of(catalog, t.DecimalType(9, 0), [[Decimal(it) for it in (1, 50, 99)]])
    editing.edit_files(table, set_values("lower_bounds", bytes([99])))
    editing.edit_files(table, set_values("upper_bounds", bytes([1])))
    table.delete("x < 10")
    assert_values(table, [Decimal(50), Decimal(99)])


def test_a_summary_without_bounds_proves_nothing(catalog):
    table = table_of(catalog, t.StringType(), [["a", "b"]], partitioned=True)
    editing.edit_summaries(table, lambda it: it.update(lower_bound=None, upper_bound=None))
    table.delete("x = 'a'")
    assert_values(table, ["b"])


def test_an_ints_bounds_of_eight_bytes(catalog):
    table = table_of(catalog, t.IntegerType(), [[0, 1]])
    editing.edit_files(table, set_values("lower_bounds", struct.pack("<q", 0)))
    editing.edit_files(table, set_values("upper_bounds", struct.pack("<q", 1)))
    table.delete("x > 0")
    assert_values(table, [0])


def test_a_rewrite_keeps_every_field_after_a_partitions_column_was_dropped(catalog):
    table = table_of(catalog, t.DoubleType(), [], partitioned=True)
    table.append(pa.table({"x": [0.1, 0.2], "y": [1, 2]}))

    def files():
        locations = [it.manifest_path for it in table.current_snapshot().manifests(table.io)]
        entries = [
            it
            for path in locations
            for it in rows.from_fastavro(table.io.new_input(path).open().read())
        ]
        return {it["data_file"]["partition"][0]: it["data_file"] for it in entries}

    before = files()
    with table.update_spec() as spec:
        spec.remove_field("x")
    with table.update_schema() as schema:
        schema.delete_column("x")
    table.delete("y = 1")
    assert values(table, "y") == ["2"] and files() == before


def test_a_file_is_dropped_unread_where_metadata_proves_it(catalog):
    table = table_of(catalog, t.LongType(), [[1, 2], [3, 4], [5, 6]])
    for task in table.scan("x <= 2 or x >= 5").plan_files():
        table.io.delete(task.file.file_path)
    table.delete("x <= 3")
    assert table.scan("x < 5").to_arrow()["x"].to_pylist() == [4]


def test_zeros_and_nans_are_each_in_one_partition(catalog):
    table = table_of(catalog, t.DoubleType(), [[0.0, -0.0, NAN, -NAN, None]], partitioned=True)
    assert_values(table, [0.0, -0.0, NAN, NAN, None])
    [summary] = table.current_snapshot().manifests(table.io)[0].partitions
    assert (summary.lower_bound, summary.upper_bound) == (struct.pack("<d", -0.0), bytes(8))
    table.dynamic_partition_overwrite(pa.table({"x": [NAN], "y": [1]}))
    assert_values(table, [0.0, -0.0, NAN, None])


def test_a_rewrite_keeps_null_lists_and_maps_of_structs(catalog):
    item = pa.struct({"a": pa.int64()})
    schema = pa.schema({"x": pa.int64(), "l": pa.list_(item), "m": pa.map_(pa.string(), item)})
    table = catalog.create_table("db.t", schema)
    kept = [{"x": 1, "l": None, "m": None}, {"x": 2, "l": [{"a": 1}], "m": []}]
    table.append(pa.Table.from_pylist([{"x": 0}, *kept], schema))
    table.delete("x = 0")
    assert table.scan().to_arrow().to_pylist() == kept


def test_an_upsert_reads_only_the_files_that_hold_a_key(catalog):
    table = table_of(catalog, t.LongType(), [range(n, n + 1000) for n in range(0, 3000, 1000)])
    for task in table.scan("x < 1000").plan_files():
        table.io.delete(task.file.file_path)
    for key in (["x"], ["x", "y"]):
        result = table.upsert(pa.table({"x": range(2500, 3500), "y": [2] * 1000}), key)
        assert result.rows_updated == 0
    result = table.upsert(pa.table({"x": range(1500, 2500), "y": [2] * 1000}), ["x"])
    assert (result.rows_updated, result.rows_inserted) == (500, 0)
    assert table.scan("y = 2").count() == 2000


def test_an_upsert_refuses_a_key_that_the_table_has_in_two_files(catalog):
    table = table_of(catalog, t.LongType(), [[1], [1]])
    with pytest.raises(ValueError, match="Target table has duplicate rows"):
        table.upsert(pa.table({"x": [1], "y": [9]}), ["x"])


def test_with_commits_off_a_delete_is_pyicebergs_own(catalog):
    """On floeberg's plan it would rewrite the file, and lose the null's row."""
    outcomes = []
    for setting in (floeberg.uninstall, lambda: floeberg.install(write=False)):
        table = table_of(catalog, t.FloatType(), [[0.1, None]])
        setting()
        table.delete("(x is null and y = 1) or x = 0.1")
        outcomes.append(values(table))
        catalog.drop_table("db.t")
    assert outcomes[0] == outcomes[1] and "None" in outcomes[0]


def test_a_commit_keeps_its_branchs_retention(catalog):
    table = table_of(catalog, t.LongType(), [[1]])
    head = table.current_snapshot().snapshot_id
    table.manage_snapshots().create_branch(head, "side", min_snapshots_to_keep=7).commit()
    table.append(pa.table({"x": [2], "y": [0]}), branch="side")
    assert table.refs()["side"].min_snapshots_to_keep == 7


def test_manifests_roll_over_at_the_target_size(catalog):
    table = table_of(catalog, t.LongType(), [], partitioned=True)
    settings = {
        "commit.manifest.target-size-bytes": "6000",
        "write.avro.compression-codec": "uncompressed",
    }
    table.transaction().set_properties(settings).commit_transaction()
    table.append(pa.table({"x": range(60), "y": range(60)}))
    lengths = [it.manifest_length for it in table.current_snapshot().manifests(table.io)]
    assert len(lengths) > 3 and all(6000 <= it < 8000 for it in lengths[:-1])
    assert table.scan().count() == 60


def test_a_list_without_counts_gets_them_after_an_upgrade(catalog):
    table = catalog.create_table(
        "db.t", pa.schema({"x": pa.int64()}), properties={"format-version": "1"}
    )
    table.append(pa.table({"x": [1, 2]}))
    editing.edit(
        table.current_snapshot().manifest_list, lambda row: row.update(added_rows_count=None)
    )
    table.transaction().upgrade_table_version(2).commit_transaction()
    table.append(pa.table({"x": [3]}))
    manifests = table.current_snapshot().manifests(table.io)
    assert [it.added_rows_count + it.existing_rows_count for it in manifests] == [1, 2]
    assert manifests[1].min_sequence_number == 0


@pytest.mark.parametrize(
    "change",
    [lambda it: it.delete("x = 2"), lambda it: it.upsert(pa.table({"x": [2], "y": [7]}), ["x"])],
)
def test_a_rewrite_applies_equality_deletes_that_its_filter_rules_out(catalog, change):
    floeberg.install()
    table = table_of(catalog, t.LongType(), [[1, 2, 3]])
    keys = pa.table({"x": [1], "y": [0]}, table.schema().as_arrow())
    deletes.commit(table, deletes.equality_delete(table, keys, [1]))
    change(table)
    assert table.scan("y = 0").to_arrow()["x"].to_pylist() == [3]
