//! Between Arrow arrays and single values, and from a stored type to the table's.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::*;
use arrow_buffer::{ArrowNativeType, NullBuffer};
use arrow_schema::{DataType, TimeUnit};

use crate::columns::arrow::arrow_type_of;
use crate::spec::datum::Datum;
use crate::spec::types::Primitive;
use crate::{Error, Result};

const NANOS_PER_DAY: i64 = 86_400_000_000_000;

/// Something to do with an array's values, compiled for each type of array.
pub trait Visitor<'a> {
    type Output;

    /// `value` gives anything for a row that is null.
    fn visit(self, value: impl Fn(usize) -> Datum<'a> + 'a) -> Self::Output;
}

pub fn visit<'a, V: Visitor<'a>>(array: &'a dyn Array, visitor: V) -> Result<V::Output> {
    macro_rules! with {
        ($typed:expr, $datum:expr) => {{
            let typed = $typed;
            visitor.visit(move |row| $datum(typed.value(row)))
        }};
    }
    let text = |it: &'a str| Datum::Bytes(it.as_bytes());
    let micros = TimeUnit::Microsecond;
    Ok(match array.data_type() {
        DataType::Int32 => with!(array.as_primitive::<Int32Type>(), long),
        DataType::Int64 => with!(array.as_primitive::<Int64Type>(), long),
        DataType::Date32 => with!(array.as_primitive::<Date32Type>(), long),
        DataType::Timestamp(unit, _) if *unit == micros => {
            with!(array.as_primitive::<TimestampMicrosecondType>(), long)
        }
        DataType::Float64 => with!(array.as_primitive::<Float64Type>(), double),
        DataType::Utf8 => with!(array.as_string::<i32>(), text),
        DataType::LargeUtf8 => with!(array.as_string::<i64>(), text),
        _ => visitor.visit(rarer_values(array)?),
    })
}

type Getter<'a> = Box<dyn Fn(usize) -> Datum<'a> + 'a>;

fn rarer_values<'a>(array: &'a dyn Array) -> Result<Getter<'a>> {
    macro_rules! with {
        ($kind:ty => $datum:expr) => {
            with!(array.as_primitive::<$kind>(), $datum)
        };
        ($typed:expr, $datum:expr) => {{
            let typed = $typed;
            Box::new(move |row| $datum(typed.value(row)))
        }};
    }
    Ok(match array.data_type() {
        DataType::Null => Box::new(|_| Datum::Boolean(false)),
        DataType::Boolean => with!(array.as_boolean(), Datum::Boolean),
        DataType::Int8 => with!(Int8Type => long),
        DataType::Int16 => with!(Int16Type => long),
        DataType::UInt8 => with!(UInt8Type => long),
        DataType::UInt16 => with!(UInt16Type => long),
        DataType::UInt32 => with!(UInt32Type => long),
        // A decimal ranks above every long, as such a value does.
        DataType::UInt64 => with!(UInt64Type => |it: u64| {
            i64::try_from(it).map_or(Datum::Decimal(it.into()), Datum::Long)
        }),
        DataType::Float16 => with!(Float16Type => double),
        DataType::Float32 => with!(Float32Type => double),
        DataType::Decimal128(..) => with!(Decimal128Type => Datum::Decimal),
        DataType::Time32(TimeUnit::Millisecond) => with!(Time32MillisecondType => long),
        DataType::Time64(TimeUnit::Microsecond) => with!(Time64MicrosecondType => long),
        DataType::Time64(TimeUnit::Nanosecond) => with!(Time64NanosecondType => long),
        DataType::Timestamp(TimeUnit::Second, _) => with!(TimestampSecondType => long),
        DataType::Timestamp(TimeUnit::Millisecond, _) => with!(TimestampMillisecondType => long),
        DataType::Timestamp(TimeUnit::Nanosecond, _) => with!(TimestampNanosecondType => long),
        DataType::Utf8View => {
            with!(array.as_string_view(), |it: &'a str| Datum::Bytes(it.as_bytes()))
        }
        DataType::Binary => with!(array.as_binary::<i32>(), Datum::Bytes),
        DataType::LargeBinary => with!(array.as_binary::<i64>(), Datum::Bytes),
        DataType::BinaryView => with!(array.as_binary_view(), Datum::Bytes),
        DataType::FixedSizeBinary(_) => with!(array.as_fixed_size_binary(), Datum::Bytes),
        DataType::Dictionary(..) if array.as_any_dictionary().values().is_empty() => {
            Box::new(|_| Datum::Boolean(false))
        }
        DataType::Dictionary(..) => {
            let dictionary = array.as_any_dictionary();
            let keys = dictionary.normalized_keys();
            let values = visit(dictionary.values(), Boxed)?;
            Box::new(move |row| values(keys[row]))
        }
        other => return Err(Error::unsupported(format_args!("values of {other} cannot be read"))),
    })
}

