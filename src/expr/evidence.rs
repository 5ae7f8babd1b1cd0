//! What summaries, partition values and statistics prove about a column.

use super::comparison::Interval;
use crate::columns::batch::Batch;
use crate::columns::column::{Column, Frame};
use crate::spec::datum::Datum;
use crate::spec::fields::{content, entry, summary};
use crate::spec::partition::PartitionField;
use crate::spec::types::Primitive;

/// The fields of an entry that [`Facts::statistics`] reads.
pub const STATISTICS: [usize; 6] = [
    entry::RECORD_COUNT,
    entry::VALUE_COUNTS,
    entry::NULL_COUNTS,
    entry::NAN_COUNTS,
    entry::LOWER_BOUNDS,
    entry::UPPER_BOUNDS,
];

/// What evidence is about.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum Subject {
    /// By field id.
    Column(i32),
    /// By position in the spec.
    Partition(usize),
}

/// What some rows may hold in one column.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Evidence<'a> {
    pub may_be_null: bool,
    pub is_known_to_have_null: bool,
    pub may_be_nan: bool,
    /// Where the ordinary values lie, if there may be any.
    pub values: Option<Interval<'a>>,
}

impl<'a> Evidence<'a> {
    pub const UNKNOWN: Self = Self {
        may_be_null: true,
        is_known_to_have_null: false,
        may_be_nan: true,
        values: Some(Interval { lower: None, upper: None }),
    };

    pub fn of_value(value: Option<Datum<'a>>) -> Self {
        let may_be_nan = value.is_some_and(Datum::is_nan);
        let values = Some(Interval { lower: value, upper: value });
        Self {
            may_be_null: value.is_none(),
            is_known_to_have_null: value.is_none(),
            may_be_nan,
            values: values.filter(|_| value.is_some() && !may_be_nan),
        }
    }
}

/// A source of evidence on some rows. It knows nothing of what it leaves out.
pub trait Facts<'a> {
    fn statistics(&self, _field_id: i32, _kind: Primitive) -> Evidence<'a> {
        Evidence::UNKNOWN
    }

    fn partition(&self, _position: usize, _kind: Primitive) -> Evidence<'a> {
        Evidence::UNKNOWN
    }

    #[inline]
    fn on(&self, subject: Subject, kind: Primitive) -> Evidence<'a> {
        let evidence = match subject {
            Subject::Column(field_id) => self.statistics(field_id, kind),
            Subject::Partition(position) => self.partition(position, kind),
        };
        Evidence { may_be_nan: evidence.may_be_nan && kind.is_floating(), ..evidence }
    }
}

/// No evidence at all.
impl Facts<'_> for () {}

/// A pair of stored bounds, less those that cannot be trusted.
#[inline]
pub fn bounds<'a>(
    kind: Primitive,
    lower: Option<Datum<'a>>,
    upper: Option<Datum<'a>>,
) -> Interval<'a> {
    let decode = |stored| match stored? {
        Datum::Bytes(bytes) => kind.bound(bytes),
        _ => None,
    };
    trusted(decode(lower), decode(upper))
}

#[inline]
pub fn trusted<'a>(lower: Option<Datum<'a>>, upper: Option<Datum<'a>>) -> Interval<'a> {
    match (lower, upper) {
        // A writer that let NaN into one bound compared carelessly for the other too.
        (Some(bound), _) | (_, Some(bound)) if bound.is_nan() => Interval::default(),
        (Some(lower), Some(upper)) if lower > upper => Interval::default(),
        (lower, upper) => Interval { lower, upper },
    }
}

/// A list's summaries of one manifest: their columns, and the row of the first partition field.
pub struct Summaries<'a> {
    pub columns: &'a [Column],
    pub first_row: usize,
}

impl<'a> Facts<'a> for Summaries<'a> {
    fn partition(&self, position: usize, kind: Primitive) -> Evidence<'a> {
        let get = |column: usize| self.columns[column].datum(self.first_row + position);
        let flag = |column| get(column).map(|flag| flag == Datum::Boolean(true));
        let has_null = flag(summary::CONTAINS_NULL);
        let has_nan = flag(summary::CONTAINS_NAN);
        let lower = get(summary::LOWER_BOUND);
        let upper = get(summary::UPPER_BOUND);
        // Without a null or a NaN to explain them, missing bounds are just missing.
        let is_explained = has_null == Some(true) || has_nan == Some(true) && kind.is_floating();
        let has_values = lower.is_some() || upper.is_some() || !is_explained;
        Evidence {
            may_be_null: has_null != Some(false),
            is_known_to_have_null: has_null == Some(true),
            may_be_nan: has_nan != Some(false),
            values: has_values.then(|| bounds(kind, lower, upper)),
        }
    }
}

