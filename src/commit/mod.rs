//! Makes a snapshot's manifests from its parent's. Entries move between them as columns.
//!
//! Only the files are made here. Whether they become the table's is the catalog's decision.

pub mod changes;
pub mod drop;
mod merge;
pub mod new_files;
pub mod output;
pub mod regroup;

use std::collections::BTreeMap;

use crate::Result;
use crate::columns::batch::Batch;
use crate::commit::changes::{Changes, Direction};
use crate::commit::new_files::NewFiles;
use crate::commit::output::{Output, Route};
use crate::read::list::{Jobs, ManifestFile, Manifests};
use crate::read::request::{Projection, Request, Statuses};
use crate::read::waves::Reader;
use crate::spec::fields::{FieldSet, ManifestContent, entry, manifest_file, status};
use crate::write::list::{ListHeader, NewList, write_list};
use crate::write::manifest::{NewManifest, Placed};

pub struct Commit {
    /// The parent's at first, and the new snapshot's in the end.
    manifests: Manifests,
    /// With the added files. They are saved last, since a merge may take them in.
    added: Vec<NewManifest>,
    output: Output,
    pub changes: Changes,
}

impl Commit {
    pub fn new(mut manifests: Manifests, output: Output) -> Self {
        manifests.files.retain(|manifest| manifest.live_files() != Some(0));
        Self { manifests, added: Vec::new(), output, changes: Changes::default() }
    }

    pub fn add<'a>(&mut self, files: impl Iterator<Item = &'a NewFiles>) -> Result<()> {
        let mut batches: Vec<_> = files.flat_map(NewFiles::batches).collect();
        let mut routes = BTreeMap::new();
        for (number, batch) in batches.iter().enumerate() {
            for row in 0..batch.rows.count {
                self.changes.count(batch, row, Direction::Added)?;
                let content = if batch.is_data(row) {
                    ManifestContent::Data
                } else {
                    ManifestContent::Deletes
                };
                let key = (content, batch.file.spec_id());
                let route = routes.entry(key).or_insert_with(|| Route::new(0, content));
                route.entries.push(Placed { batch: number, row, status: status::ADDED });
            }
        }
        let routes: Vec<_> = routes.into_values().collect();
        self.added.extend(self.output.in_memory(&mut batches, &routes)?);
        Ok(())
    }

    pub fn finish(&mut self, header: &ListHeader) -> Result<NewList> {
        self.complete_list_rows()?;
        let added = std::mem::take(&mut self.added).into_iter().map(|it| self.output.save(it));
        let mut files = added.collect::<Result<Vec<_>>>()?;
        files.append(&mut self.manifests.files);
        write_list(self.output.settings, header, &files)
    }

    /// Old V1 lists lack counts that later versions require. Writing a manifest again gives them.
    fn complete_list_rows(&mut self) -> Result<()> {
        let last = match self.output.settings.version {
            1 => manifest_file::ADDED_SNAPSHOT_ID,
            _ => manifest_file::DELETED_ROWS,
        };
        for manifest in std::mem::take(&mut self.manifests.files) {
            if (manifest_file::ADDED_SNAPSHOT_ID..=last).all(|it| manifest.long(it).is_some()) {
                self.manifests.files.push(manifest);
            } else {
                let jobs = self.whole(std::slice::from_ref(&manifest), Statuses::Live)?;
                let written = self.carry_over(Reader::new(jobs), manifest.content())?;
                self.manifests.files.extend(written);
            }
        }
        Ok(())
    }

    /// Jobs that read every field, with partition values in the order of their spec.
    fn whole(&self, manifests: &[ManifestFile], statuses: Statuses) -> Result<Jobs> {
        self.manifests
            .jobs(manifests.iter(), |spec_id| self.request(spec_id, FieldSet::ALL, statuses))
    }

    fn request(&self, spec_id: i32, columns: FieldSet, statuses: Statuses) -> Result<Request> {
        let field_ids = self.output.spec(spec_id)?.fields.iter().filter_map(|field| field.id);
        Ok(Request::entries(Projection::entries(columns, Some(field_ids.collect())), statuses))
    }

    /// Writes entries of one spec to new manifests. Only this commit's changes stay changes.
    fn carry_over(
        &mut self,
        reader: Reader,
        content: ManifestContent,
    ) -> Result<Vec<ManifestFile>> {
        let snapshot_id = Some(self.output.settings.snapshot_id);
        for wave in reader {
            let mut batches = wave?;
            let mut route = Route::new(0, content);
            for (batch, Batch { rows, .. }) in batches.iter().enumerate() {
                route.entries.extend((0..rows.count).filter_map(|row| {
                    let status = match rows[entry::STATUS].long(row)? {
                        own if rows[entry::SNAPSHOT_ID].long(row) == snapshot_id => own,
                        status::DELETED => return None,
                        _ => status::EXISTING,
                    };
                    Some(Placed { batch, row, status })
                }));
            }
            self.output.write(&mut batches, &[route])?;
        }
        self.output.close(0)
    }
}
