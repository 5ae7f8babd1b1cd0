"""Random rows of every primitive type, as the plain values that manifests hold."""

import math
import struct
from decimal import Context, Decimal
from uuid import UUID

import pyarrow as pa
from pyiceberg import types as t
from pyiceberg.io.pyarrow import schema_to_pyarrow

_FLOATS = [math.nan, -0.0, 0.0, math.inf, -math.inf, 1.5, -2.25]
_TEXTS = ["", "a", "é" * 20, "z" * 5000, "\U0010ffff" * 17, "a\U0010ffff" * 9, "\ud7ff" * 17]
_DAY = 86_400_000_000


def _decimal(precision, scale):
    def value(rng):
        unscaled = rng.choice([0, rng.randrange(-200, 200), rng.randrange(10 ** (precision - 1))])
        return Decimal(unscaled * rng.choice([1, -1])).scaleb(-scale, Context(prec=50))

    return t.DecimalType(precision, scale), value


def _float(rng):
    return rng.choice([*_FLOATS, struct.unpack("f", struct.pack("f", rng.uniform(-9, 9)))[0]])


def _micros(rng):
    return rng.choice([-1, 0, rng.randrange(-400 * _DAY, 400 * _DAY), 2_932_896 * _DAY])


VALUES = dict(
    [
        (t.BooleanType(), lambda rng: rng.random() < 0.5),
        (t.IntegerType(), lambda rng: rng.choice([2**31 - 1, 99 - 2**31, rng.randrange(-30, 30)])),
        (t.LongType(), lambda rng: rng.choice([2**63 - 1, 99 - 2**63, rng.randrange(-30, 30)])),
        (t.FloatType(), _float),
        (t.DoubleType(), _float),
        _decimal(9, 2),
        _decimal(18, 0),
        _decimal(38, 10),
        (t.DateType(), lambda rng: rng.choice([-1, 0, rng.randrange(-800, 800), 2_932_896])),
        (t.TimeType(), lambda rng: rng.randrange(_DAY)),
        (t.TimestampType(), _micros),
        (t.TimestamptzType(), _micros),
        (t.StringType(), lambda rng: rng.choice([*_TEXTS, f"{rng.random():.20f}"])),
        (t.UUIDType(), lambda rng: UUID(int=rng.choice([0, 2**128 - 1, rng.getrandbits(128)]))),
        (t.FixedType(3), lambda rng: rng.randbytes(3)),
        (t.BinaryType(), lambda rng: rng.choice([b"", b"\xff" * 99, rng.randbytes(20)])),
    ]
)


def column_of(kind, values):
    own = schema_to_pyarrow(kind)
    if isinstance(kind, t.UUIDType):
        storage = pa.array([it and it.bytes for it in values], own.storage_type)
        return pa.ExtensionArray.from_storage(own, storage)
    return pa.array(values, own)


def values_in(column):
    if pa.types.is_temporal(column.type):
        return column.cast(pa.int32() if column.type.bit_width == 32 else pa.int64()).to_pylist()
    return column.to_pylist()


def rank(value):
    """Sorts as Iceberg does: -0.0 below 0.0, and NaN above all."""
    if isinstance(value, float):
        return (1,) if value != value else (0, value, math.copysign(1, value))
    return value
