//! Actions as a model's numbers: two axes of motion, a pad's axes, then one number for each key.

use playtrace_schemas::{Mode, PerMode, corpus::Moments, protocol::policy::Input};
use serde::{Deserialize, Serialize};

use super::pointer::counts_across;
use crate::{Dataset, Position, Row, Span};

pub const MOTION_AXES: usize = 2;

/// Normalised motion is clipped to this many standard deviations from the mean.
const CLIP: f64 = 5.0;
/// Normalisers are fitted to no more steps than this, evenly spread.
const MAX_STEPS: usize = 1 << 21;

/// The meaning of each number of an action. It is fitted to the corpus, so any game trains with no
/// change of code.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ActionLayout {
    /// Keys, buttons of mouse and pad, and wheel directions. Up is −1 and down is +1.
    pub keys: Vec<String>,
    /// Turning a camera and pointing in a menu have different scales, so each has its own.
    pub normalisers: PerMode<[Normaliser; MOTION_AXES]>,
    /// The gamepad axes that ever moved.
    #[serde(default)]
    axes: Vec<Axis>,
    /// In a game that is played with a pointer, these are the counts that take the pointer across
    /// the picture and down it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pointer_counts: Option<[f32; 2]>,
}

/// A gamepad axis, which the model sees as running from −1 to 1. Its range includes 0, which is the
/// value without a gamepad.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Axis {
    name: String,
    low: f32,
    high: f32,
}

/// `(asinh(counts / knee) − mean) / deviation`: linear for small moves, logarithmic for flicks.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Normaliser {
    knee: f64,
    mean: f64,
    deviation: f64,
}

impl Normaliser {
    /// GameWAM fixes the knee in degrees. Raw counts have no fixed unit, so ours is the typical
    /// size of a move: the geometric mean of those that are not zero.
    fn fit(counts: impl Iterator<Item = f64> + Clone) -> Self {
        let mut logarithms = Moments::default();
        let mut squashed = Moments::default();
        counts
            .clone()
            .filter(|&count| count != 0.0)
            .for_each(|count| logarithms.count(count.abs().ln()));
        let knee = logarithms.mean().exp();
        counts.for_each(|count| squashed.count((count / knee).asinh()));
        Self { knee, mean: squashed.mean(), deviation: squashed.std_dev() }
    }

    fn encode(&self, counts: f32) -> f32 {
        let centred = (f64::from(counts) / self.knee).asinh() - self.mean;
        (centred / (self.deviation + 1e-8)).clamp(-CLIP, CLIP) as f32
    }

    fn decode(&self, value: f32) -> f32 {
        ((f64::from(value).clamp(-CLIP, CLIP) * self.deviation + self.mean).sinh() * self.knee)
            as f32
    }
}

impl ActionLayout {
    /// Makes a layout with every key of `dataset`, and with normalisers fitted to `spans` alone.
    /// Unless `per_mode` is set, both modes share their normalisers.
    pub fn fit(dataset: &Dataset, spans: &[Span], per_mode: bool) -> Self {
        let stride = spans.iter().map(|span| span.steps.len()).sum::<usize>().div_ceil(MAX_STEPS);
        let rows = spans.iter().flat_map(|span| dataset.rows(span)).step_by(stride.max(1));
        let normalisers = PerMode::from_fn(|mode| {
            let counts = move |row: &&Row| {
                row.has_motion && row.mode.is_some_and(|found| found == mode || !per_mode)
            };
            let in_mode = rows.clone().filter(counts);
            std::array::from_fn(|axis| {
                Normaliser::fit(in_mode.clone().map(move |row| row.motion[axis].into()))
            })
        });
        let ranges = dataset.slot_ranges(spans, |episode| &episode.axes);
        let moved = ranges.into_iter().filter(|(_, range)| *range != [0.0; 2]);
        let axis = |(name, [low, high]): (_, [f32; 2])| Axis {
            name,
            low: low.min(0.0),
            high: high.max(0.0),
        };
        let keys = dataset.all_keys().into_iter().cloned().collect();
        let pointer_counts = counts_across(dataset, spans);
        Self { keys, normalisers, axes: moved.map(axis).collect(), pointer_counts }
    }

