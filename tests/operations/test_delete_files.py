"""Scans apply equality deletes, position deletes and vectors."""

import collections
import os
import random
from pathlib import Path

import pyarrow as pa
import pytest
from pyiceberg.io.pyarrow import _dataframe_to_data_files
from pyiceberg.types import LongType

import floeberg
from floeberg._storage.store import Store
from support import deletes
from support.histories import WRITES, StreamedHistory
from support.model import exactly
from support.tables import writes_v3

SCHEMA = pa.schema({"id": pa.int32(), "name": pa.string()})


@pytest.fixture(autouse=True)
def installed():
    floeberg.install()


@pytest.fixture
def opened(monkeypatch):
    """How often each Parquet file was fetched."""
    counts, fetch = collections.Counter(), Store.fetch

    def counting(store, requests):
        counts.update(it["location"] for it in requests if it["location"].endswith(".parquet"))
        return fetch(store, requests)

    monkeypatch.setattr(Store, "reads_local_files", False)
    monkeypatch.setattr(Store, "fetch", counting)
    return counts


def rows_of(ids):
    return pa.table([ids, [None if id % 5 == 0 else f"n{id % 5}" for id in ids]], SCHEMA)


def filled(catalog, version=2, files=3):
    """With ten ids in each file. Gives the files' paths too."""
    table = catalog.create_table("db.t", SCHEMA, properties={"format-version": version})
    batches = (rows_of(range(10 * n, 10 * n + 10)) for n in range(files))
    added = [
        file
        for rows in batches
        for file in _dataframe_to_data_files(table.metadata, rows, table.io)
    ]
    deletes.commit(table, *added)
    return table, [file.file_path for file in added]


def by_key(table, **keys):
    schema = table.schema().select(*keys)
    return deletes.equality_delete(table, pa.table(keys, schema.as_arrow()), schema.field_ids)


def ids(scan):
    found = sorted(scan.to_arrow()["id"].to_pylist())
    assert sorted(scan.to_arrow_batch_reader().read_all()["id"].to_pylist()) == found
    assert scan.count() == len(found)
    return found


@pytest.mark.parametrize("version", [2, pytest.param(3, marks=writes_v3)])
@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", "12"))))
def test_the_rows_are_the_models(catalog, seed, version):
    history = StreamedHistory(catalog, random.Random(seed), **{"format-version": version})
    history.step("append")
    for _ in range(6):
        history.step("append", "change_spec", "change_schema", *WRITES)
        history.step("delete_by_key", "delete_by_position")
        table, chosen = history.table, history.random_filter()
        if history.rng.random() < 0.2:
            floeberg.rewrite_manifests(table)
        assert exactly(history.flat(table.scan().to_arrow())) == exactly(history.rows)
        assert table.scan().count() == len(history.rows)
        expected = sorted(row["id"] for row in history.rows if chosen.matches(row))
        assert ids(table.scan(chosen.expression, selected_fields=("id",))) == expected


def test_keys_that_are_renamed_promoted_and_dropped(catalog):
    table, _ = filled(catalog, files=1)
    deletes.commit(
        table, by_key(table, id=[1, 2], name=["n1", "other"]), by_key(table, name=[None])
    )
    with table.update_schema() as schema:
        schema.update_column("id", LongType())
        schema.rename_column("name", "label")
    assert ids(table.scan()) == [2, 3, 4, 6, 7, 8, 9]
    table.update_schema().delete_column("label").commit()
    assert ids(table.scan()) == [2, 3, 4, 6, 7, 8, 9]


def test_in_one_commit_only_position_deletes_reach_the_new_rows(catalog):
    table, _ = filled(catalog, files=1)
    [new] = _dataframe_to_data_files(table.metadata, rows_of([1, 20]), table.io)
    deletes.commit(
        table, new, by_key(table, id=[1, 2]), deletes.position_delete(table, {new.file_path: [1]})
    )
    assert ids(table.scan("id < 4 or id > 9")) == [0, 1, 3]


def test_tasks_are_refused_with_what_works(catalog):
    table, _ = filled(catalog)
    deletes.commit(table, by_key(table, id=[1]))
    with pytest.raises(ValueError, match=r"equality deletes.*to_arrow\(\)"):
        table.scan().plan_files()


def test_each_delete_file_is_read_once(catalog, opened):
    table, paths = filled(catalog, files=8)
    deletes.commit(
        table,
        by_key(table, name=["n1"]),
        deletes.position_delete(table, dict.fromkeys(paths, (0, 2))),
    )
    assert len(table.scan().to_arrow()) == 48
    assert list(opened.values()) == [1] * 10


@writes_v3
def test_a_count_with_vectors_opens_only_the_files_that_the_filter_cuts(catalog, opened):
    table, paths = filled(catalog, 3)
    deletes.commit(table, *deletes.vectors(table, dict.fromkeys(paths, (0, 7))))
    assert table.scan().count() == 24 and not opened
    assert table.scan("id >= 15").count() == 12 and list(opened) == [paths[1]]


@writes_v3
def test_a_vector_with_any_byte_damaged_is_an_error(catalog):
    table, paths = filled(catalog, 3)
    deletes.commit(table, *(listed := deletes.vectors(table, {paths[0]: [3, 4]})))
    sound = (path := Path(listed[0].file_path)).read_bytes()
    flipped = (sound[:at] + bytes([sound[at] ^ 1]) + sound[at + 1 :] for at in range(1, len(sound)))
    for damaged in [*flipped, sound[:-1], b""]:
        path.write_bytes(damaged)
        with pytest.raises(floeberg.ManifestError, match=path.name):
            table.scan().to_arrow()


@writes_v3
def test_a_blob_that_no_manifest_lists_is_ignored(catalog):
    table, paths = filled(catalog, 3, files=2)
    deletes.commit(table, deletes.vectors(table, dict.fromkeys(paths, range(1, 10)))[1])
    assert ids(table.scan()) == list(range(11))


def test_a_limit_stops_early_and_a_reader_stays_near(catalog, opened):
    table, _ = filled(catalog, files=100)
    assert len(table.scan(limit=1).to_arrow()) == 1 and len(opened) == 1
    reader = table.scan().to_arrow_batch_reader()
    assert len(next(reader)) + len(next(reader)) == 20 and len(opened) <= 5
