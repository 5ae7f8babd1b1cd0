//! Finds the delete files that apply to a data file, in time that grows with their number alone.

use std::borrow::Cow;

use foldhash::HashMap;

use crate::columns::batch::Batch;
use crate::columns::column::Frame;
use crate::expr::comparison::Interval;
use crate::expr::evidence::bounds;
use crate::spec::datum::Datum;
use crate::spec::fields::{content, entry};
use crate::spec::partition::Partitioning;
use crate::spec::types::Primitive;
use crate::{Error, Result};

/// The field id of `file_path` in a position-delete file.
pub const PATH_FIELD_ID: i32 = 2_147_483_546;

/// Sorts after every path, since no UTF-8 has this byte.
const AFTER_ALL_PATHS: &[u8] = &[0xff];

/// The columns that matching needs, of a data file and of a delete file.
pub const DATA_COLUMNS: [usize; 3] = [entry::FILE_PATH, entry::PARTITION, entry::SEQUENCE_NUMBER];
pub const SCOPE_COLUMNS: [usize; 4] =
    [entry::CONTENT, entry::REFERENCED_DATA_FILE, entry::LOWER_BOUNDS, entry::UPPER_BOUNDS];

/// The first and last path of the data files that a position-delete file may name.
pub fn path_range(rows: &Frame, row: usize) -> (&[u8], &[u8]) {
    if let Some(path) = rows[entry::REFERENCED_DATA_FILE].bytes(row) {
        return (path, path);
    }
    let bound = |position: usize| rows[position].lookup(row, PATH_FIELD_ID);
    match bounds(Primitive::String, bound(entry::LOWER_BOUNDS), bound(entry::UPPER_BOUNDS)) {
        Interval { lower: Some(Datum::Bytes(first)), upper: Some(Datum::Bytes(last)) } => {
            (first, last)
        }
        _ => (b"", AFTER_ALL_PATHS),
    }
}

pub fn sequence_number(rows: &Frame, row: usize) -> i64 {
    rows[entry::SEQUENCE_NUMBER].long(row).unwrap_or(0)
}

pub fn is_vector(rows: &Frame, row: usize) -> bool {
    rows[entry::FILE_FORMAT].bytes(row) == Some(b"PUFFIN")
}

/// What tells an entry's file from all others. A Puffin file holds the vectors of many data files.
pub fn identity(batch: &Batch, row: usize) -> Cow<'_, [u8]> {
    match batch.rows[entry::REFERENCED_DATA_FILE].bytes(row) {
        Some(data_file) if is_vector(&batch.rows, row) => {
            [batch.path(row), data_file].join(&0).into()
        }
        _ => batch.path(row).into(),
    }
}

pub struct DeleteFile {
    /// The batch, among those that the index was built from, and the row in it.
    pub batch: usize,
    pub row: usize,
    /// It applies to data files up to this sequence number.
    applies_up_to: i64,
    pub is_equality: bool,
    pub is_vector: bool,
    pub names_one_file: bool,
    /// The number of its partition, among those of the index.
    partition: usize,
    /// For an equality delete, its place in [`DeleteIndex::scopes`].
    scope: usize,
}

/// The deletes that apply to one data file.
#[derive(Default)]
pub struct Applying {
    /// Position deletes, or a vector.
    pub files: Vec<usize>,
    /// Those of [`DeleteIndex::scopes`] that have an equality delete newer than the file.
    pub scopes: Vec<usize>,
    key: Vec<u8>,
}

#[derive(Default)]
pub struct DeleteIndex {
    pub files: Vec<DeleteFile>,
    by_path: HashMap<Box<[u8]>, Vec<usize>>,
    partitions: HashMap<Box<[u8]>, usize>,
    by_partition: Vec<PathTree>,
    /// The equality deletes of each partition, oldest first. The first scope is the global one.
    pub scopes: Vec<Vec<usize>>,
}

