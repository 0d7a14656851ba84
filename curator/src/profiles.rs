//! The profiles that a corpus holds, and which of them apply to a recording.

use playtrace_schemas::{
    corpus::{Manifest, Player},
    profile::{self, GameIdentity, Profile},
};

pub struct Profiles {
    /// The profiles that `--game` gave as files, the newest first.
    pub from_flags: Vec<Profile>,
    /// The team's profiles, followed by those from flags.
    all: Vec<Profile>,
}

impl Profiles {
    pub fn new(manifest: &Manifest) -> Self {
        let all = [&manifest.team_profiles[..], &manifest.profiles].concat();
        Self { from_flags: manifest.profiles.clone(), all }
    }

    /// Layers the profiles of a game that goes by `names`: built-in, the team's, then the flag's.
    /// The team's settings describe its own recorders, so they hold for no data set or engine.
    pub fn resolve(&self, names: &[&str], player: Option<Player>) -> Profile {
        let game = GameIdentity::named(names);
        let listed = if player == Some(Player::Other) { &self.from_flags } else { &self.all };
        profile::resolve(&game, listed, game.matches(&self.from_flags).first().copied())
    }
}
