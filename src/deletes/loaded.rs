//! A scan's delete files. Each is read once, when the first data file that it applies to comes up.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;
use roaring::RoaringTreemap;

use super::keys::KeyMap;
use super::positions::{VectorRef, group_positions, near_groups, read_vectors};
use crate::data::file::{Block, File, Opener, in_file};
use crate::data::schema::{Columns, Field, MappedField, reserved};
use crate::data::task::{DataFile, DeleteFile, DeleteSet};
use crate::data::values::Cells;
use crate::io::{FileRef, Source, Store};
use crate::spec::types::Primitive;
use crate::{Error, Result, interrupt, parallel};

/// The equality deletes of one partition that compare the same columns.
pub struct Equalities {
    /// The [branches](Field::end_of_branch) that lead to the key's fields.
    pub columns: Columns,
    /// From each key to the sequence number of its latest delete.
    pub keys: KeyMap,
}

/// All that applies to one data file.
#[derive(Default)]
pub struct FileDeletes {
    pub vector: Option<Arc<RoaringTreemap>>,
    pub positions: Vec<Arc<RoaringTreemap>>,
    pub equalities: Vec<Arc<Equalities>>,
}

type PositionsByPath = HashMap<String, Arc<RoaringTreemap>>;

pub struct Deletes {
    set: DeleteSet,
    /// For the fields of equality deletes, by id.
    branches: HashMap<i32, Field>,
    key_columns: HashMap<Vec<i32>, Columns>,
    position_columns: Columns,
    position_opener: Opener,
    /// By the places of their files, or of their scopes.
    vectors: HashMap<usize, Arc<RoaringTreemap>>,
    positions: HashMap<usize, PositionsByPath>,
    equalities: HashMap<usize, Vec<Arc<Equalities>>>,
}

impl Deletes {
    pub fn new(set: DeleteSet, branches: Vec<Field>, opener: &Opener) -> Self {
        let path = Field::required(reserved::DELETED_FILE, "file_path", Primitive::String);
        let position = Field::required(reserved::DELETED_POSITION, "pos", Primitive::Long);
        let columns = [Field { as_dictionary: true, ..path }, position];
        let mapping = MappedField::by_names(&columns);
        Self {
            set,
            branches: branches.into_iter().map(|it| (it.end_of_branch().id, it)).collect(),
            key_columns: HashMap::default(),
            position_columns: columns.into(),
            position_opener: Opener::new(Some(mapping), opener.decode_orc.clone()),
            vectors: HashMap::default(),
            positions: HashMap::default(),
            equalities: HashMap::default(),
        }
    }

    /// Reads all that these files need, side by side.
    pub fn load(&mut self, store: &dyn Store, opener: &Opener, files: &[DataFile]) -> Result<()> {
        let mut places: BTreeSet<_> = files.iter().flat_map(|it| &it.position_deletes).collect();
        let mut scopes: BTreeSet<_> = files.iter().flat_map(|it| &it.equality_scopes).collect();
        let in_scopes = self.set.scopes.iter().flatten();
        let is_valid = |at: &usize| *at < self.set.files.len();
        if !places.iter().all(|at| is_valid(at))
            || scopes.last().is_some_and(|at| **at >= self.set.scopes.len())
            || !scopes.is_empty() && !in_scopes.into_iter().all(is_valid)
        {
            return Err(Error::invalid("a task refers to a delete file that it lacks"));
        }
        places.retain(|at| !self.vectors.contains_key(at) && !self.positions.contains_key(at));
        scopes.retain(|at| !self.equalities.contains_key(at));
        let (vectors, others): (Vec<usize>, Vec<usize>) =
            places.into_iter().partition(|at| self.set.files[**at].format == "PUFFIN");
        self.load_vectors(store, &vectors)?;
        self.load_positions(store, &others)?;
        scopes.into_iter().try_for_each(|scope| self.load_scope(store, opener, *scope))
    }

    /// After [`load`](Self::load).
    pub fn of(&self, file: &DataFile) -> FileDeletes {
        let places = || file.position_deletes.iter();
        let positions = places().filter_map(|at| self.positions.get(at)?.get(&file.path));
        let mut vectors = places().filter_map(|at| self.vectors.get(at));
        let scopes = file.equality_scopes.iter().filter_map(|at| self.equalities.get(at));
        FileDeletes {
            vector: vectors.next().cloned(),
            positions: positions.chain(vectors).chain(&file.marked).cloned().collect(),
            equalities: scopes.flatten().cloned().collect(),
        }
    }