impl DeleteIndex {
    /// Indexes the delete files among the batches' entries.
    pub fn new(batches: &[Batch], partitioning: &Partitioning) -> Result<Self> {
        let mut index = Self { scopes: vec![Vec::new()], ..Self::default() };
        let mut key = Vec::new();
        for (number, batch) in batches.iter().enumerate() {
            let rows = &batch.rows;
            for row in (0..rows.count).filter(|row| !batch.is_data(*row)) {
                let is_equality = rows[entry::CONTENT].long(row) == Some(content::EQUALITY_DELETES);
                let applies_up_to = sequence_number(rows, row).saturating_sub(is_equality.into());

                batch.partition_key(row, &mut key);
                let partition = index.partitions.get(&key[..]).copied().unwrap_or_else(|| {
                    index.partitions.insert(key[..].into(), index.by_partition.len());
                    index.by_partition.push(PathTree::default());
                    index.scopes.push(Vec::new());
                    index.by_partition.len() - 1
                });
                let file = index.files.len();
                let is_vector = is_vector(rows, row);
                let is_global = partitioning.spec(batch.file.spec_id())?.is_unpartitioned;
                let scope = if is_global { 0 } else { partition + 1 };
                let (first, last) = path_range(rows, row);
                index.files.push(DeleteFile {
                    batch: number,
                    row,
                    applies_up_to,
                    is_equality,
                    is_vector,
                    names_one_file: !is_equality && first == last,
                    partition,
                    scope,
                });
                if is_equality {
                    index.scopes[scope].push(file);
                    continue;
                }
                if first == last {
                    index.by_path.entry(first.into()).or_default().push(file);
                    continue;
                }
                if is_vector {
                    let error = Error::corrupt("a deletion vector names no data file");
                    return Err(error.in_file(&batch.file.location));
                }
                index.by_partition[partition].0.push(Node {
                    file,
                    first: first.into(),
                    last: last.into(),
                    applies_up_to,
                    with_last_path: 0,
                    any_applies_up_to: 0,
                });
            }
        }
        index.by_partition.iter_mut().for_each(PathTree::build);
        index
            .scopes
            .iter_mut()
            .for_each(|scope| scope.sort_by_key(|file| index.files[*file].applies_up_to));
        Ok(index)
    }

    /// Calls `each` with every row and the files that apply to it, as positions in `files`.
    pub fn try_for_each<E: From<Error>>(
        &self,
        batch: &Batch,
        mut rows: impl Iterator<Item = usize>,
        mut each: impl FnMut(usize, &[usize]) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut found = Applying::default();
        rows.try_for_each(|row| {
            self.find(batch, row, &mut found)?;
            for scope in &found.scopes {
                found.files.extend(self.newer(*scope, sequence_number(&batch.rows, row)));
            }
            found.files.sort_unstable();
            each(row, &found.files)
        })
    }

    /// The vector and the position deletes that name only this data file.
    pub fn for_one_file(&self, path: &[u8]) -> &[usize] {
        self.by_path.get(path).map_or(&[], Vec::as_slice)
    }

    /// The equality deletes of a scope that apply to a data file of this sequence number.
    pub fn newer(&self, scope: usize, sequence_number: i64) -> &[usize] {
        let files = &self.scopes[scope];
        &files[files.partition_point(|file| self.files[*file].applies_up_to < sequence_number)..]
    }

    /// Whether a position delete or a vector may apply to a data file, and whether an equality
    /// delete does. The deletes may be of several snapshots, and so contradict each other.
    pub fn may_apply_to(&self, batch: &Batch, row: usize) -> (bool, bool) {
        let sequence_number = sequence_number(&batch.rows, row);
        let partition = self.partition_of(batch, row, &mut Vec::new());
        let mut files = Vec::new();
        self.add_position_deletes(batch.path(row), partition, sequence_number, &mut files);
        (!files.is_empty(), self.scopes_with_newer(partition, sequence_number).next().is_some())
    }

