//! Operations on pictures, `[N, C, side, side]`, that the stages of measuring motion share.
//!
//! A flow is such a picture with two channels, right and down, in which the picture's side is 2.

use tch::{Kind, Tensor};

use crate::nn::{split, stack};

/// A third of a grey level.
pub const FAINT: f64 = 1.3e-3;

/// Maps bytes `[N, side, side, 3]` to one channel from 0 to 1.
pub fn grey_at_half_size(frames: &Tensor) -> Tensor {
    let [red, green, blue] = split(frames, -1);
    let sum = red.to_kind(Kind::Float) + green + blue;
    pooled(&sum.permute([0, 3, 1, 2]), 2) / (3.0 * 255.0)
}

/// Gives all detail the same strength, so that dim grass counts as much as a bright HUD.
pub fn local_contrast(x: &Tensor) -> Tensor {
    let detail = x - blurred(&blurred(x));
    &detail / (blurred(&blurred(&detail.abs())) + 1.5 * FAINT)
}

/// Returns the mean of each three by three pixels.
pub fn blurred(x: &Tensor) -> Tensor {
    let side = x.size()[3];
    let sum_along =
        |x: &Tensor, dim| x.narrow(dim, 0, side) + x.narrow(dim, 1, side) + x.narrow(dim, 2, side);
    sum_along(&sum_along(&x.replication_pad2d([1; 4]), 3), 2) / 9.0
}

/// Returns the mean of each square of this side.
pub fn pooled(x: &Tensor, side: i64) -> Tensor {
    x.avg_pool2d([side; 2], [side; 2], [0; 2], false, true, None)
}

pub fn resized(x: &Tensor, side: i64) -> Tensor {
    x.upsample_bilinear2d([side; 2], false, None, None)
}

/// Returns the positions of the pixels' centres, `[2, side, side]`, from −1 to 1.
pub fn centres(side: i64, like: &Tensor) -> Tensor {
    let along =
        (Tensor::arange(side, (Kind::Float, like.device())) + 0.5) * (2.0 / side as f64) - 1.0;
    stack(Tensor::meshgrid_indexing(&[&along, &along], "xy"), 0)
}

/// Moves a later picture back along `flow`. Also returns which pixels came from inside the picture.
pub fn warp_back(after: &Tensor, flow: &Tensor) -> (Tensor, Tensor) {
    let side = after.size()[3];
    let grid = resized(flow, side) + centres(side, flow);
    let (bilinear, border) = (0, 1);
    let [x, y] = split(&grid.abs(), 1);
    (
        after.grid_sampler(&grid.permute([0, 2, 3, 1]), bilinear, border, false),
        x.maximum(&y).lt(1.0),
    )
}