    fn load_vectors(&mut self, store: &dyn Store, places: &[usize]) -> Result<()> {
        let vectors = places.iter().map(|at| vector_of(&self.set.files[*at]));
        let vectors = vectors.collect::<Result<Vec<_>>>()?;
        let groups = near_groups(&vectors);
        let read = read_vectors(store, &vectors, &groups)?;
        for (at, vector) in groups.into_iter().flatten().zip(read) {
            self.vectors.insert(places[at], Arc::new(vector));
        }
        Ok(())
    }

    fn load_positions(&mut self, store: &dyn Store, places: &[usize]) -> Result<()> {
        let read = self.read_all(store, places, |file, source| {
            let opened = self.position_opener.open(
                source,
                &file.format,
                &[&self.position_columns],
                false,
            )?;
            let mut by_path = HashMap::default();
            for_each_block(&opened, &self.position_columns, |block| {
                group_positions(&block.columns, &mut by_path)
            })?;
            Ok(by_path.into_iter().map(|(path, it)| (path, Arc::new(it))).collect())
        })?;
        self.positions.extend(places.iter().copied().zip(read));
        Ok(())
    }

    fn load_scope(&mut self, store: &dyn Store, opener: &Opener, scope: usize) -> Result<()> {
        let places = self.set.scopes[scope].clone();
        for file in places.iter().map(|at| &self.set.files[*at]) {
            let ids = key_ids(file);
            let branches = ids.iter().map(|id| self.branches.get(id).cloned());
            let branches = branches.collect::<Option<_>>().ok_or_else(|| {
                Error::corrupt("the equality delete compares a field which no schema has")
                    .in_file(&file.path)
            })?;
            self.key_columns.entry(ids).or_insert(branches);
        }
        let read = self.read_all(store, &places, |file, source| {
            let columns = &self.key_columns[&key_ids(file)];
            let mut blocks = Vec::new();
            let opened = opener.open(source, &file.format, &[columns], false)?;
            if columns.is_empty() || columns.iter().any(|it| opened.stored().end_of(it).is_none()) {
                return Err(Error::corrupt(
                    "the equality delete lacks the columns that it compares",
                ));
            }
            for_each_block(&opened, columns, |block| {
                blocks.push(Vec::from_iter(block.columns.iter().map(Cells::at_end_of)));
                Ok(())
            })?;
            Ok(blocks)
        })?;
        let mut by_ids = HashMap::<_, KeyMap>::default();
        for (file, blocks) in places.iter().map(|at| &self.set.files[*at]).zip(read) {
            let keys = by_ids.entry(key_ids(file)).or_default();
            blocks.iter().try_for_each(|it| keys.insert(it, |_| file.sequence_number))?;
        }
        let of_scope = by_ids.into_iter().map(|(ids, keys)| {
            Arc::new(Equalities { columns: self.key_columns[&ids].clone(), keys })
        });
        self.equalities.insert(scope, of_scope.collect());
        Ok(())
    }

    fn read_all<T: Send>(
        &self,
        store: &dyn Store,
        places: &[usize],
        read: impl Fn(&DeleteFile, &Source) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let mut outputs = Vec::new();
        for places in places.chunks(256) {
            interrupt::check()?;
            let files: Vec<_> = places.iter().map(|at| &self.set.files[*at]).collect();
            let requests: Vec<_> = files.iter().map(|it| FileRef::at(&it.path)).collect();
            let sources = store.fetch(&Vec::from_iter(&requests))?.collect::<Result<Vec<_>>>()?;
            let threads = parallel::threads().min(files.len());
            let results =
                parallel::map(files.into_iter().zip(sources), threads, |(), (file, it)| {
                    in_file(&file.path, || read(file, &it))
                });
            outputs.extend(results.into_iter().collect::<Result<Vec<_>>>()?);
        }
        Ok(outputs)
    }
}

fn for_each_block(
    file: &File,
    columns: &Columns,
    mut each: impl FnMut(Block) -> Result<()>,
) -> Result<()> {
    file.parts().iter().try_for_each(|part| {
        file.read(part, columns, &[], None)?.try_for_each(|block| each(block?))
    })
}

fn key_ids(file: &DeleteFile) -> Vec<i32> {
    BTreeSet::from_iter(file.equality_ids.iter().copied()).into_iter().collect()
}

fn vector_of(file: &DeleteFile) -> Result<VectorRef> {
    let (Some(offset), Some(size), Some(cardinality)) = (file.offset, file.size, file.records)
    else {
        return Err(Error::corrupt("the deletion vector has no offset or size").in_file(&file.path));
    };
    Ok(VectorRef { location: file.path.clone(), offset, size, cardinality })
}
