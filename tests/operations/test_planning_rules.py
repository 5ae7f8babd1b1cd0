"""The rules of pruning and of deletes, and each case in which stock PyIceberg is wrong."""

import math
import struct
from uuid import UUID

import duckdb
import polars as pl
import pyarrow as pa
import pytest
from pyiceberg import expressions as ex
from pyiceberg import types as t
from pyiceberg.exceptions import ValidationError
from pyiceberg.partitioning import PartitionField, PartitionSpec
from pyiceberg.transforms import IdentityTransform, VoidTransform

import floeberg
from floeberg._bridge.types import value_type
from support import files
from support.shared import cases
from support.tables import TableBuilder, both, corpus_table, described, routed

PATH_ID = 2147483546
AN_ID, ANOTHER_ID = UUID(int=5), UUID(int=2**127)


def identity(source=1, field_id=1000, name="x", spec_id=0):
    return PartitionSpec(
        PartitionField(source, field_id, IdentityTransform(), name), spec_id=spec_id
    )


def long(value):
    return struct.pack("<q", value)


def paths(table, row_filter="true", **options):
    """The planned files, on which both of floeberg's interfaces must agree."""
    scan = table.scan(row_filter, **options)
    planned = [task.file.file_path for task in routed(scan.plan_files)]
    assert pa.table(floeberg.plan(scan))["file_path"].to_pylist() == planned
    return planned


def one_file(kind, lower=None, upper=None, **fields):
    builder = TableBuilder({"x": kind})
    bounds = {
        "lower_bounds": lower is not None and {1: lower},
        "upper_bounds": upper is not None and {1: upper},
    }
    return builder.add(builder.file(**{k: v or None for k, v in bounds.items()}, **fields)).build()


DAY = 86_400_000_000
NAN = struct.pack("<d", math.nan)


@pytest.mark.parametrize(
    ("kind", "lower", "upper", "row_filter", "kept"),
    [
        (t.LongType(), long(1), long(5), "x = 6", False),
        (t.LongType(), long(1), long(5), "x in (0, 6)", False),
        (t.LongType(), long(1), long(5), "x in (0, 5)", True),
        (t.LongType(), b"\1\0\0\0", b"\5\0\0\0", "x > 5", False),
        (t.IntegerType(), long(1), long(5), "x > 5", False),
        (t.LongType(), b"\1\0\0", b"\5\0\0", "x = 1000000", True),
        (t.LongType(), long(5), long(1), "x = 9", True),
        (t.DoubleType(), struct.pack("<f", 1.5), struct.pack("<f", 2), "x < 1.5", False),
        (t.DoubleType(), NAN, NAN, "x = 1", True),
        (t.DoubleType(), struct.pack("<d", -0.0), struct.pack("<d", -0.0), "x >= 0", True),
        (t.FloatType(), struct.pack("<f", 0.1), struct.pack("<f", 0.1), "x = 0.1", True),
        (t.FloatType(), struct.pack("<f", 0.1), struct.pack("<f", 0.1), "x > 0.1", False),
        (t.TimestampType(), b"\2\0\0\0", b"\2\0\0\0", ex.EqualTo("x", 2 * DAY), True),
        (t.TimestampType(), b"\2\0\0\0", b"\2\0\0\0", ex.LessThan("x", 2 * DAY), False),
        (t.DecimalType(9, 2), b"\xff" * 20, b"\0\0\x05", "x > 0.05", False),
        (t.DecimalType(9, 2), b"\xff" * 20, b"\0\0\x05", "x = -0.01", True),
        (t.StringType(), b"a", b"abc\xe2", "x = 'z'", True),
        (t.StringType(), b"", b"", "x = 'a'", False),
        (t.StringType(), b"abc", b"abd", "x like 'b%'", False),
        (t.StringType(), b"abc", b"abd", "x not like 'ab%'", False),
        (t.UUIDType(), AN_ID.bytes, AN_ID.bytes, ex.GreaterThan("x", AN_ID), False),
    ],
)
def test_bounds(kind, lower, upper, row_filter, kept):
    assert len(paths(one_file(kind, lower, upper), row_filter)) == kept


