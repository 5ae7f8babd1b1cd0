//! What the Iceberg spec defines: the field table, types, values and partition fields.

pub mod datum;
pub mod fields;
pub mod inheritance;
pub mod partition;
pub mod transform;
pub mod types;