    /// The number of an entry's partition, if that has a delete. `key` is room to work in.
    fn partition_of(&self, batch: &Batch, row: usize, key: &mut Vec<u8>) -> Option<usize> {
        batch.partition_key(row, key);
        self.partitions.get(&key[..]).copied()
    }

    /// Adds all that name the data file or cover its path, even those that a vector has replaced.
    fn add_position_deletes(
        &self,
        path: &[u8],
        partition: Option<usize>,
        sequence_number: i64,
        files: &mut Vec<usize>,
    ) {
        files.extend(self.for_one_file(path));
        if let Some(partition) = partition {
            self.by_partition[partition].find(path, sequence_number, files);
        }
    }

    fn scopes_with_newer(
        &self,
        partition: Option<usize>,
        sequence_number: i64,
    ) -> impl Iterator<Item = usize> {
        scopes_of(partition).filter(move |scope| !self.newer(*scope, sequence_number).is_empty())
    }

    pub fn find(&self, batch: &Batch, row: usize, applying: &mut Applying) -> Result<()> {
        let Applying { files: found, scopes, key } = applying;
        found.clear();
        scopes.clear();
        if self.files.is_empty() {
            return Ok(());
        }
        let path = batch.path(row);
        let sequence_number = sequence_number(&batch.rows, row);
        let partition = self.partition_of(batch, row, key);
        let mut has_vector = false;
        for &number in self.for_one_file(path) {
            let file = &self.files[number];
            // Java refuses these too: either reading could bring rows back, or lose them.
            let contradiction = match file {
                _ if Some(file.partition) != partition => {
                    "a delete file of another partition names it"
                }
                DeleteFile { is_vector: true, .. } if has_vector => "it has two deletion vectors",
                DeleteFile { is_vector: true, applies_up_to, .. }
                    if *applies_up_to < sequence_number =>
                {
                    "its deletion vector is older than itself"
                }
                _ => {
                    has_vector |= file.is_vector;
                    if file.applies_up_to >= sequence_number {
                        found.push(number);
                    }
                    continue;
                }
            };
            return Err(Error::corrupt(contradiction).in_file(batch.location(row)));
        }
        if has_vector {
            // It holds all earlier position deletes.
            found.retain(|file| self.files[*file].is_vector);
        } else if let Some(partition) = partition {
            self.by_partition[partition].find(path, sequence_number, found);
        }
        scopes.extend(self.scopes_with_newer(partition, sequence_number));
        Ok(())
    }
}

/// The global scope, and that of the partition.
fn scopes_of(partition: Option<usize>) -> impl Iterator<Item = usize> {
    std::iter::once(0).chain(partition.map(|it| it + 1))
}

/// Tells which of an index's files may apply to any of the data files that it has been shown.
pub struct DeletesInUse<'a> {
    index: &'a DeleteIndex,
    /// By file, for position deletes.
    is_used: Vec<bool>,
    /// By scope, for equality deletes: the least sequence number of a data file in it.
    oldest: Vec<i64>,
    found: Applying,
}

impl<'a> DeletesInUse<'a> {
    pub fn new(index: &'a DeleteIndex) -> Self {
        let is_used = vec![false; index.files.len()];
        let oldest = vec![i64::MAX; index.scopes.len()];
        Self { index, is_used, oldest, found: Applying::default() }
    }

    pub fn note(&mut self, batch: &Batch, row: usize) {
        if self.index.files.is_empty() {
            return;
        }
        let path = batch.path(row);
        let sequence_number = sequence_number(&batch.rows, row);
        let partition = self.note_scopes(batch, row, sequence_number);
        let files = &mut self.found.files;
        self.index.add_position_deletes(path, partition, sequence_number, files);
        files.drain(..).for_each(|file| self.is_used[file] = true);
    }

