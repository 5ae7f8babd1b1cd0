//! Arrow streams for Python, through the PyCapsule interface.

use std::sync::{Arc, Mutex};

use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use arrow_array::{RecordBatch, RecordBatchReader};
use arrow_schema::ffi::FFI_ArrowSchema;
use arrow_schema::{ArrowError, SchemaRef};
use pyo3::exceptions::PyOSError;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use pyo3::{PyTraverseError, PyVisit};

use crate::columns::stream::RecordBatches;
use crate::python::errors::detached;
use crate::python::values::Object;
use crate::{Error, Result};

/// Every consumer gets all rows: DuckDB asks for a stream several times in one query.
struct Replay {
    schema: SchemaRef,
    start: Box<dyn Fn() -> Result<RecordBatches> + Send + Sync>,
    /// The first pass, which the first consumer to want a batch takes over.
    begun: Mutex<Option<RecordBatches>>,
}

impl Replay {
    fn pass(&self) -> Result<RecordBatches> {
        // Never waited for: a fork can leave a lock held for good.
        let begun = self.begun.try_lock().ok().and_then(|mut begun| begun.take());
        begun.map_or_else(&self.start, Ok)
    }
}

/// Arrow record batches, for any library that takes `__arrow_c_stream__`.
#[pyclass(frozen, module = "floeberg")]
pub struct ArrowStream {
    replay: Arc<Replay>,
    /// What the batches are fetched through. Each consumer holds it too.
    python_store: Option<Py<PyAny>>,
}

impl ArrowStream {
    /// Reads the first batch at once: Arrow's interface cannot carry an exception's type, so an
    /// error that can be found early is best raised here.
    pub fn new(
        py: Python<'_>,
        schema: SchemaRef,
        python_store: Option<&Py<PyAny>>,
        start: impl Fn() -> Result<RecordBatches> + Send + Sync + 'static,
    ) -> PyResult<Self> {
        let begun = detached(py, || -> Result<RecordBatches> {
            let mut batches = start()?;
            let first = batches.next().transpose()?;
            Ok(Box::new(first.map(Ok).into_iter().chain(batches)))
        })?;
        let replay = Replay { schema, start: Box::new(start), begun: Mutex::new(Some(begun)) };
        Ok(Self { replay: Arc::new(replay), python_store: python_store.map(|it| it.clone_ref(py)) })
    }

    pub fn of_batches(
        py: Python<'_>,
        schema: SchemaRef,
        batches: Vec<RecordBatch>,
    ) -> PyResult<Self> {
        Self::new(py, schema, None, move || Ok(Box::new(batches.clone().into_iter().map(Ok))))
    }
}

#[pymethods]
impl ArrowStream {
    fn __arrow_c_schema__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        let schema = FFI_ArrowSchema::try_from(&*self.replay.schema).map_err(Error::from)?;
        PyCapsule::new_with_value(py, schema, c"arrow_schema")
    }

    #[pyo3(signature = (requested_schema = None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        #[allow(unused_variables, reason = "the protocol lets a producer ignore it")]
        requested_schema: Option<Object>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        let pass = Pass {
            schema: self.replay.schema.clone(),
            state: State::Waiting(self.replay.clone()),
            python_store: self.python_store.as_ref().map(|it| it.clone_ref(py)),
        };
        PyCapsule::new_with_value(
            py,
            FFI_ArrowArrayStream::new(Box::new(pass)),
            c"arrow_array_stream",
        )
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.python_store)
    }

    fn __repr__(&self) -> String {
        let names: Vec<_> = self.replay.schema.fields().iter().map(|field| field.name()).collect();
        format!("<floeberg.ArrowStream of {names:?}>")
    }
}

/// One consumer's way through a stream.
struct Pass {
    schema: SchemaRef,
    state: State,
    python_store: Option<Py<PyAny>>,
}

enum State {
    Waiting(Arc<Replay>),
    Running(RecordBatches),
    /// A consumer that asks again must not take the stream for complete.
    Failed,
}

impl Pass {
    fn advance(&mut self) -> Result<Option<RecordBatch>> {
        let mut batches = match std::mem::replace(&mut self.state, State::Failed) {
            State::Running(batches) => batches,
            State::Waiting(replay) => replay.pass()?,
            State::Failed => return Err(Error::invalid("the stream has already failed")),
        };
        let batch = batches.next().transpose()?;
        self.state = State::Running(batches);
        Ok(batch)
    }
}

impl Iterator for Pass {
    type Item = std::result::Result<RecordBatch, ArrowError>;

    /// Consumers call this on any thread, with or without the GIL.
    fn next(&mut self) -> Option<Self::Item> {
        Python::try_attach(|py| {
            detached(py, || self.advance()).map_err(|error| for_consumer(py, error.into()))
        })
        .unwrap_or_else(|| Err(ArrowError::CDataInterface("Python is shutting down".into())))
        .transpose()
    }
}

impl RecordBatchReader for Pass {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }
}

impl Drop for Pass {
    /// Without the GIL, the file's bytes would stay until floeberg is next called.
    fn drop(&mut self) {
        Python::try_attach(|_| (self.state, self.python_store) = (State::Failed, None));
    }
}

fn for_consumer(py: Python<'_>, error: PyErr) -> ArrowError {
    let message = error.to_string().replace('\0', "\\0");
    if error.is_instance_of::<PyOSError>(py) {
        ArrowError::IoError(message, std::io::ErrorKind::Other.into())
    } else {
        ArrowError::ExternalError(message.into())
    }
}
