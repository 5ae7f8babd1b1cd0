//! What maintenance needs to know before it deletes a file.

use std::collections::BTreeMap;

use foldhash::HashMap;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;

use super::arrow::export::ArrowStream;
use super::errors::detached;
use super::ffi::import_batch;
use super::planning::Scan;
use super::store::{Manifests, PythonStore};
use super::values::Object;
use crate::Error;
use crate::maintain::{expired, health, orphans, reachable};

#[pyfunction]
pub fn count_live_files(
    python_store: &Object,
    lists: Vec<String>,
) -> PyResult<HashMap<String, u64>> {
    let store = PythonStore::of(python_store)?;
    Ok(detached(python_store.py(), || reachable::count_live_files(store, &lists))?)
}

#[pyfunction]
pub fn other_manifests(
    py: Python<'_>,
    lists: Vec<String>,
    kept: &Manifests,
) -> PyResult<Manifests> {
    let manifests = detached(py, || expired::other_manifests(&lists, &kept.manifests))?;
    Ok(Manifests { manifests, python_store: kept.python_store.clone_ref(py) })
}

/// The batches have one schema, and there is at least one.
#[pyfunction]
pub fn stream_of(py: Python<'_>, batches: Vec<Object>) -> PyResult<ArrowStream> {
    let batches = batches.iter().map(import_batch).collect::<PyResult<Vec<_>>>()?;
    let first = batches.first().ok_or_else(|| Error::invalid("there is no batch"))?;
    ArrowStream::of_batches(py, first.schema(), batches)
}

#[pyclass(module = "floeberg._native")]
pub struct Expired(expired::Expired);

#[pymethods]
impl Expired {
    #[new]
    fn new(py: Python<'_>, lists: Vec<String>, manifests: &Manifests) -> PyResult<Self> {
        Ok(Self(detached(py, || expired::Expired::new(&lists, &manifests.manifests))?))
    }

    fn add_statistics(&mut self, location: &str, size: i64) {
        self.0.add(location, "statistics", size);
    }

    fn spare(&mut self, py: Python<'_>, named: Vec<String>, manifests: &Manifests) -> PyResult<()> {
        for location in &named {
            self.0.spare(location);
        }
        Ok(detached(py, || self.0.spare_manifests(&manifests.manifests))?)
    }

    fn files(&self, py: Python<'_>) -> PyResult<ArrowStream> {
        let batches = detached(py, || self.0.batches())?;
        ArrowStream::of_batches(py, batches[0].schema(), batches)
    }
}

#[pyclass(module = "floeberg._native")]
pub struct Listing(orphans::Listing);

#[pymethods]
impl Listing {
    #[new]
    fn new(root: &str, relative_paths: Vec<PyBackedStr>) -> Self {
        Self(orphans::Listing::new(root, relative_paths.iter().map(|path| &**path)))
    }

    fn reach(
        &mut self,
        py: Python<'_>,
        named: Vec<String>,
        manifests: &Manifests,
    ) -> PyResult<Vec<String>> {
        Ok(detached(py, || self.0.reach(&named, &manifests.manifests))?)
    }

    fn unreached(&self) -> PyResult<Vec<usize>> {
        Ok(self.0.unreached()?)
    }
}

/// By the names of `Health`'s fields.
#[pyfunction]
pub fn count_files(
    py: Python<'_>,
    scan: &Scan,
    small_bytes: i64,
    order_id: Option<i64>,
) -> PyResult<BTreeMap<&'static str, i64>> {
    let counts = detached(py, || health::count_files(&scan.scan, small_bytes, order_id))?;
    Ok(BTreeMap::from([
        ("data_files", counts.data_files as i64),
        ("data_bytes", counts.data_bytes),
        ("small_files", counts.small_files as i64),
        ("unsorted_files", counts.unsorted_files as i64),
        ("dangling_delete_files", counts.dangling_deletes as i64),
        ("delete_files", counts.delete_files as i64),
        ("files_with_deletes", counts.files_with_deletes as i64),
        ("deletes_applied", counts.deletes_applied as i64),
        ("most_deletes_on_a_file", counts.most_deletes as i64),
    ]))
}
