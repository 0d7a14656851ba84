//! The source formats. Each is one module, which turns a program's files into [`SourceStep`]s: steps
//! in order of time, each with a reference to its frame. No reader decodes a picture.
//!
//! # Adding a format
//!
//! 1. Add a module here with a type that implements [`Input`]. Its `open` returns the recording's
//!    metadata, and a closure that emits the steps. If people play it, set `player` to `Tester`,
//!    or typed passwords will not be searched for.
//! 2. If the format logs timestamped events, convert them to `Event`s and pass those to `align`, as
//!    [`owl`] does. If it has a row for each frame, fill a `support::stepped::Rows`, as [`vpt`] does.
//! 3. Report each anomaly to the `RepairLog`: by `count_loss`, which warns, if it costs any play.
//! 4. In `discover.rs`, add it to `detect_file`, `WHAT_TO_GIVE`, and either `walk` or, for a folder,
//!    `detect_folder` and `FOLDER_MARKERS`. For a lone file, also see `log_of` in `remote.rs`.
//! 5. Test it in `tests/curate/`, also in `damage.rs` there, and describe it in `docs/sources.md`.
//!
//! [`SourceStep`]: crate::timeline::SourceStep
//! [`Input`]: crate::timeline::Input

mod discover;
pub mod known_folders;
pub mod lerobot;
mod loose_videos;
pub mod native;
pub mod owamcap;
pub mod owl;
pub mod remote;
pub mod support;
pub mod video;
pub mod vpt;

pub use discover::search;
pub use lerobot::{CameraChoice, LEROBOT, TASK_EVENT};
pub use native::{NATIVE, Native};
pub use remote::Bundle;
pub use support::{READER_REVISION, name_list};
pub use vpt::VPT;
