"""What a filter's tests imply for partition values. PyIceberg's transforms convert the literals."""

from collections.abc import Callable
from decimal import Decimal
from typing import Any, NamedTuple

from pyiceberg import transforms
from pyiceberg.partitioning import PartitionSpec

from floeberg._bridge.filters import Comparison, Node, RowFilter, Test
from floeberg._bridge.literals import EXACT, value_range
from floeberg._bridge.types import Derivation, ValueType, value_type

_IDENTITY, _BUCKET = transforms.IdentityTransform, transforms.BucketTransform
_TRUNCATE, _DAY = transforms.TruncateTransform, transforms.DayTransform
_NUMBERS = ("int", "long", "decimal")
_TIMES = (transforms.YearTransform, transforms.MonthTransform, _DAY, transforms.HourTransform)


class PartitionTest(NamedTuple):
    position: int
    kind: ValueType
    # What holds for the partition of an ordinary value, if the transform tells anything.
    if_passing: Comparison | None
    if_failing: Comparison | None


class ProjectedFilter(NamedTuple):
    root: Node
    # By the numbers of the tests.
    partition_tests: dict[int, list[PartitionTest]]


def project(row_filter: RowFilter, spec: PartitionSpec) -> ProjectedFilter:
    found: dict[int, list[PartitionTest]] = {}
    for position, field in enumerate(spec.fields):
        tests = [
            pair for pair in enumerate(row_filter.tests) if pair[1].field_id == field.source_id
        ]
        for number, test in tests:
            if test.derivation and test.derivation.transform == str(field.transform):
                found.setdefault(number, []).append(
                    _of_same_transform(position, test, test.derivation)
                )
        tests = [pair for pair in tests if pair[1].derivation is None]
        is_known = type(field.transform) in (_IDENTITY, _BUCKET, _TRUNCATE, *_TIMES)
        if tests and is_known and field.transform.can_transform(tests[0][1].field_type):
            projector = _Projector(field.transform, tests[0][1])
            for number, test in tests:
                implied = map(projector.implied, (test.comparison, test.comparison.negated()))
                found.setdefault(number, []).append(
                    PartitionTest(position, projector.kind, *implied)
                )
    return ProjectedFilter(row_filter.root, found)


def _of_same_transform(position: int, test: Test, derivation: Derivation) -> PartitionTest:
    # A float's partition value tells only of nulls and NaN: the test compares its bits.
    if derivation.transform == "identity":
        return PartitionTest(position, derivation.source, None, None)
    return PartitionTest(position, test.kind, test.comparison, test.comparison.negated())


class _Projector:
    def __init__(self, transform: transforms.Transform[Any, Any], test: Test) -> None:
        self._transform = transform
        self._source = test.kind
        self._apply: Callable[[Any], Any] = transform.transform(test.field_type)
        self.kind = value_type(transform.result_type(test.field_type))
        # Java before 0.11 wrote time partitions before 1970 one too high.
        keeps_dates = type(transform) is _DAY and test.kind.name == "date"
        self._may_be_high = type(transform) in _TIMES and not keeps_dates

    def implied(self, comparison: Comparison) -> Comparison | None:
        if type(self._transform) is _IDENTITY:
            return comparison
        try:
            implied = self._through_transform(comparison)
        except (OverflowError, ValueError):  # Python's dates end at the year 9999.
            return None
        if implied and type(self._transform) is _TRUNCATE and self.kind.name in _NUMBERS:
            least, greatest = value_range(self.kind)
            return implied if all(least <= it <= greatest for it in implied.literals) else None
        return implied

    def _through_transform(self, comparison: Comparison) -> Comparison | None:
        operator, literals = comparison
        if operator == "in":
            values = {self._apply(literal) for literal in literals}
            high = [value + 1 for value in values if value < 0] if self._may_be_high else []
            return Comparison("in", [*values, *high])
        if type(self._transform) is _BUCKET or operator == "not in":
            return None
        [literal] = literals
        if operator == "starts with":
            return Comparison(operator, [self._apply(literal)])
        if operator == "not starts with":
            return comparison if self._apply(literal) == literal else None
        if operator in ("<", ">"):
            literal = self._neighbour(literal, -1 if operator == "<" else 1)
        value = self._apply(literal)
        if ">" in operator:
            return Comparison(">=", [value])
        return Comparison("<=", [value + 1 if self._may_be_high and value < 0 else value])

    def _neighbour(self, value: Any, step: int) -> Any:
        """Text and bytes have none, and the value itself implies a little less."""
        if isinstance(value, Decimal):
            return EXACT.add(value, Decimal(f"{step}E-{self._source.scale}"))
        return value + step if isinstance(value, int) else value
