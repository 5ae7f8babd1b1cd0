//! The positions of a data file's deleted rows, from deletion vectors or position-delete files.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, ArrayRef};
use foldhash::HashMap;
use roaring::RoaringTreemap;

use crate::data::values::Cells;
use crate::io::{FileRef, Store};
use crate::spec::datum::Datum;
use crate::{Error, Result, limits};

const MAGIC: [u8; 4] = [0xd1, 0xd3, 0x39, 0x64];

/// One request fetches vectors that are at most this far apart, up to this much in all.
const GAP_BYTES: i64 = 512 << 10;
const GROUP_BYTES: i64 = 16 << 20;

/// A deletion vector, as its manifest entry tells of it.
pub struct VectorRef {
    pub location: String,
    pub offset: i64,
    pub size: i64,
    pub cardinality: i64,
}

impl VectorRef {
    fn range(&self) -> Result<Range<u64>> {
        match self.offset.checked_add(self.size) {
            Some(_) if self.size > limits::BLOCK_BYTES as i64 => {
                Err(Error::limit("a deletion vector's size in bytes", limits::BLOCK_BYTES))
            }
            Some(end) if self.offset >= 0 && self.size >= 0 => Ok(self.offset as u64..end as u64),
            _ => Err(damaged("its offset or size is not valid")),
        }
    }
}

/// The vectors' numbers, in groups that are best fetched together.
pub fn near_groups(vectors: &[VectorRef]) -> Vec<Vec<usize>> {
    let mut order: Vec<_> = (0..vectors.len()).collect();
    order.sort_by_key(|at| (&vectors[*at].location, vectors[*at].offset));
    let mut groups: Vec<Vec<usize>> = Vec::new();
    for at in order {
        let next = &vectors[at];
        let joins = |group: &&mut Vec<usize>| {
            let first = &vectors[group[0]];
            let last = &vectors[group[group.len() - 1]];
            first.location == next.location
                && next.offset.saturating_sub(last.offset.saturating_add(last.size)) <= GAP_BYTES
                && next.offset.saturating_sub(first.offset) <= GROUP_BYTES
        };
        match groups.last_mut().filter(joins) {
            Some(group) => group.push(at),
            None => groups.push(vec![at]),
        }
    }
    groups
}

/// Reads each of the [`near_groups`] with one request, and gives their vectors in that order.
pub fn read_vectors(
    store: &dyn Store,
    vectors: &[VectorRef],
    groups: &[Vec<usize>],
) -> Result<Vec<RoaringTreemap>> {
    let ranges = vectors.iter().map(|it| it.range().map_err(|error| error.in_file(&it.location)));
    let ranges = ranges.collect::<Result<Vec<_>>>()?;
    let request = |group: &Vec<usize>| {
        let end = group.iter().map(|at| ranges[*at].end).fold(0, u64::max);
        let range = Some(ranges[group[0]].start..end);
        FileRef { range, ..FileRef::at(&vectors[group[0]].location) }
    };
    let requests = Vec::from_iter(groups.iter().map(request));
    let mut read = Vec::new();
    let sources = store.fetch(&Vec::from_iter(&requests))?;
    for ((group, file), source) in groups.iter().zip(&requests).zip(sources) {
        let bytes = source?.load(file).map_err(|error| error.in_file(&file.location))?;
        for (vector, range) in group.iter().map(|at| (&vectors[*at], &ranges[*at])) {
            let start = (range.start - ranges[group[0]].start) as usize;
            let blob = bytes.get(start..start + vector.size as usize);
            let decoded = decode_listed(blob, vector.cardinality);
            read.push(decoded.map_err(|it| it.at(range.start as usize).in_file(&file.location))?);
        }
    }
    Ok(read)
}

fn decode_listed(blob: Option<&[u8]>, cardinality: i64) -> Result<RoaringTreemap> {
    let vector = decode_vector(blob.ok_or_else(|| damaged("the file ends within it"))?)?;
    if vector.len() as i64 == cardinality {
        Ok(vector)
    } else {
        Err(damaged("its cardinality is not the manifest's record count"))
    }
}

