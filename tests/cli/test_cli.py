import contextlib
import datetime as dt
import json
import math
import os
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

import floeberg
from floeberg._cli.commands import floeberg as command
from floeberg._hooks import planning
from support import deletes, files
from support.tables import writes_v3

HOSTILE = "[bold]\x1b[2J\n\u202e"


@pytest.fixture
def table(catalog):
    rows = {
        "name": ["a", HOSTILE],
        "day": [dt.date(2024, 2, 29), None],
        "price": [Decimal("-1.28"), None],
        "ratio": [math.inf, 0.5],
    }
    table = catalog.create_table("db.t", pa.table(rows).schema)
    with table.update_spec() as spec:
        spec.add_identity("name").add_identity("day")
    table.append(pa.table(rows))
    return table


@pytest.fixture
def run(catalog):
    def run(*arguments, code=0):
        options = ["--catalog", "local", "--uri", catalog.properties["uri"]]
        result = CliRunner().invoke(command, [*options, *map(str, arguments)])
        assert result.exit_code == code, result.output
        assert result.output.replace("\n", "").isprintable()
        return result.output

    return run


def lines(text):
    return [json.loads(line, parse_constant=pytest.fail) for line in text.splitlines()]


def manifest_path(table):
    return table.current_snapshot().manifests(table.io)[0].manifest_path


def test_show_a_manifest(table, run):
    text = run("show", manifest_path(table))
    assert "name=a, day=2024-02-29, price=-1.28, ratio=Infinity" in text
    assert r"name=[bold]\x1b[2J\n\u202e, day=null" in text
    first, second = lines(run("--output", "json", "show", manifest_path(table)))
    assert (first["status"], first["partition"]) == ("ADDED", {"name": "a", "day": "2024-02-29"})
    assert second["lower_bounds"] == {"name": HOSTILE, "ratio": 0.5}


def test_show_a_list(table, run):
    location = table.current_snapshot().manifest_list
    assert "upper_bound=0x61" in run("show", location)
    [row] = lines(run("--output", "json", "show", location, "--table", "db.t"))
    assert [(it["name"], it["upper_bound"]) for it in row["partitions"]] == [
        ("name", "a"),
        ("day", "2024-02-29"),
    ]


def test_show_without_a_table_schema_and_with_odd_times(run, tmp_path):
    nanos = {"type": "long", "logicalType": "timestamp-nanos"}
    entry = files.full_entry(partition={"day": 2**31 - 1, "at": 1})
    (tmp_path / "m").write_bytes(
        files.manifest([entry], partition=[files.PARTITION[0], files.field(9, "at", nanos)])
    )
    text = run("show", tmp_path / "m")
    assert "1=0x0000000000000000, 2=0x\n" in text and "at=1970-01-01 00:00:00.000000001" in text


@pytest.mark.parametrize(
    ("micros", "text"),
    [(1, "1970-01-01 00:00:00.000001Z"), (2**63 - 1, f"<value out of range: {2**63 - 1}>")],
)
def test_show_a_time_with_a_zone(run, tmp_path, micros, text):
    kind = {"type": "long", "logicalType": "timestamp-micros", "adjust-to-utc": True}
    entry = files.entry(partition={"at": micros})
    (tmp_path / "m").write_bytes(files.manifest([entry], partition=[files.field(9, "at", kind)]))
    assert lines(run("--output", "json", "show", tmp_path / "m"))[0]["partition"] == {"at": text}


def test_show_tells_apart_two_columns_that_had_one_name(catalog, run):
    table = catalog.create_table("db.t", pa.schema({"a": pa.int64(), "b": pa.int64()}))
    table.append(pa.table({"a": [1], "b": [2]}))
    table.update_schema().delete_column("a").commit()
    table.update_schema().rename_column("b", "a").commit()
    [row] = lines(run("--output", "json", "show", manifest_path(table), "--table", "db.t"))
    assert row["lower_bounds"] == {"a_1": 1, "a": 2}


@pytest.mark.skipif(os.name != "posix", reason="needs named pipes")
@pytest.mark.parametrize("form", ["jsonl", "parquet"])
def test_files_are_written_through_a_link_and_into_a_pipe(table, run, tmp_path, form):
    link, target, pipe = (tmp_path / name for name in ("link", "target", "pipe"))
    link.symlink_to(target)
    target.touch(0o600)
    os.mkfifo(pipe)
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    for to in (link, pipe):
        run("files", "db.t", "--columns", "record_count", "--format", form, "--to", to)
    assert link.is_symlink() and os.read(reader, 1 << 16) == target.read_bytes() != b""
    assert target.stat().st_mode & 0o777 == 0o600
    os.close(reader)


def test_the_partitions_of_an_unpartitioned_table(catalog, run):
    catalog.create_table("db.t", pa.schema({"x": pa.int64()})).append(pa.table({"x": [1]}))
    assert lines(run("files", "db.t", "--columns", "partition", "--to", "-")) == [{}]


def test_files_as_json_lines_by_identifier_or_location(table, run):
    rows = lines(run("files", "db.t"))
    assert rows == lines(run("files", table.metadata_location))
    assert [row["partition"]["name"] for row in rows] == ["a", HOSTILE]
    assert rows[0]["readable_metrics"]["price"]["lower_bound"] == "-1.28"
    chosen = run("files", "db.t", "--filter", "ratio < 1", "--columns", "record_count, partition")
    assert lines(chosen) == [{"record_count": 1, "partition": {"name": HOSTILE, "day": None}}]


