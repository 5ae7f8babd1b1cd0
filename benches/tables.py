"""Tables with real rows, and scratch copies of any table to commit to."""

import itertools
import json
import os
import tempfile
import uuid
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.manifest import DataFile
from pyiceberg.table import StaticTable
from pyiceberg.typedef import Record

import timing
from shapes import CACHE, warm

SCHEMA = pa.schema({"id": pa.int64(), "value": pa.float64(), "name": pa.string()})


def rows(ids, version=0):
    ids = pa.array(ids, pa.int64())
    values = pc.random(len(ids), initializer=ids[0].as_py() + version)
    return pa.table([ids, values, pc.bit_wise_and(ids, 1023).cast(pa.string())], SCHEMA)


@dataclass(frozen=True)
class Rows:
    """Files of consecutive ids, added in some commits."""

    files: int
    rows_per_file: int
    commits: int
    version: int = 2

    def shrunk(self):
        return replace(
            self,
            files=min(self.files, 12),
            commits=min(self.commits, 12),
            rows_per_file=min(self.rows_per_file, 50),
        )

    def ids(self, file):
        return range(file * self.rows_per_file, (file + 1) * self.rows_per_file)

    def rows(self, file):
        return rows(self.ids(file))

    def fill(self, table, folder):
        schema = table.schema().as_arrow()
        for start in range(0, self.files, step := self.files // self.commits):
            paths = [str(folder / f"{n}.parquet") for n in range(start, start + step)]
            for number, path in enumerate(paths, start):
                pq.write_table(self.rows(number).cast(schema), path, compression="zstd")
            table.add_files(paths, check_duplicate_files=False)


def table(shape):
    """The shape's table, which is generated on first use."""
    values = (str(getattr(shape, it.name)) for it in fields(shape))
    folder = CACHE / "-".join([type(shape).__name__, *values])
    if not (pointer := folder / "location.txt").exists():
        (folder / "data").mkdir(parents=True, exist_ok=True)
        with scratch_catalog() as (catalog, _), timing.routed():
            properties = {
                "format-version": shape.version,
                "write.metadata.delete-after-commit.enabled": "true",
            }
            made = catalog.create_table(
                "db.t", shape.rows(0).schema, str(folder), properties=properties
            )
            shape.fill(made, folder / "data")
        pointer.write_text(made.metadata_location)
    warm(folder)
    return StaticTable.from_metadata(pointer.read_text())


@contextmanager
def scratch_catalog():
    with tempfile.TemporaryDirectory() as folder:
        catalog = SqlCatalog("bench", uri=f"sqlite:///{folder}/catalog.db", warehouse=folder)
        catalog.create_namespace("db")
        yield catalog, folder
        catalog.engine.dispose()


@contextmanager
def empty():
    with scratch_catalog() as (catalog, _):
        yield catalog.create_table("db.t", SCHEMA)


@contextmanager
def copies(source, catalog=None, **properties):
    """A function that gives a freshly loaded copy of the table, which writes only to scratch."""
    with scratch_catalog() as (own, folder):
        numbers = itertools.count()
        with source.io.new_input(source.metadata_location).open() as file:
            metadata = json.loads(file.read())

        def fresh():
            name = f"t{next(numbers)}"
            os.mkdir(home := f"{folder}/{name}")
            with open(location := f"{home}/start.metadata.json", "w") as file:
                json.dump(
                    metadata | {"location": home, "properties": properties},
                    file,
                    separators=(",", ":"),
                )
            return ((catalog or own).register_table(f"db.{name}", location),)

        yield fresh


@dataclass(frozen=True)
class EmptyFiles(Rows):
    """For work that opens no data file. A thousand lie in each folder."""

    def fill(self, table, folder):
        for start in range(0, self.files, step := self.files // self.commits):
            with (
                table.transaction() as transaction,
                transaction.update_snapshot().fast_append() as append,
            ):
                for number in range(start, start + step):
                    path = (
                        folder
                        / str(number // 1000)
                        / f"00000-{uuid.UUID(int=number * 3**60)}.parquet"
                    )
                    path.parent.mkdir(exist_ok=True)
                    path.touch()
                    append.append_data_file(data_file(path, self.rows_per_file))


def data_file(path, records, **fields):
    fields = {"content": 0, "file_format": "PARQUET", "partition": Record(), **fields}
    size = path.stat().st_size
    return DataFile.from_args(
        3, file_path=str(path), record_count=records, file_size_in_bytes=size, **fields
    )
