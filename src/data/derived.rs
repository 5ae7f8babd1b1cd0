//! Values that a transform derives from a column: a row's partition, and its place in a sort order.

use arrow_array::cast::AsArray;
use arrow_array::{Array, RecordBatch};
use arrow_buffer::NullBuffer;

use super::schema::{Field, Kind};
use super::values::Cells;
use crate::columns::column::{Column, Frame};
use crate::spec::datum::Datum;
use crate::spec::partition::PartitionField;
use crate::spec::transform::Transform;
use crate::spec::types::Primitive;
use crate::{Error, Result};

#[derive(Clone, Copy, Debug)]
pub struct Term {
    pub source_id: i32,
    pub transform: Transform,
}

/// The spec that new files are of.
#[derive(Clone, Default)]
pub struct TargetSpec {
    pub id: i32,
    pub fields: Vec<PartitionField>,
    /// One for each field.
    pub terms: Vec<Term>,
}

impl TargetSpec {
    /// One row of a manifest's `partition` column.
    pub fn partition<'a>(
        &self,
        values: impl Iterator<Item = Result<Option<Datum<'a>>>>,
    ) -> Result<Column> {
        let mut frame = Frame::new(self.fields.iter().map(|it| Column::of(it.kind)));
        frame.count = 1;
        frame.columns.iter_mut().zip(values).try_for_each(|(column, value)| column.push(value?))?;
        Ok(frame.into())
    }
}

/// A term, for batches with certain fields.
pub struct Derived {
    pub transform: Transform,
    /// The source's positions, from the top through structs. It is empty if the term is always null.
    path: Vec<usize>,
    pub source: Field,
    kind: Primitive,
}

impl Derived {
    pub fn new(Term { source_id, transform }: Term, fields: &[Field]) -> Self {
        match find(fields, source_id).filter(|_| transform != Transform::Void) {
            Some((path, source, kind)) => Self { transform, path, source: source.clone(), kind },
            None => {
                let path = Vec::new();
                let kind = Primitive::Unknown;
                Self { transform, path, source: Field::required(source_id, "", kind), kind }
            }
        }
    }

    pub fn is_always_null(&self) -> bool {
        self.path.is_empty()
    }

    pub fn source_in(&self, batch: &RecordBatch) -> Cells {
        let Some((first, rest)) = self.path.split_first() else {
            return Cells::of(arrow_array::new_null_array(
                &arrow_schema::DataType::Null,
                batch.num_rows(),
            ));
        };
        rest.iter().fold(Cells::of(batch.column(*first).clone()), |outer, at| {
            let array = outer.array.as_struct().column(*at).clone();
            Cells { nulls: NullBuffer::union(outer.nulls.as_ref(), array.nulls()), array }
        })
    }

    #[inline(always)]
    pub fn of<'a>(&self, source: Option<Datum<'a>>) -> Result<Option<Datum<'a>>> {
        let Some(value) = source else { return Ok(None) };
        self.transform.apply(value, self.kind).map(Some).ok_or_else(|| self.no_result(value))
    }

    #[cold]
    fn no_result(&self, value: Datum) -> Error {
        let (transform, name) = (self.transform, &self.source.name);
        Error::invalid(format_args!("{transform:?} has no result for {value} in the column {name}"))
    }
}

fn find(fields: &[Field], id: i32) -> Option<(Vec<usize>, &Field, Primitive)> {
    fields.iter().enumerate().find_map(|(at, field)| match field.kind {
        Kind::Primitive(kind) if field.id == id => Some((vec![at], field, kind)),
        Kind::Struct => {
            let (rest, source, kind) = find(&field.children, id)?;
            Some(([vec![at], rest].concat(), source, kind))
        }
        _ => None,
    })
}
