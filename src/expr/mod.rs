//! Filters, and what metadata proves about them.
//!
//! A filter arrives with each NOT pushed into its tests. Every test says for itself whether a null
//! or a NaN passes it, so SQL's third truth value is gone, and AND and OR are the plain ones.

pub mod column_test;
pub mod comparison;
pub mod evidence;
mod index;
pub mod predicate;
