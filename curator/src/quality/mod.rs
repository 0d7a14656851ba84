//! Quality flags, the sync audit and the search for duplicates.

pub mod duplicates;
pub mod flags;
mod stuck;
pub mod sync;
