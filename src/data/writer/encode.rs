//! Encodes one top-level column of one row group.

use std::hash::BuildHasher;
use std::io::Sink;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_schema::{DataType, Schema, SchemaRef};
use bytes::Bytes;
use foldhash::fast::FixedState;
use foldhash::{HashMap, HashSet};
use parquet::arrow::arrow_writer::{ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::basic::{BrotliLevel, Compression, GzipLevel, Type as Physical};
use parquet::column::writer::ColumnCloseResult;
use parquet::file::properties::{WriterProperties, WriterPropertiesBuilder};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::{SchemaDescriptor, Type, TypePtr};

use super::pages::Collector;
use super::shape::{Shape, parquet_type};
use crate::data::layout::Stored;
use crate::data::metrics::{Leaf, MetricsMode, MetricsModes, leaves_of};
use crate::data::values::Cells;
use crate::spec::datum::Datum;
use crate::spec::types::Primitive;
use crate::{Error, Result};

/// The length that a footer's bounds are cut to, unless the entry needs more.
const BOUND_BYTES: usize = 64;

#[derive(Clone, Copy, PartialEq)]
pub enum Codec {
    Uncompressed,
    Snappy,
    Gzip,
    Brotli,
    Lz4,
    Zstd,
}

#[derive(Clone)]
pub struct ParquetSettings {
    pub codec: Codec,
    pub level: Option<i32>,
    pub group_rows: usize,
    pub group_bytes: usize,
    pub page_rows: usize,
    pub page_bytes: usize,
    /// With 0, no column has a dictionary.
    pub dictionary_bytes: usize,
    /// By field id: the share of false positives.
    pub bloom_filters: HashMap<i32, f64>,
    pub bloom_filter_bytes: usize,
    pub metrics: MetricsModes,
}

pub struct EncodedChunk {
    pub bytes: Bytes,
    pub close: ColumnCloseResult,
}

pub struct Encoder {
    pub schema: TypePtr,
    pub leaves: Vec<Leaf>,
    pub settings: ParquetSettings,
    columns: Vec<ColumnEncoder>,
    zstd_level: Option<i32>,
}

struct ColumnEncoder {
    schema: SchemaRef,
    /// Files of this column alone, without dictionaries and with. They only lend their properties.
    templates: [SerializedFileWriter<Sink>; 2],
}

impl Encoder {
    pub fn new(shape: &Shape, settings: &ParquetSettings) -> Result<Self> {
        let root =
            |fields| Type::group_type_builder("table").with_fields(fields).build().map(Arc::new);
        let types = shape.named.iter().map(parquet_type).collect::<Result<Vec<_>>>()?;
        let leaves = leaves_of(&Stored::root(shape.schema.fields()), &shape.fields);
        let schema = root(types.clone())?;
        let properties = properties(settings, &SchemaDescriptor::new(schema.clone()), &leaves)?;
        let properties =
            [false, true].map(|it| Arc::new(properties.clone().set_dictionary_enabled(it).build()));
        let columns = types.into_iter().zip(shape.schema.fields()).map(|(own, field)| {
            let own = root(vec![own])?;
            let [plain, with_dictionary] = properties
                .clone()
                .map(|it| SerializedFileWriter::new(std::io::sink(), own.clone(), it));
            let schema = Schema::new([field.clone()]).into();
            Ok(ColumnEncoder { schema, templates: [plain?, with_dictionary?] })
        });
        // Level 1 is PyArrow's default.
        let zstd_level = (settings.codec == Codec::Zstd).then_some(settings.level.unwrap_or(1));
        let columns = columns.collect::<Result<_>>()?;
        Ok(Self { schema, leaves, settings: settings.clone(), columns, zstd_level })
    }

    pub fn columns(&self) -> usize {
        self.columns.len()
    }

    /// One chunk for each of the column's leaves.
    pub fn encode(&self, column: usize, arrays: &[ArrayRef]) -> Result<Vec<EncodedChunk>> {
        let ColumnEncoder { schema, templates } = &self.columns[column];
        let count = templates[0].schema_descr().num_columns();
        let collector = Collector::new(count, self.zstd_level);
        let leaves: Vec<_> = arrays.iter().map(leaf_arrays).collect();
        let mut made = [Vec::new(), Vec::new()];
        let mut writers = Vec::<ArrowColumnWriter>::new();
        for leaf in 0..count {
            let cells: Vec<_> = leaves.iter().map(|it| Cells::of(it[leaf].clone())).collect();
            let choice = usize::from(self.settings.dictionary_bytes > 0 && has_repeats(&cells)?);
            if made[choice].is_empty() {
                let factory =
                    ArrowRowGroupWriterFactory::try_new(&templates[choice], schema.clone())?;
                let factory = factory.with_page_store_factory(Arc::new(collector.clone()));
                made[choice] = factory.create_column_writers(0)?.into_iter().map(Some).collect();
            }
            writers.extend(made[choice][leaf].take());
        }
        for array in arrays {
            for (writer, leaf) in writers.iter_mut().zip(compute_leaves(schema.field(0), array)?) {
                writer.write(&leaf)?;
            }
        }
        let chunks = writers.into_iter().enumerate().map(|(leaf, writer)| {
            let mut close = writer.close()?.close().clone();
            Ok(EncodedChunk { bytes: collector.take(leaf, &mut close)?, close })
        });
        chunks.collect()
    }
}

fn properties(
    settings: &ParquetSettings,
    schema: &SchemaDescriptor,
    leaves: &[Leaf],
) -> Result<WriterPropertiesBuilder> {
    let level = |default: i32| settings.level.unwrap_or(default) as u32;
    let compression = match settings.codec {
        Codec::Uncompressed | Codec::Zstd => Ok(Compression::UNCOMPRESSED),
        Codec::Snappy => Ok(Compression::SNAPPY),
        Codec::Lz4 => Ok(Compression::LZ4_RAW),
        Codec::Gzip => GzipLevel::try_new(level(6)).map(Compression::GZIP),
        Codec::Brotli => BrotliLevel::try_new(level(8)).map(Compression::BROTLI),
    };
    let bound_bytes = |leaf: &Leaf| match (leaf.kind, settings.metrics.get(&leaf.id)) {
        (Primitive::Fixed(size), _) => size,
        (kind, Some(MetricsMode::Full)) if kind.is_bytes() => usize::MAX,
        // A character has up to four bytes, and one more shows that the value goes on.
        (_, Some(MetricsMode::Truncate(length))) => length.saturating_add(1).saturating_mul(4),
        _ => 0,
    };
    let mut builder = WriterProperties::builder()
        .set_compression(compression.map_err(Error::invalid)?)
        .set_data_page_row_count_limit(settings.page_rows.max(1))
        .set_write_batch_size(settings.page_rows.clamp(1, 1000))
        .set_data_page_size_limit(settings.page_bytes.max(1))
        .set_dictionary_page_size_limit(settings.dictionary_bytes.max(1))
        .set_statistics_truncate_length(leaves.iter().map(bound_bytes).chain([BOUND_BYTES]).max());
    for leaf in leaves {
        let column = schema.column(leaf.position);
        let wanted = settings.bloom_filters.get(&leaf.id);
        if let Some(&share) = wanted.filter(|_| column.physical_type() != Physical::BOOLEAN) {
            // The most values that a split-block filter of this size takes. It is folded if fewer come.
            let values = -(settings.bloom_filter_bytes as f64) * (1.0 - share.powf(0.125)).ln();
            builder = builder
                .set_column_bloom_filter_fpp(column.path().clone(), share)
                .set_column_bloom_filter_max_ndv(column.path().clone(), (values as u64).max(1));
        }
    }
    Ok(builder)
}

fn leaf_arrays(array: &ArrayRef) -> Vec<ArrayRef> {
    let between =
        |offsets: [usize; 2], items: &dyn Array| items.slice(offsets[0], offsets[1] - offsets[0]);
    match array.data_type() {
        DataType::Struct(_) => array.as_struct().columns().iter().flat_map(leaf_arrays).collect(),
        DataType::LargeList(_) => {
            let list = array.as_list::<i64>();
            leaf_arrays(&between(
                [0, list.len()].map(|at| list.offsets()[at] as usize),
                list.values(),
            ))
        }
        DataType::Map(..) => {
            let map = array.as_map();
            leaf_arrays(&between(
                [0, map.len()].map(|at| map.offsets()[at] as usize),
                map.entries(),
            ))
        }
        _ => vec![array.clone()],
    }
}

/// Whether values come about twice or more, so that a dictionary saves room. Building one only to
/// give it up takes longer than all the rest, so a sample decides.
///
/// Among `n` of `count` values that each come twice, about `n² / 2 count` are repeats.
fn has_repeats(arrays: &[Cells]) -> Result<bool> {
    let count = arrays.iter().map(|it| it.array.len()).sum::<usize>();
    let state = FixedState::default();
    let mut rows: Vec<_> = match 8 * count.isqrt() {
        wanted if wanted < count => {
            (0..wanted).map(|it| state.hash_one(it) as usize % count).collect()
        }
        _ => (0..count).collect(),
    };
    rows.sort_unstable();
    rows.dedup();
    let mut seen = HashSet::default();
    let mut key = Vec::new();
    let mut rest = &rows[..];
    let mut first = 0;
    let mut values = 0;
    for cells in arrays {
        let value = cells.getter()?;
        let end = first + cells.array.len();
        let own;
        (own, rest) = rest.split_at(rest.partition_point(|row| *row < end));
        for value in own.iter().filter_map(|row| value(row - first)) {
            key.clear();
            Datum::append_key(Some(value), &mut key);
            seen.insert(state.hash_one(&key));
            values += 1;
        }
        first = end;
    }
    Ok(values > 0 && 2 * count * (values - seen.len()) >= values * rows.len())
}
