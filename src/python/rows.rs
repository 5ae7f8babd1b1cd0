//! The reader of data files. `_operations/read.py` has the other side.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arrow_array::RecordBatch;
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use pyo3::{IntoPyObjectExt, PyTraverseError, PyVisit};

use super::arrow::export::ArrowStream;
use super::changing::Upsert;
use super::errors::detached;
use super::ffi::{self, import_batch};
use super::filters::ProjectedFilter;
use super::planning::Scan;
use super::store::PythonStore;
use super::values::Object;
use crate::data::file::{Opener, OrcDecoder, Stream};
use crate::data::filter;
use crate::data::reader::{Pace, Read, Reader, Shared};
use crate::data::rows::Request;
use crate::data::schema::{Field, MappedField};
use crate::data::task::{DataFile, DeleteSet};
use crate::data::values::Cells;
use crate::deletes::loaded::Deletes;
use crate::maintain::compaction::{self, Rules};
use crate::scan::reads::{self, Identities, Purpose};
use crate::{Error, Result};

pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The files of a scan, planned as they are taken.
#[pyclass(frozen, module = "floeberg._native")]
pub struct Reads {
    reads: Arc<Mutex<reads::Reads>>,
    deletes: DeleteSet,
    python_store: Py<PyAny>,
}

#[pymethods]
impl Reads {
    #[new]
    fn new(
        py: Python<'_>,
        scan: &Scan,
        delete_scan: &Scan,
        purpose: Purpose,
        identities: Identities,
        next_row_id: Option<i64>,
    ) -> PyResult<Self> {
        let next_row_id = next_row_id.unwrap_or(i64::MAX);
        let new = || {
            reads::Reads::new(
                scan.scan.clone(),
                &delete_scan.scan,
                purpose,
                identities,
                next_row_id,
            )
        };
        let reads = detached(py, new)?;
        let python_store = scan.python_store.clone_ref(py);
        Ok(Self { deletes: reads.delete_set(), reads: Arc::new(reads.into()), python_store })
    }

    /// Takes all files. A group is its count of files, its bytes, whether it moves rows, and the
    /// fields of each of its files, in the order of `DataFileRead`.
    fn groups<'py>(&self, py: Python<'py>, rules: Rules) -> PyResult<Object<'py>> {
        let fields = |it: DataFile| {
            (
                it.path,
                it.format,
                it.size,
                it.records,
                it.sequence_number,
                it.first_row_id,
                it.constants,
                it.must_filter,
                it.position_deletes,
                it.equality_scopes,
            )
        };
        let groups = detached(py, || compaction::plan(&mut locked(&self.reads), rules))?;
        let groups = groups.into_iter().map(|it| {
            (it.count, it.bytes, it.moves_rows, Vec::from_iter(it.files.into_iter().map(fields)))
        });
        Vec::from_iter(groups).into_bound_py_any(py)
    }

    /// The fields of `DeleteSet`, and of each `DeleteFileRead` in it.
    fn delete_set<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        let files = self.deletes.files.iter().cloned().map(|it| {
            (
                it.path,
                it.format,
                it.records,
                it.offset,
                it.size,
                it.sequence_number,
                it.equality_ids,
            )
        });
        (files.collect::<Vec<_>>(), &self.deletes.scopes).into_bound_py_any(py)
    }

    /// The rows of the files that were passed over so far.
    #[getter]
    fn counted(&self) -> i64 {
        locked(&self.reads).counted
    }

    /// The files that were taken so far.
    #[getter]
    fn given(&self) -> usize {
        locked(&self.reads).given
    }

    #[getter]
    fn equality_ids(&self) -> BTreeSet<i32> {
        self.deletes.files.iter().flat_map(|it| &it.equality_ids).copied().collect()
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.python_store)
    }
}

