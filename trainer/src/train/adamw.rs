//! AdamW and its schedule, with the constants of the GameWAM paper. tch's own optimiser cannot save
//! its state, so a run could not resume.

use std::f64::consts::PI;

use anyhow::Result;
use playtrace_schemas::run::tensor_file::{AVERAGE_PREFIX, OPTIMISER_PREFIXES};
use playtrace_torch::AdamWUpdate;
use tch::{Kind, Tensor};

use crate::{
    config::TrainingConfig,
    nn::{Params, tensors::NamedTensors},
};

const BETAS: [f64; 2] = [0.9, 0.95];
const EPSILON: f64 = 1e-8;
const WEIGHT_DECAY: f64 = 0.01;
const MAX_GRADIENT_NORM: f64 = 1.0;
const WARM_UP_SHARE: f64 = 0.05;
const FINAL_SHARE_OF_PEAK: f64 = 0.01;

/// The schedule is a linear warm-up and then a cosine. Updates are counted from 1.
pub fn learning_rate(training: &TrainingConfig, update: u64) -> f64 {
    let update = update as f64;
    let updates = training.steps as f64;
    let warm_up = (updates * WARM_UP_SHARE).ceil();
    if update <= warm_up {
        return training.learning_rate * update / warm_up;
    }
    let cosine = (1.0 + (PI * (update - warm_up) / (updates - warm_up)).cos()) / 2.0;
    training.learning_rate * (FINAL_SHARE_OF_PEAK + (1.0 - FINAL_SHARE_OF_PEAK) * cosine)
}

/// All weights are in one vector, so an update is one fused kernel however many layers there are.
pub struct AdamW {
    weights: Tensor,
    exp_avg: Tensor,
    exp_avg_sq: Tensor,
    /// The weights' running average, and its decay: the share of it that an update keeps.
    average: Option<(Tensor, f64)>,
}

impl AdamW {
    /// Moves the weights of `params` into that vector, of which they become views. With an
    /// `averaging` of 0, it keeps no average.
    pub fn new(params: &Params, averaging: f64) -> Self {
        let flat: Vec<_> =
            params.named.iter().map(|(_, weight)| weight.detach().flatten(0, -1)).collect();
        let weights = Tensor::cat(&flat, 0);
        drop(flat);
        for ((_, weight), (_, view)) in params.named.iter().zip(params.views(&weights, "")) {
            weight.shallow_clone().set_data(&view);
        }
        Self {
            exp_avg: weights.zeros_like(),
            exp_avg_sq: weights.zeros_like(),
            average: (averaging > 0.0).then(|| (weights.copy(), averaging)),
            weights,
        }
    }

    /// Returns views of the moments and the average, to save or to load into.
    pub fn state(&self, params: &Params) -> NamedTensors {
        let moments = [&self.exp_avg, &self.exp_avg_sq].into_iter().zip(OPTIMISER_PREFIXES);
        let average = self.average.iter().map(|(average, _)| (average, AVERAGE_PREFIX));
        let all = moments.chain(average);
        all.flat_map(|(vector, prefix)| params.views(vector, prefix)).collect()
    }

    /// Applies update number `step`, counted from 1. Returns the norm that `gradient` had.
    pub fn update(&mut self, gradient: &Tensor, step: u64, learning_rate: f64) -> Result<Tensor> {
        let norm = gradient.norm();
        let step = step as f64;
        let update = AdamWUpdate {
            weights: &self.weights,
            gradient,
            exp_avg: &self.exp_avg,
            exp_avg_sq: &self.exp_avg_sq,
            step: &Tensor::full([0; 0], step, (Kind::Float, gradient.device())),
            grad_scale: &((&norm + 1e-6) / MAX_GRADIENT_NORM).clamp_min(1.0),
            learning_rate,
            betas: BETAS,
            weight_decay: WEIGHT_DECAY,
            epsilon: EPSILON,
        };
        update.apply()?;
        if let Some((average, decay)) = &mut self.average {
            // The average forgets sooner early on, or it would long be mostly the random weights.
            let _ = average.lerp_(&self.weights, 1.0 - decay.min(step / (step + 9.0)));
        }
        Ok(norm)
    }
}

#[cfg(test)]
mod tests {
    use tch::{
        Device,
        nn::{self, OptimizerConfig},
    };

    use super::*;
    use crate::nn::random::{Purpose, stream};

    #[test]
    fn updates_equal_those_of_libtorchs_own_adamw() {
        let mut params = Params::new(Device::Cpu, stream(1, Purpose::ModelWeights, 0));
        let ours = [params.normal("a", &[3, 4], 1.0), params.normal("b", &[4], 1.0)];
        let store = nn::VarStore::new(Device::Cpu);
        let theirs = [store.root().var_copy("a", &ours[0]), store.root().var_copy("b", &ours[1])];
        let config = nn::AdamW { beta1: 0.9, beta2: 0.95, wd: 0.01, eps: 1e-8, amsgrad: false };
        let mut reference = config.build(&store, 0.05).unwrap();
        let loss = |[a, b]: &[Tensor; 2]| (a.matmul(b) - 1.0).square().mean(Kind::Float);

        let mut adamw = AdamW::new(&params, 0.0);
        for step in 1..=40 {
            let gradient = params.gradient(&loss(&ours));
            drop(adamw.update(&gradient, step, 0.05).unwrap());
            reference.backward_step_clip_norm(&loss(&theirs), 1.0);
        }
        assert!(
            ours.iter().zip(&theirs).all(|(ours, theirs)| ours.allclose(theirs, 0.0, 1e-5, false))
        );
    }

    #[test]
    fn the_average_trails_the_weights_by_its_memory() {
        let mut params = Params::uninitialised(Device::Cpu);
        let weight = params.constant("a", &[1], 0.0);
        let mut adamw = AdamW::new(&params, 0.75);
        for step in 1..=100 {
            drop(adamw.update(&params.gradient(&weight.sum(Kind::Float)), step, 1e-3).unwrap());
        }
        let (name, average) = adamw.state(&params).pop().unwrap();
        // The weight falls by the rate in each step, and the average is 0.75 / 0.25 steps old.
        let lag = (average - weight).double_value(&[0]) / 1e-3;
        assert!(name == "average.a" && (lag - 3.0).abs() < 0.01, "{name}: {lag}");
    }

    #[test]
    fn the_rate_warms_up_for_a_twentieth_and_ends_at_a_hundredth() {
        let training = TrainingConfig { steps: 200, batch: 1, learning_rate: 1.0 };
        for (step, expected) in [(1, 0.1), (10, 1.0), (105, 0.505), (200, 0.01)] {
            assert!((learning_rate(&training, step) - expected).abs() < 1e-12, "{step}");
        }
        assert_eq!(learning_rate(&TrainingConfig { steps: 1, ..training }, 1), 1.0);
    }
}