/// One manifest entry.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub rows: &'a Frame,
    pub row: usize,
    /// As the manifest stores them.
    pub partition: &'a [PartitionField],
}

impl<'a> Entry<'a> {
    pub fn of(batch: &'a Batch, row: usize) -> Self {
        Self { rows: &batch.rows, row, partition: &batch.file.partition }
    }

    #[inline]
    pub fn long(&self, position: usize) -> Option<i64> {
        self.rows[position].long(self.row)
    }

    /// Whether the statistics say something of the rows that the file holds or deletes.
    fn describes(&self, field_id: i32) -> bool {
        // An equality delete removes rows whatever their other columns hold.
        self.long(entry::CONTENT) != Some(content::EQUALITY_DELETES)
            || self.rows[entry::EQUALITY_IDS].items(self.row).is_some_and(|(ids, mut range)| {
                range.any(|at| ids.long(at) == Some(field_id.into()))
            })
    }
}

impl<'a> Facts<'a> for Entry<'a> {
    #[inline]
    fn statistics(&self, field_id: i32, kind: Primitive) -> Evidence<'a> {
        // A writer that did not know the record count has no statistics to trust.
        let records = self.long(entry::RECORD_COUNT);
        if records < Some(0) || !self.describes(field_id) {
            return Evidence::UNKNOWN;
        }
        let get = |position: usize| self.rows[position].lookup(self.row, field_id);
        let count = |position| match get(position) {
            Some(Datum::Long(count @ 0..)) => Some(count),
            _ => None,
        };
        let [values, nulls, nans] =
            [entry::VALUE_COUNTS, entry::NULL_COUNTS, entry::NAN_COUNTS].map(count);
        let is_all = |count: i64| count > 0 && Some(count) == values;
        let special = nulls.unwrap_or(0).saturating_add(nans.unwrap_or(0));
        Evidence {
            // Some writers do not count the rows in which an enclosing struct is null.
            may_be_null: nulls != Some(0) || values.is_some() && values < records,
            is_known_to_have_null: nulls > Some(0),
            may_be_nan: nans != Some(0) && !nulls.is_some_and(is_all),
            values: (!is_all(special))
                .then(|| bounds(kind, get(entry::LOWER_BOUNDS), get(entry::UPPER_BOUNDS))),
        }
    }

    /// A value that the file lacks, or that is not of the spec's type, proves nothing.
    #[inline]
    fn partition(&self, position: usize, kind: Primitive) -> Evidence<'a> {
        let column = self.rows[entry::PARTITION].fields().get(position);
        match (self.partition.get(position), column) {
            (Some(stored), Some(column)) if stored.kind != Primitive::Unknown => {
                let value = column.datum(self.row).map(|value| kind.promote(value, stored.kind));
                if value == Some(None) {
                    Evidence::UNKNOWN
                } else {
                    Evidence::of_value(value.flatten())
                }
            }
            _ => Evidence::UNKNOWN,
        }
    }
}

/// An entry's partition, without its statistics.
pub struct PartitionOf<'a>(pub Entry<'a>);

impl<'a> Facts<'a> for PartitionOf<'a> {
    fn partition(&self, position: usize, kind: Primitive) -> Evidence<'a> {
        self.0.partition(position, kind)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bounds_that_cannot_be_trusted_are_dropped() {
        let one = 1_f64.to_le_bytes();
        let five = 5_f64.to_le_bytes();
        let nan = f64::NAN.to_le_bytes();
        let cases: [(&[u8], &[u8], _); 5] = [
            (&one, &five, [Some(1.0), Some(5.0)]),
            (&five, &one, [None, None]),
            (&nan, &five, [None, None]),
            (&one, &nan, [None, None]),
            (&one[..3], &five, [None, Some(5.0)]),
        ];
        for (lower, upper, expected) in cases {
            let found =
                bounds(Primitive::Double, Some(Datum::Bytes(lower)), Some(Datum::Bytes(upper)));
            assert_eq!([found.lower, found.upper], expected.map(|it| it.map(Datum::Double)));
        }
    }
}
