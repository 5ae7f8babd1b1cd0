//! The transforms of partition specs and sort orders.

use chrono::{Datelike, NaiveDate};

use super::datum::Datum;
use super::types::Primitive;

const MICROS_PER_HOUR: i64 = 3_600_000_000;
/// The calendar repeats itself every 400 years.
const DAYS_PER_CYCLE: i64 = 146_097;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Transform {
    Identity,
    Bucket(i32),
    Truncate(i32),
    Year,
    Month,
    Day,
    Hour,
    Void,
}

impl Transform {
    /// By its name in Iceberg's JSON.
    pub fn named(name: &str) -> Option<Self> {
        let number = |prefix: &str| {
            name.strip_prefix(prefix)?.strip_suffix(']')?.parse().ok().filter(|it| *it > 0)
        };
        match name {
            "identity" => Some(Self::Identity),
            "year" => Some(Self::Year),
            "month" => Some(Self::Month),
            "day" => Some(Self::Day),
            "hour" => Some(Self::Hour),
            "void" => Some(Self::Void),
            _ => number("bucket[").map(Self::Bucket).or(number("truncate[").map(Self::Truncate)),
        }
    }

    pub fn keeps_order(self) -> bool {
        !matches!(self, Self::Bucket(_))
    }

    /// The result for a value of the `source` type. It is None for `void`, and where no result
    /// exists.
    #[inline(always)]
    pub fn apply(self, value: Datum<'_>, source: Primitive) -> Option<Datum<'_>> {
        match self {
            Self::Identity => Some(value),
            Self::Void => None,
            Self::Bucket(count) => {
                Some(Datum::Long(((hash(value, source)? & i32::MAX) % count).into()))
            }
            Self::Truncate(width) => truncated(value, source, width),
            Self::Year => Some(Datum::Long(months(days(value, source)?)?.div_euclid(12))),
            Self::Month => months(days(value, source)?).map(Datum::Long),
            Self::Day => days(value, source).map(Datum::Long),
            Self::Hour => {
                let hours = i32::try_from(micros(value, source)?.div_euclid(MICROS_PER_HOUR));
                Some(Datum::Long(hours.ok()?.into()))
            }
        }
    }
}

fn micros(value: Datum, source: Primitive) -> Option<i64> {
    match (value, source) {
        (Datum::Long(time), Primitive::Timestamp { nanos: true, .. }) => {
            Some(time.div_euclid(1000))
        }
        (Datum::Long(time), Primitive::Timestamp { .. }) => Some(time),
        _ => None,
    }
}

fn days(value: Datum, source: Primitive) -> Option<i64> {
    match (value, source) {
        (Datum::Long(days), Primitive::Date) => Some(days),
        _ => Some(micros(value, source)?.div_euclid(24 * MICROS_PER_HOUR)),
    }
}

/// Since 1970. `chrono` has fewer years than a date can.
fn months(days: i64) -> Option<i64> {
    let date = NaiveDate::from_epoch_days(days.rem_euclid(DAYS_PER_CYCLE) as i32)?;
    let years = 400 * days.div_euclid(DAYS_PER_CYCLE) + i64::from(date.year() - 1970);
    Some(12 * years + i64::from(date.month0()))
}

fn hash(value: Datum, source: Primitive) -> Option<i32> {
    let of = |mut bytes: &[u8]| murmur3::murmur3_32(&mut bytes, 0).ok().map(u32::cast_signed);
    match value {
        Datum::Long(number) => of(&micros(value, source).unwrap_or(number).to_le_bytes()),
        Datum::Decimal(_) => of(&source.to_bound(value)),
        Datum::Bytes(bytes) => of(bytes),
        Datum::Boolean(_) | Datum::Double(_) => None,
    }
}

/// Java wraps the least integers around, into a partition where no filter looks for them.
fn truncated(value: Datum<'_>, source: Primitive, width: i32) -> Option<Datum<'_>> {
    Some(match value {
        Datum::Long(it) => Some(Datum::Long(it.checked_sub(it.rem_euclid(width.into()))?))
            .filter(|it| source.holds(*it))?,
        Datum::Decimal(it) => Datum::Decimal(it.checked_sub(it.rem_euclid(width.into()))?),
        Datum::Bytes(bytes) => Datum::Bytes(prefix(bytes, source, width as usize)),
        Datum::Boolean(_) | Datum::Double(_) => return None,
    })
}

/// The first characters of a string, or the first bytes of anything else.
pub fn prefix(bytes: &[u8], kind: Primitive, length: usize) -> &[u8] {
    let is_start = |at: &usize| kind != Primitive::String || bytes[*at] & 0xc0 != 0x80;
    &bytes[..(0..bytes.len()).filter(is_start).nth(length).unwrap_or(bytes.len())]
}

#[cfg(test)]
mod tests {
    use super::Datum::{Bytes, Decimal, Long};
    use super::Transform::*;
    use super::*;

    const MICROS: Primitive = Primitive::Timestamp { nanos: false, zoned: false };
    const NANOS: Primitive = Primitive::Timestamp { nanos: true, zoned: true };
    const MONEY: Primitive = Primitive::Decimal { precision: 9, scale: 2 };

    #[test]
    fn the_hashes_of_the_specs_appendix() {
        let uuid = 0xf79c3e09_677c_4bbd_a479_3f349cb785e7_u128.to_be_bytes();
        for (value, kind, expected) in [
            (Long(34), Primitive::Int, 2017239379),
            (Long(34), Primitive::Long, 2017239379),
            (Decimal(1420), MONEY, -500754589),
            (Long(17486), Primitive::Date, -653330422),
            (Long(81_068_000_000), Primitive::Time, -662762989),
            (Long(1_510_871_468_000_000), MICROS, -2047944441),
            (Long(1_510_871_468_000_001), MICROS, -1207196810),
            (Long(1_510_871_468_000_001_001), NANOS, -1207196810),
            (Bytes(b"iceberg"), Primitive::String, 1210000089),
            (Bytes(&uuid), Primitive::Uuid, 1488055340),
            (Bytes(&[0, 1, 2, 3]), Primitive::Binary, -188683207),
        ] {
            assert_eq!(hash(value, kind), Some(expected), "{value} as {kind}");
        }
    }

    #[test]
    fn results_round_down() {
        for (transform, value, kind, expected) in [
            (Truncate(10), Long(-1), Primitive::Int, Some(Long(-10))),
            (Truncate(10), Long(i32::MIN.into()), Primitive::Int, None),
            (Truncate(50), Decimal(1065), MONEY, Some(Decimal(1050))),
            (Truncate(2), Bytes("aéb".as_bytes()), Primitive::String, Some(Bytes("aé".as_bytes()))),
            (Truncate(2), Bytes("aéb".as_bytes()), Primitive::Binary, Some(Bytes(b"a\xc3"))),
            (Year, Long(-1), Primitive::Date, Some(Long(-1))),
            (Year, Long(i32::MAX.into()), Primitive::Date, Some(Long(5_879_610))),
            (Month, Long(17486), Primitive::Date, Some(Long(574))),
            (Month, Long(-1), NANOS, Some(Long(-1))),
            (Day, Long(-1), MICROS, Some(Long(-1))),
            (Hour, Long(MICROS_PER_HOUR), MICROS, Some(Long(1))),
            (Hour, Long(i64::MAX), MICROS, None),
        ] {
            assert_eq!(transform.apply(value, kind), expected, "{transform:?} of {value}");
        }
    }
}
