"""floeberg's objects are PyIceberg's, and behave like those that it reads itself."""

import copy
import gc
import os
import pickle
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import pyiceberg.manifest as stock
import pytest
from pyiceberg.io import load_file_io
from pyiceberg.partitioning import PartitionField, PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.transforms import IdentityTransform
from pyiceberg.typedef import Record
from pyiceberg.types import DateType, NestedField, StringType

import floeberg
from support import files, rows
from support.process import run_python

SCHEMA = Schema(NestedField(1, "day", DateType()), NestedField(2, "region", StringType()))
SPEC = PartitionSpec(
    PartitionField(1, 1000, IdentityTransform(), "day"),
    PartitionField(2, 1001, IdentityTransform(), "region"),
)
ENTRIES = [
    files.full_entry(0, null_value_counts={1: 0}, first_row_id=3),
    files.entry(1, 2, 6001, 4),
    files.entry(2, 0, 6001, 4, content=2, equality_ids=[1, 2], file_format="ORC"),
]


@pytest.fixture
def path(tmp_path):
    """The entries, as PyIceberg writes them."""
    path = tmp_path / "m.avro"
    write(path, rows.entry_objects(files.manifest(ENTRIES), files.listed()))
    return path


def write(path, entries):
    output = load_file_io().new_output(str(path))
    with stock.write_manifest(2, SPEC, SCHEMA, output, 7001, "deflate") as writer:
        for entry in entries:
            writer.add_entry(entry)
    return writer.to_manifest_file()


def ours(path, discard_deleted=False):
    manifest = rows.manifest_file(files.listed(path))
    return floeberg.pyiceberg.fetch_manifest_entry(manifest, load_file_io(), discard_deleted)


def theirs(path, discard_deleted=False):
    manifest = rows.manifest_file(files.listed(path))
    return manifest.fetch_manifest_entry(load_file_io(), discard_deleted)


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("discard_deleted", [False, True])
def test_values_equal_stocks(path, version, discard_deleted):
    with rows.read_version(version):
        mine, stocks = ours(path, discard_deleted), theirs(path, discard_deleted)
        assert len(mine) == 3 - discard_deleted
        assert mine == stocks and stocks == mine
        rows.same(rows.from_objects(mine), rows.from_objects(stocks))
        assert [len(e.data_file) for e in mine] == [len(e.data_file) for e in stocks]


def test_classes_are_exact(path):
    entry = ours(path)[0]
    file = entry.data_file
    assert (type(entry), type(file), type(file.partition)) == (
        stock.ManifestEntry,
        stock.DataFile,
        Record,
    )
    assert entry.status is stock.ManifestEntryStatus.ADDED
    assert file.content is stock.DataFileContent.DATA
    assert file.file_format is stock.FileFormat.PARQUET
    assert (type(file.column_sizes), type(file.split_offsets)) == (dict, list)


def test_hashes_and_text_equal_stocks(path):
    mine, stocks = ours(path)[1], theirs(path)[1]
    assert repr(mine) == repr(stocks)
    assert {mine, mine.data_file, mine.data_file.partition} == {
        stocks,
        stocks.data_file,
        stocks.data_file.partition,
    }


def test_indexing_is_a_lists(path):
    mine, stocks = ours(path)[1].data_file, theirs(path)[1].data_file
    assert (mine[-15], mine[1:5], list(mine)) == (stocks[-15], stocks[1:5], list(stocks))
    assert mine._data == stocks._data and stocks._data == mine._data
    for index in (16, -17):
        with pytest.raises(IndexError):
            mine[index]
        with pytest.raises(IndexError):
            mine[index] = 1


def test_changes_stay_and_are_written_back(path, tmp_path):
    entries = ours(path)
    first = entries[0].data_file
    first.column_sizes[9] = 99
    first.split_offsets.append(5)
    first.partition[1] = "apac"
    first[4] = 123
    entries[0].sequence_number = 4
    write(tmp_path / "again.avro", entries)
    again = theirs(tmp_path / "again.avro")
    assert rows.from_objects(again) == rows.from_objects(entries)
    assert (again[0].data_file.column_sizes[9], again[0].data_file.record_count) == (99, 123)
    assert ours(path)[0].data_file.record_count == 10


def test_copies(path):
    file = ours(path)[0].data_file
    shallow, deep = copy.copy(file), copy.deepcopy(file)
    file.column_sizes[1] = -5
    assert (shallow.column_sizes[1], deep.column_sizes[1]) == (-5, 70)
    assert type(deep._data) is list and deep.spec_id == 0


