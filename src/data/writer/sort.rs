//! Sorts all rows of a write. What does not fit the memory is [spilled](super::spill) in sorted runs.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{LargeBinaryArray, RecordBatch};
use arrow_buffer::OffsetBuffer;
use arrow_schema::{DataType, Schema, SchemaRef};

use super::picked::{Held, Picked, Run, threads_for};
use super::shape::Shape;
use super::sizes::{Form, bytes_of};
use super::spill::Spills;
use super::{Destination, Settings};
use crate::data::derived::{Derived, Term};
use crate::data::values::Cells;
use crate::spec::datum::Datum;
use crate::{Result, interrupt, parallel};

/// The size of a sorted chunk. A merge holds one of each run.
const CHUNK_BYTES: usize = 1 << 20;
const CHUNKS_PER_ROUND: usize = 16;

pub struct SortField {
    pub term: Term,
    pub is_descending: bool,
    pub has_nulls_first: bool,
}

pub type Emit<'a> = dyn FnMut(Vec<RecordBatch>) -> Result<()> + 'a;

pub struct Sorter {
    /// With the masks that turn each field's first byte, which tells a null, and its other bytes.
    fields: Vec<(Derived, u8, u8)>,
    /// The chunks', and a last column of keys whose bytes sort as the rows do.
    schema: SchemaRef,
    chunks: Vec<RecordBatch>,
    held: usize,
    most_held: usize,
    spills: Spills,
}

#[derive(Clone, Copy)]
struct Row {
    /// The first 16 bytes of its key.
    start: [u64; 2],
    chunk: u32,
    row: u32,
}

impl Sorter {
    pub fn new(settings: &Settings, shape: &Shape) -> Self {
        let fields = settings.order.iter().map(|it| {
            let masks = (u8::from(!it.has_nulls_first), if it.is_descending { u8::MAX } else { 0 });
            (Derived::new(it.term, &shape.fields), masks.0, masks.1)
        });
        let key = Arc::new(arrow_schema::Field::new("", DataType::LargeBinary, false));
        let schema = Arc::new(Schema::new([&shape.schema.fields()[..], &[key]].concat()));
        let most_held = settings.held_bytes;
        let spills = Spills::new(schema.clone());
        Self { fields: fields.collect(), schema, chunks: Vec::new(), held: 0, most_held, spills }
    }

    pub fn push(&mut self, chunks: &[Held], to: &dyn Destination) -> Result<()> {
        self.held += chunks.iter().map(|it| it.bytes).sum::<usize>();
        let chunks = chunks.iter().map(|it| &it.chunk);
        for chunk in parallel::map(chunks.clone(), threads_for(chunks), |(), it| self.with_keys(it))
        {
            let chunk = chunk?;
            self.held += keys_of(&chunk).values().len()
                + chunk.num_rows() * (size_of::<Row>() + size_of::<i64>());
            self.chunks.push(chunk);
        }
        if self.held >= self.most_held { self.spill(to) } else { Ok(()) }
    }

    fn spill(&mut self, to: &dyn Destination) -> Result<()> {
        let chunks = std::mem::take(&mut self.chunks);
        self.held = 0;
        self.spills.add(to, move |emit| emit_in_order(&chunks, emit))
    }

    /// Gives all rows so far, in order.
    pub fn drain(&mut self, to: &dyn Destination, emit: &mut Emit) -> Result<()> {
        let mut without_keys = |mut chunks: Vec<RecordBatch>| {
            for it in &mut chunks {
                drop(it.remove_column(it.num_columns() - 1));
            }
            emit(chunks)
        };
        if self.spills.is_empty() {
            self.held = 0;
            return emit_in_order(&std::mem::take(&mut self.chunks), &mut without_keys);
        }
        self.spill(to)?;
        self.spills.drain(&mut without_keys)
    }

