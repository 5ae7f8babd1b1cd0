//! Which files a table needs and which it does not. Nothing here deletes any.

pub mod compaction;
pub mod expired;
pub mod health;
pub mod locations;
pub mod orphans;
pub mod reachable;
