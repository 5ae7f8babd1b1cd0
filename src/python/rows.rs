//! What `_rows` needs to read data files: which ones, and which of their rows are deleted.

use std::collections::VecDeque;
use std::sync::{Mutex, PoisonError};

use foldhash::HashMap;
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use pyo3::{PyTraverseError, PyVisit};
use roaring::RoaringTreemap;

use super::errors::detached;
use super::ffi::import_batch;
use super::filters::ProjectedFilter;
use super::planning::Scan;
use super::store::PythonStore;
use super::values;
use super::values::Object;
use crate::Result;
use crate::columns::batch::Batch;
use crate::columns::column::Frame;
use crate::expr::evidence::RowGroup;
use crate::expr::predicate::Predicate;
use crate::scan::deletes::sequence_number;
use crate::scan::positions::VectorRef;
use crate::scan::reads::{FileRead, Purpose};
use crate::scan::{keys, positions, reads};
use crate::spec::fields::entry;

#[derive(IntoPyObject)]
struct DataFileRead<'py> {
    path: String,
    format: String,
    spec_id: i32,
    partition: Object<'py>,
    records: Option<i64>,
    sequence_number: i64,
    first_row_id: Option<i64>,
    undecided: Vec<u32>,
    position_deletes: Vec<usize>,
    equality_scopes: Vec<usize>,
}

#[derive(IntoPyObject)]
struct DeleteFileRead<'py> {
    path: String,
    format: String,
    records: Option<i64>,
    sequence_number: i64,
    offset: Option<i64>,
    size: Option<i64>,
    equality_ids: Object<'py>,
}

fn text(rows: &Frame, position: usize, row: usize) -> String {
    rows[position].text(row).unwrap_or_default().into()
}

#[pyclass(module = "floeberg._native")]
pub struct Reads {
    /// Only to make it `Sync`.
    reads: Mutex<reads::Reads>,
    wave: VecDeque<FileRead>,
    fetcher: Py<PyAny>,
}

impl Reads {
    fn core(&mut self) -> &mut reads::Reads {
        self.reads.get_mut().unwrap_or_else(PoisonError::into_inner)
    }
}

#[pymethods]
impl Reads {
    #[new]
    #[pyo3(signature = (scan, purpose, delete_scan=None))]
    fn new(
        py: Python<'_>,
        scan: &Scan,
        purpose: Purpose,
        delete_scan: Option<&Scan>,
    ) -> PyResult<Self> {
        let delete_scan = &delete_scan.unwrap_or(scan).scan;
        let reads = detached(py, || reads::Reads::new(scan.scan.clone(), delete_scan, purpose))?;
        Ok(Self { reads: reads.into(), wave: VecDeque::new(), fetcher: scan.fetcher.clone_ref(py) })
    }

    fn __iter__(this: Bound<'_, Self>) -> Bound<'_, Self> {
        this
    }

    fn __next__<'py>(&mut self, py: Python<'py>) -> PyResult<Option<DataFileRead<'py>>> {
        while self.wave.is_empty() {
            let reads = self.core();
            let Some(wave) = detached(py, || reads.next_wave())? else { break };
            self.wave = wave.into();
        }
        let Some(read) = self.wave.pop_front() else { return Ok(None) };
        let (Batch { rows, file }, row) = (&*read.batch, read.row);
        Ok(Some(DataFileRead {
            path: text(rows, entry::FILE_PATH, row),
            format: text(rows, entry::FILE_FORMAT, row),
            spec_id: file.spec_id(),
            partition: values::partition(py, &file.partition, &rows[entry::PARTITION], row)?,
            records: rows[entry::RECORD_COUNT].long(row),
            sequence_number: read.sequence_number(),
            first_row_id: rows[entry::FIRST_ROW_ID].long(row),
            undecided: read.undecided,
            position_deletes: read.position_deletes,
            equality_scopes: read.equality_scopes,
        }))
    }

    /// The rows of the files that were passed over so far.
    #[getter]
    fn counted(&mut self) -> i64 {
        self.core().counted
    }

    /// Data files refer to these by their places.
    fn delete_files<'py>(&mut self, py: Python<'py>) -> PyResult<Vec<DeleteFileRead<'py>>> {
        let reads::Reads { deletes, index, .. } = self.core();
        let files = index.files.iter().map(|file| {
            let (rows, row) = (&deletes[file.batch].rows, file.row);
            let ids = entry::EQUALITY_IDS;
            Ok(DeleteFileRead {
                path: text(rows, entry::FILE_PATH, row),
                format: text(rows, entry::FILE_FORMAT, row),
                records: rows[entry::RECORD_COUNT].long(row),
                sequence_number: sequence_number(rows, row),
                offset: rows[entry::CONTENT_OFFSET].long(row),
                size: rows[entry::CONTENT_SIZE].long(row),
                equality_ids: values::plain(py, entry::FIELDS[ids].shape, &rows[ids], row)?,
            })
        });
        files.collect()
    }

    fn equality_scopes(&mut self) -> Vec<Vec<usize>> {
        self.core().index.scopes.clone()
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.fetcher)
    }
}