@pytest.mark.parametrize(
    ("counts", "row_filter", "kept"),
    [
        ({"null_value_counts": {1: 0}}, "x is null", False),
        ({"null_value_counts": {1: -1}}, "x is null", True),
        ({}, "x is null", True),
        ({"null_value_counts": {1: 3}, "value_counts": {1: 3}}, "x > 0", False),
        ({"null_value_counts": {1: -1}, "value_counts": {1: -1}}, "x is not null", True),
        ({"nan_value_counts": {1: 3}, "value_counts": {1: 3}}, "x is not nan", False),
        ({"nan_value_counts": {1: 0}}, "x is nan", False),
        ({"null_value_counts": {1: 0}, "record_count": -1}, "x is null", True),
        ({"record_count": 0}, "true", False),
    ],
)
def test_counts(counts, row_filter, kept):
    assert len(paths(one_file(t.DoubleType(), **counts), row_filter)) == kept


def test_empty_files_can_be_included():
    assert paths(one_file(t.LongType(), record_count=0), options={"include_empty_files": "true"})


@pytest.mark.parametrize(
    ("summaries", "row_filter", "is_read"),
    [
        (
            [{"contains_null": False, "lower_bound": long(0), "upper_bound": long(0)}],
            "x > 0",
            False,
        ),
        ([{"contains_null": False}], "x is null", False),
        ([{"contains_null": True, "contains_nan": False}], "x = 1", False),
        ([{"contains_null": True}], "x is not null", True),
        ([{"contains_null": False}], "x is nan", True),
        ([{"contains_null": False}], "x = 1", True),
        ([{"contains_null": False, "lower_bound": NAN, "upper_bound": NAN}], "x = 1", True),
        ([], "x = 1", True),
        (None, "x = 1", True),
    ],
)
def test_summaries(summaries, row_filter, is_read):
    builder = TableBuilder({"x": t.DoubleType()}, identity())
    table = builder.add(builder.file([1.0]), partitions=summaries).build()
    routed(table.scan(row_filter).plan_files)
    assert builder.io.opened["memory://m0.avro"] == is_read


def partitioned(kind, values):
    builder = TableBuilder({"x": kind, "y": t.LongType()}, identity())
    return builder.add(*(builder.file([value]) for value in values)).build()


def test_uuid_partitions():
    table = partitioned(t.UUIDType(), [AN_ID.bytes, ANOTHER_ID.bytes])
    assert paths(table, ex.EqualTo("x", ANOTHER_ID)) == ["f1"]
    [task] = routed(table.scan(ex.LessThanOrEqual("x", AN_ID)).plan_files)
    assert (task.file.partition[0], task.residual) == (AN_ID, ex.AlwaysTrue())


@pytest.mark.parametrize("row_filter", ["x < 5 or y = 1", "not (x < 5) or y = 1"])
def test_a_null_partition_is_in_no_order(row_filter):
    [task] = routed(partitioned(t.LongType(), [None]).scan(row_filter).plan_files)
    assert task.residual == ex.EqualTo("y", 1)


def test_a_residual_is_built_once():
    tasks = routed(
        partitioned(t.LongType(), range(50)).scan("(x < 5 or y = 1) and y < 9").plan_files
    )
    assert len(tasks) == 50 and len({id(task.residual) for task in tasks}) == 2


TWO_FIELDS = PartitionSpec(*identity(1, 1004, "x").fields, *identity(2, 1005, "y").fields)


@pytest.mark.parametrize(
    ("ids", "values"), [((1005, 1004), [2, 1]), ((1000, 1001), [1, 2]), ((None, None), [1, 2])]
)
def test_partition_fields_match_by_id_or_else_by_position(ids, values):
    builder = TableBuilder({"x": t.LongType(), "y": t.LongType()}, TWO_FIELDS)
    stored = [files.field(id, f"other{at}", "int") for at, id in enumerate(ids)]
    table = builder.add(builder.file(values), avro_partition=stored).build()
    assert (paths(table, "x = 1 and y = 2"), paths(table, "x = 2")) == (["f0"], [])
    assert pa.table(floeberg.plan(table.scan()))["partition"].to_pylist() == [{"x": 1, "y": 2}]


