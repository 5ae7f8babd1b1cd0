//! A filter's test of one column, and what evidence makes of it.

use super::comparison::{Comparison, Interval};
use super::evidence::{Evidence, Facts, Subject};
use crate::spec::datum::Datum;
use crate::spec::transform::Transform;
use crate::spec::types::Primitive;

/// What is proved of some rows.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum Verdict {
    NoneMatch,
    /// Only the rows can tell.
    Undecided,
    AllMatch,
}

/// One thing for the rows that pass a test, and one for those that fail it.
#[derive(Clone, Debug)]
pub struct Sides<T> {
    pub passing: T,
    pub failing: T,
}

/// A test as a partition field sees it. The field is null or NaN just where its column is.
#[derive(Debug)]
pub struct PartitionTest {
    pub position: usize,
    pub kind: Primitive,
    /// What holds for the partition of an ordinary value, as far as the transform tells.
    pub implied: Sides<Option<Comparison>>,
}

/// Makes a test one of a column's transform, as a dynamic overwrite needs it.
#[derive(Clone, Copy, Debug)]
pub struct Derivation {
    pub transform: Transform,
    pub source: Primitive,
}

impl Derivation {
    /// The identity turns floats into integers in their order, since the two zeros are two
    /// partitions.
    #[inline]
    fn apply(self, value: Datum<'_>) -> Option<Datum<'_>> {
        match value {
            Datum::Double(it) => {
                let magnitude = it.abs().to_bits() as i64;
                Some(Datum::Long(if it.is_sign_negative() { !magnitude } else { magnitude }))
            }
            _ => self.transform.apply(value, self.source),
        }
    }

    fn of<'a>(self, Interval { lower, upper }: Interval<'a>) -> Interval<'a> {
        let is_known = self.transform.keeps_order() || lower == upper;
        let apply = |end: Option<_>| self.apply(end.filter(|_| is_known)?);
        Interval { lower: apply(lower), upper: apply(upper) }
    }
}

#[derive(Debug)]
pub struct Test {
    pub field_id: i32,
    pub derivation: Option<Derivation>,
    /// The type of the values that it compares.
    pub kind: Primitive,
    pub comparison: Sides<Comparison>,
    pub passes_null: bool,
    pub passes_nan: bool,
    pub partitions: Vec<PartitionTest>,
}

impl Sides<Comparison> {
    pub fn of(passing: Comparison) -> Self {
        Self { failing: passing.negated(), passing }
    }
}

impl Test {
    fn column_kind(&self) -> Primitive {
        self.derivation.map_or(self.kind, |it| it.source)
    }

    /// Whether bounds can show that every row passes. PyIceberg's bounds on text and bytes leave
    /// out each row group that has a long value.
    pub fn may_trust_bounds(&self) -> bool {
        !self.column_kind().is_bytes()
    }

    /// Whether a value that is not null passes.
    #[inline]
    pub fn passes(&self, value: Datum, hull: &Interval) -> bool {
        let value = match self.derivation {
            _ if value.is_nan() => return self.passes_nan,
            Some(derivation) => derivation.apply(value),
            None => Some(value),
        };
        value.is_some_and(|it| hull.contains(it) && self.comparison.passing.holds(it))
    }

