//! Arrow's view of the field table and of columns.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::types::*;
use arrow_array::*;
use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer, OffsetBuffer};
use arrow_schema::{DataType, Field as ArrowField, FieldRef, Fields, Schema, TimeUnit};

use super::column::{ByteStrings, Column, Offsets, Values, mismatch};
use crate::spec::fields::{Absent, Field, FieldSet, FileKind, Shape, entry, summary};
use crate::spec::partition::PartitionField;
use crate::spec::types::Primitive;
use crate::{Error, Result};

fn field(name: &str, id: Option<i32>, data_type: DataType, nullable: bool) -> ArrowField {
    let id = id.map(|id| ("PARQUET:field_id".to_owned(), id.to_string()));
    ArrowField::new(name, data_type, nullable).with_metadata(HashMap::from_iter(id))
}

/// The type that PyIceberg gives a table's column.
pub fn arrow_type_of(kind: Primitive) -> DataType {
    match kind {
        Primitive::Unknown => DataType::Null,
        Primitive::Boolean => DataType::Boolean,
        Primitive::Int => DataType::Int32,
        Primitive::Long => DataType::Int64,
        Primitive::Float => DataType::Float32,
        Primitive::Double => DataType::Float64,
        Primitive::Date => DataType::Date32,
        Primitive::Time => DataType::Time64(TimeUnit::Microsecond),
        Primitive::Timestamp { nanos, zoned } => DataType::Timestamp(
            if nanos { TimeUnit::Nanosecond } else { TimeUnit::Microsecond },
            zoned.then(|| "UTC".into()),
        ),
        Primitive::String => DataType::LargeUtf8,
        Primitive::Uuid => DataType::FixedSizeBinary(16),
        Primitive::Fixed(size) => DataType::FixedSizeBinary(size as i32),
        // Geometries are such bytes.
        Primitive::Binary | Primitive::Opaque => DataType::LargeBinary,
        Primitive::Decimal { precision, scale } => DataType::Decimal128(precision, scale as i8),
    }
}

fn primitive_field(name: &str, id: Option<i32>, kind: Primitive, nullable: bool) -> ArrowField {
    let data_type = match kind {
        Primitive::Opaque => DataType::Null,
        Primitive::String => DataType::Utf8,
        Primitive::Binary => DataType::Binary,
        other => arrow_type_of(other),
    };
    let mut field = field(name, id, data_type, nullable);
    if kind == Primitive::Uuid {
        field.metadata_mut().insert("ARROW:extension:name".to_owned(), "arrow.uuid".to_owned());
        field.metadata_mut().insert("ARROW:extension:metadata".to_owned(), String::new());
    }
    field
}

/// A partition without fields has no Arrow field, because DuckDB refuses an empty struct.
pub fn table_field(known: &Field, partition: &[PartitionField]) -> Option<ArrowField> {
    let name = known.name();
    let id = Some(known.id);
    let nullable = known.absent == Absent::Null;
    let data_type = match known.shape {
        Shape::Scalar(kind) => return Some(primitive_field(name, id, kind, nullable)),
        Shape::Code(_) => DataType::Int32,
        Shape::Format => DataType::Utf8,
        Shape::List { element_id, element } => {
            DataType::List(primitive_field("element", Some(element_id), element, false).into())
        }
        Shape::Map { key_id, value_id, value } => {
            let key = primitive_field("key", Some(key_id), Primitive::Int, false);
            let value = primitive_field("value", Some(value_id), value, false);
            DataType::Map(ArrowField::new_struct("entries", vec![key, value], false).into(), false)
        }
        Shape::Partition if partition.is_empty() => return None,
        Shape::Partition => DataType::Struct(
            partition.iter().map(|it| primitive_field(&it.name, it.id, it.kind, true)).collect(),
        ),
        Shape::Summaries { element_id } => {
            let fields =
                summary::FIELDS.iter().filter_map(|known| table_field(known, &[])).collect();
            DataType::List(
                field("element", Some(element_id), DataType::Struct(fields), false).into(),
            )
        }
    };
    Some(field(name, id, data_type, nullable))
}

