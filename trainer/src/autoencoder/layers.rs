//! The encoder and the decoder.
//!
//! Each is a linear map of cells, which learns the coarse picture in a few updates, plus residual
//! blocks for the detail. The blocks run on the cells, and on the quarters of the cells.

use tch::{Kind, Tensor};

use super::Architecture;
use crate::nn::{Conv, Grid, Params};

pub struct Encoder(Layers);

pub struct Decoder {
    layers: Layers,
    /// With a background, each cell also learns a vector of its own, `[2 width, rows, columns]`.
    places: Option<Tensor>,
}

struct Layers {
    cell: i64,
    linear: Conv,
    entry: Conv,
    first: Blocks,
    middle: Conv,
    second: Blocks,
    exit: Conv,
}

impl Encoder {
    pub fn new(params: &mut Params, architecture: Architecture) -> Self {
        let Architecture { cell, channels, width, blocks, .. } = architecture;
        let cell_values = 3 * cell * cell;
        Self(Layers {
            cell,
            linear: params.conv("encoder.linear", cell_values, channels, 1, 1.0),
            entry: params.conv("encoder.entry", cell_values / 4, width, 1, 1.0),
            first: Blocks::new(params, "encoder.first", width, blocks),
            middle: params.conv("encoder.middle", 4 * width, 2 * width, 1, 1.0),
            second: Blocks::new(params, "encoder.second", 2 * width, blocks),
            exit: params.conv("encoder.exit", 2 * width, channels, 3, 0.1),
        })
    }

    pub fn forward(&self, pixels: &Tensor) -> Tensor {
        let Layers { cell, linear, entry, first, middle, second, exit } = &self.0;
        let fine = first.forward(entry.forward(&channels_last(pixels.pixel_unshuffle(cell / 2))));
        let coarse = second.forward(middle.forward(&channels_last(fine.pixel_unshuffle(2))));
        let detail = exit.forward(&coarse.silu()).to_kind(Kind::Float);
        detail + linear.forward(&channels_last(pixels.pixel_unshuffle(*cell)))
    }
}

impl Decoder {
    pub fn new(params: &mut Params, architecture: Architecture) -> Self {
        let Architecture { picture, cell, channels, width, blocks, background } = architecture;
        let cell_values = 3 * cell * cell;
        let layers = Layers {
            cell,
            linear: params.conv("decoder.linear", channels, cell_values, 1, 0.1),
            entry: params.conv("decoder.entry", channels, 2 * width, 3, 1.0),
            first: Blocks::new(params, "decoder.first", 2 * width, blocks),
            middle: params.conv("decoder.middle", 2 * width, 4 * width, 1, 1.0),
            second: Blocks::new(params, "decoder.second", width, blocks),
            exit: params.conv("decoder.exit", width, cell_values / 4, 3, 0.1),
        };
        let Grid { rows, columns } = Grid::new(picture, cell);
        let places = || params.constant("decoder.places", &[2 * width, rows, columns], 0.0);
        Self { layers, places: background.then(places) }
    }

    pub fn forward(&self, latents: &Tensor) -> Tensor {
        let Layers { cell, linear, entry, first, middle, second, exit } = &self.layers;
        let latents = &channels_last(latents.shallow_clone());
        let placed = self.places.iter().fold(entry.forward(latents), |cells, own| cells + own);
        let coarse = first.forward(placed);
        let fine = second.forward(channels_last(middle.forward(&coarse).pixel_shuffle(2)));
        let detail = exit.forward(&fine.silu()).pixel_shuffle(cell / 2).to_kind(Kind::Float);
        detail + linear.forward(latents).pixel_shuffle(*cell)
    }
}

/// Lays `[N, C, H, W]` out with its channels side by side, as fast convolutions need. A shuffle of
/// pixels keeps that layout on a CPU, but not on a GPU.
fn channels_last(x: Tensor) -> Tensor {
    x.permute([0, 2, 3, 1]).contiguous().permute([0, 3, 1, 2])
}

/// Residual blocks, each with an inner and an outer convolution.
struct Blocks(Vec<[Conv; 2]>);

impl Blocks {
    fn new(params: &mut Params, name: &str, width: i64, count: i64) -> Self {
        let block = |index| {
            let name = if index == 0 { name.into() } else { format!("{name}_{index}") };
            let inner = params.conv(&format!("{name}.inner"), width, width, 3, 1.0);
            [inner, params.conv(&format!("{name}.outer"), width, width, 1, 0.5)]
        };
        Self((0..count).map(block).collect())
    }

    fn forward(&self, x: Tensor) -> Tensor {
        self.0
            .iter()
            .fold(x, |x, [inner, outer]| &x + outer.forward(&inner.forward(&x.silu()).silu()))
    }
}
