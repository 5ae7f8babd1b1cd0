"""Binds a PyIceberg expression to a schema. This module decides what a filter means."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from pyiceberg import expressions as ex
from pyiceberg.expressions import parser
from pyiceberg.schema import Schema
from pyiceberg.types import NestedField

from floeberg import _native
from floeberg._bridge.compat import LeftToPyIcebergError
from floeberg._bridge.filters import Connective, Junction, Node, Operator, RowFilter, Source, Test
from floeberg._bridge.literals import comparison
from floeberg._bridge.types import value_type


class Meaning(NamedTuple):
    """What a test is for ordinary values, for a null and for a NaN. `None` is SQL's unknown."""

    operator: Operator
    on_null: bool | None
    on_nan: bool


# A test without literals compares with an empty list.
MEANINGS: dict[type, Meaning] = {
    ex.EqualTo: Meaning("in", None, False),
    ex.NotEqualTo: Meaning("not in", None, True),
    ex.LessThan: Meaning("<", None, False),
    ex.LessThanOrEqual: Meaning("<=", None, False),
    ex.GreaterThan: Meaning(">", None, False),
    ex.GreaterThanOrEqual: Meaning(">=", None, False),
    ex.StartsWith: Meaning("starts with", None, False),
    ex.NotStartsWith: Meaning("not starts with", None, True),
    ex.In: Meaning("in", False, False),
    ex.NotIn: Meaning("not in", True, True),
    ex.IsNull: Meaning("in", True, False),
    ex.NotNull: Meaning("not in", False, True),
    ex.IsNaN: Meaning("in", None, True),
    ex.NotNaN: Meaning("not in", None, False),
}

# As in Spark, NOT IN never deletes a null.
MEANINGS_IN_DELETES = MEANINGS | {
    ex.In: Meaning("in", None, False),
    ex.NotIn: Meaning("not in", None, True),
}

_JUNCTIONS = (ex.And, ex.Or)


def parsed(row_filter: str | ex.BooleanExpression) -> ex.BooleanExpression:
    return parser.parse(row_filter) if isinstance(row_filter, str) else row_filter


def bind(
    expression: ex.BooleanExpression,
    schemas: Sequence[Schema],
    *,
    case_sensitive: bool = True,
    meanings: dict[type, Meaning] = MEANINGS,
) -> RowFilter:
    """Each name stands for the column of the first schema that has it."""
    root = _Binder(schemas, meanings, case_sensitive=case_sensitive).node(Source(expression, False))
    return RowFilter(root, expression)


class _Binder:
    def __init__(
        self, schemas: Sequence[Schema], meanings: dict[type, Meaning], *, case_sensitive: bool
    ) -> None:
        self._schemas = schemas
        self._meanings = meanings
        self._case_sensitive = case_sensitive
        self._fields: dict[str, NestedField] = {}

    def node(self, source: Source, depth: int = 0) -> Node:
        """It recurses only where AND and OR take turns."""
        source = _without_not(source)
        if (connective := _connective(source)) is None:
            return self._test(source)
        if depth >= _native.FILTER_DEPTH:
            raise _native.ManifestLimitError(
                f"the filter's depth is over the limit of {_native.FILTER_DEPTH}"
            )
        parts, pending = [], [source]
        while pending:
            expression: Any
            expression, is_negated = part = _without_not(pending.pop())
            if _connective(part) != connective:
                parts.append(self.node(part, depth + 1))
            elif type(expression) in _JUNCTIONS:
                pending += Source(expression.right, is_negated), Source(expression.left, is_negated)
        parts = _with_lists_joined(parts, "in" if connective == "or" else "not in")
        return parts[0] if len(parts) == 1 else Junction(connective, parts)

    def _test(self, source: Source) -> Node:
        test: Any = source.expression
        test_class = _class_of(test)
        meaning = self._meanings.get(test_class)
        if meaning is None or type(test.term) is not ex.Reference:
            raise LeftToPyIcebergError(f"floeberg cannot evaluate {test}")
        field = self._fields.get(test.term.name) or self._find(test.term)
        # A required field is still null where a struct around it is.
        if (
            test_class in (ex.IsNull, ex.NotNull)
            and field.required
            and field in self._schemas[0].fields
        ):
            return Junction("or" if meaning.on_null != source.is_negated else "and", [])
        if test_class in (ex.In, ex.NotIn):
            literals = test.literals
        else:
            literals = [test.literal] if hasattr(test, "literal") else []
        kind = value_type(field.field_type)
        passing = comparison(meaning.operator, literals, field.field_type, kind)
        wanted = not source.is_negated
        return Test(
            field.field_id,
            field.field_type,
            kind,
            passing if wanted else passing.negated(),
            passes_null=meaning.on_null is wanted,
            passes_nan=meaning.on_nan is wanted,
            sources=[source],
        )

    def _find(self, reference: ex.Reference) -> NestedField:
        errors = []
        for schema in self._schemas:
            try:
                field = reference.bind(schema, self._case_sensitive).field
            except ValueError as error:
                errors.append(error)
            else:
                return self._fields.setdefault(reference.name, field)
        raise errors[0]


def _class_of(test: object) -> type:
    """A subclass that leaves binding and negation alone means what its base does."""
    for kind in type(test).__mro__:
        if kind in MEANINGS or vars(kind).keys() & {"bind", "as_bound", "__invert__"}:
            return kind
    return type(test)


def _without_not(source: Source) -> Source:
    while type(source.expression) is ex.Not:
        source = Source(source.expression.child, not source.is_negated)
    return source


def _connective(source: Source) -> Connective | None:
    kind = type(source.expression)
    if kind not in (*_JUNCTIONS, ex.AlwaysTrue, ex.AlwaysFalse):
        return None
    return "and" if (kind in (ex.And, ex.AlwaysTrue)) != source.is_negated else "or"


def _with_lists_joined(parts: list[Node], operator: Operator) -> list[Node]:
    """`x = 1 or x = 2` becomes `x in (1, 2)`, which takes one look however long it is."""
    groups: dict[object, list[Any]] = {}
    for at, part in enumerate(parts):
        if isinstance(part, Test) and part.comparison.operator == operator:
            groups.setdefault((part.field_id, part.passes_null, part.passes_nan), []).append(part)
        else:
            groups[at] = [part]
    return [group[0] if len(group) == 1 else _joined(group) for group in groups.values()]


def _joined(tests: list[Test]) -> Test:
    literals = [literal for test in tests for literal in test.comparison.literals]
    return tests[0]._replace(
        comparison=tests[0].comparison._replace(literals=literals),
        sources=[source for test in tests for source in test.sources],
    )
