"""A test's literals, as values of its column's type.

PyIceberg converts them, except numbers: it rounds those, refuses a decimal by its spelling, and
turns a test with one that is out of range into a constant, which is wrong for nulls.
"""

import math
import re
from array import array
from collections.abc import Iterable
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal, InvalidOperation
from typing import Any

from pyiceberg.expressions.literals import Literal
from pyiceberg.types import IcebergType
from pyiceberg.utils.datetime import timestamp_to_nanos, timestamptz_to_nanos

from floeberg._bridge.compat import LeftToPyIcebergError
from floeberg._bridge.filters import Comparison, Operator
from floeberg._bridge.types import ValueType

# Room for any decimal of Iceberg's, so that nothing is rounded.
EXACT = Context(prec=80)

_BITS = dict.fromkeys(
    ("long", "time", "timestamp", "timestamptz", "timestamp_ns", "timestamptz_ns"), 64
) | {"int": 32, "date": 32}
_LARGEST_FLOAT = (2 - 2**-23) * 2.0**127
_NEVER = Comparison("in", ())
_ALWAYS = Comparison("not in", ())


def comparison(
    operator: Operator, literals: Iterable[Literal[Any]], field_type: IcebergType, kind: ValueType
) -> Comparison:
    if operator.endswith("starts with") and kind.name not in ("string", "binary"):
        raise TypeError(f"a column of type {field_type} cannot start with anything")
    values = [_value(literal, field_type, kind) for literal in literals]
    if kind.name == "float":
        return _on_floats(operator, values)
    if kind.name == "decimal" or kind.name in _BITS:
        return _on_exact_numbers(operator, values, kind)
    if kind.name == "string" and re.search("[\ud800-\udfff]", "".join(values)):
        raise LeftToPyIcebergError(f"floeberg cannot evaluate {values}: it is not Unicode")
    return Comparison(operator, values)


def _value(literal: Literal[Any], field_type: IcebergType, kind: ValueType) -> Any:
    value = literal.value
    name = type(literal).__name__
    is_number = name in ("LongLiteral", "DecimalLiteral", "DoubleLiteral", "FloatLiteral")
    if name == "LongLiteral" and kind.name in _BITS:
        return value
    if kind.name.endswith("_ns") and name in ("StringLiteral", "TimestampLiteral"):
        to_nanos = timestamptz_to_nanos if "tz" in kind.name else timestamp_to_nanos
        return to_nanos(value) if name == "StringLiteral" else 1000 * value
    try:
        if (is_number or name == "StringLiteral") and kind.name in ("float", "double"):
            return _ordinary(float(value))
        if (is_number or name == "StringLiteral") and kind.name in ("int", "long", "decimal"):
            # By its text, so that the float 0.1 is a tenth.
            return _ordinary(Decimal(str(value)))
    except (ValueError, InvalidOperation):
        raise ValueError(f"Could not convert {value} into a {field_type}") from None
    return literal.to(field_type).value


def _ordinary(number: Any) -> Any:
    if number != number:
        raise ValueError
    return number


def _on_floats(operator: Operator, values: list[float]) -> Comparison:
    pairs = zip(array("f", values), values, strict=True)
    narrowed = [short for short, value in pairs if math.isinf(short) == math.isinf(value)]
    if narrowed or operator in ("in", "not in"):
        return Comparison(operator, narrowed)
    # The literal lies between the largest float and infinity.
    if values[0] > 0:
        return Comparison("<=" if "<" in operator else ">", [_LARGEST_FLOAT])
    return Comparison("<" if "<" in operator else ">=", [-_LARGEST_FLOAT])


def value_range(kind: ValueType) -> tuple[Any, Any]:
    if kind.name == "decimal":
        greatest = Decimal(f"{10**kind.precision - 1}E-{kind.scale}")
        return greatest.copy_negate(), greatest
    return -(1 << _BITS[kind.name] - 1), (1 << _BITS[kind.name] - 1) - 1


def _on_exact_numbers(operator: Operator, values: list[Any], kind: ValueType) -> Comparison:
    least, greatest = value_range(kind)

    def rounded(value: Any, rounding: str) -> Any:
        if kind.name != "decimal" and isinstance(value, int):
            return value
        value = value.quantize(Decimal(f"1E-{kind.scale}"), rounding, EXACT)
        return value if kind.name == "decimal" else int(value)

    if operator in ("in", "not in"):
        pairs = ((rounded(it, ROUND_FLOOR), it) for it in values if least <= it <= greatest)
        return Comparison(operator, [typed for typed, value in pairs if typed == value])
    [value] = values
    if not least <= value <= greatest:
        return _ALWAYS if (value > greatest) == ("<" in operator) else _NEVER
    rounding = ROUND_FLOOR if operator in ("<=", ">") else ROUND_CEILING
    return Comparison(operator, [rounded(value, rounding)])
