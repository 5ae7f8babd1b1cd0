//! Single values of Iceberg's primitive types.

use std::cmp::Ordering;
use std::fmt;

/// A value, widened so that the types of one promotion chain compare with each other.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Datum<'a> {
    Boolean(bool),
    Long(i64),
    Double(f64),
    /// Unscaled.
    Decimal(i128),
    Bytes(&'a [u8]),
}

impl Datum<'_> {
    /// Appends bytes that tell a value from all others of its type. All NaNs are one value.
    #[inline]
    pub fn append_key(value: Option<Self>, key: &mut Vec<u8>) {
        key.push(value.is_some().into());
        match value {
            None => {}
            Some(Self::Boolean(value)) => key.push(value.into()),
            Some(Self::Long(value)) => key.extend(value.to_le_bytes()),
            Some(Self::Double(value)) => {
                key.extend(if value.is_nan() { f64::NAN } else { value }.to_le_bytes())
            }
            Some(Self::Decimal(value)) => key.extend(value.to_le_bytes()),
            Some(Self::Bytes(bytes)) => {
                key.extend(bytes.len().to_le_bytes());
                key.extend(bytes);
            }
        }
    }

    /// Appends bytes that sort as the values of one type do, with null first.
    pub fn append_sort_key(value: Option<Self>, key: &mut Vec<u8>) {
        key.push(value.is_some().into());
        match value {
            None => {}
            Some(Self::Boolean(value)) => key.push(value.into()),
            Some(Self::Long(value)) => key.extend((value ^ i64::MIN).to_be_bytes()),
            Some(Self::Decimal(value)) => key.extend((value ^ i128::MIN).to_be_bytes()),
            Some(Self::Double(value)) => {
                let bits = if value.is_nan() { f64::NAN } else { value }.to_bits() as i64;
                key.extend((bits ^ (bits >> 63 | i64::MIN)).to_be_bytes());
            }
            Some(Self::Bytes(bytes)) => {
                for byte in bytes {
                    key.push(*byte);
                    if *byte == 0 {
                        key.push(1);
                    }
                }
                key.extend([0, 0]);
            }
        }
    }

    /// As summaries order the values of one type: -0.0 is below 0.0, and NaN above all.
    #[inline]
    pub fn total_cmp(self, other: Self) -> Ordering {
        match (self, other) {
            (Self::Double(left), Self::Double(right)) if self.is_nan() || other.is_nan() => {
                left.is_nan().cmp(&right.is_nan())
            }
            (Self::Double(left), Self::Double(right)) => left.total_cmp(&right),
            _ => self.partial_cmp(&other).unwrap_or(Ordering::Equal),
        }
    }

    /// A number that never falls as ordinary values of one type rise. Long bytes may share one.
    pub fn rank(self) -> u128 {
        let signed = match self {
            Self::Boolean(value) => value.into(),
            Self::Long(value) => value.into(),
            Self::Decimal(value) => value,
            // By its sign and its magnitude, so that the two zeros are one.
            Self::Double(value) => i128::from(value.abs().to_bits()) * value.signum() as i128,
            Self::Bytes(bytes) => {
                return u128::from_be_bytes(std::array::from_fn(|at| *bytes.get(at).unwrap_or(&0)));
            }
        };
        (signed ^ i128::MIN) as u128
    }

    pub fn is_nan(self) -> bool {
        matches!(self, Self::Double(value) if value.is_nan())
    }
}

impl fmt::Display for Datum<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Boolean(value) => value.fmt(out),
            Self::Long(value) => value.fmt(out),
            Self::Double(value) => value.fmt(out),
            Self::Decimal(value) => value.fmt(out),
            Self::Bytes(bytes) => bytes.escape_ascii().fmt(out),
        }
    }
}

/// A big-endian two's complement number of any length, if it fits.
pub fn twos_complement(bytes: &[u8]) -> Option<i128> {
    let (first, rest) = bytes.split_first()?;
    rest.iter().try_fold(i128::from(*first as i8), |value, byte| {
        Some(value.checked_mul(256)? | i128::from(*byte))
    })
}

#[cfg(test)]
mod tests {
    use super::Datum::*;
    use super::*;

    #[test]
    fn sort_keys_and_the_total_order_agree() {
        let ascending: [&[Datum]; 4] = [
            &[Long(i64::MIN), Long(-1), Long(0), Long(256)],
            &[Decimal(-300), Decimal(-1), Decimal(1 << 100)],
            &[f64::NEG_INFINITY, -1.5, -0.0, 0.0, 2.0, f64::INFINITY, -f64::NAN].map(Double),
            &[Bytes(b""), Bytes(b"\0"), Bytes(b"\0\0"), Bytes(b"\0\x01"), Bytes(b"a")],
        ];
        let key = |value| {
            let mut key = Vec::new();
            Datum::append_sort_key(value, &mut key);
            key
        };
        for pair in ascending.iter().flat_map(|values| values.windows(2)) {
            assert!(
                key(None) < key(Some(pair[0])) && key(Some(pair[0])) < key(Some(pair[1])),
                "{pair:?}"
            );
            assert_eq!(pair[0].total_cmp(pair[1]), Ordering::Less, "{pair:?}");
        }
    }
}
