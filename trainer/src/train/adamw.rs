//! AdamW and its schedule, with the constants of the GameWAM paper. tch's own optimiser cannot save
//! its state, so a run could not resume.

use std::f64::consts::PI;

use anyhow::Result;
use playtrace_schemas::run::tensor_file::{AVERAGE_PREFIX, OPTIMISER_PREFIXES};
use playtrace_torch::AdamWUpdate;
use tch::{Kind, Tensor};

use crate::config::TrainingConfig;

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

/// Each row of the weights takes one fused kernel, however many layers it has.
pub struct AdamW {
    weights: Tensor,
    exp_avg: Tensor,
    exp_avg_sq: Tensor,
    /// The weights' running average, and its decay: the share of it that an update keeps.
    average: Option<(Tensor, f64)>,
}

impl AdamW {
    /// `weights` is a matrix whose rows are contiguous. With an `averaging` of 0, there is no average.
    pub fn new(weights: Tensor, averaging: f64) -> Self {
        Self {
            exp_avg: weights.zeros_like(),
            exp_avg_sq: weights.zeros_like(),
            average: (averaging > 0.0).then(|| (weights.copy(), averaging)),
            weights,
        }
    }

    /// Returns the moments and the average, each with the prefix of its names in a checkpoint.
    pub fn state(&self) -> Vec<(&'static str, &Tensor)> {
        let moments = OPTIMISER_PREFIXES.into_iter().zip([&self.exp_avg, &self.exp_avg_sq]);
        moments.chain(self.average.iter().map(|(average, _)| (AVERAGE_PREFIX, average))).collect()
    }

    /// Applies update number `step`, counted from 1. `norm` is that of the whole model's gradient.
    pub fn update(
        &mut self,
        gradient: &Tensor,
        norm: &Tensor,
        step: u64,
        learning_rate: f64,
    ) -> Result<()> {
        let step = step as f64;
        let step_on_device = Tensor::full([0; 0], step, (Kind::Float, gradient.device()));
        let grad_scale = ((norm + 1e-6) / MAX_GRADIENT_NORM).clamp_min(1.0);
        for row in 0..gradient.size()[0] {
            let update = AdamWUpdate {
                weights: &self.weights.get(row),
                gradient: &gradient.get(row),
                exp_avg: &self.exp_avg.get(row),
                exp_avg_sq: &self.exp_avg_sq.get(row),
                step: &step_on_device,
                grad_scale: &grad_scale,
                learning_rate,
                betas: BETAS,
                weight_decay: WEIGHT_DECAY,
                epsilon: EPSILON,
            };
            update.apply()?;
        }
        if let Some((average, decay)) = &mut self.average {
            // The average forgets sooner early on, or it would long be mostly the random weights.
            let _ = average.lerp_(&self.weights, 1.0 - decay.min(step / (step + 9.0)));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rate_warms_up_for_a_twentieth_and_ends_at_a_hundredth() {
        let training = TrainingConfig { steps: 200, batch: 1, learning_rate: 1.0 };
        for (step, expected) in [(1, 0.1), (10, 1.0), (105, 0.505), (200, 0.01)] {
            assert!((learning_rate(&training, step) - expected).abs() < 1e-12, "{step}");
        }
        assert_eq!(learning_rate(&TrainingConfig { steps: 1, ..training }, 1), 1.0);
    }
}
