//! Convolutions that look at the newest frame itself. An autoencoder spends its latent on what is
//! large, but what matters in a game may be a few pixels, such as a far enemy or a cursor.

use tch::{Kind, Tensor};

use crate::nn::{Conv, Params};

pub struct Stem([Conv; 3]);

impl Stem {
    /// The least contrast that a frame is divided by, in levels of a byte.
    const MIN_CONTRAST: f64 = 0.05 * 127.5;

    /// The strides multiply to the 16 pixels of a token.
    pub fn new(params: &mut Params, channels: i64, width: i64) -> Self {
        Self([
            params.strided_conv("stem.0", 3, channels, 2, 1.5),
            params.strided_conv("stem.1", channels, 2 * channels, 2, 1.5),
            params.strided_conv("stem.2", 2 * channels, width, 4, 1.0),
        ])
    }

    /// Maps bytes `[B, count, height, width, 3]` to `[B, count, T, W]`.
    pub fn forward(&self, frames: &Tensor) -> Tensor {
        let [first, second, third] = &self.0;
        let pixels = Self::standardise(&frames.flatten(0, 1)).permute([0, 3, 1, 2]);
        let features = third.forward(&second.forward(&first.forward(&pixels).relu_()).relu_());
        features.flatten(2, 3).transpose(1, 2).unflatten(0, &frames.size()[..2])
    }

    /// Gives a dark scene, such as a menu, as strong a signal as a bright one. It works on whole
    /// rows, since kernels are slow along a dimension of three colours.
    fn standardise(frames: &Tensor) -> Tensor {
        let (_, height, width, colours) = frames.size4().expect("frames have four dimensions");
        let mut rows = frames.flatten(2, 3).to_kind(Kind::Float);
        let columns = rows.mean_dim(1, true, Kind::Float).unflatten(2, [width, colours]);
        rows -= columns.mean_dim(2, false, Kind::Float).repeat([1, 1, width]);
        let count = (height * width * colours) as f64;
        rows /= rows.norm_scalaropt_dim(2, [1, 2], true) / count.sqrt() + Self::MIN_CONTRAST;
        rows.view_as(frames)
    }
}
