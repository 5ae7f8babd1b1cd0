//! Takes files out of a snapshot: those that a filter matches whole, or those that are named.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::Commit;
use super::changes::Direction;
use super::output::Route;
use crate::Result;
use crate::columns::batch::Batch;
use crate::expr::column_test::Verdict;
use crate::expr::evidence::Entry;
use crate::read::list::ManifestFile;
use crate::read::request::{Request, Statuses};
use crate::read::waves::{Job, Reader};
use crate::scan::Paths;
use crate::scan::deletes::is_vector;
use crate::scan::selection::Selection;
use crate::spec::fields::{FieldSet, ManifestContent, entry, status};
use crate::write::manifest::Placed;

/// Manifests are fetched once, and held from the decision to their rewrite, in windows of this size.
const WINDOW_BYTES: u64 = 16 << 20;

#[derive(Default)]
pub struct Dropped {
    pub paths: Paths,
    /// Whether a file stays of which some rows may match.
    pub leaves_matches: bool,
    /// The manifests that were read, and have no file that may match.
    pub cleared: Paths,
}

/// Which entries go, among those that a selection keeps.
#[derive(Clone, Copy, PartialEq)]
enum Victims {
    WholeMatches,
    Vectors,
}

impl Victims {
    /// What a victim is known by. A Puffin file holds the vectors of many data files.
    fn name(self, batch: &Batch, row: usize) -> Option<&[u8]> {
        match self {
            Self::WholeMatches => batch.is_data(row).then(|| batch.path(row)),
            Self::Vectors => batch.rows[entry::REFERENCED_DATA_FILE]
                .bytes(row)
                .filter(|_| is_vector(&batch.rows, row)),
        }
    }

    fn content(self) -> ManifestContent {
        if self == Self::Vectors { ManifestContent::Deletes } else { ManifestContent::Data }
    }
}

impl Commit {
    /// Drops the chosen data files of which every row matches, and their deletion vectors.
    /// The `cleared` manifests are known to have none.
    pub fn drop_files(&mut self, selection: &Selection, cleared: &Paths) -> Result<Dropped> {
        let mut dropped = self.drop_entries(selection, cleared, Victims::WholeMatches)?;
        if self.output.settings.version >= 3 && !dropped.paths.is_empty() {
            let paths = Arc::new(std::mem::take(&mut dropped.paths));
            self.drop_entries(
                &selection.of_paths(paths.clone())?,
                &Paths::default(),
                Victims::Vectors,
            )?;
            dropped.paths = Arc::unwrap_or_clone(paths);
        }
        Ok(dropped)
    }

    fn drop_entries(
        &mut self,
        selection: &Selection,
        cleared: &Paths,
        victims: Victims,
    ) -> Result<Dropped> {
        let mut manifests: Vec<_> =
            std::mem::take(&mut self.manifests.files).into_iter().map(|it| vec![it]).collect();
        let is_chosen = |manifest: &ManifestFile| {
            manifest.content() == victims.content()
                && !cleared.contains(manifest.location().as_bytes())
                && selection.may_match(manifest)
        };
        let chosen: Vec<_> =
            (0..manifests.len()).filter(|at| is_chosen(&manifests[*at][0])).collect();
        let columns = selection.evidence_columns().with([
            entry::FILE_PATH,
            entry::FILE_FORMAT,
            entry::REFERENCED_DATA_FILE,
        ]);
        let request =
            |spec_id| selection.request(spec_id, columns).map(Request::with_probed_statistics);
        let mut jobs =
            self.manifests.jobs(chosen.iter().map(|at| &manifests[*at][0]), request)?.zip(&chosen);
        let (mut dropped, mut graves) =
            (Dropped::default(), Graves { first: manifests.len(), spec_ids: Vec::new() });
        while let window @ [_, ..] = &next_window(&mut jobs)?[..] {
            let hit = decide(window, selection, victims, &mut dropped)?;
            let hit: Vec<_> =
                window.iter().filter(|(job, _)| hit.contains(&job.file.location)).collect();
            self.rewrite_without(&hit, victims, &dropped.paths, &mut graves)?;
            for (_, place) in hit {
                manifests[*place] = self.output.close(*place)?;
            }
        }
        for destination in graves.first..graves.first + graves.spec_ids.len() {
            self.manifests.files.extend(self.output.close(destination)?);
        }
        self.manifests.files.extend(manifests.into_iter().flatten());
        Ok(dropped)
    }

