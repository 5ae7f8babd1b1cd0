//! Writes Avro's binary encoding, and its container.

use std::sync::Arc;

use super::codec::{Codec, Compressor};
use super::container::{CODEC_KEY, MAGIC, Marker, SCHEMA_KEY};
use crate::{Result, parallel};

/// Java's default, and so what other engines are tuned for.
pub const BLOCK_BYTES: usize = 64_000;

/// Full blocks are compressed in rounds, each while the caller fills the next.
const BLOCKS_PER_ROUND: usize = 8;

#[inline]
pub fn put_long(out: &mut Vec<u8>, value: i64) {
    let mut rest = (value << 1 ^ value >> 63) as u64;
    while rest > 0x7f {
        out.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    out.push(rest as u8);
}

#[inline]
pub fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    put_long(out, bytes.len() as i64);
    out.extend_from_slice(bytes);
}

/// An array, as one run of items.
#[inline]
pub fn put_array<T>(
    out: &mut Vec<u8>,
    mut items: impl ExactSizeIterator<Item = T>,
    mut put: impl FnMut(&mut Vec<u8>, T) -> Result<()>,
) -> Result<()> {
    if items.len() > 0 {
        put_long(out, items.len() as i64);
        items.try_for_each(|item| put(out, item))?;
    }
    out.push(0);
    Ok(())
}

#[derive(Default)]
struct Block {
    records: usize,
    data: Vec<u8>,
}

/// The open block, when it was last compressed to learn its size in the file.
#[derive(Default)]
struct Measured {
    records: usize,
    plain_bytes: usize,
    framed_bytes: usize,
}

/// Compresses blocks and puts them in their frames.
#[derive(Clone, Copy)]
pub struct Framer {
    pub codec: Codec,
    pub marker: Marker,
}

impl Framer {
    pub fn header(self, schema: &str, metadata: &[(String, String)]) -> Result<Vec<u8>> {
        let mut pairs: Vec<_> =
            metadata.iter().map(|(key, value)| (key.as_str(), value.as_str())).collect();
        pairs.extend([(SCHEMA_KEY, schema), (CODEC_KEY, self.codec.name())]);
        let mut output = MAGIC.to_vec();
        put_array(&mut output, pairs.into_iter(), |out, (key, value)| {
            for text in &[key, value] {
                put_bytes(out, text.as_bytes());
            }
            Ok(())
        })?;
        output.extend(self.marker);
        Ok(output)
    }

    pub fn block(
        self,
        compressor: &mut Compressor,
        records: usize,
        data: &[u8],
    ) -> Result<Vec<u8>> {
        let compressed = compressor.compress(self.codec, data)?;
        let mut framed = Vec::with_capacity(compressed.len() + 32);
        put_long(&mut framed, records as i64);
        put_bytes(&mut framed, &compressed);
        framed.extend(self.marker);
        Ok(framed)
    }

    fn frame(self, blocks: &[Block]) -> Result<Vec<u8>> {
        let threads = parallel::threads_for(blocks.iter().map(|block| 2 * block.data.len()));
        let framed = parallel::map(blocks.iter(), threads, |compressor, block| {
            self.block(compressor, block.records, &block.data)
        });
        Ok(framed.into_iter().collect::<Result<Vec<_>>>()?.concat())
    }
}

pub struct ContainerWriter {
    framer: Framer,
    /// The file's next bytes, and how many came before them.
    output: Vec<u8>,
    taken: usize,
    /// Then come the round that is being compressed, the full blocks, and the open one.
    round: Option<Box<dyn FnOnce() -> Result<Vec<u8>> + Send + Sync>>,
    full: Vec<Block>,
    open: Block,
    measured: Measured,
}

impl ContainerWriter {
    pub fn new(
        schema: &str,
        metadata: &[(String, String)],
        codec: Codec,
        marker: Marker,
    ) -> Result<Self> {
        let framer = Framer { codec, marker };
        let output = framer.header(schema, metadata)?;
        Ok(Self {
            framer,
            round: None,
            output,
            taken: 0,
            full: Vec::new(),
            open: Block::default(),
            measured: Measured::default(),
        })
    }

    /// Adds the record that `encode` writes. If that fails, nothing is added.
    pub fn append(&mut self, encode: impl FnOnce(&mut Vec<u8>) -> Result<()>) -> Result<()> {
        let start = self.open.data.len();
        encode(&mut self.open.data).inspect_err(|_| self.open.data.truncate(start))?;
        self.open.records += 1;
        if self.open.data.len() >= BLOCK_BYTES {
            self.end_block();
        }
        Ok(())
    }

    fn end_block(&mut self) {
        if self.open.records > 0 {
            let next = Block { records: 0, data: Vec::with_capacity(self.open.data.len() * 9 / 8) };
            self.full.push(std::mem::replace(&mut self.open, next));
            self.measured = Measured::default();
        }
    }

    pub fn has_a_round(&self) -> bool {
        self.full.len() >= BLOCKS_PER_ROUND
    }

    /// Starts on the full blocks, and hands over the bytes that were ready before them.
    pub fn next_round(&mut self) -> Result<Vec<u8>> {
        self.await_round()?;
        let framer = self.framer;
        let blocks = Arc::new(std::mem::take(&mut self.full));
        self.round = Some(parallel::background(move || framer.frame(&blocks)));
        Ok(self.take_output())
    }

    /// Hands over the rest of the file.
    pub fn finish(&mut self) -> Result<Vec<u8>> {
        self.end_block();
        self.catch_up()?;
        Ok(self.take_output())
    }

    /// The file's length if it ended here, or a little less.
    ///
    /// Callers ask after every record, so the open block is measured only as it grows by an eighth.
    pub fn length(&mut self) -> Result<usize> {
        self.catch_up()?;
        let Block { records, ref data } = self.open;
        if data.len() > self.measured.plain_bytes * 9 / 8 {
            let framed_bytes = self.framer.frame(std::slice::from_ref(&self.open))?.len();
            self.measured = Measured { records, plain_bytes: data.len(), framed_bytes };
        }
        let unmeasured = records - self.measured.records;
        Ok(self.taken + self.output.len() + self.measured.framed_bytes + unmeasured)
    }

    fn take_output(&mut self) -> Vec<u8> {
        self.taken += self.output.len();
        std::mem::take(&mut self.output)
    }

    fn await_round(&mut self) -> Result<()> {
        self.output.extend(self.round.take().map_or(Ok(Vec::new()), |wait| wait())?);
        Ok(())
    }

    fn catch_up(&mut self) -> Result<()> {
        let rest = self.framer.frame(&std::mem::take(&mut self.full))?;
        self.await_round()?;
        self.output.extend(rest);
        Ok(())
    }
}
