//! Measures how each part of the picture moved since the frame before. This has no weights, so it
//! is as good on a new map as on a known one, and training measures each frame only once. A
//! trained run depends on these very numbers, so a change here is a change of the run's format.
//!
//! A search over shifts of the whole picture finds a fast turn. A second search finds how each cell
//! differs from that shift, and Lucas and Kanade's method (1981) refines it to a part of a pixel.

pub mod pictures;
mod refine;
mod search;

use tch::{Device, Kind, Tensor};

use self::pictures::{FAINT, grey_at_half_size, local_contrast, resized};
use crate::nn::{Grid, cat, in_batches, split};

/// Motion is measured in squares of this many pixels a side.
pub const CELL: i64 = 8;
/// A cell's flow to the right and down comes first. The other channels say how far to trust it: how
/// clear its match was, how much it changed, how much of that the flow leaves unexplained, and the
/// cost of each shift of the whole picture.
pub const CHANNELS: i64 = 6;
pub const FLOW_CHANNELS: i64 = 2;
/// Flow is given in hundredths of the width or the height, and `grid_sampler` counts either as 2.
const HUNDREDTHS: f64 = 50.0;
/// A CPU is fastest with so few pairs at a time that the work stays in its cache.
const PAIRS_ON_CPU: i64 = 8;

/// Maps consecutive frames, bytes `[N + 1, H, W, 3]`, to the motion that led to each but the
/// first, `[N, CHANNELS, H / 8, W / 8]`.
pub fn measure(frames: &Tensor, device: Device) -> Tensor {
    let grey = grey_at_half_size(frames);
    let pairs = cat([grey.slice(0, 0, -1, 1), grey.slice(0, 1, None, 1)], 1);
    let motion = match device {
        Device::Cpu => cat(pairs.split(PAIRS_ON_CPU, 0).iter().map(between), 0),
        _ => in_batches(&pairs, device, search::activations(Grid::of(&grey)), between),
    };
    // The cache holds half precision, and a run must not depend on whether it was cached.
    motion.to_kind(Kind::Half)
}

/// `pairs` has an earlier and a later grey picture as its two channels.
fn between(pairs: &Tensor) -> Tensor {
    let cells = Grid::of(pairs).map(|side| 2 * side / CELL);
    let (shift, costs) = search::whole_picture(pairs);
    let contrasts = local_contrast(pairs);
    let (flow, clarity) = search::each_cell(&contrasts, &shift, cells);
    let (flow, _) = refine::step(&contrasts, &flow);
    let (flow, residual) = refine::step(&contrasts, &flow);

    let [before, after] = split(pairs, 1);
    let change =
        ((after - before) / FAINT).square().adaptive_avg_pool2d(cells.shape()).log1p() / 4.0;
    cat([flow * HUNDREDTHS, clarity, change, residual, resized(&costs, cells)], 1)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::nn::{
        random::{Purpose, stream, uniform},
        stack,
    };

    #[test]
    fn slow_and_fast_pans_are_measured_behind_a_hud_that_stays() {
        let mut random = stream(0, Purpose::Evaluation, 0);
        let panorama =
            resized(&uniform(&mut random, &[1, 3, 32, 32]), Grid { rows: 256, columns: 256 })
                .squeeze_dim(0);
        let panorama = (panorama.permute([1, 2, 0]) * 255.0).to_kind(Kind::Uint8);
        let corners = [[100, 100], [100, 100], [101, 100], [75, 102], [80, 93]];
        let frames = stack(corners.map(|[x, y]| panorama.narrow(0, y, 96).narrow(1, x, 96)), 0);
        let hud = (uniform(&mut random, &[16, 96, 3]) * 255.0).to_kind(Kind::Uint8);
        frames.narrow(1, 80, 16).copy_(&hud);

        let motion = measure(&frames, Device::Cpu).to_kind(Kind::Float);
        assert_eq!(motion.size(), [4, CHANNELS, 12, 12]);
        let pixels = motion.narrow(1, 0, FLOW_CHANNELS).select(2, 4).select(2, 5) * 0.96;
        let expected = Tensor::from_slice2(&[[0f32, 0.0], [-1.0, 0.0], [26.0, -2.0], [-5.0, 9.0]]);
        assert!(pixels.allclose(&expected, 0.08, 0.1, false), "{pixels}");

        // In a wide picture, each axis is in hundredths of its own side.
        let corners = [[100, 100], [103, 102]];
        let wide = stack(corners.map(|[x, y]| panorama.narrow(0, y, 64).narrow(1, x, 128)), 0);
        let motion = measure(&wide, Device::Cpu).to_kind(Kind::Float);
        assert_eq!(motion.size(), [1, CHANNELS, 8, 16]);
        let flow = motion.get(0).narrow(0, 0, FLOW_CHANNELS).select(1, 4).select(1, 8);
        let pixels = flow * Tensor::from_slice(&[1.28f32, 0.64]);
        assert!(pixels.allclose(&Tensor::from_slice(&[-3f32, -2.0]), 0.1, 0.1, false), "{pixels}");
    }
}
