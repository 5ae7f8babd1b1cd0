//! Runs compiled steps over a record's bytes, straight into columns.

use std::sync::Arc;

use crate::avro::cursor::Cursor;
use crate::avro::schema::{Schema, TypeId, no_such_branch};
use crate::columns::column::{Column, Frame, Offsets, Values, mismatch};
use crate::columns::maps::drop_repeated_keys;
use crate::spec::datum::twos_complement;
use crate::spec::fields::FORMATS;
use crate::{Error, Result};

/// What to do with one field of the writer's record.
#[derive(Debug)]
pub struct Step {
    pub name: String,
    pub union: Option<Union>,
    pub on_null: OnNull,
    pub column: usize,
    pub read: Read,
}

/// The branches of a union of one type and perhaps null.
#[derive(Clone, Copy, Debug)]
pub struct Union {
    pub value: usize,
    pub null: Option<usize>,
}

#[derive(Clone, Copy, Debug)]
pub enum OnNull {
    Push,
    Ignore,
    Refuse,
}

#[derive(Debug)]
pub enum Read {
    /// Only the union: the steps that follow read the record inside it.
    Nothing,
    Boolean,
    Int,
    Code(i32),
    Long,
    SnapshotId,
    Millis,
    Float,
    Double,
    String,
    Format,
    Bytes,
    Fixed(usize),
    /// In a `fixed` of the given size, or in `bytes`.
    Decimal(Option<usize>),
    UuidString,
    List(Box<Step>),
    Record(Vec<Step>),
    /// A map in an unusual form, with the step that reads one pair.
    Map(Box<Step>),
    /// The usual forms of the statistics maps, which are most of a manifest. With keys, in
    /// ascending order, only those are kept.
    Counts(Option<Vec<i32>>),
    Bounds(Option<Vec<i32>>),
    SkipVarint,
    SkipBytes,
    /// An array whose items have this many varints each.
    SkipVarints(usize),
    SkipBounds,
    Skip(Arc<Schema>, TypeId),
}

pub fn read_record(steps: &[Step], rows: &mut Frame, cursor: &mut Cursor) -> Result<()> {
    // A local copy stays in registers.
    let mut local = *cursor;
    for step in steps {
        let start = local;
        if let Err(error) = step.run(&mut rows.columns, &mut local) {
            *cursor = start;
            return Err(error.in_field(&step.name));
        }
    }
    *cursor = local;
    rows.count += 1;
    Ok(())
}

/// Calls an out-of-line function on a copy of the cursor, whose address so never escapes.
#[inline(always)]
fn out_of_line<'a>(
    cursor: &mut Cursor<'a>,
    read: impl FnOnce(&mut Cursor<'a>) -> Result<()>,
) -> Result<()> {
    let mut copy = *cursor;
    read(&mut copy)?;
    *cursor = copy;
    Ok(())
}

