//! Regroups live entries into manifests of the target size, in the order of their partitions.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use foldhash::{HashMap, HashSet};

use super::Commit;
use super::output::Route;
use crate::Result;
use crate::columns::batch::Batch;
use crate::columns::column::Frame;
use crate::read::budget::Budget;
use crate::read::list::ManifestFile;
use crate::read::request::{Filter, Statuses};
use crate::read::waves::Reader;
use crate::spec::datum::Datum;
use crate::spec::fields::{FieldSet, ManifestContent, entry, status};
use crate::spec::partition::PartitionField;
use crate::write::manifest::Placed;

/// Entries are sorted in memory, a range of partitions at a time. Decoded, they take about four
/// times their stored bytes.
const SORTED_BYTES: u64 = 48 << 20;

/// New manifests, and those whose live entries they hold.
#[derive(Clone, Default)]
pub struct Regrouped {
    pub sources: Vec<ManifestFile>,
    pub written: Vec<ManifestFile>,
    /// The format version of `written`.
    version: u8,
}

/// Partitions, by their sort keys, from the first to the last.
#[derive(Clone)]
struct Span(RangeInclusive<Vec<u8>>);

/// The manifests of one spec and content.
struct Group {
    manifests: Vec<ManifestFile>,
    is_partitioned: bool,
    /// It takes a pass over all entries, so it is made only where the list cannot tell enough.
    survey: Option<Survey>,
}

/// Where a group's partitions are.
struct Survey {
    /// For each manifest that has a live entry, by its location.
    spans: HashMap<String, Span>,
    /// The number of entries in each partition.
    entries: BTreeMap<Vec<u8>, u64>,
}

fn sort_key(rows: &Frame, row: usize, key: &mut Vec<u8>) {
    key.clear();
    rows[entry::PARTITION]
        .fields()
        .iter()
        .for_each(|it| Datum::append_sort_key(it.datum(row), key));
}

impl Filter for Span {
    fn keeps(&self, rows: &Frame, row: usize, _: &[PartitionField]) -> bool {
        let mut key = Vec::new();
        sort_key(rows, row, &mut key);
        self.0.contains(&key)
    }
}

impl Group {
    fn bytes(&self) -> u64 {
        self.manifests.iter().map(ManifestFile::length).sum()
    }

    /// Whether there are too many manifests, or too large ones.
    fn has_wrong_sizes(&self, target_bytes: u64) -> bool {
        let is_too_large = |it: &ManifestFile| {
            it.length() / 2 > target_bytes.max(64 << 10) && it.live_files() > Some(1)
        };
        self.manifests.len() as u64 > self.bytes().div_ceil(target_bytes)
            || self.manifests.iter().any(is_too_large)
    }
}

impl Survey {
    fn partitions_interleave(&self) -> bool {
        let mut spans: Vec<_> =
            self.spans.values().map(|span| (span.0.start(), span.0.end())).collect();
        spans.sort_unstable();
        spans.windows(2).any(|pair| pair[0].1 > pair[1].0)
    }

    /// Consecutive partitions that fit in memory together, or single ones.
    fn slices(&self, group_bytes: u64) -> Vec<Span> {
        let count: u64 = self.entries.values().sum();
        let most = count / group_bytes.div_ceil(SORTED_BYTES).max(1);
        let mut slices = Vec::<Span>::new();
        let mut held = 0;
        for (key, entries) in &self.entries {
            held += entries;
            match slices.last_mut() {
                Some(Span(span)) if held <= most => *span = span.start().clone()..=key.clone(),
                _ => {
                    slices.push(Span(key.clone()..=key.clone()));
                    held = *entries;
                }
            }
        }
        slices
    }
}

impl Commit {
    /// The count of manifests that [`Self::regroup`] would replace.
    pub fn count_regroupable(&self) -> Result<usize> {
        Ok(self.gaining_groups()?.iter().map(|group| group.manifests.len()).sum())
    }

    /// Writes the new manifests. [`Self::replace`] puts them in, on this attempt or a later one.
    pub fn regroup(&mut self) -> Result<Regrouped> {
        let mut regrouped =
            Regrouped { version: self.output.settings.version, ..Regrouped::default() };
        for mut group in self.gaining_groups()? {
            if group.is_partitioned && group.bytes() > SORTED_BYTES {
                let survey =
                    group.survey.take().map_or_else(|| self.survey(&group.manifests), Ok)?;
                for slice in survey.slices(group.bytes()) {
                    self.write_slice(&group, &survey, &slice)?;
                }
            } else {
                let reader = Reader::new(self.whole(&group.manifests, Statuses::Live)?);
                self.write_entries(reader, &group, group.is_partitioned)?;
            }
            regrouped.written.extend(self.output.close(0)?);
            regrouped.sources.extend(group.manifests);
        }
        Ok(regrouped)
    }

