"""Removes exactly the rows that match.

Files of which every row matches go unread, in a `delete` snapshot. Of the others, merge-on-read
deletes the rows in the same snapshot, and copy-on-write in an `overwrite` snapshot after it. It
conflicts with any commit that has touched rows which may match, or one of those files.
"""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import NamedTuple

from pyiceberg import expressions as ex
from pyiceberg.exceptions import ValidationException
from pyiceberg.schema import Schema
from pyiceberg.table.snapshots import Operation

from floeberg import _native
from floeberg._bridge import properties
from floeberg._bridge.binding import MEANINGS_IN_DELETES, bind, parsed
from floeberg._bridge.compat import LeftToPyIcebergError
from floeberg._bridge.fields import POSITION
from floeberg._bridge.filters import RowFilter
from floeberg._bridge.scans import select
from floeberg._commit.change import Change, Expectations, Removal, Step, Target, View
from floeberg._commit.conflicts import check_conflicts
from floeberg._storage.manifests import manifests_of


class Matches(NamedTuple):
    """What metadata proves of a filter."""

    manifests: _native.Manifests
    # The files of which every row matches.
    whole: Removal
    # The manifests with a file whose rows must decide.
    undecided: _native.PathSet


def filter_for_deletes(
    view: View, expression: str | ex.BooleanExpression, *, case_sensitive: bool
) -> RowFilter:
    schemas = [view.metadata.schema()]
    try:
        return bind(
            parsed(expression), schemas, case_sensitive=case_sensitive, meanings=MEANINGS_IN_DELETES
        )
    except LeftToPyIcebergError as error:
        raise ValueError(f"{error}, and PyIceberg's own delete could lose other rows") from None


def find_matches(view: View, branch: str | None, row_filter: RowFilter) -> Matches:
    manifests = manifests_of(view.store, [view.head(branch)])
    found = select(view.metadata, manifests, row_filter).matches()
    whole = Removal(found["whole"], found["holders"], manifests.locations - found["holders"])
    return Matches(manifests, whole, found["undecided"])


def dropping(view: View, target: Target, matches: Matches, expected: Expectations) -> Change:
    change = view.change(Operation.DELETE, target)
    is_empty = not matches.whole.paths
    return replace(change, removed=matches.whole, expectations=expected, is_empty=is_empty)


def delete(
    view: View, target: Target, row_filter: RowFilter, isolation_property: str
) -> tuple[Change, ...]:
    matches = find_matches(view, target.branch, row_filter)
    expected = Expectations(row_filter, isolation_property)
    dropped = dropping(view, target, matches, expected)
    if not matches.undecided:
        return (dropped,)
    # Only these need PyArrow.
    from floeberg._operations.read import request_for
    from floeberg._operations.removing import Candidates, merges_on_read

    is_merging = merges_on_read(view, properties.DELETE_MODE)
    cleared = matches.manifests.locations - matches.undecided
    files = Candidates(view, matches.manifests, row_filter, "delete", cleared)
    marks = _native.Marks(files.read(request_for(view.metadata, Schema(POSITION), row_filter)))
    if is_merging and marks.paths:
        return (files.with_deletes(marks, dropped),)
    return dropped, files.rewriting(marks, dropped)


def delete_step(view: View, target: Target, row_filter: RowFilter, isolation: str) -> Step:
    """If the step only writes deletes, it starts over after others have done the same."""
    first, *rest = delete(view, target, row_filter, isolation)
    if first.expectations.format_version is None:
        return Step((first, *rest))
    tolerant = first.expectations._replace(allows_deletes=True, format_version=None)
    check = replace(first, added=(), removed=Removal(), expectations=tolerant)
    return Step(
        (first,), redo=functools.partial(_delete_again, check=check, schema=view.metadata.schema())
    )


def _delete_again(view: View, check: Change, schema: Schema) -> Step:
    # The transaction's earlier steps may have started over too.
    staged_ids = view.basis(check.target.branch).staged_ids
    check_conflicts(replace(check, basis=check.basis._replace(staged_ids=staged_ids)), view)
    if view.metadata.schema() != schema:
        raise ValidationException("The schema has changed, and so may the rows that match")
    rows, isolation = check.expectations.rows, check.expectations.isolation_property
    assert rows is not None and isolation is not None
    return delete_step(view, check.target, rows, isolation)
