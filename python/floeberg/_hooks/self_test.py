"""Compares floeberg with an untested PyIceberg, on a tiny table in memory."""

import io
from collections.abc import Callable, Mapping
from typing import Any

import pyiceberg.manifest as stock
from pyiceberg.expressions.parser import parse
from pyiceberg.partitioning import PartitionField, PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.table import Table
from pyiceberg.table.metadata import TableMetadataV2
from pyiceberg.table.snapshots import Snapshot
from pyiceberg.transforms import IdentityTransform
from pyiceberg.typedef import Record
from pyiceberg.types import LongType, NestedField

from floeberg._bridge.hooks import Group

_SCHEMA = Schema(NestedField(1, "part", LongType()), NestedField(2, "value", LongType()))
_SPEC = PartitionSpec(PartitionField(1, 1000, IdentityTransform(), "part"))
_FILTER = parse("part = 1 and value > 15")


def failures() -> dict[Group, str]:
    """The groups that must stay off, and why. If reading itself fails, this raises."""
    table = _table()
    _check_reading(table)
    checks: dict[Group, Callable[[Table], None]] = {
        "planning": _check_planning,
        "rows": _check_rows,
        "inspect": _check_inspect,
    }
    found: dict[Group, str] = {}
    for group, check in checks.items():
        try:
            check(table)
        except Exception as error:
            found[group] = f"the self-test failed: {error!r}"
    return found


def _compare(what: str, ours: Any, theirs: Any) -> None:
    if _plain(ours) != _plain(theirs):
        raise ValueError(f"floeberg and PyIceberg differ on {what}")


def _plain(value: Any) -> Any:
    if isinstance(value, Record):
        items = [value[at] for at in range(len(value))]
        return type(value), _plain(items), getattr(value, "__dict__", None)
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    return value


def _check_reading(table: Table) -> None:
    from floeberg._api import records as ours

    file = table.io.new_input("list")
    manifests = list(stock.read_manifest_list(file))
    _compare("a manifest list", list(ours.read_manifest_list(file)), manifests)
    entries = ours.fetch_manifest_entry(manifests[0], table.io)
    _compare("a manifest", entries, manifests[0].fetch_manifest_entry(table.io))


def _check_planning(table: Table) -> None:
    from floeberg._hooks.planning import plan_files

    scan = table.scan(_FILTER)
    ours = plan_files(scan.plan_files, scan)
    theirs = scan.plan_files()
    _compare("a plan", [vars(task) for task in ours], [vars(task) for task in theirs])


def _check_rows(table: Table) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    from floeberg._hooks import rows as ours

    sink = pa.BufferOutputStream()
    pq.write_table(pa.table({"part": [1], "value": [20]}, _SCHEMA.as_arrow()), sink)
    with table.io.new_output("data-1-20").create() as stream:
        stream.write(sink.getvalue())
    scan = table.scan(_FILTER, selected_fields=("value",))
    _compare("rows", ours.to_arrow(scan.to_arrow, scan), scan.to_arrow())
    _compare("a count", ours.count(scan.count, scan), scan.count())


def _check_inspect(table: Table) -> None:
    from floeberg._hooks import inspect as ours

    theirs = table.inspect
    _compare("entries", ours.inspect_entries(theirs.entries, theirs), theirs.entries())
    _compare("files", ours.inspect_files(theirs.files, theirs), theirs.files())
    _compare("partitions", ours.inspect_partitions(theirs.partitions, theirs), theirs.partitions())
    _compare("manifests", ours.inspect_manifests(theirs.manifests, theirs), theirs.manifests())


class _File:
    """An input and an output file, and as a `FileIO` the folder that it lies in."""

    def __init__(self, files: dict[str, bytes], location: str = "") -> None:
        self._files = files
        self.location = location
        self.properties = dict[str, str]()

    def new_input(self, location: str) -> Any:
        return _File(self._files, location)

    new_output = new_input

    def __len__(self) -> int:
        return len(self._files[self.location])

    def open(self, seekable: bool = True) -> io.BytesIO:
        return io.BytesIO(self._files[self.location])

    def create(self, overwrite: bool = False) -> io.BytesIO:
        files, location = self._files, self.location

        class Stream(io.BytesIO):
            def close(self) -> None:
                files[location] = self.getvalue()

        return Stream()


def _data_file(part: int, value: int) -> stock.DataFile:
    bounds = {1: part.to_bytes(8, "little"), 2: value.to_bytes(8, "little")}
    return stock.DataFile.from_args(
        content=stock.DataFileContent.DATA,
        file_path=f"data-{part}-{value}",
        file_format=stock.FileFormat.PARQUET,
        partition=Record(part),
        record_count=1,
        file_size_in_bytes=100,
        column_sizes={1: 8, 2: 8},
        value_counts={1: 1, 2: 1},
        null_value_counts={1: 0, 2: 0},
        lower_bounds=bounds,
        upper_bounds=bounds,
    )


def _table() -> Table:
    folder: Any = _File({})
    # A name that no real manifest has, since PyIceberg caches by it.
    output = folder.new_input("floeberg-self-test:manifest")
    with stock.write_manifest(2, _SPEC, _SCHEMA, output, 7, "null") as writer:
        for part, value in [(1, 10), (1, 20), (2, 30)]:
            writer.add(stock.ManifestEntry.from_args(data_file=_data_file(part, value)))
    with stock.write_manifest_list(2, folder.new_input("list"), 7, None, 1, "null") as listing:
        listing.add_manifests([writer.to_manifest_file()])
    snapshot = {"snapshot-id": 7, "sequence-number": 1, "manifest-list": "list"}
    metadata = {
        "location": "memory",
        "last-column-id": 2,
        "schemas": [_SCHEMA],
        "partition-specs": [_SPEC],
        "snapshots": [Snapshot.model_validate(snapshot)],
        "current-snapshot-id": 7,
    }
    catalog: Any = None
    return Table(("self", "test"), TableMetadataV2.model_validate(metadata), "", folder, catalog)
