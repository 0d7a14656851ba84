//! Operations on pictures, `[N, C, H, W]`, that the stages of measuring motion share.
//!
//! A flow is such a picture with two channels, right and down, in which the picture's width and
//! its height are each 2.

use tch::{Kind, Tensor};

use crate::nn::{Grid, cat, split, stack};

/// A third of a grey level.
pub const FAINT: f64 = 1.3e-3;

/// Maps bytes `[N, H, W, 3]` to one channel from 0 to 1.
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
    let sum_along = |x: &Tensor, dim: i64| {
        let length = x.size()[dim as usize] - 2;
        x.narrow(dim, 0, length) + x.narrow(dim, 1, length) + x.narrow(dim, 2, length)
    };
    sum_along(&sum_along(&x.replication_pad2d([1; 4]), 3), 2) / 9.0
}

/// Returns the mean of each square of this side.
pub fn pooled(x: &Tensor, side: i64) -> Tensor {
    x.avg_pool2d([side; 2], [side; 2], [0; 2], false, true, None)
}

pub fn resized(x: &Tensor, size: Grid) -> Tensor {
    x.upsample_bilinear2d(size.shape(), false, None, None)
}

/// Returns the positions of the pixels' centres, `[2, H, W]`, from −1 to 1.
pub fn centres(size: Grid, like: &Tensor) -> Tensor {
    let along = |side: i64| {
        (Tensor::arange(side, (Kind::Float, like.device())) + 0.5) * (2.0 / side as f64) - 1.0
    };
    stack(Tensor::meshgrid_indexing(&[along(size.columns), along(size.rows)], "xy"), 0)
}

/// Turns shifts `[N, 2, …]`, in the pixels of a picture of this `size`, into a flow.
pub fn as_flow(shifts: &Tensor, size: Grid) -> Tensor {
    let [across, down] = split(shifts, 1);
    cat([across * (2.0 / size.columns as f64), down * (2.0 / size.rows as f64)], 1)
}

/// Moves a later picture back along `flow`. Also returns which pixels came from inside the picture.
pub fn warp_back(after: &Tensor, flow: &Tensor) -> (Tensor, Tensor) {
    let size = Grid::of(after);
    let grid = resized(flow, size) + centres(size, flow);
    let (bilinear, border) = (0, 1);
    let [x, y] = split(&grid.abs(), 1);
    (
        after.grid_sampler(&grid.permute([0, 2, 3, 1]), bilinear, border, false),
        x.maximum(&y).lt(1.0),
    )
}
