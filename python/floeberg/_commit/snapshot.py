"""Applies a change to its branch's head: writes the manifests and the list of a snapshot."""

from __future__ import annotations

import functools
import itertools
import json
import logging
import os
import time
import uuid
from collections.abc import Callable
from typing import Any

from pyiceberg.exceptions import ValidationException
from pyiceberg.partitioning import PartitionSpec
from pyiceberg.table.locations import load_location_provider
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.snapshots import Operation, Snapshot, Summary, update_snapshot_summaries
from pyiceberg.typedef import Record

from floeberg import _native
from floeberg._bridge import properties, types
from floeberg._bridge.metadata import (
    file_count,
    partition_fields,
    schema_for,
    summary_count,
    table_partition,
)
from floeberg._commit.change import Change, View
from floeberg._commit.version3 import next_row_id
from floeberg._storage.manifests import manifests_of

_log = logging.getLogger("floeberg")
# Table properties and Avro name some of them differently.
_CODECS = ("gzip", "deflate", "zstd", "zstandard", "snappy", "bzip2", "uncompressed", "null")


def write_snapshot(change: Change, view: View) -> Snapshot:
    started = time.perf_counter()
    metadata = view.metadata
    parent = view.head(change.target.branch)
    manifests = manifests_of(view.store, [parent])
    if parent:
        _check_list_is_whole(view, parent, manifests)
    names = FileNames(view)
    commit = new_commit(
        metadata, manifests, change.snapshot_id, names.save_manifest, change.data_sequence_number
    )
    if change.removed.paths or change.removed.marked or change.removed.sweeps_deletes:
        specs = table_partition(metadata).native
        missing = commit.drop_files(change.removed, change.added, specs).sorted()
        if missing:
            raise ValidationException(
                f"Missing required files to delete: {', '.join(missing[:10])}"
            )
    if change.regrouped and not commit.replace(change.regrouped):
        raise ValidationException("A manifest that was regrouped has changed meanwhile")
    commit.add(change.added)
    if change.merges_manifests:
        commit.merge(properties.MIN_COUNT_TO_MERGE.of(metadata))
    summary = _summary(change, commit, metadata, parent)

    parent_id = parent.snapshot_id if parent else None
    first_row_id = next_row_id(metadata) if metadata.format_version >= 3 else None
    header = types.ListHeader(parent_id, metadata.next_sequence_number(), first_row_id)
    written = commit.finish(header)
    fields: dict[str, Any] = {
        "snapshot-id": change.snapshot_id,
        "parent-snapshot-id": parent_id,
        "sequence-number": header.sequence_number,
        # Whatever the clock says, snapshots are in the order of their times.
        "timestamp-ms": max(int(time.time() * 1000), _last_time(metadata, parent)),
        "manifest-list": names.save_list(change.snapshot_id, written["data"]),
        "summary": summary,
        "schema-id": metadata.current_schema_id,
    }
    if first_row_id is not None:
        fields |= {"first-row-id": first_row_id, "added-rows": written["added_rows"]}
    _log.debug(
        "commit of snapshot %d: %s, %s; written in %.1f ms",
        change.snapshot_id,
        change.operation.value,
        dict(commit.counts),
        1e3 * (time.perf_counter() - started),
    )
    return Snapshot.model_validate(fields)


def _last_time(metadata: TableMetadata, parent: Snapshot | None) -> int:
    return max(metadata.last_updated_ms, parent.timestamp_ms + 1 if parent else 0)


class FileNames:
    """Saves metadata files under names that no other attempt has."""

    def __init__(self, view: View) -> None:
        self._provider = load_location_provider(view.metadata.location, view.metadata.properties)
        self._store = view.store
        self._uuid = uuid.uuid4()
        self._numbers = itertools.count()

    def save_manifest(self, data: bytes) -> str:
        return self._save(f"{self._uuid}-m{next(self._numbers)}.avro", data)

    def save_list(self, snapshot_id: int, data: bytes) -> str:
        return self._save(f"snap-{snapshot_id}-0-{self._uuid}.avro", data)

    def _save(self, name: str, data: bytes) -> str:
        location = self._provider.new_metadata_location(name)
        self._store.put(location, data)
        return location


