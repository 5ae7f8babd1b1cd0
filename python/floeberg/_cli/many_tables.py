"""Maintains tables and namespaces, one table after another."""

import sys
from collections.abc import Iterator, Sequence
from typing import Any

import click
from pyiceberg.catalog import Catalog
from pyiceberg.exceptions import NoSuchNamespaceError
from pyiceberg.typedef import Identifier

from floeberg._cli import output
from floeberg._cli.settings import Settings
from floeberg._operations.maintain import maintain
from floeberg._results import MaintenanceResult, Report, printable, size_text


def maintain_tables(
    settings: Settings, names: Sequence[str], *, dry_run: bool, to_stderr: bool = False
) -> bool:
    """Tells of each table when it is done, and sums up. Gives whether all went well."""
    results = list[MaintenanceResult]()
    failures = 0
    for name, outcome in _outcomes(settings.load_catalog(), names, dry_run=dry_run):
        result = outcome if isinstance(outcome, MaintenanceResult) else None
        error = _error_of(outcome)
        if result:
            results.append(result)
        if error:
            failures += 1
        if settings.output == "json":
            output.json_lines(
                [output.plain({"table": name, "error": error, **_figures(result)})], sys.stdout
            )
            continue
        lines = str(result).splitlines() if result else []
        if error:
            lines.append(f"failed: {error}")
        click.echo("\n  ".join([printable(name), *lines]), err=to_stderr)
    click.echo(
        _summary(results, failures, dry_run=dry_run), err=to_stderr or settings.output == "json"
    )
    return not failures


def _outcomes(
    catalog: Catalog, names: Sequence[str], *, dry_run: bool
) -> Iterator[tuple[str, MaintenanceResult | Exception]]:
    tables: dict[Identifier, None] = {}
    for name in names:
        try:
            tables |= dict.fromkeys(_tables_named(catalog, Catalog.identifier_to_tuple(name)))
        except NoSuchNamespaceError:
            yield name, ValueError(f"there is no table or namespace {name}")
        except Exception as error:
            yield name, error
    for identifier in tables:
        name = ".".join(identifier)
        outcome: MaintenanceResult | Exception
        with output.watching(f"{printable(name)}: ") as watch:
            try:
                outcome = maintain(
                    catalog.load_table(identifier), None, dry_run=dry_run, watch=watch
                )
            except Exception as error:
                outcome = error
        yield name, outcome


def _tables_named(catalog: Catalog, name: Identifier) -> list[Identifier]:
    """The table of this name, or else those of the namespace and of all within it."""
    if len(name) > 1 and catalog.table_exists(name):
        return [name]
    tables = list[Identifier]()
    pending = [name]
    while pending:
        namespace = pending.pop(0)
        tables += sorted(catalog.list_tables(namespace))
        inner = catalog.list_namespaces(namespace)
        pending += sorted(it for it in inner if it[:-1] == namespace)
    return tables


def _error_of(outcome: MaintenanceResult | Exception) -> str | None:
    if isinstance(outcome, Exception):
        return output.one_line(outcome)
    return f"{len(outcome.failed):,} files could not be deleted" if outcome.failed else None


def _figures(result: MaintenanceResult | None) -> dict[str, Any]:
    values = vars(result) if result else {}
    return {name: it.figures() if isinstance(it, Report) else it for name, it in values.items()}


def _summary(results: Sequence[MaintenanceResult], failures: int, *, dry_run: bool) -> str:
    compacted = sum(it.compaction.files_rewritten for it in results)
    freed = sum(job.bytes_freed for it in results for job in (it.expiry, it.orphans) if job)
    done = sum(not it.failed for it in results)
    outcome = "would be maintained" if dry_run else "maintained"
    tables = f"Tables: {done:,} {outcome}, {failures:,} failed."
    return f"{tables} Files compacted: {compacted:,}. Freed: {size_text(freed)}."
