"""Which snapshots and refs a table's rules let go. The rules are Java's."""

import time
from datetime import datetime
from typing import NamedTuple

from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.refs import SnapshotRefType

from floeberg._bridge.metadata import ancestors

_FIVE_DAYS_MS = 5 * 24 * 3600 * 1000


class Outdated(NamedTuple):
    snapshot_ids: frozenset[int]
    refs: frozenset[str]


class Retention(NamedTuple):
    """What a caller asks for, in place of the table's properties."""

    older_than: datetime | None = None
    retain_last: int | None = None


def outdated(metadata: TableMetadata, retention: Retention) -> Outdated:
    older_than, retain_last = retention

    def setting(name: str, default: float) -> float:
        return (
            int(metadata.properties[key])
            if (key := f"history.expire.{name}") in metadata.properties
            else default
        )

    now, times = time.time() * 1000, {it.snapshot_id: it.timestamp_ms for it in metadata.snapshots}
    cutoff = (
        older_than.timestamp() * 1000
        if older_than
        else now - setting("max-snapshot-age-ms", _FIVE_DAYS_MS)
    )
    least = retain_last or setting("min-snapshots-to-keep", 1)
    kept: set[int] = set()
    referenced: set[int] = set()
    old_refs = set()
    for name, ref in metadata.refs.items():
        if ref.snapshot_id not in times:
            raise ValueError(f"the ref {name!r} points to a snapshot that the metadata lacks")
        if name != "main" and now - times[ref.snapshot_id] > (
            ref.max_ref_age_ms or setting("max-ref-age-ms", now)
        ):
            old_refs.add(name)
            continue
        kept.add(ref.snapshot_id)
        if ref.snapshot_ref_type == SnapshotRefType.BRANCH:
            line = [it.snapshot_id for it in ancestors(metadata, ref.snapshot_id)]
            referenced.update(line)
            own_cutoff = now - ref.max_snapshot_age_ms if ref.max_snapshot_age_ms else cutoff
            for count, snapshot_id in enumerate(line):
                if (
                    count >= (ref.min_snapshots_to_keep or least)
                    and times[snapshot_id] < own_cutoff
                ):
                    break
                kept.add(snapshot_id)
    # Such as staged ones.
    kept.update(it for it, made in times.items() if it not in referenced and made >= cutoff)
    return Outdated(frozenset(times.keys() - kept), frozenset(old_refs))
