//! The framing of an Avro file: a header, then blocks that each end in the header's marker.

use super::codec::Codec;
use super::cursor::{Cursor, truncated};
use crate::{Error, Result, limits};

pub const MAGIC: &[u8] = b"Obj\x01";
pub const SCHEMA_KEY: &str = "avro.schema";
pub const CODEC_KEY: &str = "avro.codec";

pub type Marker = [u8; 16];

pub struct Header<'a> {
    pub schema: &'a [u8],
    pub codec: Codec,
    pub marker: Marker,
    pub first_block: Position,
}

impl<'a> Header<'a> {
    pub fn parse(file: &'a [u8]) -> Result<Self> {
        let (mut schema, mut codec) = (None, None);
        let (marker, offset) = read_header(file, |key, value| {
            if key == SCHEMA_KEY.as_bytes() {
                schema = Some(value);
            } else if key == CODEC_KEY.as_bytes() {
                codec = Some(value);
            }
        })?;
        Ok(Self {
            schema: schema.ok_or_else(|| Error::corrupt("the header has no avro.schema"))?,
            codec: codec.map_or(Ok(Codec::Null), Codec::named)?,
            marker,
            first_block: Position { number: 0, offset },
        })
    }
}

/// Calls `each` with every key and value, and returns the marker and the header's size.
pub fn read_header<'a>(
    file: &'a [u8],
    mut each: impl FnMut(&'a [u8], &'a [u8]),
) -> Result<(Marker, usize)> {
    let mut cursor = Cursor::new(file.strip_prefix(MAGIC).ok_or_else(|| match file {
        [] => Error::corrupt("it is empty, not an Avro file"),
        _ if MAGIC.starts_with(file) => truncated(),
        _ => Error::corrupt("it is not an Avro file"),
    })?);
    let offset = |cursor: &Cursor| file.len() - cursor.rest().len();
    let mut pair = |cursor: &mut Cursor<'a>| {
        each(cursor.bytes()?, cursor.bytes()?);
        if offset(cursor) <= limits::HEADER_BYTES {
            Ok(())
        } else {
            Err(Error::limit("the header's size in bytes", limits::HEADER_BYTES))
        }
    };
    let pairs = cursor.runs(|cursor, count| (0..count).try_for_each(|_| pair(cursor)));
    let marker = pairs.and_then(|()| cursor.array()).map_err(|error| error.at(offset(&cursor)))?;
    Ok((marker, offset(&cursor)))
}

/// Where a block begins.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Position {
    pub number: usize,
    pub offset: usize,
}

pub struct Block<'a> {
    pub records: usize,
    /// As stored, so compressed.
    pub data: &'a [u8],
    pub next: Position,
}

impl Position {
    pub fn block<'a>(self, file: &'a [u8], marker: &Marker) -> Result<Block<'a>> {
        let mut cursor = Cursor::new(&file[self.offset..]);
        let mut read = || {
            let records = cursor.size()?;
            let data = cursor.bytes()?;
            if cursor.array()? != *marker {
                return Err(Error::corrupt("the block's sync marker is wrong"));
            }
            let offset = file.len() - cursor.rest().len();
            Ok(Block { records, data, next: Self { number: self.number + 1, offset } })
        };
        read().map_err(|error| self.locate(error))
    }

    pub fn locate(self, error: Error) -> Error {
        error.in_block(self.number, self.offset)
    }
}
