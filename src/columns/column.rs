//! Growable columns in Arrow's memory layout: the one form that entries have in memory.
//!
//! Unlike Arrow's builders they can be read and changed while they grow, and unlike its arrays
//! they cost almost nothing to create, which counts when a manifest has three entries.
#![allow(unused_parens, reason = "`match_values` matches one column or a pair")]

use std::ops::{Index, IndexMut, Range};

use crate::spec::datum::Datum;
use crate::spec::fields::{FileKind, Shape, summary};
use crate::spec::partition::PartitionField;
use crate::spec::types::Primitive;
use crate::{Error, Result};

#[derive(Clone, Debug)]
pub enum Values {
    /// Only a length: the column is of no type, or was not read.
    Nothing(usize),
    Boolean(Vec<bool>),
    Int(Vec<i32>),
    Long(Vec<i64>),
    Float(Vec<f32>),
    Double(Vec<f64>),
    Decimal(Vec<i128>),
    Bytes(ByteStrings),
    /// A map is a list of structs of key and value.
    List(Offsets, Box<Column>),
    Struct(Frame),
}

/// Matches on [`Values`], with the first arm repeated for each variant that is a plain vector.
macro_rules! match_values {
    ($subject:expr, ($($vector:ident),+) => $arm:expr, $($other_arms:tt)*) => {
        match $subject {
            ($(Values::Boolean($vector)),+) => $arm,
            ($(Values::Int($vector)),+) => $arm,
            ($(Values::Long($vector)),+) => $arm,
            ($(Values::Float($vector)),+) => $arm,
            ($(Values::Double($vector)),+) => $arm,
            ($(Values::Decimal($vector)),+) => $arm,
            $($other_arms)*
        }
    };
}

/// Where each row's items begin and end. Batches are cut long before 32 bits run out.
#[derive(Clone, Debug)]
pub struct Offsets(pub Vec<i32>);

impl Default for Offsets {
    fn default() -> Self {
        Self(vec![0])
    }
}

impl Offsets {
    #[inline(always)]
    pub fn end_row(&mut self, items: usize) {
        self.0.push(items as i32);
    }

    #[inline]
    pub fn items(&self, rows: Range<usize>) -> Range<usize> {
        self.0[rows.start] as usize..self.0[rows.end] as usize
    }

    fn extend_from(&mut self, other: &Self, rows: Range<usize>) {
        let shift = self.0[self.0.len() - 1] - other.0[rows.start];
        self.0.extend(other.0[rows.start + 1..=rows.end].iter().map(|end| end + shift));
    }
}

#[derive(Clone, Debug, Default)]
pub struct ByteStrings {
    pub offsets: Offsets,
    pub bytes: Vec<u8>,
    /// The bytes that a null occupies: Arrow's fixed-size types have no offsets.
    null_width: usize,
}

impl ByteStrings {
    #[inline(always)]
    pub fn push(&mut self, value: &[u8]) {
        self.bytes.extend_from_slice(value);
        self.offsets.end_row(self.bytes.len());
    }

    /// Pushes the first `length` bytes of `padded`. A copy of constant size needs no call.
    #[inline(always)]
    pub fn push_start_of(&mut self, padded: &[u8], length: usize) {
        let end = self.bytes.len() + length;
        match padded.first_chunk::<16>() {
            Some(chunk) if length <= 16 => self.bytes.extend_from_slice(chunk),
            _ => self.bytes.extend_from_slice(&padded[..length]),
        }
        self.bytes.truncate(end);
        self.offsets.end_row(end);
    }

    #[inline]
    pub fn get(&self, row: usize) -> &[u8] {
        &self.bytes[self.offsets.items(row..row + 1)]
    }
}

#[derive(Clone, Debug)]
pub struct Column {
    pub values: Values,
    /// Reaches only to the last null, so that pushing a value need not touch it.
    pub nulls: Vec<bool>,
}

impl Default for Column {
    fn default() -> Self {
        Values::Nothing(0).into()
    }
}

