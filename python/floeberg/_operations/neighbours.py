"""Finds other tables under a table's location, by their metadata files.

One with another UUID is plain to see. A table that was registered twice is not: the twin's commits
look like those of this table that failed. So a file that is not among this table's ancestors stops
the sweep if it follows the current one, or if another follows it. Any other keeps its snapshots.
"""

from __future__ import annotations

import contextlib
import posixpath
import re
import time

from pyiceberg.io import InputFile
from pyiceberg.serializers import FromInputFile
from pyiceberg.table import Table
from pyiceberg.table.metadata import TableMetadata

from floeberg import _native
from floeberg._commit import catalog
from floeberg._operations.reach import read_lists
from floeberg._storage.concurrency import in_order
from floeberg._storage.listing import Folder

METADATA_ENDINGS = (".metadata.json", ".metadata.json.gz")
_COMMIT_SECONDS = 0.5


def spare_neighbours(table: Table, folder: Folder, listing: _native.Listing) -> None:
    """Takes from the listing's unreached files what a twin may need, or raises."""
    # An empty file is what a failed write leaves.
    strays = [
        folder.location(place)
        for place in listing.unreached()
        if folder.relative_paths[place].endswith(METADATA_ENDINGS) and folder.describe(place).size
    ]
    files = [table.io.new_input(location) for location in strays]
    for location, uuid in zip(strays, in_order(_table_uuid, files), strict=True):
        if uuid != str(table.metadata.table_uuid):
            raise _refusal(location, "is another table's metadata")
    ancestors = _ancestors(table, set(map(_name, strays)))
    others = {it: _read(table, it) for it in strays if _name(it) not in ancestors}
    followed = {_name(table.metadata_location), *map(_name, others)}
    for location, metadata in others.items():
        log = metadata.metadata_log
        if log and _name(log[-1].metadata_file) in followed and not _is_committing(table):
            raise _refusal(
                location,
                "is a later commit that the catalog lacks. If a killed writer left it, delete it. "
                "Otherwise the table is registered twice",
            )
        # Where a file of its snapshots is gone, it is no table any more.
        with contextlib.suppress(FileNotFoundError):
            unknown = (
                name
                for name, it in metadata.refs.items()
                if not table.snapshot_by_id(it.snapshot_id)
            )
            if heads := list(filter(None, map(metadata.snapshot_by_name, unknown))):
                named = [location, *(snapshot.manifest_list for snapshot in heads)]
                listing.reach(named, read_lists(table, heads))


def _is_committing(table: Table) -> bool:
    """A catalog writes the file just before it takes it up, or loses to another commit."""
    time.sleep(_COMMIT_SECONDS)
    return catalog.latest(table).metadata_location != table.metadata_location


def _ancestors(table: Table, present: set[str]) -> set[str]:
    """The names of earlier metadata files. The oldest in a log has a log of those before it."""
    names: set[str] = set()
    log = table.metadata.metadata_log
    while log and present - names:
        known = len(names)
        names.update(_name(entry.metadata_file) for entry in log)
        try:
            log = _read(table, log[0].metadata_file).metadata_log if len(names) > known else []
        except FileNotFoundError:
            # The line breaks off here, and all that is older is taken for a part of it.
            older = (name for name in present if name < _name(log[0].metadata_file))
            return names | set(older)
    return names


def _name(location: str) -> str:
    return posixpath.basename(location)


def _read(table: Table, location: str) -> TableMetadata:
    return FromInputFile.table_metadata(table.io.new_input(location))


def _table_uuid(file: InputFile) -> str:
    with file.open() as stream:
        start = re.search(rb'"table-uuid"\s*:\s*"([\w-]+)"', stream.read(4096))
    return (
        start[1].decode().lower() if start else str(FromInputFile.table_metadata(file).table_uuid)
    )


def _refusal(location: str, finding: str) -> Exception:
    return ValueError(
        f"{location!r} {finding}, so files under this location may be another table's"
    )