fn long(value: impl Into<i64>) -> Datum<'static> {
    Datum::Long(value.into())
}

fn double(value: impl Into<f64>) -> Datum<'static> {
    Datum::Double(value.into())
}

/// Appends bytes that tell a row's value from all others of its type, also a nested one.
pub type KeyWriter<'a> = Box<dyn Fn(usize, &mut Vec<u8>) + 'a>;

/// For the types of the writer's chunks.
pub fn key_writer(array: &dyn Array) -> Result<KeyWriter<'_>> {
    fn items<'a, O: OffsetSizeTrait>(
        offsets: &'a [O],
        items: &'a dyn Array,
    ) -> Result<KeyWriter<'a>> {
        let item = key_writer(items)?;
        Ok(Box::new(move |row, key| {
            let rows = offsets[row].as_usize()..offsets[row + 1].as_usize();
            key.extend(rows.len().to_le_bytes());
            rows.for_each(|at| item(at, key));
        }))
    }
    let value: KeyWriter = match array.data_type() {
        DataType::LargeList(_) => {
            items(array.as_list::<i64>().offsets(), array.as_list::<i64>().values())?
        }
        DataType::Map(..) => items(array.as_map().offsets(), array.as_map().entries())?,
        DataType::Struct(_) => {
            let fields = array.as_struct().columns().iter().map(|it| key_writer(it));
            let fields = fields.collect::<Result<Vec<_>>>()?;
            Box::new(move |row, key| fields.iter().for_each(|field| field(row, key)))
        }
        _ => {
            let value = visit(array, Boxed)?;
            Box::new(move |row, key| Datum::append_key(Some(value(row)), key))
        }
    };
    Ok(Box::new(move |row, key| {
        if array.is_valid(row) {
            key.push(1);
            value(row, key)
        } else {
            key.push(0)
        }
    }))
}

struct Boxed;

impl<'a> Visitor<'a> for Boxed {
    type Output = Getter<'a>;

    fn visit(self, value: impl Fn(usize) -> Datum<'a> + 'a) -> Getter<'a> {
        Box::new(value)
    }
}

/// An array, and its nulls together with those of the structs around it.
pub struct Cells {
    pub array: ArrayRef,
    pub nulls: Option<NullBuffer>,
}

impl Cells {
    pub fn of(array: ArrayRef) -> Self {
        Self { nulls: array.logical_nulls(), array }
    }

    /// The innermost array of a column that was read for a
    /// [branch](super::schema::Field::end_of_branch).
    pub fn at_end_of(array: &ArrayRef) -> Self {
        match array.as_struct_opt().map(StructArray::columns) {
            Some([only]) => {
                let Self { array: inner, nulls } = Self::at_end_of(only);
                Self { array: inner, nulls: NullBuffer::union(array.nulls(), nulls.as_ref()) }
            }
            _ => Self::of(array.clone()),
        }
    }

    #[inline]
    pub fn is_valid(&self, row: usize) -> bool {
        self.nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row))
    }

    /// A function from a row to its value. For a nested value it tells only that it is not null.
    pub fn getter<'a>(&'a self) -> Result<impl Fn(usize) -> Option<Datum<'a>>> {
        let value: Getter = if self.is_nested() {
            Box::new(|_| Datum::Boolean(true))
        } else {
            visit(&self.array, Boxed)?
        };
        Ok(move |row| self.is_valid(row).then(|| value(row)))
    }

    pub fn is_nested(&self) -> bool {
        self.array.data_type().is_nested()
    }
}

