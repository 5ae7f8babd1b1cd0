//! Python's values into columns. A value that does not fit its type is an error.

use pyo3::exceptions::PyValueError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBytes, PyDict, PyString, PyType};

use super::ffi;
use super::values::{Object, decimal_class, uuid_class};
use crate::columns::column::{Column, Frame, Values, mismatch};
use crate::columns::maps::drop_repeated_keys;
use crate::spec::datum::Datum;
use crate::spec::fields::{FORMATS, Shape, summary};
use crate::spec::types::Primitive;
use crate::{Error, Result};

fn misfit(value: &Object, kind: impl std::fmt::Display) -> Error {
    let text = value.repr().map(|text| text.to_string()).unwrap_or_default();
    Error::invalid(format_args!("{text:.80} does not fit {kind}"))
}

/// Pushes a value in the form that PyIceberg holds it in, or `None`.
pub fn push_scalar(column: &mut Column, kind: Primitive, value: &Object) -> Result<()> {
    if value.is_none() {
        return column.push(None);
    }
    let py = value.py();
    let uuid_bytes;
    let datum = match kind {
        Primitive::Unknown | Primitive::Opaque => None,
        Primitive::Boolean => value.extract().ok().map(Datum::Boolean),
        Primitive::Float | Primitive::Double => value.extract().ok().map(Datum::Double),
        Primitive::Decimal { scale, .. } => unscaled(value, scale).ok().map(Datum::Decimal),
        Primitive::String => value
            .cast::<PyString>()
            .ok()
            .and_then(|text| text.to_str().ok())
            .map(|text| Datum::Bytes(text.as_bytes())),
        Primitive::Uuid if value.is_instance(uuid_class(py)?)? => {
            uuid_bytes = ffi::call(&uuid_class(py)?.getattr("bytes")?.getattr("fget")?, (value,))?;
            uuid_bytes.extract().ok().map(Datum::Bytes)
        }
        Primitive::Uuid | Primitive::Fixed(_) | Primitive::Binary => {
            return match value.extract::<std::borrow::Cow<[u8]>>() {
                Ok(bytes) if kind.holds(Datum::Bytes(&bytes)) => {
                    column.push(Some(Datum::Bytes(&bytes)))
                }
                _ => Err(misfit(value, kind)),
            };
        }
        _ => value.extract().ok().map(Datum::Long),
    };
    column.push(Some(datum.filter(|datum| kind.holds(*datum)).ok_or_else(|| misfit(value, kind))?))
}

/// A `Decimal` times ten to the `scale`, if that is a whole number.
fn unscaled(value: &Object, scale: u8) -> PyResult<i128> {
    let inexact = || PyValueError::new_err("not a decimal of this scale");
    if !value.is_instance(decimal_class(value.py())?)? {
        return Err(inexact());
    }
    let (sign, digits, exponent): (u8, Vec<u8>, i64) = value.call_method0("as_tuple")?.extract()?;
    let shift = exponent.saturating_add(scale.into());
    let (whole, fraction) =
        digits.split_at(digits.len().saturating_add_signed(shift.min(0) as isize));
    let zeros = std::iter::repeat_n(&0, shift.clamp(0, 40) as usize);
    let magnitude = whole
        .iter()
        .chain(zeros)
        .try_fold(0_i128, |sum, digit| sum.checked_mul(10)?.checked_add((*digit).into()));
    let magnitude =
        magnitude.filter(|_| fraction.iter().all(|digit| *digit == 0)).ok_or_else(inexact)?;
    Ok(if sign == 0 { magnitude } else { -magnitude })
}

/// Pushes a field's value. After an error the column must be cleared.
pub fn push(column: &mut Column, shape: Shape, value: &Object) -> Result<()> {
    match shape {
        _ if value.is_none() => column.push(None),
        Shape::Scalar(kind) => push_scalar(column, kind, value),
        Shape::Code(max) => match value.extract::<i32>() {
            Ok(code) if (0..=max).contains(&code) => column.push(Some(Datum::Long(code.into()))),
            _ => Err(misfit(value, format_args!("the range 0 to {max}"))),
        },
        Shape::Format => {
            let name = value.extract::<&str>().unwrap_or_default();
            let known = FORMATS.iter().find(|known| known.eq_ignore_ascii_case(name));
            column.push(Some(Datum::Bytes(
                known.ok_or_else(|| misfit(value, "a file format"))?.as_bytes(),
            )))
        }
        Shape::List { element, .. } => {
            push_items(column, |items| each_item(value, |item| push_scalar(items, element, item)))
        }
        Shape::Map { .. } => {
            push_items(column, |pairs| push_pairs(pairs, value))?;
            drop_repeated_keys(column)
        }
        Shape::Summaries { .. } => push_items(column, |summaries| {
            let shapes = || summary::FIELDS.iter().map(|field| field.shape);
            each_item(value, |item| push_record(summaries, shapes(), item))
        }),
        Shape::Partition => Err(mismatch()),
    }
}

