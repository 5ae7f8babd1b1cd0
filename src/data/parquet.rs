//! Parquet's footers and row groups, decoded by the `parquet` crate.

use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use arrow_schema::{DataType, FieldRef, Fields, TimeUnit};
use bytes::Bytes;
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, RowGroups, RowSelection};
use parquet::arrow::{
    ARROW_SCHEMA_META_KEY, FieldLevels, ProjectionMask, parquet_to_arrow_field_levels,
    parquet_to_arrow_schema,
};
use parquet::basic::Type;
use parquet::column::page::{PageIterator, PageReader};
use parquet::errors::ParquetError;
use parquet::file::metadata::{
    ColumnChunkMetaData, FileMetaData, FooterTail, KeyValue, ParquetMetaData,
    ParquetMetaDataOptions, ParquetMetaDataReader, ParquetStatisticsPolicy, RowGroupMetaData,
};
use parquet::schema::types::{SchemaDescPtr, SchemaDescriptor};

use super::input::Input;
use super::layout::{Stored, children_of};
use super::pages::pages_of;
use super::schema::{Columns, Field, Kind, MappedField};
use crate::spec::types::Primitive;
use crate::{Error, Result, limits};

/// The footer's length and the magic.
const TAIL_BYTES: usize = 8;

/// What a batch should take, and the most rows that it has.
const BATCH_BYTES: u64 = 16 << 20;
pub const BATCH_ROWS: usize = 1 << 17;

/// So many stay under 2 GB, even if each is as long as a dictionary's page usually gets.
const FEW_VALUES: i64 = 1_000;

impl From<ParquetError> for Error {
    fn from(error: ParquetError) -> Self {
        match error {
            ParquetError::External(inner) => inner.downcast().map_or_else(Self::corrupt, |it| *it),
            ParquetError::NYI(feature) => Self::unsupported(feature),
            other => Self::corrupt(other),
        }
    }
}

/// How many of a file's last bytes its footer takes.
pub fn footer_bytes(end: &[u8]) -> Result<usize> {
    let tail = end.last_chunk().and_then(|tail| FooterTail::try_new(tail).ok());
    match tail.ok_or_else(|| Error::corrupt("it is no Parquet file, or is cut short"))? {
        tail if tail.is_encrypted_footer() => Err(Error::unsupported("it is encrypted")),
        tail if tail.metadata_length() > limits::BLOCK_BYTES => {
            Err(Error::limit("a footer's size in bytes", limits::BLOCK_BYTES))
        }
        tail => Ok(tail.metadata_length() + TAIL_BYTES),
    }
}

pub fn decode_footer(end: &Bytes, with_statistics: bool) -> Result<ParquetMetaData> {
    let start = end.len().checked_sub(footer_bytes(end)?);
    let start = start.ok_or_else(|| Error::corrupt("its footer is longer than the file"))?;
    let mut options =
        ParquetMetaDataOptions::new().with_encoding_stats_policy(ParquetStatisticsPolicy::SkipAll);
    if !with_statistics {
        options.set_column_stats_policy(ParquetStatisticsPolicy::SkipAll);
    }
    let footer = &end[start..end.len() - TAIL_BYTES];
    let footer = ParquetMetaDataReader::decode_metadata_with_options(footer, Some(&options))?;
    without_false_dictionaries(footer)
}

/// Some writers give a dictionary's offset as 0 where there is none.
fn without_false_dictionaries(footer: ParquetMetaData) -> Result<ParquetMetaData> {
    let is_false = |chunk: &ColumnChunkMetaData| chunk.dictionary_page_offset() == Some(0);
    if !footer.row_groups().iter().flat_map(RowGroupMetaData::columns).any(is_false) {
        return Ok(footer);
    }
    let mut footer = footer.into_builder();
    let mut groups = footer.take_row_groups();
    let chunks = groups.iter_mut().flat_map(RowGroupMetaData::columns_mut);
    for chunk in chunks.filter(|it| is_false(it)) {
        *chunk = chunk.clone().into_builder().set_dictionary_page_offset(None).build()?;
    }
    Ok(footer.set_row_groups(groups).build())
}

/// Most of a table's files share a few schemas, and each takes longer to work out than a small
/// file takes to read.
#[derive(Default)]
pub struct Layouts(Mutex<Vec<Arc<Layout>>>);

impl Layouts {
    pub fn of(&self, file: &FileMetaData, mapping: Option<&[MappedField]>) -> Result<Arc<Layout>> {
        let mut pairs = file.key_value_metadata().into_iter().flatten();
        let hint = pairs.find(|it| it.key == ARROW_SCHEMA_META_KEY);
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let is_same = |it: &&Arc<Layout>| {
            it.hint.as_ref() == hint && it.schema.root_schema() == file.schema()
        };
        // A hint may differ in each file, by what pandas notes there.
        if let Some(layout) = known.iter().rev().take(8).find(is_same) {
            return Ok(layout.clone());
        }
        let layout = Arc::new(Layout::new(file.schema_descr_ptr(), hint.cloned(), mapping)?);
        known.push(layout.clone());
        Ok(layout)
    }
}

