//! The arithmetic, memory and disk that a run would take, as `train --dry-run` prints them.

use anyhow::{Result, ensure};
use playtrace_util::progress::Progress;
use serde::Serialize;

use super::frame_cache::FrameCache;
use crate::{
    config::{CommonSettings, Settings},
    data::Data,
    device::ChosenDevice,
    nn::Cost,
    run::RunManifest,
};

pub const LESS_MEMORY_ADVICE: &str = "in --config, raise compute.accumulate or set \
    compute.recompute = true, which give the same model, or choose a smaller one";

pub struct ModelSize {
    pub parameters: usize,
    pub layers: i64,
    /// The cost of training on one window.
    pub cost: Cost,
}

/// In these fields, a step is an update.
#[derive(Debug, Serialize)]
pub struct Estimate {
    pub parameters: usize,
    pub steps: u64,
    pub windows_per_step: usize,
    pub epochs: f64,
    pub flops_per_step: f64,
    pub flops: f64,
    pub precision: &'static str,
    /// The memory on each device for the weights, their gradient and the optimiser's state.
    pub fixed_bytes: u64,
    /// The memory on each device for one micro-batch.
    pub activation_bytes: u64,
    /// The space on the disk, if latents are cached.
    pub cache_bytes: u64,
}

impl Estimate {
    pub(crate) fn new(
        manifest: &impl RunManifest,
        &ModelSize { parameters, layers, ref cost }: &ModelSize,
        data: &Data,
        cache: &FrameCache,
        device: &ChosenDevice,
    ) -> Self {
        let CommonSettings { training, compute, weight_averaging, .. } =
            manifest.common().config.common();
        let is_bf16 = device.autocast(compute.precision).is_some();
        // A weight, two moments, the gradient and a pass's addition to it take 4 bytes each.
        let per_weight = 20 + 4 * u64::from(weight_averaging > 0.0) + 2 * u64::from(is_bf16);
        // With bf16, the tokens between layers and their norms stay in f32.
        let per_layer = cost.layer_activations * if is_bf16 { 2.6 } else { 4.0 };
        // The backward pass works on about one layer's worth more.
        let per_window = match compute.recompute {
            true => 2.0 * per_layer + 2.0 * 4.0 * layers as f64 * cost.layer_inputs,
            false => (layers as f64 + 1.0) * per_layer,
        };
        let windows_per_step = manifest.global_batch();
        let flops_per_step = cost.flops * windows_per_step as f64;
        Self {
            parameters,
            steps: training.steps,
            windows_per_step,
            epochs: training.steps as f64 * windows_per_step as f64 / data.mixture.epoch as f64,
            flops_per_step,
            flops: flops_per_step * training.steps as f64,
            precision: if is_bf16 { "bf16" } else { "f32" },
            fixed_bytes: parameters as u64 * per_weight,
            activation_bytes: (per_window * compute.micro_batch(&training) as f64) as u64,
            cache_bytes: cache.total_bytes(&data.dataset.videos_of(&data.train)),
        }
    }

    /// Checking a graph holds the activations twice, and two more gradients.
    pub(crate) fn has_room_for_graphs(&self, device: &ChosenDevice) -> bool {
        let needed = self.fixed_bytes + 2 * self.activation_bytes + 8 * self.parameters as u64;
        device.total_memory().is_some_and(|available| needed <= available)
    }

    /// Refuses a model that cannot fit, since the system would kill the process without a word.
    pub(crate) fn check_memory(
        &self,
        device: &ChosenDevice,
        progress: &dyn Progress,
    ) -> Result<()> {
        let Some(available) = device.total_memory() else { return Ok(()) };
        let gigabytes = |bytes| format!("{:.1} GB", bytes as f64 / 1e9);
        let limit = format!("the {} has {}", device.name(), gigabytes(available));
        ensure!(
            self.fixed_bytes <= available,
            "{} parameters take {} to train, and {limit}; choose a smaller --preset or --config",
            self.parameters,
            gigabytes(self.fixed_bytes)
        );
        let needed = self.fixed_bytes.saturating_add(self.activation_bytes);
        if needed > available {
            let needed = gigabytes(needed);
            progress
                .warn(&format!("training may need {needed}, and {limit}; {LESS_MEMORY_ADVICE}"));
        }
        Ok(())
    }
}
