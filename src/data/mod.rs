//! From planned data files to the batches of a result, and from batches to new files.
//!
//! [`reader`] cuts files into pieces and runs them on all threads. A [`file`] of any format decodes
//! to Arrow batches. [`layout`] finds the table's fields in them, [`projection`] gives them the
//! table's shape, and [`rows`] keeps those that pass the [`filter`] and that no delete removes.
//!
//! [`writer`] goes the other way, and [`describe`] makes entries for files that others wrote. Both
//! take their [`metrics`] from Parquet's statistics.

mod avro;
pub mod derived;
pub mod describe;
pub mod file;
pub mod filter;
mod input;
mod layout;
pub mod metrics;
mod pages;
mod parquet;
pub mod projection;
pub mod reader;
pub mod rows;
pub mod schema;
mod statistics;
pub mod task;
pub mod upsert;
pub mod values;
pub mod writer;
