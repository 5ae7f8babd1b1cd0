//! Some rows of several chunks, in a chosen order.

use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_schema::SchemaRef;
use arrow_select::interleave::interleave;
use foldhash::HashMap;

use super::sizes::{Form, bytes_of};
use crate::{Result, parallel};

/// Runs of this length on average are not copied.
const LONG_RUN: usize = 128;

/// What a column of a chunk takes beside its values.
const ARRAY_BYTES: usize = 300;

pub struct Held {
    pub chunk: RecordBatch,
    /// The memory that it takes, less what its caller holds anyway.
    pub bytes: usize,
}

impl Held {
    pub fn new(chunk: RecordBatch, shared_bytes: usize) -> Self {
        let bytes = bytes_of(&chunk, Form::AsGiven).saturating_sub(shared_bytes)
            + ARRAY_BYTES * chunk.num_columns();
        Self { chunk, bytes }
    }
}

/// Consecutive rows of one chunk.
#[derive(Clone, Copy)]
pub struct Run {
    pub chunk: u32,
    pub start: u32,
    pub rows: u32,
}

impl Run {
    #[inline]
    pub fn add_row(runs: &mut Vec<Self>, chunk: u32, row: u32) {
        match runs.last_mut() {
            Some(last) if last.chunk == chunk && last.start + last.rows == row => last.rows += 1,
            _ => runs.push(Self { chunk, start: row, rows: 1 }),
        }
    }
}

pub fn threads_for<'a>(chunks: impl Iterator<Item = &'a RecordBatch>) -> usize {
    parallel::threads_for(chunks.map(|it| it.num_rows() * it.num_columns()))
}

pub enum Picked<'a> {
    Runs(&'a [RecordBatch], &'a [Run]),
    /// Only the chunks that have a row, and for each row its chunk and its place there.
    Rows(Vec<&'a RecordBatch>, Vec<(usize, usize)>),
}

impl<'a> Picked<'a> {
    pub fn new(chunks: &'a [RecordBatch], runs: &'a [Run], rows: usize) -> Self {
        if runs.len() == 1 || runs.len() * LONG_RUN <= rows {
            Self::Runs(chunks, runs)
        } else {
            Self::copied(chunks, runs, rows)
        }
    }

    /// It gives one array for each column.
    pub fn copied(chunks: &'a [RecordBatch], runs: &[Run], rows: usize) -> Self {
        let mut sources = Vec::new();
        let mut places = HashMap::default();
        let mut picks = Vec::with_capacity(rows);
        for runs in runs.chunk_by(|run, next| run.chunk == next.chunk) {
            let place = *places.entry(runs[0].chunk).or_insert_with(|| {
                sources.push(&chunks[runs[0].chunk as usize]);
                sources.len() - 1
            });
            for run in runs {
                picks.extend((run.start..run.start + run.rows).map(|row| (place, row as usize)));
            }
        }
        Self::Rows(sources, picks)
    }

    /// The rows as one batch. They must have been [copied](Self::copied).
    pub fn batch(&self, schema: SchemaRef) -> Result<RecordBatch> {
        let columns = (0..schema.fields().len()).map(|at| self.column(at));
        Ok(RecordBatch::try_new(schema.clone(), columns.collect::<Result<Vec<_>>>()?.concat())?)
    }

    pub fn column(&self, at: usize) -> Result<Vec<ArrayRef>> {
        Ok(match self {
            Self::Runs(chunks, runs) => {
                let slice = |it: &Run| {
                    chunks[it.chunk as usize].column(at).slice(it.start as usize, it.rows as usize)
                };
                runs.iter().map(slice).collect()
            }
            Self::Rows(sources, picks) => {
                let arrays: Vec<&dyn Array> = sources.iter().map(|it| &**it.column(at)).collect();
                vec![interleave(&arrays, picks)?]
            }
        })
    }
}
