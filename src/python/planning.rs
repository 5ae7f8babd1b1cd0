//! Scans: filters from Python, and plans back to it.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;
use pyo3::prelude::*;
use pyo3::types::{PyList, PyType};
use pyo3::{PyTraverseError, PyVisit};

use super::arguments::PathSet;
use super::arrow::export::ArrowStream;
use super::errors::detached;
use super::filters::ProjectedFilter;
use super::objects::reader::Classes;
use super::objects::tasks::{Residuals, TaskBuilder};
use super::store::Manifests;
use super::values::Object;
use crate::Result;
use crate::read::budget::Budget;
use crate::read::request::Statuses;
use crate::scan::explain::{ColumnEffect, Pruning};
use crate::scan::matches::Matches;
use crate::scan::planner;
use crate::scan::selection::Selection;
use crate::spec::fields::{FileKind, ManifestContent};
use crate::spec::partition::Partitioning;

#[derive(FromPyObject)]
pub struct SelectionArguments<'py> {
    partitioning: Partitioning,
    filters: HashMap<i32, ProjectedFilter<'py>>,
    statuses: Statuses,
    include_empty_files: bool,
    snapshot_ids: Option<Vec<i64>>,
    paths: Option<PathSet>,
}

impl SelectionArguments<'_> {
    pub fn selection(self) -> Result<Selection> {
        let Self { partitioning, filters, statuses, include_empty_files, snapshot_ids, paths } =
            self;
        let predicates =
            filters.iter().map(|(id, filter)| Ok((*id, Arc::new(filter.predicate()?))));
        Ok(Selection {
            partitioning: Arc::new(partitioning),
            predicates: predicates.collect::<Result<_>>()?,
            statuses,
            include_empty_files,
            snapshot_ids: snapshot_ids.map(|ids| Arc::new(ids.into_iter().collect())),
            paths: paths.map(|paths| paths.0),
        })
    }
}

#[derive(IntoPyObject)]
struct PruningReport {
    skipped_by_partition: i64,
    skipped_by_statistics: i64,
    columns: HashMap<i32, &'static str>,
}

#[derive(IntoPyObject)]
struct MatchesReport {
    whole: PathSet,
    holders: PathSet,
    undecided: PathSet,
}

#[derive(IntoPyObject)]
struct HitsReport {
    by_position: PathSet,
    by_equality: PathSet,
    has_local_equalities: bool,
    equality_ids: BTreeSet<i64>,
}

#[pyclass(frozen, module = "floeberg._native")]
pub struct Scan {
    pub scan: Arc<planner::Scan>,
    pub python_store: Py<PyAny>,
}

#[pymethods]
impl Scan {
    #[new]
    fn new(py: Python<'_>, manifests: &Manifests, selection: SelectionArguments) -> PyResult<Self> {
        let scan = planner::Scan::new(manifests.manifests.clone(), selection.selection()?);
        Ok(Self { scan: Arc::new(scan), python_store: manifests.python_store.clone_ref(py) })
    }

    /// The plan, as instances of `task_class`. Calls `residual(tests)` once for each distinct set
    /// of tests that partitions leave undecided.
    fn tasks<'py>(
        &self,
        classes: &Classes,
        task_class: &Bound<'py, PyType>,
        residual: &Object<'py>,
    ) -> PyResult<Bound<'py, PyList>> {
        let mut budget = Budget::default();
        let (batches, index) = detached(residual.py(), || self.scan.collect(&mut budget))?;
        let batches: Vec<_> =
            batches.into_iter().map(|batch| classes.records(FileKind::Manifest, batch)).collect();
        let residuals = Residuals::new(&self.scan.selection, residual);
        TaskBuilder { batches: &batches, index: &index, task_class, residuals, budget }.build()
    }

    fn stream(&self, py: Python<'_>, columns: Option<Vec<String>>) -> PyResult<ArrowStream> {
        let scan = self.scan.clone();
        let schema = self.scan.schema(columns)?;
        ArrowStream::new(py, schema.clone(), Some(&self.python_store), move || {
            scan.stream(schema.clone())
        })
    }

    fn paths(&self, py: Python<'_>, content: ManifestContent) -> PyResult<Vec<String>> {
        Ok(detached(py, || self.scan.paths(content))?)
    }

    fn matches(&self, py: Python<'_>) -> PyResult<MatchesReport> {
        let Matches { whole, holders, undecided } = detached(py, || self.scan.matches())?;
        Ok(MatchesReport {
            whole: whole.into(),
            holders: holders.into(),
            undecided: undecided.into(),
        })
    }

    #[getter]
    fn manifest_count(&self) -> usize {
        self.scan.manifests.files.len()
    }

    fn count_files(&self, py: Python<'_>) -> PyResult<(usize, usize)> {
        Ok(detached(py, || self.scan.count_files())?)
    }

    /// `all` are the manifests that the scan was made from.
    fn pruning(&self, py: Python<'_>, all: &Manifests) -> PyResult<PruningReport> {
        let Pruning { skipped_by_partition, skipped_by_statistics, columns } =
            detached(py, || Pruning::of(&all.manifests, &self.scan.selection))?;
        let name = |effect| match effect {
            ColumnEffect::NoEvidence => "no evidence",
            ColumnEffect::AlwaysMayMatch => "always may match",
            ColumnEffect::Overruled => "overruled",
            ColumnEffect::Pruned => "pruned",
        };
        let columns = columns.into_iter().map(|(id, effect)| (id, name(effect))).collect();
        Ok(PruningReport { skipped_by_partition, skipped_by_statistics, columns })
    }

    fn hits_by(&self, py: Python<'_>, deletes: &Self) -> PyResult<HitsReport> {
        let hits = detached(py, || self.scan.hits_by(&deletes.scan))?;
        Ok(HitsReport {
            by_position: hits.by_position.into(),
            by_equality: hits.by_equality.into(),
            has_local_equalities: hits.has_local_equalities,
            equality_ids: hits.equality_ids,
        })
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.python_store)
    }
}
