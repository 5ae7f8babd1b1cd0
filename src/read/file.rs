//! One file: opened, cut into chunks of blocks, and each chunk decoded into a batch.

use std::sync::Arc;

use bytes::Bytes;

use super::cache::CacheSlot;
use super::compile::Decoder;
use super::inherit::RowIds;
use super::probed::{Places, Probed};
use super::request::Request;
use crate::avro::codec::{Codec, Decompressor};
use crate::avro::container::{Header, MAGIC, Marker, Position};
use crate::avro::cursor::Cursor;
use crate::columns::batch::{Batch, FileInfo};
use crate::columns::column::Frame;
use crate::io::FileRef;
use crate::spec::fields::entry;
use crate::spec::inheritance::Inheritance;
use crate::{Error, Result};

/// A chunk is the unit of parallel work, about a millisecond of it. It ends at the first block
/// that reaches either size. A file's last chunk may have half as many bytes again.
const CHUNK_BYTES: usize = 256 << 10;
const CHUNK_RECORDS: usize = 2048;

/// However large the blocks are, a batch ends once it has read either of these.
const BATCH_BYTES: usize = 4 << 20;
const BATCH_RECORDS: usize = 8192;

/// After this many rows, the columns are sized for the whole batch.
const SAMPLE_ROWS: usize = 8;

pub(super) struct File {
    pub info: Arc<FileInfo>,
    bytes: Bytes,
    codec: Codec,
    marker: Marker,
    first_block: Position,
    request: Arc<Request>,
    decoder: Arc<Decoder>,
    probe: Option<Arc<Decoder>>,
    pub cache_slot: Option<CacheSlot>,
}

pub(super) struct Chunk {
    pub file: Arc<File>,
    next_block: Position,
    end: usize,
    records: usize,
    /// A block that the previous batch ended in.
    unfinished: Option<(Bytes, BlockProgress)>,
}

#[derive(Clone, Copy)]
struct BlockProgress {
    position: Position,
    offset: usize,
    records: usize,
}

impl File {
    pub fn open(
        file: &FileRef,
        bytes: Bytes,
        inheritance: Option<Inheritance>,
        request: Arc<Request>,
        mut cache_slot: Option<CacheSlot>,
    ) -> Result<Self> {
        if let Some(cache_slot) = &mut cache_slot {
            cache_slot.offer(&bytes);
        }
        refuse_other_formats(file, &bytes)?;
        let Header { schema, codec, marker, first_block } = Header::parse(&bytes)?;
        let decoder = Decoder::cached(schema, &request.projection)?;
        let probe =
            request.probe.as_ref().map(|probe| Decoder::cached(schema, probe)).transpose()?;
        let partition = decoder.partition.clone();
        let format_version = decoder.format_version();
        let location = file.location.clone();
        let length = bytes.len();
        let info = Arc::new(FileInfo { location, length, inheritance, partition, format_version });
        Ok(Self { info, bytes, codec, marker, first_block, request, decoder, probe, cache_slot })
    }

    /// Checks the framing of the whole file, so that a cut one gives no rows at all.
    ///
    /// `shares` tells into how many parts a file of some size is cut at least.
    pub fn into_chunks(self, shares: impl Fn(usize) -> usize) -> Result<Vec<Chunk>> {
        let file = Arc::new(self);
        let mut chunks = Vec::new();
        let length = file.bytes.len();
        let target = ((length - file.first_block.offset) / shares(length)).min(CHUNK_BYTES);
        let (mut start, mut next) = (file.first_block, file.first_block);
        let (mut records, mut total) = (0_usize, 0_usize);
        while next.offset < length {
            let block = next.block(&file.bytes, &file.marker)?;
            next = block.next;
            records = records.saturating_add(block.records);
            let (size, left) = (next.offset - start.offset, length - next.offset);
            if left == 0 || (size >= target && 2 * left >= target) || records >= CHUNK_RECORDS {
                let file = file.clone();
                let end = next.offset;
                chunks.push(Chunk { file, next_block: start, end, records, unfinished: None });
                start = next;
                total = total.saturating_add(records);
                records = 0;
            }
        }
        if let Some(inheritance) = file.info.inheritance {
            inheritance.check_whole(length, total)?;
        }
        Ok(chunks)
    }

