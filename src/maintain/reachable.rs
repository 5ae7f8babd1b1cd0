//! Every path that a table needs, once.

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_array::builder::StringBuilder;
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use foldhash::{HashMap, HashSet};

use crate::Result;
use crate::columns::batch::Batch;
use crate::columns::stream::RecordBatches;
use crate::io::Store;
use crate::read::list::{ManifestFile, Manifests};
use crate::read::request::{Projection, Request, Statuses};
use crate::read::waves::Waves;
use crate::spec::fields::{FieldSet, entry};

pub fn schema() -> SchemaRef {
    Arc::new(Schema::new(
        ["path", "kind"].map(|name| Field::new(name, DataType::Utf8, false)).to_vec(),
    ))
}

/// The files that are live in any manifest, the `named` paths with their kinds, and the manifests.
pub fn stream(named: &[(String, String)], manifests: &Manifests) -> Result<RecordBatches> {
    let mut seen = Seen::default();
    let named = named.iter().map(|(path, kind)| (path.as_str(), kind.as_str()));
    let metadata =
        seen.new_among(named.chain(manifests.files.iter().map(|it| (it.location(), "manifest"))))?;
    let waves = live_files(manifests, manifests.files.iter())?;
    let files = waves.map(move |wave| {
        seen.new_among(wave?.iter().flat_map(|batch| {
            (0..batch.rows.count).map(|row| {
                let path = batch.location(row);
                (path, if batch.is_data(row) { "data" } else { "delete" })
            })
        }))
    });
    // The files come first, so that a small table's errors are found before any row is given.
    Ok(Box::new(
        files.chain([Ok(metadata)]).filter(|batch| !matches!(batch, Ok(it) if it.num_rows() == 0)),
    ))
}

#[derive(Default)]
struct Seen(HashSet<Box<str>>);

impl Seen {
    fn new_among<'a>(
        &mut self,
        files: impl Iterator<Item = (&'a str, &'a str)>,
    ) -> Result<RecordBatch> {
        let mut paths = StringBuilder::new();
        let mut kinds = StringBuilder::new();
        for (path, kind) in files.filter(|(path, _)| self.0.insert((*path).into())) {
            paths.append_value(path);
            kinds.append_value(kind);
        }
        Ok(RecordBatch::try_new(
            schema(),
            vec![Arc::new(paths.finish()), Arc::new(kinds.finish())],
        )?)
    }
}

/// Calls `each` with every live entry of the manifests, of which it has the content, path and size.
pub fn for_each_live_file<'a>(
    manifests: &Manifests,
    chosen: impl Iterator<Item = &'a ManifestFile>,
    mut each: impl FnMut(&Batch, usize),
) -> Result<()> {
    for wave in live_files(manifests, chosen)? {
        wave?.iter().for_each(|batch| (0..batch.rows.count).for_each(|row| each(batch, row)));
    }
    Ok(())
}

fn live_files<'a>(
    manifests: &Manifests,
    chosen: impl Iterator<Item = &'a ManifestFile>,
) -> Result<Waves> {
    let projection = Projection::entries(
        FieldSet::of([entry::CONTENT, entry::FILE_PATH, entry::FILE_SIZE]),
        None,
    );
    let reader =
        manifests.entries(chosen, |_| Ok(Request::entries(projection.clone(), Statuses::Live)))?;
    Ok(Box::new(reader.kept(0)))
}

/// For each list that has rows, the live entries that its manifests really hold.
pub fn count_live_files(store: Arc<dyn Store>, lists: &[String]) -> Result<HashMap<String, u64>> {
    let mut places = HashMap::<String, Vec<u32>>::default();
    let on_row = |list: &str, place| places.entry(list.into()).or_default().push(place as u32);
    let manifests = Manifests::read_with(store, lists, Request::list(FieldSet::ALL), on_row)?;
    let mut counts = HashMap::<String, u64>::default();
    for wave in live_files(&manifests, manifests.files.iter())? {
        wave?.iter().for_each(|it| {
            *counts.entry(it.file.location.clone()).or_default() += it.rows.count as u64
        });
    }
    let counts: Vec<_> =
        manifests.files.iter().map(|it| counts.get(it.location()).copied().unwrap_or(0)).collect();
    let total = |places: Vec<u32>| places.into_iter().map(|place| counts[place as usize]).sum();
    Ok(places.into_iter().map(|(list, places)| (list, total(places))).collect())
}