/// The spec's layout of the chosen columns.
pub fn schema(kind: FileKind, columns: FieldSet, partition: &[PartitionField]) -> Schema {
    let table = kind.fields();
    let chosen = |positions: std::ops::Range<usize>| {
        let wanted = positions.filter(|position| columns.contains(*position));
        wanted.filter_map(|position| table_field(&table[position], partition)).collect::<Vec<_>>()
    };
    let nested_from = if kind == FileKind::Manifest { entry::DATA_FILE_START } else { table.len() };
    let mut fields = chosen(0..nested_from);
    let nested = chosen(nested_from..table.len());
    if !nested.is_empty() {
        fields.push(field(
            entry::DATA_FILE,
            Some(entry::DATA_FILE_ID),
            DataType::Struct(nested.into()),
            false,
        ));
    }
    Schema::new(fields)
}

/// The columns with these names. `data_file` stands for all of its fields.
pub fn columns_named(names: &[String]) -> Result<FieldSet> {
    names.iter().try_fold(FieldSet::default(), |columns, name| {
        if name == entry::DATA_FILE {
            return Ok(columns.with(entry::DATA_FILE_START..entry::FIELDS.len()));
        }
        let position = FileKind::Manifest.position(name.strip_prefix("data_file.").unwrap_or(name));
        let known = entry::FIELDS.iter().map(Field::name);
        Ok(columns.with([position.ok_or_else(|| no_such_column(name, known))?]))
    })
}

pub fn no_such_column<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> Error {
    let known = known.collect::<Vec<_>>().join(", ");
    Error::invalid(format_args!("there is no column \"{name}\"; the columns are {known}"))
}

/// Hands a struct's buffers to Arrow, as a batch with the given fields.
pub fn to_batch(rows: super::column::Frame, fields: &Fields) -> Result<RecordBatch> {
    let array = to_array(rows.into(), &DataType::Struct(fields.clone()))?;
    Ok(cast::as_struct_array(&array).into())
}

