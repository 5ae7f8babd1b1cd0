"""The commands that maintain a table."""

import dataclasses
import functools
import re
import sys
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any, NamedTuple, TypeVar

import click
import pyarrow as pa
from pyiceberg.table import Table

from floeberg._api import maintenance
from floeberg._cli import output
from floeberg._cli.many_tables import maintain_tables
from floeberg._cli.settings import Settings
from floeberg._operations import expire, sweep
from floeberg._operations.compact import Options, compact
from floeberg._operations.guards import check_may_change
from floeberg._results import CompactionResult, ExpireResult, OrphanResult, Report

T = TypeVar("T")

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_PATHS_SHOWN = 10


class _Job(NamedTuple):
    preview: ExpireResult | OrphanResult
    # Takes a function that is told of the progress.
    execute: Callable[[Callable[[int, int], None]], ExpireResult | OrphanResult]


def _age(_: click.Context, __: click.Parameter, text: str | None) -> timedelta | datetime | None:
    if text is None:
        return None
    try:
        amount = re.fullmatch(r"(\d+(?:\.\d+)?) ?([a-z]+)", text.strip().lower())
        if amount and _UNITS.get(amount[2][0], "").startswith(amount[2]):
            return timedelta(**{_UNITS[amount[2][0]]: float(amount[1])})
        # Without a zone it is in the local one.
        return datetime.fromisoformat(text.replace("Z", "+00:00")).astimezone()
    except (ValueError, OverflowError):
        raise click.BadParameter(
            "give an age such as 7d or 36h, or a date such as 2026-12-31"
        ) from None


_older_than = click.option(
    "--older-than", metavar="AGE", callback=_age, help="An age such as 7d or 36h, or a date."
)
_dry_run = click.option(
    "--dry-run", is_flag=True, help="Tell what would happen, and change nothing."
)
_yes = click.option("--yes", "-y", is_flag=True, help="Do not ask first.")


@click.command("health")
@click.argument("table")
@click.pass_obj
def health_command(settings: Settings, table: str) -> None:
    """Tell which maintenance would help."""
    _report(settings, _working("Examining", lambda: maintenance.health(settings.table(table))))


@click.command("compact")
@click.argument("table")
@click.option("--filter", "row_filter", help='Only the files that may match, as in "id > 5".')
@click.option(
    "--sort-by",
    metavar="COLUMNS",
    help="Names with commas between them. By default, the table's order.",
)
@click.option("--rewrite-all", is_flag=True, help="Take every file, whatever its size.")
@click.option("--branch", default="main", show_default=True)
@_dry_run
@click.pass_obj
def compact_command(
    settings: Settings, /, table: str, sort_by: str | None, dry_run: bool, **options: Any
) -> None:
    """Join small data files, and apply their deletes."""
    loaded = settings.table(table)
    names = [name.strip() for name in sort_by.split(",")] if sort_by else None
    with output.watching() as watch:
        chosen = Options(sort_by=names, **options)
        result = compact(loaded, chosen, None, watch("Compacting"), dry_run=dry_run)
    _report(settings, result)


@click.command("maintain")
@click.argument("names", metavar="NAME...", nargs=-1, required=True)
@_dry_run
@_yes
@click.pass_obj
def maintain_command(settings: Settings, names: tuple[str, ...], dry_run: bool, yes: bool) -> None:
    """Run all maintenance on tables, or on whole namespaces.

    It compacts, rewrites manifests, expires snapshots and deletes orphans, by each table's own
    properties. It goes on after a table that fails, and then exits with 1.
    """
    if not (dry_run or yes):
        maintain_tables(
            dataclasses.replace(settings, output="text"), names, dry_run=True, to_stderr=True
        )
        _confirm("Do this? Deleted files are gone for good.")
    if not maintain_tables(settings, names, dry_run=dry_run):
        sys.exit(1)


