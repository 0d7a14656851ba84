//! A recording: `recording.json`, `video/*.mkv`, `events/*.arrows` and, if it has the game's sound,
//! `audio/*.mka`. It stays readable wherever a crash cuts it off.

mod handover;
mod log;
mod row;
mod stalls;

use std::{
    ffi::OsStr,
    path::{Path, PathBuf},
};

use anyhow::Result;
use serde::{Deserialize, Serialize};

pub use crate::event::{Button, Event, EventKind, FrameStatus, PAD_AXES, PAD_BUTTONS, Pause};
pub use handover::{Reviewed, Uploaded};
pub use log::{EventReader, EventWriter};
pub use stalls::Stalls;

use crate::{
    MILLISECOND_NS, Rate, SECOND_NS, Size,
    checksum::sha256_of,
    document::Document,
    profile::{Chat, Region},
};

/// A larger motion or position is damage, and would overflow a corpus's statistics.
pub const MAX_MOVE: f64 = 1e9;

/// The tester of a recording in which a model played.
pub const MODEL_TESTER: &str = "model";

/// This folder holds the new files of a cut until they replace the old ones.
pub const CUT_FOLDER: &str = ".cut";

const VIDEO: Subfolder = Subfolder { folder: "video", extension: "mkv" };
const EVENTS: Subfolder = Subfolder { folder: "events", extension: "arrows" };
const AUDIO: Subfolder = Subfolder { folder: "audio", extension: "mka" };
const SUBFOLDERS: [Subfolder; 3] = [VIDEO, AUDIO, EVENTS];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    pub id: String,
    pub game: String,
    pub game_build: Option<String>,
    pub tester: Option<String>,
    pub task: Option<String>,
    pub consent_version: Option<String>,
    pub keyboard_layout: Option<String>,
    /// Degrees of camera turn for one count of the mouse.
    pub sensitivity: Option<f64>,
    pub devices: Vec<Device>,
    pub backend: String,
    /// The capture method that the back end began with.
    #[serde(default)]
    pub capture: Option<String>,
    /// Whether motion is the device's own counts, rather than differences of pointer position.
    pub raw_motion: bool,
    /// How long the system may have held the mouse's motion back, to merge its packets.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mouse_batch_ms: Option<u32>,
    /// The video encoder that the recording began with.
    pub encoder: String,
    /// Whether the recorder listened to the game's sound. It is absent in version 1.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub audio: bool,
    pub fps: Rate,
    /// The size that frames were stretched to; without one they follow the window.
    pub size: Option<Size>,
    /// The time at which the timestamps of video and audio are zero.
    pub start_ns: i64,
    pub start_unix_ns: i64,
    pub recorder_version: String,
    /// Whether an engine wrote the recording step by step, at `fps`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub stepped: bool,
    /// The names that `state` events may have.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub state_slots: Vec<String>,
    /// The chats that the recorder left out from the start, and whose sent messages it masked.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub chats: Vec<Chat>,
    /// The areas that the recorder blacked out in every frame.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub masks: Vec<Region>,
    /// Whether `play --window` made the recording. [`Self::is_model_play`] also covers older
    /// recordings.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub played_by_model: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Device {
    pub id: u16,
    pub name: String,
}

impl Document for Manifest {
    const FILE: &'static str = crate::folder::RECORDING_FILE;
    const FORMAT: &'static str = "playtrace-recording";
    const VERSION: u32 = 2;
}

impl Manifest {
    /// Whether a model played, and not a person.
    pub fn is_model_play(&self) -> bool {
        self.played_by_model || self.tester.as_deref() == Some(MODEL_TESTER)
    }

    /// The video timestamp of a frame. Rounding up means that no frame is ever dated before
    /// input that it might show.
    pub fn video_ms(&self, captured_ns: i64) -> i64 {
        (captured_ns - self.start_ns + MILLISECOND_NS - 1).div_euclid(MILLISECOND_NS)
    }

    /// The time of a step in a stepped recording. It is rounded up, so that no later step starts
    /// before its frame.
    pub fn step_ns(&self, step: i64) -> i64 {
        self.start_ns + (step * SECOND_NS + self.fps.per_second() - 1) / self.fps.per_second()
    }

    pub fn time_of_video_ms(&self, video_ms: i64) -> i64 {
        self.start_ns + video_ms * MILLISECOND_NS
    }
}

/// Lays out a new recording in `folder`.
pub fn create(folder: &Path, manifest: &Manifest) -> Result<()> {
    create_folders(folder)?;
    if manifest.audio {
        fs_err::create_dir_all(folder.join(AUDIO.folder))?;
    }
    manifest.write(folder)
}

pub fn event_file(folder: &Path, index: usize) -> PathBuf {
    EVENTS.numbered(folder, index)
}

pub fn video_segment(folder: &Path, index: usize) -> PathBuf {
    VIDEO.numbered(folder, index)
}

