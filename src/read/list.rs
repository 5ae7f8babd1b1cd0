//! A table's manifests, as its lists name them, and the store that they are read from.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashMap;

use super::budget::Budget;
use super::cache::PlanCache;
use super::request::Request;
use super::waves::{Job, Reader};
use crate::columns::column::{Column, Frame};
use crate::io::{FileRef, Source, Store};
use crate::spec::fields::{FieldSet, ManifestContent, content, manifest_file};
use crate::spec::inheritance::Inheritance;
use crate::{Result, parallel};

/// About how much less work a manifest is once it is in the cache.
const CACHE_GAIN: usize = 8;

/// One row of a manifest list.
#[derive(Clone)]
pub struct ManifestFile {
    pub rows: Arc<Frame>,
    pub row: usize,
    pub inheritance: Inheritance,
}

impl ManifestFile {
    pub fn new(rows: Arc<Frame>, row: usize) -> Self {
        Self { inheritance: Inheritance::of_list_row(&rows, row), rows, row }
    }

    pub fn location(&self) -> &str {
        self.rows[manifest_file::PATH].text(self.row).unwrap_or_default()
    }

    pub fn long(&self, position: usize) -> Option<i64> {
        self.rows[position].long(self.row)
    }

    pub fn spec_id(&self) -> i32 {
        self.inheritance.spec_id.unwrap_or(0)
    }

    pub fn holds_deletes(&self) -> bool {
        self.long(manifest_file::CONTENT) != Some(content::DATA)
    }

    pub fn content(&self) -> ManifestContent {
        if self.holds_deletes() { ManifestContent::Deletes } else { ManifestContent::Data }
    }

    pub fn length(&self) -> u64 {
        self.inheritance.length.unwrap_or(0).max(0) as u64
    }

    pub fn min_sequence_number(&self) -> Option<i64> {
        self.long(manifest_file::MIN_SEQUENCE_NUMBER)
    }

    /// The added and existing files, unless a count is null.
    pub fn live_files(&self) -> Option<i64> {
        self.long(manifest_file::ADDED_FILES)?
            .checked_add(self.long(manifest_file::EXISTING_FILES)?)
    }

    /// The columns of [`summary`](crate::spec::fields::summary), and this manifest's rows in them.
    pub fn summaries(&self) -> Option<(&[Column], Range<usize>)> {
        let (summaries, rows) = self.rows[manifest_file::PARTITIONS].items(self.row)?;
        Some((summaries.fields(), rows))
    }

    pub fn file(&self) -> FileRef {
        FileRef {
            length: self.inheritance.length.and_then(|length| length.try_into().ok()),
            key_metadata: self.rows[manifest_file::KEY_METADATA].bytes(self.row).map(Vec::from),
            ..FileRef::at(self.location())
        }
    }
}

#[derive(Clone)]
pub struct Manifests {
    pub store: Arc<dyn Store>,
    pub files: Vec<ManifestFile>,
    /// For each list that has rows: the live files that it counts, unless a count is null.
    pub live_files: HashMap<String, Option<i64>>,
    /// The size of each list that has a block.
    pub list_bytes: HashMap<String, usize>,
    /// Set for a plan. All else reads afresh.
    pub plan_cache: Option<Arc<PlanCache>>,
}

impl Manifests {
    /// The manifests of the lists. Of several lists, each manifest comes once.
    pub fn read(store: Arc<dyn Store>, lists: &[String]) -> Result<Self> {
        Self::read_with(store, lists, Request::list(FieldSet::ALL), |_, _| {})
    }

    /// Calls `on_row` for each row that the request keeps, with its list and its place in `files`.
    pub fn read_with(
        store: Arc<dyn Store>,
        lists: &[String],
        request: Request,
        mut on_row: impl FnMut(&str, usize),
    ) -> Result<Self> {
        let request = Arc::new(request);
        let wanted = lists.iter().map(|location| (FileRef::at(location), None, request.clone()));
        let mut files = Vec::new();
        let mut live_files = HashMap::default();
        let mut list_bytes = HashMap::default();
        let mut places = HashMap::<Box<[u8]>, usize>::default();
        let mut budget = Budget::default();
        for wave in Reader::new(jobs(&*store, wanted.collect())?).with_empty_batches() {
            for mut batch in wave? {
                list_bytes.insert(batch.file.location.clone(), batch.file.length);
                if batch.rows.count == 0 {
                    continue;
                }
                let list = batch.file.clone();
                let mut count = files.len();
                let total = live_files.entry(list.location.clone()).or_insert(Some(0));
                *total = total.and_then(|earlier| add_live_files(earlier, &batch.rows));
                batch.retain(|rows, row| {
                    let path = rows[manifest_file::PATH].bytes(row).unwrap_or_default();
                    let known = places.get(path).copied();
                    on_row(&list.location, known.unwrap_or(count));
                    if known.is_none() {
                        if lists.len() > 1 {
                            places.insert(path.into(), count);
                        }
                        count += 1;
                    }
                    known.is_none()
                })?;
                budget.keep(&batch, size_of::<ManifestFile>())?;
                let rows = Arc::new(batch.rows);
                for row in 0..rows.count {
                    files.push(ManifestFile::new(rows.clone(), row));
                }
            }
        }
        Ok(Self { store, files, live_files, list_bytes, plan_cache: None })
    }

