"""Compaction, beside deltalake, Polars and Spark. Each works on a scratch copy of the table."""

import functools
import shutil
import tempfile
import time
from pathlib import Path

import polars as pl
import pyarrow.compute as pc

import floeberg
import tables
import timing
from support.java import Spark
from timing import Row, Side, alone, compare
from writes import ZSTD, delta_copies


def _totals(rows):
    return len(rows), pc.sum(rows["id"]).as_py()


def _compacted(table):
    floeberg.rewrite_data_files(table, rewrite_all=True)
    return table


def _in_iceberg(table):
    scan = table.refresh().scan(selected_fields=("id",))
    return len(scan.plan_files()), _totals(scan.to_arrow())


def _with_polars(table):
    context = pl.SQLContext()
    context.register_catalog("c", table.catalog)
    context.execute(f"CALL c.system.rewrite_data_files('{'.'.join(table.name())}')", eager=True)
    return table


def _with_deltalake(delta):
    delta.optimize.compact(target_size=512 << 20, writer_properties=ZSTD)
    return delta


def _in_delta(delta):
    return len(delta.file_uris()), _totals(delta.to_pyarrow_table(columns=["id"]))


def _with_spark(source, answer):
    """The best of three runs in one session."""
    folder, times = Path(tempfile.mkdtemp()), []
    spark = Spark(folder, cores="*", compiles_fully=True)
    for run in range(3):
        (home := spark.warehouse / f"db/t{run}/metadata").mkdir(parents=True)
        metadata = source.metadata.model_copy(update={"location": str(home.parent)})
        (home / "v1.metadata.json").write_text(metadata.model_dump_json())
        started = time.perf_counter()
        spark.sql(f"call system.rewrite_data_files('db.t{run}')")
        times.append(time.perf_counter() - started)
        if tuple(spark.sql(f"select count(*), sum(id) from db.t{run}").first()) != answer:
            raise AssertionError("Spark and floeberg disagree")
    spark.session.stop()
    shutil.rmtree(folder)
    return (min(times),)


def small_files(name, shape):
    source, work = tables.table(shape), "rewrite_data_files"
    paths = [Path(it.file.file_path) for it in source.scan().plan_files()]
    with tables.copies(source) as fresh, delta_copies(paths) as fresh_delta:
        ours = Side("floeberg", _compacted, _in_iceberg, fresh, routed=True)
        peers = [
            Side("Polars", _with_polars, _in_iceberg, fresh, None if hasattr(shape, "kind") else 4)
        ]
        if not hasattr(shape, "kind"):
            peers.append(Side("deltalake", _with_deltalake, _in_delta, fresh_delta, 2))
        yield from (rows := list(compare(work, name, ours, *peers)))
    if timing.SECONDS:  # A smoke test needs no Java.
        with timing.routed():
            answer = _totals(source.scan(selected_fields=("id",)).to_arrow())
        yield Row(work, name, "Spark", _with_spark(source, answer), rows[0].ours, None)


def at_scale(name, shape):
    with tables.copies(tables.table(shape)) as fresh:
        for sort_by, suffix in [(None, ""), (["id"], ", sorted")]:
            run = functools.partial(floeberg.rewrite_data_files, rewrite_all=True, sort_by=sort_by)
            yield alone(
                "rewrite_data_files, alone", name + suffix, Side("floeberg", run, str, fresh)
            )
