"""Tables of metadata only, with random statistics, unique paths and two partition fields."""

import json
import os
import random
import struct
import uuid
from dataclasses import dataclass, replace
from pathlib import Path

import fastavro
import pyiceberg.manifest as stock
from pyiceberg import types as t
from pyiceberg.io import load_file_io
from pyiceberg.partitioning import PartitionField, PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.table import StaticTable
from pyiceberg.table.metadata import new_table_metadata
from pyiceberg.table.sorting import UNSORTED_SORT_ORDER
from pyiceberg.transforms import DayTransform, IdentityTransform
from pyiceberg.typedef import Record
from pyiceberg.utils.schema_conversion import AvroSchemaConversion

CACHE = Path(__file__).parents[1] / ".cache" / "benchmarks"
SNAPSHOT_ID = 7_700_123_456_789_012_345
PATH_FIELD_ID = 2147483546
FIRST_DAY = 19_000
# Keeps about one file in a thousand, by statistics alone.
SELECTIVE_IDS = (500_000_000, 501_000_000)


@dataclass(frozen=True)
class Shape:
    manifests: int
    entries: int
    columns: int = 12
    # "java": 64 KB blocks. "entry": one block per entry. "stock": PyIceberg's own writer.
    layout: str = "java"
    codec: str = "deflate"
    deletes: bool = False
    string_bytes: int = 16
    regions: int = 8

    @property
    def files(self):
        return self.manifests * self.entries

    def shrunk(self):
        return replace(self, manifests=min(self.manifests, 3), entries=min(self.entries, 8))


SINGLE = {
    f"single {size // 1000}K, {name}": Shape(1, size, layout=layout)
    for name, layout in [("by PyIceberg", "stock"), ("64 KB blocks", "java")]
    for size in (1_000, 10_000, 50_000, 200_000)
}
MAIN = {
    "spark": Shape(100, 1000),
    "pyiceberg": Shape(50, 1000, layout="entry"),
    "wide": Shape(10, 1000, columns=100),
    "streaming": Shape(2000, 3, layout="entry"),
    "deletes": Shape(100, 1000, deletes=True),
    "tiny": Shape(1, 5, layout="entry"),
}
EXTRA = {
    "1,000 columns": Shape(4, 250, columns=1000),
    "long strings": Shape(20, 1000, string_bytes=400),
    "many partitions": Shape(50, 1000, regions=10**6),
    **{codec: Shape(20, 1000, codec=codec) for codec in ("null", "snappy", "zstandard", "bzip2")},
    "20,000 manifests": Shape(20_000, 1, layout="entry"),
}
# To fetch or plan all their entries, the target is set by their decompression, not by stock.
MOSTLY_DECOMPRESSION = ("1,000 columns", "bzip2")
HUGE = {"a million files": Shape(1000, 1000, regions=5)}
LISTS = {f"list of {size:,}": Shape(size, 0) for size in (100, 1_000, 10_000)}

_TYPES = [t.DoubleType(), t.IntegerType(), t.StringType(), t.DateType(), t.LongType()]


def schema_of(shape):
    first = [("id", t.LongType()), ("region", t.StringType()), ("ts", t.TimestampType())]
    rest = [(f"c{n}", _TYPES[n % len(_TYPES)]) for n in range(shape.columns - 3)]
    return Schema(*(t.NestedField(n, *column) for n, column in enumerate(first + rest, 1)))


SPEC = PartitionSpec(
    PartitionField(2, 1000, IdentityTransform(), "region"),
    PartitionField(3, 1001, DayTransform(), "ts_day"),
)


