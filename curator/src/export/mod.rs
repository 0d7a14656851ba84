//! Exports a corpus as a LeRobot data set, or a run without its copies of play.

mod lerobot;
mod output;
mod run;

pub use lerobot::{Export, Exported, Version, export};
pub use run::{ExportedRun, export_run};