def test_a_partition_value_that_the_file_lacks_decides_nothing():
    builder = TableBuilder({"x": t.LongType()}, identity())
    table = builder.add(builder.file(), avro_partition=[]).build()
    for row_filter in (ex.EqualTo("x", 1), ex.IsNull("x")):
        assert described(routed(table.scan(row_filter).plan_files)) == [("f0", [], row_filter)]


def test_an_unknown_transform_prunes_nothing():
    builder = TableBuilder({"x": t.LongType()}, identity())
    builder.add(builder.file([7]))
    field = {"source-id": 1, "field-id": 1000, "name": "x_z", "transform": "zorder"}
    table = builder.build(**{"partition-specs": [{"spec-id": 0, "fields": [field]}]})
    assert paths(table, "x = 1") == ["f0"]
    assert pa.table(floeberg.plan(table.scan()))["partition"].to_pylist() == [{"x_z": "7"}]


def test_a_manifest_of_an_unknown_spec_is_an_error():
    table = (
        TableBuilder({"x": t.LongType()}).add_bytes(files.manifest([]), partition_spec_id=9).build()
    )
    with pytest.raises(floeberg.ManifestError, match="no partition spec 9"):
        routed(table.scan().plan_files)


def test_row_ids_are_assigned_before_filtering():
    builder = TableBuilder({"x": t.LongType()}, identity())
    table = builder.add(*(builder.file([n % 2]) for n in range(4)), first_row_id=100).build()
    assert pa.table(floeberg.plan(table.scan("x = 1")))["first_row_id"].to_pylist() == [110, 130]


class Deletes(TableBuilder):
    """Data files a and b in partition 1.0 and n in NaN, all of sequence number 5."""

    def __init__(self):
        void = PartitionSpec(PartitionField(1, 1000, VoidTransform(), "x"), spec_id=2)
        super().__init__(
            {"x": t.DoubleType(), "y": t.LongType()}, identity(), identity(spec_id=1), void
        )
        data = [
            self.file([value], name) for name, value in [("a", 1.0), ("b", 1.0), ("n", math.nan)]
        ]
        self.add(*data, sequence_number=5, min_sequence_number=5)

    def delete(self, name, value=1.0, sequence=5, spec=0, between=None, content=1, **fields):
        if between:
            fields |= {"lower_bounds": {PATH_ID: between[0]}, "upper_bounds": {PATH_ID: between[1]}}
        file = self.file([value], name, content=content, **fields)
        return self.add(file, spec=spec, sequence_number=sequence)

    def matched(self, row_filter="true", in_tasks=True):
        scan = self.build().scan(row_filter)
        rows = pa.table(floeberg.plan(scan)).to_pylist()
        found = {r["file_path"]: sorted(d["file_path"] for d in r["delete_files"]) for r in rows}
        if in_tasks:
            assert {
                path: deletes for path, deletes, _ in described(routed(scan.plan_files))
            } == found
        return {path: " ".join(deletes) for path, deletes in found.items() if deletes}


@pytest.mark.parametrize("row_filter", ["true", "y = 1"])
def test_position_deletes(row_filter):
    table = Deletes().delete("all").delete("older", sequence=4).delete("elsewhere", 2.0)
    table.delete("other-spec", spec=1).delete("nan", math.nan).delete(
        "named", referenced_data_file="b"
    )
    table.delete("bounded", between=(b"a", b"a")).delete("range", between=(b"aa", b"z"))
    table.delete("upside-down", between=(b"z", b"y")).delete("stranger", between=(b"q", b"q"))
    assert table.matched(row_filter) == {
        "a": "all bounded upside-down",
        "b": "all named range upside-down",
        "n": "nan",
    }


