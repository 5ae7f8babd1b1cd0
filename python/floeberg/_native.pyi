"""The Rust module. `src/python` has its code, and `_bridge/types.py` what crosses over."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any, Literal, TypeAlias, final
from uuid import UUID

import pyiceberg.manifest as stock
from pyiceberg.expressions import BooleanExpression
from pyiceberg.table import FileScanTask
from pyiceberg.typedef import Record
from typing_extensions import CapsuleType

from floeberg._bridge import types
from floeberg._bridge.classes import ClassArguments
from floeberg._bridge.projection import ProjectedFilter
from floeberg._bridge.scans import Selection
from floeberg._commit.change import Removal
from floeberg._operations.write import Destination
from floeberg._storage.store import Store

__all__ = [
    "DEBUG_BUILD",
    "DEFAULT_BATCH_BYTES",
    "FILTER_DEPTH",
    "VERSION",
    "ArrowStream",
    "Cache",
    "Classes",
    "Commit",
    "CorruptManifestError",
    "DataFile",
    "Datum",
    "Describer",
    "Encoder",
    "Expired",
    "FieldSummary",
    "LazyValues",
    "Listing",
    "Manifest",
    "ManifestEntry",
    "ManifestError",
    "ManifestFile",
    "ManifestLimitError",
    "ManifestList",
    "Manifests",
    "Marks",
    "NewFiles",
    "PathSet",
    "Reads",
    "Regrouped",
    "RowReader",
    "RowRequest",
    "RowWriter",
    "Scan",
    "UnsupportedManifestError",
    "Upsert",
    "count_files",
    "count_live_files",
    "decode_bound",
    "entry_schema",
    "files_table",
    "header_value",
    "in_schema",
    "is_manifest_list",
    "json_items",
    "json_members",
    "listed_manifests",
    "local_path",
    "matching_rows",
    "other_manifests",
    "partitions_table",
    "reachable_files",
    "read_manifest",
    "read_manifest_list",
    "stream_of",
]

DEBUG_BUILD: bool
DEFAULT_BATCH_BYTES: int
FILTER_DEPTH: int
VERSION: str

_Value: TypeAlias = bool | int | float | str | bytes | Decimal | UUID

class ManifestError(ValueError):
    """A manifest, a manifest list, a data file or a delete file cannot be read."""

class CorruptManifestError(ManifestError):
    """The file is damaged, or of another kind."""

class UnsupportedManifestError(ManifestError):
    """The file uses a feature that floeberg lacks."""

class ManifestLimitError(ManifestError):
    """The file is past a limit of size or nesting."""

# Single files.

@final
class ArrowStream:
    """Record batches for PyArrow, Polars, DuckDB or pandas. Each consumer gets all rows."""

    def __arrow_c_schema__(self) -> CapsuleType: ...
    def __arrow_c_stream__(self, requested_schema: object = None) -> CapsuleType: ...

def read_manifest(
    file: types.LoadedFile,
    *,
    inheritance: types.Inheritance | None,
    statuses: types.Statuses,
    columns: Sequence[str] | None,
    batch_bytes: int,
) -> ArrowStream: ...
def read_manifest_list(file: types.LoadedFile) -> ArrowStream: ...
def header_value(data: bytes, key: str) -> bytes | None:
    """A key's value in an Avro header, if the data begins with a sound one."""

def is_manifest_list(file: types.LoadedFile) -> bool: ...
def decode_bound(kind: types.ValueType, bound: bytes) -> _Value | None:
    """The value of a stored bound, or None if the bytes are no value of that type."""

def local_path(location: str) -> str | None:
    """The absolute path in a location, if every stock `FileIO` takes it literally."""

def json_items(text: str) -> list[str] | None:
    """The text of each item of a JSON array, or None if the text is no array."""

def json_members(text: str) -> list[tuple[str, str]] | None:
    """The key and the text of each member of a JSON object, or None if it is no object."""

@final
class Classes:
    """Reads files into the record classes of the installed PyIceberg."""

    def __new__(cls, classes: ClassArguments) -> Classes: ...
    def entries(
        self,
        file: types.LoadedFile,
        *,
        inheritance: types.Inheritance,
        statuses: types.Statuses,
        filter: Callable[[stock.ManifestEntry], object] | None,
    ) -> list[stock.ManifestEntry]: ...
    def manifests(self, file: types.LoadedFile) -> list[stock.ManifestFile]: ...

