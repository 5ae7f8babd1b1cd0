"""After an error: did the commit land all the same, and which of its files may go?"""

from __future__ import annotations

import contextlib
import itertools
import logging
from collections.abc import Callable, Collection, Iterator

from pyiceberg.exceptions import CommitStateUnknownException
from pyiceberg.serializers import FromInputFile
from pyiceberg.table import update as stock
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.snapshots import Snapshot
from pyiceberg.table.update import TableUpdate

from floeberg import _native
from floeberg._bridge.scans import select
from floeberg._commit.change import MAIN
from floeberg._commit.draft import Draft
from floeberg._commit.updates import REF_UPDATES, added_snapshots
from floeberg._storage.deleting import delete_files
from floeberg._storage.manifests import manifests_of
from floeberg._storage.store import Store

_log = logging.getLogger("floeberg")


def has_landed(draft: Draft, now: TableMetadata, sent_ms: int) -> bool:
    """`now` was loaded after the catalog had answered."""
    if not (snapshots := added_snapshots(draft.updates)):
        # An earlier state proves nothing of updates that changed nothing.
        if _shows(draft, draft.base):
            return _shows(draft, now)
        states = [now] if now.last_updated_ms >= sent_ms else []
        earlier = _states_since(sent_ms, now, draft)
        with contextlib.suppress(CommitStateUnknownException):
            return any(_shows(draft, state) for state in itertools.chain(states, earlier))
        return False
    # The earlier ones may have come from a pickled copy of the transaction.
    last = snapshots[-1]
    if _knows(now, last):
        return True
    if _leaves_no_room(next(it for it in snapshots if not _knows(now, it)), draft.base, now):
        return False
    # It may have landed, and expired at once.
    return any(_knows(state, last) for state in _states_since(last.timestamp_ms, now, draft))


def _knows(state: TableMetadata, snapshot: Snapshot) -> bool:
    ids = ((it.snapshot_id, it.parent_snapshot_id) for it in state.snapshots)
    return any(snapshot.snapshot_id in pair for pair in ids)


def _leaves_no_room(snapshot: Snapshot, base: TableMetadata, now: TableMetadata) -> bool:
    if number := snapshot.sequence_number:
        is_taken = any(it.sequence_number == number for it in now.snapshots)
        return is_taken or getattr(now, "last_sequence_number", 0) < number
    # V1 has no numbers, but expiry takes a branch's oldest snapshots first.
    return any(it.snapshot_id == snapshot.parent_snapshot_id for it in now.snapshots) and (
        base.snapshot_log == now.snapshot_log[: len(base.snapshot_log)]
    )


def _states_since(milliseconds: int, now: TableMetadata, draft: Draft) -> Iterator[TableMetadata]:
    """From the one before `now` back to that time. As clocks can be off, the base ends them."""
    state = now
    while state.metadata_log not in ([], draft.base.metadata_log):
        if (entry := state.metadata_log[-1]).timestamp_ms < milliseconds:
            return
        try:
            state = FromInputFile.table_metadata(draft.store.io.new_input(entry.metadata_file))
        except OSError as error:
            message = f"the commit may have landed, and {entry.metadata_file} cannot tell"
            raise CommitStateUnknownException(message) from error
        yield state


def _shows(draft: Draft, state: TableMetadata) -> bool:
    """Whether a state has all that a draft without snapshots would do."""
    # A delete that matched nothing holds only on the head that it read.
    branches = (it.target.branch or MAIN for step in draft.steps for it in step.changes)
    if any(state.refs.get(it) != draft.metadata.refs.get(it) for it in branches):
        return False
    for update in draft.updates:
        result = _result_of(update)
        if result is None or result(state) != result(draft.metadata):
            return False
    return True


def _result_of(update: TableUpdate) -> Callable[[TableMetadata], object] | None:
    """A function that gives the part of the metadata which the update changes."""
    if isinstance(update, REF_UPDATES):
        return lambda it: it.refs.get(update.ref_name)
    if isinstance(update, stock.SetPropertiesUpdate):
        return lambda it: [it.properties.get(key) for key in update.updates]
    if isinstance(update, stock.RemovePropertiesUpdate):
        return lambda it: [it.properties.get(key) for key in update.removals]
    if isinstance(update, stock.RemoveSnapshotsUpdate):
        return lambda it: (
            {snapshot.snapshot_id for snapshot in it.snapshots} & {*update.snapshot_ids}
        )
    if isinstance(update, stock.AddSchemaUpdate | stock.SetCurrentSchemaUpdate):
        return lambda it: it.schema()
    if isinstance(update, stock.AddPartitionSpecUpdate | stock.SetDefaultSpecUpdate):
        return lambda it: it.spec()
    if isinstance(update, stock.AddSortOrderUpdate | stock.SetDefaultSortOrderUpdate):
        return lambda it: it.sort_order_by_id(it.default_sort_order_id)
    if isinstance(update, stock.UpgradeFormatVersionUpdate):
        return lambda it: it.format_version >= update.format_version
    if isinstance(update, stock.SetStatisticsUpdate | stock.RemoveStatisticsUpdate):
        return lambda it: [file for file in it.statistics if file.snapshot_id == update.snapshot_id]
    return None


def discard(
    files: Collection[str], store: Store, before: TableMetadata, now: TableMetadata
) -> None:
    """Deletes files that were written after `before`, unless a snapshot of `now` reaches them.

    What stays is an orphan, and no reason to fail.
    """
    store.uploads.abandon()
    try:
        unreached = _native.PathSet(list(files))
        old = {snapshot.snapshot_id for snapshot in before.snapshots}
        new = [it for it in now.snapshots if it.snapshot_id not in old]
        unreached -= _native.PathSet([snapshot.manifest_list for snapshot in new])
        manifests = manifests_of(store, new)
        unreached -= manifests.locations
        if not all(location.endswith(".avro") for location in files):
            reached = select(now, manifests, paths=unreached)
            unreached -= _native.PathSet(reached.paths("data") + reached.paths("deletes"))
        failures = delete_files(store.io, unreached.sorted())
    except Exception as error:
        failures = dict.fromkeys(files, repr(error))
    for location, failure in failures.items():
        _log.warning("could not delete the uncommitted file %r: %s", location, failure)
