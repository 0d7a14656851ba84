//! What `corpus.json` says of each recording.

use std::{
    collections::BTreeMap,
    ops::Range,
    path::{Component, Path, PathBuf},
};

use anyhow::{Result, ensure};
use chrono::DateTime;
use serde::{Deserialize, Serialize};

use super::{
    Crop, InferredInput, InputAudit, LedgerRow, Redaction, Screen, Split, SplitBy, Stats, Status,
};
use crate::{
    MILLISECOND_NS, Mode, Rate, Size, checksum::sha256_of_file, folder::CORPUS_FILE, seconds,
};

/// The formats whose recorders store whatever a person types.
const RECORDER_FORMATS: [&str; 3] = ["playtrace", "owl", "owamcap"];

/// What one recording put into the corpus. Fields with a default are absent in version 1.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub id: String,
    /// A hash of the source's rows. It is set where `id` comes from a file name, which a copy may
    /// lose.
    #[serde(default)]
    pub content_id: Option<String>,
    /// The source's name, its path below the folder that was curated, or its address in a bucket.
    pub source: String,
    pub source_format: String,
    pub game: String,
    #[serde(default)]
    pub tester: String,
    #[serde(default)]
    pub task: String,
    /// The times at which later episodes get another task than `task`, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub task_changes: Vec<TaskChange>,
    pub split: Split,
    pub rate: Rate,
    pub size: Size,
    /// The part of the source's frames that the pictures show, if it had black borders.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub crop: Option<Crop>,
    pub episodes: LiveFile,
    pub steps: LiveFile,
    pub video: Option<LiveFile>,
    /// The steps' sound, on the same timeline as the video. It is new in version 7.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub audio: Option<LiveFile>,
    /// All that labelling reads, so that it can be redone with neither the source nor the video.
    #[serde(default)]
    pub evidence: Option<LiveFile>,
    #[serde(default)]
    pub events: Option<LiveFile>,
    /// The names of the slots of the `state` column.
    pub state_slots: Vec<String>,
    /// The names of the slots of the `pad_axes` column.
    #[serde(default)]
    pub pad_slots: Vec<String>,
    /// How often each kind of anomaly in the source was repaired, worked around or left out.
    pub repairs: BTreeMap<String, u64>,
    pub stats: Stats,
    #[serde(default)]
    pub ledger: Vec<LedgerRow>,
    /// `None` if the tables were made before version 5.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    /// `None` if the pictures show too little of the mouse's motion to measure the lag.
    #[serde(default)]
    pub sync: Option<SyncAudit>,
    #[serde(default)]
    pub agreement: Option<Agreement>,
    /// The screens of the game whose examples are in this recording.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub screens: Vec<Screen>,
    /// The number of the recording's steps that show each of its game's screens, by id.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub steps_by_screen: BTreeMap<String, u64>,
    #[serde(default)]
    pub origin: Origin,
    #[serde(default)]
    pub labelling: Labelling,
    #[serde(default)]
    pub redaction: Redaction,
    /// What `label` inferred for the steps that have no logged input.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inferred_input: Option<InferredInput>,
    /// What `label` found when it compared the logged input with the pictures.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub input_audit: Option<InputAudit>,
    /// The rows of the steps table that a subset or a [`Selection`](super::Selection) has chosen,
    /// as sorted ranges. `None` means all rows. The other fields describe the whole recording.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub selected: Option<Vec<Range<u32>>>,
}

impl Entry {
    /// The ids that the recording is known by.
    pub fn names(&self) -> impl Iterator<Item = &String> {
        [&self.id].into_iter().chain(&self.content_id)
    }

    pub fn files(&self) -> impl Iterator<Item = &LiveFile> {
        self.labelled_files().chain(self.footage_files()).chain(self.inferred_file())
    }

    /// The files that can be made again only from the source.
    pub fn footage_files(&self) -> impl Iterator<Item = &LiveFile> {
        [&self.video, &self.audio, &self.evidence].into_iter().flatten()
    }

