//! Columns in Arrow's layout, which are the one form that entries have in memory.

pub mod arrow;
pub mod batch;
pub mod column;
pub mod maps;
pub mod stream;