    #[inline]
    pub fn verdict<'a>(&self, facts: &impl Facts<'a>) -> Verdict {
        let Evidence { mut may_be_null, is_known_to_have_null, mut may_be_nan, values } =
            facts.on(Subject::Column(self.field_id), self.column_kind());
        let values = values.map(|it| self.derivation.map_or(it, |derivation| derivation.of(it)));
        let mut may_pass = values.is_some_and(|it| self.comparison.passing.may_hold(it));
        let mut may_fail = values
            .is_some_and(|it| !self.may_trust_bounds() || self.comparison.failing.may_hold(it));
        for PartitionTest { position, kind, implied } in &self.partitions {
            let evidence = facts.on(Subject::Partition(*position), *kind);
            let may_hold = |implied: &Option<Comparison>| {
                evidence.values.is_some_and(|it| implied.as_ref().is_none_or(|c| c.may_hold(it)))
            };
            may_pass &= may_hold(&implied.passing);
            may_fail &= may_hold(&implied.failing);
            // `add_files` takes a file's partition from its bounds, whatever nulls it has.
            may_be_null &= evidence.may_be_null || is_known_to_have_null;
            may_be_nan &= evidence.may_be_nan;
        }
        may_pass |= may_be_null && self.passes_null || may_be_nan && self.passes_nan;
        may_fail |= may_be_null && !self.passes_null || may_be_nan && !self.passes_nan;
        match (may_pass, may_fail) {
            (true, false) => Verdict::AllMatch,
            (false, true) => Verdict::NoneMatch,
            // Evidence that allows no row at all contradicts itself.
            _ => Verdict::Undecided,
        }
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::Verdict::*;
    use super::*;
    use crate::columns::column::Column;
    use crate::expr::comparison::Operator::{self, *};

    /// The evidence on column 1, and on the first partition field.
    pub struct Known<'a>(pub Evidence<'a>, pub Evidence<'a>);

    impl<'a> Facts<'a> for Known<'a> {
        fn statistics(&self, _: i32, _: Primitive) -> Evidence<'a> {
            self.0
        }

        fn partition(&self, _: usize, _: Primitive) -> Evidence<'a> {
            self.1
        }
    }

    fn comparison(operator: Operator, literals: &[f64]) -> Comparison {
        let mut column = Column::of(Primitive::Double);
        for it in literals {
            column.push(Some(Datum::Double(*it))).unwrap();
        }
        Comparison::new(operator, &column).unwrap()
    }

    /// As SQL has it: only a NaN passes, and only `NotIn`.
    pub fn test(operator: Operator, literals: &[f64]) -> Test {
        Test {
            field_id: 1,
            derivation: None,
            kind: Primitive::Double,
            comparison: Sides::of(comparison(operator, literals)),
            passes_null: false,
            passes_nan: operator == NotIn,
            partitions: Vec::new(),
        }
    }

    pub fn between(lower: f64, upper: f64) -> Evidence<'static> {
        let [lower, upper] = [lower, upper].map(|it| Some(Datum::Double(it)));
        Evidence {
            may_be_null: false,
            may_be_nan: false,
            values: Some(Interval { lower, upper }),
            ..Evidence::UNKNOWN
        }
    }

    #[test]
    fn statistics() {
        let with_nulls = Evidence { may_be_null: true, ..between(5.0, 5.0) };
        let with_nans = Evidence { may_be_nan: true, ..between(5.0, 5.0) };
        let cases: [(_, &[f64], _, _); 16] = [
            (Less, &[1.0], between(1.0, 5.0), NoneMatch),
            (Less, &[5.0], between(1.0, 5.0), Undecided),
            (LessOrEqual, &[5.0], between(1.0, 5.0), AllMatch),
            (Greater, &[5.0], between(1.0, 5.0), NoneMatch),
            (GreaterOrEqual, &[1.0], between(1.0, 5.0), AllMatch),
            (In, &[0.0, 6.0], between(1.0, 5.0), NoneMatch),
            (In, &[5.0, 1.0], between(1.0, 5.0), Undecided),
            (In, &[0.0], between(-0.0, 0.0), AllMatch),
            (In, &[5.0], with_nulls, Undecided),
            (In, &[5.0], with_nans, Undecided),
            (In, &[5.0], Evidence::UNKNOWN, Undecided),
            (In, &[], Evidence::UNKNOWN, NoneMatch),
            (NotIn, &[5.0], with_nulls, NoneMatch),
            (NotIn, &[7.0], with_nulls, Undecided),
            (NotIn, &[7.0], with_nans, AllMatch),
            (NotIn, &[7.0], Evidence::of_value(None), NoneMatch),
        ];
        for (operator, literals, evidence, expected) in cases {
            let found = test(operator, literals).verdict(&Known(evidence, Evidence::UNKNOWN));
            assert_eq!(found, expected, "{operator:?} {literals:?} on {evidence:?}");
        }
    }

    #[test]
    fn partitions_of_tens() {
        let implied = Sides {
            passing: Some(comparison(LessOrEqual, &[20.0])),
            failing: Some(comparison(GreaterOrEqual, &[20.0])),
        };
        let partitions = vec![PartitionTest { position: 0, kind: Primitive::Double, implied }];
        let below_25 = Test { partitions, ..test(Less, &[25.0]) };
        for (partition, statistics, expected) in [
            (Some(10.0), Evidence::UNKNOWN, AllMatch),
            (Some(20.0), Evidence::UNKNOWN, Undecided),
            (Some(20.0), Evidence { may_be_null: true, ..between(21.0, 22.0) }, AllMatch),
            (Some(30.0), Evidence::UNKNOWN, NoneMatch),
            (Some(10.0), Evidence { is_known_to_have_null: true, ..Evidence::UNKNOWN }, Undecided),
            (None, Evidence::UNKNOWN, NoneMatch),
            (Some(30.0), between(1.0, 2.0), Undecided),
        ] {
            let facts = Known(statistics, Evidence::of_value(partition.map(Datum::Double)));
            assert_eq!(below_25.verdict(&facts), expected, "{partition:?}, {statistics:?}");
        }
    }
}
