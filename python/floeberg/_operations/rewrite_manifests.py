"""Commits regrouped manifests."""

import contextlib
import itertools
import uuid

from pyiceberg.exceptions import CommitFailedException
from pyiceberg.io import OutputFile
from pyiceberg.table import Table
from pyiceberg.table.refs import SnapshotRefType
from pyiceberg.table.snapshots import Operation
from pyiceberg.table.update import AssertTableUUID

from floeberg import _native
from floeberg._commit.snapshot import Staging, updates_for
from floeberg._hooks.registry import committing
from floeberg._operations.guards import attempts, check_may_change
from floeberg._operations.reach import reloaded
from floeberg._results import RewriteResult


class _Discarded:
    """An output file for a dry run."""

    location = "nowhere"

    def create(self, overwrite: bool = False) -> "_Discarded":
        return self

    def write(self, data: bytes) -> None:
        pass

    def close(self) -> None:
        pass


def staging_without_files(table: Table, snapshot_id: int | None) -> Staging:
    metadata = table.metadata
    return Staging(metadata, table.io, metadata.new_snapshot_id(), snapshot_id, _Discarded)  # type: ignore[arg-type]


def rewrite(table: Table, branch: str, *, dry_run: bool) -> RewriteResult:
    if dry_run:
        fresh = reloaded(table)
        staging = staging_without_files(fresh, _head(fresh, branch))
        return _result(staging, staging.native.regroup(), None, dry_run=True)
    with committing():
        result = _Rewrite(table, branch).run()
    table.refresh()
    return result


class _Rewrite:
    def __init__(self, table: Table, branch: str) -> None:
        self._table, self._branch = table, branch
        self._snapshot_id = table.metadata.new_snapshot_id()
        self._uuid, self._numbers = uuid.uuid4(), itertools.count()
        # What no snapshot is known to reach.
        self._manifests: list[str] = []
        self._lists: list[str] = []

    def run(self) -> RewriteResult:
        regrouped, failure = None, None
        self._table = reloaded(self._table)
        check_may_change(self._table)
        for attempt, _ in enumerate(attempts(self._table)):
            if attempt:
                self._table = reloaded(self._table)
            table, head = self._table, _head(self._table, self._branch)
            staging = Staging(table.metadata, table.io, self._snapshot_id, head, self._new_manifest)
            try:
                with staging.uploads:
                    if regrouped is None or not staging.native.replace(regrouped):
                        self._delete(self._manifests)
                        regrouped = staging.native.regroup()
                        staging.native.replace(regrouped)
                    if not regrouped.replaced:
                        return _result(staging, regrouped, None, dry_run=False)
                    result = _result(staging, regrouped, self._snapshot_id, dry_run=False)
                    summary = staging.summary(Operation.REPLACE, _properties(result, regrouped))
                    file = self._new_file(
                        f"snap-{self._snapshot_id}-{attempt}-{self._uuid}", self._lists
                    )
                    snapshot = staging.snapshot(self._snapshot_id, file, summary, table.metadata)
            except BaseException:
                self._delete(self._manifests, self._lists)
                raise
            updates, requirements = updates_for(snapshot, self._branch, table.metadata)
            try:
                table._do_commit(
                    updates, (*requirements, AssertTableUUID(uuid=table.metadata.table_uuid))
                )
            except CommitFailedException as error:
                failure = error
                # A client that sent it twice may hear of a conflict with itself.
                if reloaded(table).snapshot_by_id(self._snapshot_id) is None:
                    self._delete(self._lists)
                    continue
            return result
        self._delete(self._manifests)
        raise CommitFailedException(f"other commits kept coming first: {failure}")

    def _new_manifest(self) -> OutputFile:
        return self._new_file(f"{self._uuid}-m{next(self._numbers)}", self._manifests)

    def _new_file(self, name: str, written: list[str]) -> OutputFile:
        written.append(self._table.location_provider().new_metadata_location(f"{name}.avro"))
        return self._table.io.new_output(written[-1])

    def _delete(self, *groups: list[str]) -> None:
        for locations in groups:
            while locations:
                # What stays is an orphan, and no reason to fail.
                with contextlib.suppress(OSError):
                    self._table.io.delete(locations.pop())


def _head(table: Table, branch: str) -> int | None:
    ref = table.metadata.refs.get(branch)
    if ref is None and branch == "main":
        return None
    if ref is None or ref.snapshot_ref_type != SnapshotRefType.BRANCH:
        raise ValueError(f"the table has no branch {branch!r}")
    return ref.snapshot_id


def _result(
    staging: Staging, regrouped: _native.Regrouped, snapshot_id: int | None, *, dry_run: bool
) -> RewriteResult:
    before = len(staging.manifests.lengths())
    after = (
        staging.live_manifests - regrouped.replaced + regrouped.created
        if regrouped.replaced
        else before
    )
    return RewriteResult(before, after, regrouped.replaced, regrouped.entries, snapshot_id, dry_run)


def _properties(result: RewriteResult, regrouped: _native.Regrouped) -> dict[str, str]:
    """As Java names them."""
    return {
        "manifests-created": str(regrouped.created),
        "manifests-kept": str(result.manifests_after - regrouped.created),
        "manifests-replaced": str(regrouped.replaced),
        "entries-processed": str(regrouped.entries),
    }
