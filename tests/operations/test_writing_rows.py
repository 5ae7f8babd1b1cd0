"""The files that floeberg writes, against their own rows."""

import datetime as dt
import itertools
import pickle
import random
import uuid
from decimal import Decimal

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg import transforms as tr
from pyiceberg import types as t
from pyiceberg.conversions import from_bytes
from pyiceberg.io import pyarrow as stock
from pyiceberg.partitioning import PartitionField, PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.table import update as stock_update
from pyiceberg.table.sorting import NullOrder, SortDirection, SortField, SortOrder

import floeberg
from floeberg._bridge import file_systems, writer_settings
from support.folders import on_disk
from support.plain_reader import local
from support.tables import needs_reference, writes_v3
from support.typed_rows import VALUES, column_of, rank, values_in

LONG, STRING = t.LongType(), t.StringType()
TRANSFORMS = [tr.BucketTransform(3), tr.TruncateTransform(10), tr.VoidTransform()]
TRANSFORMS += [tr.YearTransform(), tr.MonthTransform(), tr.DayTransform(), tr.HourTransform()]


@pytest.fixture(autouse=True)
def installed(stock_pyiceberg):
    floeberg.install()


def created(catalog, *kinds, by=(), order=(), **properties):
    """Its columns are a, b and so on. `by` has pairs of a column's id and a transform."""
    fields = [t.NestedField(n, chr(96 + n), it) for n, it in enumerate(kinds, 1)]
    spec = [PartitionField(id, 1000 + n, it, f"p{n}") for n, (id, it) in enumerate(by)]
    return catalog.create_table(
        "db.t",
        Schema(*fields),
        partition_spec=PartitionSpec(*spec),
        sort_order=SortOrder(*order, order_id=len(order) and 1),
        properties=properties,
    )


def files_of(table):
    return [task.file for task in table.scan().plan_files()]


def footer_of(table):
    [file] = files_of(table)
    return pq.read_metadata(local(file.file_path))


def rows_of(table, *arguments):
    columns = map(values_in, table.scan(*arguments).to_arrow().columns)
    return sorted(zip(*columns, strict=True), key=repr)


def sort_key(field, kind, value):
    value = field.transform.transform(kind)(value)
    is_ascending = field.direction == SortDirection.ASC
    return (value is None) != ((field.null_order == NullOrder.NULLS_FIRST) == is_ascending), (
        value is not None and rank(value)
    )


def check_metrics(file, field, values):
    id, kind = field.field_id, field.field_type
    ordinary = sorted((it for it in values if it is not None and it == it), key=rank)
    assert (file.value_counts[id], file.null_value_counts[id]) == (len(values), values.count(None))
    is_float = isinstance(kind, t.FloatType | t.DoubleType)
    assert file.nan_value_counts.get(id) == (sum(it != it for it in values) if is_float else None)
    bounds = [it.get(id) for it in (file.lower_bounds, file.upper_bounds)]
    lower, upper = (it if it is None else from_bytes(kind, it) for it in bounds)
    if not ordinary:
        assert lower is upper is None
    elif isinstance(kind, t.StringType | t.BinaryType):
        assert lower == ordinary[0][:16]
        if upper is None:
            assert set(ordinary[-1][:16]) <= {255, "\U0010ffff"}
        else:
            assert upper == ordinary[-1] or (
                len(upper) <= 16 < len(ordinary[-1]) and upper > ordinary[-1]
            )
    else:
        expected = [getattr(it, "bytes", it) for it in (ordinary[0], ordinary[-1])]
        assert [rank(lower), rank(upper)] == list(map(rank, expected))