pub struct Layout {
    schema: SchemaDescPtr,
    /// The Arrow schema that the writer had.
    hint: Option<KeyValue>,
    pub fields: Fields,
    pub stored: Stored,
    decoders: Mutex<Vec<Arc<Decoder>>>,
}

/// How to read the leaves of some of the table's fields.
pub struct Decoder {
    wanted: Columns,
    leaves: Vec<usize>,
    levels: FieldLevels,
    /// What its batches hold.
    pub stored: Stored,
}

impl Layout {
    fn new(
        schema: SchemaDescPtr,
        hint: Option<KeyValue>,
        mapping: Option<&[MappedField]>,
    ) -> Result<Self> {
        let plain = parquet_to_arrow_schema(&schema, None)?.fields;
        let hinted = parquet_to_arrow_schema(&schema, Some(&Vec::from_iter(hint.clone())));
        let hinted = hinted.map_or_else(|_| plain.clone(), |it| it.fields);
        let fields = map_types(&plain, &hinted, &mut 0, &|plain, hinted, leaf| {
            stored_type(plain, hinted, &schema, leaf)
        });
        let mut stored = Stored::root(&fields);
        if stored.leaves.len() != schema.num_columns() {
            return Err(Error::unsupported("its schema has a group of no Iceberg type"));
        }
        stored.guess_ids(mapping);
        Ok(Self { schema, hint, fields, stored, decoders: Mutex::default() })
    }

    pub fn decoder(&self, wanted: &Columns) -> Result<Arc<Decoder>> {
        let mut known = self.decoders.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(decoder) = known.iter().find(|it| Arc::ptr_eq(&it.wanted, wanted)) {
            return Ok(decoder.clone());
        }
        let mut marks = vec![false; self.stored.leaves.len()];
        let mut asked = Vec::new();
        self.stored.mark_fields(wanted, &mut marks);
        leaves_of(&self.stored, wanted, &mut asked);
        let fields = map_types(&self.fields, &self.fields, &mut 0, &|own, _, leaf| {
            let field = asked.iter().find(|(at, _)| *at == leaf && !own.is_nested());
            asked_type(own, field.map(|it| it.1), is_int96(&self.schema, leaf))
        });
        let leaves: Vec<_> = (0..marks.len()).filter(|leaf| marks[*leaf]).collect();
        let mask = ProjectionMask::leaves(&self.schema, leaves.iter().copied());
        let levels = parquet_to_arrow_field_levels(&self.schema, mask, Some(&fields))?;
        let stored = self.stored.pruned(&marks);
        let decoder = Arc::new(Decoder { wanted: wanted.clone(), leaves, levels, stored });
        known.push(decoder.clone());
        Ok(decoder)
    }
}

/// The same fields, with the types that `choose` gives for each type, its twin and its first leaf.
fn map_types(
    fields: &[FieldRef],
    twins: &[FieldRef],
    leaf: &mut usize,
    choose: &dyn Fn(&DataType, &DataType, usize) -> DataType,
) -> Fields {
    let mapped = fields.iter().enumerate().map(|(at, field)| {
        let own = field.data_type();
        let twin = twins.get(at).unwrap_or(field).data_type();
        let chosen = choose(own, twin, *leaf);
        *leaf += usize::from(!own.is_nested());
        let children = map_types(children_of(own), children_of(twin), leaf, choose);
        let data_type = match chosen {
            DataType::Struct(_) => DataType::Struct(children),
            DataType::List(_) => DataType::List(children[0].clone()),
            DataType::LargeList(_) => DataType::LargeList(children[0].clone()),
            DataType::Map(entries, is_sorted) => {
                let entries = (*entries).clone().with_data_type(DataType::Struct(children));
                DataType::Map(entries.into(), is_sorted)
            }
            other => other,
        };
        let is_ordered = twins.get(at).and_then(|it| it.dict_is_ordered()) == Some(true);
        (**field).clone().with_data_type(data_type).with_dict_is_ordered(is_ordered)
    });
    mapped.collect()
}

/// The plain type, or the writer's Arrow type if PyArrow restores that and it changes no value.
fn stored_type(
    plain: &DataType,
    hint: &DataType,
    schema: &SchemaDescriptor,
    leaf: usize,
) -> DataType {
    use DataType::*;
    match (plain, hint) {
        (Utf8, LargeUtf8 | Utf8View) | (Binary, LargeBinary | BinaryView) => hint.clone(),
        (Utf8 | Binary, Dictionary(keys, _)) => Dictionary(keys.clone(), plain.clone().into()),
        (List(element), LargeList(_)) => LargeList(element.clone()),
        // Nanoseconds would end in the year 2262.
        (Timestamp(..), _) if is_int96(schema, leaf) => Timestamp(TimeUnit::Microsecond, None),
        _ => plain.clone(),
    }
}

