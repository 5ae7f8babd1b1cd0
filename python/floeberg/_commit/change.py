"""What an operation reads, and what it gives."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.refs import SnapshotRefType
from pyiceberg.table.snapshots import Operation, Snapshot
from pyiceberg.table.update import TableRequirement, TableUpdate

from floeberg import _native
from floeberg._bridge.filters import RowFilter
from floeberg._bridge.metadata import ancestors
from floeberg._storage.store import Store

MAIN = "main"
NO_PATHS = _native.PathSet([])


class Target(NamedTuple):
    """Where an operation's snapshots go."""

    # With None, they follow main's head but do not become it.
    branch: str | None
    snapshot_properties: Mapping[str, str]


class Basis(NamedTuple):
    """The snapshot that an operation read. All that has come since may conflict with it."""

    # That snapshot and its ancestors, as far as they are the transaction's own.
    staged_ids: frozenset[int]
    # The one before those, if there is one.
    committed_id: int | None


class View(NamedTuple):
    """One state of the table, which nothing can move."""

    # With the transaction's steps so far, and without.
    metadata: TableMetadata
    committed: TableMetadata
    store: Store

    def head(self, branch: str | None) -> Snapshot | None:
        ref = self.metadata.refs.get(branch or MAIN)
        if ref and ref.snapshot_ref_type != SnapshotRefType.BRANCH:
            raise ValueError(
                f"{branch} is a tag, not a branch. Tags cannot be targets for producing snapshots"
            )
        return self.metadata.snapshot_by_name(branch or MAIN)

    def basis(self, branch: str | None) -> Basis:
        if (head := self.head(branch)) is None:
            return Basis(frozenset(), None)
        if self.metadata is self.committed:
            return Basis(frozenset(), head.snapshot_id)
        committed = {snapshot.snapshot_id for snapshot in self.committed.snapshots}
        line = ancestors(self.metadata, head.snapshot_id)
        staged = list(itertools.takewhile(lambda it: it.snapshot_id not in committed, line))
        committed_id = staged[-1].parent_snapshot_id if staged else head.snapshot_id
        return Basis(frozenset(it.snapshot_id for it in staged), committed_id)

    def change(self, operation: Operation, target: Target) -> Change:
        """A change on this state that does nothing yet."""
        owned = Target(target.branch, dict(target.snapshot_properties))
        return Change(operation, owned, self.basis(target.branch), self.metadata.new_snapshot_id())


class Removal(NamedTuple):
    """Data files that go. `src/commit/drop.rs` has the other side."""

    paths: _native.PathSet = NO_PATHS
    # These only save work: the manifests that are known to list some of them, and none of them.
    holders: _native.PathSet = NO_PATHS
    cleared: _native.PathSet = NO_PATHS
    # Data files that stay, and get a new delete in place of those that are for them alone.
    marked: _native.PathSet = NO_PATHS
    # Whether deletes go too that dangled before.
    sweeps_deletes: bool = False

    def joined(self, other: Removal) -> Removal:
        if not (self.paths and other.paths):
            return self if self.paths else other
        cleared = self.cleared - (self.cleared - other.cleared)
        return Removal(self.paths | other.paths, self.holders | other.holders, cleared)


class Expectations(NamedTuple):
    """What other commits must not have done since. Nor may they have touched a file that goes."""

    # They have removed no row that may match this.
    rows: RowFilter | None = None
    # If this table property says "serializable", they have added no such row either.
    isolation_property: str | None = None
    # They have added none of these files.
    new_paths: _native.PathSet = NO_PATHS
    # They have not given ids to the rows. These were written again while they had none.
    rows_without_ids: bool = False
    # They have left the table at this version. Each has its own kind of deletes.
    format_version: int | None = None
    # They may have deleted rows that match, by delete files.
    allows_deletes: bool = False
    # They have added no equality delete for one partition, while these files' rows change theirs.
    moved: _native.PathSet = NO_PATHS
    # Nor one that compares other fields than these, which are all that the added files have.
    written_fields: frozenset[int] = frozenset()


@dataclass(frozen=True)
class Change:
    """One snapshot, as plain data. Nothing in it depends on the state that it is applied to."""

    operation: Operation
    target: Target
    basis: Basis
    snapshot_id: int
    added: tuple[_native.NewFiles, ...] = ()
    removed: Removal = Removal()  # noqa: RUF009
    expectations: Expectations = Expectations()  # noqa: RUF009
    # Manifests that take the place of others with the same live entries.
    regrouped: _native.Regrouped | None = None
    merges_manifests: bool = False
    # The sequence number that was read, if later equality deletes are to apply to the added files.
    data_sequence_number: int | None = None
    # It makes no snapshot, but its expectations hold. So does a delete that matched nothing.
    is_empty: bool = False


@dataclass(frozen=True)
class Step:
    """What one call adds to a transaction: changes, or other updates of the metadata."""

    changes: tuple[Change, ...] = ()
    updates: tuple[TableUpdate, ...] = ()
    requirements: tuple[TableRequirement, ...] = ()
    # Gives the step anew for a later state: when its changes conflict, or always if it has none.
    redo: Callable[[View], Step] | None = None
    # The files that its operation wrote.
    written: tuple[str, ...] = ()
