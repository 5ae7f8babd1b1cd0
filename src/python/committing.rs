//! Commits, for `_commit/snapshot.py`.

use std::sync::Arc;

use bytes::Bytes;
use foldhash::HashMap;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyBytes, PyWeakrefReference};
use pyo3::{PyTraverseError, PyVisit};

use super::arguments::PathSet;
use super::cells::CellBuffer;
use super::errors::detached;
use super::objects::reader::Classes;
use super::store::Manifests;
use super::values::Object;
use super::{ffi, values};
use crate::commit::changes::{Changes, Direction, PartitionChanges};
use crate::commit::drop::Removal;
use crate::commit::new_files;
use crate::commit::output::{Output, Sink};
use crate::spec::fields::{FileKind, entry};
use crate::spec::partition::{PartitionField, Partitioning};
use crate::write::list::{ListHeader, NewList};
use crate::write::manifest::{Settings, SpecHeader};
use crate::{Result, commit};

struct PythonSink(Py<PyWeakrefReference>);

impl Sink for PythonSink {
    fn save(&self, bytes: &[u8]) -> Result<String> {
        Ok(Python::attach(|py| {
            ffi::call(&self.0.bind(py).call0()?, (PyBytes::new(py, bytes),))?.extract()
        })?)
    }
}

#[pyclass(frozen, module = "floeberg._native")]
pub struct NewFiles(pub new_files::NewFiles);

#[pymethods]
impl NewFiles {
    /// From the bytes of a pickle.
    #[new]
    fn new(py: Python<'_>, spec_id: i32, data: PyBackedBytes) -> PyResult<Self> {
        Ok(Self(detached(py, || {
            new_files::NewFiles::from_bytes(spec_id, Bytes::from_owner(data))
        })?))
    }

    /// From PyIceberg's `DataFile` objects.
    #[staticmethod]
    fn of(
        classes: &Classes,
        spec_id: i32,
        partition: Vec<PartitionField>,
        files: Vec<Object>,
    ) -> PyResult<Self> {
        let mut new = new_files::NewFiles::new(spec_id, &partition);
        let mut buffer = CellBuffer::new(new.format(), classes.classes.clone());
        for file in files {
            buffer.with_file_cells(&file, |_, cells| new.push(|position| cells.at(position)))?;
        }
        Ok(Self(new))
    }

    fn __len__(&self) -> usize {
        self.0.count()
    }

    #[getter]
    fn records(&self) -> i64 {
        self.0.total(entry::RECORD_COUNT)
    }

    /// As PyIceberg's `DataFile` objects.
    fn data_files<'py>(&self, py: Python<'py>, classes: &Classes) -> PyResult<Vec<Object<'py>>> {
        let files = self.0.batches().flat_map(|batch| {
            let count = batch.rows.count;
            let records = classes.records(FileKind::Manifest, batch);
            (0..count).map(move |row| records.data_file(py, row))
        });
        files.collect()
    }

    /// The values of each partition that has a file.
    fn partitions<'py>(&self, py: Python<'py>) -> PyResult<Vec<Object<'py>>> {
        let mut changes = Changes::default();
        for batch in self.0.batches() {
            (0..batch.rows.count)
                .try_for_each(|row| changes.count(&batch, row, Direction::Added))?;
        }
        changes
            .partitions
            .iter()
            .map(|it| values::partition(py, &it.file.partition, &it.values, 0))
            .collect()
    }

    fn __getnewargs__(&self) -> PyResult<(i32, Vec<u8>)> {
        Ok((self.0.file.spec_id(), self.0.to_bytes()?))
    }
}

#[derive(IntoPyObject)]
struct PartitionCounts<'py> {
    spec_id: i32,
    values: Object<'py>,
    counts: Vec<(&'static str, i64)>,
}

#[derive(IntoPyObject)]
struct WrittenList<'py> {
    data: Bound<'py, PyBytes>,
    added_rows: i64,
}

#[pyclass(frozen, module = "floeberg._native")]
pub struct Regrouped(commit::regroup::Regrouped);

#[pymethods]
impl Regrouped {
    #[getter]
    fn replaced(&self) -> usize {
        self.0.sources.len()
    }

    #[getter]
    fn created(&self) -> usize {
        self.0.written.len()
    }

    #[getter]
    fn entries(&self) -> i64 {
        self.0.written.iter().filter_map(|manifest| manifest.live_files()).sum()
    }
}

#[pyclass(module = "floeberg._native")]
pub struct Commit {
    commit: commit::Commit,
    /// The core holds these two weakly.
    python_store: Py<PyAny>,
    save: Py<PyAny>,
}

#[pymethods]
impl Commit {
    /// `save(data)` saves a manifest and gives its location.
    #[new]
    fn new(
        parent: &Manifests,
        settings: Settings,
        specs: HashMap<i32, SpecHeader>,
        save: Object,
    ) -> PyResult<Self> {
        let output = Output::new(
            settings,
            specs,
            Box::new(PythonSink(PyWeakrefReference::new(&save)?.unbind())),
        );
        let commit = commit::Commit::new(parent.manifests.clone(), output);
        Ok(Self {
            commit,
            python_store: parent.python_store.clone_ref(save.py()),
            save: save.unbind(),
        })
    }

    fn add(&mut self, py: Python<'_>, files: Vec<Py<NewFiles>>) -> PyResult<()> {
        Ok(detached(py, || self.commit.add(files.iter().map(|it| &it.get().0)))?)
    }

    /// Gives the paths that the snapshot turns out not to have.
    fn drop_files(
        &mut self,
        py: Python<'_>,
        removal: Removal,
        added: Vec<Py<NewFiles>>,
        specs: Partitioning,
    ) -> PyResult<PathSet> {
        let added = added.iter().map(|it| &it.get().0);
        Ok(detached(py, || self.commit.drop_files(&removal, added, Arc::new(specs)))?.into())
    }

    fn merge(&mut self, py: Python<'_>, min_count: usize) -> PyResult<()> {
        Ok(detached(py, || self.commit.merge(min_count))?)
    }

    fn count_regroupable(&self, py: Python<'_>) -> PyResult<usize> {
        Ok(detached(py, || self.commit.count_regroupable())?)
    }

    fn regroup(&mut self, py: Python<'_>) -> PyResult<Regrouped> {
        Ok(Regrouped(detached(py, || self.commit.regroup())?))
    }

    fn replace(&mut self, regrouped: &Regrouped) -> bool {
        self.commit.replace(&regrouped.0)
    }

    #[getter]
    fn manifest_count(&self) -> usize {
        self.commit.manifest_count()
    }

    fn finish<'py>(&mut self, py: Python<'py>, header: ListHeader) -> PyResult<WrittenList<'py>> {
        let NewList { bytes, added_rows } = detached(py, || self.commit.finish(&header))?;
        Ok(WrittenList { data: PyBytes::new(py, &bytes), added_rows })
    }

    #[getter]
    fn counts(&self) -> Vec<(&'static str, i64)> {
        self.commit.changes.total.properties()
    }

    #[getter]
    fn changed_partitions(&self) -> usize {
        self.commit.changes.partitions.len()
    }

    fn counts_by_partition<'py>(&self, py: Python<'py>) -> PyResult<Vec<PartitionCounts<'py>>> {
        let counts = self.commit.changes.partitions.iter().map(
            |PartitionChanges { file, values, counts }| {
                let values = values::partition(py, &file.partition, values, 0)?;
                Ok(PartitionCounts { spec_id: file.spec_id(), values, counts: counts.properties() })
            },
        );
        counts.collect()
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.python_store).and_then(|()| visit.call(&self.save))
    }
}
