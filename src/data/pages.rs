//! The pages of one column chunk.
//!
//! The `parquet` crate makes a zstd context for each chunk, and each asks the processor for its
//! features. In a virtual machine that takes longer than a small chunk does, so each thread keeps one.

use std::cell::RefCell;
use std::io::{BufRead, Read};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use parquet::basic::Compression;
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::serialized_reader::SerializedPageReader;
use zstd::bulk::Decompressor;

use super::input::Input;
use crate::{Error, limits};

/// In Thrift's compact protocol, a header begins with three integers, each after this byte: the
/// page's type, its size, and its compressed size.
pub const NEXT_INTEGER: u8 = 0x15;

thread_local! {
    static ZSTD: RefCell<Decompressor<'static>> = RefCell::default();
}

pub fn pages_of(
    input: &Input,
    chunk: &ColumnChunkMetaData,
    rows: usize,
) -> Result<Box<dyn PageReader>> {
    let bytes = Arc::new(ChunkBytes { input: input.clone(), page_bytes: Arc::default() });
    if !matches!(chunk.compression(), Compression::ZSTD(_)) {
        return Ok(Box::new(SerializedPageReader::new(bytes, chunk, rows, None)?));
    }
    let as_stored =
        chunk.clone().into_builder().set_compression(Compression::UNCOMPRESSED).build()?;
    let stored = SerializedPageReader::new(bytes.clone(), &as_stored, rows, None)?;
    Ok(Box::new(ZstdPages { stored, bytes }))
}

struct ChunkBytes {
    input: Input,
    /// Decompressed, by the header that was read last.
    page_bytes: Arc<AtomicUsize>,
}

impl Length for ChunkBytes {
    /// Only a reader of footers asks.
    fn len(&self) -> u64 {
        u64::MAX
    }
}

impl ChunkReader for ChunkBytes {
    type T = Header;

    fn get_read(&self, start: u64) -> Result<Header> {
        let input = self.input.clone();
        let page_bytes = self.page_bytes.clone();
        Ok(Header { input, start, page_bytes, stream: None })
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        let bytes =
            self.input.read(start..start.saturating_add(length as u64)).map_err(external)?;
        if bytes.len() == length {
            Ok(bytes)
        } else {
            Err(ParquetError::EOF("the file ends within a page".into()))
        }
    }
}

/// The decoder also asks for one where there is none, and then does not read it.
struct Header {
    input: Input,
    start: u64,
    page_bytes: Arc<AtomicUsize>,
    stream: Option<Box<dyn BufRead>>,
}

impl Header {
    /// The decoder reserves the size that a header claims, so that is checked first.
    fn open(&self) -> crate::Result<Box<dyn BufRead>> {
        let mut stream = self.input.stream(self.start)?;
        let size = decompressed_size(stream.fill_buf()?)
            .ok_or_else(|| Error::corrupt("a page's header is damaged"))?;
        if size > limits::BLOCK_BYTES as u64 {
            return Err(Error::limit("a page's size in bytes", limits::BLOCK_BYTES));
        }
        self.page_bytes.store(size as usize, Relaxed);
        Ok(stream)
    }
}

impl Read for Header {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        match &mut self.stream {
            Some(stream) => stream.read(buffer),
            None => self.stream.insert(self.open().map_err(std::io::Error::other)?).read(buffer),
        }
    }
}

fn decompressed_size(header: &[u8]) -> Option<u64> {
    let [NEXT_INTEGER, _, NEXT_INTEGER, size @ ..] = header else { return None };
    let last = size.iter().take(5).position(|byte| byte & 0x80 == 0)?;
    Some(size[..=last].iter().rfold(0, |high, byte| high << 7 | u64::from(byte & 0x7f)) >> 1)
}

fn external(error: Error) -> ParquetError {
    ParquetError::External(Box::new(error))
}

struct ZstdPages {
    stored: SerializedPageReader<ChunkBytes>,
    bytes: Arc<ChunkBytes>,
}

impl PageReader for ZstdPages {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        let Some(mut page) = self.stored.get_next_page()? else { return Ok(None) };
        let size = self.bytes.page_bytes.load(Relaxed);
        match &mut page {
            Page::DataPageV2 { is_compressed: false, .. } => {}
            // Its levels are never compressed.
            Page::DataPageV2 { buf, def_levels_byte_len, rep_levels_byte_len, .. } => {
                let levels = *def_levels_byte_len as usize + *rep_levels_byte_len as usize;
                *buf = decompressed(buf, levels, size)?;
            }
            Page::DataPage { buf, .. } | Page::DictionaryPage { buf, .. } => {
                *buf = decompressed(buf, 0, size)?;
            }
        }
        Ok(Some(page))
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        self.stored.peek_next_page()
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.stored.skip_next_page()
    }

    fn at_record_boundary(&mut self) -> Result<bool> {
        self.stored.at_record_boundary()
    }
}

impl Iterator for ZstdPages {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}

fn decompressed(stored: &[u8], plain_bytes: usize, size: usize) -> Result<Bytes> {
    let misfit = || external(Error::corrupt("a page has another size than its header says"));
    let (plain, frames) = stored.split_at_checked(plain_bytes).ok_or_else(misfit)?;
    let mut page = std::io::Cursor::new(Vec::with_capacity(size));
    page.get_mut().extend(plain);
    page.set_position(plain_bytes as u64);
    if size > plain_bytes {
        ZSTD.with_borrow_mut(|zstd| zstd.decompress_to_buffer(frames, &mut page))?;
    }
    Some(page.into_inner()).filter(|it| it.len() == size).map(Bytes::from).ok_or_else(misfit)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_past_the_limit_is_refused_by_its_header() {
        let is_read = |size: &[u8]| {
            let input = Input::Whole([&[0x15, 0, 0x15], size].concat().into());
            ChunkBytes { input, page_bytes: Arc::default() }
                .get_read(0)
                .is_ok_and(|it| it.open().is_ok())
        };
        assert!(is_read(&[0x80, 0x80, 0x80, 0x80, 0x04]));
        assert!(!is_read(&[0x82, 0x80, 0x80, 0x80, 0x04]));
    }
}