/// Values that `kind` [holds](Primitive::holds), in its Arrow type.
pub fn array_of<'a>(
    kind: Primitive,
    values: impl Iterator<Item = Option<Datum<'a>>>,
) -> Result<ArrayRef> {
    macro_rules! all {
        ($variant:ident) => {
            values.map(|it| if let Some(Datum::$variant(it)) = it { Some(it) } else { None })
        };
    }
    fn typed<T: ArrowPrimitiveType>(
        kind: Primitive,
        values: impl Iterator<Item = Option<T::Native>>,
    ) -> ArrayRef {
        Arc::new(PrimitiveArray::<T>::from_iter(values).with_data_type(arrow_type_of(kind)))
    }
    let narrow = |it: Option<i64>| it.map(|it| it as i32);
    Ok(match (kind, arrow_type_of(kind)) {
        (Primitive::Unknown, _) => Arc::new(NullArray::new(values.count())),
        (Primitive::Boolean, _) => Arc::new(BooleanArray::from_iter(all!(Boolean))),
        (Primitive::Int, _) => typed::<Int32Type>(kind, all!(Long).map(narrow)),
        (Primitive::Date, _) => typed::<Date32Type>(kind, all!(Long).map(narrow)),
        (Primitive::Long, _) => typed::<Int64Type>(kind, all!(Long)),
        (Primitive::Time, _) => typed::<Time64MicrosecondType>(kind, all!(Long)),
        (Primitive::Timestamp { nanos: true, .. }, _) => {
            typed::<TimestampNanosecondType>(kind, all!(Long))
        }
        (Primitive::Timestamp { .. }, _) => typed::<TimestampMicrosecondType>(kind, all!(Long)),
        (Primitive::Float, _) => {
            typed::<Float32Type>(kind, all!(Double).map(|it| it.map(|it| it as f32)))
        }
        (Primitive::Double, _) => typed::<Float64Type>(kind, all!(Double)),
        (Primitive::Decimal { .. }, _) => typed::<Decimal128Type>(kind, all!(Decimal)),
        (_, DataType::FixedSizeBinary(size)) => {
            Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(all!(Bytes), size)?)
        }
        (Primitive::String, _) => {
            Arc::new(LargeStringArray::try_from_binary(LargeBinaryArray::from_iter(all!(Bytes)))?)
        }
        _ => Arc::new(LargeBinaryArray::from_iter(all!(Bytes))),
    })
}

/// Whether the type holds values of `kind` as they are. PyIceberg leaves such columns alone too.
pub fn fits(stored: &DataType, kind: Primitive) -> bool {
    match (stored, kind) {
        (DataType::Dictionary(_, values), _) => fits(values, kind),
        (DataType::UInt32, Primitive::Int) | (DataType::UInt64, Primitive::Long) => true,
        (DataType::Utf8 | DataType::Utf8View, Primitive::String) => true,
        (DataType::Binary | DataType::BinaryView, Primitive::Binary | Primitive::Opaque) => true,
        _ => *stored == arrow_type_of(kind),
    }
}

/// The stored values, as values of the table's type.
pub fn promoted(array: &ArrayRef, kind: Primitive) -> Result<ArrayRef> {
    if fits(array.data_type(), kind) { Ok(array.clone()) } else { converted(array, kind) }
}

/// The same, always in [the type's own Arrow type](arrow_type_of).
pub fn converted(array: &ArrayRef, kind: Primitive) -> Result<ArrayRef> {
    let stored = array.data_type();
    let convert = conversion(stored, kind)
        .ok_or_else(|| Error::corrupt(format_args!("a column of {stored} is no {kind}")))?;
    let cells = Cells::of(array.clone());
    let mut misfit = None;
    let values = (0..array.len()).map(cells.getter()?).map(|value| {
        let converted = convert(value?);
        misfit = misfit.or(value.filter(|_| converted.is_none()));
        converted
    });
    let converted = array_of(kind, values)?;
    match misfit {
        Some(value) => Err(Error::corrupt(format_args!("the value {value} is no {kind}"))),
        None => Ok(converted),
    }
}

