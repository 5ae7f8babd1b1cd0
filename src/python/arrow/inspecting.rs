//! The metadata tables, as Arrow streams.

use std::sync::Arc;

use foldhash::HashMap;
use pyo3::prelude::*;

use super::export::ArrowStream;
use crate::columns::arrow;
use crate::inspect::files::{FilesTable, Retention};
use crate::inspect::metrics::TableColumn;
use crate::inspect::{manifests, partitions};
use crate::maintain::reachable;
use crate::python::errors::detached;
use crate::python::ffi::import_schema;
use crate::python::planning::Scan;
use crate::python::store::{Manifests, PythonStore};
use crate::python::values::Object;
use crate::spec::fields::entry;

/// No rows, but every field of the field table.
#[pyfunction]
pub fn entry_schema(py: Python<'_>) -> PyResult<ArrowStream> {
    let fields: Vec<_> =
        entry::FIELDS.iter().filter_map(|it| arrow::table_field(it, &[])).collect();
    ArrowStream::of_batches(py, Arc::new(arrow_schema::Schema::new(fields)), Vec::new())
}

#[pyfunction]
#[pyo3(signature = (scan, schema, *, contents, columns, retention))]
pub fn files_table(
    scan: &Scan,
    schema: &Object,
    contents: Vec<i64>,
    columns: Vec<TableColumn>,
    retention: Retention,
) -> PyResult<ArrowStream> {
    let py = schema.py();
    let schema = Arc::new(import_schema(schema)?);
    let table = FilesTable { scan: scan.scan.clone(), contents, schema: schema.clone(), columns };
    match retention {
        Retention::Streamed => {
            ArrowStream::new(py, schema, Some(&scan.python_store), move || table.stream(retention))
        }
        // Read here, so that every error and Ctrl-C keeps its type.
        Retention::Kept => ArrowStream::of_batches(
            py,
            schema,
            detached(py, || table.stream(retention)?.collect())?,
        ),
    }
}

#[pyfunction]
pub fn partitions_table(
    scan: &Scan,
    schema: &Object,
    snapshot_times: HashMap<i64, i64>,
) -> PyResult<ArrowStream> {
    let py = schema.py();
    let schema = Arc::new(import_schema(schema)?);
    let batch = detached(py, || partitions::partitions(&scan.scan, &schema, &snapshot_times))?;
    ArrowStream::of_batches(py, schema, vec![batch])
}

#[derive(IntoPyObject)]
pub struct ListedManifests {
    manifests: ArrowStream,
    places: HashMap<String, ArrowStream>,
}

#[pyfunction]
pub fn listed_manifests(python_store: &Object, lists: Vec<String>) -> PyResult<ListedManifests> {
    let py = python_store.py();
    let store = PythonStore::of(python_store)?;
    let found = detached(py, || manifests::listed_manifests(store, &lists))?;
    let stream =
        |batch: arrow_array::RecordBatch| ArrowStream::of_batches(py, batch.schema(), vec![batch]);
    let places = found.places.into_iter().map(|(list, places)| Ok((list, stream(places)?)));
    Ok(ListedManifests {
        manifests: stream(found.manifests)?,
        places: places.collect::<PyResult<_>>()?,
    })
}

#[pyfunction]
pub fn reachable_files(
    py: Python<'_>,
    named: Vec<(String, String)>,
    manifests: &Manifests,
) -> PyResult<ArrowStream> {
    let python_store = Some(&manifests.python_store);
    let manifests = manifests.manifests.clone();
    ArrowStream::new(py, reachable::schema(), python_store, move || {
        reachable::stream(&named, &manifests)
    })
}
