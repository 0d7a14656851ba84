//! Two errands in Minetest that begin in the same scene, so that only the words tell them apart.

use std::{
    ops::Range,
    path::Path,
    process::{Command, Stdio},
    time::Duration,
};

use anyhow::Result;
use playtrace_schemas::document::write_atomically;
use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};
use serde::Deserialize;
use serde_json::json;

use super::minetest::Minetest;
use crate::system::process::wait_for;

/// The client needs this long to show what the server has changed.
const SETTLE_TIME: Duration = Duration::from_millis(500);
/// How far away the pillar usually is, in nodes.
pub const DISTANCES: Range<f64> = 6.0..10.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Errand {
    Dig,
    Craft,
}

impl Errand {
    pub const ALL: [Self; 2] = [Self::Dig, Self::Craft];

    pub fn name(self) -> &'static str {
        match self {
            Self::Dig => "dig",
            Self::Craft => "craft",
        }
    }

    /// The tester's recordings take these in turn.
    pub fn wordings(self) -> [&'static str; 3] {
        match self {
            Self::Dig => [
                "walk to the red pillar and dig it",
                "break a block of the red wool",
                "go over to the red tower and mine it",
            ],
            Self::Craft => [
                "put an item in the crafting grid",
                "open the inventory and move something to the crafting area",
                "place one of your things into a crafting slot",
            ],
        }
    }
}

/// The scene as the game's server reports it. Angles are in degrees, to the right and down.
#[derive(Clone, Copy, Deserialize)]
pub struct Status {
    number: f64,
    pub bearing: f64,
    pub distance: f64,
    pub pitch: f64,
    dug: bool,
    crafting: bool,
}

impl Status {
    pub fn has_done(&self, errand: Errand) -> bool {
        match errand {
            Errand::Dig => self.dug,
            Errand::Craft => self.crafting,
        }
    }
}

/// A clearing with a red pillar somewhere in view.
pub struct Arena {
    pub game: Minetest,
    scenes: u32,
}

impl Arena {
    pub fn open() -> Result<Self> {
        let game = Minetest::start_with(Minetest::SIZE, "dedicated_server_step = 0.02\n")?;
        let mut arena = Self { game, scenes: 0 };
        // The first scene fells the trees, which takes the client a while to draw.
        arena.set_scene(0)?;
        std::thread::sleep(4 * SETTLE_TIME);
        Ok(arena)
    }

    pub fn set_scene(&mut self, seed: u64) -> Result<()> {
        self.set_scene_within(DISTANCES, seed)
    }

    pub fn set_scene_within(&mut self, distances: Range<f64>, seed: u64) -> Result<()> {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let [yaw, pitch, bearing, distance] = [0.0..360.0, -15.0..20.0, -40.0..40.0, distances]
            .map(|range| random.random_range::<f64, _>(range));
        // The scene is set twice, since an open menu keeps the first from turning the camera.
        for _ in 0..2 {
            self.scenes += 1;
            let scene = json!({
                "number": self.scenes, "yaw": yaw, "pitch": pitch,
                "bearing": bearing, "distance": distance,
            });
            write_atomically(&self.game.world().join("scene"), |partial| {
                Ok(fs_err::write(partial, scene.to_string())?)
            })?;
            let is_set = |status: Status| status.number == f64::from(self.scenes);
            wait_for("the scene", || Ok(self.status().is_ok_and(is_set)))?;
            std::thread::sleep(SETTLE_TIME / 2);
        }
        Ok(())
    }

    pub fn status(&self) -> Result<Status> {
        Ok(serde_json::from_slice(&fs_err::read(self.game.world().join("status"))?)?)
    }

    /// A command that runs `playtrace` on the game's display.
    pub fn command(&self, playtrace: &Path) -> Command {
        let mut command = Command::new(playtrace);
        command.env("DISPLAY", &self.game.display.name).stdin(Stdio::null());
        command
    }
}
