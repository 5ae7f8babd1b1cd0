//! Comparisons of ordinary values, which are those that are neither null nor NaN.

use std::cmp::Ordering;
use std::sync::Arc;

use crate::columns::column::Column;
use crate::spec::datum::Datum;
use crate::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operator {
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    In,
    NotIn,
    StartsWith,
    NotStartsWith,
}

impl Operator {
    pub fn negated(self) -> Self {
        match self {
            Self::Less => Self::GreaterOrEqual,
            Self::LessOrEqual => Self::Greater,
            Self::Greater => Self::LessOrEqual,
            Self::GreaterOrEqual => Self::Less,
            Self::In => Self::NotIn,
            Self::NotIn => Self::In,
            Self::StartsWith => Self::NotStartsWith,
            Self::NotStartsWith => Self::StartsWith,
        }
    }
}

/// The values from `lower` to `upper`, both included. An end that is `None` is open.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Interval<'a> {
    pub lower: Option<Datum<'a>>,
    pub upper: Option<Datum<'a>>,
}

impl Interval<'_> {
    #[inline]
    pub fn contains(&self, value: Datum) -> bool {
        self.lower.is_none_or(|it| it <= value) && self.upper.is_none_or(|it| value <= it)
    }
}

#[derive(Clone, Debug)]
pub struct Comparison {
    operator: Operator,
    /// In ascending order, and shared with the negation.
    literals: Arc<Column>,
}

impl Comparison {
    pub fn new(operator: Operator, literals: &Column) -> Result<Self> {
        let mut values: Vec<_> = (0..literals.count()).map(|row| literals.datum(row)).collect();
        let takes_a_list = matches!(operator, Operator::In | Operator::NotIn);
        if values.iter().any(|it| it.is_none_or(Datum::is_nan))
            || !takes_a_list && values.len() != 1
        {
            return Err(Error::invalid("a comparison has unfit literals"));
        }
        values.sort_by(|left, right| left.partial_cmp(right).unwrap_or(Ordering::Equal));
        let mut sorted = literals.empty_like();
        values.into_iter().try_for_each(|value| sorted.push(value))?;
        Ok(Self { operator, literals: Arc::new(sorted) })
    }

    pub fn negated(&self) -> Self {
        Self { operator: self.operator.negated(), literals: self.literals.clone() }
    }

    #[inline]
    pub fn holds(&self, value: Datum) -> bool {
        self.may_hold(Interval { lower: Some(value), upper: Some(value) })
    }

    /// Whether it holds for some value in the interval.
    #[inline]
    pub fn may_hold(&self, values: Interval) -> bool {
        let Interval { lower, upper } = values;
        let literal = || self.literals.datum(0);
        let prefix = || self.literals.bytes(0).unwrap_or_default();
        match self.operator {
            Operator::Less => lower.is_none() || lower < literal(),
            Operator::LessOrEqual => lower.is_none() || lower <= literal(),
            Operator::Greater => upper.is_none() || upper > literal(),
            Operator::GreaterOrEqual => upper.is_none() || upper >= literal(),
            Operator::In => self.has_literal_within(values),
            Operator::NotIn => {
                lower.is_none() || lower != upper || !self.has_literal_within(values)
            }
            Operator::StartsWith => {
                start(lower, prefix()).is_none_or(|start| start <= prefix())
                    && start(upper, prefix()).is_none_or(|start| start >= prefix())
            }
            Operator::NotStartsWith => {
                [lower, upper].iter().any(|bound| start(*bound, prefix()) != Some(prefix()))
            }
        }
    }

    /// The only values for which it holds, if it lists them.
    pub fn listed_values(&self) -> Option<impl Iterator<Item = Datum<'_>>> {
        let values = (0..self.literals.count()).filter_map(|at| self.literals.datum(at));
        (self.operator == Operator::In).then_some(values)
    }

    /// An interval outside of which it never holds.
    pub fn hull(&self) -> Interval<'_> {
        let Some(last) = self.literals.count().checked_sub(1) else { return Interval::default() };
        let lower = self.literals.datum(0);
        let upper = self.literals.datum(last);
        match self.operator {
            Operator::Less | Operator::LessOrEqual => Interval { lower: None, upper },
            Operator::Greater | Operator::GreaterOrEqual | Operator::StartsWith => {
                Interval { lower, upper: None }
            }
            Operator::In => Interval { lower, upper },
            Operator::NotIn | Operator::NotStartsWith => Interval::default(),
        }
    }

    fn has_literal_within(&self, Interval { lower, upper }: Interval) -> bool {
        let first = self.literals.partition_point(|literal| literal < lower);
        first < self.literals.count() && (upper.is_none() || self.literals.datum(first) <= upper)
    }
}

/// As much of a bound as the prefix is long.
fn start<'a>(bound: Option<Datum<'a>>, prefix: &[u8]) -> Option<&'a [u8]> {
    match bound? {
        Datum::Bytes(bytes) => Some(&bytes[..bytes.len().min(prefix.len())]),
        _ => None,
    }
}
