//! The rows of the `episodes`, `steps`, `events` and `clips` tables.

use arrow_schema::{
    DataType::{self, Float32, Float64, Int32, Int64, Utf8},
    Field,
};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{Table, optional, required};
use crate::{Mode, Rate};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Split {
    Train,
    Val,
    Test,
}

/// The unit whose steps always go to the same split.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SplitBy {
    Recording,
    Tester,
}

impl SplitBy {
    /// Returns a recording's split. A recording that has no tester is split by its own id.
    pub fn split(self, recording_id: &str, tester: &str) -> Split {
        let by_tester = self == Self::Tester && !tester.is_empty();
        Split::from_id(if by_tester { tester } else { recording_id })
    }
}

impl Split {
    pub const ALL: [Self; 3] = [Self::Train, Self::Val, Self::Test];

    /// Assigns train, val and test in the ratio 90 : 5 : 5, from the id alone, so that a recording
    /// never moves as the corpus grows.
    pub fn from_id(id: &str) -> Self {
        let hash = Sha256::digest(id.as_bytes());
        match u32::from_be_bytes([hash[0], hash[1], hash[2], hash[3]]) % 20 {
            0 => Self::Test,
            1 => Self::Val,
            _ => Self::Train,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Train => "train",
            Self::Val => "val",
            Self::Test => "test",
        }
    }
}

/// An unbroken run of steps.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Episode {
    pub episode_id: String,
    pub recording_id: String,
    pub source: String,
    pub game: String,
    pub tester: String,
    pub task: String,
    /// Tables from before version 5 have no build and no date.
    #[serde(default)]
    pub build: Option<String>,
    #[serde(default)]
    pub date: Option<String>,
    pub split: Split,
    pub rate: Rate,
    pub width: u32,
    pub height: u32,
    pub steps: u32,
    pub video: Option<String>,
    pub video_start: Option<u32>,
    /// Tables from before version 7 have no audio and no consent.
    #[serde(default)]
    pub audio: Option<String>,
    #[serde(default)]
    pub consent_version: Option<String>,
}

impl Table for Episode {
    fn fields() -> Vec<Field> {
        vec![
            required("episode_id", Utf8),
            required("recording_id", Utf8),
            required("source", Utf8),
            required("game", Utf8),
            required("tester", Utf8),
            required("task", Utf8),
            optional("build", Utf8),
            optional("date", Utf8),
            required("split", Utf8),
            required("rate", Int32),
            required("width", Int32),
            required("height", Int32),
            required("steps", Int64),
            optional("video", Utf8),
            optional("video_start", Int64),
            optional("audio", Utf8),
            optional("consent_version", Utf8),
        ]
    }
}

/// A picture, and what the player did after seeing it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub episode_id: String,
    pub step: u32,
    pub t_ns: i64,
    pub frame_t_ns: Option<i64>,
    pub keys: Vec<String>,
    pub buttons: Vec<String>,
    pub pressed: Vec<String>,
    pub released: Vec<String>,
    pub mouse_dx: f64,
    pub mouse_dy: f64,
    pub wheel: f64,
    pub actions: Option<Vec<String>>,
    pub yaw_deg: Option<f64>,
    pub pitch_deg: Option<f64>,
    pub cursor_x: Option<f64>,
    pub cursor_y: Option<f64>,
    pub cursor_dx: Option<f64>,
    pub cursor_dy: Option<f64>,
    pub pad_buttons: Option<Vec<String>>,
    pub pad_axes: Option<Vec<f32>>,
    pub state: Option<Vec<Option<f64>>>,
    pub mode: Option<Mode>,
    pub mode_confidence: f32,
    pub mode_source: Option<String>,
    /// Tables from before version 4 have no screens.
    #[serde(default)]
    pub screen: Option<String>,
    #[serde(default)]
    pub screen_name: Option<String>,
    pub flags: Vec<String>,
    pub marks: Vec<String>,
    /// The task and the note that corrections give to this step. Both are new in version 5.
    #[serde(default)]
    pub span_task: Option<String>,
    #[serde(default)]
    pub note: Option<String>,
    /// This is set, from 0 to 1, only if a model inferred the input. It is new in version 6.
    #[serde(default)]
    pub input_confidence: Option<f32>,
}

impl Step {
    pub fn has_flag(&self, flag: &str) -> bool {
        self.flags.iter().any(|found| found == flag)
    }

    pub fn input_source(&self) -> super::InputSource {
        super::InputSource::from_flags(|name| self.has_flag(name))
    }
}

impl Table for Step {
    fn fields() -> Vec<Field> {
        let list = |item| DataType::new_list(item, true);
        vec![
            required("episode_id", Utf8),
            required("step", Int64),
            required("t_ns", Int64),
            optional("frame_t_ns", Int64),
            required("keys", list(Utf8)),
            required("buttons", list(Utf8)),
            required("pressed", list(Utf8)),
            required("released", list(Utf8)),
            required("mouse_dx", Float64),
            required("mouse_dy", Float64),
            required("wheel", Float64),
            optional("actions", list(Utf8)),
            optional("yaw_deg", Float64),
            optional("pitch_deg", Float64),
            optional("cursor_x", Float64),
            optional("cursor_y", Float64),
            optional("cursor_dx", Float64),
            optional("cursor_dy", Float64),
            optional("pad_buttons", list(Utf8)),
            optional("pad_axes", list(Float32)),
            optional("state", list(Float64)),
            optional("mode", Utf8),
            required("mode_confidence", Float32),
            optional("mode_source", Utf8),
            optional("screen", Utf8),
            optional("screen_name", Utf8),
            required("flags", list(Utf8)),
            required("marks", list(Utf8)),
            optional("span_task", Utf8),
            optional("note", Utf8),
            optional("input_confidence", Float32),
        ]
    }
}

/// The events of a change of mode.
pub const GUI_OPEN: &str = "gui_open";
pub const GUI_CLOSE: &str = "gui_close";

/// Steps of one episode that lead up to an event.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Clip {
    pub episode_id: String,
    pub start: u32,
    pub steps: u32,
    /// The step of the episode in which the event is.
    pub anchor: u32,
    pub event: String,
    pub task: String,
    pub split: Split,
}

impl Table for Clip {
    fn fields() -> Vec<Field> {
        vec![
            required("episode_id", Utf8),
            required("start", Int64),
            required("steps", Int64),
            required("anchor", Int64),
            required("event", Utf8),
            required("task", Utf8),
            required("split", Utf8),
        ]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn splits_are_near_their_shares() {
        let share = |split| (0..4000).filter(|id| Split::from_id(&id.to_string()) == split).count();
        assert!((150..250).contains(&share(Split::Val)));
        assert!((150..250).contains(&share(Split::Test)));
    }

    #[test]
    fn the_split_of_an_id_never_moves() {
        // Computed with Python's hashlib, from the rule in docs/formats.md.
        let first = |split| (0..).find(|id: &u32| Split::from_id(&id.to_string()) == split);
        assert_eq!([first(Split::Val), first(Split::Test)], [Some(6), Some(46)]);
    }
}
