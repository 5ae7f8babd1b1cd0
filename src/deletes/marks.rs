//! The rows that a delete or an upsert removes, by their files and positions.
//!
//! Copy-on-write reads the marked files again without them. Merge-on-read writes them as deletes.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use roaring::RoaringTreemap;

use super::writing::{Deleted, write_position_files, write_vectors};
use crate::Result;
use crate::commit::new_files::NewFiles;
use crate::data::reader::{Pace, Read, Reader, Shared};
use crate::data::rows::{FileRows, Request};
use crate::data::task::DataFile;
use crate::data::writer::{Destination, ParquetSettings};
use crate::expr::predicate::{Connective, Predicate};
use crate::scan::Paths;

#[derive(Default)]
pub struct Marks {
    files: Vec<Marked>,
}

struct Marked {
    rows: Arc<FileRows>,
    positions: RoaringTreemap,
}

impl Marked {
    fn path(&self) -> &[u8] {
        self.rows.task.path.as_bytes()
    }

    /// Its other live rows.
    fn task(&self) -> DataFile {
        let marked = Some(self.positions.clone().into());
        DataFile { must_filter: false, marked, ..self.rows.task.clone() }
    }

    fn with_earlier_deletes(&self) -> RoaringTreemap {
        let deletes = &self.rows.deletes;
        let mut all = self.positions.clone();
        deletes.vector.iter().chain(&deletes.positions).for_each(|it| all |= &**it);
        if let Some(records) = self.records() {
            all.remove_range(records..);
        }
        all
    }

    fn records(&self) -> Option<u64> {
        self.rows.task.records?.try_into().ok()
    }
}

impl Marks {
    /// The batch's last column has its rows' positions. A file's batches come one after another.
    pub fn add(&mut self, Read { batch, from }: &Read, rows: impl Iterator<Item = usize>) {
        let positions = batch.column(batch.num_columns() - 1).as_primitive::<Int64Type>();
        let mut positions = rows.map(|row| positions.value(row) as u64).peekable();
        match self.files.last_mut() {
            _ if positions.peek().is_none() => {}
            Some(last) if Arc::ptr_eq(&last.rows, from) => last.positions.extend(positions),
            _ => self.files.push(Marked { rows: from.clone(), positions: positions.collect() }),
        }
    }

    pub fn paths(&self, is_wanted: impl Fn(&DataFile) -> bool) -> Paths {
        self.files.iter().filter(|it| is_wanted(&it.rows.task)).map(|it| it.path().into()).collect()
    }

    /// The manifests that list these files.
    pub fn holders(&self, paths: &Paths) -> Paths {
        let files = self.files.iter().filter(|it| paths.contains(it.path()));
        let origins = files.filter_map(|it| it.rows.task.origin.as_ref());
        origins.map(|it| it.manifest.location.as_bytes().into()).collect()
    }

    /// What stays of these files.
    pub fn tasks(&self, paths: &Paths) -> Vec<DataFile> {
        self.files.iter().filter(|it| paths.contains(it.path())).map(Marked::task).collect()
    }

    /// The files that have no other live row. Those with equality deletes are read to tell.
    pub fn emptied(&self, shared: &mut Shared) -> Result<Paths> {
        let mut emptied = self.paths(|_| true);
        let mut doubtful = Vec::new();
        for file in &self.files {
            match file.records() {
                Some(records) if records == file.with_earlier_deletes().len() => {}
                Some(_) if file.rows.deletes.equalities.is_empty() => {
                    _ = emptied.remove(file.path())
                }
                _ => doubtful.push(Ok(file.task())),
            }
        }
        let filter = Predicate::junction(Connective::And, Vec::new())?;
        let request =
            Request { columns: Arc::new([]), filter, filter_columns: Arc::new([]), keys: None };
        let mut reader = Reader::new(request.into(), Box::new(doubtful.into_iter()), Pace::All);
        while let batches @ [_, ..] = &reader.next_batches(shared)?[..] {
            for it in batches {
                _ = emptied.remove(it.from.task.path.as_bytes());
            }
        }
        Ok(emptied)
    }

    /// One delete for each of these files, which takes in its earlier ones. Without settings for
    /// position files, they are vectors.
    pub fn write(
        &self,
        paths: &Paths,
        parquet: Option<ParquetSettings>,
        to: &dyn Destination,
    ) -> Result<Vec<NewFiles>> {
        let mut files: Vec<_> = self.files.iter().filter(|it| paths.contains(it.path())).collect();
        // A file that is listed twice must not get two vectors.
        files.sort_by_key(|it| it.path());
        let same_files = files.chunk_by(|file, next| file.path() == next.path());
        let deleted = same_files.map(|same| Deleted {
            file: &same[0].rows.task,
            positions: same
                .iter()
                .fold(RoaringTreemap::new(), |all, it| all | it.with_earlier_deletes()),
        });
        match parquet {
            Some(settings) => write_position_files(deleted, settings, to),
            None => write_vectors(deleted, to),
        }
    }
}
