"""Writes small data files, large ones, and those with many deletes again, at the target size.

`plan_compaction` changes nothing. `execute` runs its groups, and commits those that are done every
so often, as `replace` snapshots. The new files keep the sequence number of the snapshot that was
read, so appends and equality deletes may land meanwhile. A group is left out if one of its files
has gone or has got a position delete.
"""

from __future__ import annotations

import contextlib
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from typing import NamedTuple

import pyarrow as pa
from pyiceberg.expressions import AlwaysTrue, BooleanExpression
from pyiceberg.schema import index_by_id
from pyiceberg.table import Table
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.snapshots import Operation
from pyiceberg.table.sorting import SortField, SortOrder
from pyiceberg.transforms import IdentityTransform

from floeberg import _native
from floeberg._bridge.binding import bind, parsed
from floeberg._bridge.metadata import summary_count
from floeberg._bridge.scans import select
from floeberg._bridge.writer_settings import can_follow, table_order
from floeberg._commit import catalog, loop, updates, version3
from floeberg._commit.change import Change, Expectations, Removal, Step, Target, View
from floeberg._commit.conflicts import changed_files
from floeberg._operations.groups import Group, Job, Output, plan_groups, rewritten
from floeberg._operations.guards import check_may_change
from floeberg._operations.reach import stream_of
from floeberg._operations.rewrite_manifests import head_of
from floeberg._results import CompactionResult
from floeberg._storage.deleting import delete_files
from floeberg._storage.manifests import manifests_of
from floeberg._storage.store import Store, one_job

# A killed job loses about this much of its finished work.
_COMMIT_SECONDS = 30.0

# A function that is told how many more bytes are done, and of how many.
Progress = Callable[[int, int], None]


class Options(NamedTuple):
    row_filter: str | BooleanExpression | None = None
    sort_by: Sequence[str] | SortOrder | None = None
    rewrite_all: bool = False
    branch: str = "main"


class CompactionPlan(NamedTuple):
    options: Options
    # A change on the state that was read, which has no file yet.
    change: Change
    job: Job
    groups: list[Group]
    dangling_deletes: int
    # Whether the table was upgraded to version 3, and has had no commit since.
    awaits_row_ids: bool


@one_job()
def compact(
    table: Table,
    options: Options,
    executor: Executor | None = None,
    progress: Progress = lambda done, total: None,
    *,
    dry_run: bool = False,
) -> CompactionResult:
    plan = plan_compaction(table, options)
    return preview(plan) if dry_run else execute(table, plan, executor, progress)


def plan_compaction(table: Table, options: Options) -> CompactionPlan:
    return catalog.despite_expiry(catalog.latest(table), lambda it: _plan(it, options))


def _plan(table: Table, options: Options) -> CompactionPlan:
    metadata = table.metadata
    view = View(metadata, metadata, Store(table.io))
    head = head_of(view, options.branch)
    order = _order_of(metadata, options.sort_by)
    expression = AlwaysTrue() if options.row_filter is None else parsed(options.row_filter)
    row_filter = bind(expression, [metadata.schema()], case_sensitive=True)
    manifests = manifests_of(view.store, [head])
    groups = plan_groups(metadata, manifests, row_filter, takes_all=options.rewrite_all)
    if groups:
        version3.check_types(metadata.schema())
    change = replace(
        view.change(Operation.REPLACE, Target(options.branch, {})),
        data_sequence_number=(head and head.sequence_number) or 0,
    )
    dangling = 0
    if manifests.has_deletes:
        counts = _native.count_files(select(metadata, manifests), 0, None)
        dangling = counts["dangling_delete_files"]
    awaits_ids = metadata.format_version >= 3 and any(map(_lacks_ids, groups))
    return CompactionPlan(
        options, change, Job.of(metadata, table.io, order), groups, dangling, awaits_ids
    )


def _lacks_ids(group: Group) -> bool:
    return any(file.first_row_id is None for file in group.task.files)


def _order_of(metadata: TableMetadata, sort_by: Sequence[str] | SortOrder | None) -> SortOrder:
    if sort_by is None:
        return table_order(metadata)
    if not isinstance(sort_by, SortOrder):
        names = [sort_by] if isinstance(sort_by, str) else sort_by
        ids = (metadata.schema().find_field(name).field_id for name in names)
        sort_by = SortOrder(*(SortField(it, IdentityTransform()) for it in ids))
    if not can_follow(metadata, sort_by):
        raise ValueError(
            "rows can only be sorted by the table's primitive columns, outside lists and maps"
        )
    return sort_by


def preview(plan: CompactionPlan) -> CompactionResult:
    counts = Counter({"removed-delete-files": plan.dangling_deletes})
    return _result(plan.groups, [], counts, [], dry_run=True)


def execute(
    table: Table,
    plan: CompactionPlan,
    executor: Executor | None,
    progress: Progress,
) -> CompactionResult:
    check_may_change(table)
    run = _Run(table)
    if plan.awaits_row_ids:
        # Else the job's first commit would give ids to rows that later groups have written without.
        run.commit_step(lambda view: Step((view.change(Operation.REPLACE, plan.change.target),)))
        plan = plan_compaction(table, plan.options)
    run.carry_out(plan, executor, progress)
    if any(group.moves_rows for group in run.committed):
        # Their rows may have joined other small files.
        run.carry_out(
            plan_compaction(table, plan.options._replace(rewrite_all=False)), executor, progress
        )
    return _result(run.committed, run.left_out, run.counts, run.snapshot_ids, dry_run=False)


