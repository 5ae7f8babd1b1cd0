"""Imports point down, and PyIceberg's private names stay in one place."""

import ast
import graphlib
import re
from pathlib import Path

import floeberg
from floeberg._bridge.hooks import HOOKS

PACKAGE = Path(floeberg.__file__).parent
LAYERS = [
    "_cli",
    "_hooks",
    "_api",
    "_operations",
    "_commit",
    "_storage",
    "_bridge",
    "_results",
]
MODULES = {
    ".".join(["floeberg", *path.relative_to(PACKAGE).with_suffix("").parts]): ast.parse(
        path.read_text()
    )
    for path in PACKAGE.rglob("*.py")
    if path.parent != PACKAGE or path.stem == "_results"
}
NAMED_TUPLES = {"_replace", "_asdict", "_fields", "_make"}


def imports_of(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (node.module, *(f"{node.module}.{alias.name}" for alias in node.names))


def layer_of(module):
    return LAYERS.index(module.split(".")[1])


def test_imports_point_down_without_a_circle():
    graph = {name: MODULES.keys() & set(imports_of(tree)) for name, tree in MODULES.items()}
    upward = [(name, it) for name in graph for it in graph[name] if layer_of(it) < layer_of(name)]
    assert not upward
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(MODULES)


def private_names(tree):
    """Those that a module takes from other objects, by a dot, an import or `getattr`."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and getattr(node.value, "id", "") != "self":
            yield node.attr
        elif isinstance(node, ast.ImportFrom) and node.module.startswith("pyiceberg"):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.Call) and getattr(node.func, "id", "").endswith("attr"):
            yield getattr(node.args[1], "value", "")


def test_private_names_of_pyiceberg():
    found = {
        name: {it for it in private_names(tree) if re.match("_[A-Za-z]", str(it))} - NAMED_TUPLES
        for name, tree in MODULES.items()
    }
    assert all(name.startswith("floeberg._bridge.") for name, it in found.items() if it)
    assert len(set().union(*found.values())) <= 33


def test_maintenance_leaves_nothing_patched(catalog):
    from datetime import timedelta

    import pyarrow as pa

    from floeberg._bridge import patching

    table = catalog.create_table("db.t", pa.schema({"x": pa.int64()}))
    for x in range(3):
        table.append(pa.table({"x": [x]}))
    before = [patching._find(hook) for hook in HOOKS]
    floeberg.health(table)
    assert floeberg.rewrite_manifests(table).snapshot_id
    assert floeberg.expire_snapshots(table, older_than=timedelta(0)).snapshots_expired == 3
    assert [patching._find(hook) for hook in HOOKS] == before
