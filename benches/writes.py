"""Writing rows, beside Polars and deltalake. Every writer has zstd."""

import itertools
import random
import shutil
import statistics
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import deltalake
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
from pyiceberg.transforms import IdentityTransform

import floeberg
import tables
from rows import Mixed
from shapes import CACHE
from timing import Row, Side, against_stock, alone, compare, measure, routed

ZSTD = deltalake.WriterProperties(compression="ZSTD")


@dataclass(frozen=True)
class Chunks:
    """Rows of seven mixed columns. With partitions, `count` picks each row's at random."""

    chunks: int
    rows_per_chunk: int
    partitions: int = 1
    is_sorted: bool = False

    def shrunk(self):
        return replace(self, chunks=2, rows_per_chunk=50, partitions=min(self.partitions, 3))

    def chunk(self, number):
        rows = Mixed(self.chunks, self.rows_per_chunk, 1).rows(number)
        if self.partitions == 1:
            return rows
        picks = pc.multiply(pc.random(len(rows), initializer=number), self.partitions)
        return rows.set_column(3, "count", picks.cast(pa.int32(), safe=False))

    def rows(self):
        return pa.concat_tables(map(self.chunk, range(self.chunks)))


@contextmanager
def new_tables(shape):
    """A function that gives an empty table, and removes the one before."""
    with tables.scratch_catalog() as (catalog, folder):
        numbers = itertools.count()

        def fresh():
            shutil.rmtree(home := f"{folder}/rows", ignore_errors=True)
            table = catalog.create_table(f"db.t{next(numbers)}", shape.chunk(0).schema, home)
            if shape.partitions > 1:
                table.update_spec().add_identity("count").commit()
            if shape.is_sorted:
                table.update_sort_order().asc("value", IdentityTransform()).commit()
            return (table,)

        yield fresh


def _totals(rows):
    return len(rows), pc.sum(rows["id"]).as_py()


def _in_iceberg(table):
    return _totals(table.refresh().scan(selected_fields=("id",)).to_arrow())


def _data_bytes(table):
    return sum(pa.table(floeberg.plan(table.scan()))["file_size_in_bytes"].to_pylist())


def append(name, shape):
    rows, sizes = shape.rows(), {}
    frame = pl.from_arrow(rows, rechunk=False).lazy()
    target = None if shape.is_sorted else {1: 1.2, 30: 1.5, 1000: 2.5}.get(shape.partitions)

    def in_iceberg(side):
        def answer(table):
            sizes[side] = (_data_bytes(table.refresh()) / 1024,)
            return _in_iceberg(table)

        return answer

    def appended(table):
        table.append(rows)
        return table

    def with_polars(table):
        frame.sink_iceberg(table, mode="append")
        return table

    def with_deltalake(table):
        by = ["count"] if shape.partitions > 1 else None
        home = f"{table.location()}/delta"
        deltalake.write_deltalake(home, rows, partition_by=by, writer_properties=ZSTD)
        return home

    def in_delta(home):
        return _totals(deltalake.DeltaTable(home).to_pyarrow_table(columns=["id"]))

    with new_tables(shape) as fresh:
        ours = Side("floeberg", appended, in_iceberg("floeberg"), fresh, routed=True)
        peers = [Side("stock", appended, in_iceberg("stock"), fresh)]
        if not shape.is_sorted:
            peers.append(Side("Polars", with_polars, _in_iceberg, fresh, target))
            peers.append(Side("deltalake", with_deltalake, in_delta, fresh, target))
        yield from compare("append(), 2 million rows in 20 chunks", name, ours, *peers)
    work = "append(), 2 million rows in 20 chunks"
    size = None if shape.is_sorted else 1
    yield Row(work, name, "stock, size", sizes["stock"], sizes["floeberg"], size, "KB")


def stream(name, shape):
    def run(table):
        batches = (it for n in range(shape.chunks) for it in shape.chunk(n).to_batches())
        table.append(pa.RecordBatchReader.from_batches(shape.chunk(0).schema, batches))

    with new_tables(shape) as fresh:
        yield alone("append(), a stream", name, Side("floeberg", run, str, fresh, routed=True))


