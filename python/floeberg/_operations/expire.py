"""Removes snapshots, and then deletes the files that only they reached.

`plan_expiry` changes nothing. `execute` commits the plan, or a new one if its snapshots are no
longer all outdated, and deletes only what the committed state does not reach.
"""

from __future__ import annotations

import copy
from collections import Counter
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from pyiceberg.table import Table, update
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.update import TableUpdate

from floeberg import _native
from floeberg._commit import catalog, loop
from floeberg._commit.change import Step, View
from floeberg._commit.removal import StillUnused
from floeberg._operations import guards
from floeberg._operations.journal import Journal, read_journal, remove_journal, write_journal
from floeberg._operations.reach import named_files, read_lists, statistics_of, stream_of
from floeberg._operations.retention import Outdated, Retention, apply_retention
from floeberg._results import ExpireResult
from floeberg._storage.deleting import delete_files
from floeberg._storage.store import existing

# Each round's files are found through the next one's, so those stay until it is done.
_ROUNDS = [("data", "delete", "statistics"), ("manifest",), ("manifest_list",)]


class ExpiryPlan(NamedTuple):
    # The state that it was made for.
    table: Table
    retention: Retention
    outdated: Outdated
    reasons_to_keep: dict[str, int]
    journal: Journal
    files: _native.Expired
    # The lists whose files have been taken out of `files`.
    spared: set[str]
    finds_a_journal: bool


def plan_expiry(
    table: Table, older_than: timedelta | datetime | None, retain_last: int | None
) -> ExpiryPlan:
    if retain_last is not None and retain_last < 1:
        raise ValueError(f"retain_last must be at least 1, not {retain_last}")
    retention = Retention(None if older_than is None else guards.cutoff_of(older_than), retain_last)
    return catalog.despite_expiry(catalog.latest(table), lambda it: _plan(it, retention))


def preview(plan: ExpiryPlan) -> ExpireResult:
    return _result(plan, pa.table(plan.files.files()), {}, dry_run=True)


def execute(
    table: Table, plan: ExpiryPlan, progress: Callable[[int, int], None] = lambda done, total: None
) -> ExpireResult:
    guards.check_may_change(plan.table)
    plan, committed = _commit(plan)
    if not any(plan.journal) and not plan.finds_a_journal:
        catalog.adopt(table, committed)
        return _result(plan, pa.table(plan.files.files()), {}, dry_run=False)
    catalog.despite_expiry(committed, lambda it: _spare_what_came_since(plan, it))
    catalog.adopt(table, committed)
    files = pa.table(plan.files.files())
    done = []
    failed = dict[str, str]()
    for kinds in _ROUNDS:
        locations = files.filter(pc.field("kind").isin(kinds))["path"].to_pylist()
        failed = delete_files(committed.io, locations, lambda count: progress(count, len(files)))
        done += [location for location in locations if location not in failed]
        if failed:
            break
    else:
        remove_journal(committed)
    deleted = files.filter(pc.is_in(files["path"], pa.array(done, pa.string())))
    return _result(plan, deleted, failed, dry_run=False)


def _plan(table: Table, retention: Retention) -> ExpiryPlan:
    guards.check_collects_garbage(table)
    if any(unfinished := read_journal(table)):
        try:
            return _plan_with(table, retention, unfinished)
        except FileNotFoundError:
            pass  # The run that wrote the journal is still at work.
    return _plan_with(table, retention, Journal([], {}))


