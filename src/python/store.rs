//! A table's manifests, fetched by Python. `_storage/store.py` has the other side.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use foldhash::HashMap;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyWeakrefReference;
use pyo3::{PyTraverseError, PyVisit, intern};

use super::arguments::PathSet;
use super::errors::detached;
use super::ffi;
use super::values::Object;
use crate::Result;
use crate::io::{FileRef, Source, Sources, Store, local_path};
use crate::read::{cache, list};
use crate::scan::{Paths, explain};
use crate::spec::fields::manifest_file;

#[derive(IntoPyObject)]
struct FileRequest<'a> {
    location: &'a str,
    length: Option<u64>,
    start: Option<u64>,
}

/// Holds its `Store` weakly. The objects that Python sees own it, where the collector can tell.
pub struct PythonStore {
    python_store: Py<PyWeakrefReference>,
    reads_local_files: bool,
}

impl PythonStore {
    pub fn of(python_store: &Object) -> PyResult<Arc<dyn Store>> {
        Ok(Arc::new(Self {
            reads_local_files: python_store
                .getattr(intern!(python_store.py(), "reads_local_files"))?
                .extract()?,
            python_store: PyWeakrefReference::new(python_store)?.unbind(),
        }))
    }
}

impl Store for PythonStore {
    fn fetch(&self, files: &[&FileRef]) -> Result<Sources> {
        let local = |file: &&FileRef| {
            let path = local_path(&file.location).filter(|_| self.reads_local_files)?;
            Some(Ok(Source::Local(path.into())))
        };
        if let Some(sources) = files.iter().map(local).collect::<Option<Vec<_>>>() {
            return Ok(Box::new(sources.into_iter()));
        }
        let requests = files.iter().map(|file| FileRequest {
            location: &file.location,
            length: file.range.as_ref().map(|range| range.end - range.start).or(file.length),
            start: file.range.as_ref().map(|range| range.start),
        });
        let downloads = Python::attach(|py| {
            let python_store = self.python_store.bind(py).call0()?.getattr(intern!(py, "fetch"))?;
            ffi::call(&python_store, (requests.collect::<Vec<_>>(),))
                .map(|it| Downloads(it.unbind()))
        })?;
        Ok(Box::new((0..files.len()).map(move |_| downloads.next())))
    }
}

struct Downloads(Py<PyAny>);

impl Downloads {
    fn next(&self) -> Result<Source> {
        Python::attach(|py| {
            let data = ffi::call(&self.0.bind(py).getattr(intern!(py, "__next__"))?, ())?;
            Ok(Source::Bytes(Bytes::from_owner(
                data.extract::<PyBackedBytes>().map_err(PyErr::from)?,
            )))
        })
    }
}

impl Drop for Downloads {
    fn drop(&mut self) {
        Python::try_attach(|py| {
            ffi::call(&self.0.bind(py).getattr(intern!(py, "close"))?, ()).map(drop)
        });
    }
}

#[pyclass(frozen, module = "floeberg._native")]
pub struct Cache(Arc<cache::Cache>);

#[pymethods]
impl Cache {
    #[new]
    fn new(capacity: usize) -> Self {
        Self(Arc::new(cache::Cache::new(capacity)))
    }

    #[getter]
    fn bytes(&self) -> usize {
        self.0.bytes()
    }
}

#[derive(IntoPyObject)]
struct Traffic {
    bytes_fetched: usize,
    cache_hits: usize,
}

#[pyclass(frozen, module = "floeberg._native")]
pub struct Manifests {
    pub manifests: list::Manifests,
    pub python_store: Py<PyAny>,
}

#[pymethods]
impl Manifests {
    /// With a cache and a scope in it, the entries are read through that.
    #[new]
    #[pyo3(signature = (python_store, lists, cache=None))]
    fn new(
        python_store: Object,
        lists: Vec<String>,
        cache: Option<(PyRef<Cache>, String)>,
    ) -> PyResult<Self> {
        let store = PythonStore::of(&python_store)?;
        let mut manifests = detached(python_store.py(), || list::Manifests::read(store, &lists))?;
        manifests.plan_cache =
            cache.map(|(it, scope)| Arc::new(cache::PlanCache::new(it.0.clone(), scope)));
        Ok(Self { manifests, python_store: python_store.unbind() })
    }

    fn without(&self, py: Python<'_>, locations: &PathSet) -> Self {
        let mut manifests = self.manifests.clone();
        manifests.files.retain(|manifest| !locations.0.contains(manifest.location().as_bytes()));
        Self { manifests, python_store: self.python_store.clone_ref(py) }
    }

    #[getter]
    fn locations(&self) -> PathSet {
        Paths::from_iter(self.manifests.files.iter().map(|it| it.location().as_bytes().into()))
            .into()
    }

    /// The DELETED entries that a snapshot wrote into these manifests.
    fn count_deleted_by(&self, snapshot_id: i64) -> i64 {
        let own = self
            .manifests
            .files
            .iter()
            .filter(|it| it.inheritance.added_snapshot_id == Some(snapshot_id));
        own.filter_map(|it| it.long(manifest_file::DELETED_FILES)).fold(0, i64::saturating_add)
    }

    fn __len__(&self) -> usize {
        self.manifests.files.len()
    }

    #[getter]
    fn has_deletes(&self) -> bool {
        self.manifests.files.iter().any(list::ManifestFile::holds_deletes)
    }

    #[getter]
    fn data_files(&self) -> i64 {
        explain::listed_data_files(&self.manifests)
    }

    /// So far, with the lists.
    #[getter]
    fn traffic(&self) -> Traffic {
        let list::Manifests { plan_cache, list_bytes, .. } = &self.manifests;
        let (bytes, cache_hits) = plan_cache
            .as_ref()
            .map_or((0, 0), |it| (it.bytes_fetched.load(Relaxed), it.hits.load(Relaxed)));
        Traffic { bytes_fetched: bytes + list_bytes.values().sum::<usize>(), cache_hits }
    }

    /// Each manifest's listed length, by its location.
    fn lengths(&self) -> HashMap<&str, u64> {
        self.manifests.files.iter().map(|it| (it.location(), it.length())).collect()
    }

    #[getter]
    fn spec_ids(&self) -> BTreeSet<i32> {
        self.manifests.files.iter().map(list::ManifestFile::spec_id).collect()
    }

    /// For each list that has rows: the live files that it counts, unless a count is null.
    #[getter]
    fn live_files(&self) -> HashMap<String, Option<i64>> {
        self.manifests.live_files.clone()
    }

    fn __traverse__(&self, plan_cache: PyVisit<'_>) -> Result<(), PyTraverseError> {
        plan_cache.call(&self.python_store)
    }
}
