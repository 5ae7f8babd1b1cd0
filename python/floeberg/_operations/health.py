"""The figures that tell which maintenance would help."""

import statistics
from collections.abc import Iterator
from datetime import datetime, timezone
from typing import Any

import pyarrow as pa
from pyiceberg.table import Table

from floeberg import _native
from floeberg._bridge import inspect_schemas, properties
from floeberg._bridge.metadata import table_partition
from floeberg._bridge.scans import select
from floeberg._bridge.writer_settings import table_order
from floeberg._commit import catalog
from floeberg._commit.change import View
from floeberg._operations import expire
from floeberg._operations.groups import count_files_to_compact
from floeberg._operations.guards import collects_garbage
from floeberg._operations.neighbours import METADATA_ENDINGS
from floeberg._operations.rewrite_manifests import count_regroupable
from floeberg._results import Advice, Health, PartitionSize, size_text
from floeberg._storage.listing import list_folder
from floeberg._storage.manifests import manifests_of
from floeberg._storage.store import Store, one_job

_PARTITIONS_SHOWN = 5
_MANY_DELETES = 10
_BYTES = "total_data_file_size_in_bytes"


@one_job()
def examine(table: Table) -> Health:
    table = catalog.latest(table)
    metadata = table.metadata
    view = View(metadata, metadata, Store(table.io))
    manifests = manifests_of(view.store, [metadata.current_snapshot()])
    lengths = list(manifests.lengths().values())
    partition = table_partition(metadata, manifests.spec_ids)
    scan = select(metadata, manifests, partition=partition)
    order = table_order(metadata)
    small_bytes = properties.FILE_BYTES.of(metadata) // 4
    order_id = order.order_id if order.fields else None
    counts = _native.count_files(scan, small_bytes, order_id)
    old_metadata = _old_metadata_sizes(table)
    partitions = pa.table(
        _native.partitions_table(scan, inspect_schemas.partitions(partition.fields), {})
    )
    expiry = (
        expire.preview(expire.plan_expiry(table, None, None)) if collects_garbage(table) else None
    )
    oldest = min((it.timestamp_ms for it in metadata.snapshots), default=None)
    figures: dict[str, Any] = {
        "snapshots": len(metadata.snapshots),
        "oldest_snapshot": oldest and datetime.fromtimestamp(oldest // 1000, timezone.utc),
        "manifests": len(lengths),
        "manifest_bytes": sum(lengths),
        "median_manifest_bytes": statistics.median_low(lengths or [0]),
        "largest_manifest_bytes": max(lengths, default=0),
        "manifests_to_rewrite": count_regroupable(view, manifests),
        "deletes_per_data_file": counts.pop("deletes_applied") / max(counts["data_files"], 1),
        **counts,
        "files_to_compact": count_files_to_compact(metadata, scan),
        "old_metadata_files": None if old_metadata is None else len(old_metadata),
        "old_metadata_bytes": None if old_metadata is None else sum(old_metadata),
        "partitions": len(partitions),
        "largest_partitions": tuple(_largest(partitions)) if partition.fields else (),
        "expirable_snapshots": expiry.snapshots_expired if expiry else 0,
        "expirable_files": len(pa.table(expiry.files)) if expiry else 0,
        "expirable_bytes": expiry.bytes_freed if expiry else 0,
    }
    return Health(**figures, advice=tuple(_advice(Health(**figures, advice=()), table)))


def _largest(partitions: pa.Table) -> Iterator[PartitionSize]:
    ranked = partitions.sort_by([(_BYTES, "descending")])
    for row in ranked.select(["partition", "file_count", _BYTES])[:_PARTITIONS_SHOWN].to_pylist():
        name = "/".join(f"{key}={value}" for key, value in row["partition"].items())
        median = ranked[_BYTES][len(ranked) // 2].as_py()
        yield PartitionSize(name, row["file_count"], row[_BYTES], row[_BYTES] / max(median, 1))


def _old_metadata_sizes(table: Table) -> list[int] | None:
    """None if the folder cannot be listed."""
    location, _, current = table.metadata_location.rpartition("/")
    try:
        folder = list_folder(table.io, location)
    except (OSError, ValueError):
        return None
    names = enumerate(folder.relative_paths)
    old = (at for at, name in names if name.endswith(METADATA_ENDINGS) and name != current)
    return [folder.describe(at).size for at in old]


def _advice(health: Health, table: Table) -> Iterator[Advice]:
    """First what `maintain` does, in its order."""
    if health.files_to_compact:
        yield Advice(
            "compact", f"write {health.files_to_compact:,} data files again at the target size"
        )
    if health.dangling_delete_files:
        yield Advice(
            "compact", f"drop {health.dangling_delete_files:,} delete files that apply to nothing"
        )
    if health.manifests_to_rewrite:
        yield Advice("rewrite-manifests", f"regroup {health.manifests_to_rewrite:,} manifests")
    if health.expirable_snapshots or health.expirable_files:
        freed = size_text(health.expirable_bytes)
        yield Advice("expire", f"remove {health.expirable_snapshots:,} snapshots and free {freed}")
    metadata = table.metadata
    is_swept = collects_garbage(table) and table.metadata_location.startswith(metadata.location)
    old_files = health.old_metadata_files or 0
    kept = properties.METADATA_FILES_KEPT.of(metadata)
    if is_swept and (unlisted := old_files - len(metadata.metadata_log)) > 0:
        yield Advice(
            "orphans", f"delete {unlisted:,} old metadata files, once they are three days old"
        )
    if old_files > kept and not properties.DELETES_OLD_METADATA.of(metadata):
        size = size_text(health.old_metadata_bytes or 0)
        name = properties.DELETES_OLD_METADATA.name
        yield Advice(None, f"set {name}: {old_files:,} old metadata files take {size}")
    everything = "run `floeberg compact --rewrite-all`"
    if health.unsorted_files > health.files_to_compact:
        yield Advice(
            None, f"{everything}: {health.unsorted_files:,} files do not follow the sort order"
        )
    if (
        health.most_deletes_on_a_file > _MANY_DELETES
        and health.files_with_deletes > health.files_to_compact
    ):
        yield Advice(
            None, f"{everything}: a file has {health.most_deletes_on_a_file:,} delete files"
        )
