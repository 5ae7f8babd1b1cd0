"""Other writers, retries and lost answers. Each case is one that has lost or doubled a row."""

import contextlib
import json
import pickle
import time
from concurrent import futures
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg import expressions as ex
from pyiceberg import types as t
from pyiceberg.exceptions import (
    CommitFailedException,
    CommitStateUnknownException,
    ValidationException,
)
from pyiceberg.io.pyarrow import _dataframe_to_data_files
from pyiceberg.table import Transaction
from pyiceberg.table.snapshots import Operation, Summary
from pyiceberg.table.update.snapshot import ManageSnapshots, _FastAppendFiles
from pyiceberg.typedef import Record

import floeberg
from floeberg._storage.store import Store
from support import deletes, rest
from support.editing import forget_manifests
from support.folders import before_commit, needed, on_disk, values
from support.plain_reader import ROW_ID, PlainReader, local, metadata_at
from support.tables import needs_reference, table_of, writes_v3

pytestmark = pytest.mark.filterwarnings("ignore:Delete operation did not match")
SCHEMA = pa.schema({"x": pa.int64(), "y": pa.int64()})


@pytest.fixture(autouse=True)
def installed(stock_pyiceberg):
    floeberg.install()


def rows(*xs, y=0):
    return pa.table([xs, [y] * len(xs)], SCHEMA)


def created(catalog, *files, version=2, **properties):
    properties = {"format-version": str(version), "commit.retry.min-wait-ms": "1", **properties}
    table = catalog.create_table("db.t", SCHEMA, properties=properties)
    for xs in files:
        table.append(rows(*xs))
    return table


def other(table):
    return table.catalog.load_table(table.name())


def delete_by_position(table, position):
    [task] = table.scan().plan_files()
    deletes.commit(table, deletes.position_delete(table, {task.file.file_path: [position]}))


def leftovers(table):
    return {it for it in on_disk(table) - needed(table) if it.suffix != ".json"}


def after_commit(monkeypatch, catalog, action):
    real = catalog.commit_table

    def commit(*arguments):
        monkeypatch.setattr(catalog, "commit_table", real)
        real(*arguments)
        action()

    monkeypatch.setattr(catalog, "commit_table", commit)


@pytest.mark.parametrize("retries", ["0", "4"])
@pytest.mark.parametrize("error", [CommitFailedException, CommitStateUnknownException, OSError])
def test_a_commit_that_landed_in_spite_of_an_error(catalog, monkeypatch, error, retries):
    table = created(catalog, [1, 2, 3], **{"commit.retry.num-retries": retries})

    def fail():
        raise error("the answer is lost")

    after_commit(monkeypatch, catalog, fail)
    table.delete("x = 2")
    assert values(table) == values(other(table)) == [1, 3] and len(table.snapshots()) == 2


def test_an_append_that_landed_and_expired_is_not_made_again(catalog, monkeypatch):
    table = created(catalog, [1])

    def bury_and_fail():
        other(table).append(rows(3))
        floeberg.rewrite_manifests(other(table))
        floeberg.expire_snapshots(other(table), older_than=timedelta(0))
        raise CommitFailedException("the request came twice")

    after_commit(monkeypatch, catalog, bury_and_fail)
    table.append(rows(2))
    assert values(other(table)) == [1, 2, 3]


def test_a_commit_in_doubt_keeps_its_files_and_a_refused_one_does_not(catalog, monkeypatch):
    table = created(catalog, [1, 2], **{"commit.retry.num-retries": "0"})
    for error, left in [(CommitFailedException, 0), (CommitStateUnknownException, 3)]:

        def fail(error=error):
            raise error("no")

        before_commit(monkeypatch, catalog, fail)
        with pytest.raises(error):
            table.append(rows(3))
        assert len(leftovers(table)) == left


@needs_reference
def test_a_data_file_that_another_commit_took_up_stays(catalog):
    table = created(catalog, [1, 2])
    transaction, before = table.transaction(), on_disk(table)
    transaction.delete("x = 1")
    [written] = [it for it in on_disk(table) - before if it.suffix == ".parquet"]
    other(table).delete("x < 3")
    other(table).add_files([written.as_uri()])
    with pytest.raises(ValidationException):
        transaction.commit_transaction()
    assert values(other(table)) == [2] and not leftovers(table)


