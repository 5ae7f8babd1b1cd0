"""`rewrite_data_files` and `maintain`."""

import multiprocessing
import os
import random
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.table import Table
from pyiceberg.table.sorting import SortDirection, SortField, SortOrder
from pyiceberg.transforms import IdentityTransform

import floeberg
from floeberg._bridge import writer_settings
from floeberg._operations import compact, groups
from support import deletes
from support.folders import home, make_old, needed, on_disk
from support.plain_reader import local
from support.process import run_python
from support.tables import CAN_WRITE_V3, writes_v3

SCHEMA = pa.schema({"id": pa.int64(), "part": pa.int64()})
VERSIONS = [1, 2, 3] if CAN_WRITE_V3 else [1, 2]


@pytest.fixture(autouse=True)
def installed(stock_pyiceberg):
    floeberg.install()


def rows(ids):
    return pa.table([ids, [it % 3 for it in ids]], SCHEMA)


def created(catalog, version=2, appends=5, **properties):
    """Three partitions, each with a file of two rows from each append."""
    properties = {"format-version": version, "write.delete.mode": "merge-on-read", **properties}
    table = catalog.create_table("db.t", SCHEMA, properties=properties)
    table.update_spec().add_identity("part").commit()
    for start in range(0, 6 * appends, 6):
        table.append(rows(range(start, start + 6)))
    return table


def ids(table):
    return sorted(other(table).scan().to_arrow()["id"].to_pylist())


def other(table):
    return table.catalog.load_table(table.name())


def files_of(table):
    return pa.table(floeberg.plan(table.scan())).to_pylist()


def assert_tidy(table):
    table = other(table)
    assert not [it for it in on_disk(table) - needed(table) if it.suffix != ".json"]


def delete_by_key(table, id, partition=None):
    keys = pa.table([[id]], table.schema().select("id").as_arrow())
    partition = deletes.Record(id % 3) if partition is None else partition
    deletes.commit(table, deletes.equality_delete(table, keys, [1], partition))


class Meanwhile(Executor):
    """Runs the groups here, after something else has happened."""

    def __init__(self, event):
        self._events = [event]

    def submit(self, function, *arguments):
        while self._events:
            self._events.pop()()
        (future := Future()).set_result(function(*arguments))
        return future


@pytest.mark.parametrize("version", VERSIONS)
def test_small_files_become_one_for_each_partition(catalog, version):
    table = created(catalog, version)
    before, planned = on_disk(table), floeberg.rewrite_data_files(table, dry_run=True)
    assert (planned.groups, planned.files_rewritten, on_disk(table)) == (3, 15, before)
    assert sum(pa.table(planned.files)["bytes"].to_pylist()) == planned.bytes_rewritten
    result = floeberg.rewrite_data_files(table)
    assert (result.files_rewritten, result.files_added, result.rows) == (15, 3, 30)
    assert result.snapshot_ids == (table.current_snapshot().snapshot_id,)
    assert table.current_snapshot().summary.operation.value == "replace"
    found = table.scan("part = 1").to_arrow()["id"].to_pylist()
    # V1 has no sequence numbers, by which the oldest files come first.
    assert (sorted(found) if version == 1 else found) == list(range(1, 30, 3))
    assert floeberg.rewrite_data_files(table).snapshot_ids == ()
    assert_tidy(table)


def test_which_files_are_taken(catalog):
    table = created(catalog, appends=4)
    assert not floeberg.rewrite_data_files(table, dry_run=True).groups
    assert floeberg.rewrite_data_files(table, row_filter="id < 6", rewrite_all=True).rows == 6
    table.append(rows(range(30, 60, 3)))
    assert floeberg.rewrite_data_files(table).files_rewritten == 5
    table.delete("id in (0, 3, 6, 9, 12)")
    assert not floeberg.rewrite_data_files(table, dry_run=True).groups
    table.delete("id = 15")
    result = floeberg.rewrite_data_files(table)
    assert (result.files_rewritten, result.rows, result.delete_files_removed) == (1, 12, 1)


