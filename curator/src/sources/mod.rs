//! The source formats. Each is one module, which turns a program's files into [`SourceStep`]s: steps
//! in order of time, each with a reference to its frame. No reader decodes a picture.
//!
//! # Adding a format
//!
//! 1. Add a module here with a type that implements [`Input`]. Its `open` returns the recording's
//!    id and metadata, and a closure that emits the steps.
//! 2. If the format logs timestamped events, convert them to `Event`s and pass those to `align`, as
//!    [`owl`] does. If it has a row for each frame, fill a `support::stepped::Rows`, as [`vpt`] does.
//! 3. Count in `RepairLog` whatever the reader mends, guesses or drops. A loss becomes a warning.
//! 4. Register it in `discover.rs`: in `detect_folder` and `FOLDER_MARKERS` if a recording is a
//!    folder, or else in `detect_file`, `walk` and `log_of` in `remote.rs`. Add it to `WHAT_TO_GIVE`.
//! 5. Test it on made-up files in `tests/curate/`, and add it to `damage.rs` there.
//!
//! [`SourceStep`]: crate::timeline::SourceStep
//! [`Input`]: crate::timeline::Input

mod discover;
pub mod lerobot;
pub mod native;
pub mod owamcap;
pub mod owl;
pub mod remote;
pub mod support;
pub mod vpt;

pub use discover::search;
pub use lerobot::{CameraChoice, LEROBOT, TASK_EVENT};
pub use native::{NATIVE, Native};
pub use remote::Bundle;
pub use support::{READER_REVISION, name_list};
