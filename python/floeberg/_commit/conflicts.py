"""Whether a change still holds after the commits that have landed since it was made."""

from typing import Any

from pyiceberg.exceptions import ValidationException
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.snapshots import Operation, Snapshot

from floeberg import _native
from floeberg._bridge.filters import RowFilter
from floeberg._bridge.metadata import ancestors
from floeberg._bridge.properties import Property
from floeberg._bridge.scans import select
from floeberg._bridge.types import Statuses
from floeberg._commit.change import NO_PATHS, Basis, Change, Expectations, View
from floeberg._storage.manifests import manifests_of

_ADDING_DATA = (Operation.APPEND, Operation.OVERWRITE)
_REMOVING_DATA = (Operation.OVERWRITE, Operation.REPLACE, Operation.DELETE)
# A replace only writes deletes again that applied before.
_ADDING_DELETES = (Operation.APPEND, Operation.OVERWRITE, Operation.DELETE)
_PATHS_SHOWN = 10


def check_conflicts(change: Change, view: View) -> None:
    """Raises `ValidationException` if a commit to the change's branch is in its way."""
    expected, metadata = change.expectations, view.metadata
    removed = change.removed.paths | change.removed.marked
    if expected == Expectations() and not removed:
        return
    if expected.format_version not in (None, metadata.format_version):
        raise ValidationException("The table's format version has changed, and so its deletes'")
    head = view.head(change.target.branch)
    if expected.new_paths and view.basis(change.target.branch) != change.basis:
        present = select(metadata, manifests_of(view.store, [head]), paths=expected.new_paths)
        _refuse(present.paths("data"), "Data files were concurrently added")
    if not (removed or expected.rows or expected.isolation_property):
        return
    # First, so that a misspelt level is noticed before there is another writer.
    is_serializable = _is_serializable(metadata, expected.isolation_property)
    if not (landed := _Landed(change, view)).snapshots:
        return
    if is_serializable:
        added = landed.written(_ADDING_DATA, "live", expected.rows).paths("data")
        _refuse(added, "Added data files were found matching the filter")
    if expected.rows is not None:
        if not expected.allows_deletes:
            deletes = landed.written(_ADDING_DELETES, "live", expected.rows).paths("deletes")
            _refuse(
                deletes, "Found new conflicting delete files that can apply to records matching"
            )
        gone = landed.written(_REMOVING_DATA, "deleted", expected.rows).paths("data")
        _refuse(gone, "Deleted data files were found matching the filter")
    if removed:
        _refuse(landed.gone(removed), "Data files were concurrently deleted")
        _refuse(landed.listed_again(removed), "Data files were concurrently added again")
        _refuse(landed.hit(removed), "Cannot commit, found new delete for replace data file")
    if expected.rows_without_ids and landed.has_given_ids():
        raise ValidationException("The rows that were written again have got row ids meanwhile")


def changed_files(change: Change, view: View) -> set[str]:
    """The files that the change removes, and that another commit has changed meanwhile."""
    paths = change.removed.paths
    try:
        landed = _Landed(change, view)
    except ValidationException:
        return set(paths.sorted())
    if change.expectations.rows_without_ids and landed.has_given_ids():
        return set(paths.sorted())
    if not landed.snapshots:
        return set()
    return {*landed.gone(paths), *landed.listed_again(paths), *landed.hit(paths)}


class _Landed:
    """The commits to a change's branch since its basis."""

    def __init__(self, change: Change, view: View) -> None:
        self._change = change
        self._view = view
        self._head = view.head(change.target.branch)
        self.snapshots = _landed_since(change.basis, self._head, view.metadata)
        self._manifests = manifests_of(view.store, self.snapshots)

    def written(
        self,
        operations: tuple[Operation, ...],
        statuses: Statuses,
        rows: RowFilter | None,
        **more: Any,
    ) -> _native.Scan:
        # On a branch that was empty all is new, whatever has expired from its history since.
        if self._change.basis.committed_id is not None:
            chosen = (
                it for it in self.snapshots if it.summary and it.summary.operation in operations
            )
            more["snapshot_ids"] = [it.snapshot_id for it in chosen]
        return select(self._view.metadata, self._manifests, rows, statuses=statuses, **more)

    def gone(self, paths: _native.PathSet) -> list[str]:
        return self.written(_REMOVING_DATA, "deleted", None, paths=paths).paths("data")

    def listed_again(self, paths: _native.PathSet) -> list[str]:
        """A file goes by its path, and would take such an entry along."""
        return self.written(_ADDING_DATA, "live", None, paths=paths).paths("data")

    def hit(self, paths: _native.PathSet) -> list[str]:
        """The files that a new delete applies to. Writing them again would bring its rows back."""
        own = select(self._view.metadata, manifests_of(self._view.store, [self._head]), paths=paths)
        deletes = self.written(_ADDING_DELETES, "live", None)
        expected = self._change.expectations
        hits = own.hits_by(deletes)
        by_equality = hits["by_equality"]
        if self._change.data_sequence_number is not None:
            # The new files keep their number, so equality deletes apply to them as they did.
            if hits["equality_ids"] <= expected.written_fields:
                by_equality = NO_PATHS
            if hits["has_local_equalities"]:
                by_equality |= expected.moved
        return (hits["by_position"] | by_equality).sorted()

    def has_given_ids(self) -> bool:
        return any(getattr(it, "added_rows", None) for it in self.snapshots)


def _is_serializable(metadata: TableMetadata, name: str | None) -> bool:
    if name is None:
        return False
    level = Property(name, "serializable").among(metadata, ("serializable", "snapshot"))
    return level == "serializable"


def _refuse(paths: list[str], conflict: str) -> None:
    if paths:
        raise ValidationException(f"{conflict}: {sorted(paths)[:_PATHS_SHOWN]}")


def _landed_since(basis: Basis, head: Snapshot | None, metadata: TableMetadata) -> list[Snapshot]:
    line: list[Snapshot] = []
    reached = head.snapshot_id if head else None
    for snapshot in ancestors(metadata, reached):
        if reached == basis.committed_id:
            break
        if snapshot.summary is None:
            raise ValidationException(f"No summary found for snapshot {snapshot.snapshot_id}")
        line.append(snapshot)
        reached = snapshot.parent_snapshot_id
    if basis.committed_id not in (None, reached):
        raise ValidationException(
            "Cannot find the snapshot that was read among the branch's ancestors: "
            "the branch was rolled back, or its history has expired"
        )
    if not basis.staged_ids <= {it.snapshot_id for it in line}:
        raise ValidationException(
            "An earlier step of the transaction had to start over, and this one built on its files"
        )
    return [it for it in line if it.snapshot_id not in basis.staged_ids]