def _plan_with(table: Table, retention: Retention, unfinished: Journal) -> ExpiryPlan:
    metadata, io = table.metadata, table.io
    going, reasons = apply_retention(metadata, retention)
    kept = [it for it in metadata.snapshots if it.snapshot_id not in going.snapshot_ids]
    lists = [it.manifest_list for it in metadata.snapshots if it.snapshot_id in going.snapshot_ids]
    statistics = {
        it.path: it.size for it in statistics_of(metadata) if it.snapshot_id in going.snapshot_ids
    }
    # An earlier run has deleted some of what its journal leads to.
    left = existing(io, set(unfinished.lists) - {it.manifest_list for it in metadata.snapshots})
    statistics |= {it: unfinished.statistics[it] for it in existing(io, unfinished.statistics)}
    journal = Journal([*lists, *left], statistics)
    staying = read_lists(table, kept if any(journal) else [])
    manifests = _native.other_manifests(journal.lists, staying)
    if left:
        present = _native.PathSet(existing(io, manifests.locations.sorted()))
        manifests = manifests.without(manifests.locations - present)
    files = _native.Expired(journal.lists, manifests)
    spared = {it.manifest_list for it in kept}
    for location, size in statistics.items():
        files.add_statistics(location, size)
    named = [it.path for it in statistics_of(metadata) if it.snapshot_id not in going.snapshot_ids]
    files.spare([*spared, *named], staying)
    return ExpiryPlan(table, retention, going, reasons, journal, files, spared, any(unfinished))


def _commit(plan: ExpiryPlan) -> tuple[ExpiryPlan, Table]:
    """Gives the plan that was committed, and a state that is later than its journal."""
    # A server cannot be asked to refuse the commit if a ref has appeared since the plan was made.
    handle = catalog.latest(plan.table) if catalog.has_server(plan.table) else copy.copy(plan.table)
    first = handle.metadata

    def step(view: View) -> Step:
        nonlocal plan
        now = apply_retention(view.metadata, plan.retention).outdated
        if not (plan.outdated.snapshot_ids <= now.snapshot_ids and plan.outdated.refs <= now.refs):
            pinned = copy.copy(handle)
            pinned.metadata = view.metadata
            plan = _plan(pinned, plan.retention)
        if not any(plan.outdated):
            return Step()
        if any(plan.journal):
            write_journal(handle, plan.journal)
        unused = StillUnused(uuid=first.table_uuid, **plan.outdated._asdict())
        requirements = unused.for_catalog(handle, view.metadata, first)
        return Step((), tuple(_updates(view.metadata, plan.outdated)), tuple(requirements), step)

    has_committed = bool(loop.commit(handle, step).updates)
    if any(plan.journal) and (not has_committed or catalog.may_lack_snapshots(handle)):
        handle = catalog.latest(handle)
    return plan, handle


def _spare_what_came_since(plan: ExpiryPlan, table: Table) -> None:
    guards.check_collects_garbage(table)
    new = [it for it in table.snapshots() if it.manifest_list not in plan.spared]
    plan.files.spare([location for location, _ in named_files(table)], read_lists(table, new))


def _updates(metadata: TableMetadata, going: Outdated) -> Iterator[TableUpdate]:
    for name in sorted(going.refs):
        yield update.RemoveSnapshotRefUpdate.model_validate({"ref-name": name})
    for snapshot_id in sorted(going.snapshot_ids & {it.snapshot_id for it in metadata.statistics}):
        yield update.RemoveStatisticsUpdate.model_validate({"snapshot-id": snapshot_id})
    described = {it.snapshot_id for it in metadata.partition_statistics}
    for snapshot_id in sorted(going.snapshot_ids & described):
        yield update.RemovePartitionStatisticsUpdate.model_validate({"snapshot-id": snapshot_id})
    if going.snapshot_ids:
        ids = sorted(going.snapshot_ids)
        yield update.RemoveSnapshotsUpdate.model_validate({"snapshot-ids": ids})


def _result(
    plan: ExpiryPlan, files: pa.Table, failed: dict[str, str], *, dry_run: bool
) -> ExpireResult:
    counts = pc.value_counts(files["kind"]).to_pylist()
    kinds = Counter({it["values"]: it["counts"] for it in counts})
    return ExpireResult(
        snapshots_expired=len(plan.outdated.snapshot_ids),
        snapshots_kept=plan.reasons_to_keep,
        refs_removed=tuple(sorted(plan.outdated.refs)),
        data_files=kinds["data"],
        delete_files=kinds["delete"],
        manifests=kinds["manifest"],
        manifest_lists=kinds["manifest_list"],
        statistics_files=kinds["statistics"],
        bytes_freed=pc.sum(files["bytes"]).as_py() or 0,
        failed=failed,
        files=stream_of(files),
        dry_run=dry_run,
    )
