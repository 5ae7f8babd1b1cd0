"""Runs all jobs, each after those that make work for it."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Executor

from pyiceberg.table import Table

from floeberg._bridge.file_systems import place_of
from floeberg._commit import catalog
from floeberg._operations import expire, sweep
from floeberg._operations.compact import Options, Progress, compact
from floeberg._operations.guards import check_may_change, collects_garbage
from floeberg._operations.rewrite_manifests import rewrite_manifests
from floeberg._results import ExpireResult, MaintenanceResult, OrphanResult, RewriteResult
from floeberg._storage.store import one_job

# Is told which job begins, and gives the function that is told of its progress.
Watcher = Callable[[str], Progress]


@one_job()
def maintain(
    table: Table,
    executor: Executor | None,
    *,
    dry_run: bool,
    watch: Watcher = lambda job: lambda done, total: None,
) -> MaintenanceResult:
    if not dry_run:
        check_may_change(table)
    try:
        compaction = compact(table, Options(), executor, watch("Compacting"), dry_run=dry_run)
    except Exception:
        # One data file that cannot be read must not keep the table from ever being tidied.
        if not dry_run:
            _tidy(table, watch, dry_run=False)
        raise
    return MaintenanceResult(compaction, *_tidy(table, watch, dry_run=dry_run), dry_run)


def _tidy(
    table: Table, watch: Watcher, *, dry_run: bool
) -> tuple[RewriteResult, ExpireResult | None, OrphanResult | None, dict[str, str]]:
    watch("Rewriting manifests")
    manifests = rewrite_manifests(table, "main", dry_run=dry_run)
    if not collects_garbage(catalog.latest(table)):
        reason = "the table has gc.enabled=false"
        return manifests, None, None, dict.fromkeys(["expire", "orphans"], reason)
    progress = watch("Expiring")
    expiring = expire.plan_expiry(table, None, None)
    expiry = expire.preview(expiring) if dry_run else expire.execute(table, expiring, progress)
    if place_of(table.io, table.location()) is None:
        return manifests, expiry, None, {"orphans": f"{type(table.io).__name__} cannot list files"}
    progress = watch("Sweeping")
    sweeping = sweep.plan_sweep(table, None)
    orphans = sweep.preview(sweeping) if dry_run else sweep.execute(sweeping, progress)
    return manifests, expiry, orphans, {}
