//! Turns recordings into a corpus of aligned, labelled steps.
//!
//! [`curate`] takes [`Options`], runs the four stages in `pipeline/mod.rs` (scan, plan, process and
//! commit), and returns a [`Report`]. Each recording passes through these modules:
//!
//! ```text
//! sources ──privacy──▶ encode ──▶ video, audio
//!                             └─▶ evidence ──▶ annotate ──▶ steps, episodes, events ──▶ clips
//!                   profiles, corrections, inferred input ─┘
//! ```
//!
//! Only `encode` decodes and encodes video, and it runs again only when a source changes. Every
//! command that changes a corpus ends by annotating whatever is out of date.
//!
//! To add a **source format**, start at `sources/mod.rs`. To add a **quality flag**, start at
//! `quality/flags.rs`. Each command has its entry point in `commands/`.
//!
//! ```no_run
//! use playtrace_curator::{Options, curate};
//!
//! let options = Options { inputs: vec!["play".into()], out: "corpus".into(), ..Options::default() };
//! let report = curate(&options, &playtrace_util::progress::Collected::default())?;
//! println!("{} inputs were curated, and {} failed", report.curated, report.failed.len());
//! # anyhow::Ok(())
//! ```

mod align;
mod annotate;
mod audio;
pub mod changes;
pub mod clip;
mod commands;
mod diagnostics;
mod encode;
mod episodes;
mod export;
mod features;
mod ids;
pub mod infer;
mod inferred;
pub mod label;
pub mod lists;
mod model_process;
mod pipeline;
mod preview;
mod privacy;
mod profiles;
mod quality;
pub mod search;
mod sources;
mod store;
mod subsets;
mod tasks;
mod timeline;

pub use commands::{
    correct::{CorrectReport, Edit, ScreenEdit, apply_corrections, correct_screen, correct_steps},
    curate::{curate, curate_shard, merge, merge_job},
    cut::{cut, finish_cut},
    forget::{ForgetReport, clear_runs, forget, forget_recording},
    label::{
        AuditedRecording, LabelOptions, LabelReport, UndoReport, check_label_paths, label,
        undo_labels,
    },
    rebuild::rebuild,
    subset::{SubsetReport, check_subset_name, delete_subset, freeze_subset},
    verify::{VerifyReport, verify},
};
pub use export::*;
pub use pipeline::{Options, Report, Shard, ShardReport};
pub use playtrace_util::progress::Failure;
pub use preview::Preview;
pub use privacy::typing;
