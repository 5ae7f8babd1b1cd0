//! How much memory some rows of Arrow arrays take.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::{Array, OffsetSizeTrait, RecordBatch};
use arrow_schema::DataType;

/// A chunk has at most so many rows and, unless one row is larger, so many bytes.
pub const CHUNK_ROWS: usize = 1 << 16;
const CHUNK_BYTES: usize = 16 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    /// Dictionaries and views only point to their values.
    AsGiven,
    Expanded,
}

pub fn bytes_of(batch: &RecordBatch, form: Form) -> usize {
    bytes_of_rows(batch, 0..batch.num_rows(), form)
}

pub fn bytes_of_rows(batch: &RecordBatch, rows: Range<usize>, form: Form) -> usize {
    batch.columns().iter().map(|it| bytes_in(it, rows.clone(), form)).sum()
}

/// Slices of the batch, none of them empty, each with its expanded size.
pub fn chunks_of(batch: &RecordBatch) -> impl Iterator<Item = (RecordBatch, usize)> {
    let mut start = 0;
    std::iter::from_fn(move || {
        let most = CHUNK_ROWS.min(batch.num_rows() - start);
        let (rows, bytes) = (most > 0).then(|| fitting(batch, start..start + most, CHUNK_BYTES))?;
        start += rows;
        Some((batch.slice(start - rows, rows), bytes))
    })
}

/// How many of these rows, from the first on, fit the room, and their size. One always does.
pub fn fitting(batch: &RecordBatch, rows: Range<usize>, room: usize) -> (usize, usize) {
    let size = |count: usize| bytes_of_rows(batch, rows.start..rows.start + count, Form::Expanded);
    let all = size(rows.len());
    if all <= room {
        return (rows.len(), all);
    }
    // Doubling first keeps the work in proportion to the answer.
    let (mut fits, mut too_many) = (1, 2);
    while too_many < rows.len() && size(too_many) <= room {
        fits = too_many;
        too_many *= 2;
    }
    too_many = too_many.min(rows.len());
    while fits + 1 < too_many {
        let middle = fits.midpoint(too_many);
        if size(middle) <= room { fits = middle } else { too_many = middle }
    }
    (fits, size(fits))
}

pub fn bytes_in(array: &dyn Array, rows: Range<usize>, form: Form) -> usize {
    fn between<O: OffsetSizeTrait>(
        offsets: &[O],
        rows: Range<usize>,
        items: impl Fn(Range<usize>) -> usize,
    ) -> usize {
        rows.len() * size_of::<O>()
            + items(offsets[rows.start].as_usize()..offsets[rows.end].as_usize())
    }
    let count = rows.len();
    let bytes = |it: Range<usize>| it.len();
    let viewed = |views: &[u128]| match form {
        Form::AsGiven => size_of_val(views),
        Form::Expanded => views.iter().map(|it| size_of::<i64>() + *it as u32 as usize).sum(),
    };
    match array.data_type() {
        DataType::Utf8 => between(array.as_string::<i32>().offsets(), rows, bytes),
        DataType::LargeUtf8 => between(array.as_string::<i64>().offsets(), rows, bytes),
        DataType::Binary => between(array.as_binary::<i32>().offsets(), rows, bytes),
        DataType::LargeBinary => between(array.as_binary::<i64>().offsets(), rows, bytes),
        DataType::Utf8View => viewed(&array.as_string_view().views()[rows]),
        DataType::BinaryView => viewed(&array.as_binary_view().views()[rows]),
        DataType::FixedSizeBinary(size) => count * *size as usize,
        DataType::List(_) => {
            let list = array.as_list::<i32>();
            between(list.offsets(), rows, |items| bytes_in(list.values(), items, form))
        }
        DataType::LargeList(_) => {
            let list = array.as_list::<i64>();
            between(list.offsets(), rows, |items| bytes_in(list.values(), items, form))
        }
        DataType::FixedSizeList(_, size) => {
            let items = rows.start * *size as usize..rows.end * *size as usize;
            bytes_in(array.as_fixed_size_list().values(), items, form)
        }
        DataType::Map(..) => between(array.as_map().offsets(), rows, |items| {
            bytes_in(array.as_map().entries(), items, form)
        }),
        DataType::Struct(_) => {
            array.as_struct().columns().iter().map(|it| bytes_in(it, rows.clone(), form)).sum()
        }
        DataType::Dictionary(..)
            if form == Form::Expanded && !array.as_any_dictionary().values().is_empty() =>
        {
            let slice = array.slice(rows.start, count);
            let dictionary = slice.as_any_dictionary();
            dictionary
                .normalized_keys()
                .into_iter()
                .map(|key| bytes_in(dictionary.values(), key..key + 1, form))
                .sum()
        }
        other => count * other.primitive_width().unwrap_or(1),
    }
}
