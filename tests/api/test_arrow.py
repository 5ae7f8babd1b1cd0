import io
import mmap
import sys

import duckdb
import polars as pl
import pyarrow as pa
import pytest

import floeberg
from support import avro, files, rows
from support.process import run_python

ENTRIES = [files.full_entry(0), files.entry(1, status=2), files.entry(2, status=0)]
DATA = files.manifest(ENTRIES)
PATHS = ["s3://lake/data/0.parquet", "s3://lake/data/2.parquet"]
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def batches(stream):
    return list(pa.RecordBatchReader.from_stream(stream))


def test_every_kind_of_source(tmp_path):
    path = tmp_path / "m.avro"
    path.write_bytes(DATA)
    sources = [DATA, bytearray(DATA), memoryview(DATA), pa.py_buffer(DATA), io.BytesIO(DATA)]
    with path.open("rb") as file:
        sources += [mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)] * 2
    sources += [path, str(path), f"file://{path}", f"file:{path}", rows.MemoryFile(DATA)]
    for source in sources:
        assert rows.from_arrow(floeberg.read_manifest(source)) == rows.tidy(ENTRIES[::2])


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"source": 5}, TypeError),
        ({"source": "s3://lake/m.avro"}, ValueError),
        ({"source": io.StringIO("text")}, TypeError),
        ({"columns": "file_path"}, TypeError),
        ({"columns": ["file_paths"]}, ValueError),
        ({"manifest": {"sequence_number": 1.5}}, TypeError),
        ({"batch_bytes": 0}, ValueError),
    ],
)
def test_bad_arguments(options, error):
    with pytest.raises(error):
        floeberg.read_manifest(**{"source": DATA, **options})


def test_a_listed_row_from_pandas():
    pytest.importorskip("pandas")
    data = files.manifest_list([files.listed()])
    [row] = pa.table(floeberg.read_manifest_list(data)).to_pandas().to_dict("records")
    ours, expected = (floeberg.read_manifest(DATA, manifest=it) for it in (row, files.listed()))
    assert pa.table(ours) == pa.table(expected)


def test_the_schema_has_the_specs_layout_and_ids_in_every_version():
    v1, v3 = (pa.schema(floeberg.read_manifest(files.manifest([], version=v))) for v in (1, 3))
    assert v1.equals(v3, check_metadata=True)

    def ids(fields):
        return [(field.name, int(field.metadata[b"PARQUET:field_id"])) for field in fields]

    stored = files.entry_schema()
    assert ids(v1) == [(f["name"], f["field-id"]) for f in stored["fields"]]
    nested = [(f["name"], f["field-id"]) for f in files.data_file_fields(stored)]
    assert ids(v1.field("data_file").type) == [*nested, ("spec_id", 141)]


@pytest.mark.parametrize("partition", [files.PARTITION, []])
def test_polars_and_duckdb_take_the_stream_again_and_again(partition):
    entries = floeberg.read_manifest(files.manifest(ENTRIES, partition=partition))
    data_files = pl.DataFrame(entries)["data_file"].struct.unnest()
    assert data_files["file_path"].to_list() == PATHS
    assert ("partition" in data_files.columns) == bool(partition)
    for _ in range(2):
        query = duckdb.sql("select data_file.file_path, data_file.column_sizes[2] from entries")
        assert query.fetchall() == [(PATHS[0], 300), (PATHS[1], None)]


def test_polars_and_duckdb_take_a_list():
    listed = floeberg.read_manifest_list(
        files.manifest_list([files.listed("a"), files.listed("b")])
    )
    assert pl.DataFrame(listed)["manifest_path"].to_list() == ["a", "b"]
    assert duckdb.sql("select sum(sequence_number) from listed").fetchall() == [(18,)]


def test_reading_needs_no_other_package(tmp_path):
    (tmp_path / "m.avro").write_bytes(DATA)
    code = """
        import sys
        sys.modules.update(dict.fromkeys(["pyiceberg", "pyarrow", "polars", "duckdb", "numpy"]))
        import floeberg
        print(floeberg.read_manifest(sys.argv[1]).__arrow_c_stream__())
        print(len(floeberg.manifest.read_manifest_entries(sys.argv[1]).entries()))
        print(floeberg.status()["read_manifest_list"])
    """
    capsule, *rest = run_python(code, tmp_path / "m.avro").splitlines()
    assert "arrow_array_stream" in capsule
    assert rest == ["3", "off: not installed"]


@pytest.mark.parametrize("per_block", [1, 7, None])
@pytest.mark.parametrize("cap", [1, 3000, 50_000])
def test_batches_are_capped_by_their_bytes(cap, per_block):
    entries = [files.full_entry(n, key_metadata=bytes(60_000 * (n == 40))) for n in range(300)]
    data = files.manifest(entries, per_block=per_block)
    capped = batches(floeberg.read_manifest(data, batch_bytes=cap))
    assert all(batch.get_total_buffer_size() <= cap or batch.num_rows == 1 for batch in capped)
    assert cap == 1 or len(capped) < 100
    assert pa.Table.from_batches(capped).equals(pa.table(floeberg.read_manifest(data)))


