//! Varies a window for training, so that the model also reads other maps and worse video.

use rand::RngExt;
use tch::Tensor;

use super::{config::AugmentConfig, motion::FLOW_CHANNELS};
use crate::nn::{
    Grid,
    random::{Random, normal},
};

/// One window's changes. They depend only on the window's random numbers.
pub struct Augmentation {
    pub contrast: f32,
    /// This is added to the flow, `[steps, FLOW_CHANNELS, rows, columns]`.
    pub flow_noise: Tensor,
}

impl Augmentation {
    pub fn draw(config: AugmentConfig, steps: i64, cells: Grid, mut random: Random) -> Self {
        let is_hidden = random.random_bool(config.hide_pixels);
        let contrast = if is_hidden { 0.0 } else { random.random_range(0.7..1.3) };
        let deviation = config.motion_noise * random.random::<f64>();
        // Compression spoils whole blocks, so neighbouring cells share their noise.
        let coarse =
            normal(&mut random, &[steps, FLOW_CHANNELS, cells.rows / 2, cells.columns / 2])
                * deviation;
        Self { contrast, flow_noise: coarse.upsample_nearest2d(cells.shape(), None, None) }
    }
}