def test_files_as_a_table_and_as_parquet(table, run, tmp_path):
    header, first, second = run("files", "db.t", "--format", "table").splitlines()
    assert header.split()[:3] == ["content", "file_path", "partition"]
    assert "name=a, day=2024-02-29" in first and r"[bold]\x1b" in second
    assert run("files", "db.t", "--to", tmp_path / "files.parquet") == ""
    written, stock = pq.read_table(tmp_path / "files.parquet"), table.inspect.files()
    assert written.select(stock.column_names).to_pylist() == stock.to_pylist()


def test_check_agrees_and_writes_nothing(table, run, tmp_path):
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    assert run("check", "db.t").count("same") == 3
    steps = lines(run("--output", "json", "check", "db.t", "--filter", "name = 'a'"))
    assert [(step["items"], step["differences"]) for step in steps] == [(1, 0), (2, 0), (1, 0)]
    assert all(step["stock_seconds"] > 0 and step["floeberg_seconds"] > 0 for step in steps)
    assert before == {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}


def test_check_names_stocks_known_faults(catalog, run):
    table = catalog.create_table("db.t", pa.schema({"x": pa.float64()}))
    with table.update_spec() as spec:
        spec.add_identity("x")
    table.append(pa.table({"x": [0.1]}))
    text = run("check", "db.t", "--filter", "x = 0.1")
    assert "stock reads a double as a float" in text and "stock skips a file" in text


@writes_v3
def test_check_explains_vectors_but_not_a_fault_of_floebergs(catalog, run, monkeypatch):
    floeberg.install()
    table = catalog.create_table(
        "db.t", pa.schema({"x": pa.int64()}), properties={"format-version": 3}
    )
    for x in range(3):
        table.append(pa.table({"x": [x, 5]}))
    for task in table.scan().plan_files():
        deletes.commit(table, *deletes.vectors(table, {task.file.file_path: [0]}))
    assert "3 times: stock attaches deletes that are for other files" in run("check", "db.t")

    def faulty(plan, sound=planning._tasks):
        _, bare, wrong = sound(plan)
        bare.delete_files = set()
        return [bare, wrong]

    monkeypatch.setattr(planning, "_tasks", faulty)
    text = run("check", "db.t", code=1)
    assert "2 different" in text and "only stock plans it" in text


def test_explain(table, run):
    [figures] = lines(
        run("--output", "json", "explain", "db.t", "--filter", "name = 'a' and ratio > 0")
    )
    assert (figures["files_planned"], list(figures["unpruned_columns"])) == (1, ["ratio"])
    assert "files skipped by partition   1" in run("explain", "db.t", "--filter", "name = 'a'")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["files", "db.none"], "does not exist"),
        (["files", "t"], "namespace.name"),
        (["files", "/lake/m0.avro"], "floeberg show"),
        (["files", "db.t", "--to", "/none/files.jsonl"], "no folder /none"),
        (["files", "db.t", "--columns", "size"], 'no column "size"'),
        (["files", "db.t", "--filter", "nothing = 1"], "nothing"),
        (["files", "db.t", "--filter", "= ="], "filter"),
        (["files", "db.t", "--snapshot-id", "5"], "Cannot find snapshot"),
        (["check", "/none/v1.metadata.json"], "/none/v1.metadata.json"),
        (["show", __file__], "not an Avro file"),
    ],
)
def test_an_error_is_one_line(table, run, arguments, cause):
    [line] = run(*arguments, code=1).splitlines()
    assert line.startswith("Error: ") and cause in line


def test_a_failure_leaves_no_partial_file(table, run, tmp_path):
    first = Path(manifest_path(table).removeprefix("file://"))
    table.append(table.scan().to_arrow())
    first.write_bytes(first.read_bytes()[:-5])
    (tmp_path / "out").mkdir()
    assert "truncated" in run("files", "db.t", "--to", tmp_path / "out" / "f.parquet", code=1)
    assert list((tmp_path / "out").iterdir()) == []
    assert "truncated" in run("check", "db.t", code=1)


def on_a_terminal(*arguments, columns):
    if not hasattr(os, "openpty"):
        pytest.skip("needs a pseudo-terminal")
    ours, theirs = os.openpty()
    arguments = [sys.executable, "-m", "floeberg", *arguments]
    environment = {**os.environ, "TERM": "xterm", "COLUMNS": str(columns)}
    with subprocess.Popen(arguments, stdout=theirs, stderr=theirs, env=environment) as process:
        os.close(theirs)
        shown = b""
        with contextlib.suppress(OSError):
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    assert process.returncode == 0
    return shown.decode()


@pytest.mark.parametrize(
    ("name", "expected"), [("files", "record_count"), ("check", "Reading manifests")]
)
def test_on_a_terminal(table, name, expected):
    shown = on_a_terminal(name, table.metadata_location, columns=400)
    assert expected in shown and '{"' not in shown


def test_paths_stay_whole_on_a_narrow_terminal(table):
    shown = on_a_terminal("files", table.metadata_location, columns=80)
    whole = [task.file.file_path in shown for task in table.scan().plan_files()]
    assert whole == [True, True] and "\x1b[2J" not in shown


def test_shared_options_may_follow_the_command(catalog, table):
    options = ["--catalog", "local", "--uri", catalog.properties["uri"], "--output", "json"]
    result = CliRunner().invoke(command, ["--output", "text", "explain", "db.t", *options])
    assert json.loads(result.output)["files"] == 2


def test_the_help_has_whole_descriptions(run):
    shown = " ".join(run("--help").split())
    assert "with floeberg and with stock PyIceberg, and compare." in shown
