//! Takes files out of a snapshot, and with them the delete files that they leave dangling.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::Commit;
use super::changes::Direction;
use super::new_files::NewFiles;
use super::output::Route;
use crate::Result;
use crate::columns::batch::Batch;
use crate::read::budget::Budget;
use crate::read::list::ManifestFile;
use crate::read::request::Statuses;
use crate::read::waves::Reader;
use crate::scan::Paths;
use crate::scan::deletes::{DATA_COLUMNS, DeleteIndex, DeletesInUse, identity};
use crate::scan::planner::Scan;
use crate::scan::selection::Selection;
use crate::spec::fields::{FieldSet, ManifestContent, entry, status};
use crate::spec::partition::Partitioning;
use crate::write::manifest::Placed;

/// Data files to drop, and what their planner learned of where they are listed.
pub struct Removal {
    pub paths: Arc<Paths>,
    /// Manifests that are known to list some of them, and those that are known to list none.
    pub holders: Arc<Paths>,
    pub cleared: Arc<Paths>,
    /// Data files that stay, and get a new delete in place of those that are for them alone.
    pub marked: Arc<Paths>,
    /// Whether deletes go too that dangled before.
    pub sweeps_deletes: bool,
}

impl Commit {
    /// Gives the paths that the snapshot turns out not to have.
    pub fn drop_files<'a>(
        &mut self,
        removal: &Removal,
        added: impl Iterator<Item = &'a NewFiles>,
        specs: Arc<Partitioning>,
    ) -> Result<Paths> {
        let everything = Scan::new(self.manifests.clone(), Selection::of_all(specs)?);
        let columns = FieldSet::default();
        let deletes = everything.delete_entries(columns, None, &mut Budget::default())?;
        let index = DeleteIndex::new(&deletes, &everything.selection.partitioning)?;

        let mut missing = (*removal.paths).clone();
        let mut by_dropped = DeletesInUse::new(&index);
        let holders = holders_of(removal, &everything)?;
        self.drop_entries(&holders, &removal.paths, |batch, row| {
            missing.remove(batch.path(row));
            by_dropped.note(batch, row);
        })?;

        let (named, mut suspects): (Vec<_>, Vec<_>) = (0..index.files.len())
            .filter(|file| removal.sweeps_deletes || by_dropped.contains(*file))
            .partition(|file| index.files[*file].names_one_file && by_dropped.contains(*file));
        let mut in_use = DeletesInUse::new(&index);
        if let Some(sequence_number) = self.output.settings.data_sequence_number {
            for batch in added.flat_map(NewFiles::batches) {
                (0..batch.rows.count)
                    .for_each(|row| _ = in_use.note_scopes(&batch, row, sequence_number));
            }
        }
        self.keep_unused(&mut suspects, in_use, &everything.selection)?;
        let replaced = removal.marked.iter().flat_map(|path| index.for_one_file(path)).copied();
        let unused: HashSet<usize> = named.into_iter().chain(suspects).chain(replaced).collect();
        let mut holders = Paths::default();
        let mut dangling = Paths::default();
        for file in unused.iter().map(|file| &index.files[*file]) {
            holders.insert(deletes[file.batch].file.location.as_bytes().into());
            dangling.insert(identity(&deletes[file.batch], file.row).into());
        }
        // One file can be listed for several partitions.
        for (_, file) in index.files.iter().enumerate().filter(|(at, _)| !unused.contains(at)) {
            dangling.remove(&*identity(&deletes[file.batch], file.row));
        }
        self.drop_entries(&holders, &dangling, |_, _| {})?;
        Ok(missing)
    }

    /// Keeps those of the delete files that apply to no live data file.
    ///
    /// The list's least sequence numbers cannot tell: PyIceberg 0.10 and 0.11 write them too high.
    /// They only say where to look first.
    fn keep_unused(
        &self,
        files: &mut Vec<usize>,
        mut in_use: DeletesInUse,
        everything: &Selection,
    ) -> Result<()> {
        files.retain(|file| !in_use.contains(*file));
        if files.is_empty() {
            return Ok(());
        }
        let mut manifests = self.manifests.clone();
        manifests.files.retain(|manifest| manifest.live_files() != Some(0));
        manifests.files.sort_by_key(ManifestFile::min_sequence_number);
        let live = Scan::new(manifests, everything.clone());
        for wave in live.data_waves(FieldSet::of(DATA_COLUMNS))? {
            for batch in wave? {
                (0..batch.rows.count).for_each(|row| in_use.note(&batch, row));
            }
            files.retain(|file| !in_use.contains(*file));
            if files.is_empty() {
                break;
            }
        }
        Ok(())
    }

    /// Writes the `holders` again without the entries of these [identities](identity). Each one's
    /// other entries stay together, so that its summaries stay as narrow.
    fn drop_entries(
        &mut self,
        holders: &Paths,
        identities: &Paths,
        mut on_dropped: impl FnMut(&Batch, usize),
    ) -> Result<()> {
        let listed = std::mem::take(&mut self.manifests.files);
        let is_holder = |manifest: &ManifestFile| holders.contains(manifest.location().as_bytes());
        // A manifest that is listed twice is written once.
        let mut places = HashMap::default();
        let sources: Vec<_> = (listed.iter().enumerate())
            .filter(|(at, it)| is_holder(it) && *places.entry(it.location()).or_insert(*at) == *at)
            .map(|(_, manifest)| manifest.clone())
            .collect();
        // DELETED entries get manifests of their own, which no scan needs and the next commit
        // forgets. Their destinations follow those of the listed manifests.
        let mut for_deleted = BTreeMap::new();
        let mut written = HashMap::<usize, Vec<ManifestFile>>::default();
        let mut open = Vec::new();
        for wave in Reader::new(self.whole(&sources, Statuses::Live)?) {
            let mut batches = wave?;
            let mut routes = BTreeMap::new();
            for (number, batch) in batches.iter().enumerate() {
                let own = places[batch.file.location.as_str()];
                let content = listed[own].content();
                let next = listed.len() + for_deleted.len();
                let deleted = *for_deleted.entry((batch.file.spec_id(), content)).or_insert(next);
                for row in 0..batch.rows.count {
                    let (destination, status) = if identities.contains(&*identity(batch, row)) {
                        (deleted, status::DELETED)
                    } else {
                        (own, status::EXISTING)
                    };
                    if status == status::DELETED {
                        self.changes.count(batch, row, Direction::Removed)?;
                        on_dropped(batch, row);
                    }
                    let new_route = || Route::new(destination, content);
                    let route = routes.entry(destination).or_insert_with(new_route);
                    route.entries.push(Placed { batch: number, row, status });
                }
                open.push(own);
            }
            self.output.write(&mut batches, &routes.into_values().collect::<Vec<_>>())?;
            // Only the wave's last manifest can go on in the next.
            open.dedup();
            for place in open.drain(..open.len().saturating_sub(1)) {
                written.insert(place, self.output.close(place)?);
            }
        }
        for place in open {
            written.insert(place, self.output.close(place)?);
        }
        for destination in for_deleted.into_values() {
            self.manifests.files.extend(self.output.close(destination)?);
        }
        for (place, manifest) in listed.iter().enumerate() {
            if is_holder(manifest) {
                self.manifests.files.extend(written.remove(&place).unwrap_or_default())
            } else {
                self.manifests.files.push(manifest.clone())
            }
        }
        Ok(())
    }
}

/// The data manifests that list a file to drop. It reads only those that the removal does not know.
fn holders_of(removal: &Removal, everything: &Scan) -> Result<Paths> {
    let is_unknown = |manifest: &ManifestFile| {
        let location = manifest.location().as_bytes();
        manifest.content() == ManifestContent::Data
            && !removal.paths.is_empty()
            && !removal.holders.contains(location)
            && !removal.cleared.contains(location)
    };
    let selection =
        Selection { paths: Some(removal.paths.clone()), ..everything.selection.clone() };
    let scan = Scan::new(everything.manifests.clone(), selection);
    let mut holders = (*removal.holders).clone();
    for wave in scan.entries(FieldSet::of([entry::FILE_PATH]), is_unknown)? {
        holders.extend(wave?.iter().map(|batch| batch.file.location.as_bytes().into()));
    }
    Ok(holders)
}
