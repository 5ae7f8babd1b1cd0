"""Manifests come through the table's FileIO: each once, ahead of need, and within a bound."""

import sys
import threading
from collections import Counter

import pyarrow as pa
import pytest
import s3fs
from pyiceberg import types as t
from pyiceberg.io.fsspec import FsspecFileIO
from pyiceberg.io.pyarrow import PyArrowFileIO

import floeberg
from floeberg._storage import concurrency
from floeberg._storage.store import Store
from support.process import run_python
from support.s3 import KEYS
from support.tables import TableBuilder, described, needs_reference, routed


def test_s3(s3, s3_catalog):
    catalog, (_, requests) = s3_catalog, s3
    table = catalog.create_table("db.t", pa.schema({"x": pa.int64()}))
    with table.update_spec() as spec:
        spec.add_identity("x")
    for n in range(6):
        routed(lambda n=n: table.append(pa.table({"x": [n]})), write=n % 2 == 0)

    def plan_and_requests():
        requests.clear()
        return described(table.scan("x >= 2").plan_files()), Counter(requests)

    (stocks, stock_requests), (ours, our_requests) = plan_and_requests(), routed(plan_and_requests)
    assert ours == stocks and len(ours) == 4
    assert our_requests <= stock_requests
    assert [count for (method, _), count in our_requests.items() if method == "GET"] == [1] * 5
    assert routed(table.scan("x >= 2").to_arrow)["x"].to_pylist() == [5, 4, 3, 2]

    table.io.delete(table.current_snapshot().manifests(table.io)[3].manifest_path)
    floeberg.clear_cache()
    with pytest.raises(FileNotFoundError):
        routed(table.scan().plan_files)
    with pytest.raises(OSError, match="FileNotFoundError"):
        pa.table(floeberg.plan(table.scan()))


def test_fsspec_has_a_connection_for_each_thread(s3):
    endpoint, _ = s3
    io = FsspecFileIO({f"s3.{key}": value for key, value in {**KEYS, "endpoint": endpoint}.items()})
    with io.new_output("s3://lake/one").create() as file:
        file.write(b"1")
    store = Store(io)
    downloads = store.fetch([{"location": "s3://lake/one", "length": 1, "start": None}] * 40)
    assert list(downloads) == [b"1"] * 40
    clients = [it.s3 for it in s3fs.S3FileSystem._cache.values()]
    assert 32 in {client.meta.config.max_pool_connections for client in clients}


def many_manifests(count, **listing):
    builder = TableBuilder({"x": t.LongType()})
    for _ in range(count):
        builder.add(builder.file(), **listing)
    return builder.build()


def test_the_first_batch_comes_before_all_manifests_are_read():
    table = many_manifests(50)
    reader = pa.RecordBatchReader.from_stream(floeberg.plan(table.scan()))
    first = reader.read_next_batch()
    assert len(table.io.opened) < 20
    paths = first["file_path"].to_pylist() + reader.read_all()["file_path"].to_pylist()
    assert paths == [f"f{n}" for n in range(50)]
    assert set(table.io.opened.values()) == {1}


def test_manifests_are_fetched_at_the_same_time():
    table, together = many_manifests(4), threading.Barrier(4, timeout=30)

    class Waiting:
        def __enter__(self):
            if threading.current_thread() is not threading.main_thread():
                together.wait()

        def __exit__(self, *_):
            pass

    table.io.lock = Waiting()
    assert len(routed(table.scan().plan_files)) == 4 and not together.broken


@pytest.mark.parametrize(("listed_length", "most_ahead"), [(1000, 3), (0, 16)])
def test_the_bytes_in_flight_are_bounded(monkeypatch, listed_length, most_ahead):
    monkeypatch.setattr(concurrency, "BYTES_IN_FLIGHT", 3000)
    io, asked = many_manifests(0).io, []
    io.files |= {str(n): bytes(1000) for n in range(60)}
    monkeypatch.setattr(io, "new_input", lambda it, ask=io.new_input: asked.append(it) or ask(it))
    fetcher = Store(io)
    downloads = fetcher.fetch(
        [{"location": str(n), "length": listed_length, "start": None} for n in range(60)]
    )
    # The next file is looked up before there is room to fetch it.
    ahead = [len(asked) - given for given in range(60) if next(downloads)]
    assert len(ahead) == 60 and max(ahead[1:]) <= most_ahead + 3 and max(ahead[20:]) <= 4


def test_a_custom_file_io_is_never_bypassed(catalog):
    table, asked = catalog.create_table("db.t", pa.schema({"x": pa.int64()})), []
    table.append(pa.table({"x": [1]}))

    class Watching(PyArrowFileIO):
        def new_input(self, location):
            asked.append(location)
            return super().new_input(location)

    table.io = Watching()
    assert len(routed(table.scan().plan_files)) == 1 and len(asked) == 2


@needs_reference
def test_planning_needs_no_pyarrow(catalog):
    table = catalog.create_table("db.t", pa.schema({"x": pa.int64()}))
    table.append(pa.table({"x": [1]}))
    code = """
        import sys
        sys.modules["pyarrow"] = None
        import floeberg
        from pyiceberg.table import StaticTable
        floeberg.install()
        scan = StaticTable.from_metadata(sys.argv[1]).scan("x = 1")
        print(len(scan.plan_files()), "floeberg._hooks.planning" in sys.modules)
        print(type(floeberg.plan(scan)).__name__)
    """
    assert run_python(code, table.metadata_location).split() == ["1", "True", "ArrowStream"]


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(
    ("call", "result", "megabytes"),
    [
        ("len(table.scan('x < 0').plan_files())", 0, 40),
        ("sum(map(len, pa.RecordBatchReader.from_stream(floeberg.files(table))))", 2_000_000, 200),
    ],
)
def test_memory_does_not_grow_with_the_table(call, result, megabytes):
    code = f"""
        import floeberg, pyarrow as pa
        from pyiceberg.types import LongType
        from support import files, process, tables
        builder, data = tables.TableBuilder({{"x": LongType()}}), files.repeated_manifest(100)
        for _ in range(200):
            builder.add_bytes(data)
        table = builder.build()
        floeberg.install()
        import floeberg._hooks.inspect
        with process.peak_growth() as growth:
            print({call})
        print(growth.megabytes)
    """
    count, growth = map(int, run_python(code, FLOEBERG_THREADS="2", FLOEBERG_CACHE_MB="0").split())
    assert count == result and growth < megabytes