@pytest.mark.parametrize("seed", range(40))
def test_each_file_agrees_with_its_rows(catalog, monkeypatch, seed):
    rng = random.Random(seed)
    kinds = list(VALUES)
    terms = [
        (n, it) for n, kind in enumerate(kinds, 1) for it in TRANSFORMS if it.can_transform(kind)
    ]
    # Long values make no folder's name.
    terms += [
        (n, tr.IdentityTransform())
        for n, it in enumerate(kinds, 1)
        if it not in (STRING, t.BinaryType())
    ]
    by = list(dict(rng.sample(terms, rng.randrange(3))).items())
    order = [
        SortField(id, transform, rng.choice(list(SortDirection)), rng.choice(list(NullOrder)))
        for id, transform in rng.sample(terms, seed % 2)
    ]
    properties = {"write.parquet.row-group-limit": 7, "write.target-file-size-bytes": 30_000}
    table = created(catalog, *kinds, by=by, order=order, **properties)
    monkeypatch.setattr(writer_settings, "HELD_BYTES", rng.choice([1, 50_000, 1 << 20]))
    count, nulls = rng.choice([1, 20, 150]), rng.choice([0, 0.2, 0.9])
    given = [
        [None if rng.random() < nulls else VALUES[it](rng) for _ in range(count)] for it in kinds
    ]
    rows = pa.table(list(map(column_of, kinds, given)), table.schema().column_names)
    batches = rows.to_batches(rng.choice([2, 13, 1000]))
    is_stream = seed % 3 == 0
    table.append(
        pa.RecordBatchReader.from_batches(rows.schema, batches)
        if is_stream
        else pa.Table.from_batches(batches)
    )

    assert repr(rows_of(table)) == repr(sorted(zip(*given, strict=True), key=repr))
    keys_by_partition = {}
    for file in files_of(table):
        path = local(file.file_path)
        columns = list(map(values_in, pq.ParquetFile(path).read().columns))
        assert (file.record_count, file.file_size_in_bytes) == (
            len(columns[0]),
            path.stat().st_size,
        )
        for field, values in zip(table.schema().fields, columns, strict=True):
            check_metrics(file, field, values)
        for at, (id, transform) in enumerate(by):
            found = {repr(transform.transform(kinds[id - 1])(it)) for it in columns[id - 1]}
            assert found == {repr(file.partition[at])}
        assert file.sort_order_id == (1 if order else None)
        for field in order:
            keys = [
                sort_key(field, kinds[field.source_id - 1], it)
                for it in columns[field.source_id - 1]
            ]
            keys_by_partition.setdefault(repr(file.partition), []).extend(keys)
    for keys in keys_by_partition.values():
        assert keys == sorted(keys, reverse=order[0].direction == SortDirection.DESC)


def test_a_lookup_by_the_sort_key_plans_one_file(catalog):
    order = [
        SortField(2, tr.IdentityTransform(), SortDirection.DESC),
        SortField(1, tr.IdentityTransform()),
    ]
    table = created(catalog, LONG, STRING, order=order, **{"write.target-file-size-bytes": 50_000})
    numbers = random.Random(1).sample(range(100_000), 100_000)
    table.append(pa.table({"a": numbers, "b": [f"{it // 2:06}" for it in numbers]}))
    assert len(files_of(table)) > 3 and len(table.scan("b = '012345'").plan_files()) == 1
    assert table.scan(limit=4).to_arrow()["a"].to_pylist() == [99_998, 99_999, 99_996, 99_997]


def test_a_long_value_in_another_row_group_survives_a_delete(catalog):
    table = created(catalog, STRING, **{"write.parquet.row-group-limit": 1})
    rows = pa.table({"a": ["a", "z" * 5000]})
    table.append(rows)
    floeberg.uninstall()
    table.append(rows)
    floeberg.install()
    assert rows_of(table, "a = 'a'") == [("a",)] * 2
    table.delete("a = 'a'")
    assert rows_of(table) == [("z" * 5000,)] * 2


NESTED = t.ListType(9, t.StructType(t.NestedField(10, "x", LONG)), element_required=False)
TEXTS = ["x", None, "y", "x"]


@pytest.mark.parametrize(
    ("kind", "given", "expected"),
    [
        (t.IntegerType(), pa.array([1, None], pa.uint32()), [1, None]),
        (LONG, pa.array([1, None], pa.uint64()), [1, None]),
        (LONG, pa.array([7, None, 7], pa.int8()).dictionary_encode(), [7, None, 7]),
        (t.DecimalType(9, 2), pa.array([Decimal("1.5")]), [Decimal("1.50")]),
        (t.TimestamptzType(), pa.array([-1], pa.timestamp("ms", "+00:00")), [-1000]),
        (STRING, pa.array(TEXTS).dictionary_encode(), TEXTS),
        (STRING, pa.array(TEXTS, pa.string_view())[1:], TEXTS[1:]),
        (t.BinaryType(), pa.array(["x"]), [b"x"]),
        (NESTED, pa.array([[{"x": 1}], None, [None, {"x": 2}]])[1:], [None, [None, {"x": 2}]]),
        (
            t.ListType(9, LONG, False),
            pa.array([None, [1, 2]], pa.list_(pa.int32(), 2)),
            [None, [1, 2]],
        ),
        (
            t.MapType(9, STRING, 10, LONG, False),
            pa.array([{"a": 1}, None, {"b": None}], pa.map_(pa.string(), pa.int16()))[1:],
            [None, [("b", None)]],
        ),
    ],
)
def test_arrow_types_become_the_tables(catalog, kind, given, expected):
    table = created(catalog, kind, by=[(1, tr.BucketTransform(1))] * kind.is_primitive)
    table.append(pa.table({"a": given}))
    assert rows_of(table) == sorted(((it,) for it in expected), key=repr)
    stored = pq.read_metadata(local(files_of(table)[0].file_path)).schema.column(0)
    assert not str(stored.logical_type).startswith("Int")


