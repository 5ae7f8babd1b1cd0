//! Where bytes come from.

use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::PathBuf;

use bytes::Bytes;

use crate::Result;

/// A file, or a part of one, as metadata refers to it.
#[derive(Clone, Debug, Default)]
pub struct FileRef {
    pub location: String,
    /// A hint, since writers get it wrong.
    pub length: Option<u64>,
    /// If set, only these bytes are wanted.
    pub range: Option<Range<u64>>,
    pub key_metadata: Option<Vec<u8>>,
}

impl FileRef {
    pub fn at(location: impl Into<String>) -> Self {
        Self { location: location.into(), ..Self::default() }
    }
}

#[derive(Clone)]
pub enum Source {
    Bytes(Bytes),
    /// Read by the thread that decodes it.
    Local(PathBuf),
}

impl Source {
    /// The file's wanted bytes. A range that the file ends in comes short.
    pub fn load(&self, file: &FileRef) -> Result<Bytes> {
        match (self, &file.range) {
            (Self::Bytes(bytes), _) => Ok(bytes.clone()),
            (Self::Local(path), None) => Ok(std::fs::read(path)?.into()),
            (Self::Local(path), Some(range)) => {
                let mut opened = std::fs::File::open(path)?;
                let end = range.end.min(opened.metadata()?.len());
                let mut bytes = Vec::with_capacity(end.saturating_sub(range.start) as usize);
                opened.seek(SeekFrom::Start(range.start))?;
                opened.take(range.end - range.start).read_to_end(&mut bytes)?;
                Ok(bytes.into())
            }
        }
    }
}

pub type Sources = Box<dyn Iterator<Item = Result<Source>> + Send>;

pub trait Store: Send + Sync {
    /// One source for each file, in order.
    fn fetch(&self, files: &[&FileRef]) -> Result<Sources>;
}

/// The absolute path in a location, if every stock `FileIO` takes it literally.
pub fn local_path(location: &str) -> Option<&str> {
    let path = ["file://", "file:", ""].into_iter().find_map(|it| location.strip_prefix(it))?;
    let is_special = |byte: u8| byte < b' ' || matches!(byte, b'?' | b'#' | b';' | b':');
    let is_literal = !path.bytes().fold(false, |found, byte| found | is_special(byte));
    (is_literal && path.starts_with('/') && !path.starts_with("//")).then_some(path)
}
