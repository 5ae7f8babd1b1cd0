//! Reads any number of files in parallel, and gives their batches in order.
//!
//! Work goes in waves. A wave advances the front of a queue on all threads, until it holds its
//! share of memory or it is time to check for an interrupt. Nothing runs between waves.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use foldhash::HashSet;

use super::budget::Budget;
use super::cache::CacheSlot;
use super::file::{Chunk, File};
use super::inherit::RowIds;
use super::request::Request;
use crate::avro::codec::Decompressor;
use crate::columns::batch::{Batch, FileInfo};
use crate::columns::stream::Layout;
use crate::io::{FileRef, Source};
use crate::spec::fields::{FieldSet, entry};
use crate::spec::inheritance::Inheritance;
use crate::{Error, Result, interrupt, parallel};

const WAVE_BYTES_PER_THREAD: usize = 8 << 20;

/// The first wave takes in one file, so that a stream starts early. Later ones take more.
const INTAKE_GROWTH: usize = 16;
const MAX_INTAKE: usize = 4096;

#[derive(Clone)]
pub struct Job {
    pub file: FileRef,
    pub source: Source,
    pub inheritance: Option<Inheritance>,
    pub request: Arc<Request>,
    pub cache_slot: Option<CacheSlot>,
}

impl Job {
    /// What the file's header tells.
    pub fn describe(&self) -> Result<Arc<FileInfo>> {
        self.clone().open(|file| Ok(file.info))
    }

    /// Roughly its stored bytes.
    pub fn size(&self) -> usize {
        match &self.source {
            Source::Bytes(bytes) => bytes.len(),
            Source::Local(_) => self.file.length.unwrap_or(0).clamp(8 << 10, 1 << 30) as usize,
        }
    }

    /// The spec's Arrow layout for this file.
    pub fn layout(&self, columns: FieldSet, batch_bytes: usize) -> Result<Layout> {
        Ok(Layout::of_file(self.request.projection.kind, &*self.describe()?, columns, batch_bytes))
    }

    fn open<T>(self, then: impl FnOnce(File) -> Result<T>) -> Result<T> {
        let opened = self.source.load(&self.file).and_then(|bytes| {
            File::open(&self.file, bytes, self.inheritance, self.request, self.cache_slot.clone())
        });
        opened
            .and_then(then)
            .map_err(|error| error.in_file(&self.file.location))
            .inspect_err(|_| self.cache_slot.iter().for_each(CacheSlot::forget))
    }
}

enum Slot {
    Unopened(Job),
    Undecoded(Chunk),
    Decoded(Batch, RowIds),
    Failed(Error),
}

impl Slot {
    fn advance(self, decompressor: &mut Decompressor, queued: usize) -> Vec<Self> {
        // With no other work for them, the threads share even the first chunks of a file.
        let is_alone = queued == 1;
        let sharing = |bytes| if is_alone { parallel::threads_for_bytes(bytes) } else { 1 };
        let mut chunks = match self {
            Self::Unopened(job) => match job.open(|file| file.into_chunks(sharing)) {
                Ok(chunks) if is_alone && chunks.len() > 1 => {
                    return chunks.into_iter().map(Self::Undecoded).collect();
                }
                Ok(chunks) => chunks.into_iter(),
                Err(error) => return vec![Self::Failed(error)],
            },
            Self::Undecoded(chunk) => vec![chunk].into_iter(),
            finished => return vec![finished],
        };
        let Some(mut first) = chunks.next() else { return Vec::new() };
        let decoded = match first.decode(decompressor) {
            Ok((batch, row_ids)) => Self::Decoded(batch, row_ids),
            Err(error) => {
                first.file.cache_slot.iter().for_each(CacheSlot::forget);
                return vec![Self::Failed(error.in_file(&first.file.info.location))];
            }
        };
        let rest = (!first.is_done()).then_some(first).into_iter().chain(chunks);
        std::iter::once(decoded).chain(rest.map(Self::Undecoded)).collect()
    }

    /// Roughly the bytes to work through, if there is work left.
    fn work(&self) -> Option<usize> {
        match self {
            Self::Unopened(job) => Some(job.size()),
            Self::Undecoded(chunk) => Some(chunk.size()),
            Self::Decoded(..) | Self::Failed(_) => None,
        }
    }

    fn memory(&self) -> usize {
        match self {
            Self::Unopened(Job { source: Source::Bytes(bytes), .. }) => bytes.len(),
            Self::Undecoded(chunk) => chunk.size(),
            Self::Decoded(batch, _) => batch.rows.size() + batch.rows.columns.len() * 128,
            Self::Unopened(_) | Self::Failed(_) => 0,
        }
    }
}

