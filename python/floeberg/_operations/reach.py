"""What a table still needs, taken from its whole and latest metadata."""

import contextlib
import copy
import posixpath
from collections.abc import Iterable, Iterator

from pyiceberg.catalog.noop import NoopCatalog
from pyiceberg.table import Table
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.snapshots import Snapshot

from floeberg import _native
from floeberg._bridge.metadata import file_count
from floeberg._hooks import registry
from floeberg._storage.store import Fetcher

_LOADING_MODE = "snapshot-loading-mode"


def has_catalog(table: Table) -> bool:
    return table.catalog is not None and not isinstance(table.catalog, NoopCatalog)


def may_lack_snapshots(table: Table) -> bool:
    """A REST catalog can be told to load only those that refs point to."""
    return has_catalog(table) and table.catalog.properties.get(_LOADING_MODE, "all") != "all"


def reloaded(table: Table) -> Table:
    """The table as it is now, with all its snapshots. One without a catalog stays as it is."""
    if not has_catalog(table):
        return table
    catalog = table.catalog
    if may_lack_snapshots(table):
        catalog = copy.copy(catalog)
        catalog.properties = {**catalog.properties, _LOADING_MODE: "all"}
    with registry.committing():
        fresh = catalog.load_table(table.name())
    if fresh.metadata.table_uuid != table.metadata.table_uuid:
        raise ValueError(f"{'.'.join(table.name())} is another table by now: its UUID has changed")
    return fresh


def read_lists(
    table: Table, snapshots: Iterable[Snapshot], *, check_totals: bool = True
) -> _native.Manifests:
    """A list that is cut between two blocks is valid Avro. Only its snapshot's summary can tell."""
    by_list, fetcher = {it.manifest_list: it for it in snapshots}, Fetcher(table.io)
    manifests = _native.Manifests(fetcher, list(by_list))
    listed = manifests.live_files
    totals = {location: file_count(it) for location, it in by_list.items() if check_totals}
    # Some writers' counts in the list are too low, so the entries have the last word.
    if doubtful := [
        location for location, total in totals.items() if (listed.get(location) or 0) < total
    ]:
        found = _native.count_live_files(fetcher, doubtful)
        for location in doubtful:
            if (count := found.get(location, 0)) < totals[location]:
                raise _native.CorruptManifestError(
                    f"{location!r}: it may be truncated: it counts {count} files, but the summary "
                    f"of snapshot {by_list[location].snapshot_id} has {totals[location]}. If it is "
                    "the summary that is wrong, reachable_files takes check_totals=False"
                )
    return manifests


def version_hint(table: Table) -> str:
    """No metadata names it, but a table without a catalog is found through it."""
    return posixpath.join(posixpath.dirname(table.metadata_location), "version-hint.text")


def statistics_of(metadata: TableMetadata) -> list[tuple[int, str, int]]:
    """Each file's snapshot id, location and size."""
    files = (*metadata.statistics, *metadata.partition_statistics)
    return [(it.snapshot_id, it.statistics_path, it.file_size_in_bytes) for it in files]


def named_files(table: Table) -> Iterator[tuple[str, str]]:
    """The location and kind of each file that the metadata itself names."""
    yield table.metadata_location, "metadata"
    yield from ((earlier.metadata_file, "metadata") for earlier in table.metadata.metadata_log)
    yield from ((it.manifest_list, "manifest_list") for it in table.metadata.snapshots)
    yield from ((location, "statistics") for _, location, _ in statistics_of(table.metadata))


def reachable_files(table: Table, *, check_totals: bool) -> _native.ArrowStream:
    table = reloaded(table) if may_lack_snapshots(table) else table
    manifests = read_lists(table, table.metadata.snapshots, check_totals=check_totals)
    named = list(named_files(table))
    # S3 denies a look at a missing key to those who may not list.
    with contextlib.suppress(OSError):
        named += [(version_hint(table), "metadata")] * table.io.new_input(
            version_hint(table)
        ).exists()
    return _native.reachable_files(named, manifests)