@pytest.mark.parametrize(
    ("deletes", "cause"),
    [
        ([{"value": 2.0}], "another partition"),
        ([{"spec": 1}], "another partition"),
        ([{"file_format": "PUFFIN"}] * 2, "two deletion vectors"),
        ([{"file_format": "PUFFIN", "sequence": 4}], "older"),
    ],
)
def test_deletes_that_contradict_their_file(deletes, cause):
    table = Deletes()
    for number, fields in enumerate(deletes):
        table.delete(f"d{number}", referenced_data_file="a", **fields)
    scan = table.build().scan()
    for plan in (lambda: floeberg.plan(scan), lambda: routed(scan.plan_files)):
        with pytest.raises(floeberg.CorruptManifestError, match=f"^a: .*{cause}"):
            plan()


def test_a_least_sequence_number_that_is_too_high_hides_no_delete():
    builder = TableBuilder({"x": t.LongType()})
    carried = files.entry(status=0, sequence_number=0, file_path="a", partition=[])
    builder.add(carried, sequence_number=8, min_sequence_number=8)
    table = builder.add(builder.file(name="d", content=1), sequence_number=3).build()
    assert described(routed(table.scan().plan_files)) == [("a", ["d"], ex.AlwaysTrue())]


def test_a_plan_is_refused_where_the_server_must_make_it(monkeypatch):
    scan = one_file(t.LongType()).scan()
    monkeypatch.setattr(scan, "_should_use_server_side_planning", lambda: True, raising=False)
    with pytest.raises(ValueError, match="on its server"):
        floeberg.plan(scan)


def test_a_long_filter_leaves_each_partition_its_own_part():
    terms = [ex.And(ex.EqualTo("x", n), ex.LessThan("y", n)) for n in range(0, 3000, 2)]
    tasks = routed(partitioned(t.LongType(), range(3000)).scan(ex.Or(*terms)).plan_files)
    assert [task.residual for task in tasks] == [term.right for term in terms]


def test_a_long_list_prunes():
    builder = TableBuilder({"id": t.LongType()})
    ranges = [
        {"lower_bounds": {1: long(n)}, "upper_bounds": {1: long(n + 999)}}
        for n in range(0, 50_000, 1000)
    ]
    table = builder.add(*(builder.file(**it) for it in ranges)).build()
    assert paths(table, ex.In("id", range(7100, 7301))) == ["f7"]


def test_a_deletion_vector_is_for_one_file_and_replaces_its_position_deletes():
    vector = {"file_format": "PUFFIN", "content_offset": 4, "content_size_in_bytes": 40}
    table = Deletes().delete("positions").delete("vector", referenced_data_file="a", **vector)
    assert table.matched() == {"a": "vector", "b": "positions"}
    [delete] = pa.table(floeberg.plan(table.build().scan()))["delete_files"][0].as_py()
    assert vector.items() <= delete.items()


def test_equality_deletes_are_listed_but_not_planned_for_pyiceberg():
    table, equality = Deletes(), {"content": 2, "equality_ids": [2]}
    table.delete("same-age", **equality).delete("newer", sequence=6, **equality)
    table.delete("global", None, 6, spec=2, **equality).delete(
        "vector", referenced_data_file="a", file_format="PUFFIN"
    )
    assert table.matched(in_tasks=False) == {
        "a": "global newer vector",
        "b": "global newer",
        "n": "global",
    }
    with pytest.raises(ValueError, match="does not yet support equality deletes"):
        routed(table.build().scan().plan_files)


@pytest.mark.parametrize(("compared", "expected"), [([1], {"a": "d", "b": "d"}), ([2], {})])
def test_only_an_equality_deletes_own_columns_can_prune_it(compared, expected):
    table = Deletes().delete(
        "d", sequence=6, content=2, equality_ids=compared, upper_bounds={2: long(0)}
    )
    assert table.matched("y > 5", in_tasks=False) == expected


def test_a_delete_in_a_data_manifest_is_never_ignored():
    builder = TableBuilder({"x": t.LongType()})
    table = builder.add(builder.file(name="a"), builder.file(name="d", content=1)).build()
    assert described(routed(table.scan().plan_files)) == [("a", ["d"], ex.AlwaysTrue())]
    with pytest.raises(floeberg.ManifestError, match="data manifest holds a delete file"):
        floeberg.plan(table.scan())


