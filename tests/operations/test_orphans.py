"""`remove_orphan_files` deletes old files that nothing reaches, and nothing on a doubt."""

from datetime import timedelta
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg import types as t
from pyiceberg.io.pyarrow import PyArrowFile

import floeberg
from floeberg._operations import reach
from floeberg._operations import sweep as orphans
from support.folders import home, make_old, needed, on_disk, paths, values
from support.tables import TableBuilder, table_of


@pytest.fixture(params=["pyarrow.PyArrowFileIO", "fsspec.FsspecFileIO"])
def table(request, catalog):
    catalog.properties["py-io-impl"] = f"pyiceberg.io.{request.param}"
    table = table_of(catalog, t.StringType(), [["a b", "50%/"], ["c"]], partitioned=True)
    make_old(*on_disk(table))
    return table


def add_file(table, path, location):
    path.parent.mkdir(exist_ok=True)
    pq.write_table(pa.table({"x": ["new"], "y": [0]}), path)
    make_old(path)
    table.add_files([location])


def test_old_files_that_nothing_reaches_go(table):
    strays = {
        home(table) / name
        for name in ("data/x=c/a [1]*.parquet", "metadata/m%20.avro", "data/a#b?c")
    }
    others = [home(table) / name for name in ("_SUCCESS", ".trash/a", "metadata/version-hint.text")]
    make_old(*strays, *others, home(table).with_name("t2") / "file")
    make_old(home(table) / "data/young", days=2)
    before, preview = on_disk(table), floeberg.remove_orphan_files(table, dry_run=True)
    assert on_disk(table) == before
    result = floeberg.remove_orphan_files(table)
    assert result == preview and (result.orphans, result.bytes_freed) == (3, 15)
    assert paths(result.files) == before - on_disk(table) == strays
    assert floeberg.remove_orphan_files(table, older_than=timedelta(hours=36)).orphans == 1
    assert values(table) == ["50%/", "a b", "c"]


def test_a_hidden_partitions_folder_is_swept(table):
    with table.update_spec() as spec:
        spec.rename_field("x", "_x")
    make_old(home(table) / "data/_x=1/a", home(table) / "data/_other=1/a")
    assert floeberg.remove_orphan_files(table).orphans == 1


@pytest.mark.parametrize("spelling", ["{}", "file:{}", "file://{}"])
def test_other_spellings_and_later_commits_are_reached(catalog, table, spelling):
    path = home(table) / "data/added.parquet"
    add_file(catalog.load_table("db.t"), path, spelling.format(path).replace("/data/", "//data/"))
    assert floeberg.remove_orphan_files(table).orphans == 0


def test_a_file_that_is_taken_up_before_the_deletion_stays(table):
    path = home(table) / "data/added.parquet"
    make_old(path)
    sweep = orphans.plan_sweep(table, None)
    add_file(table, path, str(path))
    assert (orphans.preview(sweep).orphans, orphans.execute(sweep).orphans) == (
        1,
        0,
    ) and path.exists()


def test_a_manifest_that_expires_while_they_are_read_hides_no_other(catalog, monkeypatch):
    table = catalog.create_table("db.swept", pa.schema({"x": pa.int64()}))
    table.append(pa.table({"x": [1]}))
    table.append(pa.table({"x": [2]}))
    table.manage_snapshots().create_tag(table.current_snapshot().snapshot_id, "kept").commit()
    table.append(pa.table({"x": [3]}))
    table.overwrite(pa.table({"x": [4]}))
    make_old(*on_disk(table))

    def read_lists(handle, snapshots):
        manifests = reach.read_lists(handle, snapshots)
        if len(snapshots) > 1:
            monkeypatch.undo()
            floeberg.expire_snapshots(table, older_than=timedelta(0))
        return manifests

    monkeypatch.setattr(orphans, "read_lists", read_lists)
    floeberg.remove_orphan_files(table)
    assert sorted(table.scan().use_ref("kept").to_arrow()["x"].to_pylist()) == [1, 2]