    /// How many numbers come before the keys.
    pub fn continuous(&self) -> usize {
        MOTION_AXES + self.axes.len()
    }

    pub fn dimensions(&self) -> usize {
        self.continuous() + self.keys.len()
    }

    pub fn axis_names(&self) -> Vec<String> {
        self.axes.iter().map(|axis| axis.name.clone()).collect()
    }

    /// A name for each dimension. A trigger is both an axis and a button.
    pub fn names(&self) -> Vec<String> {
        let axes = self.axes.iter().map(|axis| format!("axis {}", axis.name));
        let motion = ["mouse right", "mouse down"].map(String::from);
        motion.into_iter().chain(axes).chain(self.keys.iter().cloned()).collect()
    }

    /// Whether the mouse ever moved along `axis` in gameplay.
    pub fn turns(&self, axis: usize) -> bool {
        self.normalisers.gameplay[axis].deviation > 0.0
    }

    /// A step's motion in counts, then its pad's axes, then its keys as ±1.
    pub fn raw(&self, dataset: &Dataset, at: Position) -> Vec<f32> {
        let row = dataset.row(at);
        let pad = &dataset.episodes[at.episode].axes;
        let axes = self.axes.iter().map(|axis| pad.get(at.step, &axis.name));
        self.concatenate(row.motion, axes, dataset.held(row))
    }

    /// The [`Self::raw`] action of an input.
    pub fn raw_of(&self, input: &Input) -> Vec<f32> {
        let axes = (0..self.axes.len()).map(|axis| input.axes.get(axis).copied());
        self.concatenate(input.mouse, axes, &input.held)
    }

    /// The input of a [`Self::raw`] action.
    pub fn input_of(&self, raw: &[f32]) -> Input {
        let keys = self.keys.iter().zip(&raw[self.continuous()..]);
        Input {
            held: keys.filter(|(_, value)| **value > 0.0).map(|(key, _)| key.clone()).collect(),
            mouse: [raw[0], raw[1]],
            axes: raw[MOTION_AXES..self.continuous()].into(),
        }
    }

    /// The [`Self::raw`] action of a step with no input.
    pub fn idle(&self) -> Vec<f32> {
        self.raw_of(&Input::default())
    }

    /// Turns a [`Self::raw`] action into what the model learns.
    pub fn normalise(&self, action: &mut [f32], mode: Mode) {
        for (value, normaliser) in action.iter_mut().zip(&self.normalisers[mode]) {
            *value = normaliser.encode(*value);
        }
        for (value, Axis { low, high, .. }) in action[MOTION_AXES..].iter_mut().zip(&self.axes) {
            *value = ((2.0 * *value - low - high) / (high - low + 1e-8)).clamp(-1.0, 1.0);
        }
    }

    /// Limits the gamepad's axes in a [`Self::raw`] action to the range that they had in training.
    pub fn keep_in_range(&self, action: &mut [f32]) {
        for (value, Axis { low, high, .. }) in action[MOTION_AXES..].iter_mut().zip(&self.axes) {
            *value = value.clamp(*low, *high);
        }
    }

    /// Turns what the model gives into a [`Self::raw`] action.
    pub fn denormalise(&self, action: &mut [f32], mode: Mode) {
        for (value, normaliser) in action.iter_mut().zip(&self.normalisers[mode]) {
            *value = normaliser.decode(*value);
        }
        for (value, Axis { low, high, .. }) in action[MOTION_AXES..].iter_mut().zip(&self.axes) {
            *value = (value.clamp(-1.0, 1.0) * (high - low) + low + high) / 2.0;
        }
        // The digits choose one thing from a hotbar, so only the strongest of them counts.
        let keys = &mut action[self.continuous()..];
        let is_digit = |index: &usize| self.keys[*index].starts_with("Digit");
        let digit = (0..keys.len()).filter(is_digit).max_by(|&a, &b| keys[a].total_cmp(&keys[b]));
        for (index, key) in keys.iter_mut().enumerate() {
            let is_down = *key >= 0.0 && (!is_digit(&index) || Some(index) == digit);
            *key = if is_down { 1.0 } else { -1.0 };
        }
    }

