"""Reading rows, from tables with each kind of delete."""

import threading
from dataclasses import dataclass, replace

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

import floeberg
import latency
import tables
from support import deletes
from timing import Side, against_slow_stock, against_stock, alone, compare
from workloads import duckdb_connection

_PATIENCE = 20


@dataclass(frozen=True)
class Deleted(tables.Rows):
    """Each data file loses one row in ten, with a delete file or a vector for each."""

    kind: str = "position"

    def fill(self, table, folder):
        super().fill(table, folder)
        gone = range(0, self.rows_per_file, 10)
        positions = {str(folder / f"{n}.parquet"): gone for n in range(self.files)}
        if self.kind == "vector":
            deletes.commit(table, *deletes.vectors(table, positions, is_puffin=True))
        elif self.kind == "position":
            deletes.commit(table, *(deletes.position_delete(table, {it: gone}) for it in positions))
        else:
            for number in range(self.files):
                ids = range(10 * number, self.files * self.rows_per_file, 10 * self.files)
                keys = pa.table([ids], table.schema().select("id").as_arrow())
                deletes.commit(table, deletes.equality_delete(table, keys, [1]))


@dataclass(frozen=True)
class Mixed(tables.Rows):
    """Seven columns of mixed types. With `more`, also that many numbers, or lists and structs."""

    more: int | str = 0

    def rows(self, file):
        base = super().rows(file)
        ids, values, names = (column.combine_chunks() for column in base.columns)
        small = pc.bit_wise_and(ids, 127).cast(pa.int32())
        columns = {
            "count": small,
            "flag": pc.greater(values, 0.5),
            "time": pc.multiply(ids, 1_000_003).cast(pa.timestamp("us")),
            "text": pc.multiply(values, 1e12).cast(pa.int64(), safe=False).cast(pa.string()),
        }
        if self.more == "nested":
            offsets = pa.array(range(0, 2 * len(ids) + 1, 2), pa.int32())
            columns["list"] = pa.ListArray.from_arrays(offsets, pa.concat_arrays([small, small]))
            columns["struct"] = pa.StructArray.from_arrays([values, names], ["value", "name"])
        else:
            columns |= {f"c{n}": pc.add(small, n) for n in range(self.more)}
        return pa.table({name: base[name] for name in base.column_names} | columns)


@dataclass(frozen=True)
class LongText(tables.Rows):
    """Each row has 1,000 bytes."""

    def rows(self, file):
        ids = pa.array(self.ids(file), pa.int64())
        return pa.table({"id": ids, "text": pc.ascii_lpad(ids.cast(pa.string()), 1000)})


def _bare(table):
    paths = pa.table(floeberg.plan(table.scan()))["file_path"].to_pylist()
    return lambda: pq.read_table(paths)


def _answer(rows):
    return len(rows), pc.sum(rows["id"]).as_py()


def _less_deleted(rows):
    return _answer(pa.table({"id": [it for it in rows["id"].to_pylist() if it % 10]}))


def _against_polars(work, name, table, target, key=None):
    def ours():
        return (table.scan() if key is None else table.scan(f"id = {key}")).to_arrow()

    def polars():
        frame = pl.scan_iceberg(table)
        return (frame if key is None else frame.filter(pl.col("id") == key)).collect()

    peer = Side("Polars", polars, lambda it: _answer(it.to_arrow()), target=target)
    return compare(work, name, Side("floeberg", ours, _answer, routed=True), peer)


def without_deletes(name, shape):
    target = 2 if shape.rows_per_file < 1000 else 1
    return _against_polars("to_arrow(), no deletes", name, tables.table(shape), target)


def on_s3(name, shape):
    table = tables.table(shape)
    with latency.s3() as properties:
        table.io = latency.OnS3(properties)
        work = "to_arrow(), S3 with 20 ms of latency"
        yield from against_stock(work, name, lambda: table.scan().to_arrow(), _answer, 1)


def stream(name, shape):
    table = tables.table(shape)
    side = Side(
        "floeberg", lambda: sum(map(len, table.scan().to_arrow_batch_reader())), int, routed=True
    )
    yield alone("the batch reader", name, side)


def one_row(name, shape):
    key = shape.ids(shape.files // 2)[shape.rows_per_file // 2]
    return _against_polars("one row by its key", name, tables.table(shape), 1, key)


def to_arrow(name, shape):
    table, has_keys = tables.table(shape), shape.kind == "equality"
    peers = [Side("bare Parquet", _bare(table), _less_deleted, target=0.4 if has_keys else None)]
    if not has_keys:
        peers.append(Side("stock", lambda: table.scan().to_arrow(), _answer))
        peers.append(
            Side(
                "Polars",
                lambda: pl.scan_iceberg(table).collect(),
                lambda it: _answer(it.to_arrow()),
                target=2 if shape.kind == "vector" else 1.5,
            )
        )
    connection, query = duckdb_connection(), f"from iceberg_scan('{table.metadata_location}')"
    duck = Side("DuckDB", lambda: connection.sql(query).to_arrow_table(), _answer)
    ours = Side("floeberg", lambda: table.scan().to_arrow(), _answer, routed=True)
    results = list(compare("to_arrow()", name, ours, *peers))
    yield from results
    (timer := threading.Timer(_PATIENCE, connection.interrupt)).start()
    try:
        yield from compare("to_arrow()", name, ours, duck)
    except duckdb.InterruptException:
        yield replace(
            results[0], peer="DuckDB, stopped unfinished", theirs=(_PATIENCE,), target=None
        )
    timer.cancel()


def count(name, shape):
    table = tables.table(shape)
    bare = Side("bare Parquet", _bare(table), lambda it: _less_deleted(it)[0], target=4)
    yield from compare(
        "count()", name, Side("floeberg", lambda: table.scan().count(), int, routed=True), bare
    )


def first_row(name, shape):
    table = tables.table(shape)
    return against_slow_stock(
        "scan(limit=1)", name, lambda: table.scan(limit=1).to_arrow(), len, 1, tuple
    )