impl From<Values> for Column {
    fn from(values: Values) -> Self {
        Self { values, nulls: Vec::new() }
    }
}

impl From<Frame> for Column {
    fn from(rows: Frame) -> Self {
        Values::Struct(rows).into()
    }
}

impl Column {
    pub fn of(kind: Primitive) -> Self {
        let bytes = |null_width| Values::Bytes(ByteStrings { null_width, ..Default::default() });
        Self::from(match kind {
            Primitive::Unknown | Primitive::Opaque => Values::Nothing(0),
            Primitive::Boolean => Values::Boolean(Vec::new()),
            Primitive::Int | Primitive::Date => Values::Int(Vec::new()),
            Primitive::Long | Primitive::Time | Primitive::Timestamp { .. } => {
                Values::Long(Vec::new())
            }
            Primitive::Float => Values::Float(Vec::new()),
            Primitive::Double => Values::Double(Vec::new()),
            Primitive::Decimal { .. } => Values::Decimal(Vec::new()),
            Primitive::String | Primitive::Binary => bytes(0),
            Primitive::Uuid => bytes(16),
            Primitive::Fixed(size) => bytes(size),
        })
    }

    pub fn with_capacity(kind: Primitive, rows: usize) -> Self {
        let mut column = Self::of(kind);
        match_values!(&mut column.values, (vector) => vector.reserve_exact(rows),
            Values::Bytes(strings) => strings.offsets.0.reserve_exact(rows),
            _ => {}
        );
        column
    }

    /// An empty column for a field of the table. A partition starts without fields.
    pub fn shaped(shape: Shape) -> Self {
        match shape {
            Shape::Scalar(kind) => Self::of(kind),
            Shape::Code(_) => Self::of(Primitive::Int),
            Shape::Format => Self::of(Primitive::String),
            Shape::List { element, .. } => Self::list_of(Self::of(element)),
            Shape::Map { value, .. } => {
                Self::list_of(Frame::new([Self::of(Primitive::Int), Self::of(value)]).into())
            }
            Shape::Partition => Frame::default().into(),
            Shape::Summaries { .. } => {
                let fields = summary::FIELDS.iter().map(|field| Self::shaped(field.shape));
                Self::list_of(Frame::new(fields).into())
            }
        }
    }

    pub fn list_of(items: Self) -> Self {
        Values::List(Offsets::default(), Box::new(items)).into()
    }

    #[inline]
    pub fn count(&self) -> usize {
        match_values!(&self.values, (vector) => vector.len(),
            Values::Nothing(count) | Values::Struct(Frame { count, .. }) => *count,
            Values::Bytes(ByteStrings { offsets, .. }) | Values::List(offsets, _) => offsets.0.len() - 1,
        )
    }

    #[inline]
    pub fn is_null(&self, row: usize) -> bool {
        self.nulls.get(row).is_some_and(|null| *null) || matches!(self.values, Values::Nothing(_))
    }

