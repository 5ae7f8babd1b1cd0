//! Resolves a writer's schema against the field table, once, into decoding steps.

use std::ops::Range;
use std::sync::{Arc, RwLock};

use super::decode::{OnNull, Read, Step, Union, read_record};
use super::partition;
use super::request::Projection;
use crate::avro::cursor::Cursor;
use crate::avro::schema;
use crate::avro::schema::{Schema, Type, TypeId};
use crate::columns::column::{Column, Frame, Values};
use crate::spec::fields::{
    Absent, Field, FieldSet, FileKind, Shape, entry, manifest_file, summary,
};
use crate::spec::partition::{PartitionField, positions_in_spec};
use crate::spec::types::Primitive;
use crate::{Error, Result, limits};

const CACHED_DECODERS: usize = 64;
const CACHED_SCHEMA_BYTES: usize = 64 << 10;

#[derive(Debug)]
pub struct Decoder {
    schema_text: Box<[u8]>,
    projection: Projection,
    steps: Vec<Step>,
    /// The columns that the file has, wanted or not.
    stored: FieldSet,
    pub partition: Arc<[PartitionField]>,
}

impl Decoder {
    /// Small manifests are nearly all header, so recent decoders are kept.
    pub fn cached(schema_text: &[u8], projection: &Projection) -> Result<Arc<Self>> {
        // Never waited for: a fork can leave a lock held for good.
        static CACHE: RwLock<Vec<Arc<Decoder>>> = RwLock::new(Vec::new());
        let fits =
            |it: &&Arc<Self>| it.projection == *projection && *it.schema_text == *schema_text;
        if let Some(found) = CACHE.try_read().ok().and_then(|all| all.iter().find(fits).cloned()) {
            return Ok(found);
        }
        let decoder = Arc::new(Self::compile(schema_text, projection)?);
        if let (Ok(mut all), ..=CACHED_SCHEMA_BYTES) = (CACHE.try_write(), schema_text.len()) {
            all.truncate(CACHED_DECODERS - 1);
            all.insert(0, decoder.clone());
        }
        Ok(decoder)
    }

    fn compile(schema_text: &[u8], projection: &Projection) -> Result<Self> {
        let schema = Arc::new(Schema::parse(schema_text)?);
        let mut compiler =
            Compiler { schema: &schema, projection, stored: FieldSet::default(), partition: None };
        let steps = compiler.root()?;
        let Compiler { stored, .. } = compiler;
        let partition = compiler.partition.take().unwrap_or_else(|| compiler.unread_spec()).into();
        let schema_text = schema_text.into();
        let projection = projection.clone();
        Ok(Self { schema_text, projection, steps, stored, partition })
    }

    /// The version that the schema shows. Header keys are too often missing or wrong.
    pub fn format_version(&self) -> u8 {
        let (v2, v3) = match self.projection.kind {
            FileKind::Manifest => (entry::SEQUENCE_NUMBER, entry::FIRST_ROW_ID),
            FileKind::List => (manifest_file::SEQUENCE_NUMBER, manifest_file::FIRST_ROW_ID),
        };
        if self.stored.contains(v3) { 3 } else { 1 + u8::from(self.stored.contains(v2)) }
    }

    fn wanted(&self) -> impl Iterator<Item = (usize, &'static Field)> {
        let fields = self.projection.kind.fields().iter().enumerate();
        fields.filter(|(position, _)| self.projection.columns.contains(*position))
    }

    fn column(&self, field: &Field) -> Column {
        match field.shape {
            Shape::Partition => {
                Frame::new(self.partition.iter().map(|it| Column::of(it.kind))).into()
            }
            shape => Column::shaped(shape),
        }
    }

    /// Empty columns to [read](Self::read) into. Those that the file lacks read as null.
    pub fn start(&self) -> Frame {
        let mut rows = Frame::new(self.projection.kind.fields().iter().map(|_| Column::default()));
        for (position, field) in self.wanted().filter(|(at, _)| self.stored.contains(*at)) {
            rows[position] = self.column(field);
        }
        rows
    }

    #[inline]
    pub fn read(&self, rows: &mut Frame, cursor: &mut Cursor) -> Result<()> {
        read_record(&self.steps, rows, cursor)
    }

    /// Fills in the columns that the file lacks.
    pub fn finish(&self, rows: &mut Frame) {
        let count = rows.count;
        for (position, field) in self.wanted() {
            let column = &mut rows[position];
            if !self.stored.contains(position) {
                *column = self.column(field);
            }
            pad(column, count);
            if field.absent == Absent::Zero {
                column.nulls = Vec::new();
            }
        }
    }
}

