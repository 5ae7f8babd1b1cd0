"""What is timed. Each workload takes a shape's name and the shape, and yields rows."""

import hashlib
import itertools
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

import duckdb
import duckdb_extension_avro
import duckdb_extension_iceberg
import polars as pl
import pyarrow as pa
import pyiceberg.manifest as stock
from pyiceberg.typedef import Record
from pyiceberg_core import manifest as core

import floeberg
import shapes
from java import against_java
from timing import Row, Side, against_stock, compare

os.environ["POLARS_ICEBERG_PLANNER"] = "plugin"
CACHES = ("POLARS_ICEBERG_METADATA_FILE_CACHE_MB", "FLOEBERG_CACHE_MB")
os.environ |= dict.fromkeys(CACHES, "0")

LOW, HIGH = shapes.SELECTIVE_IDS
SELECTIVE = f"id >= {LOW} and id < {HIGH}"


def target(shape, usual, wide):
    """Fixed costs rule on a tiny table: there, the aim is to be no slower."""
    return 1 if shape.files <= 5 else wide if shape.columns > 12 else usual


def digest(values):
    """Keeps an answer without keeping objects that the collector would have to visit."""
    summary = hashlib.sha256()
    for value in values:
        summary.update(repr(value).encode())
    return summary.digest()


def plain(record):
    if isinstance(record, Record):
        return [plain(record[at]) for at in range(len(record))]
    return dict(record) if isinstance(record, Mapping) else record