def test_plan_columns_and_consumers():
    builder = TableBuilder(
        {"x": t.LongType(), "y": t.LongType()}, identity(), identity(2, 1001, "y", 1)
    )
    builder.add(builder.file([1], column_sizes={1: 5})).add(builder.file([2]), spec=1)
    scan = builder.build().scan()
    plan = floeberg.plan(scan)
    assert " ".join(pa.schema(plan).names) == (
        "file_path file_format spec_id partition record_count file_size_in_bytes "
        "split_offsets sequence_number first_row_id delete_files"
    )
    rows = duckdb.sql("select spec_id, partition.x, partition.y from plan").fetchall()
    assert rows == [(0, 1, None), (1, None, 2)]
    assert pl.DataFrame(plan)["sequence_number"].to_list() == [9, 9]
    sizes = pa.table(floeberg.plan(scan, columns=["column_sizes"]))
    assert sizes.to_pydict() == {"column_sizes": [[(1, 5)], None]}
    with pytest.raises(ValueError, match='no column "size"'):
        floeberg.plan(scan, columns=["size"])


def test_a_literal_of_over_38_digits():
    scan = one_file(t.DecimalType(5, 2), b"\1", b"\2").scan(ex.LessThan("x", 10**37))
    assert len(routed(scan.plan_files)) == 1


def test_a_data_file_in_a_delete_manifest_is_refused():
    builder = TableBuilder({"x": t.LongType()})
    table = builder.add(builder.file()).add(builder.file(), content=1).build()
    with pytest.raises(floeberg.ManifestError, match="delete manifest holds a data file"):
        routed(table.scan().plan_files)


def test_a_literal_that_is_not_unicode_is_left_to_pyiceberg():
    table = one_file(t.StringType(), b"a", b"b")
    assert both(lambda: list(table.scan(ex.EqualTo("x", "\ud800")).plan_files())) == ([], [])


def test_a_kind_of_test_that_floeberg_does_not_know_is_left_to_pyiceberg():
    class BoundOwn(ex.BoundEqualTo):
        pass

    class Own(ex.EqualTo):
        @property
        def as_bound(self):
            return BoundOwn

    stock, ours = both(
        lambda: described(partitioned(t.LongType(), [1, 2]).scan(Own("x", 2)).plan_files())
    )
    assert ours == stock and len(ours) == 1


@pytest.mark.parametrize("path", cases("corpus/**/*.metadata.json"))
def test_corpus_plans_equal_stocks(path):
    try:
        table = corpus_table(path)
        tasks = list(table.scan().plan_files())
    except (ValueError, OSError, TypeError, ValidationError) as error:
        pytest.skip(f"stock cannot plan it: {type(error).__name__}")
    filters = [ex.AlwaysTrue()]
    for field in [field for field in table.schema().fields if field.field_type.is_primitive][:6]:
        filters += [ex.IsNull(field.name), ex.NotNull(field.name)]
        if str(field.field_type).startswith(("float", "uuid", "geo")) or "_ns" in str(
            field.field_type
        ):
            continue
        for bound in [(task.file.lower_bounds or {}).get(field.field_id) for task in tasks[:2]]:
            if (
                bound
                and (value := floeberg._native.decode_bound(value_type(field.field_type), bound))
                is not None
            ):
                filters += [ex.EqualTo(field.name, value), ex.GreaterThan(field.name, value)]
    for row_filter in filters:
        stock, ours = both(lambda: list(table.scan(row_filter).plan_files()))  # noqa: B023
        has_vectors = any(d.file_format == "PUFFIN" for task in stock for d in task.delete_files)
        theirs = {path: deletes for path, deletes, _ in described(stock)}
        mine = {path: deletes for path, deletes, _ in described(ours)}
        assert mine.keys() == theirs.keys(), row_filter
        for path, deletes in mine.items():
            assert set(deletes) <= set(theirs[path]) if has_vectors else deletes == theirs[path]
