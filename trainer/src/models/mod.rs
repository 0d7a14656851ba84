//! One module for each model family.

pub mod wam;
pub mod world;
