//! `readable_metrics`: the statistics maps turned into one struct per column, with typed bounds.

use std::ops::Range;

use foldhash::HashMap;

use crate::Result;
use crate::columns::batch::Batch;
use crate::columns::column::{Column, Frame};
use crate::columns::stream::{Derived, Piece};
use crate::spec::datum::Datum;
use crate::spec::fields::entry;
use crate::spec::types::Primitive;

pub const NAME: &str = "readable_metrics";

/// The maps, in the order of each struct's fields.
pub const SOURCES: [usize; 6] = [
    entry::COLUMN_SIZES,
    entry::VALUE_COUNTS,
    entry::NULL_COUNTS,
    entry::NAN_COUNTS,
    entry::LOWER_BOUNDS,
    entry::UPPER_BOUNDS,
];

pub struct TableColumn {
    pub id: i32,
    pub kind: Primitive,
}

pub struct ReadableMetrics {
    kinds: Vec<Primitive>,
    position_of_id: HashMap<i32, usize>,
    pub row_size: usize,
}

impl ReadableMetrics {
    pub fn new(columns: &[TableColumn]) -> Self {
        Self {
            kinds: columns.iter().map(|it| it.kind).collect(),
            position_of_id: columns
                .iter()
                .enumerate()
                .map(|(position, it)| (it.id, position))
                .collect(),
            row_size: columns.iter().map(|it| 4 * 8 + 2 * it.kind.null_size()).sum(),
        }
    }

    /// One map's values, as a column for each of the table's columns.
    fn spread(&self, source: usize, pieces: &[Piece], count: usize) -> Result<Vec<Column>> {
        let is_bound = matches!(source, entry::LOWER_BOUNDS | entry::UPPER_BOUNDS);
        let column = |kind: &Primitive| {
            Column::with_capacity(if is_bound { *kind } else { Primitive::Long }, count)
        };
        let mut columns: Vec<_> = self.kinds.iter().map(column).collect();
        let maps = pieces
            .iter()
            .flat_map(|piece| piece.rows.clone().map(|row| piece.batch.rows[source].pairs(row)));
        for (row, (keys, values, range)) in
            maps.enumerate().filter_map(|(row, map)| Some((row, map?)))
        {
            for at in range {
                let Some(&position) = self.position_of_id.get(&keys[at]) else { continue };
                let column = &mut columns[position];
                column.push_nulls(row - column.count());
                column.push(match values.datum(at) {
                    Some(Datum::Bytes(bound)) => self.kinds[position].bound(bound),
                    count => count,
                })?;
            }
        }
        for column in &mut columns {
            column.push_nulls(count - column.count());
        }
        Ok(columns)
    }
}

impl Derived for ReadableMetrics {
    fn name(&self) -> &str {
        NAME
    }

    fn size_of(&self, _: &Batch, rows: Range<usize>) -> usize {
        rows.len() * self.row_size
    }

    fn compute(&self, pieces: &[Piece]) -> Result<Column> {
        let count = pieces.iter().map(|piece| piece.rows.len()).sum();
        let mut structs = vec![Frame { count, columns: Vec::new() }; self.kinds.len()];
        for source in SOURCES {
            let columns = self.spread(source, pieces, count)?;
            structs
                .iter_mut()
                .zip(columns)
                .for_each(|(metrics, column)| metrics.columns.push(column));
        }
        Ok(Frame { count, columns: structs.into_iter().map(Column::from).collect() }.into())
    }
}
