"""Other engines read and write the same rows with FLOEBERG=1 as without, and clusters compact.

Run by `make test-clients`.
"""

import pyarrow as pa
import pytest

import floeberg
from support import deletes
from support.process import run_python

QUIET = {
    "DAFT_ANALYTICS_ENABLED": "0",
    "DO_NOT_TRACK": "1",
    "SCARF_NO_ANALYTICS": "true",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RUNTIME__DLTHUB_TELEMETRY": "false",
    "POLARS_ICEBERG_PLANNER": "pyiceberg",
}

PROGRAM = """
import sys
from pyiceberg.catalog import load_catalog
settings = dict(name="local", type="sql", uri=sys.argv[1])
table = load_catalog(**settings).load_table("db.t")
{read}
print("floeberg._hooks.planning" in sys.modules, sorted((row["id"], row["kind"]) for row in rows))
"""

CLIENTS = {
    "daft": """
import daft
rows = daft.read_iceberg(table).where(daft.col("id") >= 25).to_pylist()
""",
    "polars": """
import polars as pl
rows = pl.scan_iceberg(table).filter(pl.col("id") >= 25).collect().to_dicts()
""",
    "ray": """
import os, ray
from pyiceberg.expressions.parser import parse
ray.init(num_cpus=2, include_dashboard=False, _node_ip_address="127.0.0.1", log_to_driver=False)
dataset = ray.data.read_iceberg(
    table_identifier="db.t",
    row_filter=parse("id >= 25"),
    catalog_kwargs=settings,
    override_num_blocks=3,
)
rows = dataset.take_all()
in_worker = ray.get(ray.remote(lambda: "floeberg" in __import__("sys").modules).remote())
assert in_worker == bool(os.environ["FLOEBERG"])
""",
}


@pytest.mark.parametrize("client", CLIENTS)
def test_the_same_rows(catalog, client):
    table = catalog.create_table("db.t", pa.schema({"id": pa.int64(), "kind": pa.string()}))
    with table.update_spec() as spec:
        spec.add_identity("kind")
    for start in range(0, 60, 10):
        table.append(pa.table({"id": range(start, start + 10), "kind": ["a", "b"] * 5}))
    table.delete("id = 31")
    expected = [(id, "ab"[id % 2]) for id in range(25, 60) if id != 31]
    for value in ("", "1"):
        program = PROGRAM.format(read=CLIENTS[client])
        output = run_python(program, catalog.properties["uri"], FLOEBERG=value, **QUIET)
        assert output.splitlines()[-1] == f"{bool(value)} {expected}"


@pytest.mark.parametrize("client", CLIENTS)
def test_equality_deletes_give_the_right_rows_or_an_error(catalog, client):
    floeberg.install()
    table = catalog.create_table("db.t", pa.schema({"id": pa.int64(), "kind": pa.string()}))
    table.append(pa.table({"id": [30, 31], "kind": ["a", "b"]}))
    keys = pa.table({"id": [31]}, table.schema().select("id").as_arrow())
    deletes.commit(table, deletes.equality_delete(table, keys, [1]))
    try:
        output = run_python(
            PROGRAM.format(read=CLIENTS[client]), catalog.properties["uri"], FLOEBERG="1", **QUIET
        )
    except AssertionError as failure:
        assert "does not yet support equality deletes" in str(failure)
    else:
        assert output.splitlines()[-1].endswith(" [(30, 'a')]")


WRITING = """
import sys
import pyarrow as pa
from pyiceberg.catalog import load_catalog
settings = dict(name="local", type="sql", uri=sys.argv[1], warehouse=sys.argv[2])
table = load_catalog(**settings).load_table("db.t")
rows = pa.table({"id": range(int(sys.argv[3]), int(sys.argv[3]) + 4), "kind": ["a", "b"] * 2})
"""

WRITERS = {
    "daft": "import daft; daft.from_arrow(rows).write_iceberg(table)",
    "polars": "import polars as pl; pl.from_arrow(rows).lazy().sink_iceberg(table, mode='append')",
    "ray": """
import ray
ray.init(num_cpus=2, include_dashboard=False, _node_ip_address="127.0.0.1", log_to_driver=False)
ray.data.from_arrow(rows).write_iceberg("db.t", catalog_kwargs=settings)
""",
    "dlt": """
from dlt.common.libs.pyiceberg import write_iceberg_table
write_iceberg_table(table, rows, "append")
""",
}


