"""What crosses to Rust. `src/python/arguments.rs` has the other side of each class."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypedDict

if TYPE_CHECKING:
    from pyiceberg.types import IcebergType

    from floeberg._native import ArrowStream, PathSet

Statuses = Literal["all", "live", "added", "deleted"]

_PLAIN_TYPES = {"unknown", "boolean", "int", "long", "float", "double", "date", "time", "string"}
_PLAIN_TYPES |= {"timestamp", "timestamptz", "timestamp_ns", "timestamptz_ns", "uuid", "binary"}


class ValueType(NamedTuple):
    name: str
    length: int = 0
    precision: int = 0
    scale: int = 0


# For nested types, and those that floeberg does not know. Their values are not interpreted.
OPAQUE = ValueType("opaque")


def value_type(kind: IcebergType) -> ValueType:
    return _primitive_type(kind) if kind.is_primitive else OPAQUE


@lru_cache(maxsize=256)
def _primitive_type(kind: IcebergType) -> ValueType:
    from pyiceberg.types import DecimalType, FixedType

    if isinstance(kind, DecimalType):
        return ValueType("decimal", precision=kind.precision, scale=kind.scale)
    if isinstance(kind, FixedType):
        return ValueType("fixed", length=len(kind))
    return ValueType(str(kind)) if str(kind) in _PLAIN_TYPES else OPAQUE


class LoadedFile(NamedTuple):
    # What errors call the file.
    location: str
    data: bytes


class FileRequest(TypedDict):
    location: str
    # Without `start` it is only a hint, since writers get it wrong.
    length: int | None
    start: int | None


class Inheritance(NamedTuple):
    """What a manifest list says of a manifest."""

    length: int | None
    spec_id: int | None
    sequence_number: int
    added_snapshot_id: int | None
    first_row_id: int | None
    entries: int


class TableColumn(NamedTuple):
    id: int
    kind: ValueType


class PartitionField(NamedTuple):
    id: int
    name: str
    kind: ValueType


class PartitionSpec(NamedTuple):
    fields: list[PartitionField]
    # For each field, its position in `Partitioning.fields`.
    table_positions: list[int]
    is_unpartitioned: bool


class Partitioning(NamedTuple):
    specs: dict[int, PartitionSpec]
    fields: list[PartitionField]


class Format(NamedTuple):
    kind: Literal["manifest", "list"]
    version: int
    content: Literal["data", "deletes"] = "data"
    partition: Sequence[PartitionField] = ()


class Framer(NamedTuple):
    codec: str
    marker: bytes


class CommitSettings(NamedTuple):
    version: int
    framer: Framer
    snapshot_id: int
    target_bytes: int
    data_sequence_number: int | None


class SpecHeader(NamedTuple):
    fields: list[PartitionField]
    spec_json: str
    schema_json: str
    schema_id: int


class ListHeader(NamedTuple):
    parent_snapshot_id: int | None
    sequence_number: int
    first_row_id: int | None


class MatchesReport(TypedDict):
    # The files of which every row matches, and the manifests that list them.
    whole: PathSet
    holders: PathSet
    # The manifests with a file whose rows must decide.
    undecided: PathSet


class HitsReport(TypedDict):
    """The data files that some deletes apply to. `src/scan/planner.rs` explains the rest."""

    by_position: PathSet
    by_equality: PathSet
    has_local_equalities: bool
    equality_ids: set[int]


class ListedManifests(TypedDict):
    # Each manifest of some lists, once.
    manifests: ArrowStream
    # For each list that has rows, the places of its manifests.
    places: dict[str, ArrowStream]


class Tally(TypedDict):
    """What a list says of a manifest's entries. The counts are by status."""

    files: list[int]
    records: list[int]
    min_sequence_number: int | None
    # For each partition field, the values of its summary.
    summaries: list[list[Any]]


class PartitionCounts(TypedDict):
    spec_id: int
    values: list[Any]
    counts: list[tuple[str, int]]


class WrittenList(TypedDict):
    data: bytes
    added_rows: int


class Field(NamedTuple):
    """`src/data/schema.rs` explains it, and `src/data/task.rs` the files below."""

    id: int
    name: str
    is_required: bool
    doc: str | None
    kind: ValueType
    children: Sequence[Field]
    initial_default: bytes | None
    as_dictionary: bool = False


class MappedField(NamedTuple):
    id: int | None
    names: Sequence[str]
    children: Sequence[MappedField]


class DataFileRead(NamedTuple):
    path: str
    format: str
    size: int | None
    records: int | None
    sequence_number: int
    first_row_id: int | None
    constants: Sequence[tuple[int, bytes]]
    must_filter: bool
    position_deletes: Sequence[int]
    equality_scopes: Sequence[int]


class DeleteFileRead(NamedTuple):
    path: str
    format: str
    records: int
    offset: int | None = None
    size: int | None = None
    sequence_number: int = 0
    equality_ids: Sequence[int] = ()


class DeleteSet(NamedTuple):
    files: Sequence[DeleteFileRead]
    scopes: Sequence[Sequence[int]] = ()


class Traffic(TypedDict):
    bytes_fetched: int
    cache_hits: int


class Pruning(TypedDict):
    skipped_by_partition: int
    skipped_by_statistics: int
    # By field id: the most that the column's tests did for any file.
    columns: dict[int, Literal["no evidence", "always may match", "overruled", "pruned"]]


class Derivation(NamedTuple):
    """Makes a test one of a column's transform."""

    transform: str
    source: ValueType


class Term(NamedTuple):
    source_id: int
    transform: str


class TargetSpec(NamedTuple):
    id: int
    fields: list[PartitionField]
    terms: list[Term]


class SortField(NamedTuple):
    term: Term
    is_descending: bool
    has_nulls_first: bool


# A number is the length that bounds are cut to.
MetricsMode = Literal["none", "counts", "full"] | int


class ParquetSettings(NamedTuple):
    """`src/data/writer` explains these two."""

    codec: str
    level: int | None
    group_rows: int
    group_bytes: int
    page_rows: int
    page_bytes: int
    dictionary_bytes: int
    bloom_filters: dict[int, float]
    bloom_filter_bytes: int
    metrics: dict[int, MetricsMode]


class WriterSettings(NamedTuple):
    fields: list[Field]
    spec: TargetSpec
    order: list[SortField]
    order_id: int | None
    file_bytes: int
    held_bytes: int
    parquet: ParquetSettings


class CompactionRules(NamedTuple):
    """`src/maintain/compaction.rs` explains them."""

    target_bytes: int
    spec_id: int
    takes_all: bool
    lists_files: bool
