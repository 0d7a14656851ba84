//! Layers, weights and random numbers that every model is built from.

mod attention;
mod checkpoint;
mod conv;
mod gradient;
pub mod graphs;
mod image;
mod map_tensors;
mod ops;
mod params;
pub mod random;
pub mod tensors;

pub use self::{
    attention::*, checkpoint::ActivationCheckpoint, conv::*, image::*, ops::*, params::*,
};
pub(crate) use map_tensors::map_tensors;
pub use {gradient::Gradient, graphs::Graphs, map_tensors::MapTensors};