def test_links(table, tmp_path):
    make_old(tmp_path / "elsewhere/precious")
    (home(table) / "link").symlink_to(tmp_path / "elsewhere")
    assert floeberg.remove_orphan_files(table).orphans == 0
    (tmp_path / "alias").symlink_to(home(table))
    add_file(table, home(table) / "data/added.parquet", f"{tmp_path}/alias/data/added.parquet")
    assert floeberg.remove_orphan_files(table).orphans == 0


@pytest.mark.parametrize("folder", ["", "/nested", "/_hidden"])
def test_another_tables_metadata_stops_it(catalog, table, folder):
    catalog.create_table("db.other", table.schema(), table.location() + folder)
    with pytest.raises(ValueError, match="another table's metadata"):
        floeberg.remove_orphan_files(table)


def test_its_own_forgotten_metadata_goes(table):
    table.transaction().set_properties(
        {"write.metadata.previous-versions-max": "1"}
    ).commit_transaction()
    assert floeberg.remove_orphan_files(table).orphans == 3 and on_disk(table) == needed(table)


def test_a_listing_that_lacks_a_needed_file_stops_it(table):
    make_old(stray := home(table) / "stray")
    Path(table.scan().plan_files()[0].file.file_path.removeprefix("file://")).unlink()
    with pytest.raises(ValueError, match="lacks files that the current snapshot needs"):
        floeberg.remove_orphan_files(table)
    assert stray.exists()


def test_an_age_under_a_day_and_a_file_io_that_cannot_list(table):
    with pytest.raises(ValueError, match="at least a day"):
        floeberg.remove_orphan_files(table, older_than=timedelta(hours=23))
    with pytest.raises(ValueError, match="MemoryIO cannot list files"):
        floeberg.remove_orphan_files(TableBuilder({"x": t.LongType()}).build(), dry_run=True)


def test_a_denied_look_for_the_version_hint(catalog, monkeypatch):
    table = table_of(catalog, t.LongType(), [[1]])

    def deny(_):
        raise PermissionError

    monkeypatch.setattr(PyArrowFile, "exists", deny)
    assert needed(table) == on_disk(table)


def test_s3(s3_catalog, monkeypatch):
    table = table_of(s3_catalog, t.StringType(), [["a b", "50%"]], partitioned=True)
    for name in ("data/stray 1%.parquet", "added.parquet"):
        with table.io.new_output(f"{table.location()}/{name}").create() as file:
            pq.write_table(pa.table({"x": ["new"], "y": [0]}), file)
    table.add_files([f"{table.location()}/added.parquet".replace("s3:", "s3a:")])
    assert floeberg.remove_orphan_files(table).orphans == 0
    monkeypatch.setattr(orphans, "_LEAST_AGE", timedelta(0))
    result = floeberg.remove_orphan_files(table, older_than=timedelta(0))
    [stray] = pa.table(result.files)["path"].to_pylist()
    assert stray.endswith("stray 1%.parquet") and not table.io.new_input(stray).exists()
    assert values(table) == ["50%", "a b", "new"]


@pytest.mark.parametrize("commits", [1, 2])
def test_a_twin_with_a_later_commit_stops_it(catalog, table, commits):
    twin = catalog.register_table("db.twin", table.metadata_location)
    for _ in range(commits):
        twin.append(pa.table({"x": ["new"], "y": [0]}))
    make_old(*on_disk(table))
    with pytest.raises(ValueError, match="registered twice"):
        floeberg.remove_orphan_files(table)


def test_a_twin_keeps_its_files_when_both_have_committed(catalog, table):
    twin = catalog.register_table("db.twin", table.metadata_location)
    for each in (twin, table):
        each.append(pa.table({"x": ["new"], "y": [0]}))
    make_old(*on_disk(table), home(table) / "stray")
    assert floeberg.remove_orphan_files(table).orphans == 1
    assert values(twin.refresh()) == values(table) == ["50%/", "a b", "c", "new"]


@pytest.mark.parametrize("linked", ["data", "data/added.parquet"])
def test_a_file_that_was_added_through_a_link_from_outside_stays(table, tmp_path, linked):
    (tmp_path / "alias").symlink_to(home(table) / linked)
    path = home(table) / "data/added.parquet"
    add_file(table, path, str(tmp_path / "alias" / path.relative_to(home(table) / linked)))
    assert floeberg.remove_orphan_files(table).orphans == 0 and "new" in values(table)
