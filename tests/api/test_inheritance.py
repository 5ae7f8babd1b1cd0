import pyarrow as pa
import pytest

import floeberg
from support import files, rows
from support.files import entry

EXISTING, ADDED, DELETED = range(3)


def read(entries, listing, **options):
    stream = floeberg.read_manifest(
        files.manifest(entries, per_block=2), manifest=listing, **options
    )
    return pa.table(stream).flatten().to_pydict()


@pytest.mark.parametrize(("listed", "expected"), [(9, [None, 9, None, 4]), (0, [0, 0, 0, 4])])
def test_sequence_numbers(listed, expected):
    entries = [entry(0, EXISTING), entry(1, ADDED), entry(2, DELETED), entry(3, ADDED, 5, 4)]
    listing = files.listed(sequence_number=listed, partition_spec_id=3)
    columns = read(entries, listing, discard_deleted=False)
    assert columns["sequence_number"] == columns["file_sequence_number"] == expected
    assert columns["snapshot_id"] == [7001, 7001, 7001, 5]
    assert columns["data_file.spec_id"] == [3] * 4


def test_without_a_manifest_values_come_as_stored():
    columns = read([entry()], None)
    for name in ("snapshot_id", "sequence_number", "data_file.spec_id", "data_file.first_row_id"):
        assert columns[name] == [None]


ROW_ID_ENTRIES = [
    entry(0, ADDED),
    entry(1, DELETED),
    entry(2, EXISTING, first_row_id=5),
    entry(3, ADDED, content=1),
    entry(4, EXISTING, record_count=7),
    entry(5, ADDED),
]


@pytest.mark.parametrize(
    ("first", "expected"), [(100, [100, 5, None, 110, 117]), (None, [None, 5, None, None, None])]
)
def test_row_ids(first, expected):
    columns = read(ROW_ID_ENTRIES, files.listed(first_row_id=first), columns=["first_row_id"])
    assert columns == {"data_file.first_row_id": expected}


def test_row_ids_run_on_across_blocks_and_threads():
    stream = floeberg.read_manifest(files.repeated_manifest(300), manifest={"first_row_id": 3})
    ids = pa.table(stream).flatten()["data_file.first_row_id"]
    assert ids.num_chunks > 1
    assert ids.to_pylist() == list(range(3, 300_003, 10))


@pytest.mark.parametrize(
    "read_list",
    [
        lambda data: pa.table(floeberg.read_manifest_list(data)).to_pylist(),
        lambda data: list(floeberg.pyiceberg.read_manifest_list(rows.MemoryFile(data))),
        lambda data: floeberg.manifest.read_manifest_list(data).entries(),
    ],
)
def test_each_interfaces_list_rows_can_be_inherited_from(read_list):
    [listing] = read_list(files.manifest_list([files.listed(first_row_id=40)]))
    columns = read([entry()], listing)
    assert (columns["sequence_number"], columns["data_file.first_row_id"]) == ([9], [40])


def test_a_change_to_the_manifest_file_is_inherited():
    data = files.manifest_list([files.listed()])
    [listing] = floeberg.pyiceberg.read_manifest_list(rows.MemoryFile(data))
    listing.sequence_number = 12
    assert read([entry()], listing)["sequence_number"] == [12]


def test_something_else_is_no_manifest():
    with pytest.raises(TypeError, match="must be a ManifestFile"):
        read([entry()], "m.avro")