    /// The files that can be made again from the evidence.
    pub fn labelled_files(&self) -> impl Iterator<Item = &LiveFile> {
        [&self.episodes, &self.steps].into_iter().chain(&self.events)
    }

    /// Whether a [`Pack`](super::Pack) has the rows of the recording's tables.
    pub fn is_packed(&self) -> bool {
        self.steps.path.starts_with(LiveFile::PER_RECORDING)
    }

    pub fn files_mut(&mut self) -> impl Iterator<Item = &mut LiveFile> {
        let optional = [&mut self.events, &mut self.video, &mut self.audio, &mut self.evidence];
        let inferred = self.inferred_input.as_mut().map(|inferred| &mut inferred.file);
        let optional = optional.into_iter().chain(inferred).flatten();
        [&mut self.episodes, &mut self.steps].into_iter().chain(optional)
    }

    /// The selected rows of the steps table. A row's number is also that of its frame in the video.
    pub fn selected_rows(&self) -> impl Iterator<Item = Range<u32>> {
        let whole = self.selected.is_none().then_some(0..self.stats.steps as u32);
        self.selected.iter().flatten().cloned().chain(whole)
    }

    pub fn is_selected(&self, row: u32) -> bool {
        self.selected.as_ref().is_none_or(|ranges| {
            let next = ranges.partition_point(|range| range.end <= row);
            ranges.get(next).is_some_and(|range| range.contains(&row))
        })
    }

    pub fn selected_steps(&self) -> u64 {
        self.selected_rows().map(|rows| rows.len() as u64).sum()
    }

    /// The game's build, if the source names it.
    pub fn build(&self) -> Option<&str> {
        self.origin.details.as_ref()?.build.as_deref()
    }

    /// The version of the consent that the tester gave, if the source names it.
    pub fn consent_version(&self) -> Option<&str> {
        self.origin.details.as_ref()?.consent_version.as_deref()
    }

    /// The day on which the recording began, in UTC, as `YYYY-MM-DD`.
    pub fn date(&self) -> Option<String> {
        let unix_ns = self.origin.details.as_ref()?.start_unix_ns?;
        Some(DateTime::from_timestamp_nanos(unix_ns).date_naive().to_string())
    }

    /// The id of the recording's episode with this number, counted from 0.
    pub fn episode_id(&self, number: u64) -> String {
        format!("{}-{number:04}", self.id)
    }

    /// The id of the recording that an episode is of. This undoes [`Self::episode_id`].
    pub fn id_from_episode(episode_id: &str) -> Option<&str> {
        episode_id.rsplit_once('-').map(|(id, _)| id)
    }

    /// The task of the episode that starts at `t_ns`.
    pub fn task_at(&self, t_ns: i64) -> &str {
        let change = self.task_changes.iter().rfind(|change| change.t_ns <= t_ns);
        change.map_or(&self.task, |change| &change.task)
    }

    /// Whether a tester may have played the recording. Before version 3, only the source's format
    /// tells.
    pub fn may_be_by_tester(&self) -> bool {
        let is_recorded = RECORDER_FORMATS.contains(&&*self.source_format);
        self.origin.player.map_or(is_recorded, |player| player == Player::Tester)
    }

    /// Whether the source was a video with no input log.
    pub fn is_plain_video(&self) -> bool {
        self.origin.player == Some(Player::Unknown)
    }

    /// The split that the recording belongs in, if `tester` played it. No model can be scored on a
    /// plain video, so one is held out only together with the rest of its tester's play.
    pub fn split_for(&self, split_by: SplitBy, tester: &str) -> Split {
        let follows_tester = split_by == SplitBy::Tester && !tester.is_empty();
        if self.is_plain_video() && !follows_tester {
            return Split::Train;
        }
        split_by.split(&self.id, tester)
    }

    /// The recorded time that is in no step for this reason.
    pub fn left_out_ns(&self, reason: &str) -> i64 {
        let rows = self.ledger.iter().filter(|row| row.status == Status::LeftOut);
        rows.filter(|row| row.reason.as_deref() == Some(reason)).map(|row| row.duration_ns).sum()
    }

