"""What floeberg does on a PyIceberg that it was not tested with."""

import itertools
import warnings

import pyiceberg
import pyiceberg.manifest as stock
import pytest
from click.testing import CliRunner
from pyiceberg import types as t
from pyiceberg.table import DataScan
from pyiceberg.table.inspect import InspectTable

import floeberg
from floeberg._bridge import classes
from floeberg._bridge.hooks import COMMIT_GROUPS, HOOKS
from floeberg._cli.commands import floeberg as command
from support.tables import TableBuilder, needs_reference, table_of

pytestmark = needs_reference
COMMITS = {hook.name for hook in HOOKS if hook.group in COMMIT_GROUPS}
_patches = itertools.count()


@pytest.fixture
def table(catalog, monkeypatch):
    table = table_of(catalog, t.LongType(), [[1], [2]], partitioned=True)
    monkeypatch.setattr(pyiceberg, "__version__", f"0.99.{next(_patches)}")
    classes._classes_for.cache_clear()
    yield table
    floeberg.uninstall()
    classes._classes_for.cache_clear()


def install():
    """The hooks that are off, and the one warning."""
    with pytest.warns(RuntimeWarning) as caught:
        floeberg.install(write=True)
        floeberg.install(write=True)
    [warning] = caught
    return {name for name, state in floeberg.status().items() if state != "on"}, str(
        warning.message
    )


def replace(monkeypatch, owner, name, code):
    """As a new release would: with a function of PyIceberg's own module."""
    namespace = {"__name__": owner.__module__, "old": getattr(owner, name)}
    monkeypatch.setattr(owner, name, eval(code, namespace))


def is_floebergs(data_file):
    return type(data_file._data) is not list


def test_only_commits_go_off(table):
    off, warning = install()
    assert off == COMMITS and "is not a tested version" in warning
    assert all(is_floebergs(task.file) for task in table.scan().plan_files())
    table.delete("x = 1")
    assert table.scan().to_arrow()["x"].to_pylist() == [2]


def test_nothing_is_said_where_nothing_is_off(table):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        floeberg.install(write=False)


def test_the_next_release(table, monkeypatch):
    signature = "lambda self, io, discard_deleted=True, entry_filter=None"
    code = f"{signature}: list(filter(entry_filter, old(self, io, discard_deleted)))"
    replace(monkeypatch, stock.ManifestFile, "fetch_manifest_entry", code)
    assert install()[0] == COMMITS
    manifest = table.current_snapshot().manifests(table.io)[0]
    [entry] = manifest.fetch_manifest_entry(
        table.io, entry_filter=lambda it: it.sequence_number == 2
    )
    assert is_floebergs(entry.data_file)
    assert manifest.fetch_manifest_entry(table.io, True, lambda it: it.sequence_number == 1) == []


def test_a_call_with_an_unknown_argument_goes_to_the_original(table, monkeypatch):
    code = "lambda self, io, discard_deleted=True, key=None: key or old(self, io, discard_deleted)"
    replace(monkeypatch, stock.ManifestFile, "fetch_manifest_entry", code)
    assert install()[0] == COMMITS
    fetch = table.current_snapshot().manifests(table.io)[0].fetch_manifest_entry
    assert is_floebergs(fetch(table.io)[0].data_file)
    assert fetch(table.io, key="k") == fetch(table.io, True, "k") == "k"


def test_a_group_whose_answers_differ_goes_off(table, monkeypatch):
    code = "lambda self, snapshot_id=None: old(self, snapshot_id).drop_columns('status')"
    replace(monkeypatch, InspectTable, "entries", code)
    off, warning = install()
    assert off - COMMITS == {hook.name for hook in HOOKS if hook.group == "inspect"}
    assert "differ on entries" in warning
    assert "status" not in table.inspect.entries().column_names


def test_a_field_that_floeberg_does_not_know_is_left_to_pyiceberg(table, monkeypatch):
    future = t.NestedField(999, "future", t.LongType())
    monkeypatch.setitem(
        stock.DATA_FILE_TYPE, 2, t.StructType(*stock.DATA_FILE_TYPE[2].fields, future)
    )
    off, warning = install()
    assert off == floeberg.status().keys() and "id 999" in warning
    assert not any(is_floebergs(task.file) for task in table.scan().plan_files())
    result = CliRunner().invoke(command, ["check", table.metadata_location])
    assert result.exit_code == 1 and "nothing to compare" in result.output
    assert "id 999" in CliRunner().invoke(command, ["status"]).output


def test_what_floeberg_refuses_is_left_to_pyiceberg(table, monkeypatch):
    code = "lambda self: ['its own'] if self.table_metadata.location == 'memory://' else old(self)"
    replace(monkeypatch, DataScan, "_plan_files_local", code)
    install()
    builder = TableBuilder({"x": t.LongType()})
    builder.add(builder.file(), sequence_number=1).add(builder.file(content=2, equality_ids=[1]))
    assert builder.build().scan().plan_files() == ["its own"]
