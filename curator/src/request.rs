//! What the options of `curate` ask of a corpus and of each recording.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use playtrace_schemas::{
    Rate, Size,
    corpus::{Entry, Manifest, Settings, SplitBy},
    profile::Profile,
};
use serde::{Deserialize, Serialize};

use crate::{Options, commands::forget::Tombstones, sources::CameraChoice};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Request {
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

impl Request {
    pub fn of(options: &Options) -> Result<Self> {
        let &Options { rate, size, split_by, clip_budget, infer_modes, fix_sync, .. } = options;
        let profile = options.game.as_deref().map(Profile::from_argument).transpose()?.flatten();
        let game = profile.as_ref().map(|profile| profile.name.clone()).or(options.game.clone());
        let (tester, task) = (options.tester.clone(), options.task.clone());
        if options.inputs.is_empty() {
            ensure!(
                (rate, size, &options.camera) == (None, None, &None),
                "--camera, --rate and --size need the sources; name them as inputs"
            );
            ensure!(
                tester.is_none() && task.is_none() && (profile.is_some() || game.is_none()),
                "--game NAME, --tester and --task apply to inputs; name the recordings that they are for"
            );
        }
        Ok(Self {
            rate,
            size,
            split_by,
            clip_budget,
            profile,
            team_profiles: options.team_profiles.clone(),
            game,
            tester,
            task,
            camera: options.camera.clone(),
            infer_modes,
            fix_sync,
            model_play: options.model_play,
        })
    }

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
            // The newest comes first, and so wins any program that another names too.
            manifest.profiles.retain(|old| old.name.to_lowercase() != profile.name.to_lowercase());
            manifest.profiles.insert(0, profile);
        }
    }

    pub fn camera_choice(&self, manifest: &Manifest) -> CameraChoice {
        CameraChoice { required: self.camera.clone(), preferred: manifest.cameras.clone() }
    }

    /// For a command that names no input. It fails if its profile would apply to nothing.
    pub fn apply_to_every_entry(&self, manifest: &mut Manifest) -> Result<()> {
        self.ensure_profile_matches(manifest.recordings.iter())?;
        manifest.recordings.iter_mut().for_each(|entry| self.apply_switches(entry));
        Ok(())
    }

    /// Fails if its profile matches none of the `held` inputs, and they are of several games. That is
    /// a misspelt name, which would make them one game and mask them all for good.
    pub fn ensure_profile_merges_no_games<'a>(
        &self,
        held: impl Iterator<Item = &'a Entry> + Clone,
    ) -> Result<()> {
        let games: BTreeSet<&str> = held.clone().map(|entry| &*entry.game).collect();
        if games.len() > 1 { self.ensure_profile_matches(held) } else { Ok(()) }
    }

    fn ensure_profile_matches<'a>(
        &self,
        entries: impl Iterator<Item = &'a Entry> + Clone,
    ) -> Result<()> {
        let Some(profile) = &self.profile else { return Ok(()) };
        let applies_to = |entry: &Entry| {
            [&entry.game, &entry.origin.game].iter().any(|name| profile.is_for(name))
        };
        let games: BTreeSet<&str> = entries.clone().map(|entry| &*entry.game).collect();
        ensure!(
            entries.into_iter().any(applies_to),
            "the profile {:?} matches no game of the corpus, and nothing was changed; give it one \
             of the names {games:?}, or name only the recordings that it is for",
            profile.name
        );
        Ok(())
    }

    /// The name that a source's game gets. `old` is the entry that it replaces.
    pub fn game_for<'a>(&'a self, own_game: &'a str, old: Option<&'a Entry>) -> &'a str {
        let renamed = old.filter(|old| old.game != old.origin.game).map(|old| &*old.game);
        self.game.as_deref().or(renamed).unwrap_or(own_game)
    }

    fn apply_switches(&self, Entry { labelling, .. }: &mut Entry) {
        labelling.infer_modes = self.infer_modes.unwrap_or(labelling.infer_modes);
        labelling.fix_sync = self.fix_sync.unwrap_or(labelling.fix_sync);
    }

    pub fn apply_to_entry(&self, entry: &mut Entry) {
        for (value, given) in [
            (&mut entry.game, &self.game),
            (&mut entry.tester, &self.tester),
            (&mut entry.task, &self.task),
        ] {
            *value = given.as_ref().unwrap_or(value).clone();
        }
        if self.task.is_some() {
            entry.task_changes.clear();
        }
        self.apply_switches(entry);
    }
}
