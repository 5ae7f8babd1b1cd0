"""Runs the benchmarks, and prints them as Markdown. Nothing else should run meanwhile."""

import argparse
import itertools
import re
from pathlib import Path

import caching
import chart
import commits
import compaction
import decompression
import latency
import maintenance
import object_store
import rows as r
import shapes
import timing
import workloads as w
import writes
from shapes import EXTRA, HUGE, LISTS, MAIN, SINGLE, Shape
from tables import EmptyFiles, Rows

HISTORY = {"1,000 snapshots": Rows(1000, 10, 1000)}
FIFTHS = {"100,000 files": Shape(100, 1000, regions=5)}
MANY_FILES = {"50,000 files": Rows(50_000, 100, 50)}
DELETES = {
    "position deletes": r.Deleted(400, 5000, 1),
    "vectors": r.Deleted(400, 5000, 1, 3, "vector"),
    "equality deletes": r.Deleted(40, 50_000, 1, 2, "equality"),
}
LARGE_FILES = {"8 files of 500,000": r.Mixed(8, 500_000, 1)}
DATA_FILES = {
    "4,000 files of 300": r.Mixed(4000, 300, 1),
    "100 files of 15,000": r.Mixed(100, 15_000, 1),
    **LARGE_FILES,
    "207 columns, 50 files of 5,000": r.Mixed(50, 5000, 1, more=200),
    "nested, 100 files of 15,000": r.Mixed(100, 15_000, 1, more="nested"),
}
HUGE_FILES = {"4 files that decode to 1 GB": r.LongText(4, 10**6, 1)}
APPENDS = {
    "1 partition": writes.Chunks(20, 100_000),
    "30 partitions": writes.Chunks(20, 100_000, 30),
    "1,000 partitions": writes.Chunks(20, 100_000, 1000),
    "sorted by a random column": writes.Chunks(20, 100_000, is_sorted=True),
}
STREAMS = {
    "30 million rows, 30 partitions": writes.Chunks(300, 100_000, 30),
    "30 million rows, sorted": writes.Chunks(300, 100_000, is_sorted=True),
}
LONG_HISTORY = {"10,000 snapshots": Rows(10_000, 10, 10_000)}


def pick(*names):
    return {name: (MAIN | EXTRA)[name] for name in names}


