//! What a Parquet file's footer proves of its columns, as the metrics of its entry.

use arrow_schema::DataType;
use foldhash::HashMap;
use parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};
use parquet::file::statistics::Statistics;

use super::layout::Stored;
use super::schema::{Field, Kind};
use super::statistics::interval;
use crate::commit::new_files::ColumnMetrics;
use crate::expr::comparison::Interval;
use crate::spec::datum::Datum;
use crate::spec::transform::prefix;
use crate::spec::types::Primitive;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MetricsMode {
    Nothing,
    Counts,
    /// Bounds of text and bytes have at most this length.
    Truncate(usize),
    Full,
}

/// By field id.
pub type MetricsModes = HashMap<i32, MetricsMode>;

/// A primitive field that a file stores.
pub struct Leaf {
    pub id: i32,
    pub kind: Primitive,
    stored: DataType,
    /// Among the file's columns.
    pub position: usize,
    /// In a list or a map, where Parquet counts an empty one as a null value.
    is_repeated: bool,
}

/// The statistics of one leaf, over all row groups. What one of them does not tell is unknown.
pub struct Measured<'a> {
    size: i64,
    pub values: i64,
    pub nulls: Option<i64>,
    pub nans: Option<i64>,
    /// None if there are only nulls and NaNs.
    pub bounds: Option<Interval<'a>>,
}

pub fn leaves_of(stored: &Stored, fields: &[Field]) -> Vec<Leaf> {
    fn visit(stored: &Stored, field: &Field, is_repeated: bool, leaves: &mut Vec<Leaf>) {
        match field.kind {
            Kind::Primitive(kind) if !stored.data_type.is_nested() => leaves.push(Leaf {
                id: field.id,
                kind,
                stored: stored.data_type.clone(),
                position: stored.leaves.start,
                is_repeated,
            }),
            kind => {
                let pairs = field.children.iter().filter_map(|it| Some((stored.child(it.id)?, it)));
                let is_repeated = is_repeated || kind != Kind::Struct;
                pairs.for_each(|(stored, field)| visit(stored, field, is_repeated, leaves));
            }
        }
    }
    let mut leaves = Vec::new();
    let pairs = fields.iter().filter_map(|it| Some((stored.child(it.id)?, it)));
    pairs.for_each(|(stored, field)| visit(stored, field, false, &mut leaves));
    leaves
}

pub fn split_offsets(groups: &[RowGroupMetaData]) -> Vec<i64> {
    let start =
        |it: &ColumnChunkMetaData| it.dictionary_page_offset().unwrap_or(it.data_page_offset());
    let mut offsets =
        Vec::from_iter(groups.iter().filter_map(|it| it.columns().first()).map(start));
    offsets.sort_unstable();
    offsets
}

