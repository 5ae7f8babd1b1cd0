//! The `_data` of a PyIceberg record: a list to look at, whose items are built on first use.

use std::sync::Arc;

use pyo3::exceptions::PyIndexError;
use pyo3::prelude::*;
use pyo3::pyclass::CompareOp;
use pyo3::types::{PyIterator, PyList, PyType};
use pyo3::{PyTraverseError, PyVisit};

use super::shared::SharedBatch;
use crate::Result;
use crate::python::values;
use crate::python::values::Object;
use crate::spec::fields::FileKind;

#[pyclass(sequence, module = "floeberg._native")]
pub struct LazyValues {
    pub records: Arc<SharedBatch>,
    pub row: usize,
    /// Empty until an item is read or assigned.
    items: Box<[Option<Py<PyAny>>]>,
}

impl LazyValues {
    pub fn new(records: Arc<SharedBatch>, row: usize) -> Self {
        Self { records, row, items: Box::default() }
    }

    /// The item, if Python has seen it and so may have changed it.
    pub fn exposed(&self, index: usize) -> Option<&Py<PyAny>> {
        self.items.get(index)?.as_ref()
    }

    fn slot(&mut self, index: usize) -> PyResult<&mut Option<Py<PyAny>>> {
        if self.items.is_empty() {
            self.items = (0..self.__len__()).map(|_| None).collect();
            // PyIceberg caches a `ManifestFile` as soon as it has looked at it.
            if self.records.kind == FileKind::List {
                let alone = self.records.copy_of(&[self.row])?;
                self.records =
                    SharedBatch::new(FileKind::List, alone, self.records.classes.clone());
                self.row = 0;
            }
        }
        Ok(&mut self.items[index])
    }

    fn index(&self, index: isize) -> PyResult<usize> {
        let length = self.__len__();
        let index =
            if index < 0 { length.wrapping_add_signed(index) } else { index.unsigned_abs() };
        (index < length)
            .then_some(index)
            .ok_or_else(|| PyIndexError::new_err("list index out of range"))
    }

    fn item<'py>(this: &Bound<'py, Self>, index: isize) -> PyResult<Object<'py>> {
        let py = this.py();
        // Building a value can run Python code, so no borrow is held meanwhile.
        let (records, row, index) = {
            let this = this.try_borrow()?;
            let index = this.index(index)?;
            if let Some(item) = this.exposed(index) {
                return Ok(item.bind(py).clone());
            }
            (this.records.clone(), this.row, index)
        };
        let built = records.item(py, row, index)?;
        Ok(this
            .try_borrow_mut()?
            .slot(index)?
            .get_or_insert_with(|| built.clone().unbind())
            .bind(py)
            .clone())
    }

    fn to_list<'py>(this: &Bound<'py, Self>) -> PyResult<Object<'py>> {
        let length = this.try_borrow()?.__len__() as isize;
        let items: Vec<_> = (0..length).map(|index| Self::item(this, index)).collect();
        values::collect(this.py(), items.into_iter())
    }
}

#[pymethods]
impl LazyValues {
    fn __len__(&self) -> usize {
        self.records.positions().len()
    }

    fn __getitem__<'py>(this: &Bound<'py, Self>, key: &Object<'py>) -> PyResult<Object<'py>> {
        match key.extract() {
            Ok(index) => Self::item(this, index),
            Err(_) => Self::to_list(this)?.get_item(key),
        }
    }

    fn __setitem__(this: &Bound<'_, Self>, index: isize, value: Py<PyAny>) -> PyResult<()> {
        let index = this.try_borrow()?.index(index)?;
        // Dropped after the borrow ends, since that can run Python code.
        let _replaced = this.try_borrow_mut()?.slot(index)?.replace(value);
        Ok(())
    }

    fn __iter__<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyIterator>> {
        Self::to_list(this)?.try_iter()
    }

    fn __richcmp__<'py>(
        this: &Bound<'py, Self>,
        other: &Object<'py>,
        op: CompareOp,
    ) -> PyResult<Object<'py>> {
        Self::to_list(this)?.rich_compare(other, op)
    }

    fn __repr__(this: &Bound<'_, Self>) -> PyResult<String> {
        Self::to_list(this)?.repr()?.extract()
    }

    /// A number that was read, even if PyIceberg's read version has no place for it.
    fn stored_number(&self, name: &str) -> Option<i64> {
        self.records.batch().rows[self.records.kind.position(name)?].long(self.row)
    }

    /// Pickles and deep copies are plain lists, which load without floeberg.
    fn __reduce__<'py>(this: &Bound<'py, Self>) -> PyResult<(Bound<'py, PyType>, (Object<'py>,))> {
        Ok((this.py().get_type::<PyList>(), (Self::to_list(this)?,)))
    }

    pub fn copy(&self, py: Python<'_>) -> Self {
        let items =
            self.items.iter().map(|item| item.as_ref().map(|it| it.clone_ref(py))).collect();
        Self { records: self.records.clone(), row: self.row, items }
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.items.iter().try_for_each(|item| visit.call(item))
    }

    fn __clear__(&mut self) {
        self.items = Box::default();
    }
}