    /// Reads the chosen manifests' entries, with the request that is made for each one's spec.
    pub fn entries<'a>(
        &self,
        chosen: impl Iterator<Item = &'a ManifestFile>,
        request_for: impl Fn(i32) -> Result<Request>,
    ) -> Result<Reader> {
        self.jobs(chosen, request_for).map(Reader::new)
    }

    pub fn jobs<'a>(
        &self,
        chosen: impl Iterator<Item = &'a ManifestFile>,
        request_for: impl Fn(i32) -> Result<Request>,
    ) -> Result<Jobs> {
        let mut requests = HashMap::<i32, Arc<Request>>::default();
        let mut wanted = Vec::new();
        for manifest in chosen {
            let id = manifest.spec_id();
            let request = match requests.get(&id) {
                Some(request) => request.clone(),
                None => {
                    let request = request_for(id).map_err(|e| e.in_file(manifest.location()))?;
                    requests.entry(id).or_insert(Arc::new(request)).clone()
                }
            };
            wanted.push((manifest.file(), Some(manifest.inheritance), request));
        }
        match &self.plan_cache {
            Some(plan_cache) => jobs_through_cache(&*self.store, plan_cache, wanted),
            None => jobs(&*self.store, wanted),
        }
    }
}

fn add_live_files(earlier: i64, rows: &Frame) -> Option<i64> {
    let counts = |row| {
        [manifest_file::ADDED_FILES, manifest_file::EXISTING_FILES].map(|at| rows[at].long(row))
    };
    (0..rows.count).flat_map(counts).try_fold(earlier, |sum, count| sum.checked_add(count?))
}

pub type Jobs = Box<dyn Iterator<Item = Result<Job>> + Send>;

type Wanted = (FileRef, Option<Inheritance>, Arc<Request>);

fn jobs(store: &dyn Store, wanted: Vec<Wanted>) -> Result<Jobs> {
    let sources = store.fetch(&wanted.iter().map(|(file, ..)| file).collect::<Vec<_>>())?;
    Ok(Box::new(wanted.into_iter().zip(sources).map(|((file, inheritance, request), source)| {
        Ok(Job { file, source: source?, inheritance, request, cache_slot: None })
    })))
}

/// Fetches only what the cache lacks, and leaves out what it knows to have no match.
fn jobs_through_cache(
    store: &dyn Store,
    plan_cache: &Arc<PlanCache>,
    wanted: Vec<Wanted>,
) -> Result<Jobs> {
    let cache_slots = plan_cache.look_up(wanted.iter().map(|(file, ..)| file));
    let held =
        cache_slots.iter().filter_map(|it| Some(it.found.as_ref()?.bytes.len() / CACHE_GAIN));
    let threads = parallel::threads_for(held);
    let sifted = parallel::map(
        wanted.into_iter().zip(cache_slots),
        threads,
        |(), (wanted, mut cache_slot)| {
            let (file, _, request) = &wanted;
            cache_slot.found = cache_slot.found.filter(|it| it.is_current(&file.location));
            let is_needless = cache_slot.found.as_ref().is_some_and(|it| {
                plan_cache.hits.fetch_add(1, Relaxed);
                // A file that is shorter than listed has to be checked against the list's counts.
                file.length <= Some(it.bytes.len() as u64) && it.has_nothing_for(request)
            });
            (!is_needless).then_some((wanted, cache_slot))
        },
    );
    let needed = Vec::from_iter(sifted.into_iter().flatten());
    let lacking = needed.iter().filter(|(_, cache_slot)| cache_slot.found.is_none());
    let mut sources = store.fetch(&Vec::from_iter(lacking.map(|((file, ..), _)| file)))?;
    Ok(Box::new(needed.into_iter().map_while(move |((file, inheritance, request), cache_slot)| {
        let source = match &cache_slot.found {
            Some(cached) => Ok(Source::Bytes(cached.bytes.clone())),
            None => sources.next()?,
        };
        Some(source.map(|source| Job {
            file,
            source,
            inheritance,
            request,
            cache_slot: Some(cache_slot),
        }))
    })))
}
