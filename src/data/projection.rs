//! Gives a decoded batch the table's fields, names and types.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{
    Array, ArrayRef, BooleanArray, FixedSizeListArray, GenericListArray, ListArray, MapArray,
    OffsetSizeTrait, RecordBatch, StructArray, make_array, new_null_array,
};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::DataType;
use arrow_select::filter::filter;

use super::layout::{Stored, children_of};
use super::schema::{Field, Kind, entries_field};
use super::values::{array_of, promoted, with_keys_of};
use crate::spec::datum::Datum;
use crate::spec::types::Primitive;
use crate::{Error, Result};

/// A file's identity partition values, by field id, encoded as bounds are.
pub type Constants = [(i32, Vec<u8>)];

/// `stored` describes the batch's columns.
pub fn project(
    batch: &RecordBatch,
    stored: &Stored,
    wanted: &[Field],
    constants: &Constants,
) -> Result<Vec<ArrayRef>> {
    let projector = Projector { constants, hidden: None };
    projector.fields(batch.columns(), batch.num_rows(), &stored.children, wanted)
}

/// Projects rows that a caller gives, which go by their ids or their names.
pub fn project_given(batch: &RecordBatch, wanted: &[Field]) -> Result<RecordBatch> {
    let stored = Stored::given(batch, wanted);
    let columns = project(batch, &stored, wanted, &[]).map_err(Error::as_invalid)?;
    Ok(struct_of(wanted, columns, None, batch.num_rows(), |_| false)?.into())
}

/// The partition value that takes the place of a field's column, if one does.
pub fn constant_for<'a>(
    id: i32,
    stored: Option<&Stored>,
    constants: &'a Constants,
) -> Option<&'a [u8]> {
    let (_, value) = constants.iter().find(|(known, _)| *known == id)?;
    stored.is_none_or(|it| it.is_guessed).then_some(value)
}

/// `is_ordered` tells of the dictionary at a place.
pub fn struct_of(
    fields: &[Field],
    columns: Vec<ArrayRef>,
    nulls: Option<NullBuffer>,
    rows: usize,
    is_ordered: impl Fn(usize) -> bool,
) -> Result<StructArray> {
    let described = fields.iter().zip(&columns).enumerate().map(|(at, (field, column))| {
        let is_dictionary = matches!(column.data_type(), DataType::Dictionary(..));
        let has_nulls = field.is_required && column.is_nullable();
        let field = field.arrow_field(column.data_type().clone(), has_nulls);
        field.with_dict_is_ordered(is_dictionary && is_ordered(at))
    });
    Ok(StructArray::try_new_with_length(described.collect(), columns, nulls, rows)?)
}

/// PyArrow's casts refuse a required field with nulls, even where a struct around it is null.
fn without_hidden_nulls(column: ArrayRef, hidden: Option<&NullBuffer>) -> ArrayRef {
    if !column.nulls().zip(hidden).is_some_and(|(own, hidden)| hidden.contains(own)) {
        return column;
    }
    column.to_data().into_builder().nulls(None).build().map_or(column, make_array)
}

#[derive(Clone, Copy)]
struct Projector<'a> {
    constants: &'a Constants,
    /// The rows in which a struct around the fields is null.
    hidden: Option<&'a NullBuffer>,
}

