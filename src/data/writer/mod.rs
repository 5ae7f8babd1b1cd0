//! The one writer of data files: from Arrow batches to Parquet files and their entries.
//!
//! Batches get the [`shape`] of the file's schema, pass the [`sort`] if the table has an order, and
//! wait in [`files`] by their partition. When enough have come, each column of each row group is
//! [encoded](encode) on any thread. As in the reader, no thread runs between two calls, and only the
//! calling one asks the [`Destination`] for anything.

mod encode;
mod files;
mod output;
mod pages;
mod partitions;
pub mod picked;
pub mod shape;
pub mod sizes;
mod sort;
mod spill;

use std::path::PathBuf;

use arrow_array::RecordBatch;

use self::encode::Encoder;
pub use self::encode::{Codec, ParquetSettings};
use self::files::Files;
use self::picked::{Held, threads_for};
use self::shape::Shape;
use self::sizes::{Form, bytes_of, chunks_of};
pub use self::sort::SortField;
use self::sort::Sorter;
use super::derived::TargetSpec;
use super::layout::Stored;
use super::schema::Field;
use crate::columns::column::Column;
use crate::commit::new_files::{NewFile, NewFiles};
use crate::io::Source;
use crate::spec::partition::PartitionField;
use crate::{Result, interrupt, parallel};

/// So much is shaped at once.
const ROUND_BYTES: usize = 32 << 20;

pub struct Settings {
    /// The files' columns. Here a field's `initial_default` is the value for rows that lack it.
    pub fields: Vec<Field>,
    pub spec: TargetSpec,
    pub order: Vec<SortField>,
    pub order_id: Option<i32>,
    pub file_bytes: u64,
    /// The most memory for rows that wait to be sorted or encoded.
    pub held_bytes: usize,
    pub parquet: ParquetSettings,
}

pub struct Place {
    pub location: String,
    /// Where to write it directly, if that may be done.
    pub local_path: Option<PathBuf>,
}

pub trait Destination: Sync {
    /// From here on, the destination removes the file if the write fails.
    fn new_file(&self, fields: &[PartitionField], partition: &Column) -> Result<Place>;

    /// A new path on the local disk, which it removes in the end.
    fn scratch_path(&self) -> Result<PathBuf>;

    fn upload(&self, location: &str, contents: Source) -> Result<()>;
}

#[derive(Clone, Copy, PartialEq)]
pub enum Holder {
    /// It has all batches in memory anyway, so they do not count against the cap.
    Caller,
    Writer,
}

pub struct Writer {
    shape: Shape,
    sorter: Option<Sorter>,
    files: Files,
}

impl Writer {
    pub fn new(mut settings: Settings) -> Result<Self> {
        settings.held_bytes /= if settings.order.is_empty() { 1 } else { 2 };
        let shape = Shape::new(&settings.fields)?;
        let sorter = (!settings.order.is_empty()).then(|| Sorter::new(&settings, &shape));
        let encoder = Encoder::new(&shape, &settings.parquet)?;
        Ok(Self { sorter, files: Files::new(settings, &shape.fields, encoder), shape })
    }

    pub fn write(
        &mut self,
        batches: &[RecordBatch],
        holder: Holder,
        to: &dyn Destination,
    ) -> Result<()> {
        for batches in batches.chunk_by(|batch, next| batch.schema_ref() == next.schema_ref()) {
            let stored = Stored::given(&batches[0], &self.shape.fields);
            self.files.note_given_types(|| self.shape.hint(&stored));
            let mut round = Vec::new();
            let mut bytes = 0;
            for (chunk, size) in batches.iter().flat_map(chunks_of) {
                round.push(chunk);
                bytes += size;
                if bytes >= ROUND_BYTES {
                    self.write_round(&std::mem::take(&mut round), &stored, holder, to)?;
                    bytes = 0;
                }
            }
            self.write_round(&round, &stored, holder, to)?;
        }
        Ok(())
    }

    fn write_round(
        &mut self,
        batches: &[RecordBatch],
        stored: &Stored,
        holder: Holder,
        to: &dyn Destination,
    ) -> Result<()> {
        interrupt::check()?;
        let chunks = parallel::map(batches.iter(), threads_for(batches.iter()), |(), batch| {
            let shared = if holder == Holder::Caller { bytes_of(batch, Form::AsGiven) } else { 0 };
            Ok(Held::new(self.shape.chunk_of(batch, stored)?, shared))
        });
        let chunks = chunks.into_iter().collect::<Result<Vec<_>>>()?;
        match &mut self.sorter {
            Some(sorter) => sorter.push(&chunks, to),
            None => self.files.push(&chunks, to),
        }
    }

    /// Completes the files that have been begun. Later rows go to new ones.
    pub fn end_files(&mut self, to: &dyn Destination) -> Result<()> {
        if let Some(sorter) = &mut self.sorter {
            sorter.drain(to, &mut |chunks| {
                self.files.push(&Vec::from_iter(chunks.into_iter().map(|it| Held::new(it, 0))), to)
            })?;
        }
        self.files.end(to)
    }

    /// Completes the files that have been begun, and gives all that are complete.
    pub fn take_files(&mut self, to: &dyn Destination) -> Result<Vec<NewFile>> {
        self.end_files(to)?;
        Ok(std::mem::take(&mut self.files.finished))
    }

    pub fn finish(&mut self, to: &dyn Destination) -> Result<NewFiles> {
        let spec = &self.files.settings.spec;
        let mut entries = NewFiles::new(spec.id, &spec.fields);
        self.take_files(to)?.iter().try_for_each(|it| entries.add(it))?;
        Ok(entries)
    }
}
