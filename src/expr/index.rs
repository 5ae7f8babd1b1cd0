//! Finds the few parts of a long AND or OR that some rows can have anything to do with.
//!
//! A composite key makes an OR of thousands of ANDs. Each part can pass only within an interval of
//! some column, so a file's bounds find its parts by a binary search.

use std::cmp::Ordering;

use foldhash::HashMap;

use super::comparison::Interval;
use super::evidence::{Evidence, Facts, Subject};
use crate::Result;
use crate::columns::column::Column;
use crate::spec::datum::Datum;
use crate::spec::types::Primitive;

/// Outside of this, a part leaves its AND or OR to the other parts.
#[derive(Clone, Copy)]
pub struct Hull<'a> {
    pub subject: Subject,
    pub kind: Primitive,
    pub values: Interval<'a>,
    pub has_null_or_nan: bool,
}

impl Hull<'_> {
    /// Narrows this to what it has in common with another hull of the same subject.
    fn intersect(&mut self, other: &Self) {
        let (ours, theirs) = (&mut self.values, other.values);
        if theirs.lower > ours.lower {
            ours.lower = theirs.lower;
        }
        if ours.upper.is_none() || theirs.upper.is_some() && theirs.upper < ours.upper {
            ours.upper = theirs.upper;
        }
        self.has_null_or_nan &= other.has_null_or_nan;
    }
}

/// The parts, by their hulls on one subject.
#[derive(Debug)]
pub struct PartIndex {
    subject: Subject,
    kind: Primitive,
    /// In the order of `lowers`.
    parts: Vec<usize>,
    lowers: Column,
    /// The greatest upper end so far. It is null from the first open one on.
    reaches: Column,
    with_null_or_nan: Vec<usize>,
    without_hull: Vec<usize>,
}

impl PartIndex {
    /// An index for each subject on which most of the parts have a hull.
    pub fn for_parts<'a>(parts: impl ExactSizeIterator<Item = Vec<Hull<'a>>>) -> Result<Vec<Self>> {
        let count = parts.len();
        let mut by_subject = HashMap::<Subject, Vec<(usize, Hull)>>::default();
        for (part, hulls) in parts.enumerate() {
            for hull in hulls.into_iter().filter(|it| it.values != Interval::default()) {
                let known = by_subject.entry(hull.subject).or_default();
                match known.last_mut() {
                    Some((last, earlier)) if *last == part => earlier.intersect(&hull),
                    _ => known.push((part, hull)),
                }
            }
        }
        let common = by_subject.into_values().filter(|hulls| 2 * hulls.len() > count);
        common.map(|hulls| Self::new(hulls, count)).collect()
    }

    fn new(mut hulls: Vec<(usize, Hull)>, count: usize) -> Result<Self> {
        let lacks_hull = |part: &usize| hulls.binary_search_by_key(part, |(it, _)| *it).is_err();
        let without_hull = (0..count).filter(lacks_hull).collect();
        hulls.sort_by(|(_, left), (_, right)| {
            left.values.lower.partial_cmp(&right.values.lower).unwrap_or(Ordering::Equal)
        });
        let Hull { subject, kind, values, .. } = hulls[0].1;
        let mut lowers = Column::of(kind.of_literals());
        let mut reaches = lowers.empty_like();
        let mut reach = values.upper;
        for (_, Hull { values, .. }) in &hulls {
            if reach.is_some() && (values.upper.is_none() || values.upper > reach) {
                reach = values.upper;
            }
            lowers.push(values.lower)?;
            reaches.push(reach)?;
        }
        let special = hulls.iter().filter(|(_, hull)| hull.has_null_or_nan);
        let with_null_or_nan = special.map(|(part, _)| *part).collect();
        let parts = hulls.iter().map(|(part, _)| *part).collect();
        Ok(Self { subject, kind, parts, lowers, reaches, with_null_or_nan, without_hull })
    }

    /// All parts whose hulls meet the evidence, and perhaps others. One may come twice.
    pub fn candidates<'a>(&self, facts: &impl Facts<'a>) -> [&[usize]; 3] {
        let Evidence { may_be_null, may_be_nan, values, .. } = facts.on(self.subject, self.kind);
        let overlapping = values.and_then(|Interval { lower, upper }| {
            let start = self
                .reaches
                .partition_point(|reach: Option<Datum>| reach.is_some() && reach < lower);
            let end = self.lowers.partition_point(|it| upper.is_none() || it <= upper);
            self.parts.get(start..end)
        });
        let special = if may_be_null || may_be_nan { &self.with_null_or_nan[..] } else { &[] };
        [overlapping.unwrap_or_default(), special, &self.without_hull]
    }
}
