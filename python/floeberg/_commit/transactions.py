"""Keeps a draft beside each of PyIceberg's transactions.

PyIceberg's own calls, such as `update_schema`, stage their updates in the transaction, and each
becomes a step of the draft. The draft's updates are staged there too, as PyIceberg would have them.
"""

from __future__ import annotations

import contextlib
import functools
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from pyiceberg.table import Table, Transaction
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.update import AddSnapshotUpdate, TableUpdate

from floeberg._bridge import transactions as stock
from floeberg._bridge.transactions import Staged
from floeberg._commit import catalog, loop, updates
from floeberg._commit.change import Step, View
from floeberg._commit.draft import Draft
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


def view_of(transaction: Transaction) -> View:
    """For an operation. From here on, a refresh of the handle does not move the transaction."""
    state = _state_of(transaction)
    _check_is_open(state)
    if not state.is_pinned:
        catalog.check_may_commit(stock.table_of(transaction))
    state.is_pinned = True
    return state.draft.view


def metadata_of(transaction: Transaction) -> TableMetadata:
    """For a caller, who may change it."""
    if (state := vars(transaction).get("_floeberg")) and state.lent:
        return state.lent  # type: ignore[no-any-return]
    return updates.own_copy(_state_of(transaction).draft.metadata)


@contextlib.contextmanager
def lending(transaction: Transaction, metadata: TableMetadata) -> Iterator[None]:
    state = vars(transaction)["_floeberg"]
    before, state.lent = state.lent, metadata
    try:
        yield
    finally:
        state.lent = before


def perform(transaction: Transaction, operation: Callable[[View], Step]) -> None:
    """Adds an operation's step to the transaction, whole or not at all."""
    view_of(transaction)
    state, table = _state_of(transaction), stock.table_of(transaction)
    draft = loop.performed(table, state.draft, operation, functools.partial(_replay, transaction))
    _set_draft(transaction, state, draft)
    if stock.commits_each_step(transaction):
        transaction.commit_transaction()


def commit(transaction: Transaction) -> Table:
    state, table = _state_of(transaction), stock.table_of(transaction)
    _check_is_open(state)
    draft, producers = state.draft, stock.staged_in(transaction).producers
    made = {snapshot.snapshot_id for snapshot in updates.added_snapshots(draft.updates)}
    # These have found nothing to do, but may have something to validate.
    for producer in (it for it in producers if it.snapshot_id not in made):
        draft = draft.with_step(_produced(transaction, producer, ()))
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
    table, staged = stock.table_of(transaction), stock.staged_in(transaction)
    state: _State | None = vars(transaction).get("_floeberg")
    if state and state.has_failed:
        return state
    is_untouched = state and not state.is_pinned and not any(staged)
    if state is None or is_untouched or not _begins_with(staged.updates, state.staged.updates):
        state = _State(Draft.of(table.metadata, Store(table.io, remembers=True)))
        vars(transaction)["_floeberg"] = state
    new = staged._replace(
        updates=staged.updates[len(state.staged.updates) :],
        requirements=staged.requirements[len(state.staged.requirements) :],
    )
    if new.updates or new.requirements:
        if not state.is_pinned:
            catalog.check_may_commit(table)
        draft = state.draft
        for step in _steps_of(transaction, new):
            implied = updates.requirements_of(step.updates, draft.metadata)
            requirements = (*step.requirements, *implied)
            draft = draft.with_step(Step((), step.updates, requirements, step.redo))
        state.is_pinned = True
        _set_draft(transaction, state, draft)
    return state


def _begins_with(whole: tuple[TableUpdate, ...], start: tuple[TableUpdate, ...]) -> bool:
    return len(whole) >= len(start) and all(map(operator.is_, whole, start))


def _set_draft(transaction: Transaction, state: _State, draft: Draft) -> None:
    producers = stock.staged_in(transaction).producers
    state.draft, state.staged = draft, Staged(draft.updates, tuple(draft.requirements()), producers)
    stock.set_staged(transaction, state.staged)


def _steps_of(transaction: Transaction, new: Staged) -> Iterator[Step]:
    """A snapshot that another library's producer made is a step of its own, which it can redo."""
    moved = {it.ref_name for it in new.updates if isinstance(it, updates.REF_UPDATES)}
    # A step that moves a ref has a requirement for that anyway.
    given = (it for it in new.requirements if getattr(it, "ref", None) not in moved)
    yield Step(requirements=tuple(given))
    producers = {producer.snapshot_id: producer for producer in new.producers}
    plain: list[TableUpdate] = []
    pending = list(new.updates)
    while pending:
        update = pending.pop(0)
        own_id = update.snapshot.snapshot_id if isinstance(update, AddSnapshotUpdate) else None
        if own_id not in producers:
            plain.append(update)
            continue
        yield Step(updates=tuple(plain))
        plain, own = [], [update]
        if pending and getattr(pending[0], "snapshot_id", None) == own_id:
            own.append(pending.pop(0))
        yield _produced(transaction, producers.pop(own_id), tuple(own))
    yield Step(updates=tuple(plain))


def _produced(transaction: Transaction, producer: Any, made: tuple[TableUpdate, ...]) -> Step:
    return Step(updates=made, redo=functools.partial(_produce_again, transaction, producer))


def _produce_again(transaction: Transaction, producer: Any, view: View) -> Step:
    view.store.flush()
    with lending(transaction, view.metadata):
        return _produced(
            transaction, producer, stock.prepare_retry(transaction, [producer]).updates
        )
