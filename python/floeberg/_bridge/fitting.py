"""Whether rows fit a table's schema. PyIceberg's own check decides, with its messages."""

from __future__ import annotations

import json
from typing import Any

import pyarrow as pa
from pyiceberg.io.pyarrow import _check_pyarrow_schema_compatible, pyarrow_to_schema
from pyiceberg.schema import Schema, index_by_id
from pyiceberg.table import DOWNCAST_NS_TIMESTAMP_TO_US_ON_WRITE
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.utils.config import Config


def check_rows_fit(metadata: TableMetadata, given: pa.Schema) -> None:
    schema = _optional_where_defaulted(metadata.schema())
    _check_pyarrow_schema_compatible(schema, given, _downcasts(given), metadata.format_version)


def check_names_are_known(metadata: TableMetadata, given: pa.Schema) -> None:
    """All that PyIceberg checks where a library only writes files."""
    mapping = metadata.schema().name_mapping
    pyarrow_to_schema(given, mapping, _downcasts(given), metadata.format_version)


def _downcasts(given: pa.Schema) -> bool:
    # The configuration is read from its file, so it is asked only where it matters.
    has_nanoseconds = "[ns" in str(given.types)
    return has_nanoseconds and bool(Config().get_bool(DOWNCAST_NS_TIMESTAMP_TO_US_ON_WRITE))


def check_file_fits(metadata: TableMetadata, stored: pa.Schema) -> None:
    _check_pyarrow_schema_compatible(metadata.schema(), stored, False, metadata.format_version)


def _optional_where_defaulted(schema: Schema) -> Schema:
    if not any(it.required and it.write_default is not None for it in index_by_id(schema).values()):
        return schema

    def relaxed(item: dict[str, Any]) -> dict[str, Any]:
        item.pop("identifier-field-ids", None)
        return item if item.get("write-default") is None else item | {"required": False}

    return Schema.model_validate(json.loads(schema.model_dump_json(), object_hook=relaxed))
