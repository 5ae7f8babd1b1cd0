//! The rows of one data file. The columns that decide are decoded first, and the others only for
//! the rows that stay.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, Int64Array, RecordBatch};
use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder};

use super::file::{Block, File, Part, Stream};
use super::filter::matching_rows;
use super::input::{Download, Downloads, Input};
use super::projection::{repeated, struct_of};
use super::schema::{Columns, Field, reserved};
use super::task::DataFile;
use super::values::Cells;
use crate::deletes::keys::KeyMap;
use crate::deletes::loaded::FileDeletes;
use crate::deletes::positions::live_rows;
use crate::expr::predicate::Predicate;
use crate::io::Store;
use crate::{Error, Result};

/// What is wanted of every file.
pub struct Request {
    pub columns: Columns,
    pub filter: Predicate,
    /// The [branches](Field::end_of_branch) that lead to the filter's fields.
    pub filter_columns: Columns,
    /// If set, a row matches by having one of these keys in those fields. The filter then only has
    /// to be true for such rows.
    pub keys: Option<Arc<KeyMap>>,
}

pub struct FileRows {
    pub request: Arc<Request>,
    pub task: DataFile,
    pub deletes: FileDeletes,
}

impl FileRows {
    pub fn must_filter(&self) -> bool {
        self.task.must_filter || self.request.keys.is_some()
    }

    pub fn all_columns(&self) -> Vec<&Columns> {
        let keys = self.deletes.equalities.iter().map(|it| &it.columns);
        let tested = self.must_filter().then_some(&self.request.filter_columns);
        keys.chain(tested).chain([&self.request.columns]).collect()
    }

    /// The parts of the file that may have a row to keep.
    pub fn parts(&self, file: &File, store: &dyn Store) -> Result<Vec<Part>> {
        let Self { request, task, deletes } = self;
        let mut parts = file.parts();
        let rows = parts.last().map_or(0, |it| it.first_position.saturating_add(it.rows() as u64));
        if let Some(listed) = task.records.filter(|it| *it >= 0 && *it as u64 != rows) {
            return Err(Error::corrupt(format_args!(
                "it has {rows} rows, but its manifest lists {listed}"
            )));
        }
        if let Some(last) = deletes.vector.as_ref().and_then(|it| it.max()).filter(|it| *it >= rows)
        {
            return Err(Error::corrupt(format_args!(
                "it has {rows} rows, but its deletion vector has the position {last}"
            )));
        }
        if self.must_filter() {
            let Request { filter, filter_columns, .. } = &**request;
            parts = file.narrowed(parts, filter, filter_columns, &task.constants, |ranges| {
                let indexes = Arc::new(Download::new(&task.path, ranges));
                Downloads::start(store, vec![indexes.clone()])?.receive()?;
                Ok(Input::Ranges(indexes))
            })?;
        }
        file.plan_downloads(&mut parts, &task.path, &self.all_columns())?;
        Ok(parts)
    }

    pub fn read(self: Arc<Self>, file: &File, part: &Part) -> Result<Stream<RecordBatch>> {
        let kept = self.kept_rows(file, part)?;
        let count = kept.as_ref().map_or(part.rows(), BooleanBuffer::count_set_bits);
        if count == 0 {
            return Ok(Box::new(std::iter::empty()));
        }
        let kept = kept.filter(|_| count < part.rows());
        let blocks = file.read(part, &self.request.columns, &self.task.constants, kept.as_ref())?;
        let needs_positions = |it: &Field| matches!(it.id, reserved::POSITION | reserved::ROW_ID);
        let needs_positions = self.request.columns.iter().any(needs_positions);
        let stored = &file.stored().children;
        let is_ordered = |field| stored.iter().any(|it| it.is_ordered_as(field));
        let ordered: Vec<_> = self.request.columns.iter().map(is_ordered).collect();
        let mut positions = Positions { first: part.first_position, passed: 0, kept };
        let blocks = blocks.filter(|block| !matches!(block, Ok(Block { rows: 0, .. })));
        Ok(Box::new(blocks.map(move |block| {
            let Block { mut columns, rows } = block?;
            let positions = positions.take(if needs_positions { rows } else { 0 });
            for (field, column) in self.request.columns.iter().zip(&mut columns) {
                if field.id >= reserved::LAST_UPDATED {
                    *column = self.metadata_column(field, column, &positions)?;
                }
            }
            Ok(struct_of(&self.request.columns, columns, None, rows, |at| ordered[at])?.into())
        })))
    }