fn pad(column: &mut Column, count: usize) {
    column.push_nulls(count - column.count());
    match &mut column.values {
        Values::Struct(rows) => rows.columns.iter_mut().for_each(|field| pad(field, count)),
        Values::List(_, items) => pad(items, items.count()),
        _ => {}
    }
}

struct Compiler<'a> {
    schema: &'a Arc<Schema>,
    projection: &'a Projection,
    stored: FieldSet,
    partition: Option<Vec<PartitionField>>,
}

impl<'a> Compiler<'a> {
    fn root(&mut self) -> Result<Vec<Step>> {
        let fields = self.fields_of(self.schema.root).unwrap_or_default();
        let has = |id, name| fields.iter().any(|field| is_field(field, id, &[name]));
        let path = &manifest_file::FIELDS[manifest_file::PATH];
        let is_manifest = has(entry::DATA_FILE_ID, entry::DATA_FILE);
        let steps = match (self.projection.kind, is_manifest, has(path.id, path.name())) {
            (FileKind::Manifest, true, _) => self.entry(fields)?,
            (FileKind::List, _, true) => {
                self.table_fields(fields, 0..manifest_file::FIELDS.len())?
            }
            (FileKind::Manifest, _, true) => {
                return Err(Error::corrupt("it is a manifest list, not a manifest"));
            }
            (FileKind::List, true, _) => {
                return Err(Error::corrupt("it is a manifest, not a manifest list"));
            }
            _ => {
                return Err(Error::corrupt(
                    "it is Avro, but neither a manifest nor a manifest list",
                ));
            }
        };
        for (position, field) in self.projection.kind.fields().iter().enumerate() {
            if field.absent == Absent::Refused && !self.stored.contains(position) {
                return Err(Error::corrupt("a required field is missing").in_field(field.name()));
            }
        }
        Ok(steps)
    }

    fn entry(&mut self, fields: &[schema::Field]) -> Result<Vec<Step>> {
        let mut steps = Vec::new();
        let mut has_data_file = false;
        for field in fields {
            if !is_field(field, entry::DATA_FILE_ID, &[entry::DATA_FILE]) {
                steps.extend(
                    self.table_fields(std::slice::from_ref(field), 0..entry::DATA_FILE_START)?,
                );
                continue;
            }
            if std::mem::replace(&mut has_data_file, true) {
                return Err(repeated(entry::DATA_FILE));
            }
            let (union, record) = self.unwrap(field.type_id)?;
            if union.is_some() {
                steps.push(step(entry::DATA_FILE, union, OnNull::Refuse, 0, Read::Nothing));
            }
            // The spec id is the list's to tell.
            steps.extend(
                self.table_fields(self.fields_of(record)?, entry::DATA_FILE_START..entry::SPEC_ID)?,
            );
        }
        Ok(steps)
    }

    fn table_fields(
        &mut self,
        fields: &[schema::Field],
        positions: Range<usize>,
    ) -> Result<Vec<Step>> {
        let table = self.projection.kind.fields();
        let mut stored = self.stored;
        let steps = self.record(fields, table, positions, self.projection.columns, &mut stored);
        self.stored = stored;
        steps
    }

    /// Steps for a record whose known fields are those at `positions` in `table`.
    fn record(
        &mut self,
        fields: &[schema::Field],
        table: &[Field],
        positions: Range<usize>,
        wanted: FieldSet,
        seen: &mut FieldSet,
    ) -> Result<Vec<Step>> {
        let mut steps = Vec::new();
        for field in fields {
            let known = |at: &usize| is_field(field, table[*at].id, table[*at].names);
            let position = positions.clone().find(known);
            // Partition values of the type `unknown` take no bytes, but still have their places.
            let has_places = position.is_some_and(|at| table[at].shape == Shape::Partition)
                && self.fields_of(field.type_id).is_ok_and(|fields| !fields.is_empty());
            if self.schema.is_empty(field.type_id) && !has_places {
                continue;
            }
            let Some(position) = position else {
                steps.push(self.skip(&field.name, field.type_id));
                continue;
            };
            let known = &table[position];
            if seen.contains(position) {
                return Err(repeated(known.name()));
            }
            *seen = seen.with([position]);
            steps.push(if wanted.contains(position) {
                self.known(known, position, field.type_id).map_err(|e| e.in_field(known.name()))?
            } else {
                self.skip(known.name(), field.type_id)
            });
        }
        Ok(steps)
    }

