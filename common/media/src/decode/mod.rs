//! Decodes video. A [`reader`] gives frames in order, and [`video`] finds them by number or time.
//! `baseline` is a faster decoder for what a corpus stores.

#[cfg(target_arch = "x86_64")]
pub mod baseline;
pub mod image;
mod orientation;
pub mod reader;
pub mod stretch;
mod tone_map;
pub mod video;
