//! Decodes video. A [`reader`] gives frames in order, and [`video`] finds them by number or time.

pub mod image;
mod orientation;
pub mod reader;
pub mod stretch;
mod tone_map;
pub mod video;
mod view;
