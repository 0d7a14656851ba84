//! The interface between the source formats and the rest of the curator.
//!
//! A format implements [`Input`], whose [`Source`] emits the recording's steps in order of time.
//! Whatever it had to mend, guess or leave out is counted in [`RepairLog`].

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::Result;
use playtrace_media::{Frame, Video};
use playtrace_schemas::{
    CursorImage, Rate, SECOND_NS, Size,
    corpus::{Crop, Player, Redaction, SourceDetails, Step, TaskChange},
    profile::Region,
};
use serde::{Deserialize, Serialize};

use crate::sources::{READER_REVISION, name_list};

/// A longer time than this with no sign of life is a gap, which ends the episode.
pub const GAP_NS: i64 = SECOND_NS;
/// The `mode_source` of a mode that the game itself gave.
pub const ENGINE: &str = "engine";
pub const UNKNOWN_GAME: &str = "unknown";
/// This repair counts the moves of the mouse in a mode that began and ended between two pictures.
pub const MOTION_WITHOUT_STEP: &str = "motion_without_step";
/// The name in a step's `marks` of a mark that the tester made with the hotkey.
pub const MARK: &str = "mark";
/// This repair counts the marks that are in no step, because their play is private or damaged.
pub const MARK_WITHOUT_STEP: &str = "mark_without_step";
/// A source counts this repair if its motion is the difference of pointer positions.
pub const MOTION_FROM_POINTER: &str = "motion_from_pointer";
/// A source counts this repair for each move that it logged as a position, and that is lost.
pub const ABSOLUTE_MOTION: &str = "absolute_motion";
pub const UNKNOWN_EVENT: &str = "unknown_event";
/// This limit bounds what a damaged file can cost. A message shows only the first few names.
const MAX_NAMES_KEPT: usize = 64;

/// The reasons why recorded time is in no step, as the ledger stores them.
pub mod left_out {
    pub const NO_FOCUS: &str = "no_focus";
    pub const PAUSED: &str = "paused";
    pub const CHAT: &str = "chat";
    pub const DISCARDED: &str = "discarded";
    pub const NO_CAPTURE: &str = "no_capture";
    pub const NO_INPUT: &str = "no_input_log";
    pub const DAMAGED_VIDEO: &str = "damaged_video";
    pub const TYPING: &str = "typing";
    pub const ERASED: &str = "erased";

    /// The reasons for which a later reading of the same play may have fewer steps.
    pub const DELIBERATE: [&str; 4] = [CHAT, DISCARDED, TYPING, ERASED];
}

/// A recording that has been found, and not yet read.
pub trait Input: Send + Sync {
    fn path(&self) -> &Path;

    /// Returns what messages call the input within its path, if that holds several inputs.
    fn section(&self) -> Option<String> {
        None
    }

    /// Returns all that the steps depend on besides the files' content, such as an episode number.
    fn cache_key(&self) -> String {
        READER_REVISION.into()
    }

    /// This is false for a plain video, which has no step rate of its own either.
    fn has_log(&self) -> bool {
        true
    }

    /// Returns the files that the input is read from. It counts as unchanged while they are.
    fn files(&self) -> Result<Vec<PathBuf>>;

    /// Reads no more than it must to tell which recording this is. Sources that come in steps
    /// keep their own rate unless one is given.
    fn open(&self, rate: Option<Rate>, repairs: &mut RepairLog)
    -> Result<(SourceInfo, Source<'_>)>;
}

/// A source calls its second argument with each step, in order of time. It decodes nothing.
pub type Source<'a> = Box<dyn FnOnce(&mut RepairLog, &mut Emit) -> Result<()> + 'a>;
pub type Emit<'a> = dyn FnMut(SourceStep) -> Result<()> + 'a;

#[derive(Clone)]
pub struct SourceInfo {
    pub id: String,
    /// A hash of the content, where the id comes from a name that a copy may lose.
    pub content_id: Option<String>,
    pub format: &'static str,
    pub game: String,
    pub tester: String,
    pub task: String,
    pub task_changes: Vec<TaskChange>,
    pub rate: Rate,
    /// The rate at which it was captured, if the source says so. Its video may leave frames out.
    pub frame_rate: Option<Rate>,
    pub has_video: bool,
    /// What messages call its video, if its path does not say which that is.
    pub video_name: Option<String>,
    /// The video of a source that has no log. Such a video may have borders and cuts.
    pub plain_video: Option<Arc<Video>>,
    /// The part of each frame to keep, once the curator has looked for borders.
    pub crop: Option<Crop>,
    pub degrees_per_count: Option<f64>,
    pub state_slots: Vec<String>,
    pub pad_slots: Vec<String>,
    pub player: Player,
    pub details: SourceDetails,
    /// What its recorder has already kept out.
    pub redaction: Redaction,
}

impl SourceInfo {
    /// Describes a recording that has video and the usual gamepad, and of which no more is known.
    pub fn new(format: &'static str, id: String, rate: Rate) -> Self {
        Self {
            id,
            content_id: None,
            format,
            game: UNKNOWN_GAME.into(),
            tester: String::new(),
            task: String::new(),
            rate,
            frame_rate: None,
            task_changes: Vec::new(),
            has_video: true,
            video_name: None,
            plain_video: None,
            crop: None,
            degrees_per_count: None,
            state_slots: Vec::new(),
            pad_slots: playtrace_schemas::recording::PAD_AXES.map(String::from).into(),
            player: Player::Other,
            details: SourceDetails::default(),
            redaction: Redaction::default(),
        }
    }

