"""What `explain` and the maintenance functions return."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from datetime import datetime
from typing import Any

from floeberg._native import ArrowStream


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
    if isinstance(value, bool):
        return ["yes" if value else "no"]
    if isinstance(value, int | float):
        return [
            size_text(value)
            if "bytes" in name
            else str(value)
            if name.endswith("id")
            else f"{round(value, 2):,}"
        ]
    if isinstance(value, Mapping):
        value = tuple(f"{key}: {item}" for key, item in value.items())
    items = value if isinstance(value, tuple) else () if value is None else (value,)
    return [printable(str(item)) for item in items]


def printable(text: str) -> str:
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def size_text(size: float) -> str:
    power = min(max(int(size).bit_length() - 1, 0) // 10, 5)
    return f"{size / 1024**power:,.1f} {' KMGTP'[power]}iB" if power else f"{size:,.0f} B"


@dataclass(frozen=True)
class RewriteResult(Report):
    manifests_before: int
    manifests_after: int
    manifests_replaced: int
    entries_moved: int
    # None if nothing was committed.
    snapshot_id: int | None = field(compare=False)
    dry_run: bool = field(compare=False)


@dataclass(frozen=True)
class ExpireResult(Report):
    snapshots_expired: int
    refs_removed: tuple[str, ...]
    data_files: int
    delete_files: int
    manifests: int
    manifest_lists: int
    statistics_files: int
    bytes_freed: int
    # The error for each file that could not be deleted. No figure counts those.
    failed: Mapping[str, str]
    # The `path`, `kind` and `bytes` of each file that was deleted, or would be.
    files: ArrowStream = field(compare=False, repr=False)
    dry_run: bool = field(compare=False)


@dataclass(frozen=True)
class OrphanResult(Report):
    files_listed: int
    orphans: int
    bytes_freed: int
    failed: Mapping[str, str]
    # The `path` and `bytes` of each file that was deleted, or would be.
    files: ArrowStream = field(compare=False, repr=False)
    dry_run: bool = field(compare=False)


@dataclass(frozen=True)
class PartitionSize:
    partition: str
    files: int
    bytes: int
    # Its bytes, over those of the median partition.
    skew: float

    def __str__(self) -> str:
        size = f"{size_text(self.bytes)} in {self.files:,} files"
        return f"{self.partition}: {size}, {self.skew:,.1f} times the median"


@dataclass(frozen=True)
class Health(Report):
    snapshots: int
    oldest_snapshot: datetime | None
    manifests: int
    manifest_bytes: int
    median_manifest_bytes: int
    largest_manifest_bytes: int
    manifests_to_rewrite: int
    data_files: int
    data_bytes: int
    # Under a quarter of the table's target size.
    small_files: int
    delete_files: int
    files_with_deletes: int
    deletes_per_data_file: float
    most_deletes_on_a_file: int
    partitions: int
    largest_partitions: tuple[PartitionSize, ...]
    expirable_snapshots: int
    expirable_files: int
    expirable_bytes: int
    advice: tuple[str, ...]


@dataclass(frozen=True)
class Explanation(Report):
    manifests: int
    manifests_read: int
    # Live data files. The next three add up to it.
    files: int
    files_skipped_by_partition: int
    files_skipped_by_statistics: int
    files_planned: int
    # Those that apply to a planned file.
    delete_files: int
    bytes_fetched: int
    cache_hits: int
    milliseconds: float
    # Each column of the filter that ruled out no file, and why.
    unpruned_columns: dict[str, str]
