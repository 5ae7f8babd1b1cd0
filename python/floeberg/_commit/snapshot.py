"""One attempt at a snapshot: its manifests, its list and its summary."""

from __future__ import annotations

import functools
import json
import logging
import os
import time
from collections import deque
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any

from pyiceberg.io import FileIO, OutputFile
from pyiceberg.partitioning import PartitionSpec
from pyiceberg.table import TableProperties
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.refs import SnapshotRefType
from pyiceberg.table.snapshots import Operation, Snapshot, Summary, update_snapshot_summaries
from pyiceberg.table.update import (
    AddSnapshotUpdate,
    AssertRefSnapshotId,
    SetSnapshotRefUpdate,
    UpdatesAndRequirements,
)
from pyiceberg.transforms import UnknownTransform
from pyiceberg.typedef import Record

from floeberg import _native
from floeberg._bridge import types
from floeberg._bridge.metadata import manifests_of, newest_schema_with, partition_type
from floeberg._commit.version3 import next_row_id
from floeberg._storage import store as file_io

_log = logging.getLogger("floeberg")

# The most that waits to be written.
_BYTES_IN_FLIGHT = 32 << 20


class Uploads:
    """Writes files. To an object store, it writes several at once."""

    def __init__(self, io: FileIO, new_manifest: Callable[[], OutputFile]) -> None:
        self._new_manifest, self._is_stock = new_manifest, file_io.reads_local_files(io)
        self._pool: ThreadPoolExecutor | None = None
        self._started: deque[tuple[Future[None], int]] = deque()

    def __call__(self, data: bytes) -> str:
        return self.write(self._new_manifest(), data)

    def write(self, file: OutputFile, data: bytes) -> str:
        if self._is_stock and _native.local_path(file.location):
            file_io.write(file, data)
            return file.location
        while self._started and sum(size for _, size in self._started) > _BYTES_IN_FLIGHT:
            self._started.popleft()[0].result()
        self._pool = self._pool or file_io.new_pool(file_io.concurrent_requests())
        self._started.append((self._pool.submit(file_io.write, file, data), len(data)))
        return file.location

    def __enter__(self) -> None:
        pass

    def __exit__(self, error_type: object, *_: object) -> None:
        """Nothing is still being written afterwards, so a clean-up finds every file."""
        futures = [future for future, _ in self._started]
        wait(futures)
        self._started.clear()
        if self._pool:
            self._pool.shutdown()
            self._pool = None
        for future in futures if error_type is None else ():
            future.result()


