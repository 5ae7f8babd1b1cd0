//! Seeded comparisons with two independent readers: `apache-avro` and the `iceberg` crate.
#![allow(clippy::unwrap_used, clippy::panic)]

use std::collections::BTreeMap;
use std::sync::Arc;

use apache_avro::types::Value as Avro;
use fastrand::Rng;
use floeberg::avro::codec::Codec;
use floeberg::avro::writer::ContainerWriter;
use floeberg::columns::batch::Batch;
use floeberg::columns::column::{Column, Values};
use floeberg::io::Source;
use floeberg::read::request::{Projection, Request, Statuses};
use floeberg::read::waves::{Job, Reader};
use floeberg::spec::datum::Datum;
use floeberg::spec::fields::ManifestContent;
use floeberg::spec::fields::{FieldSet, FileKind, Shape, entry, manifest_file};
use floeberg::spec::partition::PartitionField;
use floeberg::spec::types::Primitive;
use floeberg::write::format::Format;
use iceberg::spec::{FormatVersion, Literal, Manifest, ManifestList, PrimitiveLiteral};
use serde_json::{Value as Json, json};

const CODECS: [Codec; 5] =
    [Codec::Null, Codec::Deflate, Codec::Snappy, Codec::Zstandard, Codec::Bzip2];

/// A value in a form that all three readers can be brought to. Nulls are left out of records.
#[derive(Clone, Debug, PartialEq)]
enum Plain {
    Null,
    Number(i128),
    Float(u64),
    Bytes(Vec<u8>),
    List(Vec<Plain>),
    Record(BTreeMap<String, Plain>),
}

fn record<'a>(fields: impl IntoIterator<Item = (&'a str, Plain)>) -> Plain {
    let present = fields.into_iter().filter(|(_, value)| *value != Plain::Null);
    Plain::Record(present.map(|(name, value)| (name.into(), value)).collect())
}

fn pair(key: Plain, value: Plain) -> Plain {
    record([("key", key), ("value", value)])
}

fn read(bytes: &[u8], request: Request) -> Vec<Batch> {
    let source = Source::Bytes(bytes.to_vec().into());
    Reader::of(Job {
        cache_slot: None,
        file: floeberg::io::FileRef::default(),
        source,
        inheritance: None,
        request: Arc::new(request),
    })
    .read_all(&mut Default::default(), 0)
    .unwrap()
}

fn read_entries(bytes: &[u8]) -> Vec<Batch> {
    read(bytes, Request::entries(Projection::entries(FieldSet::ALL, None), Statuses::All))
}

fn from_column(column: &Column, row: usize) -> Plain {
    match (column.datum(row), &column.values) {
        (Some(Datum::Boolean(value)), _) => Plain::Number(value.into()),
        (Some(Datum::Long(value)), _) => Plain::Number(value.into()),
        (Some(Datum::Decimal(value)), _) => Plain::Number(value),
        (Some(Datum::Double(value)), _) => Plain::Float(value.to_bits()),
        (Some(Datum::Bytes(bytes)), _) => Plain::Bytes(bytes.into()),
        (None, Values::Struct(rows)) => {
            pair(from_column(&rows[0], row), from_column(&rows[1], row))
        }
        (None, _) => column.items(row).map_or(Plain::Null, |(items, range)| {
            Plain::List(range.map(|at| from_column(items, at)).collect())
        }),
    }
}

fn from_floeberg(bytes: &[u8]) -> Vec<Plain> {
    let entry = |batch: &Batch, row| {
        record(entry::FIELDS.iter().zip(&batch.rows.columns).map(|(field, column)| {
            let partition = batch.file.partition.iter().zip(column.fields());
            let value = match field.shape {
                Shape::Partition => {
                    record(partition.map(|(it, values)| (&*it.name, from_column(values, row))))
                }
                _ => from_column(column, row),
            };
            (field.name(), value)
        }))
    };
    read_entries(bytes)
        .iter()
        .flat_map(|batch| (0..batch.rows.count).map(move |row| entry(batch, row)))
        .collect()
}