@click.command("rewrite-manifests")
@click.argument("table")
@click.option("--branch", default="main", show_default=True)
@_dry_run
@click.pass_obj
def rewrite_command(settings: Settings, table: str, branch: str, dry_run: bool) -> None:
    """Regroup entries into manifests of the target size, ordered by partition."""
    loaded = settings.table(table)
    _report(
        settings,
        _working(
            "Rewriting",
            lambda: maintenance.rewrite_manifests(loaded, branch=branch, dry_run=dry_run),
        ),
    )


@click.command("expire")
@click.argument("table")
@_older_than
@click.option(
    "--retain-last", type=click.IntRange(1), help="Keep at least this many of each branch."
)
@_dry_run
@_yes
@click.pass_obj
def expire_command(
    settings: Settings,
    /,
    table: str,
    older_than: timedelta | datetime | None,
    retain_last: int | None,
    **how: bool,
) -> None:
    """Remove old snapshots, and delete the files that only they reached."""

    def plan(loaded: Table) -> _Job:
        planned = expire.plan_expiry(loaded, older_than, retain_last)
        return _Job(expire.preview(planned), functools.partial(expire.execute, loaded, planned))

    _remove(settings, table, plan, **how)


@click.command("orphans")
@click.argument("table")
@_older_than
@_dry_run
@_yes
@click.pass_obj
def orphans_command(
    settings: Settings, /, table: str, older_than: timedelta | datetime | None, **how: bool
) -> None:
    """Delete old files under the table's location that nothing reaches."""

    def plan(loaded: Table) -> _Job:
        planned = sweep.plan_sweep(loaded, older_than)
        return _Job(sweep.preview(planned), functools.partial(sweep.execute, planned))

    _remove(settings, table, plan, **how)


COMMANDS = [
    health_command,
    maintain_command,
    compact_command,
    rewrite_command,
    expire_command,
    orphans_command,
]


def _remove(
    settings: Settings,
    name: str,
    plan: Callable[[Table], _Job],
    *,
    dry_run: bool,
    yes: bool,
) -> None:
    table = settings.table(name)
    if not dry_run:
        check_may_change(table)
    preview, execute = _working("Looking for files", lambda: plan(table))
    if dry_run:
        _report(settings, preview)
        return
    is_nothing = not len(pa.table(preview.files)) and not getattr(preview, "refs_removed", ())
    if not yes and not is_nothing:
        click.echo(_text(preview), err=True)
        _confirm("Remove these for good?")
    with output.watching() as watch:
        result = execute(watch("Deleting"))
    _report(settings, result)
    if result.failed:
        raise click.ClickException(
            f"{len(result.failed):,} files could not be deleted: run it again"
        )


def _confirm(question: str) -> None:
    if not sys.stdin.isatty():
        raise click.ClickException("nothing was removed: without a terminal, give --yes")
    click.confirm(question, abort=True, err=True)


def _working(description: str, work: Callable[[], T]) -> T:
    with output.watching() as watch:
        watch(description)
        return work()


def _text(report: Report) -> str:
    if not isinstance(report, ExpireResult | OrphanResult) or not report.dry_run:
        return str(report)
    paths = pa.table(report.files)["path"]
    shown = [f"  {output.printable(path)}" for path in paths[:_PATHS_SHOWN].to_pylist()]
    if not shown:
        return str(report)
    if len(paths) > len(shown):
        shown.append(f"  and {len(paths) - len(shown):,} more")
    return "\n".join([str(report), "It would delete:", *shown])


def _report(settings: Settings, report: Report) -> None:
    if settings.output != "json":
        click.echo(_text(report))
        return
    figures = report.figures()
    if isinstance(report, CompactionResult | ExpireResult | OrphanResult):
        figures["files"] = pa.table(report.files).to_pylist()
    for name, value in figures.items():
        if isinstance(value, tuple):
            figures[name] = [vars(it) if dataclasses.is_dataclass(it) else it for it in value]
    output.json_lines([output.plain(figures)], sys.stdout)
