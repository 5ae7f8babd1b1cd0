"""Splits rows by partition, each row into exactly one.

PyIceberg finds a partition's rows by `=`, which loses those with NaN and gives each zero twice.
"""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyiceberg.io.pyarrow import _get_field_from_arrow_table, _TablePartition
from pyiceberg.partitioning import PartitionField, PartitionFieldValue, PartitionKey, PartitionSpec
from pyiceberg.schema import Schema


def split(spec: PartitionSpec, schema: Schema, rows: pa.Table) -> Iterator[_TablePartition]:
    values = [_partition_values(field, schema, rows) for field in spec.fields]
    keys = {str(at): _comparable(column) for at, column in enumerate(values)}
    numbered = pa.table({**keys, "row": pa.chunked_array([_counting(len(rows))])})
    # One thread keeps each partition's rows in their order.
    groups = numbered.group_by(list(keys), use_threads=False).aggregate([("row", "list")])
    for group in groups["row_list"]:
        first = group.values[0].as_py()
        pairs = zip(spec.fields, values, strict=True)
        key = PartitionKey(
            [PartitionFieldValue(it, column[first].as_py()) for it, column in pairs], spec, schema
        )
        yield _TablePartition(key, rows.take(group.values).combine_chunks())


def _counting(count: int) -> pa.Array:
    return pc.indices_nonzero(pa.repeat(True, count))


def _partition_values(field: PartitionField, schema: Schema, rows: pa.Table) -> Any:
    source = _get_field_from_arrow_table(rows, schema.find_column_name(field.source_id) or "")
    if isinstance(source.type, pa.BaseExtensionType):
        source = source.cast(source.type.storage_type)
    if pa.types.is_large_binary(source.type):  # The transforms do not take it.
        source = source.cast(pa.binary())
    values = field.transform.pyarrow_transform(schema.find_type(field.source_id))(source)
    # Python's times have no nanoseconds.
    has_nanoseconds = str(schema.find_type(field.source_id)).endswith(
        "_ns"
    ) and pa.types.is_timestamp(values.type)
    return (
        values.cast(pa.timestamp("ns", values.type.tz)).cast(pa.int64())
        if has_nanoseconds
        else values
    )


def _comparable(values: Any) -> Any:
    """Arrow groups floats by their bits, and all NaNs are one partition."""
    if not pa.types.is_floating(values.type):
        return values
    return pc.if_else(pc.is_nan(values), pa.scalar(float("nan"), values.type), values)
