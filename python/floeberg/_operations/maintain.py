"""Runs all jobs, each after those that make work for it."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Executor

from pyiceberg.table import Table

from floeberg._bridge.file_systems import place_of
from floeberg._commit import catalog
from floeberg._operations import compact, expire, sweep
from floeberg._operations.guards import check_may_change, collects_garbage
from floeberg._operations.rewrite_manifests import rewrite_manifests
from floeberg._results import MaintenanceResult

# Is told which job begins, and gives the function that is told of its progress.
Watcher = Callable[[str], compact.Progress]


def maintain(
    table: Table,
    executor: Executor | None,
    *,
    dry_run: bool,
    watch: Watcher = lambda job: lambda done, total: None,
) -> MaintenanceResult:
    if not dry_run:
        check_may_change(table)
    progress, plan = watch("Compacting"), compact.plan_compaction(table, compact.Options())
    compaction = (
        compact.preview(plan) if dry_run else compact.execute(table, plan, executor, progress)
    )
    watch("Rewriting manifests")
    manifests = rewrite_manifests(table, "main", dry_run=dry_run)
    if not collects_garbage(catalog.latest(table)):
        reason = "the table has gc.enabled=false"
        return MaintenanceResult(
            compaction, manifests, None, None, dict.fromkeys(["expire", "orphans"], reason), dry_run
        )
    progress, expiring = watch("Expiring"), expire.plan_expiry(table, None, None)
    expiry = expire.preview(expiring) if dry_run else expire.execute(table, expiring, progress)
    if place_of(table.io, table.location()) is None:
        skipped = {"orphans": f"{type(table.io).__name__} cannot list files"}
        return MaintenanceResult(compaction, manifests, expiry, None, skipped, dry_run)
    progress, sweeping = watch("Sweeping"), sweep.plan_sweep(table, None)
    orphans = sweep.preview(sweeping) if dry_run else sweep.execute(sweeping, progress)
    return MaintenanceResult(compaction, manifests, expiry, orphans, {}, dry_run)
