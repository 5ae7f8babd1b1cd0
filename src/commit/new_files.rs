//! The entries of files that a commit will add. Nothing in them depends on the commit.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use crate::Result;
use crate::avro::codec::Codec;
use crate::avro::writer::ContainerWriter;
use crate::columns::batch::{Batch, FileInfo};
use crate::columns::column::{Column, Frame, Values};
use crate::io::{FileRef, Source};
use crate::read::budget::Budget;
use crate::read::request::{Projection, Request, Statuses};
use crate::read::waves::{Job, Reader};
use crate::spec::datum::Datum;
use crate::spec::fields::{FieldSet, FileKind, ManifestContent, entry, status};
use crate::spec::inheritance::Inheritance;
use crate::spec::partition::PartitionField;
use crate::write::format::Format;

/// Far below what 32-bit offsets can hold.
const BATCH_BYTES: usize = 64 << 20;

const NAME: &str = "an added file";

/// A file that floeberg has written, or whose footer it has read.
#[derive(Default)]
pub struct NewFile {
    pub content: i64,
    pub path: String,
    pub format: &'static str,
    /// One row.
    pub partition: Column,
    pub records: i64,
    pub size: i64,
    pub metrics: Option<Vec<ColumnMetrics>>,
    pub split_offsets: Option<Vec<i64>>,
    pub sort_order_id: Option<i32>,
    pub referenced_data_file: Option<String>,
    /// Where a vector lies in its Puffin file.
    pub blob: Option<Range<i64>>,
}

#[derive(Default)]
pub struct ColumnMetrics {
    pub id: i32,
    pub size: i64,
    pub values: Option<i64>,
    pub nulls: Option<i64>,
    pub nans: Option<i64>,
    pub lower: Option<Vec<u8>>,
    pub upper: Option<Vec<u8>>,
}

impl NewFile {
    fn scalar(&self, position: usize) -> Option<Datum<'_>> {
        Some(match position {
            entry::CONTENT => Datum::Long(self.content),
            entry::FILE_PATH => Datum::Bytes(self.path.as_bytes()),
            entry::FILE_FORMAT => Datum::Bytes(self.format.as_bytes()),
            entry::RECORD_COUNT => Datum::Long(self.records),
            entry::FILE_SIZE => Datum::Long(self.size),
            entry::SORT_ORDER_ID => Datum::Long(self.sort_order_id?.into()),
            entry::REFERENCED_DATA_FILE => {
                Datum::Bytes(self.referenced_data_file.as_ref()?.as_bytes())
            }
            entry::CONTENT_OFFSET => Datum::Long(self.blob.as_ref()?.start),
            entry::CONTENT_SIZE => Datum::Long(self.blob.as_ref().map(|it| it.end - it.start)?),
            _ => return None,
        })
    }

    fn push_field(&self, position: usize, column: &mut Column) -> Result<()> {
        match (position, &mut column.values, &self.metrics, &self.split_offsets) {
            (entry::PARTITION, ..) => column.extend_from(&self.partition, 0..1)?,
            (entry::SPLIT_OFFSETS, Values::List(offsets, items), _, Some(splits)) => {
                splits.iter().try_for_each(|it| items.push(Some(Datum::Long(*it))))?;
                offsets.end_row(items.count());
            }
            (
                entry::COLUMN_SIZES..=entry::UPPER_BOUNDS,
                Values::List(offsets, pairs),
                Some(all),
                _,
            ) => {
                let Values::Struct(pairs) = &mut pairs.values else { return Ok(()) };
                for (id, value) in all.iter().filter_map(|it| Some((it.id, it.value(position)?))) {
                    pairs[0].push(Some(Datum::Long(id.into())))?;
                    pairs[1].push(Some(value))?;
                    pairs.count += 1;
                }
                offsets.end_row(pairs.count);
            }
            _ => column.push(self.scalar(position))?,
        }
        Ok(())
    }
}

