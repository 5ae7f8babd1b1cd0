//! The `partitions` table.

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::Schema;
use foldhash::HashMap;

use crate::columns::arrow::to_batch;
use crate::columns::batch::Batch;
use crate::columns::column::{Column, Frame};
use crate::columns::stream::{Piece, unify};
use crate::scan::planner::Scan;
use crate::spec::datum::Datum;
use crate::spec::fields::{FieldSet, content, entry};
use crate::spec::types::Primitive;
use crate::{Error, Result};

#[derive(Default)]
struct Totals {
    /// The spec of the partition's first file.
    spec_id: i32,
    /// By content.
    records: [i64; 3],
    files: [i64; 3],
    data_bytes: i64,
    /// The time and the id of the latest snapshot that added a file.
    updated: Option<(i64, i64)>,
}

impl Totals {
    fn add(&mut self, rows: &Frame, row: usize, snapshot_times: &HashMap<i64, i64>) {
        let get = |position: usize| rows[position].long(row).unwrap_or(0);
        let content = get(entry::CONTENT) as usize;
        self.records[content] = self.records[content].saturating_add(get(entry::RECORD_COUNT));
        self.files[content] += 1;
        if content == content::DATA as usize {
            self.data_bytes = self.data_bytes.saturating_add(get(entry::FILE_SIZE));
        }
        let snapshot =
            rows[entry::SNAPSHOT_ID].long(row).and_then(|id| Some((*snapshot_times.get(&id)?, id)));
        if snapshot.map(|(time, _)| time) > self.updated.map(|(time, _)| time) {
            self.updated = snapshot;
        }
    }
}

fn totals_column(name: &str, totals: &[Totals]) -> Result<Column> {
    let (kind, get): (_, fn(&Totals) -> Option<i64>) = match name {
        "spec_id" => (Primitive::Int, |it| Some(it.spec_id.into())),
        "record_count" => (Primitive::Long, |it| Some(it.records[0])),
        "file_count" => (Primitive::Int, |it| Some(it.files[0])),
        "total_data_file_size_in_bytes" => (Primitive::Long, |it| Some(it.data_bytes)),
        "position_delete_record_count" => (Primitive::Long, |it| Some(it.records[1])),
        "position_delete_file_count" => (Primitive::Int, |it| Some(it.files[1])),
        "equality_delete_record_count" => (Primitive::Long, |it| Some(it.records[2])),
        "equality_delete_file_count" => (Primitive::Int, |it| Some(it.files[2])),
        "last_updated_at" => (Primitive::Long, |it| Some(it.updated?.0)),
        "last_updated_snapshot_id" => (Primitive::Long, |it| Some(it.updated?.1)),
        _ => return Err(Error::invalid(format_args!("the partitions table has no column {name}"))),
    };
    let mut column = Column::of(kind);
    totals.iter().try_for_each(|it| column.push(get(it).map(Datum::Long)))?;
    Ok(column)
}

/// As in PyIceberg, specs with the same fields share partitions, and -0.0 is 0.0.
fn group_key(batch: &Batch, row: usize, places: &[(usize, usize)], key: &mut Vec<u8>) {
    key.clear();
    for &(in_table, in_spec) in places {
        key.extend(in_table.to_le_bytes());
        match batch.rows[entry::PARTITION].fields()[in_spec].datum(row) {
            Some(Datum::Double(value)) => Datum::append_key(Some(Datum::Double(value + 0.0)), key),
            value => Datum::append_key(value, key),
        }
    }
}

/// One row for each partition, in the order of their first files.
pub fn partitions(
    scan: &Scan,
    schema: &Schema,
    snapshot_times: &HashMap<i64, i64>,
) -> Result<RecordBatch> {
    let partitioning = &*scan.selection.partitioning;
    let mut numbers = HashMap::<Box<[u8]>, usize>::default();
    let mut totals = Vec::<Totals>::new();
    let mut values = unify(&[], partitioning)?;
    let mut key = Vec::new();
    let columns = FieldSet::of([entry::SNAPSHOT_ID, entry::PARTITION, entry::FILE_SIZE]);
    for wave in scan.entries(columns, |_| true)?.kept(0) {
        let mut first_files = Vec::new();
        for batch in wave?.into_iter().map(Arc::new) {
            let spec = partitioning.spec(batch.file.spec_id())?;
            let mut places: Vec<_> = spec.table_positions.iter().copied().zip(0..).collect();
            places.sort_unstable();
            for row in 0..batch.rows.count {
                group_key(&batch, row, &places, &mut key);
                let number = numbers.get(&key[..]).copied().unwrap_or_else(|| {
                    numbers.insert(key[..].into(), totals.len());
                    totals.push(Totals { spec_id: batch.file.spec_id(), ..Totals::default() });
                    first_files.push(Piece { batch: batch.clone(), rows: row..row + 1 });
                    totals.len() - 1
                });
                totals[number].add(&batch.rows, row, snapshot_times);
            }
        }
        values.extend_from(&unify(&first_files, partitioning)?, 0..first_files.len())?;
    }
    let columns = schema.fields().iter().map(|field| match field.name().as_str() {
        "partition" => Ok(std::mem::take(&mut values).into()),
        name => totals_column(name, &totals),
    });
    to_batch(
        Frame { count: totals.len(), columns: columns.collect::<Result<_>>()? },
        schema.fields(),
    )
}
