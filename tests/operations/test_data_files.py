"""Data files as other writers leave them: without ids, in other types and formats, or damaged."""

import datetime as dt
import inspect
import os
import pickle
import random
import subprocess
import sys
import uuid
from decimal import Decimal

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import orc
from pyiceberg import types as t
from pyiceberg.expressions import AlwaysTrue
from pyiceberg.io.pyarrow import ArrowScan, schema_to_pyarrow
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
from pyiceberg.schema import Schema
from pyiceberg.typedef import Record

import floeberg
from floeberg._bridge.filters import everything
from floeberg._operations import read
from floeberg._operations.groups import plan_groups
from floeberg._storage.manifests import manifests_of
from floeberg._storage.store import Store
from support import deletes
from support.plain_reader import local
from support.tables import needs_reference, writes_v3

WRITES_BLOOM_FILTERS = "bloom_filter_options" in inspect.signature(pq.write_table).parameters
LONG = t.LongType()


@pytest.fixture(autouse=True)
def installed(stock_pyiceberg):
    floeberg.install()


def created(catalog, *kinds, version=2, required=False, mapped=False):
    fields = (t.NestedField(n, "abc"[n - 1], kind, required) for n, kind in enumerate(kinds, 1))
    table = catalog.create_table("db.t", Schema(*fields), properties={"format-version": version})
    if mapped:
        mapping = {"schema.name-mapping.default": table.schema().name_mapping.model_dump_json()}
        table.transaction().set_properties(mapping).commit_transaction()
    return table


def added(table, path, records, *partition):
    """Lists a file as it is, without statistics."""
    file = DataFile.from_args(
        content=DataFileContent.DATA,
        file_path=str(path),
        file_format=FileFormat(path.suffix[1:].upper()),
        partition=Record(*partition),
        record_count=records,
        file_size_in_bytes=path.stat().st_size,
    )
    with table.transaction() as transaction, transaction.update_snapshot().fast_append() as append:
        append.append_data_file(file)


@pytest.fixture
def add_parquet(tmp_path):
    def add(table, rows, *partition, **options):
        pq.write_table(rows, path := tmp_path / f"{uuid.uuid4()}.parquet", **options)
        added(table, path, len(rows), *partition)
        return path

    return add


def rows_of(table, *arguments, **options):
    scan = table.scan(*arguments, **options)
    rows = scan.to_arrow()
    rows.validate(full=True)
    assert scan.count() == len(rows)
    return [tuple(row.values()) for row in rows.to_pylist()]


def test_int96_in_the_year_9999(catalog, add_parquet):
    table, times = created(catalog, t.TimestampType(), mapped=True), [dt.datetime(9999, 12, 31, 1)]
    rows = pa.table({"a": [*times, dt.datetime(1, 1, 1)]})
    add_parquet(table, rows, use_deprecated_int96_timestamps=True, store_schema=False)
    assert rows_of(table, "a > '3000-01-01T00:00:00'") == [(times[0],)]
    table.delete("a < '1000-01-01T00:00:00'")
    assert rows_of(table) == [(times[0],)]


@pytest.mark.parametrize("stored", [{"a": [1, 2], "b": [5, 6]}, {"a": [1, 2]}])
def test_the_partition_value_comes_before_a_mapped_column(catalog, add_parquet, stored):
    table = created(catalog, LONG, LONG, required=True, mapped=True)
    table.update_spec().add_identity("b").commit()
    add_parquet(table, pa.table(stored), 7)
    assert rows_of(table) == rows_of(table, "b = 7 and a > 0") == [(1, 7), (2, 7)]


@pytest.mark.parametrize(("mapped", "expected"), [(True, (None, 1)), (False, (1, 2))])
def test_a_file_without_ids(catalog, add_parquet, mapped, expected):
    table = created(catalog, LONG, LONG, mapped=mapped)
    add_parquet(table, pa.table({"b": [1], "unknown": [2], "more": ["x"]}))
    assert rows_of(table) == [expected]


def test_plain_strings_and_a_dictionary(catalog):
    table = created(catalog, t.StringType())
    table.append(pa.table({"a": ["x"]}))
    table.append(pa.table({"a": pa.array(["y"]).dictionary_encode()}))
    assert sorted(rows_of(table)) == [("x",), ("y",)]


@writes_v3
def test_a_date_that_was_promoted(catalog, add_parquet):
    table = created(catalog, t.TimestampType(), version=3, mapped=True)
    add_parquet(table, pa.table({"a": [dt.date(1969, 12, 31), dt.date(2020, 1, 1)]}))
    assert rows_of(table, "a < '1970-01-01T00:00:00'") == [(dt.datetime(1969, 12, 31),)]


