//! The `files` and `entries` tables.

use std::sync::Arc;

use arrow_schema::SchemaRef;

use super::metrics;
use super::metrics::{ReadableMetrics, TableColumn};
use crate::Result;
use crate::columns::batch::Batch;
use crate::columns::column::Frame;
use crate::columns::stream::{Derived, Layout, RecordBatches, named_columns};
use crate::read::request::{Filter, Projection, Request, Statuses};
use crate::read::waves::Waves;
use crate::scan::planner::Scan;
use crate::spec::fields::{FieldSet, FileKind, content, entry};
use crate::spec::partition::PartitionField;

/// Handing over a batch costs time for each array, and each column has seven.
const BATCH_BYTES_PER_COLUMN: usize = 40 << 10;

#[derive(Clone, Copy)]
pub enum Retention {
    /// The consumer takes one batch at a time.
    Streamed,
    Kept,
}

pub struct FilesTable {
    pub scan: Arc<Scan>,
    /// Only files with these contents are shown.
    pub contents: Vec<i64>,
    /// Its names choose the columns, and its types their form.
    pub schema: SchemaRef,
    pub columns: Vec<TableColumn>,
}

impl FilesTable {
    pub fn stream(&self, retention: Retention) -> Result<RecordBatches> {
        let Scan { manifests, selection } = &*self.scan;
        let mut columns = named_columns(FileKind::Manifest, self.schema.fields());
        let (mut derived, mut bytes_per_row) = (None::<Arc<dyn Derived>>, 0);
        if self.schema.fields().find(metrics::NAME).is_some() {
            let metrics = ReadableMetrics::new(&self.columns);
            columns = columns.with(metrics::SOURCES);
            bytes_per_row = metrics.row_size;
            derived = Some(Arc::new(metrics));
        }
        let mut layout =
            Layout::of_table(self.schema.clone(), selection.partitioning.clone(), derived);
        layout.batch_bytes = layout.batch_bytes.max(self.columns.len() * BATCH_BYTES_PER_COLUMN);
        let reader = manifests.entries(manifests.files.iter(), |spec_id| {
            Ok(self.with_contents(selection.request(spec_id, columns)?))
        })?;
        let waves: Waves = match retention {
            Retention::Streamed => Box::new(reader),
            Retention::Kept => Box::new(reader.kept(bytes_per_row)),
        };
        Ok(match selection.statuses {
            Statuses::All => layout.stream(waves.map(|wave| wave.map(with_empty_counts))),
            _ => layout.stream(waves),
        })
    }

    fn with_contents(&self, mut request: Request) -> Request {
        // Where data files are not wanted, most entries will be dropped.
        if request.probe.is_none() && !self.contents.contains(&content::DATA) {
            request.probe =
                Some(Projection::entries(FieldSet::of([entry::FIRST_ROW_ID]), None).into());
        }
        let filter = Contents { contents: self.contents.clone(), then: request.filter.take() };
        Request { filter: Some(Box::new(filter)), ..request }
    }
}

/// PyIceberg's `entries` shows these maps as empty when they are absent.
fn with_empty_counts(mut wave: Vec<Batch>) -> Vec<Batch> {
    for batch in &mut wave {
        for position in [entry::VALUE_COUNTS, entry::NULL_COUNTS, entry::NAN_COUNTS] {
            batch.rows[position].nulls.clear();
        }
    }
    wave
}

struct Contents {
    contents: Vec<i64>,
    then: Option<Box<dyn Filter>>,
}

impl Filter for Contents {
    fn keeps(&self, rows: &Frame, row: usize, partition: &[PartitionField]) -> bool {
        self.contents.contains(&rows[entry::CONTENT].long(row).unwrap_or(content::DATA))
            && self.then.as_ref().is_none_or(|filter| filter.keeps(rows, row, partition))
    }
}
