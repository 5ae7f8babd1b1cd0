//! PyIceberg's records, as cells for the writer.

use std::sync::Arc;

use pyo3::prelude::*;

use super::ingest;
use super::objects::classes::{RecordClass, RecordClasses};
use super::objects::lazy::LazyValues;
use super::objects::shared::SharedBatch;
use super::values::{Object, record_data};
use crate::columns::column::{Column, Frame};
use crate::spec::fields::{FieldSet, FileKind, Shape};
use crate::write::format::{Cell, Format};
use crate::{Error, Result};

/// Python's values wait here on their way to the writer.
pub struct CellBuffer {
    pub format: Format,
    classes: Arc<RecordClasses>,
    columns: Vec<Column>,
    /// The columns that hold a value of the current record.
    filled: FieldSet,
}

impl CellBuffer {
    pub fn new(format: Format, classes: Arc<RecordClasses>) -> Self {
        let columns = Frame::for_records(format.kind, &format.partition).columns;
        Self { format, classes, columns, filled: FieldSet::default() }
    }

    /// Calls `then` with an entry's or a manifest file's cells.
    pub fn with_cells<T>(
        &mut self,
        record: &Object,
        then: impl FnOnce(&Format, Cells) -> Result<T>,
    ) -> Result<T> {
        let classes = self.classes.clone();
        self.filled = FieldSet::default();
        if self.format.kind == FileKind::List {
            return self.finish(&classes.manifest_file, record, then);
        }
        self.take(&classes.entry, record)?;
        self.finish(
            &classes.data_file,
            &record_data(record)?.get_item(classes.data_file_index)?,
            then,
        )
    }

    /// Calls `then` with the cells of a data file that has no entry.
    pub fn with_file_cells<T>(
        &mut self,
        file: &Object,
        then: impl FnOnce(&Format, Cells) -> Result<T>,
    ) -> Result<T> {
        self.filled = FieldSet::default();
        self.finish(&self.classes.clone().data_file, file, then)
    }

    fn finish<T>(
        &mut self,
        class: &RecordClass,
        record: &Object,
        then: impl FnOnce(&Format, Cells) -> Result<T>,
    ) -> Result<T> {
        let stored = self.take(class, record)?;
        let batch = stored.as_ref().map(|(records, row)| (records.batch(), *row));
        let stored = batch.as_ref().map(|(batch, row)| (&batch.rows, *row));
        then(&self.format, Cells { buffer: self, stored, absent: &Column::default() })
    }

    fn put(&mut self, position: usize, value: &Object) -> Result<()> {
        let format = &self.format;
        let field = &format.kind.fields()[position];
        let column = &mut self.columns[position];
        self.filled = self.filled.with([position]);
        column.truncate(0);
        match field.shape {
            Shape::Partition => ingest::push_record(
                column,
                format.partition.iter().map(|it| Shape::Scalar(it.kind)),
                value,
            ),
            shape => ingest::push(column, shape, value),
        }
        .map_err(|error| error.in_field(field.name()))
    }

    /// Takes a record's values. Of a row that floeberg read it takes only those that Python has
    /// seen, and returns where the rest are.
    fn take(
        &mut self,
        class: &RecordClass,
        record: &Object,
    ) -> Result<Option<(Arc<SharedBatch>, usize)>> {
        let data = record_data(record)?;
        let Ok(view) = data.cast::<LazyValues>() else {
            // A record that was made for a later version goes on as the field table does.
            let next =
                class.positions.last().copied().flatten().map_or(usize::MAX, |last| last + 1);
            let later = (next..self.format.kind.fields().len()).map(Some);
            for (position, value) in
                class.positions.iter().copied().chain(later).zip(data.try_iter()?)
            {
                position.map_or(Ok(()), |position| self.put(position, &value?))?;
            }
            return Ok(None);
        };
        let view = view.try_borrow().map_err(PyErr::from)?.copy(data.py());
        if view.records.kind != self.format.kind {
            return Err(Error::invalid("a record is of the wrong class"));
        }
        let known = view.records.positions().iter().enumerate();
        for (index, position) in known.filter_map(|(index, position)| Some((index, (*position)?))) {
            match view.exposed(index) {
                Some(value) => self.put(position, value.bind(data.py()))?,
                // The spec's types may be wider than those of the file that the row is from.
                None if self.format.kind.fields()[position].shape == Shape::Partition => {
                    self.put(position, &data.get_item(index)?)?;
                }
                None => {}
            }
        }
        Ok(Some((view.records, view.row)))
    }
}

#[derive(Clone, Copy)]
pub struct Cells<'a> {
    buffer: &'a CellBuffer,
    stored: Option<(&'a Frame, usize)>,
    absent: &'a Column,
}

impl<'a> Cells<'a> {
    #[inline]
    pub fn at(self, position: usize) -> Cell<'a> {
        match self.stored {
            _ if self.buffer.filled.contains(position) => (&self.buffer.columns[position], 0),
            Some((rows, row)) => (&rows[position], row),
            None => (self.absent, 0),
        }
    }
}
