"""`expire_snapshots` deletes what only the expired snapshots reached, and nothing on a doubt."""

import itertools
import json
import os
import random
import sys
from datetime import datetime, timedelta

import pyarrow as pa
import pytest
from pyiceberg import types as t
from pyiceberg.exceptions import CommitStateUnknownException
from pyiceberg.io.pyarrow import PyArrowFile
from pyiceberg.table import StaticTable
from pyiceberg.table.statistics import StatisticsFile

import floeberg
from floeberg._operations import expire
from floeberg._storage import deleting
from floeberg._storage.store import existing
from support import deletes, editing, rest
from support.folders import before_commit, home, needed, on_disk, paths, values
from support.histories import CHANGES, WRITES, History
from support.model import exactly
from support.process import run_python
from support.tables import table_of

NOW = {"older_than": timedelta(0)}


def filled(catalog):
    floeberg.install()
    table = table_of(catalog, t.LongType(), [[1], [2, 3], [4]])
    table.delete("x <= 2")
    floeberg.uninstall()
    return table


@pytest.fixture
def table(catalog):
    return filled(catalog)


def test_only_what_the_table_needs_is_left(table):
    (path := home(table) / "metadata/old.stats").write_bytes(b"12345")
    sizes = {"file_size_in_bytes": 5, "file_footer_size_in_bytes": 1, "blob_metadata": []}
    statistics = StatisticsFile(
        snapshot_id=table.snapshots()[0].snapshot_id, statistics_path=str(path), **sizes
    )
    table.update_statistics().set_statistics(statistics).commit()
    assert floeberg.expire_snapshots(table).snapshots_expired == 0
    before = {path: path.stat().st_size for path in on_disk(table)}
    preview = floeberg.expire_snapshots(table, **NOW, dry_run=True)
    assert on_disk(table) == before.keys()
    result = floeberg.expire_snapshots(table, **NOW)
    assert result == preview and paths(result.files) == paths(
        preview.files
    ) == before.keys() - on_disk(table)
    assert (result.snapshots_expired, result.data_files, result.statistics_files) == (4, 2, 1)
    assert result.bytes_freed == sum(before[path] for path in paths(result.files))
    assert (
        len(table.snapshots()) == 1 and on_disk(table) == needed(table) and values(table) == [3, 4]
    )


def test_refs_keep_what_their_rules_say(table):
    ids = [it.snapshot_id for it in table.snapshots()]
    manage = (
        table.manage_snapshots()
        .create_tag(ids[0], "kept")
        .create_tag(ids[3], "aged", max_ref_age_ms=1)
    )
    manage.create_branch(ids[2], "side", min_snapshots_to_keep=2).commit()
    result = floeberg.expire_snapshots(table, **NOW)
    assert result.refs_removed == ("aged",)
    assert [it.snapshot_id for it in table.snapshots()] == [*ids[:3], ids[4]]
    assert values(table, snapshot_id=ids[1]) == [1, 2, 3]


def test_retain_last_and_the_tables_properties(table):
    assert (
        floeberg.expire_snapshots(table, **NOW, retain_last=4, dry_run=True).snapshots_expired == 1
    )
    settings = {
        "history.expire.max-snapshot-age-ms": "1",
        "history.expire.min-snapshots-to-keep": "2",
    }
    table.transaction().set_properties(settings).commit_transaction()
    assert floeberg.expire_snapshots(table).snapshots_expired == 3


def test_a_young_staged_snapshot_keeps_its_files(table):
    floeberg.install()
    cutoff = datetime.now().astimezone()
    table.append(pa.table({"x": [5], "y": [0]}), branch=None)
    staged = table.snapshots()[-1].snapshot_id
    table.delete()
    floeberg.expire_snapshots(table, older_than=cutoff - timedelta(milliseconds=1))
    assert values(table, snapshot_id=staged) == [3, 4, 5]


def test_a_tag_that_lands_meanwhile_loses_nothing(catalog, table, monkeypatch):
    first = table.snapshots()[0].snapshot_id
    before_commit(monkeypatch, catalog, table.manage_snapshots().create_tag(first, "late").commit)
    assert floeberg.expire_snapshots(table, **NOW).snapshots_expired == 3
    assert values(table, snapshot_id=table.refs()["late"].snapshot_id) == [1]


def test_a_file_that_comes_back_meanwhile_stays_however_it_is_spelled(catalog, table, monkeypatch):
    [task] = table.scan(snapshot_id=table.snapshots()[0].snapshot_id).plan_files()
    task.file[1] = task.file.file_path.replace("file://", "").replace("/data/", "//data/")
    before_commit(
        monkeypatch, catalog, lambda: deletes.commit(catalog.load_table("db.t"), task.file)
    )
    assert floeberg.expire_snapshots(table, **NOW).data_files == 1
    assert values(table) == [1, 3, 4]