@final
class LazyValues:
    """A record's list of values. Each is built from the decoded columns when it is first read."""

    def __len__(self) -> int: ...
    def __getitem__(self, key: int | slice, /) -> Any: ...
    def __setitem__(self, key: int, value: Any, /) -> None: ...
    def __delitem__(self, key: int, /) -> None: ...
    def __iter__(self) -> Iterator[Any]: ...
    def copy(self) -> LazyValues: ...
    def stored_number(self, name: str) -> int | None:
        """A number that was read, even if PyIceberg's record has no place for it."""

# Plans.

@final
class PathSet:
    """Locations that stay in Rust, however many they are."""

    def __new__(cls, paths: Sequence[str]) -> PathSet: ...
    def __len__(self) -> int: ...
    def __or__(self, other: PathSet, /) -> PathSet: ...
    def __ror__(self, other: PathSet, /) -> PathSet: ...
    def __sub__(self, other: PathSet, /) -> PathSet: ...
    def __rsub__(self, other: PathSet, /) -> PathSet: ...
    def sorted(self) -> list[str]: ...

@final
class Cache:
    """Keeps manifests between plans, up to a capacity in bytes."""

    def __new__(cls, capacity: int) -> Cache: ...
    @property
    def bytes(self) -> int: ...

@final
class Manifests:
    """The manifests that some lists name, each once, and the store that they are read from."""

    def __new__(
        cls, python_store: Store, lists: Sequence[str], cache: tuple[Cache, str] | None = None
    ) -> Manifests: ...
    def __len__(self) -> int: ...
    def without(self, locations: PathSet) -> Manifests: ...
    def count_deleted_by(self, snapshot_id: int) -> int:
        """The number of DELETED entries that a snapshot wrote into these manifests."""
    @property
    def locations(self) -> PathSet: ...
    def lengths(self) -> dict[str, int]:
        """Each manifest's listed length, by its location."""
    @property
    def has_deletes(self) -> bool: ...
    @property
    def data_files(self) -> int:
        """The number of live data files, as far as the lists count them."""
    @property
    def traffic(self) -> types.Traffic: ...
    @property
    def spec_ids(self) -> set[int]: ...
    @property
    def live_files(self) -> dict[str, int | None]:
        """For each list that has rows: the live files that it counts, unless a count is null."""

@final
class Scan:
    """The entries of some manifests that a selection may match. Each method reads them anew."""

    def __new__(cls, manifests: Manifests, selection: Selection) -> Scan: ...
    def tasks(
        self,
        classes: Classes,
        task_class: type[FileScanTask],
        residual: Callable[[list[int]], BooleanExpression],
    ) -> list[FileScanTask]:
        """The plan. `residual` gets the numbers of the tests that a partition leaves undecided."""
    def stream(self, columns: Sequence[str] | None) -> ArrowStream: ...
    def paths(self, content: Literal["data", "deletes"]) -> list[str]: ...
    def matches(self) -> types.MatchesReport:
        """What metadata proves of a delete's filter."""
    def count_files(self) -> tuple[int, int]:
        """The number of data files, and of the delete files that apply to any of them."""
    def pruning(self, all: Manifests) -> types.Pruning:
        """What the filter has ruled out of `all`, which the scan was made from."""
    def hits_by(self, deletes: Scan) -> types.HitsReport:
        """This scan's data files that the other's deletes apply to."""
    @property
    def manifest_count(self) -> int:
        """The number of manifests that their list's summaries do not rule out."""

def entry_schema() -> ArrowStream:
    """No rows, but every field of an entry and its data file."""

def files_table(
    scan: Scan,
    schema: object,
    *,
    contents: Sequence[int],
    columns: Sequence[types.TableColumn],
    retention: Literal["streamed", "kept"],
) -> ArrowStream:
    """The files or entries table. The schema's names choose the columns."""

def partitions_table(
    scan: Scan, schema: object, snapshot_times: Mapping[int, int]
) -> ArrowStream: ...
def listed_manifests(python_store: Store, lists: Sequence[str]) -> types.ListedManifests: ...

# Rows.

