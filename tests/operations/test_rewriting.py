"""`rewrite_manifests` changes how entries are grouped, and nothing else."""

import pyarrow as pa
import pytest
from pyiceberg import types as t

import floeberg
from support.folders import before_commit, needed, on_disk, values
from support.tables import table_of


@pytest.fixture
def table(catalog):
    floeberg.install()
    table = table_of(catalog, t.LongType(), [range(n, 40, 4) for n in range(4)], partitioned=True)
    floeberg.uninstall()
    return table


def entries(table):
    found = [
        it
        for manifest in table.current_snapshot().manifests(table.io)
        for it in floeberg.pyiceberg.fetch_manifest_entry(manifest, table.io)
    ]
    return {it.data_file.file_path: [*it._data[1:4], *it.data_file._data] for it in found}


def test_entries_stay_as_they_are_in_the_order_of_their_partitions(table):
    table.transaction().set_properties(
        {"commit.manifest.target-size-bytes": "4500"}
    ).commit_transaction()
    before, files = entries(table), on_disk(table)
    preview = floeberg.rewrite_manifests(table, dry_run=True)
    assert on_disk(table) == files
    result = floeberg.rewrite_manifests(table)
    assert result == preview and (result.manifests_replaced, result.entries_moved) == (4, 40)
    assert entries(table) == before and result.snapshot_id == table.current_snapshot().snapshot_id
    manifests = table.current_snapshot().manifests(table.io)
    assert len(manifests) == result.manifests_after > 1
    assert [
        it.data_file.partition[0] for m in manifests for it in m.fetch_manifest_entry(table.io)
    ] == list(range(40))
    summary = table.current_snapshot().summary
    assert (summary.operation.value, summary["total-data-files"]) == ("replace", "40")
    assert floeberg.rewrite_manifests(table).snapshot_id is None and len(table.snapshots()) == 5


def test_a_branch(table):
    table.manage_snapshots().create_branch(table.snapshots()[1].snapshot_id, "side").commit()
    head = table.current_snapshot()
    assert floeberg.rewrite_manifests(table, branch="side").entries_moved == 20
    assert table.current_snapshot() == head
    with pytest.raises(ValueError, match="no branch 'other'"):
        floeberg.rewrite_manifests(table, branch="other")


def test_an_empty_table(catalog):
    assert floeberg.rewrite_manifests(table_of(catalog, t.LongType(), [])).snapshot_id is None


@pytest.mark.parametrize(
    ("meanwhile", "expected", "manifests"),
    [
        (lambda it: it.append(pa.table({"x": [40], "y": [0]})), range(41), 2),
        (lambda it: it.delete("x = 0"), range(1, 40), 1),
    ],
)
def test_a_commit_that_lands_meanwhile_is_kept(
    catalog, table, monkeypatch, meanwhile, expected, manifests
):
    before_commit(monkeypatch, catalog, lambda: meanwhile(catalog.load_table("db.t")))
    assert floeberg.rewrite_manifests(table).manifests_after == manifests
    assert values(table) == list(expected) and on_disk(table) == needed(table)
