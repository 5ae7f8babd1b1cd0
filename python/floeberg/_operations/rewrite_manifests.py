"""Regroups a branch's entries into manifests of the target size, ordered by partition.

Manifests that other commits add meanwhile are kept. If one of its own sources changes, it starts
again.
"""

import functools
from dataclasses import replace

from pyiceberg.table import Table
from pyiceberg.table.refs import SnapshotRefType
from pyiceberg.table.snapshots import Operation, Snapshot

from floeberg import _native
from floeberg._commit import catalog, loop
from floeberg._commit.change import MAIN, Step, Target, View
from floeberg._commit.snapshot import FileNames, new_commit
from floeberg._operations.guards import check_may_change
from floeberg._results import RewriteResult
from floeberg._storage.manifests import manifests_of
from floeberg._storage.store import Store


def rewrite_manifests(table: Table, branch: str, *, dry_run: bool) -> RewriteResult:
    fresh = catalog.latest(table)
    results = list[RewriteResult]()
    if dry_run:
        _regroup(View(fresh.metadata, fresh.metadata, Store(fresh.io)), branch, results, True)
        return results[-1]
    check_may_change(fresh)
    draft = loop.commit(fresh, functools.partial(_regroup, branch=branch, results=results))
    catalog.adopt(table, fresh)
    if (snapshot := draft.metadata.snapshot_by_id(results[-1].snapshot_id or -1)) is None:
        return results[-1]
    # Other commits may have added manifests meanwhile.
    summary = snapshot.summary.additional_properties if snapshot.summary else {}
    after = int(summary["manifests-kept"]) + int(summary["manifests-created"])
    return replace(results[-1], manifests_after=after)


def head_of(view: View, branch: str) -> Snapshot | None:
    ref = view.metadata.refs.get(branch)
    if (ref is None and branch != MAIN) or (
        ref and ref.snapshot_ref_type != SnapshotRefType.BRANCH
    ):
        raise ValueError(f"the table has no branch {branch!r}")
    return view.head(branch)


def count_regroupable(view: View, manifests: _native.Manifests) -> int:
    return new_commit(view.metadata, manifests, 0, _discard).count_regroupable()


def _discard(_: bytes) -> str:
    return "nowhere"


def _regroup(view: View, branch: str, results: list[RewriteResult], dry_run: bool = False) -> Step:
    manifests = manifests_of(view.store, [head_of(view, branch)])
    change = view.change(Operation.REPLACE, Target(branch, {}))
    save = _discard if dry_run else FileNames(view).save_manifest
    commit = new_commit(view.metadata, manifests, change.snapshot_id, save)
    regrouped = commit.regroup()
    before = len(manifests.locations)
    if not regrouped.replaced:
        results.append(RewriteResult(before, before, 0, 0, None, dry_run))
        return Step()
    after = commit.manifest_count - regrouped.replaced + regrouped.created
    snapshot_id = None if dry_run else change.snapshot_id
    results.append(
        RewriteResult(before, after, regrouped.replaced, regrouped.entries, snapshot_id, dry_run)
    )
    redo = functools.partial(_regroup, branch=branch, results=results)
    return Step((replace(change, regrouped=regrouped),), redo=redo)
