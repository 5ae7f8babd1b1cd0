"""What `explain` and the maintenance functions return."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from datetime import datetime
from typing import Any

from floeberg._native import ArrowStream

_NOTHING = "nothing to do"


class Report:
    """Prints as one line for each figure."""

    def figures(self: Any) -> dict[str, Any]:
        values = {it.name: getattr(self, it.name) for it in fields(self)}
        return {name: it for name, it in values.items() if not isinstance(it, ArrowStream)}

    def __str__(self) -> str:
        figures = {name.replace("_", " "): _lines(name, it) for name, it in self.figures().items()}
        width = max(map(len, figures))
        indent = "\n" + " " * (width + 2)
        return "\n".join(f"{name:{width}}  {indent.join(it)}" for name, it in figures.items() if it)


def _lines(name: str, value: Any) -> list[str]:
    if value is None:
        return []
    if isinstance(value, bool):
        return ["yes" if value else "no"]
    if isinstance(value, int | float) and "bytes" in name:
        return [size_text(value)]
    if isinstance(value, int | float) and not name.endswith("id"):
        return [f"{round(value, 2):,}"]
    if isinstance(value, Mapping):
        value = tuple(f"{key}: {item}" for key, item in value.items())
    return [printable(str(item)) for item in (value if isinstance(value, tuple) else [value])]


def printable(text: str) -> str:
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def size_text(size: float) -> str:
    power = min(max(int(size).bit_length() - 1, 0) // 10, 5)
    return f"{size / 1024**power:,.1f} {' KMGTP'[power]}iB" if power else f"{size:,.0f} B"


@dataclass(frozen=True)
class CompactionResult(Report):
    """What `rewrite_data_files` has done. A dry run knows only what it would read."""

    groups: int
    """The number of groups of files that were committed."""
    files_rewritten: int
    """The number of data files that were written again."""
    bytes_rewritten: int
    """The size of the files that were written again."""
    files_added: int
    """The number of data files that have taken their place."""
    bytes_added: int
    """The size of the new files."""
    rows: int
    """The number of rows in the new files."""
    delete_files_removed: int
    """The number of delete files and vectors that applied to no file any more."""
    groups_left_out: int
    """The number of groups in which another commit has changed a file meanwhile."""
    changed_files: tuple[str, ...]
    """The location of one changed file for each group that was left out."""
    snapshot_ids: tuple[int, ...] = field(compare=False)
    """The snapshots that were committed, in their order."""
    files: ArrowStream = field(compare=False, repr=False)
    """The `group`, `path` and `bytes` of each file that was written again."""
    dry_run: bool = field(compare=False)
    """Whether nothing was changed."""


@dataclass(frozen=True)
class RewriteResult(Report):
    """What `rewrite_manifests` has done, or would do."""

    manifests_before: int
    """The number of manifests that the branch had."""
    manifests_after: int
    """The number of manifests that it has afterwards."""
    manifests_replaced: int
    """The number of manifests whose entries were regrouped."""
    entries_moved: int
    """The number of live entries in the manifests that were replaced."""
    snapshot_id: int | None = field(compare=False)
    """The new snapshot, or None if nothing was committed."""
    dry_run: bool = field(compare=False)
    """Whether nothing was changed."""


@dataclass(frozen=True)
class ExpireResult(Report):
    """What `expire_snapshots` has done, or would do."""

    snapshots_expired: int
    """The number of snapshots that were removed from the table."""
    snapshots_kept: Mapping[str, int] = field(compare=False)
    """Each rule that keeps snapshots, with their number."""
    refs_removed: tuple[str, ...]
    """The names of the branches and tags that were past their age."""
    data_files: int
    """The number of data files that were deleted."""
    delete_files: int
    """The number of delete files that were deleted."""
    manifests: int
    """The number of manifests that were deleted."""
    manifest_lists: int
    """The number of manifest lists that were deleted."""
    statistics_files: int
    """The number of statistics files that were deleted."""
    bytes_freed: int
    """The size of all deleted files."""
    failed: Mapping[str, str]
    """The error for each file that could not be deleted. No figure counts those."""
    files: ArrowStream = field(compare=False, repr=False)
    """The `path`, `kind` and `bytes` of each deleted file."""
    dry_run: bool = field(compare=False)
    """Whether nothing was changed."""


@dataclass(frozen=True)
class OrphanResult(Report):
    """What `remove_orphan_files` has done, or would do."""

    files_listed: int
    """The number of files under the table's location."""
    orphans: int
    """The number of files that were deleted."""
    bytes_freed: int
    """The size of the deleted files."""
    failed: Mapping[str, str]
    """The error for each file that could not be deleted. No figure counts those."""
    files: ArrowStream = field(compare=False, repr=False)
    """The `path` and `bytes` of each deleted file."""
    dry_run: bool = field(compare=False)
    """Whether nothing was changed."""


