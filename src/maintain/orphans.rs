//! Tells which files of a folder's listing nothing reaches.

use foldhash::{HashMap, HashSet};

use super::locations::{Links, canonical};
use super::reachable::for_each_live_file;
use crate::read::list::Manifests;
use crate::{Error, Result};

/// Enough to show what is wrong.
const EXAMPLES: usize = 3;

pub struct Listing {
    /// Canonical, and with a slash at its end.
    root: String,
    /// The same, with its links followed.
    real_root: String,
    links: Links,
    /// By canonical path under the root. Several names in a store can have the same one.
    places: HashMap<Box<str>, Vec<usize>>,
    is_reached: Vec<bool>,
    /// Files whose path under the root ends a reached location that is elsewhere.
    lookalikes: HashMap<usize, String>,
    seen_manifests: HashSet<String>,
}

impl Listing {
    pub fn new<'a>(root: &str, relative_paths: impl ExactSizeIterator<Item = &'a str>) -> Self {
        let mut places = HashMap::<_, Vec<_>>::default();
        let is_reached = vec![false; relative_paths.len()];
        for (place, path) in relative_paths.enumerate() {
            let rooted = format!("/{path}");
            places
                .entry(canonical(&rooted).trim_start_matches('/').into())
                .or_default()
                .push(place);
        }
        let mut links = Links::default();
        Self {
            real_root: format!("{}/", links.resolve(root)),
            root: format!("{}/", canonical(root)),
            links,
            places,
            is_reached,
            lookalikes: HashMap::default(),
            seen_manifests: HashSet::default(),
        }
    }

    /// Notes the files as reached. It gives a few of those under the root that are not listed.
    pub fn reach(&mut self, named: &[String], manifests: &Manifests) -> Result<Vec<String>> {
        let mut missing = Vec::new();
        let mut newly_seen = HashSet::default();
        let unseen: Vec<_> = (manifests.files.iter())
            .filter(|it| !self.seen_manifests.contains(it.location()))
            .filter(|it| newly_seen.insert(it.location().to_owned()))
            .collect();
        let mut reach = |location: &str| {
            if !self.reach_one(location) && missing.len() < EXAMPLES {
                missing.push(location.into());
            }
        };
        named
            .iter()
            .map(String::as_str)
            .chain(unseen.iter().map(|it| it.location()))
            .for_each(&mut reach);
        for_each_live_file(manifests, unseen.into_iter(), |batch, row| reach(batch.location(row)))?;
        // Only now: after an error, the next call must read them again.
        self.seen_manifests.extend(newly_seen);
        Ok(missing)
    }

    /// False if it should be in the listing, and is not.
    fn reach_one(&mut self, location: &str) -> bool {
        let path = canonical(location);
        let relative = path.strip_prefix(&self.root);
        let real = self.links.resolve(location);
        let mut is_listed = false;
        for name in [relative, real.strip_prefix(&self.real_root)].into_iter().flatten() {
            for place in self.places.get(name).into_iter().flatten() {
                self.is_reached[*place] = true;
                is_listed = true;
            }
        }
        if is_listed {
            return true;
        }
        let starts = std::iter::once(0).chain(path.match_indices('/').map(|(at, _)| at + 1));
        for place in starts.filter_map(|at| self.places.get(&path[at..])).flatten() {
            self.lookalikes.entry(*place).or_insert_with(|| location.into());
        }
        relative.is_none()
    }

    /// The places in the listing. A lookalike among them may be the same file by another scheme,
    /// authority or mount, so it is an error.
    pub fn unreached(&self) -> Result<Vec<usize>> {
        let places: Vec<_> =
            (0..self.is_reached.len()).filter(|it| !self.is_reached[*it]).collect();
        match places.iter().find_map(|place| self.lookalikes.get(place)) {
            Some(location) => Err(Error::invalid(format_args!(
                "the table needs {location}, and {} has a file of that name: they may be one file, spelled in two ways",
                self.root
            ))),
            None => Ok(places),
        }
    }
}