    /// The furthest that `--fix-sync` has moved any of the recording's input from its own time.
    pub fn input_shift_ns(&self) -> i64 {
        let Some(sync) = self.sync.filter(|_| self.labelling.fix_sync) else { return 0 };
        let recorded_ns: i64 = self.ledger.iter().map(|row| row.duration_ns).sum();
        let drift_ms = sync.drift_ms_per_minute.unwrap_or(0.0) * seconds(recorded_ns) / 60.0 / 2.0;
        ((sync.lag_ms.abs() + drift_ms.abs()) * MILLISECOND_NS as f64) as i64
    }

    /// The time that the recording's steps span.
    pub fn length_ns(&self) -> i64 {
        self.rate.start_ns(self.stats.steps as i64)
    }
}

const RESTORE: &str = "copy the corpus again, or curate its recording again";

/// A file that `corpus.json` lists, as opposed to one that a later commit has replaced.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LiveFile {
    /// The path relative to the corpus, with `/` between its parts.
    pub path: String,
    pub sha256: String,
}

impl LiveFile {
    /// This folder holds the own tables of the recordings that are in a [`Pack`](super::Pack).
    pub const PER_RECORDING: &'static str = "per-recording/";
    /// This folder holds the tables that only subsets use.
    pub const RETAINED: &'static str = "retained/";

    /// The path without either of those folders. It stays the same when a table is moved to one.
    pub fn name(&self) -> &str {
        let folders = [Self::PER_RECORDING, Self::RETAINED];
        folders.iter().find_map(|folder| self.path.strip_prefix(folder)).unwrap_or(&self.path)
    }

    /// The same file in one of those two folders, or in neither if `folder` is empty.
    pub fn in_folder(&self, folder: &str) -> Self {
        Self { path: format!("{folder}{}", self.name()), sha256: self.sha256.clone() }
    }

    /// The same file in each place that a table may be moved to.
    pub fn places(&self) -> [Self; 3] {
        [Self::RETAINED, Self::PER_RECORDING, ""].map(|folder| self.in_folder(folder))
    }

    pub fn path_in(&self, corpus: &Path) -> Result<PathBuf> {
        let inside = Path::new(&self.path).components().all(|c| matches!(c, Component::Normal(_)));
        ensure!(
            inside,
            "{} names {}, which is outside the corpus; curate into a new folder",
            corpus.join(CORPUS_FILE).display(),
            self.path
        );
        Ok(corpus.join(&self.path))
    }

    /// Returns the file's path, and fails if the file is missing.
    pub fn found_in(&self, corpus: &Path) -> Result<PathBuf> {
        let path = self.path_in(corpus)?;
        ensure!(path.is_file(), Self::missing(&path));
        Ok(path)
    }

    /// Returns the file's path, and fails unless the file matches its checksum.
    pub fn verified_in(&self, corpus: &Path) -> Result<PathBuf> {
        let path = self.found_in(corpus)?;
        let is_same = sha256_of_file(&path)? == self.sha256;
        ensure!(is_same, Self::changed(&path));
        Ok(path)
    }

    pub fn missing(path: impl AsRef<Path>) -> String {
        format!("{} is missing; {RESTORE}", path.as_ref().display())
    }

    pub fn changed(path: impl AsRef<Path>) -> String {
        let path = path.as_ref().display();
        format!("{path} has changed since it was curated; delete it, then {RESTORE}")
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TaskChange {
    pub t_ns: i64,
    pub task: String,
}

/// The source as it was when it was read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    /// A hash of the source's paths, sizes and modification times, which is quick to check.
    pub stamp: String,
    /// A hash of the source's content.
    pub digest: String,
    pub bytes: u64,
    /// The game, tester and task are the source's own, before the command line overrides them.
    pub game: String,
    pub tester: String,
    pub task: String,
    pub degrees_per_count: Option<f64>,
    /// A hash of the source's absolute path or address.
    #[serde(default)]
    pub location: String,
    /// `None` if the source was curated before version 3.
    #[serde(default)]
    pub player: Option<Player>,
    /// `None` if the source was last read before version 5.
    #[serde(default)]
    pub details: Option<SourceDetails>,
}

/// When, on which build and with what consent a recording was made, as far as its source says.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SourceDetails {
    pub build: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub consent_version: Option<String>,
    /// The recording's start on the wall clock.
    pub start_unix_ns: Option<i64>,
    /// The same moment on the clock of the `t_ns` column.
    pub start_ns: Option<i64>,
}

