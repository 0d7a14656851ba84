//! The network. An encoder describes each step from its picture and the motion that led to it, which
//! is all that the player saw. Dilated convolutions over time then read the steps on both sides.
//!
//! A second stack over time reads only earlier steps. It is the baseline that shows how much of a
//! score is merely a good guess at what a player does next.

use playtrace_schemas::Mode;
use tch::{Kind, Tensor};

use super::{
    config::{Config, ModelConfig},
    encoder::{Encoder, Footage},
    motion::CELL,
};
use crate::nn::{
    ActivationCheckpoint, Cost, Grid, Linear, MapTensors, Mlp, Params, cat, layer_norm,
};

pub struct Network {
    pub params: Params,
    config: ModelConfig,
    cells: Grid,
    encoder: Encoder,
    both_ways: Temporal,
    past_only: Temporal,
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
        let model = config.model;
        let cells = Grid::new(config.picture, CELL);
        let encoder = Encoder::new(&mut params, model, cells);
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
        let footage = footage.share();
        let encode = move |_: &[Tensor]| vec![self.encoder.forward(&footage)];
        let steps = checkpointing.run(Vec::new(), encode).remove(0);
        [&self.both_ways, &self.past_only].map(|temporal| temporal.forward(&steps))
    }

    pub fn cost(&self) -> Cost {
        let ModelConfig { width, layers, window, .. } = self.config;
        let [multiplications, activations] = Encoder::cost(self.config, self.cells);
        let steps = window as f64;
        Cost {
            flops: 6.0 * steps * (multiplications + 2 * layers * 4 * width.pow(2)) as f64,
            layer_activations: steps * (activations + 16 * layers * width) as f64,
            layer_inputs: steps * width as f64,
            logits: 0.0,
        }
    }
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
            (params.mlp(&format!("{name}.{index}"), [3 * width, width, width], 0.35), dilation)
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
            x = mlp.forward(&cat(taps, -1)) + x;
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
        models::idm::motion,
        nn::random::{Purpose, stream, uniform},
    };

    #[test]
    fn a_picture_reaches_the_steps_within_the_context_and_never_an_earlier_baseline() {
        let config = Config::preset("tiny").unwrap().with_changes("picture = '32x16'").unwrap();
        let params = Params::new(Device::Cpu, stream(0, Purpose::ModelWeights, 0));
        let network = Network::new(&config, 5, params);
        let noise = uniform(&mut stream(0, Purpose::Window, 0), &[41, 16, 32, 3]);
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