@pytest.mark.parametrize("shape", ["list", "map", "struct", "added"])
def test_a_required_field_under_a_null_struct(catalog, shape):
    point = t.StructType(t.NestedField(7, "x", LONG, required=True))
    kind, value = {
        "list": (t.ListType(8, point, False), [None, {"x": 1}]),
        "map": (t.MapType(8, LONG, 9, point, False), [(1, None), (2, {"x": 1})]),
        "struct": (t.StructType(t.NestedField(8, "p", point, required=True)), {"p": {"x": 1}}),
        "added": (LONG, 5),
    }[shape]
    table = created(catalog, LONG, kind)
    rows = [{"a": 0, "b": value}, {"a": 1, "b": value}, {"a": 2, "b": None}]
    table.append(pa.Table.from_pylist(rows, table.schema().as_arrow()))
    if shape == "added":
        table.update_schema().add_column("c", point).commit()
        rows = [row | {"c": None} for row in rows]
    assert table.scan().to_arrow_batch_reader().read_all().to_pylist() == rows
    table.delete("a = 0")
    assert table.scan().to_arrow().to_pylist() == rows[1:]


def test_a_dictionary_keeps_its_keys_and_order_and_may_outgrow_them(catalog, add_parquet):
    kind = pa.dictionary(pa.int8(), pa.string(), ordered=True)
    texts = [f"{n:03}" for n in range(256)]
    first, second = (pa.table({"a": pa.array(it, kind)}) for it in (texts[:128], texts[128:]))
    table = created(catalog, t.StringType(), mapped=True)
    add_parquet(table, first)
    assert table.scan().to_arrow() == first
    table.overwrite(pa.concat_tables([first, second]))
    assert table.scan().to_arrow()["a"].type == pa.dictionary(pa.int32(), pa.string())
    table.delete("a = '000'")
    assert rows_of(table) == [(it,) for it in texts[1:]]


@needs_reference
@pytest.mark.parametrize("kind", [pa.string_view(), pa.dictionary(pa.uint8(), pa.string())])
def test_dictionary_columns_of_any_stored_type(catalog, add_parquet, kind):
    if kind == pa.string_view() and pa.__version__ < "21":
        pytest.skip("it cannot write views")
    table = created(catalog, t.StringType(), mapped=True)
    add_parquet(table, pa.table({"a": pa.array(["x"]).cast(kind)}))
    found = table.scan().to_arrow(dictionary_columns=("a",))["a"]
    assert (found.type, found.to_pylist()) == (pa.dictionary(pa.int32(), pa.string()), ["x"])


def test_a_partition_value_within_a_struct_that_the_file_lacks(catalog, add_parquet):
    table = created(catalog, LONG, t.StructType(t.NestedField(7, "x", LONG)), mapped=True)
    table.update_spec().add_identity("b.x").commit()
    add_parquet(table, pa.table({"a": [0, 1]}), 7)
    table.delete("a = 0")
    assert rows_of(table, "b.x = 7") == [(1, {"x": 7})]


def test_orc_reads_only_what_is_needed(catalog, tmp_path):
    table = created(catalog, LONG, t.TimestampType(), mapped=True)
    orc.write_table(pa.table({"a": [1], "b": [dt.datetime(9999, 1, 1)]}), tmp_path / "a.orc")
    added(table, tmp_path / "a.orc", 1)
    assert rows_of(table, selected_fields=("a",)) == [(1,)]
    assert rows_of(table, selected_fields=("_pos",)) == [(0,)]


def test_orc_with_a_time(catalog, tmp_path):
    table = created(catalog, t.TimeType(), t.StringType(), mapped=True)
    orc.write_table(pa.table({"a": [3_600_000_001, 0], "b": ["x", "y"]}), tmp_path / "a.orc")
    added(table, tmp_path / "a.orc", 2)
    assert rows_of(table, "b = 'x'") == [(dt.time(1, 0, 0, 1), "x")]