impl Step {
    #[inline(always)]
    fn run(&self, columns: &mut [Column], cursor: &mut Cursor) -> Result<()> {
        if let Some(union) = self.union {
            let branch = cursor.size()?;
            if branch != union.value {
                match self.on_null {
                    _ if Some(branch) != union.null => return Err(no_such_branch(branch)),
                    OnNull::Push => columns[self.column].push_nulls(1),
                    OnNull::Ignore => {}
                    OnNull::Refuse => return Err(Error::corrupt("a required value is null")),
                }
                return Ok(());
            }
        }
        // Binds the column's storage, which the compiler chose to suit the read.
        macro_rules! into {
            ($storage:pat => $read:expr) => {
                match &mut columns[self.column].values {
                    $storage => $read,
                    _ => return Err(mismatch()),
                }
            };
        }
        use Values as V;
        match &self.read {
            Read::Nothing => {}
            Read::Boolean => into!(V::Boolean(out) => out.push(cursor.boolean()?)),
            Read::Int => into!(V::Int(out) => out.push(cursor.int()?)),
            Read::Code(max) => {
                into!(V::Int(out) => out.push(code(cursor.int()?, *max, &self.name)?))
            }
            Read::Long => into!(V::Long(out) => out.push(cursor.long()?)),
            Read::SnapshotId => into!(V::Long(out) => out.push(cursor.wrapping_long()?)),
            Read::Millis => into!(V::Long(out) => out.push(micros(cursor.long()?)?)),
            Read::Float => into!(V::Float(out) => out.push(f32::from_le_bytes(cursor.array()?))),
            Read::Double => into!(V::Double(out) => out.push(f64::from_le_bytes(cursor.array()?))),
            Read::String => into!(V::Bytes(out) => out.push(cursor.string()?.as_bytes())),
            Read::Format => into!(V::Bytes(out) => out.push(format(cursor.bytes()?)?.as_bytes())),
            Read::Bytes => into!(V::Bytes(out) => out.push(cursor.bytes()?)),
            Read::Fixed(size) => into!(V::Bytes(out) => out.push(cursor.take(*size)?)),
            Read::Decimal(None) => into!(V::Decimal(out) => out.push(decimal(cursor.bytes()?)?)),
            Read::Decimal(Some(size)) => {
                into!(V::Decimal(out) => out.push(decimal(cursor.take(*size)?)?))
            }
            Read::UuidString => into!(V::Bytes(out) => out.push(&uuid(cursor.bytes()?)?)),
            Read::List(item) => {
                into!(V::List(offsets, items) => out_of_line(cursor, |c| read_list(item, offsets, items, c))?)
            }
            Read::Map(pair) => {
                into!(V::List(offsets, pairs) => out_of_line(cursor, |c| read_list(pair, offsets, pairs, c))?);
                drop_repeated_keys(&mut columns[self.column])?
            }
            Read::Record(steps) => {
                into!(V::Struct(rows) => out_of_line(cursor, |c| read_record(steps, rows, c))?)
            }
            Read::Counts(keys) => {
                *cursor = read_counts(&mut columns[self.column], keys.as_deref(), *cursor)?
            }
            Read::Bounds(keys) => {
                *cursor = read_bounds(&mut columns[self.column], keys.as_deref(), *cursor)?
            }
            Read::SkipVarint => drop(cursor.wrapping_long()?),
            Read::SkipBytes => drop(cursor.bytes()?),
            Read::SkipVarints(each) => {
                cursor.runs(|cursor, count| cursor.skip_varints(count * each))?
            }
            Read::SkipBounds => cursor.runs(skip_bounds)?,
            Read::Skip(schema, id) => out_of_line(cursor, |cursor| schema.skip(*id, cursor))?,
        }
        Ok(())
    }
}

#[inline(never)]
fn read_list(
    item: &Step,
    offsets: &mut Offsets,
    items: &mut Column,
    cursor: &mut Cursor,
) -> Result<()> {
    cursor.runs(|cursor, count| {
        (0..count).try_for_each(|_| item.run(std::slice::from_mut(items), cursor))
    })?;
    offsets.end_row(items.count());
    Ok(())
}

/// Reads one row of a map column, with `run` appending each run of pairs.
#[inline(always)]
fn read_map<'a>(
    map: &mut Column,
    mut cursor: Cursor<'a>,
    run: impl Fn(&mut Cursor<'a>, usize, &mut Vec<i32>, &mut Values) -> Result<()>,
) -> Result<Cursor<'a>> {
    let Values::List(offsets, pairs) = &mut map.values else { return Err(mismatch()) };
    let Values::Struct(pairs) = &mut pairs.values else { return Err(mismatch()) };
    let [Column { values: Values::Int(keys), .. }, values] = &mut pairs.columns[..] else {
        return Err(mismatch());
    };
    let start = keys.len();
    cursor.runs(|cursor, count| run(cursor, count, keys, &mut values.values))?;
    pairs.count = keys.len();
    offsets.end_row(keys.len());
    if !keys[start..].is_sorted_by(|key, next| key < next) {
        drop_repeated_keys(map)?;
    }
    Ok(cursor)
}