/// A big-endian length, the magic, a 64-bit roaring bitmap, and the CRC-32 of those two.
pub fn decode_vector(blob: &[u8]) -> Result<RoaringTreemap> {
    let parts = blob
        .split_first_chunk()
        .and_then(|(length, rest)| Some((length, rest.split_last_chunk()?)));
    let (length, (body, checksum)) = parts.ok_or_else(|| damaged("it is too short"))?;
    if u32::from_be_bytes(*length) as usize != body.len() {
        return Err(damaged("its length is not the manifest's"));
    }
    let mut bitmap = body.strip_prefix(&MAGIC).ok_or_else(|| damaged("its magic is wrong"))?;
    if libdeflater::crc32(body) != u32::from_be_bytes(*checksum) {
        return Err(damaged("its checksum is wrong"));
    }
    RoaringTreemap::deserialize_from(&mut bitmap).map_err(damaged)
}

pub fn encode_vector(vector: &RoaringTreemap, out: &mut Vec<u8>) -> Result<()> {
    let with_runs = vector.bitmaps().map(|(high, bitmap)| {
        let mut bitmap = bitmap.clone();
        bitmap.optimize();
        (high, bitmap)
    });
    let mut body = MAGIC.to_vec();
    RoaringTreemap::from_bitmaps(with_runs).serialize_into(&mut body)?;
    out.extend((body.len() as u32).to_be_bytes());
    out.extend(&body);
    out.extend(libdeflater::crc32(&body).to_be_bytes());
    Ok(())
}

fn damaged(reason: impl std::fmt::Display) -> Error {
    Error::corrupt(format_args!("the deletion vector is damaged: {reason}"))
}

/// Groups rows of a position-delete file, which has paths and positions.
pub fn group_positions(
    columns: &[ArrayRef],
    by_path: &mut HashMap<String, RoaringTreemap>,
) -> Result<()> {
    let misfit = || Error::corrupt("a position delete lacks its path or its position");
    let [paths, positions] = columns else { return Err(misfit()) };
    let positions = positions.as_primitive_opt::<Int64Type>().filter(|it| it.null_count() == 0);
    let positions = positions.ok_or_else(misfit)?.values();
    let paths = Cells::of(paths.clone());
    let path_at = paths.getter()?;
    let mut start = 0;
    while start < positions.len() {
        let path @ Some(Datum::Bytes(name)) = path_at(start) else { return Err(misfit()) };
        let count = (start..positions.len()).take_while(|row| path_at(*row) == path).count();
        let run = positions[start..start + count].iter().filter_map(|it| u64::try_from(*it).ok());
        by_path.entry(String::from_utf8_lossy(name).into()).or_default().extend(run);
        start += count;
    }
    Ok(())
}

/// A bitmap in Arrow's layout, with a bit set for each row of the range that none of them deletes.
pub fn live_rows<'a>(
    deleted: impl Iterator<Item = &'a RoaringTreemap>,
    rows: Range<u64>,
) -> Vec<u8> {
    let mut bits = vec![0xff; (rows.end - rows.start).div_ceil(8) as usize];
    for (high, bitmap) in deleted.flat_map(RoaringTreemap::bitmaps) {
        let base = u64::from(high) << 32;
        let (Ok(first), Some(end)) =
            (u32::try_from(rows.start.saturating_sub(base)), rows.end.checked_sub(base))
        else {
            continue;
        };
        for low in bitmap.range(first..).map(u64::from).take_while(|low| *low < end) {
            let row = (base + low - rows.start) as usize;
            bits[row / 8] &= !(1 << (row % 8));
        }
    }
    bits
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn live_rows_across_the_32_bit_boundary() {
        let start = (1 << 32) - 3;
        let deleted = RoaringTreemap::from_iter([0, start - 1, start + 1, start + 4, start + 8]);
        assert_eq!(live_rows([&deleted].into_iter(), start..start + 8), [0b1110_1101]);
    }

    #[test]
    fn far_vectors_and_other_files_are_fetched_apart() {
        let at = |location: &str, offset| VectorRef {
            location: location.into(),
            offset,
            size: 40,
            cardinality: 1,
        };
        let vectors = [at("a", 44), at("b", 4), at("a", 4), at("a", 9 << 20)];
        assert_eq!(near_groups(&vectors), [vec![2, 0], vec![3], vec![1]]);
    }
}
