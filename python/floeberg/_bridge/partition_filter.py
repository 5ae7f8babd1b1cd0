"""A filter for the rows that the current spec puts in some partitions."""

from __future__ import annotations

import math
import struct
from collections.abc import Sequence
from typing import Any

from pyiceberg.partitioning import PartitionField
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.transforms import IdentityTransform, VoidTransform

from floeberg._bridge.filters import Comparison, Junction, Node, RowFilter, Test
from floeberg._bridge.types import Derivation, ValueType, value_type


def partition_filter(metadata: TableMetadata, partitions: Sequence[Sequence[Any]]) -> RowFilter:
    fields = list(enumerate(metadata.spec().fields))
    fields = [(at, it) for at, it in fields if not isinstance(it.transform, VoidTransform)]
    if len(fields) == 1:
        [(at, field)] = fields
        return RowFilter(_any_of(metadata, field, [it[at] for it in partitions]))

    def equal_to(values: Sequence[Any]) -> Node:
        return Junction("and", [_any_of(metadata, field, [values[at]]) for at, field in fields])

    return RowFilter(Junction("or", list(map(equal_to, partitions))))


def _any_of(metadata: TableMetadata, field: PartitionField, values: list[Any]) -> Test:
    source = metadata.schema().find_type(field.source_id)
    kind = value_type(field.transform.result_type(source))
    literals = [it for it in values if it is not None and it == it]
    derivation: Derivation | None = Derivation(str(field.transform), value_type(source))
    if kind.name in ("float", "double") and 0 in literals:
        kind = ValueType("long")
        literals = list(map(_in_order, literals))
    elif isinstance(field.transform, IdentityTransform):
        derivation = None
    return Test(
        field.source_id,
        source,
        kind,
        Comparison("in", literals),
        passes_null=any(it is None for it in values),
        passes_nan=any(it != it for it in values),
        derivation=derivation,
    )


def _in_order(value: float) -> int:
    """`Derivation::apply` in Rust has the other side. A comparison takes -0.0 for 0.0."""
    magnitude = int.from_bytes(struct.pack(">d", abs(value)), "big")
    return ~magnitude if math.copysign(1, value) < 0 else magnitude
