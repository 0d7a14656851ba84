//! The network. An encoder describes each step from its picture and the motion that led to it, which
//! is all that the player saw. Dilated convolutions over time then read the steps on both sides.
//!
//! A second stack over time reads only earlier steps. It is the baseline that shows how much of a
//! score is merely a good guess at what a player does next.

use playtrace_schemas::Mode;
use tch::{Kind, Tensor};

use super::{
    config::{Config, ModelConfig},
    motion::{self, FLOW_CHANNELS},
};
use crate::nn::{
    ActivationCheckpoint, CELL, Conv, Cost, Linear, Mlp, Params, cat, layer_norm, map_tensors,
};

/// The side of the squares of pixels that the first convolution reads.
const PATCH: i64 = CELL / 2;
/// Such a square has three colours, of the picture and of its change.
const PATCH_VALUES: i64 = 2 * 3 * PATCH * PATCH;
/// The cells are pooled into this many regions across and down.
const REGIONS: i64 = 3;
/// The flow comes twice: on a linear scale for turns, and on a logarithmic one for a walk's parallax.
const MOTION_VALUES: i64 = motion::CHANNELS + FLOW_CHANNELS;

/// Runs of consecutive steps. The first picture of each is only there to measure a change from.
pub struct Footage {
    /// Bytes, `[B, 1 + T, side, side, 3]`.
    pub frames: Tensor,
    /// `[B, T, motion::CHANNELS, cells, cells]`.
    pub motion: Tensor,
    /// `[B]`. The pixels are multiplied by this contrast, so 0 hides them.
    pub contrast: Tensor,
}

map_tensors!(Footage { frames, motion, contrast });

pub struct Network {
    pub params: Params,
    config: ModelConfig,
    cells: i64,
    encoder: Encoder,
    both_ways: Temporal,
    past_only: Temporal,
}

struct Encoder {
    pixels: Option<Linear>,
    cell: Linear,
    positions: Tensor,
    neighbourhood: Conv,
    step: Linear,
}

struct Temporal {
    /// Each layer with its dilation.
    layers: Vec<(Mlp, i64)>,
    /// The three steps that a layer reads, in dilations from the present one.
    taps: [i64; 3],
    head: Linear,
}

impl Network {
    /// The network gives so many `outputs` for each mode.
    pub fn new(config: &Config, outputs: i64, mut params: Params) -> Self {
        let model @ ModelConfig { channels, pixel_channels, width, .. } = config.model;
        let cells = i64::from(config.picture) / CELL;
        let has_pixels = pixel_channels > 0;
        let encoder = Encoder {
            pixels: has_pixels.then(|| params.linear("pixels", PATCH_VALUES, pixel_channels, 1.0)),
            cell: params.linear("cell", MOTION_VALUES + 4 * pixel_channels, channels, 1.0),
            positions: params.normal("positions", &[cells, cells, channels], 0.1),
            neighbourhood: params.strided_conv("neighbourhood", channels, 2 * channels, 2, 1.0),
            step: params.linear("step", 2 * channels * REGIONS.pow(2), width, 1.0),
        };
        let [both_ways, past_only] = [("both_ways", [-1, 0, 1]), ("past_only", [-2, -1, 0])]
            .map(|(name, taps)| Temporal::new(&mut params, name, model, taps, outputs));
        Self { params, config: model, cells, encoder, both_ways, past_only }
    }

    /// Returns the outputs of the model and of its baseline, each `[B, T, modes, outputs]`.
    pub fn forward<'a>(
        &'a self,
        footage: &Footage,
        checkpointing: &mut ActivationCheckpoint<'a>,
    ) -> [Tensor; 2] {
        let Footage { frames, motion, contrast } = crate::nn::MapTensors::share(footage);
        let encode = move |_: &[Tensor]| vec![self.encoder.forward(&frames, &motion, &contrast)];
        let steps = checkpointing.run(Vec::new(), encode).remove(0);
        [&self.both_ways, &self.past_only].map(|temporal| temporal.forward(&steps))
    }

    pub fn cost(&self) -> Cost {
        let ModelConfig { channels, pixel_channels, width, layers, window } = self.config;
        let cell_inputs = MOTION_VALUES + 4 * pixel_channels;
        let in_cell = 4 * PATCH_VALUES * pixel_channels + (cell_inputs + 8 * channels) * channels;
        let in_step = 2 * channels * REGIONS.pow(2) * width + 2 * layers * 4 * width.pow(2);
        let kept = 12 * PATCH_VALUES + 8 * pixel_channels + cell_inputs + 4 * channels;
        let steps = window as f64;
        Cost {
            flops: 6.0 * steps * (self.cells.pow(2) * in_cell + in_step) as f64,
            layer_activations: steps * (self.cells.pow(2) * kept + 12 * layers * width) as f64,
            layer_inputs: steps * width as f64,
            logits: 0.0,
        }
    }
}

