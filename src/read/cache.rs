//! Keeps manifests between plans: their stored bytes, and what filters have looked at in them.
//!
//! Nothing here comes from a list, and nothing here is ever handed out to be changed.

use std::hash::BuildHasher;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use bytes::Bytes;
use foldhash::fast::{FixedState, RandomState};
use lru::LruCache;

use super::probed::Probed;
use super::request::{Projection, Request};
use crate::io::{FileRef, local_path};

/// What the map and the allocator spend on a manifest, besides its bytes and its key.
const OVERHEAD_BYTES: usize = 384;

/// A file that changes twice within this time may have the same times after both.
const CLOCK_STEP: Duration = Duration::from_secs(2);

pub struct Cache {
    capacity: usize,
    process: u32,
    plans: AtomicU64,
    contents: Mutex<Contents>,
}

struct Contents {
    /// Each with the last plan that used it.
    manifests: LruCache<Arc<str>, (Arc<Cached>, u64), RandomState>,
    bytes: usize,
}

#[derive(Clone)]
pub struct Cached {
    key: Arc<str>,
    pub bytes: Bytes,
    probed: Vec<Arc<Probed>>,
    /// A hash of a local file's size and times, from when it was last seen to hold `bytes`.
    stamp: Arc<AtomicU64>,
}

impl Cache {
    pub fn new(capacity: usize) -> Self {
        let manifests = LruCache::unbounded_with_hasher(RandomState::default());
        let contents = Mutex::new(Contents { manifests, bytes: 0 });
        Self { capacity, process: std::process::id(), plans: AtomicU64::new(0), contents }
    }

    pub fn bytes(&self) -> usize {
        self.contents().map_or(0, |contents| contents.bytes)
    }

    /// After a fork, the lock may be held by a thread that stayed behind.
    fn contents(&self) -> Option<MutexGuard<'_, Contents>> {
        (self.capacity > 0 && self.process == std::process::id())
            .then(|| self.contents.lock().ok())?
    }
}

impl Contents {
    fn remove(&mut self, key: &str) {
        self.bytes -= self.manifests.pop(key).map_or(0, |(cached, _)| cached.size());
    }

    /// A plan never evicts what it uses itself. So if a table is too large, its first manifests
    /// stay,
    /// where evicting the oldest would always lose just what the next plan asks for first.
    fn put(&mut self, cached: Cached, plan: u64, capacity: usize) -> bool {
        let replaced = self.manifests.get(&cached.key).map_or(0, |(old, _)| old.size());
        let size = cached.size();
        while self.bytes - replaced + size > capacity {
            match self.manifests.peek_lru() {
                Some((key, (_, used)))
                    if *used < plan && size <= capacity && *key != cached.key =>
                {
                    self.remove(&key.clone());
                }
                _ => return false,
            }
        }
        self.bytes = self.bytes - replaced + size;
        self.manifests.put(cached.key.clone(), (Arc::new(cached), plan));
        true
    }
}

impl Cached {
    fn size(&self) -> usize {
        let probed: usize = self.probed.iter().map(|it| it.size).sum();
        OVERHEAD_BYTES + self.key.len() + self.bytes.len() + probed
    }

    pub(super) fn probed<'a>(&'a self, probe: &'a Projection) -> impl Iterator<Item = &'a Probed> {
        self.probed.iter().map(Arc::as_ref).filter(move |it| *it.probe == *probe)
    }

    /// Whether the request is known to keep none of its entries.
    pub fn has_nothing_for(&self, request: &Request) -> bool {
        let Some(probe) = &request.probe else { return false };
        let Some(first) = self.probed(probe).find(|it| it.start().number == 0) else {
            return false;
        };
        let following = |run: &&Probed| self.probed(probe).find(|it| it.start() == run.end);
        std::iter::successors(Some(first), following)
            .take_while(|run| run.kept(request).next().is_none())
            .any(|run| run.end.offset == self.bytes.len())
    }

    /// An object store's manifests never change. A local file is looked at.
    pub fn is_current(&self, location: &str) -> bool {
        let Some(path) = local_path(location) else { return true };
        let Ok(found) = std::fs::metadata(path) else { return false };
        let stamp = FixedState::default().hash_one((found.len(), identity(&found)));
        if self.stamp.load(Relaxed) == stamp {
            return true;
        }
        let is_settled =
            found.modified().is_ok_and(|it| it.elapsed().is_ok_and(|it| it > CLOCK_STEP));
        let is_same = std::fs::read(path).is_ok_and(|bytes| bytes == self.bytes);
        self.stamp.store(if is_same && is_settled { stamp } else { 0 }, Relaxed);
        is_same
    }
}