    #[inline]
    pub fn datum(&self, row: usize) -> Option<Datum<'_>> {
        if self.is_null(row) {
            return None;
        }
        Some(match &self.values {
            Values::Boolean(values) => Datum::Boolean(values[row]),
            Values::Int(values) => Datum::Long(values[row].into()),
            Values::Long(values) => Datum::Long(values[row]),
            Values::Float(values) => Datum::Double(values[row].into()),
            Values::Double(values) => Datum::Double(values[row]),
            Values::Decimal(values) => Datum::Decimal(values[row]),
            Values::Bytes(strings) => Datum::Bytes(strings.get(row)),
            Values::Nothing(_) | Values::List(..) | Values::Struct(_) => return None,
        })
    }

    #[inline]
    pub fn long(&self, row: usize) -> Option<i64> {
        match &self.values {
            Values::Int(values) if !self.is_null(row) => Some(values[row].into()),
            Values::Long(values) if !self.is_null(row) => Some(values[row]),
            _ => None,
        }
    }

    #[inline]
    pub fn bytes(&self, row: usize) -> Option<&[u8]> {
        match &self.values {
            Values::Bytes(strings) if !self.is_null(row) => Some(strings.get(row)),
            _ => None,
        }
    }

    pub fn text(&self, row: usize) -> Option<&str> {
        str::from_utf8(self.bytes(row)?).ok()
    }

    /// The column of all rows' items, and this row's share of it.
    #[inline]
    pub fn items(&self, row: usize) -> Option<(&Self, Range<usize>)> {
        match &self.values {
            Values::List(offsets, items) if !self.is_null(row) => {
                Some((items, offsets.items(row..row + 1)))
            }
            _ => None,
        }
    }

    /// A struct's fields.
    #[inline]
    pub fn fields(&self) -> &[Self] {
        match &self.values {
            Values::Struct(rows) => &rows.columns,
            _ => &[],
        }
    }

    /// A map's keys and values for all rows, and this row's share of them.
    #[inline]
    pub fn pairs(&self, row: usize) -> Option<(&[i32], &Self, Range<usize>)> {
        let (pairs, range) = self.items(row)?;
        match pairs.fields() {
            [Self { values: Values::Int(keys), .. }, values] => Some((keys, values, range)),
            _ => None,
        }
    }

    #[inline]
    pub fn lookup(&self, row: usize, key: i32) -> Option<Datum<'_>> {
        let (keys, values, mut range) = self.pairs(row)?;
        values.datum(range.find(|at| keys[*at] == key)?)
    }

    /// The number of leading rows that pass. The column must be sorted.
    #[inline]
    pub fn partition_point(&self, passes: impl Fn(Option<Datum>) -> bool) -> usize {
        let mut first = 0;
        let mut end = self.count();
        while first < end {
            let middle = first.midpoint(end);
            if passes(self.datum(middle)) { first = middle + 1 } else { end = middle }
        }
        first
    }

    /// Pushes a value that the column's type [holds](Primitive::holds), or a null.
    #[inline]
    pub fn push(&mut self, datum: Option<Datum>) -> Result<()> {
        match (&mut self.values, datum) {
            (_, None) => self.push_nulls(1),
            (Values::Boolean(values), Some(Datum::Boolean(value))) => values.push(value),
            (Values::Int(values), Some(Datum::Long(value))) => values.push(value as i32),
            (Values::Long(values), Some(Datum::Long(value))) => values.push(value),
            (Values::Float(values), Some(Datum::Double(value))) => values.push(value as f32),
            (Values::Double(values), Some(Datum::Double(value))) => values.push(value),
            (Values::Decimal(values), Some(Datum::Decimal(value))) => values.push(value),
            (Values::Bytes(strings), Some(Datum::Bytes(value))) => strings.push(value),
            _ => return Err(mismatch()),
        }
        Ok(())
    }

    /// A null's slot holds zero or nothing, so clearing `nulls` turns nulls into those.
    #[inline]
    pub fn push_nulls(&mut self, count: usize) {
        if count > 0 {
            self.push_some_nulls(count);
        }
    }

    fn push_some_nulls(&mut self, count: usize) {
        let old = self.count();
        let new = self.count() + count;
        self.nulls.resize(old, false);
        self.nulls.resize(new, true);
        match_values!(&mut self.values, (vector) => vector.resize(new, Default::default()),
            Values::Nothing(length) => *length = new,
            Values::Bytes(strings) => (0..count).for_each(|_| {
                strings.bytes.resize(strings.bytes.len() + strings.null_width, 0);
                strings.offsets.end_row(strings.bytes.len());
            }),
            Values::List(offsets, items) => offsets.0.resize(new + 1, items.count() as i32),
            Values::Struct(rows) => {
                rows.count = new;
                rows.columns.iter_mut().for_each(|column| column.push_nulls(count));
            }
        )
    }

    /// Gives a value to a row of a `long` column.
    pub fn set_long(&mut self, row: usize, value: i64) {
        if let Values::Long(values) = &mut self.values {
            values[row] = value;
            if let Some(null) = self.nulls.get_mut(row) {
                *null = false;
            }
        }
    }

    /// Removes the rows from `count` on, and keeps their room.
    pub fn truncate(&mut self, count: usize) {
        self.nulls.truncate(count);
        match_values!(&mut self.values, (vector) => vector.truncate(count),
            Values::Nothing(length) => *length = count,
            Values::Bytes(strings) => {
                strings.offsets.0.truncate(count + 1);
                strings.bytes.truncate(strings.offsets.0[count] as usize);
            }
            Values::List(offsets, items) => {
                offsets.0.truncate(count + 1);
                items.truncate(offsets.0[count] as usize);
            }
            Values::Struct(rows) => rows.truncate(count),
        )
    }

    /// An empty column of the same type.
    pub fn empty_like(&self) -> Self {
        Self::from(match &self.values {
            Values::Nothing(_) => Values::Nothing(0),
            Values::Boolean(_) => Values::Boolean(Vec::new()),
            Values::Int(_) => Values::Int(Vec::new()),
            Values::Long(_) => Values::Long(Vec::new()),
            Values::Float(_) => Values::Float(Vec::new()),
            Values::Double(_) => Values::Double(Vec::new()),
            Values::Decimal(_) => Values::Decimal(Vec::new()),
            Values::Bytes(old) => {
                Values::Bytes(ByteStrings { null_width: old.null_width, ..Default::default() })
            }
            Values::List(_, items) => return Self::list_of(items.empty_like()),
            Values::Struct(rows) => Values::Struct(rows.empty_like()),
        })
    }

    /// A copy of one row.
    pub fn only(&self, row: usize) -> Result<Self> {
        let mut copy = self.empty_like();
        copy.extend_from(self, row..row + 1).map(|()| copy)
    }

    /// Appends rows of a column of the same type.
    pub fn extend_from(&mut self, other: &Self, rows: Range<usize>) -> Result<()> {
        if let Some(nulls @ [_, ..]) = other.nulls.get(rows.start..rows.end.min(other.nulls.len()))
        {
            self.nulls.resize(self.count(), false);
            self.nulls.extend_from_slice(nulls);
        }
        match_values!((&mut self.values, &other.values), (ours, theirs) => ours.extend_from_slice(&theirs[rows]),
            (Values::Nothing(count), _) => *count += rows.len(),
            (Values::Bytes(ours), Values::Bytes(theirs)) => {
                ours.bytes.extend_from_slice(&theirs.bytes[theirs.offsets.items(rows.clone())]);
                ours.offsets.extend_from(&theirs.offsets, rows);
            }
            (Values::List(offsets, items), Values::List(their_offsets, their_items)) => {
                items.extend_from(their_items, their_offsets.items(rows.clone()))?;
                offsets.extend_from(their_offsets, rows);
            }
            (Values::Struct(ours), Values::Struct(theirs)) => ours.extend_from(theirs, rows)?,
            _ => return Err(mismatch()),
        );
        Ok(())
    }

    /// The most that these rows take in Arrow's buffers.
    pub fn size_of(&self, rows: Range<usize>) -> usize {
        let validity = rows.len().div_ceil(8);
        let offsets_size = 4 * (rows.len() + 1);
        validity
            + match_values!(&self.values, (vector) => size_of_val(&vector[rows]),
                Values::Nothing(_) => return 0,
                Values::Bytes(strings) => offsets_size + strings.offsets.items(rows).len(),
                Values::List(offsets, items) => offsets_size + items.size_of(offsets.items(rows)),
                Values::Struct(fields) => fields.size_of(rows),
            )
    }

    /// Makes room for `factor` times the present contents.
    pub fn reserve_times(&mut self, factor: f32) {
        fn reserve<T>(vector: &mut Vec<T>, factor: f32) {
            vector.reserve_exact((vector.len() as f32 * (factor - 1.0)) as usize);
        }
        reserve(&mut self.nulls, factor);
        match_values!(&mut self.values, (vector) => reserve(vector, factor),
            Values::Nothing(_) => {}
            Values::Bytes(strings) => {
                reserve(&mut strings.offsets.0, factor);
                reserve(&mut strings.bytes, factor);
            }
            Values::List(offsets, items) => {
                reserve(&mut offsets.0, factor);
                items.reserve_times(factor);
            }
            Values::Struct(rows) => rows.reserve_times(factor),
        )
    }
}

