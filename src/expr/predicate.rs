//! The one evaluator, for partition summaries, partition values and column statistics alike.

use super::column_test::{Sides, Test, Verdict};
use super::evidence::{Facts, Subject};
use super::index::{Hull, PartIndex};
use crate::Result;

/// Fewer parts are tried one by one.
const INDEXED_PARTS: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Connective {
    And,
    Or,
}

impl Connective {
    /// The verdict of one part that settles the whole, and that of a part that changes nothing.
    fn decisive_and_neutral(self) -> (Verdict, Verdict) {
        match self {
            Self::And => (Verdict::NoneMatch, Verdict::AllMatch),
            Self::Or => (Verdict::AllMatch, Verdict::NoneMatch),
        }
    }
}

/// A bound filter. It is at most [`limits::FILTER_DEPTH`](crate::limits::FILTER_DEPTH) deep.
#[derive(Debug)]
pub enum Predicate {
    /// With its number among the filter's tests, from left to right.
    Test(u32, Test),
    Junction(Junction),
}

/// An AND or an OR. Without parts, AND is true and OR false.
#[derive(Debug)]
pub struct Junction {
    connective: Connective,
    parts: Vec<Predicate>,
    indexes: Vec<PartIndex>,
}

impl Predicate {
    pub fn junction(connective: Connective, parts: Vec<Self>) -> Result<Self> {
        let indexes = if parts.len() < INDEXED_PARTS {
            Vec::new()
        } else {
            PartIndex::for_parts(parts.iter().map(|part| part.hulls(connective)))?
        };
        Ok(Self::Junction(Junction { connective, parts, indexes }))
    }

    pub fn tests(&self) -> Vec<&Test> {
        match self {
            Self::Test(_, test) => vec![test],
            Self::Junction(junction) => junction.parts.iter().flat_map(Self::tests).collect(),
        }
    }

    /// The tests that every matching row passes.
    pub fn required_tests(&self) -> Vec<&Test> {
        match self {
            Self::Test(_, test) => vec![test],
            Self::Junction(Junction { connective: Connective::And, parts, .. }) => {
                parts.iter().flat_map(Self::required_tests).collect()
            }
            Self::Junction(_) => Vec::new(),
        }
    }

    /// Whether the verdict is other than `NoneMatch`, which is quicker to tell.
    #[inline]
    pub fn may_match<'a>(&self, facts: &impl Facts<'a>) -> bool {
        match self {
            Self::Test(_, test) => test.verdict(facts) != Verdict::NoneMatch,
            Self::Junction(junction) => {
                let is_or = junction.connective == Connective::Or;
                junction.any_part(facts, |part| part.may_match(facts) == is_or) == is_or
            }
        }
    }

    /// The verdict, and in ascending order the tests that the rows have to decide.
    pub fn residual<'a>(&self, facts: &impl Facts<'a>, undecided: &mut Vec<u32>) -> Verdict {
        undecided.clear();
        let verdict = self.evaluate(facts, undecided);
        undecided.sort_unstable();
        undecided.dedup();
        verdict
    }

    fn evaluate<'a>(&self, facts: &impl Facts<'a>, undecided: &mut Vec<u32>) -> Verdict {
        let start = undecided.len();
        match self {
            Self::Test(number, test) => {
                let verdict = test.verdict(facts);
                if verdict == Verdict::Undecided {
                    undecided.push(*number);
                }
                verdict
            }
            Self::Junction(junction) => {
                let (decisive, neutral) = junction.connective.decisive_and_neutral();
                if junction.any_part(facts, |part| part.evaluate(facts, undecided) == decisive) {
                    undecided.truncate(start);
                    return decisive;
                }
                if undecided.len() > start { Verdict::Undecided } else { neutral }
            }
        }
    }

    /// Where this can be other than neutral, as a part of the given connective.
    fn hulls(&self, within: Connective) -> Vec<Hull<'_>> {
        match self {
            Self::Test(_, test) => hulls_of(test, within),
            Self::Junction(junction) if junction.connective != within => {
                let tests = junction.parts.iter().filter(|part| matches!(part, Self::Test(..)));
                tests.flat_map(|test| test.hulls(within)).collect()
            }
            Self::Junction(_) => Vec::new(),
        }
    }
}

