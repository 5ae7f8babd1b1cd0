//! The rows of an upsert, and what becomes of each when it meets the table's rows.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{
    Array, ArrayRef, BooleanArray, Int64Array, RecordBatch, StructArray, make_array,
};
use arrow_schema::{DataType, Schema};
use arrow_select::filter::filter_record_batch;

use super::derived::{Derived, Term};
use super::layout::{ID_KEYS, Stored};
use super::reader::Read;
use super::schema::{Field, reserved};
use super::values::{Cells, key_writer};
use super::writer::picked::{Picked, Run, threads_for};
use super::writer::shape::Shape;
use super::writer::sizes::{CHUNK_ROWS, chunks_of};
use super::writer::{Destination, Holder, Writer};
use crate::deletes::keys::KeyMap;
use crate::deletes::marks::Marks;
use crate::spec::transform::Transform;
use crate::{Error, Result, interrupt, parallel};

const ROW_ID: &str = "_row_id";

#[derive(Clone, Copy, PartialEq)]
pub enum Fate {
    Inserted,
    Unchanged,
    Updated,
}

pub struct Upsert {
    shape: Shape,
    key: Vec<Derived>,
    /// The rows as they were given, and the same in the files' schema.
    given: Vec<RecordBatch>,
    chunks: Vec<RecordBatch>,
    /// A row's number is that of its chunk times [`CHUNK_ROWS`], and its place there.
    pub numbers: Arc<KeyMap>,
    /// By chunk, for each row. An updated one has the id of the row that it replaces.
    fates: Vec<Vec<(Fate, Option<i64>)>>,
    /// The names of the table's fields that the rows lack.
    pub lacking: Vec<String>,
    pub has_met_a_key_twice: bool,
    /// A hash of the table's rows that it has met, which does not depend on their order.
    pub digest: u128,
}

/// One of the table's rows, and the given one with its key.
struct Meeting {
    number: usize,
    differs: bool,
    digest: u128,
}

impl Upsert {
    pub fn new(fields: &[Field], key_ids: &[i32], batches: &[RecordBatch]) -> Result<Self> {
        let shape = Shape::new(fields)?;
        let term = |id: &i32| Term { source_id: *id, transform: Transform::Identity };
        let key: Vec<_> = key_ids.iter().map(|id| Derived::new(term(id), &shape.fields)).collect();
        let slices = batches.iter().flat_map(chunks_of).map(|(chunk, _)| chunk);
        let given = Vec::from_iter(slices);
        let mut lacking = Vec::new();
        let mut chunks = Vec::new();
        if let Some(first) = given.first() {
            let stored = Stored::given(first, &shape.fields);
            find_lacking(&stored, &shape.fields, "", &mut lacking);
            let shaped = parallel::map(given.iter(), threads_for(given.iter()), |(), it| {
                shape.chunk_of(it, &stored)
            });
            chunks = shaped.into_iter().collect::<Result<_>>()?;
        }
        let mut numbers = KeyMap::default();
        for (at, chunk) in chunks.iter().enumerate() {
            interrupt::check()?;
            numbers.insert(&keys_in(&key, chunk), |row| (at * CHUNK_ROWS + row) as i64)?;
        }
        let fates = chunks.iter().map(|it| vec![(Fate::Inserted, None); it.num_rows()]).collect();
        let numbers = numbers.into();
        Ok(Self {
            shape,
            key,
            given,
            chunks,
            numbers,
            fates,
            lacking,
            has_met_a_key_twice: false,
            digest: 0,
        })
    }

    /// The key's columns, each null where a struct around it is. Text is bytes.
    pub fn keys(&self) -> Result<Vec<RecordBatch>> {
        let of_chunk = |chunk| {
            let columns = keys_in(&self.key, chunk).into_iter().zip(0..).map(
                |(Cells { array, nulls }, at)| {
                    let array = make_array(array.to_data().into_builder().nulls(nulls).build()?);
                    Ok((at.to_string(), array, true))
                },
            );
            Ok(RecordBatch::try_from_iter_with_nullable(columns.collect::<Result<Vec<_>>>()?)?)
        };
        self.chunks.iter().map(of_chunk).collect()
    }