/// From a stored value to the table's, if that has room. It keeps the values' order. Nanoseconds
/// are cut where the table has none.
pub fn conversion(
    stored: &DataType,
    kind: Primitive,
) -> Option<impl Fn(Datum<'_>) -> Option<Datum<'_>> + use<>> {
    let stored = if let DataType::Dictionary(_, values) = stored { values } else { stored };
    let units = nanos_of_unit(stored).zip(nanos_of_unit(&arrow_type_of(kind)));
    let more_digits = match stored {
        DataType::Decimal128(_, scale) => i32::from(kind.scale()) - i32::from(*scale),
        _ => 0,
    };
    let factor = 10_i128.checked_pow(more_digits.unsigned_abs())?;
    (fits(stored, kind) || may_promote(stored, kind)).then_some(for_any_value(move |datum| {
        let converted = match (datum, units) {
            (Datum::Long(time), Some((old, new))) if old >= new => {
                Datum::Long(time.checked_mul(old / new)?)
            }
            (Datum::Long(time), Some((old, new))) => Datum::Long(time / (new / old)),
            (Datum::Decimal(it), _) if more_digits >= 0 => Datum::Decimal(it.checked_mul(factor)?),
            (Datum::Decimal(it), _) => Datum::Decimal((it % factor == 0).then_some(it / factor)?),
            _ => datum,
        };
        (kind.holds(converted) || kind == Primitive::Opaque).then_some(converted)
    }))
}

/// A closure cannot say by itself that its result borrows from its argument.
fn for_any_value<F: Fn(Datum<'_>) -> Option<Datum<'_>>>(function: F) -> F {
    function
}

/// A dictionary is decoded with 32-bit keys. It gets those of the writer back if they have room.
pub fn with_keys_of(written: &DataType, array: ArrayRef) -> ArrayRef {
    fn with_keys<Key: ArrowDictionaryKeyType>(wide: &Int32DictionaryArray) -> Option<ArrayRef> {
        Key::Native::from_usize(wide.values().len().saturating_sub(1))?;
        let keys = wide.keys().unary::<_, Key>(|it| Key::Native::usize_as(it as usize));
        Some(Arc::new(DictionaryArray::try_new(keys, wide.values().clone()).ok()?))
    }
    let (DataType::Dictionary(keys, _), Some(wide)) = (written, array.as_dictionary_opt()) else {
        return array;
    };
    let rekeyed = match **keys {
        DataType::Int8 => with_keys::<Int8Type>(wide),
        DataType::Int16 => with_keys::<Int16Type>(wide),
        DataType::Int64 => with_keys::<Int64Type>(wide),
        DataType::UInt8 => with_keys::<UInt8Type>(wide),
        DataType::UInt16 => with_keys::<UInt16Type>(wide),
        DataType::UInt32 => with_keys::<UInt32Type>(wide),
        _ => None,
    };
    rekeyed.unwrap_or(array)
}

fn may_promote(stored: &DataType, kind: Primitive) -> bool {
    use DataType::*;
    match (stored, kind) {
        (Null, _) | (_, Primitive::Unknown) => true,
        (_, Primitive::Int | Primitive::Long) => stored.is_integer(),
        (Float16 | Float32, Primitive::Float | Primitive::Double) => true,
        // ORC has no type for times, and some writers leave the logical type out.
        (Int32, Primitive::Date) | (Int64 | Time32(_) | Time64(_), Primitive::Time) => true,
        (Date32 | Timestamp(..), Primitive::Timestamp { .. }) => true,
        (Decimal128(..), Primitive::Decimal { .. }) => true,
        (
            Utf8 | LargeUtf8 | Utf8View | Binary | LargeBinary | BinaryView | FixedSizeBinary(_),
            Primitive::String | Primitive::Binary | Primitive::Uuid | Primitive::Fixed(_),
        ) => true,
        _ => false,
    }
}

fn nanos_of_unit(data_type: &DataType) -> Option<i64> {
    let unit = match data_type {
        DataType::Date32 => return Some(NANOS_PER_DAY),
        DataType::Time32(unit) | DataType::Time64(unit) | DataType::Timestamp(unit, _) => unit,
        _ => return None,
    };
    Some(match unit {
        TimeUnit::Second => 1_000_000_000,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Microsecond => 1_000,
        TimeUnit::Nanosecond => 1,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const MICROS: Primitive = Primitive::Timestamp { nanos: false, zoned: false };
    const MONEY: Primitive = Primitive::Decimal { precision: 4, scale: 2 };

    fn decimal(unscaled: i128, scale: i8) -> Decimal128Array {
        Decimal128Array::from(vec![unscaled]).with_data_type(DataType::Decimal128(9, scale))
    }

    fn first(array: impl Array + 'static, kind: Primitive) -> Option<String> {
        let cells = Cells::of(promoted(&(Arc::new(array) as ArrayRef), kind).ok()?);
        let value = cells.getter().ok()?(0)?.to_string();
        fits(cells.array.data_type(), kind).then_some(value)
    }

    #[test]
    fn promotions() {
        let cases = [
            (first(Int8Array::from(vec![-3]), Primitive::Long), Some("-3")),
            (first(UInt32Array::from(vec![u32::MAX]), Primitive::Long), Some("4294967295")),
            (first(Int64Array::from(vec![1 << 31]), Primitive::Int), None),
            (first(Date32Array::from(vec![-1]), MICROS), Some("-86400000000")),
            (first(Date32Array::from(vec![i32::MAX]), MICROS), None),
            (first(TimestampNanosecondArray::from(vec![1999]), MICROS), Some("1")),
            (first(Time32MillisecondArray::from(vec![2]), Primitive::Time), Some("2000")),
            (first(decimal(15, 1), MONEY), Some("150")),
            (first(decimal(1500, 3), MONEY), Some("150")),
            (first(decimal(1501, 3), MONEY), None),
            (first(decimal(100, 0), MONEY), None),
            (first(Float64Array::from(vec![0.1]), Primitive::Float), None),
            (first(BinaryArray::from(vec![&b"\xff"[..]]), Primitive::String), None),
            (first(BinaryArray::from(vec![&b"ab"[..]]), Primitive::Fixed(2)), Some("ab")),
            (first(BinaryArray::from(vec![&b"ab"[..]]), Primitive::Uuid), None),
        ];
        for (at, (found, expected)) in cases.iter().enumerate() {
            assert_eq!(found.as_deref(), *expected, "case {at}");
        }
    }
}
