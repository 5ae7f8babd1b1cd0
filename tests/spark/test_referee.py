"""Java's own REST handlers judge each commit, and Java reads what the simulated writers leave."""

import os
import random
import time
from datetime import timedelta

import polars as pl
import pyarrow as pa
import pytest
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.exceptions import CommitFailedException

import floeberg
from support import java
from support.folders import before_commit, values
from support.histories import CHANGES, WRITES, History
from support.model import exactly
from support.simulation.writers import Simulation

pytestmark = pytest.mark.filterwarnings("ignore:Delete operation did not match")
SEEDS = range(int(os.environ.get("SEEDS", "6")))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with java.rest_server(tmp_path_factory.mktemp("referee")) as uri:
        RestCatalog("java", uri=uri).create_namespace("db")
        yield uri


@pytest.fixture
def referee(server):
    floeberg.install()
    return RestCatalog("java", uri=server)


def created(catalog, name, version):
    properties = {"format-version": version, "commit.retry.min-wait-ms": "1"}
    return catalog.create_table(name, pa.schema({"x": pa.int64()}), properties=properties)


def row(x):
    return pa.table({"x": [x]})


@pytest.mark.parametrize("seed", SEEDS)
def test_java_takes_each_commit(referee, name, seed):
    settings = {"format-version": "123"[seed % 3]}
    history = History(referee, random.Random(seed), name, java.KINDS, **settings)
    history.step("append")
    for _ in range(10):
        history.step(*WRITES, *CHANGES)
        if history.rng.random() < 0.3:
            floeberg.rewrite_manifests(history.table)
            floeberg.expire_snapshots(history.table, older_than=timedelta(0))
    assert exactly(history.flat(history.table.refresh().scan().to_arrow())) == exactly(history.rows)


@pytest.mark.parametrize("version", "23")
@pytest.mark.parametrize("branch", ["main", "new"])
def test_another_branch_takes_the_sequence_number(referee, name, monkeypatch, version, branch):
    table = created(referee, name, version)
    table.append(row(0))
    table.manage_snapshots().create_branch(table.current_snapshot().snapshot_id, "side").commit()
    other = referee.load_table(name)
    other.append(row(1), branch="side")
    before_commit(monkeypatch, referee, lambda: other.append(row(2), branch="side"))
    table.append(row(3), branch=branch)
    assert [it.sequence_number for it in table.snapshots()] == [1, 2, 3, 4]
    assert table.metadata.last_sequence_number == 4


@pytest.mark.parametrize("version", [1, 2])
def test_an_upgrade_comes_first(referee, name, version):
    table = created(referee, name, str(version))
    table.append(row(0))
    referee.load_table(name).transaction().upgrade_table_version(version + 1).commit_transaction()
    table.append(row(1))
    assert values(table) == [0, 1] and table.format_version == version + 1


def test_a_transaction_that_is_open_for_minutes(referee, name, monkeypatch):
    table = created(referee, name, "2")
    with table.transaction() as transaction:
        transaction.append(row(0))
        monkeypatch.setattr(time, "time", lambda now=time.time: now() + 200)
    assert table.current_snapshot().timestamp_ms > 1000 * (time.time() - 30)


@pytest.mark.parametrize("seed", range(2 * len(SEEDS)))
def test_java_reads_what_the_simulation_leaves(spark, tmp_path, name, monkeypatch, seed):
    monkeypatch.setenv("PYICEBERG_MAX_WORKERS", "1")
    floeberg.install()
    simulation = Simulation(tmp_path, seed, name, spark.warehouse)
    table = simulation.run()
    found = spark.sql(f"select id, part, version from {spark.take(table)}").collect()
    assert sorted(map(tuple, found)) == sorted(
        it[:3] for it in simulation.referee.states[-1]["main"]
    )


def test_a_spec_id_that_has_been_taken(referee, name):
    table = referee.create_table(name, pa.schema({"x": pa.int64(), "y": pa.int64()}))
    table.update_spec().add_identity("x").add_identity("y").commit()
    table.append(rows := pa.table({"x": [10], "y": [20]}))
    transaction = referee.load_table(name).transaction()
    table.update_spec().remove_field("y").commit()
    table.update_spec().add_identity("y").commit()
    transaction.update_spec().remove_field("x").commit()
    transaction.append(rows)
    with pytest.raises(CommitFailedException, match="taken spec id"):
        transaction.commit_transaction()
    assert table.refresh().scan("x = 10").count() == 1


def test_polars_writes_to_a_catalog_that_loads_only_refs(referee, server, name):
    catalog = RestCatalog("refs", uri=server, **{"snapshot-loading-mode": "refs"})
    table = created(catalog, name, "2")
    pl.LazyFrame({"x": [2]}).sink_iceberg(table, mode="append")
    assert values(table.refresh()) == [2]