def add_files(name, shape):
    paths = [it.file.file_path for it in tables.table(shape).scan().plan_files()]

    def added(table):
        table.add_files(paths)
        return table

    with new_tables(Chunks(1, 1)) as fresh:
        yield from against_stock("add_files()", name, added, _in_iceberg, 10, fresh)


def delete_from_large_file(name, shape):
    with tables.copies(tables.table(shape)) as fresh:
        side = Side("floeberg", lambda table: table.delete("id = 7"), str, fresh, routed=True)
        yield alone("delete() of one row, copy-on-write", name, side)


MERGING = {"write.merge.mode": "merge-on-read"}


def _data_file_bytes(home):
    return sum(it.stat().st_size for it in Path(home).rglob("*") if it.is_file())


def upsert(name, shape):
    """deltalake gets links to the same Parquet files."""
    source, written = tables.table(shape), {}
    paths = [Path(it.file.file_path) for it in source.scan().plan_files()]
    picks = [(n % shape.files, (n + 1) * shape.rows_per_file // 13) for n in range(12)]
    rows = pa.concat_tables(shape.rows(file).slice(row, 1) for file, row in picks)
    rows = rows.set_column(1, "value", pa.array([-1.0] * len(rows))).combine_chunks()

    def upserted(table):
        table.upsert(rows, ["id"])
        return table

    def in_iceberg(table):
        written[table.properties.get("write.merge.mode")] = _data_file_bytes(table.location())
        return table.scan("value < 0").count(), table.scan().count()

    def merged(delta):
        merge = delta.merge(rows, "s.id = t.id", "s", "t", writer_properties=ZSTD)
        merge.when_matched_update_all().when_not_matched_insert_all().execute()
        return delta

    def in_delta(delta):
        values = delta.to_pyarrow_table(columns=["value"])["value"]
        return pc.sum(pc.less(values, 0)).as_py(), len(values)

    with delta_copies(paths) as fresh_delta:
        for mode, properties, target in [
            ("merge-on-read", MERGING, 15),
            ("copy-on-write", {}, None),
        ]:
            with tables.copies(source, **properties) as fresh:
                ours = Side("floeberg", upserted, in_iceberg, fresh, routed=True)
                peer = Side("deltalake", merged, in_delta, fresh_delta, target)
                yield from compare("upsert() of 12 rows", f"{name}, {mode}", ours, peer)
    limit = (100,), (written["merge-on-read"] / 1024,)
    yield Row("upsert() of 12 rows", f"{name}, merge-on-read", "the most to write", *limit, 1, "KB")


@contextmanager
def delta_copies(paths):
    """A function that gives a Delta table of these files, and removes the one before."""
    with tempfile.TemporaryDirectory(dir=CACHE) as folder:

        def fresh():
            shutil.rmtree(home := Path(folder, "delta"), ignore_errors=True)
            home.mkdir()
            for path in paths:
                (home / path.name).hardlink_to(path)
            deltalake.convert_to_deltalake(home)
            return (deltalake.DeltaTable(home),)

        yield fresh


def change_feed(name, shape):
    """Each upsert changes five rows and adds five."""
    source, rng, count = tables.table(shape), random.Random(1), min(500, shape.rows_per_file)
    total, work = shape.files * shape.rows_per_file, f"{count} upserts in a row, merge-on-read"
    properties = MERGING | {"commit.manifest-merge.enabled": "true"}
    with tables.copies(source, **properties) as fresh, routed():
        [table], times = fresh(), []
        for n in range(count):
            changed = [*rng.sample(range(total), 5), *range(total + 5 * n, total + 5 * n + 5)]
            started = time.perf_counter()
            table.upsert(tables.rows(changed, version=n + 1), ["id"])
            times.append(time.perf_counter() - started)
        first, last = ((statistics.median(it),) for it in (times[1:11], times[-10:]))
        assert table.scan().count() == total + 5 * count
        before, after = (
            measure(Side("", lambda it=it: it.scan().to_arrow(), len, routed=True))[0]
            for it in (source, table)
        )
    yield Row(work, f"{name}, the last upserts", "the first ones", first, last, None)
    yield Row(work, f"{name}, a scan afterwards", "a scan before", before, after, None)
