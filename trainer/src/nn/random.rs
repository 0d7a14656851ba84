//! Random numbers that depend only on the seed, their purpose and the step, so that a resumed
//! run draws exactly what an unbroken one would.

use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};
use rand_distr::StandardNormal;
use tch::Tensor;

use super::ops::vector;

pub type Random = ChaCha8Rng;

/// The numbers are part of the run format: changing one changes what a resumed run draws.
#[derive(Clone, Copy)]
pub enum Purpose {
    AutoencoderWeights = 0,
    AutoencoderBatch = 1,
    ModelWeights = 2,
    ModelBatch = 3,
    Evaluation = 4,
    Play = 5,
    Window = 6,
    Order = 7,
}

pub fn stream(seed: u64, purpose: Purpose, step: u64) -> Random {
    let mut key = [0; 32];
    key[..24].copy_from_slice([seed, purpose as u64, step].map(u64::to_le_bytes).as_flattened());
    Random::from_seed(key)
}

pub fn normal(random: &mut Random, shape: &[i64]) -> Tensor {
    filled(shape, || normal_scalar(random))
}

pub fn normal_scalar(random: &mut Random) -> f32 {
    random.sample(StandardNormal)
}

/// Draws numbers in `[0, 1)`.
pub fn uniform(random: &mut Random, shape: &[i64]) -> Tensor {
    filled(shape, || random.random())
}

fn filled(shape: &[i64], value: impl FnMut() -> f32) -> Tensor {
    let count = shape.iter().product::<i64>() as usize;
    vector(std::iter::repeat_with(value).take(count)).view(shape)
}
