"""Writing rows, beside Polars and deltalake. Every writer has zstd."""

import itertools
import shutil
from contextlib import contextmanager
from dataclasses import dataclass, replace

import deltalake
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
from pyiceberg.transforms import IdentityTransform

import floeberg
import tables
from rows import Mixed
from timing import Row, Side, against_stock, alone, compare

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
