//! Which rows of a Parquet row group a filter may match, by its statistics, its bloom filters and
//! its page index. All bounds leave NaN out.

use std::ops::Range;

use arrow_schema::DataType;
use parquet::basic::Type;
use parquet::bloom_filter::Sbbf;
use parquet::data_type::{ByteArray, FixedLenByteArray};
use parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};
use parquet::file::page_index::column_index::ColumnIndexMetaData;
use parquet::file::page_index::index_reader::{decode_column_index, decode_offset_index};
use parquet::file::statistics::{Statistics, ValueStatistics};

use super::input::Input;
use super::layout::Stored;
use super::values::{conversion, fits};
use crate::Result;
use crate::expr::column_test::Test;
use crate::expr::comparison::Interval;
use crate::expr::evidence::{Evidence, Facts, trusted};
use crate::expr::predicate::Predicate;
use crate::spec::datum::{Datum, twos_complement};
use crate::spec::types::Primitive;

/// Each run is read from the group's start, so runs are joined across gaps below this share of it.
const MOST_RUNS: usize = 16;

pub struct RowGroup<'a> {
    rows: usize,
    /// The filter's columns, less those that the rows do not take from the file.
    columns: Vec<(&'a Stored, &'a ColumnChunkMetaData)>,
    predicate: &'a Predicate,
}

/// What is known of some rows of one column.
struct Span<'a> {
    column: &'a Stored,
    rows: Range<usize>,
    statistics: Statistics,
}

impl<'a> RowGroup<'a> {
    pub fn new(
        group: &'a RowGroupMetaData,
        columns: &[&'a Stored],
        predicate: &'a Predicate,
    ) -> Self {
        let flat = columns.iter().filter(|it| !it.data_type.is_nested());
        let columns = flat.filter_map(|it| Some((*it, group.columns().get(it.leaves.start)?)));
        Self { rows: group.num_rows() as usize, columns: columns.collect(), predicate }
    }

    pub fn may_match(&self) -> bool {
        let spans = self.columns.iter().filter_map(|(column, chunk)| {
            Some(Span { column, rows: 0..self.rows, statistics: chunk.statistics()?.clone() })
        });
        self.predicate.may_match(&Spans(spans.collect::<Vec<_>>().iter().collect()))
    }

    /// What [`runs`](Self::runs) reads.
    pub fn index_ranges(&self) -> Vec<Range<u64>> {
        let pages = self.columns.iter().flat_map(|(_, chunk)| page_index_of(chunk)).flatten();
        pages.chain(self.bloom_filters().into_iter().map(|(.., range)| range)).collect()
    }

    /// The rows that may match.
    pub fn runs(&self, input: &Input) -> Result<Vec<Range<usize>>> {
        for (test, physical, range) in self.bloom_filters() {
            if !may_be_among(test, physical, &Sbbf::from_bytes(&input.read(range)?)?) {
                return Ok(Vec::new());
            }
        }
        let pages = self.columns.iter().map(|(column, chunk)| self.pages(column, chunk, input));
        let pages = pages.collect::<Result<Vec<_>>>()?;
        let mut ends: Vec<_> = pages.iter().flatten().map(|it| it.rows.end).collect();
        ends.push(self.rows);
        ends.sort_unstable();
        ends.dedup();
        let mut runs: Vec<Range<usize>> = Vec::new();
        for (start, end) in std::iter::once(&0).chain(&ends).copied().zip(ends.iter().copied()) {
            let page_at = |it: &'_ Vec<Span>| it.partition_point(|page| page.rows.end <= start);
            let spans = pages.iter().filter_map(|pages| pages.get(page_at(pages)));
            if !self.predicate.may_match(&Spans(spans.collect())) {
                continue;
            }
            match runs.last_mut().filter(|last| start - last.end <= self.rows / MOST_RUNS) {
                Some(last) => last.end = end,
                None => runs.push(start..end),
            }
        }
        Ok(runs)
    }

    /// The bloom filters of the columns in which every matching row has one of some listed values.
    fn bloom_filters(&self) -> Vec<(&'a Test, Type, Range<u64>)> {
        let filter_for = |test: &'a Test| {
            let (column, chunk) = self.columns.iter().find(|it| it.0.id == Some(test.field_id))?;
            let start = u64::try_from(chunk.bloom_filter_offset()?).ok()?;
            let length = u64::try_from(chunk.bloom_filter_length()?).ok()?;
            let is_listed = test.comparison.passing.listed_values().is_some() && !test.passes_null;
            (is_listed
                && test.derivation.is_none()
                && has_same_values(&column.data_type, test.kind))
            .then(|| (test, chunk.column_type(), start..start + length))
        };
        self.predicate.required_tests().into_iter().filter_map(filter_for).collect()
    }

    /// The column's pages. There are none if it has no index, or one that does not cover the rows
    /// in order.
    fn pages(
        &self,
        column: &'a Stored,
        chunk: &ColumnChunkMetaData,
        input: &Input,
    ) -> Result<Vec<Span<'a>>> {
        let Some([values, offsets]) = page_index_of(chunk) else { return Ok(Vec::new()) };
        let index = decode_column_index(&input.read(values)?, chunk.column_type())?;
        let offsets = decode_offset_index(&input.read(offsets)?)?;
        let starts = offsets.page_locations().iter().map(|it| it.first_row_index as usize);
        let edges: Vec<_> = starts.chain([self.rows]).collect();
        let is_whole = edges[0] == 0 && index.num_pages() as usize + 1 == edges.len();
        if !is_whole || !edges.is_sorted_by(|edge, next| edge < next) {
            return Ok(Vec::new());
        }
        let page = |(at, edges): (usize, &[usize])| Span {
            column,
            rows: edges[0]..edges[1],
            statistics: statistics_of_page(&index, at),
        };
        Ok(edges.windows(2).enumerate().map(page).collect())
    }
}

