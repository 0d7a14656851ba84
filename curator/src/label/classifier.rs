//! Learns what a game's menus look like, by logistic regression on frame descriptors.

use std::array::from_fn;

use playtrace_schemas::{Mode, PerMode};

use crate::features::{descriptor::FrameDescriptor, statistics::sigmoid};

const FEATURES: usize = FrameDescriptor::BYTES;
type Features = [f32; FEATURES];

/// This limit on each kind of example bounds the time and memory of training.
const MAX_EXAMPLES: usize = 1000;
const MAX_SMALL_EXAMPLES: usize = 250;
const EPOCHS: usize = 100;
const LEARNING_RATE: f32 = 0.02;
const MOMENTUM: f32 = 0.9;
const WEIGHT_DECAY: f32 = 0.01;
/// So many levels are added to each feature's deviation, so that noise is not magnified.
const NOISE: f32 = 4.0;
const MAX_SCALE: f32 = 3.5;

/// An evenly spaced sample of however many descriptors it is offered.
#[derive(Default)]
struct Subsample {
    items: Vec<FrameDescriptor>,
    offered: usize,
    halvings: u32,
}

impl Subsample {
    fn offer(&mut self, descriptor: &FrameDescriptor, max: usize) {
        if self.offered.trailing_zeros() >= self.halvings {
            self.items.push(descriptor.clone());
        }
        self.offered += 1;
        if self.items.len() == max {
            self.items = self.items.drain(..).step_by(2).collect();
            self.halvings += 1;
        }
    }
}

/// The examples that a [`Classifier`] is trained on.
#[derive(Default)]
pub struct TrainingSet {
    labelled: PerMode<Subsample>,
    /// These evident steps show what else there is. Together they weigh as much as the labelled.
    pseudo_labelled: PerMode<Subsample>,
    is_small: bool,
}

impl TrainingSet {
    /// Returns a set that stays small enough to train on for every recording.
    pub fn small() -> Self {
        Self { is_small: true, ..Self::default() }
    }

    pub fn add_labelled(&mut self, descriptor: &FrameDescriptor, mode: Mode) {
        let max = if self.is_small { MAX_SMALL_EXAMPLES } else { MAX_EXAMPLES };
        self.labelled[mode].offer(descriptor, max);
    }

    pub fn add_pseudo_labelled(&mut self, descriptor: &FrameDescriptor, mode: Mode) {
        self.pseudo_labelled[mode].offer(descriptor, MAX_EXAMPLES);
    }
}

pub struct Classifier {
    weights: Features,
    bias: f32,
    /// The classifier predicts only a mode of which it had labelled examples.
    knows: PerMode<bool>,
}

struct Example {
    features: Features,
    mode: Mode,
    weight: f32,
}

impl Classifier {
    /// Returns `None` without examples of both modes.
    pub fn train(set: &TrainingSet) -> Option<Self> {
        let first = Self::fit(set, |_, mode| set.labelled[mode].items.is_empty())?;
        if set.is_small {
            return Some(first);
        }
        // A screen that was corrected once is among the pseudo-labels too, with the wrong mode.
        let is_uncontested = |descriptor: &FrameDescriptor, mode| {
            first.logit(descriptor) == 0.0 || Mode::gui_if(first.logit(descriptor) > 0.0) == mode
        };
        Self::fit(set, is_uncontested).or(Some(first))
    }

