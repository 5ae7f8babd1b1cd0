//! An open data or delete file of any format. It gives the wanted columns of some of its rows.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray, RecordBatch, RecordBatchOptions};
use arrow_buffer::BooleanBuffer;
use arrow_schema::{ArrowError, Schema};
use arrow_select::filter::filter_record_batch;
use bytes::Bytes;
use parquet::arrow::arrow_reader::RowSelection;
use parquet::file::metadata::ParquetMetaData;

use super::avro;
use super::input::{Download, Input};
use super::layout::Stored;
use super::parquet::{BATCH_ROWS, Layout, Layouts, decode_footer, footer_bytes};
use super::projection::{Constants, constant_for, project};
use super::schema::{Columns, Field, MappedField};
use super::statistics::RowGroup;
use crate::expr::predicate::Predicate;
use crate::io::{FileRef, Source, Store};
use crate::{Error, Result};

/// Enough for most footers.
const END_BYTES: u64 = 256 << 10;

/// The decoder skips rows if they make runs of this length on average. Else all are decoded.
const SKIPPED_RUN: usize = 64;

pub type Stream<T> = Box<dyn Iterator<Item = Result<T>> + Send>;

/// Gives the named columns of a file's bytes or, without names, one empty batch of all.
pub type OrcDecoder =
    Box<dyn Fn(&[u8], Option<Vec<String>>) -> Result<Vec<RecordBatch>> + Send + Sync>;

/// Projected columns of some rows.
pub struct Block {
    pub columns: Vec<ArrayRef>,
    pub rows: usize,
}

/// Consecutive rows of one group.
#[derive(Clone)]
pub struct Part {
    group: usize,
    within: Range<usize>,
    /// The position of its first row in the file.
    pub first_position: u64,
    /// The ranges that it needs, if the file is large and remote.
    pub download: Option<Arc<Download>>,
}

impl Part {
    pub fn rows(&self) -> usize {
        self.within.len()
    }

    /// Cuts it into at most `count` parts of about equal size.
    pub fn split(self, count: usize) -> impl Iterator<Item = Self> {
        let Range { start, end } = self.within;
        let rows = self.rows().div_ceil(count).max(1);
        (start..end).step_by(rows).map(move |first| self.only(first..end.min(first + rows)))
    }

    fn only(&self, within: Range<usize>) -> Self {
        let first_position = self.first_position + (within.start - self.within.start) as u64;
        Self { within, first_position, ..self.clone() }
    }
}

pub struct Opener {
    pub mapping: Option<Vec<MappedField>>,
    pub decode_orc: Arc<OrcDecoder>,
    layouts: Layouts,
}

pub enum File {
    /// A large remote one has no input: each part has its download.
    Parquet {
        footer: ParquetMetaData,
        layout: Arc<Layout>,
        input: Option<Input>,
    },
    Decoded {
        stored: Arc<Stored>,
        groups: Vec<RecordBatch>,
    },
}

impl Opener {
    pub fn new(mapping: Option<Vec<MappedField>>, decode_orc: Arc<OrcDecoder>) -> Self {
        Self { mapping, decode_orc, layouts: Layouts::default() }
    }

    /// Opens a file from all of its bytes. Only the `needed` columns may be read afterwards.
    pub fn open(
        &self,
        source: &Source,
        format: &str,
        needed: &[&Columns],
        with_statistics: bool,
    ) -> Result<File> {
        let bytes = source.load(&FileRef::default())?;
        let (stored, groups) = match &*format.to_ascii_uppercase() {
            "PARQUET" => {
                return self.parquet(&bytes, Some(Input::Whole(bytes.clone())), with_statistics);
            }
            "AVRO" => avro::decode(&bytes).map(|(stored, rows)| (self.with_ids(stored), rows))?,
            "ORC" => self.orc(&bytes, needed)?,
            other => return Err(Error::unsupported(format_args!("its format is {other}"))),
        };
        Ok(File::Decoded { stored: Arc::new(stored), groups })
    }

    fn with_ids(&self, mut stored: Stored) -> Stored {
        stored.guess_ids(self.mapping.as_deref());
        stored
    }

    fn orc(&self, bytes: &[u8], needed: &[&Columns]) -> Result<(Stored, Vec<RecordBatch>)> {
        let fields = (self.decode_orc)(bytes, None)?.first().map(|it| it.schema().fields.clone());
        let mut stored = self.with_ids(Stored::root(&fields.unwrap_or_default()));
        let ids: Vec<_> = needed.iter().flat_map(|it| it.iter()).map(|it| Some(it.id)).collect();
        stored.children.retain(|it| ids.contains(&it.id));
        let names = stored.children.iter().map(|it| it.name.clone()).collect();
        Ok((stored, (self.decode_orc)(bytes, Some(names))?))
    }

