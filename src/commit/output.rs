//! The manifests that a commit is writing. Each is saved as soon as it is full.

use std::sync::Arc;

use foldhash::HashMap;

use crate::Result;
use crate::columns::batch::{Batch, FileInfo};
use crate::read::list::ManifestFile;
use crate::spec::fields::ManifestContent;
use crate::spec::partition::no_such_spec;
use crate::write::manifest::{Block, NewManifest, Placed, Settings, SpecHeader, Template, encode};

pub trait Sink: Send + Sync {
    /// Saves a manifest, now or soon, and gives its location.
    fn save(&self, bytes: &[u8]) -> Result<String>;
}

/// Entries of one spec, on their way to the manifests that the caller knows by `destination`.
pub struct Route {
    pub destination: usize,
    pub content: ManifestContent,
    pub entries: Vec<Placed>,
}

impl Route {
    pub fn new(destination: usize, content: ManifestContent) -> Self {
        Self { destination, content, entries: Vec::new() }
    }
}

struct Destination {
    open: NewManifest,
    saved: Vec<ManifestFile>,
}

/// A route that has entries, with their template and their blocks.
type Encoded<'a> = (&'a Route, Arc<Template>, Vec<Block>);

pub struct Output {
    pub settings: Settings,
    specs: HashMap<i32, SpecHeader>,
    sink: Box<dyn Sink>,
    templates: HashMap<(i32, ManifestContent), Arc<Template>>,
    destinations: HashMap<usize, Destination>,
}

impl Output {
    pub fn new(settings: Settings, specs: HashMap<i32, SpecHeader>, sink: Box<dyn Sink>) -> Self {
        Self {
            settings,
            specs,
            sink,
            templates: HashMap::default(),
            destinations: HashMap::default(),
        }
    }

    pub fn spec(&self, id: i32) -> Result<&SpecHeader> {
        self.specs.get(&id).ok_or_else(|| no_such_spec(id))
    }

    pub fn write(&mut self, batches: &mut [Batch], routes: &[Route]) -> Result<()> {
        for (route, template, blocks) in self.encode(batches, routes)? {
            let mut destination =
                self.destinations.remove(&route.destination).unwrap_or_else(|| Destination {
                    open: NewManifest::new(template),
                    saved: Vec::new(),
                });
            for full in blocks.iter().filter_map(|block| destination.open.push(block)) {
                destination.saved.push(self.save(full)?);
            }
            self.destinations.insert(route.destination, destination);
        }
        Ok(())
    }

    /// All manifests of a destination, which may be none.
    pub fn close(&mut self, destination: usize) -> Result<Vec<ManifestFile>> {
        let Some(Destination { open, mut saved }) = self.destinations.remove(&destination) else {
            return Ok(Vec::new());
        };
        if !open.is_empty() {
            saved.push(self.save(open)?);
        }
        Ok(saved)
    }

    /// The routes' manifests, not saved.
    pub fn in_memory(
        &mut self,
        batches: &mut [Batch],
        routes: &[Route],
    ) -> Result<Vec<NewManifest>> {
        let mut manifests = Vec::new();
        for (_, template, blocks) in self.encode(batches, routes)? {
            let mut open = NewManifest::new(template);
            manifests.extend(blocks.iter().filter_map(|block| open.push(block)));
            if !open.is_empty() {
                manifests.push(open);
            }
        }
        Ok(manifests)
    }

    pub fn save(&self, manifest: NewManifest) -> Result<ManifestFile> {
        manifest.list_row(&self.sink.save(&manifest.bytes)?)
    }

    fn encode<'a>(
        &mut self,
        batches: &mut [Batch],
        routes: &'a [Route],
    ) -> Result<Vec<Encoded<'a>>> {
        let mut used = Vec::new();
        let mut conforms = vec![false; batches.len()];
        for route in routes.iter().filter(|route| !route.entries.is_empty()) {
            let template = self.template(route.content, &batches[route.entries[0].batch].file)?;
            for Placed { batch, .. } in &route.entries {
                if !std::mem::replace(&mut conforms[*batch], true) {
                    template.conform(&mut batches[*batch])?;
                }
            }
            used.push((route, template));
        }
        let groups: Vec<_> = used.iter().map(|(route, it)| (&**it, &route.entries[..])).collect();
        let blocks = encode(batches, &groups)?;
        Ok(used
            .into_iter()
            .zip(blocks)
            .map(|((route, template), blocks)| (route, template, blocks))
            .collect())
    }

    fn template(&mut self, content: ManifestContent, sample: &FileInfo) -> Result<Arc<Template>> {
        let key = (sample.spec_id(), content);
        if !self.templates.contains_key(&key) {
            let template = Template::new(self.settings, self.spec(key.0)?, content, sample)?;
            self.templates.insert(key, Arc::new(template));
        }
        Ok(self.templates[&key].clone())
    }
}