pub type Waves = Box<dyn Iterator<Item = Result<Vec<Batch>>> + Send>;

pub struct Reader {
    jobs: Box<dyn Iterator<Item = Result<Job>> + Send>,
    intake: usize,
    queue: VecDeque<Slot>,
    budget: usize,
    /// The file of the last batch, and the next row id in it.
    row_ids: Option<(Arc<FileInfo>, i64)>,
    snapshot_ids: Option<Arc<HashSet<i64>>>,
    gives_empty_batches: bool,
}

impl Reader {
    pub fn new(jobs: impl Iterator<Item = Result<Job>> + Send + 'static) -> Self {
        let budget = WAVE_BYTES_PER_THREAD * parallel::threads();
        Self {
            jobs: Box::new(jobs.fuse()),
            intake: 1,
            queue: VecDeque::new(),
            budget,
            row_ids: None,
            snapshot_ids: None,
            gives_empty_batches: false,
        }
    }

    /// Keeps only the entries of these snapshots. A filter cannot, as it comes before inheritance.
    pub fn written_by(self, snapshot_ids: Option<Arc<HashSet<i64>>>) -> Self {
        Self { snapshot_ids, ..self }
    }

    /// Also gives the batches of which no row is kept, which may have no columns either.
    pub fn with_empty_batches(self) -> Self {
        Self { gives_empty_batches: true, ..self }
    }

    pub fn of(job: Job) -> Self {
        Self::new(std::iter::once(Ok(job)))
    }

    /// The waves, for a caller that keeps them all, and `bytes_per_row` more for each row.
    pub fn kept(self, bytes_per_row: usize) -> impl Iterator<Item = Result<Vec<Batch>>> + Send {
        let mut budget = Budget::default();
        self.map(move |wave| {
            let batches = wave?;
            batches.iter().try_for_each(|batch| budget.keep(batch, bytes_per_row))?;
            Ok(batches)
        })
    }

    pub fn read_all(self, budget: &mut Budget, bytes_per_row: usize) -> Result<Vec<Batch>> {
        let mut batches = Vec::new();
        for wave in self {
            for batch in wave? {
                budget.keep(&batch, bytes_per_row)?;
                batches.push(batch);
            }
        }
        Ok(batches)
    }

    fn next_wave(&mut self) -> Result<Option<Vec<Batch>>> {
        let mut batches = Vec::new();
        let mut memory = 0;
        while batches.is_empty() || memory < self.budget / 4 && self.file_continues() {
            interrupt::check()?;
            self.take_in(batches.is_empty())?;
            if self.queue.is_empty() {
                return Ok(None);
            }
            self.advance();
            while let Some(slot) = self.queue.pop_front() {
                match slot {
                    Slot::Decoded(mut batch, row_ids) => {
                        self.assign(&mut batch, &row_ids)?;
                        if let Some(ids) = &self.snapshot_ids {
                            batch.retain(|rows, row| {
                                rows[entry::SNAPSHOT_ID]
                                    .long(row)
                                    .is_some_and(|id| ids.contains(&id))
                            })?;
                        }
                        memory += batch.rows.size();
                        if batch.rows.count > 0 || self.gives_empty_batches {
                            batches.push(batch);
                        }
                    }
                    Slot::Failed(error) => return Err(error),
                    unfinished => {
                        self.queue.push_front(unfinished);
                        break;
                    }
                }
            }
        }
        Ok(Some(batches))
    }

    /// Opening a file decodes only its first chunk, which is too little for a wave.
    fn file_continues(&self) -> bool {
        matches!(self.queue.front(), Some(Slot::Undecoded(_)))
    }

    /// Queues more files. Drawing one may wait for the network, so it is done only if `needed`.
    fn take_in(&mut self, needed: bool) -> Result<()> {
        let start = Instant::now();
        let mut memory: usize = self.queue.iter().map(Slot::memory).sum();
        while needed && self.queue.len() < self.intake && memory < self.budget {
            let Some(job) = self.jobs.next() else { break };
            let slot = Slot::Unopened(job?);
            memory += slot.memory();
            self.queue.push_back(slot);
            if start.elapsed() > interrupt::INTERVAL {
                break;
            }
        }
        self.intake = (self.intake * INTAKE_GROWTH).min(MAX_INTAKE);
        Ok(())
    }

