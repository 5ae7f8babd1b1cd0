//! Which entries of a table's manifests are wanted.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::Paths;
use super::filter::EntryFilter;
use crate::expr::evidence;
use crate::expr::evidence::Summaries;
use crate::expr::predicate::{Connective, Predicate};
use crate::read::list::ManifestFile;
use crate::read::request::{Projection, Request, Statuses};
use crate::spec::fields::{FieldSet, entry};
use crate::spec::partition::Partitioning;
use crate::{Error, Result};

/// A filter, as it stands for each partition spec, and what else an entry must be.
#[derive(Clone)]
pub struct Selection {
    pub partitioning: Arc<Partitioning>,
    pub predicates: HashMap<i32, Arc<Predicate>>,
    pub statuses: Statuses,
    pub include_empty_files: bool,
    /// If set, only entries that these snapshots wrote.
    pub snapshot_ids: Option<Arc<HashSet<i64>>>,
    /// If set, only data files with these paths, and deletes that may apply to them.
    pub paths: Option<Arc<Paths>>,
}

impl Selection {
    pub fn predicate(&self, spec_id: i32) -> Result<&Arc<Predicate>> {
        self.partitioning.spec(spec_id)?;
        self.predicates.get(&spec_id).ok_or_else(|| Error::invalid("the spec has no filter"))
    }

    /// All live entries.
    pub fn of_all(partitioning: Arc<Partitioning>) -> Result<Self> {
        let everything = Arc::new(Predicate::junction(Connective::And, Vec::new())?);
        Ok(Self {
            predicates: partitioning.specs.keys().map(|id| (*id, everything.clone())).collect(),
            partitioning,
            statuses: Statuses::Live,
            include_empty_files: true,
            snapshot_ids: None,
            paths: None,
        })
    }

    /// Whether the list's row leaves room for a chosen entry. Sequence numbers rule out no delete
    /// manifest: PyIceberg 0.10 and 0.11 write a data manifest's least one too high.
    pub fn may_match(&self, manifest: &ManifestFile) -> bool {
        if let (Some(ids), Some(id)) = (&self.snapshot_ids, manifest.inheritance.added_snapshot_id)
            && !ids.contains(&id)
        {
            return false;
        }
        let known = self.predicates.get(&manifest.spec_id()).zip(self.summaries(manifest));
        known.is_none_or(|(predicate, summaries)| predicate.may_match(&summaries))
    }

    /// The manifest's summaries, if it has one for each field of its spec.
    pub fn summaries<'a>(&self, manifest: &'a ManifestFile) -> Option<Summaries<'a>> {
        let spec = self.partitioning.specs.get(&manifest.spec_id())?;
        let (columns, rows) = manifest.summaries()?;
        (rows.len() == spec.fields.len()).then_some(Summaries { columns, first_row: rows.start })
    }

    /// The request for these columns of the chosen entries.
    pub fn request(&self, spec_id: i32, columns: FieldSet) -> Result<Request> {
        let filter = EntryFilter::new(
            self.predicate(spec_id)?.clone(),
            self.include_empty_files,
            self.paths.clone(),
        );
        let columns = columns
            .with([entry::CONTENT, entry::RECORD_COUNT])
            .with(self.snapshot_ids.as_ref().map(|_| entry::SNAPSHOT_ID));
        let field_ids = self.partitioning.spec(spec_id)?.field_ids();
        let projection = Projection::entries(columns, Some(field_ids));
        let probe = filter.probe(&projection).map(Arc::new);
        Ok(Request {
            filter: Some(Box::new(filter)),
            probe,
            ..Request::entries(projection, self.statuses)
        })
    }

    /// The columns that evaluating the filter takes.
    pub fn evidence_columns(&self) -> FieldSet {
        let mut tests = self.predicates.values().flat_map(|predicate| predicate.tests());
        match tests.next() {
            Some(_) => FieldSet::of(evidence::STATISTICS).with([entry::PARTITION]),
            None => FieldSet::default(),
        }
    }
}
