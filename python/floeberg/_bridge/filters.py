"""A bound filter. Rust evaluates it on metadata, and `src/python/filters.rs` takes it over.

Each NOT is pushed into the tests, and each test says whether a null or a NaN passes it. So a row
either matches or does not, and AND and OR are the plain ones.
"""

from __future__ import annotations

import itertools
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias

from pyiceberg.expressions import AlwaysFalse, AlwaysTrue, And, BooleanExpression, Not, Or
from pyiceberg.types import IcebergType

from floeberg._bridge.types import Derivation, ValueType

Operator = Literal["<", "<=", ">", ">=", "in", "not in", "starts with", "not starts with"]
Connective = Literal["and", "or"]

_PAIRS: dict[Operator, Operator] = {
    "<": ">=",
    "<=": ">",
    "in": "not in",
    "starts with": "not starts with",
}
_OPPOSITES = _PAIRS | {right: left for left, right in _PAIRS.items()}


class Comparison(NamedTuple):
    """A test of values that are neither null nor NaN. Its literals are of the column's type."""

    operator: Operator
    literals: Sequence[Any]

    def negated(self) -> Comparison:
        return Comparison(_OPPOSITES[self.operator], self.literals)


class Source(NamedTuple):
    """A test as the user wrote it."""

    expression: BooleanExpression
    is_negated: bool


class Test(NamedTuple):
    field_id: int
    field_type: IcebergType
    kind: ValueType
    comparison: Comparison
    passes_null: bool
    passes_nan: bool
    # Several where comparisons with single values were joined into one list.
    sources: Sequence[Source] = ()
    # If set, `kind` and the literals are those of the transform's results.
    derivation: Derivation | None = None


@dataclass(slots=True)
class Junction:
    """An AND or an OR. Without parts, AND is true and OR false."""

    connective: Connective
    parts: list[Node]
    # The number of each part's first test, counted from this junction's first.
    starts: list[int] = field(default_factory=list)


Node: TypeAlias = Test | Junction


class RowFilter:
    def __init__(self, root: Node, expression: BooleanExpression | None = None) -> None:
        self.root = root
        self._expression = expression
        # From left to right. Rust refers to a test by its place here.
        self.tests: list[Test] = []
        self._number(root)

    def _number(self, node: Node) -> None:
        if isinstance(node, Test):
            self.tests.append(node)
            return
        first = len(self.tests)
        node.starts = []
        for part in node.parts:
            node.starts.append(len(self.tests) - first)
            self._number(part)

    def restricted(self, numbers: list[int]) -> Node:
        """What is left where metadata has decided all tests but these, and not ruled rows out."""
        if not numbers:
            return Junction("and", [])
        return self.root if len(numbers) == len(self.tests) else _restricted(self.root, numbers)

    def residual(self, numbers: list[int]) -> BooleanExpression:
        """What `restricted` gives, as PyIceberg's expression."""
        if numbers and len(numbers) == len(self.tests) and self._expression is not None:
            return self._expression
        return _expression_of(self.restricted(numbers))


def everything() -> RowFilter:
    return RowFilter(Junction("and", []))


def _restricted(node: Node, numbers: Iterable[int]) -> Node:
    if isinstance(node, Test):
        return node
    groups = itertools.groupby(numbers, lambda number: bisect_right(node.starts, number) - 1)
    parts = [
        _restricted(node.parts[at], [number - node.starts[at] for number in group])
        for at, group in groups
    ]
    return parts[0] if len(parts) == 1 else Junction(node.connective, parts)


def _expression_of(node: Node) -> BooleanExpression:
    if isinstance(node, Test):
        parts = [Not(it.expression) if it.is_negated else it.expression for it in node.sources]
        is_or = node.comparison.operator == "in"
    else:
        parts = [_expression_of(part) for part in node.parts]
        is_or = node.connective == "or"
    # The neutral ones let a single part, or none, through the constructor.
    if is_or:
        return Or(AlwaysFalse(), AlwaysFalse(), *parts)
    return And(AlwaysTrue(), AlwaysTrue(), *parts)
