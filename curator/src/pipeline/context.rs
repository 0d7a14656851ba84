//! The options of a curation: as the caller gives them, and validated into the [`Context`] that
//! every stage receives.

use std::{collections::BTreeSet, path::PathBuf};

use anyhow::{Result, ensure};
use playtrace_schemas::{
    Rate, Size,
    corpus::{Entry, Manifest, Origin, Settings, SplitBy},
    profile::Profile,
};
use playtrace_util::progress::Progress;
use serde::{Deserialize, Serialize};

use crate::{sources::CameraChoice, store::Tombstones};

/// What to curate, and how. A setting that is `None` keeps the value that the corpus or the
/// recording already has.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Options {
    /// Recordings, or folders to search for them, on a disk or in a bucket. With no inputs, the
    /// corpus is brought up to date with its corrections and these options.
    pub inputs: Vec<PathBuf>,
    /// The corpus, on a disk or in a bucket.
    pub out: PathBuf,
    pub rate: Option<Rate>,
    pub size: Option<Size>,
    /// A game's name, or the path of its profile. It replaces the game that each input names.
    pub game: Option<String>,
    /// The game profiles from the team's settings.
    pub team_profiles: Option<Vec<Profile>>,
    pub tester: Option<String>,
    pub task: Option<String>,
    /// The camera of a LeRobot data set. The default is one that was given before, or a colour one.
    pub camera: Option<String>,
    /// Whether to infer modes even where an engine logged them.
    pub infer_modes: Option<bool>,
    /// Whether to move input by the measured lag.
    pub fix_sync: Option<bool>,
    /// Whether to take in recordings in which a model played.
    pub model_play: bool,
    pub split_by: Option<SplitBy>,
    pub clip_budget: Option<u32>,
    /// The number of threads that decode and encode. The default is one for each core.
    pub jobs: Option<usize>,
}

pub struct Context<'a> {
    pub inputs: Vec<PathBuf>,
    pub corpus: PathBuf,
    pub config: Config,
    pub jobs: Option<usize>,
    pub progress: &'a dyn Progress,
}

/// The validated options that affect the corpus's content. Shards store them in `job.json`.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Config {
    rate: Option<Rate>,
    size: Option<Size>,
    split_by: Option<SplitBy>,
    clip_budget: Option<u32>,
    pub profile: Option<Profile>,
    #[serde(default)]
    team_profiles: Option<Vec<Profile>>,
    game: Option<String>,
    pub tester: Option<String>,
    task: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    camera: Option<String>,
    infer_modes: Option<bool>,
    fix_sync: Option<bool>,
    #[serde(default)]
    pub model_play: bool,
}

impl<'a> Context<'a> {
    pub fn new(options: &Options, progress: &'a dyn Progress) -> Result<Self> {
        let profile = options.game.as_deref().map(Profile::from_argument).transpose()?.flatten();
        let config = Config {
            rate: options.rate,
            size: options.size,
            split_by: options.split_by,
            clip_budget: options.clip_budget,
            game: profile.as_ref().map(|profile| profile.name.clone()).or(options.game.clone()),
            profile,
            team_profiles: options.team_profiles.clone(),
            tester: options.tester.clone(),
            task: options.task.clone(),
            camera: options.camera.clone(),
            infer_modes: options.infer_modes,
            fix_sync: options.fix_sync,
            model_play: options.model_play,
        };
        let inputs = options.inputs.clone();
        if inputs.is_empty() {
            ensure!(
                config.rate.is_none() && config.size.is_none() && config.camera.is_none(),
                "--camera, --rate and --size need the sources; name them as inputs"
            );
            let renames_game = config.game.is_some() && config.profile.is_none();
            ensure!(
                config.tester.is_none() && config.task.is_none() && !renames_game,
                "--game NAME, --tester and --task apply to inputs; name the recordings that they are for"
            );
        }
        Ok(Self { inputs, corpus: options.out.clone(), config, jobs: options.jobs, progress })
    }
}

