//! Apache Iceberg manifests and manifest lists, read and written at byte level.
//!
//! Bytes come from an [`io::Store`]. [`read`] decodes them, in waves on all threads, into batches
//! of [`columns`], which is the one form that entries have in memory. All else works on those:
//!
//! - [`scan`] plans: it keeps the entries that an [`expr`] may match, and finds their deletes.
//! - [`commit`] drops, merges and regroups entries, which [`mod@write`] encodes again.
//! - [`data`] reads the rows of the planned files, less those that [`deletes`] remove.
//! - [`maintain`] finds the files that snapshots reach, and [`inspect`] builds metadata tables.
//!
//! [`spec`] has Iceberg's fields and types, and [`avro`] knows nothing of Iceberg. Only `python`
//! names PyO3. To follow one call, start at [`scan::planner::Scan`].

pub mod avro;
pub mod columns;
pub mod commit;
pub mod data;
pub mod deletes;
pub mod error;
pub mod expr;
pub mod inspect;
pub mod interrupt;
pub mod io;
pub mod limits;
pub mod maintain;
pub mod parallel;
#[cfg(feature = "python")]
mod python;
pub mod read;
pub mod scan;
pub mod spec;
pub mod write;

pub use error::{Cause, Error, Result};
