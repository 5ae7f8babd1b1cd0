"""The one loop that commits."""

from __future__ import annotations

import contextlib
import logging
import random
import time
from collections.abc import Callable, Iterable, Iterator

from pyiceberg import exceptions
from pyiceberg.exceptions import CommitFailedException
from pyiceberg.table import Table
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.update import TableRequirement

from floeberg._bridge import properties
from floeberg._commit import catalog, outcome, updates
from floeberg._commit.change import Step, View
from floeberg._commit.draft import Draft
from floeberg._storage.store import Store

_log = logging.getLogger("floeberg")

# After one of these the request is over. After any other error it may still be on its way.
_REFUSALS = (
    CommitFailedException,
    ValueError,
    exceptions.AuthorizationExpiredError,
    exceptions.BadRequestError,
    exceptions.ForbiddenError,
    exceptions.UnauthorizedError,
    exceptions.ValidationError,
    exceptions.ValidationException,
)
# Java refuses a snapshot that is a minute older than the table's last update.
_OLDEST_SNAPSHOT_MS = 30_000

Replay = Callable[[Draft, TableMetadata], Draft]


class Commit:
    """Sends a draft, and after each conflict the same steps on the table as it is then."""

    def __init__(self, table: Table, draft: Draft, replay: Replay = Draft.on) -> None:
        self._table = table
        self._replay = replay
        self._first_base = draft.base
        self.draft = draft
        # Whether the commit may have landed unseen. While it may, no file is deleted.
        self.is_in_doubt = False

    def run(self) -> None:
        try:
            self._attempt_until_done()
        except BaseException:
            if not self.is_in_doubt:
                self._discard(set(self.draft.store.written))
            raise
        self._discard(set(self.draft.store.written) - set(self.draft.files))

    def _attempt_until_done(self) -> None:
        waits = _waits(self.draft.base)
        is_copied = bool(self.draft.store.shared)
        if (is_old := _is_old(self.draft)) or is_copied or self._needs_a_look():
            now = catalog.refresh(self._table)
            if is_copied and outcome.has_landed(self.draft, now, int(time.time() * 1000)):
                return
            if is_old or now != self.draft.base:
                self._catch_up(now)
        while self.draft.updates:
            self.draft.store.uploads.flush()
            sent_ms = int(time.time() * 1000)
            self.is_in_doubt = True
            try:
                catalog.send(self._table, self.draft.updates, self._requirements())
            except Exception as error:
                if (later := self._state_to_retry_on(error, sent_ms, waits)) is not None:
                    self._catch_up(later)
                    continue
            self.is_in_doubt = False
            return

    def _state_to_retry_on(
        self, error: Exception, sent_ms: int, waits: Iterator[float]
    ) -> TableMetadata | None:
        """None if the commit has landed in spite of the error. If it is over, this raises."""
        if catalog.came_before_the_swap(error):
            self.is_in_doubt = False
            raise error
        is_conflict = isinstance(error, CommitFailedException)
        wait = next(waits, None)
        if is_conflict and wait is not None:
            _log.info("another commit came first; trying again in %.0f ms", 1e3 * wait)
            time.sleep(wait)
        try:
            now = catalog.refresh(self._table)
        except Exception:
            if is_conflict:
                raise
            raise error from error.__cause__
        if outcome.has_landed(self.draft, now, sent_ms):
            return None
        self.is_in_doubt = not isinstance(error, _REFUSALS)
        # Java's server answers 400 when another branch has taken the sequence number.
        is_overtaken = isinstance(error, exceptions.BadRequestError) and now != self.draft.base
        if (
            wait is None
            or not (is_conflict or is_overtaken)
            or not catalog.has_catalog(self._table)
        ):
            raise error
        return now

    def _catch_up(self, now: TableMetadata) -> None:
        self.draft = caught_up(self._table, self.draft, now, self._replay)

    def _needs_a_look(self) -> bool:
        """Whether the catalog's own checks would miss a commit that is in the way."""
        if not self.draft.updates:
            return catalog.has_catalog(self._table)
        if not catalog.has_server(self._table):
            return False
        return updates.need_latest_state(self.draft.updates) or self._starts_a_line_on_a_server()

    def _starts_a_line_on_a_server(self) -> bool:
        """Java's server takes any sequence number from a snapshot without a parent."""
        snapshots = updates.added_snapshots(self.draft.updates)
        return catalog.has_server(self._table) and any(
            not it.parent_snapshot_id for it in snapshots
        )

    def _requirements(self) -> list[TableRequirement]:
        base = self.draft.base
        requirements = self.draft.requirements()
        if self._starts_a_line_on_a_server():
            requirements += [updates.ref_unchanged(name, base) for name in base.refs]
        return list(dict.fromkeys(requirements))

    def _discard(self, files: set[str]) -> None:
        if files := files - self.draft.store.shared:
            outcome.discard(files, self.draft.store, self._first_base, self._table.metadata)


