"""Removes snapshots, and then deletes the files that only they reached."""

from __future__ import annotations

import contextlib
import json
from collections import Counter
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from pyiceberg.catalog import MetastoreCatalog
from pyiceberg.exceptions import CommitFailedException
from pyiceberg.table import Table, update
from pyiceberg.table.metadata import TableMetadata

from floeberg import _native
from floeberg._hooks.registry import committing
from floeberg._operations import guards
from floeberg._operations.reach import named_files, read_lists, reloaded, statistics_of
from floeberg._operations.retention import Outdated, outdated
from floeberg._results import ExpireResult
from floeberg._storage import folders as storage
from floeberg._storage import store as file_io

# Each round's files are found through the next one's, so those stay until it is done.
_ROUNDS = [("data", "delete", "statistics"), ("manifest",), ("manifest_list",)]
_JOURNAL = "_floeberg-expiry.json"


class Trail(NamedTuple):
    """The way from snapshots that are gone to their files. It is stored until those go too."""

    lists: list[str]
    # Each file's size, by its location.
    statistics: dict[str, int]


class _StillOutdated(update.AssertTableUUID):
    """For catalogs that check requirements here. A server knows no test for a new ref."""

    snapshot_ids: frozenset[int]
    refs: frozenset[str]

    def validate(self, base_metadata: TableMetadata | None) -> None:  # type: ignore[override]
        super().validate(base_metadata)
        assert base_metadata is not None
        heads = {it.snapshot_id for name, it in base_metadata.refs.items() if name not in self.refs}
        if heads & self.snapshot_ids or not self.snapshot_ids <= {
            it.snapshot_id for it in base_metadata.snapshots
        }:
            raise CommitFailedException("a snapshot to expire has got a ref, or has gone")