def test_a_large_file_is_split_and_sorted_beyond_the_memory(catalog, monkeypatch):
    monkeypatch.setattr(writer_settings, "HELD_BYTES", 1 << 20)
    table, numbers = (
        catalog.create_table("db.t", SCHEMA),
        random.Random(1).sample(range(200_000), 200_000),
    )
    table.append(rows(numbers))
    table.transaction().set_properties(
        {"write.target-file-size-bytes": 50_000}
    ).commit_transaction()
    order = SortOrder(SortField(1, IdentityTransform(), SortDirection.DESC))
    assert floeberg.rewrite_data_files(table, sort_by=order).files_added > 3
    assert table.scan().to_arrow()["id"].to_pylist() == sorted(numbers, reverse=True)
    assert {it.file.sort_order_id for it in table.scan().plan_files()} == {None}
    assert not floeberg.rewrite_data_files(table).groups


@pytest.mark.skipif(not hasattr(Table, "update_sort_order"), reason="needs PyIceberg 0.11")
def test_the_tables_order_is_followed_and_named(catalog):
    table = created(catalog, appends=2)
    table.update_sort_order().desc("id", IdentityTransform()).commit()
    health = floeberg.health(table)
    assert health.unsorted_files == 6 and "--rewrite-all" in str(health.advice[-1])
    floeberg.rewrite_data_files(table, rewrite_all=True)
    assert table.scan("part = 0").to_arrow()["id"].to_pylist() == [9, 6, 3, 0]
    assert floeberg.health(table).unsorted_files == 0
    with pytest.raises(ValueError, match="Could not find field"):
        floeberg.rewrite_data_files(table, sort_by=["nothing"])


@pytest.mark.parametrize("version", VERSIONS[1:])
def test_all_deletes_are_applied_and_go(catalog, version):
    table = created(catalog, version)
    table.delete("id = 4")
    delete_by_key(table, 5)
    delete_by_key(table, 6)
    assert floeberg.rewrite_data_files(table, row_filter="part > 0").delete_files_removed == 2
    assert table.current_snapshot().summary["total-delete-files"] == "1"
    assert ids(table) == [0, 1, 2, 3, *range(7, 30)]


def test_deletes_that_dangled_before_go_too(catalog):
    table = created(catalog, appends=1)
    delete_by_key(table, 1, deletes.Record(7))
    health = floeberg.health(table)
    assert health.dangling_delete_files == 1 and health.advice[0].job == "compact"
    assert floeberg.rewrite_data_files(table).delete_files_removed == 1
    assert floeberg.health(table).delete_files == 0


def test_files_of_old_specs_move_and_join_the_small_ones_there(catalog):
    table = catalog.create_table("db.t", SCHEMA)
    for start in range(0, 54, 6):
        if start == 30:
            table.update_spec().add_identity("part").commit()
        table.append(rows(range(start, start + 6)))
    floeberg.rewrite_data_files(table)
    assert sorted((it["spec_id"], it["record_count"]) for it in files_of(table)) == [(1, 18)] * 3
    assert ids(table) == list(range(54))


@writes_v3
@pytest.mark.parametrize("is_upgraded", [False, True])
def test_every_row_keeps_its_lineage(catalog, monkeypatch, is_upgraded):
    def lineage(snapshot_id=None):
        columns = ("id", "_row_id", "_last_updated_sequence_number")
        return table.scan(selected_fields=columns, snapshot_id=snapshot_id).to_arrow().sort_by("id")

    monkeypatch.setattr(compact, "_COMMIT_SECONDS", 0)
    table = created(catalog, 2 if is_upgraded else 3)
    table.delete("id = 7")
    table.transaction().upgrade_table_version(3).commit_transaction()
    first = table.current_snapshot().snapshot_id
    result = floeberg.rewrite_data_files(table)
    assert (result.groups, len(result.snapshot_ids)) == (3, 3 + is_upgraded)
    assert lineage() == lineage(result.snapshot_ids[0] if is_upgraded else first)
    assert lineage()["_row_id"].null_count == 0


