//! Tells what each part of a filter achieves in a plan.

use foldhash::{HashMap, HashSet};

use super::planner::Scan;
use super::selection::Selection;
use crate::Result;
use crate::expr::column_test::{Test, Verdict};
use crate::expr::evidence::{Entry, Facts, PartitionOf};
use crate::read::budget::Budget;
use crate::read::list::{ManifestFile, Manifests};
use crate::read::request::{Projection, Request};
use crate::spec::fields::entry;

#[derive(Default)]
pub struct Pruning {
    pub skipped_by_partition: i64,
    pub skipped_by_statistics: i64,
    /// By field id.
    pub columns: HashMap<i32, ColumnEffect>,
}

/// The most that a column's tests did for any file.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
pub enum ColumnEffect {
    /// No file has bounds or a partition value for it.
    NoEvidence,
    AlwaysMayMatch,
    /// It ruled a file out, which another part of the filter kept.
    Overruled,
    Pruned,
}

impl Pruning {
    /// `manifests` are all of a snapshot's, also those that the selection rules out.
    pub fn of(manifests: &Manifests, selection: &Selection) -> Result<Self> {
        let mut pruning = Self::default();
        let mut unknown = Vec::new();
        for manifest in manifests.files.iter().filter(|it| !it.holds_deletes()) {
            match (manifest.live_files(), selection.summaries(manifest)) {
                (Some(files), Some(summaries)) if !selection.may_match(manifest) => {
                    pruning.skipped_by_partition =
                        pruning.skipped_by_partition.saturating_add(files);
                    pruning.note(
                        &selection.predicate(manifest.spec_id())?.tests(),
                        &summaries,
                        true,
                    );
                }
                _ => unknown.push(manifest),
            }
        }
        let columns = selection.evidence_columns().with([
            entry::CONTENT,
            entry::RECORD_COUNT,
            entry::EQUALITY_IDS,
        ]);
        let request = |spec_id| {
            let field_ids = selection.partitioning.spec(spec_id)?.field_ids();
            Ok(Request::entries(Projection::entries(columns, Some(field_ids)), selection.statuses))
        };
        for wave in manifests.entries(unknown.into_iter(), request)? {
            for batch in wave? {
                let predicate = selection.predicate(batch.file.spec_id())?;
                let tests = predicate.tests();
                for entry in (0..batch.rows.count).map(|row| Entry::of(&batch, row)) {
                    let is_empty = entry.long(entry::RECORD_COUNT) == Some(0);
                    let is_skipped =
                        is_empty && !selection.include_empty_files || !predicate.may_match(&entry);
                    match (is_skipped, predicate.may_match(&PartitionOf(entry))) {
                        (true, false) => pruning.skipped_by_partition += 1,
                        (true, true) => pruning.skipped_by_statistics += 1,
                        (false, _) => {}
                    }
                    pruning.note(&tests, &entry, is_skipped && !is_empty);
                }
            }
        }
        Ok(pruning)
    }

    fn note<'a>(&mut self, tests: &[&Test], facts: &impl Facts<'a>, is_skipped: bool) {
        for test in tests {
            let best = self.columns.entry(test.field_id).or_insert(ColumnEffect::NoEvidence);
            if *best == ColumnEffect::Pruned {
                continue;
            }
            let values = facts.statistics(test.field_id, test.kind).values;
            let has_bounds = values.is_none_or(|it| it.lower.is_some() || it.upper.is_some());
            *best = (*best).max(match test.verdict(facts) {
                Verdict::NoneMatch if is_skipped => ColumnEffect::Pruned,
                Verdict::NoneMatch => ColumnEffect::Overruled,
                _ if has_bounds || !test.partitions.is_empty() => ColumnEffect::AlwaysMayMatch,
                _ => ColumnEffect::NoEvidence,
            });
        }
    }
}

impl Scan {
    /// Plans, and counts the data files and the delete files that apply to any of them.
    pub fn count_files(&self) -> Result<(usize, usize)> {
        let (batches, index) = self.collect(&mut Budget::default())?;
        let mut files = 0;
        let mut deletes = HashSet::<usize>::default();
        for batch in &batches {
            let rows = (0..batch.rows.count).filter(|row| batch.is_data(*row));
            index.try_for_each(batch, rows, |_, found| {
                files += 1;
                deletes.extend(found);
                Ok::<_, crate::Error>(())
            })?;
        }
        Ok((files, deletes.len()))
    }
}

/// The live data files, as far as the list counts them.
pub fn listed_data_files(manifests: &Manifests) -> i64 {
    let of_data = manifests.files.iter().filter(|it| !it.holds_deletes());
    of_data.filter_map(ManifestFile::live_files).fold(0, i64::saturating_add)
}