    fn with_keys(&self, chunk: &RecordBatch) -> Result<RecordBatch> {
        let sources: Vec<_> = self.fields.iter().map(|it| it.0.source_in(chunk)).collect();
        let sources = sources.iter().map(Cells::getter).collect::<Result<Vec<_>>>()?;
        let mut bytes = Vec::new();
        let mut offsets = vec![0];
        for row in 0..chunk.num_rows() {
            for ((derived, null_mask, value_mask), source) in self.fields.iter().zip(&sources) {
                let start = bytes.len();
                Datum::append_sort_key(derived.of(source(row))?, &mut bytes);
                bytes[start] ^= null_mask;
                bytes[start + 1..].iter_mut().for_each(|byte| *byte ^= value_mask);
            }
            offsets.push(bytes.len() as i64);
        }
        let keys =
            LargeBinaryArray::try_new(OffsetBuffer::new(offsets.into()), bytes.into(), None)?;
        Ok(RecordBatch::try_new(
            self.schema.clone(),
            [chunk.columns(), &[Arc::new(keys)]].concat(),
        )?)
    }
}

pub fn keys_of(chunk: &RecordBatch) -> &LargeBinaryArray {
    chunk.column(chunk.num_columns() - 1).as_binary()
}

/// Rows with equal keys keep their order.
pub fn emit_in_order(chunks: &[RecordBatch], emit: &mut Emit) -> Result<()> {
    let Some(schema) = chunks.first().map(RecordBatch::schema) else { return Ok(()) };
    let rows = sorted_rows(chunks);
    let row_bytes: Vec<_> =
        chunks.iter().map(|it| bytes_of(it, Form::AsGiven).div_ceil(it.num_rows())).collect();
    let mut bytes = 0;
    let pieces = rows.split_inclusive(|it| {
        bytes = if bytes < CHUNK_BYTES { bytes } else { 0 } + row_bytes[it.chunk as usize];
        bytes >= CHUNK_BYTES
    });
    for round in Vec::from_iter(pieces).chunks(CHUNKS_PER_ROUND) {
        interrupt::check()?;
        let sorted =
            parallel::map(round.iter(), parallel::threads().min(round.len()), |(), rows| {
                let mut runs = Vec::new();
                rows.iter().for_each(|it| Run::add_row(&mut runs, it.chunk, it.row));
                Picked::copied(chunks, &runs, rows.len()).batch(schema.clone())
            });
        emit(sorted.into_iter().collect::<Result<_>>()?)?;
    }
    Ok(())
}

fn sorted_rows(chunks: &[RecordBatch]) -> Vec<Row> {
    let keys: Vec<_> = chunks.iter().map(keys_of).collect();
    let mut rows = Vec::with_capacity(chunks.iter().map(RecordBatch::num_rows).sum());
    for (keys, chunk) in keys.iter().zip(0..) {
        rows.extend(keys.iter().flatten().zip(0..).map(|(key, row)| {
            let start = Datum::Bytes(key).rank();
            Row { start: [(start >> 64) as u64, start as u64], chunk, row }
        }));
    }
    let rest = |it: &Row| (keys[it.chunk as usize].value(it.row as usize), it.chunk, it.row);
    let order = |left: &Row, right: &Row| {
        left.start.cmp(&right.start).then_with(|| rest(left).cmp(&rest(right)))
    };
    if rows.is_sorted_by(|left, right| order(left, right).is_le()) {
        return rows;
    }
    // Halved around their medians, the parts need no merge.
    let threads = parallel::threads_for_bytes(size_of_val(&rows[..]));
    let mut parts = vec![&mut rows[..]];
    while parts.len() < threads {
        let halves = parallel::map(parts.into_iter(), threads, |(), part| {
            part.select_nth_unstable_by(part.len() / 2, order);
            <[_; 2]>::from(part.split_at_mut(part.len() / 2))
        });
        parts = halves.into_iter().flatten().collect();
    }
    parallel::map(parts.into_iter(), threads, |(), part| part.sort_unstable_by(order));
    rows
}
