"""Applies updates to a table's metadata, and says what they require of it.

PyIceberg applies most of them. Those that touch the history are applied here: PyIceberg copies all
of it in each commit, lets numbers and times fall, and leaves gaps in the snapshot log.
"""

from __future__ import annotations

import copy
import itertools
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from pyiceberg.exceptions import CommitFailedException
from pyiceberg.table import update as stock
from pyiceberg.table.metadata import (
    TableMetadata,
    TableMetadataV1,
    TableMetadataV2,
    TableMetadataV3,
)
from pyiceberg.table.refs import SnapshotRef, SnapshotRefType
from pyiceberg.table.snapshots import MetadataLogEntry, Snapshot, SnapshotLogEntry
from pyiceberg.table.update import TableRequirement, TableUpdate

from floeberg._bridge import properties
from floeberg._commit import version3
from floeberg._commit.change import MAIN

_CLASSES: dict[int, Any] = {1: TableMetadataV1, 2: TableMetadataV2, 3: TableMetadataV3}
_NO_HISTORY: dict[str, Any] = {"snapshots": [], "snapshot_log": [], "metadata_log": []}
REF_UPDATES = (stock.SetSnapshotRefUpdate, stock.RemoveSnapshotRefUpdate)
_OWN_UPDATES = (
    *REF_UPDATES,
    stock.AddSnapshotUpdate,
    stock.RemoveSnapshotsUpdate,
    stock.UpgradeFormatVersionUpdate,
)


def updated(
    base: TableMetadata, updates: Sequence[TableUpdate], base_location: str | None = None
) -> TableMetadata:
    """The result shares its snapshots with `base`. With that one's location, it logs it."""
    history = _History(base)
    for update in updates:
        history.apply(update)
    others = [update for update in updates if not isinstance(update, _OWN_UPDATES)]
    rest = _updated_by_pyiceberg(base, others) if others else None
    if rest is None and not history.has_changed:
        return base
    fields = dict(rest or base) | history.fields()
    for name in ("statistics", "partition_statistics"):
        fields[name] = [it for it in fields[name] if it.snapshot_id not in history.removed]
    fields["metadata_log"] = list(base.metadata_log)
    if base_location:
        entry = {"metadata-file": base_location, "timestamp-ms": base.last_updated_ms}
        kept = max(properties.METADATA_FILES_KEPT.of(rest or base), 1)
        log = [*base.metadata_log, MetadataLogEntry.model_validate(entry)]
        fields["metadata_log"] = log[-kept:]
    metadata: TableMetadata = _CLASSES[history.version].model_construct(**fields)
    return metadata


def check_ids_are_free(base: TableMetadata, updates: Sequence[TableUpdate]) -> None:
    """No requirement notices a schema or spec that was added, and given up for the earlier one."""
    for schema in (it.schema_ for it in updates if isinstance(it, stock.AddSchemaUpdate)):
        if base.schema_by_id(schema.schema_id) not in (None, schema):
            raise CommitFailedException(f"another commit has taken schema id {schema.schema_id}")
    for spec in (it.spec for it in updates if isinstance(it, stock.AddPartitionSpecUpdate)):
        if base.specs().get(spec.spec_id) not in (None, spec):
            raise CommitFailedException(f"another commit has taken spec id {spec.spec_id}")


def need_latest_state(updates: Sequence[TableUpdate]) -> bool:
    """Whether a server would apply them to a later state, where they mean something else.

    It gives schemas and specs new ids, though the snapshots name the old ones. It drops a ref that
    has come to point at a snapshot which goes.
    """
    numbered = (stock.AddSchemaUpdate, stock.AddPartitionSpecUpdate)
    if added_snapshots(updates) and any(isinstance(it, numbered) for it in updates):
        return True
    return any(isinstance(it, stock.RemoveSnapshotsUpdate) for it in updates)


def own_copy(metadata: TableMetadata) -> TableMetadata:
    """As good as a deep copy: of the history, only the summaries can be changed in place."""
    history = {
        "snapshots": [_own_snapshot(snapshot) for snapshot in metadata.snapshots],
        "snapshot_log": list(metadata.snapshot_log),
        "metadata_log": list(metadata.metadata_log),
    }
    # These cache values in themselves, which another thread may do during a deep copy.
    caching = (*metadata.schemas, *metadata.partition_specs, getattr(metadata, "schema_", None))
    memo = {id(it): copy.deepcopy(copy.copy(it)) for it in caching}
    return copy.deepcopy(metadata.model_copy(update=_NO_HISTORY), memo).model_copy(update=history)


