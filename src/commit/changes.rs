//! The files that a commit adds and removes, counted for its snapshot's summary.

use std::sync::Arc;

use foldhash::HashMap;

use crate::Result;
use crate::columns::batch::{Batch, FileInfo};
use crate::columns::column::{Column, Frame};
use crate::scan::deletes::is_vector;
use crate::spec::fields::{content, entry};

#[derive(Clone, Copy)]
pub enum Direction {
    Added,
    Removed,
}

/// The summary's keys for each count, by direction.
const KEYS: [[&str; 2]; 9] = [
    ["added-files-size", "removed-files-size"],
    ["added-data-files", "deleted-data-files"],
    ["added-equality-delete-files", "removed-equality-delete-files"],
    ["added-position-delete-files", "removed-position-delete-files"],
    ["added-dvs", "removed-dvs"],
    ["added-delete-files", "removed-delete-files"],
    ["added-records", "deleted-records"],
    ["added-position-deletes", "removed-position-deletes"],
    ["added-equality-deletes", "removed-equality-deletes"],
];

#[derive(Clone, Copy, Default)]
pub struct Counts([[i64; 2]; KEYS.len()]);

impl Counts {
    fn add(&mut self, rows: &Frame, row: usize, direction: Direction) {
        let get = |position: usize| rows[position].long(row);
        let is_vector = is_vector(rows, row);
        let records = get(entry::RECORD_COUNT).unwrap_or(0);
        // A vector is only a part of its file.
        let bytes =
            get(entry::CONTENT_SIZE).filter(|_| is_vector).or(get(entry::FILE_SIZE)).unwrap_or(0);
        let amounts = match get(entry::CONTENT) {
            Some(content::EQUALITY_DELETES) => [bytes, 0, 1, 0, 0, 1, 0, 0, records],
            Some(content::POSITION_DELETES) if is_vector => [bytes, 0, 0, 0, 1, 1, 0, records, 0],
            Some(content::POSITION_DELETES) => [bytes, 0, 0, 1, 0, 1, 0, records, 0],
            _ => [bytes, 1, 0, 0, 0, 0, records, 0, 0],
        };
        for (count, amount) in self.0.iter_mut().zip(amounts) {
            count[direction as usize] = count[direction as usize].saturating_add(amount);
        }
    }

    /// The summary's keys and values, less the zeros.
    pub fn properties(&self) -> Vec<(&'static str, i64)> {
        let pairs = KEYS.as_flattened().iter().copied().zip(self.0.as_flattened().iter().copied());
        pairs.filter(|(_, count)| *count > 0).collect()
    }
}

pub struct PartitionChanges {
    pub file: Arc<FileInfo>,
    /// One row.
    pub values: Column,
    pub counts: Counts,
}

#[derive(Default)]
pub struct Changes {
    pub total: Counts,
    /// In the order of their first files.
    pub partitions: Vec<PartitionChanges>,
    positions: HashMap<Vec<u8>, usize>,
    key: Vec<u8>,
}

impl Changes {
    pub fn count(&mut self, batch: &Batch, row: usize, direction: Direction) -> Result<()> {
        self.total.add(&batch.rows, row, direction);
        if batch.file.partition.is_empty() {
            return Ok(());
        }
        batch.partition_key(row, &mut self.key);
        if !self.positions.contains_key(&self.key) {
            let values = batch.rows[entry::PARTITION].only(row)?;
            self.positions.insert(self.key.clone(), self.partitions.len());
            self.partitions.push(PartitionChanges {
                file: batch.file.clone(),
                values,
                counts: Counts::default(),
            });
        }
        self.partitions[self.positions[&self.key]].counts.add(&batch.rows, row, direction);
        Ok(())
    }
}