@dataclass(frozen=True)
class MaintenanceResult:
    """What `maintain` has done, or would do. It prints as one line for each job."""

    compaction: CompactionResult
    """The result of `rewrite_data_files`."""
    manifests: RewriteResult
    """The result of `rewrite_manifests`."""
    expiry: ExpireResult | None
    """The result of `expire_snapshots`, or None if that was skipped."""
    orphans: OrphanResult | None
    """The result of `remove_orphan_files`, or None if that was skipped."""
    skipped: Mapping[str, str]
    """The reason for each job that the table does not allow."""
    dry_run: bool = field(compare=False)
    """Whether nothing was changed."""

    @property
    def failed(self) -> dict[str, str]:
        """The error for each file that could not be deleted."""
        return {
            path: error
            for it in (self.expiry, self.orphans)
            if it
            for path, error in it.failed.items()
        }

    def __str__(self) -> str:
        compaction, manifests = self.compaction, self.manifests
        compacted = f"{compaction.files_rewritten:,} files, {size_text(compaction.bytes_rewritten)}"
        if compaction.files_added:
            compacted += f", into {compaction.files_added:,}"
        if compaction.groups_left_out:
            compacted += f"; {compaction.groups_left_out:,} groups were changed meanwhile"
        regrouped = f"{manifests.manifests_before:,} into {manifests.manifests_after:,}"
        jobs = {
            "compact": compacted if compaction.groups + compaction.groups_left_out else _NOTHING,
            "rewrite-manifests": regrouped if manifests.manifests_replaced else _NOTHING,
        }
        if expiry := self.expiry:
            jobs["expire"] = (
                f"{expiry.snapshots_expired:,} snapshots, {size_text(expiry.bytes_freed)}"
            )
        if orphans := self.orphans:
            jobs["orphans"] = f"{orphans.orphans:,} files, {size_text(orphans.bytes_freed)}"
        jobs |= {job: f"skipped: {reason}" for job, reason in self.skipped.items()}
        return "\n".join(f"{job:17}  {text}" for job, text in jobs.items())


@dataclass(frozen=True)
class PartitionSize:
    """One of the largest partitions, in `Health`."""

    partition: str
    """Its values, as in `region=east/day=2026-12-31`."""
    files: int
    """The number of its data files."""
    bytes: int
    """The size of its data files."""
    skew: float
    """Its size, divided by that of the median partition."""

    def __str__(self) -> str:
        size = f"{size_text(self.bytes)} in {self.files:,} files"
        return f"{self.partition}: {size}, {self.skew:,.1f} times the median"


@dataclass(frozen=True)
class Advice:
    """One thing that would help a table."""

    job: str | None
    """The command that does it, which `maintain` runs too. With None, a person must decide."""
    action: str
    """What would be done, in words."""

    def __str__(self) -> str:
        return f"`floeberg {self.job}` would {self.action}" if self.job else self.action


@dataclass(frozen=True)
class Health(Report):
    """What `health` has found. Figures on files are of the current snapshot."""

    snapshots: int
    """The number of snapshots that the table has."""
    oldest_snapshot: datetime | None
    """When the oldest snapshot was made, or None if there is none."""
    manifests: int
    """The number of data and delete manifests."""
    manifest_bytes: int
    """The size of all manifests."""
    median_manifest_bytes: int
    """The size of the median manifest."""
    largest_manifest_bytes: int
    """The size of the largest manifest."""
    manifests_to_rewrite: int
    """The number of manifests that `rewrite_manifests` would replace."""
    old_metadata_files: int | None
    """The number of earlier metadata files, or None if their folder cannot be listed."""
    old_metadata_bytes: int | None
    """The size of the earlier metadata files, or None in the same case."""
    data_files: int
    """The number of live data files."""
    data_bytes: int
    """The size of the live data files."""
    small_files: int
    """The number of data files under a quarter of the table's target size."""
    unsorted_files: int
    """The number of data files that do not name the table's sort order, if it has one."""
    files_to_compact: int
    """The number of data files that `rewrite_data_files` would write again."""
    delete_files: int
    """The number of live delete files and vectors."""
    dangling_delete_files: int
    """The number of delete files and vectors that apply to no data file."""
    files_with_deletes: int
    """The number of data files that a delete applies to."""
    deletes_per_data_file: float
    """The average number of deletes that apply to a data file."""
    most_deletes_on_a_file: int
    """The greatest number of deletes that apply to one data file."""
    partitions: int
    """The number of partitions that have a file."""
    largest_partitions: tuple[PartitionSize, ...]
    """Up to five partitions, the largest first."""
    expirable_snapshots: int
    """The number of snapshots that an expiry would remove, by the table's rules."""
    expirable_files: int
    """The number of files that the same expiry would delete."""
    expirable_bytes: int
    """The size of the files that it would delete."""
    advice: tuple[Advice, ...]
    """What would help."""


@dataclass(frozen=True)
class Explanation(Report):
    """What `explain` has found of a scan's plan."""

    manifests: int
    """The number of manifests in the scan's snapshot."""
    manifests_read: int
    """The number of manifests that the manifest list could not rule out."""
    files: int
    """The number of live data files. Each was skipped or planned."""
    files_skipped_by_partition: int
    """The number of data files whose partition has ruled them out."""
    files_skipped_by_statistics: int
    """The number of data files whose column statistics have ruled them out."""
    files_planned: int
    """The number of data files that the scan would read."""
    delete_files: int
    """The number of delete files that apply to a planned file."""
    bytes_fetched: int
    """The size of the manifest list, and of the manifests that were not in the cache."""
    cache_hits: int
    """The number of manifests that were in the cache."""
    milliseconds: float
    """The time that the plan took."""
    unpruned_columns: dict[str, str]
    """Each column of the filter that ruled out no file, and why."""
