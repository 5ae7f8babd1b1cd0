"""Rows for terminals, JSON Lines and Parquet. Text from a file never becomes markup or control."""

import contextlib
import itertools
import json
import math
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any, TextIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from rich.console import Console
from rich.markup import escape
from rich.progress import MofNCompleteColumn, Progress, TaskID
from rich.table import Table
from rich.text import Text

from floeberg._results import printable as printable

Row = dict[str, Any]

# Tables are printed in pages of this many rows, so that a long one starts at once.
_PAGE_ROWS = 500
_ANY_WIDTH = 10_000


def progress(hidden: bool = False, counts: bool = True) -> Progress:
    return Progress(
        *Progress.get_default_columns(),
        *([MofNCompleteColumn()] if counts else []),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        disable=hidden or not sys.stderr.isatty(),
    )


@contextlib.contextmanager
def watching(prefix: str = "") -> Iterator[Callable[[str], Callable[[int, int], None]]]:
    """A function that begins a bar in place of the last. It gives one that is told how much more is
    done, and of how much."""
    with progress(counts=False) as bars:

        def watch(description: str) -> Callable[[int, int], None]:
            for earlier in bars.task_ids:
                bars.remove_task(earlier)
            task = bars.add_task(escape(prefix + description), total=None)
            return lambda done, total: bars.update(task, advance=done, total=total)

        yield watch


def counted(
    batches: Iterable[pa.RecordBatch], progress: Progress, task: TaskID
) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        yield batch
        progress.advance(task, len(batch))


def one_line(error: BaseException) -> str:
    message = " ".join(str(error).removeprefix("External error: ").split())
    return printable(message or type(error).__name__)


def records(batch: pa.RecordBatch) -> list[Row]:
    """Rows of JSON's types. Times are ISO text, bytes are hex, and maps are objects."""
    as_text = with_times_as_text(batch.to_struct_array())
    return [plain(_with_dicts(row, as_text.type)) for row in as_text.to_pylist()]


def _with_dicts(value: Any, kind: pa.DataType) -> Any:
    """PyArrow gives a map as a list of pairs, and before version 20 knows no other way."""
    if value is not None and pa.types.is_map(kind):
        return dict(value)
    if value is not None and pa.types.is_struct(kind):
        return {field.name: _with_dicts(value[field.name], field.type) for field in kind}
    return value


def with_times_as_text(array: pa.Array) -> pa.Array:
    """Python's own types cannot hold nanoseconds, or every year."""
    kind = array.type
    if pa.types.is_struct(kind) and kind.num_fields:
        fields = map(with_times_as_text, array.flatten())
        names = [it.name for it in kind]
        return pa.StructArray.from_arrays(list(fields), names, mask=array.is_null())
    if pa.types.is_timestamp(kind) and kind.tz:
        # With a zone, PyArrow shows a wrong year for a time that is out of its range.
        text = with_times_as_text(array.cast(pa.timestamp(kind.unit)))
        return pc.replace_substring_regex(text, r"(\d)$", r"\1Z")
    return array.cast(pa.string()) if pa.types.is_temporal(kind) else array


def plain(value: Any) -> Any:
    match value:
        case None | str() | int():
            return value
        case dict():
            return {key: plain(item) for key, item in value.items()}
        case list() | tuple():
            return [plain(item) for item in value]
        case bytes():
            return value.hex()
        case float():
            return value if math.isfinite(value) else json.dumps(value)
    return format(value, "f") if isinstance(value, Decimal) else str(value)


def json_lines(rows: Iterable[Row], file: TextIO) -> None:
    file.writelines(f"{json.dumps(row, allow_nan=False)}\n" for row in rows)


def outline(rows: Iterable[Row], file: TextIO) -> None:
    """One paragraph for each row, with a line for each field that has a value."""
    for number, row in enumerate(rows):
        present = {name: value for name, value in row.items() if value is not None}
        width = max(map(len, present), default=0)
        if number > 0:
            file.write("\n")
        file.writelines(f"{name:{width}}  {_cell(value)}\n" for name, value in present.items())


def _cell(value: Any, nested: bool = False) -> str:
    if isinstance(value, dict):
        text = ", ".join(f"{_cell(key)}={_cell(item, True)}" for key, item in value.items())
        return f"{{{text}}}" if nested or not value else text
    if isinstance(value, list):
        return f"[{', '.join(_cell(item, True) for item in value)}]"
    return printable(value) if isinstance(value, str) and value else json.dumps(value)


def print_table(names: list[str], rows: Iterable[Iterable[Any]], file: TextIO) -> None:
    _console(file).print(_table(names, rows))


def _table(names: list[str], rows: Iterable[Iterable[Any]]) -> Table:
    table = Table(box=None, pad_edge=False)
    for name in names:
        table.add_column(Text(name), overflow="fold")
    for row in rows:
        table.add_row(*(Text(_cell(value)) for value in row))
    return table


def _console(file: TextIO) -> Console:
    return Console(file=file, width=None if file.isatty() else _ANY_WIDTH)


def _is_too_wide(table: Table, file: TextIO) -> bool:
    return Console(width=_ANY_WIDTH).measure(table).maximum > _console(file).width


def write_batches(
    schema: pa.Schema, batches: Iterable[pa.RecordBatch], form: str, to: Path | None
) -> None:
    if to is None:
        _write_text(schema, batches, form, sys.stdout)
        return
    with _appearing_whole(to) as path:
        if form == "parquet":
            with path.open("wb") as sink, pq.ParquetWriter(sink, schema) as writer:
                for batch in batches:
                    writer.write_batch(batch)
        else:
            with path.open("w", encoding="utf-8") as file:
                _write_text(schema, batches, form, file)


@contextlib.contextmanager
def _appearing_whole(to: Path) -> Iterator[Path]:
    """Where to write, so that a failure leaves no part of a file. A pipe cannot wait for that."""
    if to.exists() and not to.is_file():
        yield to
        return
    target = to.resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"there is no folder {to.parent}")
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        partial = Path(folder, target.name)
        yield partial
        if target.exists():
            shutil.copymode(target, partial)
        partial.replace(target)


def _write_text(
    schema: pa.Schema, batches: Iterable[pa.RecordBatch], form: str, file: TextIO
) -> None:
    pages = (
        records(batch.slice(start, _PAGE_ROWS))
        for batch in batches
        for start in range(0, len(batch), _PAGE_ROWS)
    )
    rows = (row for page in pages for row in page)
    if form == "jsonl":
        json_lines(rows, file)
        return
    page = list(itertools.islice(rows, _PAGE_ROWS))
    first = _table(schema.names, (row.values() for row in page))
    if page and _is_too_wide(first, file):
        # A path that is folded into a narrow column can be neither read nor copied.
        outline(itertools.chain(page, rows), file)
        return
    _console(file).print(first)
    while page := list(itertools.islice(rows, _PAGE_ROWS)):
        print_table(schema.names, (row.values() for row in page), file)
