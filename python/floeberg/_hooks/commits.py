"""Whole decisions of a commit: which producer, which rows go, and which rows share a file."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any
from uuid import UUID

from pyiceberg import expressions as ex
from pyiceberg.partitioning import PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.table import Transaction, UpsertResult, _parse_row_filter
from pyiceberg.table.snapshots import Operation
from pyiceberg.typedef import EMPTY_DICT, Record

from floeberg import _native
from floeberg._bridge.binding import MEANINGS_IN_DELETES, bind
from floeberg._bridge.compat import LeftToPyIcebergError
from floeberg._bridge.hooks import Original
from floeberg._bridge.metadata import manifests_of
from floeberg._bridge.scans import select
from floeberg._commit import producers, version3

if TYPE_CHECKING:
    import pyarrow as pa

# What needs PyArrow is imported where it is used: a commit of ready files needs none.


def _as(kind: type, stock: Any) -> Any:
    """floeberg's producer in place of a new one of PyIceberg's."""
    version3.check_supported(stock._transaction._table.format_version)
    return kind(
        operation=stock._operation,
        transaction=stock._transaction,
        io=stock._io,
        branch=stock._target_branch,
        commit_uuid=stock.commit_uuid,
        snapshot_properties=stock.snapshot_properties,
    )


def fast_append(original: Original, update: Any) -> Any:
    return _as(producers.FastAppend, original(update))


def merge_append(original: Original, update: Any) -> Any:
    return _as(producers.MergeAppend, original(update))


def overwrite_files(original: Original, update: Any, commit_uuid: UUID | None = None) -> Any:
    return _as(producers.Overwrite, original(update, commit_uuid))


def delete_files(original: Original, update: Any) -> Any:
    return _as(producers.Delete, original(update))


def delete_rows(
    _: Original,
    transaction: Transaction,
    delete_filter: str | ex.BooleanExpression,
    snapshot_properties: Mapping[str, str] = EMPTY_DICT,
    case_sensitive: bool = True,
    branch: str | None = "main",
    _isolation_operation: Operation | None = None,
) -> None:
    from floeberg._operations import delete as deleting

    version3.check_supported(transaction._table.format_version)
    expression, schemas = _parse_row_filter(delete_filter), [transaction.table_metadata.schema()]
    row_filter = bind(
        expression, schemas, case_sensitive=case_sensitive, meanings=MEANINGS_IN_DELETES
    )
    target = deleting.Target(transaction, branch, snapshot_properties)
    deleting.delete_rows(target, row_filter, _isolation_operation or Operation.DELETE)


def upsert(
    _: Original,
    transaction: Transaction,
    df: "pa.Table",
    join_cols: Sequence[str] | None = None,
    when_matched_update_all: bool = True,
    when_not_matched_insert_all: bool = True,
    case_sensitive: bool = True,
    branch: str | None = "main",
    snapshot_properties: Mapping[str, str] = EMPTY_DICT,
) -> UpsertResult:
    from floeberg._operations.delete import Target
    from floeberg._operations.upsert import upsert_rows

    version3.check_supported(transaction._table.format_version)
    schema = transaction.table_metadata.schema()
    names = schema.identifier_field_ids if join_cols is None else join_cols
    if not (key := [schema.find_field(name, case_sensitive) for name in names]):
        raise ValueError(
            "Join columns could not be found, please set identifier-field-ids "
            "or pass in explicitly."
        )
    if not (when_matched_update_all or when_not_matched_insert_all):
        raise ValueError("no upsert options selected...exiting")
    if not all(field.field_type.is_primitive for field in key):
        raise LeftToPyIcebergError("a key column is nested")
    top_level = (field.name for field in key if field in schema.fields)
    if lacking := [name for name in top_level if name not in df.schema.names]:
        raise KeyError(f'Field "{lacking[0]}" does not exist in schema of the rows')
    target = Target(transaction, branch, snapshot_properties)
    return upsert_rows(
        target, df, key, update=when_matched_update_all, insert=when_not_matched_insert_all
    )


def find_referenced_files(
    _: Original, transaction: Transaction, file_paths: Iterable[str]
) -> list[str]:
    metadata = transaction.table_metadata
    manifests = manifests_of(transaction._table.io, [metadata.current_snapshot()])
    return select(metadata, manifests, paths=_native.PathSet(list(file_paths))).paths("data")


def partition_filter(
    _: Original,
    transaction: Transaction,
    partition_records: Iterable[Record],
    partition_fields: Sequence[str] | None = None,
) -> ex.BooleanExpression:
    """The rows that a dynamic overwrite replaces. No literal can be NaN."""
    schema, spec = transaction.table_metadata.schema(), transaction.table_metadata.spec()
    paths = [schema.find_column_name(field.source_id) or "" for field in spec.fields]
    # PyIceberg gives a nested column's own name, which another column may have.
    if partition_fields is None or list(partition_fields) == [it.split(".")[-1] for it in paths]:
        partition_fields = paths

    def test(name: str, value: Any) -> ex.BooleanExpression:
        # PyIceberg's annotations do not show these constructors.
        if value is None or value != value:
            return (ex.IsNull if value is None else ex.IsNaN)(name)  # type: ignore[call-arg, arg-type]
        return ex.EqualTo(name, value)  # type: ignore[call-arg, arg-type]

    parts = [
        ex.And(ex.AlwaysTrue(), *map(test, partition_fields, record._data))
        for record in (partition_records if partition_fields else ())
    ]
    return ex.Or(ex.AlwaysFalse(), *parts) if parts else ex.AlwaysFalse()


def check_rows(
    original: Original,
    requested_schema: Schema,
    provided_schema: "pa.Schema",
    downcast_ns_timestamp_to_us: bool = False,
    format_version: int = 2,
) -> None:
    """Every call that writes rows starts with this check."""
    if format_version >= 3:
        version3.check_types(requested_schema)
    original(requested_schema, provided_schema, downcast_ns_timestamp_to_us, format_version)
    if format_version >= 3:
        version3.check_defaults(requested_schema, provided_schema)


def upper_bound(original: Original, statistics: Any) -> Any:
    """PyIceberg cuts nanoseconds off, which leaves the greatest value above its own bound."""
    bound = original(statistics)
    if bound is None or not str(statistics.primitive_type).endswith("_ns"):
        return bound
    nanoseconds = int.from_bytes(bound, "little", signed=True)
    return min(nanoseconds + 999, 2**63 - 1).to_bytes(8, "little", signed=True)


def split_by_partition(
    _: Original, spec: PartitionSpec, schema: Schema, arrow_table: "pa.Table"
) -> Iterator[Any]:
    from floeberg._operations.partitions import split

    return split(spec, schema, arrow_table)
