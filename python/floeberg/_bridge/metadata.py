"""What floeberg takes from a table's metadata."""

from collections.abc import Iterator
from typing import NamedTuple

from pyiceberg.partitioning import PartitionField, PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.snapshots import Snapshot
from pyiceberg.transforms import UnknownTransform, VoidTransform
from pyiceberg.types import IcebergType, LongType, NestedField, UnknownType

from floeberg import _native
from floeberg._bridge import types


def check_may_be_empty(snapshot: Snapshot) -> None:
    """A list that is cut to its header is valid Avro. Only its snapshot can tell."""
    if count := file_count(snapshot):
        raise _native.CorruptManifestError(
            f"{snapshot.manifest_list!r}: it is truncated: it lists no manifest, "
            f"but the summary of snapshot {snapshot.snapshot_id} counts {count} files"
        )


def ancestors(metadata: TableMetadata, snapshot_id: int | None) -> Iterator[Snapshot]:
    """The snapshot and its ancestors. PyIceberg's own function searches the history for each."""
    by_id: dict[int | None, Snapshot] = {it.snapshot_id: it for it in metadata.snapshots}
    while snapshot := by_id.pop(snapshot_id, None):
        yield snapshot
        snapshot_id = snapshot.parent_snapshot_id


def file_count(snapshot: Snapshot | None) -> int:
    """The data and delete files that a snapshot's summary tells of, which may be none."""
    return summary_count(snapshot, "total-data-files", "total-delete-files")


def summary_count(snapshot: Snapshot | None, *keys: str) -> int:
    summary = snapshot.summary.additional_properties if snapshot and snapshot.summary else {}
    counts = (str(summary.get(key)) for key in keys)
    return sum(int(count) for count in counts if count.isdecimal())


def newest_schema_with(metadata: TableMetadata, *field_ids: int) -> Schema | None:
    """The newest schema that has these fields. A column that was dropped is in an older one."""
    schemas = [metadata.schema(), *reversed(metadata.schemas)]
    whole = (it for it in schemas if None not in map(it.find_column_name, field_ids))
    return next(whole, None)


def partition_type(metadata: TableMetadata, field: PartitionField) -> IcebergType:
    schema = newest_schema_with(metadata, field.source_id)
    source = UnknownType() if schema is None else schema.find_type(field.source_id)
    return field.transform.result_type(source)


def partition_fields(metadata: TableMetadata, spec: PartitionSpec) -> list[types.PartitionField]:
    """The spec's fields, in the types that its manifests are written with."""

    def kind(field: PartitionField) -> types.ValueType:
        is_known = not isinstance(field.transform, UnknownTransform)
        return types.value_type(partition_type(metadata, field)) if is_known else types.OPAQUE

    return [types.PartitionField(it.field_id, it.name, kind(it)) for it in spec.fields]


def schema_for(metadata: TableMetadata, spec: PartitionSpec) -> Schema:
    """The newest schema that has the spec's source columns. Java binds a manifest's spec to it."""
    schema = newest_schema_with(metadata, *(field.source_id for field in spec.fields))
    return metadata.schema() if schema is None else schema


class TablePartition(NamedTuple):
    """The fields of a table's specs, each once and under its latest name."""

    fields: list[NestedField]
    native: types.Partitioning


def table_partition(metadata: TableMetadata, spec_ids: set[int] | None = None) -> TablePartition:
    specs = [it for it in metadata.partition_specs if spec_ids is None or it.spec_id in spec_ids]
    # Early V1 numbers each spec's fields anew, so one id can stand for several.
    fields: dict[tuple[int, int, str], NestedField] = {}
    latest: dict[tuple[int, int], tuple[int, int, str]] = {}
    keys_of_specs = []
    for spec in specs:
        keys = []
        for field in spec.fields:
            kind = partition_type(metadata, field)
            key = (field.field_id, field.source_id, str(field.transform))
            # V1 drops a field by making it void, whose type is the source column's. Older files
            # keep their values, such as buckets, and those fit that type only if it is long.
            if isinstance(field.transform, VoidTransform) and key[:2] in latest:
                key = latest[key[:2]]
                kind = kind if kind == LongType() else fields[key].field_type
            fields[key] = NestedField(field.field_id, field.name, kind, required=False)
            latest[key[:2]] = key
            keys.append(key)
        keys_of_specs.append(keys)
    order = sorted(fields, key=lambda key: key[0])
    named = with_distinct_names([fields[key] for key in order])
    native = [
        types.PartitionField(it.field_id, it.name, types.value_type(it.field_type)) for it in named
    ]
    native_specs = {}
    for spec, keys in zip(specs, keys_of_specs, strict=True):
        positions = [order.index(key) for key in keys]
        native_specs[spec.spec_id] = types.PartitionSpec(
            [native[position] for position in positions],
            positions,
            all(isinstance(field.transform, VoidTransform) for field in spec.fields),
        )
    return TablePartition(named, types.Partitioning(native_specs, native))


def with_distinct_names(fields: list[NestedField]) -> list[NestedField]:
    """Where a name was used again, the older field gets its id after it."""
    taken = set()
    renamed = []
    for field in reversed(fields):
        name = field.name
        while name in taken:
            name = f"{name}_{field.field_id}"
        taken.add(name)
        renamed.append(field if name == field.name else field.model_copy(update={"name": name}))
    return renamed[::-1]