    /// Returns the words that name the recording's video in a message.
    pub fn video_phrase(&self) -> String {
        self.video_name.as_ref().map_or("its video".into(), |name| format!("its video {name}"))
    }
}

/// A step, with its picture and the evidence for its mode.
#[derive(Clone, Default)]
pub struct SourceStep {
    pub starts_episode: bool,
    /// The step has a mode, actions and degrees only where the source itself gives them.
    pub step: Step,
    /// In a source with video, `None` means that the picture is lost.
    pub frame: Option<Frame>,
    pub audio: Option<AudioPosition>,
    /// The cursor's image is drawn at the step's `cursor_x` and `cursor_y`.
    pub sprite: Option<Sprite>,
    /// The areas of the picture to black out.
    pub masks: Vec<Region>,
    pub signals: Signals,
}

impl SourceStep {
    pub fn has_mark(&self) -> bool {
        self.step.marks.iter().any(|mark| mark == MARK)
    }
}

/// Where a step's sound would begin in its source. The files may turn out to have no audio.
#[derive(Clone)]
pub struct AudioPosition {
    /// Files that share one clock. The steps of a source share this list.
    pub files: Arc<[PathBuf]>,
    pub time_ns: i64,
}

impl AudioPosition {
    /// Returns the position of the moment `t_ns` in files whose timestamps are 0 at `origin_ns`.
    pub fn at(t_ns: i64, files: &Arc<[PathBuf]>, origin_ns: i64) -> Option<Self> {
        let time_ns = t_ns.saturating_sub(origin_ns);
        (!files.is_empty()).then(|| Self { files: files.clone(), time_ns })
    }
}

#[derive(Clone)]
pub struct Sprite {
    pub image: Arc<CursorImage>,
    /// The size of the window that the image's pixels belong to.
    pub window: Size,
}

/// What the system said at a step's start. Nothing here may follow from an engine's mode.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Signals {
    pub cursor_visible: Option<bool>,
    pub cursor_since_ns: i64,
    pub confined: Option<bool>,
    /// The pointer's position is in pixels, and is known even while the cursor is hidden.
    pub pointer_x: Option<f32>,
    pub pointer_y: Option<f32>,
    /// The size of the picture in the pointer's pixels. Evidence from before version 4 lacks it.
    #[serde(default)]
    pub window_width: Option<u32>,
    #[serde(default)]
    pub window_height: Option<u32>,
    /// The factor by which an engine's mode scaled the step's motion, so that it can be undone.
    pub motion_scale: Option<f32>,
}

/// The faults of a source that were mended or worked round, and the time that is in no step.
#[derive(Default)]
pub struct RepairLog {
    counts: BTreeMap<&'static str, u64>,
    losses: BTreeMap<&'static str, String>,
    /// For some repairs, the names of what was not understood.
    names: BTreeMap<&'static str, BTreeSet<String>>,
    pub left_out: BTreeMap<&'static str, i64>,
}

impl RepairLog {
    pub fn count(&mut self, repair: &'static str, times: usize) {
        if times > 0 {
            *self.counts.entry(repair).or_default() += times as u64;
        }
    }

    /// Counts a fault that cost data. The user hears of it as "`explanation`: `times`".
    pub fn count_loss(
        &mut self,
        repair: &'static str,
        times: usize,
        explanation: impl Into<String>,
    ) {
        self.count(repair, times);
        self.explain_loss(repair, explanation);
    }

    /// Counts one event, control or topic that is left out as unknown. The user hears its name.
    pub fn count_unknown(&mut self, name: impl Into<String>) {
        self.count_loss(
            UNKNOWN_EVENT,
            1,
            "it has events that playtrace does not know; events left out",
        );
        let names = self.names.entry(UNKNOWN_EVENT).or_default();
        if names.len() < MAX_NAMES_KEPT {
            names.insert(name.into());
        }
    }

    /// Explains a fault that cost data, if any was counted under `repair`.
    pub fn explain_loss(&mut self, repair: &'static str, explanation: impl Into<String>) {
        if self.counts.contains_key(repair) {
            self.losses.insert(repair, explanation.into());
        }
    }

    pub fn leave_out(&mut self, reason: &'static str, duration_ns: i64) {
        if duration_ns > 0 {
            let total = self.left_out.entry(reason).or_default();
            *total = total.saturating_add(duration_ns);
        }
    }

    pub fn add(&mut self, other: Self) {
        other.counts.into_iter().for_each(|(repair, times)| self.count(repair, times as usize));
        other.left_out.into_iter().for_each(|(reason, ns)| self.leave_out(reason, ns));
        self.losses.extend(other.losses);
        for (repair, names) in other.names {
            self.names.entry(repair).or_default().extend(names);
        }
    }

    pub fn counts(&self) -> BTreeMap<String, u64> {
        self.counts.iter().map(|(&repair, &times)| (repair.into(), times)).collect()
    }

    pub fn losses(&self) -> impl Iterator<Item = String> {
        self.losses.iter().map(|(repair, explanation)| self.describe(repair, explanation))
    }

    /// Removes one repair's message from [`Self::losses`], and returns it.
    pub fn take_loss(&mut self, repair: &str) -> Option<String> {
        let explanation = self.losses.remove(repair)?;
        Some(self.describe(repair, &explanation))
    }

    fn describe(&self, repair: &str, explanation: &str) -> String {
        let names = self.names.get(repair).map(|names| format!(" ({})", name_list(names)));
        format!("{explanation}: {}{}", self.counts[repair], names.unwrap_or_default())
    }
}
