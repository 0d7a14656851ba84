//! Quality flags, the sync audit and the search for duplicates.

pub mod duplicates;
pub mod flags;
pub mod sync;
