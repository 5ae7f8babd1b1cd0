//! What there is to read, as plain data.

use std::sync::Arc;

use roaring::RoaringTreemap;

use crate::columns::batch::FileInfo;
use crate::columns::column::Column;

#[derive(Clone, Debug)]
pub struct DataFile {
    pub path: String,
    pub format: String,
    /// A hint, since writers get it wrong.
    pub size: Option<i64>,
    pub records: Option<i64>,
    pub sequence_number: i64,
    pub first_row_id: Option<i64>,
    /// Its identity partition values, by field id, encoded as bounds are.
    pub constants: Vec<(i32, Vec<u8>)>,
    /// False where metadata proves that every row matches.
    pub must_filter: bool,
    /// Places among the [`DeleteSet`]'s files, and among its scopes.
    pub position_deletes: Vec<usize>,
    pub equality_scopes: Vec<usize>,
    /// For a change of its rows, which stays in this process: its entry, and the rows that go.
    pub origin: Option<Arc<Origin>>,
    pub marked: Option<Arc<RoaringTreemap>>,
}

/// Where a data file is listed.
#[derive(Debug)]
pub struct Origin {
    pub manifest: Arc<FileInfo>,
    /// One row.
    pub partition: Column,
}

#[derive(Clone, Debug)]
pub struct DeleteFile {
    pub path: String,
    pub format: String,
    pub records: Option<i64>,
    pub sequence_number: i64,
    /// Where a vector lies in its Puffin file.
    pub offset: Option<i64>,
    pub size: Option<i64>,
    pub equality_ids: Vec<i32>,
}

#[derive(Clone, Debug, Default)]
pub struct DeleteSet {
    pub files: Vec<DeleteFile>,
    /// The equality deletes of each partition.
    pub scopes: Vec<Vec<usize>>,
}
