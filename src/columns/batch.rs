//! A batch: decoded rows, and the file that they came from.

use std::sync::Arc;

use super::column::Frame;
use crate::Result;
use crate::spec::datum::Datum;
use crate::spec::fields::{content, entry};
use crate::spec::inheritance::Inheritance;
use crate::spec::partition::PartitionField;

#[derive(Debug)]
pub struct FileInfo {
    pub location: String,
    pub length: usize,
    pub inheritance: Option<Inheritance>,
    pub partition: Arc<[PartitionField]>,
    pub format_version: u8,
}

impl FileInfo {
    pub fn spec_id(&self) -> i32 {
        self.inheritance.and_then(|inheritance| inheritance.spec_id).unwrap_or(0)
    }
}

/// Consecutive rows of one file, with a column at each position of its field table.
#[derive(Debug)]
pub struct Batch {
    pub rows: Frame,
    pub file: Arc<FileInfo>,
}

impl Batch {
    pub fn retain(&mut self, mut keeps: impl FnMut(&Frame, usize) -> bool) -> Result<()> {
        let kept: Vec<_> = (0..self.rows.count).filter(|row| keeps(&self.rows, *row)).collect();
        if kept.len() < self.rows.count {
            self.rows = self.rows.select(&kept)?;
        }
        Ok(())
    }

    /// An entry's `file_path`.
    #[inline]
    pub fn path(&self, row: usize) -> &[u8] {
        self.rows[entry::FILE_PATH].bytes(row).unwrap_or_default()
    }

    /// An entry's `file_path` as text, which the decoder has checked it to be.
    pub fn location(&self, row: usize) -> &str {
        self.rows[entry::FILE_PATH].text(row).unwrap_or_default()
    }

    /// Writes bytes that are equal for the same spec and equal values, with NaN equal to NaN.
    pub fn partition_key(&self, row: usize, key: &mut Vec<u8>) {
        key.clear();
        key.extend(self.file.spec_id().to_le_bytes());
        self.rows[entry::PARTITION]
            .fields()
            .iter()
            .for_each(|field| Datum::append_key(field.datum(row), key));
    }

    /// Whether an entry is of a data file, not of a delete file.
    #[inline]
    pub fn is_data(&self, row: usize) -> bool {
        self.rows[entry::CONTENT].long(row) == Some(content::DATA)
    }
}
