"""Switching floeberg on and off."""

import functools
import importlib.metadata
import os
import subprocess
import sys

import pyarrow as pa
import pyiceberg.manifest as stock
import pytest

import floeberg
from floeberg._bridge import compat
from floeberg._bridge.hooks import COMMIT_GROUPS, HOOKS
from support.process import run_python

WRITE = {hook.name for hook in HOOKS if hook.group in COMMIT_GROUPS}


def hooks_on():
    return {name for name, state in floeberg.status().items() if state == "on"}


@pytest.fixture
def table(catalog):
    table = catalog.create_table("db.t", pa.schema({"x": pa.int64(), "y": pa.string()}))
    with table.update_spec() as spec:
        spec.add_identity("y")
    table.append(pa.table({"x": [1, 2], "y": ["a", "b"]}))
    return table


def test_install_and_uninstall():
    original = stock.ManifestFile.fetch_manifest_entry
    assert set(floeberg.status().values()) == {"off: not installed"}
    floeberg.install(write=True)
    floeberg.install(write=True)
    # An older PyIceberg lacks some of the functions.
    absent = {name for name, state in floeberg.status().items() if " has no " in state}
    assert hooks_on() == floeberg.status().keys() - absent
    assert not absent or not compat.version().startswith("0.12")
    assert stock.ManifestFile.fetch_manifest_entry.__wrapped__ is original
    floeberg.install(write=False)
    assert hooks_on() == floeberg.status().keys() - WRITE - absent
    assert floeberg.status()["write_manifest"] == "off: commits are left to PyIceberg"
    floeberg.uninstall()
    assert stock.ManifestFile.fetch_manifest_entry is original and not hooks_on()


def test_a_hook_that_someone_else_wrapped_is_still_on(monkeypatch):
    floeberg.install()
    hook = stock.read_manifest_list
    with monkeypatch.context() as patch:
        patch.setattr(stock, "read_manifest_list", functools.wraps(hook)(lambda file: hook(file)))
        assert floeberg.status()["read_manifest_list"] == "on"


def test_a_function_that_someone_else_replaced_is_left_alone(monkeypatch):
    monkeypatch.setattr(stock, "read_manifest_list", lambda input_file: [])
    floeberg.install()
    assert (
        floeberg.status()["read_manifest_list"]
        == "off: something else has replaced read_manifest_list"
    )
    assert stock.read_manifest_list(None) == []


def test_a_function_with_other_parameters_is_left_alone(monkeypatch):
    monkeypatch.setattr(
        stock, "read_manifest_list", eval("lambda input_file, key: []", vars(stock))
    )
    floeberg.install()
    assert "unknown parameters" in floeberg.status()["read_manifest_list"]


def test_pyicebergs_manifest_cache_is_kept(table):
    floeberg.install()
    first, again = (table.current_snapshot().manifests(table.io)[0] for _ in range(2))
    assert first is again


def test_without_the_variable_nothing_is_imported():
    code = "import sys, pyiceberg.table; print('floeberg' in sys.modules)"
    assert run_python(code) == run_python(code, FLOEBERG="0") == "False"


def test_a_value_that_means_nothing_gets_a_warning():
    done = subprocess.run(
        [sys.executable, "-c", ""],
        env={**os.environ, "FLOEBERG": "fast"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 and "FLOEBERG='fast' means nothing" in done.stderr


WORKER = """
import multiprocessing, sys

def plan(location):
    from pyiceberg.table import StaticTable
    [task] = StaticTable.from_metadata(location).scan("x = 1").plan_files()
    return type(task.file._data).__name__, sys.modules["floeberg"].status()["write_manifest"]

if __name__ == "__main__":
    assert not any(name.startswith("pyiceberg") for name in sys.modules)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(*pool.apply(plan, [sys.argv[1]]))
"""


@pytest.mark.parametrize(
    ("value", "writing"),
    [("1", "on"), ("read", "off: commits are left to PyIceberg"), ("Write", "on")],
)
def test_the_variable_reaches_worker_processes(table, tmp_path, value, writing):
    (tmp_path / "program.py").write_text(WORKER)
    command = [sys.executable, tmp_path / "program.py", table.metadata_location]
    output = subprocess.check_output(command, env={**os.environ, "FLOEBERG": value}, text=True)
    assert output.strip() == f"LazyValues {writing}"


def test_the_variable_reaches_the_pyiceberg_command(table, catalog):
    [script] = importlib.metadata.entry_points(group="console_scripts", name="pyiceberg")
    code = f"""
        import atexit, sys
        atexit.register(lambda: print("floeberg._api.records" in sys.modules))
        from {script.module} import {script.attr} as main
        main()
    """
    arguments = "--catalog", "local", "--uri", catalog.properties["uri"], "files", "db.t"
    stocks, ours = (run_python(code, *arguments, FLOEBERG=value) for value in ("", "1"))
    assert "Datafile" in stocks and ours == stocks.replace("False", "True")
