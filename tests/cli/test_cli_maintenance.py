"""`health`, and the commands that maintain a table."""

import json
import os
import subprocess
import sys

import pytest
from click.testing import CliRunner
from pyiceberg import types as t

import floeberg
from floeberg._cli.commands import floeberg as command
from support.folders import home, make_old, on_disk
from support.tables import table_of


@pytest.fixture
def table(catalog):
    table = table_of(
        catalog, t.StringType(), [["a", "\x1b[2J"], ["a"], ["a", "b"]], partitioned=True
    )
    settings = {"history.expire.max-snapshot-age-ms": "1"}
    return table.transaction().set_properties(settings).commit_transaction()


@pytest.fixture
def options(catalog):
    return ["--catalog", "local", "--uri", catalog.properties["uri"]]


def test_health(table, options):
    health = floeberg.health(table)
    assert (health.snapshots, health.manifests, health.manifests_to_rewrite) == (3, 3, 3)
    assert (health.data_files, health.small_files, health.partitions) == (5, 5, 3)
    assert (health.expirable_snapshots, health.expirable_files) == (2, 2)
    assert (health.largest_partitions[0].partition, health.largest_partitions[0].files) == (
        "x=a",
        3,
    )
    text = CliRunner().invoke(command, [*options, "health", "db.t"]).output
    assert "floeberg rewrite-manifests" in text and "floeberg expire" in text and "\x1b" not in text
    shown = json.loads(
        CliRunner().invoke(command, [*options, "--output", "json", "health", "db.t"]).output
    )
    assert shown["largest_partitions"][0]["files"] == 3
    assert CliRunner().invoke(command, [*options, "rewrite-manifests", "db.t"]).exit_code == 0
    floeberg.expire_snapshots(table)
    assert floeberg.health(table).advice == ()


@pytest.mark.parametrize(
    ("age", "orphans"), [("7d", 0), ("36h", 1), ("2 days", 1), ("2020-01-31", 0)]
)
def test_ages(table, options, age, orphans):
    make_old(home(table) / "stray")
    arguments = [*options, "--output", "json", "orphans", "db.t", "--older-than", age, "--dry-run"]
    assert len(json.loads(CliRunner().invoke(command, arguments).output)["files"]) == orphans


@pytest.mark.parametrize("age", ["7", "3 months", "soon"])
def test_what_is_no_age(options, age):
    assert (
        CliRunner().invoke(command, [*options, "expire", "db.t", "--older-than", age]).exit_code
        == 2
    )


@pytest.mark.parametrize("name", ["expire", "orphans"])
def test_without_a_terminal_it_needs_yes(table, options, name):
    make_old(home(table) / "stray")
    before, refused = on_disk(table), CliRunner().invoke(command, [*options, name, "db.t"], "y\n")
    assert refused.exit_code == 1 and "--yes" in refused.output and on_disk(table) == before
    assert CliRunner().invoke(command, [*options, name, "db.t", "--yes"]).exit_code == 0
    assert before - on_disk(table)


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
@pytest.mark.parametrize(("answer", "snapshots"), [(b"n\n", 3), (b"y\n", 1)])
def test_on_a_terminal_it_asks(table, options, answer, snapshots):
    keyboard, terminal = os.openpty()
    os.write(keyboard, answer)
    arguments = [sys.executable, "-m", "floeberg", *options, "expire", "db.t"]
    done = subprocess.run(arguments, stdin=terminal, capture_output=True, text=True)
    assert "bytes freed" in done.stderr and "Remove these" in done.stderr
    assert len(table.refresh().snapshots()) == snapshots


def test_compact(table, options):
    arguments = [*options, "--output", "json", "compact", "db.t", "--rewrite-all", "--sort-by", "y"]
    shown = json.loads(CliRunner().invoke(command, [*arguments, "--filter", "x = 'a'"]).output)
    assert (shown["files_rewritten"], shown["files_added"], len(shown["files"])) == (3, 1, 3)
    assert table.refresh().scan("x = 'a'").to_arrow()["y"].to_pylist() == [0, 1, 2]


def test_maintain_goes_on_after_a_table_that_fails(catalog, table, options):
    catalog.create_namespace("db.inner")
    catalog.create_table("db.inner.u", table.schema())
    os.remove(
        catalog.create_table("db.broken", table.schema()).metadata_location.removeprefix("file://")
    )
    before, arguments = on_disk(table), [*options, "maintain", "nowhere", "db", "db.t"]
    refused = CliRunner().invoke(command, arguments, "y\n")
    assert refused.exit_code == 1 and "--yes" in refused.output and on_disk(table) == before
    done = CliRunner().invoke(command, ["--output", "json", *arguments, "--yes"])
    shown = {it["table"]: it for it in map(json.loads, done.stdout.splitlines())}
    assert [(name, bool(it["error"])) for name, it in shown.items()] == [
        ("nowhere", True),
        ("db.broken", True),
        ("db.t", False),
        ("db.inner.u", False),
    ]
    assert shown["db.t"]["expiry"]["snapshots_expired"] == 3
    assert shown["db.t"]["compaction"]["snapshot_ids"] == []
    assert done.exit_code == 1 and "2 maintained, 2 failed" in done.stderr
    assert CliRunner().invoke(command, [*options, "maintain", "db.t", "--yes"]).exit_code == 0