/// Hands a column's buffers to Arrow. Only a type of another width makes a copy.
fn to_array(column: Column, data_type: &DataType) -> Result<ArrayRef> {
    let count = column.count();
    let Column { values, nulls } = column;
    let nulls = nulls.contains(&true).then(|| {
        NullBuffer::new(BooleanBuffer::collect_bool(count, |row| nulls.get(row) != Some(&true)))
    });
    macro_rules! primitive {
        ($arrow_type:ty, $values:expr) => {{
            let array = PrimitiveArray::<$arrow_type>::try_new(Vec::into($values), nulls)?;
            Arc::new(array.with_data_type(data_type.clone()))
        }};
    }
    use {DataType as T, TimeUnit::*, Values as V};
    Ok(match (values, data_type) {
        (V::Nothing(_), _) => new_null_array(data_type, count),
        (V::Boolean(values), T::Boolean) => Arc::new(BooleanArray::new(values.into(), nulls)),
        (V::Int(values), T::Int8) => {
            primitive!(Int8Type, values.iter().map(|code| *code as i8).collect())
        }
        (V::Int(values), T::Int32) => primitive!(Int32Type, values),
        (V::Int(values), T::Date32) => primitive!(Date32Type, values),
        (V::Long(values), T::Int64) => primitive!(Int64Type, values),
        (V::Long(values), T::Time64(Microsecond)) => primitive!(Time64MicrosecondType, values),
        (V::Long(values), T::Timestamp(Millisecond, _)) => {
            primitive!(TimestampMillisecondType, values)
        }
        (V::Long(values), T::Timestamp(Microsecond, _)) => {
            primitive!(TimestampMicrosecondType, values)
        }
        (V::Long(values), T::Timestamp(Nanosecond, _)) => {
            primitive!(TimestampNanosecondType, values)
        }
        (V::Float(values), T::Float32) => primitive!(Float32Type, values),
        (V::Double(values), T::Float64) => primitive!(Float64Type, values),
        (V::Decimal(values), T::Decimal128(..)) => primitive!(Decimal128Type, values),
        (V::Bytes(strings), T::Utf8) => byte_array::<Utf8Type>(strings, nulls, narrow)?,
        (V::Bytes(strings), T::Binary) => byte_array::<BinaryType>(strings, nulls, narrow)?,
        (V::Bytes(strings), T::LargeUtf8) => byte_array::<LargeUtf8Type>(strings, nulls, wide)?,
        (V::Bytes(strings), T::LargeBinary) => byte_array::<LargeBinaryType>(strings, nulls, wide)?,
        (V::Bytes(strings), T::FixedSizeBinary(size)) => {
            Arc::new(FixedSizeBinaryArray::try_new(*size, Buffer::from_vec(strings.bytes), nulls)?)
        }
        (V::Bytes(strings), T::Dictionary(..)) => dictionary(&strings, count, nulls)?,
        (V::List(offsets, items), T::List(item)) => {
            let (item, items) = child(*items, item)?;
            Arc::new(ListArray::try_new(item, narrow(offsets), items, nulls)?)
        }
        (V::List(offsets, pairs), T::Map(pair, sorted)) => {
            let (pair, pairs) = child(*pairs, pair)?;
            let pairs = cast::as_struct_array(&pairs).clone();
            Arc::new(MapArray::try_new(pair, narrow(offsets), pairs, nulls, *sorted)?)
        }
        (V::Struct(rows), T::Struct(fields)) => {
            let children =
                rows.columns.into_iter().zip(fields).map(|(column, field)| child(column, field));
            let (fields, arrays): (Vec<_>, Vec<_>) = children.collect::<Result<_>>()?;
            Arc::new(StructArray::try_new_with_length(fields.into(), arrays, nulls, count)?)
        }
        _ => return Err(mismatch()),
    })
}

/// PyIceberg's inspect schemas declare columns required that can be null. The stream still
/// exports those schemas, but Arrow's constructors are told the truth.
fn child(column: Column, field: &FieldRef) -> Result<(FieldRef, ArrayRef)> {
    let array = to_array(column, field.data_type())?;
    let has_nulls = !field.is_nullable() && array.logical_null_count() > 0;
    if !has_nulls && array.data_type() == field.data_type() {
        return Ok((field.clone(), array));
    }
    let nullable = has_nulls || field.is_nullable();
    Ok((ArrowField::new(field.name(), array.data_type().clone(), nullable).into(), array))
}

fn narrow(offsets: Offsets) -> OffsetBuffer<i32> {
    OffsetBuffer::new(offsets.0.into())
}

fn wide(offsets: Offsets) -> OffsetBuffer<i64> {
    OffsetBuffer::new(offsets.0.into_iter().map(i64::from).collect())
}

fn byte_array<T: ByteArrayType>(
    strings: ByteStrings,
    nulls: Option<NullBuffer>,
    offsets: fn(Offsets) -> OffsetBuffer<T::Offset>,
) -> Result<ArrayRef> {
    let bytes = Buffer::from_vec(strings.bytes);
    Ok(Arc::new(GenericByteArray::<T>::try_new(offsets(strings.offsets), bytes, nulls)?))
}

/// For file formats, which are so few that a search beats a hash.
fn dictionary(strings: &ByteStrings, count: usize, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
    let mut words = Vec::new();
    let key = |word| {
        let place = words.iter().position(|known| *known == word).unwrap_or(words.len());
        if place == words.len() {
            words.push(word);
        }
        place as i32
    };
    let keys =
        Int32Array::try_new((0..count).map(|row| strings.get(row)).map(key).collect(), nulls)?;
    let words = StringArray::try_from_binary(BinaryArray::from_vec(words))?;
    Ok(Arc::new(DictionaryArray::try_new(keys, Arc::new(words))?))
}
