"""The maintenance jobs. Those that delete are only run dry, or on scratch copies."""

from datetime import timedelta

import pyarrow as pa
import pyarrow.fs

import floeberg
import shapes
import tables
from java import against_java
from timing import Side, alone, compare


def rewrite(name, shape):
    def run(table):
        floeberg.rewrite_manifests(table)
        return table

    def answer(table):
        return len(pa.table(floeberg.plan(table.scan())))

    source = shapes.table(shape)
    with tables.copies(source) as fresh:
        ours = Side("floeberg", run, answer, fresh)
        if shape.files >= 10**6:
            yield alone("rewrite_manifests", name, ours)
        else:
            yield from against_java("rewrite_manifests", name, "rewrite", source, ours, 6)


def expire(name, shape):
    def run(table):
        return floeberg.expire_snapshots(
            table, older_than=timedelta(0), retain_last=10, dry_run=True
        )

    source, work = tables.table(shape), "expire_snapshots, finding the files to delete"
    with tables.copies(source) as fresh:
        ours = Side("floeberg", run, lambda it: len(pa.table(it.files)), fresh, routed=True)
        if shape.commits > 1000:
            yield alone(work, name, ours)
        else:
            yield from against_java(work, name, "expire", source, ours, 6)


def orphans(name, shape):
    table, work = tables.table(shape), "remove_orphan_files, a dry run"

    def listing():
        found = pyarrow.fs.LocalFileSystem().get_file_info(
            pyarrow.fs.FileSelector(table.location(), recursive=True)
        )
        return [(it.path, it.mtime) for it in found if it.is_file]

    ours = Side(
        "floeberg",
        lambda: floeberg.remove_orphan_files(table, dry_run=True),
        lambda it: it.files_listed,
    )
    if shape.files >= 10**6 or shape.commits > 1000:
        yield alone(work, name, ours)
    else:
        yield from compare(work, name, ours, Side("listing with times", listing, len, target=0.5))


def health(name, shape):
    table = shapes.table(shape)
    yield alone("health", name, Side("floeberg", lambda: floeberg.health(table), bool))
