"""Makes a small local table, works on it with and without floeberg, and maintains it."""

import itertools
import os
import tempfile
import time
from datetime import timedelta

import pyarrow as pa
from pyiceberg.catalog.sql import SqlCatalog

import floeberg

VERSIONS = itertools.count(1)


def upsert(table):
    rows = {"id": range(10), "store": range(10), "price": [next(VERSIONS)] * 10}
    return table.upsert(pa.table(rows), ["id"]).rows_updated


WORK = {
    "plan a scan": lambda table: [t.file.file_path for t in table.scan("id < 500").plan_files()],
    "list the files": lambda table: table.inspect.files()["file_path"].to_pylist(),
    "count the rows": lambda table: table.scan().count(),
    "upsert ten rows": upsert,
}


def create_table(folder):
    catalog = SqlCatalog("demo", uri=f"sqlite:///{folder}/catalog.db", warehouse=folder)
    catalog.create_namespace("shop")
    table = catalog.create_table(
        "shop.sales", pa.schema(dict.fromkeys(["id", "store", "price"], pa.int64()))
    )
    with table.update_spec() as spec:
        spec.add_identity("store")
    for start in range(0, 2000, 200):
        table.append(
            pa.table({"id": range(start, start + 200), "store": range(200), "price": [0] * 200})
        )
    return table


def timed(work, table):
    """The second run, so that neither side pays for imports."""
    work(table)
    start = time.perf_counter()
    return work(table), 1e3 * (time.perf_counter() - start)


def main():
    os.environ["FLOEBERG_CACHE_MB"] = "0"  # Each plan is timed as a first one.
    with tempfile.TemporaryDirectory() as folder:
        print("Writing a table of 2,000 files...")
        table = create_table(folder)
        print(f"\n{'':16}{'answer':>8}{'stock':>12}{'floeberg':>12}")
        for name, work in WORK.items():
            theirs, their_time = timed(work, table)
            floeberg.install()
            ours, our_time = timed(work, table)
            floeberg.uninstall()
            if ours != theirs:
                raise SystemExit(f"{name}: the answers differ")
            answer = len(ours) if isinstance(ours, list) else ours
            print(f"{name:16}{answer:8,}{their_time:9.1f} ms{our_time:9.1f} ms   the same answer")
        print(f"\nrewrite_data_files\n{floeberg.rewrite_data_files(table)}")
        print(f"\nrewrite_manifests\n{floeberg.rewrite_manifests(table)}")
        print(f"\nexpire_snapshots\n{floeberg.expire_snapshots(table, older_than=timedelta(0))}")


if __name__ == "__main__":
    main()