def _bounds(kind, shape, rng):
    if isinstance(kind, t.StringType):
        return sorted(rng.randbytes(shape.string_bytes // 2).hex().encode() for _ in range(2))
    if isinstance(kind, t.DoubleType):
        return [struct.pack("<d", x) for x in sorted((rng.random() * 1e3, rng.random() * 1e6))]
    if isinstance(kind, t.LongType):
        low = rng.randrange(10**9)
        return [struct.pack("<q", x) for x in (low, low + rng.randrange(10**5))]
    low = rng.randrange(20_000)
    return [struct.pack("<i", x) for x in (low, low + rng.randrange(1000))]


def _data_file(shape, fields, day, rng):
    rows, region = rng.randrange(1000, 10**6), f"region-{rng.randrange(shape.regions)}"
    times = sorted(day * 86_400_000_000 + rng.randrange(86_400_000_000) for _ in range(2))
    bounds = {f.field_id: _bounds(f.field_type, shape, rng) for f in fields}
    bounds |= {2: [region.encode()] * 2, 3: [struct.pack("<q", time) for time in times]}
    name = uuid.UUID(int=rng.getrandbits(128))
    return {
        "content": 0,
        "file_path": f"s3://lake/db/events/data/region={region}/ts_day={day}/00000-{name}.parquet",
        "file_format": "PARQUET",
        "partition": {"region": region, "ts_day": day},
        "record_count": rows,
        "file_size_in_bytes": rng.randrange(10**5, 5 * 10**8),
        "column_sizes": {id: rng.randrange(100, 10**7) for id in bounds},
        "value_counts": dict.fromkeys(bounds, rows),
        "null_value_counts": {id: rng.randrange(100) * (id > 3) for id in bounds},
        "nan_value_counts": {f.field_id: 0 for f in fields if f.field_type is _TYPES[0]},
        "lower_bounds": {id: pair[0] for id, pair in bounds.items()},
        "upper_bounds": {id: pair[1] for id, pair in bounds.items()},
        "split_offsets": [4],
        "sort_order_id": 0,
    }


def _delete_file(data_file, rng):
    path = {PATH_FIELD_ID: data_file["file_path"].encode()}
    return {
        "content": 1,
        "file_path": data_file["file_path"].replace(".parquet", "-deletes.parquet"),
        "file_format": "PARQUET",
        "partition": data_file["partition"],
        "record_count": rng.randrange(1, 1000),
        "file_size_in_bytes": rng.randrange(1000, 10**5),
        "column_sizes": {PATH_FIELD_ID: rng.randrange(100, 1000)},
        "lower_bounds": path,
        "upper_bounds": path,
    }


def _avro_schema(schema, name):
    return fastavro.parse_schema(AvroSchemaConversion().iceberg_to_avro(schema, name))


def _write_with_stock(path, shape, schema, data_files):
    output = load_file_io().new_output(str(path))
    with stock.write_manifest(2, SPEC, schema, output, SNAPSHOT_ID, shape.codec) as writer:
        for values in data_files:
            file = stock.DataFile.from_args(
                **{**values, "partition": Record(*values["partition"].values())}
            )
            writer.add(stock.ManifestEntry.from_args(data_file=file))


class _Writer:
    def __init__(self, shape, schema):
        self.shape, self.schema = shape, schema
        data_file = stock.data_file_with_partition(SPEC.partition_type(schema), 2)
        entry = stock.manifest_entry_schema_with_data_file(2, data_file)
        # Other engines need equality_ids as ints, where PyIceberg declares longs.
        text = json.dumps(AvroSchemaConversion().iceberg_to_avro(entry, "manifest_entry"))
        self.avro_schema = fastavro.parse_schema(
            json.loads(text.replace('136, "items": "long"', '136, "items": "int"'))
        )
        self.metadata = {
            "schema": schema.model_dump_json(),
            "schema-id": "0",
            "partition-spec": json.dumps(json.loads(SPEC.model_dump_json())["fields"]),
            "partition-spec-id": "0",
            "format-version": "2",
        }

    def write(self, path, data_files, content):
        if self.shape.layout == "stock":
            return _write_with_stock(path, self.shape, self.schema, data_files)

        def entry(values):
            maps = {k: v for k, v in values.items() if isinstance(v, dict) and k != "partition"}
            pairs = {k: [{"key": id, "value": x} for id, x in v.items()] for k, v in maps.items()}
            return {"status": 1, "snapshot_id": SNAPSHOT_ID, "data_file": values | pairs}

        with open(path, "wb") as file:
            return fastavro.writer(
                file,
                self.avro_schema,
                map(entry, data_files),
                self.shape.codec,
                sync_interval=64_000 if self.shape.layout == "java" else 0,
                metadata={**self.metadata, "content": "deletes" if content else "data"},
            )


def _listed(path, data_files, content):
    def summary(name, encode, default):
        values = [file["partition"][name] for file in data_files] or [default]
        bounds = {"lower_bound": encode(min(values)), "upper_bound": encode(max(values))}
        return {"contains_null": False, "contains_nan": False, **bounds}

    return {
        "manifest_path": str(path),
        "manifest_length": path.stat().st_size if data_files else 7000,
        "partition_spec_id": 0,
        "content": content,
        "sequence_number": 1,
        "min_sequence_number": 1,
        "added_snapshot_id": SNAPSHOT_ID,
        **{f"{s}_{unit}_count": 0 for s in ("existing", "deleted") for unit in ("files", "rows")},
        "added_files_count": len(data_files),
        "added_rows_count": sum(file["record_count"] for file in data_files),
        "partitions": [
            summary("region", str.encode, "region-0"),
            summary("ts_day", struct.Struct("<i").pack, FIRST_DAY),
        ],
    }


def _generate(shape, folder):
    folder.mkdir(parents=True, exist_ok=True)
    rng, schema, listed = random.Random(repr(shape)), schema_of(shape), []
    writer = _Writer(shape, schema)
    for number in range(shape.manifests):
        days = (FIRST_DAY + number % 1000 + rng.randrange(4) for _ in range(shape.entries))
        data_files = [_data_file(shape, schema.fields, day, rng) for day in days]
        deletes = [_delete_file(file, rng) for file in data_files[::4]] if shape.deletes else None
        for content, files in enumerate([data_files, deletes][: 1 + shape.deletes]):
            path = folder / f"{uuid.UUID(int=rng.getrandbits(128))}-m{content}.avro"
            if files:
                writer.write(path, files, content)
            listed.append(_listed(path, files, content))
    with open(folder / "list.avro", "wb") as file:
        list_schema = _avro_schema(stock.MANIFEST_LIST_FILE_SCHEMAS[2], "manifest_file")
        fastavro.writer(file, list_schema, listed, "deflate", 64_000, {"format-version": "2"})
    metadata = new_table_metadata(schema, SPEC, UNSORTED_SORT_ORDER, str(folder))
    totals = {"data-files": shape.files, "records": 10**13, "files-size": 10**16}
    snapshot = {
        "snapshot-id": SNAPSHOT_ID,
        "sequence-number": 1,
        "timestamp-ms": metadata.last_updated_ms,
        "manifest-list": str(folder / "list.avro"),
        "summary": {"operation": "append", **{f"total-{k}": str(v) for k, v in totals.items()}},
        "schema-id": 0,
    }
    current = {
        "current-snapshot-id": SNAPSHOT_ID,
        "last-sequence-number": 1,
        "snapshots": [snapshot],
    }
    (folder / "v1.metadata.json").write_text(
        json.dumps(json.loads(metadata.model_dump_json()) | current)
    )


def warm(folder):
    """Into the page cache, so that the side that goes first does not wait for the disk."""
    for parent, _, names in os.walk(folder):
        for name in names:
            Path(parent, name).read_bytes()


def table(shape):
    """The shape's table, which is generated on first use."""
    folder = CACHE / "-".join(map(str, vars(shape).values()))
    if not (folder / "v1.metadata.json").exists():
        _generate(shape, folder)
    warm(folder)
    return StaticTable.from_metadata(str(folder / "v1.metadata.json"))
