//! Tests rows with the comparisons that the planner uses on statistics.

use arrow_buffer::BooleanBuffer;
use foldhash::HashMap;

use super::values::{Cells, Visitor, visit};
use crate::expr::column_test::Test;
use crate::expr::evidence::{Evidence, Facts};
use crate::expr::predicate::{Connective, Predicate};
use crate::spec::datum::Datum;
use crate::spec::types::Primitive;
use crate::{Error, Result};

/// `columns` has the filter's fields, by id.
pub fn matching_rows(
    predicate: &Predicate,
    columns: &HashMap<i32, Cells>,
    rows: usize,
) -> Result<BooleanBuffer> {
    let junction = match predicate {
        Predicate::Test(_, test) => {
            let cells = columns.get(&test.field_id).ok_or_else(|| {
                Error::invalid(format_args!("the filter's field {} is missing", test.field_id))
            })?;
            return passing_rows(test, cells);
        }
        Predicate::Junction(junction) => junction,
    };
    // Its index finds the few parts that a row can match, as for the keys of an upsert.
    if junction.is_indexed() {
        let getters = columns.iter().map(|(id, cells)| Ok((*id, cells.getter()?)));
        let getters = getters.collect::<Result<Vec<_>>>()?;
        let matches = |row| predicate.may_match(&Row { getters: &getters, row });
        return Ok(BooleanBuffer::collect_bool(rows, matches));
    }
    let is_and = junction.connective() == Connective::And;
    let neutral =
        if is_and { BooleanBuffer::new_set(rows) } else { BooleanBuffer::new_unset(rows) };
    junction.parts().iter().try_fold(neutral, |so_far, part| {
        let part = matching_rows(part, columns, rows)?;
        Ok(if is_and { &so_far & &part } else { &so_far | &part })
    })
}

fn passing_rows(test: &Test, cells: &Cells) -> Result<BooleanBuffer> {
    let passing = Passing { test, cells };
    if cells.is_nested() {
        Ok(passing.visit(|_| Datum::Boolean(true)))
    } else {
        visit(&cells.array, passing)
    }
}

struct Passing<'a> {
    test: &'a Test,
    cells: &'a Cells,
}

impl<'a> Visitor<'a> for Passing<'a> {
    type Output = BooleanBuffer;

    fn visit(self, value: impl Fn(usize) -> Datum<'a> + 'a) -> BooleanBuffer {
        let Self { test, cells } = self;
        let hull = test.comparison.passing.hull();
        BooleanBuffer::collect_bool(cells.array.len(), |row| {
            if cells.is_valid(row) { test.passes(value(row), &hull) } else { test.passes_null }
        })
    }
}

/// One row. All is known of it, so it may match only if it does.
struct Row<'a, Getter> {
    getters: &'a [(i32, Getter)],
    row: usize,
}

impl<'a, Getter: Fn(usize) -> Option<Datum<'a>>> Facts<'a> for Row<'_, Getter> {
    fn statistics(&self, field_id: i32, _: Primitive) -> Evidence<'a> {
        let found = self.getters.iter().find(|(id, _)| *id == field_id);
        found.map_or(Evidence::UNKNOWN, |(_, get)| Evidence::of_value(get(self.row)))
    }
}
