"""A PyIceberg scan, as a native one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, TypedDict

from pyiceberg.schema import Schema
from pyiceberg.table.metadata import TableMetadata

from floeberg import _native
from floeberg._bridge.filters import RowFilter, everything
from floeberg._bridge.metadata import TablePartition, table_partition
from floeberg._bridge.projection import ProjectedFilter, project
from floeberg._bridge.types import Partitioning, Statuses

if TYPE_CHECKING:
    from pyiceberg.io.pyarrow import ArrowScan
    from pyiceberg.table import IncrementalAppendScan
    from typing_extensions import Unpack


class Selection(NamedTuple):
    """Which entries are wanted. `src/python/planning.rs` has the other side."""

    partitioning: Partitioning
    filters: dict[int, ProjectedFilter]
    statuses: Statuses
    include_empty_files: bool
    snapshot_ids: Sequence[int] | None
    paths: _native.PathSet | None


class Options(TypedDict, total=False):
    statuses: Statuses
    include_empty_files: bool
    snapshot_ids: Sequence[int]
    paths: _native.PathSet
    partition: TablePartition


def selection_of(
    metadata: TableMetadata,
    manifests: _native.Manifests,
    row_filter: RowFilter | None = None,
    **options: Unpack[Options],
) -> Selection:
    used = manifests.spec_ids
    row_filter = row_filter or everything()
    return Selection(
        (options.get("partition") or table_partition(metadata)).native,
        {
            it.spec_id: project(row_filter, it)
            for it in metadata.partition_specs
            if it.spec_id in used
        },
        options.get("statuses", "live"),
        options.get("include_empty_files", True),
        options.get("snapshot_ids"),
        options.get("paths"),
    )


def select(
    metadata: TableMetadata,
    manifests: _native.Manifests,
    row_filter: RowFilter | None = None,
    **options: Unpack[Options],
) -> _native.Scan:
    return _native.Scan(manifests, selection_of(metadata, manifests, row_filter, **options))


def schemas_of(metadata: TableMetadata, snapshot_id: int | None) -> list[Schema]:
    """Names bind to the schema that the result shows, or else to the current one."""
    snapshot = None if snapshot_id is None else metadata.snapshot_by_id(snapshot_id)
    shown = [it for it in metadata.schemas if snapshot and it.schema_id == snapshot.schema_id]
    return [*shown, metadata.schema()]


def snapshot_range(scan: IncrementalAppendScan) -> tuple[int | None, int]:
    """The snapshot before the scan's first, and its last."""
    before, last = scan._validate_and_resolve_snapshots()
    return before, last


def forget_bound_filter(arrow_scan: ArrowScan) -> None:
    """Then PyIceberg's own code fails on it, and cannot read by a wrong filter."""
    del arrow_scan._bound_row_filter
