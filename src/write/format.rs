//! Encodes one record of a manifest or a list.

use crate::avro::writer::{put_array, put_bytes, put_long};
use crate::columns::column::{Column, Values, mismatch};
use crate::spec::datum::Datum;
use crate::spec::fields::{
    Field, FileKind, ManifestContent, Shape, Stored, entry, manifest_file, summary,
};
use crate::spec::partition::PartitionField;
use crate::spec::types::Primitive;
use crate::{Error, Result};

/// V1 requires `block_size_in_bytes`, which no reader uses. This is what Java writes.
const V1_BLOCK_SIZE: i64 = 64 << 20;

/// The kind of file to write.
pub struct Format {
    pub kind: FileKind,
    pub version: u8,
    pub content: ManifestContent,
    pub partition: Vec<PartitionField>,
}

/// A value: a column, and a row of it.
pub type Cell<'a> = (&'a Column, usize);

impl Format {
    pub fn of_list(version: u8) -> Self {
        Self {
            kind: FileKind::List,
            version,
            content: ManifestContent::Data,
            partition: Vec::new(),
        }
    }

    /// Appends a record, given its value at each position of the field table.
    pub fn encode<'a>(&self, out: &mut Vec<u8>, cell: impl Fn(usize) -> Cell<'a>) -> Result<()> {
        for (position, field) in self.kind.fields().iter().enumerate() {
            if self.stored(field) != Stored::No || !self.is_implied(position) {
                self.put_field(out, field, cell(position))
                    .map_err(|error| error.in_field(field.name()))?;
            }
            if self.has_block_size_after(field) {
                put_long(out, V1_BLOCK_SIZE);
            }
        }
        Ok(())
    }

    pub(super) fn stored(&self, field: &Field) -> Stored {
        let is_for_deletes = field.id == entry::FIELDS[entry::REFERENCED_DATA_FILE].id;
        if is_for_deletes && self.version == 2 && self.content == ManifestContent::Data {
            Stored::No
        } else {
            field.stored[usize::from(self.version - 1)]
        }
    }

    pub(super) fn has_block_size_after(&self, field: &Field) -> bool {
        self.version == 1 && field.id == entry::FIELDS[entry::FILE_SIZE].id
    }

    /// Whether a field that is not stored may be dropped: the list tells it, or V1 has no such notion.
    fn is_implied(&self, position: usize) -> bool {
        match self.kind {
            FileKind::Manifest => matches!(
                position,
                entry::SPEC_ID | entry::SEQUENCE_NUMBER | entry::FILE_SEQUENCE_NUMBER
            ),
            FileKind::List => matches!(
                position,
                manifest_file::SEQUENCE_NUMBER | manifest_file::MIN_SEQUENCE_NUMBER
            ),
        }
    }

    fn put_field(&self, out: &mut Vec<u8>, field: &Field, (column, row): Cell) -> Result<()> {
        let stored = self.stored(field);
        let is_null = column.is_null(row);
        match stored {
            Stored::No if is_blank(field, (column, row)) => return Ok(()),
            Stored::No => return Err(self.cannot_express()),
            Stored::Required if is_null => return Err(Error::invalid("a required value is None")),
            Stored::Required => {}
            Stored::Optional => put_long(out, (!is_null).into()),
        }
        match field.shape {
            _ if is_null => Ok(()),
            Shape::Format if self.version < 3 && column.bytes(row) == Some(b"PUFFIN") => {
                Err(self.cannot_express())
            }
            Shape::Format => put_scalar(out, Primitive::String, column.datum(row)),
            Shape::Code(_) => put_scalar(out, Primitive::Int, column.datum(row)),
            Shape::Scalar(kind) => put_scalar(out, kind, column.datum(row)),
            Shape::List { element, .. } => {
                let (items, range) = column.items(row).ok_or_else(mismatch)?;
                put_array(out, range, |out, at| put_scalar(out, element, items.datum(at)))
            }
            Shape::Map { .. } => {
                let (keys, values, range) = column.pairs(row).ok_or_else(mismatch)?;
                match &values.values {
                    Values::Long(counts) => {
                        let pairs = keys[range.clone()].iter().zip(&counts[range]);
                        put_array(out, pairs, |out, (key, count)| {
                            put_long(out, (*key).into());
                            put_long(out, *count);
                            Ok(())
                        })
                    }
                    Values::Bytes(bounds) => put_array(out, range, |out, at| {
                        put_long(out, keys[at].into());
                        put_bytes(out, bounds.get(at));
                        Ok(())
                    }),
                    _ => Err(mismatch()),
                }
            }
            Shape::Partition => {
                self.partition.iter().zip(column.fields()).try_for_each(|(field, values)| {
                    if !matches!(field.kind, Primitive::Unknown | Primitive::Opaque) {
                        put_long(out, (!values.is_null(row)).into());
                    }
                    let put = |value| put_scalar(out, field.kind, Some(value));
                    values
                        .datum(row)
                        .map_or(Ok(()), put)
                        .map_err(|error| error.in_field(&field.name))
                })
            }
            Shape::Summaries { .. } => {
                let (summaries, range) = column.items(row).ok_or_else(mismatch)?;
                put_array(out, range, |out, at| {
                    summary::FIELDS.iter().zip(summaries.fields()).try_for_each(
                        |(field, column)| {
                            self.put_field(out, field, (column, at))
                                .map_err(|error| error.in_field(field.name()))
                        },
                    )
                })
            }
        }
    }

    fn cannot_express(&self) -> Error {
        let file = match self.kind {
            FileKind::List => "manifest list",
            FileKind::Manifest if self.content == ManifestContent::Deletes => "delete manifest",
            FileKind::Manifest => "data manifest",
        };
        Error::invalid(format_args!("a V{} {file} cannot hold this value", self.version))
    }
}

/// Whether a reader gets the same meaning if the field is left out.
fn is_blank(field: &Field, (column, row): Cell) -> bool {
    column.is_null(row)
        || column.items(row).is_some_and(|(_, range)| range.is_empty())
        || matches!(field.shape, Shape::Code(_)) && column.long(row) == Some(0)
}

/// The fewest bytes that hold every decimal of this precision.
pub fn decimal_size(precision: u8) -> usize {
    let bits_with_sign = (10_u128.pow(precision.into()) - 1).ilog2() + 2;
    bits_with_sign.div_ceil(8) as usize
}

#[inline]
fn put_scalar(out: &mut Vec<u8>, kind: Primitive, value: Option<Datum>) -> Result<()> {
    let value = value.filter(|value| kind.holds(*value));
    match (
        value.ok_or_else(|| Error::invalid(format_args!("the value does not fit {kind}")))?,
        kind,
    ) {
        (Datum::Long(value), _) => put_long(out, value),
        (Datum::Bytes(bytes), Primitive::Uuid | Primitive::Fixed(_)) => out.extend(bytes),
        (Datum::Bytes(bytes), _) => put_bytes(out, bytes),
        (Datum::Boolean(value), _) => out.push(value.into()),
        (Datum::Double(value), Primitive::Float) => out.extend((value as f32).to_le_bytes()),
        (Datum::Double(value), _) => out.extend(value.to_le_bytes()),
        (Datum::Decimal(value), Primitive::Decimal { precision, .. }) => {
            out.extend(&value.to_be_bytes()[16 - decimal_size(precision)..]);
        }
        (Datum::Decimal(_), _) => return Err(mismatch()),
    }
    Ok(())
}
