"""Keeps a draft beside each of PyIceberg's transactions.

PyIceberg's own calls, such as `update_schema`, stage their updates in the transaction, and each
becomes a step of the draft. The draft's updates are staged there too, as PyIceberg would have them.
"""

from __future__ import annotations

import contextlib
import functools
import operator
import threading
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

from pyiceberg.table import Table, Transaction
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.update import TableUpdate

from floeberg._bridge import transactions as stock
from floeberg._bridge.transactions import Staged, StockProducer
from floeberg._commit import catalog, loop, updates
from floeberg._commit.change import Step, View
from floeberg._commit.draft import Draft
from floeberg._commit.foreign import with_staged
from floeberg._storage.store import Store


@dataclass
class _State:
    draft: Draft
    # What the transaction held when the draft was last in step with it.
    staged: Staged = field(default_factory=Staged)
    # Until something is read or staged, a transaction follows its handle.
    is_pinned: bool = False
    has_failed: bool = False
    # What `table_metadata` gives, uncopied, while PyIceberg's own code only reads it.
    lent: TableMetadata | None = None


# Threads may share a transaction. No lock is held while an operation reads the caller's rows.
_locks: weakref.WeakKeyDictionary[Transaction, threading.RLock] = weakref.WeakKeyDictionary()


def lock_of(transaction: Transaction) -> threading.RLock:
    return _locks.setdefault(transaction, threading.RLock())


@contextlib.contextmanager
def _locked(transaction: Transaction) -> Iterator[_State]:
    with lock_of(transaction):
        state: _State | None = vars(transaction).get("_floeberg")
        yield state if state and state.lent else _state_of(transaction)


def view_of(transaction: Transaction) -> View:
    """For an operation. From here on, a refresh of the handle does not move the transaction."""
    with _locked(transaction) as state:
        return _pinned(transaction, state).view


def _pinned(transaction: Transaction, state: _State) -> Draft:
    _check_is_open(state)
    if not state.is_pinned:
        catalog.check_may_commit(stock.table_of(transaction))
    state.is_pinned = True
    return state.draft


def metadata_of(transaction: Transaction) -> TableMetadata:
    """For a caller, who may change it, and read the files that it names."""
    # Without the lock, since PyIceberg's producers ask from its worker threads.
    if (state := vars(transaction).get("_floeberg")) and (lent := state.lent):
        return lent  # type: ignore[no-any-return]
    with _locked(transaction) as state:
        state.draft.store.uploads.await_earlier_calls()
        return updates.own_copy(state.draft.metadata)


@contextlib.contextmanager
def lending(transaction: Transaction, metadata: TableMetadata) -> Iterator[None]:
    with lock_of(transaction):
        state = vars(transaction)["_floeberg"]
        before = state.lent
        state.lent = metadata
        try:
            yield
        finally:
            state.lent = before


def perform(transaction: Transaction, *operations: Callable[[View], Step]) -> None:
    """Adds each operation's step to the transaction, whole or not at all."""
    for operation in operations:
        _add_step(transaction, operation)
    if stock.commits_each_step(transaction):
        transaction.commit_transaction()


def _add_step(transaction: Transaction, operation: Callable[[View], Step]) -> None:
    table = stock.table_of(transaction)
    replay = functools.partial(_replay, transaction)
    with _locked(transaction) as state:
        read = replace(_pinned(transaction, state), store=state.draft.store.for_one_step())
    with loop.files_gone_on_error(read):
        step = read.run(operation)
        # Other calls may have added steps meanwhile.
        with _locked(transaction) as state:
            store = _pinned(transaction, state).store
            draft = loop.extended(table, replace(state.draft, store=read.store), step, replay)
            if type(transaction).commit_transaction is not Transaction.commit_transaction:
                # Such a commit, as of a new table, would not delete the files if one failed.
                read.store.uploads.flush()
            store.take_over(read.store)
            _set_draft(transaction, state, replace(draft, store=store))


