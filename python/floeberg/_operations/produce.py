"""The producers of `update_snapshot()`: PyIceberg's own classes, which commit through floeberg.

One that a library has patched runs PyIceberg's code, with that library's patches.
"""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import TYPE_CHECKING, TypeVar
from uuid import UUID

from pyiceberg.expressions import AlwaysFalse, AlwaysTrue, BooleanExpression, Or
from pyiceberg.manifest import DataFile
from pyiceberg.table import Transaction
from pyiceberg.table.snapshots import Operation
from pyiceberg.table.update import snapshot as stock_snapshot

from floeberg import _native
from floeberg._bridge import properties
from floeberg._bridge import transactions as stock
from floeberg._bridge.filters import RowFilter
from floeberg._bridge.new_files import new_files
from floeberg._commit import transactions
from floeberg._commit.change import Change, Expectations, Removal, Step, Target, View
from floeberg._operations.delete import Matches, dropping, filter_for_deletes, find_matches

if TYPE_CHECKING:
    _Base = stock.FastAppendFiles
else:
    _Base = object

P = TypeVar("P", bound="Producer")


class UpdateSnapshot(stock_snapshot.UpdateSnapshot):
    def __init__(self, transaction: Transaction, target: Target) -> None:
        self._new = functools.partial(_new_producer, transaction, target)
        io = stock.table_of(transaction).io
        properties = dict(target.snapshot_properties)
        super().__init__(transaction, io, target.branch, properties)

    def fast_append(self) -> FastAppend:
        return self._new(FastAppend, Operation.APPEND)

    def merge_append(self) -> MergeAppend:
        return self._new(MergeAppend, Operation.APPEND)

    def overwrite(self, commit_uuid: UUID | None = None) -> Overwrite:
        return self._new(Overwrite, Operation.OVERWRITE, commit_uuid)

    def delete(self) -> Delete:
        return self._new(Delete, Operation.DELETE)


def _new_producer(
    transaction: Transaction,
    target: Target,
    kind: type[P],
    operation: Operation,
    commit_uuid: UUID | None = None,
) -> P:
    view = transactions.view_of(transaction)
    if operation == Operation.OVERWRITE and view.head(target.branch) is None:
        operation = Operation.APPEND
    with transactions.lending(transaction, view.metadata):
        producer = kind(
            operation=operation,
            transaction=transaction,
            io=view.store.io,
            commit_uuid=commit_uuid,
            snapshot_properties=dict(target.snapshot_properties),
            branch=target.branch,
        )
    producer.begin(transaction, view, target.branch)
    return producer


class Producer(_Base):
    """Comes before one of PyIceberg's producers among a class's bases."""

    def begin(self, transaction: Transaction, view: View, branch: str | None) -> None:
        self.transaction = transaction
        self.view = view
        self.branch = branch
        self.predicate: BooleanExpression = AlwaysFalse()
        self.case_sensitive = True
        # Added files are of the default spec as it is when the first comes.
        self.added_for = view.metadata
        self.settings = _plain_attributes(self)

    def append_data_file(self, data_file: DataFile) -> stock.StockProducer:
        if not stock.produced_by(self).added:
            self.added_for = transactions.view_of(self.transaction).metadata
        return super().append_data_file(data_file)

    def delete_by_predicate(
        self, predicate: BooleanExpression, case_sensitive: bool = True
    ) -> None:
        super().delete_by_predicate(predicate, case_sensitive)
        self.predicate = Or(self.predicate, predicate)
        self.case_sensitive = case_sensitive

    @property
    def is_patched(self) -> bool:
        has_own_methods = any(map(callable, vars(self).values()))
        return has_own_methods or self.settings != _plain_attributes(self)

    def commit(self) -> None:
        if self.is_patched:
            super().commit()
        else:
            transactions.perform(self.transaction, lambda _: Step((self.change(),)))

    def change(self) -> Change:
        told = stock.produced_by(self)
        change = self.view.change(told.operation, Target(self.branch, self.snapshot_properties))
        added = (new_files(self.added_for, told.added),)
        return replace(change, snapshot_id=self.snapshot_id, added=added)

    def expectations(self, rows: RowFilter) -> Expectations:
        is_update = stock.produced_by(self).isolated_as == Operation.OVERWRITE
        isolation = properties.UPDATE_ISOLATION if is_update else properties.DELETE_ISOLATION
        return Expectations(None if self.predicate == AlwaysFalse() else rows, isolation.name)

    def row_filter(self, predicate: BooleanExpression) -> RowFilter:
        return filter_for_deletes(self.view, predicate, case_sensitive=self.case_sensitive)


def _plain_attributes(producer: Producer) -> dict[str, object]:
    """The settings that a library may change, such as the parent's id, the branch and the codec."""
    return {name: it for name, it in vars(producer).items() if type(it) in (int, str)}


class FastAppend(Producer, stock.FastAppendFiles):
    pass


class MergeAppend(Producer, stock.MergeAppendFiles):
    def change(self) -> Change:
        merges = properties.MERGES_MANIFESTS.of(self.view.metadata)
        return replace(super().change(), merges_manifests=merges)


class Overwrite(Producer, stock.OverwriteFiles):
    """Replaces the files that it is given. Its predicate only tells what conflicts."""

    def change(self) -> Change:
        try:
            rows = self.row_filter(self.predicate)
        except ValueError:
            rows = self.row_filter(AlwaysTrue())
        paths = _native.PathSet([file.file_path for file in stock.produced_by(self).removed])
        return replace(
            super().change(), removed=Removal(paths), expectations=self.expectations(rows)
        )


class Delete(Producer, stock.DeleteFiles):
    """Drops the files of which every row matches."""

    def matches(self) -> Matches:
        if (found := vars(self).get("found")) is None or found[0] is not self.predicate:
            matches = find_matches(self.view, self.branch, self.row_filter(self.predicate))
            self.found = found = (self.predicate, matches)
        return found[1]

    @property
    def files_affected(self) -> bool:
        if self.is_patched:
            return bool(super().files_affected)
        return bool(self.matches().whole.paths)

    @property
    def rewrites_needed(self) -> bool:
        if self.is_patched:
            return bool(super().rewrites_needed)
        return bool(self.matches().undecided)

    def change(self) -> Change:
        own = super().change()
        expected = self.expectations(self.row_filter(self.predicate))
        dropped = dropping(self.view, own.target, self.matches(), expected)
        return replace(
            dropped, operation=own.operation, snapshot_id=own.snapshot_id, added=own.added
        )
