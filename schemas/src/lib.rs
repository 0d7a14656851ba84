//! The types and file formats through which recorder, curator and trainer meet.
//!
//! - [`recording`]: what the recorder stores, and can never make again.
//! - [`corpus`]: aligned, labelled steps in Parquet, beside their video.
//! - [`protocol`]: what a model and a game say to each other in play.
//! - [`profile`]: what a team says about a game.
//! - [`run`]: the part of a training run that can be read without libtorch.
//!
//! `docs/formats.md` describes each of them for readers that do not use this crate.

pub mod corpus;
pub mod document;
pub mod folder;
mod key;
pub mod limits;
mod mode;
mod picture;
pub mod profile;
pub mod protocol;
pub mod recording;
pub mod run;
pub mod spelling;
pub mod summary;
pub mod text;
mod time;

pub use key::KeyCode;
pub use mode::{Mode, PerMode};
pub use picture::{CursorImage, Rect, Size};
pub use time::{MILLISECOND_NS, Rate, SECOND_NS, seconds};