@pytest.mark.parametrize("protocol", [2, pickle.HIGHEST_PROTOCOL])
def test_a_pickle_loads_without_floeberg(path, tmp_path, protocol):
    data = files.manifest_list([files.listed(partitions=[{"contains_null": True}])])
    objects = ours(path) + list(floeberg.pyiceberg.read_manifest_list(rows.MemoryFile(data)))
    (tmp_path / "pickle").write_bytes(pickle.dumps(objects, protocol))
    code = """
        import pickle, sys
        sys.modules["floeberg"] = sys.modules["floeberg._native"] = None
        objects = pickle.load(open(sys.argv[1], "rb"))
        print(objects, objects[0].data_file.spec_id)
    """
    assert run_python(code, tmp_path / "pickle") == f"{objects} 0"


def test_a_cycle_through_a_row_is_collected(path):
    file = ours(path)[0].data_file
    file[12] = file
    alive = weakref.ref(file)
    del file
    gc.collect()
    assert alive() is None


@pytest.mark.parametrize("version", [2, 3])
def test_lists_equal_stocks(path, tmp_path, version):
    manifest, io = write(tmp_path / "n.avro", theirs(path)), load_file_io()
    location = str(tmp_path / "list.avro")
    with stock.write_manifest_list(2, io.new_output(location), 7001, None, 9, "deflate") as writer:
        writer.add_manifests([manifest])
    with rows.read_version(version):
        [mine] = floeberg.pyiceberg.read_manifest_list(io.new_input(location))
        [stocks] = stock.read_manifest_list(io.new_input(location))
    assert type(mine) is stock.ManifestFile and mine.content is stock.ManifestContent.DATA
    assert type(mine.partitions[0]) is stock.PartitionFieldSummary
    assert mine._data == stocks._data and hash(mine) == hash(stocks)


def test_the_entries_of_many_small_manifests_stay_their_own():
    def read(number):
        partition = files.PARTITION[: 1 + (number % 50 > 0)]
        entry = files.full_entry(number, partition={"day": number, "region": None})
        listing = files.listed(partition_spec_id=number, sequence_number=number)
        return rows.entry_objects(files.manifest([entry] * 2, partition=partition), listing)[1]

    with ThreadPoolExecutor(4) as pool:
        entries = list(pool.map(read, range(1000)))
    for number, entry in enumerate(entries):
        file = entry.data_file
        assert entry.sequence_number == file.spec_id == file.column_sizes[2] - 300 == number
        assert list(file.partition) == [number, None][: 1 + (number % 50 > 0)]


def test_many_threads_read_and_share_objects():
    data = files.repeated_manifest(50)
    shared = rows.entry_objects(data, files.listed())

    def work(_):
        own = rows.entry_objects(data, files.listed())
        assert [e.data_file.lower_bounds for e in own] == [e.data_file.lower_bounds for e in shared]
        return [id(entry.data_file.partition) for entry in shared]

    with ThreadPoolExecutor(8) as pool:
        first, *others = pool.map(work, range(8))
    assert len(first) == 5000 and all(other == first for other in others)


@pytest.mark.skipif(not hasattr(os, "fork") or sys.platform == "darwin", reason="needs fork")
def test_a_forked_child_reads_and_finishes_its_parents_stream():
    code = """
        import os, signal, floeberg, pyarrow as pa
        from support import files, rows
        data = files.repeated_manifest(1500)
        stream = pa.RecordBatchReader.from_stream(floeberg.read_manifest(data))
        seen = stream.read_next_batch().num_rows
        if os.fork() == 0:
            signal.alarm(60)
            print(seen + len(stream.read_all()), len(rows.entry_objects(data, {})), flush=True)
            os._exit(0)
        os.wait()
    """
    assert run_python(code) == "150000 150000"


def test_the_entries_that_pass_a_filter_keep_their_values_and_its_changes(path):
    def is_wanted(entry):
        entry.data_file[4] += 1
        return entry.status != 2

    manifest = rows.manifest_file(files.listed(path))
    found = floeberg.pyiceberg.fetch_manifest_entry(manifest, load_file_io(), False, is_wanted)
    expected = list(filter(is_wanted, ours(path)))
    assert len(found) == 2 and rows.from_objects(found) == rows.from_objects(expected)
