"""Java and floeberg take turns at seeded commits on one table, and read the same rows."""

import os
import random

import pyarrow as pa
import pytest
from pyiceberg import expressions as ex

import floeberg
from support.histories import CHANGES, WRITES, History
from support.java import KINDS
from support.model import exactly

SEEDS = range(int(os.environ.get("SEEDS", "4")))


def spark_turn(spark, history):
    name, rng = spark.take(history.table), history.rng
    if rng.random() < 0.35 or not history.rows:
        rows = history.new_rows()
        spark.insert(name, history.arrow(rows))
        history.rows += rows
    else:
        remainder, kind = rng.randrange(3), rng.choice(["delete", "update", "merge"])
        chosen = [row for row in history.rows if row["id"] % 3 == remainder]
        history.rows = [row for row in history.rows if row["id"] % 3 != remainder]
        if kind == "delete":
            spark.sql(f"delete from {name} where id % 3 = {remainder}")
        elif kind == "update":
            spark.sql(f"update {name} set a = null where id % 3 = {remainder}")
            history.rows += [row | {"a": None} for row in chosen]
        else:
            rows = [row | {"a": None} for row in chosen] + history.new_rows()
            spark.merge(name, history.arrow(rows))
            history.rows += rows
    history.table = spark.give_back(history.table)


def assert_same(spark, history):
    table, expected = history.table, exactly(history.rows)
    assert exactly(history.flat(table.scan().to_arrow())) == expected
    assert exactly(spark.rows(history)) == expected
    assert table.scan().count() == len(expected)
    if table.format_version == 3:
        columns = ("id", "_row_id", "_last_updated_sequence_number")
        found = table.scan(selected_fields=columns).to_arrow().to_pylist()
        assert {it["id"]: (it[columns[1]], it[columns[2]]) for it in found} == spark.lineage(table)
    expression = ex.GreaterThan("id", history.rng.randrange(20))
    plan = pa.table(floeberg.plan(table.scan(expression))).to_pylist()
    ours = {it["file_path"]: sorted(d["file_path"] for d in it["delete_files"]) for it in plan}
    assert ours == spark.plan(table, expression)


def new_history(catalog, name, seed, version):
    mode = "merge-on-read" if version > 1 and seed % 4 else "copy-on-write"
    granularity = ["file", "partition"][seed % 2]
    settings = {
        "format-version": str(version),
        "write.delete.mode": mode,
        "write.merge.mode": mode,
        "write.update.mode": mode,
        "write.delete.granularity": granularity,
    }
    return History(catalog, random.Random(seed), name, KINDS, **settings)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("version", [1, 2, 3])
def test_turns(spark, catalog, name, version, seed):
    history = new_history(catalog, name, seed, version)
    history.step("change_spec")
    history.step("append")
    for _ in range(4):
        spark_turn(spark, history)
        assert_same(spark, history)
        before, old_rows = version == 3 and spark.lineage(history.table), list(history.rows)
        history.step(*WRITES, "upsert", "upsert")
        untouched = [row["id"] for row in history.rows if any(row is old for old in old_rows)]
        history.step(*CHANGES)
        if history.rng.random() < 0.3:
            floeberg.rewrite_manifests(history.table)
        assert_same(spark, history)
        if version == 3:
            after = spark.lineage(history.table)
            assert [after[id] for id in untouched] == [before[id] for id in untouched]
            assert all(after[id][0] == before[id][0] for id in after.keys() & before.keys())


@pytest.mark.parametrize("version", [2, 3])
def test_equality_deletes_that_java_wrote(spark, catalog, name, version):
    rows = pa.table({"id": range(8), "key": ["a", "b", None, "c"] * 2})
    settings = {"format-version": version, "write.delete.mode": "merge-on-read"}
    table = catalog.create_table(name, rows.schema, properties=settings)
    table.append(rows)
    table = spark.delete_by_key(table, "key", ["a", None])
    table.append(pa.table({"id": [8, 9], "key": ["a", "c"]}))
    spark.sql(f"delete from {spark.take(table)} where id = 1")
    table = spark.delete_by_key(spark.give_back(table), "key", ["c"])
    for left in ([5, 8], [8]):
        theirs = spark.sql(f"select id from {spark.take(table)} order by id").collect()
        ours = table.scan(selected_fields=("id",)).to_arrow()["id"].to_pylist()
        assert [row.id for row in theirs] == sorted(ours) == left
        table.delete(f"id = {left[0]}")
