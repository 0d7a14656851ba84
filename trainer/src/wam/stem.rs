//! A trained view of the newest frame. An autoencoder spends its latent on what is large, and
//! what matters in a game may be a few pixels: a far enemy, or a cursor.

use tch::{Kind, Tensor};

use crate::{
    autoencoder::to_pixels,
    params::{Conv, Params},
};

const LEAST_CONTRAST: f64 = 0.05;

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
        // So that a dark scene, such as a menu, gives as strong a signal as a bright one.
        let pixels = to_pixels(frame);
        let centred = &pixels - pixels.mean_dim([2, 3].as_slice(), true, Kind::Float);
        let pixels =
            &centred / (centred.std_dim([1, 2, 3].as_slice(), false, true) + LEAST_CONTRAST);
        let [first, second, third] = &self.0;
        let features = third.apply(&second.apply(&first.apply(&pixels).relu()).relu());
        features.flatten(2, 3).transpose(1, 2).unsqueeze(1)
    }
}
