//! The encoder under PyIceberg's own manifest writers, which take one record at a time.

use std::collections::BTreeMap;

use pyo3::prelude::*;
use pyo3::types::PyBytes;

use super::cells::CellBuffer;
use super::errors::detached;
use super::objects::reader::Classes;
use super::values;
use super::values::Object;
use crate::avro::writer::{ContainerWriter, Framer};
use crate::spec::fields::{FileKind, summary};
use crate::write::format::Format;
use crate::write::tally::Tally;

#[derive(IntoPyObject)]
struct TallyReport<'py> {
    files: [i64; 3],
    records: [i64; 3],
    min_sequence_number: Option<i64>,
    summaries: Object<'py>,
}

#[pyclass(module = "floeberg._native")]
pub struct Encoder {
    container: ContainerWriter,
    buffer: CellBuffer,
    tally: Tally,
}

#[pymethods]
impl Encoder {
    #[new]
    fn new(
        classes: &Classes,
        format: Format,
        framer: Framer,
        metadata: BTreeMap<String, String>,
    ) -> PyResult<Self> {
        let metadata: Vec<_> = metadata.into_iter().collect();
        Ok(Self {
            container: ContainerWriter::new(
                &format.avro_schema()?,
                &metadata,
                framer.codec,
                framer.marker,
            )?,
            tally: Tally::new(&format.partition),
            buffer: CellBuffer::new(format, classes.classes.clone()),
        })
    }

    /// Encodes a record as it is now, and tells whether `take_output` is due.
    fn append(&mut self, record: &Object) -> PyResult<bool> {
        let Self { container, buffer, tally } = self;
        buffer.with_cells(record, |format, cells| {
            container.append(|out| format.encode(out, |position| cells.at(position)))?;
            if format.kind == FileKind::Manifest {
                tally.add(|position| cells.at(position));
            }
            Ok(())
        })?;
        Ok(container.has_a_round())
    }

    fn take_output<'py>(&mut self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        Ok(PyBytes::new(py, &detached(py, || self.container.next_round())?))
    }

    fn finish<'py>(&mut self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        Ok(PyBytes::new(py, &detached(py, || self.container.finish())?))
    }

    fn length(&mut self) -> PyResult<usize> {
        Ok(self.container.length()?)
    }

    fn tally<'py>(&self, py: Python<'py>) -> PyResult<TallyReport<'py>> {
        let Tally { files, records, min_sequence_number, .. } = self.tally;
        let summaries = values::list(py, &self.tally.summaries()?, 0, |summaries, row| {
            let fields = summary::FIELDS.iter().zip(summaries.fields());
            values::collect(
                py,
                fields.map(|(field, column)| values::plain(py, field.shape, column, row)),
            )
        })?;
        Ok(TallyReport { files, records, min_sequence_number, summaries })
    }
}
