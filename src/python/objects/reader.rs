//! Reads a file into PyIceberg's own objects.

use std::ops::Range;
use std::sync::{Arc, Mutex, Weak};

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyList;

use super::classes::{ClassArguments, RecordClass, RecordClasses, instance};
use super::lazy::LazyValues;
use super::shared::{SHARED_BYTES, SharedBatch};
use crate::columns::batch::Batch;
use crate::python::arguments::LoadedFile;
use crate::python::errors::detached;
use crate::python::ffi;
use crate::python::values::{Object, record_data};
use crate::read::request::{Projection, Request, Statuses};
use crate::read::waves::{Job, Reader};
use crate::scan::planner::OBJECT_BYTES;
use crate::spec::fields::{FieldSet, FileKind, entry};
use crate::spec::inheritance::Inheritance;

impl SharedBatch {
    fn lazy<'py>(
        self: &Arc<Self>,
        py: Python<'py>,
        class: &RecordClass,
        row: usize,
    ) -> PyResult<Object<'py>> {
        instance(&class.class, Bound::new(py, LazyValues::new(self.clone(), row))?.as_any())
    }

    pub fn data_file<'py>(self: &Arc<Self>, py: Python<'py>, row: usize) -> PyResult<Object<'py>> {
        let data_file = self.lazy(py, &self.classes.data_file, row)?;
        ffi::set_attribute(
            &data_file,
            intern!(py, "_spec_id"),
            &self.value(py, row, Some(entry::SPEC_ID))?,
        )?;
        Ok(data_file)
    }

    fn append_entries(
        self: &Arc<Self>,
        rows: Range<usize>,
        entries: &Bound<PyList>,
    ) -> PyResult<()> {
        let py = entries.py();
        let RecordClasses { entry, data_file_index, .. } = &*self.classes;
        let mut items = vec![py.None().into_bound(py); entry.positions.len()];
        let batch = self.batch();
        for row in rows.clone() {
            for (index, (item, position)) in items.iter_mut().zip(&entry.positions).enumerate() {
                // Neighbours mostly have the same snapshot and sequence numbers, and share them.
                let repeats = |at: usize| batch.rows[at].long(row) == batch.rows[at].long(row - 1);
                if Some(index) == *data_file_index {
                    *item = self.data_file(py, row)?;
                } else if row == rows.start || !position.is_some_and(repeats) {
                    *item = self.value(py, row, *position)?;
                }
            }
            entries.append(instance(&entry.class, PyList::new(py, &items)?.as_any())?)?;
        }
        Ok(())
    }

    fn append_manifests(
        self: &Arc<Self>,
        mut rows: Range<usize>,
        manifests: &Bound<PyList>,
    ) -> PyResult<()> {
        let py = manifests.py();
        let class = &self.classes.manifest_file;
        rows.try_for_each(|row| manifests.append(self.lazy(py, class, row)?))
    }
}

#[pyclass(frozen, module = "floeberg._native")]
pub struct Classes {
    pub classes: Arc<RecordClasses>,
    /// The batch that small manifests join, for as long as some entry keeps it alive.
    shared: Mutex<Weak<SharedBatch>>,
}

impl Classes {
    pub fn records(&self, kind: FileKind, batch: Batch) -> Arc<SharedBatch> {
        SharedBatch::new(kind, batch, self.classes.clone())
    }

    /// The shared batch that takes these rows, and their place in it.
    fn share(&self, kind: FileKind, batch: Batch) -> (Arc<SharedBatch>, Range<usize>) {
        let count = batch.rows.count;
        let is_small = kind == FileKind::Manifest && batch.rows.size() < SHARED_BYTES / 4;
        let Some(mut shared) = is_small.then(|| self.shared.try_lock().ok()).flatten() else {
            return (self.records(kind, batch), 0..count);
        };
        if let Some(records) = shared.upgrade()
            && let Some(start) = records.absorb(&batch)
        {
            return (records, start..start + count);
        }
        let records = self.records(kind, batch);
        *shared = Arc::downgrade(&records);
        (records, 0..count)
    }

    /// Appends the entries that pass. Their rows are copied, so that they keep no others alive.
    fn append_passing(
        &self,
        batch: Batch,
        filter: &Object,
        entries: &Bound<PyList>,
    ) -> PyResult<()> {
        let py = filter.py();
        let count = batch.rows.count;
        let records = self.records(FileKind::Manifest, batch);
        let all = PyList::empty(py);
        ffi::in_one_go(py, || records.append_entries(0..count, &all))?;

        let mut rows = Vec::new();
        let mut views = Vec::new();
        for (row, entry) in all.iter().enumerate() {
            let data_file = record_data(&entry)?.get_item(self.classes.data_file_index)?;
            let view = record_data(&data_file)?.cast_into::<LazyValues>()?;
            if ffi::call(filter, (&entry,))?.is_truthy()? {
                entries.append(entry)?;
                rows.push(row);
                views.push(view);
            }
        }
        if rows.is_empty() {
            return Ok(());
        }
        let (copies, places) = self.share(FileKind::Manifest, records.copy_of(&rows)?);
        for (view, place) in views.iter().zip(places) {
            let mut view = view.try_borrow_mut()?;
            view.records = copies.clone();
            view.row = place;
        }
        Ok(())
    }

    fn objects<'py>(
        &self,
        py: Python<'py>,
        job: Job,
        filter: Option<&Object>,
    ) -> PyResult<Bound<'py, PyList>> {
        let kind = job.request.projection.kind;
        let objects = PyList::empty(py);
        let mut reader = Reader::of(job).kept(OBJECT_BYTES);
        while let Some(wave) = detached(py, || reader.next().transpose())? {
            if let Some(filter) = filter {
                wave.into_iter().try_for_each(|it| self.append_passing(it, filter, &objects))?;
                continue;
            }
            let mut shared = wave.into_iter().map(|batch| self.share(kind, batch));
            ffi::in_one_go(py, || {
                shared.try_for_each(|(records, rows)| match kind {
                    FileKind::Manifest => records.append_entries(rows, &objects),
                    FileKind::List => records.append_manifests(rows, &objects),
                })
            })?;
        }
        Ok(objects)
    }
}

#[pymethods]
impl Classes {
    #[new]
    fn new(classes: ClassArguments) -> PyResult<Self> {
        Ok(Self { classes: Arc::new(RecordClasses::new(classes)?), shared: Mutex::default() })
    }

    #[pyo3(signature = (file, *, inheritance, statuses, filter))]
    fn entries<'py>(
        &self,
        py: Python<'py>,
        file: LoadedFile,
        inheritance: Inheritance,
        statuses: Statuses,
        filter: Option<Object>,
    ) -> PyResult<Bound<'py, PyList>> {
        let request = Request::entries(Projection::entries(FieldSet::ALL, None), statuses);
        let request = Request { is_held_long: filter.is_none(), ..request };
        self.objects(py, file.job(Some(inheritance), request), filter.as_ref())
    }

    fn manifests<'py>(&self, py: Python<'py>, file: LoadedFile) -> PyResult<Bound<'py, PyList>> {
        self.objects(py, file.job(None, Request::list(FieldSet::ALL)), None)
    }
}
