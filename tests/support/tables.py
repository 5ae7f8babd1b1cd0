"""Tables whose manifests the tests write themselves, and corpus tables."""

import inspect
import itertools
import json
import threading
from collections import Counter
from pathlib import Path

import pyarrow as pa
import pyiceberg
import pytest
from pyiceberg import types as t
from pyiceberg.catalog.noop import NoopCatalog
from pyiceberg.io import FileIO, load_file_io
from pyiceberg.partitioning import PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.serializers import FromInputFile
from pyiceberg.table import StaticTable
from pyiceberg.utils.schema_conversion import AvroSchemaConversion

import floeberg
from floeberg._bridge import compat
from support import avro, files
from support.rows import MemoryFile

UNPARTITIONED = PartitionSpec()

# Older versions have faults beyond the listed ones, so their answers are no reference.
STOCK_IS_REFERENCE = not pyiceberg.__version__.startswith(("0.10", "0.11"))
needs_reference = pytest.mark.skipif(not STOCK_IS_REFERENCE, reason="an older PyIceberg's fault")


def both(call):
    """The result with stock PyIceberg, and with floeberg."""
    floeberg.uninstall()
    return call(), routed(call)


def routed(call, write=True):
    floeberg.install(write=write)
    try:
        # A method that was looked up before the hooks went on would still be stock's.
        return getattr(call.__self__, call.__name__)() if inspect.ismethod(call) else call()
    finally:
        floeberg.uninstall()


def described(tasks):
    return [
        (task.file.file_path, sorted(d.file_path for d in task.delete_files), task.residual)
        for task in tasks
    ]


def table_of(catalog, kind, values, partitioned=False):
    table = catalog.create_table(
        "db.t", Schema(t.NestedField(1, "x", kind), t.NestedField(2, "y", t.LongType()))
    )
    if partitioned:
        with table.update_spec() as spec:
            spec.add_identity("x")
    for at, group in enumerate(values):
        table.append(pa.table({"x": group, "y": [at] * len(group)}, table.schema().as_arrow()))
    return table


class MemoryIO(FileIO):
    """Holds files in a dict, and counts how often each is opened."""

    def __init__(self):
        super().__init__()
        self.files, self.opened, self.lock = {}, Counter(), threading.Lock()

    def new_input(self, location):
        io = self

        class File(MemoryFile):
            def exists(self):
                return location in io.files

            def open(self, seekable=True):
                with io.lock:
                    io.opened[location] += 1
                if not self.exists():
                    raise FileNotFoundError(location)
                return super().open()

        return File(self.files.get(location), location)

    def new_output(self, location):
        raise NotImplementedError

    def delete(self, location):
        raise NotImplementedError


class TableBuilder:
    """A table of one or more snapshots, each of which has all manifests added so far."""

    def __init__(self, columns, *specs):
        fields = [t.NestedField(n, *column) for n, column in enumerate(columns.items(), 1)]
        self.schema, self.specs = Schema(*fields), specs or [UNPARTITIONED]
        self.io, self.listed, self.snapshots = MemoryIO(), [], []
        self._numbers = itertools.count()

    def file(self, partition=(), name=None, **fields):
        name = name or f"f{next(self._numbers)}"
        return files.entry(**{"file_path": name, "partition": list(partition), **fields})

    def add(self, *entries, spec=0, avro_partition=None, **listing):
        """Add a manifest. Its partition fields are the spec's, unless they are given."""
        if avro_partition is None:
            fields = self.specs[spec].partition_type(self.schema).fields
            converted = AvroSchemaConversion().iceberg_to_avro(Schema(*fields), "r102")
            avro_partition = converted["fields"]
        names = [field["name"] for field in avro_partition]

        def named(data_file):
            return {**data_file, "partition": dict(zip(names, data_file["partition"], strict=True))}

        entries = [{**entry, "data_file": named(entry["data_file"])} for entry in entries]
        schema = files.entry_schema(partition=avro_partition)
        self.add_bytes(
            avro.container(as_stock_reads(schema), entries),
            partition_spec_id=self.specs[spec].spec_id,
            **{"content": min(entries[0]["data_file"]["content"], 1), **listing},
        )
        return self

    def add_bytes(self, data, **listing):
        location = f"memory://m{len(self.listed)}.avro"
        self.io.files[location] = data
        self.listed.append(files.listed(location, **{"manifest_length": len(data), **listing}))
        return self

    def snapshot(self):
        number = len(self.snapshots) + 7001
        location = f"memory://list{number}.avro"
        counts = {
            f"{s}_{u}_count": 1 for s in ("added", "existing", "deleted") for u in ("files", "rows")
        }
        rows = [{**counts, **row} for row in self.listed]
        self.io.files[location] = avro.container(as_stock_reads(files.list_schema()), rows)
        self.snapshots.append(
            {"snapshot-id": number, "timestamp-ms": number, "manifest-list": location}
        )
        return self

    def build(self, **metadata):
        self.snapshot()
        metadata = {
            "format-version": 2,
            "location": "memory://",
            "last-column-id": len(self.schema.fields),
            "last-sequence-number": 99,
            "schemas": [json.loads(self.schema.model_dump_json())],
            "current-schema-id": 0,
            "partition-specs": [json.loads(spec.model_dump_json()) for spec in self.specs],
            "default-spec-id": self.specs[-1].spec_id,
            "snapshots": self.snapshots,
            "current-snapshot-id": self.snapshots[-1]["snapshot-id"],
            **metadata,
        }
        self.io.files["memory://v1.metadata.json"] = json.dumps(metadata).encode()
        return static_table("memory://v1.metadata.json", self.io)


def as_stock_reads(schema):
    """With the annotations that stock PyIceberg cannot do without."""
    for field in schema["fields"]:
        kind = field["type"][-1] if isinstance(field["type"], list) else field["type"]
        if field["name"] == "data_file":
            as_stock_reads(kind)
        elif isinstance(kind, dict) and kind["type"] == "array":
            is_map = isinstance(kind["items"], dict) and kind["items"]["name"].startswith("k")
            kind |= {"logicalType": "map"} if is_map else {"element-id": field["field-id"] + 1}
        elif field["name"].endswith("_count") and isinstance(field["type"], list):
            field["type"] = kind
    return schema


def static_table(location, io):
    metadata = FromInputFile.table_metadata(io.new_input(location))
    return StaticTable(("db", "t"), metadata, location, io, NoopCatalog("static"))


class CorpusIO(MemoryIO):
    """Finds each file beside the table's metadata, wherever the table was written."""

    def __init__(self, folder):
        super().__init__()
        self.folder = folder

    def new_input(self, location):
        return load_file_io().new_input(str(self.folder / Path(location).name))


def corpus_table(path):
    return static_table(path.name, CorpusIO(path.parent))


CAN_WRITE_V3 = compat.has_row_lineage()
writes_v3 = pytest.mark.skipif(not CAN_WRITE_V3, reason="needs PyIceberg 0.12")
