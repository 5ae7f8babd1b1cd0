//! Counts over a snapshot's files.

use crate::Result;
use crate::read::budget::Budget;
use crate::scan::deletes::{Applying, DATA_COLUMNS, DeleteIndex, DeletesInUse, sequence_number};
use crate::scan::planner::Scan;
use crate::spec::fields::{FieldSet, entry};

#[derive(Default)]
pub struct FileCounts {
    pub data_files: u64,
    pub data_bytes: i64,
    pub small_files: u64,
    /// Data files that do not name the table's sort order.
    pub unsorted_files: u64,
    pub delete_files: usize,
    pub dangling_deletes: usize,
    /// Data files with a delete, pairs of a data file and a delete, and the most on one file.
    pub files_with_deletes: u64,
    pub deletes_applied: usize,
    pub most_deletes: usize,
}

pub fn count_files(scan: &Scan, small_bytes: i64, order_id: Option<i64>) -> Result<FileCounts> {
    let deletes = scan.delete_entries(FieldSet::default(), None, &mut Budget::default())?;
    let index = DeleteIndex::new(&deletes, &scan.selection.partitioning)?;
    let mut counts = FileCounts { delete_files: index.files.len(), ..FileCounts::default() };
    let mut found = Applying::default();
    let mut in_use = DeletesInUse::new(&index);
    for wave in
        scan.data_waves(FieldSet::of(DATA_COLUMNS).with([entry::FILE_SIZE, entry::SORT_ORDER_ID]))?
    {
        for batch in wave? {
            for row in 0..batch.rows.count {
                index.find(&batch, row, &mut found)?;
                in_use.note(&batch, row);
                let equalities = found
                    .scopes
                    .iter()
                    .map(|it| index.newer(*it, sequence_number(&batch.rows, row)).len());
                let deletes = found.files.len() + equalities.sum::<usize>();
                let bytes = batch.rows[entry::FILE_SIZE].long(row).unwrap_or(0);
                counts.data_files += 1;
                counts.data_bytes = counts.data_bytes.saturating_add(bytes);
                counts.small_files += u64::from(bytes < small_bytes);
                counts.unsorted_files += u64::from(
                    order_id.is_some() && batch.rows[entry::SORT_ORDER_ID].long(row) != order_id,
                );
                counts.files_with_deletes += u64::from(deletes > 0);
                counts.deletes_applied += deletes;
                counts.most_deletes = counts.most_deletes.max(deletes);
            }
        }
    }
    counts.dangling_deletes = (0..index.files.len()).filter(|file| !in_use.contains(*file)).count();
    Ok(counts)
}
