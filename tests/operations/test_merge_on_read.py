"""Deletes and upserts that write vectors and position files."""

import json
import pickle
import struct

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg import types as t
from pyiceberg.exceptions import ValidationException
from pyiceberg.io.pyarrow import PyArrowFile
from pyiceberg.schema import Schema

import floeberg
from floeberg._bridge import file_systems
from floeberg._operations import keys
from support import deletes, rest
from support.engines import with_duckdb, with_polars
from support.folders import needed, on_disk
from support.plain_reader import PlainReader, local, metadata_at
from support.tables import CAN_WRITE_V3, needs_reference, writes_v3

SCHEMA = pa.schema({"id": pa.int64(), "part": pa.int32(), "text": pa.string()})
MERGING = {"write.delete.mode": "merge-on-read", "write.merge.mode": "merge-on-read"}
PATH_ID = 2147483546


@pytest.fixture(autouse=True)
def installed(stock_pyiceberg):
    floeberg.install()


def rows(ids, text="old"):
    return pa.table([ids, [it // 10 for it in ids], [text] * len(ids)], SCHEMA)


def created(catalog, version, properties=MERGING):
    """Three partitions, each a file of ten rows."""
    properties = {"format-version": version, "commit.retry.min-wait-ms": 0, **properties}
    table = catalog.create_table("db.t", SCHEMA, properties=properties)
    table.update_spec().add_identity("part").commit()
    table.append(rows(range(30)))
    return table


@pytest.fixture(params=[2, 3] if CAN_WRITE_V3 else [2])
def table(catalog, request):
    return created(catalog, request.param)


def ids(table):
    return sorted(table.scan().to_arrow()["id"].to_pylist())


def live(table, content):
    snapshot = metadata_at(table.metadata_location)["snapshots"][-1]
    return [it.file for it in PlainReader().entries(snapshot) if it.file["content"] == content]


def other(table):
    return table.catalog.load_table(table.name())


def test_each_file_ends_with_one_delete_of_its_own(table):
    data = live(table, 0)
    table.delete("id in (1, 11)")
    table.delete("id = 2")
    table.overwrite(rows([12], "new"), "id = 12")
    assert ids(table) == [it for it in range(30) if it not in (1, 2, 11)]
    assert all(it in live(table, 0) for it in data)
    found = sorted((it["partition"]["part"], it["record_count"]) for it in live(table, 1))
    assert found == [(0, 2), (1, 2)]
    operations = [it.summary.operation.value for it in table.snapshots()]
    assert operations == ["append", "delete", "delete", "delete", "append"]
    summary, kind = (
        table.snapshots()[2].summary,
        "dvs" if table.format_version == 3 else "position-delete-files",
    )
    counts = [
        f"added-{kind}",
        f"removed-{kind}",
        "added-position-deletes",
        "removed-position-deletes",
    ]
    counts += ["total-delete-files", "total-position-deletes", "total-records"]
    assert [int(summary[it]) for it in counts] == [1, 1, 2, 1, 2, 3, 30]


def test_a_file_without_a_live_row_goes_with_its_deletes(table):
    table.delete("id in (0, 2, 4, 6, 8, 13)")
    table.delete("id in (1, 3, 5, 7, 9)")
    assert (len(live(table, 0)), len(live(table, 1))) == (2, 1)
    key = pa.table([[10]], table.schema().select("id").as_arrow())
    deletes.commit(table, deletes.equality_delete(table, key, [1], deletes.Record(1)))
    table.delete("id > 10 and id < 20")
    assert ids(table) == list(range(20, 30))
    assert (len(live(table, 0)), live(table, 1), live(table, 2)) == (1, [], [])


def test_a_position_file(catalog):
    table = created(catalog, 2)
    table.delete("id in (7, 3)")
    [file], [data] = live(table, 1), [it for it in live(table, 0) if it["partition"]["part"] == 0]
    stored = pq.read_table(local(file["file_path"]))
    assert stored.to_pydict() == {"file_path": [data["file_path"]] * 2, "pos": [3, 7]}
    assert not any(it.nullable for it in stored.schema)
    for bounds in ("lower_bounds", "upper_bounds"):
        assert {"key": PATH_ID, "value": data["file_path"].encode()} in file[bounds]


@writes_v3
def test_a_commits_vectors_share_a_puffin_file(catalog):
    table = created(catalog, 3)
    table.delete("id in (1, 2, 25)")
    vectors = live(table, 1)
    [path] = {it["file_path"] for it in vectors}
    data = local(path).read_bytes()
    length, flags, magic = struct.unpack("<ii4s", data[-12:])
    assert (data[:4], data[-length - 16 : -length - 12], flags, magic) == (magic, magic, 0, b"PFA1")
    assert json.loads(data[-length - 12 : -12])["blobs"] == [
        {
            "type": "deletion-vector-v1",
            "fields": [2147483645],
            "snapshot-id": -1,
            "sequence-number": -1,
            "offset": it["content_offset"],
            "length": it["content_size_in_bytes"],
            "properties": {
                "referenced-data-file": it["referenced_data_file"],
                "cardinality": str(it["record_count"]),
            },
        }
        for it in vectors
    ]
    assert {it["file_size_in_bytes"] for it in vectors} == {len(data)}


@writes_v3
def test_a_vector_takes_in_the_position_deletes_from_before_an_upgrade(catalog):
    table = created(catalog, 2)
    table.append(rows([5]))
    paths = [it["file_path"] for it in live(table, 0) if it["partition"]["part"] == 0]
    table.delete("id = 3")
    deletes.commit(
        table, deletes.position_delete(table, dict.fromkeys(paths, (0,)), deletes.Record(0))
    )
    stale = other(table)
    table.transaction().upgrade_table_version(3).commit_transaction()
    stale.delete("id = 4")
    assert ids(stale) == [1, 2, *range(5, 30)]
    assert sorted((it["file_format"], it["record_count"]) for it in live(stale, 1)) == [
        ("PARQUET", 2),
        ("PUFFIN", 3),
    ]


def test_version_1_and_the_default_write_files_again(catalog):
    for version, properties in [(1, MERGING), (2, {})]:
        table = created(catalog, version, properties)
        table.delete("id = 1")
        table.upsert(rows([2], "new"), ["id"])
        assert (
            len(ids(table)) == 29 and table.current_snapshot().summary["total-delete-files"] == "0"
        )
        catalog.drop_table("db.t")


def test_two_writers_that_delete_from_one_file(table):
    other(table).delete("id = 1")
    table.delete("id = 2")
    other(table).upsert(rows([3], "theirs"), ["id"])
    table.upsert(rows([4], "ours"), ["id"])
    assert ids(table) == [0, *range(3, 30)] and table.scan("text != 'old'").count() == 2
    assert [it["record_count"] for it in live(table, 1)] == [4]
    assert not [it for it in on_disk(table) - needed(table) if it.suffix != ".json"]


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        (
            lambda it: it.upsert(rows([1], "a"), ["id"]),
            lambda it: it.upsert(rows([1], "b"), ["id"]),
        ),
        (lambda it: it.delete("id = 1"), lambda it: it.upsert(rows([1], "b"), ["id"])),
        (lambda it: it.upsert(rows([1], "a"), ["id"]), lambda it: it.delete("id = 1")),
        (lambda it: it.delete("part = 0"), lambda it: it.delete("id = 1")),
        (lambda it: it.delete("id = 1"), lambda it: it.overwrite(rows([1]), "id = 1")),
    ],
)
def test_conflicts(table, theirs, ours):
    theirs(first := other(table))
    with pytest.raises(ValidationException):
        ours(table)
    assert table.refresh().metadata_location == first.metadata_location


def test_steps_of_one_transaction_build_on_each_other(table):
    transaction = table.transaction()
    transaction.append(rows([30, 31, 32]))
    transaction.delete("id in (1, 30)")
    transaction.upsert(rows([2, 31], "new"), ["id"])
    other(table).append(rows([40]))
    transaction.commit_transaction()
    assert ids(table) == [0, *range(2, 30), 31, 32, 40]
    assert [it["record_count"] for it in live(table, 1)] == [2, 2]


def test_a_transaction_with_deletes_can_be_pickled(tmp_path):
    with rest.rest_catalog(rest.Tables(tmp_path.as_uri())) as catalog:
        transaction = created(catalog, 2).transaction()
        transaction.delete("id = 1")
        copy = pickle.loads(pickle.dumps(transaction))
        catalog.load_table("db.t").append(rows([40]))
        assert ids(copy.commit_transaction()) == [0, *range(2, 30), 40]


@needs_reference
def test_other_engines_read_the_same_rows(table):
    table.delete("id < 3 or id = 15")
    table.upsert(rows([4, 16, 50], "new"), ["id"])
    expected = table.scan().to_arrow().sort_by("id").to_pylist()
    floeberg.uninstall()
    assert len(expected) == 27
    for found in (table.scan().to_arrow(), with_polars(table), with_duckdb(table)):
        assert found.sort_by("id").to_pylist() == expected


@writes_v3
@pytest.mark.parametrize("properties", [MERGING, {}])
def test_an_updated_row_keeps_its_id(catalog, properties):
    def lineage():
        columns = ("id", "_row_id", "_last_updated_sequence_number")
        found = table.scan(selected_fields=columns).to_arrow().to_pylist()
        return {it["id"]: (it[columns[1]], it[columns[2]]) for it in found}

    table = created(catalog, 3, properties)
    for text in ("new", "newer"):
        before = lineage()
        result = table.upsert(pa.concat_tables([rows([5]), rows([21, 6], text)]), ["id"])
        now = table.metadata.last_sequence_number
        assert result.rows_updated == 2
        assert lineage() == before | {it: (before[it][0], now) for it in (6, 21)}


@pytest.mark.parametrize("properties", [MERGING, {}])
def test_an_upsert_opens_each_file_once(catalog, monkeypatch, properties):
    table = created(catalog, 2, properties)
    opened, real = [], PyArrowFile.open
    monkeypatch.setattr(file_systems, "opens_local_files_plainly", lambda _: False)
    monkeypatch.setattr(
        PyArrowFile, "open", lambda it, **kw: opened.append(it.location) or real(it, **kw)
    )
    table.upsert(rows([1, 11], "new"), ["id"])
    assert len([it for it in opened if it.endswith(".parquet")]) == 2


NESTED = pa.struct({"list": pa.list_(pa.float64()), "map": pa.map_(pa.string(), pa.int64())})


@pytest.mark.parametrize(
    ("old", "new", "differs"),
    [
        (
            {"list": [float("nan")], "map": {"a": 1}},
            {"list": [float("nan")], "map": {"a": 1}},
            False,
        ),
        ({"list": [0.0]}, {"list": [-0.0]}, True),
        ({"list": []}, {"list": None}, True),
        ({"list": [None]}, {"list": []}, True),
        ({"map": {"a": 1}}, {"map": {"a": None}}, True),
        ({}, None, True),
        (None, None, False),
    ],
)
def test_nested_values_are_compared(catalog, old, new, differs):
    old, new = (pa.table({"id": [1, 2], "s": pa.array([{}, it], NESTED)}) for it in (old, new))
    table = catalog.create_table("db.t", old.schema)
    table.append(old)
    assert table.upsert(new, ["id"]).rows_updated == differs
    assert repr(table.scan().to_arrow().sort_by("id").to_pylist()) == repr(new.to_pylist())


def test_rows_that_lack_a_nested_field_are_refused(catalog):
    whole = pa.table({"id": [1], "s": [[{"x": 1, "y": 2}]]})
    table = catalog.create_table("db.t", whole.schema)
    table.append(whole)
    with pytest.raises(ValueError, match=r"the rows lack \['s.element.y'\]"):
        table.upsert(pa.table({"id": [1], "s": [[{"x": 5}]]}), ["id"])


@pytest.mark.parametrize("key", [["id"], ["text", "id"], ["text"]])
def test_many_keys_get_a_coarse_filter_and_exact_rows(catalog, monkeypatch, key):
    monkeypatch.setattr(keys, "_MOST_COMBINATIONS", 2)
    monkeypatch.setattr(keys, "_MOST_VALUES", 2)
    schema = Schema(
        t.NestedField(1, "id", t.LongType()),
        t.NestedField(2, "text", t.StringType()),
        t.NestedField(3, "n", t.LongType()),
    )
    table = catalog.create_table("db.t", schema, properties=MERGING)

    def numbered(ids, n):
        return pa.table({"id": ids, "text": [f"{it:06}" for it in ids], "n": [n] * len(ids)})

    table.append(numbered(range(100_000), 0))
    result = table.upsert(numbered(range(2, 200_000, 2), 1), key)
    assert (result.rows_updated, result.rows_inserted) == (49_999, 50_000)
    assert (table.scan().count(), table.scan("n = 0").count()) == (150_000, 50_001)


@pytest.mark.parametrize("properties", [MERGING, {}])
def test_a_staged_upsert_is_one_snapshot(catalog, properties):
    table = created(catalog, 2, properties)
    table.append(rows([40]))
    table.upsert(rows([1, 40, 50], "new"), ["id"], branch=None)
    staged = table.scan(snapshot_id=table.snapshots()[2].snapshot_id).to_arrow()
    assert sorted(staged["id"].to_pylist()) == [*range(30), 40, 50] and len(table.snapshots()) == 3


def test_several_deletes_of_a_transaction_start_over(table):
    with table.transaction() as transaction:
        transaction.delete("id = 1")
        transaction.delete("id = 11")
        transaction.delete("id in (20, 21, 22, 23, 24, 25, 26, 27, 28, 29)")
        other(table).delete("id in (2, 22)")
    assert ids(table) == [0, *range(3, 11), *range(12, 20)]


def test_a_column_with_the_name_of_the_position(catalog):
    table = catalog.create_table("db.t", pa.schema({"id": pa.int64(), "_pos": pa.int64()}))
    table.append(pa.table({"id": [1, 2], "_pos": [1, 0]}))
    table.upsert(pa.table({"id": [1], "_pos": [7]}), ["id"])
    assert table.scan().to_arrow().sort_by("id")["_pos"].to_pylist() == [7, 0]


@pytest.mark.parametrize(
    "name",
    [
        "write.delete.mode",
        "write.delete.isolation-level",
        "write.parquet.compression-codec",
        "write.avro.compression-codec",
    ],
)
def test_a_misspelt_property_is_named_at_once(catalog, name):
    floeberg.install()
    table = catalog.create_table("db.t", pa.schema({"x": pa.int64()}))
    table.append(pa.table({"x": [1, 2]}))
    table.transaction().set_properties({name: "bogus"}).commit_transaction()
    with pytest.raises(ValueError, match=f"{name} must be .+ or .+, not 'bogus'"):
        table.delete("x = 1")
    assert table.refresh().scan().count() == 2


def test_an_upsert_refuses_a_stream(catalog):
    floeberg.install()
    rows = pa.table({"x": [1]})
    with pytest.raises(ValueError, match="not RecordBatchReader"):
        catalog.create_table("db.t", rows.schema).upsert(rows.to_reader(), ["x"])
