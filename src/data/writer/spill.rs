//! Sorted runs on the local disk, as Arrow streams, and their merge.

use std::fs::File;
use std::io::{BufReader, BufWriter};
use std::path::PathBuf;

use arrow_array::RecordBatch;
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;
use arrow_schema::SchemaRef;

use super::Destination;
use super::sort::{Emit, emit_in_order, keys_of};
use crate::Result;

/// So many runs of one size are merged into one, which bounds the memory of the last merge.
const MOST_RUNS: usize = 64;

pub struct Spills {
    schema: SchemaRef,
    /// By how often their rows have been merged.
    levels: Vec<Vec<PathBuf>>,
}

impl Spills {
    pub fn new(schema: SchemaRef) -> Self {
        Self { schema, levels: Vec::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.levels.is_empty()
    }

    /// `produce` emits the run's chunks in order.
    pub fn add(
        &mut self,
        to: &dyn Destination,
        produce: impl FnOnce(&mut Emit) -> Result<()>,
    ) -> Result<()> {
        let mut run = self.write(to, produce)?;
        for level in 0..self.levels.len() {
            self.levels[level].push(run);
            if self.levels[level].len() < MOST_RUNS {
                return Ok(());
            }
            let runs = std::mem::take(&mut self.levels[level]);
            run = self.write(to, |emit| merge(runs, emit))?;
        }
        self.levels.push(vec![run]);
        Ok(())
    }

    pub fn drain(&mut self, emit: &mut Emit) -> Result<()> {
        merge(std::mem::take(&mut self.levels).concat(), emit)
    }

    fn write(
        &self,
        to: &dyn Destination,
        produce: impl FnOnce(&mut Emit) -> Result<()>,
    ) -> Result<PathBuf> {
        let path = to.scratch_path()?;
        let mut stream = StreamWriter::try_new(BufWriter::new(File::create(&path)?), &self.schema)?;
        produce(&mut |chunks| Ok(chunks.iter().try_for_each(|it| stream.write(it))?))?;
        stream.finish()?;
        Ok(path)
    }
}

/// Each step sorts the rows that no later chunk of any run can come before.
fn merge(paths: Vec<PathBuf>, emit: &mut Emit) -> Result<()> {
    let mut runs = Vec::new();
    for path in &paths {
        let mut stream = StreamReader::try_new(BufReader::new(File::open(path)?), None)?;
        runs.extend(stream.next().transpose()?.map(|first| (first, stream)));
    }
    let last_key = |it: &RecordBatch| keys_of(it).value(it.num_rows() - 1).to_vec();
    while let Some(bound) = runs.iter().map(|(chunk, _)| last_key(chunk)).min() {
        let mut ready = Vec::new();
        for (chunk, mut stream) in std::mem::take(&mut runs) {
            let count = keys_of(&chunk).iter().flatten().take_while(|key| **key <= *bound).count();
            if count > 0 {
                ready.push(chunk.slice(0, count));
            }
            let rest = match chunk.num_rows() - count {
                0 => stream.next().transpose()?,
                rows => Some(chunk.slice(count, rows)),
            };
            runs.extend(rest.map(|it| (it, stream)));
        }
        emit_in_order(&ready, emit)?;
    }
    Ok(paths.iter().try_for_each(std::fs::remove_file)?)
}
