//! Encodes H.264. An [`encoder`] makes packets, a [`writer`] stores them, and [`remux`] copies them.

pub mod encoder;
pub mod remux;
pub mod writer;