/// Whose play a source holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Player {
    /// A person at a recorder, which stores whatever they type.
    Tester,
    /// A model, in `play --window`.
    Model,
    /// An engine's log, or a data set that someone has already prepared.
    Other,
    /// The source is a plain video, which has no input log and does not say who played.
    Unknown,
}

/// What a recording's labels were made with.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Labelling {
    pub infer_modes: bool,
    pub fix_sync: bool,
    /// The ranges of the recording's frames that the corpus also has elsewhere.
    pub duplicates: Vec<Range<u32>>,
    /// A hash of the possible copies that were examined to find `duplicates`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub duplicates_digest: String,
    /// Whether some modes were inferred from pictures.
    #[serde(alias = "uses_classifier")]
    pub has_inferred_modes: bool,
    /// Whether the evidence is known to describe the pictures' structure, as version 3 does not.
    #[serde(default)]
    pub has_structure: bool,
    /// A hash of the corrections that the tables were made with.
    #[serde(default)]
    pub corrections: String,
    /// The names of the files that those corrections are in.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub correction_files: Vec<String>,
    /// For each screen that the corrections teach something about, a hash of what they teach.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub teaches: BTreeMap<String, String>,
    /// A hash of these fields and of everything else that the labels depend on.
    pub digest: String,
}

/// What the lists need to know of a recording's steps, so that they need not read its table.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    /// The number of marks that the tester made.
    pub marks: u64,
    /// The number of steps that are not usable, by the flag or other cause that makes them so.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub unusable_steps: BTreeMap<String, u64>,
}

/// How long after a turn of the mouse or stick the picture shows it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct SyncAudit {
    /// The lag in the middle of the recording.
    pub lag_ms: f64,
    /// `None` if the recording is too short to tell.
    pub drift_ms_per_minute: Option<f64>,
    pub correlation: f64,
    pub outlier: bool,
}

/// The confusion matrix of inferred modes against the engine's, in steps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Agreement {
    pub both_gameplay: u64,
    pub both_gui: u64,
    pub false_gui: u64,
    pub missed_gui: u64,
}

impl Agreement {
    pub fn count(&mut self, inferred: Mode, engine: Mode) {
        *match (inferred, engine) {
            (Mode::Gameplay, Mode::Gameplay) => &mut self.both_gameplay,
            (Mode::Gui, Mode::Gui) => &mut self.both_gui,
            (Mode::Gui, Mode::Gameplay) => &mut self.false_gui,
            (Mode::Gameplay, Mode::Gui) => &mut self.missed_gui,
        } += 1;
    }

    pub(crate) fn plus(self, other: Self) -> Self {
        Self {
            both_gameplay: self.both_gameplay + other.both_gameplay,
            both_gui: self.both_gui + other.both_gui,
            false_gui: self.false_gui + other.false_gui,
            missed_gui: self.missed_gui + other.missed_gui,
        }
    }

    pub fn steps(self) -> u64 {
        self.both_gameplay + self.both_gui + self.false_gui + self.missed_gui
    }

    pub(crate) fn accuracy(self) -> f64 {
        (self.both_gameplay + self.both_gui) as f64 / self.steps().max(1) as f64
    }

    /// `None` if neither the labeller nor the engine found any GUI step.
    pub(crate) fn gui_f1(self) -> Option<f64> {
        let either = 2 * self.both_gui + self.false_gui + self.missed_gui;
        (either > 0).then(|| 2.0 * self.both_gui as f64 / either as f64)
    }
}
