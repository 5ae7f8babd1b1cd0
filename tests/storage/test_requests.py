"""Which requests each call makes to S3, and what happens if one fails."""

import contextlib
import itertools
import os
import threading
import time
from collections import Counter
from datetime import timedelta
from random import Random
from unittest import mock

import boto3
import pyarrow as pa
import pytest
from pyarrow.fs import S3FileSystem
from pyiceberg.catalog.glue import GlueCatalog
from pyiceberg.exceptions import CommitFailedException
from pyiceberg.io.pyarrow import PyArrowFileIO

import floeberg
from floeberg._storage import concurrency, memory, requests, store
from support import rest
from support.s3 import KEYS
from support.tables import needs_reference

needs_delayed_open = pytest.mark.skipif(
    "allow_delayed_open" not in S3FileSystem.__doc__, reason="needs a later PyArrow"
)
SCHEMA = pa.schema({"id": pa.int64(), "value": pa.int64()})


def rows(start, end, value=0):
    return pa.table([range(start, end), [value] * (end - start)], SCHEMA)


def ids(table):
    return sorted(table.catalog.load_table(table.name()).scan().to_arrow()["id"].to_pylist())


@pytest.fixture(params=["sql", "rest", "glue"])
def any_catalog(request, s3_catalog, s3, tmp_path):
    properties = {key: it for key, it in s3_catalog.properties.items() if key != "uri"}
    if request.param == "sql":
        yield s3_catalog
    elif request.param == "rest":
        with rest.rest_catalog(rest.Tables(properties.pop("warehouse")), **properties) as catalog:
            yield catalog
    else:
        properties |= {f"glue.{key}": it for key, it in {**KEYS, "endpoint": s3[0]}.items()}
        (catalog := GlueCatalog("glue", **properties)).create_namespace("db")
        yield catalog
        catalog.drop_table("db.t")
        catalog.drop_namespace("db")


def three_appends(transaction, start):
    with transaction:
        for first in range(start, start + 30, 10):
            transaction.append(rows(first, first + 10))


# The files that each reads and writes, without the metadata file. All follow one another.
CALLS = [
    ("append", lambda it: it.append(rows(30, 40)), 1, 3),
    ("transaction", lambda it: three_appends(it.transaction(), 40), 1, 9),
    ("first scan", lambda it: it.scan("id = 15").to_arrow(), 9, 0),
    ("repeated scan", lambda it: it.scan("id = 16").to_arrow(), 2, 0),
    ("delete", lambda it: it.delete("id = 15"), 9, 4),
    ("upsert", lambda it: it.upsert(rows(65, 75, 1), ["id"]), 10, 10),
    ("compact", floeberg.rewrite_data_files, 19, 4),
]


@needs_reference
@needs_delayed_open
def test_each_file_takes_one_request(any_catalog, s3):
    floeberg.install()
    table, seen = any_catalog.create_table("db.t", SCHEMA), s3[1]
    three_appends(table.transaction(), 0)
    asks_for_sizes = "pyarrow" in any_catalog.properties["py-io-impl"]
    writes_metadata = not hasattr(any_catalog, "uri")

    def made_by(call):
        seen.clear()
        call(table)
        own = to_the_bucket(seen)
        return own, Counter(method for method, _ in own)

    for name, call, reads, writes in CALLS:
        own, counts = made_by(call)
        puts = writes + (writes and writes_metadata)
        assert counts == +Counter(GET=reads, HEAD=reads * asks_for_sizes, PUT=puts), name
        assert len(set(own)) == len(own), name
    own, counts = made_by(lambda it: floeberg.expire_snapshots(it, older_than=timedelta(0)))
    fetched = [path for method, path in own if method == "GET"]
    # PyArrow learns from the size's request that there is no journal.
    assert len(set(fetched)) == len(fetched) == 28 - asks_for_sizes
    if not asks_for_sizes:
        assert counts == Counter(GET=28, PUT=1 + writes_metadata, POST=4)
        assert not [it for it in keys_of(table, s3) if it.endswith("/")]
    assert ids(table) == [*range(15), *range(16, 75)]


def to_the_bucket(seen):
    """Glue's requests go to the same server."""
    return [(method, path) for method, path in seen if path.startswith("/lake")]


def files_of(table, s3):
    return {it for it in keys_of(table, s3) if not it.endswith("/")}


def keys_of(table, s3):
    client = boto3.client(
        "s3",
        "us-east-1",
        endpoint_url=s3[0],
        aws_access_key_id="test",
        aws_secret_access_key="test",
    )
    found = client.list_objects_v2(
        Bucket="lake", Prefix=table.location().removeprefix("s3://lake/")
    )
    return {it["Key"] for it in found.get("Contents", [])}


def test_a_commit_notices_another_although_it_fetches_no_metadata_that_it_has(any_catalog):
    floeberg.install()
    table = any_catalog.create_table("db.t", SCHEMA)
    table.append(rows(0, 1))
    any_catalog.load_table("db.t").append(rows(1, 2))
    table.metadata.properties["changed"] = "in place"
    table.append(rows(2, 3))
    table.metadata.properties["changed"] = "in place"
    table.append(rows(3, 4))
    assert ids(table) == [0, 1, 2, 3] and "changed" not in any_catalog.load_table("db.t").properties