    /// The batches have the table's rows with these keys, and then perhaps their ids, and their
    /// positions. Those that differ are marked.
    pub fn meet(&mut self, batches: &[Read], marks: &mut Marks) -> Result<()> {
        let threads = threads_for(batches.iter().map(|it| &it.batch));
        let all = parallel::map(batches.iter(), threads, |(), it| self.meetings(&it.batch));
        for (read, meetings) in batches.iter().zip(all) {
            let meetings = meetings?;
            let ids = read.batch.column_by_name(ROW_ID);
            let ids = ids.and_then(|it| it.as_primitive_opt::<Int64Type>());
            for (row, Meeting { number, differs, digest }) in meetings.iter().enumerate() {
                let id = ids.filter(|it| it.is_valid(row)).map(|it| it.value(row));
                let fate = &mut self.fates[number / CHUNK_ROWS][number % CHUNK_ROWS];
                self.has_met_a_key_twice |= fate.0 != Fate::Inserted;
                self.digest = self.digest.wrapping_add(*digest);
                *fate = (if *differs { Fate::Updated } else { Fate::Unchanged }, id);
            }
            marks.add(read, (0..meetings.len()).filter(|row| meetings[*row].differs));
        }
        Ok(())
    }

    fn meetings(&self, batch: &RecordBatch) -> Result<Vec<Meeting>> {
        let old = self.shape.chunk_of(batch, &Stored::given(batch, &self.shape.fields))?;
        let mut numbers = Vec::new();
        let mut runs = Vec::new();
        self.numbers
            .look_up(&keys_in(&self.key, &old), |_, number| numbers.push(number as usize))?;
        if numbers.len() != old.num_rows() {
            return Err(Error::invalid("a row was read that has none of the upsert's keys"));
        }
        for it in &numbers {
            Run::add_row(&mut runs, (it / CHUNK_ROWS) as u32, (it % CHUNK_ROWS) as u32);
        }
        let new = Picked::copied(&self.chunks, &runs, numbers.len()).batch(old.schema())?;
        let rows = [old, new].map(StructArray::from);
        let writers = [key_writer(&rows[0])?, key_writer(&rows[1])?];
        let mut keys = [Vec::new(), Vec::new()];
        let meetings = numbers.into_iter().enumerate().map(|(row, number)| {
            for (write, key) in writers.iter().zip(&mut keys) {
                key.clear();
                write(row, key);
            }
            let digest = murmur3::murmur3_x64_128(&mut &keys[0][..], 0)?;
            Ok(Meeting { number, differs: keys[0] != keys[1], digest })
        });
        meetings.collect()
    }

    pub fn count(&self, fate: Fate) -> usize {
        self.fates.iter().flatten().filter(|it| it.0 == fate).count()
    }

    /// The rows come with the ids that they keep, for a writer that has that column.
    pub fn write(&self, fate: Fate, writer: &mut Writer, to: &dyn Destination) -> Result<()> {
        let id_field = arrow_schema::Field::new(ROW_ID, DataType::Int64, true);
        let id_field =
            Arc::new(id_field.with_metadata([(ID_KEYS[0], reserved::ROW_ID.to_string())]));
        for (given, fates) in self.given.iter().zip(&self.fates) {
            let ids: ArrayRef = Arc::new(Int64Array::from_iter(fates.iter().map(|it| it.1)));
            let schema = Schema::new(
                [&given.schema_ref().fields()[..], std::slice::from_ref(&id_field)].concat(),
            );
            let rows = RecordBatch::try_new(schema.into(), [given.columns(), &[ids]].concat())?;
            let chosen = BooleanArray::from_iter(fates.iter().map(|it| Some(it.0 == fate)));
            writer.write(&[filter_record_batch(&rows, &chosen)?], Holder::Writer, to)?;
        }
        Ok(())
    }
}

fn keys_in(key: &[Derived], chunk: &RecordBatch) -> Vec<Cells> {
    key.iter().map(|it| it.source_in(chunk)).collect()
}

fn find_lacking(stored: &Stored, fields: &[Field], prefix: &str, names: &mut Vec<String>) {
    for field in fields {
        let name = format!("{prefix}{}", field.name);
        match stored.child(field.id) {
            Some(child) => find_lacking(child, &field.children, &format!("{name}."), names),
            None => names.push(name),
        }
    }
}