@writes_v3
def test_rows_that_were_never_committed_take_no_id_along(catalog):
    table = created(catalog, version=3)
    with table.transaction() as transaction:
        transaction.append(rows(1, 2, 3))
        transaction.delete("x = 2")
        other(table).append(rows(4, 5, 6))
    found = PlainReader().rows(metadata_at(table.metadata_location)["snapshots"][-1])
    assert len({row[ROW_ID] for row in found}) == len(found) == 5


def test_a_stale_handle_appends_to_a_new_branch(catalog):
    table = created(catalog, [0])
    for x in range(1, 5):
        other(table).append(rows(x))
    table.append(rows(9), branch="side")
    assert (
        table.metadata.last_sequence_number == table.snapshot_by_name("side").sequence_number == 6
    )


def test_a_stale_handle_appends_after_its_snapshot_has_expired(catalog):
    table = created(catalog, [0])
    other(table).append(rows(1))
    floeberg.expire_snapshots(other(table), older_than=timedelta(0))
    table.append(rows(2))
    assert values(table) == [0, 1, 2] and not leftovers(table)


@pytest.mark.parametrize("seconds", [20, 62])
def test_a_transaction_that_is_open_for_long(catalog, monkeypatch, seconds):
    table = created(catalog, [0], [1])
    with table.transaction() as transaction:
        transaction.append(rows(2))
        monkeypatch.setattr(time, "time", lambda now=time.time: now() + seconds)
        floeberg.expire_snapshots(other(table), older_than=timedelta(0))
        updated = other(table).metadata.last_updated_ms
    metadata = table.metadata
    assert metadata.metadata_log[-1].timestamp_ms == updated <= metadata.last_updated_ms
    assert updated <= metadata.snapshot_log[-1].timestamp_ms and values(table) == [0, 1, 2]


@pytest.fixture
def branched(catalog):
    table = created(catalog, [1, 2, 3])
    table.manage_snapshots().create_branch(table.current_snapshot().snapshot_id, "b").commit()
    return table


def test_each_change_is_validated_on_its_own_branch(branched):
    transaction = branched.transaction()
    transaction.append(rows(4), branch="b")
    transaction.delete("x = 1")
    delete_by_position(other(branched), 2)
    with pytest.raises(ValidationException):
        transaction.commit_transaction()
    assert values(other(branched)) == [1, 2] and not leftovers(branched)


def test_a_retry_keeps_the_transactions_other_updates(branched):
    with branched.transaction() as transaction:
        transaction.append(rows(4), branch="b")
        head = transaction.table_metadata.snapshot_by_name("b").snapshot_id
        ManageSnapshots(transaction).create_tag(head, "tag").commit()
        transaction.update_schema().add_column("z", t.LongType()).commit()
        transaction.set_properties(key="value")
        other(branched).append(rows(5), branch="b")
    assert values(branched, snapshot_id=branched.refs()["tag"].snapshot_id) == [1, 2, 3, 4, 5]
    assert branched.properties["key"] == "value" and len(branched.schema().fields) == 3


def test_a_refresh_does_not_move_what_an_operation_read(catalog, monkeypatch):
    table = created(catalog, [1, 2, 3])

    class Interrupted(type(table.io)):
        def new_output(self, location):
            if location.endswith(".parquet"):
                delete_by_position(other(table), 2)
                table.refresh()
            return super().new_output(location)

    table.io = Interrupted(table.io.properties)
    with pytest.raises(ValidationException):
        table.delete("x = 1")
    assert values(other(table)) == [1, 2]


@pytest.mark.parametrize(("level", "expected"), [("serializable", [1, 5]), ("snapshot", [1, 5, 5])])
def test_two_upserts_of_one_new_key(catalog, level, expected):
    first = created(catalog, [1], **{"write.merge.isolation-level": level})
    second = other(first)
    first.upsert(rows(5, y=1), ["x"])
    try:
        second.upsert(rows(5, y=2), ["x"])
    except ValidationException:
        assert level == "serializable"
    assert values(other(first)) == expected and not leftovers(first)


@pytest.mark.parametrize(("mine", "theirs"), [([5], [4, 6]), ([1], [2]), ([1, 8], [3, 7, 9])])
def test_two_upserts_of_different_keys_both_commit(catalog, mine, theirs):
    table = created(catalog, [1, 2, 3])
    other(table).upsert(rows(*theirs, y=1), ["x"])
    table.upsert(rows(*mine, y=2), ["x"])
    expected = dict.fromkeys([1, 2, 3], 0) | dict.fromkeys(theirs, 1) | dict.fromkeys(mine, 2)
    found = table.scan().to_arrow().to_pylist()
    assert sorted(tuple(it.values()) for it in found) == sorted(expected.items())
    assert not leftovers(table)