    /// It does nothing and says so if a source has gone, or has been given row ids meanwhile, or
    /// if the table has been upgraded.
    pub fn replace(&mut self, Regrouped { sources, written, version }: &Regrouped) -> bool {
        fn identity(manifest: &ManifestFile) -> (&str, Option<i64>) {
            (manifest.location(), manifest.inheritance.first_row_id)
        }
        let sources: HashSet<_> = sources.iter().map(identity).collect();
        if *version != self.output.settings.version
            || !sources.is_subset(&self.manifests.files.iter().map(identity).collect())
        {
            return false;
        }
        self.manifests.files.retain(|manifest| !sources.contains(&identity(manifest)));
        self.manifests.files.extend_from_slice(written);
        true
    }

    pub fn manifest_count(&self) -> usize {
        self.manifests.files.len()
    }

    fn gaining_groups(&self) -> Result<Vec<Group>> {
        let mut by_form = BTreeMap::<_, Vec<_>>::new();
        for manifest in &self.manifests.files {
            by_form
                .entry((manifest.content(), manifest.spec_id()))
                .or_default()
                .push(manifest.clone());
        }
        let mut groups = Vec::new();
        for ((_, spec_id), manifests) in by_form {
            let is_partitioned = !self.output.spec(spec_id)?.fields.is_empty();
            let mut group = Group { manifests, is_partitioned, survey: None };
            let has_wrong_sizes = group.has_wrong_sizes(self.output.settings.target_bytes);
            if is_partitioned && !has_wrong_sizes {
                group.survey = Some(self.survey(&group.manifests)?);
            }
            if has_wrong_sizes || group.survey.as_ref().is_some_and(Survey::partitions_interleave) {
                groups.push(group);
            }
        }
        Ok(groups)
    }

    fn survey(&self, manifests: &[ManifestFile]) -> Result<Survey> {
        let mut spans = HashMap::<String, Span>::default();
        let mut entries = BTreeMap::new();
        let request =
            |spec_id| self.request(spec_id, FieldSet::of([entry::PARTITION]), Statuses::Live);
        let mut key = Vec::new();
        for wave in self.manifests.entries(manifests.iter(), request)?.kept(0) {
            for Batch { rows, file } in wave? {
                let mut counts = HashMap::<Vec<u8>, u64>::default();
                for row in 0..rows.count {
                    sort_key(&rows, row, &mut key);
                    match counts.get_mut(&key) {
                        Some(count) => *count += 1,
                        None => drop(counts.insert(key.clone(), 1)),
                    }
                }
                let known =
                    spans.remove(&file.location).map(|span| <[_; 2]>::from(span.0.into_inner()));
                let keys = || counts.keys().chain(known.iter().flatten());
                if let (Some(first), Some(last)) = (keys().min(), keys().max()) {
                    spans.insert(file.location.clone(), Span(first.clone()..=last.clone()));
                }
                for (key, count) in counts {
                    *entries.entry(key).or_default() += count;
                }
            }
        }
        Ok(Survey { spans, entries })
    }

    fn write_slice(&mut self, group: &Group, survey: &Survey, slice: &Span) -> Result<()> {
        let meets =
            |Span(span): &Span| span.start() <= slice.0.end() && span.end() >= slice.0.start();
        let chosen =
            group.manifests.iter().filter(|it| survey.spans.get(it.location()).is_some_and(meets));
        let reader = self.manifests.entries(chosen, |spec_id| {
            let mut request = self.request(spec_id, FieldSet::ALL, Statuses::Live)?;
            if survey.entries.len() > 1 {
                let columns = FieldSet::of([entry::PARTITION, entry::FIRST_ROW_ID]);
                request.probe =
                    Some(self.request(spec_id, columns, Statuses::Live)?.projection.into());
                request.filter = Some(Box::new(slice.clone()));
            }
            Ok(request)
        })?;
        self.write_entries(reader, group, slice.0.start() != slice.0.end())
    }

    fn write_entries(&mut self, reader: Reader, group: &Group, must_sort: bool) -> Result<()> {
        let content = group.manifests[0].content();
        // One partition needs no sorting, and may be of any size.
        if !must_sort {
            return reader.into_iter().try_for_each(|wave| self.write_sorted(wave?, content));
        }
        self.write_sorted(reader.read_all(&mut Budget::default(), 0)?, content)
    }

    fn write_sorted(&mut self, mut batches: Vec<Batch>, content: ManifestContent) -> Result<()> {
        let mut by_partition = HashMap::<Vec<u8>, Vec<_>>::default();
        let mut key = Vec::new();
        for (batch, Batch { rows, .. }) in batches.iter().enumerate() {
            for row in 0..rows.count {
                sort_key(rows, row, &mut key);
                let placed = Placed { batch, row, status: status::EXISTING };
                match by_partition.get_mut(&key) {
                    Some(known) => known.push(placed),
                    None => drop(by_partition.insert(key.clone(), vec![placed])),
                }
            }
        }
        let entries =
            by_partition.into_iter().collect::<BTreeMap<_, _>>().into_values().flatten().collect();
        self.output.write(&mut batches, &[Route { entries, ..Route::new(0, content) }])
    }
}
