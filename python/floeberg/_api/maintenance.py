"""Table maintenance. Each function imports what needs PyIceberg and PyArrow."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

from floeberg._api.tables import require
from floeberg._results import (
    CompactionResult,
    ExpireResult,
    Health,
    MaintenanceResult,
    OrphanResult,
    RewriteResult,
)

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from pyiceberg.expressions import BooleanExpression
    from pyiceberg.table import Table
    from pyiceberg.table.sorting import SortOrder


def maintain(
    table: Table, *, executor: Executor | None = None, dry_run: bool = False
) -> MaintenanceResult:
    """Compact, rewrite manifests, expire snapshots and remove orphans, by the table's properties.

    Args:
        table: A PyIceberg table from a catalog.
        executor: Runs the groups of the compaction, as in `rewrite_data_files`.
        dry_run: Change nothing. Each job then tells what it would do on the table as it is.

    Example:
        >>> print(floeberg.maintain(table))
    """
    from floeberg._operations.maintain import maintain

    require("Table", table)
    return maintain(table, executor, dry_run=dry_run)


def rewrite_data_files(
    table: Table,
    *,
    row_filter: str | BooleanExpression | None = None,
    sort_by: Sequence[str] | SortOrder | None = None,
    rewrite_all: bool = False,
    branch: str = "main",
    executor: Executor | None = None,
    dry_run: bool = False,
) -> CompactionResult:
    """Write small files, very large ones and those with many deletes again, at the target size.

    No row changes, and other writers may commit meanwhile.

    Args:
        table: A PyIceberg table from a catalog.
        row_filter: Take only the files that may have a matching row. They are taken whole.
        sort_by: Column names, ascending with nulls first, or a `SortOrder`. By default the rows
            are sorted by the table's own order, if it has one.
        rewrite_all: Take every file, whatever its size.
        branch: The branch to compact.
        executor: Runs the groups of files, for example in other processes or on a cluster. The
            table's `FileIO` travels there with its credentials. By default they run here.
        dry_run: Change nothing, and tell which files it would take.

    Example:
        >>> floeberg.rewrite_data_files(table, sort_by=["id"], rewrite_all=True)
    """
    from floeberg._operations.compact import Options, compact

    require("Table", table)
    options = Options(row_filter, sort_by, rewrite_all, branch)
    return compact(table, options, executor, dry_run=dry_run)


def rewrite_manifests(
    table: Table, *, branch: str = "main", dry_run: bool = False
) -> RewriteResult:
    """Regroup a branch's entries into manifests of the target size, ordered by partition.

    It commits a `replace` snapshot, or nothing if there is nothing to gain.

    Args:
        table: A PyIceberg table from a catalog.
        branch: The branch whose manifests are regrouped.
        dry_run: Change nothing, and tell what it would do.

    Example:
        >>> floeberg.rewrite_manifests(table).manifests_after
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

    A snapshot goes only if both rules let it. A branch's own rules come before the arguments.

    Args:
        table: A PyIceberg table from a catalog.
        older_than: An age, or a time with a zone. Younger snapshots stay. By default it is the
            table's `history.expire.max-snapshot-age-ms`, or five days.
        retain_last: So many of each branch stay, however old. By default it is the table's
            `history.expire.min-snapshots-to-keep`, or one.
        dry_run: Change nothing, and tell what it would do.

    Example:
        >>> floeberg.expire_snapshots(table, older_than=timedelta(days=1), retain_last=10)
    """
    from floeberg._operations import expire

    require("Table", table)
    plan = expire.plan_expiry(table, older_than, retain_last)
    return expire.preview(plan) if dry_run else expire.execute(table, plan)


def remove_orphan_files(
    table: Table, *, older_than: timedelta | datetime | None = None, dry_run: bool = False
) -> OrphanResult:
    """Delete the files under the table's location that nothing reaches.

    Args:
        table: A PyIceberg table from a catalog.
        older_than: An age of at least a day, or such a time with a zone. Younger files stay. By
            default it is three days.
        dry_run: Change nothing, and tell what it would delete.

    Example:
        >>> floeberg.remove_orphan_files(table, dry_run=True).bytes_freed
    """
    from floeberg._operations import sweep

    require("Table", table)
    plan = sweep.plan_sweep(table, older_than)
    return sweep.preview(plan) if dry_run else sweep.execute(plan)


def health(table: Table) -> Health:
    """Tell which maintenance would help. It changes nothing.

    Args:
        table: A PyIceberg table.

    Example:
        >>> print(floeberg.health(table))
    """
    from floeberg._operations.health import examine

    require("Table", table)
    return examine(table)