impl Encoder {
    fn forward(&self, frames: &Tensor, motion: &Tensor, contrast: &Tensor) -> Tensor {
        let motion = motion.to_kind(Kind::Float).permute([0, 1, 3, 4, 2]); // [B, T, cells, cells, C]
        let flow = motion.narrow(-1, 0, FLOW_CHANNELS);
        let others = motion.slice(-1, FLOW_CHANNELS, None, 1);
        let mut inputs = vec![&flow / 8.0, (flow * 4.0).asinh() / 2.0, others];
        if let Some(pixels) = &self.pixels {
            let read = pixels.forward(&patches(frames)).to_kind(Kind::Float);
            inputs.push((read * contrast.view([-1, 1, 1, 1, 1, 1])).gelu("none").flatten(-2, -1));
        }
        let cells = (self.cell.forward(&cat(inputs, -1)) + &self.positions).gelu("none");
        let cells = cells.flatten(0, 1).permute([0, 3, 1, 2]); // [B × T, channels, cells, cells]
        let regions =
            self.neighbourhood.forward(&cells).gelu("none").adaptive_avg_pool2d([REGIONS; 2]);
        let regions =
            regions.permute([0, 2, 3, 1]).flatten(1, -1).unflatten(0, &motion.size()[..2]);
        self.step.forward(&regions).to_kind(Kind::Float)
    }
}

/// Returns each picture but the first, with its change, as `[B, T, cells, cells, 4, PATCH_VALUES]`.
fn patches(frames: &Tensor) -> Tensor {
    let [batch, count, side, ..] = frames.size()[..] else { unreachable!("frames have five axes") };
    let cells = side / CELL;
    let squares = frames.reshape([batch, count, cells, 2, PATCH, cells, 2, 3 * PATCH]);
    let squares =
        squares.permute([0, 1, 2, 5, 3, 6, 4, 7]).reshape([batch, count, cells, cells, 4, -1]);
    let pixels = squares.to_kind(Kind::Float) / 64.0 - 1.0;
    let [before, now] = [pixels.slice(1, 0, -1, 1), pixels.slice(1, 1, None, 1)];
    cat([&now - before, now], -1)
}

impl Temporal {
    fn new(
        params: &mut Params,
        name: &str,
        config: ModelConfig,
        taps: [i64; 3],
        outputs: i64,
    ) -> Self {
        let width = config.width;
        let layer = |(index, dilation)| {
            (params.mlp(&format!("{name}.{index}"), [3 * width, width, width], 0.5), dilation)
        };
        let layers = config.dilations().enumerate().map(layer).collect();
        let outputs = Mode::ALL.len() as i64 * outputs;
        Self { layers, taps, head: params.linear(&format!("{name}.head"), width, outputs, 0.1) }
    }

    fn forward(&self, steps: &Tensor) -> Tensor {
        let length = steps.size()[1];
        let mut x = steps.shallow_clone(); // [B, T, width]
        for (mlp, dilation) in &self.layers {
            let reach = 2 * dilation;
            let padded = layer_norm(&x).constant_pad_nd([0, 0, reach, reach]);
            let taps = self.taps.map(|tap| padded.narrow(1, reach + tap * dilation, length));
            x = x + mlp.forward(&cat(taps, -1));
        }
        self.head.forward(&x).to_kind(Kind::Float).unflatten(-1, [Mode::ALL.len() as i64, -1])
    }
}

#[cfg(test)]
mod tests {
    use tch::Device;

    use super::*;
    use crate::{
        config::Settings,
        nn::random::{Purpose, stream, uniform},
    };

    #[test]
    fn a_picture_reaches_the_steps_within_the_context_and_never_an_earlier_baseline() {
        let config = Config::preset("tiny").unwrap().with_changes("picture = 16").unwrap();
        let params = Params::new(Device::Cpu, stream(0, Purpose::ModelWeights, 0));
        let network = Network::new(&config, 5, params);
        let noise = uniform(&mut stream(0, Purpose::Window, 0), &[41, 16, 16, 3]);
        let frames = (noise * 255.0).to_kind(Kind::Uint8);
        let outputs = |frames: &Tensor| {
            let motion = motion::measure(frames, Device::Cpu).unsqueeze(0);
            let footage = Footage { frames: frames.unsqueeze(0), motion, contrast: 1f32.into() };
            network.forward(&footage, &mut ActivationCheckpoint::default())
        };
        let before = outputs(&frames);
        // This is the picture of step 20, since the first picture is before step 0.
        let _ = frames.get(21).fill_(0);
        let after = outputs(&frames);

        let [model, baseline] = [0, 1].map(|which| {
            let differs = before[which].ne_tensor(&after[which]).flatten(2, 3).any_dim(2, false);
            Vec::<i64>::try_from(differs.squeeze_dim(0).nonzero().squeeze_dim(1)).unwrap()
        });
        let context = config.model.context() as i64;
        assert_eq!(model, Vec::from_iter(21 - context..=20 + context));
        assert_eq!(baseline[0], 20);
    }
}