@needs_reference
def test_two_writers_add_one_file(catalog):
    table = created(catalog, [1])
    [task] = table.scan().plan_files()
    table.delete()
    other(table).add_files([task.file.file_path])
    with pytest.raises(ValidationException, match="concurrently added"):
        table.add_files([task.file.file_path])
    assert values(other(table)) == [1]


def test_regrouping_notices_an_upgrade(catalog, monkeypatch):
    table = created(catalog, [1], [2], version=1)
    upgrade = other(table).transaction().upgrade_table_version(2).commit_transaction
    before_commit(monkeypatch, catalog, upgrade)
    floeberg.rewrite_manifests(table)
    entries = PlainReader().entries(metadata_at(table.metadata_location)["snapshots"][-1])
    assert [it.sequence_number for it in entries] == [0, 0] and not leftovers(table)


def test_predicates_of_other_classes(catalog):
    class Plain(ex.EqualTo):
        pass

    class Own(ex.EqualTo):
        def bind(self, schema, case_sensitive=True):
            return super().bind(schema, case_sensitive)

    table = table_of(catalog, t.FloatType(), [[0.1]])
    table.delete(ex.And(ex.NotEqualTo("x", 0.1), Plain("y", 0)))
    with pytest.raises(ValueError, match="could lose other rows"):
        table.delete(ex.And(ex.NotEqualTo("x", 0.1), Own("y", 0)))
    assert table.scan().count() == 1


def test_an_overwrite_that_would_double_a_null(catalog):
    table, row_filter = created(catalog, [1, 3, None]), "x not in (1, 2)"
    with pytest.raises(ValueError, match="or x is null"):
        table.overwrite(table.scan(row_filter).to_arrow(), row_filter)
    assert not leftovers(table)
    table.overwrite(table.scan(row_filter).to_arrow(), f"{row_filter} or x is null")
    table.overwrite(rows(4), row_filter)
    assert sorted(table.scan().to_arrow()["x"].to_pylist(), key=str) == [1, 4, None]


def edited_metadata(table, edit):
    edit(metadata := metadata_at(table.metadata_location))
    local(table.metadata_location).write_text(json.dumps(metadata))
    return other(table)


def test_a_list_that_is_cut_between_two_blocks(catalog):
    table = created(catalog, [1], [2], [3], [4])
    path = local(table.current_snapshot().manifest_list)
    with path.open("rb") as file:
        records = list(reader := fastavro.reader(file))
    with path.open("wb") as file:
        fastavro.writer(file, reader.writer_schema, records[:2])
    forget_manifests()
    before = on_disk(table)
    with pytest.raises(floeberg.CorruptManifestError, match="truncated"):
        table.append(rows(5))
    assert on_disk(table) == before


@pytest.mark.parametrize("drifted", [slice(1, None), slice(-1, None)])
def test_totals_that_have_only_drifted(catalog, drifted):
    def edit(metadata):
        for snapshot in metadata["snapshots"][drifted]:
            snapshot["summary"]["total-data-files"] = "9"

    table = edited_metadata(created(catalog, [1], [2], [3]), edit)
    table.append(rows(4))
    assert values(table) == [1, 2, 3, 4]


def test_a_transactions_metadata_is_its_own(catalog):
    table = created(catalog, [1])
    with table.transaction() as transaction:
        transaction.append(rows(2))
        for snapshot in transaction.table_metadata.snapshots:
            snapshot.summary["key"] = "value"
    assert all(it.summary["key"] is None for it in [*table.snapshots(), *other(table).snapshots()])


def test_a_pickled_transaction_commits(tmp_path):
    with rest.rest_catalog(rest.Tables(tmp_path.as_uri())) as catalog:
        table = created(catalog, [1, 2], [3])
        transaction = table.transaction()
        transaction.delete("x in (1, 3)")
        transaction.upsert(rows(2, 4, y=1), ["x"])
        copy = pickle.loads(pickle.dumps(transaction))
        other(table).append(rows(7))
        assert values(copy.commit_transaction()) == [2, 4, 7]


