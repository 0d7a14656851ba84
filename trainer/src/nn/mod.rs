//! Layers, weights and random numbers that every model is built from.

mod attention;
pub mod checkpoint; // TEMPORARY: pub
pub mod conv; // TEMPORARY: pub
pub mod cost; // TEMPORARY: pub
pub mod image; // TEMPORARY: pub
mod ops;
pub mod params; // TEMPORARY: pub
pub mod random;
pub mod tensors;

pub use self::{attention::*, checkpoint::Tape, conv::*, cost::Cost, image::*, ops::*, params::*};
