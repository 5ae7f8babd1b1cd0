//! Changes of rows. `_operations/removing.py` and `upsert.py` have the other side.

use std::sync::Arc;

use pyo3::prelude::*;

use super::arguments::PathSet;
use super::arrow::export::ArrowStream;
use super::committing::NewFiles;
use super::errors::detached;
use super::ffi::import_batch;
use super::rows::{RowReader, RowRequest};
use super::values::Object;
use super::writing_rows::{PythonDestination, RowWriter};
use crate::data::reader::Pace;
use crate::data::schema::Field;
use crate::data::upsert::{self, Fate};
use crate::data::writer::{Holder, ParquetSettings};
use crate::deletes::marks;

#[pyclass(frozen, module = "floeberg._native")]
pub struct Marks(marks::Marks);

#[pymethods]
impl Marks {
    /// Marks all rows that are left in the reader's pass.
    #[new]
    fn new(py: Python<'_>, reader: &RowReader) -> PyResult<Self> {
        let mut marks = marks::Marks::default();
        detached(py, || {
            reader.drain(|batches| {
                for it in &batches {
                    marks.add(it, 0..it.batch.num_rows());
                }
                Ok(())
            })
        })?;
        Ok(Self(marks))
    }

    #[getter]
    fn paths(&self) -> PathSet {
        self.0.paths(|_| true).into()
    }

    #[getter]
    fn paths_of_single_rows(&self) -> PathSet {
        self.0.paths(|it| it.records == Some(1)).into()
    }

    /// Whether a file up to this sequence number has no row ids.
    fn lack_row_ids(&self, sequence_number: i64) -> bool {
        !self
            .0
            .paths(|it| it.first_row_id.is_none() && it.sequence_number <= sequence_number)
            .is_empty()
    }

    fn holders(&self, paths: &PathSet) -> PathSet {
        self.0.holders(&paths.0).into()
    }

    fn emptied(&self, py: Python<'_>, reader: &RowReader) -> PyResult<PathSet> {
        Ok(detached(py, || reader.with_shared(|shared| self.0.emptied(shared)))?.into())
    }

    /// Writes the other rows of these files again. No new file mixes the rows of two, so that their
    /// bounds stay as narrow.
    fn rewrite(
        &self,
        py: Python<'_>,
        paths: &PathSet,
        reader: &RowReader,
        request: &RowRequest,
        writer: &RowWriter,
    ) -> PyResult<()> {
        reader.start_pass(
            request,
            Box::new(self.0.tasks(&paths.0).into_iter().map(Ok)),
            Pace::Piped,
        );
        let mut source = None;
        writer.run(py, |writer, to| {
            reader.drain(|batches| {
                batches.into_iter().try_for_each(|read| {
                    if source
                        .replace(read.from.clone())
                        .is_some_and(|it| !Arc::ptr_eq(&it, &read.from))
                    {
                        writer.end_files(to)?;
                    }
                    writer.write(&[read.batch], Holder::Writer, to)
                })
            })
        })
    }

    fn write_deletes(
        &self,
        py: Python<'_>,
        paths: &PathSet,
        parquet: Option<ParquetSettings>,
        destination: Py<PyAny>,
    ) -> PyResult<Vec<NewFiles>> {
        let destination = PythonDestination(destination);
        let files = detached(py, || self.0.write(&paths.0, parquet, &destination))?;
        Ok(files.into_iter().map(NewFiles).collect())
    }
}

#[pyclass(module = "floeberg._native")]
pub struct Upsert(pub upsert::Upsert);

#[pymethods]
impl Upsert {
    #[new]
    fn new(
        py: Python<'_>,
        fields: Vec<Field>,
        key_ids: Vec<i32>,
        batches: Vec<Object>,
    ) -> PyResult<Self> {
        let batches = batches.iter().map(import_batch).collect::<PyResult<Vec<_>>>()?;
        Ok(Self(detached(py, || upsert::Upsert::new(&fields, &key_ids, &batches))?))
    }

    /// None if there are no rows.
    fn keys(&self, py: Python<'_>) -> PyResult<Option<ArrowStream>> {
        let keys = detached(py, || self.0.keys())?;
        keys.first()
            .map(|it| it.schema())
            .map(|schema| ArrowStream::of_batches(py, schema, keys))
            .transpose()
    }

    /// Compares the rows with what is left of the reader's pass, and marks the table's rows that
    /// differ.
    fn meet(&mut self, py: Python<'_>, reader: &RowReader) -> PyResult<Marks> {
        let mut marks = marks::Marks::default();
        detached(py, || reader.drain(|batches| self.0.meet(&batches, &mut marks)))?;
        Ok(Marks(marks))
    }

    fn count(&self, fate: Fate) -> usize {
        self.0.count(fate)
    }

    fn write(&self, py: Python<'_>, fate: Fate, writer: &RowWriter) -> PyResult<()> {
        writer.run(py, |writer, to| self.0.write(fate, writer, to))
    }

    #[getter]
    fn distinct_keys(&self) -> usize {
        self.0.numbers.len()
    }

    #[getter]
    fn lacking(&self) -> Vec<String> {
        self.0.lacking.clone()
    }

    #[getter]
    fn has_met_a_key_twice(&self) -> bool {
        self.0.has_met_a_key_twice
    }

    #[getter]
    fn digest(&self) -> u128 {
        self.0.digest
    }
}
