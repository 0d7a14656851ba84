//! Frozen pretrained encoders of text and pictures, and their download.

mod bert;
pub mod dino;
pub mod hub;
pub mod siglip;
pub mod text;
pub mod vae;
mod weights;
