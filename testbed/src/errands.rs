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

use crate::{
    Minetest, Owned,
    tester::{Hands, run_errand},
    wait_for,
};

/// For the client to show what the server has changed.
const SETTLING: Duration = Duration::from_millis(500);
/// Of the pillar, in nodes.
const DISTANCES: Range<f64> = 6.0..10.0;
const CLOSE_DISTANCES: Range<f64> = 2.2..5.0;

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

/// What the game's server says. Angles are in degrees, to the right and down.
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
pub struct Yard {
    pub game: Minetest,
    scenes: u32,
}

impl Yard {
    pub fn open() -> Result<Self> {
        let game = Minetest::start_with(Minetest::SIZE, "dedicated_server_step = 0.02\n")?;
        let mut yard = Self { game, scenes: 0 };
        // The first scene fells the trees, which takes the client a while to draw.
        yard.set_scene(0)?;
        std::thread::sleep(4 * SETTLING);
        Ok(yard)
    }

    pub fn set_scene(&mut self, seed: u64) -> Result<()> {
        self.set_scene_within(DISTANCES, seed)
    }

    fn set_scene_within(&mut self, distances: Range<f64>, seed: u64) -> Result<()> {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let [yaw, pitch, bearing, distance] = [0.0..360.0, -15.0..20.0, -40.0..40.0, distances]
            .map(|range| random.random_range::<f64, _>(range));
        // Twice, since an open menu keeps the first from turning the camera.
        for _ in 0..2 {
            self.scenes += 1;
            let scene = json!({
                "number": self.scenes, "yaw": yaw, "pitch": pitch, "bearing": bearing, "distance": distance,
            });
            write_atomically(&self.game.world().join("scene"), |partial| {
                Ok(fs_err::write(partial, scene.to_string())?)
            })?;
            let is_set = |status: Status| status.number == f64::from(self.scenes);
            wait_for("the scene", || Ok(self.status().is_ok_and(is_set)))?;
            std::thread::sleep(SETTLING / 2);
        }
        Ok(())
    }

    pub fn status(&self) -> Result<Status> {
        Ok(serde_json::from_slice(&fs_err::read(self.game.world().join("status"))?)?)
    }

    /// `playtrace`, on the game's display.
    pub fn command(&self, playtrace: &Path) -> Command {
        let mut command = Command::new(playtrace);
        command.env("DISPLAY", &self.game.display.name).stdin(Stdio::null());
        command
    }

    /// Records the tester at one errand. Returns whether it got it done.
    ///
    /// Every second seed begins where a model gets stuck, and a good tester never is: close beside
    /// the pillar, or still before it when the inventory should be open.
    pub fn record(
        &mut self,
        playtrace: &Path,
        errand: Errand,
        seed: u64,
        out: &Path,
    ) -> Result<bool> {
        let (distances, hesitation) = match (seed % 2, errand) {
            (1, Errand::Dig) => (CLOSE_DISTANCES, 0.1..0.4),
            (1, Errand::Craft) => (DISTANCES, 0.4..1.3),
            _ => (DISTANCES, 0.1..0.4),
        };
        self.set_scene_within(distances, seed)?;
        let wordings = errand.wordings();
        let mut record = self.command(playtrace);
        record.args(["record", "--window", "Minetest", "--tester", "script", "--task"]);
        record.arg(wordings[seed as usize % wordings.len()]).arg("--out").arg(out);
        let _recorder = Owned(record.stdout(Stdio::null()).stderr(Stdio::null()).spawn()?);
        wait_for("the recorder", || Ok(out.join("recording.json").exists()))?;
        let mut input = self.game.display.connect()?.injector()?;
        run_errand(Hands::new(&mut *input, seed), errand, hesitation, &|| self.status())?;
        Ok(self.status()?.has_done(errand))
    }
}