SUITE = {
    "fetch": (w.fetch, SINGLE | MAIN | EXTRA),
    "fields": (w.fetch_and_read, MAIN),
    "memory": (w.memory, pick("spark", "pyiceberg", "wide", "streaming")),
    "list": (w.read_list, LISTS),
    "stream": (w.stream_scaling, {"2 million entries": Shape(1, 200_000)}),
    "dropin": (w.dropin, pick("spark", "pyiceberg", "wide", "streaming", "tiny")),
    "selective": (w.plan_selective, MAIN | EXTRA | HUGE),
    "repeated": (caching.repeated, pick("spark", "streaming", "pyiceberg", "wide", "tiny")),
    "cache": (caching.cost_of_the_cache, pick("spark", "streaming")),
    "plan": (w.plan_arrow, {k: v for k, v in (MAIN | EXTRA | HUGE).items() if k != "bzip2"}),
    "tasks": (w.plan_all, MAIN | EXTRA),
    "decompression": (decompression.beside_reading, pick(*shapes.MOSTLY_DECOMPRESSION)),
    "s3": (latency.plan_on_s3, pick("spark", "streaming")),
    "files": (w.inspecting("files", 50, 30), MAIN | pick("1,000 columns", "long strings")),
    "entries": (w.inspecting("entries", 50, 30), MAIN),
    "partitions": (w.inspecting("partitions", 40, 15), MAIN | pick("many partitions")),
    "write": (w.write, pick("spark", "wide", "tiny", "null", "snappy", "zstandard")),
    "write-again": (w.write_again, pick("spark", "wide")),
    "commit": (commits.rewriting, {"10 manifests": Shape(10, 1000, layout="entry")}),
    "append": (commits.small_append, {"10 snapshots": Rows(10, 10, 10)} | HISTORY | LONG_HISTORY),
    "s3-append": (commits.append_on_s3, HISTORY),
    "ingest": (commits.ingest, {"": Rows(2000, 10, 2000)}),
    "history": (commits.history_readers, HISTORY),
    "drop": (commits.drop_a_fifth, FIFTHS | HUGE),
    "rewrite": (maintenance.rewrite, pick("spark", "streaming") | HUGE),
    "expire": (maintenance.expire, HISTORY | LONG_HISTORY),
    "orphans": (
        maintenance.orphans,
        {"100,000 files": EmptyFiles(10**5, 1, 100), "a million files": EmptyFiles(10**6, 1, 100)}
        | LONG_HISTORY,
    ),
    "health": (maintenance.health, pick("spark") | HUGE),
    "change": (commits.change_rows, MANY_FILES),
    "v3": (commits.on_version_3, HISTORY | MANY_FILES | FIFTHS),
    "read": (r.without_deletes, DATA_FILES),
    "lookup": (r.one_row, LARGE_FILES),
    "s3-read": (r.on_s3, {"100 files of 15,000": r.Mixed(100, 15_000, 1), **LARGE_FILES}),
    "batches": (r.stream, HUGE_FILES),
    "rows": (r.to_arrow, DELETES),
    "count": (r.count, {"vectors": DELETES["vectors"]}),
    "limit": (r.first_row, MANY_FILES),
    "write-rows": (writes.append, APPENDS),
    "write-stream": (writes.stream, STREAMS),
    "add-files": (writes.add_files, {"2,000 files": r.Mixed(2000, 300, 1)}),
    "upsert": (writes.upsert, LARGE_FILES),
    "feed": (writes.change_feed, {"20 files of 50,000": Rows(20, 50_000, 1)}),
    "compact": (
        compaction.small_files,
        {
            "4,000 files of 300": DATA_FILES["4,000 files of 300"],
            "400 files with position deletes": DELETES["position deletes"],
        },
    ),
    "compact-large": (
        compaction.at_scale,
        {"100,000 files of 10": Rows(100_000, 10, 100)} | HUGE_FILES,
    ),
    "requests": (object_store.calls, dict.fromkeys(object_store.FILE_IOS, Rows(10, 10, 10))),
    "day": (object_store.day_of_ingest, {"s3fs": Rows(1440, 100, 1440)}),
    "delete-large": (writes.delete_from_large_file, HUGE_FILES),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"some of: {', '.join(SUITE)}")
    parser.add_argument("--shapes", default="", help="a regular expression for shapes' names")
    parser.add_argument("--smoke", action="store_true", help="only check that all of it runs")
    parser.add_argument("--chart", type=Path, help="draw the headline figures into this SVG file")
    parser.add_argument("--folders", action="store_true", help="list tables for arrow.rs, and stop")
    options = parser.parse_args()

    def sized(shape):
        return shape.shrunk() if options.smoke else shape

    if options.folders:
        for name in ("spark", "pyiceberg", "wide", "streaming", "tiny"):
            print(f"{name}={shapes.table(sized(MAIN[name])).location()}")
        return
    if options.smoke:
        timing.SECONDS = 0
    rows = []
    for name in options.workloads or SUITE:
        workload, its_shapes = SUITE[name]
        chosen = [pair for pair in its_shapes.items() if re.search(options.shapes, pair[0])]
        results = (row for label, shape in chosen for row in workload(label, sized(shape)))
        for work, group in itertools.groupby(results, lambda row: row.work):
            print(f"\n### {work}\n\n{timing.HEADER}")
            for row in group:
                print(row, flush=True)
                rows.append(row)
    if options.chart:
        options.chart.write_text(chart.draw(rows), encoding="utf-8")


if __name__ == "__main__":
    main()