    fn advance(&mut self) {
        let threads = parallel::threads_for(self.queue.iter().filter_map(Slot::work));
        let queued = self.queue.len();
        let start = Instant::now();
        let held = AtomicUsize::new(0);
        let mut first = true;
        let slots = std::iter::from_fn(|| {
            let has_room =
                held.load(Relaxed) < self.budget && start.elapsed() < interrupt::INTERVAL;
            (std::mem::take(&mut first) || has_room).then(|| self.queue.pop_front())?
        });
        let advanced = parallel::map(slots, threads, |decompressor, slot| {
            let slots = slot.advance(decompressor, queued);
            held.fetch_add(slots.iter().map(Slot::memory).sum(), Relaxed);
            slots
        });
        advanced.into_iter().flatten().rev().for_each(|slot| self.queue.push_front(slot));
    }

    fn assign(&mut self, batch: &mut Batch, row_ids: &RowIds) -> Result<()> {
        let first = match &self.row_ids {
            Some((file, next)) if Arc::ptr_eq(file, &batch.file) => Some(*next),
            _ => batch.file.inheritance.and_then(|inheritance| inheritance.first_row_id),
        };
        if let Some(first) = first {
            let next = row_ids
                .assign(&mut batch.rows, first)
                .map_err(|e| e.in_file(&batch.file.location))?;
            self.row_ids = Some((batch.file.clone(), next));
        }
        Ok(())
    }
}

/// Each item is one wave's batches.
impl Iterator for Reader {
    type Item = Result<Vec<Batch>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_wave().transpose()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::avro::codec::Codec;
    use crate::avro::writer::{ContainerWriter, put_bytes, put_long};
    use crate::read::request::{Projection, Statuses};

    const SCHEMA: &str = r#"{"type": "record", "name": "e", "fields": [
        {"name": "status", "type": "int"},
        {"name": "data_file", "type": {"type": "record", "name": "f", "fields": [
            {"name": "file_path", "type": "string"}, {"name": "file_format", "type": "string"},
            {"name": "record_count", "type": "long"}, {"name": "file_size_in_bytes", "type": "long"}
        ]}}]}"#;

    /// A manifest whose files have one record each, and their numbers as their sizes.
    fn job(numbers: std::ops::Range<i64>) -> Job {
        let mut writer = ContainerWriter::new(SCHEMA, &[], Codec::Null, [7; 16]).unwrap();
        for number in numbers.clone() {
            let encode = |out: &mut Vec<u8>| {
                put_long(out, 1);
                for text in &[&[b'p'; 99][..], b"ORC"] {
                    put_bytes(out, text);
                }
                for value in &[1, number] {
                    put_long(out, *value);
                }
                Ok(())
            };
            writer.append(encode).unwrap();
        }
        let projection = Projection::entries(FieldSet::ALL, None);
        Job {
            file: FileRef::at(format!("m{}", numbers.start)),
            source: Source::Bytes(writer.finish().unwrap().into()),
            inheritance: Some(Inheritance {
                first_row_id: Some(numbers.start),
                ..Default::default()
            }),
            request: Arc::new(Request::entries(projection, Statuses::Live)),
            cache_slot: None,
        }
    }

    #[test]
    fn entries_and_their_row_ids_come_in_order() {
        let cases: [&[i64]; 5] = [&[], &[0], &[30_000], &[3; 500], &[1, 0, 20_000, 2, 9_000, 0]];
        for sizes in cases {
            let ends =
                sizes.iter().scan(0, |end, size| Some(std::mem::replace(end, *end + size)..*end));
            let jobs: Vec<_> = ends.map(job).map(Ok).collect();
            let batches =
                Reader::new(jobs.into_iter()).read_all(&mut Budget::default(), 0).unwrap();
            for position in [entry::FILE_SIZE, entry::FIRST_ROW_ID] {
                let found = batches
                    .iter()
                    .flat_map(|it| (0..it.rows.count).map(|row| it.rows[position].long(row)));
                assert!(found.eq((0..sizes.iter().sum()).map(Some)), "{sizes:?}");
            }
        }
    }

    #[test]
    fn the_first_wave_draws_one_file_and_an_error_keeps_its_place() {
        let drawn = Arc::new(AtomicUsize::new(0));
        let broken = Job { source: Source::Bytes("no Avro".into()), ..job(9..10) };
        let counter = drawn.clone();
        let jobs = [job(0..5), broken, job(5..9)].into_iter().map(move |job| {
            counter.fetch_add(1, Relaxed);
            Ok(job)
        });
        let mut reader = Reader::new(jobs);
        assert_eq!((reader.next().unwrap().unwrap()[0].rows.count, drawn.load(Relaxed)), (5, 1));
        assert!(reader.next().unwrap().unwrap_err().to_string().starts_with("m9: "));
    }
}
