//! The files that only expired snapshots reach.

use std::sync::Arc;

use arrow_array::builder::{Int64Builder, StringBuilder};
use arrow_array::{ArrayRef, RecordBatch};
use foldhash::{HashMap, HashSet};

use super::locations::Links;
use super::reachable::for_each_live_file;
use crate::Result;
use crate::columns::column::Frame;
use crate::read::list::Manifests;
use crate::read::request::{Filter, Request};
use crate::spec::fields::{FieldSet, entry, manifest_file};
use crate::spec::partition::PartitionField;

/// Rows of one Arrow batch.
const BATCH_FILES: usize = 65_536;

struct File {
    /// As the metadata spells it.
    location: Box<str>,
    kind: &'static str,
    bytes: i64,
}

#[derive(Default)]
pub struct Expired {
    /// By resolved location, since a kept snapshot may spell a file otherwise.
    files: HashMap<Box<str>, File>,
    links: Links,
}

/// Most rows of expired lists are of manifests that stay, and need no decoding.
struct NotAmong(HashSet<Box<[u8]>>);

impl Filter for NotAmong {
    fn keeps(&self, rows: &Frame, row: usize, _: &[PartitionField]) -> bool {
        rows[manifest_file::PATH].bytes(row).is_some_and(|path| !self.0.contains(path))
    }
}

/// The lists' manifests, less the `kept` ones.
pub fn other_manifests(lists: &[String], kept: &Manifests) -> Result<Manifests> {
    let filter = NotAmong(kept.files.iter().map(|it| it.location().as_bytes().into()).collect());
    let probe = Request::list(FieldSet::of([manifest_file::PATH])).projection;
    let request = Request {
        filter: Some(Box::new(filter)),
        probe: Some(probe.into()),
        ..Request::list(FieldSet::ALL)
    };
    Manifests::read_with(kept.store.clone(), lists, request, |_, _| {})
}

impl Expired {
    /// The lists, their manifests and the files that are live in those.
    pub fn new(lists: &[String], manifests: &Manifests) -> Result<Self> {
        let mut expired = Self::default();
        for list in lists {
            expired.add(
                list,
                "manifest_list",
                manifests.list_bytes.get(list).copied().unwrap_or(0) as i64,
            );
        }
        manifests
            .files
            .iter()
            .for_each(|it| expired.add(it.location(), "manifest", it.length() as i64));
        for_each_live_file(manifests, manifests.files.iter(), |batch, row| {
            let kind = if batch.is_data(row) { "data" } else { "delete" };
            expired.add(
                batch.location(row),
                kind,
                batch.rows[entry::FILE_SIZE].long(row).unwrap_or(0),
            );
        })?;
        Ok(expired)
    }

    pub fn add(&mut self, location: &str, kind: &'static str, bytes: i64) {
        let key = self.links.resolve(location);
        if !self.files.contains_key(&*key) {
            self.files.insert(key.into(), File { location: location.into(), kind, bytes });
        }
    }

    pub fn spare(&mut self, location: &str) {
        self.files.remove(&*self.links.resolve(location));
    }

    /// Spares the manifests and their live files. So one live vector keeps its whole Puffin file.
    pub fn spare_manifests(&mut self, kept: &Manifests) -> Result<()> {
        kept.files.iter().for_each(|manifest| self.spare(manifest.location()));
        if self.files.values().any(|file| matches!(file.kind, "data" | "delete")) {
            for_each_live_file(kept, kept.files.iter(), |batch, row| {
                self.spare(batch.location(row))
            })?;
        }
        Ok(())
    }

    /// With `path`, `kind` and `bytes`, in the order of the paths. There is at least one batch.
    pub fn batches(&self) -> Result<Vec<RecordBatch>> {
        let mut files: Vec<_> = self.files.values().collect();
        files.sort_unstable_by_key(|file| &file.location);
        let parts = files.chunks(BATCH_FILES).chain(files.is_empty().then_some(&[][..]));
        parts
            .map(|files| {
                let mut paths = StringBuilder::new();
                let mut kinds = StringBuilder::new();
                let mut sizes = Int64Builder::new();
                for File { location, kind, bytes } in files {
                    paths.append_value(location);
                    kinds.append_value(kind);
                    sizes.append_value(*bytes);
                }
                let columns: [ArrayRef; 3] =
                    [Arc::new(paths.finish()), Arc::new(kinds.finish()), Arc::new(sizes.finish())];
                Ok(RecordBatch::try_from_iter(["path", "kind", "bytes"].into_iter().zip(columns))?)
            })
            .collect()
    }
}
