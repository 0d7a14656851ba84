//! What the network's outputs mean. For each axis they are a value and the logits of three
//! directions, and for each key one logit. Each mode has outputs and scales of its own.

use std::collections::BTreeMap;

use playtrace_loader::{ActionLayout, Dataset, MOTION_AXES, Position, Span, Windows};
use playtrace_schemas::{
    Mode, PerMode,
    corpus::{InputSource, Moments},
    protocol::infer::Inference,
};
use serde::{Deserialize, Serialize};
use tch::Tensor;

use crate::nn::tensors;

/// An axis moves backward, rests or moves forward.
pub const DIRECTIONS: i64 = 3;
/// A mouse rests below this share of its scale. That is under one count in most games.
const RESTING_MOUSE_SHARE: f32 = 0.02;
/// A stick drifts, and so rests below this share of its scale.
const RESTING_STICK_SHARE: f32 = 0.1;
/// The scales are fitted to no more steps than this, evenly spread.
const MAX_STEPS: usize = 1 << 18;

#[derive(Clone, Serialize, Deserialize)]
pub struct ActionSpace {
    pub layout: ActionLayout,
    /// A mode that has no logged step to train on is `None`.
    pub modes: PerMode<Option<ModeActions>>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct ModeActions {
    /// The root mean square of each axis while it moves, or 0 if it never does.
    pub scales: Vec<f32>,
    /// The baseline's raw action: the median of each axis, and the commonest set of keys.
    pub commonest: Vec<f32>,
}

/// The parts of the outputs `[…, outputs]`.
pub struct Outputs {
    /// `[…, axes]`, in units of each axis's scale.
    pub values: Tensor,
    /// `[…, axes, DIRECTIONS]`.
    pub direction_logits: Tensor,
    /// `[…, keys]`.
    pub key_logits: Tensor,
}

/// Returns a step's mode, if the step has a log that a model can learn from or be scored on.
pub fn logged_mode(dataset: &Dataset, at: Position) -> Option<Mode> {
    let row = dataset.row(at);
    row.mode.filter(|_| row.input == InputSource::Logged)
}

impl ActionSpace {
    pub fn fit(dataset: &Dataset, spans: &[Span]) -> Self {
        let layout = ActionLayout::fit(dataset, spans, true);
        let steps = Windows::within(spans, 1).spread(MAX_STEPS);
        let modes = PerMode::from_fn(|mode| {
            let in_mode = steps.iter().filter(|&&at| logged_mode(dataset, at) == Some(mode));
            let actions = Vec::from_iter(in_mode.map(|&at| layout.raw(dataset, at)));
            ModeActions::fit(&actions, layout.continuous())
        });
        Self { layout, modes }
    }

    pub fn axes(&self) -> usize {
        self.layout.continuous()
    }

    pub fn outputs(&self) -> i64 {
        self.axes() as i64 * (1 + DIRECTIONS) + self.layout.keys.len() as i64
    }

    pub fn split(&self, outputs: &Tensor) -> Outputs {
        let axes = self.axes() as i64;
        Outputs {
            values: outputs.narrow(-1, 0, axes),
            direction_logits: outputs.narrow(-1, axes, axes * DIRECTIONS).unflatten(-1, [axes, -1]),
            key_logits: outputs.slice(-1, axes * (1 + DIRECTIONS), None, 1),
        }
    }

    /// Turns a raw action into what the model learns: each axis in units of its scale, and exactly 0
    /// at rest, and each key as 0 or 1.
    pub fn target(&self, mut raw: Vec<f32>, mode: Mode) -> Vec<f32> {
        let scales = self.modes[mode].as_ref().map(|mode| &mode.scales[..]).unwrap_or_default();
        for (axis, value) in raw[..self.axes()].iter_mut().enumerate() {
            let scale = scales.get(axis).filter(|scale| **scale > 0.0);
            let scaled = scale.map_or(0.0, |scale| *value / scale);
            let resting =
                if axis < MOTION_AXES { RESTING_MOUSE_SHARE } else { RESTING_STICK_SHARE };
            *value = if scaled.abs() < resting { 0.0 } else { scaled };
        }
        raw[self.axes()..].iter_mut().for_each(|key| *key = key.max(0.0));
        raw
    }

    /// Reads the outputs `[steps, modes, outputs]`.
    pub fn decode(&self, outputs: &Tensor) -> Vec<PerMode<Option<Inference>>> {
        let Outputs { values, direction_logits, key_logits } = self.split(outputs);
        let parts =
            [values, direction_logits.softmax(-1, None).flatten(-2, -1), key_logits.sigmoid()];
        let numbers = tensors::values(&Tensor::cat(&parts, -1));
        let width = self.outputs() as usize;
        let decode_step = |step: &[f32]| {
            PerMode::from_fn(|mode| {
                let numbers = &step[mode as usize * width..][..width];
                self.modes[mode].as_ref().map(|mode| self.decode_one(numbers, &mode.scales))
            })
        };
        numbers.chunks(Mode::ALL.len() * width).map(decode_step).collect()
    }

    fn decode_one(&self, numbers: &[f32], scales: &[f32]) -> Inference {
        let (values, rest) = numbers.split_at(self.axes());
        let (directions, key_chances) = rest.split_at(self.axes() * DIRECTIONS as usize);
        let mut raw = Vec::new();
        let mut direction_chances = Vec::new();
        for ((value, scale), chances) in values.iter().zip(scales).zip(directions.as_chunks().0) {
            let [backward, rests, forward] = *chances;
            let (value, chance) = match value * scale {
                _ if *scale == 0.0 => (0.0, 1.0),
                _ if rests > 0.5 => (0.0, rests),
                value => (value, if value < 0.0 { backward } else { forward }),
            };
            raw.push(value);
            direction_chances.push(chance);
        }
        self.layout.keep_in_range(&mut raw);
        raw.extend(key_chances.iter().map(|chance| 2.0 * chance - 1.0));
        let keys_right = key_chances.iter().map(|chance| chance.max(1.0 - chance));
        Inference {
            input: self.layout.input_of(&raw),
            confidence: keys_right.chain(direction_chances.iter().copied()).product(),
            key_chances: key_chances.into(),
            direction_chances,
        }
    }
}

impl ModeActions {
    /// Returns `None` if there are no raw `actions`.
    fn fit(actions: &[Vec<f32>], axes: usize) -> Option<Self> {
        let mut chords = BTreeMap::<Vec<bool>, usize>::new();
        for action in actions {
            *chords.entry(action[axes..].iter().map(|key| *key > 0.0).collect()).or_default() += 1;
        }
        let (chord, _) = chords.into_iter().max_by_key(|(_, count)| *count)?;

        let mut fitted = Self { scales: Vec::new(), commonest: Vec::new() };
        for axis in 0..axes {
            let mut values = Vec::from_iter(actions.iter().map(|action| action[axis]));
            let mut squares = Moments::default();
            let moves = values.iter().filter(|value| **value != 0.0);
            moves.for_each(|&value| squares.count(f64::from(value).powi(2)));
            fitted.scales.push(squares.mean().sqrt() as f32);
            fitted
                .commonest
                .push(*values.select_nth_unstable_by(actions.len() / 2, f32::total_cmp).1);
        }
        fitted.commonest.extend(chord.into_iter().map(|is_down| if is_down { 1.0 } else { -1.0 }));
        Some(fitted)
    }
}
