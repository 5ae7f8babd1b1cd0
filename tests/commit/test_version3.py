"""Commits to format version 3. Row ids are worked out by the spec's rules, with fastavro."""

import datetime as dt
import json
import os
import random
from decimal import Decimal

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg import types as t
from pyiceberg.table import StaticTable

import floeberg
from support import deletes, rest
from support.folders import on_disk
from support.histories import CHANGES, WRITES, History
from support.model import exactly
from support.plain_reader import LAST_UPDATED, ROW_ID, PlainReader, local
from support.tables import writes_v3

SCHEMA, V3 = pa.schema({"id": pa.int64()}), {"format-version": "3"}

pytestmark = writes_v3


@pytest.fixture(autouse=True)
def installed():
    floeberg.install()


@pytest.fixture(params=["sql", "rest"])
def any_catalog(request, catalog, tmp_path):
    if request.param == "sql":
        yield catalog
    else:
        with rest.rest_catalog(rest.Tables(tmp_path.as_uri())) as served:
            yield served


def rows(*ids):
    return pa.table([ids], SCHEMA)


def records(location):
    with local(location).open("rb") as file:
        return list(fastavro.reader(file))


def lineage(table, ref="main"):
    """Each live row's id and last update, by the plain reader."""
    key, snapshot = table.schema().find_field("id").field_id, table.snapshot_by_name(ref)
    snapshot = json.loads(snapshot.model_dump_json())
    found = {it[key]: (it[ROW_ID], it[LAST_UPDATED]) for it in PlainReader().rows(snapshot)}
    row_ids = {row_id for row_id, _ in found.values()}
    assert len(row_ids) == len(found) and all(it < table.metadata.next_row_id for it in row_ids)
    return found


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", "6"))))
def test_untouched_rows_keep_their_lineage(any_catalog, seed):
    history = History(any_catalog, random.Random(seed), **{"format-version": "3312"[seed % 4]})
    history.step("append")
    history.table.transaction().upgrade_table_version(3).commit_transaction()
    history.step("append")
    for _ in range(8):
        before, old_rows = lineage(history.table), list(history.rows)
        history.step(*WRITES)
        untouched = [row["id"] for row in history.rows if any(row is old for old in old_rows)]
        history.step(*CHANGES)
        if history.rng.random() < 0.3:
            floeberg.rewrite_manifests(history.table)
            floeberg.expire_snapshots(history.table, older_than=dt.timedelta(0))
        after = lineage(history.table)
        assert [after[id] for id in untouched] == [before[id] for id in untouched]
        assert all(after[id][0] == before[id][0] for id in after.keys() & before.keys())
        assert exactly(history.flat(history.table.scan().to_arrow())) == exactly(history.rows)


def test_stale_writers_and_branches_share_no_row_id(any_catalog):
    table = any_catalog.create_table("db.t", SCHEMA, properties=dict(V3))
    table.append(rows(0, 1))
    table.manage_snapshots().create_branch(table.current_snapshot().snapshot_id, "side").commit()
    first, second, third = (any_catalog.load_table("db.t") for _ in range(3))
    first.append(rows(2))
    second.append(rows(3, 4), branch="side")
    third.append(rows(5))
    table.refresh()
    assert lineage(table) | lineage(table, "side") == {
        0: (0, 1),
        1: (1, 1),
        2: (2, 2),
        3: (3, 3),
        4: (4, 3),
        5: (5, 4),
    }
    assert [(it.first_row_id, it.added_rows) for it in table.snapshots()] == [
        (0, 2),
        (2, 1),
        (3, 2),
        (5, 1),
    ]


def test_a_writer_that_missed_the_upgrade(catalog):
    table = catalog.create_table("db.t", SCHEMA)
    catalog.load_table("db.t").transaction().upgrade_table_version(3).commit_transaction()
    table.append(rows(7))
    assert lineage(table) == {7: (0, 1)}


def test_created_in_a_transaction_with_added_files(catalog, tmp_path):
    pq.write_table(rows(8, 9), tmp_path / "ready.parquet")
    with catalog.create_table_transaction("db.t", SCHEMA, properties=dict(V3)) as transaction:
        transaction.append(rows(7))
        transaction.add_files([str(tmp_path / "ready.parquet")])
    assert lineage(catalog.load_table("db.t")) == {7: (0, 1), 8: (1, 2), 9: (2, 2)}


