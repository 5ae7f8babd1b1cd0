//! Takes the pages of column chunks as they are encoded.
//!
//! For zstd it also compresses them, with one context for each thread, for the reason that
//! `data/pages.rs` gives. The `parquet` crate then takes them for uncompressed ones.

use std::cell::RefCell;
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use parquet::basic::{Compression, ZstdLevel};
use parquet::column::page_store::{PageKey, PageStore, PageStoreArgs, PageStoreFactory};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::{ParquetError, Result};
use zstd::bulk::Compressor;

use crate::avro::writer::put_long;
use crate::data::pages::NEXT_INTEGER;

/// The page's type, as its header stores it.
const DICTIONARY_PAGE: u8 = 4;

thread_local! {
    static ZSTD: RefCell<Compressor<'static>> = RefCell::default();
}

/// The pages of one chunk, each with its header.
#[derive(Debug, Default)]
struct Pages {
    dictionary: Vec<u8>,
    data: Vec<u8>,
    data_sizes: Vec<usize>,
    /// By how much the headers have become shorter.
    saved: i64,
}

/// For the writers of one top-level column.
#[derive(Clone, Debug)]
pub struct Collector {
    zstd_level: Option<i32>,
    leaves: Arc<[Mutex<Pages>]>,
}

impl Collector {
    pub fn new(leaves: usize, zstd_level: Option<i32>) -> Self {
        Self { zstd_level, leaves: (0..leaves).map(|_| Mutex::default()).collect() }
    }

    /// A closed chunk's bytes. Its metadata is corrected to tell of those.
    pub fn take(&self, leaf: usize, close: &mut ColumnCloseResult) -> Result<Bytes> {
        let pages =
            std::mem::take(&mut *self.leaves[leaf].lock().unwrap_or_else(PoisonError::into_inner));
        let Pages { dictionary: mut bytes, data, data_sizes, saved } = pages;
        let mut offset = bytes.len() as i64;
        let mut metadata = (close.metadata.clone().into_builder())
            .set_dictionary_page_offset((offset > 0).then_some(0))
            .set_data_page_offset(offset)
            .set_total_compressed_size(offset + data.len() as i64)
            .set_total_uncompressed_size(close.metadata.uncompressed_size() - saved);
        if self.zstd_level.is_some() {
            metadata = metadata.set_compression(Compression::ZSTD(ZstdLevel::default()));
        }
        close.metadata = metadata.build()?;
        let locations = close.offset_index.iter_mut().flat_map(|it| &mut it.page_locations);
        for (location, size) in locations.zip(data_sizes) {
            location.offset = offset;
            location.compressed_page_size = size as i32;
            offset += size as i64;
        }
        if bytes.is_empty() {
            return Ok(data.into());
        }
        bytes.extend(data);
        Ok(bytes.into())
    }
}

impl PageStoreFactory for Collector {
    fn create(&self, args: &PageStoreArgs<'_>) -> Result<Box<dyn PageStore>> {
        Ok(Box::new(LeafStore { collector: self.clone(), leaf: args.column_index(), header: None }))
    }
}

struct LeafStore {
    collector: Collector,
    leaf: usize,
    /// It comes before its page.
    header: Option<Bytes>,
}

impl PageStore for LeafStore {
    fn put(&mut self, bytes: Bytes) -> Result<PageKey> {
        let Some(header) = self.header.take() else {
            self.header = Some(bytes);
            return Ok(PageKey::new(0));
        };
        let mut pages =
            self.collector.leaves[self.leaf].lock().unwrap_or_else(PoisonError::into_inner);
        let Pages { dictionary, data, data_sizes, saved } = &mut *pages;
        let is_dictionary = header.starts_with(&[NEXT_INTEGER, DICTIONARY_PAGE]);
        let out = if is_dictionary { dictionary } else { data };
        let start = out.len();
        if let Some(level) = self.collector.zstd_level {
            let compressed = ZSTD.with_borrow_mut(|zstd| {
                zstd.set_compression_level(level)?;
                zstd.compress(&bytes)
            })?;
            put_header(out, &header, bytes.len(), compressed.len())?;
            *saved += header.len() as i64 - (out.len() - start) as i64;
            out.extend(compressed);
        } else {
            out.extend_from_slice(&header);
            out.extend_from_slice(&bytes);
        }
        if !is_dictionary {
            data_sizes.push(out.len() - start);
        }
        Ok(PageKey::new(0))
    }

    fn take(&mut self, _: PageKey) -> Result<Bytes> {
        Err(ParquetError::General("the pages are with their collector".into()))
    }
}

/// The header of an uncompressed page, with another compressed size.
fn put_header(out: &mut Vec<u8>, header: &[u8], size: usize, compressed_size: usize) -> Result<()> {
    let start = |compressed_size: usize| {
        let mut start = header[..2].to_vec();
        for size in [size, compressed_size] {
            start.push(NEXT_INTEGER);
            put_long(&mut start, size as i64);
        }
        start
    };
    let rest = header.strip_prefix(&start(size)[..]);
    let rest =
        rest.ok_or_else(|| ParquetError::General("a page's header has another form".into()))?;
    out.extend(start(compressed_size));
    out.extend(rest);
    Ok(())
}
