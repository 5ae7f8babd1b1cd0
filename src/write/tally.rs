//! What a list says of a manifest's entries: their counts, and their partitions' summaries.

use std::cmp::Ordering;

use super::format::Cell;
use crate::Result;
use crate::columns::column::{Column, Frame, Offsets, Values};
use crate::spec::datum::Datum;
use crate::spec::fields::{entry, status, summary};
use crate::spec::partition::PartitionField;
use crate::spec::types::Primitive;

#[derive(Clone, Debug)]
pub struct Tally {
    /// By status.
    pub files: [i64; 3],
    pub records: [i64; 3],
    /// The least among the live entries that have one already.
    pub min_sequence_number: Option<i64>,
    summaries: Vec<Summary>,
}

#[derive(Clone, Debug)]
struct Summary {
    kind: Primitive,
    has_null: bool,
    has_nan: bool,
    /// Encoded, the lower and the upper one.
    bounds: Option<[Vec<u8>; 2]>,
}

impl Summary {
    #[inline]
    fn add(&mut self, value: Option<Datum>) {
        let kind = self.kind;
        match (value, &mut self.bounds) {
            (None, _) => self.has_null = true,
            (Some(value), _) if value.is_nan() => self.has_nan = true,
            (Some(value), None) => self.bounds = Some([kind.to_bound(value), kind.to_bound(value)]),
            (Some(value), Some(bounds)) => {
                for (bound, beyond) in bounds.iter_mut().zip([Ordering::Less, Ordering::Greater]) {
                    if kind.bound(bound).is_none_or(|known| value.total_cmp(known) == beyond) {
                        *bound = kind.to_bound(value);
                    }
                }
            }
        }
    }
}

impl Tally {
    pub fn new(partition: &[PartitionField]) -> Self {
        let summary = |field: &PartitionField| Summary {
            kind: field.kind,
            has_null: false,
            has_nan: false,
            bounds: None,
        };
        Self {
            files: [0; 3],
            records: [0; 3],
            min_sequence_number: None,
            summaries: partition.iter().map(summary).collect(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.files == [0; 3]
    }

    /// Counts an entry that was encoded without an error.
    pub fn add<'a>(&mut self, cell: impl Fn(usize) -> Cell<'a>) {
        let long = |position| {
            let (column, row) = cell(position);
            column.long(row)
        };
        let status = long(entry::STATUS).unwrap_or(status::EXISTING);
        self.count(status as usize, 1, long(entry::RECORD_COUNT).unwrap_or(0));
        if status != status::DELETED {
            self.lower_sequence_number(long(entry::SEQUENCE_NUMBER));
        }
        let (partition, row) = cell(entry::PARTITION);
        self.summaries
            .iter_mut()
            .zip(partition.fields())
            .for_each(|(it, values)| it.add(values.datum(row)));
    }

    pub fn absorb(&mut self, other: &Self) {
        (0..3).for_each(|status| self.count(status, other.files[status], other.records[status]));
        self.lower_sequence_number(other.min_sequence_number);
        for (ours, theirs) in self.summaries.iter_mut().zip(&other.summaries) {
            ours.has_null |= theirs.has_null;
            ours.has_nan |= theirs.has_nan;
            theirs.bounds.iter().flatten().for_each(|bound| ours.add(theirs.kind.bound(bound)));
        }
    }

    fn count(&mut self, status: usize, files: i64, records: i64) {
        self.files[status] += files;
        self.records[status] = self.records[status].saturating_add(records);
    }

    fn lower_sequence_number(&mut self, number: Option<i64>) {
        self.min_sequence_number = self.min_sequence_number.into_iter().chain(number).min();
    }

    /// A list's `partitions` column, with one row.
    pub fn summaries(&self) -> Result<Column> {
        let mut rows = Frame::new(summary::FIELDS.iter().map(|field| Column::shaped(field.shape)));
        for Summary { has_null, has_nan, bounds, .. } in &self.summaries {
            rows[summary::CONTAINS_NULL].push(Some(Datum::Boolean(*has_null)))?;
            rows[summary::CONTAINS_NAN].push(Some(Datum::Boolean(*has_nan)))?;
            for (end, position) in
                [summary::LOWER_BOUND, summary::UPPER_BOUND].into_iter().enumerate()
            {
                rows[position].push(bounds.as_ref().map(|it| Datum::Bytes(&it[end])))?;
            }
            rows.count += 1;
        }
        Ok(Values::List(Offsets(vec![0, rows.count as i32]), Box::new(rows.into())).into())
    }
}