    /// The request for the end of a large Parquet file, if it has the listed size.
    pub fn end_of(location: &str, size: u64, bytes: u64) -> FileRef {
        let range = size.saturating_sub(bytes.max(END_BYTES))..size + 1;
        FileRef { range: Some(range), ..FileRef::at(location) }
    }

    /// Opens a file from what was fetched for [`end_of`](Self::end_of). That asks for one byte too
    /// many, to
    /// notice a file that is longer than listed.
    pub fn open_large(&self, store: &dyn Store, end: &FileRef, source: Source) -> Result<File> {
        let fetch = |file: &FileRef| {
            store.fetch(&[file])?.next().ok_or_else(|| Error::invalid("it was not fetched"))?
        };
        let location = &end.location;
        let range = end.range.clone().unwrap_or_default();
        let mut bytes = source.load(end)?;
        if range.start + bytes.len() as u64 + 1 != range.end {
            return self.open(&fetch(&FileRef::at(location))?, "PARQUET", &[], true);
        }
        let needed = footer_bytes(&bytes)?;
        if needed > bytes.len() {
            let more = Self::end_of(location, range.end - 1, needed as u64);
            bytes = fetch(&more)?.load(&more)?;
        }
        match source {
            Source::Local(path) => self.parquet(&bytes, Some(Input::Local(path)), true),
            Source::Bytes(_) => self.parquet(&bytes, None, true),
        }
    }

    fn parquet(&self, end: &Bytes, input: Option<Input>, with_statistics: bool) -> Result<File> {
        let footer = decode_footer(end, with_statistics)?;
        if footer.row_groups().iter().any(|group| group.num_rows() < 0) {
            return Err(Error::corrupt("a row group has a negative count of rows"));
        }
        let layout = self.layouts.of(footer.file_metadata(), self.mapping.as_deref())?;
        Ok(File::Parquet { footer, layout, input })
    }
}

impl File {
    pub fn stored(&self) -> &Stored {
        match self {
            Self::Parquet { layout, .. } => &layout.stored,
            Self::Decoded { stored, .. } => stored,
        }
    }

    /// One part for each group that has rows.
    pub fn parts(&self) -> Vec<Part> {
        let sizes: Vec<_> = match self {
            Self::Parquet { footer, .. } => {
                footer.row_groups().iter().map(|it| it.num_rows() as usize).collect()
            }
            Self::Decoded { groups, .. } => groups.iter().map(RecordBatch::num_rows).collect(),
        };
        let mut next = 0_u64;
        let parts = sizes.into_iter().enumerate().map(|(group, rows)| {
            let first_position = next;
            next = next.saturating_add(rows as u64);
            Part { group, within: 0..rows, first_position, download: None }
        });
        parts.filter(|it| it.rows() > 0).collect()
    }

    /// What is left of whole groups, where statistics and indexes rule rows out. `branches` lead to
    /// the predicate's fields, and `fetch` gets ranges of a large remote file.
    pub fn narrowed(
        &self,
        groups: Vec<Part>,
        predicate: &Predicate,
        branches: &[Field],
        constants: &Constants,
        fetch: impl FnOnce(Vec<Range<u64>>) -> Result<Input>,
    ) -> Result<Vec<Part>> {
        let Self::Parquet { footer, layout, input } = self else { return Ok(groups) };
        let own = |branch: &Field| {
            let stored = layout.stored.end_of(branch);
            stored.filter(|_| constant_for(branch.end_of_branch().id, stored, constants).is_none())
        };
        let columns: Vec<_> = branches.iter().filter_map(own).collect();
        let groups = groups
            .into_iter()
            .map(|part| (RowGroup::new(footer.row_group(part.group), &columns, predicate), part));
        let groups: Vec<_> = groups.filter(|(group, _)| group.may_match()).collect();
        let ranges = || groups.iter().flat_map(|(group, _)| group.index_ranges()).collect();
        let indexes = input.clone().map_or_else(|| fetch(ranges()), Ok)?;
        let mut parts = Vec::new();
        for (group, part) in &groups {
            parts.extend(group.runs(&indexes)?.into_iter().map(|rows| part.only(rows)));
        }
        Ok(parts)
    }

