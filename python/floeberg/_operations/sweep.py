"""Deletes the old files under a table's location that nothing reaches.

`plan_sweep` changes nothing. `execute` looks at the table again first, since a commit may have
taken up an old file meanwhile, as `add_files` does.
"""

from __future__ import annotations

import functools
import posixpath
from collections.abc import Callable
from datetime import datetime, timedelta, timezone
from typing import NamedTuple

import pyarrow as pa
from pyiceberg.table import Table

from floeberg import _native
from floeberg._commit import catalog
from floeberg._operations import guards
from floeberg._operations.neighbours import spare_neighbours
from floeberg._operations.reach import named_files, read_lists, stream_of, version_hint
from floeberg._results import OrphanResult
from floeberg._storage.deleting import delete_files
from floeberg._storage.listing import Folder, leaves_by_a_link, list_folder

_USUAL_AGE = timedelta(days=3)
_LEAST_AGE = timedelta(days=1)


class SweepPlan(NamedTuple):
    table: Table
    folder: Folder
    listing: _native.Listing
    # The lists that `listing` has been shown.
    seen_lists: set[str]
    # The orphans' places in the folder.
    orphans: set[int]


def plan_sweep(table: Table, older_than: timedelta | datetime | None) -> SweepPlan:
    cutoff = guards.cutoff_of(_USUAL_AGE if older_than is None else older_than)
    if cutoff > datetime.now(timezone.utc) - _LEAST_AGE:
        raise ValueError(
            "older_than must be at least a day: younger files may be of running commits"
        )
    return catalog.despite_expiry(catalog.latest(table), lambda it: _plan(it, cutoff.timestamp()))


def preview(plan: SweepPlan) -> OrphanResult:
    return _result(plan.folder, sorted(plan.orphans), {}, dry_run=True)


def execute(
    plan: SweepPlan, progress: Callable[[int, int], None] = lambda done, total: None
) -> OrphanResult:
    guards.check_may_change(plan.table)
    catalog.despite_expiry(catalog.latest(plan.table), lambda it: _reach(plan, it))
    places = [place for place in plan.listing.unreached() if place in plan.orphans]
    locations = list(map(plan.folder.location, places))
    failed = delete_files(plan.table.io, locations, lambda count: progress(count, len(places)))
    deleted = [place for place in places if plan.folder.location(place) not in failed]
    return _result(plan.folder, deleted, failed, dry_run=False)


def _plan(table: Table, cutoff: float) -> SweepPlan:
    guards.check_collects_garbage(table)
    folder = list_folder(table.io, table.location().rstrip("/"))
    listing = _native.Listing(folder.root, folder.relative_paths)
    current = [it for it in [table.current_snapshot()] if it]
    if missing := listing.reach([it.manifest_list for it in current], read_lists(table, current)):
        raise ValueError(
            f"the listing of {folder.root!r} lacks files that the current snapshot needs, such "
            f"as {missing[0]!r}: they are lost, or the two sides are not spelled alike"
        )
    plan = SweepPlan(table, folder, listing, set(), set())
    table = catalog.latest(table)
    catalog.despite_expiry(table, lambda it: _reach(plan, it))
    spare_neighbours(table, folder, listing)
    may_look_in = functools.cache(functools.partial(_may_look_in, table, folder.root))
    for place in listing.unreached():
        changed = folder.describe(place).changed
        parent, name = posixpath.split(folder.relative_paths[place])
        if (
            changed is not None
            and changed < cutoff
            and not _is_hidden(name)
            and may_look_in(parent)
        ):
            plan.orphans.add(place)
    return plan


def _reach(plan: SweepPlan, table: Table) -> None:
    guards.check_collects_garbage(table)
    new = [it for it in table.snapshots() if it.manifest_list not in plan.seen_lists]
    named = [version_hint(table), *(location for location, _ in named_files(table))]
    plan.listing.reach(named, read_lists(table, new))
    plan.seen_lists.update(it.manifest_list for it in new)


def _is_hidden(name: str) -> bool:
    return name.startswith(("_", "."))


def _may_look_in(table: Table, root: str, folder: str) -> bool:
    fields = (field for spec in table.metadata.partition_specs for field in spec.fields)
    partitions = tuple(f"{field.name}=" for field in fields)
    is_hidden = any(_is_hidden(it) and not it.startswith(partitions) for it in folder.split("/"))
    return not is_hidden and not leaves_by_a_link(table.io, root, folder)


def _result(
    folder: Folder, places: list[int], failed: dict[str, str], *, dry_run: bool
) -> OrphanResult:
    sizes = [folder.describe(place).size for place in places]
    columns = {"path": list(map(folder.location, places)), "bytes": sizes}
    files = pa.table(columns, pa.schema({"path": pa.string(), "bytes": pa.int64()})).sort_by("path")
    listed = len(folder.relative_paths)
    return OrphanResult(listed, len(places), sum(sizes), failed, stream_of(files), dry_run)
