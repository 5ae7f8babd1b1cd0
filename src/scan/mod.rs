//! Scan planning: which data files a filter may match, and which deletes apply to them.

pub mod deletes;
pub mod explain;
mod filter;
pub mod matches;
pub mod planner;
pub mod reads;
pub mod selection;
mod stream;

/// Locations of files.
pub type Paths = foldhash::HashSet<Box<[u8]>>;
