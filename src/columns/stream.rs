//! Turns decoded batches into Arrow batches of bounded size, with the columns of a given schema.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{DataType, Fields, SchemaRef};

use super::arrow;
use super::arrow::to_batch;
use super::batch::{Batch, FileInfo};
use super::column::{Column, Frame};
use crate::spec::datum::Datum;
use crate::spec::fields::{FieldSet, FileKind, entry};
use crate::spec::partition::{PartitionField, Partitioning};
use crate::spec::types::Primitive;
use crate::{Error, Result, interrupt, parallel};

pub const DEFAULT_BATCH_BYTES: usize = 8 << 20;

/// With a largest entry on top, this still leaves 32-bit offsets room.
const MAX_BATCH_BYTES: usize = 1 << 30;

pub type RecordBatches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

/// Some rows of a batch.
pub struct Piece {
    pub batch: Arc<Batch>,
    pub rows: Range<usize>,
}

/// A column that is computed, not stored.
pub trait Derived: Send + Sync {
    fn name(&self) -> &str;
    /// About the bytes that it takes for these rows.
    fn size_of(&self, batch: &Batch, rows: Range<usize>) -> usize;
    fn compute(&self, pieces: &[Piece]) -> Result<Column>;
}

/// The form of a stream. The schema's names choose columns of the field table.
#[derive(Clone)]
pub struct Layout {
    kind: FileKind,
    pub schema: SchemaRef,
    pub batch_bytes: usize,
    partition: Option<Arc<Partitioning>>,
    derived: Option<Arc<dyn Derived>>,
}

impl Layout {
    /// The spec's layout for one file, with that file's partition fields.
    pub fn of_file(kind: FileKind, file: &FileInfo, columns: FieldSet, batch_bytes: usize) -> Self {
        let schema = Arc::new(arrow::schema(kind, columns, &file.partition));
        Self { kind, schema, batch_bytes, partition: None, derived: None }
    }

    /// For the entries of many manifests, with the partition fields of all their specs.
    pub fn of_table(
        schema: SchemaRef,
        partition: Arc<Partitioning>,
        derived: Option<Arc<dyn Derived>>,
    ) -> Self {
        let batch_bytes = DEFAULT_BATCH_BYTES;
        let partition = Some(partition);
        Self { kind: FileKind::Manifest, schema, batch_bytes, partition, derived }
    }

    pub fn stream(
        self,
        waves: impl Iterator<Item = Result<Vec<Batch>>> + Send + 'static,
    ) -> RecordBatches {
        Box::new(Stream { layout: self, waves, pieces: VecDeque::new(), ready: VecDeque::new() })
    }

    fn size_of(&self, batch: &Batch, rows: Range<usize>) -> usize {
        let derived = self.derived.as_ref().map_or(0, |column| column.size_of(batch, rows.clone()));
        batch.rows.size_of(rows) + derived
    }

    fn assemble(&self, pieces: Vec<Piece>) -> Result<RecordBatch> {
        let mut derived =
            self.derived.as_ref().map(|column| column.compute(&pieces)).transpose()?;
        let mut rows = merge(
            pieces,
            named_columns(self.kind, self.schema.fields()),
            self.partition.as_deref(),
        )?;
        to_batch(self.arrange(self.schema.fields(), &mut rows, &mut derived)?, self.schema.fields())
    }

    fn arrange(
        &self,
        fields: &Fields,
        rows: &mut Frame,
        derived: &mut Option<Column>,
    ) -> Result<Frame> {
        let mut columns = Vec::new();
        for field in fields {
            let is_derived =
                self.derived.as_ref().is_some_and(|column| column.name() == field.name());
            columns.push(match (self.kind.position(field.name()), field.data_type()) {
                _ if is_derived => derived.take().unwrap_or_default(),
                (Some(position), _) => std::mem::take(&mut rows[position]),
                (None, DataType::Struct(nested)) => self.arrange(nested, rows, derived)?.into(),
                (None, _) => {
                    return Err(Error::invalid(format_args!("no column {}", field.name())));
                }
            });
        }
        Ok(Frame { count: rows.count, columns })
    }
}

