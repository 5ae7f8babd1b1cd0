"""The manifests that snapshots list."""

from collections.abc import Iterable

from pyiceberg.table.snapshots import Snapshot

from floeberg import _native
from floeberg._bridge.metadata import check_may_be_empty
from floeberg._storage import cache
from floeberg._storage.store import Store


def manifests_of(
    store: Store, snapshots: Iterable[Snapshot | None], *, cached: bool = False
) -> _native.Manifests:
    """A manifest that several of the snapshots list comes once."""
    by_list = {snapshot.manifest_list: snapshot for snapshot in snapshots if snapshot}
    through = (cache.current(), cache.scope_of(store.io)) if cached else None
    manifests = _native.Manifests(store, list(by_list), through)
    for location in by_list.keys() - manifests.live_files.keys():
        check_may_be_empty(by_list[location])
    return manifests
