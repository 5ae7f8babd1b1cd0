//! A plan for floeberg's own reader of rows, one wave of files at a time.

use std::collections::VecDeque;
use std::sync::Arc;

use foldhash::HashMap;

use super::deletes::{Applying, DATA_COLUMNS, DeleteIndex, sequence_number};
use super::planner::Scan;
use crate::Result;
use crate::columns::batch::Batch;
use crate::columns::column::Frame;
use crate::data::task::{DataFile, DeleteFile, DeleteSet, Origin};
use crate::expr::column_test::Verdict;
use crate::expr::evidence::Entry;
use crate::read::budget::Budget;
use crate::read::waves::Waves;
use crate::spec::fields::{FieldSet, entry};

const FILE_COLUMNS: [usize; 3] = [entry::FILE_FORMAT, entry::FILE_SIZE, entry::FIRST_ROW_ID];
const DELETE_COLUMNS: [usize; 3] =
    [entry::EQUALITY_IDS, entry::CONTENT_OFFSET, entry::CONTENT_SIZE];

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Rows,
    /// Files whose matching rows metadata can count are counted, and not given.
    Count,
    /// Files of which every row matches are not given, since they go unread.
    Delete,
    /// For an upsert or a compaction. As for a delete, files come with their origins.
    Change,
}

/// For each spec: the positions of its identity fields, with the ids of their columns.
pub type Identities = HashMap<i32, Vec<(usize, i32)>>;

pub struct Reads {
    scan: Arc<Scan>,
    purpose: Purpose,
    identities: Identities,
    /// Files from this id on are given without one. It is not committed, and a retry can change it.
    next_row_id: i64,
    waves: Waves,
    wave: VecDeque<DataFile>,
    deletes: Vec<Batch>,
    index: DeleteIndex,
    /// So far: the rows of the files that were passed over, and the files that were given.
    pub counted: i64,
    pub given: usize,
}

impl Iterator for Reads {
    type Item = Result<DataFile>;

    fn next(&mut self) -> Option<Self::Item> {
        while self.wave.is_empty() {
            if let Err(error) = self.waves.next()?.and_then(|wave| self.plan(&wave)) {
                return Some(Err(error));
            }
        }
        self.given += 1;
        self.wave.pop_front().map(Ok)
    }
}

impl Reads {
    /// The deletes are those of `delete_scan`. A filter rules a delete out only for the rows that
    /// match it, so whatever writes a file's other rows again must give a scan without one.
    pub fn new(
        scan: Arc<Scan>,
        delete_scan: &Scan,
        purpose: Purpose,
        identities: Identities,
        next_row_id: i64,
    ) -> Result<Self> {
        let columns = FieldSet::of(DELETE_COLUMNS);
        let deletes = delete_scan.delete_entries(columns, None, &mut Budget::default())?;
        let index = DeleteIndex::new(&deletes, &scan.selection.partitioning)?;
        let waves = scan
            .data_waves(scan.selection.evidence_columns().with(DATA_COLUMNS).with(FILE_COLUMNS))?;
        let wave = VecDeque::new();
        Ok(Self {
            scan,
            purpose,
            identities,
            next_row_id,
            waves,
            wave,
            deletes,
            index,
            counted: 0,
            given: 0,
        })
    }

    pub fn delete_set(&self) -> DeleteSet {
        let files = self.index.files.iter().map(|file| {
            let (rows, row) = (&self.deletes[file.batch].rows, file.row);
            let ids = rows[entry::EQUALITY_IDS].items(row).into_iter();
            let ids = ids.flat_map(|(ids, range)| range.filter_map(|at| ids.long(at)));
            DeleteFile {
                path: text(rows, entry::FILE_PATH, row),
                format: text(rows, entry::FILE_FORMAT, row),
                records: rows[entry::RECORD_COUNT].long(row),
                sequence_number: sequence_number(rows, row),
                offset: rows[entry::CONTENT_OFFSET].long(row),
                size: rows[entry::CONTENT_SIZE].long(row),
                equality_ids: ids.map(|id| id.try_into().unwrap_or(-1)).collect(),
            }
        });
        DeleteSet { files: files.collect(), scopes: self.index.scopes.clone() }
    }

