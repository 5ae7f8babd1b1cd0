"""Updating, parsing and writing a table's metadata."""

import functools
from collections.abc import Iterator
from contextvars import ContextVar
from types import SimpleNamespace
from typing import Any

from pyiceberg.exceptions import CommitFailedException
from pyiceberg.io import OutputFile
from pyiceberg.table import Table, Transaction
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.snapshots import Snapshot
from pyiceberg.table.update import (
    AddSnapshotUpdate,
    RemoveSnapshotsUpdate,
    TableUpdate,
    UpgradeFormatVersionUpdate,
)

from floeberg._bridge.hooks import Original
from floeberg._commit import metadata_file as history
from floeberg._commit import version3

_SNAPSHOTS_PER_REMOVAL = 200
_VERSION_3 = {"format-version": 3}

# Of the table that is being committed to. No other shares its snapshots.
_committing: ContextVar[TableMetadata | None] = ContextVar("committing", default=None)


def update_in_transaction(
    original: Original,
    base_metadata: TableMetadata,
    updates: tuple[TableUpdate, ...],
    enforce_validation: bool = False,
    metadata_location: str | None = None,
) -> Any:
    base_metadata = version3.with_next_row_id(base_metadata)
    if not enforce_validation:
        base_metadata = history.sharing(base_metadata)
    steps = tuple(step for update in updates for step in _in_steps(update, base_metadata))
    return original(base_metadata, steps, enforce_validation, metadata_location)


def update_in_catalog(
    original: Original,
    base_metadata: TableMetadata,
    updates: tuple[TableUpdate, ...],
    enforce_validation: bool = False,
    metadata_location: str | None = None,
) -> Any:
    removes = any(isinstance(update, RemoveSnapshotsUpdate) for update in updates)
    version3.check_keeps_metadata(base_metadata, encodes_snapshots=removes)
    added = (update.snapshot for update in updates if isinstance(update, AddSnapshotUpdate))
    if (first := next(added, None)) and _is_overtaken(first, base_metadata):
        raise CommitFailedException(
            "another commit has taken the snapshot's sequence number or row ids"
        )
    return update_in_transaction(
        original, base_metadata, updates, enforce_validation, metadata_location
    )


def _is_overtaken(snapshot: Snapshot, metadata: TableMetadata) -> bool:
    """By a commit to another branch, which no requirement notices. PyIceberg would not retry."""
    if metadata.format_version == 1:
        return False
    is_late = (snapshot.sequence_number or 0) <= metadata.last_sequence_number
    if metadata.format_version == 2:
        return is_late and snapshot.parent_snapshot_id is not None
    return (
        is_late
        or snapshot.first_row_id is None
        or snapshot.first_row_id < (metadata.next_row_id or 0)
    )


def _in_steps(update: TableUpdate, metadata: TableMetadata) -> Iterator[TableUpdate]:
    if isinstance(update, UpgradeFormatVersionUpdate) and update.format_version == 3:
        version3.check_supported(3)
        yield version3.Upgrade.model_validate(_VERSION_3)
        return
    # PyIceberg takes a time that grows with the square of the snapshots that one update removes.
    if (
        not isinstance(update, RemoveSnapshotsUpdate)
        or len(update.snapshot_ids) <= _SNAPSHOTS_PER_REMOVAL
    ):
        yield update
        return
    places = {snapshot.snapshot_id: at for at, snapshot in enumerate(metadata.snapshots)}
    ids = sorted(set(update.snapshot_ids), key=lambda it: places.get(it, len(places)))
    for start in range(0, len(ids), _SNAPSHOTS_PER_REMOVAL):
        yield update.model_copy(
            update={"snapshot_ids": set(ids[start : start + _SNAPSHOTS_PER_REMOVAL])}
        )


def open_transaction(
    original: Original, transaction: Transaction, table: Table, autocommit: bool = False
) -> None:
    version3.check_keeps_metadata(table.metadata)
    original(transaction, table, autocommit)


def upgrade_table_version(original: Original, transaction: Transaction, format_version: int) -> Any:
    if format_version != 3:
        return original(transaction, format_version)
    version3.check_supported(3)
    if transaction.table_metadata.format_version == 3:
        return transaction
    return transaction._apply((UpgradeFormatVersionUpdate.model_validate(_VERSION_3),))


def commit_table(original: Original, table: Table, updates: Any, requirements: Any) -> Any:
    token = _committing.set(table.metadata)
    try:
        return original(table, updates, requirements)
    finally:
        _committing.reset(token)


def parse_metadata(original: Original, data: Any) -> Any:
    return (
        history.parse(data, original, _committing.get())
        if isinstance(data, str)
        else original(data)
    )


def write_metadata(
    original: Original, metadata: TableMetadata, output_file: OutputFile, overwrite: bool = False
) -> Any:
    metadata = version3.with_next_row_id(metadata)
    stand_in = SimpleNamespace(model_dump_json=functools.partial(history.dump, metadata))
    return original(stand_in, output_file, overwrite)
