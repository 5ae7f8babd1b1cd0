"""Concurrent writers and failing writes leave a table that is whole."""

import itertools
import math
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
import pytest
from pyiceberg import types as t
from pyiceberg.exceptions import ValidationException
from pyiceberg.io.pyarrow import PyArrowFile

import floeberg
from floeberg._bridge import file_systems
from support.folders import on_disk
from support.tables import table_of

QUICK_RETRIES = {
    "commit.retry.min-wait-ms": "1",
    "commit.retry.max-wait-ms": "20",
    "commit.retry.num-retries": "200",
}


@pytest.fixture
def table(catalog):
    floeberg.install()
    table = table_of(catalog, t.DoubleType(), [[1.0, 2.0], [3.0], [10.0, 11.0]])
    return table.transaction().set_properties(QUICK_RETRIES).commit_transaction()


def rows(*values):
    return pa.table({"x": values, "y": [9] * len(values)})


def values(catalog):
    return sorted(catalog.load_table("db.t").scan().to_arrow()["x"].to_pylist())


def test_a_retry_keeps_what_landed_meanwhile(catalog, table):
    catalog.load_table("db.t").append(rows(20.0))
    table.delete("x >= 2 and x < 5")
    assert values(catalog) == [1, 10, 11, 20]
    folder = Path(table.location().removeprefix("file://"), "metadata")
    needed = pa.table(floeberg.reachable_files(table))["path"].to_pylist()
    assert {it.name for it in folder.glob("*.avro")} <= {Path(it).name for it in needed}


@pytest.mark.parametrize(
    ("meanwhile", "row_filter", "conflict"),
    [
        # PyIceberg's evaluator sees no match in this file.
        (lambda it: it.append(rows(3.0, math.nan)), "not (x < 5)", "Added data files"),
        (lambda it: it.delete("x = 3"), "x <= 3", "Deleted data files"),
        (lambda it: it.delete("x = 2"), "x = 1", "data files were"),
    ],
)
def test_a_conflict_stops_the_commit(catalog, table, meanwhile, row_filter, conflict):
    meanwhile(catalog.load_table("db.t"))
    before = repr(values(catalog))
    with pytest.raises(ValidationException, match=conflict):
        table.delete(row_filter)
    assert repr(values(catalog)) == before


def test_a_retry_keeps_the_spec_that_its_files_were_written_for(catalog, table):
    other = catalog.load_table("db.t")
    with other.update_spec() as spec:
        spec.add_identity("y")
    other.append(rows(20.0))
    table.append(rows(21.0))
    assert table.scan("y = 9").count() == 2


def test_concurrent_writers(catalog, table):
    settings = {"commit.manifest-merge.enabled": "true", "commit.manifest.min-count-to-merge": "3"}
    table.transaction().set_properties(settings).commit_transaction()

    def write(start):
        own = catalog.load_table("db.t")
        for n in range(start, start + 12, 3):
            own.append(rows(n + 0.0, n + 1.0, n + 2.0))
            own.delete(f"x = {n + 1}")

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(write, [300, 600, 900]))
    written = [n for start in (300, 600, 900) for n in range(start, start + 12) if n % 3 != 1]
    assert values(catalog) == [1, 2, 3, 10, 11, *written]


def test_a_failure_at_each_write_leaves_the_table_as_it_was(catalog, table, monkeypatch):
    real = PyArrowFile.create
    # Else Rust writes local data files by itself.
    monkeypatch.setattr(file_systems, "opens_local_files_plainly", lambda _: False)
    for failing in itertools.count():
        writes = itertools.count()

        def create(file, overwrite=False, writes=writes, failing=failing):
            if next(writes) == failing:
                real(file, overwrite).close()
                raise OSError("the disk is full")
            return real(file, overwrite)

        monkeypatch.setattr(PyArrowFile, "create", create)
        before = {it for it in on_disk(table) if it.suffix != ".json"}
        try:
            catalog.load_table("db.t").overwrite(rows(7.0), "x >= 2 and x < 5")
            break
        except OSError:
            assert values(catalog) == [1, 2, 3, 10, 11]
            assert {it for it in on_disk(table) if it.suffix == ".parquet"} <= before
    assert failing >= 8 and values(catalog) == [1, 7, 10, 11]