    /// By the deletes that are for this file alone.
    pub fn rows_deleted_by_own_deletes(&self, file: &DataFile) -> i64 {
        let own = file
            .position_deletes
            .iter()
            .map(|at| &self.index.files[*at])
            .filter(|it| it.names_one_file);
        let counts =
            own.filter_map(|it| self.deletes[it.batch].rows[entry::RECORD_COUNT].long(it.row));
        counts.fold(0, i64::saturating_add)
    }

    fn plan(&mut self, wave: &[Batch]) -> Result<()> {
        let mut undecided = Vec::new();
        let mut applying = Applying::default();
        for batch in wave {
            let predicate = self.scan.selection.predicate(batch.file.spec_id())?;
            for file in (0..batch.rows.count).map(|row| Entry::of(batch, row)) {
                if predicate.residual(&file, &mut undecided) == Verdict::NoneMatch {
                    continue;
                }
                if self.purpose == Purpose::Delete && undecided.is_empty() {
                    continue;
                }
                self.index.find(batch, file.row, &mut applying)?;
                let is_countable = self.purpose == Purpose::Count && undecided.is_empty();
                match is_countable.then(|| self.live_rows(file, &applying)).flatten() {
                    Some(rows) => self.counted = self.counted.saturating_add(rows),
                    None => self.wave.push_back(DataFile {
                        path: text(file.rows, entry::FILE_PATH, file.row),
                        format: text(file.rows, entry::FILE_FORMAT, file.row),
                        size: file.long(entry::FILE_SIZE),
                        records: file.long(entry::RECORD_COUNT),
                        sequence_number: sequence_number(file.rows, file.row),
                        first_row_id: file
                            .long(entry::FIRST_ROW_ID)
                            .filter(|it| *it < self.next_row_id),
                        constants: self.constants(file, batch.file.spec_id()),
                        must_filter: !undecided.is_empty(),
                        position_deletes: applying.files.clone(),
                        equality_scopes: applying.scopes.clone(),
                        origin: self.origin(batch, file.row)?,
                        marked: None,
                    }),
                }
            }
        }
        Ok(())
    }

    fn origin(&self, batch: &Batch, row: usize) -> Result<Option<Arc<Origin>>> {
        if matches!(self.purpose, Purpose::Rows | Purpose::Count) {
            return Ok(None);
        }
        let partition = batch.rows[entry::PARTITION].only(row)?;
        Ok(Some(Origin { manifest: batch.file.clone(), partition }.into()))
    }

    fn constants(&self, file: Entry, spec_id: i32) -> Vec<(i32, Vec<u8>)> {
        let spec = self.scan.selection.partitioning.specs.get(&spec_id);
        let constant = |(position, id): &(usize, i32)| {
            let kind = spec?.fields.get(*position)?.kind;
            let stored = file.partition.get(*position)?;
            let value = file.rows[entry::PARTITION].fields().get(*position)?.datum(file.row)?;
            Some((*id, kind.to_bound(kind.promote(value, stored.kind)?)))
        };
        self.identities.get(&spec_id).into_iter().flatten().filter_map(constant).collect()
    }

    /// A vector's record count is exact. A position-delete file may name a row twice.
    fn live_rows(&self, file: Entry, applying: &Applying) -> Option<i64> {
        let records = file.long(entry::RECORD_COUNT)?;
        let deleted = match (&applying.files[..], &applying.scopes[..]) {
            ([], []) => 0,
            ([only], []) => {
                let vector = Some(&self.index.files[*only]).filter(|it| it.is_vector)?;
                self.deletes[vector.batch].rows[entry::RECORD_COUNT].long(vector.row)?
            }
            _ => return None,
        };
        (0..=records).contains(&deleted).then(|| records - deleted)
    }
}

fn text(rows: &Frame, position: usize, row: usize) -> String {
    rows[position].text(row).unwrap_or_default().into()
}