def _own_snapshot(snapshot: Snapshot) -> Snapshot:
    if (summary := snapshot.summary) is None:
        return snapshot
    own = type(summary)(summary.operation, **summary.additional_properties)
    return snapshot.model_copy(update={"summary": own})


def _updated_by_pyiceberg(
    base: TableMetadata, updates: Sequence[TableUpdate]
) -> TableMetadata | None:
    """Updates all but the history. It gives None if the updates change nothing."""
    # PyIceberg sets the time if anything has changed.
    bare = base.model_copy(update=_NO_HISTORY | {"last_updated_ms": -1})
    result = stock.update_table_metadata(bare, tuple(updates))
    return None if result.last_updated_ms == -1 else result


class _History:
    """The version, the snapshots and the refs, while updates change them."""

    def __init__(self, base: TableMetadata) -> None:
        self.has_changed = False
        self.version: int = base.format_version
        self.removed: set[int] = set()
        self._snapshots = {snapshot.snapshot_id: snapshot for snapshot in base.snapshots}
        self._added: set[int] = set()
        self._log = list(base.snapshot_log)
        self._refs = dict(base.refs)
        self._sequence_number = getattr(base, "last_sequence_number", 0)
        self._next_row_id = version3.next_row_id(base) if self.version >= 3 else 0
        logs = (base.snapshot_log[-1:], base.metadata_log[-1:])
        self._time = max([base.last_updated_ms, *(it.timestamp_ms for log in logs for it in log)])

    def apply(self, update: TableUpdate) -> None:
        if isinstance(update, stock.UpgradeFormatVersionUpdate):
            self._upgrade(update.format_version)
        elif isinstance(update, stock.AddSnapshotUpdate):
            self._add(update.snapshot)
        elif isinstance(update, stock.SetSnapshotRefUpdate):
            self._set_ref(update)
        elif isinstance(update, stock.RemoveSnapshotRefUpdate):
            self.has_changed |= self._refs.pop(update.ref_name, None) is not None
        elif isinstance(update, stock.RemoveSnapshotsUpdate):
            self._remove(set(update.snapshot_ids))

    def fields(self) -> dict[str, Any]:
        if not self._added:
            self._advance_to(int(time.time() * 1000))
        # Time travel must not find an older snapshot in the place of an expired one.
        after_gaps = itertools.takewhile(
            lambda it: it.snapshot_id not in self.removed, self._log[::-1]
        )
        main = self._refs.get(MAIN)
        return {
            "format_version": self.version,
            "snapshots": list(self._snapshots.values()),
            "snapshot_log": list(after_gaps)[::-1] if self.removed else self._log,
            "refs": self._refs,
            "current_snapshot_id": main.snapshot_id if main else None,
            "last_sequence_number": self._sequence_number,
            "next_row_id": self._next_row_id,
            "last_updated_ms": self._time,
        }

    def _advance_to(self, milliseconds: int) -> None:
        self._time = max(self._time, milliseconds)

    def _upgrade(self, version: int) -> None:
        if version not in _CLASSES:
            raise ValueError(f"Unsupported table format version: {version}")
        if version < self.version:
            raise ValueError(f"Cannot downgrade v{self.version} table to v{version}")
        version3.check_supported(version)
        self.has_changed |= version > self.version
        self.version = version

    def _add(self, snapshot: Snapshot) -> None:
        if snapshot.snapshot_id in self._snapshots:
            raise ValueError(f"Snapshot with id {snapshot.snapshot_id} already exists")
        # No requirement notices a commit to another branch, or an upgrade.
        if self.version > 1:
            if (number := snapshot.sequence_number or 0) <= self._sequence_number:
                raise CommitFailedException(f"another commit has taken sequence number {number}")
            self._sequence_number = number
        if self.version > 2:
            if snapshot.first_row_id is None or snapshot.first_row_id < self._next_row_id:
                raise CommitFailedException("the snapshot lacks row ids, or they have been taken")
            self._next_row_id = snapshot.first_row_id + (snapshot.added_rows or 0)
        self._snapshots[snapshot.snapshot_id] = snapshot
        self._added.add(snapshot.snapshot_id)
        self._advance_to(snapshot.timestamp_ms)
        self.has_changed = True

    def _set_ref(self, update: stock.SetSnapshotRefUpdate) -> None:
        ref = SnapshotRef.model_validate(update.model_dump(exclude={"action", "ref_name"}))
        if ref == self._refs.get(update.ref_name):
            return
        if ref.snapshot_id not in self._snapshots:
            raise ValueError(f"Cannot set {update.ref_name} to unknown snapshot {ref.snapshot_id}")
        self._refs[update.ref_name] = ref
        self.has_changed = True
        if update.ref_name == MAIN:
            if ref.snapshot_id not in self._added:
                self._advance_to(int(time.time() * 1000))
            entry = {"snapshot-id": ref.snapshot_id, "timestamp-ms": self._time}
            self._log.append(SnapshotLogEntry.model_validate(entry))

    def _remove(self, snapshot_ids: set[int]) -> None:
        for snapshot_id in snapshot_ids:
            if self._snapshots.pop(snapshot_id, None) is None:
                raise ValueError(f"Snapshot with snapshot id {snapshot_id} does not exist")
        self._refs = {
            name: it for name, it in self._refs.items() if it.snapshot_id not in snapshot_ids
        }
        self.removed |= snapshot_ids
        self.has_changed = True


