"""A table's fields, as the reader and the writer of data files take them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from pyiceberg import types as t
from pyiceberg.conversions import to_bytes
from pyiceberg.schema import Schema
from pyiceberg.table import name_mapping
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.transforms import IdentityTransform

from floeberg._bridge.filters import RowFilter
from floeberg._bridge.types import Field, MappedField, ValueType, value_type

ROW_ID = t.NestedField(2147483540, "_row_id", t.LongType())
LAST_UPDATED = t.NestedField(2147483539, "_last_updated_sequence_number", t.LongType())
_FILE = t.NestedField(2147483646, "_file", t.StringType(), required=True)
POSITION = t.NestedField(2147483645, "_pos", t.LongType(), required=True)


def metadata_columns(metadata: TableMetadata) -> list[t.NestedField]:
    return [_FILE, POSITION, *lineage_columns(metadata)]


def lineage_columns(metadata: TableMetadata) -> list[t.NestedField]:
    return [ROW_ID, LAST_UPDATED] if metadata.format_version >= 3 else []


def field_of(field: t.NestedField, *, for_writing: bool = False) -> Field:
    own, default = field.field_type, None
    children: Sequence[t.NestedField] = ()
    if isinstance(own, t.StructType):
        kind = ValueType("struct")
        children = own.fields
    elif isinstance(own, t.ListType):
        kind = ValueType("list")
        children = [own.element_field]
    elif isinstance(own, t.MapType):
        kind = ValueType("map")
        children = [own.key_field, own.value_field]
    else:
        assert isinstance(own, t.PrimitiveType)
        kind = value_type(own)
        value = field.write_default if for_writing else field.initial_default
        default = None if value is None else to_bytes(own, value)
    parts = [field_of(it, for_writing=for_writing) for it in children]
    return Field(
        field.field_id, field.name, field.required, field.doc or None, kind, parts, default
    )


def fields_to_write(metadata: TableMetadata, more: Sequence[t.NestedField] = ()) -> list[Field]:
    """The table's columns and then `more`, each with its write default."""
    return [field_of(it, for_writing=True) for it in (*metadata.schema().fields, *more)]


def path_to(fields: Iterable[t.NestedField], field_id: int) -> list[t.NestedField]:
    """The fields that lead to this one through structs, or none if there is no such way."""
    for field in fields:
        if field.field_id == field_id:
            return [field]
        if isinstance(kind := field.field_type, t.StructType) and (
            rest := path_to(kind.fields, field_id)
        ):
            return [field, *rest]
    return []


def key_columns(metadata: TableMetadata, field_ids: Iterable[int]) -> list[Field]:
    """The columns that equality deletes compare, in their latest types. A dropped one still
    applies.
    """
    schemas = _newest_first(metadata)
    paths = (next(filter(None, (path_to(it.fields, id) for it in schemas)), []) for id in field_ids)
    return [_branch(path) for path in paths if path]


def filter_columns(metadata: TableMetadata, result: Schema, row_filter: RowFilter) -> list[Field]:
    """The filter's columns in the types that it was bound to. Time travel may give earlier ones."""
    schemas = [*_newest_first(metadata), result]
    columns = []
    for field_id, kind in {it.field_id: it.field_type for it in row_filter.tests}.items():
        if not (paths := list(filter(None, (path_to(it.fields, field_id) for it in schemas)))):
            raise ValueError(f"a filter cannot test field {field_id}, which is in a list or a map")
        columns.append(_branch(next((it for it in paths if it[-1].field_type == kind), paths[0])))
    return columns


def _newest_first(metadata: TableMetadata) -> list[Schema]:
    return [metadata.schema(), *reversed(metadata.schemas)]


def _branch(path: Sequence[t.NestedField]) -> Field:
    """Each struct keeps only the field that leads to the path's end."""
    first, *rest = path
    if not isinstance(first.field_type, t.StructType):
        return field_of(first)
    children = [_branch(rest)] if rest else []
    return Field(first.field_id, first.name, False, None, ValueType("struct"), children, None)


def mapped_fields(mapping: name_mapping.NameMapping) -> list[MappedField]:
    def mapped(field: name_mapping.MappedField) -> MappedField:
        return MappedField(field.field_id, field.names, list(map(mapped, field.fields)))

    return list(map(mapped, mapping.root))


def mapping_of(metadata: TableMetadata) -> list[MappedField] | None:
    mapping = metadata.name_mapping()
    return None if mapping is None else mapped_fields(mapping)


def identities_of(metadata: TableMetadata) -> dict[int, list[tuple[int, int]]]:
    """For each spec: the positions of its identity fields, with the ids of their columns."""
    return {
        spec.spec_id: [
            (position, field.source_id)
            for position, field in enumerate(spec.fields)
            if isinstance(field.transform, IdentityTransform)
        ]
        for spec in metadata.partition_specs
    }
