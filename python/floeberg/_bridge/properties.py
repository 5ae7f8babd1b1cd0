"""The table properties that floeberg honours, with their defaults."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import Generic, TypeVar

from pyiceberg.table.metadata import TableMetadata
from pyiceberg.types import strtobool

T = TypeVar("T", bool, int, float, str)


@dataclass(frozen=True)
class Property(Generic[T]):
    name: str
    default: T

    def for_column(self, name: str) -> Property[T]:
        return Property(f"{self.name}.{name}", self.default)

    def among(self, metadata: TableMetadata, choices: Collection[str]) -> str:
        """The value in lower case, which must be one of the choices."""
        if (value := str(self.of(metadata)).lower()) not in choices:
            *first, last = choices
            raise ValueError(f"{self.name} must be {', '.join(first)} or {last}, not {value!r}")
        return value

    def of(self, metadata: TableMetadata) -> T:
        if not (text := metadata.properties.get(self.name)):
            return self.default
        kind = type(self.default)
        try:
            return kind(strtobool(text) if kind is bool else text)
        except ValueError:
            message = f"Could not parse table property {self.name} to {kind.__name__}: {text}"
            raise ValueError(message) from None


RETRIES = Property("commit.retry.num-retries", 4)
RETRY_MIN_WAIT_MS = Property("commit.retry.min-wait-ms", 100)
RETRY_MAX_WAIT_MS = Property("commit.retry.max-wait-ms", 60_000)
RETRY_TIMEOUT_MS = Property("commit.retry.total-timeout-ms", 1_800_000)

MERGES_MANIFESTS = Property("commit.manifest-merge.enabled", False)
MIN_COUNT_TO_MERGE = Property("commit.manifest.min-count-to-merge", 100)
MANIFEST_BYTES = Property("commit.manifest.target-size-bytes", 8 << 20)
MANIFEST_CODEC = Property("write.avro.compression-codec", "gzip")
PARTITION_SUMMARY_LIMIT = Property("write.summary.partition-limit", 0)
DELETES_OLD_METADATA = Property("write.metadata.delete-after-commit.enabled", False)
METADATA_FILES_KEPT = Property("write.metadata.previous-versions-max", 100)

SNAPSHOT_AGE_MS = Property("history.expire.max-snapshot-age-ms", 5 * 24 * 3600 * 1000)
SNAPSHOTS_KEPT = Property("history.expire.min-snapshots-to-keep", 1)
REF_AGE_MS = Property("history.expire.max-ref-age-ms", 2**63 - 1)

DELETE_MODE = Property("write.delete.mode", "copy-on-write")
MERGE_MODE = Property("write.merge.mode", "copy-on-write")
DELETE_ISOLATION = Property("write.delete.isolation-level", "serializable")
UPDATE_ISOLATION = Property("write.update.isolation-level", "serializable")
MERGE_ISOLATION = Property("write.merge.isolation-level", "serializable")

FILE_BYTES = Property("write.target-file-size-bytes", 512 << 20)
FILE_FORMAT = Property("write.format.default", "parquet")
PARQUET_CODEC = Property("write.parquet.compression-codec", "zstd")
PARQUET_LEVEL = Property("write.parquet.compression-level", "")
GROUP_ROWS = Property("write.parquet.row-group-limit", 1 << 20)
GROUP_BYTES = Property("write.parquet.row-group-size-bytes", 128 << 20)
PAGE_ROWS = Property("write.parquet.page-row-limit", 20_000)
PAGE_BYTES = Property("write.parquet.page-size-bytes", 1 << 20)
HAS_DICTIONARIES = Property("parquet.enable.dictionary", True)
DICTIONARY_BYTES = Property("write.parquet.dict-size-bytes", 2 << 20)
BLOOM_FILTER_BYTES = Property("write.parquet.bloom-filter-max-bytes", 1 << 20)
METRICS_MODE = Property("write.metadata.metrics.default", "")
COLUMNS_WITH_METRICS = Property("write.metadata.metrics.max-inferred-column-defaults", 1 << 31)

# For one column, whose name follows.
HAS_BLOOM_FILTER = Property("write.parquet.bloom-filter-enabled.column", False)
BLOOM_FILTER_FPP = Property("write.parquet.bloom-filter-fpp.column", 0.01)
COLUMN_METRICS_MODE = Property("write.metadata.metrics.column", "")