    fn fit(set: &TrainingSet, is_trusted: impl Fn(&FrameDescriptor, Mode) -> bool) -> Option<Self> {
        let mut examples = Vec::new();
        for mode in Mode::ALL {
            let labelled: Vec<_> = set.labelled[mode].items.iter().collect();
            let pseudo =
                set.pseudo_labelled[mode].items.iter().filter(|item| is_trusted(item, mode));
            let mut kinds = vec![labelled, pseudo.collect()];
            kinds.retain(|kind| !kind.is_empty());
            if kinds.is_empty() {
                return None;
            }
            for kind in &kinds {
                let weight = 0.5 / (kinds.len() * kind.len()) as f32;
                let example = |features| Example { features, mode, weight };
                examples.extend(kind.iter().map(|descriptor| example(descriptor.features())));
            }
        }
        let (means, scales) = feature_scaling(&examples);
        for Example { features, .. } in &mut examples {
            *features = from_fn(|at| (features[at] - means[at]) * scales[at]);
        }
        let (weights, bias) = gradient_descent(&examples);
        let weights: Features = from_fn(|at| weights[at] * scales[at]);
        let knows = PerMode::from_fn(|mode| !set.labelled[mode].items.is_empty());
        Some(Self { bias: bias - dot(&weights, &means), weights, knows })
    }

    /// Returns the log-odds of GUI.
    pub fn logit(&self, descriptor: &FrameDescriptor) -> f32 {
        let logit = dot(&self.weights, &descriptor.features()) + self.bias;
        if self.knows[Mode::gui_if(logit > 0.0)] { logit } else { 0.0 }
    }
}

/// Returns each feature's mean and scale. Features that tell the modes apart by themselves are
/// magnified, or a few examples would be recognised by the world behind their menu.
fn feature_scaling(examples: &[Example]) -> (Features, Features) {
    let moments = |only: Option<Mode>| -> (Features, Features) {
        let counted =
            examples.iter().filter(|example| only.is_none_or(|mode| mode == example.mode));
        let total: f32 = counted.clone().map(|example| example.weight).sum();
        let average = |value: &dyn Fn(&Example) -> f32| {
            counted.clone().map(|example| example.weight * value(example)).sum::<f32>() / total
        };
        let means: Features = from_fn(|at| average(&|example| example.features[at]));
        let variance = |at: usize| average(&|example| (example.features[at] - means[at]).powi(2));
        (means, from_fn(|at| variance(at).sqrt()))
    };
    let (means, deviations) = moments(None);
    let (gui_means, gui_deviations) = moments(Some(Mode::Gui));
    let (play_means, play_deviations) = moments(Some(Mode::Gameplay));
    let spread = |at: usize| NOISE / 2.0 + gui_deviations[at] + play_deviations[at];
    let separation: Features = from_fn(|at| (gui_means[at] - play_means[at]).abs() / spread(at));
    let max = separation.into_iter().fold(f32::EPSILON, f32::max);
    (means, from_fn(|at| MAX_SCALE * (separation[at] / max).powi(3) / (NOISE + deviations[at])))
}

/// Returns the weights and the bias after full-batch gradient descent with momentum.
fn gradient_descent(examples: &[Example]) -> (Features, f32) {
    let mut weights = [0.0; FEATURES];
    let mut velocity = [0.0; FEATURES];
    let mut bias = 0.0;
    let mut bias_velocity = 0.0;
    for _ in 0..EPOCHS {
        velocity = from_fn(|at| MOMENTUM * velocity[at] + WEIGHT_DECAY * weights[at]);
        bias_velocity *= MOMENTUM;
        for Example { features, mode, weight } in examples {
            let target = f32::from(*mode == Mode::Gui);
            let error = weight * (sigmoid(dot(&weights, features) + bias) - target);
            (0..FEATURES).for_each(|at| velocity[at] += error * features[at]);
            bias_velocity += error;
        }
        weights = from_fn(|at| weights[at] - LEARNING_RATE * velocity[at]);
        bias -= LEARNING_RATE * bias_velocity;
    }
    (weights, bias)
}

/// Sums in eight lanes, which the compiler can vectorise.
fn dot(a: &Features, b: &Features) -> f32 {
    let mut lanes = [0.0; 8];
    for (a, b) in a.as_chunks::<8>().0.iter().zip(b.as_chunks::<8>().0) {
        lanes = from_fn(|lane| lanes[lane] + a[lane] * b[lane]);
    }
    lanes.iter().sum()
}
