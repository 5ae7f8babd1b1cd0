//! One Parquet file, from its encoded row groups.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::properties::WriterProperties;
use parquet::file::statistics::{Statistics, ValueStatistics};
use parquet::file::writer::SerializedFileWriter;

use super::Place;
use super::encode::{EncodedChunk, Encoder};
use crate::Result;
use crate::commit::new_files::NewFile;
use crate::data::metrics::split_offsets;
use crate::io::Source;

const WRITE_BYTES: usize = 1 << 20;

/// The last bytes of a footer: its end, its length and the magic.
const TAIL_BYTES: usize = 9;
/// Before them, each column's order takes three bytes, of which the first tells its kind.
const ORDER_OF_TYPE: u8 = 0x1c;
const TOTAL_ORDER: u8 = 0x2c;

/// Bytes on their way to a path, or to an upload. No descriptor stays open, since a write may have
/// thousands of files.
#[derive(Default)]
struct Buffer {
    bytes: Vec<u8>,
    path: Option<PathBuf>,
}

impl Buffer {
    fn drain(&mut self) -> std::io::Result<()> {
        if let Some(path) = &self.path {
            append(path, &self.bytes)?;
            self.bytes.clear();
        }
        Ok(())
    }
}

pub fn append(path: &Path, bytes: &[u8]) -> std::io::Result<()> {
    let open = || std::fs::File::options().create(true).append(true).open(path);
    let file = open().or_else(|error| match path.parent() {
        Some(folder) => std::fs::create_dir_all(folder).and_then(|()| open()),
        None => Err(error),
    });
    file?.write_all(bytes)
}

impl Write for Buffer {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.bytes.extend_from_slice(bytes);
        if self.bytes.len() >= WRITE_BYTES {
            self.drain()?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

pub struct OpenFile {
    pub location: String,
    is_local: bool,
    writer: SerializedFileWriter<Buffer>,
    /// Row groups that are still to be written.
    pub waiting: Vec<Vec<EncodedChunk>>,
    /// The size of its row groups, the waiting ones included.
    pub bytes: u64,
    /// The chunks of each written group, with all that their encoders measured.
    measured: Vec<Vec<ColumnChunkMetaData>>,
}

impl OpenFile {
    pub fn new(place: Place, encoder: &Encoder, properties: Arc<WriterProperties>) -> Result<Self> {
        let Place { location, local_path: path } = place;
        let is_local = path.is_some();
        let writer = SerializedFileWriter::new(
            Buffer { bytes: Vec::new(), path },
            encoder.schema.clone(),
            properties,
        )?;
        Ok(Self { location, is_local, writer, waiting: Vec::new(), bytes: 0, measured: Vec::new() })
    }

    fn write_waiting(&mut self) -> Result<()> {
        for chunks in self.waiting.drain(..) {
            self.measured.push(chunks.iter().map(|it| it.close.metadata.clone()).collect());
            let mut group = self.writer.next_row_group()?;
            for EncodedChunk { bytes, close } in chunks.into_iter().map(for_older_readers) {
                group.append_column(&bytes, close)?;
            }
            group.close()?;
        }
        Ok(())
    }

    /// Gives the bytes that stay in memory.
    pub fn advance(&mut self) -> Result<usize> {
        if !self.waiting.is_empty() {
            self.write_waiting()?;
            self.release()?;
        }
        Ok(self.writer.inner().bytes.len())
    }

    /// Keeps its bytes on the local disk from here on, until it is uploaded.
    pub fn spool(&mut self, scratch_path: impl FnOnce() -> Result<PathBuf>) -> Result<()> {
        if self.writer.inner().path.is_none() {
            self.writer.inner_mut().path = Some(scratch_path()?);
        }
        self.release()
    }

    fn release(&mut self) -> Result<()> {
        let buffer = self.writer.inner_mut();
        buffer.drain()?;
        buffer.bytes.shrink_to_fit();
        Ok(())
    }

    /// Its entry, as far as the file tells, and its contents if they are still to be uploaded.
    pub fn finish(mut self, encoder: &Encoder) -> Result<(NewFile, Option<Source>)> {
        self.write_waiting()?;
        let path = self.writer.inner_mut().path.take();
        let footer = self.writer.finish()?;
        let size = self.writer.bytes_written();
        let mut bytes = std::mem::take(&mut self.writer.inner_mut().bytes);
        name_known_orders(&mut bytes, encoder.leaves.len());
        let contents = match path {
            Some(path) => append(&path, &bytes).map(|()| Source::Local(path))?,
            None => Source::Bytes(bytes.into()),
        };
        let metrics = encoder.leaves.iter().map(|leaf| {
            let measured = leaf.measure(self.measured.iter().map(|it| &it[leaf.position]));
            leaf.metrics(&measured, &encoder.settings.metrics)
        });
        let entry = NewFile {
            path: self.location,
            format: "PARQUET",
            records: footer.file_metadata().num_rows(),
            size: size as i64,
            metrics: Some(metrics.collect()),
            split_offsets: Some(split_offsets(footer.row_groups())),
            ..NewFile::default()
        };
        Ok((entry, (!self.is_local).then_some(contents)))
    }
}

/// Gives floats the bounds that readers without NaN counts expect: none beside a NaN, which they
/// would skip, and both zeros where there is one.
fn for_older_readers(mut chunk: EncodedChunk) -> EncodedChunk {
    fn adapted<T: Copy + PartialEq + From<f32>>(own: &ValueStatistics<T>) -> ValueStatistics<T> {
        let bound = |bound: Option<&T>, zero: f32| {
            let bound = *bound.filter(|_| own.nan_count_opt() == Some(0))?;
            Some(if bound == zero.into() { zero.into() } else { bound })
        };
        let lower = bound(own.min_opt(), -0.0);
        let upper = bound(own.max_opt(), 0.0);
        ValueStatistics::new(lower, upper, None, own.null_count_opt(), false)
            .with_nan_count(own.nan_count_opt())
    }
    let close = &mut chunk.close;
    let statistics = match close.metadata.statistics() {
        Some(Statistics::Float(own)) => Statistics::Float(adapted(own)),
        Some(Statistics::Double(own)) => Statistics::Double(adapted(own)),
        _ => return chunk,
    };
    close.column_index.take_if(|_| statistics.nan_count_opt() > Some(0));
    if let Ok(metadata) = close.metadata.clone().into_builder().set_statistics(statistics).build() {
        close.metadata = metadata;
    }
    chunk
}

/// The crate gives floats an order that is new to Parquet. Most readers then ignore their bounds, and
/// some fail. Without NaN, the bounds hold in the old order too.
fn name_known_orders(file_end: &mut [u8], columns: usize) {
    let end = file_end.len() - TAIL_BYTES;
    for order in file_end[end - 3 * columns..end].chunks_mut(3) {
        if order == [TOTAL_ORDER, 0, 0] {
            order[0] = ORDER_OF_TYPE;
        }
    }
}