@pytest.mark.parametrize("is_local", [True, False])
@pytest.mark.parametrize(
    ("bad", "error"),
    [
        (pa.array([2**31], pa.uint32()), "the value 2147483648 is no int"),
        (pa.array([None], pa.uint32()), "non-nullable"),
        (None, None),
    ],
)
def test_a_failure_midway_leaves_no_file(catalog, monkeypatch, is_local, bad, error):
    monkeypatch.setattr(writer_settings, "HELD_BYTES", 1)
    monkeypatch.setattr(file_systems, "opens_local_files_plainly", lambda _: is_local)
    table = catalog.create_table(
        "db.t",
        pa.schema([pa.field("a", pa.int32(), False)]),
        properties={"write.target-file-size-bytes": 50},
    )
    schema, before = pa.schema([pa.field("a", pa.uint32(), False)]), on_disk(table)

    def batches():
        yield from [pa.record_batch([range(20)], schema)] * 3
        if bad is None:
            raise KeyboardInterrupt
        yield pa.record_batch([bad], schema)

    with pytest.raises(ValueError if error else KeyboardInterrupt, match=error):
        table.append(pa.RecordBatchReader.from_batches(schema, batches()))
    assert on_disk(table) == before


def test_what_does_not_fit_is_refused(catalog):
    table = created(catalog, t.IntegerType(), by=[(1, tr.TruncateTransform(10))])
    for rows, message in [
        (pa.table({"a": ["x"]}), "Mismatch in fields"),
        (pa.table({"z": [1]}), "more columns: z"),
        (pa.table({"a": pa.array([-(2**31)], pa.int32())}), "no result for -2147483648"),
    ]:
        with pytest.raises(ValueError, match=message):
            table.append(rows)
    assert not table.snapshots()


