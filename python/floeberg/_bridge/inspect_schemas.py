"""The Arrow schemas of PyIceberg's inspect tables.

PyIceberg's own functions for them fail where floeberg must not, as on a dropped column.
"""

from functools import cache

import pyarrow as pa
from pyiceberg.io.pyarrow import schema_to_pyarrow
from pyiceberg.schema import Schema
from pyiceberg.types import IcebergType, NestedField, StructType

from floeberg import _native
from floeberg._bridge import compat


def _required(name: str, kind: pa.DataType) -> pa.Field:
    return pa.field(name, kind, nullable=False)


def _as_inspect_has_it(field: pa.Field) -> pa.Field:
    """Without field ids, and with Arrow's usual names for what is inside lists and maps."""
    kind = field.type
    if pa.types.is_map(kind):
        kind = pa.map_(kind.key_type, kind.item_type)
    elif pa.types.is_list(kind):
        kind = pa.list_(kind.value_type)
    elif field.name in ("status", "content"):
        kind = pa.int8()
    return pa.field(field.name, kind, field.nullable)


_FIELDS = {field.name: _as_inspect_has_it(field) for field in pa.schema(_native.entry_schema())}
_METRICS = ("column_size", "value_count", "null_value_count", "nan_value_count")


def _span(first: str, last: str) -> list[pa.Field]:
    """A stretch of the field table."""
    names = list(_FIELDS)
    return list(_FIELDS.values())[names.index(first) : names.index(last) + 1]


V3_FIELDS = _span("first_row_id", "content_size_in_bytes")
_DETAILS = _span("record_count", "sort_order_id")


_SUMMARY = pa.struct(
    [
        _required("contains_null", pa.bool_()),
        ("contains_nan", pa.bool_()),
        ("lower_bound", pa.string()),
        ("upper_bound", pa.string()),
    ]
)
MANIFESTS = pa.schema(
    [
        _required("content", pa.int8()),
        _required("path", pa.string()),
        _required("length", pa.int64()),
        _required("partition_spec_id", pa.int32()),
        _required("added_snapshot_id", pa.int64()),
        *(
            _required(f"{status}_{content}_files_count", pa.int32())
            for content in ("data", "delete")
            for status in ("added", "existing", "deleted")
        ),
        _required("partition_summaries", pa.list_(_SUMMARY)),
    ]
)


def all_manifests() -> pa.Schema:
    schema = MANIFESTS.append(_required("reference_snapshot_id", pa.int64()))
    has_key = compat.all_manifests_table_shows_keys()
    return schema.append(pa.field("key_metadata", pa.binary())) if has_key else schema


def files(schema: Schema, partition: list[NestedField]) -> pa.Schema:
    return pa.schema(
        [
            *_span("content", "file_path"),
            _FIELDS["file_format"].with_type(pa.dictionary(pa.int32(), pa.string())),
            _FIELDS["spec_id"].with_nullable(False),
            _partition(partition),
            *_DETAILS,
            _readable_metrics(schema),
        ]
    )


def entries(schema: Schema, partition: list[NestedField]) -> pa.Schema:
    data_file = [*_span("content", "file_format"), _partition(partition), *_DETAILS]
    return pa.schema(
        [
            *(field.with_nullable(False) for field in _span("status", "file_sequence_number")),
            _required("data_file", pa.struct(data_file)),
            _readable_metrics(schema),
        ]
    )


def partitions(partition: list[NestedField]) -> pa.Schema:
    return pa.schema(
        [
            *([_partition(partition), _required("spec_id", pa.int32())] if partition else []),
            _required("record_count", pa.int64()),
            _required("file_count", pa.int32()),
            _required("total_data_file_size_in_bytes", pa.int64()),
            _required("position_delete_record_count", pa.int64()),
            _required("position_delete_file_count", pa.int32()),
            _required("equality_delete_record_count", pa.int64()),
            _required("equality_delete_file_count", pa.int32()),
            pa.field("last_updated_at", pa.timestamp("ms")),
            pa.field("last_updated_snapshot_id", pa.int64()),
        ]
    )


def _partition(fields: list[NestedField]) -> pa.Field:
    return _required("partition", schema_to_pyarrow(StructType(*fields)))


def _readable_metrics(schema: Schema) -> pa.Field:
    # A wide table has few distinct types, and converting one is slow.
    primitive = cache(_metrics)
    columns = [
        _required(f.name, (primitive if f.field_type.is_primitive else _metrics)(f.field_type))
        for f in schema.fields
    ]
    return pa.field("readable_metrics", pa.struct(columns))


def _metrics(kind: IcebergType) -> pa.DataType:
    counts = [(name, pa.int64()) for name in _METRICS]
    bound = schema_to_pyarrow(kind)
    return pa.struct([*counts, ("lower_bound", bound), ("upper_bound", bound)])
