//! Lucas and Kanade's method, which finds the part of a pixel by which a flow is still wrong.

use tch::Tensor;

use super::pictures::{as_flow, blurred, pooled, warp_back};
use crate::nn::{Grid, cat, split};

/// This is added to each cell's squared gradient, so that a blank cell keeps the flow that it had.
const DAMPING: f64 = 0.01;

/// Returns the improved flow, and each cell's mean squared change that `flow` did not explain.
pub fn step(pairs: &Tensor, flow: &Tensor) -> (Tensor, Tensor) {
    let size = Grid::of(pairs);
    let [before, after] = split(pairs, 1);
    let (after, is_inside) = warp_back(&after, flow);
    let padded = ((&before + &after) / 4.0).replication_pad2d([1; 4]);
    let neighbour =
        |down: i64, across: i64| padded.narrow(2, down, size.rows).narrow(3, across, size.columns);
    let dx = (neighbour(1, 2) - neighbour(1, 0)) * &is_inside;
    let dy = (neighbour(2, 1) - neighbour(0, 1)) * &is_inside;
    let dt = (before - after) * is_inside;
    let products = cat([&dx * &dx, &dx * &dy, &dy * &dy, &dx * &dt, &dy * &dt, &dt * &dt], 1);
    let in_cells = pooled(&products, size.columns / flow.size()[3]);

    // Each cell solves two equations, in which its neighbours count as much as it does.
    let [xx, xy, yy, xt, yt, _] = split(&((blurred(&in_cells) + &in_cells) / 2.0), 1);
    let [xx, yy] = [xx + DAMPING, yy + DAMPING];
    let determinant = &xx * &yy - xy.square();
    let pixels = cat([&yy * &xt - &xy * &yt, &xx * &yt - &xy * &xt], 1) / determinant;
    // The gradient says nothing of what is more than a pixel away.
    (flow + as_flow(&pixels.clamp(-1.0, 1.0), size), in_cells.narrow(1, 5, 1))
}