fn from_avro(value: Avro) -> Plain {
    match value {
        Avro::Null => Plain::Null,
        Avro::Boolean(value) => Plain::Number(value.into()),
        Avro::Int(value) | Avro::Date(value) => Plain::Number(value.into()),
        Avro::Long(it)
        | Avro::TimeMicros(it)
        | Avro::TimestampMicros(it)
        | Avro::TimestampNanos(it) => Plain::Number(it.into()),
        Avro::Float(value) => Plain::Float(f64::from(value).to_bits()),
        Avro::Double(value) => Plain::Float(value.to_bits()),
        Avro::Decimal(value) => {
            let bytes = Vec::<u8>::try_from(value).unwrap();
            Plain::Number(
                bytes[1..]
                    .iter()
                    .fold((bytes[0] as i8).into(), |sum, byte| sum << 8 | i128::from(*byte)),
            )
        }
        Avro::String(text) => Plain::Bytes(text.into()),
        Avro::Bytes(bytes) | Avro::Fixed(_, bytes) => Plain::Bytes(bytes),
        Avro::Uuid(id) => Plain::Bytes(id.as_bytes().into()),
        Avro::Union(_, value) => from_avro(*value),
        Avro::Array(items) => Plain::List(items.into_iter().map(from_avro).collect()),
        Avro::Record(fields) => {
            let mut known = BTreeMap::new();
            for (name, value) in fields
                .into_iter()
                .filter(|(name, _)| !name.starts_with("unknown") && name != "block_size_in_bytes")
            {
                match from_avro(value) {
                    Plain::Record(nested) if name == entry::DATA_FILE => known.extend(nested),
                    Plain::Null => {}
                    value => drop(known.insert(name, value)),
                }
            }
            if known.contains_key("status") {
                known.entry("content".into()).or_insert(Plain::Number(0));
            }
            Plain::Record(known)
        }
        other => panic!("no manifest holds {other:?}"),
    }
}

fn from_apache_avro(bytes: &[u8]) -> Vec<Plain> {
    apache_avro::Reader::new(bytes).unwrap().map(|value| from_avro(value.unwrap())).collect()
}

/// The `iceberg` crate keeps maps unordered and types its bounds, so this compares the rest, and
/// the maps by lookup.
fn assert_iceberg_agrees(bytes: &[u8]) {
    let manifest = Manifest::parse_avro(bytes).unwrap();
    let ours = from_floeberg(bytes);
    assert_eq!(manifest.entries().len(), ours.len());
    for (theirs, ours) in manifest.entries().iter().zip(ours) {
        let Plain::Record(ours) = ours else { panic!("an entry is a record") };
        let file = theirs.data_file();
        assert_eq!(ours["status"], Plain::Number(theirs.status() as i128));
        assert_eq!(
            ours.get("snapshot_id").cloned(),
            theirs.snapshot_id().map(|id| Plain::Number(id.into()))
        );
        assert_eq!(ours["file_path"], Plain::Bytes(file.file_path().into()));
        assert_eq!(ours["record_count"], Plain::Number(file.record_count().into()));
        assert_eq!(
            ours.get("key_metadata").cloned(),
            file.key_metadata().map(|it| Plain::Bytes(it.into()))
        );
        let sizes = file
            .column_sizes()
            .iter()
            .map(|(id, size)| pair(Plain::Number((*id).into()), Plain::Number((*size).into())));
        match ours.get("column_sizes") {
            Some(Plain::List(pairs)) => assert!(
                sizes.len() == pairs.len() && sizes.into_iter().all(|it| pairs.contains(&it))
            ),
            _ => assert_eq!(sizes.len(), 0),
        }
        let names = ["p0", "p1", "p2"];
        assert_eq!(
            ours["partition"],
            record(names.into_iter().zip(file.partition().iter().map(from_literal)))
        );
    }
}

fn from_literal(literal: Option<&Literal>) -> Plain {
    match literal.and_then(Literal::as_primitive_literal) {
        None => Plain::Null,
        Some(PrimitiveLiteral::Boolean(value)) => Plain::Number(value.into()),
        Some(PrimitiveLiteral::Int(value)) => Plain::Number(value.into()),
        Some(PrimitiveLiteral::Long(value)) => Plain::Number(value.into()),
        Some(PrimitiveLiteral::Int128(value)) => Plain::Number(value),
        Some(PrimitiveLiteral::UInt128(value)) => Plain::Bytes(value.to_be_bytes().into()),
        Some(PrimitiveLiteral::Float(value)) => Plain::Float(f64::from(value.0).to_bits()),
        Some(PrimitiveLiteral::Double(value)) => Plain::Float(value.0.to_bits()),
        Some(PrimitiveLiteral::String(text)) => Plain::Bytes(text.into()),
        Some(PrimitiveLiteral::Binary(bytes)) => Plain::Bytes(bytes),
        Some(other) => panic!("no partition holds {other:?}"),
    }
}

