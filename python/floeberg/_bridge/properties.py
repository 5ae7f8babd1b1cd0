"""The table properties that floeberg honours, with their defaults."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Generic, TypeVar

from pyiceberg.table.metadata import TableMetadata
from pyiceberg.types import strtobool

T = TypeVar("T", bool, int, float, str)


@dataclass(frozen=True)
class Property(Generic[T]):
    name: str
    default: T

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
METADATA_FILES_KEPT = Property("write.metadata.previous-versions-max", 100)

DELETE_MODE = Property("write.delete.mode", "copy-on-write")
DELETE_ISOLATION = Property("write.delete.isolation-level", "serializable")
UPDATE_ISOLATION = Property("write.update.isolation-level", "serializable")
MERGE_ISOLATION = Property("write.merge.isolation-level", "serializable")

FILE_BYTES = Property("write.target-file-size-bytes", 512 << 20)
