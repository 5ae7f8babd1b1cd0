"""Writes rows to data files."""

from __future__ import annotations

import uuid
from collections.abc import Sequence
from typing import TypeAlias

import pyarrow as pa
from pyiceberg.io import pyarrow as stock
from pyiceberg.table import DOWNCAST_NS_TIMESTAMP_TO_US_ON_WRITE
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.utils.config import Config

from floeberg import _native
from floeberg._bridge.new_files import new_files
from floeberg._commit.change import View
from floeberg._storage.concurrency import in_order

Rows: TypeAlias = pa.Table | pa.RecordBatchReader


def check_rows(metadata: TableMetadata, rows: Rows) -> None:
    if not isinstance(rows, pa.Table | pa.RecordBatchReader):
        raise ValueError(f"Expected pa.Table or pa.RecordBatchReader, got: {rows}")
    downcasts = Config().get_bool(DOWNCAST_NS_TIMESTAMP_TO_US_ON_WRITE) or False
    stock._check_pyarrow_schema_compatible(
        metadata.schema(), rows.schema, downcasts, metadata.format_version
    )


def write_rows(view: View, rows: Rows) -> _native.NewFiles:
    return new_files(view.metadata, written_files(view, rows))


def written_files(view: View, rows: Rows) -> list:  # type: ignore[type-arg]
    files = []
    if isinstance(rows, pa.RecordBatchReader) or len(rows):
        for file in stock._dataframe_to_data_files(
            view.metadata, rows, view.store.io, uuid.uuid4()
        ):
            view.store.written.append(file.file_path)
            files.append(file)
    return files


def describe_files(view: View, paths: Sequence[str]) -> _native.NewFiles:
    io, metadata = view.store.io, view.metadata
    files = in_order(lambda path: stock.parquet_file_to_data_file(io, metadata, path), paths)
    return new_files(metadata, list(files))