def test_an_unknown_outcome_deletes_nothing(catalog, table, monkeypatch):
    def fail():
        raise CommitStateUnknownException

    before = on_disk(table)
    before_commit(monkeypatch, catalog, fail)
    with pytest.raises(CommitStateUnknownException):
        floeberg.expire_snapshots(table, **NOW)
    assert floeberg.expire_snapshots(table).data_files == 0 and on_disk(table) == before


@pytest.mark.parametrize("snapshot", [0, -1])
def test_a_file_that_cannot_be_read_stops_it(table, snapshot):
    table.io.delete(table.snapshots()[snapshot].manifests(table.io)[0].manifest_path)
    before = on_disk(table)
    with pytest.raises(FileNotFoundError):
        floeberg.expire_snapshots(table, **NOW)
    assert on_disk(table) == before and len(table.refresh().snapshots()) == 5


def test_counts_that_are_too_low_are_judged_by_the_entries(table):
    editing.edit(
        table.current_snapshot().manifest_list, lambda row: row.update(added_files_count=0)
    )
    assert floeberg.expire_snapshots(table, **NOW).data_files == 2
    assert values(table) == [3, 4]


def test_a_failed_deletion_is_reported_and_done_by_the_next_run(table, monkeypatch):
    [task] = table.scan(snapshot_id=table.snapshots()[0].snapshot_id).plan_files()
    real = deleting._delete_one

    def deny(path):
        raise PermissionError("denied")

    with monkeypatch.context() as patch:
        patch.setattr(
            deleting,
            "_delete_one",
            lambda delete, *it: real(deny if it[1] == task.file.file_path else delete, *it),
        )
        result = floeberg.expire_snapshots(table, **NOW)
    assert (result.data_files, result.failed) == (
        1,
        {task.file.file_path: "PermissionError: denied"},
    )
    assert not floeberg.expire_snapshots(table).failed and on_disk(table) == needed(table)


