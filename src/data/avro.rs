//! Avro data and delete files, decoded by `arrow-avro`. Their ids are in their own schema.

use arrow_array::RecordBatch;
use arrow_avro::reader::ReaderBuilder;
use foldhash::HashMap;
use serde_json::Value;

use super::layout::Stored;
use crate::{Error, Result};

pub fn decode(bytes: &[u8]) -> Result<(Stored, Vec<RecordBatch>)> {
    let reader = ReaderBuilder::new().with_batch_size(8192).build(bytes).map_err(Error::corrupt)?;
    let schema = reader.avro_header().get("avro.schema").unwrap_or_default();
    let schema = serde_json::from_slice(schema).map_err(Error::corrupt)?;
    let mut stored = Stored::root(reader.schema().fields());
    take_ids(&mut stored, &schema, &mut HashMap::default());
    Ok((stored, reader.collect::<Result<_, _>>().map_err(Error::corrupt)?))
}

/// Elements, keys and values are found by their places, and need none. `records` are those that
/// were defined so far, by the last part of their names.
fn take_ids<'a>(stored: &mut Stored, schema: &'a Value, records: &mut HashMap<&'a str, &'a Value>) {
    if let Some(union) = schema.as_array() {
        return union.iter().for_each(|branch| take_ids(stored, branch, records));
    }
    let short_name = |it: &'a Value| it.as_str()?.rsplit('.').next();
    let schema = short_name(schema).and_then(|it| records.get(it).copied()).unwrap_or(schema);
    if let Some(fields) = schema["fields"].as_array() {
        records.extend(short_name(&schema["name"]).map(|name| (name, schema)));
        for (child, field) in stored.children.iter_mut().zip(fields) {
            child.id = field["field-id"].as_i64().and_then(|id| id.try_into().ok());
            take_ids(child, &field["type"], records);
        }
    }
    let inner = schema.get("items").or(schema.get("values"));
    if let Some((child, inner)) = stored.children.last_mut().zip(inner) {
        take_ids(child, inner, records);
    }
}