/// The header keys that the `iceberg` crate needs, for identity partitions of these types.
fn header(kinds: &[&str], version: u8) -> Vec<(String, String)> {
    let column = |(at, kind)| json!({"id": 100 + at, "name": format!("p{at}"), "required": false, "type": kind});
    let field = |at| json!({"source-id": 100 + at, "field-id": 1000 + at, "name": format!("p{at}"), "transform": "identity"});
    let columns: Vec<_> = kinds.iter().enumerate().map(column).collect();
    vec![
        ("schema".into(), json!({"type": "struct", "schema-id": 0, "fields": columns}).to_string()),
        ("partition-spec".into(), Json::from_iter((0..kinds.len()).map(field)).to_string()),
        ("format-version".into(), version.to_string()),
    ]
}

/// Generates writer schemas. With `is_wild`, in forms that the `iceberg` crate cannot read.
struct Generator {
    random: Rng,
    is_wild: bool,
    has_ids: bool,
}

impl Generator {
    fn field(&mut self, id: i32, name: &str, kind: Json, is_optional: bool) -> Json {
        let mut field: Json = json!({"name": name, "type": kind});
        if is_optional || self.is_wild && self.random.u8(..5) == 0 {
            let null_first = !self.is_wild || self.random.bool();
            field["type"] = if null_first { json!(["null", kind]) } else { json!([kind, "null"]) };
            field["may-be-null"] = json!(is_optional);
        }
        if self.has_ids {
            field["field-id"] = json!(id);
        }
        field
    }

    fn record(&mut self, name: &str, mut fields: Vec<Json>) -> Json {
        let unknown = [
            json!("double"),
            json!({"type": "map", "values": ["null", "bytes"]}),
            json!({"type": "array", "items": "float"}),
        ];
        for (id, kind) in (9000..).zip(unknown) {
            if self.random.u8(..6) == 0 {
                fields.push(self.field(id, &format!("unknown{id}"), kind, false));
            }
        }
        if self.random.bool() {
            self.random.shuffle(&mut fields);
        }
        json!({"type": "record", "name": name, "fields": fields})
    }

    fn table_field(&mut self, known: &floeberg::spec::fields::Field) -> Json {
        let avro = |kind: Primitive| {
            if kind == Primitive::Binary { json!("bytes") } else { json!(kind.to_string()) }
        };
        let kind = match known.shape {
            Shape::Scalar(kind) => avro(kind),
            Shape::Code(_) => json!("int"),
            Shape::Format => json!("string"),
            Shape::List { element, .. } => json!({"type": "array", "items": avro(element)}),
            Shape::Map { key_id, value_id, value } => {
                let pair = vec![
                    self.field(key_id, "key", json!("int"), false),
                    self.field(value_id, "value", avro(value), false),
                ];
                json!({"type": "array", "items": self.record(&format!("k{key_id}"), pair)})
            }
            _ => {
                let fields = [
                    self.field(1000, "p0", json!("long"), true),
                    self.field(1001, "p1", json!("string"), true),
                ];
                json!({"type": "record", "name": "r102", "fields": fields})
            }
        };
        self.field(
            known.id,
            known.name(),
            kind,
            known.absent == floeberg::spec::fields::Absent::Null,
        )
    }

    fn entry_schema(&mut self) -> Json {
        let mut fields: Vec<_> =
            entry::FIELDS[..entry::SPEC_ID].iter().map(|it| self.table_field(it)).collect();
        let data_file = self.record("r2", fields.split_off(entry::DATA_FILE_START));
        fields.push(self.field(entry::DATA_FILE_ID, entry::DATA_FILE, data_file, false));
        self.record("manifest_entry", fields)
    }

