//! Maps from field ids to values, in which a file may have a key twice.

use super::column::{Column, Values, mismatch};
use crate::Result;

/// Leaves each key of the last row once, with its last value, as Java's and Python's maps do.
#[inline(never)]
pub fn drop_repeated_keys(map: &mut Column) -> Result<()> {
    let row = map.count() - 1;
    let (keys, _, range) = map.pairs(row).ok_or_else(mismatch)?;
    if keys[range.clone()].is_sorted_by(|key, next| key < next) {
        return Ok(());
    }
    let mut kept: Vec<_> = range.clone().rev().collect();
    kept.sort_by_key(|at| keys[*at]);
    kept.dedup_by_key(|at| keys[*at]);
    if kept.len() == range.len() {
        return Ok(());
    }
    kept.sort_unstable();
    let Values::List(offsets, pairs) = &mut map.values else { return Err(mismatch()) };
    let Values::Struct(pairs) = &mut pairs.values else { return Err(mismatch()) };
    let distinct = pairs.select(&kept)?;
    pairs.truncate(range.start);
    pairs.extend_from(&distinct, 0..distinct.count)?;
    offsets.0[row + 1] = pairs.count as i32;
    Ok(())
}
