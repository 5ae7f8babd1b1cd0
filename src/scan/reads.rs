//! A plan for floeberg's own reader of rows, one wave of files at a time.

use std::sync::Arc;

use super::deletes::{Applying, DATA_COLUMNS, DeleteIndex, sequence_number};
use super::planner::Scan;
use crate::Result;
use crate::columns::batch::Batch;
use crate::expr::column_test::Verdict;
use crate::expr::evidence::Entry;
use crate::read::budget::Budget;
use crate::read::waves::Waves;
use crate::spec::fields::{FieldSet, entry};

const FILE_COLUMNS: [usize; 2] = [entry::FILE_FORMAT, entry::FIRST_ROW_ID];
const DELETE_COLUMNS: [usize; 3] =
    [entry::EQUALITY_IDS, entry::CONTENT_OFFSET, entry::CONTENT_SIZE];

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Rows,
    /// Files whose matching rows metadata can count are counted, and not given.
    Count,
}

/// A data file to read.
pub struct FileRead {
    pub batch: Arc<Batch>,
    pub row: usize,
    /// The tests that its rows have to decide. With none, all match.
    pub undecided: Vec<u32>,
    pub position_deletes: Vec<usize>,
    pub equality_scopes: Vec<usize>,
}

impl FileRead {
    pub fn sequence_number(&self) -> i64 {
        sequence_number(&self.batch.rows, self.row)
    }
}

pub struct Reads {
    scan: Arc<Scan>,
    purpose: Purpose,
    waves: Waves,
    pub deletes: Vec<Batch>,
    pub index: DeleteIndex,
    pub counted: i64,
}

impl Reads {
    /// The deletes are those of `delete_scan`. A filter rules a delete out only for the rows that
    /// match it, so whatever writes a file's other rows again must give a scan without one.
    pub fn new(scan: Arc<Scan>, delete_scan: &Scan, purpose: Purpose) -> Result<Self> {
        let columns = FieldSet::of(DELETE_COLUMNS);
        let deletes = delete_scan.delete_entries(columns, None, &mut Budget::default())?;
        let index = DeleteIndex::new(&deletes, &scan.selection.partitioning)?;
        let waves = scan
            .data_waves(scan.selection.evidence_columns().with(DATA_COLUMNS).with(FILE_COLUMNS))?;
        Ok(Self { scan, purpose, waves, deletes, index, counted: 0 })
    }

    pub fn next_wave(&mut self) -> Result<Option<Vec<FileRead>>> {
        let Some(wave) = self.waves.next().transpose()? else { return Ok(None) };
        let (mut reads, mut undecided, mut applying) =
            (Vec::new(), Vec::new(), Applying::default());
        for batch in wave.into_iter().map(Arc::new) {
            let predicate = self.scan.selection.predicate(batch.file.spec_id())?;
            for row in 0..batch.rows.count {
                if predicate.residual(&Entry::of(&batch, row), &mut undecided) == Verdict::NoneMatch
                {
                    continue;
                }
                self.index.find(&batch, row, &mut applying)?;
                let is_countable = self.purpose == Purpose::Count && undecided.is_empty();
                match is_countable
                    .then(|| self.live_rows(Entry::of(&batch, row), &applying))
                    .flatten()
                {
                    Some(rows) => self.counted = self.counted.saturating_add(rows),
                    None => reads.push(FileRead {
                        batch: batch.clone(),
                        row,
                        undecided: undecided.clone(),
                        position_deletes: applying.files.clone(),
                        equality_scopes: applying.scopes.clone(),
                    }),
                }
            }
        }
        Ok(Some(reads))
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