    /// Only for equality deletes, which is enough for a file that is not committed yet. Gives the
    /// number of its partition.
    pub fn note_scopes(
        &mut self,
        batch: &Batch,
        row: usize,
        sequence_number: i64,
    ) -> Option<usize> {
        let partition = self.index.partition_of(batch, row, &mut self.found.key);
        for scope in scopes_of(partition) {
            self.oldest[scope] = self.oldest[scope].min(sequence_number);
        }
        partition
    }

    pub fn contains(&self, file: usize) -> bool {
        match &self.index.files[file] {
            DeleteFile { is_equality: true, applies_up_to, scope, .. } => {
                *applies_up_to >= self.oldest[*scope]
            }
            _ => self.is_used[file],
        }
    }
}

/// An interval tree of path ranges, in a sorted array: each range's root is its middle.
#[derive(Default)]
struct PathTree(Vec<Node>);

struct Node {
    file: usize,
    first: Box<[u8]>,
    last: Box<[u8]>,
    applies_up_to: i64,
    /// In this node's subtree: the node with the greatest `last`, and the greatest `applies_up_to`.
    with_last_path: usize,
    any_applies_up_to: i64,
}

impl PathTree {
    fn build(&mut self) {
        self.0.sort_by(|left, right| {
            (&left.first, left.applies_up_to).cmp(&(&right.first, right.applies_up_to))
        });
        self.summarise(0, self.0.len());
    }

    fn summarise(&mut self, start: usize, end: usize) -> Option<(usize, i64)> {
        let root = (start < end).then(|| start.midpoint(end))?;
        let (mut with_last_path, mut any_applies_up_to) = (root, self.0[root].applies_up_to);
        for (other, applies_up_to) in
            [self.summarise(start, root), self.summarise(root + 1, end)].into_iter().flatten()
        {
            with_last_path =
                std::cmp::max_by_key(with_last_path, other, |node| &self.0[*node].last);
            any_applies_up_to = any_applies_up_to.max(applies_up_to);
        }
        self.0[root].with_last_path = with_last_path;
        self.0[root].any_applies_up_to = any_applies_up_to;
        Some((with_last_path, any_applies_up_to))
    }

    fn find(&self, path: &[u8], sequence_number: i64, found: &mut Vec<usize>) {
        self.search(0..self.0.len(), path, sequence_number, found);
    }

    fn search(
        &self,
        nodes: std::ops::Range<usize>,
        path: &[u8],
        sequence_number: i64,
        found: &mut Vec<usize>,
    ) {
        if nodes.is_empty() {
            return;
        }
        let root = nodes.start.midpoint(nodes.end);
        let node = &self.0[root];
        if node.any_applies_up_to < sequence_number || *self.0[node.with_last_path].last < *path {
            return;
        }
        self.search(nodes.start..root, path, sequence_number, found);
        if *node.first <= *path {
            if node.applies_up_to >= sequence_number && *node.last >= *path {
                found.push(node.file);
            }
            self.search(root + 1..nodes.end, path, sequence_number, found);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tree_finds_what_a_linear_search_finds() {
        let mut random = fastrand::Rng::with_seed(1);
        for count in 0..200 {
            let node = |file| {
                let first = random.u8(..200);
                let width = random.u8(..50);
                let applies_up_to = random.i64(0..9);
                Node {
                    file,
                    first: [first].into(),
                    last: [first + width].into(),
                    applies_up_to,
                    with_last_path: 0,
                    any_applies_up_to: 0,
                }
            };
            let mut tree = PathTree((0..count).map(node).collect());
            tree.build();
            for _ in 0..20 {
                let path = [random.u8(..)];
                let sequence_number = random.i64(0..9);
                let mut found = Vec::new();
                tree.find(&path, sequence_number, &mut found);
                let applies = |it: &&Node| {
                    *it.first <= path[..]
                        && *it.last >= path[..]
                        && it.applies_up_to >= sequence_number
                };
                assert_eq!(
                    found,
                    tree.0.iter().filter(applies).map(|it| it.file).collect::<Vec<_>>()
                );
            }
        }
    }
}
