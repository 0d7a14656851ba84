//! Measures how each part of the picture moved since the frame before. This has no weights, so it
//! is as good on a new map as on a known one, and training measures each frame only once.
//!
//! A search over shifts of the whole picture finds a fast turn. Lucas and Kanade's method (1981) then
//! refines that shift for each cell, from a coarse picture to a finer one.

use tch::{Device, Kind, Tensor};

use crate::nn::{CELL, cat, in_batches, split, stack};

/// A cell's flow to the right and down comes first. The other channels say how far to trust it: the
/// cell's texture, its change before and after the flow is undone, and the search's costs.
pub const CHANNELS: i64 = 6;
pub const FLOW_CHANNELS: i64 = 2;
/// Flow is given in hundredths of the picture's side, and `grid_sampler` counts a side as 2.
const HUNDREDTHS: f64 = 50.0;

/// The search runs on a picture of this side, and reaches so many of its pixels across and down.
const SEARCH_SIDE: i64 = 24;
const SEARCH_REACH: [i64; 2] = [9, 3];
const SHIFTS: [i64; 2] = [2 * SEARCH_REACH[0] + 1, 2 * SEARCH_REACH[1] + 1];
/// A pixel that changed by less than this share of the mean change hardly counts in the search.
/// That keeps a HUD, which never moves, from holding the picture in place.
const STILL_SHARE: f64 = 0.05;
/// This cost for each pixel of a shift settles a tie, as in a blank picture, for the smaller shift.
const SHIFT_COST: f64 = 0.002;
/// This squared gradient is added to each cell's, so that a blank cell keeps the flow that it had.
const DAMPING: f64 = 3e-6;
/// A third of a grey level. Changes are measured against it, on a logarithmic scale.
const FAINT: f64 = 1.3e-3;

/// Maps consecutive frames, bytes `[N + 1, side, side, 3]`, to the motion that led to each but the
/// first, `[N, CHANNELS, side / 8, side / 8]`.
pub fn measure(frames: &Tensor, device: Device) -> Tensor {
    let grey = frames.to_kind(Kind::Float).mean_dim(-1, false, None).unsqueeze(1) / 255.0;
    let fine = grey.avg_pool2d([2, 2], [2, 2], [0, 0], false, true, None);
    let pairs = cat([fine.slice(0, 0, -1, 1), fine.slice(0, 1, None, 1)], 1);
    // Small batches stay in a CPU's cache, so this claims more than the search's few copies.
    let activations = 64 * SHIFTS[0] * SHIFTS[1] * SEARCH_SIDE.pow(2);
    let activations = if device.is_cuda() { activations / 8 } else { activations };
    // The cache holds half precision, and a run must not depend on whether it was cached.
    in_batches(&pairs, device, activations, |pairs| between(pairs).to_kind(Kind::Half))
}

/// `pairs` has an earlier and a later grey picture as its two channels, at half the side.
fn between(pairs: &Tensor) -> Tensor {
    let side = pairs.size()[3];
    let cells = 2 * side / CELL;
    let (shift, costs) = search(&pairs.adaptive_avg_pool2d([SEARCH_SIDE; 2]));
    let mut flow = shift.view([-1, 2, 1, 1]).expand([-1, 2, cells, cells], false);
    let coarse_sides = [side / 4, side / 2].into_iter().filter(|&side| side >= SEARCH_SIDE);
    for side in coarse_sides.chain([side]) {
        flow = refine(&pairs.adaptive_avg_pool2d([side; 2]), &flow).flow;
    }
    let Refined { flow, texture, residual } = refine(pairs, &flow);

    let [before, after] = split(pairs, 1);
    let change = (after - before).square().adaptive_avg_pool2d([cells; 2]);
    let levels = (cat([texture, change, residual], 1) / FAINT.powi(2)).log1p() / 4.0;
    cat([flow * HUNDREDTHS, levels, resized(&costs, cells)], 1)
}

/// Returns the shift `[N, 2]` that best matches the pictures, and every shift's cost as a picture.
fn search(pairs: &Tensor) -> (Tensor, Tensor) {
    let [across, down] = SEARCH_REACH;
    let [before, after] = split(pairs, 1);
    let change = (&after - &before).abs();
    let mean_change = change.mean_dim([2, 3].as_slice(), true, None);
    let weight = &change / (&change + &mean_change * STILL_SHARE + FAINT / 10.0);

    // These are [N, shifts down, shifts across, H, W], and the weight is 0 outside the picture.
    let shifted = |x: &Tensor| {
        let padded = x.squeeze_dim(1).constant_pad_nd([across, across, down, down]);
        padded.unfold(1, SEARCH_SIDE, 1).unfold(2, SEARCH_SIDE, 1)
    };
    let errors = (shifted(&after) - before.unsqueeze(1)).abs();
    let errors = &errors / (&errors + (mean_change + FAINT).unsqueeze(1));
    let weights = shifted(&weight) * weight.unsqueeze(1);
    let sum = |x: &Tensor| x.sum_dim_intlist([3, 4].as_slice(), false, None);
    // A shift under which nothing overlaps costs as much as a chance match.
    let costs = (sum(&(errors * &weights)) + 1.0) / (sum(&weights) + 2.0);

    let offsets =
        |reach: i64| Tensor::arange_start(-reach, reach + 1, (Kind::Float, pairs.device()));
    let shifts = stack(Tensor::meshgrid_indexing(&[offsets(across), offsets(down)], "xy"), 2);
    let shifts = shifts.flatten(0, 1);
    let lengths = shifts.norm_scalaropt_dim(2, 1, false);
    let best = (costs.flatten(1, 2) + lengths * SHIFT_COST).argmin(1, false);
    let centred = &costs - costs.mean_dim([1, 2].as_slice(), true, None);
    (shifts.index_select(0, &best) * (2.0 / SEARCH_SIDE as f64), centred.unsqueeze(1) * 10.0)
}