    /// Gives the parts the downloads that these columns need, if the file is large and remote.
    pub fn plan_downloads(
        &self,
        parts: &mut [Part],
        location: &str,
        all: &[&Columns],
    ) -> Result<()> {
        let Self::Parquet { footer, layout, input: None } = self else { return Ok(()) };
        for parts in parts.chunk_by_mut(|part, next| part.group == next.group) {
            let mut ranges = Vec::new();
            for columns in all {
                ranges.extend(layout.decoder(columns)?.ranges(footer.row_group(parts[0].group))?);
            }
            let download = Arc::new(Download::new(location, ranges));
            for part in parts {
                part.download = Some(download.clone());
            }
        }
        Ok(())
    }

    /// The part's rows, or those of them that `kept` has a bit for.
    pub fn read(
        &self,
        part: &Part,
        wanted: &Columns,
        constants: &Constants,
        kept: Option<&BooleanBuffer>,
    ) -> Result<Stream<Block>> {
        let count = kept.map_or(part.rows(), BooleanBuffer::count_set_bits);
        let wanted = wanted.clone();
        let constants = constants.to_vec();
        let (footer, decoder, input) = match self {
            Self::Parquet { footer, layout, input } => (footer, layout.decoder(&wanted)?, input),
            Self::Decoded { stored, groups } => {
                let batch = Ok(groups[part.group].slice(part.within.start, part.rows()));
                let batches = filtered([batch].into_iter(), kept);
                let stored = stored.clone();
                return Ok(blocks(batches, count, move |it| {
                    project(it, &stored, &wanted, &constants)
                }));
            }
        };
        let batches = if decoder.reads_nothing() {
            let sizes = (0..count).step_by(BATCH_ROWS).map(move |at| BATCH_ROWS.min(count - at));
            Box::new(sizes.map(without_columns))
        } else {
            let input = input.clone().or(part.download.clone().map(Input::Ranges));
            let input = input.ok_or_else(|| Error::invalid("it was not fetched"))?;
            let start = part.within.start;
            let rows = footer.row_group(part.group).num_rows() as usize;
            let most_runs = part.rows() / SKIPPED_RUN;
            let skipping = kept.filter(|it| it.set_slices().nth(most_runs).is_none());
            let runs = match skipping {
                Some(kept) => kept.set_slices().map(|(at, end)| start + at..start + end).collect(),
                None => vec![part.within.clone()],
            };
            let selection = (runs.first() != Some(&(0..rows)))
                .then(|| RowSelection::from_consecutive_ranges(runs.into_iter(), rows));
            let batches = decoder.read(&input, footer, part.group, selection)?;
            filtered(batches, kept.filter(|_| skipping.is_none()))
        };
        Ok(blocks(batches, count, move |it| project(it, &decoder.stored, &wanted, &constants)))
    }
}

fn without_columns(rows: usize) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(Arc::new(Schema::empty()), Vec::new(), &options)?)
}

fn filtered(
    batches: impl Iterator<Item = Result<RecordBatch, ArrowError>> + Send + 'static,
    kept: Option<&BooleanBuffer>,
) -> Stream<RecordBatch> {
    let mut rest = kept.cloned();
    Box::new(batches.map(move |batch| {
        let batch = batch.map_err(|error| match error {
            ArrowError::ParquetError(message) => Error::corrupt(message),
            other => Error::corrupt(other),
        })?;
        let (Some(rest), rows) = (&mut rest, batch.num_rows()) else { return Ok(batch) };
        let later = rest.len().checked_sub(rows).ok_or_else(uneven)?;
        let own = BooleanArray::new(rest.slice(0, rows), None);
        *rest = rest.slice(rows, later);
        Ok(filter_record_batch(&batch, &own)?)
    }))
}

/// The batches must have `count` rows in all.
fn blocks(
    mut batches: Stream<RecordBatch>,
    mut count: usize,
    project: impl Fn(&RecordBatch) -> Result<Vec<ArrayRef>> + Send + 'static,
) -> Stream<Block> {
    Box::new(std::iter::from_fn(move || {
        let Some(batch) = batches.next() else {
            return (std::mem::take(&mut count) > 0).then(|| Err(uneven()));
        };
        Some(batch.and_then(|batch| {
            count = count.checked_sub(batch.num_rows()).ok_or_else(uneven)?;
            Ok(Block { columns: project(&batch)?, rows: batch.num_rows() })
        }))
    }))
}

fn uneven() -> Error {
    Error::corrupt("a row group's pages do not have as many rows as its footer says")
}

/// Decoders panic on some damaged files. Whatever goes wrong, the error names the file.
pub fn in_file<T>(location: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let outcome = catch_unwind(AssertUnwindSafe(work));
    let outcome = outcome.unwrap_or_else(|_| Err(Error::corrupt("its decoder has failed")));
    outcome.map_err(|error| error.in_file(location))
}