    fn value(&mut self, kind: &Json, field: &Json, index: usize) -> Avro {
        let random = &mut self.random;
        if let Some(branches) = kind.as_array() {
            let is_null = field["may-be-null"] == true && random.u8(..3) == 0;
            let branch = branches.iter().position(|branch| (branch == "null") == is_null).unwrap();
            return Avro::Union(
                branch as u32,
                Box::new(self.value(&branches[branch], field, index)),
            );
        }
        match (kind["type"].as_str().or(kind.as_str()).unwrap(), field["name"].as_str().unwrap()) {
            ("null", _) => Avro::Null,
            (_, "status" | "content") => Avro::Int(random.i32(0..3)),
            (_, "file_format") => Avro::String("ORC".into()),
            (_, "key") => Avro::Int(index as i32 * 1000),
            ("int", _) => Avro::Int(random.i32(..) >> random.u32(..32)),
            ("long", _) if self.is_wild => Avro::Long(random.i64(..) >> random.u32(..64)),
            ("long", _) => Avro::Long(random.i64(0..) >> random.u32(..64)),
            ("float", _) => Avro::Float(random.f32()),
            ("double", _) => Avro::Double(random.f64()),
            ("string", _) => {
                Avro::String((0..random.usize(..30)).map(|_| random.char(..)).collect())
            }
            ("bytes", _) => Avro::Bytes((0..random.usize(..40)).map(|_| random.u8(..)).collect()),
            ("map", _) => Avro::Map([("k".into(), self.value(&kind["values"], field, 0))].into()),
            ("array", _) => Avro::Array(
                (0..random.usize(..9)).map(|at| self.value(&kind["items"], field, at)).collect(),
            ),
            _ => {
                let fields = kind["fields"].as_array().unwrap().iter();
                Avro::Record(
                    fields
                        .map(|it| {
                            (
                                it["name"].as_str().unwrap().into(),
                                self.value(&it["type"], it, index),
                            )
                        })
                        .collect(),
                )
            }
        }
    }

    fn manifest(&mut self) -> Vec<u8> {
        let json = self.entry_schema();
        let schema = apache_avro::Schema::parse(json.clone()).unwrap();
        let codecs = if self.is_wild { &CODECS[..] } else { &CODECS[..2] };
        let codec =
            self.random.choice(codecs).unwrap().name().parse::<apache_avro::Codec>().unwrap();
        let mut writer = apache_avro::Writer::with_codec(&schema, Vec::new(), codec).unwrap();
        for (key, value) in header(&["long", "string"], 2) {
            writer.add_user_metadata(key, value).unwrap();
        }
        for _ in 0..self.random.usize(1..20) {
            writer.append_value(self.value(&json, &json, 0)).unwrap();
            if self.random.u8(..4) == 0 {
                writer.flush().unwrap();
            }
        }
        writer.into_inner().unwrap()
    }
}

#[test]
fn any_writer_schema_reads_as_in_apache_avro() {
    for seed in 0..300 {
        let bytes =
            Generator { random: Rng::with_seed(seed), is_wild: true, has_ids: seed % 3 > 0 }
                .manifest();
        assert_eq!(from_floeberg(&bytes), from_apache_avro(&bytes), "seed {seed}");
    }
}

#[test]
fn usual_writer_schemas_read_as_in_the_iceberg_crate() {
    for seed in 0..60 {
        assert_iceberg_agrees(
            &Generator { random: Rng::with_seed(seed), is_wild: false, has_ids: true }.manifest(),
        );
    }
}

fn column_of(shape: Shape, datum: Option<Datum>) -> Column {
    let mut column = Column::shaped(shape);
    column.push(datum).unwrap();
    column
}

