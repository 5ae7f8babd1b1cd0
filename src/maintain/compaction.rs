//! Which data files a compaction writes again, in which groups. The rules are Java's.

use foldhash::HashMap;

use crate::Result;
use crate::data::task::DataFile;
use crate::scan::reads::Reads;
use crate::spec::datum::Datum;

/// Shares of the target size, between which a file is left alone.
const SMALL: f64 = 0.75;
const LARGE: f64 = 1.8;
/// The share of a file's rows that its own deletes must remove.
const DELETED: f64 = 0.3;
const ENOUGH_FILES: usize = 5;
const GROUP_BYTES: u64 = 100 << 30;

#[derive(Clone, Copy)]
pub struct Rules {
    pub target_bytes: u64,
    /// The table's current spec. The files of all other specs share their groups.
    pub spec_id: i32,
    pub takes_all: bool,
    /// Whether the groups list their files. Without that, they only have their figures.
    pub lists_files: bool,
}

#[derive(Default)]
pub struct Group {
    /// The oldest come first, which keeps rows near those of their time.
    pub files: Vec<DataFile>,
    pub count: usize,
    pub bytes: u64,
    /// Some of its rows change their spec.
    pub moves_rows: bool,
    has_many_deletes: bool,
}

pub fn plan(reads: &mut Reads, rules: Rules) -> Result<Vec<Group>> {
    let times_target = |bytes: u64| bytes as f64 / rules.target_bytes as f64;
    let mut groups = Vec::<Group>::new();
    let mut open = HashMap::<Vec<u8>, usize>::default();
    while let Some(mut file) = reads.next().transpose()? {
        let bytes = file.size.map_or(0, |it| it.max(0) as u64);
        let deleted = reads.rows_deleted_by_own_deletes(&file) as f64;
        let has_many_deletes =
            deleted > 0.0 && deleted / file.records.unwrap_or(0) as f64 >= DELETED;
        if !rules.takes_all && !has_many_deletes && (SMALL..=LARGE).contains(&times_target(bytes)) {
            continue;
        }
        let origin = file.origin.take().filter(|it| it.manifest.spec_id() == rules.spec_id);
        let mut key = Vec::new();
        let values = origin.iter().flat_map(|it| it.partition.fields());
        values.for_each(|it| Datum::append_key(it.datum(0), &mut key));
        let place = open.entry(key).or_insert(groups.len());
        if groups.get(*place).is_none_or(|it| it.bytes.saturating_add(bytes) > GROUP_BYTES) {
            *place = groups.len();
            groups.push(Group::default());
        }
        let group = &mut groups[*place];
        group.count += 1;
        group.bytes = group.bytes.saturating_add(bytes);
        group.moves_rows |= origin.is_none();
        group.has_many_deletes |= has_many_deletes;
        if rules.lists_files {
            group.files.push(file);
        }
    }
    groups.retain(|it| {
        let has_enough = it.count >= ENOUGH_FILES || it.count > 1 && it.bytes > rules.target_bytes;
        rules.takes_all || has_enough || it.has_many_deletes || times_target(it.bytes) > LARGE
    });
    for it in &mut groups {
        it.files.sort_by_key(|file| file.sequence_number);
    }
    Ok(groups)
}
