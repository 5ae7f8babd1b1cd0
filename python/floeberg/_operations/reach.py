"""What a table still needs, taken from its whole and latest metadata."""

from __future__ import annotations

import posixpath
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from pyiceberg.table import Table
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.snapshots import Snapshot

from floeberg import _native
from floeberg._bridge.metadata import file_count
from floeberg._commit import catalog
from floeberg._storage.store import Store, existing

if TYPE_CHECKING:
    import pyarrow as pa


class StatisticsFile(NamedTuple):
    snapshot_id: int
    path: str
    size: int


def read_lists(
    table: Table, snapshots: Iterable[Snapshot], *, check_totals: bool = True
) -> _native.Manifests:
    """A list that is cut between two blocks is valid Avro. Only its snapshot's summary can tell."""
    by_list = {it.manifest_list: it for it in snapshots}
    store = Store(table.io)
    manifests = _native.Manifests(store, list(by_list))
    listed = manifests.live_files
    totals = {location: file_count(it) for location, it in by_list.items() if check_totals}
    # Some writers' counts in the list are too low, so the entries have the last word.
    if doubtful := [
        location for location, total in totals.items() if (listed.get(location) or 0) < total
    ]:
        found = _native.count_live_files(store, doubtful)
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


def statistics_of(metadata: TableMetadata) -> list[StatisticsFile]:
    files = (*metadata.statistics, *metadata.partition_statistics)
    return [
        StatisticsFile(it.snapshot_id, it.statistics_path, it.file_size_in_bytes) for it in files
    ]


def named_files(table: Table) -> Iterator[tuple[str, str]]:
    """The location and kind of each file that the metadata itself names."""
    yield table.metadata_location, "metadata"
    yield from ((earlier.metadata_file, "metadata") for earlier in table.metadata.metadata_log)
    yield from ((it.manifest_list, "manifest_list") for it in table.metadata.snapshots)
    yield from ((location, "statistics") for _, location, _ in statistics_of(table.metadata))


def reachable_files(table: Table, *, check_totals: bool) -> _native.ArrowStream:
    table = catalog.latest(table) if catalog.may_lack_snapshots(table) else table
    manifests = read_lists(table, table.metadata.snapshots, check_totals=check_totals)
    hint = [(location, "metadata") for location in existing(table.io, [version_hint(table)])]
    return _native.reachable_files([*named_files(table), *hint], manifests)


def stream_of(files: pa.Table) -> _native.ArrowStream:
    import pyarrow as pa

    return _native.stream_of(files.to_batches() or [pa.RecordBatch.from_pylist([], files.schema)])
