//! Sampling tokens from logits, with random numbers that are the same on every device.

use tch::{Device, Kind, Tensor};

use super::embeddings::Vocabulary;
use crate::nn::{
    MapTensors,
    fused::SampleToken,
    inverse_cdf, layer_norm, map_tensors,
    random::{self, Random},
    stack,
};

/// At this temperature, only the likeliest token has any chance.
const MIN_TEMPERATURE: f64 = 1e-6;

pub struct TokenSampler {
    /// Each row of a batch has its own generator, so its tokens do not depend on the other rows.
    pub randoms: Vec<Random>,
    pub temperature: f64,
}

/// All that is random in sampling some tokens. The temperature is a tensor too, so that one CUDA
/// graph serves any temperature.
pub(super) struct Draws {
    /// `[B, …]`: a number for each token.
    pub uniform: Tensor,
    /// `[1]`.
    pub temperature: Tensor,
    pub is_greedy: bool,
}

map_tensors!(Draws { uniform, temperature; is_greedy });

impl TokenSampler {
    /// Makes a sampler for a batch of one.
    pub fn new(random: Random, temperature: f64) -> Self {
        Self { randoms: vec![random], temperature }
    }

    /// Draws numbers in this `shape` for each row, and does not wait for the device.
    pub(super) fn draw(&mut self, shape: &[i64], device: Device) -> Draws {
        let rows = self.randoms.iter_mut().map(|random| random::uniform(random, shape));
        let temperature = Tensor::from_slice(&[self.temperature.max(MIN_TEMPERATURE) as f32]);
        let is_greedy = self.temperature < MIN_TEMPERATURE;
        Draws { uniform: stack(rows, 0), temperature, is_greedy }.upload(device)
    }
}

impl Draws {
    /// Samples `[B, …]` tokens from `logits`, `[B, …, vocabulary]`, with the numbers at `index`.
    /// Also returns the probability that each token had.
    pub fn sample_with_confidence(&self, logits: &Tensor, index: i64) -> [Tensor; 2] {
        let mut probabilities = (logits / &self.temperature).softmax(-1, Kind::Float);
        let tokens = inverse_cdf(&probabilities, &self.uniform.select(1, index));
        if self.is_greedy {
            probabilities = logits.softmax(-1, Kind::Float);
        }
        let confidence = probabilities.gather(-1, &tokens.unsqueeze(-1), false).squeeze_dim(-1);
        [tokens, confidence]
    }

    /// Samples a token for each row of `hidden`, `[B, W]`, with the numbers at `index`. Returns the
    /// tokens, `[B]`, and their input vectors plus the `offset`.
    pub fn sample_and_embed(
        &self,
        vocabulary: &Vocabulary,
        hidden: &Tensor,
        index: i64,
        offset: &Tensor,
    ) -> [Tensor; 2] {
        let operator = SampleToken {
            logits: &vocabulary.logits(&layer_norm(hidden)),
            uniform: &self.uniform.select(1, index),
            temperature: &self.temperature,
            table: &vocabulary.inputs,
            offset,
        };
        operator.run()
    }
}
