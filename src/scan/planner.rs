//! Prunes manifests and entries by a scan's filter.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Paths;
use super::deletes;
use super::deletes::DeleteIndex;
use super::selection::Selection;
use crate::columns::batch::Batch;
use crate::read::budget::Budget;
use crate::read::list::{ManifestFile, Manifests};
use crate::read::waves::{Reader, Waves};
use crate::spec::fields::{FieldSet, ManifestContent, entry};
use crate::{Error, Result};

/// About what Python's objects for one entry take.
pub const OBJECT_BYTES: usize = 600;

#[derive(Clone)]
pub struct Scan {
    pub manifests: Manifests,
    pub selection: Selection,
}

#[derive(Default)]
pub struct Hits {
    pub by_position: Paths,
    pub by_equality: Paths,
    /// Whether any of the deletes is an equality delete for one partition.
    pub has_local_equalities: bool,
    /// The fields that any equality delete compares.
    pub equality_ids: BTreeSet<i64>,
}

impl Scan {
    pub fn new(mut manifests: Manifests, selection: Selection) -> Self {
        manifests.files.retain(|manifest| selection.may_match(manifest));
        Self { manifests, selection }
    }

    /// The entries that the filter may match, in the chosen manifests.
    pub fn entries(
        &self,
        columns: FieldSet,
        chosen: impl Fn(&ManifestFile) -> bool,
    ) -> Result<Reader> {
        self.read(&self.selection, columns, chosen)
    }

    fn read(
        &self,
        selection: &Selection,
        columns: FieldSet,
        chosen: impl Fn(&ManifestFile) -> bool,
    ) -> Result<Reader> {
        let chosen = self.manifests.files.iter().filter(|it| chosen(it));
        let reader =
            self.manifests.entries(chosen, |spec_id| selection.request(spec_id, columns))?;
        Ok(reader.written_by(selection.snapshot_ids.clone()))
    }

    /// The delete manifests' entries. Given data files, less those that name some other file.
    pub fn delete_entries(
        &self,
        columns: FieldSet,
        data: Option<&[Batch]>,
        budget: &mut Budget,
    ) -> Result<Vec<Batch>> {
        if !self.manifests.files.iter().any(ManifestFile::holds_deletes) {
            return Ok(Vec::new());
        }
        let paths = data.map(|batches| {
            let paths =
                batches.iter().flat_map(|it| (0..it.rows.count).map(|row| it.path(row).into()));
            Arc::new(paths.collect())
        });
        let selection = Selection { paths, ..self.selection.clone() };
        let columns = columns
            .with(deletes::SCOPE_COLUMNS)
            .with(deletes::DATA_COLUMNS)
            .with([entry::FILE_FORMAT]);
        let batches = self
            .read(&selection, columns, ManifestFile::holds_deletes)?
            .read_all(budget, OBJECT_BYTES)?;
        refuse(&batches, "a delete manifest holds a data file", Batch::is_data)?;
        Ok(batches)
    }

    /// Every entry of the plan in full, and the index of the deletes among them.
    pub fn collect(&self, budget: &mut Budget) -> Result<(Vec<Batch>, DeleteIndex)> {
        let mut batches = self
            .entries(FieldSet::ALL, |it| !it.holds_deletes())?
            .read_all(budget, OBJECT_BYTES)?;
        let is_selective = self.selection.evidence_columns() != FieldSet::default();
        batches.extend(self.delete_entries(
            FieldSet::ALL,
            is_selective.then_some(&batches),
            budget,
        )?);
        let index = DeleteIndex::new(&batches, &self.selection.partitioning)?;
        Ok((batches, index))
    }

    /// The paths of the chosen entries in the manifests of this content.
    pub fn paths(&self, content: ManifestContent) -> Result<Vec<String>> {
        let reader =
            self.entries(FieldSet::of([entry::FILE_PATH]), |it| it.content() == content)?;
        let batches = reader.read_all(&mut Budget::default(), OBJECT_BYTES)?;
        let paths = batches.iter().flat_map(|it| (0..it.rows.count).map(|row| it.location(row)));
        Ok(paths.map(String::from).collect())
    }

    /// This scan's data files that the other's deletes apply to.
    pub fn hits_by(&self, other: &Self) -> Result<Hits> {
        let deletes = other.delete_entries(
            FieldSet::of([entry::EQUALITY_IDS]),
            None,
            &mut Budget::default(),
        )?;
        if deletes.is_empty() {
            return Ok(Hits::default());
        }
        let index = DeleteIndex::new(&deletes, &other.selection.partitioning)?;
        let has_local_equalities = index.scopes[1..].iter().any(|it| !it.is_empty());
        let rows = deletes.iter().flat_map(|it| {
            (0..it.rows.count).filter_map(|row| it.rows[entry::EQUALITY_IDS].items(row))
        });
        let equality_ids =
            rows.flat_map(|(ids, range)| range.filter_map(|at| ids.long(at))).collect();
        let mut hits = Hits { has_local_equalities, equality_ids, ..Hits::default() };
        for wave in self.data_waves(FieldSet::of(deletes::DATA_COLUMNS))? {
            for batch in wave? {
                for row in 0..batch.rows.count {
                    let (by_position, by_equality) = index.may_apply_to(&batch, row);
                    let path = || batch.path(row).into();
                    if by_position {
                        hits.by_position.insert(path());
                    }
                    if by_equality {
                        hits.by_equality.insert(path());
                    }
                }
            }
        }
        Ok(hits)
    }

    /// The data manifests' entries, for a caller that has read the deletes first. One that turned
    /// up now could apply to files that are already given out.
    pub fn data_waves(&self, columns: FieldSet) -> Result<Waves> {
        Ok(Box::new(self.entries(columns, |it| !it.holds_deletes())?.map(|wave| {
            let batches = wave?;
            refuse(&batches, "a data manifest holds a delete file", |batch, row| {
                !batch.is_data(row)
            })?;
            Ok(batches)
        })))
    }
}

fn refuse(batches: &[Batch], fault: &str, is_faulty: impl Fn(&Batch, usize) -> bool) -> Result<()> {
    match batches.iter().find(|batch| (0..batch.rows.count).any(|row| is_faulty(batch, row))) {
        Some(batch) => Err(Error::corrupt(fault).in_file(&batch.file.location)),
        None => Ok(()),
    }
}
