"""Commits share a table's history between copies of its metadata, and nobody can tell."""

import copy
import json
import pickle
from collections import Counter
from pathlib import Path

import pyarrow as pa
import pytest
from pyiceberg import types as t
from pyiceberg.io.pyarrow import PyArrowFile
from pyiceberg.table.update import RemoveSnapshotsUpdate

import floeberg
from support.tables import both, described, needs_reference, table_of

ROW = pa.table({"x": [9], "y": [9]})


@pytest.fixture
def table(catalog):
    floeberg.install()
    return table_of(catalog, t.LongType(), [[1], [2], [3]], partitioned=True)


def test_metadata_that_a_caller_holds_never_changes(catalog, table):
    held, other = table.metadata, catalog.load_table("db.t")
    before = copy.deepcopy(held)
    first, second = table.transaction(), table.transaction()
    first.append(ROW)
    staged = first.table_metadata
    first.table_metadata.snapshots.clear()
    first.table_metadata.properties["key"] = "value"
    assert len(first.table_metadata.snapshots) == 4 and len(second.table_metadata.snapshots) == 3
    first.delete("x = 1")
    first.commit_transaction()
    assert held == before == other.metadata and len(staged.snapshots) == 4
    assert not {id(it) for it in table.snapshots()} & {id(it) for it in other.snapshots()}


def test_copies_and_pickles_are_deep_and_plain(table):
    for made in (copy.deepcopy(table.metadata), pickle.loads(pickle.dumps(table.metadata))):
        assert made == table.metadata and type(made.snapshots) is list
        assert made.snapshots[0] is not table.metadata.snapshots[0]


def test_what_a_caller_changes_in_place_is_not_committed(catalog, table):
    table.properties["key"] = "value"
    table.snapshots()[0].summary["key"] = "value"
    del table.metadata.snapshots[1]
    table.append(ROW)
    stored = catalog.load_table("db.t")
    assert not stored.properties and stored.snapshots()[0].summary["key"] is None
    assert len(stored.snapshots()) == 4


def test_the_file_is_what_pyiceberg_would_write(catalog, table):
    path = Path(table.metadata_location.removeprefix("file://"))
    path.write_text(json.dumps(json.loads(path.read_text()), indent=2))
    table.refresh().append(ROW)
    table.maintenance.expire_snapshots().by_id(table.snapshots()[1].snapshot_id).commit()
    catalog.load_table("db.t").append(ROW)
    table.refresh().append(ROW)
    floeberg.uninstall()
    written = Path(table.metadata_location.removeprefix("file://")).read_text()
    assert json.loads(written) == json.loads(table.metadata.model_dump_json())
    assert catalog.load_table("db.t").metadata == table.metadata and len(table.snapshots()) == 5


def test_the_children_of_removed_snapshots_keep_their_parents_ids(table):
    first = table.snapshots()[0]
    many = [
        first.model_copy(update={"snapshot_id": n, "parent_snapshot_id": n - 1})
        for n in range(1, 600)
    ]
    metadata = table.metadata.model_copy(update={"snapshots": [*many, *table.snapshots()]})
    removal = RemoveSnapshotsUpdate(snapshot_ids=[n for n in range(599, 0, -1) if n % 7])
    table.metadata = metadata
    left = table.transaction()._apply((removal,)).table_metadata.snapshots
    assert left == [*many[6::7], *table.snapshots()[-3:]]


@pytest.mark.parametrize(
    "commit",
    [
        lambda it: it.append(ROW),
        lambda it: it.delete("x = 1"),
        lambda it: it.upsert(pa.table({"x": [1], "y": [7]}), ["x"]),
    ],
)
def test_no_more_requests_than_stock(catalog, monkeypatch, commit):
    calls = Counter()
    for name in ("open", "create", "_file_info"):
        real = getattr(PyArrowFile, name)
        monkeypatch.setattr(
            PyArrowFile,
            name,
            lambda *a, real=real, name=name, **k: calls.update([name]) or real(*a, **k),
        )
    monkeypatch.setattr("floeberg._bridge.file_systems._STOCK_FILE_IO", set())

    def count():
        table = table_of(catalog, t.LongType(), [[1, 5], [2], [3]])
        calls.clear()
        commit(table)
        counted = calls.copy()
        catalog.drop_table("db.t")
        return counted

    stock, ours = both(count)
    assert ours["open"] and ours <= stock


@needs_reference
def test_incremental_scans(table):
    first = table.snapshots()[0].snapshot_id
    table.delete("x = 2")
    settings = {"commit.manifest-merge.enabled": "true", "commit.manifest.min-count-to-merge": "2"}
    table.transaction().set_properties(settings).commit_transaction()
    table.append(ROW)
    scan = table.incremental_append_scan(from_snapshot_id_exclusive=first, row_filter="x != 3")
    stock, ours = both(lambda: sorted(described(scan.plan_files())))
    assert ours == stock and len(ours) == 2
    assert pa.table(floeberg.plan(scan))["partition"].to_pylist() == [{"x": 9}, {"x": 2}]
