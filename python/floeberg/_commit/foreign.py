"""Makes steps of what PyIceberg's own code, or another library, has staged in a transaction."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from dataclasses import replace

from pyiceberg.table import Table
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.update import AddSnapshotUpdate, RemoveSnapshotsUpdate, TableUpdate

from floeberg._bridge.transactions import Staged, StockProducer
from floeberg._commit import updates
from floeberg._commit.change import Step, View
from floeberg._commit.draft import Draft
from floeberg._commit.removal import StillUnused

# Gives the step of one of PyIceberg's producers, with the updates that it has made.
Produced = Callable[[StockProducer, View, tuple[TableUpdate, ...]], Step]


def with_staged(table: Table, draft: Draft, new: Staged, produced: Produced) -> Draft:
    moved = _moved_refs(new.updates)
    # A step that moves a ref has a requirement for that anyway.
    given = tuple(it for it in new.requirements if getattr(it, "ref", None) not in moved)
    # They were staged before there was a draft, and the handle has moved since.
    broken = [it for it in new.requirements if not updates.holds(it, draft.metadata)]
    draft = draft.with_step(Step(requirements=given))
    for group, producer in _groups(new):
        unmet = [it for it in broken if getattr(it, "ref", None) in _moved_refs(group)]
        if producer:
            step = produced(producer, draft.view, group)
            if (unmet or _skips_a_head(group, draft.view)) and step.redo:
                step = draft.run(step.redo)
                unmet = []
        elif group and isinstance(group[0], RemoveSnapshotsUpdate):
            step = _removal(table, group[0], draft.metadata, draft.view)
        else:
            step = Step(updates=group)
        implied = updates.requirements_of(step.updates, draft.metadata)
        draft = draft.with_step(replace(step, requirements=(*unmet, *step.requirements, *implied)))
    return draft


def _skips_a_head(produced: tuple[TableUpdate, ...], view: View) -> bool:
    """A producer keeps the parent that it was opened on, although later steps move its branch."""
    heads = {getattr(view.head(name), "snapshot_id", None) for name in _moved_refs(produced)}
    parents = {it.parent_snapshot_id for it in updates.added_snapshots(produced)}
    return bool(heads - parents - {None})


def _moved_refs(staged: tuple[TableUpdate, ...]) -> set[str]:
    return {it.ref_name for it in staged if isinstance(it, updates.REF_UPDATES)}


def _groups(new: Staged) -> Iterator[tuple[tuple[TableUpdate, ...], StockProducer | None]]:
    """A producer's snapshot, with that producer, and a removal of snapshots each stand alone."""
    producers: dict[int | None, StockProducer] = {
        producer.snapshot_id: producer for producer in new.producers
    }
    plain: list[TableUpdate] = []
    pending = list(new.updates)
    while pending:
        update = pending.pop(0)
        own_id = update.snapshot.snapshot_id if isinstance(update, AddSnapshotUpdate) else None
        if own_id not in producers and not isinstance(update, RemoveSnapshotsUpdate):
            plain.append(update)
            continue
        yield tuple(plain), None
        plain, own = [], [update]
        if own_id and pending and getattr(pending[0], "snapshot_id", None) == own_id:
            own.append(pending.pop(0))
        yield tuple(own), producers.pop(own_id, None)
    yield tuple(plain), None


def _removal(table: Table, update: RemoveSnapshotsUpdate, first: TableMetadata, view: View) -> Step:
    ids = frozenset(update.snapshot_ids)
    refs = frozenset(name for name, it in first.refs.items() if it.snapshot_id in ids)
    unused = StillUnused(uuid=first.table_uuid, snapshot_ids=ids, refs=refs)
    unused.validate(view.metadata)
    requirements = tuple(unused.for_catalog(table, view.metadata, first))
    return Step((), (update,), requirements, functools.partial(_removal, table, update, first))
