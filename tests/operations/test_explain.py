"""`explain`, and the log's lines."""

import logging

import pyarrow as pa
import pytest

import floeberg
from support import deletes


@pytest.fixture
def table(catalog):
    floeberg.install()
    schema = pa.schema(dict.fromkeys(["part", "sorted", "mixed", "bare"], pa.int64()))
    table = catalog.create_table(
        "db.t", schema, properties={"write.metadata.metrics.column.bare": "none"}
    )
    table.update_spec().add_identity("part").commit()
    for n in range(3):
        table.append(pa.table([[n, n, n + 1, n + 1], [n] * 4, [0, 9] * 2, [1] * 4], schema))
    return table


@pytest.mark.parametrize(
    ("row_filter", "counts", "reasons"),
    [
        ("true", (3, 0, 0, 6), {}),
        ("part = 1", (2, 4, 0, 2), {}),
        ("part = 1 and sorted = 0 and mixed = 5", (2, 4, 1, 1), {"mixed": "sorting"}),
        ("sorted = 0 or bare = 2", (3, 0, 0, 6), {"sorted": "by OR", "bare": "no file has bounds"}),
    ],
)
def test_the_figures_and_the_reasons(table, row_filter, counts, reasons):
    it = floeberg.explain(table.scan(row_filter))
    assert (it.manifests, it.files) == (3, 6)
    assert (
        it.manifests_read,
        it.files_skipped_by_partition,
        it.files_skipped_by_statistics,
        it.files_planned,
    ) == counts
    assert it.unpruned_columns.keys() == reasons.keys()
    assert all(reason in it.unpruned_columns[name] for name, reason in reasons.items())


def test_delete_files_and_bytes(table):
    [file] = [task.file for task in table.scan("part = 0").plan_files()]
    deletes.commit(table, deletes.position_delete(table, {file.file_path: [0]}, file.partition))
    floeberg.clear_cache()
    first, second = (floeberg.explain(table.scan()) for _ in range(2))
    stored = sum(it.manifest_length for it in table.current_snapshot().manifests(table.io))
    assert (first.delete_files, first.cache_hits, second.cache_hits) == (1, 0, 4)
    assert second.bytes_fetched == len(table.io.new_input(table.current_snapshot().manifest_list))
    assert first.bytes_fetched == second.bytes_fetched + stored


def test_each_plan_and_commit_logs_one_line(table, caplog):
    rows = table.scan(limit=1).to_arrow()
    with caplog.at_level(logging.DEBUG, "floeberg"):
        table.scan("part = 1").plan_files()
        table.scan("part = 0").to_arrow()
        table.append(rows)
    planned, read, committed = (it.getMessage() for it in caplog.records if it.name == "floeberg")
    assert "6 files: 2 kept, from 2 of 3 manifests" in planned and "1 read" in read
    assert "append" in committed and "'added-data-files': 1" in committed