def commit(table: Table, operation: Callable[[View], Step], written: Iterable[str] = ()) -> Draft:
    """Commits one operation on the handle's state, and gives the draft that landed.

    `written` are files that were made for it before. Those go that its step does not name.
    """
    draft = Draft.of(table.metadata, Store(table.io, remembers=True))
    draft.store.written += written
    with files_gone_on_error(draft):
        catalog.check_may_commit(table)
        draft = extended(table, draft, draft.run(operation))
    loop = Commit(table, draft)
    if draft.updates:
        loop.run()
    elif draft.store.written:
        outcome.discard(draft.store.written, draft.store, draft.base, draft.base)
    return loop.draft


@contextlib.contextmanager
def files_gone_on_error(draft: Draft) -> Iterator[None]:
    try:
        yield
    except BaseException:
        outcome.discard(draft.store.written, draft.store, draft.base, draft.base)
        raise


def extended(table: Table, draft: Draft, step: Step, replay: Replay = Draft.on) -> Draft:
    """The draft with one more step. Its files may still be on their way."""
    try:
        draft = draft.with_step(step)
    except FileNotFoundError:
        # An append needs only its parent's list, which may have expired.
        if (now := catalog.refresh(table)) == draft.base:
            raise
        draft = caught_up(table, draft.with_unapplied(step), now, replay)
    return draft


def caught_up(table: Table, draft: Draft, now: TableMetadata, replay: Replay) -> Draft:
    def replayed(handle: Table) -> Draft:
        catalog.adopt(table, handle)
        catalog.check_may_commit(handle)
        draft.store.io = handle.io
        return replay(draft, handle.metadata)

    pinned = Table(
        table.name(), now, table.metadata_location, table.io, table.catalog, table.config
    )
    return catalog.despite_expiry(pinned, replayed)


def _is_old(draft: Draft) -> bool:
    own = {change.snapshot_id for step in draft.steps for change in step.changes}
    times = [
        it.timestamp_ms for it in updates.added_snapshots(draft.updates) if it.snapshot_id in own
    ]
    is_old = bool(times) and time.time() * 1000 - min(times) > _OLDEST_SNAPSHOT_MS
    return is_old and draft.can_be_replayed


def _waits(metadata: TableMetadata) -> Iterator[float]:
    """The seconds before each retry that the table allows."""
    deadline = time.monotonic() + properties.RETRY_TIMEOUT_MS.of(metadata) / 1000
    least = properties.RETRY_MIN_WAIT_MS.of(metadata)
    most = properties.RETRY_MAX_WAIT_MS.of(metadata)
    retries = range(properties.RETRIES.of(metadata))
    waits = (max(min(least * 2**retry, most), 0) * random.uniform(1, 1.1) for retry in retries)
    return (wait / 1000 for wait in waits if time.monotonic() < deadline)
