//! A decoded batch that Python's objects point into, and the values that they take from it.

use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};

use pyo3::prelude::*;

use super::classes::{RecordClasses, instance};
use crate::Result;
use crate::columns::batch::Batch;
use crate::python::values;
use crate::python::values::Object;
use crate::spec::fields::{FORMATS, FileKind, Shape, entry, summary};

/// A batch's columns cost about 5 KB before they hold anything, so entries that are smaller than
/// this together share a batch with those of other manifests.
pub const SHARED_BYTES: usize = 128 << 10;

/// A batch that Python's objects point into.
pub struct SharedBatch {
    /// Written only to add the rows of another small manifest, and never waited for then.
    batch: RwLock<Batch>,
    pub kind: FileKind,
    pub classes: Arc<RecordClasses>,
}

impl SharedBatch {
    pub fn new(kind: FileKind, batch: Batch, classes: Arc<RecordClasses>) -> Arc<Self> {
        Arc::new(Self { batch: RwLock::new(batch), kind, classes })
    }

    pub fn batch(&self) -> RwLockReadGuard<'_, Batch> {
        self.batch.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// Adds a batch's rows if they fit, and tells where they begin.
    pub fn absorb(&self, other: &Batch) -> Option<usize> {
        let mut own = self.batch.try_write().ok()?;
        let start = own.rows.count;
        if own.rows.size() >= SHARED_BYTES || own.file.partition != other.file.partition {
            return None;
        }
        own.rows.extend_from(&other.rows, 0..other.rows.count).ok()?;
        if own.rows.size() >= SHARED_BYTES {
            own.rows = own.rows.clone();
        }
        Some(start)
    }

    /// A copy of these rows, which holds none of their neighbours, and no spare room.
    pub fn copy_of(&self, rows: &[usize]) -> Result<Batch> {
        let batch = self.batch();
        let selected = batch.rows.select(rows)?;
        let rows = if rows.len() > 1 { selected.clone() } else { selected };
        Ok(Batch { rows, file: batch.file.clone() })
    }

    /// The layout of the rows that are lazy: data files, or a list's manifests.
    pub fn positions(&self) -> &[Option<usize>] {
        match self.kind {
            FileKind::Manifest => &self.classes.data_file.positions,
            FileKind::List => &self.classes.manifest_file.positions,
        }
    }

    pub fn item<'py>(&self, py: Python<'py>, row: usize, index: usize) -> PyResult<Object<'py>> {
        self.value(py, row, self.positions()[index])
    }

    pub fn value<'py>(
        &self,
        py: Python<'py>,
        row: usize,
        position: Option<usize>,
    ) -> PyResult<Object<'py>> {
        let Some(position) = position else { return Ok(py.None().into_bound(py)) };
        let batch = self.batch();
        let (classes, column) = (&*self.classes, &batch.rows[position]);
        let member = |members: &[Py<PyAny>], index: usize| Ok(members[index].bind(py).clone());
        match self.kind.fields()[position].shape {
            Shape::Code(_) => {
                let members = match (self.kind, position) {
                    (FileKind::List, _) => &classes.manifest_contents,
                    (FileKind::Manifest, entry::STATUS) => &classes.statuses,
                    (FileKind::Manifest, _) => &classes.file_contents,
                };
                member(members, column.long(row).unwrap_or(0) as usize)
            }
            Shape::Format => {
                let index =
                    FORMATS.iter().position(|name| Some(name.as_bytes()) == column.bytes(row));
                member(&classes.formats, index.unwrap_or(0))
            }
            Shape::Partition => instance(
                &classes.record,
                &values::partition(py, &batch.file.partition, column, row)?,
            ),
            Shape::Summaries { .. } => values::list(py, column, row, |summaries, at| {
                let items = classes.summary.positions.iter().map(|position| match *position {
                    Some(it) => {
                        values::plain(py, summary::FIELDS[it].shape, &summaries.fields()[it], at)
                    }
                    None => Ok(py.None().into_bound(py)),
                });
                instance(&classes.summary.class, &values::collect(py, items)?)
            }),
            shape => values::plain(py, shape, column, row),
        }
    }
}
