//! Iceberg's primitive types, and the values that each holds.

use std::fmt;

use super::datum::{Datum, twos_complement};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Primitive {
    /// Always null.
    Unknown,
    /// A type whose values are not interpreted: a nested one, or one that is not implemented.
    Opaque,
    Boolean,
    Int,
    Long,
    Float,
    Double,
    Date,
    Time,
    Timestamp {
        nanos: bool,
        zoned: bool,
    },
    String,
    Uuid,
    Fixed(usize),
    Binary,
    Decimal {
        precision: u8,
        scale: u8,
    },
}

const NAMES: [(&str, Primitive); 16] = [
    ("opaque", Primitive::Opaque),
    ("unknown", Primitive::Unknown),
    ("boolean", Primitive::Boolean),
    ("int", Primitive::Int),
    ("long", Primitive::Long),
    ("float", Primitive::Float),
    ("double", Primitive::Double),
    ("date", Primitive::Date),
    ("time", Primitive::Time),
    ("timestamp", Primitive::Timestamp { nanos: false, zoned: false }),
    ("timestamptz", Primitive::Timestamp { nanos: false, zoned: true }),
    ("timestamp_ns", Primitive::Timestamp { nanos: true, zoned: false }),
    ("timestamptz_ns", Primitive::Timestamp { nanos: true, zoned: true }),
    ("string", Primitive::String),
    ("uuid", Primitive::Uuid),
    ("binary", Primitive::Binary),
];

impl Primitive {
    /// A type that has no parameters, by its name in Iceberg's JSON.
    pub fn named(name: &str) -> Option<Self> {
        NAMES.iter().find(|(known, _)| *known == name).map(|(_, kind)| *kind)
    }

    /// The type of the literals on such a column. A transform can take one past the column's range.
    pub fn of_literals(self) -> Self {
        match self {
            Self::Int | Self::Date => Self::Long,
            Self::Decimal { scale, .. } => Self::Decimal { precision: 38, scale },
            other => other,
        }
    }

    pub fn decimal(precision: i64, scale: i64) -> Option<Self> {
        let valid = (1..=38).contains(&precision) && (0..=precision).contains(&scale);
        valid.then_some(Self::Decimal { precision: precision as u8, scale: scale as u8 })
    }

    pub fn is_floating(self) -> bool {
        matches!(self, Self::Float | Self::Double)
    }

    pub fn is_bytes(self) -> bool {
        matches!(self, Self::String | Self::Binary | Self::Fixed(_))
    }

    pub fn scale(self) -> u8 {
        if let Self::Decimal { scale, .. } = self { scale } else { 0 }
    }

    /// The bytes that a null takes in a column of this type, at most: a value, an offset and a flag.
    pub fn null_size(self) -> usize {
        let value = if let Self::Fixed(size) = self { size } else { size_of::<i128>() };
        value + size_of::<i32>() + size_of::<bool>()
    }