class Expiry:
    """It finds all that it would remove as it is made."""

    def __init__(
        self, table: Table, older_than: timedelta | datetime | None, retain_last: int | None
    ) -> None:
        if retain_last is not None and retain_last < 1:
            raise ValueError(f"retain_last must be at least 1, not {retain_last}")
        self._given, self._retain_last = table, retain_last
        self._cutoff = None if older_than is None else guards.cutoff_of(older_than)
        self._plan(reloaded(table))

    def _plan(self, table: Table) -> None:
        guards.check_collects_garbage(table)
        self._table, metadata = table, table.metadata
        self._outdated = outdated(metadata, self._cutoff, self._retain_last)
        going, unfinished = self._outdated.snapshot_ids, self._read_journal()
        kept = [it for it in metadata.snapshots if it.snapshot_id not in going]
        lists = [it.manifest_list for it in metadata.snapshots if it.snapshot_id in going]
        statistics = {path: size for id, path, size in statistics_of(metadata) if id in going}
        # An earlier run has deleted some of what its journal leads to.
        left = storage.existing(
            table.io, set(unfinished.lists) - {it.manifest_list for it in metadata.snapshots}
        )
        left_statistics = storage.existing(table.io, unfinished.statistics)
        self._trail = Trail(
            [*lists, *left], statistics | {it: unfinished.statistics[it] for it in left_statistics}
        )
        self._has_journal, self._spared = any(unfinished), {it.manifest_list for it in kept}
        staying = read_lists(table, kept if any(self._trail) else [])
        manifests = _native.other_manifests(self._trail.lists, staying)
        if left:
            found = manifests.lengths().keys()
            manifests = manifests.without(
                _native.PathSet(list(found - set(storage.existing(table.io, found))))
            )
        self._expired = _native.Expired(self._trail.lists, manifests)
        for location, size in self._trail.statistics.items():
            self._expired.add_statistics(location, size)
        named = [path for id, path, _ in statistics_of(metadata) if id not in going]
        self._expired.spare([*self._spared, *named], staying)

    def preview(self) -> ExpireResult:
        return self._result(pa.table(self._expired.files()), {}, dry_run=True)

    def carry_out(self, progress: storage.Progress = lambda done, total: None) -> ExpireResult:
        guards.check_may_change(self._table, removes_snapshots=True)
        self._commit()
        if not any(self._trail) and not self._has_journal:
            return self._result(pa.table(self._expired.files()), {}, dry_run=False)
        table = reloaded(self._table)
        guards.check_collects_garbage(table)
        new = [it for it in table.snapshots() if it.manifest_list not in self._spared]
        self._expired.spare(
            [location for location, _ in named_files(table)], read_lists(table, new)
        )
        files, done, failed = pa.table(self._expired.files()), [], dict[str, str]()
        for kinds in _ROUNDS:
            locations = files.filter(pc.field("kind").isin(kinds))["path"].to_pylist()
            failed = storage.delete_files(
                table.io, locations, lambda count, _: progress(count, len(files))
            )
            done += [location for location in locations if location not in failed]
            if failed:
                break
        else:
            with contextlib.suppress(FileNotFoundError):
                table.io.delete(self._journal())
        self._given.refresh()
        return self._result(
            files.filter(pc.is_in(files["path"], pa.array(done, pa.string()))),
            failed,
            dry_run=False,
        )

    def _commit(self) -> None:
        failure = None
        for _ in guards.attempts(self._table):
            table = reloaded(self._table)
            now = outdated(table.metadata, self._cutoff, self._retain_last)
            if not (
                self._outdated.snapshot_ids <= now.snapshot_ids and self._outdated.refs <= now.refs
            ):
                self._plan(table)
            if not any(self._outdated):
                return None
            self._write_journal()
            try:
                with committing():
                    return table._do_commit(*_changes(table, self._outdated))
            except CommitFailedException as error:
                failure = error
        raise CommitFailedException(f"other commits kept coming first: {failure}")

    def _result(self, files: pa.Table, failed: dict[str, str], *, dry_run: bool) -> ExpireResult:
        kinds = Counter(
            {it["values"]: it["counts"] for it in pc.value_counts(files["kind"]).to_pylist()}
        )
        return ExpireResult(
            snapshots_expired=len(self._outdated.snapshot_ids),
            refs_removed=tuple(sorted(self._outdated.refs)),
            data_files=kinds["data"],
            delete_files=kinds["delete"],
            manifests=kinds["manifest"],
            manifest_lists=kinds["manifest_list"],
            statistics_files=kinds["statistics"],
            bytes_freed=pc.sum(files["bytes"]).as_py() or 0,
            failed=failed,
            files=stream_of(files),
            dry_run=dry_run,
        )

    def _journal(self) -> str:
        return self._table.location_provider().new_metadata_location(_JOURNAL)

    def _read_journal(self) -> Trail:
        try:
            stored = json.loads(file_io.read(self._table.io, self._journal()).data)
        # A run that was killed while it wrote the journal had not committed yet.
        except (FileNotFoundError, PermissionError, ValueError):
            return Trail([], {})
        is_own = stored.pop("table") == str(self._table.metadata.table_uuid)
        return Trail(**stored) if is_own else Trail([], {})

    def _write_journal(self) -> None:
        text = json.dumps({"table": str(self._table.metadata.table_uuid), **self._trail._asdict()})
        file_io.write(self._table.io.new_output(self._journal()), text.encode())
        self._has_journal = True


def stream_of(files: pa.Table) -> _native.ArrowStream:
    return _native.stream_of(files.to_batches() or [pa.RecordBatch.from_pylist([], files.schema)])


def _changes(table: Table, going: Outdated) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    metadata, ids = table.metadata, going.snapshot_ids
    updates: list[Any] = [
        update.RemoveSnapshotRefUpdate.model_validate({"ref-name": name})
        for name in sorted(going.refs)
    ]
    statistics: dict[Any, list[Any]] = {
        update.RemoveStatisticsUpdate: metadata.statistics,
        update.RemovePartitionStatisticsUpdate: metadata.partition_statistics,
    }
    for kind, files in statistics.items():
        described = ids & {it.snapshot_id for it in files}
        updates += [kind.model_validate({"snapshot-id": it}) for it in sorted(described)]
    if ids:
        updates.append(update.RemoveSnapshotsUpdate.model_validate({"snapshot-ids": sorted(ids)}))
    is_checked_here = isinstance(table.catalog, MetastoreCatalog)
    fixed_refs = going.refs if is_checked_here else metadata.refs
    requirements: list[Any] = [
        update.AssertRefSnapshotId.model_validate(
            {"ref": name, "snapshot-id": metadata.refs[name].snapshot_id}
        )
        for name in fixed_refs
    ]
    if is_checked_here:
        requirements.append(_StillOutdated(uuid=metadata.table_uuid, **going._asdict()))
    return tuple(updates), (*requirements, update.AssertTableUUID(uuid=metadata.table_uuid))