@final
class Reads:
    """The data files of a scan with their deletes, planned as a reader takes them."""

    def __new__(
        cls,
        scan: Scan,
        delete_scan: Scan,
        purpose: Literal["rows", "count", "delete", "change"],
        identities: Mapping[int, Sequence[tuple[int, int]]],
        next_row_id: int | None,
    ) -> Reads: ...
    def groups(
        self, rules: types.CompactionRules
    ) -> list[tuple[int, int, bool, list[tuple[Any, ...]]]]:
        """A compaction's groups: count, bytes, whether rows move, and `DataFileRead`s as tuples."""
    def delete_set(self) -> tuple[list[tuple[Any, ...]], list[list[int]]]:
        """The fields of a `DeleteSet`, with its `DeleteFileRead`s as tuples."""
    @property
    def counted(self) -> int:
        """The rows of the files that metadata has counted so far, in place of a read."""
    @property
    def given(self) -> int:
        """The number of files that readers have taken so far."""
    @property
    def equality_ids(self) -> set[int]: ...

@final
class RowRequest:
    """The columns and the filter that are wanted of every file."""

    def __new__(
        cls,
        columns: Sequence[types.Field],
        filter: ProjectedFilter,
        filter_columns: Sequence[types.Field],
        keys_of: Upsert | None,
    ) -> RowRequest: ...

@final
class RowReader:
    """Reads data files, one pass at a time. Its passes share the delete files that it has read."""

    def __new__(
        cls,
        python_store: Store,
        deletes: Reads | types.DeleteSet,
        key_columns: Sequence[types.Field],
        mapping: Sequence[types.MappedField] | None,
        decode_orc: Callable[[bytes, list[str] | None], Sequence[object]],
    ) -> RowReader: ...
    def start(
        self,
        request: RowRequest,
        files: Reads | Sequence[types.DataFileRead],
        pace: Literal["all", "piped", "stream"],
    ) -> None: ...
    def take(self) -> list[ArrowStream]:
        """The pass's next batches, in a stream for each run of one schema. At the end, none."""

def matching_rows(filter: ProjectedFilter, field_ids: Sequence[int], columns: object) -> bytes:
    """A bit for each row. `columns` is a batch with a column for each of the field ids."""

# Writing rows.

@final
class RowWriter:
    """Writes rows to Parquet files, by their partitions and in the table's order."""

    def __new__(cls, settings: types.WriterSettings, destination: Destination) -> RowWriter: ...
    def write(self, batches: Sequence[object], holder: Literal["caller", "writer"]) -> None:
        """Batches that the caller holds anyway do not count against the writer's memory."""
    def copy(self, reader: RowReader) -> int:
        """Writes what is left of the reader's pass, and gives the number of those rows."""
    def finish(self) -> NewFiles: ...

@final
class Describer:
    """Makes the entries of Parquet files that others wrote, from their footers."""

    def __new__(
        cls,
        fields: Sequence[types.Field],
        mapping: Sequence[types.MappedField],
        spec: types.TargetSpec,
        metrics: Mapping[int, types.MetricsMode],
    ) -> Describer: ...
    def add(
        self, files: Sequence[tuple[str, str | tuple[bytes, int]]], check: Callable[[bytes], None]
    ) -> None:
        """Takes each location with its local path, or with its last bytes and its size."""
    def files(self) -> NewFiles: ...

def in_schema(fields: Sequence[types.Field], rows: object) -> ArrowStream:
    """The rows with the fields' names and types, as the writer would store them."""

# Changing rows.

@final
class Marks:
    """The rows that a delete or an upsert removes, by their files and positions."""

    def __new__(cls, reader: RowReader) -> Marks: ...
    @property
    def paths(self) -> PathSet: ...
    @property
    def paths_of_single_rows(self) -> PathSet: ...
    def lack_row_ids(self, sequence_number: int) -> bool:
        """Whether a marked file up to this sequence number has no row ids."""
    def holders(self, paths: PathSet) -> PathSet:
        """The manifests that list these files."""
    def emptied(self, reader: RowReader) -> PathSet:
        """The marked files that have no other live row."""
    def rewrite(
        self, paths: PathSet, reader: RowReader, request: RowRequest, writer: RowWriter
    ) -> None:
        """Writes the other rows of these files again."""
    def write_deletes(
        self, paths: PathSet, parquet: types.ParquetSettings | None, destination: Destination
    ) -> list[NewFiles]:
        """Writes a position file for each of these files or, without `parquet`, a vector."""

