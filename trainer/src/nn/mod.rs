//! Layers, weights and random numbers that every model is built from.

mod attention;
mod checkpoint;
mod conv;
mod image;
mod ops;
mod params;
pub mod random;
pub mod tensors;

pub use self::{
    attention::*, checkpoint::ActivationCheckpoint, conv::*, image::*, ops::*, params::*,
};
