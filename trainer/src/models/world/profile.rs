//! A world model's update and drawn frame, on made-up data, for [`profile`](crate::profile()).

use anyhow::Result;
use playtrace_schemas::run::Family;
use tch::{Device, Kind, Tensor};

use super::{
    config::Config,
    model::{Batch, Network, UNIFORMS_PER_TOKEN, rollout::Rollout, sampler::TokenSampler},
    tokenizer::Tokenizer,
};
use crate::{
    config::Settings,
    nn::{
        ActivationCheckpoint, MapTensors, Params,
        random::{Purpose, stream},
    },
    profile::{Profile, plan_for_h100, zero_weights},
    train::memory::ModelSize,
};

/// Two axes of a mouse, and 20 keys.
const SLOTS: usize = 22;
const MAX_BATCH: usize = 2;
/// A model that is wider than this is measured with few layers besides its refiner's.
const MAX_WIDTH: i64 = 512;
const FEW_LAYERS: i64 = 3;

pub fn profile(family: Family, preset: &str) -> Result<Vec<(&'static str, Profile)>> {
    let config = Config::preset(preset)?;
    let frame = at_full_depth(family, &config, |config| frame(family, config));
    Ok(vec![("update", update(family, &config)), ("frame", frame)])
}

/// Returns `measure(config)`. A wide model would take too long, and is measured with fewer layers.
fn at_full_depth(family: Family, config: &Config, measure: impl Fn(&Config) -> Profile) -> Profile {
    let refiner = if family == Family::Whamm { config.refiner.layers } else { 0 };
    let layers = config.model.layers;
    let max_layers = if config.model.width > MAX_WIDTH { refiner + FEW_LAYERS } else { layers };
    Profile::extrapolate(layers as usize, max_layers as usize, |layers| {
        let mut config = config.clone();
        config.model.layers = layers as i64;
        measure(&config)
    })
}

fn update(family: Family, config: &Config) -> Profile {
    let whole = uninitialised(family, config);
    let layers = config.model.layers;
    let size = ModelSize { parameters: whole.params.count(), layers, cost: whole.cost() };
    let plan = plan_for_h100(config.common(), &size);
    let (passes, micro_batch) = (plan.passes, plan.windows_per_pass);
    at_full_depth(family, config, |config| {
        let network = blank(family, config);
        Profile::extrapolate(micro_batch, MAX_BATCH, |windows| {
            let batch = batch(config, windows as i64, config.window_frames()[0] as i64);
            Profile::measure_update(&network.params, config.weight_averaging, passes, |gradient| {
                let batch = batch.upload(Device::Cpu);
                let checkpoint = ActivationCheckpoint::new(Some(Device::Cpu), false);
                drop(checkpoint.forward_backward(gradient, |checkpoint| {
                    network.losses(&batch, 1.0, checkpoint)
                }));
            })
        })
    })
}

/// Measures a frame in bf16, from its action to its pixels, once the context is full and slides.
fn frame(family: Family, config: &Config) -> Profile {
    let network = blank(family, config);
    network.params.freeze(Kind::BFloat16);
    network.tokenizer.params.freeze(Kind::BFloat16);
    let Batch { frames, actions, .. } = batch(config, 1, config.model.context as i64);
    let mut rollout = Rollout::new(&network, &frames, &actions);
    let mut sampler = TokenSampler::new(stream(0, Purpose::Play, 0), config.temperature);
    let mut draw = || {
        rollout.push_action(&actions.select(1, 0));
        drop(rollout.sample_frame(&mut sampler));
        drop(rollout.picture());
    };
    Profile::measure(&mut draw);
    Profile::measure(&mut draw)
}

fn blank(family: Family, config: &Config) -> Network {
    let network = uninitialised(family, config);
    zero_weights(&network.params);
    network
}

fn uninitialised(family: Family, config: &Config) -> Network {
    let tokenizer = Tokenizer::new(config, 0, Device::Cpu);
    let mut values = vec![vec![0.0, 1.0]; SLOTS];
    values[..2].fill(Vec::from_iter((0..config.model.bins).map(|bin| bin as f32)));
    let network =
        Network::new(family, config, tokenizer, &values, Params::uninitialised(Device::Cpu));
    network.expect("the presets are valid")
}

fn batch(config: &Config, windows: i64, frames: i64) -> Batch {
    let cells = config.grid().count();
    let zeros = |size: &[i64], kind| {
        Tensor::zeros([&[windows, frames], size].concat(), (kind, Device::Cpu))
    };
    Batch {
        frames: zeros(&[cells], Kind::Int64),
        actions: zeros(&[SLOTS as i64], Kind::Int64),
        uniform: zeros(&[cells, UNIFORMS_PER_TOKEN], Kind::Float),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wham_draws_each_token_of_small_in_few_launches() {
        // The number of launches depends on the depth and the tokens, and hardly on the widths.
        let changes = "tokenizer = { width = 2, codes = 16 }
            model = { width = 16, heads = 1, feed_forward = 16, context = 1 }";
        let config = Config::preset("small").unwrap().with_changes(changes).unwrap();
        let frame = frame(Family::Wham, &config);
        let layer_passes = (config.grid().count() * config.model.layers) as f64;
        assert!(frame.launches < 4.5 * layer_passes && frame.waits == 0.0, "{frame:?}");
    }
}
