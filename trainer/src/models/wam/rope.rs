//! Rotary positions, which restart in each cycle. A video token is placed by its latent, row and
//! column, and an action by its step. History has no position, and so is not rotated.

use tch::{Device, Tensor};

use super::{
    config::ModelConfig,
    history,
    window::{ACTIONS, BLOCK, BLOCKS},
};
use crate::nn::Grid;

const BASE: f32 = 10_000.0;

/// Each token has a row, with a cosine and a sine for each pair of channels in each head.
pub struct Rope {
    /// The rows of history come first, and then those of each latent.
    video: Tensor,
    action: Tensor,
    latent_tokens: usize,
}

impl Rope {
    /// `grid` has the tokens of a latent.
    pub fn new(config: &ModelConfig, grid: Grid, device: Device) -> Self {
        let pairs = config.head_size as usize / 2;
        let spatial = pairs / 3;
        let latents = (0..=BLOCKS).flat_map(|latent| {
            grid.positions().flat_map(move |place| {
                let place = place.into_iter().flat_map(move |at| angles(at as usize, spatial));
                angles(latent, pairs - 2 * spatial).chain(place)
            })
        });
        let video = std::iter::repeat_n(0.0, history::TOKENS * pairs).chain(latents);
        let action = (0..ACTIONS).flat_map(|step| angles(step, pairs));
        let table = |angles: Vec<f32>| {
            let angles = Tensor::from_slice(&angles).view([-1, pairs as i64]);
            let head = Tensor::stack(&[angles.cos(), angles.sin()], -1).flatten(1, 2);
            head.repeat([1, config.heads]).to(device)
        };
        let latent_tokens = grid.count() as usize;
        Self { video: table(video.collect()), action: table(action.collect()), latent_tokens }
    }

    pub fn latents(&self, first: usize, count: usize) -> Tensor {
        let start = history::TOKENS + first * self.latent_tokens;
        self.video.narrow(0, start as i64, (count * self.latent_tokens) as i64)
    }

    /// Returns the rows of history, and of a cycle's first `count` latents.
    pub fn history_and_latents(&self, count: usize) -> Tensor {
        self.video.narrow(0, 0, (history::TOKENS + count * self.latent_tokens) as i64)
    }

    pub fn blocks(&self, first: usize, count: usize) -> Tensor {
        self.action.narrow(0, (first * BLOCK) as i64, (count * BLOCK) as i64)
    }
}

/// Returns the rotary angles of a position on one axis, which has `pairs` pairs of channels.
fn angles(position: usize, pairs: usize) -> impl Iterator<Item = f32> {
    (0..pairs).map(move |pair| position as f32 * BASE.powf(-(pair as f32) / pairs as f32))
}
