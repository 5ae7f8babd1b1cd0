//! The writer of data files, and the entries of files that others wrote. `_operations/write.py` has
//! the other side.

use std::path::PathBuf;
use std::sync::Mutex;

use bytes::Bytes;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyBytes, PyTuple};
use pyo3::{PyTraverseError, PyVisit, intern};

use super::arrow::export::ArrowStream;
use super::committing::NewFiles;
use super::errors::detached;
use super::ffi::{self, import_batch};
use super::rows::{RowReader, locked};
use super::values::{self, Object};
use crate::Result;
use crate::columns::column::Column;
use crate::data::derived::TargetSpec;
use crate::data::describe::{self, FileEnd};
use crate::data::metrics::MetricsModes;
use crate::data::projection::project_given;
use crate::data::schema::{Field, MappedField};
use crate::data::writer::{Destination, Holder, Place, Settings, Writer};
use crate::io::Source;
use crate::spec::partition::PartitionField;

pub struct PythonDestination(pub Py<PyAny>);

impl PythonDestination {
    fn call<'py>(
        &self,
        method: &Bound<'py, pyo3::types::PyString>,
        arguments: impl IntoPyObject<'py, Output = Bound<'py, PyTuple>, Error: Into<PyErr>>,
    ) -> PyResult<Object<'py>> {
        ffi::call(&self.0.bind(method.py()).getattr(method)?, arguments)
    }
}

impl Destination for PythonDestination {
    fn new_file(&self, fields: &[PartitionField], partition: &Column) -> Result<Place> {
        let (location, local_path) = Python::attach(|py| {
            self.call(intern!(py, "new_file"), (values::partition(py, fields, partition, 0)?,))?
                .extract()
        })?;
        Ok(Place { location, local_path })
    }

    fn scratch_path(&self) -> Result<PathBuf> {
        Ok(Python::attach(|py| self.call(intern!(py, "scratch_path"), ())?.extract())?)
    }

    fn upload(&self, location: &str, contents: Source) -> Result<()> {
        Ok(Python::attach(|py| match contents {
            Source::Bytes(bytes) => {
                self.call(intern!(py, "put"), (location, PyBytes::new(py, &bytes))).map(drop)
            }
            Source::Local(path) => {
                self.call(intern!(py, "move"), (location, path.as_os_str())).map(drop)
            }
        })?)
    }
}

#[pyclass(frozen, module = "floeberg._native")]
pub struct RowWriter {
    writer: Mutex<Writer>,
    destination: PythonDestination,
}

impl RowWriter {
    pub fn run<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut Writer, &dyn Destination) -> Result<T> + Send,
    ) -> PyResult<T> {
        Ok(detached(py, || work(&mut locked(&self.writer), &self.destination))?)
    }
}

#[pymethods]
impl RowWriter {
    #[new]
    fn new(settings: Settings, destination: Py<PyAny>) -> PyResult<Self> {
        Ok(Self {
            writer: Writer::new(settings)?.into(),
            destination: PythonDestination(destination),
        })
    }

    fn write(&self, py: Python<'_>, batches: Vec<Object>, holder: Holder) -> PyResult<()> {
        let batches = batches.iter().map(import_batch).collect::<PyResult<Vec<_>>>()?;
        self.run(py, |writer, to| writer.write(&batches, holder, to))
    }

    /// Writes what is left of the reader's pass, and gives the number of those rows.
    fn copy(&self, py: Python<'_>, reader: &RowReader) -> PyResult<usize> {
        self.run(py, |writer, to| {
            let mut rows = 0;
            reader.drain(|batches| {
                let batches: Vec<_> = batches.into_iter().map(|it| it.batch).collect();
                rows += batches.iter().map(|it| it.num_rows()).sum::<usize>();
                writer.write(&batches, Holder::Writer, to)
            })?;
            Ok(rows)
        })
    }

    fn finish(&self, py: Python<'_>) -> PyResult<NewFiles> {
        self.run(py, Writer::finish).map(NewFiles)
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.destination.0)
    }
}

#[derive(FromPyObject)]
enum EndArgument {
    /// The last bytes, and the size of the whole.
    Fetched(PyBackedBytes, u64),
    Local(PathBuf),
}

#[pyclass(frozen, module = "floeberg._native")]
pub struct Describer(Mutex<describe::Describer>);

#[pymethods]
impl Describer {
    #[new]
    fn new(
        fields: Vec<Field>,
        mapping: Vec<MappedField>,
        spec: TargetSpec,
        metrics: MetricsModes,
    ) -> Self {
        Self(describe::Describer::new(fields, mapping, spec, metrics).into())
    }

    fn add(
        &self,
        py: Python<'_>,
        files: Vec<(String, EndArgument)>,
        check: Py<PyAny>,
    ) -> PyResult<()> {
        let ends = files.into_iter().map(|(location, end)| match end {
            EndArgument::Fetched(bytes, size) => {
                FileEnd { location, source: Source::Bytes(Bytes::from_owner(bytes)), size }
            }
            EndArgument::Local(path) => FileEnd { location, source: Source::Local(path), size: 0 },
        });
        let ends: Vec<_> = ends.collect();
        let check = |end: &[u8]| {
            Ok(Python::attach(|py| ffi::call(check.bind(py), (PyBytes::new(py, end),)).map(drop))?)
        };
        Ok(detached(py, || locked(&self.0).add(&ends, check))?)
    }

    fn files(&self) -> NewFiles {
        NewFiles(locked(&self.0).files.clone())
    }
}

/// The rows, with the fields' names and types, as the writer would store them.
#[pyfunction]
pub fn in_schema(fields: Vec<Field>, rows: &Object) -> PyResult<ArrowStream> {
    let batch = import_batch(rows)?;
    let projected = detached(rows.py(), || project_given(&batch, &fields))?;
    ArrowStream::of_batches(rows.py(), projected.schema(), vec![projected])
}
