//! What a game's menus look like: logistic regression on looks.

use playtrace_schemas::{Mode, PerMode};

use crate::features::{descriptor::Look, statistics::sigmoid};

const FEATURES: usize = Look::BYTES;
type Features = [f32; FEATURES];

/// Of each kind, which bounds the time and memory of training.
const MAX_EXAMPLES: usize = 1000;
const MAX_EXAMPLES_IN_BRIEF: usize = 250;
const ROUNDS: usize = 100;
const LEARNING_RATE: f32 = 0.02;
const MOMENTUM: f32 = 0.9;
const WEIGHT_DECAY: f32 = 0.01;
/// In levels, added to each feature's deviation so that noise in a constant one is not magnified.
const NOISE: f32 = 4.0;
const MAGNIFIED: f32 = 3.5;

/// An even sample of however many looks it is given.
#[derive(Default)]
struct Sample {
    looks: Vec<Look>,
    offered: usize,
    halvings: u32,
}

impl Sample {
    fn offer(&mut self, look: &Look, most: usize) {
        if self.offered.trailing_zeros() >= self.halvings {
            self.looks.push(look.clone());
        }
        self.offered += 1;
        if self.looks.len() == most {
            self.looks = self.looks.drain(..).step_by(2).collect();
            self.halvings += 1;
        }
    }
}

#[derive(Default)]
pub struct Lessons {
    taught: PerMode<Sample>,
    /// They show what else there is, and all together weigh as much as those taught.
    evident: PerMode<Sample>,
    is_brief: bool,
}

impl Lessons {
    /// Few enough to learn from for every recording.
    pub fn brief() -> Self {
        Self { is_brief: true, ..Self::default() }
    }

    pub fn add_taught(&mut self, look: &Look, mode: Mode) {
        self.taught[mode]
            .offer(look, if self.is_brief { MAX_EXAMPLES_IN_BRIEF } else { MAX_EXAMPLES });
    }

    pub fn add_evident(&mut self, look: &Look, mode: Mode) {
        self.evident[mode].offer(look, MAX_EXAMPLES);
    }
}

pub struct Classifier {
    weights: Features,
    bias: f32,
    /// It speaks only for a mode that it was taught.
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
        let first = Self::fit(lessons, |_, mode| lessons.taught[mode].looks.is_empty())?;
        if lessons.is_brief {
            return Some(first);
        }
        // The screen that was corrected once is among the evident examples too, wrongly labelled.
        let is_uncontested = |look: &Look, mode| {
            first.odds(look) == 0.0 || Mode::gui_if(first.odds(look) > 0.0) == mode
        };
        Self::fit(lessons, is_uncontested).or(Some(first))
    }

    fn fit(lessons: &Lessons, is_trusted: impl Fn(&Look, Mode) -> bool) -> Option<Self> {
        let mut examples = Vec::new();
        for mode in Mode::ALL {
            let evident = lessons.evident[mode].looks.iter().filter(|look| is_trusted(look, mode));
            let mut kinds: Vec<Vec<&Look>> =
                vec![lessons.taught[mode].looks.iter().collect(), evident.collect()];
            kinds.retain(|looks| !looks.is_empty());
            kinds.first()?;
            for looks in &kinds {
                let (target, weight) =
                    (f32::from(mode == Mode::Gui), 0.5 / (kinds.len() * looks.len()) as f32);
                examples.extend(looks.iter().map(|look| Example {
                    features: look.features(),
                    target,
                    weight,
                }));
            }
        }
        let (means, scales) = standards(&examples);
        for example in &mut examples {
            example.features =
                std::array::from_fn(|at| (example.features[at] - means[at]) * scales[at]);
        }
        let (weights, bias) = descend(&examples);
        let weights: Features = std::array::from_fn(|at| weights[at] * scales[at]);
        let taught = PerMode::from_fn(|mode| !lessons.taught[mode].looks.is_empty());
        Some(Self { bias: bias - dot(&weights, &means), weights, taught })
    }

    /// The log-odds of GUI.
    pub fn odds(&self, look: &Look) -> f32 {
        let odds = dot(&self.weights, &look.features()) + self.bias;
        if self.taught[Mode::gui_if(odds > 0.0)] { odds } else { 0.0 }
    }
}

/// Each feature's mean and scale. Those that tell the modes apart by themselves are magnified, or
/// a few examples would be known by the world behind their menu.
fn standards(examples: &[Example]) -> (Features, Features) {
    let moments = |is_counted: fn(&Example) -> bool| -> [(f32, f32); FEATURES] {
        let counted = || examples.iter().filter(|example| is_counted(example));
        let total: f32 = counted().map(|example| example.weight).sum();
        std::array::from_fn(|at| {
            let mean_of = |of: &dyn Fn(f32) -> f32| {
                counted().map(|example| example.weight * of(example.features[at])).sum::<f32>()
                    / total
            };
            let mean = mean_of(&|feature| feature);
            (mean, mean_of(&|feature| (feature - mean).powi(2)).sqrt())
        })
    };
    let [all, gui, play] =
        [moments(|_| true), moments(|it| it.target == 1.0), moments(|it| it.target == 0.0)];
    let apart: Features = std::array::from_fn(|at| {
        (gui[at].0 - play[at].0).abs() / (NOISE / 2.0 + gui[at].1 + play[at].1)
    });
    let most = apart.into_iter().fold(f32::EPSILON, f32::max);
    (
        all.map(|(mean, _)| mean),
        std::array::from_fn(|at| MAGNIFIED * (apart[at] / most).powi(3) / (NOISE + all[at].1)),
    )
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