def commit(transaction: Transaction) -> Table:
    with _locked(transaction) as state:
        return _commit(transaction, state)


def _commit(transaction: Transaction, state: _State) -> Table:
    table = stock.table_of(transaction)
    _check_is_open(state)
    draft = state.draft
    producers = stock.staged_in(transaction).producers
    made = {snapshot.snapshot_id for snapshot in updates.added_snapshots(draft.updates)}
    # These have found nothing to do, but may have something to validate.
    for producer in (it for it in producers if it.snapshot_id not in made):
        draft = draft.with_step(_produced(transaction, producer, draft.view, ()))
    if draft.updates or producers or any(step.changes for step in draft.steps):
        attempts = loop.Commit(table, draft, functools.partial(_replay, transaction))
        try:
            attempts.run()
        except BaseException:
            state.has_failed = True
            if not attempts.is_in_doubt:
                stock.clean_up(producers, has_landed=False)
                # Its files are gone, so PyIceberg must not commit it after an `uninstall()`.
                stock.set_staged(transaction, Staged(producers=producers))
            raise
        stock.clean_up(producers, has_landed=True)
    stock.set_staged(transaction, Staged())
    del vars(transaction)["_floeberg"]
    return table


def _check_is_open(state: _State) -> None:
    if state.has_failed:
        raise RuntimeError(
            "This transaction failed to commit and cannot be reused; create a new transaction."
        )


def _replay(transaction: Transaction, draft: Draft, base: TableMetadata) -> Draft:
    with lending(transaction, base):
        stock.prepare_retry(transaction, [])
    return draft.on(base)


def _state_of(transaction: Transaction) -> _State:
    """With all that PyIceberg has staged so far."""
    table = stock.table_of(transaction)
    staged = stock.staged_in(transaction)
    state: _State | None = vars(transaction).get("_floeberg")
    if state and state.has_failed:
        return state
    follows_handle = state and (not state.is_pinned or stock.commits_each_step(transaction))
    has_moved = state and follows_handle and state.draft.base is not table.metadata
    if (
        state is None
        or (has_moved and not any(staged))
        or not _begins_with(staged.updates, state.staged.updates)
    ):
        state = _State(Draft.of(table.metadata, Store(table.io, remembers=True)))
        vars(transaction)["_floeberg"] = state
    new = staged._replace(
        updates=staged.updates[len(state.staged.updates) :],
        requirements=staged.requirements[len(state.staged.requirements) :],
    )
    if new.updates or new.requirements:
        stock.await_staged_files(transaction)
        if not state.is_pinned:
            catalog.check_may_commit(table)
        draft = with_staged(table, state.draft, new, functools.partial(_produced, transaction))
        state.is_pinned = True
        _set_draft(transaction, state, draft)
    return state


def _begins_with(whole: tuple[TableUpdate, ...], start: tuple[TableUpdate, ...]) -> bool:
    return len(whole) >= len(start) and all(map(operator.is_, whole, start))


def _set_draft(transaction: Transaction, state: _State, draft: Draft) -> None:
    producers = stock.staged_in(transaction).producers
    state.draft = draft
    state.staged = Staged(draft.updates, tuple(draft.requirements()), producers)
    uploads = draft.store.uploads
    await_files = uploads.await_earlier_calls if uploads.has_earlier_calls else None
    stock.set_staged(transaction, state.staged, await_files)


def _produced(
    transaction: Transaction, producer: StockProducer, view: View, made: tuple[TableUpdate, ...]
) -> Step:
    stock.start_from_committed(producer, view.metadata, view.committed)
    return Step(updates=made, redo=functools.partial(_produce_again, transaction, producer))


def _produce_again(transaction: Transaction, producer: StockProducer, view: View) -> Step:
    view.store.uploads.flush()
    with lending(transaction, view.metadata):
        made = stock.prepare_retry(transaction, [producer]).updates
    return Step(updates=made, redo=functools.partial(_produce_again, transaction, producer))
