//! The schema of the files, and rows of any fitting Arrow types in it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::ByteArrayType;
use arrow_array::{
    Array, ArrayRef, GenericByteArray, GenericListArray, LargeBinaryArray, LargeListArray,
    MapArray, OffsetSizeTrait, RecordBatch, StructArray,
};
use arrow_buffer::{ArrowNativeType, OffsetBuffer};
use arrow_schema::{DataType, FieldRef, Fields, Schema, SchemaRef};
use arrow_select::take::take;
use parquet::basic::{LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::schema::types::{Type, TypePtr};

use crate::columns::arrow::arrow_type_of;
use crate::data::layout::{ID_KEYS, Stored, children_of};
use crate::data::projection::project;
use crate::data::schema::{Field, Kind, entries_field};
use crate::data::values::converted;
use crate::spec::types::Primitive;
use crate::write::format::decimal_size;
use crate::write::schema::sanitised;
use crate::{Error, Result};

pub struct Shape {
    /// The table's fields, without those of the type `unknown`, which no file stores.
    pub fields: Vec<Field>,
    /// The same, under their names in the files.
    pub named: Vec<Field>,
    /// The chunks' schema. Text is bytes there, and offsets have 64 bits, so that any rows go
    /// together.
    pub schema: SchemaRef,
}

impl Shape {
    pub fn new(fields: &[Field]) -> Result<Self> {
        let fields = stored_fields(fields, Kind::Struct)?;
        let named = with_file_names(&fields);
        let schema =
            Schema::new(Fields::from_iter(named.iter().map(|it| arrow_field(it, Types::Chunk))));
        Ok(Self { fields, named, schema: schema.into() })
    }

    pub fn chunk_of(&self, batch: &RecordBatch, stored: &Stored) -> Result<RecordBatch> {
        let chunk = || {
            let columns = project(batch, stored, &self.fields, &[])?;
            let columns = all_uniform(&columns, &self.fields, self.schema.fields())?;
            Ok(RecordBatch::try_new(self.schema.clone(), columns)?)
        };
        chunk().map_err(Error::as_invalid)
    }

    /// The Arrow schema for the footer, if readers need it to give back the types that came in.
    pub fn hint(&self, given: &Stored) -> Option<Schema> {
        let fields = |given: Option<&Stored>| -> Fields {
            let like = |it: &Field| Types::Like(given.and_then(|given| given.child(it.id)));
            self.named.iter().map(|it| arrow_field(it, like(it))).collect()
        };
        Some(fields(Some(given))).filter(|it| *it != fields(None)).map(Schema::new)
    }
}

fn stored_fields(fields: &[Field], within: Kind) -> Result<Vec<Field>> {
    let known = fields.iter().filter(|it| it.kind != Kind::Primitive(Primitive::Unknown));
    let stored = known.map(|field| {
        let children = match field.kind {
            Kind::Primitive(_) => Ok(Vec::new()),
            kind => stored_fields(&field.children, kind),
        };
        Ok(Field { children: children.map_err(|it| it.in_field(&field.name))?, ..field.clone() })
    });
    let stored = stored.collect::<Result<Vec<_>>>()?;
    if stored.is_empty() || within != Kind::Struct && stored.len() < fields.len() {
        Err(Error::invalid("Parquet cannot store a group that has nothing of a known type"))
    } else {
        Ok(stored)
    }
}

#[derive(Clone, Copy)]
enum Types<'a> {
    Chunk,
    /// Large, a view or a dictionary where the given column is.
    Like(Option<&'a Stored>),
}

fn arrow_field(field: &Field, types: Types) -> FieldRef {
    use DataType::*;
    let child = |child: &Field| match types {
        Types::Chunk => arrow_field(child, types),
        Types::Like(given) => {
            arrow_field(child, Types::Like(given.and_then(|it| it.child(child.id))))
        }
    };
    let children: Fields = field.children.iter().map(child).collect();
    let given = match types {
        Types::Chunk => None,
        Types::Like(given) => Some(given.map_or(&Null, |it| &it.data_type)),
    };
    let data_type = match (field.kind, given) {
        (Kind::Primitive(Primitive::String | Primitive::Binary), None) => LargeBinary,
        (Kind::Primitive(Primitive::String), Some(given @ (LargeUtf8 | Utf8View)))
        | (Kind::Primitive(Primitive::Binary), Some(given @ (LargeBinary | BinaryView))) => {
            given.clone()
        }
        // With narrow keys, PyArrow fails on a row group that has more values.
        (Kind::Primitive(kind @ (Primitive::String | Primitive::Binary)), Some(Dictionary(..))) => {
            let values = if kind == Primitive::String { Utf8 } else { Binary };
            Dictionary(Int32.into(), values.into())
        }
        (Kind::Primitive(Primitive::String), _) => Utf8,
        (Kind::Primitive(Primitive::Binary), _) => Binary,
        (Kind::Primitive(kind), _) => arrow_type_of(kind),
        (Kind::List, None | Some(LargeList(_))) => LargeList(children[0].clone()),
        (Kind::List, _) => List(children[0].clone()),
        (Kind::Map, _) => Map(entries_field(children), false),
        (Kind::Struct, _) => Struct(children),
    };
    let mut metadata = HashMap::from([(ID_KEYS[0].to_owned(), field.id.to_string())]);
    if field.kind == Kind::Primitive(Primitive::Uuid) {
        metadata.insert("ARROW:extension:name".into(), "arrow.uuid".into());
    }
    Arc::new(
        arrow_schema::Field::new(&field.name, data_type, !field.is_required)
            .with_metadata(metadata),
    )
}

/// Java's names. Two that come out the same would make it misread the file, so they get their ids.
fn with_file_names(fields: &[Field]) -> Vec<Field> {
    let mut taken = HashSet::new();
    let renamed = fields.iter().map(|field| {
        let mut name = sanitised(&field.name, char::is_alphanumeric);
        while !taken.insert(name.clone()) {
            name = format!("{name}_{}", field.id);
        }
        Field { name, children: with_file_names(&field.children), ..field.clone() }
    });
    renamed.collect()
}

/// As the spec's appendix on Parquet has it.
pub fn parquet_type(field: &Field) -> Result<TypePtr> {
    let name = &field.name;
    let repetition = if field.is_required { Repetition::REQUIRED } else { Repetition::OPTIONAL };
    let children = field.children.iter().map(parquet_type).collect::<Result<Vec<_>>>()?;
    let repeated = |name, fields| {
        let group = Type::group_type_builder(name).with_repetition(Repetition::REPEATED);
        group.with_fields(fields).build().map(|it| vec![Arc::new(it)])
    };
    let (logical, fields) = match field.kind {
        Kind::Struct => (None, children),
        Kind::List => (Some(LogicalType::List), repeated("list", children)?),
        Kind::Map => (Some(LogicalType::Map), repeated("key_value", children)?),
        Kind::Primitive(kind) => {
            let (physical, length, logical) =
                physical_type(kind).map_err(|it| it.in_field(&field.name))?;
            let mut leaf = Type::primitive_type_builder(name, physical).with_length(length);
            if let Primitive::Decimal { precision, scale } = kind {
                leaf = leaf.with_precision(precision.into()).with_scale(scale.into());
            }
            let leaf = leaf.with_logical_type(logical).with_repetition(repetition);
            return Ok(leaf.with_id(Some(field.id)).build()?.into());
        }
    };
    let group = Type::group_type_builder(name).with_logical_type(logical).with_fields(fields);
    Ok(group.with_repetition(repetition).with_id(Some(field.id)).build()?.into())
}

/// With its length, if that is fixed, and its logical type.
fn physical_type(kind: Primitive) -> Result<(Physical, i32, Option<LogicalType>)> {
    const ANY: i32 = -1;
    let fixed = Physical::FIXED_LEN_BYTE_ARRAY;
    Ok(match kind {
        Primitive::Boolean => (Physical::BOOLEAN, ANY, None),
        Primitive::Int => (Physical::INT32, ANY, None),
        Primitive::Long => (Physical::INT64, ANY, None),
        Primitive::Float => (Physical::FLOAT, ANY, None),
        Primitive::Double => (Physical::DOUBLE, ANY, None),
        Primitive::Date => (Physical::INT32, ANY, Some(LogicalType::Date)),
        Primitive::Time => (Physical::INT64, ANY, Some(LogicalType::time(false, TimeUnit::MICROS))),
        Primitive::Timestamp { nanos, zoned } => {
            let unit = if nanos { TimeUnit::NANOS } else { TimeUnit::MICROS };
            (Physical::INT64, ANY, Some(LogicalType::timestamp(zoned, unit)))
        }
        Primitive::String => (Physical::BYTE_ARRAY, ANY, Some(LogicalType::String)),
        Primitive::Binary => (Physical::BYTE_ARRAY, ANY, None),
        Primitive::Uuid => (fixed, 16, Some(LogicalType::Uuid)),
        Primitive::Fixed(size) => (fixed, size as i32, None),
        Primitive::Decimal { precision, scale } => {
            let logical = Some(LogicalType::decimal(scale.into(), precision.into()));
            match precision {
                ..=9 => (Physical::INT32, ANY, logical),
                10..=18 => (Physical::INT64, ANY, logical),
                _ => (fixed, decimal_size(precision) as i32, logical),
            }
        }
        Primitive::Unknown | Primitive::Opaque => {
            return Err(Error::unsupported("floeberg cannot write a column of this type"));
        }
    })
}

fn all_uniform(
    arrays: &[ArrayRef],
    fields: &[Field],
    wanted: &[FieldRef],
) -> Result<Vec<ArrayRef>> {
    let columns = arrays.iter().zip(fields).zip(wanted).map(|((array, field), wanted)| {
        uniform(array, field, wanted.data_type()).map_err(|it| it.in_field(&field.name))
    });
    columns.collect()
}

/// A projected column, in the chunks' type. Most keep their buffers.
fn uniform(array: &ArrayRef, field: &Field, wanted: &DataType) -> Result<ArrayRef> {
    let nulls = array.nulls().cloned();
    let parts = |columns| all_uniform(columns, &field.children, children_of(wanted));
    Ok(match (array.data_type(), wanted, field.kind) {
        (given, ..) if given == wanted => array.clone(),
        (DataType::Utf8, ..) => as_large_bytes(array.as_string::<i32>())?,
        (DataType::LargeUtf8, ..) => {
            Arc::new(LargeBinaryArray::from(array.as_string::<i64>().clone()))
        }
        (DataType::Binary, ..) => as_large_bytes(array.as_binary::<i32>())?,
        (DataType::Utf8View, ..) => Arc::new(LargeBinaryArray::from_iter(array.as_string_view())),
        (DataType::Dictionary(_, values), ..) if !values.is_unsigned_integer() => {
            let dictionary = array.as_any_dictionary();
            take(&uniform(dictionary.values(), field, wanted)?, dictionary.keys(), None)?
        }
        (_, _, Kind::Primitive(kind)) => converted(array, kind)?,
        (_, DataType::Struct(fields), _) => Arc::new(StructArray::try_new(
            fields.clone(),
            parts(array.as_struct().columns())?,
            nulls,
        )?),
        (_, DataType::Map(entries, _), _) => {
            let map = array.as_map();
            let sides = children_of(wanted).into();
            let pairs = StructArray::try_new(sides, parts(map.entries().columns())?, None)?;
            Arc::new(MapArray::try_new(
                entries.clone(),
                map.offsets().clone(),
                pairs,
                nulls,
                false,
            )?)
        }
        (DataType::List(_), ..) => as_large_list(array.as_list::<i32>(), field, wanted)?,
        _ => as_large_list(array.as_list::<i64>(), field, wanted)?,
    })
}

fn as_large_bytes<T: ByteArrayType>(array: &GenericByteArray<T>) -> Result<ArrayRef> {
    let offsets = widened(array.offsets());
    let values = array.values().clone();
    Ok(Arc::new(LargeBinaryArray::try_new(offsets, values, array.nulls().cloned())?))
}

fn as_large_list<Offset: OffsetSizeTrait>(
    list: &GenericListArray<Offset>,
    field: &Field,
    wanted: &DataType,
) -> Result<ArrayRef> {
    let element = &children_of(wanted)[0];
    let values = uniform(list.values(), &field.children[0], element.data_type())?;
    let offsets = widened(list.offsets());
    let nulls = list.nulls().cloned();
    Ok(Arc::new(LargeListArray::try_new(element.clone(), offsets, values, nulls)?))
}

fn widened<Offset: ArrowNativeType>(offsets: &OffsetBuffer<Offset>) -> OffsetBuffer<i64> {
    OffsetBuffer::new(offsets.iter().map(|it| it.as_usize() as i64).collect())
}