fn hulls_of(test: &Test, within: Connective) -> Vec<Hull<'_>> {
    fn side<T>(sides: &Sides<T>, within: Connective) -> &T {
        if within == Connective::Or { &sides.passing } else { &sides.failing }
    }
    let counts = |passes: bool| passes == (within == Connective::Or);
    let has_null_or_nan = counts(test.passes_null) || counts(test.passes_nan);
    let hull = |subject, kind, values| Hull { subject, kind, values, has_null_or_nan };
    let own =
        hull(Subject::Column(test.field_id), test.kind, side(&test.comparison, within).hull());
    let implied = test.partitions.iter().filter_map(|it| {
        Some(hull(
            Subject::Partition(it.position),
            it.kind,
            side(&it.implied, within).as_ref()?.hull(),
        ))
    });
    let has_own =
        test.derivation.is_none() && (within == Connective::Or || test.may_trust_bounds());
    implied.chain(has_own.then_some(own)).collect()
}

impl Junction {
    pub fn connective(&self) -> Connective {
        self.connective
    }

    pub fn parts(&self) -> &[Predicate] {
        &self.parts
    }

    pub fn is_indexed(&self) -> bool {
        !self.indexes.is_empty()
    }

    /// Whether `is_found` holds for a part. It is spared the parts that an index proves neutral.
    #[inline]
    fn any_part<'a>(
        &self,
        facts: &impl Facts<'a>,
        mut is_found: impl FnMut(&Predicate) -> bool,
    ) -> bool {
        let size = |groups: &[&[usize]; 3]| groups.iter().map(|it| it.len()).sum::<usize>();
        match self.indexes.iter().map(|index| index.candidates(facts)).min_by_key(size) {
            Some(groups) => groups.into_iter().flatten().any(|part| is_found(&self.parts[*part])),
            None => self.parts.iter().any(is_found),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Connective::*;
    use super::*;
    use crate::expr::column_test::tests::{Known, between, test};
    use crate::expr::comparison::Operator::*;
    use crate::expr::evidence::Evidence;

    #[test]
    fn a_residual_has_the_tests_that_still_matter() {
        let leaf = |number, operator, literal| Predicate::Test(number, test(operator, &[literal]));
        let range = Predicate::junction(And, vec![leaf(0, Greater, 2.0), leaf(1, Less, 6.0)]);
        let filter = Predicate::junction(Or, vec![range.unwrap(), leaf(2, In, 9.0)]).unwrap();
        let cases: [(_, _, &[u32]); 5] = [
            (between(3.0, 5.0), Verdict::AllMatch, &[]),
            (between(6.0, 8.0), Verdict::NoneMatch, &[]),
            (between(1.0, 5.0), Verdict::Undecided, &[0]),
            (between(7.0, 9.0), Verdict::Undecided, &[2]),
            (Evidence::UNKNOWN, Verdict::Undecided, &[0, 1, 2]),
        ];
        for (evidence, verdict, tests) in cases {
            let facts = Known(evidence, Evidence::UNKNOWN);
            let mut undecided = Vec::new();
            assert_eq!((filter.residual(&facts, &mut undecided), &undecided[..]), (verdict, tests));
            assert_eq!(filter.may_match(&facts), verdict != Verdict::NoneMatch);
        }
    }

    #[test]
    fn an_index_changes_no_answer() {
        let mut random = fastrand::Rng::with_seed(1);
        for round in 0..400 {
            let [outer, inner] = if round % 2 == 0 { [Or, And] } else { [And, Or] };
            let mut leaf = |number: u32| {
                let usual = if outer == Or { In } else { NotIn };
                let operator = random.choice([usual, usual, usual, Less, GreaterOrEqual]).unwrap();
                let test = test(operator, &[random.i32(0..30).into()]);
                // On two columns: on one, an index also sees where two tests exclude each other.
                let field_id = number as i32 % 2;
                Predicate::Test(number, Test { field_id, passes_null: random.u8(..9) == 0, ..test })
            };
            let part =
                |n: u32| Predicate::junction(inner, vec![leaf(2 * n), leaf(2 * n + 1)]).unwrap();
            let mut filter = Predicate::junction(outer, (0..15).map(part).collect()).unwrap();
            let mut evidence = |_| {
                let lower = f64::from(random.i32(0..30));
                let range = between(lower, lower + f64::from(random.i32(0..4)));
                Evidence { may_be_null: random.bool(), may_be_nan: random.bool(), ..range }
            };
            let files: Vec<_> = (0..20).map(&mut evidence).collect();
            let answers = |filter: &Predicate| -> Vec<_> {
                let answer = |evidence: &Evidence| {
                    let mut tests = Vec::new();
                    (filter.residual(&Known(*evidence, Evidence::UNKNOWN), &mut tests), tests)
                };
                files.iter().map(answer).collect()
            };
            let indexed = answers(&filter);
            let Predicate::Junction(junction) = &mut filter else { unreachable!() };
            assert_eq!(junction.indexes.drain(..).count(), 2);
            assert_eq!(indexed, answers(&filter));
        }
    }
}