impl Config {
    pub fn apply_to_corpus(&self, manifest: &mut Manifest, tombstones: &Tombstones) {
        let before = manifest.settings;
        manifest.settings = Settings {
            rate: self.rate.or(before.rate),
            size: self.size.unwrap_or(before.size),
            split_by: self.split_by.unwrap_or(before.split_by),
            clip_budget: self.clip_budget.unwrap_or(before.clip_budget),
        };
        if let Some(camera) = &self.camera {
            manifest.cameras.retain(|earlier| earlier != camera);
            manifest.cameras.insert(0, camera.clone());
        }
        let without_forgotten = |profile: &Profile| {
            let mut profile = profile.clone();
            profile.testers.retain(|tester, _| !tombstones.has_tester(tester));
            profile
        };
        if let Some(team) = &self.team_profiles {
            manifest.team_profiles = team.iter().map(without_forgotten).collect();
        }
        if let Some(profile) = self.profile.as_ref().map(without_forgotten) {
            // The newest profile comes first, and so wins any program that another names too.
            manifest.profiles.retain(|old| old.name.to_lowercase() != profile.name.to_lowercase());
            manifest.profiles.insert(0, profile);
        }
    }

    pub fn camera_choice(&self, manifest: &Manifest) -> CameraChoice {
        CameraChoice { required: self.camera.clone(), preferred: manifest.cameras.clone() }
    }

    /// Applies a command that names no input. It fails if the profile would apply to nothing.
    pub fn apply_to_every_entry(&self, manifest: &mut Manifest) -> Result<()> {
        self.ensure_profile_matches(&Vec::from_iter(&manifest.recordings))?;
        manifest.recordings.iter_mut().for_each(|entry| self.apply_switches(entry));
        Ok(())
    }

    /// Fails if a profile was given, and is for the game of none of the entries.
    pub fn ensure_profile_matches(&self, entries: &[&Entry]) -> Result<()> {
        let Some(profile) = &self.profile else { return Ok(()) };
        let games: BTreeSet<&str> = entries.iter().map(|entry| &*entry.game).collect();
        let mut names = entries.iter().flat_map(|entry| [&entry.game, &entry.origin.game]);
        ensure!(
            names.any(|name| profile.is_for(name)),
            "the profile {:?} matches no game of the corpus, and nothing was changed; give it one \
             of the names {games:?}, or name only the recordings that it is for",
            profile.name
        );
        Ok(())
    }

    /// Returns the name that a source's game gets when it replaces the `old` entry.
    pub fn game_for<'a>(&'a self, origin: &'a Origin, old: Option<&'a Entry>) -> &'a str {
        let earlier = old.and_then(|old| overridden(&old.game, &old.origin.game));
        self.game.as_deref().or(earlier).unwrap_or(&origin.game)
    }

    /// Gives a new entry these options, or else those that earlier commands gave the `old` entry.
    pub fn inherit_overrides(&self, entry: &mut Entry, old: Option<&Entry>) {
        if let Some(old) = old {
            entry.labelling.infer_modes = old.labelling.infer_modes;
            entry.labelling.fix_sync = old.labelling.fix_sync;
        }
        let tester = old.and_then(|old| overridden(&old.tester, &old.origin.tester));
        let task = old.and_then(|old| overridden(&old.task, &old.origin.task));
        entry.game = self.game_for(&entry.origin, old).into();
        entry.tester = tester.unwrap_or(&entry.origin.tester).into();
        entry.task = task.unwrap_or(&entry.origin.task).into();
        if entry.task != entry.origin.task {
            entry.task_changes.clear();
        }
        self.apply_to_entry(entry);
    }

    pub fn apply_to_entry(&self, entry: &mut Entry) {
        entry.game = self.game.as_ref().unwrap_or(&entry.game).clone();
        entry.tester = self.tester.as_ref().unwrap_or(&entry.tester).clone();
        if let Some(task) = &self.task {
            entry.task = task.clone();
            entry.task_changes.clear();
        }
        self.apply_switches(entry);
    }

    fn apply_switches(&self, Entry { labelling, .. }: &mut Entry) {
        labelling.infer_modes = self.infer_modes.unwrap_or(labelling.infer_modes);
        labelling.fix_sync = self.fix_sync.unwrap_or(labelling.fix_sync);
    }
}

/// Returns an entry's `value` if a command has put it in place of the source's `own`.
fn overridden<'a>(value: &'a str, own: &str) -> Option<&'a str> {
    (value != own).then_some(value)
}
