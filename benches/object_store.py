"""Requests and time on S3 with 20 ms of latency, with the SQL catalog and each stock `FileIO`."""

import itertools
import os
import statistics
import tempfile
import time
from contextlib import contextmanager
from datetime import datetime, timedelta, timezone
from unittest import mock

import pyarrow as pa
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.transforms import HourTransform

import floeberg
import latency
import tables
import timing
from timing import Row

FILE_IOS = {
    "s3fs": "pyiceberg.io.fsspec.FsspecFileIO",
    "PyArrow": "pyiceberg.io.pyarrow.PyArrowFileIO",
}


def _expire_on_stock(table):
    table.maintenance.expire_snapshots().older_than(datetime.now(timezone.utc)).commit()


def _three_appends(table):
    with table.transaction() as transaction:
        for start in (100, 110, 120):
            transaction.append(tables.rows(range(start, start + 10)))


# With what stock does in its place, if that differs. Stock's expiry deletes no file.
CALLS = {
    "append, one file": (lambda it: it.append(tables.rows(range(100, 110))), None),
    "three appends in a transaction": (_three_appends, None),
    "a repeated scan of one file": (lambda it: it.scan("id = 15").to_arrow(), None),
    "delete one row": (lambda it: it.delete("id = 15"), None),
    "upsert five rows and add five": (
        lambda it: it.upsert(tables.rows(range(95, 105), 1), ["id"]),
        None,
    ),
    "expire all snapshots but one": (
        lambda it: floeberg.expire_snapshots(it, older_than=timedelta(0)),
        _expire_on_stock,
    ),
    "compact ten files": (
        floeberg.rewrite_data_files,
        lambda it: it.overwrite(it.scan().to_arrow()),
    ),
}


@contextmanager
def _catalog(file_io):
    with latency.s3() as properties, tempfile.TemporaryDirectory() as folder:
        settings = {"py-io-impl": FILE_IOS[file_io], "warehouse": "s3://disk/lake", **properties}
        catalog = SqlCatalog("bench", uri=f"sqlite:///{folder}/catalog.db", **settings)
        catalog.create_namespace("db")
        yield catalog
        catalog.engine.dispose()


def observed(catalog, call):
    """Its seconds, and its requests."""
    latency.requests_since(catalog.properties)
    started = time.perf_counter()
    call()
    return time.perf_counter() - started, latency.requests_since(catalog.properties)


def ten_appends(catalog, name):
    with timing.routed():
        table = catalog.create_table(name, tables.SCHEMA)
        with table.transaction() as transaction:
            for start in range(0, 100, 10):
                transaction.append(tables.rows(range(start, start + 10)))
    return table


def calls(file_io, _):
    names, runs = (f"db.t{it}" for it in itertools.count()), 3 if timing.SECONDS else 1
    with _catalog(file_io) as catalog, mock.patch.dict(os.environ, FLOEBERG_CACHE_MB="256"):

        def measured(call, is_routed):
            table = ten_appends(catalog, next(names))
            with timing.routed(is_routed):
                table.scan("id = 15").to_arrow()
                seconds, requests = observed(catalog, lambda: call(table))
            return seconds, len(requests), latency.round_trips(requests)

        for label, (ours, theirs) in list(CALLS.items())[: None if timing.SECONDS else 1]:
            sides = [
                min(measured(*it) for _ in range(runs))
                for it in [(theirs or ours, False), (ours, True)]
            ]
            counts = [f"{requests} requests in {trips} trips" for _, requests, trips in sides]
            shape = f"{label}: {counts[1]}"
            yield Row(
                f"S3 with {file_io}, ten small appends",
                shape,
                f"stock: {counts[0]}",
                sides[0][:1],
                sides[1][:1],
                None,
            )


def day_of_ingest(file_io, shape):
    """One append a minute, of which every tenth has rows that are an hour late. Stock makes only
    every 60th append, on the same table. Each side's mean stands for the whole day."""
    schema = tables.SCHEMA.append(pa.field("time", pa.timestamp("us")))
    with _catalog(file_io) as catalog:
        table = catalog.create_table(
            "db.t", schema, properties={"history.expire.max-snapshot-age-ms": "0"}
        )
        table.update_spec().add_field("time", HourTransform()).commit()
        sides = {True: [], False: []}
        for minute in range(shape.commits):
            late = [minute - 60] * (minute % 10 == 5)
            minutes = [*late, *[minute] * (shape.rows_per_file - len(late))]
            rows = shape.rows(minute).append_column(
                "time", pa.array([it * 60_000_000 for it in minutes], "timestamp[us]")
            )
            with timing.routed(is_routed := minute % 60 != 5):
                if minute % 60 == 6:  # Else it would not know the file that stock wrote.
                    table.refresh()
                sides[is_routed].append(observed(catalog, lambda rows=rows: table.append(rows)))
        times = [
            (shape.commits * statistics.mean(it for it, _ in sides[side]),)
            for side in (False, True)
        ]
        counts = [
            round(shape.commits * statistics.mean(len(it) for _, it in sides[side]))
            for side in (False, True)
        ]
        work = f"S3 with {file_io}, a day of ingest"
        yield Row(
            work,
            f"{shape.commits:,} appends: {counts[1]:,} requests",
            f"stock: {counts[0]:,} requests",
            *times,
            None,
        )
        seconds, requests = observed(catalog, lambda: floeberg.maintain(table))
        if table.scan().count() != shape.commits * shape.rows_per_file:
            raise AssertionError("maintenance has changed the number of rows")
        yield Row(
            work, f"then maintain: {len(requests):,} requests", "none", None, (seconds,), None
        )
