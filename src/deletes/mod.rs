//! What delete files hold, and which rows of a data file that removes.

pub mod keys;
pub mod loaded;
pub mod marks;
pub mod positions;
mod writing;