@pytest.mark.parametrize("client", WRITERS)
def test_the_same_rows_are_written(catalog, client):
    table = catalog.create_table("db.t", pa.schema({"id": pa.int64(), "kind": pa.string()}))
    table.update_spec().add_identity("kind").commit()
    places = catalog.properties["uri"], catalog.properties["warehouse"]
    for first, value in ((0, ""), (4, "1")):
        run_python(WRITING + WRITERS[client], *places, first, FLOEBERG=value, **QUIET)
    rows = table.refresh().scan("kind = 'b'").to_arrow()
    assert sorted(rows["id"].to_pylist()) == [1, 3, 5, 7] and table.scan().count() == 8


CHANGING_WITH_POLARS = """
import polars as pl, pyarrow.parquet as pq
table = load_catalog(**settings).create_table(f"db.{sys.argv[4]}", rows.schema)
name, context = f"db.{sys.argv[4]}", pl.SQLContext()
context.register_catalog("c", table.catalog)
pq.write_table(pa.table({"id": [20, 21], "kind": ["c", None]}), f"{sys.argv[5]}/ready.parquet")

pl.from_arrow(rows).lazy().sink_iceberg(table, mode="append")
pl.delete_iceberg(table, pl.col("id") == 1)
for statement in [
    f"INSERT INTO c.{name} VALUES (4, 'a'), (5, 'b')",
    f"INSERT INTO c.{name} VALUES (6, 'z')",
    f"CALL c.system.add_files('{name}', 'parquet.`{sys.argv[5]}`')",
    f"DELETE FROM c.{name} WHERE kind = 'z'",
    f"DELETE FROM c.{name} WHERE kind != 'a' AND id > 4",
    f"UPDATE c.{name} SET kind = 'u' WHERE id = 2",
    f"CALL c.system.rewrite_manifests('{name}')",
    f"CALL c.system.rewrite_data_files('{name}', options => map('rewrite-all', 'true'))",
]:
    context.execute(statement, eager=True)
"""


def test_polars_deletes_and_calls_procedures_with_the_same_result(catalog, tmp_path):
    places, operations = (catalog.properties["uri"], catalog.properties["warehouse"]), []
    catalog.create_table("db.t", pa.schema({"id": pa.int64(), "kind": pa.string()}))
    for name, value in (("stock", ""), ("ours", "1")):
        (folder := tmp_path / f"for-{name}").mkdir()
        run_python(
            WRITING + CHANGING_WITH_POLARS, *places, 0, name, folder, FLOEBERG=value, **QUIET
        )
        table = catalog.load_table(f"db.{name}")
        rows = table.scan().to_arrow().sort_by("id").to_pydict()
        assert rows == {"id": [0, 2, 3, 4, 21], "kind": ["a", "u", "b", "a", None]}
        assert len(table.scan().plan_files()) == 1
        operations.append([it.summary.operation for it in table.snapshots()])
    assert operations[0] == operations[1]


COMPACTING = """
import os, sys
from concurrent.futures import Executor
from pathlib import Path
from pyiceberg.catalog import load_catalog
import floeberg

def dying_once(marker, function, *arguments):
    output = function(*arguments)
    if not Path(marker).exists():
        Path(marker).touch()
        os._exit(9)
    return output

class Dying(Executor):
    def submit(self, *arguments):
        return submit(dying_once, sys.argv[2], *arguments)

if __name__ == "__main__":
    {cluster}
    table = load_catalog("local", type="sql", uri=sys.argv[1]).load_table("db.t")
    print(floeberg.rewrite_data_files(table, executor=Dying()).groups)
"""

CLUSTERS = {
    "dask": """from distributed import Client
    client = Client(n_workers=2, host="127.0.0.1", dashboard_address=None)
    submit = client.get_executor(pure=False).submit""",
    "ray": """import ray
    ray.init(num_cpus=2, include_dashboard=False, _node_ip_address="127.0.0.1", log_to_driver=False)
    submit = lambda function, *arguments: ray.remote(function).remote(*arguments).future()""",
}


@pytest.mark.parametrize("cluster", CLUSTERS)
def test_a_compaction_outlives_a_worker(catalog, cluster, tmp_path):
    table = catalog.create_table("db.t", pa.schema({"id": pa.int64(), "kind": pa.string()}))
    table.update_spec().add_identity("kind").commit()
    for start in range(0, 15, 3):
        table.append(pa.table({"id": range(start, start + 3), "kind": list("abc")}))
    program, marker = COMPACTING.format(cluster=CLUSTERS[cluster]), tmp_path / "died"
    output = run_python(program, catalog.properties["uri"], marker, **QUIET)
    assert output.splitlines()[-1] == "3" and marker.exists()
    scan = table.refresh().scan()
    assert len(scan.plan_files()) == 3
    assert sorted(scan.to_arrow()["id"].to_pylist()) == list(range(15))
