"""Table maintenance. Each function imports what needs PyIceberg and PyArrow."""

from __future__ import annotations

from datetime import datetime, timedelta
from typing import TYPE_CHECKING

from floeberg._api.tables import require
from floeberg._results import ExpireResult, Health, OrphanResult, RewriteResult

if TYPE_CHECKING:
    from pyiceberg.table import Table


def rewrite_manifests(
    table: Table, *, branch: str = "main", dry_run: bool = False
) -> RewriteResult:
    """Regroup a branch's entries into manifests of the target size, ordered by partition.

    It commits a `replace` snapshot, or nothing if there is nothing to gain.
    """
    from floeberg._operations.rewrite_manifests import rewrite_manifests

    require("Table", table)
    return rewrite_manifests(table, branch, dry_run=dry_run)


def expire_snapshots(
    table: Table,
    *,
    older_than: timedelta | datetime | None = None,
    retain_last: int | None = None,
    dry_run: bool = False,
) -> ExpireResult:
    """Remove old snapshots, and delete the files that only they reached.

    The arguments stand in for the table's `history.expire` properties. A branch's own rules
    come before both.
    """
    from floeberg._operations import expire

    require("Table", table)
    plan = expire.plan_expiry(table, older_than, retain_last)
    return expire.preview(plan) if dry_run else expire.execute(table, plan)


def remove_orphan_files(
    table: Table, *, older_than: timedelta | datetime | None = None, dry_run: bool = False
) -> OrphanResult:
    """Delete the files under the table's location that nothing reaches.

    Only files older than three days go, or than `older_than`, which must be at least a day.
    """
    from floeberg._operations import sweep

    require("Table", table)
    plan = sweep.plan_sweep(table, older_than)
    return sweep.preview(plan) if dry_run else sweep.execute(plan)


def health(table: Table) -> Health:
    """Tell which maintenance would help. It changes nothing."""
    from floeberg._operations.health import examine

    require("Table", table)
    return examine(table)