@pytest.mark.parametrize("codec", ["null", "deflate"])
def test_one_huge_block_comes_in_batches(codec):
    schema, entries = files.entry_schema(), [files.full_entry(n) for n in range(100)]
    records = b"".join(avro.encode(schema, entry) for entry in entries) * 300
    data = avro.header(schema, codec) + avro.block(30_000, avro.CODECS[codec](records))
    read = batches(floeberg.read_manifest(data))
    assert len(read) > 1
    assert pa.Table.from_batches(read).equals(
        pa.table(floeberg.read_manifest(files.repeated_manifest(300)))
    )


def test_the_thread_count_does_not_change_the_answer(monkeypatch):
    data = files.manifest([files.full_entry(n) for n in range(9000)], codec="null", per_block=50)
    parallel = pa.table(floeberg.read_manifest(data))
    monkeypatch.setenv("FLOEBERG_THREADS", "1")
    assert pa.table(floeberg.read_manifest(data)).equals(parallel)
    sizes = parallel.flatten()["data_file.file_size_in_bytes"].to_pylist()
    assert sizes == [5_000_000_000 + n for n in range(9000)]


def test_an_error_in_mid_stream_reaches_each_consumer(monkeypatch):
    monkeypatch.setenv("FLOEBERG_THREADS", "2")
    _, damaged = avro.parts(files.entry_schema(), [files.entry(status=7)])
    entries = floeberg.read_manifest(files.repeated_manifest(3000) + damaged)
    reader = pa.RecordBatchReader.from_stream(entries)
    assert reader.read_next_batch().num_rows > 0
    with pytest.raises(ValueError, match="status 7 is not valid"):
        reader.read_all()
    with pytest.raises(ValueError, match="already failed"):
        reader.read_next_batch()
    with pytest.raises(duckdb.Error, match="status 7 is not valid"):
        duckdb.sql("select count(*) from entries").fetchall()
    with pytest.raises(pl.exceptions.PolarsError, match="status 7 is not valid"):
        pl.DataFrame(entries)


@linux_only
def test_a_stream_of_two_million_entries_holds_a_few_batches():
    code = """
        import pyarrow as pa, floeberg
        from support import files, process
        data = files.repeated_manifest(20_000)
        with process.peak_growth() as growth:
            stream = pa.RecordBatchReader.from_stream(floeberg.read_manifest(data))
            print(sum(batch.num_rows for batch in stream))
        print(growth.megabytes)
    """
    count, megabytes = map(int, run_python(code, FLOEBERG_THREADS="2").split())
    assert count == 2_000_000
    assert megabytes < 100


@linux_only
def test_repeated_reads_leak_nothing():
    code = """
        import gc, sys, pyarrow as pa, floeberg
        from pyiceberg.manifest import DataFile, FileFormat
        from support import files, process, rows
        data = files.repeated_manifest(2)
        def read():
            pa.table(floeberg.read_manifest(data))
            floeberg.read_manifest(data).__arrow_c_stream__()
            rows.from_dropin(floeberg.manifest.read_manifest_entries(data[:]))
            entry, *others = rows.entry_objects(data, files.listed())
            list(map(repr, others))
            entry.data_file[12] = entry
            try:
                floeberg.read_manifest(data[:-1])
            except floeberg.ManifestError:
                pass
        def references():
            gc.collect()
            return [sys.getrefcount(it) for it in (data, DataFile, FileFormat.PARQUET)]
        for _ in range(30):
            read()
        before, blocks = references(), sys.getallocatedblocks()
        with process.peak_growth() as growth:
            for _ in range(300):
                read()
                gc.collect(1)
        print(references() == before, sys.getallocatedblocks() - blocks < 200)
        print(growth.megabytes < 12)
    """
    assert run_python(code).split() == ["True"] * 3


@pytest.mark.skipif(sys.platform == "win32", reason="needs setitimer")
@pytest.mark.parametrize(
    "call",
    [
        "pa.table(floeberg.read_manifest(data, columns=['status']))",
        "pa.table(floeberg.read_manifest(data))",
        "floeberg.pyiceberg.fetch_manifest_entry(rows.manifest_file({}), rows.MemoryFile(data))",
        "floeberg.manifest.read_manifest_entries(data, discard_deleted=True)",
    ],
)
def test_ctrl_c_stops_a_read_that_would_never_give_a_row(call):
    """The last block is damaged, so only a read that is stopped early raises no ManifestError."""
    code = f"""
        import signal, pyarrow as pa, floeberg.pyiceberg
        from support import avro, files, rows
        schema = files.entry_schema()
        header, block = avro.parts(schema, [files.full_entry(status=2)] * 2000, "zstandard")
        _, damaged = avro.parts(schema, [files.entry(status=7)], "zstandard")
        data = header + block * 100_000 + damaged
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        try:
            {call}
        except KeyboardInterrupt as interrupt:
            print("stopped", interrupt.__context__)
    """
    assert run_python(code) == "stopped None"


@pytest.mark.skipif(sys.platform == "win32", reason="needs setitimer")
def test_ctrl_c_in_mid_stream_is_an_error_and_no_short_table():
    code = """
        import signal, pyarrow as pa, floeberg
        from support import avro, files
        header, block = avro.parts(files.entry_schema(), [files.full_entry()] * 2000, "zstandard")
        stream = floeberg.read_manifest(header + block * 100_000, columns=["status"])
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        try:
            pa.RecordBatchReader.from_stream(stream).read_all()
        except pa.ArrowInvalid as error:
            print(error)
    """
    assert "KeyboardInterrupt" in run_python(code)