def test_appends_and_equality_deletes_may_land_meanwhile(catalog):
    table = created(catalog)

    def event():
        delete_by_key(other(table), 4)
        other(table).append(rows([4, 40]))
        delete_by_key(other(table), 5)

    assert floeberg.rewrite_data_files(table, executor=Meanwhile(event)).groups == 3
    assert ids(table) == [*range(5), *range(6, 30), 40]


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("expires", [False, True])
def test_a_group_whose_file_was_changed_is_left_out(catalog, version, expires):
    table = created(catalog, version, **{"history.expire.max-snapshot-age-ms": 0})
    [changed] = [
        it["file_path"]
        for it in files_of(table)
        if 4 in pq.read_table(local(it["file_path"]), partitioning=None)["id"].to_pylist()
    ]

    class Late(Meanwhile):
        def submit(self, function, *arguments):
            try:
                return super().submit(function, *arguments)
            except FileNotFoundError as error:
                (future := Future()).set_exception(error)
                return future

    def event():
        other(table).delete("id = 4")
        if expires:
            floeberg.expire_snapshots(other(table))

    result = floeberg.rewrite_data_files(table, executor=Late(event))
    assert (result.groups, result.groups_left_out, result.changed_files) == (2, 1, (changed,))
    assert ids(table) == [*range(4), *range(5, 30)]
    assert_tidy(table)


def test_rows_do_not_move_past_an_equality_delete_for_their_old_partition(catalog):
    table = created(catalog)
    stale = other(table)
    table.update_spec().remove_field("part").commit()
    result = floeberg.rewrite_data_files(table, executor=Meanwhile(lambda: delete_by_key(stale, 4)))
    assert (result.groups, result.groups_left_out) == (0, 1) and 4 not in ids(table)


def test_a_branch(catalog):
    table = created(catalog)
    table.manage_snapshots().create_branch(
        head := table.current_snapshot().snapshot_id, "b"
    ).commit()
    assert floeberg.rewrite_data_files(table, branch="b").groups == 3
    assert table.current_snapshot().snapshot_id == head
    assert len(table.scan().use_ref("b").plan_files()) == 3


def test_a_group_that_fails_stops_no_other(catalog):
    table = created(catalog)
    damaged = local(files_of(table)[0]["file_path"])
    data = damaged.read_bytes()
    damaged.write_bytes(data[:-9])
    with pytest.raises(floeberg.CorruptManifestError, match=damaged.name):
        floeberg.rewrite_data_files(table)
    damaged.write_bytes(data)
    assert len(files_of(table)) == 7 and ids(table) == list(range(30))
    assert_tidy(table)


def test_ctrl_c_leaves_no_file(catalog):
    def interrupt(done, total):
        raise KeyboardInterrupt

    table = created(catalog)
    before = on_disk(table)
    with pytest.raises(KeyboardInterrupt):
        compact.execute(table, compact.plan_compaction(table, compact.Options()), None, interrupt)
    assert on_disk(table) == before


def die_at_the_second_group(job, group):
    if "part=1" in group.paths[0]:
        os._exit(1)
    return groups.rewrite_group(job, group)


def test_a_process_pool_with_a_worker_that_is_killed(catalog):
    class Dying(ProcessPoolExecutor):
        def submit(self, _, *arguments):
            return super().submit(die_at_the_second_group, *arguments)

    table, context = created(catalog), multiprocessing.get_context("fork")
    with Dying(1, context) as pool, pytest.raises(BrokenProcessPool):
        floeberg.rewrite_data_files(table, executor=pool)
    assert len(files_of(table)) == 11 and ids(table) == list(range(30))
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        assert floeberg.rewrite_data_files(table, executor=pool).groups == 2
    assert len(files_of(table)) == 3 and ids(table) == list(range(30))


KILLED = """
    import itertools, os, sys
    import floeberg
    from floeberg._commit import catalog as sending
    from floeberg._operations import compact
    from pyiceberg.catalog.sql import SqlCatalog

    compact._COMMIT_SECONDS, send = 0, sending.send
    for run in itertools.count(1):
        if (child := os.fork()) == 0:
            calls = itertools.count()
            sending.send = lambda *it: os._exit(9) if next(calls) else send(*it)
            floeberg.rewrite_data_files(SqlCatalog("local", uri=sys.argv[1]).load_table("db.t"))
            os._exit(0)
        if os.waitpid(child, 0)[1] == 0:
            break
    print(run)
"""


