"""The way from expired snapshots to their files. It is stored until those files have gone too."""

import contextlib
import json
from typing import NamedTuple

from pyiceberg.table import Table

from floeberg._storage.deleting import delete_files
from floeberg._storage.requests import output_at, read, write

_NAME = "_floeberg-expiry.json"


class Journal(NamedTuple):
    lists: list[str]
    # Each file's size, by its location.
    statistics: dict[str, int]


def read_journal(table: Table) -> Journal:
    """A journal that cannot be read counts as empty, which costs only orphans.

    A run that was killed while it wrote it had not committed yet, and S3 denies a look at a missing
    key to those who may not list.
    """
    with contextlib.suppress(OSError, ValueError):
        match json.loads(read(table.io.new_input(_location(table)))):
            case {"table": str(uuid), "lists": list(lists), "statistics": dict(statistics)}:
                is_sound = all(isinstance(it, str) for it in lists) and all(
                    isinstance(size, int) for size in statistics.values()
                )
                if is_sound and uuid == str(table.metadata.table_uuid):
                    return Journal(lists, statistics)
    return Journal([], {})


def write_journal(table: Table, journal: Journal) -> None:
    text = json.dumps({"table": str(table.metadata.table_uuid), **journal._asdict()})
    write(output_at(table.io, _location(table)), text.encode())


def remove_journal(table: Table) -> None:
    delete_files(table.io, [_location(table)])


def _location(table: Table) -> str:
    return table.location_provider().new_metadata_location(_NAME)