def entries_answer(entries):
    """Every path, and every field of about 2,000 entries."""
    sample = entries[:: len(entries) // 2000 + 1]
    return digest(entry.data_file.file_path for entry in entries), digest(map(plain, sample))


def manifests_of(table):
    return table.current_snapshot().manifests(table.io)


def fetch_all(table, manifests):
    return [entry for manifest in manifests for entry in manifest.fetch_manifest_entry(table.io)]


def read_every_field(entries):
    """Stock defers the work on its count maps until they are used, so each map is used."""
    for entry in entries:
        f = entry.data_file
        _ = entry.status, entry.snapshot_id, entry.sequence_number, entry.file_sequence_number
        _ = f.content, f.file_path, f.file_format, f.partition, f.record_count, f.file_size_in_bytes
        _ = f.key_metadata, f.split_offsets, f.equality_ids, f.sort_order_id, f.spec_id
        counts = f.column_sizes, f.value_counts, f.null_value_counts, f.nan_value_counts
        for mapping in (*counts, f.lower_bounds, f.upper_bounds):
            _ = mapping is not None and mapping.get(1)
    return entries


def fetch(name, shape):
    table = shapes.table(shape)
    manifests = manifests_of(table)
    aim = None if name in shapes.MOSTLY_DECOMPRESSION else target(shape, 10, 8)
    return against_stock(
        "fetch_manifest_entry", name, lambda: fetch_all(table, manifests), entries_answer, aim
    )


def fetch_and_read(name, shape):
    table = shapes.table(shape)
    manifests = manifests_of(table)

    def run():
        return read_every_field(fetch_all(table, manifests))

    work = "fetch_manifest_entry, then every field"
    return against_stock(work, name, run, entries_answer, target(shape, 2, 2))


HELD_BYTES = """
import gc, os, sys, floeberg
from pyiceberg.table import StaticTable
def resident():
    gc.collect()
    return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
table = StaticTable.from_metadata(sys.argv[1])
if sys.argv[2] == "floeberg":
    floeberg.install()
manifests = table.current_snapshot().manifests(table.io)
read = lambda: [entry for it in manifests for entry in it.fetch_manifest_entry(table.io)]
first = read()
before = resident()
second = read()
print(max(resident() - before, 1) / len(second))
"""


def memory(name, shape):
    """The resident memory that a second copy of the entries adds, in a new process."""
    if sys.platform == "linux" and shape.files > 5:
        command = [sys.executable, "-c", HELD_BYTES, shapes.table(shape).metadata_location]
        held = [(float(subprocess.check_output([*command, it])),) for it in ("stock", "floeberg")]
        yield Row("memory per entry", name, "stock", *held, target(shape, 3, 2), unit="B")


def read_list(name, shape):
    table = shapes.table(shape)
    file = table.io.new_input(table.current_snapshot().manifest_list)

    def answer(manifests):
        return digest(map(plain, manifests))

    return against_stock(
        "read_manifest_list", name, lambda: list(stock.read_manifest_list(file)), answer, 5
    )


def stream_scaling(name, shape):
    """A manifest as a stream ten times over, beside one that has its blocks ten times."""
    [manifest] = manifests_of(shapes.table(shape))
    small = Path(manifest.manifest_path).read_bytes()
    marker = small[-16:]
    large = small + small[small.index(marker) + len(marker) :] * 9

    def count(data):
        return sum(map(len, pa.RecordBatchReader.from_stream(floeberg.read_manifest(data))))

    tenfold = Side("ten of a tenth", lambda: sum(count(small) for _ in range(10)), int)
    return compare(
        "read_manifest as a stream", name, Side("floeberg", lambda: count(large), int), tenfold
    )


def dropin(name, shape):
    files = [Path(it.manifest_path).read_bytes() for it in manifests_of(shapes.table(shape))]

    def every_getter(entry):
        f = entry.data_file
        _ = entry.status, entry.snapshot_id, entry.sequence_number, entry.file_sequence_number
        _ = f.content, f.file_format, f.record_count, f.file_size_in_bytes, f.key_metadata
        _ = f.column_sizes, f.value_counts, f.null_value_counts, f.nan_value_counts
        _ = f.lower_bounds, f.split_offsets, f.equality_ids, f.sort_order_id
        return f.file_path, f.upper_bounds.get(1), *[datum.value() for datum in f.partition]

    def using(module):
        return lambda: [
            every_getter(entry)
            for data in files
            for entry in module.read_manifest_entries(data).entries()
        ]

    peer = Side("pyiceberg-core", using(core), digest, target=target(shape, 10, 10))
    return compare(
        "floeberg.manifest, every getter",
        name,
        Side("floeberg", using(floeberg.manifest), digest),
        peer,
    )


def polars_side(table, selective, aim, steps=None):
    def run():
        frame = pl.scan_iceberg(table)
        return (
            frame.filter(pl.col("id") >= LOW + (next(steps) if steps else 0), pl.col("id") < HIGH)
            if selective
            else frame
        ).explain()

    def file_count(explained):
        if others := re.search(r"(\d+) other sources", explained):
            return int(others[1]) + 1
        return len(re.findall(r"(?<!-deletes)\.parquet", explained))

    return Side("Polars", run, file_count, target=aim)


def duckdb_connection():
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    connection.execute("set enable_external_file_cache = false")
    for package in (duckdb_extension_avro, duckdb_extension_iceberg):
        connection.load_extension(
            str(next(Path(package.__file__).parent.rglob("*.duckdb_extension")))
        )
    return connection


def duckdb_side(table):
    connection = duckdb_connection()
    # No file has this id. DuckDB cannot plan without going on to open the files that it keeps.
    query = f"select count(*) from iceberg_scan('{table.metadata_location}') where id = -1"
    return Side("DuckDB", lambda: connection.sql(query).fetchone()[0], int, target=1)


def polars_target(shape):
    return target(shape, 2 if shape.layout != "java" and shape.entries > 100 else 3, 2)


def plan_selective(name, shape):
    table = shapes.table(shape)

    def run(row_filter=SELECTIVE):
        return table.scan(row_filter).plan_files()

    work = "plan_files(), selective"
    peers = [polars_side(table, True, polars_target(shape))] if shape.codec != "bzip2" else []
    peers += [Side("stock", run, len, target=1)] if shape.files < 10**6 else []
    yield from compare(work, name, Side("floeberg", run, len, routed=True), *peers)
    if name in ("spark", "streaming"):
        yield from against_java(
            work, name, "plan", table, Side("floeberg", run, len, routed=True), 2
        )
    if name in shapes.MAIN:
        ours = Side("floeberg", lambda: run("id = -1"), len, routed=True)
        yield from compare(work, name, ours, duckdb_side(table))


def plan_arrow(name, shape):
    table = shapes.table(shape)
    ours = Side("floeberg", lambda: pa.table(floeberg.plan(table.scan())), len)
    return compare(
        "floeberg.plan, no filter", name, ours, polars_side(table, False, polars_target(shape))
    )


def tasks_answer(tasks):
    return digest(
        (t.file.file_path, sorted(d.file_path for d in t.delete_files), t.residual) for t in tasks
    )


def plan_all(name, shape):
    table = shapes.table(shape)
    aim = None if name in shapes.MOSTLY_DECOMPRESSION else target(shape, 15, 8)
    return against_stock(
        "plan_files(), no filter", name, lambda: table.scan().plan_files(), tasks_answer, aim
    )


def inspecting(method, usual, wide):
    def workload(name, shape):
        table = shapes.table(shape)
        return against_stock(
            f"inspect.{method}()",
            name,
            lambda: getattr(table.inspect, method)(),
            lambda result: result,
            target(shape, usual, wide),
        )

    return workload


def write(name, shape):
    """Entries whose values are all Python's, as in an append."""
    table = shapes.table(shape)
    entries = fetch_all(table, manifests_of(table)[: max(10_000 // shape.entries, 1)])
    for entry in entries:
        entry.data_file._data = [
            dict(it) if isinstance(it, Mapping) else it for it in entry.data_file
        ]
    return _write("writing a manifest", name, shape, entries)


def write_again(name, shape):
    """Entries as stock has read them."""
    table = shapes.table(shape)
    manifests = manifests_of(table)[: max(10_000 // shape.entries, 1)]
    entries = [entry for it in manifests for entry in it.fetch_manifest_entry(table.io)]
    work = "writing a manifest, from entries that stock read"
    return itertools.islice(_write(work, name, shape, entries), 1)


def _write(work, name, shape, entries):
    """One manifest of up to 10,000 entries, and then its size."""
    table = shapes.table(shape)
    sizes = []
    with tempfile.TemporaryDirectory() as folder:

        def run():
            output = table.io.new_output(f"{folder}/m.avro")
            with stock.write_manifest(
                2, table.spec(), table.schema(), output, 1, shape.codec
            ) as writer:
                for entry in entries:
                    writer.add(entry)
            return writer.to_manifest_file()

        def answer(manifest):
            sizes.append((manifest.manifest_length / len(entries),))
            return entries_answer(floeberg.pyiceberg.fetch_manifest_entry(manifest, table.io))

        yield from against_stock(work, name, run, answer, target(shape, 10, 8))
    aim = 1 / 0.65 if name == "spark" else None
    yield Row(
        work,
        name,
        "stock, size per entry",
        *sizes[::-1],
        aim and round(aim, 2),
        unit="B",
    )