@contextlib.contextmanager
def answering(seen, number, error):
    """The bucket answers its request of this number with an error."""
    seen.clear()
    seen.fault = lambda: to_the_bucket(seen[-1:]) and len(to_the_bucket(seen)) == number and error
    try:
        yield
    finally:
        seen.fault = None


def test_a_failure_at_each_request_leaves_the_table_as_it_was(any_catalog, s3):
    floeberg.install()
    table, failures = any_catalog.create_table("db.t", SCHEMA), 0
    table.append(rows(0, 3))
    before, location = files_of(table, s3), table.metadata_location
    while True:
        try:
            with answering(s3[1], failures + 1, (403, "AccessDenied")):
                table.overwrite(rows(101, 102), "id = 1")
            break
        except OSError:
            failures += 1
            assert files_of(table, s3) == before
            assert table.refresh().metadata_location == location
    assert failures >= 10 and ids(table) == [0, 2, 101]


def test_a_throttled_request_is_repeated(any_catalog, s3):
    floeberg.install()
    table = any_catalog.create_table("db.t", SCHEMA)
    table.append(rows(0, 1))
    for number in itertools.count(1):
        with answering(s3[1], number, (503, "SlowDown")):
            table.append(rows(number, number + 1))
        if len(to_the_bucket(s3[1])) < number:
            break
    assert number >= 5 and ids(table) == list(range(number + 1))


def test_the_uploads_of_a_transactions_calls_go_at_once(any_catalog, s3):
    floeberg.install()
    table, together = any_catalog.create_table("db.t", SCHEMA), threading.Barrier(9)
    table.append(rows(0, 1))
    write = requests.write

    def once_all_have_begun(*arguments):
        together.wait(timeout=20)
        write(*arguments)

    with mock.patch.object(requests, "write", once_all_have_begun):
        three_appends(table.transaction(), 1)
    assert ids(table) == list(range(31))


def commit_its_updates(transaction):
    table = transaction._table
    table.catalog.commit_table(table, transaction._requirements, transaction._updates)


def commit_without_floeberg(transaction):
    floeberg.uninstall()
    transaction.commit_transaction()


def commit_in_another_transaction(transaction):
    other = transaction._table.transaction()
    other._updates, other._requirements = transaction._updates, transaction._requirements
    other.commit_transaction()


def commit_after_a_step_of_pyicebergs(transaction):
    transaction.set_properties(owner="anyone").commit_transaction()


@pytest.mark.parametrize(
    "commit",
    [
        lambda it: it.commit_transaction(),
        commit_its_updates,
        commit_without_floeberg,
        commit_in_another_transaction,
        commit_after_a_step_of_pyicebergs,
    ],
)
def test_nobody_can_commit_a_file_that_is_not_stored(any_catalog, s3, commit):
    floeberg.install()
    table = any_catalog.create_table("db.t", SCHEMA)
    failing = table.transaction()
    with answering(s3[1], 1, (403, "AccessDenied")):
        failing.append(rows(0, 1))
        failing.append(rows(1, 2))
        for _ in range(2):
            with pytest.raises(Exception, match=r"(?i)access.?denied|cannot be reused"):
                commit(failing)
    assert ids(table) == []

    floeberg.install()
    (transaction := table.transaction()).append(rows(2, 3))
    commit(transaction)
    assert ids(table) == [2]


def test_where_a_table_is_created_a_failed_upload_fails_its_call(s3_catalog, s3):
    floeberg.install()
    with s3_catalog.create_table_transaction("db.t", SCHEMA) as transaction:
        for number in (1, 2, 3):
            with answering(s3[1], number, (403, "AccessDenied")), pytest.raises(OSError):
                transaction.append(rows(0, 1))
        transaction.append(rows(1, 2))
    table = s3_catalog.load_table("db.t")
    assert ids(table) == [1] and len(files_of(table, s3)) == 4


def test_an_upload_that_finds_no_bucket_is_not_taken_for_an_expired_list(s3_catalog, monkeypatch):
    def without_a_bucket_for_data(file, data):
        if file.location.endswith(".parquet"):
            raise FileNotFoundError("no such bucket")
        write(file, data)

    floeberg.install()
    stale, write = s3_catalog.create_table("db.t", SCHEMA), requests.write
    s3_catalog.load_table("db.t").append(rows(0, 1))
    monkeypatch.setattr(concurrency, "BYTES_IN_FLIGHT", 1)
    monkeypatch.setattr(requests, "write", without_a_bucket_for_data)
    with pytest.raises(OSError, match="no such bucket"):
        stale.append(rows(1, 2))
    assert ids(stale) == [0]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fork_waits_for_a_transactions_uploads(s3_catalog, s3, monkeypatch):
    floeberg.install()
    table, write = s3_catalog.create_table("db.t", SCHEMA), requests.write
    monkeypatch.setattr(requests, "write", lambda *it: time.sleep(0.2) or write(*it))
    (transaction := table.transaction()).append(rows(0, 1))
    if (child := os.fork()) == 0:
        os._exit(0)
    os.waitpid(child, 0)
    assert len(files_of(table, s3)) == 4 and ids(transaction.commit_transaction()) == [0]


