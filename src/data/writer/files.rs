//! Fans rows out by partition, cuts them into row groups, and begins a new file at the target size.

use std::cmp::Reverse;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::Schema;
use foldhash::HashMap;
use parquet::arrow::add_encoded_arrow_schema_to_metadata;
use parquet::file::properties::WriterProperties;

use super::encode::{EncodedChunk, Encoder};
use super::output::OpenFile;
use super::partitions::{Grouped, grouped};
use super::picked::{Held, Picked, Run, threads_for};
use super::sizes::{Form, bytes_in, bytes_of, fitting};
use super::{Destination, Settings};
use crate::columns::column::Column;
use crate::commit::new_files::NewFile;
use crate::data::derived::Derived;
use crate::data::schema::Field;
use crate::{Result, interrupt, parallel};

/// A file has at least so many row groups' worth of room, so that it ends near its target size.
const GROUPS_PER_FILE: u64 = 4;

/// What files that are not local may keep in memory together, before they move to the local disk.
const UNSENT_BYTES: usize = 64 << 20;

pub struct Files {
    pub settings: Settings,
    encoder: Encoder,
    properties: Option<Arc<WriterProperties>>,
    derived: Vec<Derived>,
    /// The rows that wait.
    chunks: Vec<RecordBatch>,
    held: usize,
    partitions: Vec<Partition>,
    places: HashMap<Box<[u8]>, usize>,
    pub finished: Vec<NewFile>,
}

struct Partition {
    /// One row.
    values: Column,
    runs: Vec<Run>,
    file: Option<OpenFile>,
}

#[derive(Default)]
struct Group {
    partition: usize,
    runs: Vec<Run>,
    rows: usize,
    bytes: usize,
    ends_file: bool,
}

impl Files {
    pub fn new(settings: Settings, fields: &[Field], encoder: Encoder) -> Self {
        Self {
            derived: settings.spec.terms.iter().map(|it| Derived::new(*it, fields)).collect(),
            finished: Vec::new(),
            settings,
            encoder,
            properties: None,
            chunks: Vec::new(),
            held: 0,
            partitions: Vec::new(),
            places: HashMap::default(),
        }
    }

    /// The first rows decide which Arrow types the footers tell of.
    pub fn note_given_types(&mut self, hint: impl FnOnce() -> Option<Schema>) {
        self.properties.get_or_insert_with(|| {
            let mut properties = WriterProperties::new();
            if let Some(schema) = hint() {
                add_encoded_arrow_schema_to_metadata(&schema, &mut properties);
            }
            properties.into()
        });
    }

    pub fn push(&mut self, chunks: &[Held], to: &dyn Destination) -> Result<()> {
        let threads = if self.derived.is_empty() {
            1
        } else {
            threads_for(chunks.iter().map(|it| &it.chunk))
        };
        let all = parallel::map(chunks.iter(), threads, |(), it| grouped(&it.chunk, &self.derived));
        for (given, outcome) in chunks.iter().zip(all) {
            let Grouped { chunk, is_copy, shares } = outcome?;
            let number = self.chunks.len() as u32;
            for (key, rows) in shares {
                let place = match self.places.get(&key) {
                    Some(place) => *place,
                    None => self.add_partition(key, &chunk, rows.start as usize)?,
                };
                let run = Run { chunk: number, start: rows.start, rows: rows.end - rows.start };
                self.partitions[place].runs.push(run);
                self.held += size_of::<Run>();
            }
            self.held += if is_copy {
                given.bytes.max(bytes_of(&chunk, Form::AsGiven))
            } else {
                given.bytes
            };
            self.chunks.push(chunk);
        }
        if self.held >= self.settings.held_bytes { self.flush(false, to) } else { Ok(()) }
    }

    fn add_partition(&mut self, key: Box<[u8]>, chunk: &RecordBatch, row: usize) -> Result<usize> {
        let sources: Vec<_> =
            self.derived.iter().map(|it| it.source_in(&chunk.slice(row, 1))).collect();
        let values =
            self.derived.iter().zip(&sources).map(|(derived, it)| derived.of(it.getter()?(0)));
        let values = self.settings.spec.partition(values)?;
        self.places.insert(key, self.partitions.len());
        self.partitions.push(Partition { values, runs: Vec::new(), file: None });
        Ok(self.partitions.len() - 1)
    }

    pub fn end(&mut self, to: &dyn Destination) -> Result<()> {
        self.flush(true, to)?;
        let open = self.partitions.iter_mut().enumerate();
        let open = open.filter_map(|(at, it)| Some((at, it.file.take()?))).collect();
        self.finish_files(open, to)?;
        (self.partitions, self.places) = Default::default();
        Ok(())
    }

    /// Encodes all rows that wait, in waves that fit the memory.
    fn flush(&mut self, is_last: bool, to: &dyn Destination) -> Result<()> {
        let mut wave = Vec::new();
        let mut bytes = 0;
        for partition in 0..self.partitions.len() {
            for group in self.groups_of(partition, is_last) {
                bytes += group.bytes;
                wave.push(group);
                if bytes >= self.settings.held_bytes {
                    self.write_wave(&std::mem::take(&mut wave), to)?;
                    bytes = 0;
                }
            }
        }
        self.write_wave(&wave, to)?;
        (self.chunks, self.held) = Default::default();
        Ok(())
    }