impl Projector<'_> {
    fn fields(
        &self,
        columns: &[ArrayRef],
        rows: usize,
        stored: &[Stored],
        wanted: &[Field],
    ) -> Result<Vec<ArrayRef>> {
        let column = |(at, field): (usize, &Field)| {
            // Most files have the fields in the table's order.
            let mut places = (at..stored.len()).chain(0..at.min(stored.len()));
            let place = places.find(|it| stored[*it].id == Some(field.id));
            let own = place.and_then(|at| Some((columns.get(at)?, &stored[at])));
            let column = match (constant_for(field.id, own.map(|it| it.1), self.constants), own) {
                (None, Some((array, stored))) => self.field(array, stored, field),
                (None, None) => self.absent(field, rows),
                (constant, _) => repeated(field, constant, rows),
            };
            let column = column.map_err(|error| error.in_field(&field.name))?;
            Ok(without_hidden_nulls(column, self.hidden.filter(|_| field.is_required)))
        };
        wanted.iter().enumerate().map(column).collect()
    }

    /// A struct is null, unless a partition value lies within it.
    fn absent(&self, field: &Field, rows: usize) -> Result<ArrayRef> {
        if field.kind != Kind::Struct {
            return repeated(field, field.initial_default.as_deref(), rows);
        }
        let nulls = (!self.has_constant(field)).then(|| NullBuffer::new_null(rows));
        self.nested(&[], nulls, rows, &[], field)
    }

    fn has_constant(&self, field: &Field) -> bool {
        constant_for(field.id, None, self.constants).is_some()
            || field.children.iter().any(|it| self.has_constant(it))
    }

    fn nested(
        &self,
        columns: &[ArrayRef],
        nulls: Option<NullBuffer>,
        rows: usize,
        stored: &[Stored],
        wanted: &Field,
    ) -> Result<ArrayRef> {
        let fields = &wanted.children;
        let hidden = NullBuffer::union(self.hidden, nulls.as_ref());
        let inner = Projector { hidden: hidden.as_ref(), ..*self };
        let columns = inner.fields(columns, rows, stored, fields)?;
        let is_ordered = |at: usize| stored.iter().any(|it| it.is_ordered_as(&fields[at]));
        Ok(Arc::new(struct_of(fields, columns, nulls, rows, is_ordered)?))
    }

    /// For the items of a list or a map.
    fn within(&self) -> Self {
        Self { hidden: None, ..*self }
    }

    fn field(&self, array: &ArrayRef, stored: &Stored, wanted: &Field) -> Result<ArrayRef> {
        Ok(match (wanted.kind, array.data_type()) {
            (Kind::Primitive(kind), _) if wanted.as_dictionary => promoted(array, kind)?,
            (Kind::Primitive(kind), _) => with_keys_of(&stored.data_type, promoted(array, kind)?),
            (_, DataType::Null) => self.absent(wanted, array.len())?,
            (Kind::Struct, DataType::Struct(_)) => {
                let columns = array.as_struct().columns();
                let nulls = array.nulls().cloned();
                self.nested(columns, nulls, array.len(), &stored.children, wanted)?
            }
            (Kind::List, DataType::List(_)) => self.list(array.as_list::<i32>(), stored, wanted)?,
            (Kind::List, DataType::LargeList(_)) => {
                self.list(array.as_list::<i64>(), stored, wanted)?
            }
            (Kind::List, DataType::FixedSizeList(..)) => {
                self.list(&of_any_size(array.as_fixed_size_list())?, stored, wanted)?
            }
            (Kind::Map, DataType::Map(..)) => {
                self.map(array, array.as_map().offsets(), array.as_map().entries(), stored, wanted)?
            }
            (Kind::Map, DataType::List(pair))
                if matches!(pair.data_type(), DataType::Struct(_)) =>
            {
                let list = array.as_list::<i32>();
                self.map(array, list.offsets(), list.values().as_struct(), stored, wanted)?
            }
            _ => return Err(misfit()),
        })
    }

    fn list<Offset: OffsetSizeTrait>(
        &self,
        list: &GenericListArray<Offset>,
        stored: &Stored,
        wanted: &Field,
    ) -> Result<ArrayRef> {
        let ([stored], [element]) = (&stored.children[..], &wanted.children[..]) else {
            return Err(misfit());
        };
        let (offsets, items) = from_zero(list.offsets());
        let values = list.values().slice(items.start, items.len());
        let values = self.within().field(&values, stored, element)?;
        let field = element.arrow_field(values.data_type().clone(), values.is_nullable());
        let nulls = list.nulls().cloned();
        Ok(Arc::new(GenericListArray::try_new(field.into(), offsets, values, nulls)?))
    }

    fn map(
        &self,
        array: &ArrayRef,
        offsets: &OffsetBuffer<i32>,
        entries: &StructArray,
        stored: &Stored,
        wanted: &Field,
    ) -> Result<ArrayRef> {
        let (offsets, items) = from_zero(offsets);
        let entries = entries.slice(items.start, items.len());
        let sides = entries.columns().iter().zip(&stored.entries().children).zip(&wanted.children);
        let sides =
            sides.map(|((array, stored), wanted)| self.within().field(array, stored, wanted));
        let sides = sides.collect::<Result<Vec<_>>>()?;
        let are_pairs = children_of(&stored.entries().data_type).len() == 2;
        if !are_pairs || !matches!(&sides[..], [keys, _] if keys.logical_null_count() == 0) {
            return Err(misfit());
        }
        let entries = struct_of(&wanted.children, sides, None, entries.len(), |_| false)?;
        let field = entries_field(entries.fields().clone());
        let nulls = array.nulls().cloned();
        Ok(Arc::new(MapArray::try_new(field, offsets, entries, nulls, false)?))
    }
}

/// A slice of a list keeps the items of all rows. These are its own, and its offsets among them.
fn from_zero<Offset: OffsetSizeTrait>(
    offsets: &OffsetBuffer<Offset>,
) -> (OffsetBuffer<Offset>, Range<usize>) {
    let items = offsets[0].as_usize()..offsets[offsets.len() - 1].as_usize();
    match items.start {
        0 => (offsets.clone(), items),
        _ => (OffsetBuffer::from_lengths(offsets.lengths()), items),
    }
}

fn of_any_size(list: &FixedSizeListArray) -> Result<ListArray> {
    let size = list.value_length() as usize;
    let is_valid: BooleanArray = (0..list.len()).map(|row| Some(list.is_valid(row))).collect();
    let lengths = is_valid.values().iter().map(|it| if it { size } else { 0 });
    let values = filter(list, &is_valid)?.as_fixed_size_list().values().clone();
    let field = arrow_schema::Field::new_list_field(values.data_type().clone(), true).into();
    let offsets = OffsetBuffer::from_lengths(lengths);
    let nulls = list.nulls().cloned();
    Ok(ListArray::try_new(field, offsets, values, nulls)?)
}

/// One value, encoded as a bound is, or null, for each row.
pub fn repeated(field: &Field, value: Option<&[u8]>, rows: usize) -> Result<ArrayRef> {
    let (Kind::Primitive(kind), Some(bytes)) = (field.kind, value) else {
        return Ok(new_null_array(&field.arrow_type(), rows));
    };
    let opaque = (kind == Primitive::Opaque).then_some(Datum::Bytes(bytes));
    let value = kind.bound(bytes).or(opaque).ok_or_else(|| {
        Error::corrupt(format_args!("its partition value or its default is no {kind}"))
    })?;
    array_of(kind, std::iter::repeat_n(Some(value), rows))
}

fn misfit() -> Error {
    Error::corrupt("the column is nested otherwise than the table's field")
}
