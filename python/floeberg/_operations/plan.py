"""Plans a PyIceberg scan."""

from __future__ import annotations

import itertools
import logging
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeAlias, cast

from pyiceberg.table.snapshots import Operation, Snapshot
from pyiceberg.types import strtobool

from floeberg import _native
from floeberg._bridge.binding import bind
from floeberg._bridge.filters import RowFilter
from floeberg._bridge.metadata import ancestors
from floeberg._bridge.scans import Options, schemas_of, select, snapshot_range
from floeberg._storage.manifests import manifests_of
from floeberg._storage.store import Store

if TYPE_CHECKING:
    # Older versions lack the second.
    from pyiceberg.table import DataScan, IncrementalAppendScan

Scan: TypeAlias = "DataScan | IncrementalAppendScan"

_log = logging.getLogger("floeberg")


class Plan(NamedTuple):
    """A scan whose filter is bound, and whose manifest list is read and pruned."""

    row_filter: RowFilter
    native: _native.Scan
    # All of the snapshot's manifests, also those that were pruned.
    manifests: _native.Manifests
    started: float

    def log(self, outcome: str) -> None:
        if not _log.isEnabledFor(logging.DEBUG):
            return
        manifests, traffic = self.manifests, self.manifests.traffic
        _log.debug(
            "plan of %d files: %s, from %d of %d manifests; "
            "%d bytes fetched, %d cache hits, %.1f ms",
            manifests.data_files,
            outcome,
            self.native.manifest_count,
            len(manifests),
            traffic["bytes_fetched"],
            traffic["cache_hits"],
            1e3 * (time.perf_counter() - self.started),
        )


def filter_of(scan: Scan) -> RowFilter:
    schemas = schemas_of(scan.table_metadata, getattr(scan, "snapshot_id", None))
    return bind(scan.row_filter, schemas, case_sensitive=scan.case_sensitive)


def plan_of(scan: Scan) -> Plan:
    started = time.perf_counter()
    row_filter = filter_of(scan)
    options = Options(
        include_empty_files=strtobool(scan.options.get("include_empty_files", "false"))
    )
    snapshots: Sequence[Snapshot | None]
    # Not by its class, which is another once a program has reloaded PyIceberg's module.
    if not hasattr(scan, "from_snapshot_id"):
        snapshots = [scan.snapshot()]
    else:
        snapshots = appends = _appends(cast("IncrementalAppendScan", scan))
        options["statuses"] = "added"
        options["snapshot_ids"] = [it.snapshot_id for it in appends]
    manifests = manifests_of(Store(scan.io), snapshots, cached=True)
    native = select(scan.table_metadata, manifests, row_filter, **options)
    return Plan(row_filter, native, manifests, started)


def _appends(scan: IncrementalAppendScan) -> list[Snapshot]:
    metadata = scan.table_metadata
    if (scan.from_snapshot_id, scan.to_snapshot_id, metadata.current_snapshot()) == (None,) * 3:
        return []
    before, last = snapshot_range(scan)
    chain = itertools.takewhile(lambda it: it.snapshot_id != before, ancestors(metadata, last))
    return [it for it in chain if it.summary and it.summary.operation == Operation.APPEND]