@pytest.fixture
def half_a_minute_passes(monkeypatch):
    clock = time.time
    return lambda: monkeypatch.setattr(time, "time", lambda: clock() + 31)


def test_a_pickled_transaction_commits_once(tmp_path, half_a_minute_passes):
    with rest.rest_catalog(rest.Tables(tmp_path.as_uri())) as catalog:
        transaction = created(catalog, [1], [2]).transaction()
        transaction.delete("x = 2")
        pickled = pickle.dumps(transaction)
        pickle.loads(pickled).commit_transaction()
        half_a_minute_passes()
        assert values(other(table := pickle.loads(pickled).commit_transaction())) == [1]
        # The original has more to commit than its copy had.
        transaction.append(rows(3))
        with pytest.raises((ValidationException, ValueError)):
            transaction.commit_transaction()
        assert values(other(table)) == [1]


def test_a_refused_copy_leaves_its_files_to_the_others(tmp_path, monkeypatch):
    def refuse(*_):
        raise ValueError("no")

    with rest.rest_catalog(rest.Tables(tmp_path.as_uri())) as catalog:
        transaction = created(catalog, [1]).transaction()
        transaction.append(rows(2))
        pickled = pickle.dumps(transaction)
        before_commit(monkeypatch, catalog, refuse)
        with pytest.raises(ValueError, match="no"):
            transaction.commit_transaction()
        assert values(pickle.loads(pickled).commit_transaction()) == [1, 2]


def finished_snapshot(transaction, table, *xs):
    """As a library stages one that it has no way to make again."""
    producer = _FastAppendFiles(Operation.APPEND, transaction, table.io)
    for file in _dataframe_to_data_files(table.metadata, rows(*xs), table.io):
        producer.append_data_file(file)
    transaction._apply(*producer._commit())


@pytest.mark.parametrize("version", [1, 2])
def test_a_finished_snapshot_keeps_its_parent(catalog, version, half_a_minute_passes):
    table = created(catalog, [1], version=version)
    slow, overtaken = table.transaction(), other(table).transaction()
    for transaction in (slow, overtaken):
        transaction.append(rows(2))
        finished_snapshot(transaction, table, 3)
    half_a_minute_passes()
    slow.commit_transaction()
    with pytest.raises(CommitFailedException, match="cannot be made again"):
        overtaken.commit_transaction()
    assert values(other(table)) == [1, 2, 3]


def test_a_snapshot_that_was_staged_before_install_and_overtaken(catalog):
    table = created(catalog, [1], version=1)
    floeberg.uninstall()
    finished_snapshot(transaction := table.transaction(), table, 2)
    floeberg.install()
    table.append(rows(9))
    with pytest.raises(CommitFailedException):
        transaction.commit_transaction()
    assert values(other(table)) == [1, 9]


@needs_reference
def test_a_patched_producer_is_retried_after_other_steps(catalog, monkeypatch):
    table, summary = created(catalog, [1]), _FastAppendFiles._summary
    monkeypatch.setattr(_FastAppendFiles, "_summary", lambda *it: summary(*it))
    other(table).append(rows(9))
    table.overwrite(rows(2), "x = 1")
    assert values(other(table)) == [2, 9]


def test_threads_share_a_transaction(catalog):
    table = created(catalog, [0])
    with table.transaction() as transaction, ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda x: transaction.append(rows(x)), range(1, 9)))
    assert values(other(table)) == list(range(9))
    assert not leftovers(table)


@needs_reference
@pytest.mark.parametrize("fails", [False, True])
def test_a_stream_of_rows_calls_its_transaction(catalog, fails):
    def batches():
        transaction.append(rows(7))
        yield from rows(1).to_batches()
        transaction.set_properties(offset="1")
        assert not fails

    table = created(catalog, [0])
    with table.transaction() as transaction, contextlib.suppress(AssertionError):
        transaction.append(pa.RecordBatchReader.from_batches(SCHEMA, batches()))
    assert values(other(table)) == ([0, 7] if fails else [0, 1, 7])
    assert other(table).properties["offset"] == "1"


def test_a_transaction_that_commits_each_step_follows_its_handle(catalog):
    table = created(catalog, [1])
    transaction = Transaction(table, autocommit=True)
    transaction.delete("x = 1")
    table.append(rows(2))
    transaction.delete("x = 2")
    assert values(other(table)) == []


