"""Scans and tables as Arrow streams.

Each function imports what needs PyIceberg, which importing floeberg must do without.
"""

from __future__ import annotations

import operator
from collections.abc import Iterable
from typing import TYPE_CHECKING

from floeberg._api.files import column_names
from floeberg._bridge import compat
from floeberg._native import ArrowStream
from floeberg._results import Explanation

if TYPE_CHECKING:
    from pyiceberg.table import DataScan, Table


def plan(scan: DataScan, *, columns: Iterable[str] | None = None) -> ArrowStream:
    """Plan a PyIceberg scan: one row for each data file, with its delete files.

    Args:
        scan: A scan, ordinary or incremental. Its filter must still be applied to the rows.
        columns: Any fields of an entry or its data file, and `delete_files`. By default, those
            that an engine needs to read the files.

    Example:
        >>> pyarrow.table(floeberg.plan(table.scan("id >= 2")))["file_path"]
    """
    from floeberg._operations.plan import plan_of

    _check_plans_locally(scan)
    (planned := plan_of(scan)).log("to be streamed")
    return planned.native.stream(column_names(columns))


def explain(scan: DataScan) -> Explanation:
    """Plan a scan, and tell why the plan is as large and as slow as it is.

    Args:
        scan: A PyIceberg scan.

    Example:
        >>> print(floeberg.explain(table.scan("id >= 2")))
    """
    from floeberg._operations.explain import explanation_of

    require("DataScan", scan)
    _check_plans_locally(scan)
    return explanation_of(scan)


def _check_plans_locally(scan: DataScan) -> None:
    if type(scan).__name__ == "IncrementalAppendScan":
        return
    require("DataScan", scan)
    if scan.snapshot_id and scan.snapshot() is None:
        raise ValueError(f"Snapshot not found: {scan.snapshot_id}")
    # The server may hide files or rows from this client.
    if compat.plans_on_server(scan):
        raise ValueError("the catalog demands planning on its server: use scan.plan_files()")


def files(
    table: Table, *, snapshot_id: int | None = None, columns: Iterable[str] | None = None
) -> ArrowStream:
    """Stream `table.inspect.files()`, with the V3 fields too.

    Args:
        table: A PyIceberg table.
        snapshot_id: The snapshot whose files are wanted. By default it is the current one.
        columns: The names of the columns that are wanted. By default all are.

    Example:
        >>> pyarrow.table(floeberg.files(table, columns=["file_path", "record_count"]))
    """
    from floeberg._operations.inspect import stream_files

    require("Table", table)
    snapshot_id = None if snapshot_id is None else operator.index(snapshot_id)
    return stream_files(table, snapshot_id, column_names(columns))


def reachable_files(table: Table, *, check_totals: bool = True) -> ArrowStream:
    """Stream the `path` and `kind` of each file that the table needs, in any snapshot.

    The list is whole only if the stream ends without an error.

    Args:
        table: A PyIceberg table.
        check_totals: Refuse a manifest list that has fewer files than its snapshot's summary. Turn
            it off only for a table whose summaries are known to count too many.

    Example:
        >>> pyarrow.table(floeberg.reachable_files(table))["path"]
    """
    from floeberg._operations import reach

    require("Table", table)
    return reach.reachable_files(table, check_totals=check_totals)


def require(class_name: str, value: object) -> None:
    import pyiceberg.table

    if not isinstance(value, getattr(pyiceberg.table, class_name)):
        raise TypeError(f"expected a PyIceberg {class_name}, not {type(value).__name__}")