struct Refined {
    flow: Tensor,
    /// The mean squared gradient in the direction in which it is weakest, roughly.
    texture: Tensor,
    /// The mean squared change that the flow before this step did not explain.
    residual: Tensor,
}

/// Takes one step of Lucas and Kanade's method, in a window of three by three cells.
fn refine(pairs: &Tensor, flow: &Tensor) -> Refined {
    let side = pairs.size()[3];
    let pixel = 2.0 / side as f64;
    let [before, after] = split(pairs, 1);
    let centres = (Tensor::arange(side, (Kind::Float, pairs.device())) + 0.5) * pixel - 1.0;
    let grid =
        resized(flow, side) + stack(Tensor::meshgrid_indexing(&[&centres, &centres], "xy"), 0);
    let (bilinear, border) = (0, 1);
    let undone = after.grid_sampler(&grid.permute([0, 2, 3, 1]), bilinear, border, false);
    let [x, y] = split(&grid.abs(), 1);
    let is_inside = x.maximum(&y).lt(1.0);

    let padded = ((&before + &undone) / 4.0).replication_pad2d([1; 4]);
    let neighbour = |down: i64, across: i64| padded.narrow(2, down, side).narrow(3, across, side);
    let dx = (neighbour(1, 2) - neighbour(1, 0)) * &is_inside;
    let dy = (neighbour(2, 1) - neighbour(0, 1)) * &is_inside;
    let dt = (before - undone) * is_inside;
    let products = cat([&dx * &dx, &dx * &dy, &dy * &dy, &dx * &dt, &dy * &dt, &dt * &dt], 1);
    let in_cells = products.adaptive_avg_pool2d([flow.size()[3]; 2]);
    let in_windows =
        in_cells.narrow(1, 0, 5).avg_pool2d([3, 3], [1, 1], [1, 1], false, false, None);

    let [xx, xy, yy, xt, yt] = split(&in_windows, 1);
    let [xx, yy] = [xx + DAMPING, yy + DAMPING];
    let determinant = (&xx * &yy - xy.square()).clamp_min(DAMPING.powi(2));
    let step = cat([&yy * &xt - &xy * &yt, &xx * &yt - &xy * &xt], 1) / &determinant;
    Refined {
        // The gradient says nothing of what is more than a pixel away.
        flow: flow + step.clamp(-1.0, 1.0) * pixel,
        texture: determinant / (xx + yy),
        residual: in_cells.narrow(1, 5, 1),
    }
}

fn resized(x: &Tensor, side: i64) -> Tensor {
    x.upsample_bilinear2d([side, side], false, None, None)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::nn::random::{Purpose, stream, uniform};

    #[test]
    fn slow_and_fast_pans_are_measured_behind_a_hud_that_stays() {
        let mut random = stream(0, Purpose::Evaluation, 0);
        let panorama = resized(&uniform(&mut random, &[1, 3, 32, 32]), 256).squeeze_dim(0);
        let panorama = (panorama.permute([1, 2, 0]) * 255.0).to_kind(Kind::Uint8);
        let corners = [[100, 100], [100, 100], [101, 100], [75, 102], [80, 93]];
        let frames = stack(corners.map(|[x, y]| panorama.narrow(0, y, 96).narrow(1, x, 96)), 0);
        let hud = (uniform(&mut random, &[16, 96, 3]) * 255.0).to_kind(Kind::Uint8);
        frames.narrow(1, 80, 16).copy_(&hud);

        let motion = measure(&frames, Device::Cpu).to_kind(Kind::Float);
        assert_eq!(motion.size(), [4, CHANNELS, 12, 12]);
        let pixels = motion.narrow(1, 0, FLOW_CHANNELS).select(2, 4).select(2, 5) * 0.96;
        let expected = Tensor::from_slice2(&[[0f32, 0.0], [-1.0, 0.0], [26.0, -2.0], [-5.0, 9.0]]);
        assert!(pixels.allclose(&expected, 0.0, 0.15, false), "{pixels}");
    }
}
