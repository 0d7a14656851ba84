//! Exports a corpus as a LeRobot data set, or a run without its copies of play.

mod lerobot;
mod output;
mod run;

pub use lerobot::{ExportOptions, ExportReport, LeRobotVersion, export};
pub use run::{RunExportReport, export_run};