    /// What an earlier plan's probe found in a run of blocks that begins here, and ends in time.
    fn probed(&self, start: Position, end: usize) -> Option<&Probed> {
        let mut runs =
            self.cache_slot.as_ref()?.found.as_ref()?.probed(self.request.probe.as_ref()?);
        runs.find(|run| run.start() == start && run.end.offset <= end)
    }

    fn replay(&self, probed: &Probed, decompressor: &mut Decompressor) -> Result<(Batch, RowIds)> {
        let kept = Vec::from_iter(probed.kept(&self.request));
        let mut rows = self.decoder.start();
        let places = Vec::from_iter(kept.iter().map(|row| probed.place(*row)));
        for records in places.chunk_by(|(block, _), (next, _)| block == next) {
            let position = records[0].0;
            let block = position.block(&self.bytes, &self.marker)?;
            let data = decompressor.decompress(self.codec, block.data)?;
            for &(_, offset) in records {
                let read = self.decoder.read(&mut rows, &mut Cursor::new(&data[offset..]));
                read.map_err(|error| position.locate(error.at(offset)))?;
            }
        }
        self.finish(rows, Some(&probed.rows), &kept)
    }

    /// With a probe's columns for all records, `rows` has only the kept ones.
    fn finish(
        &self,
        mut rows: Frame,
        probed: Option<&Frame>,
        kept: &[usize],
    ) -> Result<(Batch, RowIds)> {
        let Self { info, decoder, request, .. } = self;
        let assigns_ids =
            info.inheritance.is_some_and(|inheritance| inheritance.first_row_id.is_some())
                && request.projection.columns.contains(entry::FIRST_ROW_ID);
        let row_ids = if assigns_ids {
            RowIds::count(probed.unwrap_or(&rows), kept)
        } else {
            RowIds::default()
        };
        if kept.is_empty() {
            rows = Frame::default();
        } else {
            decoder.finish(&mut rows);
            if kept.len() < rows.count {
                rows = rows.select(kept)?;
            }
            if let Some(inheritance) = &info.inheritance {
                inheritance.apply(&mut rows);
            }
            if request.is_held_long {
                rows = rows.clone();
            }
        }
        Ok((Batch { rows, file: info.clone() }, row_ids))
    }
}

fn refuse_other_formats(file: &FileRef, bytes: &[u8]) -> Result<()> {
    let has_key = file.key_metadata.as_ref().is_some_and(|key| !key.is_empty());
    match bytes.first_chunk() {
        Some(magic) if matches!(magic, b"AGS1" | b"PARE") || has_key && magic != MAGIC => {
            Err(Error::unsupported("it is encrypted, which is not supported"))
        }
        Some(b"PAR1") => {
            Err(Error::unsupported("it is a Parquet file, and only Avro is supported"))
        }
        _ => Ok(()),
    }
}

impl Chunk {
    /// The stored bytes that are left to decode.
    pub fn size(&self) -> usize {
        self.end - self.next_block.offset
            + self.unfinished.as_ref().map_or(0, |(data, _)| data.len())
    }

    pub fn is_done(&self) -> bool {
        self.next_block.offset == self.end && self.unfinished.is_none()
    }

