"""A table's rows, as other engines read them."""

from pathlib import Path

import duckdb
import polars as pl
import pyarrow as pa
import pytest


def with_polars(table):
    return pl.scan_iceberg(table).collect().to_arrow()


def with_duckdb(table):
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    for name in ("avro", "iceberg"):
        folder = Path(pytest.importorskip(f"duckdb_extension_{name}").__file__).parent
        connection.load_extension(str(next(folder.rglob("*.duckdb_extension"))))
    return pa.table(connection.sql(f"from iceberg_scan('{table.metadata_location}')"))
