//! The profiles that a corpus holds, and which of them apply to a recording.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError},
};

use playtrace_schemas::{
    checksum::sha256_of,
    corpus::{Entry, Manifest, Origin, Player},
    profile::{self, Controls, GameIdentity, Profile},
};

pub struct Profiles {
    /// The profiles that `--game` gave as files, the newest first.
    pub from_flags: Vec<Profile>,
    /// The team's profiles, followed by those from flags.
    all: Vec<Profile>,
    /// Many recordings share their controls, and resolving those is slow.
    controls: Mutex<HashMap<ControlsKey, Arc<ResolvedControls>>>,
}

/// A recording's two names for its game, its tester, its player, and the bits of its sensitivity.
type ControlsKey = ([String; 3], Option<Player>, Option<u64>);

pub struct ResolvedControls {
    pub controls: Controls,
    /// A hash of `controls`.
    pub digest: String,
}

impl Profiles {
    pub fn new(manifest: &Manifest) -> Self {
        let all = [&manifest.team_profiles[..], &manifest.profiles].concat();
        Self { from_flags: manifest.profiles.clone(), all, controls: Mutex::default() }
    }

    /// Layers the profiles of a game that goes by `names`: built-in, the team's, then the flag's.
    /// The team's settings describe its own recorders, so they hold for no data set or engine.
    pub fn resolve(&self, names: &[&str], player: Option<Player>) -> Profile {
        let game = GameIdentity::named(names);
        let listed = if player == Some(Player::Other) { &self.from_flags } else { &self.all };
        profile::resolve(&game, listed, game.matches(&self.from_flags).first().copied())
    }

    /// Returns the bindings and the sensitivity with which a recording was played.
    pub fn controls_for(&self, entry: &Entry) -> Arc<ResolvedControls> {
        let Origin { game: own_game, player, degrees_per_count, .. } = &entry.origin;
        let names = [&entry.game, own_game, &entry.tester].map(String::clone);
        let resolve = || {
            let profile = self.resolve(&[&entry.game, own_game], *player);
            let controls = Controls::new(&profile, &entry.tester, *degrees_per_count);
            let json = serde_json::to_vec(&controls).expect("controls have only text for keys");
            Arc::new(ResolvedControls { controls, digest: sha256_of(&json) })
        };
        let mut known = self.controls.lock().unwrap_or_else(PoisonError::into_inner);
        let key = (names, *player, degrees_per_count.map(f64::to_bits));
        known.entry(key).or_insert_with(resolve).clone()
    }
}