def adding(snapshot: Snapshot, branch: str | None, metadata: TableMetadata) -> list[TableUpdate]:
    """The updates that make a snapshot a branch's head. The branch keeps its retention rules."""
    addition = stock.AddSnapshotUpdate(snapshot=snapshot)
    if branch is None:
        return [addition]
    ref = metadata.refs.get(branch)
    rules = ref.model_dump(exclude={"snapshot_id", "snapshot_ref_type"}) if ref else {}
    head = {"snapshot-id": snapshot.snapshot_id, "ref-name": branch, "type": SnapshotRefType.BRANCH}
    return [addition, stock.SetSnapshotRefUpdate.model_validate(head | rules)]


def added_snapshots(updates: Iterable[TableUpdate]) -> list[Snapshot]:
    return [it.snapshot for it in updates if isinstance(it, stock.AddSnapshotUpdate)]


def ref_unchanged(name: str, metadata: TableMetadata) -> TableRequirement:
    ref = metadata.refs.get(name)
    head = {"ref": name, "snapshot-id": ref.snapshot_id if ref else None}
    return stock.AssertRefSnapshotId.model_validate(head)


def holds(requirement: TableRequirement, metadata: TableMetadata) -> bool:
    try:
        requirement.validate(metadata)
    except CommitFailedException:
        return False
    return True


def requirements_of(
    updates: Iterable[TableUpdate], base: TableMetadata
) -> Iterator[TableRequirement]:
    """Java's requirements: what the updates replace must still be as it is in `base`."""
    for update in updates:
        if isinstance(update, REF_UPDATES):
            # PyIceberg's check refuses any other ref of an empty table, so main stands for all.
            yield ref_unchanged(update.ref_name if base.snapshots else MAIN, base)
        for kind, requirement, key, field in _GUARDED_FIELDS:
            if isinstance(update, kind):
                yield requirement.model_validate({key: getattr(base, field)})


# An update, its requirement with that one's key, and the field of the metadata that it compares.
_GUARDED_FIELDS: list[tuple[type, Any, str, str]] = [
    (
        stock.AddSchemaUpdate,
        stock.AssertLastAssignedFieldId,
        "last-assigned-field-id",
        "last_column_id",
    ),
    (
        stock.SetCurrentSchemaUpdate,
        stock.AssertCurrentSchemaId,
        "current-schema-id",
        "current_schema_id",
    ),
    (
        stock.AddPartitionSpecUpdate,
        stock.AssertLastAssignedPartitionId,
        "last-assigned-partition-id",
        "last_partition_id",
    ),
    (stock.SetDefaultSpecUpdate, stock.AssertDefaultSpecId, "default-spec-id", "default_spec_id"),
    (
        stock.SetDefaultSortOrderUpdate,
        stock.AssertDefaultSortOrderId,
        "default-sort-order-id",
        "default_sort_order_id",
    ),
]
