//! The bytes of a Parquet file: all in memory, on the local disk, or some ranges from a store.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Cursor, Seek, SeekFrom};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;

use crate::Result;
use crate::io::{FileRef, Source, Sources, Store};

/// One request fetches ranges that are at most this far apart, up to this much in all.
const GAP_BYTES: u64 = 512 << 10;
const REQUEST_BYTES: u64 = 8 << 20;

/// Enough for nearly every page's header.
const HEADER_BYTES: usize = 1 << 10;

#[derive(Clone)]
pub enum Input {
    Whole(Bytes),
    /// Read page by page, so that memory does not follow a row group's size.
    Local(PathBuf),
    Ranges(Arc<Download>),
}

/// Ranges of a remote file, which the calling thread fetches before any other reads them.
pub struct Download {
    requests: Vec<FileRef>,
    parts: OnceLock<Vec<(u64, Bytes)>>,
}

impl Download {
    pub fn new(location: &str, mut ranges: Vec<Range<u64>>) -> Self {
        ranges.sort_by_key(|it| it.start);
        let mut merged: Vec<Range<u64>> = Vec::new();
        for range in ranges {
            let joins = |last: &&mut Range<u64>| {
                let is_near = range.start.saturating_sub(last.end) <= GAP_BYTES;
                range.start < last.end || is_near && range.end - last.start <= REQUEST_BYTES
            };
            match merged.last_mut().filter(joins) {
                Some(last) => last.end = last.end.max(range.end),
                None => merged.push(range),
            }
        }
        let request = |range| FileRef { range: Some(range), ..FileRef::at(location) };
        Self { requests: merged.into_iter().map(request).collect(), parts: OnceLock::new() }
    }

    fn from(&self, start: u64) -> Option<Bytes> {
        let (first, bytes) = self.parts.get()?.iter().rfind(|(first, _)| *first <= start)?;
        tail(bytes, start - first)
    }

    pub fn has_arrived(&self) -> bool {
        self.parts.get().is_some()
    }
}

/// Downloads in their order. The store fetches later ones while the earlier are decoded.
pub struct Downloads {
    waiting: VecDeque<Arc<Download>>,
    sources: Sources,
}

impl Downloads {
    pub fn start(store: &dyn Store, downloads: Vec<Arc<Download>>) -> Result<Self> {
        let sources = store.fetch(&Vec::from_iter(downloads.iter().flat_map(|it| &it.requests)))?;
        Ok(Self { waiting: downloads.into(), sources })
    }

    /// Waits for the next one.
    pub fn receive(&mut self) -> Result<()> {
        let Some(download) = self.waiting.pop_front() else { return Ok(()) };
        let parts = download.requests.iter().zip(&mut self.sources).map(|(file, source)| {
            Ok((file.range.as_ref().map_or(0, |it| it.start), source?.load(file)?))
        });
        let parts = parts.collect::<Result<_>>()?;
        download.parts.get_or_init(|| parts);
        Ok(())
    }
}

fn tail(bytes: &Bytes, start: u64) -> Option<Bytes> {
    (start <= bytes.len() as u64).then(|| bytes.slice(start as usize..))
}

impl Input {
    /// It comes short where the file ends.
    pub fn read(&self, range: Range<u64>) -> Result<Bytes> {
        let rest = match self {
            Self::Whole(bytes) => tail(bytes, range.start),
            Self::Ranges(download) => download.from(range.start),
            Self::Local(path) => {
                let file = FileRef { range: Some(range), ..FileRef::default() };
                return Source::Local(path.clone()).load(&file);
            }
        };
        let mut rest = rest.unwrap_or_default();
        rest.truncate((range.end - range.start) as usize);
        Ok(rest)
    }

    pub fn stream(&self, start: u64) -> Result<Box<dyn BufRead>> {
        let Self::Local(path) = self else {
            return Ok(Box::new(Cursor::new(self.read(start..u64::MAX)?)));
        };
        let mut file = std::fs::File::open(path)?;
        file.seek(SeekFrom::Start(start))?;
        Ok(Box::new(BufReader::with_capacity(HEADER_BYTES, file)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn near_ranges_share_a_request() {
        let ranges = vec![9 << 20..10 << 20, 100..200, 4..50, 20..30, 10 << 20..40 << 20];
        let requests = Download::new("file", ranges).requests;
        let ranges: Vec<_> = requests.into_iter().flat_map(|it| it.range).collect();
        assert_eq!(ranges, [4..200, 9 << 20..10 << 20, 10 << 20..40 << 20]);
    }
}