@pytest.mark.skipif(os.name != "posix", reason="needs fork")
def test_a_job_that_is_killed_keeps_what_it_has_committed(catalog):
    table = created(catalog)
    assert run_python(KILLED, catalog.properties["uri"]) == "3"
    assert len(files_of(table.refresh())) == 3 and ids(table) == list(range(30))


def test_maintain_does_what_health_advises(catalog):
    properties = {
        "history.expire.max-snapshot-age-ms": 0,
        "write.metadata.previous-versions-max": 2,
    }
    table = created(catalog, **properties)
    make_old(home(table) / "data/stray.parquet", *on_disk(table))
    before, health = on_disk(table), floeberg.health(table)
    assert (health.files_to_compact, health.old_metadata_files) == (15, 6)
    assert [it.job for it in health.advice] == [
        "compact",
        "rewrite-manifests",
        "expire",
        "orphans",
        None,
    ]
    assert (
        floeberg.maintain(table, dry_run=True).compaction.groups == 3 and on_disk(table) == before
    )
    result = floeberg.maintain(table)
    assert result.compaction.files_added == 3 and result.expiry.data_files == 15
    assert len(table.snapshots()) == 1 and ids(table) == list(range(30))
    assert_tidy(table)


def test_maintain_deletes_nothing_without_garbage_collection(catalog):
    result = floeberg.maintain(created(catalog, **{"gc.enabled": "false"}))
    assert result.compaction.groups == 3 and result.skipped.keys() == {"expire", "orphans"}


def test_an_expiry_tells_which_rules_keep_snapshots(catalog):
    result = floeberg.expire_snapshots(created(catalog), retain_last=2)
    assert result.snapshots_kept == {
        "among the last 2 of a branch (retain_last)": 2,
        "younger than 5 days (history.expire.max-snapshot-age-ms)": 3,
    }


@pytest.mark.parametrize("version", VERSIONS[1:])
def test_two_deletes_on_one_file_meanwhile(catalog, version):
    table = created(catalog, version)
    table.append(rows([30, 33, 36]))
    event = Meanwhile(lambda: [other(table).delete(f"id = {it}") for it in (30, 33)])
    assert floeberg.rewrite_data_files(table, executor=event).groups_left_out == 1
    assert ids(table) == [*range(30), 36]


@pytest.mark.parametrize("is_racing", [False, True])
def test_a_file_that_is_listed_twice_keeps_both_entries(catalog, is_racing):
    table = created(catalog)
    path = files_of(table)[0]["file_path"]

    def add_again():
        handle = other(table)
        handle.update_spec().remove_field("part").commit()
        handle.add_files([path], check_duplicate_files=False)

    if not is_racing:
        add_again()
    floeberg.rewrite_data_files(
        table, row_filter="id >= 0", executor=Meanwhile(add_again if is_racing else tuple)
    )
    assert len(ids(table)) == 32


def test_an_equality_delete_on_a_dropped_column_meanwhile(catalog):
    table = catalog.create_table("db.t", SCHEMA)
    table.append(rows(range(6)))
    stale = other(table)
    table.update_schema().delete_column("part").commit()
    keys = pa.table([[1]], stale.schema().select("part").as_arrow())
    event = Meanwhile(
        lambda: deletes.commit(other(table), deletes.equality_delete(stale, keys, [2]))
    )
    assert floeberg.rewrite_data_files(table, rewrite_all=True, executor=event).groups_left_out == 1
    assert ids(table) == [0, 2, 3, 5]


def test_a_branch_that_was_removed_stays_away(catalog):
    table = created(catalog, appends=1)
    delete_by_key(table, 1, deletes.Record(7))
    table.manage_snapshots().create_branch(table.current_snapshot().snapshot_id, "b").commit()
    plan = compact.plan_compaction(table, compact.Options(branch="b"))
    table.manage_snapshots().remove_branch("b").commit()
    assert not compact.execute(table, plan, None, print).snapshot_ids and "b" not in table.refs()