def test_avro_by_its_ids(catalog, tmp_path):
    pairs = t.MapType(5, t.IntegerType(), 6, t.StringType(), False)
    table = created(catalog, t.DecimalType(9, 2), pairs, LONG)
    pair = [{"name": "key", "type": "int"}, {"name": "value", "type": ["null", "string"]}]
    decimal = {"type": "fixed", "name": "d", "size": 4, "logicalType": "decimal"}
    kinds = {
        3: "int",
        2: ["null", {"type": "array", "items": {"type": "record", "name": "p", "fields": pair}}],
        1: decimal | {"precision": 9, "scale": 2},
    }
    fields = [{"name": f"old{id}", "field-id": id, "type": kind} for id, kind in kinds.items()]
    rows = [
        {"old1": Decimal("-1.25"), "old2": [{"key": 1, "value": None}], "old3": 3},
        {"old1": Decimal("2.00"), "old2": None, "old3": 4},
    ]
    with (tmp_path / "a.avro").open("wb") as file:
        fastavro.writer(file, {"type": "record", "name": "r", "fields": fields}, rows, "deflate")
    added(table, tmp_path / "a.avro", 2)
    assert rows_of(table, "c > 0") == [(Decimal("-1.25"), [(1, None)], 3), (2, None, 4)]


@pytest.mark.parametrize("codec", ["none", "snappy", "gzip", "brotli", "lz4", "zstd"])
@pytest.mark.parametrize("pages", ["1.0", "2.0"])
def test_every_codec(catalog, add_parquet, codec, pages):
    table = created(catalog, LONG, LONG, t.ListType(9, LONG, False), mapped=True)
    rows = [(n, None, [n % 3] * (n % 4)) for n in range(3000)]
    arrow = pa.table(list(zip(*rows, strict=True)), table.schema().as_arrow())
    small_pages = {"data_page_size": 999, "write_batch_size": 99, "use_dictionary": ["b"]}
    add_parquet(table, arrow, compression=codec, data_page_version=pages, **small_pages)
    assert rows_of(table) == rows and rows_of(table, "a in (1500, 2999)") == rows[1500::1499]


@pytest.mark.skipif(pa.__version__ < "19", reason="it does not restore large types within a map")
def test_the_types_are_stocks(catalog):
    inner = t.StructType(t.NestedField(90, "n", t.IntegerType(), doc="a note"))
    kinds = [t.BooleanType(), t.FloatType(), t.DateType(), t.TimeType(), t.TimestamptzType()]
    kinds += [t.UUIDType(), t.FixedType(3), t.BinaryType(), t.DecimalType(30, 3), t.StringType()]
    kinds += [t.ListType(91, inner, False), t.MapType(92, t.StringType(), 93, LONG, False)]
    schema = Schema(*(t.NestedField(n, f"c{n}", kind) for n, kind in enumerate(kinds, 1)))
    table = catalog.create_table("db.t", schema)
    arrow = schema_to_pyarrow(table.schema(), include_field_ids=False)
    table.append(pa.Table.from_arrays([pa.nulls(2, it.type) for it in arrow], schema=arrow))
    table.update_schema().add_column("more", t.ListType(1, t.StringType(), False)).commit()
    ours = table.scan().to_arrow()
    floeberg.uninstall()
    assert ours.schema.equals(table.scan().to_arrow().schema, check_metadata=True)


@writes_v3
def test_metadata_columns(catalog):
    table = created(catalog, LONG, version=3)
    table.append(pa.table({"a": [10, 11, 12]}))
    table.append(pa.table({"a": [13, 14]}))
    table.delete("a = 10")
    names = ("_row_id", "a", "_pos", "_last_updated_sequence_number")
    found = rows_of(table, "a != 13", selected_fields=names)
    assert sorted(found) == [(11, 0, 1, 1), (12, 1, 2, 1), (14, 1, 4, 2)]
    files = {(task.file.file_path,) for task in table.scan().plan_files()}
    assert set(rows_of(table, selected_fields=("_file",))) == files


@writes_v3
def test_a_vector_with_a_position_past_the_end(catalog, add_parquet):
    table = created(catalog, LONG, version=3, mapped=True)
    path = add_parquet(table, pa.table({"a": [1, 2, 3]}))
    deletes.commit(table, *deletes.vectors(table, {str(path): [0, 3]}))
    with pytest.raises(floeberg.CorruptManifestError, match="has the position 3"):
        table.scan().to_arrow()