    fn groups_of(&mut self, partition: usize, is_last: bool) -> Vec<Group> {
        let Settings { file_bytes, held_bytes, parquet, .. } = &self.settings;
        let most_bytes =
            parquet.group_bytes.min(*held_bytes).min((file_bytes / GROUPS_PER_FILE) as usize);
        let mut groups = Vec::new();
        let mut group = Group { partition, ..Group::default() };
        for mut run in std::mem::take(&mut self.partitions[partition].runs) {
            let chunk = &self.chunks[run.chunk as usize];
            while run.rows > 0 {
                let start = run.start as usize;
                let room = most_bytes.saturating_sub(group.bytes);
                let most_rows =
                    parquet.group_rows.saturating_sub(group.rows).clamp(1, run.rows as usize);
                let (rows, bytes) = fitting(chunk, start..start + most_rows, room);
                if group.rows > 0 && (bytes > room || group.rows >= parquet.group_rows) {
                    groups.push(std::mem::replace(
                        &mut group,
                        Group { partition, ..Group::default() },
                    ));
                    continue;
                }
                group.runs.push(Run { rows: rows as u32, ..run });
                group.rows += rows;
                group.bytes += bytes;
                run.start += rows as u32;
                run.rows -= rows as u32;
            }
        }
        if group.rows > 0 {
            groups.push(Group { ends_file: is_last, ..group });
        }
        groups
    }

    fn write_wave(&mut self, groups: &[Group], to: &dyn Destination) -> Result<()> {
        interrupt::check()?;
        let mut full = Vec::new();
        for (group, chunks) in groups.iter().zip(self.encode(groups)?) {
            let bytes = chunks.iter().map(|it| it.bytes.len() as u64).sum::<u64>();
            let Partition { values, file: slot, .. } = &mut self.partitions[group.partition];
            let is_full = |it: &mut OpenFile| it.bytes + bytes / 2 > self.settings.file_bytes;
            full.extend(slot.take_if(is_full).map(|it| (group.partition, it)));
            let mut file = match slot.take() {
                Some(file) => file,
                None => {
                    let place = to.new_file(&self.settings.spec.fields, values)?;
                    OpenFile::new(
                        place,
                        &self.encoder,
                        self.properties.clone().unwrap_or_default(),
                    )?
                }
            };
            file.waiting.push(chunks);
            file.bytes += bytes;
            if group.ends_file { full.push((group.partition, file)) } else { *slot = Some(file) }
        }
        self.finish_files(full, to)?;
        self.advance_files(to)
    }

    /// Each group's chunks. The threads begin with the columns that take longest.
    fn encode(&self, groups: &[Group]) -> Result<Vec<Vec<EncodedChunk>>> {
        let Some(first) = self.chunks.first() else { return Ok(Vec::new()) };
        let columns = self.encoder.columns();
        let threads = parallel::threads_for_bytes(groups.iter().map(|it| it.bytes).sum());
        let mut order: Vec<_> = (0..columns).collect();
        order.sort_by_cached_key(|at| {
            Reverse(bytes_in(first.column(*at), 0..first.num_rows(), Form::AsGiven))
        });
        // With many groups, a thread takes all of a group's columns, and finds its rows once.
        let share = if groups.len() >= 8 * threads { columns } else { 1 };
        let tasks = order
            .chunks(share)
            .flat_map(|columns| groups.iter().enumerate().map(move |it| (it, columns)));
        let done = parallel::map(tasks, threads, |(), ((number, group), columns)| {
            let picked = Picked::new(&self.chunks, &group.runs, group.rows);
            let encode =
                |at: &usize| Ok((number, *at, self.encoder.encode(*at, &picked.column(*at)?)?));
            columns.iter().map(encode).collect::<Result<Vec<_>>>()
        });
        let mut done =
            Vec::from_iter(done.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten());
        done.sort_unstable_by_key(|(group, column, _)| (*group, *column));
        let mut encoded: Vec<_> = groups.iter().map(|_| Vec::new()).collect();
        for (group, _, chunks) in done {
            encoded[group].extend(chunks);
        }
        Ok(encoded)
    }

    fn finish_files(&mut self, files: Vec<(usize, OpenFile)>, to: &dyn Destination) -> Result<()> {
        let threads = parallel::threads().min(files.len());
        let finished = parallel::map(files.into_iter(), threads, |(), (partition, file)| {
            let location = file.location.clone();
            file.finish(&self.encoder).map(|it| (partition, it)).map_err(|it| it.in_file(&location))
        });
        for outcome in finished {
            let (partition, (entry, contents)) = outcome?;
            contents.map_or(Ok(()), |it| to.upload(&entry.path, it))?;
            let partition = self.partitions[partition].values.clone();
            let sort_order_id = self.settings.order_id;
            self.finished.push(NewFile { partition, sort_order_id, ..entry });
        }
        Ok(())
    }

    fn advance_files(&mut self, to: &dyn Destination) -> Result<()> {
        let mut open: Vec<_> =
            self.partitions.iter_mut().filter_map(|it| it.file.as_mut()).collect();
        let threads = parallel::threads().min(open.len());
        let unsent = parallel::map(open.iter_mut(), threads, |(), it| {
            it.advance().map_err(|error| error.in_file(&it.location))
        });
        if unsent.into_iter().sum::<Result<usize>>()? > UNSENT_BYTES {
            open.into_iter().try_for_each(|it| it.spool(|| to.scratch_path()))?;
        }
        Ok(())
    }
}