def test_a_staged_delete_ends_in_a_snapshot_without_the_rows(catalog):
    table = created(catalog, [1, 2], [3])
    table.delete("x >= 2", branch=None)
    last = table.scan(snapshot_id=table.snapshots()[-1].snapshot_id)
    assert (last.to_arrow()["x"].to_pylist(), values(table)) == ([1], [1, 2, 3])


@pytest.mark.parametrize("ref", ["main", "tag"])
@needs_reference
def test_pyicebergs_expiry_spares_a_snapshot_that_has_got_a_ref(catalog, ref):
    table = created(catalog, [1], [2])
    first = table.snapshots()[0].snapshot_id
    other(table).manage_snapshots().create_branch(first, ref).commit()
    with pytest.raises(CommitFailedException, match="has got a ref"):
        table.maintenance.expire_snapshots().by_id(first).commit()
    assert other(table).refs()[ref].snapshot_id == first


@needs_reference
def test_pyicebergs_expiry_passes_an_append(catalog):
    table = created(catalog, [1], [2])
    other(table).append(rows(3))
    table.maintenance.expire_snapshots().by_id(table.snapshots()[0].snapshot_id).commit()
    assert (len(table.snapshots()), values(table)) == (2, [1, 2, 3])


def test_a_stale_add_files_keeps_a_newer_name_mapping(catalog, tmp_path):
    stale = created(catalog, [0])
    (table := other(stale)).update_schema().add_column("z", t.LongType()).commit()
    pq.write_table(pa.table({"x": [1], "z": [10]}), tmp_path / "new.parquet")
    pq.write_table(rows(2), tmp_path / "old.parquet")
    table.add_files([str(tmp_path / "new.parquet")])
    stale.add_files([str(tmp_path / "old.parquet")])
    assert other(table).scan("x = 1").to_arrow()["z"].to_pylist() == [10]


def test_a_rollback_is_not_taken_for_done_from_an_earlier_state(catalog, monkeypatch):
    table, clock = created(catalog, [1], [2]), time.time
    other(table).append(rows(3))
    monkeypatch.setattr(time, "time", lambda: clock() - 200)
    with pytest.raises(CommitFailedException):
        table.manage_snapshots().create_branch(table.snapshots()[0].snapshot_id, "main").commit()


def test_a_delete_file_that_is_listed_for_two_partitions_stays_for_the_other(catalog):
    table = created(catalog)
    table.update_spec().add_identity("y").commit()
    table.append(pa.concat_tables([rows(1, 2, y=1), rows(1, 3, y=2)]))
    keys = pa.table([[1]], pa.schema([table.schema().as_arrow().field("x")]))
    first, second = (deletes.equality_delete(table, keys, [1], Record(y)) for y in (1, 2))
    second[1] = first.file_path
    deletes.commit(table, first, second)
    table.delete("y = 1")
    assert values(other(table)) == [3]


def test_a_transaction_that_outlives_uninstall(catalog):
    table = created(catalog, [1, 2])
    with table.transaction() as transaction:
        transaction.delete("x = 1")
        floeberg.uninstall()
    assert values(other(table)) == [2]


def test_a_patched_producer_keeps_its_patch(catalog):
    table = created(catalog, [1], [2])
    with table.transaction() as transaction, transaction.update_snapshot().overwrite() as producer:
        summary = producer._summary
        producer._summary = lambda it: Summary(
            Operation.REPLACE, **summary(it).additional_properties
        )
        producer.delete_data_file(table.scan("x = 1").plan_files()[0].file)
    assert table.current_snapshot().summary.operation == Operation.REPLACE and values(table) == [2]


@needs_reference
def test_a_librarys_producer_is_retried_among_other_steps(catalog):
    class Own(_FastAppendFiles):
        def _summary(self, snapshot_properties):
            return super()._summary({"own": "yes"})

    table = created(catalog, [1])
    [task] = table.scan().plan_files()
    table.delete()
    with table.transaction() as transaction:
        transaction.append(rows(2))
        transaction.set_properties(key="value")
        other(table).append(rows(3))
        table.refresh()
    with table.transaction() as transaction:
        Own(Operation.APPEND, transaction, table.io).append_data_file(task.file).commit()
        transaction.append(rows(4))
        other(table).append(rows(5))
    assert values(table) == [1, 2, 3, 4, 5] and table.snapshots()[-2].summary["own"] == "yes"
    assert not leftovers(table)


