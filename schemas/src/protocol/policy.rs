//! Where a model meets a game: the trainer makes a [`Policy`] from a run, and the player drives it.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::{Rate, Size};

/// GameWAM's [`PolicySpec::block`].
pub const BLOCK: usize = 8;
/// GameWAM's least [`PolicySpec::steps_per_frame`].
pub const STEPS_PER_FRAME: usize = 2;
/// The most steps by which a plan may be started early, in a game that does not wait for it.
pub const MAX_LEAD: usize = 8;
/// The wheel turns too rarely to learn as an axis, so each direction counts as a key.
pub const WHEEL_AWAY: &str = "wheel_away";
pub const WHEEL_TOWARD: &str = "wheel_toward";

/// One step's input, in a corpus's terms.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Input {
    /// Keys, mouse buttons, pad buttons and wheel directions.
    pub held: Vec<String>,
    /// Raw counts, right and down.
    pub mouse: [f32; 2],
    /// The gamepad's axes, in the order of [`PolicySpec::axes`].
    pub axes: Vec<f32>,
}

/// What a game shows at the start of a step.
#[derive(Clone, Debug, Default)]
pub struct Observation {
    /// The picture as rows of RGB at [`PolicySpec::picture`], in the steps where the policy needs
    /// one.
    pub rgb: Option<Vec<u8>>,
    /// The game's state in the order of [`PolicySpec::state`], or nothing if it is unknown.
    pub state: Vec<Option<f64>>,
    /// The pointer's position in fractions of the picture, while the mouse moves a pointer.
    pub pointer: Option<[f32; 2]>,
}

/// The observations that a policy takes, and the actions that it gives.
#[derive(Clone, Debug)]
pub struct PolicySpec {
    pub rate: Rate,
    /// The size of the training corpus's pictures. Frames are stretched to it before they are
    /// stretched to `picture`, as they were in training.
    pub stored: Size,
    pub picture: Size,
    /// How many steps of a plan are executed before the next plan.
    pub block: usize,
    /// The policy needs the picture of one step in this many.
    pub steps_per_frame: usize,
    pub plan_steps: usize,
    pub state: Vec<String>,
    pub axes: Vec<String>,
    /// Every key and button that the policy may hold down.
    pub keys: Vec<String>,
    /// If the policy learned a game that is played with a pointer, these are the mouse counts that
    /// took the pointer across the picture and down it.
    pub pointer_counts: Option<[f32; 2]>,
}

pub trait Policy {
    fn spec(&self) -> PolicySpec;

    /// Clears the policy's history, to begin an episode.
    fn begin(&mut self, seed: u64);

    /// Takes the next step. A plan is due at the first step, and then every [`PolicySpec::block`]
    /// steps.
    fn observe(&mut self, observation: Observation);

    /// Returns the input for the step just observed and for those after it. The first of them are
    /// already `under_way`, and can no longer change.
    fn plan(&mut self, under_way: &[Input]) -> Result<Vec<Input>>;
}
