//! Brings a chunk's rows of each partition together, while the chunk is in the processor's cache.

use std::hash::Hash;
use std::ops::Range;

use arrow_array::{RecordBatch, UInt32Array};
use arrow_select::take::take_record_batch;
use foldhash::HashMap;

use crate::Result;
use crate::data::derived::Derived;
use crate::data::values::{Cells, Visitor, visit};
use crate::spec::datum::Datum;

pub struct Grouped {
    /// Within a partition, its rows keep their order.
    pub chunk: RecordBatch,
    pub is_copy: bool,
    /// The rows of each partition, with bytes that tell it from all others.
    pub shares: Vec<(Box<[u8]>, Range<u32>)>,
}

pub fn grouped(chunk: &RecordBatch, fields: &[Derived]) -> Result<Grouped> {
    let mut numbers: Option<Vec<u32>> = None;
    for derived in fields {
        let cells = derived.source_in(chunk);
        let own = visit(&cells.array, Numbering { derived, cells: &cells })??;
        numbers = Some(match numbers {
            Some(earlier) => numbered(earlier.into_iter().zip(own).map(Ok))?,
            None => own,
        });
    }
    let Some(numbers) = numbers else {
        let shares = vec![(Box::default(), 0..chunk.num_rows() as u32)];
        return Ok(Grouped { chunk: chunk.clone(), is_copy: false, shares });
    };
    let mut ranges = vec![0..0; numbers.iter().max().map_or(0, |last| *last as usize + 1)];
    for it in &numbers {
        ranges[*it as usize].end += 1;
    }
    for at in 1..ranges.len() {
        ranges[at] = ranges[at - 1].end..ranges[at - 1].end + ranges[at].end;
    }
    let is_copy = !numbers.is_sorted();
    let chunk =
        if is_copy { take_record_batch(chunk, &order(&numbers, &ranges))? } else { chunk.clone() };
    let sources: Vec<_> = fields.iter().map(|it| it.source_in(&chunk)).collect();
    let sources = sources.iter().map(Cells::getter).collect::<Result<Vec<_>>>()?;
    let share = |rows: Range<u32>| {
        let mut key = Vec::new();
        for (derived, source) in fields.iter().zip(&sources) {
            Datum::append_key(derived.of(source(rows.start as usize))?, &mut key);
        }
        Ok((key.into(), rows))
    };
    let shares = ranges.into_iter().map(share).collect::<Result<_>>()?;
    Ok(Grouped { chunk, is_copy, shares })
}

fn order(numbers: &[u32], ranges: &[Range<u32>]) -> UInt32Array {
    let mut next = Vec::from_iter(ranges.iter().map(|it| it.start));
    let mut rows = vec![0; numbers.len()];
    for (number, row) in numbers.iter().zip(0..) {
        let place = &mut next[*number as usize];
        rows[*place as usize] = row;
        *place += 1;
    }
    rows.into()
}

/// Equal items get the same number, counted in the order in which they first come.
#[inline]
fn numbered<T: Hash + Eq>(items: impl ExactSizeIterator<Item = Result<T>>) -> Result<Vec<u32>> {
    let mut known = HashMap::default();
    let mut numbers = Vec::with_capacity(items.len());
    for item in items {
        let next = known.len() as u32;
        numbers.push(*known.entry(item?).or_insert(next));
    }
    Ok(numbers)
}

/// A partition value. All NaNs are one, and the two zeros are two.
#[derive(Eq, Hash, PartialEq)]
enum Key<'a> {
    Null,
    Bits(i64),
    Decimal(i128),
    Bytes(&'a [u8]),
}

struct Numbering<'a> {
    derived: &'a Derived,
    cells: &'a Cells,
}

impl<'a> Visitor<'a> for Numbering<'a> {
    type Output = Result<Vec<u32>>;

    fn visit(self, value: impl Fn(usize) -> Datum<'a> + 'a) -> Self::Output {
        let Self { derived, cells } = self;
        numbered((0..cells.array.len()).map(|row| {
            Ok(match derived.of(cells.is_valid(row).then(|| value(row)))? {
                None => Key::Null,
                Some(Datum::Boolean(it)) => Key::Bits(it.into()),
                Some(Datum::Long(it)) => Key::Bits(it),
                Some(Datum::Double(it)) => {
                    Key::Bits(if it.is_nan() { f64::NAN } else { it }.to_bits() as i64)
                }
                Some(Datum::Decimal(it)) => Key::Decimal(it),
                Some(Datum::Bytes(it)) => Key::Bytes(it),
            })
        }))
    }
}
