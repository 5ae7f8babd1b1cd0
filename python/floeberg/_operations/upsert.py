"""Updates the rows whose keys exist, and inserts the others.

It conflicts with a commit that has changed the rows of one of its keys, or added one. Where
metadata cannot rule that out, it reads those rows again, and starts over if they are the same.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

import pyarrow as pa
from pyiceberg.exceptions import ValidationException
from pyiceberg.schema import Schema
from pyiceberg.table import UpsertResult
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.snapshots import Operation
from pyiceberg.types import NestedField

from floeberg import _native
from floeberg._bridge import properties
from floeberg._bridge.fields import POSITION, fields_to_write, lineage_columns
from floeberg._bridge.filters import RowFilter
from floeberg._bridge.writer_settings import writer_settings
from floeberg._commit.change import Change, Expectations, Step, Target, View
from floeberg._operations.append import appending
from floeberg._operations.keys import key_filter
from floeberg._operations.read import request_for
from floeberg._operations.removing import Candidates, merges_on_read
from floeberg._operations.write import check_rows, writing
from floeberg._storage.manifests import manifests_of

# A table may have a column of its usual name.
_POSITION = POSITION.model_copy(update={"name": "_floeberg_position"})


class Upsert(NamedTuple):
    target: Target
    rows: pa.Table
    key: list[NestedField]
    updates: bool
    inserts: bool


def key_of(
    schema: Schema, rows: pa.Table, names: Sequence[str] | None, *, case_sensitive: bool
) -> list[NestedField]:
    if not isinstance(rows, pa.Table):
        raise ValueError(f"an upsert takes a pyarrow.Table, not {type(rows).__name__}")
    wanted = schema.identifier_field_ids if names is None else names
    fields = (schema.find_field(name, case_sensitive) for name in wanted)
    if not (key := list({it.field_id: it for it in fields}.values())):
        raise ValueError(
            "Join columns could not be found, please set identifier-field-ids "
            "or pass in explicitly."
        )
    for field in key:
        if not field.field_type.is_primitive:
            raise ValueError(f"the key column {field.name} is not of a primitive type")
        if field in schema.fields and field.name not in rows.schema.names:
            raise KeyError(f'Field "{field.name}" does not exist in schema of the rows')
    return key


def upsert(view: View, request: Upsert, result: UpsertResult, seen: int | None = None) -> Step:
    """`seen` is the digest of the rows that had the keys when it was first run."""
    target, given, key, updates, inserts = request
    if not (updates or inserts):
        raise ValueError("no upsert options selected...exiting")
    metadata = view.metadata
    is_merging = merges_on_read(view, properties.MERGE_MODE)
    source, with_keys = _source_of(metadata, given, key)
    files = Candidates(
        view, manifests_of(view.store, [view.head(target.branch)]), with_keys, "change"
    )
    row_id = lineage_columns(metadata)[:1]
    columns = Schema(*metadata.schema().fields, *row_id, _POSITION)
    marks = source.meet(files.read(request_for(metadata, columns, with_keys, keys_of=source)))
    if seen not in (None, source.digest):
        raise ValidationException("Rows with the upsert's keys were concurrently changed")

    def appended(fate: Literal["updated", "inserted"], more: list[NestedField]) -> Change:
        with writing(metadata, view.store, writer_settings(metadata, more)) as writer:
            source.write(fate, writer)
            return appending(view, target, writer.finish())

    expected = Expectations(with_keys, properties.MERGE_ISOLATION.name)
    first = replace(view.change(Operation.DELETE, target), expectations=expected, is_empty=True)
    changes = [first]
    if updates and source.count("inserted") < len(given):
        _check_can_update(source)
        result.rows_updated = source.count("updated")
    if result.rows_updated:
        changes = [*_removing(files, marks, first, is_merging), appended("updated", row_id)]
    if inserts and (count := source.count("inserted")):
        result.rows_inserted = count
        changes.append(appended("inserted", []))
    if target.branch is None and result.rows_updated:
        changes = [_as_one(changes)]
    redo = functools.partial(_redo, request=request, schema=metadata.schema(), seen=source.digest)
    return Step(tuple(changes), redo=redo)


def _source_of(
    metadata: TableMetadata, rows: pa.Table, key: list[NestedField]
) -> tuple[_native.Upsert, RowFilter]:
    check_rows(metadata, rows)
    fields = fields_to_write(metadata)
    source = _native.Upsert(fields, [it.field_id for it in key], rows.to_batches())
    keys = source.keys()
    with_keys = key_filter(keys and pa.RecordBatchReader.from_stream(keys).read_all(), key)
    if source.distinct_keys < len(rows):
        raise ValueError(
            "Duplicate rows found in source dataset based on the key columns. No upsert executed"
        )
    return source, with_keys


def _check_can_update(source: _native.Upsert) -> None:
    if source.has_met_a_key_twice:
        raise ValueError("Target table has duplicate rows, aborting upsert")
    if source.lacking:
        raise ValueError(
            f"Target schema's field names are not matching: the rows lack {source.lacking}"
        )


def _removing(
    files: Candidates, marks: _native.Marks, first: Change, is_merging: bool
) -> tuple[Change, ...]:
    lacked_ids = files.expectations(marks).rows_without_ids
    first = replace(first, expectations=first.expectations._replace(rows_without_ids=lacked_ids))
    if is_merging:
        return (files.with_deletes(marks, first),)
    # As on stock, a file that its statistics prove to have only the key goes in a `delete`.
    whole = marks.paths_of_single_rows
    dropped = replace(first, removed=files.removal(marks, whole), is_empty=not whole)
    return dropped, files.rewriting(marks, dropped)


def _as_one(changes: list[Change]) -> Change:
    """Staged snapshots all follow main's head, so a later one would have the old rows again."""
    first = changes[0]
    removal = [it for it in changes if it.operation != Operation.APPEND][-1]
    return replace(
        first,
        operation=Operation.OVERWRITE,
        added=tuple(files for it in changes for files in it.added),
        removed=first.removed if removal.is_empty else removal.removed,
        is_empty=False,
    )


def _redo(view: View, request: Upsert, schema: Schema, seen: int) -> Step:
    if view.metadata.schema() != schema:
        raise ValidationException(
            "The schema has changed, and so may the rows of the upsert's keys"
        )
    return upsert(view, request, UpsertResult(), seen)