impl ColumnMetrics {
    fn value(&self, position: usize) -> Option<Datum<'_>> {
        match position {
            entry::COLUMN_SIZES => Some(Datum::Long(self.size)),
            entry::VALUE_COUNTS => self.values.map(Datum::Long),
            entry::NULL_COUNTS => self.nulls.map(Datum::Long),
            entry::NAN_COUNTS => self.nans.map(Datum::Long),
            entry::LOWER_BOUNDS => self.lower.as_deref().map(Datum::Bytes),
            _ => self.upper.as_deref().map(Datum::Bytes),
        }
    }
}

/// Files of one partition spec.
#[derive(Clone)]
pub struct NewFiles {
    pub file: Arc<FileInfo>,
    /// There is at least one.
    frames: Vec<Frame>,
}

impl NewFiles {
    pub fn new(spec_id: i32, partition: &[PartitionField]) -> Self {
        let file = Arc::new(FileInfo {
            location: NAME.into(),
            length: 0,
            inheritance: Some(Inheritance { spec_id: Some(spec_id), ..Inheritance::default() }),
            partition: partition.into(),
            format_version: 3,
        });
        Self { file, frames: vec![Frame::for_records(FileKind::Manifest, partition)] }
    }

    /// The format that has room for every field.
    pub fn format(&self) -> Format {
        let content = ManifestContent::Deletes;
        let partition = self.file.partition.to_vec();
        Format { kind: FileKind::Manifest, version: 3, content, partition }
    }

    /// Adds an entry, given its value at each position of the field table.
    pub fn push<'a>(&mut self, cell: impl Fn(usize) -> (&'a Column, usize)) -> Result<()> {
        self.last_frame().push_cells(cell)
    }

    pub fn add(&mut self, file: &NewFile) -> Result<()> {
        let spec_id = Some(Datum::Long(self.file.spec_id().into()));
        let frame = self.last_frame();
        frame.count += 1;
        frame.columns.iter_mut().enumerate().try_for_each(|(position, column)| match position {
            entry::SPEC_ID => column.push(spec_id),
            _ => file.push_field(position, column),
        })
    }

    fn last_frame(&mut self) -> &mut Frame {
        let mut last = self.frames.len() - 1;
        if self.frames[last].count % 64 == 63 && self.frames[last].size() >= BATCH_BYTES {
            self.frames.push(self.frames[last].empty_like());
            last += 1;
        }
        &mut self.frames[last]
    }

    pub fn count(&self) -> usize {
        self.frames.iter().map(|rows| rows.count).sum()
    }

    /// The sum of the field at this position, over all files.
    pub fn total(&self, position: usize) -> i64 {
        self.frames
            .iter()
            .flat_map(|rows| (0..rows.count).filter_map(|row| rows[position].long(row)))
            .sum()
    }

    pub fn batches(&self) -> impl Iterator<Item = Batch> {
        self.frames.iter().map(|rows| Batch { rows: rows.clone(), file: self.file.clone() })
    }

    /// As a manifest, for the way to another process.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let format = self.format();
        let status = Values::Int(vec![status::EXISTING as i32]).into();
        let mut writer = ContainerWriter::new(&format.avro_schema()?, &[], Codec::Null, [0; 16])?;
        for rows in &self.frames {
            for row in 0..rows.count {
                let cell = |at| if at == entry::STATUS { (&status, 0) } else { (&rows[at], row) };
                writer.append(|out| format.encode(out, cell))?;
            }
        }
        writer.finish()
    }

    pub fn from_bytes(spec_id: i32, bytes: Bytes) -> Result<Self> {
        let request = Request::entries(Projection::entries(FieldSet::ALL, None), Statuses::All);
        let job = Job {
            file: FileRef::at(NAME),
            source: Source::Bytes(bytes),
            inheritance: None,
            request: Arc::new(request),
            cache_slot: None,
        };
        let mut files = Self::new(spec_id, &job.describe()?.partition);
        for Batch { rows, .. } in Reader::of(job).read_all(&mut Budget::default(), 0)? {
            (0..rows.count).try_for_each(|row| files.push(|at| (&rows[at], row)))?;
        }
        Ok(files)
    }
}
