//! Finds the parts of a table's metadata file, so that Python need not parse its whole history.

use std::collections::BTreeMap;

use pyo3::prelude::*;
use serde_json::value::RawValue;

/// The key and the text of each member of a JSON object, in order, unless the text is none.
#[pyfunction]
pub fn json_members(text: &str) -> Option<Vec<(String, &str)>> {
    let members: BTreeMap<String, &RawValue> = serde_json::from_str(text).ok()?;
    let mut members: Vec<_> = members.into_iter().map(|(key, it)| (key, it.get())).collect();
    members.sort_by_key(|(_, value)| value.as_ptr());
    Some(members)
}

/// The text of each item of a JSON array, unless the text is none.
#[pyfunction]
pub fn json_items(text: &str) -> Option<Vec<&str>> {
    let items: Vec<&RawValue> = serde_json::from_str(text).ok()?;
    Some(items.into_iter().map(RawValue::get).collect())
}
