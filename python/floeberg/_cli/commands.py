"""The commands and their options."""

import sys
import warnings
from pathlib import Path
from typing import Any

import click
import pyarrow as pa
from pyiceberg.expressions import BooleanExpression
from pyiceberg.expressions.parser import parse
from pyiceberg.io import load_file_io

from floeberg import __version__, explain
from floeberg._bridge.metadata import file_count
from floeberg._bridge.types import LoadedFile
from floeberg._cli import check, maintenance, output, show
from floeberg._cli.settings import OPTIONS, Settings
from floeberg._hooks import registry
from floeberg._operations.inspect import stream_files
from floeberg._storage.store import Store

_SHORT_COLUMNS = ["content", "file_path", "partition", "record_count", "file_size_in_bytes"]


def _parsed(row_filter: str) -> BooleanExpression:
    try:
        return parse(row_filter)
    except Exception as error:
        raise ValueError(f"the filter is not valid: {error}") from error


class _Group(click.Group):
    def add_command(self, cmd: click.Command, name: str | None = None) -> None:
        cmd.params += OPTIONS
        # Else the list of commands would cut it to one line.
        cmd.short_help = (cmd.help or "").partition("\n\n")[0]
        super().add_command(cmd, name)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit, click.Abort, BrokenPipeError):
            raise
        except Exception as error:
            if ctx.obj.verbose:
                raise
            raise click.ClickException(output.one_line(error)) from error


@click.group(cls=_Group, params=[*OPTIONS])
@click.version_option(__version__, message="%(version)s")
def floeberg() -> None:
    """Look into Apache Iceberg metadata, and maintain it.

    A TABLE is an identifier in the catalog, or the location of a metadata file.
    """


for _command in maintenance.COMMANDS:
    floeberg.add_command(_command)


@floeberg.command("show")
@click.argument("file")
@click.option("--table", metavar="TABLE", help="Take the types of bounds from this table.")
@click.pass_obj
def show_command(settings: Settings, file: str, table: str | None) -> None:
    """Show a manifest or a manifest list."""
    loaded = settings.table(table) if table else None
    io = loaded.io if loaded else load_file_io(settings.storage_properties(), file)
    records = show.records(
        LoadedFile(file, Store(io).get(file)), loaded.metadata if loaded else None
    )
    (output.json_lines if settings.output == "json" else output.outline)(records, sys.stdout)


@floeberg.command("files")
@click.argument("table")
@click.option("--filter", "row_filter", help='Only the files that may match, as in "id > 5".')
@click.option("--columns", help="Column names, with commas between them.")
@click.option("--snapshot-id", type=int, help="A snapshot other than the current one.")
@click.option(
    "--format",
    "form",
    type=click.Choice(["table", "jsonl", "parquet"]),
    help="By default a table on a terminal, Parquet for --to NAME.parquet, and else JSON Lines.",
)
@click.option("--to", type=click.Path(dir_okay=False, path_type=Path), help="Write to this file.")
@click.pass_obj
def files_command(
    settings: Settings,
    table: str,
    row_filter: str | None,
    columns: str | None,
    snapshot_id: int | None,
    form: str | None,
    to: Path | None,
) -> None:
    """List a table's data and delete files."""
    to = None if to == Path("-") else to
    to_terminal = to is None and sys.stdout.isatty()
    if form is None and to and to.suffix == ".parquet":
        form = "parquet"
    elif form is None:
        is_text = settings.output == "text" or (to_terminal and settings.output is None)
        form = "table" if is_text else "jsonl"
    if form == "parquet" and to is None:
        raise click.UsageError("Parquet needs a file: give --to")
    default_names = _SHORT_COLUMNS if form == "table" else None
    names = [name.strip() for name in columns.split(",")] if columns else default_names
    with output.progress(hidden=to_terminal) as progress:
        loaded = settings.table(table)
        snapshot = loaded.snapshot_by_id(snapshot_id) if snapshot_id else loaded.current_snapshot()
        total = None if row_filter else file_count(snapshot) or None
        task = progress.add_task("Reading files", total=total)
        stream = stream_files(
            loaded, snapshot_id, names, _parsed(row_filter) if row_filter else None
        )
        batches = output.counted(pa.RecordBatchReader.from_stream(stream), progress, task)
        output.write_batches(pa.schema(stream), batches, form, to)


@floeberg.command("explain")
@click.argument("table")
@click.option("--filter", "row_filter", default="true", help='As in "id > 5".')
@click.option("--snapshot-id", type=int, help="A snapshot other than the current one.")
@click.pass_obj
def explain_command(
    settings: Settings, table: str, row_filter: str, snapshot_id: int | None
) -> None:
    """Tell why a scan's plan is as large and as slow as it is."""
    scan = settings.table(table).scan(_parsed(row_filter), snapshot_id=snapshot_id)
    explanation = explain(scan)
    if settings.output == "json":
        output.json_lines([explanation.figures()], sys.stdout)
    else:
        click.echo(explanation)


@floeberg.command("status")
@click.pass_obj
def status_command(settings: Settings) -> None:
    """Tell which hooks are on with this PyIceberg, and why any is off."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        registry.install()
    states = registry.status().items()
    if settings.output == "json":
        output.json_lines(({"hook": name, "state": state} for name, state in states), sys.stdout)
    else:
        output.print_table(["hook", "state"], states, sys.stdout)


@floeberg.command("check")
@click.argument("table")
@click.option("--filter", "row_filter", default="true", help="Plan with this filter.")
@click.pass_obj
def check_command(settings: Settings, table: str, row_filter: str) -> None:
    """Read and plan a table with floeberg and with stock PyIceberg, and compare.

    It writes nothing, and exits with 1 on a difference that no known fault of stock's explains.
    """
    with output.progress() as progress:
        steps = check.run(settings.table(table), _parsed(row_filter), progress)
    if settings.output == "json":
        output.json_lines(map(vars, steps), sys.stdout)
    else:
        check.report(steps)
    sys.exit(any(step.differences for step in steps))
