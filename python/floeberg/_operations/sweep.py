"""Finds and deletes the old files under a table's location that nothing reaches."""

from __future__ import annotations

import posixpath
import re
from datetime import datetime, timedelta, timezone

import pyarrow as pa
from pyiceberg.serializers import FromInputFile
from pyiceberg.table import Table

from floeberg import _native
from floeberg._operations import guards
from floeberg._operations.expire import stream_of
from floeberg._operations.reach import named_files, read_lists, reloaded, version_hint
from floeberg._results import OrphanResult
from floeberg._storage import folders as storage
from floeberg._storage import store as file_io

_USUAL_AGE, _LEAST_AGE = timedelta(days=3), timedelta(days=1)
_METADATA_ENDINGS = (".metadata.json", ".metadata.json.gz")


class Sweep:
    """It finds all that it would delete as it is made."""

    def __init__(self, table: Table, older_than: timedelta | datetime | None) -> None:
        cutoff = guards.cutoff_of(_USUAL_AGE if older_than is None else older_than)
        if cutoff > datetime.now(timezone.utc) - _LEAST_AGE:
            raise ValueError(
                "older_than must be at least a day: younger files may be of running commits"
            )
        self._table = table = reloaded(table)
        guards.check_collects_garbage(table)
        self._root = table.location().rstrip("/")
        self._folder = storage.list_folder(table.io, self._root)
        self._listing = _native.Listing(self._root, self._folder.relative_paths)
        self._check_listing_is_whole()
        self._seen_lists: set[str] = set()
        self._open_folders: dict[str, bool] = {}
        unreached = self._unreached_now()
        self._check_no_other_table(unreached)
        self._old = {place for place in unreached if self._may_go(place, cutoff.timestamp())}

    def preview(self) -> OrphanResult:
        return self._result(sorted(self._old), {}, dry_run=True)

    def carry_out(self, progress: storage.Progress = lambda done, total: None) -> OrphanResult:
        guards.check_may_change(self._table)
        places = [place for place in self._unreached_now() if place in self._old]
        failed = storage.delete_files(self._table.io, list(map(self._location, places)), progress)
        return self._result(
            [it for it in places if self._location(it) not in failed], failed, dry_run=False
        )

    def _location(self, place: int) -> str:
        return f"{self._root}/{self._folder.relative_paths[place]}"

    def _check_listing_is_whole(self) -> None:
        current = [it for it in [self._table.current_snapshot()] if it]
        named = [it.manifest_list for it in current]
        if missing := self._listing.reach(named, read_lists(self._table, current)):
            raise ValueError(
                f"the listing of {self._root!r} lacks files that the current snapshot needs, such "
                f"as {missing[0]!r}: they are lost, or the two sides are not spelled alike"
            )

    def _unreached_now(self) -> list[int]:
        """A commit may have taken up an old file meanwhile, as `add_files` does."""
        self._table = table = reloaded(self._table)
        guards.check_collects_garbage(table)
        new = [it for it in table.snapshots() if it.manifest_list not in self._seen_lists]
        self._seen_lists.update(it.manifest_list for it in new)
        named = [version_hint(table), *(location for location, _ in named_files(table))]
        self._listing.reach(named, read_lists(table, new))
        return self._listing.unreached()

    def _check_no_other_table(self, unreached: list[int]) -> None:
        paths = self._folder.relative_paths
        # An empty file is what a failed write leaves.
        suspects = [
            it
            for it in unreached
            if paths[it].endswith(_METADATA_ENDINGS) and self._folder.describe(it)[0]
        ]
        with file_io.new_pool(file_io.concurrent_requests()) as pool:
            for place, uuid in zip(suspects, pool.map(self._table_uuid, suspects), strict=True):
                if uuid != str(self._table.metadata.table_uuid):
                    raise ValueError(
                        f"{self._location(place)!r} is another table's metadata, "
                        "so files under this table's location may be that table's"
                    )

    def _table_uuid(self, place: int) -> str:
        file = self._table.io.new_input(self._location(place))
        with file.open() as stream:
            start = re.search(rb'"table-uuid"\s*:\s*"([\w-]+)"', stream.read(4096))
        return (
            start[1].decode().lower()
            if start
            else str(FromInputFile.table_metadata(file).table_uuid)
        )

    def _may_go(self, place: int, cutoff: float) -> bool:
        changed, path = self._folder.describe(place)[1], self._folder.relative_paths[place]
        if changed is None or changed >= cutoff:
            return False
        folder, name = posixpath.split(path)
        return not name.startswith(("_", ".")) and self._may_look_in(folder)

    def _may_look_in(self, folder: str) -> bool:
        if folder not in self._open_folders:
            fields = (
                field for spec in self._table.metadata.partition_specs for field in spec.fields
            )
            partitions = tuple(f"{field.name}=" for field in fields)
            is_hidden = any(
                it.startswith(("_", ".")) and not it.startswith(partitions)
                for it in folder.split("/")
            )
            is_linked = storage.leaves_by_a_link(self._table.io, self._root, folder)
            self._open_folders[folder] = not is_hidden and not is_linked
        return self._open_folders[folder]

    def _result(self, places: list[int], failed: dict[str, str], *, dry_run: bool) -> OrphanResult:
        sizes = [self._folder.describe(place)[0] for place in places]
        columns = {"path": list(map(self._location, places)), "bytes": sizes}
        files = pa.table(columns, pa.schema({"path": pa.string(), "bytes": pa.int64()})).sort_by(
            "path"
        )
        return OrphanResult(
            len(self._folder.relative_paths),
            len(places),
            sum(sizes),
            failed,
            stream_of(files),
            dry_run,
        )