    /// Puts an action's three parts together. A missing gamepad axis is at rest.
    fn concatenate(
        &self,
        motion: [f32; MOTION_AXES],
        axes: impl Iterator<Item = Option<f32>>,
        held: &[String],
    ) -> Vec<f32> {
        let keys = self.keys.iter().map(|key| if held.contains(key) { 1.0 } else { -1.0 });
        motion.into_iter().chain(axes.map(Option::unwrap_or_default)).chain(keys).collect()
    }
}

#[cfg(test)]
mod tests {
    use playtrace_schemas::corpus::Split;

    use super::*;

    /// Gameplay moves by `scale` times as much as the GUI does; nothing moves vertically.
    fn layout(scale: f32) -> ActionLayout {
        let mut dataset = Dataset::sketched(&[(Split::Train, "....GGGG")]);
        for (row, counts) in
            dataset.episodes[0].rows.iter_mut().zip([0.0, 1.0, -2.0, 9.0].iter().cycle())
        {
            row.motion[0] = counts * if row.mode == Some(Mode::Gui) { 1.0 } else { scale };
        }
        ActionLayout::fit(&dataset, &[Span { episode: 0, steps: 0..8 }], true)
    }

    #[test]
    fn each_mode_is_normalised_to_its_own_scale() {
        let mut turning = [900.0, 0.0, 1.0];
        let mut pointing = [9.0, 0.0, 1.0];
        layout(100.0).normalise(&mut turning, Mode::Gameplay);
        layout(100.0).normalise(&mut pointing, Mode::Gui);
        assert!((turning[0] - pointing[0]).abs() < 1e-5 && pointing[0] > 1.0);
        assert_eq!(turning[1..], [0.0, 1.0], "a constant axis is 0, and keys are untouched");
    }

    #[test]
    fn a_pad_has_the_axes_that_moved_and_they_come_back_within_their_range() {
        let mut dataset = Dataset::sketched(&[(Split::Train, "...")]);
        let mut pad = crate::Slots::named(&["still", "trigger"].map(String::from));
        pad.set(1, [Some(0.0), Some(0.8)].into_iter());
        dataset.episodes[0].axes = pad;
        let layout = ActionLayout::fit(&dataset, &[Span { episode: 0, steps: 0..3 }], true);
        assert_eq!(layout.names(), ["mouse right", "mouse down", "axis trigger", "KeyW"]);

        let raw = |step| layout.raw(&dataset, Position { episode: 0, step });
        assert_eq!([raw(0), raw(1)], [[0.0, 0.0, 0.0, 1.0], [0.0, 0.0, 0.8, 1.0]]);
        let mut action = raw(1);
        layout.normalise(&mut action, Mode::Gameplay);
        assert_eq!(action[2], 1.0);
        action[2] = 7.0;
        layout.denormalise(&mut action, Mode::Gameplay);
        let input = Input { held: vec!["KeyW".into()], mouse: [0.0; 2], axes: vec![0.8] };
        assert_eq!((layout.input_of(&action), layout.raw_of(&input)), (input, raw(1)));
    }

    #[test]
    fn only_the_strongest_digit_is_pressed() {
        let keys = ["Digit1", "Digit2", "KeyW"].map(String::from).into();
        let mut action = [0.0, 0.0, 0.4, 0.9, 0.1];
        ActionLayout { keys, ..layout(1.0) }.denormalise(&mut action, Mode::Gameplay);
        assert_eq!(action[2..], [-1.0, 1.0, 1.0]);
    }

    #[test]
    fn actions_come_back_in_counts_and_whole_keys() {
        let layout = layout(100.0);
        let mut action = [-200.0, 0.0, -1.0];
        layout.normalise(&mut action, Mode::Gameplay);
        action[1..].copy_from_slice(&[3.0, 0.1]);
        layout.denormalise(&mut action, Mode::Gameplay);
        assert!((action[0] + 200.0).abs() < 1e-3);
        assert_eq!(action[1..], [0.0, 1.0]);
    }
}
