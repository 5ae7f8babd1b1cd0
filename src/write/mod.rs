//! Writes manifests and manifest lists from columns, as the field table says.

pub mod format;
pub mod list;
pub mod manifest;
pub mod schema;
pub mod tally;