/// What the decoder is asked for. `field` is known for a column that is in no list or map.
fn asked_type(stored: &DataType, field: Option<&Field>, is_int96: bool) -> DataType {
    use DataType::*;
    let dictionary = |values| Dictionary(Box::new(Int32), Box::new(values));
    let as_dictionary = field.is_some_and(|it| it.as_dictionary);
    let has_nanos =
        |it: &Field| matches!(it.kind, Kind::Primitive(Primitive::Timestamp { nanos: true, .. }));
    match stored {
        // A file can have more values than the writer's keys had room for.
        Dictionary(_, values) => dictionary((**values).clone()),
        Utf8 | LargeUtf8 | Utf8View if as_dictionary => dictionary(Utf8),
        Binary | LargeBinary | BinaryView if as_dictionary => dictionary(Binary),
        Timestamp(..) if is_int96 && field.is_some_and(has_nanos) => {
            Timestamp(TimeUnit::Nanosecond, None)
        }
        _ => stored.clone(),
    }
}

fn is_int96(schema: &SchemaDescriptor, leaf: usize) -> bool {
    schema.columns().get(leaf).is_some_and(|it| it.physical_type() == Type::INT96)
}

/// The wanted primitive fields that are in no list or map, each with its leaf.
fn leaves_of<'a>(stored: &Stored, wanted: &'a [Field], found: &mut Vec<(usize, &'a Field)>) {
    for field in wanted {
        match (stored.child(field.id), field.kind) {
            (Some(child), Kind::Primitive(_)) => found.push((child.leaves.start, field)),
            (Some(child), Kind::Struct) => leaves_of(child, &field.children, found),
            _ => {}
        }
    }
}

impl Decoder {
    pub fn reads_nothing(&self) -> bool {
        self.leaves.is_empty()
    }

    pub fn ranges(&self, group: &RowGroupMetaData) -> Result<Vec<Range<u64>>> {
        let range = |leaf: &usize| {
            let chunk = group.columns().get(*leaf)?;
            let start = chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset());
            let end = start.checked_add(chunk.compressed_size()).filter(|it| *it >= start)?;
            Some(u64::try_from(start).ok()?..end as u64)
        };
        let ranges = self.leaves.iter().map(range).collect::<Option<_>>();
        ranges.ok_or_else(|| Error::corrupt("a column's place in the file is not valid"))
    }

    pub fn read(
        &self,
        input: &Input,
        file: &ParquetMetaData,
        group: usize,
        selection: Option<RowSelection>,
    ) -> Result<ParquetRecordBatchReader> {
        let group = OneGroup { input, file, group: file.row_group(group) };
        self.ranges(group.group)?;
        let rows = group.num_rows().max(1);
        let mut bytes = 0_u64;
        for leaf in &self.leaves {
            bytes = bytes.saturating_add(decoded_bytes(input, group.group.column(*leaf), rows)?);
        }
        let row_bytes = bytes / rows as u64;
        let batch_rows = ((BATCH_BYTES / row_bytes.max(1)) as usize).clamp(1, BATCH_ROWS.min(rows));
        let levels = &self.levels;
        Ok(ParquetRecordBatchReader::try_new_with_row_groups(
            levels, &group, batch_rows, selection,
        )?)
    }
}

/// An estimate. Where the footer does not tell how long the values of a dictionary are, it looks.
fn decoded_bytes(input: &Input, chunk: &ColumnChunkMetaData, rows: usize) -> Result<u64> {
    let told = chunk.unencoded_byte_array_data_bytes();
    let mut value_bytes = size_of::<i64>();
    if told.is_none()
        && chunk.column_type() == Type::BYTE_ARRAY
        && chunk.num_values() > FEW_VALUES
        && chunk.dictionary_page_offset().is_some()
        && let Some(page) = pages_of(input, chunk, rows)?.get_next_page()?
    {
        value_bytes = page.buffer().len() / page.num_values().max(1) as usize;
    }
    let values = chunk.num_values().saturating_mul(value_bytes as i64);
    Ok(chunk.uncompressed_size().max(told.unwrap_or(0)).max(values) as u64)
}

struct OneGroup<'a> {
    input: &'a Input,
    file: &'a ParquetMetaData,
    group: &'a RowGroupMetaData,
}

impl RowGroups for OneGroup<'_> {
    fn num_rows(&self) -> usize {
        self.group.num_rows() as usize
    }

    fn column_chunks(&self, leaf: usize) -> Result<Box<dyn PageIterator>, ParquetError> {
        let pages = pages_of(self.input, self.group.column(leaf), self.num_rows())?;
        Ok(Box::new(OneChunk(Some(pages))))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(std::iter::once(self.group))
    }

    fn metadata(&self) -> &ParquetMetaData {
        self.file
    }
}

struct OneChunk(Option<Box<dyn PageReader>>);

impl Iterator for OneChunk {
    type Item = Result<Box<dyn PageReader>, ParquetError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.take().map(Ok)
    }
}

impl PageIterator for OneChunk {}
