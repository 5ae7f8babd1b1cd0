"""Commits on long histories and on large tables."""

import multiprocessing
import time
from contextlib import contextmanager

import pyarrow as pa
from pyiceberg.catalog.rest import RestCatalog

import floeberg
import latency
import shapes
import tables
import timing
from java import against_java
from support import rest
from timing import Row, Side, against_stock
from workloads import digest, fetch_all, manifests_of

NEW_ROWS = tables.rows(range(-10, 0))


def total(name):
    return lambda table: int(table.current_snapshot().summary[f"total-{name}"])


def append(table):
    table.append(NEW_ROWS)
    return table


def _serve(port):
    floeberg.install()
    server = rest.server_of(rest.Tables(""))
    port.put(server.server_port)
    server.serve_forever()


@contextmanager
def rest_catalog():
    context = multiprocessing.get_context("spawn")
    server = context.Process(target=_serve, args=(port := context.Queue(),), daemon=True)
    server.start()
    try:
        yield RestCatalog("rest", uri=f"http://127.0.0.1:{port.get()}")
    finally:
        server.terminate()


def small_append(name, shape):
    source, work = tables.table(shape), "a 10-row append"
    aim = 30 if shape.commits >= 1000 else 1
    with tables.copies(source) as fresh:
        yield from against_stock(work, name, append, total("records"), aim, fresh)
    if shape.commits <= 1000:
        with rest_catalog() as catalog, tables.copies(source, catalog) as fresh:
            yield from against_stock(work, f"{name}, REST", append, total("records"), None, fresh)


def append_on_s3(name, shape):
    source = tables.table(shape)
    with latency.s3() as properties, tables.copies(source) as fresh:

        def on_s3():
            [table] = fresh()
            table.catalog.properties |= {**properties, "py-io-impl": "latency.OnS3"}
            return (table.refresh(),)

        work = "a 10-row append, S3 with 20 ms of latency"
        yield from against_stock(work, name, append, total("records"), 1, on_s3)


def ingest(name, shape):
    """From an empty table. Stock makes only the commits that are shown, on copies."""
    marks = [mark for mark in (10, 100, 500, 1000, 2000) if mark <= shape.commits]
    with tables.empty() as table:
        for mark in marks:
            times = []
            with timing.routed():
                while len(table.snapshots()) < mark:
                    start = time.perf_counter()
                    append(table)
                    times.append(time.perf_counter() - start)
            with tables.copies(table) as fresh:
                stock, _ = timing.measure(Side("stock", append, bool, fresh))
            last = sorted(times[-9:])[4]
            yield Row(
                "an ingest of small appends", f"commit {mark:,}", "stock", stock, (last,), None
            )


def drop_a_fifth(name, shape):
    def delete(table):
        table.delete("region = 'region-0'")
        return table

    source, work = shapes.table(shape), "a delete of a fifth of the files"
    with tables.copies(source) as fresh:
        if shape.files >= 10**6:
            yield timing.alone(work, name, Side("floeberg", delete, bool, fresh, routed=True))
            return
        ours = Side("floeberg", delete, total("data-files"), fresh, routed=True)
        yield from against_java(work, name, "delete", source, ours, 6)


def change_rows(name, shape):
    source, count = tables.table(shape), shape.files * shape.rows_per_file

    def delete(table):
        table.delete(f"id = {count // 2}")
        return table

    def upsert(size):
        new = tables.rows(range(count - size // 2, count + size // 2), version=1)
        return lambda table: table.upsert(new, ["id"]) and table

    def answer(table):
        return total("records")(table), digest(
            table.scan(f"id >= {count - 60}").to_arrow().sort_by("id").to_pylist()
        )

    changes = {"a delete of one row": delete, "an upsert of 100 rows": upsert(100)}
    with tables.copies(source) as fresh:
        for label, change in changes.items():
            yield from against_stock(
                "changing rows", f"{label}, {name}", change, answer, 100, fresh
            )
        label = f"an upsert of 10,000 rows, {name}"
        yield from timing.against_slow_stock(
            "changing rows", label, upsert(min(10_000, count)), answer, 100, fresh
        )


def on_version_3(name, shape):
    """Stock cannot commit to it. So the peer is floeberg, on the table before its upgrade."""
    has_rows, new = isinstance(shape, tables.Rows), tables.rows(range(100), version=1)
    if not has_rows:
        changes = {
            "a delete of a fifth": lambda it: it.delete("region = 'region-0'"),
            "rewrite_manifests": floeberg.rewrite_manifests,
        }
    elif shape.commits == shape.files:
        changes = {"a 10-row append": append}
    else:
        changes = {
            "a delete of one row": lambda it: it.delete("id = 77"),
            "an upsert of 100 rows": lambda it: it.upsert(new, ["id"]),
        }
    with tables.copies((tables if has_rows else shapes).table(shape)) as fresh:

        def upgraded():
            return (fresh()[0].transaction().upgrade_table_version(3).commit_transaction(),)

        for label, change in changes.items():

            def run(table, change=change):
                change(table)
                return table

            ours = Side("floeberg", run, total("records"), upgraded, routed=True)
            peer = Side("floeberg on V2", run, total("records"), fresh, routed=True)
            yield from timing.compare("commits to V3", f"{label}, {name}", ours, peer)


def history_readers(name, shape):
    table = tables.table(shape)
    yield from against_stock(
        "reading a history",
        f"inspect.all_manifests(), {name}",
        lambda: table.inspect.all_manifests(),
        lambda it: it,
        None,
    )
    scan = table.incremental_append_scan()

    def paths(tasks):
        return sorted(task.file.file_path for task in tasks)

    yield from against_stock(
        "reading a history", f"an incremental plan, {name}", lambda: scan.plan_files(), paths, None
    )


def rewriting(name, shape):
    """Commits that write all entries again: an append that merges, and three kinds of delete."""
    source = shapes.table(shape)
    new_file = fetch_all(source, manifests_of(source)[:1])[0].data_file
    new_file[1] = "s3://lake/db/events/data/new.parquet"
    victims = [it.fetch_manifest_entry(source.io)[0].data_file for it in manifests_of(source)]

    def merge(table):
        with table.transaction() as transaction, transaction.update_snapshot().merge_append() as it:
            it.append_data_file(new_file)
        return table

    def delete(table):
        table.delete("region = 'region-0'")
        return table

    def overwrite(table):
        with table.transaction() as transaction, transaction.update_snapshot().overwrite() as it:
            for victim in victims:
                it.delete_data_file(victim)
        return table

    def empty(table):
        table.delete()
        return table

    def answer(table):
        paths = pa.table(floeberg.plan(table.scan()))["file_path"].to_pylist()
        return digest(sorted(paths)), table.current_snapshot().summary

    merging = {"commit.manifest-merge.enabled": "true", "commit.manifest.min-count-to-merge": "2"}
    with tables.copies(source, **merging) as fresh:
        for action in (merge, delete, overwrite, empty):
            label = f"{action.__name__}, {name}"
            yield from against_stock("a commit of 10,000 entries", label, action, answer, 30, fresh)
