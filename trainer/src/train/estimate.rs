//! `train --dry-run`: what a run would take.

use anyhow::{Result, ensure};
use playtrace_schemas::run::Family;
use playtrace_util::progress::Progress;
use serde::Serialize;
use tch::Device;

use super::{TrainOptions, setup};
use crate::{
    ChosenDevice, Team,
    config::{Compute, Training},
    data::{Data, frame_cache::FrameCache},
    models::{
        wam::{Cost, Wam},
        world,
    },
    run::Manifest,
};

pub const LESS_MEMORY: &str = "in --config, raise compute.accumulate or set compute.recompute = \
                               true, which give the same model, or choose a smaller one";

#[derive(Debug, Serialize)]
pub struct Estimate {
    pub parameters: usize,
    pub steps: u64,
    pub windows_per_step: usize,
    pub epochs: f64,
    pub flops_per_step: f64,
    pub flops: f64,
    pub precision: &'static str,
    /// On each device: the weights, their gradient and the optimiser's state.
    pub fixed_bytes: u64,
    /// On each device, for one pass.
    pub activation_bytes: u64,
    /// On the disk, if latents are cached.
    pub cache_bytes: u64,
}

/// Checks all that training would, and writes nothing.
pub fn estimate(
    options: &TrainOptions,
    device: &ChosenDevice,
    progress: &dyn Progress,
) -> Result<Estimate> {
    let family = setup::family(options)?;
    if family != Family::Wam {
        return world::estimate(options, family, device, progress);
    }
    let (run, data) = setup::settle(options, &Team::alone(), progress)?;
    Ok(Estimate::of(&run.manifest, &data, device))
}

/// What a model and its settings ask of a machine.
pub struct Demands {
    pub parameters: usize,
    pub layers: i64,
    pub cost: Cost,
    pub training: Training,
    pub compute: Compute,
    pub weight_averaging: f64,
    pub processes: usize,
    pub cache_bytes: u64,
}

impl Estimate {
    pub(super) fn of(manifest: &Manifest, data: &Data, device: &ChosenDevice) -> Self {
        let config = &manifest.config;
        let demands = Demands {
            parameters: Wam::blank(config, manifest.shape(), Device::Cpu).params.count(),
            layers: config.model.layers,
            cost: Cost::of(config, manifest.shape()),
            training: config.training,
            compute: config.compute,
            weight_averaging: config.weight_averaging,
            processes: manifest.processes,
            cache_bytes: FrameCache::at("".as_ref(), config).bytes(&data.dataset),
        };
        Self::meeting(demands, data, device)
    }

    pub(crate) fn meeting(demands: Demands, data: &Data, device: &ChosenDevice) -> Self {
        let Demands { parameters, cost, training, compute, cache_bytes, .. } = demands;
        let (steps, windows_per_step) = (training.steps, training.batch * demands.processes);
        let is_bf16 = device.autocast(compute.precision).is_some();
        // Weights, two moments, the gradient and a pass's addition to it; then the optional copies.
        let per_weight =
            20 + 4 * u64::from(demands.weight_averaging > 0.0) + 2 * u64::from(is_bf16);
        let layers = demands.layers as f64;
        // With bf16, the tokens between layers and their norms stay in f32.
        let kept = cost.kept_by_a_layer * if is_bf16 { 2.6 } else { 4.0 };
        // The backward pass works on about a layer's worth more.
        let per_window = match compute.recompute {
            true => 2.0 * kept + 2.0 * 4.0 * layers * cost.entering_a_layer,
            false => (layers + 1.0) * kept,
        };
        let flops_per_step = cost.flops * windows_per_step as f64;
        Self {
            parameters,
            steps,
            windows_per_step,
            epochs: steps as f64 * windows_per_step as f64 / data.mixture.epoch as f64,
            flops_per_step,
            flops: flops_per_step * steps as f64,
            precision: if is_bf16 { "bf16" } else { "f32" },
            fixed_bytes: parameters as u64 * per_weight,
            activation_bytes: (per_window * compute.at_once(&training) as f64) as u64,
            cache_bytes,
        }
    }

    /// The system would end a process that takes too much, without a word.
    pub(crate) fn check_memory(
        &self,
        device: &ChosenDevice,
        progress: &dyn Progress,
    ) -> Result<()> {
        let Some(has) = device.memory() else { return Ok(()) };
        let spec = self.fixed_bytes.saturating_add(self.activation_bytes);
        let gigabytes = |bytes| format!("{:.1} GB", bytes as f64 / 1e9);
        let device = format!("the {} has {}", device.name(), gigabytes(has));
        ensure!(
            self.fixed_bytes <= has,
            "{} parameters take {} to train, and {device}; choose a smaller --preset or --config",
            self.parameters,
            gigabytes(self.fixed_bytes)
        );
        if spec > has {
            progress
                .warn(&format!("this may need {}, and {device}; {LESS_MEMORY}", gigabytes(spec)));
        }
        Ok(())
    }
}