@pytest.mark.parametrize(("condition", "left"), [("id < 3", [4, 5]), ("id = 1", [2, 4, 5])])
def test_a_vector_goes_with_its_file(catalog, condition, left):
    table = catalog.create_table("db.t", SCHEMA, properties=dict(V3))
    table.append(rows(0, 1, 2))
    table.append(rows(3, 4, 5))
    paths = [task.file.file_path for task in table.scan().plan_files()]
    deletes.commit(table, *deletes.vectors(table, dict.fromkeys(paths, (0,))))
    table.delete(condition)
    summary = table.current_snapshot().summary
    totals = ["removed-dvs", "total-delete-files", "total-position-deletes"]
    assert [summary[key] for key in totals] == ["1"] * 3 and len(table.inspect.delete_files()) == 1
    assert sorted(table.scan().to_arrow()["id"].to_pylist()) == left
    assert all(lineage(table)[id][0] == id for id in left)


def edited(catalog, edit):
    table = catalog.create_table("db.t", SCHEMA, properties=dict(V3))
    table.append(rows(1, 2))
    table.append(rows(3))
    metadata = json.loads((path := local(table.metadata_location)).read_text())
    edit(metadata)
    path.write_text(json.dumps(metadata))
    return catalog.load_table("db.t")


def with_column(**field):
    def edit(metadata):
        metadata["schemas"][0]["fields"].append(
            {"id": 2, "name": "more", "required": False, **field}
        )
        metadata["last-column-id"] = 2

    return edit


@pytest.mark.parametrize(
    ("edit", "name"),
    [
        (lambda it: it.update({"encryption-keys": [{"key-id": "k"}]}), "encryption-keys"),
        (lambda it: it["properties"].update({"encryption.key-id": "k"}), "encryption.key-id"),
        (with_column(type="int", collation="x"), "collation"),
        (with_column(type="geometry"), "'more', of type geometry"),
    ],
)
def test_what_would_be_lost_is_refused_before_any_file(catalog, edit, name):
    before = on_disk(table := edited(catalog, edit))
    for write in (table.append, table.overwrite, lambda it: table.upsert(it, ["id"])):
        with pytest.raises(floeberg.UnsupportedManifestError, match=name):
            write(rows(1, 9))
    assert on_disk(table) == before


def test_expiry_keeps_unknown_keys_of_snapshots(catalog):
    table = edited(catalog, lambda it: it["snapshots"][1].update(new=1))
    floeberg.uninstall()
    assert floeberg.expire_snapshots(table, older_than=dt.timedelta(0)).snapshots_expired == 1
    assert json.loads(local(table.metadata_location).read_text())["snapshots"][0]["new"] == 1


def test_expiry_loses_no_metadata_either(catalog):
    table = edited(catalog, lambda it: it.update(new=1))
    floeberg.uninstall()
    before = on_disk(table)
    with pytest.raises(floeberg.UnsupportedManifestError, match="would drop 'new'"):
        floeberg.expire_snapshots(table, older_than=dt.timedelta(0))
    assert on_disk(table) == before


@pytest.mark.parametrize(
    ("kind", "stored", "value"),
    [
        ("date", "2020-01-02", dt.date(2020, 1, 2)),
        ("decimal(9, 2)", "1.50", Decimal("1.50")),
        ("int", 0, 0),
    ],
)
def test_defaults_outlive_commits(catalog, kind, stored, value):
    defaults = {"initial-default": stored, "write-default": stored}
    table = edited(catalog, with_column(type=kind, **defaults))
    table.append(pa.table({"id": [4], "more": [value]}).cast(table.schema().as_arrow()))
    table.delete("id = 1")
    assert table.scan().to_arrow()["more"].to_pylist() == [value] * 3
    field = json.loads(local(table.metadata_location).read_text())["schemas"][0]["fields"][1]
    assert defaults.items() <= field.items()


@pytest.mark.parametrize("transform", [None, "identity", "hour", "bucket[4]"])
def test_nanoseconds(catalog, transform):
    pytest.importorskip("pandas")
    table = catalog.create_table("db.t", SCHEMA, properties=dict(V3))
    table.update_schema().add_column("at", t.TimestampNanoType()).commit()
    if transform:
        table.update_spec().add_field("at", transform, "part").commit()
    table.append(data := rows(1, 2).append_column("at", pa.array([1, 1001], pa.timestamp("ns"))))
    table.delete("id = 1")
    found = StaticTable.from_metadata(table.metadata_location).scan(
        "at > '1970-01-01T00:00:00.000001'"
    )
    assert found.to_arrow().equals(data.slice(1))
