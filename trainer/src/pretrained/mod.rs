//! Pretrained encoders.

pub mod hub;
pub mod text;
