//! The Avro schema of a file to write, with the record names that Spark and BigQuery look for.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::format::{Format, decimal_size};
use crate::spec::fields::{Field, FileKind, Shape, Stored, entry, summary};
use crate::spec::partition::PartitionField;
use crate::spec::types::Primitive;
use crate::{Error, Result};

impl Format {
    pub fn avro_schema(&self) -> Result<String> {
        match self.version {
            1..=3 => Ok(schema_of(self).to_string()),
            other => Err(Error::invalid(format_args!("format version {other} cannot be written"))),
        }
    }
}

fn schema_of(format: &Format) -> Value {
    let mut builder = Builder { format, defined: HashSet::new() };
    match format.kind {
        FileKind::List => record("manifest_file", builder.fields(format.kind.fields())),
        FileKind::Manifest => {
            let (own, nested) = entry::FIELDS.split_at(entry::DATA_FILE_START);
            let mut fields = builder.fields(own);
            let data_file = record(&format!("r{}", entry::DATA_FILE_ID), builder.fields(nested));
            fields.push(required(entry::DATA_FILE, entry::DATA_FILE_ID, data_file));
            record("manifest_entry", fields)
        }
    }
}

/// Java leaves letters beyond ASCII, although Avro forbids them.
fn avro_name(name: &str) -> String {
    sanitised(name, |it| it.is_ascii_alphanumeric())
}

/// Java's sanitised name, which goes by UTF-16 units.
pub fn sanitised(name: &str, is_kept: fn(char) -> bool) -> String {
    let escape = |unit: u16| match char::from_u32(unit.into()) {
        Some(character) if is_kept(character) || character == '_' => character.to_string(),
        _ => format!("_x{unit:X}"),
    };
    let prefix = if name.starts_with(|it: char| it.is_ascii_digit()) { "_" } else { "" };
    std::iter::once(prefix.to_owned()).chain(name.encode_utf16().map(escape)).collect()
}

fn record(name: &str, fields: Vec<Value>) -> Value {
    json!({"type": "record", "name": name, "fields": fields})
}

fn required(name: &str, id: i32, kind: Value) -> Value {
    json!({"name": name, "type": kind, "field-id": id})
}

fn optional(name: &str, id: i32, kind: Value) -> Value {
    let kind = if kind == "null" { kind } else { json!(["null", kind]) };
    json!({"name": name, "type": kind, "default": null, "field-id": id})
}

struct Builder<'a> {
    format: &'a Format,
    /// The named types so far. Avro forbids defining one again.
    defined: HashSet<String>,
}

impl Builder<'_> {
    fn fields(&mut self, table: &[Field]) -> Vec<Value> {
        let mut fields = Vec::new();
        for field in table {
            match self.format.stored(field) {
                Stored::No => {}
                Stored::Optional => {
                    fields.push(optional(field.name(), field.id, self.shape(field)))
                }
                Stored::Required => {
                    fields.push(required(field.name(), field.id, self.shape(field)))
                }
            }
            if self.format.has_block_size_after(field) {
                fields.push(required("block_size_in_bytes", 105, json!("long")));
            }
        }
        fields
    }

    fn shape(&mut self, field: &Field) -> Value {
        let array =
            |id: i32, items: Value| json!({"type": "array", "items": items, "element-id": id});
        match field.shape {
            Shape::Scalar(kind) => self.primitive(kind),
            Shape::Code(_) => json!("int"),
            Shape::Format => json!("string"),
            Shape::List { element_id, element } => array(element_id, self.primitive(element)),
            Shape::Map { key_id, value_id, value } => {
                let pair = vec![
                    required("key", key_id, json!("int")),
                    required("value", value_id, self.primitive(value)),
                ];
                json!({"type": "array", "logicalType": "map", "items": record(&format!("k{key_id}_v{value_id}"), pair)})
            }
            Shape::Partition => {
                let mut names = HashSet::new();
                let fields =
                    self.format.partition.iter().map(|it| self.partition_field(it, &mut names));
                record(&format!("r{}", field.id), fields.collect())
            }
            Shape::Summaries { element_id } => {
                array(element_id, record(&format!("r{element_id}"), self.fields(summary::FIELDS)))
            }
        }
    }

    fn partition_field(&mut self, column: &PartitionField, names: &mut HashSet<String>) -> Value {
        let id = column.id.unwrap_or(0);
        let mut name = avro_name(&column.name);
        while !names.insert(name.clone()) {
            name.push('_');
        }
        let mut field = optional(&name, id, self.primitive(column.kind));
        if name != column.name {
            field["iceberg-field-name"] = json!(column.name);
        }
        field
    }

    fn primitive(&mut self, kind: Primitive) -> Value {
        let definition = match kind {
            Primitive::Unknown | Primitive::Opaque => json!("null"),
            Primitive::Binary => json!("bytes"),
            Primitive::Date => json!({"type": "int", "logicalType": "date"}),
            Primitive::Time => json!({"type": "long", "logicalType": "time-micros"}),
            Primitive::Timestamp { nanos, zoned } => {
                let logical = if nanos { "timestamp-nanos" } else { "timestamp-micros" };
                json!({"type": "long", "logicalType": logical, "adjust-to-utc": zoned})
            }
            Primitive::Uuid => {
                json!({"type": "fixed", "name": "uuid_fixed", "size": 16, "logicalType": "uuid"})
            }
            Primitive::Fixed(size) => {
                json!({"type": "fixed", "name": format!("fixed_{size}"), "size": size})
            }
            Primitive::Decimal { precision, scale } => json!({
                "type": "fixed", "name": format!("decimal_{precision}_{scale}"), "size": decimal_size(precision),
                "logicalType": "decimal", "precision": precision, "scale": scale,
            }),
            same_in_avro => json!(same_in_avro.to_string()),
        };
        match definition["name"].as_str() {
            Some(name) if !self.defined.insert(name.into()) => json!(name),
            _ => definition,
        }
    }
}
