"""No input and no timing ends the process, hangs it, or leaves it holding memory."""

import gc
import sys
import textwrap
import weakref

import pyarrow as pa
import pytest
from pyiceberg import expressions as ex
from pyiceberg import types as t

import floeberg
from support import files
from support.process import run_python
from support.tables import TableBuilder, routed, table_of

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs fork, /proc and limits")

PRELUDE = """
import os, resource, signal, sys, threading, time
import pyarrow as pa
from pyiceberg import expressions as ex, types as t
import floeberg
from support import avro, files, process, tables
floeberg.install()
builder = tables.TableBuilder({"x": t.LongType()})

def slow_table(manifests):
    for _ in range(manifests):
        builder.add(builder.file())
    table = builder.build()

    class Slow:
        def __enter__(self): time.sleep(0.005)
        def __exit__(self, *_): pass

    table.io.lock = Slow()
    return table
"""


def run(code):
    return run_python(PRELUDE + textwrap.dedent(code))


@pytest.mark.parametrize("call", ["scan.plan_files()", "pa.table(floeberg.plan(scan))"])
def test_the_program_ends_while_a_daemon_thread_plans(call):
    run(f"""
        scan = slow_table(1).scan()
        def work():
            while True:
                {call}
        for _ in range(4):
            threading.Thread(target=work, daemon=True).start()
        time.sleep(0.5)
    """)


@on_linux
def test_a_forked_child_reads_a_stream_that_was_being_fetched():
    code = """
        stream = floeberg.plan(slow_table(200).scan())
        if os.fork() == 0:
            signal.alarm(60)
            print(len(pa.table(stream)), flush=True)
            os._exit(0)
        print(os.wait()[1], len(pa.table(stream)))
    """
    assert run(code).split() == ["200", "0", "200"]


@on_linux
def test_ctrl_c_stops_a_plan_that_waits_for_a_file():
    code = """
        table = slow_table(5)
        table.io.lock = threading.Lock()
        table.io.lock.acquire()
        threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
        try:
            table.scan().plan_files()
        except KeyboardInterrupt:
            table.io.lock.release()
            print(len(table.scan().plan_files()))
    """
    assert run(code) == "5"


def test_a_chain_of_any_length_is_one_level():
    code = """
        chain = ex.AlwaysFalse()
        for n in range(5000):
            chain = ex.Or(chain, ex.And(ex.GreaterThan("x", n), ex.LessThan("x", n + 2)))
        print(len(slow_table(1).scan(ex.Not(chain)).plan_files()))
    """
    assert run(code) == "1"


def test_a_filter_past_the_depth_limit_is_refused():
    nested = ex.IsNull("x")
    for n in range(201):
        nested = (ex.And if n % 2 else ex.Or)(ex.GreaterThan("x", n), nested)
    builder = TableBuilder({"x": t.LongType()})
    table = builder.add(builder.file()).build()
    assert len(routed(table.scan(nested.right).plan_files)) == 1
    with pytest.raises(floeberg.ManifestLimitError, match="depth"):
        routed(table.scan(nested).plan_files)


BOMBS = {
    "offsets": """
        entry = files.entry(split_offsets=[0] * 10**6)
        header, block = avro.parts(files.entry_schema(), [entry], codec="zstandard")
        call = builder.add_bytes(header + block * 1000).build().inspect.files
    """,
    "a list": """
        table = builder.build()
        rows = [files.listed(key_metadata=bytes(8 << 20))]
        header, block = avro.parts(files.list_schema(), rows, codec="zstandard")
        table.io.files[table.current_snapshot().manifest_list] = header + block * 1000
        call = table.scan().plan_files
    """,
    "one manifest many times": """
        entry = files.entry(key_metadata=bytes(8 << 20))
        header, block = avro.parts(files.entry_schema(), [entry], codec="zstandard")
        builder.add_bytes(header + block * 50).listed *= 20
        call = builder.build().scan().plan_files
    """,
    "tasks": """
        header, block = avro.parts(files.entry_schema(), [files.entry()] * 10**4, codec="zstandard")
        call = builder.add_bytes(header + block * 2000).build().scan().plan_files
    """,
}


@on_linux
@pytest.mark.parametrize("bomb", BOMBS)
def test_what_a_call_keeps_is_limited(bomb):
    code = """
        resource.setrlimit(resource.RLIMIT_DATA, (3 << 30, 3 << 30))
        try:
            call()
        except floeberg.ManifestLimitError as error:
            print(error)
    """
    assert "over the limit" in run(BOMBS[bomb] + code)


@on_linux
def test_freed_memory_returns_without_another_call():
    code = """
        data = files.repeated_manifest(100)
        for _ in range(40):
            builder.add_bytes(data)
        table, start = builder.build(), process.resident_megabytes()
        tasks = table.scan().plan_files()
        grown = process.resident_megabytes() - start
        del tasks
        for _ in range(300):
            if (left := process.resident_megabytes() - start) > grown / 5:
                time.sleep(0.1)
        print(grown, left)
    """
    grown, left = map(int, run(code).split())
    assert grown > 200 and left <= grown / 5


@on_linux
def test_a_cached_manifest_file_does_not_hold_its_list():
    code = """
        from support.rows import MemoryFile
        data = files.manifest_list([files.listed(f"{n:0200}") for n in range(2000)])
        start, kept = process.resident_megabytes(), []
        for _ in range(300):
            kept.append(next(floeberg.pyiceberg.read_manifest_list(MemoryFile(data))))
            kept[-1].manifest_path
        print(process.resident_megabytes() - start)
    """
    assert int(run(code)) < 30


@on_linux
@pytest.mark.parametrize(("blocks", "calls"), [(1, 3000), (30, 100)])
def test_an_entry_that_passes_a_filter_does_not_hold_the_others(blocks, calls):
    code = f"""
        from support import rows
        data, listed = files.repeated_manifest({blocks}, 50), rows.manifest_file(files.listed())
        class IO:
            new_input = lambda self, location: rows.MemoryFile(data)
        [wanted] = floeberg.pyiceberg.fetch_manifest_entry(listed, IO())[7:8]
        is_wanted = lambda it: it.data_file.file_path == wanted.data_file.file_path
        start, kept = process.resident_megabytes(), []
        for _ in range({calls}):
            kept += floeberg.pyiceberg.fetch_manifest_entry(listed, IO(), True, is_wanted)
        print(process.resident_megabytes() - start)
        assert kept == [wanted] * 3000
    """
    assert int(run(code)) < 15


def test_a_cycle_through_a_stream_is_collected():
    builder = TableBuilder({"x": t.LongType()})
    for _ in range(50):
        builder.add(builder.file())
    table = builder.build()
    table.io.stream = floeberg.files(table)
    reader, io = pa.RecordBatchReader.from_stream(table.io.stream), weakref.ref(table.io)
    del table, builder
    gc.collect()
    assert len(reader.read_all()) == 50
    del reader
    gc.collect()
    assert io() is None


@pytest.mark.parametrize("write", [False, True])
def test_a_list_that_is_cut_to_its_header_is_an_error(catalog, write):
    table = table_of(catalog, t.LongType(), [[1]])
    with table.io.new_output(table.current_snapshot().manifest_list).create(overwrite=True) as file:
        file.write(files.manifest_list([]))
    floeberg.install(write=write)
    row = pa.table({"x": [2], "y": [2]})
    for call in (
        table.scan().to_arrow,
        table.inspect.files,
        table.delete,
        lambda: table.append(row),
    ):
        with pytest.raises(floeberg.CorruptManifestError, match="lists no manifest"):
            call()
    assert len(table.refresh().snapshots()) == 1