KILLED = """
    import itertools, os, sys
    from datetime import timedelta
    import floeberg, pyarrow
    from pyiceberg.catalog.sql import SqlCatalog
    from floeberg._storage import deleting
    from floeberg._storage import requests
    from floeberg._operations import journal

    os.environ["PYICEBERG_MAX_WORKERS"] = "1"
    for step in itertools.count():
        if os.fork() == 0:
            steps = itertools.count()
            def dying(function):
                def call(*arguments):
                    result = function(*arguments)
                    return os._exit(9) if next(steps) == step else result
                return call
            deleting._delete_one = dying(deleting._delete_one)
            requests.write = journal.write = dying(requests.write)
            SqlCatalog.commit_table = dying(SqlCatalog.commit_table)
            table = SqlCatalog("local", uri=sys.argv[1]).load_table("db.t")
            assert sorted(table.scan().to_arrow()["x"].to_pylist()) == [3, 4]
            floeberg.rewrite_manifests(table)
            floeberg.expire_snapshots(table, older_than=timedelta(0))
            os._exit(0)
        if (status := os.waitstatus_to_exitcode(os.wait()[1])) != 9:
            sys.exit(status or print(step))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_a_process_that_is_killed_again_and_again_finishes(catalog, table):
    before = on_disk(table)
    assert int(run_python(KILLED, catalog.properties["uri"])) >= 5
    assert needed(table) <= on_disk(table) and before & on_disk(table) <= needed(table)
    assert values(table) == [3, 4] and len(table.snapshots()) == 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"older_than": datetime(2020, 1, 1)}, "time zone"),
        ({"older_than": timedelta(days=-1)}, "negative"),
        ({"retain_last": 0}, "at least 1"),
    ],
)
def test_unfit_arguments(table, options, cause):
    with pytest.raises(ValueError, match=cause):
        floeberg.expire_snapshots(table, **options)


@pytest.mark.parametrize("job", [floeberg.expire_snapshots, floeberg.remove_orphan_files])
def test_tables_whose_files_must_stay(table, job):
    static = StaticTable.from_metadata(table.metadata_location)
    assert job(static, dry_run=True).dry_run
    with pytest.raises(ValueError, match="no catalog"):
        job(static)
    table.transaction().set_properties({"gc.enabled": "false"}).commit_transaction()
    with pytest.raises(ValueError, match=r"gc\.enabled"):
        job(table)


def test_a_rest_catalog_that_loads_only_the_snapshots_of_refs(tmp_path):
    with rest.rest_catalog(
        rest.Tables(tmp_path.as_uri()), **{"snapshot-loading-mode": "refs"}
    ) as catalog:
        table = filled(catalog).refresh()
        assert len(table.snapshots()) == 1 and on_disk(table) < needed(table)
        assert floeberg.expire_snapshots(table, **NOW, retain_last=2).snapshots_expired == 3
        assert on_disk(table) < needed(table) and values(table) == [3, 4]


def test_s3(s3, s3_catalog):
    table, (_, requests) = filled(s3_catalog), s3
    floeberg.rewrite_manifests(table)
    requests.clear()
    result = floeberg.expire_snapshots(table, **NOW)
    deleted = pa.table(result.files)["path"].to_pylist()
    assert result.data_files == 2 and not existing(table.io, deleted) and values(table) == [3, 4]
    if type(table.io).__name__ == "FsspecFileIO":
        assert [method for method, _ in requests].count("DELETE") <= 1


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", "8"))))
def test_every_retained_snapshot_keeps_its_rows(catalog, seed):
    floeberg.install()
    history, rows_of, numbers = History(catalog, rng := random.Random(seed)), {}, itertools.count()
    table = history.table
    history.step("append")
    for _ in range(4):
        for _ in range(3):
            history.step(*WRITES, *CHANGES)
            head = table.current_snapshot().snapshot_id
            rows_of[head] = sorted(row["id"] for row in history.rows)
            if rng.random() < 0.2:
                table.manage_snapshots().create_tag(head, f"t{next(numbers)}").commit()
        floeberg.rewrite_manifests(table)
        floeberg.expire_snapshots(table, **NOW, retain_last=rng.randrange(1, 5))
        assert on_disk(table) == needed(table)
        assert exactly(history.flat(table.scan().to_arrow())) == exactly(history.rows)
        for kept in rows_of.keys() & {it.snapshot_id for it in table.snapshots()}:
            assert (
                sorted(table.scan(snapshot_id=kept).to_arrow()["id"].to_pylist()) == rows_of[kept]
            )


def test_time_travel_finds_nothing_where_snapshots_have_expired(catalog):
    table = table_of(catalog, t.LongType(), [[x] for x in range(5)])
    first, *_, fourth, _ = table.snapshots()
    table.manage_snapshots().create_tag(first.snapshot_id, "first").commit()
    assert floeberg.expire_snapshots(table, **NOW).snapshots_expired == 3
    assert table.snapshot_as_of_timestamp(fourth.timestamp_ms) is None
    assert table.current_snapshot().parent_snapshot_id == fourth.snapshot_id


@pytest.mark.parametrize("text", ["{}", "[]", '{"table": 1}', "{"])
def test_a_journal_that_means_nothing(table, text):
    (home(table) / "metadata/_floeberg-expiry.json").write_text(text)
    assert floeberg.expire_snapshots(table, **NOW).snapshots_expired
    assert on_disk(table) == needed(table)


def test_a_store_that_denies_a_look_at_a_missing_file(table, monkeypatch):
    monkeypatch.setattr("floeberg._bridge.file_systems._STOCK_FILE_IO", set())
    real = PyArrowFile.open

    def open_or_deny(file, *arguments):
        if not file.exists():
            raise OSError("AWS Error ACCESS_DENIED during HeadObject operation")
        return real(file, *arguments)

    monkeypatch.setattr(PyArrowFile, "open", open_or_deny)
    assert floeberg.health(table).snapshots
    assert floeberg.expire_snapshots(table, **NOW).snapshots_expired


@pytest.mark.parametrize("moment", ["read_journal", "write_journal"])
def test_another_expiry_runs_meanwhile(catalog, table, monkeypatch, moment):
    real = getattr(expire, moment)

    def overtaken(*arguments):
        monkeypatch.setattr(expire, moment, real)
        floeberg.expire_snapshots(catalog.load_table("db.t"), **NOW)
        return real(*arguments)

    monkeypatch.setattr(expire, moment, overtaken)
    assert floeberg.expire_snapshots(table, **NOW).snapshots_expired == 0
    assert needed(table) <= on_disk(table) and values(table) == [3, 4]


def test_steady_appends_on_a_rest_catalog(tmp_path, monkeypatch):
    floeberg.install()
    with rest.rest_catalog(tables := rest.Tables(tmp_path.as_uri())) as catalog:
        table, real, removed = filled(catalog), tables.commit, []

        def commit(name, body):
            updates = json.loads(body)["updates"]
            if updates[0]["action"] == "remove-snapshots":
                removed[:] = [it["snapshot-ids"] for it in updates]
                catalog.load_table("db.t").append(pa.table({"x": [9], "y": [9]}))
            return real(name, body)

        monkeypatch.setattr(tables, "commit", commit)
        assert floeberg.expire_snapshots(table, **NOW).snapshots_expired == len(removed) == 4
        assert values(table) == [3, 4, 9, 9]


def test_a_remote_signer_is_asked_for_no_batch(s3, s3_catalog, monkeypatch):
    table, (_, requests) = filled(s3_catalog), s3
    monkeypatch.setattr(deleting.file_systems, "has_remote_signer", lambda io: True)
    requests.clear()
    result = floeberg.expire_snapshots(table, **NOW)
    assert not result.failed and ("POST", "/lake") not in requests
    assert sum(method == "DELETE" for method, _ in requests) > len(pa.table(result.files)) > 0
