"""The figures that tell which maintenance would help."""

import statistics
from collections.abc import Iterator
from datetime import datetime, timezone
from typing import Any

import pyarrow as pa
from pyiceberg.table import Table, TableProperties

from floeberg import _native
from floeberg._bridge import inspect_schemas
from floeberg._bridge.metadata import table_partition
from floeberg._bridge.scans import select
from floeberg._commit import catalog
from floeberg._commit.change import View
from floeberg._operations import expire
from floeberg._operations.guards import collects_garbage
from floeberg._operations.rewrite_manifests import count_regroupable
from floeberg._results import Health, PartitionSize, size_text
from floeberg._storage.manifests import manifests_of
from floeberg._storage.store import Store

_PARTITIONS_SHOWN = 5
_BYTES = "total_data_file_size_in_bytes"


def examine(table: Table) -> Health:
    table = catalog.latest(table)
    metadata = table.metadata
    view = View(metadata, metadata, Store(table.io))
    manifests = manifests_of(view.store, [metadata.current_snapshot()])
    lengths = list(manifests.lengths().values())
    partition = table_partition(metadata, manifests.spec_ids)
    scan = select(metadata, manifests, partition=partition)
    name, default = (
        TableProperties.WRITE_TARGET_FILE_SIZE_BYTES,
        TableProperties.WRITE_TARGET_FILE_SIZE_BYTES_DEFAULT,
    )
    counts = _native.count_files(scan, int(metadata.properties.get(name, default)) // 4)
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
        "partitions": len(partitions),
        "largest_partitions": tuple(_largest(partitions)) if partition.fields else (),
        "expirable_snapshots": expiry.snapshots_expired if expiry else 0,
        "expirable_files": len(pa.table(expiry.files)) if expiry else 0,
        "expirable_bytes": expiry.bytes_freed if expiry else 0,
    }
    return Health(**figures, advice=tuple(_advice(Health(**figures, advice=()))))


def _largest(partitions: pa.Table) -> Iterator[PartitionSize]:
    ranked = partitions.sort_by([(_BYTES, "descending")])
    for row in ranked.select(["partition", "file_count", _BYTES])[:_PARTITIONS_SHOWN].to_pylist():
        name = "/".join(f"{key}={value}" for key, value in row["partition"].items())
        median = ranked[_BYTES][len(ranked) // 2].as_py()
        yield PartitionSize(name, row["file_count"], row[_BYTES], row[_BYTES] / max(median, 1))


def _advice(health: Health) -> Iterator[str]:
    if health.manifests_to_rewrite:
        yield (
            f"`floeberg rewrite-manifests` would regroup {health.manifests_to_rewrite:,} manifests"
        )
    if health.expirable_snapshots or health.expirable_files:
        freed = size_text(health.expirable_bytes)
        yield (
            f"`floeberg expire` would remove {health.expirable_snapshots:,} snapshots "
            f"and free {freed}"
        )
    # Each partition has to have one file, however small.
    if health.small_files > 2 * health.partitions + 10:
        yield (
            "compacting data, as Spark's rewrite_data_files does, "
            f"would join {health.small_files:,} small files"
        )
    if health.most_deletes_on_a_file > 10 or health.files_with_deletes > health.data_files / 3:
        yield f"compacting data would apply the deletes on {health.files_with_deletes:,} files"