@needs_reference
def test_polars_procedures(catalog):
    polars = pytest.importorskip("polars", "2.2")
    table = created(catalog, *([x] for x in range(6)))
    context = polars.SQLContext()
    context.register_catalog("c", catalog)
    context.execute("CALL c.system.rewrite_data_files('db.t')", eager=True)
    assert table.refresh().current_snapshot().summary.operation == Operation.REPLACE
    assert values(table) == list(range(6))


@pytest.mark.parametrize("kind", ["one file", "two files", "equality"])
def test_a_commit_drops_the_delete_files_that_it_leaves_dangling(catalog, kind):
    table = created(catalog, [1, 2], [3, 4])
    paths = [task.file.file_path for task in table.scan().plan_files()]
    if kind == "equality":
        file = deletes.equality_delete(table, rows(1, 3).cast(table.schema().as_arrow()), [1])
    else:
        file = deletes.position_delete(
            table, dict.fromkeys(paths[: 1 + (kind != "one file")], (0,))
        )
    deletes.commit(table, file)
    table.delete("x < 3")
    assert len(table.inspect.delete_files()) == 1 and values(table) == [4]
    table.overwrite(rows(1, 3))
    assert len(table.inspect.delete_files()) == 0 and values(table) == [1, 3]
    assert table.current_snapshot().summary["total-delete-files"] == "0"


@writes_v3
def test_the_old_keys_of_an_upgraded_table(catalog):
    def edit(metadata):
        metadata |= {"schema": metadata["schemas"][0], "partition-spec": [{"name": "x"}]}

    table = edited_metadata(created(catalog, [1], version=3), edit)
    table.append(rows(2))
    assert values(table) == [1, 2]


@writes_v3
def test_lost_keys_of_a_table_that_was_loaded_before_install(catalog):
    table = created(catalog, [1], version=3)
    floeberg.uninstall()
    table = edited_metadata(table, lambda it: it.update({"encryption-keys": [{"key-id": "k"}]}))
    floeberg.install()
    before = on_disk(table)
    with pytest.raises(floeberg.UnsupportedManifestError, match="encryption-keys"):
        table.append(rows(2))
    assert on_disk(table) == before


@pytest.mark.parametrize(
    ("settings", "waits"),
    [
        ({"num-retries": "3", "min-wait-ms": "100", "max-wait-ms": "300"}, [0.1, 0.2, 0.3]),
        ({"num-retries": "0"}, []),
        ({"total-timeout-ms": "0"}, []),
    ],
)
def test_the_retry_properties(catalog, monkeypatch, settings, waits):
    table, slept = created(catalog, **{f"commit.retry.{k}": v for k, v in settings.items()}), []

    def refuse(*_):
        raise CommitFailedException("no")

    monkeypatch.setattr(catalog, "commit_table", refuse)
    monkeypatch.setattr(time, "sleep", slept.append)
    with pytest.raises(CommitFailedException):
        table.append(rows(1))
    assert slept == pytest.approx([1.05 * it for it in waits], rel=0.05)


@needs_reference
def test_a_patched_producer_keeps_what_was_staged_after_it_was_opened(catalog):
    table = created(catalog, [0])
    transaction = table.transaction()
    producer = transaction.update_snapshot().fast_append()
    producer.own_method = tuple
    producer.append_data_file(*_dataframe_to_data_files(table.metadata, rows(2), table.io))
    transaction.append(rows(1))
    producer.commit()
    assert values(transaction.commit_transaction()) == [0, 1, 2]


def test_a_property_that_is_set_while_another_thread_appends(catalog, monkeypatch):
    transaction, real = created(catalog).transaction(), Store.take_over
    with ThreadPoolExecutor(1) as pool:

        def take_over(store, step):
            monkeypatch.undo()
            futures.wait([pool.submit(transaction.set_properties, key="value")], 0.1)
            real(store, step)

        monkeypatch.setattr(Store, "take_over", take_over)
        transaction.append(rows(1))
    assert transaction.commit_transaction().properties["key"] == "value"


def test_a_delete_is_not_done_because_another_writer_made_the_same_upgrade(catalog):
    table = created(catalog, version=1)
    with other(table).transaction() as transaction:
        transaction.upgrade_table_version(2).append(rows(1))
    with pytest.raises(ValidationException), table.transaction() as transaction:
        transaction.upgrade_table_version(2).delete("x = 1")
