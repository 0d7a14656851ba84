//! Layers, weights and random numbers that every model is built from.

pub mod attention;
pub mod checkpoint;
pub mod conv;
pub mod cost;
pub mod image;
pub mod ops;
pub mod params;
pub mod random;
pub mod tensors;
