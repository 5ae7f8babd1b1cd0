"""Seeded histories of real rows, against a plain model. `SEEDS=2000` runs more of them."""

import os
import random

import pyarrow as pa
import pytest
from pyiceberg.io.pyarrow import ArrowScan

import floeberg
from support.histories import CHANGES, WRITES, History
from support.model import exactly


def check_scan(history):
    table, chosen = history.table, history.random_filter()
    expected = exactly(row for row in history.rows if chosen.matches(row))
    scan = table.scan(chosen.expression)
    assert exactly(history.flat(scan.to_arrow())) == expected, chosen
    assert scan.count() == len(expected), chosen
    match history.rng.randrange(3):
        case 0:
            assert exactly(history.flat(scan.to_arrow_batch_reader().read_all())) == expected, (
                chosen
            )
        case 1:
            limited = table.scan(chosen.expression, ("id",), limit=2)
            assert limited.count() == len(limited.to_arrow()) == min(len(expected), 2), chosen
        case 2:
            tasks = scan.plan_files()
            assert [it.file.file_path for it in tasks] == pa.table(floeberg.plan(scan))[
                "file_path"
            ].to_pylist()
            readers = [
                (ArrowScan(table.metadata, table.io, table.schema(), it.residual), it)
                for it in tasks
            ]
            read = (batch for reader, task in readers for batch in reader.to_record_batches([task]))
            assert exactly(row for part in read for row in history.flat(part)) == expected, chosen


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", "60"))))
def test_rows_equal_the_models(catalog, seed):
    floeberg.install()
    history = History(catalog, random.Random(seed))
    history.step(*CHANGES)
    history.step("append")
    for _ in range(12):
        history.step(*WRITES, *CHANGES, "damage_statistics")
        assert exactly(history.flat(history.table.scan().to_arrow())) == exactly(history.rows)
        for _ in range(2):
            check_scan(history)
    summary = history.table.current_snapshot().summary
    files = history.table.inspect.data_files()
    assert int(summary["total-records"]) == sum(files["record_count"].to_pylist())
