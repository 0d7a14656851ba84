//! The types and file formats through which the recorder, the curator and the trainer meet.
//!
//! - [`recording`] is what the recorder stores: a [`recording::Manifest`], video and events.
//! - [`corpus`] is what the curator stores: a [`corpus::Manifest`], and [`corpus::Step`]s in
//!   Parquet beside their video.
//! - [`run`] is the part of a training run that can be read without libtorch.
//! - [`profile`] is what a team says about a game, such as its key bindings and its chat.
//! - [`protocol`] is what a model exchanges with a game, and with the studio.
//!
//! [`document`], [`text`], [`settings`] and [`folder`] read and write the files of those formats.
//! `docs/formats.md` describes the formats for readers that do not use this crate.
//!
//! ```no_run
//! use playtrace_schemas::corpus::{Manifest, Step, read_table};
//!
//! let corpus = std::path::Path::new("corpus");
//! for entry in Manifest::open(corpus)?.recordings {
//!     read_table(&entry.steps.verified_in(corpus)?, |step: Step| Ok(println!("{:?}", step.keys)))?;
//! }
//! # anyhow::Ok(())
//! ```

pub mod audio;
pub mod checksum;
pub mod corpus;
pub mod document;
mod event;
pub mod folder;
mod json_layout;
mod key;
pub mod limits;
mod mode;
mod picture;
pub mod profile;
pub mod protocol {
    pub mod dream;
    pub mod embed;
    pub mod infer;
    pub mod pointer;
    pub mod policy;
    pub mod tray;
}
pub mod recording;
pub mod run;
pub mod settings;
pub mod summary;
pub mod text;
mod time;
pub mod upload_settings;

pub use key::KeyCode;
pub use mode::{Mode, PerMode};
pub use picture::{CursorImage, Rect, Size};
pub use time::{MILLISECOND_NS, Rate, SECOND_NS, seconds};