@pytest.mark.parametrize("listed_size", [0, -1, 1])
@pytest.mark.parametrize("io", ["pyarrow.PyArrowFileIO", "simulated"])
def test_a_large_file_by_parts(catalog, add_parquet, monkeypatch, io, listed_size):
    rng, count = random.Random(1), 300_000
    if io == "simulated":
        catalog.properties["py-io-impl"] = "support.simulation.turns.YieldingIO"
    table = created(catalog, LONG, t.BinaryType(), mapped=True)
    rows = pa.table({"a": range(count), "b": [rng.randbytes(16) for _ in range(count)]})
    with monkeypatch.context() as patch:
        real = DataFile.from_args

        def resized(file_size_in_bytes, **rest):
            return real(file_size_in_bytes=file_size_in_bytes + listed_size, **rest)

        patch.setattr(DataFile, "from_args", resized)
        path = add_parquet(table, rows, row_group_size=250_000)
    gone = {0, 124_999, 125_000, 250_000, *range(1, 9000, 2)}
    deletes.commit(table, deletes.position_delete(table, {str(path): sorted(gone)}))
    for text, wanted in [("a >= 0", range(count)), ("a in (2, 3, 125001)", [2, 125_001])]:
        kept = [it for it in wanted if it not in gone]
        found = table.scan(text, ("a", "b", "_pos")).to_arrow()
        assert found["_pos"].to_pylist() == found["a"].to_pylist() == kept
        assert found["b"] == rows["b"].take(kept)


@pytest.mark.parametrize("listed_size", [None, 1 << 30])
def test_a_large_file_on_s3(s3_catalog, listed_size):
    table, rng = created(s3_catalog, t.BinaryType()), random.Random(1)
    table.append(rows := pa.table({"a": [rng.randbytes(100) for _ in range(50_000)]}))
    [task] = table.scan().plan_files()
    task.file[5] = listed_size or task.file.file_size_in_bytes
    scan = ArrowScan(table.metadata, table.io, table.schema(), AlwaysTrue())
    assert scan.to_table([task])["a"] == rows["a"]


