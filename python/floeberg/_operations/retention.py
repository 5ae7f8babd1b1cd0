"""Which snapshots and refs a table's rules let go. The rules are Java's."""

import time
from collections import Counter
from datetime import datetime, timedelta
from typing import NamedTuple

from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.refs import SnapshotRefType

from floeberg._bridge import properties
from floeberg._bridge.metadata import ancestors


class Outdated(NamedTuple):
    snapshot_ids: frozenset[int]
    refs: frozenset[str]


class Retention(NamedTuple):
    """What a caller asks for, in place of the table's properties."""

    older_than: datetime | None = None
    retain_last: int | None = None


class Selection(NamedTuple):
    outdated: Outdated
    # Each rule that keeps snapshots, with their number. A snapshot counts for one rule.
    reasons_to_keep: dict[str, int]


def apply_retention(metadata: TableMetadata, retention: Retention) -> Selection:
    kept, old_refs = _apply_rules(metadata, retention)
    going = frozenset(it.snapshot_id for it in metadata.snapshots if it.snapshot_id not in kept)
    return Selection(Outdated(going, old_refs), dict(Counter(kept.values())))


class _Rule(NamedTuple):
    limit: float
    text: str


def _apply_rules(
    metadata: TableMetadata, retention: Retention
) -> tuple[dict[int, str], frozenset[str]]:
    """The snapshots that stay, each with the rule that keeps it, and the refs that go."""
    older_than, retain_last = retention
    now = time.time() * 1000
    times = {it.snapshot_id: it.timestamp_ms for it in metadata.snapshots}

    def by_age(milliseconds: float, source: str) -> _Rule:
        return _Rule(now - milliseconds, f"younger than {_span(milliseconds)} ({source})")

    def by_count(count: int, source: str) -> _Rule:
        return _Rule(count, f"among the last {count:,} of a branch ({source})")

    age = by_age(properties.SNAPSHOT_AGE_MS.of(metadata), properties.SNAPSHOT_AGE_MS.name)
    if older_than:
        age = _Rule(
            older_than.timestamp() * 1000, f"made after {older_than:%Y-%m-%d %H:%M %Z} (older_than)"
        )
    least = by_count(properties.SNAPSHOTS_KEPT.of(metadata), properties.SNAPSHOTS_KEPT.name)
    if retain_last:
        least = by_count(retain_last, "retain_last")
    kept = dict[int, str]()
    referenced = set[int]()
    old_refs = set[str]()
    for name, ref in metadata.refs.items():
        if ref.snapshot_id not in times:
            raise ValueError(f"the ref {name!r} points to a snapshot that the metadata lacks")
        ref_age = ref.max_ref_age_ms or properties.REF_AGE_MS.of(metadata)
        if name != "main" and now - times[ref.snapshot_id] > ref_age:
            old_refs.add(name)
            continue
        if ref.snapshot_ref_type == SnapshotRefType.BRANCH:
            line = [it.snapshot_id for it in ancestors(metadata, ref.snapshot_id)]
            referenced.update(line)
            own = f"the rule of branch {name}"
            own_age = by_age(ref.max_snapshot_age_ms, own) if ref.max_snapshot_age_ms else age
            own_least = (
                by_count(ref.min_snapshots_to_keep, own) if ref.min_snapshots_to_keep else least
            )
            for count, snapshot_id in enumerate(line):
                if count >= own_least.limit and times[snapshot_id] < own_age.limit:
                    break
                kept.setdefault(
                    snapshot_id, (own_least if count < own_least.limit else own_age).text
                )
        kept.setdefault(ref.snapshot_id, f"the snapshot of {name}")
    # Snapshots that are on no branch, such as staged ones, stay while they are young.
    young = (it for it, made in times.items() if it not in referenced and made >= age.limit)
    return dict.fromkeys(young, age.text) | kept, frozenset(old_refs)


def _span(milliseconds: float) -> str:
    # A `timedelta` cannot hold the age that some tables give for "never".
    text = str(timedelta(milliseconds=min(milliseconds, 1e16)))
    return text.removesuffix(", 0:00:00")
