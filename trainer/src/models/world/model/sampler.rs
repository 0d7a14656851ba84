//! Sampling tokens from logits, with random numbers that are the same on every device.

use tch::{Device, Kind, Tensor};

use crate::nn::random::{self, Random};

/// At this temperature, only the likeliest token has any chance.
const MIN_TEMPERATURE: f64 = 1e-6;

pub struct TokenSampler {
    pub random: Random,
    pub temperature: f64,
}

impl TokenSampler {
    pub(super) fn uniform(&mut self, shape: &[i64], device: Device) -> Tensor {
        random::uniform(&mut self.random, shape).to(device)
    }

    /// Samples `[…]` tokens from `logits`, `[…, vocabulary]`, with a `uniform` number for each.
    pub(super) fn sample(&self, logits: &Tensor, uniform: &Tensor) -> Tensor {
        inverse_cdf(&self.probabilities(logits), uniform)
    }

    /// Samples tokens, and also returns the probability that each had.
    pub(super) fn sample_with_confidence(&self, logits: &Tensor, uniform: &Tensor) -> [Tensor; 2] {
        let mut probabilities = self.probabilities(logits);
        let tokens = inverse_cdf(&probabilities, uniform);
        if self.temperature < MIN_TEMPERATURE {
            probabilities = logits.softmax(-1, Kind::Float);
        }
        let confidence = probabilities.gather(-1, &tokens.unsqueeze(-1), false).squeeze_dim(-1);
        [tokens, confidence]
    }

    fn probabilities(&self, logits: &Tensor) -> Tensor {
        (logits / self.temperature.max(MIN_TEMPERATURE)).softmax(-1, Kind::Float)
    }
}

/// Finds the first token whose cumulative probability exceeds `uniform`, so never one of zero.
fn inverse_cdf(probabilities: &Tensor, uniform: &Tensor) -> Tensor {
    let sums = probabilities.cumsum(-1, None);
    let goal = uniform.unsqueeze(-1) * sums.narrow(-1, -1, 1) * (1.0 - 1e-6);
    let tokens = goal.searchsorted(&sums, false, true, "right", None::<Tensor>);
    tokens.squeeze_dim(-1).clamp_max(sums.size()[sums.dim() - 1] - 1)
}