pub fn audio_segment(folder: &Path, index: usize) -> PathBuf {
    AUDIO.numbered(folder, index)
}

pub fn event_files(folder: &Path) -> Result<Vec<PathBuf>> {
    EVENTS.list(folder)
}

/// The video segments, in order of time.
pub fn video_segments(folder: &Path) -> Result<Vec<PathBuf>> {
    VIDEO.list(folder)
}

/// The audio segments, in order of time. A recording without sound has no folder for them.
pub fn audio_segments(folder: &Path) -> Result<Vec<PathBuf>> {
    if folder.join(AUDIO.folder).exists() { AUDIO.list(folder) } else { Ok(Vec::new()) }
}

/// The names and sizes of the video and audio segments, the event files and, last, the manifest.
pub fn contents(folder: &Path) -> Result<Vec<(String, u64)>> {
    let manifest = vec![folder.join(Manifest::FILE)];
    let paths = [video_segments(folder)?, audio_segments(folder)?, event_files(folder)?, manifest];
    let listed = |path: &PathBuf| {
        let name = path.strip_prefix(folder)?.to_string_lossy().replace('\\', "/");
        Ok((name, fs_err::metadata(path)?.len()))
    };
    paths.iter().flatten().map(listed).collect()
}

/// Creates the folders for video and events, which a copy from a bucket lacks if they were empty.
pub fn create_folders(recording: &Path) -> Result<()> {
    let create = |part: &Subfolder| fs_err::create_dir_all(recording.join(part.folder));
    Ok([VIDEO, EVENTS].iter().try_for_each(create)?)
}

/// Removes what is left of a recording whose [`contents`] have been deleted. Any file that is not
/// the recording's stays, with its folder.
pub fn remove_remains(recording: &Path) {
    for name in [Cuts::FILE, Reviewed::FILE, Uploaded::FILE] {
        let _ = fs_err::remove_file(recording.join(name));
    }
    for part in SUBFOLDERS {
        let _ = fs_err::remove_dir(recording.join(part.folder));
    }
    let _ = fs_err::remove_dir(recording);
}

/// Whether a path within a recording, with `/` between its parts, is video, audio or events.
pub fn is_data_file(name: &str) -> bool {
    let is_in = |part: &Subfolder| {
        name.split_once('/').is_some_and(|(folder, file)| {
            folder == part.folder && part.number_of(file.as_ref()).is_some()
        })
    };
    SUBFOLDERS.iter().any(is_in)
}

/// Where a segment or an event file with this name belongs, if it is the name of one.
pub fn data_file_path(recording: &Path, file_name: &OsStr) -> Option<PathBuf> {
    let part = SUBFOLDERS.into_iter().find(|part| part.number_of(file_name.as_ref()).is_some())?;
    Some(recording.join(part.folder).join(file_name))
}

/// A folder of numbered files within a recording.
struct Subfolder {
    folder: &'static str,
    extension: &'static str,
}

impl Subfolder {
    fn numbered(&self, recording: &Path, index: usize) -> PathBuf {
        recording.join(self.folder).join(format!("{index:06}.{}", self.extension))
    }

    /// Only numbered files count: copying through macOS leaves `._000000.mkv` beside them.
    fn number_of(&self, file: &Path) -> Option<usize> {
        file.extension().filter(|found| *found == self.extension)?;
        file.file_stem()?.to_str()?.parse().ok()
    }

    fn list(&self, recording: &Path) -> Result<Vec<PathBuf>> {
        let mut numbered = Vec::new();
        for entry in fs_err::read_dir(recording.join(self.folder))? {
            let path = entry?.path();
            numbered.extend(self.number_of(&path).map(|number| (number, path)));
        }
        numbered.sort();
        Ok(numbered.into_iter().map(|(_, path)| path).collect())
    }
}

/// What a recording was before each of its cuts, by which an uncut copy is recognised as older.
#[derive(Default, Serialize, Deserialize)]
pub struct Cuts {
    /// The [`outline`] of the recording before each cut.
    pub before: Vec<String>,
}

impl Document for Cuts {
    const FILE: &'static str = "cuts.json";
    const FORMAT: &'static str = "playtrace-cuts";
    const VERSION: u32 = 1;
}

impl Cuts {
    /// Records the current outline. Call this before a cut changes the files.
    pub fn add(recording: &Path) -> Result<()> {
        let mut cuts = Self::read_or_default(recording)?;
        cuts.before.push(contents_digest(&contents(recording)?));
        cuts.write(recording)
    }
}

/// A hash of a recording's [`contents`].
pub fn contents_digest(contents: &[(String, u64)]) -> String {
    let lines: String = contents.iter().map(|(name, bytes)| format!("{name} {bytes}\n")).collect();
    sha256_of(lines.as_bytes())[..32].into()
}