@pytest.mark.parametrize("is_local", [True, False])
def test_files_end_near_their_target_size(catalog, monkeypatch, is_local):
    monkeypatch.setattr(file_systems, "opens_local_files_plainly", lambda _: is_local)
    monkeypatch.setattr(writer_settings, "HELD_BYTES", 8 << 20)
    target = (1 if is_local else 80) << 20
    table = created(catalog, t.BinaryType(), **{"write.target-file-size-bytes": target})
    rng = random.Random(1)
    chunk = pa.table({"a": [rng.randbytes(2000) for _ in range(target // 20_000)]})
    table.append(pa.concat_tables([chunk] * (35 if is_local else 12)))
    *full, _ = (it.file_size_in_bytes / target for it in files_of(table))
    assert full and all(0.85 < it < 1.15 for it in full)
    assert table.scan().to_arrow()["a"][-1] == chunk["a"][-1]


@pytest.mark.parametrize("codec", ["zstd", "gzip", "snappy", "lz4", "brotli", "uncompressed"])
def test_the_properties_of_parquet(catalog, codec):
    properties = {
        "write.parquet.compression-codec": codec,
        "write.parquet.compression-level": 3,
        "write.parquet.row-group-limit": 3000,
        "write.parquet.page-row-limit": 100,
        "write.parquet.dict-size-bytes": 600,
        "write.parquet.bloom-filter-enabled.column.a": "true",
        "write.metadata.metrics.default": "counts",
        "write.metadata.metrics.column.b": "full",
        "write.metadata.metrics.column.c": "none",
    }
    table = created(catalog, LONG, STRING, t.DoubleType(), **properties)
    numbers = range(0, 10_000, 2)
    rows = pa.table({"a": numbers, "b": [f"{it // 50:099}" for it in numbers], "c": [0.5] * 5000})
    table.append(rows)
    [file], footer = files_of(table), footer_of(table)
    assert [footer.row_group(it).num_rows for it in range(2)] == [3000, 2000]
    a, b, c = map(footer.row_group(0).column, range(3))
    assert a.compression == codec.upper() and a.has_column_index and a.has_offset_index
    assert [it.has_dictionary_page for it in (a, b, c)] == [False, True, True]
    assert c.statistics.max == 0.5
    assert (file.value_counts.keys(), dict(file.upper_bounds)) == ({1, 2}, {2: b"%099d" % 199})
    path = str(local(file.file_path))
    probe = "select bool_and(bloom_filter_excludes) from parquet_bloom_probe(?, 'a', ?)"
    assert [duckdb.execute(probe, [path, it]).fetchone()[0] for it in (4, 5)] == [False, True]
    assert pq.read_table(path) == pl.read_parquet(path).to_arrow().cast(rows.schema) == rows
    assert rows_of(table, "a = 7778") == [(7778, f"{155:099}", 0.5)]


def test_no_reader_can_skip_a_nan(catalog):
    table = created(catalog, t.DoubleType())
    table.append(pa.table({"a": [1.0, float("nan")]}))
    assert not footer_of(table).row_group(0).column(0).statistics.has_min_max


@needs_reference
@pytest.mark.parametrize(
    "kind", [pa.string(), pa.large_string(), pa.dictionary(pa.int32(), pa.string())]
)
def test_stock_gives_the_types_back_that_came_in(catalog, kind):
    rows = pa.table(
        {"a b": pa.array(TEXTS, kind), "l": pa.array([[1]] * 4, pa.large_list(pa.int64()))}
    )
    table = catalog.create_table("db.t", rows.schema)
    table.append(rows)
    assert footer_of(table).schema.column(0).name == "a_x20b"
    ours = table.scan().to_arrow()
    floeberg.uninstall()
    for found in (ours, table.scan().to_arrow()):
        assert (found.schema, found.to_pylist()) == (rows.schema, rows.to_pylist())


@writes_v3
def test_write_defaults_unknown_columns_and_nanoseconds(catalog):
    inner = t.NestedField(6, "x", LONG, write_default=8, initial_default=1)
    schema = Schema(
        t.NestedField(1, "ns", t.TimestampNanoType()),
        t.NestedField(2, "u", t.UnknownType()),
        t.NestedField(3, "d", STRING, required=True, write_default="new", initial_default="old"),
        t.NestedField(4, "s", t.StructType(t.NestedField(5, "y", LONG), inner)),
    )
    table = catalog.create_table("db.t", Schema(), properties={"format-version": 3})
    with table.transaction() as transaction:
        transaction._apply(
            (
                stock_update.AddSchemaUpdate(schema=schema.model_copy(update={"schema_id": 1})),
                stock_update.SetCurrentSchemaUpdate(schema_id=1),
            )
        )
    table.update_spec().add_field("ns", tr.HourTransform()).commit()
    table.append(pa.table({"ns": pa.array([-1, -999], pa.timestamp("ns")), "s": [{"y": 1}, None]}))
    assert rows_of(table) == [(-1, None, "new", {"y": 1, "x": 8}), (-999, None, "new", None)]
    [file] = files_of(table)
    assert (file.partition[0], file.upper_bounds[1]) == (-1, b"\xff" * 8)
    assert footer_of(table).schema.to_arrow_schema().names == ["ns", "d", "s"]
    table.delete("s is null")
    assert table.scan().count() == 1


def test_a_table_of_another_format_gets_parquet(catalog):
    table = created(catalog, LONG, **{"write.format.default": "orc"})
    with pytest.warns(UserWarning, match="floeberg writes Parquet") as caught:
        table.append(pa.table({"a": [1, 2]}))
        table.delete("a = 1")
    assert len(caught) == 1 and rows_of(table) == [(2,)]


def test_locations_come_from_the_provider(catalog):
    by = [(1, tr.DayTransform()), (1, tr.BucketTransform(1)), (2, tr.IdentityTransform())]
    table = created(
        catalog, t.TimestampType(), STRING, by=by, **{"write.object-storage.enabled": "true"}
    )
    table.append(pa.table({"a": pa.array([86_400_000], pa.timestamp("ms")), "b": ["x/y z"]}))
    parts = files_of(table)[0].file_path.split("/")
    assert parts[-4:-1] == ["p0=1970-01-02", "p1=0", "p2=x%2Fy+z"] and parts[-9] == "data"
    assert rows_of(table) == [(86_400_000_000, "x/y z")]


def test_libraries_write_their_files_with_it(catalog):
    table, write_id = (
        created(catalog, t.DoubleType(), by=[(1, tr.IdentityTransform())]),
        uuid.uuid4(),
    )
    rows = pa.table({"a": [float("nan")]})
    files = stock._dataframe_to_data_files(
        table.metadata, rows, table.io, write_id, itertools.count(7)
    )
    [file] = pickle.loads(pickle.dumps(list(files)))
    assert file.file_path.endswith(f"00000-7-{write_id}.parquet")
    assert (file.nan_value_counts, file.spec_id) == ({1: 1}, table.spec().spec_id)
    with table.transaction() as transaction, transaction.update_snapshot().fast_append() as append:
        append.append_data_file(file)
    assert table.scan("a is nan").count() == 1


@pytest.mark.filterwarnings("ignore:Delete operation did not match")
@pytest.mark.parametrize("seed", range(25))
def test_dynamic_overwrite_replaces_the_partitions_rows_in_all_specs(catalog, seed):
    rng = random.Random(seed)
    kinds = [LONG, STRING, t.TimestampType(), t.DecimalType(9, 2), t.DateType()]
    table, model = created(catalog, *kinds), []
    terms = [(n, it) for n, kind in enumerate(kinds) for it in TRANSFORMS if it.can_transform(kind)]
    terms += [(n, tr.IdentityTransform()) for n in (0, 3)]

    def new_rows():
        values = [
            [rng.choice([None, *(VALUES[it](rng) for _ in "abc")]) for _ in range(20)]
            for it in kinds
        ]
        return list(zip(*values, strict=True)), pa.table(
            list(map(column_of, kinds, values)), list("abcde")
        )

    for round in range(3):
        rows, arrow = new_rows()
        table.append(arrow)
        model += rows
        with table.update_spec() as spec:
            for field in table.spec().fields:
                spec.remove_field(field.name)
        chosen = dict(rng.sample(terms, rng.randrange(1, 3)))
        with table.update_spec() as spec:
            for at, transform in chosen.items():
                spec.add_field("abcde"[at], transform, f"p{round}_{at}")

        def partition(row, chosen=chosen):
            return [transform.transform(kinds[at])(row[at]) for at, transform in chosen.items()]

        for _ in range(2):
            rows, arrow = new_rows()
            count = rng.choice([2, 20])
            table.dynamic_partition_overwrite(arrow[:count])
            replaced = list(map(partition, rows[:count]))
            model = [it for it in model if partition(it) not in replaced] + rows[:count]
            assert rows_of(table) == sorted(model, key=repr)


def test_dynamic_overwrites_of_other_buckets_both_commit_and_read_no_file(catalog):
    table = created(catalog, LONG, LONG, by=[(1, tr.BucketTransform(16))])
    table.append(pa.table({"a": [1, 34], "b": [0, 0]}))
    for file in files_of(table):
        local(file.file_path).unlink()
    catalog.load_table("db.t").dynamic_partition_overwrite(pa.table({"a": [1], "b": [1]}))
    table.dynamic_partition_overwrite(pa.table({"a": [34], "b": [2]}))
    assert rows_of(table) == [(1, 1), (34, 2)]


@pytest.fixture(params=[True, False])
def add(request, tmp_path, monkeypatch):
    monkeypatch.setattr(file_systems, "opens_local_files_plainly", lambda _: request.param)

    def add(table, columns, **options):
        pq.write_table(pa.table(columns), path := tmp_path / "given.parquet", **options)
        table.add_files([str(path)])
        return files_of(table)[0]

    return add


def test_added_files_claim_only_what_all_row_groups_prove(catalog, add):
    kinds = [STRING, t.DoubleType(), t.IntegerType(), t.TimestampType(), t.DecimalType(9, 2)]
    table = created(catalog, *kinds, by=[(4, tr.DayTransform())])
    columns = {
        "a": ["a", "z" * 5000] * 500,
        "b": [0.0, 1.0] * 500,
        "c": pa.array([None, 200] * 500, pa.uint8()),
        "d": pa.array([86_400_000, 86_400_001] * 500, pa.timestamp("ms")),
        "e": [Decimal("1.5")] * 1000,
    }
    file = add(table, columns, row_group_size=1)
    lower = {id: from_bytes(kinds[id - 1], it) for id, it in file.lower_bounds.items()}
    assert repr(lower) == repr({2: -0.0, 3: 200, 4: 86_400_000_000, 5: Decimal("1.50")})
    assert (file.partition[0], file.null_value_counts[3], file.nan_value_counts) == (1, 500, {})
    assert (file.record_count, len(file.split_offsets)) == (1000, 1000)
    assert file.file_size_in_bytes == local(file.file_path).stat().st_size


@pytest.mark.parametrize(
    ("kind", "transform", "values", "options", "reason"),
    [
        (LONG, tr.IdentityTransform(), [1], {"write_statistics": False}, "no statistics"),
        (LONG, tr.IdentityTransform(), [1, None], {}, "both nulls and values"),
        (LONG, tr.IdentityTransform(), [1, 2], {}, "more than one partition values"),
        (LONG, tr.BucketTransform(1), [1, 2], {}, "non-linear"),
        (t.DoubleType(), tr.IdentityTransform(), [1.0, float("nan")], {}, "may have NaN"),
        (STRING, tr.IdentityTransform(), ["a", "z" * 5000], {"row_group_size": 1}, "no statistics"),
    ],
)
def test_a_partition_that_is_not_proved_is_refused(
    catalog, add, kind, transform, values, options, reason
):
    table = created(catalog, kind, by=[(1, transform)])
    with pytest.raises(ValueError, match=f"given.parquet: Cannot infer .*{reason}"):
        add(table, {"a": values}, **options)
    assert not table.refresh().snapshots()


def test_partitions_that_are_proved(catalog, add):
    by = [(1, tr.BucketTransform(16)), (2, tr.IdentityTransform()), (3, tr.IdentityTransform())]
    table = created(catalog, LONG, LONG, LONG, by=by)
    file = add(table, {"a": [34, 34], "b": pa.array([None, None], pa.int64())})
    assert list(file.partition) == [3, None, None]
    with pytest.raises(ValueError, match="Mismatch in fields"):
        add(catalog.create_table("db.u", table.schema()), {"a": [dt.date(2020, 1, 1)]})


def test_an_added_file_that_would_be_misread_is_refused(catalog, add):
    mapping = '[{"field-id": 1, "names": ["a"]}]'
    table = created(catalog, t.IntegerType(), LONG, **{"schema.name-mapping.default": mapping})
    with pytest.raises(ValueError, match=r"name-mapping.default lacks it.*field b"):
        add(table, {"b": [1]})
    with pytest.raises(ValueError, match="too large for int"):
        add(table, {"a": pa.array([1, 2**31], pa.uint32())})


def test_names_that_are_sanitised_alike_stay_apart(catalog):
    rows = pa.table({"a b": [0], "a_x20b": [1]})
    table = catalog.create_table("db.t", rows.schema)
    table.append(rows)
    assert footer_of(table).schema.names == ["a_x20b", "a_x20b_2"] and rows_of(table) == [(0, 1)]


def test_the_two_zeros_are_two_partitions(catalog):
    table = created(catalog, t.FloatType(), LONG)
    table.append(pa.table({"a": pa.array([0.0, -0.0], pa.float32()), "b": [1, 2]}))
    table.update_spec().add_identity("a").commit()
    for zero, number in [(-0.0, 3), (0.0, 4), (0.0, 5)]:
        table.dynamic_partition_overwrite(
            pa.table({"a": pa.array([zero], pa.float32()), "b": [number]})
        )
    assert repr(rows_of(table)) == repr([(-0.0, 3), (0.0, 5)])


def test_rows_of_uneven_size_end_files_at_the_target(catalog):
    table = created(catalog, t.BinaryType(), **{"write.target-file-size-bytes": 1 << 20})
    rng = random.Random(1)
    table.append(pa.table({"a": [rng.randbytes(10_000) for _ in range(500)] + [b""] * 60_000}))
    assert max(it.file_size_in_bytes for it in files_of(table)) < 1.15 * (1 << 20)
