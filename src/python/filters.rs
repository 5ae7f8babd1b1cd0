//! Filters from Python. `_bridge/filters.py` has the other side.

use foldhash::HashMap;
use pyo3::intern;
use pyo3::prelude::*;

use super::ingest::push_scalar;
use super::values::Object;
use crate::columns::column::Column;
use crate::expr::column_test::{Derivation, PartitionTest, Sides, Test};
use crate::expr::comparison::{Comparison, Operator};
use crate::expr::predicate::{Connective, Predicate};
use crate::spec::types::Primitive;
use crate::{Error, Result, limits};

#[derive(FromPyObject)]
struct ComparisonArguments<'py> {
    operator: Operator,
    literals: Vec<Object<'py>>,
}

impl ComparisonArguments<'_> {
    fn on(&self, kind: Primitive) -> Result<Comparison> {
        let mut literals = Column::of(kind.of_literals());
        self.literals
            .iter()
            .try_for_each(|it| push_scalar(&mut literals, kind.of_literals(), it))?;
        Comparison::new(self.operator, &literals)
    }
}

#[derive(FromPyObject)]
struct PartitionTestArguments<'py> {
    position: usize,
    kind: Primitive,
    if_passing: Option<ComparisonArguments<'py>>,
    if_failing: Option<ComparisonArguments<'py>>,
}

#[derive(FromPyObject)]
struct TestArguments<'py> {
    field_id: i32,
    derivation: Option<Derivation>,
    kind: Primitive,
    comparison: ComparisonArguments<'py>,
    passes_null: bool,
    passes_nan: bool,
}

#[derive(FromPyObject)]
struct JunctionArguments<'py> {
    connective: Connective,
    parts: Vec<Object<'py>>,
}

/// A filter as one partition spec sees it.
#[derive(FromPyObject)]
pub struct ProjectedFilter<'py> {
    root: Object<'py>,
    /// By the numbers of the tests whose columns the spec has fields for.
    partition_tests: HashMap<u32, Vec<PartitionTestArguments<'py>>>,
}

impl ProjectedFilter<'_> {
    pub fn predicate(&self) -> Result<Predicate> {
        self.part(&self.root, 0, &mut 0)
    }

    fn part(&self, node: &Object, depth: usize, tests: &mut u32) -> Result<Predicate> {
        if depth > limits::FILTER_DEPTH {
            return Err(Error::limit("the filter's depth", limits::FILTER_DEPTH));
        }
        if node.hasattr(intern!(node.py(), "parts"))? {
            let JunctionArguments { connective, parts } = node.extract()?;
            let parts = parts.iter().map(|part| self.part(part, depth + 1, tests));
            return Predicate::junction(connective, parts.collect::<Result<_>>()?);
        }
        let TestArguments { field_id, derivation, kind, comparison, passes_null, passes_nan } =
            node.extract()?;
        let number = std::mem::replace(tests, *tests + 1);
        let partitions = self.partition_tests.get(&number).into_iter().flatten().map(|it| {
            let side = |side: &Option<ComparisonArguments>| {
                side.as_ref().map(|c| c.on(it.kind)).transpose()
            };
            let implied = Sides { passing: side(&it.if_passing)?, failing: side(&it.if_failing)? };
            Ok(PartitionTest { position: it.position, kind: it.kind, implied })
        });
        let comparison = Sides::of(comparison.on(kind)?);
        let partitions = partitions.collect::<Result<_>>()?;
        Ok(Predicate::Test(
            number,
            Test { field_id, derivation, kind, comparison, passes_null, passes_nan, partitions },
        ))
    }
}