    fn known(&mut self, field: &Field, column: usize, type_id: TypeId) -> Result<Step> {
        let (union, id) = self.unwrap(type_id)?;
        let mut on_null =
            if field.absent == Absent::Refused { OnNull::Refuse } else { OnNull::Push };
        let read = match field.shape {
            Shape::Scalar(kind) if field.name().ends_with("snapshot_id") => {
                self.scalar(kind, id).map(|_| Read::SnapshotId)?
            }
            Shape::Scalar(kind) => self.scalar(kind, id)?,
            Shape::Code(max) => self.scalar(Primitive::Int, id).map(|_| Read::Code(max))?,
            Shape::Format => self.scalar(Primitive::String, id).map(|_| Read::Format)?,
            Shape::List { element, .. } => {
                Read::List(self.item(id, |this, item| this.scalar(element, item))?)
            }
            Shape::Map { key_id, value_id, value } => self.map(id, [key_id, value_id], value)?,
            Shape::Summaries { .. } => Read::List(self.item(id, |this, item| {
                let fields = this.fields_of(item)?;
                let all = 0..summary::FIELDS.len();
                let steps = this.record(
                    fields,
                    summary::FIELDS,
                    all,
                    FieldSet::ALL,
                    &mut FieldSet::default(),
                );
                steps.map(Read::Record)
            })?),
            Shape::Partition => {
                let steps = self.partition(id)?;
                if !steps.is_empty() {
                    on_null = OnNull::Refuse;
                }
                Read::Record(steps)
            }
        };
        Ok(step(field.name(), union, on_null, column, read))
    }

    fn scalar(&self, kind: Primitive, id: TypeId) -> Result<Read> {
        Ok(match (kind, &self.schema[id]) {
            (Primitive::Boolean, Type::Boolean) => Read::Boolean,
            (Primitive::Int, Type::Int | Type::Long) => Read::Int,
            (Primitive::Long, Type::Int | Type::Long) => Read::Long,
            (Primitive::String, Type::String | Type::Bytes) => Read::String,
            (Primitive::Binary, Type::String | Type::Bytes) => Read::Bytes,
            _ => return Err(wrong_type(kind)),
        })
    }

    /// The step for each item of an array.
    fn item(
        &mut self,
        id: TypeId,
        item: impl FnOnce(&mut Self, TypeId) -> Result<Read>,
    ) -> Result<Box<Step>> {
        let Type::Array(items) = self.schema[id] else { return Err(wrong_type("an array")) };
        if self.schema.is_empty(items) {
            return Err(wrong_type("an array of values"));
        }
        let (union, items) = self.unwrap(items)?;
        Ok(Box::new(step("element", union, OnNull::Refuse, 0, item(self, items)?)))
    }

    fn map(&mut self, id: TypeId, ids: [i32; 2], value: Primitive) -> Result<Read> {
        let keys = self.projection.statistics.clone();
        match (self.plain_pair_value(id, ids[0]), value) {
            (Some(Type::Int | Type::Long), Primitive::Long) => return Ok(Read::Counts(keys)),
            (Some(Type::Bytes), Primitive::Binary) => return Ok(Read::Bounds(keys)),
            _ => {}
        }
        let pair = self.item(id, |this, pair| {
            let table = [(ids[0], &["key"], Primitive::Int), (ids[1], &["value"], value)].map(
                |(id, names, kind)| Field {
                    id,
                    names,
                    shape: Shape::Scalar(kind),
                    absent: Absent::Refused,
                    ..entry::FIELDS[entry::STATUS]
                },
            );
            let mut seen = FieldSet::default();
            let steps =
                this.record(this.fields_of(pair)?, &table, 0..2, FieldSet::ALL, &mut seen)?;
            if seen == FieldSet::of(0..2) {
                Ok(Read::Record(steps))
            } else {
                Err(wrong_type("an array of keys and values"))
            }
        });
        pair.map(Read::Map)
    }

    /// The two fields of an array's items, if the first is a plain number.
    fn number_pair(&self, id: TypeId) -> Option<(&'a schema::Field, &'a Type)> {
        let Type::Array(pair) = self.schema[id] else { return None };
        let [first, second] = self.fields_of(pair).ok()? else { return None };
        let schema: &'a Schema = self.schema;
        matches!(schema[first.type_id], Type::Int | Type::Long)
            .then(|| (first, &schema[second.type_id]))
    }

