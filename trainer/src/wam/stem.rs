//! A trained view of the newest frame. An autoencoder spends its latent on what is large, and
//! what matters in a game may be a few pixels: a far enemy, or a cursor.

use tch::Tensor;

use crate::{
    autoencoder::to_pixels,
    params::{Conv, Params},
};

pub struct Stem([Conv; 3]);

impl Stem {
    /// Its strides come to the 16 pixels of a token.
    pub fn new(params: &mut Params, channels: i64, width: i64) -> Self {
        Self([
            params.shrinking_conv("stem.0", [3, channels], 2, 1.5),
            params.shrinking_conv("stem.1", [channels, 2 * channels], 2, 1.5),
            params.shrinking_conv("stem.2", [2 * channels, width], 4, 1.0),
        ])
    }

    /// Bytes `[B, H, W, 3]` to `[B, 1, T, width]`.
    pub fn apply(&self, frame: &Tensor) -> Tensor {
        let [first, second, third] = &self.0;
        let features = third.apply(&second.apply(&first.apply(&to_pixels(frame)).relu()).relu());
        features.flatten(2, 3).transpose(1, 2).unsqueeze(1)
    }
}
