"""Adds rows, or files that are ready."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from pyiceberg.table.snapshots import Operation
from pyiceberg.table.update import SetPropertiesUpdate

from floeberg import _native
from floeberg._bridge import properties
from floeberg._bridge.scans import select
from floeberg._commit.change import Change, Expectations, Step, Target, View
from floeberg._storage.manifests import manifests_of

if TYPE_CHECKING:
    from floeberg._operations.write import Rows

_NAME_MAPPING = "schema.name-mapping.default"


def append(view: View, target: Target, rows: Rows) -> Step:
    from floeberg._operations.write import check_rows, write_rows

    check_rows(view.metadata, rows)
    view.head(target.branch)
    return Step((appending(view, target, write_rows(view.metadata, view.store, rows)),))


def add_files(view: View, target: Target, paths: Sequence[str], *, must_be_new: bool) -> Step:
    from floeberg._operations.describe import describe_files

    if len(unique := _native.PathSet(paths)) != len(paths):
        raise ValueError("File paths must be unique")
    metadata = view.metadata
    head = view.head(target.branch)
    if must_be_new:
        known = select(metadata, manifests_of(view.store, [head]), paths=unique).paths("data")
        if known:
            raise ValueError(
                f"Cannot add files that are already referenced by table, files: {', '.join(known)}"
            )
    change = appending(view, target, describe_files(metadata, view.store, paths))
    if must_be_new:
        change = replace(change, expectations=Expectations(new_paths=unique))
    return Step((change,))


def map_names(view: View, mapping: str | None = None) -> Step:
    """Files without field ids are read through a name mapping. One that the table has stays."""
    if view.metadata.name_mapping() is not None:
        return Step()
    mapping = mapping or view.metadata.schema().name_mapping.model_dump_json()
    update = SetPropertiesUpdate(updates={_NAME_MAPPING: mapping})
    return Step(updates=(update,), redo=functools.partial(map_names, mapping=mapping))


def appending(view: View, target: Target, *files: _native.NewFiles) -> Change:
    merges = properties.MERGES_MANIFESTS.of(view.metadata)
    return replace(view.change(Operation.APPEND, target), added=files, merges_manifests=merges)
