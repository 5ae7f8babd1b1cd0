"""What must hold when snapshots are removed: no ref has come to point at one of them."""

from __future__ import annotations

from collections.abc import Iterator

from pyiceberg.exceptions import CommitFailedException
from pyiceberg.table import Table
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.update import AssertTableUUID, TableRequirement

from floeberg._commit import catalog
from floeberg._commit.updates import ref_unchanged


class StillUnused(AssertTableUUID):
    """No ref points to these snapshots. Only a catalog in this process can check that."""

    snapshot_ids: frozenset[int]
    # The refs that are removed with the snapshots.
    refs: frozenset[str] = frozenset()

    def validate(self, base_metadata: TableMetadata | None) -> None:  # type: ignore[override]
        super().validate(base_metadata)
        assert base_metadata is not None
        heads = {it.snapshot_id for name, it in base_metadata.refs.items() if name not in self.refs}
        present = {snapshot.snapshot_id for snapshot in base_metadata.snapshots}
        if heads & self.snapshot_ids or not self.snapshot_ids <= present:
            raise CommitFailedException("a snapshot to expire has got a ref, or has gone")

    def for_catalog(
        self, table: Table, metadata: TableMetadata, first: TableMetadata
    ) -> Iterator[TableRequirement]:
        """`first` is the state of the first attempt."""
        if not catalog.has_server(table):
            yield self
            return
        # A server can only be asked that a ref stands still. One with steady appends never does.
        still = (name for name, ref in metadata.refs.items() if ref == first.refs.get(name))
        yield from (ref_unchanged(name, metadata) for name in still)