/// The columns of the field table that a schema names.
pub fn named_columns(kind: FileKind, fields: &Fields) -> FieldSet {
    let nested = match fields.find(entry::DATA_FILE).map(|(_, field)| field.data_type()) {
        Some(DataType::Struct(nested)) => named_columns(kind, nested),
        _ => FieldSet::default(),
    };
    nested.with(fields.iter().filter_map(|field| kind.position(field.name())))
}

/// The pieces' `columns`, joined. One whole batch is moved, not copied.
fn merge(
    mut pieces: Vec<Piece>,
    columns: FieldSet,
    unified: Option<&Partitioning>,
) -> Result<Frame> {
    let unified = unified.filter(|_| columns.contains(entry::PARTITION));
    let partition = unified.map(|fields| unify(&pieces, fields)).transpose()?;
    let mut merged = Frame::default();
    if let [piece] = &mut pieces[..]
        && let Some(batch) = Arc::get_mut(&mut piece.batch)
        && piece.rows.len() == batch.rows.count
    {
        merged = std::mem::take(&mut batch.rows);
    } else if let Some(first) = pieces.first() {
        merged = first.batch.rows.empty_like();
        merged.count = pieces.iter().map(|piece| piece.rows.len()).sum();
        for (position, column) in merged.columns.iter_mut().enumerate() {
            if columns.contains(position) && !(position == entry::PARTITION && partition.is_some())
            {
                join(column, position, &pieces, merged.count)?;
            }
        }
    }
    if let Some(partition) = partition {
        merged[entry::PARTITION] = partition.into();
    }
    Ok(merged)
}

fn join(column: &mut Column, position: usize, pieces: &[Piece], count: usize) -> Result<()> {
    for (number, Piece { batch, rows }) in pieces.iter().enumerate() {
        column.extend_from(&batch.rows[position], rows.clone())?;
        if number == 0 && pieces.len() <= 16 && pieces.len() > 1 {
            column.reserve_times((count as f32 / rows.len() as f32).min(16.0) * 1.05);
        }
    }
    Ok(())
}

/// The partition values of entries of any specs, in the fields of the whole table.
pub fn unify(pieces: &[Piece], partitioning: &Partitioning) -> Result<Frame> {
    let mut unified = Frame::new(partitioning.fields.iter().map(|field| Column::of(field.kind)));
    for Piece { batch, rows } in pieces {
        unified.count += rows.len();
        let positions = &partitioning.spec(batch.file.spec_id())?.table_positions;
        let stored = batch.file.partition.iter().zip(batch.rows[entry::PARTITION].fields());
        for (position, (stored, values)) in positions.iter().zip(stored) {
            let field = &partitioning.fields[*position];
            let column = &mut unified.columns[*position];
            extend_promoted(column, field, values, stored.kind, rows.clone())
                .map_err(|error| error.in_file(&batch.file.location))?;
        }
        let count = unified.count;
        unified.columns.iter_mut().for_each(|column| column.push_nulls(count - column.count()));
    }
    Ok(unified)
}

/// Appends partition values that were stored as another type than the field's.
pub fn extend_promoted(
    column: &mut Column,
    field: &PartitionField,
    values: &Column,
    stored: Primitive,
    mut rows: Range<usize>,
) -> Result<()> {
    match field.kind {
        kind if kind == stored => column.extend_from(values, rows),
        Primitive::Unknown | Primitive::Opaque => rows.try_for_each(|_| column.push(None)),
        kind => rows.try_for_each(|row| push_promoted(column, kind, values.datum(row), stored)),
    }
    .map_err(|error| error.in_field(&field.name))
}

