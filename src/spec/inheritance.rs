//! What a manifest list says of a manifest, for its entries to inherit.

#[derive(Clone, Copy, Debug, Default)]
pub struct Inheritance {
    pub length: Option<i64>,
    pub spec_id: Option<i32>,
    pub sequence_number: i64,
    pub added_snapshot_id: Option<i64>,
    pub first_row_id: Option<i64>,
    /// The sum of the counts that are not null.
    pub entries: i64,
}
