//! The entries of files that a commit will add. Nothing in them depends on the commit.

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
use crate::spec::fields::{FieldSet, FileKind, ManifestContent, entry, status};
use crate::spec::inheritance::Inheritance;
use crate::spec::partition::PartitionField;
use crate::write::format::Format;

/// Far below what 32-bit offsets can hold.
const BATCH_BYTES: usize = 64 << 20;

const NAME: &str = "an added file";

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
        let (content, partition) = (ManifestContent::Deletes, self.file.partition.to_vec());
        Format { kind: FileKind::Manifest, version: 3, content, partition }
    }

    /// Adds an entry, given its value at each position of the field table.
    pub fn push<'a>(&mut self, cell: impl Fn(usize) -> (&'a Column, usize)) -> Result<()> {
        let mut last = self.frames.len() - 1;
        if self.frames[last].count % 64 == 63 && self.frames[last].size() >= BATCH_BYTES {
            self.frames.push(self.frames[last].empty_like());
            last += 1;
        }
        self.frames[last].push_cells(cell)
    }

    pub fn count(&self) -> usize {
        self.frames.iter().map(|rows| rows.count).sum()
    }

    pub fn batches(&self) -> impl Iterator<Item = Batch> {
        self.frames.iter().map(|rows| Batch { rows: rows.clone(), file: self.file.clone() })
    }

    /// As a manifest, for the way to another process.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let (format, status) = (self.format(), Values::Int(vec![status::EXISTING as i32]).into());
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
            ticket: None,
        };
        let mut files = Self::new(spec_id, &job.describe()?.partition);
        for Batch { rows, .. } in Reader::of(job).read_all(&mut Budget::default(), 0)? {
            (0..rows.count).try_for_each(|row| files.push(|at| (&rows[at], row)))?;
        }
        Ok(files)
    }
}