fn push_promoted(
    column: &mut Column,
    kind: Primitive,
    datum: Option<Datum>,
    stored: Primitive,
) -> Result<()> {
    let Some(datum) = datum else { return column.push(None) };
    match kind.promote(datum, stored) {
        Some(promoted) => column.push(Some(promoted)),
        // PyIceberg calls the result of a transform that it does not know a string.
        None if kind == Primitive::String => {
            column.push(Some(Datum::Bytes(datum.to_string().as_bytes())))
        }
        None => Err(Error::corrupt(format_args!(
            "a partition value is {stored}, but its spec has {kind}"
        ))),
    }
}

struct Stream<W> {
    layout: Layout,
    waves: W,
    pieces: VecDeque<Piece>,
    ready: VecDeque<Result<RecordBatch>>,
}

impl<W> Stream<W> {
    /// Takes the pieces for one Arrow batch, and tells their size.
    fn next_group(&mut self, most_pieces: usize) -> Option<(Vec<Piece>, usize)> {
        let cap = self.layout.batch_bytes.min(MAX_BATCH_BYTES);
        let mut group = Vec::new();
        let mut total = 0;
        while let Some(Piece { batch, rows }) = self.pieces.front_mut() {
            let size_of = |rows| self.layout.size_of(batch, rows);
            if group.is_empty() {
                let (count, size) = most_within(cap, rows.clone(), size_of);
                total = size;
                if count < rows.len() {
                    rows.start += count;
                    return Some((
                        vec![Piece { batch: batch.clone(), rows: rows.start - count..rows.start }],
                        size,
                    ));
                }
            } else {
                // One file's batches are large enough as they are, and joining them would copy.
                if self.layout.partition.is_none() || group.len() >= most_pieces {
                    break;
                }
                let (count, size) = most_within(cap.saturating_sub(total), rows.clone(), size_of);
                if count < rows.len() || total + size > cap {
                    break;
                }
                total += size;
            }
            group.extend(self.pieces.pop_front());
        }
        (!group.is_empty()).then_some((group, total))
    }
}

/// The most rows, but at least one, whose size is within `cap`, and that size.
///
/// It looks at few rows beyond those, since telling a derived column's size can be much work.
fn most_within(
    cap: usize,
    rows: Range<usize>,
    size_of: impl Fn(Range<usize>) -> usize,
) -> (usize, usize) {
    let mut end = rows.start;
    let mut total = 0;
    let mut step = 16;
    while end < rows.end && step > 0 {
        let next = rows.end.min(end + step);
        let size = size_of(end..next);
        if total + size <= cap || next == rows.start + 1 {
            end = next;
            total += size;
            step *= 4;
        } else {
            step = (next - end) / 2;
        }
    }
    (end - rows.start, total)
}

impl<W: Iterator<Item = Result<Vec<Batch>>>> Iterator for Stream<W> {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        while self.ready.is_empty() {
            if let Err(error) = interrupt::check() {
                return Some(Err(error));
            }
            if self.pieces.is_empty() {
                let whole =
                    |batch: Batch| Piece { rows: 0..batch.rows.count, batch: Arc::new(batch) };
                match self.waves.next()? {
                    Ok(wave) => self.pieces.extend(wave.into_iter().map(whole)),
                    Err(error) => return Some(Err(error)),
                }
            }
            // Only streams of many manifests copy and compute enough to repay threads.
            let round = if self.layout.partition.is_some() { 2 * parallel::threads() } else { 1 };
            // Many small pieces are shared out, though one batch could hold them all.
            let most_pieces = (2 * self.pieces.len()).div_ceil(round).max(64);
            let groups: Vec<_> =
                std::iter::from_fn(|| self.next_group(most_pieces)).take(round).collect();
            let threads = parallel::threads_for(groups.iter().map(|(_, size)| size / 4));
            let layout = &self.layout;
            self.ready = parallel::map(groups.into_iter(), threads, |(), (pieces, _)| {
                layout.assemble(pieces)
            })
            .into();
        }
        self.ready.pop_front()
    }
}
