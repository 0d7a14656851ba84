//! Turns recordings into a corpus.
//!
//! ```text
//! sources ──privacy──▶ ingest ──▶ video
//!                             └─▶ evidence ──▶ annotate ──▶ steps, episodes, events ──▶ clips
//!                                   profiles, corrections ─┘
//! ```
//!
//! A source format is one module that yields the common timeline of `timeline::Moment`s. Only
//! `ingest` decodes and encodes, and it is redone only when a source changes. [`curate`],
//! [`merge`], [`correct`] and [`forget`] all end by annotating whatever is out of date.

mod align;
mod annotate;
mod commands;
mod encode;
mod export;
mod features;
mod ids;
mod label;
mod parts;
mod preview;
mod privacy;
mod profiles;
mod quality;
mod read;
mod replacement;
mod request;
mod source_names;
mod sources;
mod store;
mod survey;
mod threads;
mod timeline;
mod update;

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    path::PathBuf,
};

use anyhow::{Result, anyhow};
use playtrace_schemas::{
    Rate, Size,
    corpus::{CorpusSummary, SplitBy},
    profile::Profile,
};
use serde::{Deserialize, Serialize};

pub use commands::correct::{Edit, correct};
pub use commands::curate::curate;
pub use commands::cut::{cut, finish_cut};
pub use commands::forget::{Forgotten, clear_runs, forget, forget_recording};
pub use commands::rebuild::rebuild;
pub use commands::verify::*;
pub use export::*;
pub use parts::{Part, Prepared, curate_part, merge, merge_own};
pub use playtrace_util::progress::Failure;
pub use preview::Preview;
pub use privacy::typing;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Options {
    /// With none, the corpus is brought up to date with its corrections and these options.
    /// They and `out` may be in buckets.
    pub inputs: Vec<PathBuf>,
    pub out: PathBuf,
    pub rate: Option<Rate>,
    pub size: Option<Size>,
    /// A name, or the path of a profile. It replaces the game that each input names.
    pub game: Option<String>,
    /// The games of the team's settings. With `None`, the corpus keeps those that it was last given.
    pub team_profiles: Option<Vec<Profile>>,
    pub tester: Option<String>,
    pub task: Option<String>,
    /// Of a LeRobot data set. With `None`, one that the corpus was given before, or a colour one.
    pub camera: Option<String>,
    /// Ignores the modes that an engine gave. With `None`, each recording keeps its setting.
    pub infer_modes: Option<bool>,
    /// Moves input by the measured lag. With `None`, each recording keeps its setting.
    pub fix_sync: Option<bool>,
    /// Takes in recordings in which a model played.
    pub model_play: bool,
    pub split_by: Option<SplitBy>,
    pub clip_budget: Option<u32>,
    /// Threads that decode and encode; by default, one for each core.
    pub jobs: Option<usize>,
}

#[derive(Debug, Serialize)]
pub struct Report {
    /// The inputs that are now in the corpus, new or not.
    pub curated: usize,
    /// Those of them that had to be read and encoded.
    pub encoded: usize,
    /// Other recordings, whose tables were made again.
    pub relabelled: usize,
    pub failed: Vec<Failure>,
    /// The whole corpus, with what it held before.
    #[serde(flatten)]
    pub corpus: CorpusSummary,
}

/// Decoders may panic on damaged bytes, and the other inputs must go on.
fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|_| Err(anyhow!("reading it crashed; it is probably damaged")))
}