def test_a_long_transaction_has_few_uploads_running(s3_catalog, monkeypatch):
    monkeypatch.setattr(concurrency, "_REQUESTS", 7)
    floeberg.install()
    table, running, counts = s3_catalog.create_table("db.t", SCHEMA), set(), []
    write = requests.write

    def counted(file, data):
        running.add(file.location)
        counts.append(len(running))
        write(file, data)
        running.remove(file.location)

    with mock.patch.object(requests, "write", counted), table.transaction() as transaction:
        for first in range(12):
            transaction.append(rows(first, first + 1))
    # A call begins its own three before it waits for the oldest.
    assert max(counts) <= 7 + 3 and ids(table) == list(range(12))


def test_copy_on_write_fetches_each_byte_of_a_large_file_once(s3_catalog):
    floeberg.install()
    table, random = s3_catalog.create_table("db.t", SCHEMA), Random(1)
    keys, values = ([random.getrandbits(62) for _ in range(400_000)] for _ in range(2))
    table.append(pa.table([keys, values], SCHEMA))
    [task] = table.scan().plan_files()
    with mock.patch.object(requests, "read", wraps=requests.read) as read:
        table.delete(f"id = {keys[7]}")
    own = [it.args[2] for it in read.mock_calls if it.args[0].location == task.file.file_path]
    assert len(own) > 1 and sum(own) <= task.file.file_size_in_bytes + 1
    del keys[7], values[7]
    assert table.scan().to_arrow() == pa.table([keys, values], SCHEMA)


def test_held_ranges_and_the_requests_for_the_rest_make_the_whole(monkeypatch):
    monkeypatch.setattr(memory, "_BYTES_WORTH_A_REQUEST", 10)
    random, file = Random(1), bytes(range(200))

    def answer(request):
        return file[request["start"] :][: request["length"]]

    for _ in range(300):
        held = memory.Memory(random.randrange(300))
        for _ in range(8):
            request = {
                "location": "",
                "start": random.randrange(210),
                "length": random.randrange(80),
            }
            parts = held.split(request)
            assert b"".join(it if type(it) is bytes else answer(it) for it in parts) == answer(
                request
            )
            held.hold(request, answer(request))


def test_metadata_whose_name_is_not_unique_is_fetched_again(s3_catalog):
    def registered_anew(first):
        table = s3_catalog.create_table("db.source", SCHEMA)
        table.append(rows(first, first + 1))
        location = f"{table.location()}/metadata/v2.metadata.json"
        with table.io.new_output(location).create(overwrite=True) as stream:
            stream.write(table.metadata.model_dump_json().encode())
        s3_catalog.drop_table("db.source")
        return s3_catalog.register_table("db.t", location)

    floeberg.install()
    stale = registered_anew(0)
    s3_catalog.drop_table("db.t")
    table = registered_anew(100)
    with pytest.raises((CommitFailedException, ValueError), match="UUID"):
        stale.append(rows(1, 2))
    assert ids(table) == [100]


@needs_delayed_open
def test_a_twin_is_made_only_where_it_finds_the_same_keys(s3, monkeypatch, tmp_path):
    def new_io():
        io = PyArrowFileIO({"s3.endpoint": s3[0], "s3.region": "us-east-1"})
        io.new_input("s3://lake/twin")
        return io

    def requests_of_a_write(io):
        s3[1].clear()
        requests.write(requests.output_at(io, "s3://lake/twin"), b"text")
        return len(s3[1])

    monkeypatch.setattr(
        "pyiceberg.io.pyarrow._cached_resolve_s3_region", lambda bucket: "us-east-1"
    )
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "test")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "test")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "credentials"))
    unseen = new_io()
    floeberg.install()
    seen = new_io()
    assert (requests_of_a_write(unseen), requests_of_a_write(seen)) == (3, 1)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "another")
    assert requests_of_a_write(seen) == 3
    seen = new_io()
    (tmp_path / "credentials").touch()
    assert requests_of_a_write(seen) == 3


def test_a_later_step_reads_files_that_do_not_fit_the_memory(s3_catalog, monkeypatch):
    monkeypatch.setattr(store, "_HELD_BYTES", 0)
    floeberg.install()
    table = s3_catalog.create_table("db.t", SCHEMA)
    with table.transaction() as transaction:
        transaction.append(rows(0, 3))
        transaction.delete("id = 1")
    assert ids(table) == [0, 2]


def test_other_callers_of_the_file_io_upload_as_before(s3_catalog, s3):
    def requests_of_a_write():
        s3[1].clear()
        with table.io.new_output(f"{table.location()}/own").create(overwrite=True) as stream:
            stream.write(b"text")
        return list(s3[1])

    table = s3_catalog.create_table("db.t", SCHEMA)
    before = requests_of_a_write()
    floeberg.install()
    table.append(rows(0, 1))
    assert requests_of_a_write() == before
