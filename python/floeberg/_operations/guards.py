"""What must hold before a maintenance job may begin."""

from datetime import datetime, timedelta, timezone

from pyiceberg.table import Table

from floeberg._bridge import compat
from floeberg._commit.catalog import check_may_commit, has_catalog


def check_may_change(table: Table) -> None:
    if not has_catalog(table):
        raise ValueError(
            "the table has no catalog, so it may be out of date: only a dry run is safe"
        )
    if not compat.is_tested():
        raise ValueError(
            f"PyIceberg {compat.version()} is not a tested version: only a dry run is safe"
        )
    check_may_commit(table)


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