/// A plan of floeberg's own, or the same as plain data.
#[derive(FromPyObject)]
enum Planned<'py, T: for<'a> FromPyObject<'a, 'py, Error = PyErr>> {
    Here(PyRef<'py, Reads>),
    Elsewhere(T),
}

#[pyclass(frozen, module = "floeberg._native")]
pub struct RowRequest(pub Arc<Request>);

#[pymethods]
impl RowRequest {
    #[new]
    fn new(
        columns: Vec<Field>,
        filter: ProjectedFilter,
        filter_columns: Vec<Field>,
        keys_of: Option<PyRef<Upsert>>,
    ) -> PyResult<Self> {
        let keys = keys_of.map(|it| it.0.numbers.clone());
        let columns = columns.into();
        let filter_columns = filter_columns.into();
        Ok(Self(Arc::new(Request { columns, filter: filter.predicate()?, filter_columns, keys })))
    }
}

/// It makes one pass at a time. All its passes share the delete files that it has read.
#[pyclass(module = "floeberg._native")]
pub struct RowReader {
    /// Only to make it `Sync`.
    state: Mutex<(Shared, Option<Reader>)>,
    python_store: Py<PyAny>,
}

impl RowReader {
    fn next_batches(&self) -> Result<Vec<Read>> {
        match &mut *locked(&self.state) {
            (shared, Some(reader)) => reader.next_batches(shared),
            (_, None) => Err(Error::invalid("no pass has been started")),
        }
    }

    /// Gives `each` what is left of the pass.
    pub fn drain(&self, mut each: impl FnMut(Vec<Read>) -> Result<()>) -> Result<()> {
        loop {
            match self.next_batches()? {
                batches if batches.is_empty() => return Ok(()),
                batches => each(batches)?,
            }
        }
    }

    pub fn with_shared<T>(&self, work: impl FnOnce(&mut Shared) -> T) -> T {
        work(&mut locked(&self.state).0)
    }

    pub fn start_pass(&self, request: &RowRequest, files: Stream<DataFile>, pace: Pace) {
        locked(&self.state).1 = Some(Reader::new(request.0.clone(), files, pace));
    }
}

#[pymethods]
impl RowReader {
    #[new]
    fn new(
        python_store: Object,
        deletes: Planned<DeleteSet>,
        key_columns: Vec<Field>,
        mapping: Option<Vec<MappedField>>,
        decode_orc: Py<PyAny>,
    ) -> PyResult<Self> {
        let opener = Arc::new(Opener::new(mapping, Arc::new(orc_decoder(decode_orc))));
        let deletes = match deletes {
            Planned::Here(reads) => reads.deletes.clone(),
            Planned::Elsewhere(deletes) => deletes,
        };
        let store = PythonStore::of(&python_store)?;
        let deletes = Deletes::new(deletes, key_columns, &opener);
        Ok(Self {
            state: (Shared { store, opener, deletes }, None).into(),
            python_store: python_store.unbind(),
        })
    }

    fn start(&mut self, request: &RowRequest, files: Planned<Vec<DataFile>>, pace: Pace) {
        let files: Stream<DataFile> = match files {
            Planned::Here(reads) => {
                let reads = reads.reads.clone();
                Box::new(std::iter::from_fn(move || locked(&reads).next()))
            }
            Planned::Elsewhere(files) => Box::new(files.into_iter().map(Ok)),
        };
        self.start_pass(request, files, pace);
    }

    /// The next batches, in one stream for each run of the same schema. None are left at the end.
    fn take(&mut self, py: Python<'_>) -> PyResult<Vec<ArrowStream>> {
        let batches = detached(py, || self.next_batches())?;
        let batches: Vec<_> = batches.into_iter().map(|it| it.batch).collect();
        let runs = batches.chunk_by(|batch, next| batch.schema_ref() == next.schema_ref());
        runs.map(|run| ArrowStream::of_batches(py, run[0].schema(), run.to_vec())).collect()
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.python_store)
    }
}

fn orc_decoder(function: Py<PyAny>) -> OrcDecoder {
    Box::new(move |bytes, names| {
        let batches = Python::attach(|py| {
            let batches: Vec<Object> = ffi::call(function.bind(py), (bytes, names))?.extract()?;
            batches.iter().map(import_batch).collect::<PyResult<_>>()
        });
        batches.map_err(Error::corrupt)
    })
}

fn cells_of(batch: &RecordBatch) -> Vec<Cells> {
    batch.columns().iter().cloned().map(Cells::of).collect()
}

/// The bits of a boolean array. The batch has a column for each of the `field_ids`.
#[pyfunction]
pub fn matching_rows<'py>(
    filter: ProjectedFilter,
    field_ids: Vec<i32>,
    columns: &Object<'py>,
) -> PyResult<Bound<'py, PyBytes>> {
    let predicate = filter.predicate()?;
    let batch = import_batch(columns)?;
    let cells = field_ids.into_iter().zip(cells_of(&batch)).collect();
    let bits =
        detached(columns.py(), || filter::matching_rows(&predicate, &cells, batch.num_rows()))?;
    Ok(PyBytes::new(columns.py(), &bits.sliced()))
}