#[test]
fn what_floeberg_writes_reads_the_same_in_both() {
    let values = [
        ("boolean", Datum::Boolean(true)),
        ("int", Datum::Long(-7)),
        ("long", Datum::Long(i64::MIN)),
        ("float", Datum::Double(-1.5)),
        ("double", Datum::Double(0.1)),
        ("date", Datum::Long(-1)),
        ("time", Datum::Long(5)),
        ("timestamp", Datum::Long(-5)),
        ("timestamptz", Datum::Long(5)),
        ("timestamp_ns", Datum::Long(5)),
        ("timestamptz_ns", Datum::Long(5)),
        ("string", Datum::Bytes("größe".as_bytes())),
        ("uuid", Datum::Bytes(&[0xf7; 16])),
        ("fixed[3]", Datum::Bytes(b"abc")),
        ("binary", Datum::Bytes(b"\xff")),
        ("decimal(9, 2)", Datum::Decimal(-128)),
        ("decimal(38, 10)", Datum::Decimal(1 - 10_i128.pow(38))),
    ];
    let source = Generator { random: Rng::with_seed(1), is_wild: false, has_ids: true }.manifest();
    let source = &read_entries(&source)[0].rows;
    let (absent, zero) = (Column::default(), column_of(Shape::Code(2), Some(Datum::Long(0))));
    let snapshot_id = column_of(Shape::Scalar(Primitive::Long), Some(Datum::Long(7)));
    for ((name, value), (codec, version)) in values
        .iter()
        .flat_map(|it| CODECS.iter().flat_map(move |codec| [1, 2, 3].map(|v| (it, (*codec, v)))))
    {
        let kind = match *name {
            "fixed[3]" => Primitive::Fixed(3),
            "decimal(9, 2)" => Primitive::Decimal { precision: 9, scale: 2 },
            "decimal(38, 10)" => Primitive::Decimal { precision: 38, scale: 10 },
            plain => Primitive::named(plain).unwrap(),
        };
        let fields = [(kind, Some(*value)), (Primitive::Int, None)];
        let columns = fields.map(|(kind, datum)| column_of(Shape::Scalar(kind), datum));
        let partition =
            Column::from(floeberg::columns::column::Frame { count: 1, columns: columns.into() });
        let field = |at, kind| PartitionField { id: Some(1000 + at), name: format!("p{at}"), kind };
        let format = Format {
            kind: FileKind::Manifest,
            version,
            content: ManifestContent::Data,
            partition: vec![field(0, kind), field(1, Primitive::Int)],
        };
        let mut writer = ContainerWriter::new(
            &format.avro_schema().unwrap(),
            &header(&[name, "int"], version),
            codec,
            [7; 16],
        )
        .unwrap();
        for row in 0..source.count {
            let cell = |position| match position {
                entry::PARTITION => (&partition, 0),
                entry::CONTENT => (&zero, 0),
                entry::SNAPSHOT_ID => (&snapshot_id, 0),
                entry::EQUALITY_IDS | entry::FIRST_ROW_ID.. => (&absent, 0),
                _ => (&source[position], row),
            };
            writer.append(|out| format.encode(out, cell)).unwrap();
        }
        let bytes = writer.finish().unwrap();
        let written = &read_entries(&bytes)[0].rows;
        assert_eq!(written[entry::PARTITION].fields()[0].datum(0), Some(*value));
        for (position, row) in (entry::RECORD_COUNT..entry::EQUALITY_IDS)
            .flat_map(|at| (0..source.count).map(move |row| (at, row)))
        {
            assert_eq!(from_column(&written[position], row), from_column(&source[position], row));
        }
        assert_eq!(
            from_floeberg(&bytes),
            from_apache_avro(&bytes),
            "{name}, {codec:?}, V{version}"
        );
        // The crate has no bzip2, and cannot read these partition types.
        if codec != Codec::Bzip2 && !name.ends_with("_ns") && *name != "uuid" {
            assert_iceberg_agrees(&bytes);
        }
    }
}

#[test]
fn the_iceberg_crate_reads_floebergs_lists() {
    for (version, their_version) in
        [(1, FormatVersion::V1), (2, FormatVersion::V2), (3, FormatVersion::V3)]
    {
        let cell = |(position, field): (usize, &floeberg::spec::fields::Field)| match position {
            manifest_file::PATH => column_of(field.shape, Some(Datum::Bytes(b"m.avro"))),
            manifest_file::CONTENT => column_of(field.shape, Some(Datum::Long(0))),
            manifest_file::PARTITIONS.. => column_of(field.shape, None),
            _ => column_of(field.shape, Some(Datum::Long(field.id.into()))),
        };
        let columns: Vec<_> = manifest_file::FIELDS.iter().enumerate().map(cell).collect();
        let format = Format::of_list(version);
        let mut writer =
            ContainerWriter::new(&format.avro_schema().unwrap(), &[], Codec::Deflate, [7; 16])
                .unwrap();
        writer.append(|out| format.encode(out, |position| (&columns[position], 0))).unwrap();
        let list =
            ManifestList::parse_with_version(&writer.finish().unwrap(), their_version).unwrap();
        let [it] = list.entries() else { panic!("one manifest was written") };
        assert_eq!(
            (&*it.manifest_path, it.manifest_length, it.added_snapshot_id),
            ("m.avro", 501, 503)
        );
        assert_eq!(it.deleted_rows_count, Some(514));
        // In V1 the crate looks the file counts up under their old names.
        assert!(version == 1 || it.existing_files_count == Some(505));
        assert_eq!(it.sequence_number, if version == 1 { 0 } else { 515 });
    }
}