def new_commit(
    metadata: TableMetadata,
    manifests: _native.Manifests,
    snapshot_id: int,
    save_manifest: Callable[[bytes], str],
    data_sequence_number: int | None = None,
) -> _native.Commit:
    framer = types.Framer(properties.MANIFEST_CODEC.among(metadata, _CODECS), os.urandom(16))
    target_bytes = max(properties.MANIFEST_BYTES.of(metadata), 1)
    settings = types.CommitSettings(
        metadata.format_version, framer, snapshot_id, target_bytes, data_sequence_number
    )
    schemas = {schema.schema_id: schema for schema in metadata.schemas}
    schema_json = functools.cache(lambda schema_id: schemas[schema_id].model_dump_json())

    def header(spec: PartitionSpec) -> types.SpecHeader:
        schema_id = schema_for(metadata, spec).schema_id
        spec_json = json.dumps(json.loads(spec.model_dump_json())["fields"], separators=(",", ":"))
        fields = partition_fields(metadata, spec)
        return types.SpecHeader(fields, spec_json, schema_json(schema_id), schema_id)

    headers = {spec.spec_id: header(spec) for spec in metadata.partition_specs}
    return _native.Commit(manifests, settings, headers, save_manifest)


def _check_list_is_whole(view: View, snapshot: Snapshot, manifests: _native.Manifests) -> None:
    """A list that is cut between two blocks is valid Avro, and a commit would make the loss final.

    A total that is too high proves little, since writers let totals drift. So the list must also
    have fewer files than the snapshot's parent and its own changes add up to.
    """
    listed = manifests.live_files.get(snapshot.manifest_list)
    if listed is None or listed >= file_count(snapshot):
        return
    parent = view.metadata.snapshot_by_id(snapshot.parent_snapshot_id or -1)
    if parent is None and snapshot.parent_snapshot_id is not None:
        return
    added = summary_count(snapshot, "added-data-files", "added-delete-files")
    removed = summary_count(snapshot, "deleted-data-files", "removed-delete-files")
    growth = added - max(removed, manifests.count_deleted_by(snapshot.snapshot_id))
    lists = [it.manifest_list for it in (snapshot, parent) if it]
    before = _native.Manifests(view.store, lists[1:]).live_files
    if listed >= sum(count or 0 for count in before.values()) + growth:
        return
    # Some writers' counts in the list are too low, so the entries have the last word.
    counts = _native.count_live_files(view.store, lists)
    found = counts.pop(snapshot.manifest_list, 0)
    if found < (expected := min(sum(counts.values()) + growth, file_count(snapshot))):
        raise _native.CorruptManifestError(
            f"{snapshot.manifest_list!r}: it is truncated: it leads to {found} files, "
            f"but snapshot {snapshot.snapshot_id} has {expected}"
        )


def _summary(
    change: Change, commit: _native.Commit, metadata: TableMetadata, parent: Snapshot | None
) -> Summary:
    counts = {key: str(count) for key, count in commit.counts}
    if partitions := commit.changed_partitions:
        counts["changed-partition-count"] = str(partitions)
    if 0 < partitions <= properties.PARTITION_SUMMARY_LIMIT.of(metadata):
        counts["partition-summaries-included"] = "true"
        counts |= dict(_partition_summary(metadata, it) for it in commit.counts_by_partition())
    if regrouped := change.regrouped:
        counts |= {
            "manifests-created": str(regrouped.created),
            "manifests-kept": str(commit.manifest_count - regrouped.created),
            "manifests-replaced": str(regrouped.replaced),
            "entries-processed": str(regrouped.entries),
        }
    # PyIceberg adds up the totals, but not for a replace.
    own = Summary(Operation.APPEND, **counts, **change.target.snapshot_properties)
    totals = update_snapshot_summaries(own, parent.summary if parent else None)
    return Summary(change.operation, **totals.additional_properties)


def _partition_summary(
    metadata: TableMetadata, partition: types.PartitionCounts
) -> tuple[str, str]:
    spec = metadata.specs()[partition["spec_id"]]
    path = spec.partition_to_path(Record(*partition["values"]), schema_for(metadata, spec))
    return f"partitions.{path}", ",".join(f"{key}={count}" for key, count in partition["counts"])
