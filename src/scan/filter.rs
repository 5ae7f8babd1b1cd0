//! Decides, while a manifest is read, which of its entries a scan keeps.

use std::sync::Arc;

use super::Paths;
use super::deletes;
use crate::columns::column::Frame;
use crate::expr::comparison::Interval;
use crate::expr::evidence;
use crate::expr::evidence::{Entry, Facts as _, PartitionOf};
use crate::expr::predicate::Predicate;
use crate::read::request::{EVERYTHING, Filter, Projection, Span, TypedField, Window};
use crate::spec::datum::Datum;
use crate::spec::fields::{FieldSet, content, entry};
use crate::spec::partition::PartitionField;

pub(super) struct EntryFilter {
    predicate: Arc<Predicate>,
    include_empty_files: bool,
    paths: Option<Arc<Paths>>,
    windows: Vec<Window>,
}

impl EntryFilter {
    pub fn new(
        predicate: Arc<Predicate>,
        include_empty_files: bool,
        paths: Option<Arc<Paths>>,
    ) -> Self {
        Self { windows: windows(&predicate), predicate, include_empty_files, paths }
    }

    /// The least that the filter needs of each entry, if it needs more than its record count.
    pub fn probe(&self, projection: &Projection) -> Option<Projection> {
        let tests = self.predicate.tests();
        if tests.is_empty() && self.paths.is_none() {
            return None;
        }
        let mut keys: Vec<_> = tests.iter().map(|test| test.field_id).collect();
        let mut columns = vec![entry::CONTENT, entry::RECORD_COUNT, entry::EQUALITY_IDS];
        let has_floats = tests.iter().any(|test| test.kind.is_floating());
        let is_needed = |at: &usize| !tests.is_empty() && (has_floats || *at != entry::NAN_COUNTS);
        columns.extend(evidence::STATISTICS.into_iter().filter(is_needed));
        if tests.iter().any(|it| !it.partitions.is_empty()) {
            columns.push(entry::PARTITION);
        }
        columns.extend(Some(entry::FIRST_ROW_ID).filter(|it| projection.columns.contains(*it)));
        if self.paths.is_some() {
            columns.extend(deletes::SCOPE_COLUMNS.into_iter().chain([entry::FILE_PATH]));
            keys.push(deletes::PATH_FIELD_ID);
        }
        keys.sort_unstable();
        keys.dedup();
        let probe = Projection::entries(FieldSet::of(columns), projection.spec.clone());
        Some(Projection { statistics: Some(keys), ..probe })
    }

    fn concerns_a_path(&self, entry: Entry) -> bool {
        let (Entry { rows, row, .. }, Some(paths)) = (entry, &self.paths) else { return true };
        match entry.long(entry::CONTENT) {
            Some(content::EQUALITY_DELETES) => true,
            Some(content::POSITION_DELETES) => {
                let (first, last) = deletes::path_range(rows, row);
                first != last || paths.contains(first)
            }
            _ => rows[entry::FILE_PATH].bytes(row).is_some_and(|path| paths.contains(path)),
        }
    }
}

impl Filter for EntryFilter {
    fn windows(&self) -> &[Window] {
        &self.windows
    }

    fn span(&self, (field_id, kind): TypedField, rows: &Frame, row: usize) -> Span {
        let entry = Entry { rows, row, partition: &[] };
        match entry.long(entry::CONTENT) {
            Some(content::POSITION_DELETES) => EVERYTHING,
            _ => span(entry.statistics(field_id, kind).values),
        }
    }

    fn keeps(&self, rows: &Frame, row: usize, partition: &[PartitionField]) -> bool {
        let entry = Entry { rows, row, partition };
        (entry.long(entry::RECORD_COUNT) != Some(0) || self.include_empty_files)
            && self.concerns_a_path(entry)
            && match entry.long(entry::CONTENT) {
                // Their statistics on the table's columns are of the deleted rows that they quote,
                // if of anything.
                Some(content::POSITION_DELETES) => self.predicate.may_match(&PartitionOf(entry)),
                _ => self.predicate.may_match(&entry),
            }
    }
}

/// One for each column whose bounds alone can rule an entry out.
fn windows(predicate: &Predicate) -> Vec<Window> {
    let mut windows = Vec::<Window>::new();
    for test in predicate.required_tests() {
        // A partition value that contradicts the bounds keeps its file.
        let is_plain = test.derivation.is_none() && test.partitions.is_empty();
        if test.passes_null || test.passes_nan || !is_plain {
            continue;
        }
        let column = (test.field_id, test.kind);
        let [low, high] = span(Some(test.comparison.passing.hull()));
        match windows.iter_mut().find(|it| it.column == column) {
            Some(Window { span, .. }) => *span = [span[0].max(low), span[1].min(high)],
            None => windows.push(Window { column, span: [low, high] }),
        }
    }
    windows
}

fn span(values: Option<Interval>) -> Span {
    let Interval { lower, upper } = values.unwrap_or_default();
    [lower.map_or(0, Datum::rank), upper.map_or(u128::MAX, Datum::rank)]
}