/// Columns of equal length.
#[derive(Clone, Debug, Default)]
pub struct Frame {
    pub count: usize,
    pub columns: Vec<Column>,
}

impl Frame {
    pub fn new(empty_columns: impl IntoIterator<Item = Column>) -> Self {
        Self { count: 0, columns: empty_columns.into_iter().collect() }
    }

    /// With a column for each field of a kind of file.
    pub fn for_records(kind: FileKind, partition: &[PartitionField]) -> Self {
        Self::new(kind.fields().iter().map(|field| match field.shape {
            Shape::Partition => Self::new(partition.iter().map(|it| Column::of(it.kind))).into(),
            shape => Column::shaped(shape),
        }))
    }

    pub fn empty_like(&self) -> Self {
        Self::new(self.columns.iter().map(Column::empty_like))
    }

    pub fn extend_from(&mut self, other: &Self, rows: Range<usize>) -> Result<()> {
        self.count += rows.len();
        let mut pairs = self.columns.iter_mut().zip(&other.columns);
        pairs.try_for_each(|(ours, theirs)| ours.extend_from(theirs, rows.clone()))
    }

    pub fn truncate(&mut self, count: usize) {
        self.count = count;
        self.columns.iter_mut().for_each(|column| column.truncate(count));
    }

    /// Appends one row, given for each position a column and a row of it.
    pub fn push_cells<'a>(&mut self, cell: impl Fn(usize) -> (&'a Column, usize)) -> Result<()> {
        self.count += 1;
        self.columns.iter_mut().enumerate().try_for_each(|(position, column)| {
            match cell(position) {
                (other, row) if other.is_null(row) => column.push(None),
                (other, row) => column.extend_from(other, row..row + 1),
            }
        })
    }

    /// A copy of the given rows.
    pub fn select(&self, rows: &[usize]) -> Result<Self> {
        let mut selected = self.empty_like();
        for run in rows.chunk_by(|row, next| row + 1 == *next) {
            selected.extend_from(self, run[0]..run[0] + run.len())?;
        }
        Ok(selected)
    }

    pub fn size_of(&self, rows: Range<usize>) -> usize {
        self.columns.iter().map(|column| column.size_of(rows.clone())).sum()
    }

    pub fn size(&self) -> usize {
        self.size_of(0..self.count)
    }

    /// The memory that the columns take besides their values.
    pub fn overhead(&self) -> usize {
        fn of(column: &Column) -> usize {
            let inner = match &column.values {
                Values::List(_, items) => of(items),
                Values::Struct(fields) => fields.overhead(),
                _ => 0,
            };
            size_of::<Column>() + 16 + column.nulls.len() + inner
        }
        self.columns.iter().map(of).sum()
    }

    pub fn reserve_times(&mut self, factor: f32) {
        self.columns.iter_mut().for_each(|column| column.reserve_times(factor));
    }
}

impl Index<usize> for Frame {
    type Output = Column;

    #[inline]
    fn index(&self, position: usize) -> &Column {
        &self.columns[position]
    }
}

impl IndexMut<usize> for Frame {
    #[inline]
    fn index_mut(&mut self, position: usize) -> &mut Column {
        &mut self.columns[position]
    }
}

#[cold]
pub fn mismatch() -> Error {
    Error::invalid("a value does not have its column's type")
}
