"""How a table's data files are written, by its schema, spec, sort order and properties."""

from __future__ import annotations

from collections.abc import Sequence

from pyiceberg.io.pyarrow import match_metrics_mode
from pyiceberg.schema import index_by_id
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.sorting import NullOrder, SortDirection, SortOrder
from pyiceberg.transforms import UnknownTransform
from pyiceberg.types import NestedField

from floeberg._bridge import properties, types
from floeberg._bridge.fields import fields_to_write, path_to
from floeberg._bridge.metadata import partition_fields

# The most memory for rows that wait to be sorted or encoded.
HELD_BYTES = 192 << 20

_DEFAULT_LENGTH = 16
_CODECS = ("zstd", "gzip", "snappy", "lz4", "brotli", "uncompressed")
_CODEC_NAMES = {"none": "uncompressed", "lz4_raw": "lz4"}


def writer_settings(
    metadata: TableMetadata, more: Sequence[NestedField] = (), order: SortOrder | None = None
) -> types.WriterSettings:
    """`more` are columns after the table's, and `order` stands in for the table's own."""
    order = table_order(metadata) if order is None else order
    same = (it.order_id for it in metadata.sort_orders if it.fields and it.fields == order.fields)
    parquet = parquet_settings(metadata)
    parquet.metrics.update({it.field_id: "full" for it in more})
    return types.WriterSettings(
        fields_to_write(metadata, more),
        target_spec(metadata),
        [
            types.SortField(
                types.Term(it.source_id, str(it.transform)),
                it.direction == SortDirection.DESC,
                it.null_order == NullOrder.NULLS_FIRST,
            )
            for it in order.fields
        ],
        next(same, None),
        target_file_bytes(metadata),
        HELD_BYTES,
        parquet,
    )


def target_file_bytes(metadata: TableMetadata) -> int:
    return max(properties.FILE_BYTES.of(metadata), 1)


def table_order(metadata: TableMetadata) -> SortOrder:
    """The order of new rows. It has no fields if the table has none, or one that cannot be
    followed.
    """
    order = metadata.sort_order_by_id(metadata.default_sort_order_id)
    return order if order is not None and can_follow(metadata, order) else SortOrder()


def can_follow(metadata: TableMetadata, order: SortOrder) -> bool:
    paths = [path_to(metadata.schema().fields, it.source_id) for it in order.fields]
    return all(
        path
        and path[-1].field_type.is_primitive
        and not isinstance(field.transform, UnknownTransform)
        and field.transform.can_transform(path[-1].field_type)
        for field, path in zip(order.fields, paths, strict=True)
    )


def target_spec(metadata: TableMetadata) -> types.TargetSpec:
    spec = metadata.spec()
    terms = [types.Term(it.source_id, str(it.transform)) for it in spec.fields]
    return types.TargetSpec(spec.spec_id, partition_fields(metadata, spec), terms)


def parquet_settings(metadata: TableMetadata) -> types.ParquetSettings:
    codec = properties.PARQUET_CODEC.among(metadata, [*_CODECS, *_CODEC_NAMES])
    level = properties.PARQUET_LEVEL.of(metadata)
    has_dictionaries = properties.HAS_DICTIONARIES.of(metadata)
    return types.ParquetSettings(
        _CODEC_NAMES.get(codec, codec),
        int(level) if level else None,
        properties.GROUP_ROWS.of(metadata),
        properties.GROUP_BYTES.of(metadata),
        properties.PAGE_ROWS.of(metadata),
        properties.PAGE_BYTES.of(metadata),
        properties.DICTIONARY_BYTES.of(metadata) if has_dictionaries else 0,
        {
            field_id: _share(properties.BLOOM_FILTER_FPP.for_column(name), metadata)
            for field_id, name in _columns(metadata).items()
            if properties.HAS_BLOOM_FILTER.for_column(name).of(metadata)
        },
        properties.BLOOM_FILTER_BYTES.of(metadata),
        metrics_modes(metadata),
    )


def _share(setting: properties.Property[float], metadata: TableMetadata) -> float:
    if not 0 < (share := setting.of(metadata)) < 1:
        raise ValueError(f"{setting.name} must lie between 0 and 1, but is {share}")
    return share


def metrics_modes(metadata: TableMetadata) -> dict[int, types.MetricsMode]:
    """As in Java, the columns of the sort order have bounds unless their own property says no."""
    columns = _columns(metadata)
    default = properties.METRICS_MODE.of(metadata)
    chosen = len(columns) if default else properties.COLUMNS_WITH_METRICS.of(metadata)
    usual = _mode(default) if default else _DEFAULT_LENGTH
    modes = {id: usual if at < chosen else "none" for at, id in enumerate(columns)}
    for field in table_order(metadata).fields:
        if field.transform.preserves_order and modes[field.source_id] in ("none", "counts"):
            modes[field.source_id] = _DEFAULT_LENGTH
    own = {id: properties.COLUMN_METRICS_MODE.for_column(it) for id, it in columns.items()}
    return modes | {id: _mode(text) for id, it in own.items() if (text := it.of(metadata))}


def _mode(text: str) -> types.MetricsMode:
    mode = match_metrics_mode(text)
    return mode.length or mode.type.value  # type: ignore[return-value]


def _columns(metadata: TableMetadata) -> dict[int, str]:
    """The names of the primitive fields, by their ids."""
    schema = metadata.schema()
    ids = (id for id, field in index_by_id(schema).items() if field.field_type.is_primitive)
    return {id: schema.find_column_name(id) or "" for id in sorted(ids)}