#[cfg(unix)]
fn identity(file: &std::fs::Metadata) -> impl std::hash::Hash {
    use std::os::unix::fs::MetadataExt;
    (file.dev(), file.ino(), file.ctime(), file.ctime_nsec())
}

#[cfg(not(unix))]
fn identity(file: &std::fs::Metadata) -> impl std::hash::Hash {
    (file.created().ok(), file.modified().ok())
}

/// One plan's use of the cache.
pub struct PlanCache {
    cache: Arc<Cache>,
    /// Only plans with the same scope share. It stands for the credentials.
    scope: String,
    plan: u64,
    pub hits: AtomicUsize,
    pub bytes_fetched: AtomicUsize,
}

impl PlanCache {
    pub fn new(cache: Arc<Cache>, scope: String) -> Self {
        let plan = cache.plans.fetch_add(1, Relaxed);
        Self { cache, scope, plan, hits: 0.into(), bytes_fetched: 0.into() }
    }

    /// A slot for each file. What it holds may be out of date.
    pub fn look_up<'a>(
        self: &Arc<Self>,
        files: impl Iterator<Item = &'a FileRef>,
    ) -> Vec<CacheSlot> {
        let mut contents = self.cache.contents();
        let cache_slot = |file: &FileRef| {
            let key = contents.as_ref().and_then(|_| self.key(file));
            let found = contents.as_mut().zip(key.as_ref()).and_then(|(contents, key)| {
                let (cached, used) = contents.manifests.get_mut(key)?;
                *used = self.plan.max(*used);
                Some(cached.clone())
            });
            CacheSlot { plan_cache: self.clone(), key, found }
        };
        files.map(cache_slot).collect()
    }

    /// None for a local file that cannot be looked at, since its path is not literal.
    fn key(&self, FileRef { location, length, .. }: &FileRef) -> Option<Arc<str>> {
        let is_remote = location.contains("://") && !location.starts_with("file:");
        (is_remote || local_path(location).is_some())
            .then(|| format!("{} {} {location}", self.scope, length.unwrap_or(0)).into())
    }
}

/// One manifest's place in the cache, during one plan.
#[derive(Clone)]
pub struct CacheSlot {
    pub plan_cache: Arc<PlanCache>,
    key: Option<Arc<str>>,
    pub found: Option<Arc<Cached>>,
}

impl CacheSlot {
    /// Counts bytes that were fetched, and keeps them if there is room.
    pub(super) fn offer(&mut self, bytes: &Bytes) {
        let PlanCache { cache, plan, bytes_fetched, .. } = &*self.plan_cache;
        if self.found.is_some() {
            return;
        }
        bytes_fetched.fetch_add(bytes.len(), Relaxed);
        self.key = self.key.take().filter(|key| {
            let key = key.clone();
            let bytes = bytes.clone();
            let cached = Cached { key, bytes, probed: Vec::new(), stamp: Arc::default() };
            cache.contents().is_some_and(|mut contents| contents.put(cached, *plan, cache.capacity))
        });
    }

    pub(super) fn is_kept(&self) -> bool {
        self.key.is_some()
    }

    /// Adds what a probe found in `bytes`, at the cost of other probes' findings if it must be.
    pub(super) fn add(&self, bytes: &Bytes, probed: Probed) {
        let PlanCache { cache, plan, .. } = &*self.plan_cache;
        let (Some(key), Some(mut contents)) = (&self.key, cache.contents()) else { return };
        let held =
            contents.manifests.peek(key).filter(|(it, _)| it.bytes.as_ptr() == bytes.as_ptr());
        let Some(mut cached) = held.map(|(cached, _)| Cached::clone(cached)) else { return };
        let probe = probed.probe.clone();
        cached.probed.retain(|it| it.probe != probe || !it.overlaps(&probed));
        cached.probed.push(Arc::new(probed));
        if !contents.put(cached.clone(), *plan, cache.capacity) {
            cached.probed.retain(|it| it.probe == probe);
            contents.put(cached, *plan, cache.capacity);
        }
    }

    /// A damaged copy must not outlive a repair.
    pub(super) fn forget(&self) {
        if let (Some(key), Some(mut contents)) = (&self.key, self.plan_cache.cache.contents()) {
            contents.remove(key);
        }
    }
}
