"""Removes exactly the rows that match.

Files of which every row matches go unread, in a `delete` snapshot. The others that have a match
are written again without it, in an `overwrite` snapshot. It conflicts with any commit that has
touched rows which may match, or one of those files.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from pyiceberg import expressions as ex
from pyiceberg.table.snapshots import Operation

from floeberg import _native
from floeberg._bridge.binding import MEANINGS_IN_DELETES, bind, parsed
from floeberg._bridge.compat import LeftToPyIcebergError
from floeberg._bridge.filters import RowFilter
from floeberg._bridge.scans import select
from floeberg._commit.change import Change, Expectations, Removal, Target, View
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
    from floeberg._operations.copy_on_write import rewrite

    cleared = matches.manifests.locations - matches.undecided
    rewritten = rewrite(view, row_filter, matches.manifests, cleared)
    removed = Removal(rewritten.paths, cleared=cleared)
    if target.branch is None:
        # Both snapshots follow main's head, so this one has not lost the first one's files.
        removed = Removal(_native.PathSet(rewritten.paths.sorted() + matches.whole.paths.sorted()))
    return dropped, replace(
        view.change(Operation.OVERWRITE, target),
        added=(rewritten.added,),
        removed=removed,
        # The first change has checked the filter.
        expectations=Expectations(rows_without_ids=rewritten.lacked_row_ids),
        is_empty=not rewritten.paths,
    )