class _Run:
    """What a job has committed so far."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self.committed: list[Group] = []
        # For each group that is left out, a file of it that was changed.
        self.left_out: list[str] = []
        # The sums of its snapshots' summaries.
        self.counts: Counter[str] = Counter()
        self.snapshot_ids: list[int] = []

    def carry_out(
        self, plan: CompactionPlan, executor: Executor | None, progress: Progress
    ) -> None:
        total = sum(it.bytes for it in plan.groups)
        last_commit = time.monotonic()
        done = list[tuple[Group, Output]]()
        failures = list[tuple[Group, Exception]]()
        try:
            with contextlib.closing(rewritten(plan.job, plan.groups, executor)) as outcomes:
                for group, outcome in outcomes:
                    if isinstance(outcome, Exception):
                        failures.append((group, outcome))
                    else:
                        done.append((group, outcome))
                    progress(group.bytes, total)
                    if done and time.monotonic() - last_commit >= _COMMIT_SECONDS:
                        ready, done = done, []
                        self._commit(plan, ready)
                        last_commit = time.monotonic()
        except BaseException:
            delete_files(plan.job.io, [it for _, output in done for it in output.locations])
            raise
        if done or (plan.dangling_deletes and not self.snapshot_ids):
            self._commit(plan, done)
        self._judge(plan, failures)

    def _commit(self, plan: CompactionPlan, done: list[tuple[Group, Output]]) -> None:
        changed = set[str]()

        def step(view: View) -> Step:
            nonlocal changed
            changed = changed_files(_change_of(plan, [group for group, _ in done]), view)
            kept = [it for it in done if changed.isdisjoint(it[0].paths)]
            if (done and not kept) or view.head(plan.options.branch) is None:
                return Step()
            change = replace(
                _change_of(plan, [group for group, _ in kept]),
                snapshot_id=view.metadata.new_snapshot_id(),
                added=tuple(output.added for _, output in kept),
            )
            written = tuple(it for _, output in kept for it in output.locations)
            return Step((change,), redo=step, written=written)

        self.commit_step(step, [it for _, output in done for it in output.locations])
        for group, _ in done:
            if cause := min(changed.intersection(group.paths), default=None):
                self.left_out.append(cause)
            else:
                self.committed.append(group)

    def commit_step(self, step: Callable[[View], Step], written: Sequence[str] = ()) -> None:
        handle = catalog.latest(self._table)
        draft = loop.commit(handle, step, written)
        catalog.adopt(self._table, handle)
        for snapshot in updates.added_snapshots(draft.updates):
            self.snapshot_ids.append(snapshot.snapshot_id)
            self.counts.update({it: summary_count(snapshot, it) for it in _COUNTS})

    def _judge(self, plan: CompactionPlan, failures: list[tuple[Group, Exception]]) -> None:
        """A file that was replaced meanwhile may be gone for good. Any other failure is raised."""
        for group, error in failures:
            if not isinstance(error, FileNotFoundError):
                raise error
            now = catalog.latest(self._table)
            view = View(now.metadata, now.metadata, Store(now.io))
            if not (changed := changed_files(_change_of(plan, [group]), view)):
                raise error
            self.left_out.append(min(changed))


def _change_of(plan: CompactionPlan, groups: Sequence[Group]) -> Change:
    def paths(of: Sequence[Group]) -> _native.PathSet:
        return _native.PathSet([path for group in of for path in group.paths])

    expected = Expectations(
        rows_without_ids=any(map(_lacks_ids, groups)),
        moved=paths([it for it in groups if it.moves_rows]),
        written_fields=frozenset(index_by_id(plan.job.metadata.schema())),
    )
    return replace(
        plan.change, removed=Removal(paths(groups), sweeps_deletes=True), expectations=expected
    )


_COUNTS = ("added-data-files", "added-files-size", "added-records", "removed-delete-files")
_FILES = pa.schema({"group": pa.int64(), "path": pa.string(), "bytes": pa.int64()})


def _result(
    groups: Sequence[Group],
    left_out: list[str],
    counts: Counter[str],
    snapshot_ids: list[int],
    *,
    dry_run: bool,
) -> CompactionResult:
    files = [
        {"group": number, "path": file.path, "bytes": file.size}
        for number, group in enumerate(groups)
        for file in group.task.files
    ]
    return CompactionResult(
        groups=len(groups),
        files_rewritten=len(files),
        bytes_rewritten=sum(group.bytes for group in groups),
        files_added=counts["added-data-files"],
        bytes_added=counts["added-files-size"],
        rows=counts["added-records"],
        delete_files_removed=counts["removed-delete-files"],
        groups_left_out=len(left_out),
        changed_files=tuple(left_out),
        snapshot_ids=tuple(snapshot_ids),
        files=stream_of(pa.Table.from_pylist(files, _FILES)),
        dry_run=dry_run,
    )
