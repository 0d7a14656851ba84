//! Where a model meets a game: the trainer makes a [`Policy`], and the player flies with it.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::{Rate, Size};

/// GameWAM's [`PolicySpec::block`].
pub const BLOCK: usize = 8;
/// GameWAM's [`PolicySpec::steps_per_frame`].
pub const STEPS_PER_FRAME: usize = 2;
/// The most steps early that a plan is made, for a game that does not wait.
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
    /// In the order of [`PolicySpec::axes`].
    pub axes: Vec<f32>,
}

/// What a game shows at the start of a step.
#[derive(Clone, Debug, Default)]
pub struct Observation {
    /// Rows at the size of [`PolicySpec::picture`], for the steps that it looks at.
    pub rgb: Option<Vec<u8>>,
    /// In the order of [`PolicySpec::state`]; or empty, if none is known.
    pub state: Vec<Option<f64>>,
}

/// What a pilot was trained on.
#[derive(Clone, Debug)]
pub struct PolicySpec {
    pub rate: Rate,
    /// Frames are stretched to this first, as its corpus's were.
    pub stored: Size,
    pub picture: Size,
    /// Steps executed before planning again.
    pub block: usize,
    /// It looks at the picture of one step in so many.
    pub steps_per_frame: usize,
    pub plan_steps: usize,
    pub state: Vec<String>,
    pub axes: Vec<String>,
    /// All that it may hold.
    pub keys: Vec<String>,
}

pub trait Policy {
    fn spec(&self) -> PolicySpec;

    /// Forgets all that it has seen, to begin an episode.
    fn begin(&mut self, seed: u64);

    /// Takes each step in turn. The first, and each [`PolicySpec::block`] steps later, calls for a plan.
    fn observe(&mut self, observation: Observation);

    /// The input for the step just observed and those after it. It is too late to change the
    /// first of those, which are `under_way`.
    fn plan(&mut self, under_way: &[Input]) -> Result<Vec<Input>>;
}
