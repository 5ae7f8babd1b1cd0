"""The work of a compaction: groups of files, each plain data that any process can write again."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable, Generator, Sequence
from concurrent import futures
from typing import NamedTuple

from pyiceberg.io import FileIO
from pyiceberg.schema import Schema
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.sorting import SortOrder

from floeberg import _native
from floeberg._bridge.fields import lineage_columns
from floeberg._bridge.filters import RowFilter, everything
from floeberg._bridge.scans import select
from floeberg._bridge.types import CompactionRules, DataFileRead
from floeberg._bridge.writer_settings import target_file_bytes, writer_settings
from floeberg._operations.read import (
    ReadTask,
    RowReader,
    delete_set_of,
    plan_reads,
    request_for,
    task_of,
)
from floeberg._operations.write import all_stored_or_none, writing
from floeberg._storage import concurrency
from floeberg._storage.deleting import delete_files
from floeberg._storage.store import one_job

# Small groups run side by side. Each counts so many times its size against the bytes in flight,
# since it is held decoded.
_THREADS, _EXPANSION = 8, 8


class Group(NamedTuple):
    task: ReadTask
    bytes: int
    # Whether some of its rows change their spec.
    moves_rows: bool

    @property
    def paths(self) -> list[str]:
        return [file.path for file in self.task.files]


class Job(NamedTuple):
    """What all groups have in common."""

    # Without its history, which would travel with every group.
    metadata: TableMetadata
    io: FileIO
    order: SortOrder

    @classmethod
    def of(cls, metadata: TableMetadata, io: FileIO, order: SortOrder) -> Job:
        history = (
            "snapshots",
            "snapshot_log",
            "metadata_log",
            "statistics",
            "partition_statistics",
        )
        return cls(metadata.model_copy(update={name: [] for name in history}), io, order)


class Output(NamedTuple):
    added: _native.NewFiles
    locations: list[str]


def _rules(metadata: TableMetadata, *, takes_all: bool, lists_files: bool) -> CompactionRules:
    target_bytes = target_file_bytes(metadata)
    return CompactionRules(target_bytes, metadata.default_spec_id, takes_all, lists_files)


def plan_groups(
    metadata: TableMetadata, manifests: _native.Manifests, row_filter: RowFilter, *, takes_all: bool
) -> list[Group]:
    chosen = select(metadata, manifests, row_filter)
    reads = plan_reads(metadata, chosen, "change", select(metadata, manifests))
    planned = reads.groups(_rules(metadata, takes_all=takes_all, lists_files=True))
    deletes = delete_set_of(reads)
    groups = [
        Group(task_of([DataFileRead(*it) for it in files], deletes), size, moves_rows)
        for _, size, moves_rows, files in planned
    ]
    if not groups:
        return []
    # A file goes by its path. If it is listed twice, one group must have both entries.
    paths = _native.PathSet([path for group in groups for path in group.paths])
    listed = Counter(select(metadata, manifests, paths=paths).paths("data"))
    return [it for it in groups if all(listed[path] == n for path, n in Counter(it.paths).items())]


def count_files_to_compact(metadata: TableMetadata, scan: _native.Scan) -> int:
    rules = _rules(metadata, takes_all=False, lists_files=False)
    return sum(count for count, *_ in plan_reads(metadata, scan, "change").groups(rules))


@one_job(remembers=False)
def rewrite_group(job: Job, group: Group) -> Output:
    metadata = job.metadata
    lineage = lineage_columns(job.metadata)
    request = request_for(metadata, Schema(*metadata.schema().fields, *lineage), everything())
    with all_stored_or_none(job.io) as store:
        reader = RowReader(metadata, store, group.task.deletes)
        with writing(metadata, store, writer_settings(metadata, lineage, job.order)) as writer:
            live_rows = writer.copy(reader.started(request, group.task.files))
            added = writer.finish()
        if added.records != live_rows:
            raise RuntimeError(f"{live_rows:,} rows were read, but {added.records:,} were written")
    return Output(added, store.written)


def rewritten(
    job: Job, groups: Sequence[Group], executor: futures.Executor | None
) -> Generator[tuple[Group, Output | Exception]]:
    """Each group, when it is done. If the caller stops early, the files of the others go."""
    unclaimed: dict[int, Output] = {}
    run = _here if executor is None else functools.partial(_elsewhere, executor)
    outcomes = run(job, groups, unclaimed)
    try:
        for number, outcome in outcomes:
            unclaimed.pop(number, None)
            yield groups[number], outcome
    finally:
        outcomes.close()
        delete_files(job.io, [it for output in unclaimed.values() for it in output.locations])


def _outcome(result: Callable[[], Output]) -> Output | Exception:
    try:
        return result()
    except Exception as error:
        return error


def _here(
    job: Job, groups: Sequence[Group], done: dict[int, Output]
) -> Generator[tuple[int, Output | Exception]]:
    def run(number: int) -> tuple[int, Output | Exception]:
        return number, _outcome(lambda: done.setdefault(number, rewrite_group(job, groups[number])))

    sizes = [_EXPANSION * group.bytes for group in groups]
    # A large one runs on this thread, where Ctrl-C reaches it.
    is_large = [len(groups) == 1 or size >= concurrency.BYTES_IN_FLIGHT for size in sizes]
    small = (number for number, it in enumerate(is_large) if not it)
    yield from concurrency.in_order(run, small, sizes.__getitem__, _THREADS, waits=True)
    yield from (run(number) for number, it in enumerate(is_large) if it)


def _elsewhere(
    executor: futures.Executor, job: Job, groups: Sequence[Group], done: dict[int, Output]
) -> Generator[tuple[int, Output | Exception]]:
    pending: dict[futures.Future[Output], int] = {}
    try:
        for number, group in enumerate(groups):
            try:
                pending[executor.submit(rewrite_group, job, group)] = number
            except Exception as error:  # Such as a pool that has lost a worker already.
                yield number, error
        for future in futures.as_completed(list(pending)):
            yield pending.pop(future), _outcome(future.result)
    finally:
        # One that still runs leaves its files to the sweep.
        for future, number in pending.items():
            is_done = not future.cancel() and future.done()
            if is_done and isinstance(outcome := _outcome(future.result), Output):
                done[number] = outcome
