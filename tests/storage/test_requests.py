"""Which requests each call makes to S3, and what happens if one fails."""

import contextlib
from collections import Counter
from datetime import timedelta

import boto3
import pyarrow as pa
import pytest
from pyiceberg.catalog.glue import GlueCatalog
from pyiceberg.exceptions import CommitFailedException
from pyiceberg.io.pyarrow import PyArrowFileIO

import floeberg
from floeberg._bridge import file_systems
from floeberg._storage import store
from support import rest
from support.s3 import KEYS
from support.tables import needs_reference

pytestmark = needs_reference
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


def test_each_file_takes_one_request(any_catalog, s3):
    floeberg.install()
    table, requests = any_catalog.create_table("db.t", SCHEMA), s3[1]
    three_appends(table.transaction(), 0)
    asks_for_sizes = "pyarrow" in any_catalog.properties["py-io-impl"]
    writes_metadata = not hasattr(any_catalog, "uri")

    def made_by(call):
        requests.clear()
        call(table)
        own = [it for it in requests if it[1].startswith("/lake")]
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
def answering(requests, number, error):
    requests.clear()
    requests.fault = lambda: len(requests) == number and error
    try:
        yield
    finally:
        requests.fault = None


def test_a_failure_at_each_request_leaves_the_table_as_it_was(s3_catalog, s3):
    floeberg.install()
    table, failures = s3_catalog.create_table("db.t", SCHEMA), 0
    table.append(rows(0, 3))
    before = keys_of(table, s3)
    while True:
        try:
            with answering(s3[1], failures + 1, (403, "AccessDenied")):
                table.overwrite(rows(101, 102), "id = 1")
            break
        except OSError:
            failures += 1
            assert {it for it in keys_of(table, s3) if not it.endswith("/")} == before
            assert table.refresh().metadata_location.removeprefix("s3://lake/") in before
    assert failures >= 11 and ids(table) == [0, 2, 101]


def test_a_throttled_request_is_repeated(s3_catalog, s3):
    floeberg.install()
    table = s3_catalog.create_table("db.t", SCHEMA)
    table.append(rows(0, 1))
    for number in range(1, 7):
        with answering(s3[1], number, (503, "SlowDown")):
            table.append(rows(number, number + 1))
        assert len(s3[1]) >= 6 or number == 6
    assert ids(table) == list(range(7))


def test_a_failed_upload_fails_its_call_and_stages_nothing(s3_catalog, s3):
    floeberg.install()
    with s3_catalog.create_table_transaction("db.t", SCHEMA) as transaction:
        for number in (1, 2, 3):
            with answering(s3[1], number, (403, "AccessDenied")), pytest.raises(OSError):
                transaction.append(rows(0, 1))
        transaction.append(rows(1, 2))
    table = s3_catalog.load_table("db.t")
    assert ids(table) == [1]
    assert len([it for it in keys_of(table, s3) if not it.endswith("/")]) == 4


def test_a_transaction_holds_only_files_that_are_stored(s3_catalog, s3):
    floeberg.install()
    table = s3_catalog.create_table("db.t", SCHEMA)
    (transaction := table.transaction()).append(rows(0, 1))
    floeberg.uninstall()
    assert ids(transaction.commit_transaction()) == [0]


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


def test_a_file_system_without_keys_of_its_own_gets_no_twin(s3):
    io = PyArrowFileIO({"s3.endpoint": s3[0], "s3.region": "us-east-1"})
    file = io.new_output("s3://lake/unwritten")
    assert file_systems.with_single_requests(io, file) is file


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