@final
class Upsert:
    """The rows of an upsert, and what becomes of each."""

    def __new__(
        cls, fields: Sequence[types.Field], key_ids: Sequence[int], batches: Sequence[object]
    ) -> Upsert: ...
    def keys(self) -> ArrowStream | None:
        """The key's columns, or None if there are no rows."""
    def meet(self, reader: RowReader) -> Marks:
        """Compares what is left of the reader's pass, and marks the table's rows that differ."""
    def count(self, fate: Literal["inserted", "updated"]) -> int: ...
    def write(self, fate: Literal["inserted", "updated"], writer: RowWriter) -> None: ...
    @property
    def distinct_keys(self) -> int: ...
    @property
    def lacking(self) -> list[str]:
        """The names of the table's fields that the rows lack."""
    @property
    def has_met_a_key_twice(self) -> bool: ...
    @property
    def digest(self) -> int:
        """A hash of the table's rows that it has met, in any order."""

# Commits.

@final
class Encoder:
    """Encodes a manifest or a list for PyIceberg's own writers, one record at a time."""

    def __new__(
        cls,
        classes: Classes,
        format: types.Format,
        framer: types.Framer,
        metadata: Mapping[str, str],
    ) -> Encoder: ...
    def append(self, record: Record) -> bool:
        """Encodes the record as it is now, and tells whether `take_output` is due."""
    def take_output(self) -> bytes: ...
    def finish(self) -> bytes: ...
    def length(self) -> int:
        """The file's length if it ended here, or a little less."""
    def tally(self) -> types.Tally: ...

@final
class NewFiles:
    """The entries of files that a commit will add, all of one spec. It can be pickled."""

    def __new__(cls, spec_id: int, data: bytes) -> NewFiles: ...
    @staticmethod
    def of(
        classes: Classes,
        spec_id: int,
        partition: Sequence[types.PartitionField],
        files: Sequence[stock.DataFile],
    ) -> NewFiles: ...
    def __len__(self) -> int: ...
    @property
    def records(self) -> int: ...
    def data_files(self, classes: Classes) -> list[stock.DataFile]: ...
    def partitions(self) -> list[list[_Value | None]]:
        """The values of each partition that has a file."""

@final
class Commit:
    """Makes a snapshot's manifests from its parent's. `save` stores one, and gives its location."""

    def __new__(
        cls,
        parent: Manifests,
        settings: types.CommitSettings,
        specs: Mapping[int, types.SpecHeader],
        save: Callable[[bytes], str],
    ) -> Commit: ...
    def add(self, files: Sequence[NewFiles]) -> None: ...
    def drop_files(
        self, removal: Removal, added: Sequence[NewFiles], specs: types.Partitioning
    ) -> PathSet:
        """Gives the paths that the parent turns out not to have."""
    def merge(self, min_count: int) -> None:
        """Joins small manifests. The newest are left alone until they are `min_count`."""
    def count_regroupable(self) -> int:
        """The number of manifests that `regroup` would replace."""
    def regroup(self) -> Regrouped:
        """Writes manifests in the order of their partitions, which `replace` then puts in."""
    def replace(self, regrouped: Regrouped) -> bool:
        """Gives False, and does nothing, if one of the source manifests has changed."""
    def finish(self, header: types.ListHeader) -> types.WrittenList:
        """Saves the remaining manifests, and gives the bytes of the list."""
    def counts_by_partition(self) -> list[types.PartitionCounts]: ...
    @property
    def manifest_count(self) -> int: ...
    @property
    def counts(self) -> list[tuple[str, int]]:
        """The keys and values for the snapshot's summary."""
    @property
    def changed_partitions(self) -> int: ...

# Maintenance.

@final
class Regrouped:
    """New manifests, and those whose live entries they hold."""

    @property
    def replaced(self) -> int: ...
    @property
    def created(self) -> int: ...
    @property
    def entries(self) -> int: ...

@final
class Expired:
    """The files that some lists reach, less those that have been spared."""

    def __new__(cls, lists: Sequence[str], manifests: Manifests) -> Expired: ...
    def add_statistics(self, location: str, size: int) -> None: ...
    def spare(self, named: Sequence[str], manifests: Manifests) -> None: ...
    def files(self) -> ArrowStream: ...

@final
class Listing:
    """The files of a folder, and which of them a table reaches."""

    def __new__(cls, root: str, relative_paths: Sequence[str]) -> Listing: ...
    def reach(self, named: Sequence[str], manifests: Manifests) -> list[str]:
        """Notes files as reached, and gives a few that should be listed but are not."""
    def unreached(self) -> list[int]:
        """The places of the other files among the relative paths."""

def reachable_files(named: Sequence[tuple[str, str]], manifests: Manifests) -> ArrowStream: ...
def count_live_files(python_store: Store, lists: Sequence[str]) -> dict[str, int]:
    """For each list that has rows, the live entries that its manifests really hold."""