fn each_item(items: &Object, mut each: impl FnMut(&Object) -> Result<()>) -> Result<()> {
    items.try_iter().map_err(|_| misfit(items, "a list"))?.try_for_each(|item| each(&item?))
}

fn push_items(column: &mut Column, fill: impl FnOnce(&mut Column) -> Result<()>) -> Result<()> {
    let Values::List(offsets, items) = &mut column.values else { return Err(mismatch()) };
    fill(items)?;
    offsets.end_row(items.count());
    Ok(())
}

/// Pushes a PyIceberg `Record`, or any sequence, into a struct column.
pub fn push_record(
    column: &mut Column,
    shapes: impl Iterator<Item = Shape>,
    record: &Object,
) -> Result<()> {
    let Values::Struct(Frame { count, columns }) = &mut column.values else {
        return Err(mismatch());
    };
    let items =
        record.getattr_opt(intern!(record.py(), "_data"))?.unwrap_or_else(|| record.clone());
    // Files of an unpartitioned table come with None as well as with an empty record.
    if !(items.is_none() && columns.is_empty()) && items.len().ok() != Some(columns.len()) {
        return Err(misfit(record, format_args!("a record of {} fields", columns.len())));
    }
    for (index, (column, shape)) in columns.iter_mut().zip(shapes).enumerate() {
        push(column, shape, &items.get_item(index)?)?;
    }
    *count += 1;
    Ok(())
}

fn push_pairs(pairs: &mut Column, mapping: &Object) -> Result<()> {
    let Values::Struct(Frame { count, columns }) = &mut pairs.values else {
        return Err(mismatch());
    };
    let [Column { values: Values::Int(keys), .. }, values] = &mut columns[..] else {
        return Err(mismatch());
    };
    each_pair(mapping, |key, value| {
        keys.push(key.extract().map_err(|_| misfit(key, "a field id"))?);
        if let Values::Long(counts) = &mut values.values {
            counts.push(value.extract().map_err(|_| misfit(value, Primitive::Long))?);
            return Ok(());
        }
        match (&mut values.values, value.cast_exact::<PyBytes>()) {
            (Values::Bytes(bounds), Ok(bound)) => bounds.push(bound.as_bytes()),
            _ if value.is_none() => return Err(misfit(value, Primitive::Binary)),
            _ => push_scalar(values, Primitive::Binary, value)?,
        }
        Ok(())
    })?;
    *count = keys.len();
    Ok(())
}

fn each_pair(mapping: &Object, mut each: impl FnMut(&Object, &Object) -> Result<()>) -> Result<()> {
    static LAZY_DICT: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    let py = mapping.py();
    if let Ok(dict) = mapping.cast::<PyDict>() {
        return dict.iter().try_for_each(|(key, value)| each(&key, &value));
    }
    // Stock PyIceberg reads counts into this class, which takes a Python call for each key. It has
    // them in runs, where each key is followed by its value.
    if mapping.get_type().is(LAZY_DICT.import(py, "pyiceberg.utils.lazydict", "LazyDict")?) {
        return each_item(&mapping.getattr(intern!(py, "_contents"))?, |run| {
            let mut items = run.try_iter()?;
            while let Some(key) = items.next() {
                each(&key?, &items.next().ok_or_else(|| misfit(mapping, "a map"))??)?;
            }
            Ok(())
        });
    }
    if !mapping.hasattr(intern!(py, "items"))? {
        return Err(misfit(mapping, "a map"));
    }
    let dict = ffi::call(&py.get_type::<PyDict>(), (mapping,))?;
    dict.cast::<PyDict>()
        .map_err(PyErr::from)?
        .iter()
        .try_for_each(|(key, value)| each(&key, &value))
}
