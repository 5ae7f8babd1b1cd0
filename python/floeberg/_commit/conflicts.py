"""PyIceberg's conflict checks, on floeberg's evaluator and with no Python work for each file."""

from typing import Any

from pyiceberg.exceptions import ValidationException
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.snapshots import Operation, Snapshot

from floeberg import _native
from floeberg._bridge.filters import RowFilter
from floeberg._bridge.metadata import ancestors, manifests_of
from floeberg._bridge.scans import select
from floeberg._bridge.types import Statuses

_ADDING_DATA = (Operation.APPEND, Operation.OVERWRITE)
_REMOVING_DATA = (Operation.OVERWRITE, Operation.REPLACE, Operation.DELETE)
# A replace only writes deletes again that applied before.
_ADDING_DELETES = (Operation.APPEND, Operation.OVERWRITE, Operation.DELETE)


def check_conflicts(producer: Any, row_filter: RowFilter | None, dropped: _native.PathSet) -> None:
    """Raises if a commit that landed since the producer began has touched its rows or files."""
    window, table = producer._commit_window, producer._transaction._table
    if window is None or window.is_empty():
        return
    metadata = table.metadata
    landed = _between(metadata, window.base, window.head)
    manifests = manifests_of(table.io, landed)

    def changes(
        operations: tuple[Operation, ...],
        statuses: Statuses,
        rows: RowFilter | None,
        **options: Any,
    ) -> _native.Scan:
        ids = [it.snapshot_id for it in landed if it.summary and it.summary.operation in operations]
        return select(metadata, manifests, rows, statuses=statuses, snapshot_ids=ids, **options)

    def refuse(paths: list[str], conflict: str) -> None:
        if paths:
            raise ValidationException(f"{conflict}: {sorted(paths)[:10]}")

    if metadata.isolation_level(producer._isolation_operation) == "serializable":
        added = changes(_ADDING_DATA, "live", row_filter).paths("data")
        refuse(added, "Added data files were found matching the filter")
    if row_filter is not None:
        deletes = changes(_ADDING_DELETES, "added", row_filter).paths("deletes")
        refuse(deletes, "Found new conflicting delete files that can apply to records matching")
        removed = changes(_REMOVING_DATA, "deleted", row_filter).paths("data")
        refuse(removed, "Deleted data files were found matching the filter")
    if len(dropped):
        removed = changes(_REMOVING_DATA, "deleted", None, paths=dropped).paths("data")
        refuse(removed, "Data files were concurrently deleted")
        # Whatever rows it is for: the file that replaces this one would bring them back.
        own = select(metadata, manifests_of(table.io, [window.head]), paths=dropped)
        if hit := own.first_hit_by(changes(_ADDING_DELETES, "added", None)):
            refuse([hit], "Cannot commit, found new delete for replace data file")


def _between(metadata: TableMetadata, base: Snapshot | None, head: Snapshot) -> list[Snapshot]:
    landed: list[Snapshot] = []
    for snapshot in ancestors(metadata, head.snapshot_id):
        if base and snapshot.snapshot_id == base.snapshot_id:
            return landed
        if snapshot.summary is None:
            raise ValidationException(f"No summary found for snapshot {snapshot.snapshot_id}")
        landed.append(snapshot)
    if base:
        raise ValidationException(f"No matching snapshot found: {base.snapshot_id} is no ancestor")
    return landed
