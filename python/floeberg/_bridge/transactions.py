"""The private parts of PyIceberg's transactions and snapshot producers."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias, cast

from pyiceberg.manifest import DataFile
from pyiceberg.table import Table, Transaction
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.snapshots import Operation
from pyiceberg.table.update import TableRequirement, TableUpdate
from pyiceberg.table.update import snapshot as stock

from floeberg._bridge.patching import is_pyicebergs

StockProducer: TypeAlias = "stock._SnapshotProducer[Any]"
FastAppendFiles = stock._FastAppendFiles
MergeAppendFiles = stock._MergeAppendFiles
OverwriteFiles = stock._OverwriteFiles
DeleteFiles = stock._DeleteFiles

_PRODUCING_CLASSES = {stock.UpdateSnapshot} | {
    base
    for kind in (MergeAppendFiles, OverwriteFiles, DeleteFiles)
    for base in kind.__mro__
    if base.__module__ == stock.__name__
}


class Staged(NamedTuple):
    """What PyIceberg itself would commit."""

    updates: tuple[TableUpdate, ...] = ()
    requirements: tuple[TableRequirement, ...] = ()
    # The producers that ran PyIceberg's own code. Before 0.12 it does not keep them.
    producers: tuple[StockProducer, ...] = ()


def table_of(transaction: Transaction) -> Table:
    return transaction._table


def commits_each_step(transaction: Transaction) -> bool:
    return transaction._autocommit


class _UpdatesOnceStored(Sequence[TableUpdate]):
    """Stands in for a transaction's updates while the files that they name are on their way.

    Code that is not floeberg's can take the updates to a catalog, even after `uninstall()`.
    Whoever looks at them first waits for the files, and gets the error of a failed upload.
    """

    def __init__(self, updates: tuple[TableUpdate, ...], await_files: Callable[[], None]) -> None:
        self.without_waiting = updates
        self._await_files = await_files

    def _awaited(self) -> tuple[TableUpdate, ...]:
        self._await_files()
        return self.without_waiting

    def __len__(self) -> int:
        return len(self.without_waiting)

    def __getitem__(self, index: Any) -> Any:
        return self._awaited()[index]

    def __iter__(self) -> Iterator[TableUpdate]:
        # Pydantic would hide an error that came before the first item was asked for.
        yield from self._awaited()

    def __eq__(self, other: object) -> bool:
        return self._awaited() == other

    def __add__(self, later: Iterable[TableUpdate]) -> tuple[TableUpdate, ...]:
        return (*self, *later)

    def __radd__(self, earlier: Iterable[TableUpdate]) -> tuple[TableUpdate, ...]:
        return (*earlier, *self)

    def __reduce__(self) -> tuple[type, tuple[object]]:
        return tuple, (self._awaited(),)


def staged_in(transaction: Transaction) -> Staged:
    held: Sequence[TableUpdate] = transaction._updates
    updates = held.without_waiting if isinstance(held, _UpdatesOnceStored) else tuple(held)
    producers = getattr(transaction, "_snapshot_producers", ())
    return Staged(updates, transaction._requirements, tuple(producers))


def await_staged_files(transaction: Transaction) -> None:
    """For updates that may have come from another transaction, with uploads of its own."""
    tuple(transaction._updates)


def set_staged(
    transaction: Transaction, staged: Staged, await_files: Callable[[], None] | None = None
) -> None:
    """`await_files` is for updates whose files are not stored yet."""
    updates = _UpdatesOnceStored(staged.updates, await_files) if await_files else staged.updates
    transaction._updates = cast("tuple[TableUpdate, ...]", updates)
    transaction._requirements = staged.requirements
    transaction._snapshot_producers = list(staged.producers)


def start_from_committed(
    producer: StockProducer, staged: TableMetadata, committed: TableMetadata
) -> None:
    """PyIceberg looks for conflicts since the snapshot that the first producer started from."""
    start = producer._starting_snapshot_id
    while start is not None and not committed.snapshot_by_id(start):
        if (snapshot := staged.snapshot_by_id(start)) is None:
            break
        start = snapshot.parent_snapshot_id
    producer._starting_snapshot_id = start


def prepare_retry(transaction: Transaction, producers: Sequence[StockProducer]) -> Staged:
    """Has PyIceberg validate these producers, and run them again, as before one of its retries.

    A subclass may add checks of its own to that, so it is called without producers too.
    """
    before = staged_in(transaction)
    held = transaction._updates
    set_staged(transaction, Staged(producers=tuple(producers)))
    try:
        # Before 0.12, PyIceberg has no retries.
        if hasattr(transaction, "_rebuild_snapshot_updates"):
            transaction._rebuild_snapshot_updates()
        return staged_in(transaction)
    finally:
        set_staged(transaction, before)
        transaction._updates = held


def clean_up(producers: Iterable[StockProducer], *, has_landed: bool) -> None:
    """Each deletes the files that it wrote in vain."""
    for producer in producers:
        if has_landed:
            producer._cleanup_uncommitted()
        else:
            producer._clean_all_uncommitted()


def send(
    table: Table, updates: Iterable[TableUpdate], requirements: Iterable[TableRequirement]
) -> None:
    """Commits, and brings the handle up to date."""
    table._do_commit(tuple(updates), tuple(requirements))


def are_producers_customised(transaction: Transaction) -> bool:
    """Whether a library has changed how this transaction's snapshots are made."""
    factories = (transaction.update_snapshot, transaction._append_snapshot_producer)
    members = (it for kind in _PRODUCING_CLASSES for it in vars(kind).values())
    functions = (it.fget if isinstance(it, property) else it for it in members)
    # A hook that another library has wrapped is still called by it.
    return not all(
        map(is_pyicebergs, [*map(inspect.unwrap, factories), *filter(callable, functions)])
    )


class Produced(NamedTuple):
    """What a producer has been told."""

    operation: Operation
    # The operation whose isolation level holds.
    isolated_as: Operation
    added: list[DataFile]
    removed: set[DataFile]


def produced_by(producer: StockProducer) -> Produced:
    return Produced(
        producer._operation,
        getattr(producer, "_isolation_operation", Operation.DELETE),
        producer._added_data_files,
        producer._deleted_data_files,
    )
