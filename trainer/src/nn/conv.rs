//! The convolutions between pixels and cells, for the autoencoder and the tokenizer.

use tch::Tensor;

use crate::nn::params::{Conv, Params};

/// The side, in pixels, of what one cell stands for.
pub const CELL: i64 = 8;

/// Each half is a linear map of cells, which learns the coarse picture in a few steps, plus a
/// convolutional path for the rest. Convolutions run at a quarter and an eighth of the size.
pub struct Halves {
    encoder: Half,
    decoder: Half,
}

struct Half {
    linear: Conv,
    entry: Conv,
    first: Residual,
    middle: Conv,
    second: Residual,
    exit: Conv,
}

struct Residual(Conv, Conv);

impl Residual {
    fn new(params: &mut Params, name: &str, width: i64) -> Self {
        let inner = params.conv(&format!("{name}.inner"), width, width, 3, 1.0);
        Self(inner, params.conv(&format!("{name}.outer"), width, width, 1, 0.5))
    }

    fn apply(&self, x: &Tensor) -> Tensor {
        x + self.1.apply(&self.0.apply(&x.silu()).silu())
    }
}

impl Halves {
    pub fn new(params: &mut Params, width: i64, channels: i64) -> Self {
        let (fine, coarse) = (width, 2 * width);
        let (cell_values, quarter_cell_values) = (3 * CELL * CELL, 3 * CELL * CELL / 4);
        let encoder = Half {
            linear: params.conv("encoder.linear", cell_values, channels, 1, 1.0),
            entry: params.conv("encoder.entry", quarter_cell_values, fine, 1, 1.0),
            first: Residual::new(params, "encoder.first", fine),
            middle: params.conv("encoder.middle", 4 * fine, coarse, 1, 1.0),
            second: Residual::new(params, "encoder.second", coarse),
            exit: params.conv("encoder.exit", coarse, channels, 3, 0.1),
        };
        let decoder = Half {
            linear: params.conv("decoder.linear", channels, cell_values, 1, 0.1),
            entry: params.conv("decoder.entry", channels, coarse, 3, 1.0),
            first: Residual::new(params, "decoder.first", coarse),
            middle: params.conv("decoder.middle", coarse, 4 * fine, 1, 1.0),
            second: Residual::new(params, "decoder.second", fine),
            exit: params.conv("decoder.exit", fine, quarter_cell_values, 3, 0.1),
        };
        Self { encoder, decoder }
    }

    pub fn encode(&self, pixels: &Tensor) -> Tensor {
        let half = &self.encoder;
        let fine = half.first.apply(&half.entry.apply(&pixels.pixel_unshuffle(CELL / 2)));
        let coarse = half.second.apply(&half.middle.apply(&fine.pixel_unshuffle(2)));
        half.exit.apply(&coarse.silu()) + half.linear.apply(&pixels.pixel_unshuffle(CELL))
    }

    pub fn decode(&self, latents: &Tensor) -> Tensor {
        let half = &self.decoder;
        let coarse = half.first.apply(&half.entry.apply(latents));
        let fine = half.second.apply(&half.middle.apply(&coarse).pixel_shuffle(2));
        half.exit.apply(&fine.silu()).pixel_shuffle(CELL / 2)
            + half.linear.apply(latents).pixel_shuffle(CELL)
    }
}
