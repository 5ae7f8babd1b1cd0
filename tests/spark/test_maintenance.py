"""floeberg's maintenance removes the files that Spark's own procedures do."""

import random
import shutil
from datetime import datetime, timedelta, timezone

import pyarrow as pa
import pytest
from test_turns import SEEDS, assert_same, new_history, spark_turn

import floeberg
from support.folders import home, make_old, on_disk
from support.histories import WRITES
from support.model import exactly


def removed_by(job, table):
    before = on_disk(table)
    job()
    return {it for it in before - on_disk(table) if it.suffix not in (".json", ".crc", ".text")}


@pytest.mark.parametrize("seed", SEEDS[:3])
@pytest.mark.parametrize("version", [2, 3])
def test_the_same_files_go(spark, catalog, name, tmp_path, version, seed):
    history, rows_of = new_history(catalog, name, seed, version), {}
    history.step("change_spec")
    for turn in range(5):
        history.step("append")
        spark_turn(spark, history)
        history.step(*WRITES)
        if turn % 2:
            floeberg.rewrite_manifests(history.table)
        rows_of[head := history.table.current_snapshot().snapshot_id] = exactly(history.rows)
        if turn == seed % 3:
            manage = history.table.manage_snapshots()
            (manage.create_tag if seed % 2 else manage.create_branch)(head, "ref").commit()
    table, now = history.table, datetime.now(timezone.utc)
    make_old(*(home(table) / it for it in ("data/stray.parquet", "_hidden/a", "metadata/m.avro")))
    make_old(*on_disk(table))
    shutil.copytree(home(table), tmp_path / "copy")

    def by_spark():
        own, cutoff = spark.take(table), f"timestamp '{now.isoformat()}'"
        spark.sql(
            f"call system.expire_snapshots(table => '{own}', "
            f"older_than => {cutoff}, retain_last => 3)"
        )
        spark.sql(f"call system.remove_orphan_files(table => '{own}')")

    def by_floeberg():
        floeberg.expire_snapshots(table, older_than=now, retain_last=3)
        floeberg.remove_orphan_files(table, older_than=timedelta(days=3))

    theirs = removed_by(by_spark, table)
    shutil.rmtree(home(table))
    shutil.copytree(tmp_path / "copy", home(table))
    assert removed_by(by_floeberg, table) == theirs and len(theirs) > 5
    assert_same(spark, history)
    for kept in rows_of.keys() & {it.snapshot_id for it in table.snapshots()}:
        assert exactly(spark.rows(history, f"version as of {kept}")) == rows_of[kept]


@pytest.mark.parametrize("seed", SEEDS[:3])
@pytest.mark.parametrize("version", [2, 3])
def test_the_same_files_are_compacted(spark, catalog, name, version, seed):
    history = new_history(catalog, name, 2 * seed + 2, version)
    history.step("change_spec")
    for _ in range(5):
        history.step("append")
        history.step("append", "upsert", "delete")
    spark_turn(spark, history)
    history.step("append")
    table, size = history.table, random.Random(seed).choice([2500, 5000, 10**8])
    table.transaction().set_properties({"write.target-file-size-bytes": size}).commit_transaction()
    before, lineage = data_files(table), version == 3 and spark.lineage(table)
    spark.sql(f"call system.rewrite_data_files('{spark.take(table)}')")
    theirs = before - {
        it.file_path for it in spark.sql(f"from {name}.data_files select file_path").collect()
    }
    result = floeberg.rewrite_data_files(table)
    assert set(pa.table(result.files)["path"].to_pylist()) == theirs
    assert_same(spark, history)
    floeberg.rewrite_data_files(table, rewrite_all=True, sort_by=["a"])
    assert_same(spark, history)
    assert lineage == (version == 3 and spark.lineage(table))


def data_files(table):
    return set(pa.table(floeberg.plan(table.scan()))["file_path"].to_pylist())
