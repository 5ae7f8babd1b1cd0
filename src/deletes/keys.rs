//! A map from keys of any columns to numbers: equality deletes' sequence numbers, or an upsert's rows.
//!
//! Null equals null, NaN equals NaN, and -0.0 equals 0.0.

use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder};
use foldhash::HashMap;

use crate::Result;
use crate::data::values::{Cells, Visitor, visit};
use crate::spec::datum::Datum;

#[derive(Default)]
pub struct KeyMap {
    /// Most keys are a single integer.
    longs: HashMap<i64, i64>,
    others: HashMap<Box<[u8]>, i64>,
}

enum Key<'a> {
    Long(i64),
    Other(&'a [u8]),
}

impl KeyMap {
    pub fn len(&self) -> usize {
        self.longs.len() + self.others.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// A key that comes again keeps its greatest number.
    pub fn insert(&mut self, keys: &[Cells], number_of_row: impl Fn(usize) -> i64) -> Result<()> {
        for_each_key(keys, |row, key| {
            let known = match key {
                Key::Long(key) => self.longs.entry(key).or_insert(i64::MIN),
                Key::Other(key) => self.others.entry(key.into()).or_insert(i64::MIN),
            };
            *known = number_of_row(row).max(*known);
        })
    }

    /// Calls `each` with every row that has a known key, and that key's number.
    pub fn look_up(&self, keys: &[Cells], mut each: impl FnMut(usize, i64)) -> Result<()> {
        for_each_key(keys, |row, key| {
            let found = match key {
                Key::Long(key) => self.longs.get(&key),
                Key::Other(key) => self.others.get(key),
            };
            if let Some(number) = found {
                each(row, *number);
            }
        })
    }

    /// A bit for each row, which is set unless its key has a greater number.
    pub fn not_above(&self, keys: &[Cells], limit: i64) -> Result<BooleanBuffer> {
        let mut bits = BooleanBufferBuilder::new(row_count(keys));
        bits.append_n(row_count(keys), true);
        self.look_up(keys, |row, number| bits.set_bit(row, number <= limit))?;
        Ok(bits.finish())
    }
}

fn row_count(keys: &[Cells]) -> usize {
    keys.first().map_or(0, |it| it.array.len())
}

/// The one column of integers that most keys are, in a loop that is compiled for its type.
struct Integers<Each> {
    rows: usize,
    each: Each,
}

impl<'a, Each: FnMut(usize, Key)> Visitor<'a> for Integers<Each> {
    type Output = ();

    fn visit(mut self, value: impl Fn(usize) -> Datum<'a> + 'a) {
        for row in 0..self.rows {
            if let Datum::Long(key) = value(row) {
                (self.each)(row, Key::Long(key));
            }
        }
    }
}

#[inline]
fn for_each_key(keys: &[Cells], mut each: impl FnMut(usize, Key)) -> Result<()> {
    if let [Cells { array, nulls: None }] = keys
        && array.data_type().is_signed_integer()
    {
        return visit(array, Integers { rows: array.len(), each });
    }
    let columns = keys.iter().map(Cells::getter).collect::<Result<Vec<_>>>()?;
    let mut key = Vec::new();
    for row in 0..row_count(keys) {
        if let [only] = &columns[..]
            && let Some(Datum::Long(value)) = only(row)
        {
            each(row, Key::Long(value));
            continue;
        }
        key.clear();
        for value in columns.iter().map(|column| column(row)) {
            let value =
                value.map(|it| if it == Datum::Double(0.0) { Datum::Double(0.0) } else { it });
            Datum::append_key(value, &mut key);
        }
        each(row, Key::Other(&key));
    }
    Ok(())
}
