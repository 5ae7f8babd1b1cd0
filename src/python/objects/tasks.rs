//! A plan as PyIceberg's `FileScanTask` objects.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyList, PySet, PyType};

use super::shared::SharedBatch;
use crate::Error;
use crate::columns::batch::Batch;
use crate::expr::column_test::Verdict;
use crate::expr::evidence::{Entry, PartitionOf};
use crate::expr::predicate::Predicate;
use crate::python::ffi;
use crate::python::values::Object;
use crate::read::budget::Budget;
use crate::scan::deletes::DeleteIndex;
use crate::scan::selection::Selection;

/// About what a member of a Python set takes.
const MEMBER_BYTES: usize = 48;

pub struct TaskBuilder<'a, 'py> {
    pub batches: &'a [Arc<SharedBatch>],
    pub index: &'a DeleteIndex,
    pub task_class: &'a Bound<'py, PyType>,
    pub residuals: Residuals<'a, 'py>,
    pub budget: Budget,
}

impl<'py> TaskBuilder<'_, 'py> {
    pub fn build(self) -> PyResult<Bound<'py, PyList>> {
        let Self { batches, index, task_class, mut residuals, mut budget } = self;
        let py = task_class.py();
        let tasks = PyList::empty(py);
        let add = py.get_type::<PySet>().getattr("add")?;
        let mut delete_files: Vec<Option<Object>> = vec![None; index.files.len()];
        for records in batches {
            let batch = records.batch();
            let rows = || (0..batch.rows.count).filter(|row| batch.is_data(*row));
            let mut residuals = residuals.of(&batch, rows())?.into_iter();
            // Filling a set calls `DataFile.__hash__`, which is Python code and so has to wait.
            let mut members = Vec::new();
            ffi::in_one_go(py, || {
                index.try_for_each(&batch, rows(), |row, found| {
                    budget.spend(found.len() * MEMBER_BYTES)?;
                    let task = ffi::allocate(task_class)?;
                    let deletes = PySet::empty(py)?;
                    for &number in found {
                        let (file, object) = (&index.files[number], &mut delete_files[number]);
                        if file.is_equality {
                            return Err(refusal().into());
                        }
                        if object.is_none() {
                            *object = Some(batches[file.batch].data_file(py, file.row)?);
                        }
                        members.push((deletes.clone(), number));
                    }
                    task.setattr(intern!(py, "file"), records.data_file(py, row)?)?;
                    task.setattr(intern!(py, "delete_files"), deletes)?;
                    task.setattr(intern!(py, "residual"), residuals.next())?;
                    tasks.append(task)
                })
            })?;
            for (set, number) in members {
                ffi::call(&add, (set, &delete_files[number]))?;
            }
            py.check_signals()?;
        }
        Ok(tasks)
    }
}

/// Engines that take tasks would ignore equality deletes, and return rows that were deleted.
fn refusal() -> Error {
    Error::unsupported(
        "PyIceberg does not yet support equality deletes in tasks. The scan's to_arrow(), \
         to_arrow_batch_reader(), to_pandas(), to_duckdb() and count() apply them, and \
         floeberg.plan(scan) lists them",
    )
}

/// What is left of the filter in each partition.
pub struct Residuals<'a, 'py> {
    selection: &'a Selection,
    make: &'a Object<'py>,
    by_partition: HashMap<Vec<u8>, Object<'py>>,
    by_tests: HashMap<Vec<u32>, Object<'py>>,
    /// The specs that have a field for some tested column.
    deciding_specs: HashSet<i32>,
}

impl<'a, 'py> Residuals<'a, 'py> {
    pub fn new(selection: &'a Selection, make: &'a Object<'py>) -> Self {
        let decides = |it: &Predicate| it.tests().iter().any(|test| !test.partitions.is_empty());
        let deciding = selection.predicates.iter().filter(|(_, predicate)| decides(predicate));
        let deciding_specs = deciding.map(|(id, _)| *id).collect();
        Self {
            selection,
            make,
            by_partition: HashMap::default(),
            by_tests: HashMap::default(),
            deciding_specs,
        }
    }

    fn of(
        &mut self,
        batch: &Batch,
        rows: impl Iterator<Item = usize>,
    ) -> PyResult<Vec<Object<'py>>> {
        let predicate = self.selection.predicate(batch.file.spec_id())?;
        let mut key = Vec::new();
        let decides = self.deciding_specs.contains(&batch.file.spec_id());
        rows.map(|row| {
            if decides {
                batch.partition_key(row, &mut key);
            }
            if let Some(known) = self.by_partition.get(&key) {
                return Ok(known.clone());
            }
            let partition = PartitionOf(Entry::of(batch, row));
            let mut tests = Vec::new();
            // Such a file is in the plan only if its statistics contradict its partition.
            if predicate.residual(&partition, &mut tests) == Verdict::NoneMatch {
                predicate.residual(&(), &mut tests);
            }
            let residual = match self.by_tests.get(&tests) {
                Some(known) => known.clone(),
                None => ffi::call(self.make, (&tests,))?,
            };
            self.by_tests.insert(tests, residual.clone());
            self.by_partition.insert(key.clone(), residual.clone());
            Ok(residual)
        })
        .collect()
    }
}
