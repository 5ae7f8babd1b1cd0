"""A key that a statistics map holds twice has its last value everywhere."""

import struct

import pyarrow as pa
import pytest
from pyiceberg import types as t

import floeberg
from support import avro, files
from support.tables import TableBuilder, routed


def pairs(*items):
    return [{"key": key, "value": value} for key, value in items]


def test_a_plan_goes_by_the_last_value():
    builder = TableBuilder({"id": t.LongType()})
    bounds = pairs((1, struct.pack("<q", 100)), (1, struct.pack("<q", 0)))
    nulls = pairs((1, 0), (2, 0), (1, 4))
    table = builder.add(builder.file(lower_bounds=bounds, null_value_counts=nulls)).build()
    for row_filter in ("id = 3", "id is null"):
        assert len(routed(table.scan(row_filter).plan_files)) == 1
    [row] = routed(table.inspect.files).to_pylist()
    assert row["readable_metrics"]["id"]["lower_bound"] == 0


@pytest.mark.parametrize("order", [1, -1], ids=["key first", "value first"])
def test_arrow_has_the_key_once(order):
    schema = files.entry_schema()
    [sizes] = [it for it in files.data_file_fields(schema) if it["name"] == "column_sizes"]
    pair = sizes["type"][1]["items"]
    pair["fields"] = pair["fields"][::order]
    maps = [pairs((2, 1), (1, 2), (2, 3)), pairs((5, 5), (4, 4)), pairs((7, 1), (7, 2))]
    data = avro.container(schema, [files.entry(column_sizes=it) for it in maps])
    read = pa.table(floeberg.read_manifest(data))["data_file"].to_pylist()
    assert [it["column_sizes"] for it in read] == [[(1, 2), (2, 3)], [(5, 5), (4, 4)], [(7, 2)]]
