//! Describes each step from its picture and from the motion that led to it.

use playtrace_torch::Autocast;
use tch::{Kind, Tensor};

use super::{
    config::ModelConfig,
    motion::{self, CELL, FLOW_CHANNELS, pictures::centres},
};
use crate::nn::{Conv, Grid, Linear, Mlp, Params, cat, map_tensors, split, stack};

/// The side of the squares of pixels that the first layer reads, and the numbers in one.
const PATCH: i64 = CELL / 2;
const PATCH_VALUES: i64 = 3 * PATCH * PATCH;
/// The cells are pooled into this many regions across and down.
const REGIONS: i64 = 3;
/// A cell's flow comes three times: on a linear scale for turns, on a logarithmic one for slow motion,
/// and less the picture's median, which leaves a walk's parallax.
const MOTION_VALUES: i64 = motion::CHANNELS + 2 * FLOW_CHANNELS;
/// This many affine maps are fitted to the flow, each with its own learned weights for the cells.
const FITS: i64 = 6;
/// A fit has six numbers, which come on a linear and on a logarithmic scale.
const FIT_VALUES: i64 = 12;

/// Runs of consecutive steps. The first picture of each is only there to measure a change from.
pub struct Footage {
    /// Bytes, `[B, 1 + T, H, W, 3]`.
    pub frames: Tensor,
    /// `[B, T, motion::CHANNELS, rows, columns]`.
    pub motion: Tensor,
    /// `[B]`. What is read from the pixels is multiplied by this contrast, so 0 hides them.
    pub contrast: Tensor,
}

map_tensors!(Footage { frames, motion, contrast });

pub struct Encoder {
    pixels: Option<Linear>,
    cell: Linear,
    positions: Tensor,
    neighbourhood: Conv,
    trust: Mlp,
    trusted_places: Tensor,
    step: Linear,
}

impl Encoder {
    pub fn new(params: &mut Params, config: ModelConfig, cells: Grid) -> Self {
        let ModelConfig { channels, pixel_channels, width, .. } = config;
        Self {
            pixels: (pixel_channels > 0)
                .then(|| params.linear("pixels", PATCH_VALUES, 2 * pixel_channels, 1.0)),
            cell: params.linear("cell", MOTION_VALUES + 4 * pixel_channels, channels, 0.6),
            positions: params.normal("positions", &[cells.rows, cells.columns, channels], 0.1),
            neighbourhood: params.strided_conv("neighbourhood", channels, 2 * channels, 2, 0.6),
            trust: params.mlp("trust", [motion::CHANNELS, 8, FITS], 0.6),
            trusted_places: params.normal("trusted_places", &[cells.count(), FITS], 0.5),
            step: params.linear("step", step_inputs(channels), width, 0.6),
        }
    }

    /// Returns the multiplications for one step, and the activations that it keeps.
    pub fn cost(config: ModelConfig, cells: Grid) -> [i64; 2] {
        let ModelConfig { channels, pixel_channels, width, .. } = config;
        let cell_inputs = MOTION_VALUES + 4 * pixel_channels;
        let in_cell = 8 * PATCH_VALUES * pixel_channels + (cell_inputs + 8 * channels) * channels;
        let kept = 4 * PATCH_VALUES + 24 * pixel_channels + cell_inputs + 4 * channels + 8 * FITS;
        [cells.count() * in_cell + step_inputs(channels) * width, cells.count() * kept]
    }

    /// Returns `[B, T, width]`.
    pub fn forward(&self, footage: &Footage) -> Tensor {
        let motion = footage.motion.to_kind(Kind::Float).flatten(0, 1);
        let motion = motion.permute([0, 2, 3, 1]).contiguous(); // [B × T, rows, columns, channels]
        let [flow, quality] =
            [motion.narrow(-1, 0, FLOW_CHANNELS), motion.slice(-1, FLOW_CHANNELS, None, 1)];
        let (sorted, _) = flow.flatten(1, 2).sort(1, false);
        let parallax = &flow - sorted.select(1, sorted.size()[1] / 2).view([-1, 1, 1, 2]);

        let mut inputs =
            vec![&flow / 8.0, compress(&(&flow * 4.0)) / 2.0, compress(&(&parallax * 2.0))];
        inputs.push(quality.shallow_clone());
        inputs.extend(self.pixels.as_ref().map(|layer| read_pixels(layer, footage)));
        let cells = (self.cell.forward(&cat(inputs, -1)) + &self.positions).gelu("none");
        let regions = self.neighbourhood.forward(&cells.permute([0, 3, 1, 2])).gelu("none");
        let regions =
            regions.adaptive_avg_pool2d([REGIONS; 2]).permute([0, 2, 3, 1]).flatten(1, -1);

        let doubts = cat([(parallax.abs() * 2.0).log1p(), quality], -1).flatten(1, 2);
        let weights = (self.trust.forward(&doubts) + &self.trusted_places).transpose(1, 2);
        // A walk's parallax is too small beside a turn to survive bf16.
        let fits =
            Autocast::suspended(flow.device(), || affine_fits(&flow, &weights.softmax(2, None)));
        let step = cat([regions.to_kind(Kind::Float), &fits / 8.0, compress(&(fits * 2.0))], 1);
        self.step.forward(&step).to_kind(Kind::Float).unflatten(0, &footage.motion.size()[..2])
    }
}