def other_manifests(lists: Sequence[str], kept: Manifests) -> Manifests:
    """The lists' manifests, less the kept ones."""

def count_files(scan: Scan, small_bytes: int, order_id: int | None) -> dict[str, int]:
    """Figures on a snapshot's files, by the names of `Health`'s fields."""

def stream_of(batches: Sequence[object]) -> ArrowStream:
    """The batches have one schema, and there is at least one."""

# `floeberg.manifest`.

@final
class Manifest:
    """A decoded manifest."""

    def __new__(
        cls,
        file: types.LoadedFile,
        *,
        inheritance: types.Inheritance | None,
        statuses: types.Statuses,
    ) -> Manifest: ...
    def entries(self) -> list[ManifestEntry]: ...
    @property
    def format_version(self) -> int: ...

@final
class ManifestList:
    """A decoded manifest list."""

    def __new__(cls, file: types.LoadedFile) -> ManifestList: ...
    def entries(self) -> list[ManifestFile]: ...
    @property
    def format_version(self) -> int: ...

@final
class Datum:
    """A partition value that is not null, with its field's name and its Iceberg type."""

    def value(self) -> _Value: ...
    @property
    def type(self) -> str: ...
    @property
    def name(self) -> str: ...

@final
class ManifestEntry:
    """One entry of a manifest. Its fields are those of the Iceberg spec."""

    @property
    def status(self) -> int: ...
    @property
    def snapshot_id(self) -> int | None: ...
    @property
    def sequence_number(self) -> int | None: ...
    @property
    def file_sequence_number(self) -> int | None: ...
    @property
    def data_file(self) -> DataFile: ...

@final
class DataFile:
    """A data or delete file. Its fields are those of the Iceberg spec. An absent map is empty."""

    @property
    def content(self) -> int: ...
    @property
    def file_path(self) -> str: ...
    @property
    def file_format(self) -> str: ...
    @property
    def partition(self) -> list[Datum | None]: ...
    @property
    def record_count(self) -> int: ...
    @property
    def file_size_in_bytes(self) -> int: ...
    @property
    def column_sizes(self) -> dict[int, int]: ...
    @property
    def value_counts(self) -> dict[int, int]: ...
    @property
    def null_value_counts(self) -> dict[int, int]: ...
    @property
    def nan_value_counts(self) -> dict[int, int]: ...
    @property
    def lower_bounds(self) -> dict[int, bytes]: ...
    @property
    def upper_bounds(self) -> dict[int, bytes]: ...
    @property
    def key_metadata(self) -> bytes | None: ...
    @property
    def split_offsets(self) -> list[int] | None: ...
    @property
    def equality_ids(self) -> list[int] | None: ...
    @property
    def sort_order_id(self) -> int | None: ...
    @property
    def first_row_id(self) -> int | None: ...
    @property
    def referenced_data_file(self) -> str | None: ...
    @property
    def content_offset(self) -> int | None: ...
    @property
    def content_size_in_bytes(self) -> int | None: ...
    @property
    def spec_id(self) -> int | None: ...

@final
class ManifestFile:
    """One row of a manifest list. Its fields are those of the Iceberg spec."""

    @property
    def manifest_path(self) -> str: ...
    @property
    def manifest_length(self) -> int: ...
    @property
    def partition_spec_id(self) -> int: ...
    @property
    def content(self) -> int: ...
    @property
    def sequence_number(self) -> int: ...
    @property
    def min_sequence_number(self) -> int: ...
    @property
    def added_snapshot_id(self) -> int | None: ...
    @property
    def added_files_count(self) -> int | None: ...
    @property
    def existing_files_count(self) -> int | None: ...
    @property
    def deleted_files_count(self) -> int | None: ...
    @property
    def added_rows_count(self) -> int | None: ...
    @property
    def existing_rows_count(self) -> int | None: ...
    @property
    def deleted_rows_count(self) -> int | None: ...
    @property
    def partitions(self) -> list[FieldSummary] | None: ...
    @property
    def key_metadata(self) -> bytes | None: ...
    @property
    def first_row_id(self) -> int | None: ...

@final
class FieldSummary:
    """What a manifest list says of one partition field in one manifest."""

    @property
    def contains_null(self) -> bool | None: ...
    @property
    def contains_nan(self) -> bool | None: ...
    @property
    def lower_bound(self) -> bytes | None: ...
    @property
    def upper_bound(self) -> bytes | None: ...
