//! What callers ask of a clip, and what they get back.

use std::{ops::RangeInclusive, path::PathBuf};

use playtrace_schemas::Rate;
use playtrace_util::progress::Failure;
use serde::Serialize;

/// What a clip shows. An `episode_id` may be any unique prefix of one.
#[derive(Clone, Debug)]
pub enum ClipTarget {
    /// The seconds before the mark in this step, and a moment after it.
    Mark { episode_id: String, step: u32 },
    /// These steps, or by default the whole episode.
    Span { episode_id: String, steps: Option<RangeInclusive<u32>> },
}

impl ClipTarget {
    pub(super) fn episode_id(&self) -> &str {
        let (Self::Mark { episode_id, .. } | Self::Span { episode_id, .. }) = self;
        episode_id
    }
}

#[derive(Clone, Debug)]
pub struct ClipOptions {
    /// The folder to write into. It is created if need be, and may hold other files.
    pub out: PathBuf,
    /// More folders in which to look for source recordings that have moved.
    pub sources: Vec<PathBuf>,
    /// Whether to use no source that has a file outside of `sources`, which must be canonical paths.
    pub only_in_sources: bool,
    pub seconds_before_mark: f64,
    pub seconds_after_mark: f64,
}

impl ClipOptions {
    pub const SECONDS_BEFORE_MARK: f64 = 10.0;
    pub const SECONDS_AFTER_MARK: f64 = 2.0;

    pub fn new(out: PathBuf) -> Self {
        Self {
            out,
            sources: Vec::new(),
            only_in_sources: false,
            seconds_before_mark: Self::SECONDS_BEFORE_MARK,
            seconds_after_mark: Self::SECONDS_AFTER_MARK,
        }
    }
}

/// Where a clip's pictures come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum PictureOrigin {
    Source,
    Corpus,
    /// The recording has no video, so the clip shows the input on black.
    None,
}

#[derive(Clone, Debug, Serialize)]
pub struct WrittenClip {
    pub video: PathBuf,
    pub text: PathBuf,
    pub episode_id: String,
    /// The clip's first step, and its number of steps.
    pub step: u32,
    pub steps: u32,
    pub mark_step: Option<u32>,
    pub seconds: f64,
    pub width: u32,
    pub height: u32,
    pub rate: Rate,
    pub has_audio: bool,
    pub pictures_from: PictureOrigin,
    /// Why the pictures are not from the source recording.
    pub fallback_reason: Option<String>,
}

#[derive(Debug, Default, Serialize)]
pub struct ClipReport {
    pub clips: Vec<WrittenClip>,
    /// The number of marks that have no clip because a correction excludes their step.
    pub excluded_marks: usize,
    /// The number of marks that have no clip because their play is private or damaged.
    pub lost_marks: u64,
    pub failed: Vec<Failure>,
}
