"""A transaction's steps, applied to one state of the table."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from pyiceberg.exceptions import CommitFailedException, ValidationException
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.update import AssertTableUUID, TableRequirement, TableUpdate

from floeberg._commit import updates
from floeberg._commit.change import MAIN, Change, Step, View
from floeberg._commit.conflicts import check_conflicts
from floeberg._commit.snapshot import write_snapshot
from floeberg._storage.store import Store


@dataclass(frozen=True)
class Draft:
    """Each method gives a new draft, so a step that fails leaves the old one as it was."""

    store: Store
    base: TableMetadata
    # `base`, with the updates that the steps came to.
    metadata: TableMetadata
    updates: tuple[TableUpdate, ...] = ()
    steps: tuple[Step, ...] = ()
    # The files, among those that the store has written, that these updates need.
    files: tuple[str, ...] = ()

    @classmethod
    def of(cls, base: TableMetadata, store: Store) -> Draft:
        return cls(store, base, base)

    @property
    def view(self) -> View:
        return View(self.metadata, self.base, self.store)

    def run(self, operation: Callable[[View], Step]) -> Step:
        """Notes which files the operation writes."""
        first = len(self.store.written)
        step = operation(self.view)
        return replace(step, written=(*step.written, *self.store.written[first:]))

    def with_step(self, step: Step) -> Draft:
        for requirement in step.requirements:
            requirement.validate(self.metadata)
        for change in step.changes:
            check_conflicts(change, self.view)
        draft = self._with_updates(*step.updates)
        first = len(self.store.written)
        for change in step.changes:
            draft = draft.with_change(change)
        files = (*self.files, *step.written, *self.store.written[first:])
        return replace(draft, steps=(*self.steps, step), files=files)

    def with_unapplied(self, step: Step) -> Draft:
        """Adds a step without applying it. The result is only good for a call of `on`."""
        return replace(self, steps=(*self.steps, step))

    @property
    def can_be_replayed(self) -> bool:
        """A finished snapshot may name the manifests of an earlier step, which a replay renews."""
        renews = False
        for step in self.steps:
            has_snapshots = bool(updates.added_snapshots(step.updates))
            if renews and has_snapshots and not step.redo:
                return False
            renews |= bool(step.changes or (has_snapshots and step.redo))
        return True

    def on(self, base: TableMetadata) -> Draft:
        """The same steps, in their order, on a later state."""
        if not self.can_be_replayed:
            raise CommitFailedException(
                "the table has changed, and a snapshot that another library has added to this "
                "transaction cannot be made again"
            )
        draft = Draft.of(base, self.store)
        for step in self.steps:
            if step.changes or not step.redo:
                try:
                    draft = draft.with_step(step)
                    continue
                except ValidationException:
                    if not step.redo:
                        raise
            draft = draft.with_step(draft.run(step.redo))
        return draft

    def requirements(self) -> list[TableRequirement]:
        """What the catalog must find, for the updates to mean there what they mean here."""
        changes = (change for step in self.steps for change in step.changes)
        # PyIceberg's check refuses any other ref of an empty table, so main stands for all.
        branches = {(it.target.branch or MAIN) if self.base.snapshots else MAIN for it in changes}
        # One that does not hold in `base` is about an earlier step, whose requirements cover it.
        given = (
            it for step in self.steps for it in step.requirements if updates.holds(it, self.base)
        )
        found = [
            *(updates.ref_unchanged(branch, self.base) for branch in sorted(branches)),
            *updates.requirements_of(self.updates, self.base),
            *given,
            AssertTableUUID(uuid=self.base.table_uuid),
        ]
        return list(dict.fromkeys(found))

    def with_change(self, change: Change) -> Draft:
        if change.is_empty:
            return self
        branch = change.target.branch
        # PyIceberg lets an empty table begin only with main.
        updates.ref_unchanged(branch or MAIN, self.metadata).validate(self.metadata)
        snapshot = write_snapshot(change, self.view)
        return self._with_updates(*updates.adding(snapshot, branch, self.metadata))

    def _with_updates(self, *more: TableUpdate) -> Draft:
        if not more:
            return self
        updates.check_ids_are_free(self.metadata, more)
        metadata = updates.updated(self.metadata, more)
        return replace(self, metadata=metadata, updates=(*self.updates, *more))
