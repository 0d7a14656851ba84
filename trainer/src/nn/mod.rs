//! Layers, weights and random numbers that every model is built from.

pub mod checkpoint;
pub mod conv;
pub mod params;
pub mod random;
pub mod tensors;