class Staging:
    def __init__(
        self,
        metadata: TableMetadata,
        io: FileIO,
        snapshot_id: int,
        parent_id: int | None,
        new_manifest: Callable[[], OutputFile],
    ) -> None:
        self._started = time.perf_counter()
        self.metadata, self.uploads = metadata, Uploads(io, new_manifest)
        self.parent = None if parent_id is None else metadata.snapshot_by_id(parent_id)
        if parent_id is not None and self.parent is None:
            raise ValueError(f"Snapshot could not be found: {parent_id}")
        self.manifests = manifests_of(io, [self.parent])
        codec = metadata.properties.get(TableProperties.WRITE_AVRO_COMPRESSION, "gzip")
        framer = types.Framer(codec.lower(), os.urandom(16))
        settings = types.CommitSettings(
            metadata.format_version, framer, snapshot_id, target_bytes(metadata)
        )
        as_json = functools.cache(lambda id: metadata.schema_by_id(id).model_dump_json())  # type: ignore[union-attr]
        specs = {it.spec_id: _header(metadata, it, as_json) for it in metadata.partition_specs}
        self.native = _native.Commit(self.manifests, settings, specs, self.uploads)
        # The parent's, less those without a live file.
        self.live_manifests = self.native.manifest_count

    def summary(self, operation: Operation, properties: Mapping[str, str]) -> Summary:
        counts = {key: str(count) for key, count in self.native.counts}
        if changed := self.native.changed_partitions:
            counts["changed-partition-count"] = str(changed)
        if (
            0
            < changed
            <= int(self.metadata.properties.get(TableProperties.WRITE_PARTITION_SUMMARY_LIMIT, 0))
        ):
            counts["partition-summaries-included"] = "true"
            counts |= dict(map(self._partition_summary, self.native.counts_by_partition()))
        # PyIceberg adds up the totals, but not for a replace.
        own = Summary(Operation.APPEND, **counts, **properties)
        totals = update_snapshot_summaries(own, self.parent.summary if self.parent else None)
        return Summary(operation, **totals.additional_properties)

    def _partition_summary(self, partition: types.PartitionCounts) -> tuple[str, str]:
        spec = self.metadata.specs()[partition["spec_id"]]
        path = spec.partition_to_path(
            Record(*partition["values"]), _schema_for(self.metadata, spec)
        )
        return f"partitions.{path}", ",".join(
            f"{key}={count}" for key, count in partition["counts"]
        )

    def snapshot(
        self, snapshot_id: int, file: OutputFile, summary: Summary, metadata: TableMetadata
    ) -> Snapshot:
        """Writes the list. `metadata` is the latest, for the sequence number and row ids."""
        sequence_number = metadata.next_sequence_number()
        parent_id = self.parent.snapshot_id if self.parent else None
        has_row_ids = metadata.format_version >= 3
        first_row_id = next_row_id(metadata) if has_row_ids else None
        written = self.native.finish(types.ListHeader(parent_id, sequence_number, first_row_id))
        lineage = {"first-row-id": first_row_id, "added-rows": written["added_rows"]}
        fields: dict[str, Any] = {
            "snapshot-id": snapshot_id,
            "parent-snapshot-id": parent_id,
            "sequence-number": sequence_number,
            "manifest-list": self.uploads.write(file, written["data"]),
            "summary": summary,
            "schema-id": metadata.current_schema_id,
        }
        _log.debug(
            "commit of snapshot %d: %s, %s; written in %.1f ms",
            *(snapshot_id, summary.operation.value, dict(self.native.counts)),
            1e3 * (time.perf_counter() - self._started),
        )
        return Snapshot.model_validate(fields | lineage if has_row_ids else fields)


def updates_for(
    snapshot: Snapshot, branch: str | None, metadata: TableMetadata
) -> UpdatesAndRequirements:
    if branch is None:
        return (AddSnapshotUpdate(snapshot=snapshot),), ()
    # PyIceberg would forget the branch's retention rules.
    ref = metadata.refs.get(branch)
    rules = ref.model_dump(exclude={"snapshot_id", "snapshot_ref_type"}) if ref else {}
    head = {"snapshot-id": snapshot.snapshot_id, "ref-name": branch, "type": SnapshotRefType.BRANCH}
    move = SetSnapshotRefUpdate.model_validate(head | rules)
    requirement = AssertRefSnapshotId.model_validate(
        {"snapshot-id": snapshot.parent_snapshot_id, "ref": branch}
    )
    return (AddSnapshotUpdate(snapshot=snapshot), move), (requirement,)


def target_bytes(metadata: TableMetadata) -> int:
    name, default = (
        TableProperties.MANIFEST_TARGET_SIZE_BYTES,
        TableProperties.MANIFEST_TARGET_SIZE_BYTES_DEFAULT,
    )
    return max(int(metadata.properties.get(name, default)), 1)


def _schema_for(metadata: TableMetadata, spec: PartitionSpec) -> Any:
    """The newest that has the spec's source columns. Java binds the header's spec to it."""
    schema = newest_schema_with(metadata, *(field.source_id for field in spec.fields))
    return metadata.schema() if schema is None else schema


def _header(
    metadata: TableMetadata, spec: PartitionSpec, as_json: Callable[[int], str]
) -> types.SpecHeader:
    fields = []
    for field in spec.fields:
        is_known = not isinstance(field.transform, UnknownTransform)
        kind = types.value_type(partition_type(metadata, field)) if is_known else types.OPAQUE
        fields.append(types.PartitionField(field.field_id, field.name, kind))
    schema_id = _schema_for(metadata, spec).schema_id
    spec_json = json.dumps(json.loads(spec.model_dump_json())["fields"], separators=(",", ":"))
    return types.SpecHeader(fields, spec_json, as_json(schema_id), schema_id)
