"""The cache spares requests and work, and never changes an answer."""

import collections
import os
import random
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
import pytest
from pyiceberg import expressions as ex
from pyiceberg.io.pyarrow import PyArrowFileIO

import floeberg
from floeberg._bridge import compat
from floeberg._storage import cache
from support import editing
from support.histories import CHANGES, WRITES, StreamedHistory
from support.tables import writes_v3


class CountingIO(PyArrowFileIO):
    def __init__(self, properties=()):
        super().__init__(dict(properties))
        self.requests = collections.Counter()

    def new_input(self, location):
        self.requests["list" if "/snap-" in location else "manifest"] += 1
        return super().new_input(location)


def filled(catalog):
    floeberg.install()
    table = catalog.create_table("db.t", pa.schema({"x": pa.int64(), "y": pa.int64()}))
    for x in range(8):
        table.append(pa.table({"x": [x], "y": [-x]}))
    return table


@pytest.fixture
def table(catalog):
    return filled(catalog)


def hits(table, row_filter="x = 1"):
    return floeberg.explain(table.scan(row_filter)).cache_hits


@pytest.mark.parametrize("megabytes", ["256", "0.03"])
@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", "6"))))
def test_plans_are_those_without_it(catalog, monkeypatch, megabytes, seed):
    floeberg.install()
    monkeypatch.setenv("FLOEBERG_CACHE_MB", megabytes)
    version = 3 if seed % 2 and compat.has_row_lineage() else 2
    history = StreamedHistory(catalog, random.Random(seed), **{"format-version": version})
    history.step("append")
    for _ in range(8):
        history.step("delete_by_key", "delete_by_position", *WRITES, *CHANGES)
        for expression in [history.random_filter().expression for _ in range(3)] * 2:
            found = pa.table(floeberg.plan(scan := history.table.scan(expression)))
            with cache.bypassed():
                assert repr(found.to_pylist()) == repr(pa.table(floeberg.plan(scan)).to_pylist())
        assert cache.current().bytes <= float(megabytes) * 2**20


@writes_v3
def test_a_manifest_of_many_blocks_gives_the_same_row_ids(catalog):
    floeberg.install()
    table = catalog.create_table(
        "db.t", pa.schema({"x": pa.int64()}), properties={"format-version": 3}
    )
    table.append(pa.table({"x": [-1]}))
    [model] = [task.file for task in table.scan().plan_files()]
    with table.transaction() as transaction, transaction.update_snapshot().fast_append() as append:
        for x in range(20_000):
            bounds = {1: x.to_bytes(8, "little")}
            fields = {"file_format": "PARQUET", "partition": model.partition, "record_count": 2}
            append.append_data_file(
                type(model).from_args(
                    **fields,
                    content=0,
                    file_path=f"/{x}",
                    file_size_in_bytes=1,
                    lower_bounds=bounds,
                    upper_bounds=bounds,
                )
            )
    for x in (5, 6, 19_999, 2048, 9000):
        plan = pa.table(floeberg.plan(table.scan(f"x in (0, {x})")))
        assert plan["first_row_id"].to_pylist() == [1, 1 + 2 * x]
    assert hits(table) == 2


def test_after_an_append_only_the_new_manifest_is_fetched(table):
    io = table.io = CountingIO()
    table.scan("x = 1").plan_files()
    table.append(pa.table({"x": [2], "y": [0]}))
    table.io = io
    io.requests.clear()
    assert [len(table.scan(it).plan_files()) for it in ("x = 2", "y = -3", "true")] == [2, 1, 9]
    assert io.requests == {"list": 3, "manifest": 1}


def test_on_s3_a_repeated_plan_makes_one_request(s3, s3_catalog):
    table, (_, requests) = filled(s3_catalog), s3
    table.scan("x = 1").plan_files()
    requests.clear()
    assert len(table.scan("x = 2").plan_files()) == 1
    # PyArrow asks for a file's size before it reads.
    size = ["HEAD"] if isinstance(table.io, PyArrowFileIO) else []
    assert [method for method, _ in requests] == [*size, "GET"]


def test_it_never_crosses_credentials(table):
    def hits_with(io):
        table.io = io
        return hits(table)

    own, one, other = CountingIO(), {"s3.access-key-id": "1"}, {"s3.access-key-id": "2"}
    ios = [
        PyArrowFileIO(one),
        PyArrowFileIO(dict(one)),
        PyArrowFileIO(other),
        own,
        own,
        CountingIO(),
    ]
    assert list(map(hits_with, ios)) == [0, 8, 0, 0, 8, 0]


@pytest.mark.parametrize("age", [0, 100])
def test_a_replaced_or_removed_file_is_noticed(table, age):
    first, second = (
        Path(it.manifest_path[7:]) for it in table.current_snapshot().manifests(table.io)[:2]
    )
    os.utime(first, (before := first.stat().st_mtime - age, before))
    assert [len(table.scan("x = 6").plan_files()) for _ in range(3)] == [1] * 3
    first.write_bytes(second.read_bytes())
    assert len(table.scan("x = 6").plan_files()) == 2
    first.unlink()
    with pytest.raises(FileNotFoundError):
        table.scan("x = 0").plan_files()


def test_what_is_inherited_comes_from_the_list_and_a_task_is_the_callers_own(table):
    [task] = table.scan("x = 1").plan_files()
    task.file[4] = 99
    editing.edit(table.current_snapshot().manifest_list, lambda row: row.update(sequence_number=50))
    [row] = pa.table(floeberg.plan(table.scan("x = 1"))).to_pylist()
    assert (row["record_count"], row["sequence_number"], hits(table)) == (1, 50, 8)


def test_a_table_larger_than_the_cache_keeps_its_share(table, monkeypatch):
    assert (hits(table), hits(table)) == (0, 8)
    monkeypatch.setenv("FLOEBERG_CACHE_MB", str(0.6 * cache.current().bytes / 2**20))
    assert hits(table) == 0 and 4 <= hits(table) == hits(table) < 8
    floeberg.clear_cache()
    assert hits(table) == 0
    monkeypatch.setenv("FLOEBERG_CACHE_MB", "0")
    assert (hits(table), hits(table)) == (0, 0)
    monkeypatch.setenv("FLOEBERG_CACHE_MB", "-1")
    with pytest.raises(ValueError, match="FLOEBERG_CACHE_MB"):
        hits(table)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_threads_and_forks(table, monkeypatch):
    monkeypatch.setenv("FLOEBERG_CACHE_MB", "0.05")

    def plan(number):
        # No filter as text: a fork can leave the lock of PyIceberg's parser held.
        tests = ex.GreaterThanOrEqual("y", -(number % 8)), ex.LessThanOrEqual("x", number % 8)
        return len(table.scan(tests[number % 2]).plan_files())

    plan(0)  # A fork during an import would leave its lock held too.
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(plan, range(300))
        for _ in range(int(os.environ.get("SEEDS", "5")) * hasattr(os, "fork")):
            if (child := os.fork()) == 0:
                signal.alarm(20)
                os._exit(plan(4) + plan(5))
            assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 11
        assert list(found) == [number % 8 + 1 for number in range(300)]