fn step_inputs(channels: i64) -> i64 {
    2 * channels * REGIONS.pow(2) + FITS * FIT_VALUES
}

/// This is linear near 0, and logarithmic beyond 1. It is like `asinh`, and several times as fast.
fn compress(x: &Tensor) -> Tensor {
    let is_negative = x.lt(0.0);
    let size = (-x).where_self(&is_negative, x).log1p();
    (-&size).where_self(&is_negative, &size)
}

/// Returns `[B × T, rows, columns, 4 × pixel_channels]`. Half of the layer's outputs read a picture, and
/// the other half its change, which is the difference of those outputs from one picture to the next.
fn read_pixels(layer: &Linear, Footage { frames, contrast, .. }: &Footage) -> Tensor {
    let [batch, count, ..] = frames.size()[..] else { unreachable!("frames have five axes") };
    let Grid { rows, columns } = Grid::of_frames(frames).map(|side| side / CELL);
    let patches = frames.reshape([batch * count, rows, 2, PATCH, columns, 2, 3 * PATCH]);
    let patches = patches.permute([0, 1, 4, 2, 5, 3, 6]).reshape([batch, count, -1, PATCH_VALUES]);
    let pixels = patches.to_kind(Kind::Float).g_sub_scalar_(64.0).g_div_scalar_(64.0);
    let [picture, changing] = split(&layer.forward(&pixels).to_kind(Kind::Float), -1);
    let read = (picture + &changing).slice(1, 1, None, 1) - changing.slice(1, 0, -1, 1);
    (read * contrast.view([-1, 1, 1, 1])).gelu("none").reshape([
        batch * (count - 1),
        rows,
        columns,
        -1,
    ])
}

/// Fits each part of `flow`, `[N, rows, columns, 2]`, as a plane over the picture, by least squares
/// with `weights` `[N, FITS, cells]`. Returns each plane's mean and two slopes, `[N, 6 × FITS]`.
/// A turn shifts the whole picture, a step forward expands it, and a step aside shears the ground.
fn affine_fits(flow: &Tensor, weights: &Tensor) -> Tensor {
    /// This variance keeps a fit from resting on a single cell.
    const RIDGE: f64 = 0.01;
    let [u, v] = [0, 1].map(|part| flow.select(-1, part).flatten(1, 2));
    let centres = centres(Grid::of_frames(flow), flow);
    let [x, y] = [0, 1].map(|part| centres.get(part).flatten(0, 1).expand_as(&u));
    let products = [&x * &x, &x * &y, &y * &y, &u * &x, &u * &y, &v * &x, &v * &y];
    let values = stack([x, y, u, v].into_iter().chain(products), -1);
    let [x, y, u, v, xx, xy, yy, ux, uy, vx, vy] = split(&weights.matmul(&values), -1);

    let [xx, xy, yy] = [xx - &x * &x + RIDGE, xy - &x * &y, yy - &y * &y + RIDGE];
    let determinant = &xx * &yy - xy.square();
    let plane = |(mean, with_x, with_y): (Tensor, Tensor, Tensor)| {
        let [with_x, with_y] = [with_x - &mean * &x, with_y - &mean * &y];
        let across = (&yy * &with_x - &xy * &with_y) / &determinant;
        [mean, across, (&xx * &with_y - &xy * &with_x) / &determinant]
    };
    cat([(u, ux, uy), (v, vx, vy)].into_iter().flat_map(plane), -1).flatten(1, 2)
}