/// Reads all pairs, since a key may come again, and keeps those of the `wanted` keys.
#[inline(always)]
fn read_wanted_pairs<'a, T>(
    cursor: &mut Cursor<'a>,
    count: usize,
    wanted: &[i32],
    read: impl Fn(&mut Cursor<'a>) -> Result<T>,
    mut keep: impl FnMut(i32, T),
) -> Result<()> {
    let least = wanted.first().unwrap_or(&0);
    let greatest = wanted.last().unwrap_or(&0);
    for _ in 0..count {
        let key = cursor.int()?;
        let value = read(cursor)?;
        if key <= *greatest && key >= *least && wanted.binary_search(&key).is_ok() {
            keep(key, value);
        }
    }
    Ok(())
}

#[inline(never)]
fn read_counts<'a>(
    map: &mut Column,
    wanted: Option<&[i32]>,
    cursor: Cursor<'a>,
) -> Result<Cursor<'a>> {
    read_map(map, cursor, |cursor, count, keys, values| {
        let Values::Long(values) = values else { return Err(mismatch()) };
        if let Some(wanted) = wanted {
            return read_wanted_pairs(cursor, count, wanted, Cursor::long, |key, value| {
                keys.push(key);
                values.push(value);
            });
        }
        for _ in 0..count {
            keys.push(cursor.int()?);
            values.push(cursor.long()?);
        }
        Ok(())
    })
}

#[inline(never)]
fn read_bounds<'a>(
    map: &mut Column,
    wanted: Option<&[i32]>,
    cursor: Cursor<'a>,
) -> Result<Cursor<'a>> {
    read_map(map, cursor, |cursor, count, keys, values| {
        let Values::Bytes(values) = values else { return Err(mismatch()) };
        if let Some(wanted) = wanted {
            return read_wanted_pairs(cursor, count, wanted, Cursor::bytes, |key, value| {
                keys.push(key);
                values.push(value);
            });
        }
        for _ in 0..count {
            keys.push(cursor.int()?);
            let length = cursor.size()?;
            let padded = cursor.rest();
            cursor.take(length)?;
            values.push_start_of(padded, length);
        }
        Ok(())
    })
}

#[inline(always)]
fn skip_bounds(cursor: &mut Cursor, count: usize) -> Result<()> {
    for _ in 0..count {
        cursor.int()?;
        cursor.bytes()?;
    }
    Ok(())
}

#[inline(always)]
fn code(value: i32, max: i32, name: &str) -> Result<i32> {
    if (0..=max).contains(&value) {
        Ok(value)
    } else {
        Err(Error::corrupt(format!("{name} {value} is not valid")))
    }
}

#[inline]
fn format(name: &[u8]) -> Result<&'static str> {
    let exact = FORMATS.into_iter().find(|known| known.as_bytes() == name);
    let any_case = || FORMATS.into_iter().find(|known| known.as_bytes().eq_ignore_ascii_case(name));
    exact.or_else(any_case).ok_or_else(|| {
        let start = name[..name.len().min(40)].escape_ascii();
        Error::unsupported(format_args!("the file format \"{start}\" is not supported"))
    })
}

fn micros(millis: i64) -> Result<i64> {
    millis.checked_mul(1000).ok_or_else(|| Error::corrupt("a time is out of range"))
}

fn decimal(bytes: &[u8]) -> Result<i128> {
    twos_complement(bytes).ok_or_else(|| Error::corrupt("a decimal is empty or has over 128 bits"))
}

fn uuid(text: &[u8]) -> Result<[u8; 16]> {
    let parsed = uuid::Uuid::try_parse_ascii(text);
    parsed.map(uuid::Uuid::into_bytes).map_err(|_| Error::corrupt("a string is not a valid UUID"))
}
