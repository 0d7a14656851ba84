//! Finds motion to the nearest pixel, by trying every shift within a reach.

use tch::{Kind, Tensor};

use super::pictures::{FAINT, as_flow, blurred, pooled, warp_back};
use crate::nn::{Grid, split, stack};

/// The search of the whole picture runs at this size, and reaches so many pixels across and down.
const COARSE: Grid = Grid { rows: 24, columns: 24 };
const COARSE_REACH: [i64; 2] = [9, 3];
/// The search of each cell reaches this share of the picture's width and height, each way.
const CELL_REACH: f64 = 1.0 / 12.0;
/// A pixel that changed by less than this share of the mean change hardly counts in the search of
/// the whole picture. That keeps a HUD, which never moves, from holding the picture in place.
const STILL_SHARE: f64 = 0.05;
/// These costs for each pixel of a shift settle a tie, as in a blank picture, for the smaller shift.
const COARSE_SHIFT_COST: f64 = 0.002;
const CELL_SHIFT_COST: f64 = 0.01;

/// Returns the shift that best matches each pair, as a flow of one pixel. Also returns every shift's
/// cost, as a picture.
pub fn whole_picture(pairs: &Tensor) -> (Tensor, Tensor) {
    let [before, after] = split(&pairs.adaptive_avg_pool2d(COARSE.shape()), 1);
    let change = (&after - &before).abs();
    let mean_change = change.mean_dim([2, 3].as_slice(), true, None);
    let weight = &change / (&change + &mean_change * STILL_SHARE + FAINT / 10.0);

    // The weight is 0 outside the picture.
    let [across, down] = COARSE_REACH;
    let shifted = |x: &Tensor| all_shifts(&x.constant_pad_nd([across, across, down, down]), COARSE);
    let errors = (shifted(&after) - before.unsqueeze(1)).abs_();
    let errors = &errors / (&errors + (mean_change + FAINT).unsqueeze(1));
    let weights = shifted(&weight) * weight.unsqueeze(1);
    let sum = |x: &Tensor| x.sum_dim_intlist([3, 4].as_slice(), false, None);
    // A shift under which nothing overlaps costs as much as a chance match.
    let costs = (sum(&(errors * &weights)) + 1.0) / (sum(&weights) + 2.0);

    let (shifts, lengths) = list_shifts(COARSE_REACH, pairs);
    let best = (costs.flatten(1, 2) + lengths * COARSE_SHIFT_COST).argmin(1, false);
    let shift = as_flow(&shifts.index_select(0, &best).view([-1, 2, 1, 1]), COARSE);
    let centred = &costs - costs.mean_dim([1, 2].as_slice(), true, None);
    (shift, centred.unsqueeze(1) * 10.0)
}

/// Searches around `shift`. Returns each cell's flow, and how far its best match stood out.
pub fn each_cell(pairs: &Tensor, shift: &Tensor, cells: Grid) -> (Tensor, Tensor) {
    let size = Grid::of(pairs);
    let Grid { rows: down, columns: across } = size.map(cell_reach);
    let [before, after] = split(pairs, 1);
    let (after, _) = warp_back(&after, shift);
    let shifted = all_shifts(&after.replication_pad2d([across, across, down, down]), size);
    let errors =
        pooled(&(shifted - before.unsqueeze(1)).abs_().flatten(1, 2), size.rows / cells.rows);

    let (shifts, lengths) = list_shifts([across, down], pairs);
    let costs = blurred(&errors) + errors * 0.3 + lengths.view([-1, 1, 1]) * CELL_SHIFT_COST;
    let (least, best) = costs.min_dim(1, true);
    let offsets = shifts.index(&[Some(best.squeeze_dim(1))]).permute([0, 3, 1, 2]);
    let flow = shift + as_flow(&offsets, size);
    // A lone cell that disagrees with its neighbours has matched by chance.
    let neighbours = flow.replication_pad2d([1; 4]).unfold(2, 3, 1).unfold(3, 3, 1).flatten(-2, -1);
    let (sorted, _) = neighbours.sort(-1, false);
    (sorted.select(-1, 4), (costs.mean_dim(1, true, None) - least) * 2.0)
}

/// Estimates the numbers that the searches hold at once for one pair of pictures of this size.
pub fn activations(size: Grid) -> i64 {
    let coarse_shifts: i64 = COARSE_REACH.map(|reach| 2 * reach + 1).iter().product();
    4 * coarse_shifts * COARSE.count()
        + 3 * size.map(|side| (2 * cell_reach(side) + 1) * side).count()
}

fn cell_reach(side: i64) -> i64 {
    (side as f64 * CELL_REACH).ceil() as i64
}

/// Returns a view `[N, shifts down, shifts across, H, W]` of one padded channel.
fn all_shifts(padded: &Tensor, size: Grid) -> Tensor {
    padded.squeeze_dim(1).unfold(1, size.rows, 1).unfold(2, size.columns, 1)
}

/// Returns the shifts of [`all_shifts`] in pixels, `[shifts, 2]`, and their lengths.
fn list_shifts(reach: [i64; 2], like: &Tensor) -> (Tensor, Tensor) {
    let offsets =
        reach.map(|own| Tensor::arange_start(-own, own + 1, (Kind::Float, like.device())));
    let shifts = stack(Tensor::meshgrid_indexing(&offsets, "xy"), 2).flatten(0, 1);
    let lengths = shifts.norm_scalaropt_dim(2, 1, false);
    (shifts, lengths)
}
