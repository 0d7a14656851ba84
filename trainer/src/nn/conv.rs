//! The convolutional encoder and decoder that the autoencoder and the tokenizer are built from.
//!
//! Each is a linear map of cells, which learns the coarse picture in a few updates, plus a
//! convolutional path for the detail. The convolutions run at a quarter and an eighth of the size.

use tch::{Kind, Tensor};

use super::params::{Conv, Params};

/// The side, in pixels, of the square that one cell of a latent stands for.
pub const CELL: i64 = 8;
const CELL_VALUES: i64 = 3 * CELL * CELL;

/// Whatever type their convolutions compute in, both networks return f32.
pub struct Encoder(Layers);
pub struct Decoder(Layers);

struct Layers {
    linear: Conv,
    entry: Conv,
    first: Residual,
    middle: Conv,
    second: Residual,
    exit: Conv,
}

/// Estimates the activations that an encoder or decoder of this `width` holds at once for one cell.
pub fn activations_per_cell(width: i64) -> i64 {
    16 * width + 4 * CELL_VALUES
}

impl Encoder {
    pub fn new(params: &mut Params, width: i64, channels: i64) -> Self {
        Self(Layers {
            linear: params.conv("encoder.linear", CELL_VALUES, channels, 1, 1.0),
            entry: params.conv("encoder.entry", CELL_VALUES / 4, width, 1, 1.0),
            first: Residual::new(params, "encoder.first", width),
            middle: params.conv("encoder.middle", 4 * width, 2 * width, 1, 1.0),
            second: Residual::new(params, "encoder.second", 2 * width),
            exit: params.conv("encoder.exit", 2 * width, channels, 3, 0.1),
        })
    }

    /// Maps pixels `[N, 3, H, W]` to latents `[N, channels, H / 8, W / 8]`.
    pub fn forward(&self, pixels: &Tensor) -> Tensor {
        let Layers { linear, entry, first, middle, second, exit } = &self.0;
        let fine = first.forward(&entry.forward(&channels_last(pixels.pixel_unshuffle(CELL / 2))));
        let coarse = second.forward(&middle.forward(&channels_last(fine.pixel_unshuffle(2))));
        let detail = exit.forward(&coarse.silu()).to_kind(Kind::Float);
        detail + linear.forward(&channels_last(pixels.pixel_unshuffle(CELL)))
    }
}

impl Decoder {
    pub fn new(params: &mut Params, width: i64, channels: i64) -> Self {
        Self(Layers {
            linear: params.conv("decoder.linear", channels, CELL_VALUES, 1, 0.1),
            entry: params.conv("decoder.entry", channels, 2 * width, 3, 1.0),
            first: Residual::new(params, "decoder.first", 2 * width),
            middle: params.conv("decoder.middle", 2 * width, 4 * width, 1, 1.0),
            second: Residual::new(params, "decoder.second", width),
            exit: params.conv("decoder.exit", width, CELL_VALUES / 4, 3, 0.1),
        })
    }

    pub fn forward(&self, latents: &Tensor) -> Tensor {
        let Layers { linear, entry, first, middle, second, exit } = &self.0;
        let latents = &channels_last(latents.shallow_clone());
        let coarse = first.forward(&entry.forward(latents));
        let fine = second.forward(&channels_last(middle.forward(&coarse).pixel_shuffle(2)));
        let detail = exit.forward(&fine.silu()).pixel_shuffle(CELL / 2).to_kind(Kind::Float);
        detail + linear.forward(latents).pixel_shuffle(CELL)
    }
}

/// Lays `[N, C, H, W]` out with its channels side by side, as fast convolutions need. A shuffle of
/// pixels keeps that layout on a CPU, but not on a GPU.
fn channels_last(x: Tensor) -> Tensor {
    x.permute([0, 2, 3, 1]).contiguous().permute([0, 3, 1, 2])
}

struct Residual(Conv, Conv);

impl Residual {
    fn new(params: &mut Params, name: &str, width: i64) -> Self {
        let inner = params.conv(&format!("{name}.inner"), width, width, 3, 1.0);
        Self(inner, params.conv(&format!("{name}.outer"), width, width, 1, 0.5))
    }

    fn forward(&self, x: &Tensor) -> Tensor {
        x + self.1.forward(&self.0.forward(&x.silu()).silu())
    }
}