@pytest.mark.parametrize("seed", range(4))
def test_indexes_only_save_work(catalog, add_parquet, seed):
    rng, kinds = random.Random(seed), (LONG, t.StringType(), t.DoubleType())
    table = created(catalog, *kinds, mapped=True)

    def sometimes(value, *others):
        return rng.choice(others) if rng.random() < 0.02 else value

    rows = [
        (sometimes(n, None, 7), None if n // 100 == 3 else f"{n // 30:03}", sometimes(n / 2, None))
        for n in range(2000)
    ]
    blooms = {name: {"ndv": 1000} for name in "abc"}
    add_parquet(
        table,
        pa.table(list(zip(*rows, strict=True)), ["a", "b", "c"]),
        write_page_index=True,
        **({"bloom_filter_options": blooms} if WRITES_BLOOM_FILTERS else {}),
        row_group_size=1000,
        data_page_size=200,
        write_batch_size=10,
        use_dictionary=seed % 2 == 0,
    )
    for n in rng.sample(range(2000), 10):
        tests = {
            f"a in ({n}, 7)": lambda a, b, c, n=n: a in (n, 7),
            f"b = '{n // 30:03}' and c > {n / 2}": lambda a, b, c, n=n: (
                b == f"{n // 30:03}" and (c or 0) > n / 2
            ),
            f"b is null or c = {n / 2}": lambda a, b, c, n=n: b is None or c == n / 2,
        }
        for text, passes in tests.items():
            expected = [(*row, at) for at, row in enumerate(rows) if passes(*row)]
            assert rows_of(table, text, ("*", "_pos")) == expected


@pytest.mark.parametrize(
    ("options", "spared", "needed"),
    [
        ({"write_page_index": True}, 1998, 2),
        pytest.param(
            {"bloom_filter_options": {"a": {"ndv": 1000}}},
            3,
            2,
            marks=pytest.mark.skipif(not WRITES_BLOOM_FILTERS, reason="needs a later PyArrow"),
        ),
    ],
)
def test_an_index_spares_a_damaged_page(catalog, add_parquet, options, spared, needed):
    table, rows = created(catalog, LONG, mapped=True), pa.table({"a": range(0, 2000, 2)})
    small_pages = {"data_page_size": 400, "write_batch_size": 10, "use_dictionary": False}
    path = add_parquet(table, rows, compression="gzip", **small_pages, **options)
    path.write_bytes(path.read_bytes().replace(b"\x1f\x8b\x08", b"\0\0\0", 1))
    assert rows_of(table, f"a = {spared}") == [(spared,)] * (spared % 2 == 0)
    with pytest.raises(floeberg.CorruptManifestError):
        rows_of(table, f"a = {needed}")


def test_over_two_gigabytes_of_text_come_in_small_batches(catalog, tmp_path):
    table, path = created(catalog, t.StringType(), mapped=True), tmp_path / "a.parquet"
    # Its footers do not tell how long the values are.
    pl = pytest.importorskip("polars")
    one = pl.Series("a", ["x" * 30_000] * 80_000, pl.Categorical).to_frame()
    one.write_parquet(path, metadata={"ARROW:schema": ""})
    added(table, path, len(one))
    sizes = [batch.nbytes for batch in table.scan().to_arrow_batch_reader()]
    assert sum(sizes) > 2**31 and max(sizes) < 17 << 20


@pytest.mark.skipif(sys.platform != "linux", reason="it forks")
def test_a_forked_child_finishes_a_stream(catalog, add_parquet):
    table = created(catalog, LONG, mapped=True)
    for n in range(30):
        add_parquet(table, pa.table({"a": [n]}))
    reader = table.scan().to_arrow_batch_reader()
    count = len(next(reader)) + len(next(reader))
    if (child := os.fork()) == 0:
        os._exit(count + sum(map(len, reader)))
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 30


READ_ALONE = """
import pickle, sys
from floeberg._bridge.filters import everything
from floeberg._operations.read import RowReader, request_for
from floeberg._storage.store import Store

metadata, io, tasks = pickle.load(sys.stdin.buffer)
request = request_for(metadata, metadata.schema(), everything())
for files, deletes in tasks:
    rows = RowReader(metadata, Store(io), deletes).table(request, files, metadata.schema())
    print(*rows["a"])
"""


def test_a_task_is_read_in_another_process(catalog, add_parquet):
    table = created(catalog, LONG, mapped=True)
    for first in (0, 10):
        path = add_parquet(table, pa.table({"a": range(first, first + 4)}))
        deletes.commit(table, deletes.position_delete(table, {str(path): [first // 10]}))
    keys = pa.table([[3, 12]], table.schema().as_arrow())
    deletes.commit(table, deletes.equality_delete(table, keys, [1]))
    manifests = manifests_of(Store(table.io), [table.current_snapshot()])
    groups = plan_groups(table.metadata, manifests, everything(), takes_all=True)
    [(files, all_deletes)] = (it.task for it in groups)
    tasks = [read.task_of([it], all_deletes) for it in files]
    assert [len(task.deletes.files) for task in tasks] == [2, 2]
    given = pickle.dumps((table.metadata, table.io, tasks))
    printed = subprocess.check_output([sys.executable, "-c", READ_ALONE], input=given)
    assert sorted(printed.decode().splitlines()) == ["1 2", "10 13"]


def test_a_file_that_is_cut_or_has_other_rows_is_named(catalog, add_parquet):
    table = created(catalog, LONG, mapped=True)
    path = add_parquet(table, pa.table({"a": [1, 2, 3]}))
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(floeberg.CorruptManifestError, match=f"{path.name}.*cut short"):
        table.scan().to_arrow()
    pq.write_table(pa.table({"a": [1, 2]}), path)
    with pytest.raises(floeberg.CorruptManifestError, match=f"{path.name}.*2 rows.*lists 3"):
        table.scan().to_arrow()


def test_random_damage_gives_valid_rows_or_names_the_file(catalog):
    table = created(catalog, LONG, t.ListType(5, t.StringType(), False))
    table.append(pa.table({"a": [1, None, 3], "b": [["x", None], None, []]}))
    [task] = table.scan().plan_files()
    path, rng, failures = local(task.file.file_path), random.Random(1), 0
    whole = path.read_bytes()
    for _ in range(400):
        damaged = bytearray(whole)
        damaged[rng.randrange(len(whole))] = rng.randrange(256)
        path.write_bytes(damaged)
        try:
            table.scan().to_arrow().validate(full=True)
        except ValueError as error:
            failures += 1
            assert path.name in str(error)
    assert failures > 20


def test_schemas_that_do_not_fit(catalog, add_parquet):
    one = t.StructType(t.NestedField(7, "n", LONG))
    kinds = [LONG, t.StringType(), one, t.ListType(8, one, False), t.MapType(8, LONG, 9, LONG)]
    values = [1, "x", {"n": 1}, [{"n": 1}], [1], {"other": [1]}, 0.5, [{"n": 1, "m": 2, "o": 3}]]
    fitting = set()
    for at, kind in enumerate(kinds):
        for number, value in enumerate(values):
            table = created(catalog, kind, mapped=True)
            path = add_parquet(table, pa.table({"a": [value, None]}))
            try:
                assert rows_of(table)[1] == (None,)
                fitting.add((at, number))
            except floeberg.CorruptManifestError as error:
                assert path.name in str(error) and "decoder has failed" not in str(error)
            catalog.drop_table("db.t")
    assert fitting == {(0, 0), (1, 1), (2, 2), (2, 5), (3, 3), (3, 7)}