    /// Each manifest's other entries stay together, so that its summaries stay as narrow.
    fn rewrite_without(
        &mut self,
        hit: &[&(Job, usize)],
        victims: Victims,
        paths: &Paths,
        graves: &mut Graves,
    ) -> Result<()> {
        let (mut jobs, mut places) = (Vec::new(), HashMap::default());
        for (job, place) in hit {
            let spec_id = job.inheritance.and_then(|it| it.spec_id).unwrap_or(0);
            // A manifest that is listed twice is written once.
            if places.insert(job.file.location.as_str(), *place).is_none() {
                let request = Arc::new(self.request(spec_id, FieldSet::ALL, Statuses::Live)?);
                jobs.push(Ok(Job { request, ..job.clone() }));
            }
        }
        for wave in Reader::new(jobs.into_iter()) {
            let (mut batches, mut routes) = (wave?, BTreeMap::new());
            for (number, batch) in batches.iter().enumerate() {
                let (own, grave) =
                    (places[batch.file.location.as_str()], graves.of(batch.file.spec_id()));
                for row in 0..batch.rows.count {
                    let (destination, status) = match victims.name(batch, row) {
                        Some(name) if paths.contains(name) => {
                            self.changes.count(batch, row, Direction::Removed)?;
                            (grave, status::DELETED)
                        }
                        _ => (own, status::EXISTING),
                    };
                    let route = routes
                        .entry(destination)
                        .or_insert_with(|| Route::new(destination, victims.content()));
                    route.entries.push(Placed { batch: number, row, status });
                }
            }
            self.output.write(&mut batches, &routes.into_values().collect::<Vec<_>>())?;
        }
        Ok(())
    }
}

/// DELETED entries get manifests of their own, which no scan needs and the next commit forgets.
struct Graves {
    first: usize,
    spec_ids: Vec<i32>,
}

impl Graves {
    /// The destination for a spec.
    fn of(&mut self, spec_id: i32) -> usize {
        let known = self.spec_ids.iter().position(|known| *known == spec_id);
        self.spec_ids.extend(known.is_none().then_some(spec_id));
        self.first + known.unwrap_or(self.spec_ids.len() - 1)
    }
}

/// The next jobs, each with its manifest's place in the list.
fn next_window<'a>(
    jobs: &mut impl Iterator<Item = (Result<Job>, &'a usize)>,
) -> Result<Vec<(Job, usize)>> {
    let (mut window, mut bytes) = (Vec::new(), 0);
    while bytes < WINDOW_BYTES
        && let Some((job, place)) = jobs.next()
    {
        let job = job?;
        bytes += job.size() as u64;
        window.push((job, *place));
    }
    Ok(window)
}

/// Adds the window's victims to `dropped`, and gives the locations of their manifests.
fn decide(
    window: &[(Job, usize)],
    selection: &Selection,
    victims: Victims,
    dropped: &mut Dropped,
) -> Result<HashSet<String>> {
    let jobs: Vec<_> = window.iter().map(|(job, _)| Ok(job.clone())).collect();
    dropped.cleared.extend(window.iter().map(|(job, _)| job.file.location.as_bytes().into()));
    let (mut hit, mut tests) = (HashSet::default(), Vec::new());
    for wave in Reader::new(jobs.into_iter()).kept(0) {
        for batch in wave? {
            dropped.cleared.remove(batch.file.location.as_bytes());
            let (predicate, mut is_hit) = (selection.predicate(batch.file.spec_id())?, false);
            for row in 0..batch.rows.count {
                let Some(name) = victims.name(&batch, row) else { continue };
                if predicate.residual(&Entry::of(&batch, row), &mut tests) == Verdict::AllMatch {
                    dropped.paths.insert(name.into());
                    is_hit = true;
                } else {
                    dropped.leaves_matches = true;
                }
            }
            hit.extend(is_hit.then(|| batch.file.location.clone()));
        }
    }
    Ok(hit)
}
