//! What a game's menus look like, as its corrections teach it: logistic regression on looks.

use playtrace_schemas::{Mode, PerMode};

use crate::{look::Look, numbers::sigmoid};

const FEATURES: usize = Look::BYTES;
type Features = [f32; FEATURES];

/// Of each kind, which bounds the time and memory of training.
const MOST_EXAMPLES: usize = 1000;
const ROUNDS: usize = 150;
const LEARNING_RATE: f32 = 0.02;
const MOMENTUM: f32 = 0.9;
const WEIGHT_DECAY: f32 = 0.01;
/// In levels, added to each feature's deviation so that noise in a constant one is not magnified.
const NOISE: f32 = 4.0;
/// The weight of all the examples that nobody corrected, beside those of one corrected mode.
const EVIDENT_WEIGHT: f32 = 1.0;
/// It votes only beyond these log-odds, and at most strongly enough to overrule a cursor.
const LEAST_ODDS: f32 = 0.5;
const VOTE_PER_ODDS: f32 = 15.0;
const STRONGEST_VOTE: f32 = 60.0;

/// An even sample of however many looks it is given.
#[derive(Default)]
struct Sample {
    looks: Vec<Look>,
    offered: usize,
    halvings: u32,
}

impl Sample {
    fn offer(&mut self, look: &Look) {
        if self.offered.trailing_zeros() >= self.halvings {
            self.looks.push(look.clone());
        }
        self.offered += 1;
        if self.looks.len() == MOST_EXAMPLES {
            self.looks = self.looks.drain(..).step_by(2).collect();
            self.halvings += 1;
        }
    }
}

#[derive(Default)]
pub struct Lessons {
    corrected: PerMode<Sample>,
    /// From the same recordings, where the mode is beyond doubt. They show what else there is.
    evident: PerMode<Sample>,
}

impl Lessons {
    pub fn add_corrected(&mut self, look: &Look, mode: Mode) {
        self.corrected[mode].offer(look);
    }

    pub fn add_evident(&mut self, look: &Look, mode: Mode) {
        self.evident[mode].offer(look);
    }
}

pub struct Classifier {
    weights: Features,
    bias: f32,
    /// It speaks only for a mode that someone has corrected to.
    taught: PerMode<bool>,
}

struct Example {
    features: Features,
    target: f32,
    weight: f32,
}

impl Classifier {
    /// `None` without examples of both modes.
    pub fn train(lessons: &Lessons) -> Option<Self> {
        let mut examples = Vec::new();
        for mode in Mode::ALL {
            let kinds = [
                (&lessons.corrected[mode].looks, 1.0),
                (&lessons.evident[mode].looks, EVIDENT_WEIGHT),
            ];
            let total: f32 = kinds
                .iter()
                .filter(|(looks, _)| !looks.is_empty())
                .map(|(_, weight)| *weight)
                .reduce(|a, b| a + b)?;
            for (looks, weight) in kinds {
                let (target, weight) =
                    (f32::from(mode == Mode::Gui), weight / total / 2.0 / looks.len() as f32);
                examples.extend(looks.iter().map(|look| Example {
                    features: look.features(),
                    target,
                    weight,
                }));
            }
        }
        let mean_of = |of: &dyn Fn(&Features) -> f32| {
            examples.iter().map(|example| example.weight * of(&example.features)).sum::<f32>()
        };
        let means: Features = std::array::from_fn(|at| mean_of(&|features| features[at]));
        let scales: Features = std::array::from_fn(|at| {
            1.0 / (NOISE + mean_of(&|features| (features[at] - means[at]).powi(2)).sqrt())
        });
        for example in &mut examples {
            example.features =
                std::array::from_fn(|at| (example.features[at] - means[at]) * scales[at]);
        }
        let (weights, bias) = descend(&examples);
        let weights: Features = std::array::from_fn(|at| weights[at] * scales[at]);
        let taught = PerMode::from_fn(|mode| !lessons.corrected[mode].looks.is_empty());
        Some(Self { bias: bias - dot(&weights, &means), weights, taught })
    }

    /// In log-odds of GUI a second.
    pub fn vote(&self, look: &Look) -> f32 {
        let odds = dot(&self.weights, &look.features()) + self.bias;
        let strength = ((odds.abs() - LEAST_ODDS) * VOTE_PER_ODDS).clamp(0.0, STRONGEST_VOTE);
        if self.taught[Mode::gui_if(odds > 0.0)] { strength.copysign(odds) } else { 0.0 }
    }
}

fn descend(examples: &[Example]) -> (Features, f32) {
    let (mut weights, mut velocity) = ([0.0; FEATURES], [0.0; FEATURES]);
    let (mut bias, mut bias_velocity) = (0.0, 0.0);
    for _ in 0..ROUNDS {
        velocity = std::array::from_fn(|at| MOMENTUM * velocity[at] + WEIGHT_DECAY * weights[at]);
        bias_velocity *= MOMENTUM;
        for Example { features, target, weight } in examples {
            let error = weight * (sigmoid(dot(&weights, features) + bias) - target);
            velocity
                .iter_mut()
                .zip(features)
                .for_each(|(velocity, feature)| *velocity += error * feature);
            bias_velocity += error;
        }
        weights
            .iter_mut()
            .zip(velocity)
            .for_each(|(weight, velocity)| *weight -= LEARNING_RATE * velocity);
        bias -= LEARNING_RATE * bias_velocity;
    }
    (weights, bias)
}

/// In lanes, which the compiler may work on at once.
fn dot(a: &Features, b: &Features) -> f32 {
    let mut lanes = [0.0; 8];
    for (a, b) in a.as_chunks::<8>().0.iter().zip(b.as_chunks::<8>().0) {
        lanes = std::array::from_fn(|lane| lanes[lane] + a[lane] * b[lane]);
    }
    lanes.iter().sum()
}