fn page_index_of(chunk: &ColumnChunkMetaData) -> Option<[Range<u64>; 2]> {
    Some([chunk.column_index_range()?, chunk.offset_index_range()?])
}

fn statistics_of_page(index: &ColumnIndexMetaData, at: usize) -> Statistics {
    let nulls = index.null_count(at).and_then(|it| it.try_into().ok());
    macro_rules! of {
        ($pages:expr, $own:expr) => {{
            let [lower, upper] =
                [$pages.min_value(at), $pages.max_value(at)].map(|it| it.map($own));
            ValueStatistics::new(lower, upper, None, nulls, false).into()
        }};
    }
    match index {
        ColumnIndexMetaData::BOOLEAN(pages) => of!(pages, Clone::clone),
        ColumnIndexMetaData::INT32(pages) => of!(pages, Clone::clone),
        ColumnIndexMetaData::INT64(pages) => of!(pages, Clone::clone),
        ColumnIndexMetaData::INT96(pages) => of!(pages, Clone::clone),
        ColumnIndexMetaData::FLOAT(pages) => of!(pages, Clone::clone),
        ColumnIndexMetaData::DOUBLE(pages) => of!(pages, Clone::clone),
        ColumnIndexMetaData::BYTE_ARRAY(pages) => of!(pages, ByteArray::from),
        ColumnIndexMetaData::FIXED_LEN_BYTE_ARRAY(pages) => {
            of!(pages, |it: &[u8]| FixedLenByteArray::from(it.to_vec()))
        }
    }
}

/// A bloom filter hashes values as they are stored. Floats have two zeros, and decimals many widths.
fn may_be_among(test: &Test, physical: Type, stored: &Sbbf) -> bool {
    let mut values = test.comparison.passing.listed_values().into_iter().flatten();
    test.kind.is_floating()
        || values.any(|value| match (value, physical) {
            (Datum::Long(value), Type::INT32) => stored.check(&(value as i32)),
            (Datum::Long(value), Type::INT64) => stored.check(&value),
            (Datum::Bytes(bytes), _) => stored.check(bytes),
            _ => true,
        })
}

/// What is known of the rows that lie within each of the spans.
struct Spans<'a>(Vec<&'a Span<'a>>);

impl<'a> Facts<'a> for Spans<'a> {
    fn statistics(&self, field_id: i32, kind: Primitive) -> Evidence<'a> {
        let Some(span) = self.0.iter().find(|it| it.column.id == Some(field_id)) else {
            return Evidence::UNKNOWN;
        };
        let nulls = span.statistics.null_count_opt();
        let has_values = nulls != Some(span.rows.len() as u64);
        Evidence {
            may_be_null: nulls != Some(0),
            is_known_to_have_null: !has_values,
            may_be_nan: has_values,
            values: has_values.then(|| interval(&span.statistics, &span.column.data_type, kind)),
        }
    }
}

fn has_same_values(stored: &DataType, kind: Primitive) -> bool {
    match (stored, kind) {
        (DataType::UInt32 | DataType::UInt64, _) => false,
        (DataType::Int32, Primitive::Long) | (DataType::Float32, Primitive::Double) => true,
        _ => fits(stored, kind),
    }
}

/// Parquet's bounds of a column that is stored as that type, as values of the table's type.
pub fn interval<'a>(
    statistics: &'a Statistics,
    stored: &DataType,
    kind: Primitive,
) -> Interval<'a> {
    fn ends<'a, T>(
        statistics: &'a ValueStatistics<T>,
        datum: impl Fn(&'a T) -> Option<Datum<'a>>,
    ) -> [Option<Datum<'a>>; 2] {
        [statistics.min_opt(), statistics.max_opt()].map(|it| datum(it?))
    }
    let Some(convert) = conversion(stored, kind) else { return Interval::default() };
    let integer = |value: i64| match stored {
        DataType::Decimal128(..) => Some(Datum::Decimal(value.into())),
        DataType::UInt32 => Some(Datum::Long((value as u32).into())),
        DataType::UInt64 if value < 0 => None,
        _ => Some(Datum::Long(value)),
    };
    let bytes = |bytes: &'a [u8]| match stored {
        DataType::Decimal128(..) => twos_complement(bytes).map(Datum::Decimal),
        DataType::Float16 => None,
        _ => kind.bound(bytes),
    };
    // Old writers ordered all values as signed ones.
    let is_signed_order = statistics.is_min_max_deprecated();
    let [lower, upper] = match statistics {
        _ if is_signed_order && stored.is_unsigned_integer() => [None, None],
        Statistics::Boolean(it) => ends(it, |it| Some(Datum::Boolean(*it))),
        Statistics::Int32(it) => ends(it, |it| integer((*it).into())),
        Statistics::Int64(it) => ends(it, |it| integer(*it)),
        Statistics::Float(it) => ends(it, |it| Some(Datum::Double((*it).into()))),
        Statistics::Double(it) => ends(it, |it| Some(Datum::Double(*it))),
        Statistics::ByteArray(it) if !is_signed_order => ends(it, |it| bytes(it.data())),
        Statistics::FixedLenByteArray(it) if !is_signed_order => ends(it, |it| bytes(it.data())),
        _ => [None, None],
    };
    trusted(lower.and_then(&convert), upper.and_then(&convert))
}