impl Leaf {
    pub fn measure<'a>(
        &self,
        chunks: impl Iterator<Item = &'a ColumnChunkMetaData>,
    ) -> Measured<'a> {
        let mut total =
            Measured { size: 0, values: 0, nulls: Some(0), nans: Some(0), bounds: None };
        let sum = |left: Option<i64>, right: Option<i64>| left?.checked_add(right?);
        for chunk in chunks.filter(|it| it.num_values() > 0) {
            let values = chunk.num_values();
            let statistics = chunk.statistics();
            let nulls = statistics.and_then(|it| it.null_count_opt()?.try_into().ok());
            let nans = if self.kind.is_floating() && nulls != Some(values) {
                statistics.and_then(|it| it.nan_count_opt()?.try_into().ok())
            } else {
                Some(0)
            };
            total.size = total.size.saturating_add(chunk.compressed_size());
            total.values = total.values.saturating_add(values);
            total.nulls = sum(total.nulls, nulls);
            total.nans = sum(total.nans, nans);
            if sum(nulls, nans) == Some(values) {
                continue;
            }
            let own = statistics.map(|it| interval(it, &self.stored, self.kind));
            let own =
                if nans.is_some() { own } else { own.map(with_both_zeros) }.unwrap_or_default();
            total.bounds = Some(total.bounds.map_or(own, |so_far| union(so_far, own)));
        }
        total
    }

    /// Whether an unsigned column has a value that is past its field's range.
    pub fn overflows(&self, chunk: &ColumnChunkMetaData) -> bool {
        let is_known =
            |it: &&Statistics| it.max_bytes_opt().is_some() && !it.is_min_max_deprecated();
        let statistics = chunk.statistics().filter(|_| self.stored.is_unsigned_integer());
        statistics
            .filter(is_known)
            .is_some_and(|it| interval(it, &self.stored, self.kind).upper.is_none())
    }

    pub fn metrics(&self, measured: &Measured, modes: &MetricsModes) -> ColumnMetrics {
        let kind = self.kind;
        let mut metrics = ColumnMetrics { id: self.id, size: measured.size, ..Default::default() };
        let mode = modes.get(&self.id).copied().unwrap_or(MetricsMode::Nothing);
        if mode == MetricsMode::Nothing || self.is_repeated {
            return metrics;
        }
        metrics.values = Some(measured.values);
        metrics.nulls = measured.nulls;
        metrics.nans = measured.nans.filter(|_| kind.is_floating());
        if let Some(Interval { lower, upper }) =
            measured.bounds.filter(|_| mode != MetricsMode::Counts)
        {
            metrics.lower = lower.map(|it| kind.to_bound(it));
            metrics.upper = upper.map(|it| kind.to_bound(it));
        }
        if let (MetricsMode::Truncate(length), Primitive::String | Primitive::Binary) = (mode, kind)
        {
            metrics.lower = metrics.lower.map(|it| prefix(&it, kind, length).into());
            metrics.upper = metrics.upper.and_then(|it| cut_and_raised(&it, kind, length));
        }
        metrics
    }
}

/// Writers that count no NaNs do not tell the two zeros apart either.
fn with_both_zeros(Interval { lower, upper }: Interval) -> Interval {
    let or_zero =
        |zero: f64| move |it| if it == Datum::Double(0.0) { Datum::Double(zero) } else { it };
    Interval { lower: lower.map(or_zero(-0.0)), upper: upper.map(or_zero(0.0)) }
}

fn union<'a>(left: Interval<'a>, right: Interval<'a>) -> Interval<'a> {
    let order = |left: &Datum, right: &Datum| left.total_cmp(*right);
    Interval {
        lower: left.lower.zip(right.lower).map(|(a, b)| std::cmp::min_by(a, b, order)),
        upper: left.upper.zip(right.upper).map(|(a, b)| std::cmp::max_by(a, b, order)),
    }
}

/// An upper bound of at most this length, if there is one.
fn cut_and_raised(bound: &[u8], kind: Primitive, length: usize) -> Option<Vec<u8>> {
    let start = prefix(bound, kind, length);
    if start.len() == bound.len() {
        return Some(bound.into());
    }
    if kind != Primitive::String {
        let last = start.iter().rposition(|it| *it < u8::MAX)?;
        return Some([&start[..last], &[start[last] + 1]].concat());
    }
    let text = str::from_utf8(start).ok()?;
    let (at, raised) =
        text.char_indices().rev().find_map(|(at, it)| Some((at, (it..=char::MAX).nth(1)?)))?;
    Some(format!("{}{raised}", &text[..at]).into_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_upper_bound_that_is_cut_is_raised() {
        for (bound, expected) in [
            ("ab", Some("ab")),
            ("abc", Some("ac")),
            ("a\u{7f}c", Some("a\u{80}")),
            ("a\u{d7ff}c", Some("a\u{e000}")),
            ("a\u{10ffff}c", Some("b")),
            ("\u{10ffff}\u{10ffff}c", None),
        ] {
            let found = cut_and_raised(bound.as_bytes(), Primitive::String, 2);
            assert_eq!(found.as_deref(), expected.map(str::as_bytes), "{bound}");
        }
        assert_eq!(cut_and_raised(&[1, 255, 0], Primitive::Binary, 2), Some(vec![2]));
        assert_eq!(cut_and_raised(&[255, 255, 0], Primitive::Binary, 2), None);
    }
}