    /// A bit for each row of the part that is kept, or None if all are.
    fn kept_rows(&self, file: &File, part: &Part) -> Result<Option<BooleanBuffer>> {
        let Self { request, task, deletes } = self;
        let mask_by = |columns: &Columns, test: &dyn Fn(Vec<Cells>, usize) -> Result<_>| {
            let mut mask = BooleanBufferBuilder::new(0);
            for block in file.read(part, columns, &task.constants, None)? {
                let Block { columns, rows } = block?;
                mask.append_buffer(&test(columns.iter().map(Cells::at_end_of).collect(), rows)?);
            }
            Ok::<_, Error>(mask.finish())
        };
        let mut masks = Vec::new();
        if self.must_filter() {
            let ids = || request.filter_columns.iter().map(|it| it.end_of_branch().id);
            masks.push(mask_by(&request.filter_columns, &|cells, rows| match &request.keys {
                Some(keys) => Ok(!&keys.not_above(&cells, i64::MIN)?),
                None => matching_rows(&request.filter, &ids().zip(cells).collect(), rows),
            })?);
        }
        if masks.first().is_some_and(|it| it.count_set_bits() == 0) {
            return Ok(masks.pop());
        }
        for equalities in &deletes.equalities {
            masks.push(mask_by(&equalities.columns, &|keys, _| {
                equalities.keys.not_above(&keys, task.sequence_number)
            })?);
        }
        if deletes.vector.is_some() || !deletes.positions.is_empty() {
            let deleted = deletes.vector.iter().chain(&deletes.positions).map(|it| &**it);
            let rows = part.first_position..part.first_position + part.rows() as u64;
            masks.push(BooleanBuffer::new(live_rows(deleted, rows).into(), 0, part.rows()));
        }
        Ok(masks.into_iter().reduce(|left, right| &left & &right))
    }

    /// Where a row stores no lineage, it inherits that of its file.
    fn metadata_column(
        &self,
        field: &Field,
        stored: &ArrayRef,
        positions: &[i64],
    ) -> Result<ArrayRef> {
        let DataFile { path, first_row_id, sequence_number, .. } = &self.task;
        let own = stored.as_primitive_opt::<Int64Type>().into_iter().flatten();
        let values: Int64Array = match (field.id, first_row_id) {
            (reserved::FILE, _) => return repeated(field, Some(path.as_bytes()), stored.len()),
            (reserved::POSITION, _) => positions.to_vec().into(),
            (reserved::ROW_ID, Some(first)) => {
                own.zip(positions).map(|(id, at)| id.or(first.checked_add(*at))).collect()
            }
            (reserved::LAST_UPDATED, Some(_)) => {
                own.map(|it| it.or(Some(*sequence_number))).collect()
            }
            _ => return Ok(stored.clone()),
        };
        Ok(Arc::new(values))
    }
}

/// Gives the positions of a part's kept rows, in their order.
struct Positions {
    first: u64,
    passed: usize,
    kept: Option<BooleanBuffer>,
}

impl Positions {
    fn take(&mut self, count: usize) -> Vec<i64> {
        let start = self.passed;
        let rows: Vec<_> = match &self.kept {
            Some(kept) => kept.slice(start, kept.len() - start).set_indices().take(count).collect(),
            None => (0..count).collect(),
        };
        self.passed += rows.last().map_or(0, |last| last + 1);
        rows.into_iter().map(|row| self.first as i64 + (start + row) as i64).collect()
    }
}
