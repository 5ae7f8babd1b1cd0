//! The compression of blocks.

use std::io::Read;

use libdeflater::{CompressionLvl, DecompressionError};

use crate::{Error, Result, interrupt, limits};

/// On statistics, which are nearly random, zlib's default level gains under 1% more.
const DEFLATE_LEVEL: i32 = 2;
const ZSTANDARD_LEVEL: i32 = 1;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Codec {
    Null,
    Deflate,
    Snappy,
    Zstandard,
    Bzip2,
}

impl Codec {
    pub fn name(self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Deflate => "deflate",
            Self::Snappy => "snappy",
            Self::Zstandard => "zstandard",
            Self::Bzip2 => "bzip2",
        }
    }

    pub fn named(name: &[u8]) -> Result<Self> {
        let known = [Self::Deflate, Self::Null, Self::Snappy, Self::Zstandard, Self::Bzip2];
        known.into_iter().find(|codec| codec.name().as_bytes() == name).ok_or_else(|| {
            Error::unsupported(format_args!("the codec {} is not supported", name.escape_ascii()))
        })
    }
}

/// Decompresses one block after another into the same buffer.
#[derive(Default)]
pub struct Decompressor {
    buffer: Vec<u8>,
    deflate: Option<libdeflater::Decompressor>,
    zstandard: Option<zstd::zstd_safe::DCtx<'static>>,
}

impl Decompressor {
    pub fn decompress<'a>(&'a mut self, codec: Codec, block: &'a [u8]) -> Result<&'a [u8]> {
        let length = match codec {
            Codec::Null => return within_limit(block.len()).map(|_| block),
            // Some writers store a block of no records as no bytes.
            _ if block.is_empty() => 0,
            Codec::Deflate => self.inflate(block)?,
            Codec::Snappy => self.unsnap(block)?,
            Codec::Zstandard => self.unzstd(block)?,
            Codec::Bzip2 => with_room(&mut self.buffer, block, |out| bunzip(block, out))?,
        };
        Ok(&self.buffer[..length])
    }

    /// The block that was decompressed last, for a caller that needs it for longer.
    pub fn take_block(&mut self, length: usize) -> Vec<u8> {
        self.buffer.truncate(length);
        std::mem::take(&mut self.buffer)
    }

    fn inflate(&mut self, block: &[u8]) -> Result<usize> {
        let inflater = self.deflate.get_or_insert_default();
        with_room(&mut self.buffer, block, |out| match inflater.deflate_decompress(block, out) {
            Ok(length) => Ok(Some(length)),
            Err(DecompressionError::InsufficientSpace) => Ok(None),
            Err(DecompressionError::BadData) => Err(damaged("not a deflate stream")),
        })
    }

    fn unzstd(&mut self, block: &[u8]) -> Result<usize> {
        use zstd::zstd_safe::{get_error_name, zstd_sys::ZSTD_ErrorCode};
        const TOO_SMALL: usize =
            (ZSTD_ErrorCode::ZSTD_error_dstSize_tooSmall as usize).wrapping_neg();
        let context = self.zstandard.get_or_insert_default();
        with_room(&mut self.buffer, block, |out| match context.decompress(out, block) {
            Ok(length) => Ok(Some(length)),
            Err(TOO_SMALL) => Ok(None),
            Err(code) => Err(damaged(get_error_name(code))),
        })
    }

    fn unsnap(&mut self, block: &[u8]) -> Result<usize> {
        let (stream, checksum) = block.split_last_chunk().ok_or_else(|| damaged("too short"))?;
        let length = within_limit(snap::raw::decompress_len(stream).map_err(damaged)?)?;
        // Snappy's densest element gives 64 bytes for 3.
        if length / 22 > stream.len() {
            return Err(damaged("its stated length is impossible"));
        }
        self.buffer.resize(length, 0);
        snap::raw::Decoder::new().decompress(stream, &mut self.buffer).map_err(damaged)?;
        if libdeflater::crc32(&self.buffer) != u32::from_be_bytes(*checksum) {
            return Err(Error::corrupt("the block's checksum is wrong"));
        }
        Ok(length)
    }
}

fn bunzip(block: &[u8], out: &mut [u8]) -> Result<Option<usize>> {
    let mut stream = bzip2::bufread::MultiBzDecoder::new(block);
    let mut filled = 0;
    while filled < out.len() {
        // In slices, because this codec alone can take seconds over one block.
        interrupt::check()?;
        let end = out.len().min(filled + (1 << 20));
        match stream.read(&mut out[filled..end]).map_err(damaged)? {
            0 => return Ok(Some(filled)),
            read => filled += read,
        }
    }
    Ok(None)
}

/// Tries ever larger buffers, for the codecs whose streams need not state their length.
fn with_room(
    buffer: &mut Vec<u8>,
    block: &[u8],
    mut attempt: impl FnMut(&mut [u8]) -> Result<Option<usize>>,
) -> Result<usize> {
    let mut room = block.len().saturating_mul(4).max(4096);
    loop {
        if buffer.len() < room {
            // Freed first, so that the two buffers never coexist.
            *buffer = Vec::new();
            *buffer = vec![0; room.next_power_of_two().min(limits::BLOCK_BYTES)];
        }
        if let Some(length) = attempt(buffer)? {
            return Ok(length);
        }
        within_limit(buffer.len() + 1)?;
        room = buffer.len() * 4;
    }
}

fn within_limit(length: usize) -> Result<usize> {
    if length <= limits::BLOCK_BYTES {
        Ok(length)
    } else {
        Err(Error::limit("a block's decompressed size in bytes", limits::BLOCK_BYTES))
    }
}

fn damaged(reason: impl std::fmt::Display) -> Error {
    Error::corrupt(format_args!("the block cannot be decompressed: {reason}"))
}

#[derive(Default)]
pub struct Compressor {
    deflate: Option<libdeflater::Compressor>,
}

impl Compressor {
    pub fn compress(&mut self, codec: Codec, block: &[u8]) -> Result<Vec<u8>> {
        let mut out = Vec::new();
        match codec {
            Codec::Null => out.extend(block),
            Codec::Deflate => {
                let level = CompressionLvl::new(DEFLATE_LEVEL).unwrap_or_default();
                let deflater =
                    self.deflate.get_or_insert_with(|| libdeflater::Compressor::new(level));
                out.resize(deflater.deflate_compress_bound(block.len()), 0);
                let length = deflater.deflate_compress(block, &mut out).map_err(Error::invalid)?;
                out.truncate(length);
            }
            Codec::Snappy => {
                out = snap::raw::Encoder::new().compress_vec(block).map_err(Error::invalid)?;
                out.extend(libdeflater::crc32(block).to_be_bytes());
            }
            Codec::Zstandard => out = zstd::bulk::compress(block, ZSTANDARD_LEVEL)?,
            // The level is only bzip2's block size, in units of 100 KB.
            Codec::Bzip2 => drop(
                bzip2::bufread::BzEncoder::new(block, bzip2::Compression::fast())
                    .read_to_end(&mut out)?,
            ),
        }
        Ok(out)
    }
}
