//! What a manifest list says of a manifest, and what its entries inherit from that.

use crate::columns::column::{Column, Frame, Values};
use crate::spec::fields::{content, entry, manifest_file, status};
use crate::spec::inheritance::Inheritance;
use crate::{Error, Result};

impl Inheritance {
    pub fn of_list_row(rows: &Frame, row: usize) -> Self {
        use manifest_file::*;
        let get = |position: usize| rows[position].long(row);
        let counts = [ADDED_FILES, EXISTING_FILES, DELETED_FILES].map(|it| get(it).unwrap_or(0));
        Self {
            length: get(LENGTH),
            spec_id: get(SPEC_ID).map(|id| id as i32),
            sequence_number: get(SEQUENCE_NUMBER).unwrap_or(0),
            added_snapshot_id: get(ADDED_SNAPSHOT_ID),
            first_row_id: get(FIRST_ROW_ID),
            entries: counts.into_iter().map(|count| count.max(0)).sum(),
        }
    }

    /// A file that is cut between blocks is valid Avro, so only the list can tell. Real writers
    /// get the length or the counts wrong, so it takes both.
    pub(super) fn check_whole(&self, bytes: usize, entries: usize) -> Result<()> {
        match self.length {
            Some(length)
                if (bytes as i128) < length.into() && (entries as i128) < self.entries.into() =>
            {
                Err(Error::corrupt(format_args!(
                    "it is truncated: it has {bytes} bytes and {entries} entries, \
                     but is listed with {length} bytes and {} entries",
                    self.entries
                )))
            }
            _ => Ok(()),
        }
    }

    /// Fills in all that an entry inherits but `first_row_id`, which depends on earlier entries.
    pub(super) fn apply(&self, rows: &mut Frame) {
        for row in 0..rows.count {
            let is_new =
                self.sequence_number == 0 || rows[entry::STATUS].long(row) == Some(status::ADDED);
            let sequence_number = is_new.then_some(self.sequence_number);
            for (position, value) in [
                (entry::SNAPSHOT_ID, self.added_snapshot_id),
                (entry::SEQUENCE_NUMBER, sequence_number),
                (entry::FILE_SEQUENCE_NUMBER, sequence_number),
            ] {
                if let (Some(value), true) = (value, rows[position].is_null(row)) {
                    rows[position].set_long(row, value);
                }
            }
        }
        if let (Some(id), Values::Int(_)) = (self.spec_id, &rows[entry::SPEC_ID].values) {
            rows[entry::SPEC_ID] = Column::from(Values::Int(vec![id; rows.count]));
        }
    }
}

/// The row ids that a run of entries takes, counted from where the run begins.
#[derive(Debug, Default)]
pub(super) struct RowIds {
    /// Each entry that inherits, by its row among those kept, and its offset.
    offsets: Vec<(usize, i64)>,
    taken: i64,
}

impl RowIds {
    /// Counts over all of `rows`, since the entries that are not `kept` take ids too.
    pub fn count(rows: &Frame, kept: &[usize]) -> Self {
        let mut ids = Self::default();
        let mut kept = kept.iter().enumerate().peekable();
        for row in 0..rows.count {
            let kept_as = kept.next_if(|(_, kept)| **kept == row);
            if rows[entry::FIRST_ROW_ID].is_null(row)
                && rows[entry::STATUS].long(row) != Some(status::DELETED)
                && rows[entry::CONTENT].long(row).unwrap_or(content::DATA) == content::DATA
            {
                ids.offsets.extend(kept_as.map(|(position, _)| (position, ids.taken)));
                ids.taken =
                    ids.taken.saturating_add(rows[entry::RECORD_COUNT].long(row).unwrap_or(0));
            }
        }
        ids
    }

    /// Writes the ids, and returns the first one after them.
    pub fn assign(&self, kept: &mut Frame, first: i64) -> Result<i64> {
        let after = |offset| {
            let id = first.checked_add(offset).filter(|id| *id < i64::MAX);
            id.ok_or_else(|| Error::corrupt("row ids overflow").in_field("first_row_id"))
        };
        for (row, offset) in &self.offsets {
            kept[entry::FIRST_ROW_ID].set_long(*row, after(*offset)?);
        }
        after(self.taken)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Entries of ten records, each given by its status and its stored value of one field.
    fn entries(position: usize, stored: &[(i64, Option<i64>)]) -> Frame {
        let mut rows = Frame::new(entry::FIELDS.iter().map(|field| Column::shaped(field.shape)));
        for (status, value) in stored {
            for (at, column) in rows.columns.iter_mut().enumerate() {
                let known = [
                    (entry::STATUS, Some(*status)),
                    (entry::RECORD_COUNT, Some(10)),
                    (position, *value),
                ];
                let value = known.iter().find(|(it, _)| *it == at).and_then(|(_, value)| *value);
                column.push(value.map(crate::spec::datum::Datum::Long)).unwrap();
            }
            rows.count += 1;
        }
        rows
    }

    #[test]
    fn sequence_numbers() {
        for (listed, status, stored, expected) in [
            (9, status::ADDED, None, Some(9)),
            (9, status::ADDED, Some(4), Some(4)),
            (9, status::EXISTING, None, None),
            (9, status::DELETED, None, None),
            (0, status::EXISTING, None, Some(0)),
        ] {
            for position in [entry::SEQUENCE_NUMBER, entry::FILE_SEQUENCE_NUMBER] {
                let mut rows = entries(position, &[(status, stored)]);
                Inheritance { sequence_number: listed, ..Default::default() }.apply(&mut rows);
                assert_eq!(rows[position].long(0), expected, "{listed}, {status}, {stored:?}");
            }
        }
    }

    #[test]
    fn row_ids_count_the_entries_that_are_not_kept() {
        use status::*;
        let stored =
            [(ADDED, None), (DELETED, None), (EXISTING, Some(7)), (EXISTING, None), (ADDED, None)];
        let all = entries(entry::FIRST_ROW_ID, &stored);
        let kept = [1, 2, 4];
        let mut rows = all.select(&kept).unwrap();
        assert_eq!(RowIds::count(&all, &kept).assign(&mut rows, 100).unwrap(), 130);
        assert_eq!(
            [0, 1, 2].map(|row| rows[entry::FIRST_ROW_ID].long(row)),
            [None, Some(7), Some(120)]
        );
    }
}
