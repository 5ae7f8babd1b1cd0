"""What must hold before a job may begin, and how it tries again."""

import random
import time
from collections.abc import Iterator
from datetime import datetime, timedelta, timezone

from pyiceberg.table import Table

from floeberg._bridge import compat
from floeberg._commit import version3
from floeberg._operations.reach import has_catalog


def check_may_change(table: Table, *, removes_snapshots: bool = False) -> None:
    if not has_catalog(table):
        raise ValueError(
            "the table has no catalog, so it may be out of date: only a dry run is safe"
        )
    if not compat.is_tested():
        raise ValueError(
            f"PyIceberg {compat.version()} is not a tested version: only a dry run is safe"
        )

    version3.check_supported(table.format_version)
    version3.check_keeps_metadata(table.metadata, encodes_snapshots=removes_snapshots)


def collects_garbage(table: Table) -> bool:
    return table.properties.get("gc.enabled", "true").lower() == "true"


def check_collects_garbage(table: Table) -> None:
    if not collects_garbage(table):
        raise ValueError("the table has gc.enabled=false: its files may belong to other tables too")


def cutoff_of(older_than: timedelta | datetime) -> datetime:
    if isinstance(older_than, timedelta):
        if older_than < timedelta(0):
            raise ValueError(f"older_than must not be negative, as {older_than} is")
        return datetime.now(timezone.utc) - older_than
    if not isinstance(older_than, datetime):
        raise TypeError(
            f"older_than must be a timedelta or a datetime, not {type(older_than).__name__}"
        )
    if older_than.utcoffset() is None:
        raise ValueError("older_than must have a time zone")
    return older_than


def attempts(table: Table) -> Iterator[None]:
    """One item for each attempt at a commit that the table allows, with its waits between."""

    def setting(name: str, default: int) -> int:
        return max(int(table.properties.get(f"commit.retry.{name}", default)), 0)

    yield
    for retry in range(setting("num-retries", 4)):
        wait = min(setting("min-wait-ms", 100) * 2**retry, setting("max-wait-ms", 60_000))
        time.sleep(wait * random.uniform(1, 1.1) / 1000)
        yield
