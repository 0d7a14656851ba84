//! Layers, weights and random numbers that every model is built from.

mod attention;
mod batches;
mod checkpoint;
pub mod fallback;
pub mod fused;
mod gradient;
mod graphs;
mod grid;
mod image;
mod map_tensors;
mod ops;
mod params;
pub mod random;
pub mod tensors;

pub use self::{
    attention::*, batches::*, checkpoint::ActivationCheckpoint, image::*, ops::*, params::*,
};
pub(crate) use map_tensors::map_tensors;
pub use {
    gradient::{Gradient, MAX_COLLECTED_VALUES, Watcher},
    graphs::Graphs,
    grid::Grid,
    map_tensors::MapTensors,
};