    /// Decodes a bound, or gives `None` if it is no value of this type.
    ///
    /// The width tells the type that the column had when the bound was written.
    #[inline]
    pub fn bound(self, bytes: &[u8]) -> Option<Datum<'_>> {
        let int = || bytes.try_into().ok().map(i32::from_le_bytes).map(i64::from);
        let long = || bytes.try_into().ok().map(i64::from_le_bytes);
        let float = || bytes.try_into().ok().map(f32::from_le_bytes).map(f64::from);
        let double = || bytes.try_into().ok().map(f64::from_le_bytes);
        let datum = match self {
            Self::Unknown | Self::Opaque => return None,
            Self::Boolean => Datum::Boolean(<[u8; 1]>::try_from(bytes).ok()? != [0]),
            Self::Int | Self::Long | Self::Date => Datum::Long(long().or_else(int)?),
            Self::Time => Datum::Long(long()?),
            Self::Timestamp { .. } => match int() {
                Some(days) => return self.promote(Datum::Long(days), Self::Date),
                None => Datum::Long(long()?),
            },
            Self::Float => Datum::Double(float()?),
            Self::Double => Datum::Double(double().or_else(float)?),
            Self::Decimal { .. } => Datum::Decimal(twos_complement(bytes)?),
            Self::String => Datum::Bytes(str::from_utf8(bytes).ok()?.as_bytes()),
            Self::Uuid | Self::Fixed(_) | Self::Binary => Datum::Bytes(bytes),
        };
        self.holds(datum).then_some(datum)
    }

    /// Encodes a value of this type as a bound, in the fewest bytes.
    pub fn to_bound(self, datum: Datum) -> Vec<u8> {
        match (self, datum) {
            (Self::Int | Self::Date, Datum::Long(value)) => (value as i32).to_le_bytes().into(),
            (Self::Float, Datum::Double(value)) => (value as f32).to_le_bytes().into(),
            (_, Datum::Boolean(value)) => vec![value.into()],
            (_, Datum::Long(value)) => value.to_le_bytes().into(),
            (_, Datum::Double(value)) => value.to_le_bytes().into(),
            (_, Datum::Decimal(value)) => {
                let repeats_of_sign = (value ^ value >> 127).leading_zeros() as usize - 1;
                value.to_be_bytes()[repeats_of_sign / 8..].into()
            }
            (_, Datum::Bytes(bytes)) => bytes.into(),
        }
    }

    /// Whether a column of this type has room for the value.
    #[inline]
    pub fn holds(self, datum: Datum) -> bool {
        match (self, datum) {
            (Self::Int | Self::Date, Datum::Long(value)) => i32::try_from(value).is_ok(),
            (Self::Float, Datum::Double(value)) => (value as f32).is_finite() == value.is_finite(),
            (Self::Decimal { precision, .. }, Datum::Decimal(value)) => {
                value.unsigned_abs() < 10_u128.pow(precision.into())
            }
            (Self::Uuid, Datum::Bytes(bytes)) => bytes.len() == 16,
            (Self::Fixed(size), Datum::Bytes(bytes)) => bytes.len() == size,
            (Self::Boolean, Datum::Boolean(_))
            | (Self::Long | Self::Time | Self::Timestamp { .. }, Datum::Long(_))
            | (Self::Double, Datum::Double(_))
            | (Self::String | Self::Binary, Datum::Bytes(_)) => true,
            _ => false,
        }
    }

    /// A value that was stored as `stored`, as a value of this type, if it is one.
    #[inline]
    pub fn promote(self, datum: Datum<'_>, stored: Self) -> Option<Datum<'_>> {
        let promoted = match (stored, self, datum) {
            _ if stored == self => return Some(datum),
            (Self::Date, Self::Timestamp { nanos, .. }, Datum::Long(days)) => {
                Datum::Long(days.checked_mul(86_400_000_000 * if nanos { 1000 } else { 1 })?)
            }
            (
                Self::Timestamp { nanos: old, .. },
                Self::Timestamp { nanos, .. },
                Datum::Long(time),
            ) if old != nanos => Datum::Long(time.checked_mul(1000).filter(|_| nanos)?),
            (Self::Decimal { scale: old, .. }, Self::Decimal { scale, .. }, _) if old != scale => {
                return None;
            }
            // A writer may leave the logical type out.
            (
                Self::Fixed(_) | Self::Binary,
                Self::Decimal { .. } | Self::String,
                Datum::Bytes(bytes),
            ) => {
                return self.bound(bytes);
            }
            _ => datum,
        };
        self.holds(promoted).then_some(promoted)
    }
}

impl fmt::Display for Primitive {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fixed(size) => write!(out, "fixed[{size}]"),
            Self::Decimal { precision, scale } => write!(out, "decimal({precision}, {scale})"),
            _ => out.write_str(
                NAMES.iter().find(|(_, kind)| kind == self).map_or("", |(name, _)| name),
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Primitive::*;
    use super::*;

    const MICROS: Primitive = Timestamp { nanos: false, zoned: false };
    const NANOS: Primitive = Timestamp { nanos: true, zoned: false };
    const MONEY: Primitive = Decimal { precision: 3, scale: 2 };

    #[test]
    fn bounds_by_their_width() {
        let cases: [(_, &[u8], _); 12] = [
            (Long, &[0xff; 4], Some(Datum::Long(-1))),
            (Long, &[1, 0, 0], None),
            (Int, &7_i64.to_le_bytes(), Some(Datum::Long(7))),
            (Int, &i64::MAX.to_le_bytes(), None),
            (Double, &1.5_f32.to_le_bytes(), Some(Datum::Double(1.5))),
            (Float, &1.5_f64.to_le_bytes(), None),
            (MICROS, &[2, 0, 0, 0], Some(Datum::Long(172_800_000_000))),
            (MONEY, &[0xff; 20], Some(Datum::Decimal(-1))),
            (MONEY, &[0x7f, 0], None),
            (String, b"", Some(Datum::Bytes(b""))),
            (String, b"a\xe2", None),
            (Opaque, b"a", None),
        ];
        for (kind, bytes, expected) in cases {
            assert_eq!(kind.bound(bytes), expected, "{kind} {bytes:?}");
        }
    }

    #[test]
    fn promotions() {
        for (stored, kind, value, expected) in [
            (Int, Long, Datum::Long(5), Some(Datum::Long(5))),
            (Long, Int, Datum::Long(1 << 40), None),
            (Date, NANOS, Datum::Long(1), Some(Datum::Long(86_400_000_000_000))),
            (MICROS, NANOS, Datum::Long(i64::MAX), None),
            (Fixed(1), MONEY, Datum::Bytes(&[0xfe]), Some(Datum::Decimal(-2))),
            (Decimal { precision: 3, scale: 1 }, MONEY, Datum::Decimal(1), None),
            (Long, String, Datum::Long(1), None),
        ] {
            assert_eq!(kind.promote(value, stored), expected, "{stored} to {kind}");
        }
    }
}