    /// The value's type, if a map is stored in the usual way: the key, then the value.
    fn plain_pair_value(&self, id: TypeId, key_id: i32) -> Option<&'a Type> {
        let (first, value) = self.number_pair(id)?;
        (first.name == "key" || field_id(first) == Some(key_id)).then_some(value)
    }

    fn partition(&mut self, id: TypeId) -> Result<Vec<Step>> {
        let fields = self.fields_of(id)?;
        if fields.len() > limits::PARTITION_FIELDS {
            return Err(Error::limit("the count of partition fields", limits::PARTITION_FIELDS));
        }
        let ids: Vec<_> = fields.iter().map(field_id).collect();
        let (positions, mut partition) = match &self.projection.spec {
            Some(spec) => (positions_in_spec(&ids, spec), self.unread_spec()),
            None => ((0..ids.len()).map(Some).collect(), ids.iter().copied().map(unread).collect()),
        };
        let mut steps = Vec::new();
        for (field, position) in fields.iter().zip(positions) {
            let Some(position) = position else {
                steps.push(self.skip(&field.name, field.type_id));
                continue;
            };
            let name = field.attributes.get("iceberg-field-name").and_then(|name| name.as_str());
            let name = name.unwrap_or(&field.name);
            let (union, id) = self.unwrap(field.type_id).map_err(|error| error.in_field(name))?;
            let (kind, read) =
                partition::interpret(self.schema, id).map_err(|e| e.in_field(name))?;
            partition[position].name = name.into();
            partition[position].kind = kind;
            steps.push(step(name, union, OnNull::Push, position, read));
        }
        self.partition = Some(partition);
        Ok(steps)
    }

    /// The spec's fields, before the file has told anything of them.
    fn unread_spec(&self) -> Vec<PartitionField> {
        self.projection.spec.iter().flatten().map(|id| unread(Some(*id))).collect()
    }

    fn skip(&self, name: &str, type_id: TypeId) -> Step {
        let (union, id) = self.unwrap(type_id).unwrap_or((None, type_id));
        let read = match (&self.schema[id], self.number_pair(id)) {
            (Type::Int | Type::Long, _) => Read::SkipVarint,
            (Type::Bytes | Type::String, _) => Read::SkipBytes,
            (Type::Array(item), _) if matches!(self.schema[*item], Type::Int | Type::Long) => {
                Read::SkipVarints(1)
            }
            (_, Some((_, Type::Int | Type::Long))) => Read::SkipVarints(2),
            (_, Some((key, Type::Bytes))) if matches!(self.schema[key.type_id], Type::Int) => {
                Read::SkipBounds
            }
            _ => Read::Skip(self.schema.clone(), id),
        };
        step(name, union, OnNull::Ignore, 0, read)
    }

    /// Splits a type that may be optional into its union and the type inside.
    fn unwrap(&self, id: TypeId) -> Result<(Option<Union>, TypeId)> {
        let Type::Union(branches) = &self.schema[id] else { return Ok((None, id)) };
        let is_null = |id: TypeId| matches!(self.schema[id], Type::Null);
        let (value, null) = match branches[..] {
            [_] => (0, None),
            [first, _] if is_null(first) => (1, Some(0)),
            [_, second] if is_null(second) => (0, Some(1)),
            _ => return Err(Error::unsupported("a union of several types is not supported here")),
        };
        Ok((Some(Union { value, null }), branches[value]))
    }

    fn fields_of(&self, id: TypeId) -> Result<&'a [schema::Field]> {
        let schema: &'a Schema = self.schema;
        match &schema[id] {
            Type::Record(fields) => Ok(fields),
            _ => Err(wrong_type("a record")),
        }
    }
}

fn step(name: &str, union: Option<Union>, on_null: OnNull, column: usize, read: Read) -> Step {
    Step { name: name.into(), union, on_null, column, read }
}

fn unread(id: Option<i32>) -> PartitionField {
    PartitionField { id, name: String::new(), kind: Primitive::Unknown }
}

fn field_id(field: &schema::Field) -> Option<i32> {
    schema::integer(field.attributes.get("field-id")?)?.try_into().ok()
}

/// A field is known by its id or, if it has none, by its name.
fn is_field(field: &schema::Field, id: i32, names: &[&str]) -> bool {
    field_id(field).map_or_else(|| names.contains(&field.name.as_str()), |stored| stored == id)
}

fn repeated(name: &str) -> Error {
    Error::corrupt("the schema has a field twice").in_field(name)
}

fn wrong_type(expected: impl std::fmt::Display) -> Error {
    Error::corrupt(format_args!("the schema has a wrong type where {expected} belongs"))
}