    /// Decodes the next batch. Its inherited row ids are still to be assigned.
    pub fn decode(&mut self, decompressor: &mut Decompressor) -> Result<(Batch, RowIds)> {
        let file = &*self.file;
        let known = file.probed(self.next_block, self.end).filter(|_| self.unfinished.is_none());
        if let Some(probed) = known {
            self.next_block = probed.end;
            self.records = self.records.saturating_sub(probed.rows.count);
            return file.replay(probed, decompressor);
        }
        let mut builder = Builder::new(file, self.records.min(BATCH_RECORDS));
        let cache_slot =
            file.cache_slot.as_ref().filter(|it| it.is_kept() && self.unfinished.is_none());
        builder.places = cache_slot.and(file.probe.as_ref()).map(|_| Places::default());
        if let Some((data, mut progress)) = self.unfinished.take() {
            builder.read_block(&data, &mut progress)?;
            self.unfinished = (progress.records > 0).then_some((data, progress));
        }
        while self.next_block.offset < self.end && !builder.is_full() {
            let position = self.next_block;
            let block = position.block(&file.bytes, &file.marker)?;
            self.next_block = block.next;
            let data =
                decompressor.decompress(file.codec, block.data).map_err(|e| position.locate(e))?;
            let mut progress = BlockProgress { position, offset: 0, records: block.records };
            if let Some(places) = &mut builder.places {
                places.blocks.push((position, builder.records));
            }
            builder.read_block(data, &mut progress)?;
            if progress.records > 0 {
                let length = data.len();
                let data = match file.codec {
                    Codec::Null => file.bytes.slice_ref(block.data),
                    _ => decompressor.take_block(length).into(),
                };
                self.unfinished = Some((data, progress));
            }
        }
        self.records = self.records.saturating_sub(builder.records);
        let (decoder, seen) = builder.probe.unzip();
        let finished = file.finish(builder.rows, seen.as_ref(), &builder.kept)?;
        if let (Some(cache_slot), Some(probe), None) =
            (cache_slot, &file.request.probe, &self.unfinished)
            && let (Some(decoder), Some(seen), Some(places)) = (decoder, seen, builder.places)
        {
            let partition = decoder.partition.clone();
            cache_slot.add(
                &file.bytes,
                Probed::new(probe.clone(), seen, partition, places, self.next_block),
            );
        }
        Ok(finished)
    }
}

struct Builder<'a> {
    file: &'a File,
    rows: Frame,
    /// With a probe: its decoder, and its columns for every record.
    probe: Option<(&'a Decoder, Frame)>,
    kept: Vec<usize>,
    /// Noted only for the cache.
    places: Option<Places>,
    expected: usize,
    records: usize,
    /// The bytes that were read, and those that null partition values may have added.
    bytes: usize,
    padding_per_row: usize,
}

impl<'a> Builder<'a> {
    fn new(file: &'a File, expected: usize) -> Self {
        let probe = file.probe.as_deref().map(|probe| (probe, probe.start()));
        let padding_per_row = file.info.partition.iter().map(|field| field.kind.null_size()).sum();
        let rows = file.decoder.start();
        let kept = Vec::new();
        Self {
            file,
            rows,
            probe,
            kept,
            places: None,
            expected,
            records: 0,
            bytes: 0,
            padding_per_row,
        }
    }

    fn is_full(&self) -> bool {
        self.bytes >= BATCH_BYTES || self.records >= BATCH_RECORDS
    }

    /// Reads records until the block ends or the batch is full.
    fn read_block(&mut self, data: &[u8], progress: &mut BlockProgress) -> Result<()> {
        let mut cursor = Cursor::new(&data[progress.offset..]);
        let mut outcome = Ok(());
        while progress.records > 0 && !self.is_full() && outcome.is_ok() {
            if let Some(places) = &mut self.places {
                places.offsets.push((data.len() - cursor.rest().len()) as u32);
            }
            outcome = self.read_record(&mut cursor);
            progress.records -= 1;
        }
        let spare = cursor.rest().len();
        if outcome.is_ok() && progress.records == 0 && spare > 0 {
            outcome = Err(Error::corrupt(format_args!("the block has {spare} bytes left over")));
        }
        progress.offset = data.len() - spare;
        outcome.map_err(|error| progress.position.locate(error.at(progress.offset)))
    }

    #[inline]
    fn read_record(&mut self, cursor: &mut Cursor) -> Result<()> {
        let (File { decoder, request, .. }, start) = (self.file, *cursor);
        let (first_pass, seen) = match &mut self.probe {
            Some((probe, probed)) => (*probe, probed),
            None => (&**decoder, &mut self.rows),
        };
        first_pass.read(seen, cursor)?;
        let keep = request.keeps(seen, self.records, &first_pass.partition);
        self.bytes += start.rest().len() - cursor.rest().len() + self.padding_per_row;
        if seen.count == SAMPLE_ROWS {
            let factor = (self.expected as f32 / SAMPLE_ROWS as f32)
                .min(BATCH_BYTES as f32 / self.bytes as f32);
            seen.reserve_times(factor * 1.05);
        }
        if keep {
            self.kept.push(self.records);
            if self.probe.is_some() {
                *cursor = start;
                decoder.read(&mut self.rows, cursor)?;
            }
        }
        self.records += 1;
        Ok(())
    }
}