/// Tells which of a data file's row groups a filter may match.
#[pyclass(frozen, module = "floeberg._native")]
pub struct RowGroupFilter(Predicate);

#[pymethods]
impl RowGroupFilter {
    #[new]
    fn new(filter: ProjectedFilter) -> PyResult<Self> {
        Ok(Self(filter.predicate()?))
    }

    fn may_match(&self, group: RowGroup) -> bool {
        self.0.may_match(&&group)
    }
}

/// Of the deleted rows of one data file.
#[pyclass(frozen, module = "floeberg._native")]
pub struct Positions(RoaringTreemap);

#[pyfunction]
pub fn near_vectors(vectors: Vec<VectorRef>) -> Vec<Vec<usize>> {
    positions::near_groups(&vectors)
}

#[pyfunction]
pub fn read_vectors(fetcher: &Object, group: Vec<VectorRef>) -> PyResult<Vec<Positions>> {
    let store = PythonStore::of(fetcher)?;
    let vectors = detached(fetcher.py(), || positions::read_vectors(&*store, &group))?;
    Ok(vectors.into_iter().map(Positions).collect())
}

#[pyfunction]
pub fn positions_by_path(
    py: Python<'_>,
    location: &str,
    batches: Vec<Object>,
) -> PyResult<HashMap<String, Positions>> {
    let batches = batches.iter().map(import_batch).collect::<PyResult<Vec<_>>>()?;
    let mut by_path = HashMap::default();
    detached(py, || {
        batches.iter().try_for_each(|rows| positions::group_positions(rows, &mut by_path))
    })
    .map_err(|error| error.in_file(location))?;
    Ok(by_path.into_iter().map(|(path, positions)| (path, Positions(positions))).collect())
}

/// The bits of a boolean array.
#[pyfunction]
pub fn live_rows<'py>(
    py: Python<'py>,
    deleted: Vec<PyRef<Positions>>,
    start: u64,
    count: u64,
) -> Bound<'py, PyBytes> {
    PyBytes::new(py, &positions::live_rows(deleted.iter().map(|it| &it.0), start..start + count))
}

#[pyclass(module = "floeberg._native")]
#[derive(Default)]
pub struct KeyMap(keys::KeyMap);

#[pymethods]
impl KeyMap {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    fn __len__(&self) -> usize {
        self.0.len()
    }

    fn insert_all(&mut self, keys: &Object, number: i64) -> PyResult<()> {
        let batch = import_batch(keys)?;
        Ok(detached(keys.py(), || self.0.insert(&batch, |_| number))?)
    }

    /// Each key's number is that of its row.
    fn insert_rows(&mut self, keys: &Object) -> PyResult<()> {
        let batch = import_batch(keys)?;
        Ok(detached(keys.py(), || self.0.insert(&batch, |row| row as i64))?)
    }

    /// The bits of a boolean array, set for each row unless its key has a greater number.
    fn not_above<'py>(&self, keys: &Object<'py>, limit: i64) -> PyResult<Bound<'py, PyBytes>> {
        let batch = import_batch(keys)?;
        let mut bits = vec![0xff_u8; batch.num_rows().div_ceil(8)];
        let clear = |row: usize, number| bits[row / 8] &= !(u8::from(number > limit) << (row % 8));
        detached(keys.py(), || self.0.look_up(&batch, clear))?;
        Ok(PyBytes::new(keys.py(), &bits))
    }

    /// The numbers of the rows whose keys are known, in their order.
    fn numbers(&self, keys: &Object) -> PyResult<Vec<i64>> {
        let (batch, mut numbers) = (import_batch(keys)?, Vec::new());
        detached(keys.py(), || self.0.look_up(&batch, |_, number| numbers.push(number)))?;
        Ok(numbers)
    }
}
