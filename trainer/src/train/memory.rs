//! The memory that training takes on each device, and the number of passes that fit in it.

use anyhow::{Result, ensure};
use playtrace_util::progress::Progress;
use serde::Serialize;

use super::shards::MAX_BUCKET_VALUES;
use crate::{
    config::{Accumulate, CommonSettings, Precision},
    device::ChosenDevice,
    nn::{Cost, MAX_COLLECTED_VALUES},
};

pub const LESS_MEMORY_ADVICE: &str = "in --config, set compute.accumulate to more passes or set \
    compute.recompute = true, which give the same model, or choose a smaller one";
/// An H100 has 85 × 10⁹ bytes, so this errs on the safe side.
pub const H100_BYTES: u64 = 80_000_000_000;

/// The estimate of activations is rough, and the allocator cannot use every gap between tensors.
const ACTIVATION_MARGIN: f64 = 1.25;
/// CUDA's context, its kernels and its libraries' workspaces take about this much, and NCCL as much.
const CUDA_BYTES: f64 = 1.5e9;
/// A CPU gains no speed from a larger pass, and shares its memory with other programs.
const MAX_CPU_PASS_BYTES: f64 = 2e9;
const F32_BYTES: f64 = 4.0;

pub struct ModelSize {
    pub parameters: usize,
    pub layers: i64,
    /// The cost of training on one window.
    pub cost: Cost,
}

/// The devices to train on, of which each process has one. They need not be on this machine.
#[derive(Clone, Copy)]
pub struct Hardware {
    is_gpu: bool,
    is_bf16: bool,
    bytes: Option<u64>,
    processes: usize,
}

impl Hardware {
    pub fn present(device: &ChosenDevice, precision: Precision, processes: usize) -> Self {
        let is_bf16 = device.autocast(precision).is_some();
        Self { is_gpu: device.device.is_cuda(), is_bf16, bytes: device.total_memory(), processes }
    }

    /// Describes GPUs that have bf16, and so many `bytes` each.
    pub fn gpus(bytes: u64, precision: Precision, processes: usize) -> Self {
        let is_bf16 = matches!(precision, Precision::Auto | Precision::Bf16);
        Self { is_gpu: true, is_bf16, bytes: Some(bytes), processes }
    }
}

/// How one process makes an update, and the bytes that this takes on its device.
#[derive(Debug, Serialize)]
pub struct MemoryPlan {
    pub processes: usize,
    pub precision: &'static str,
    pub passes: usize,
    pub windows_per_pass: usize,
    pub uses_graphs: bool,
    /// The weights, their gradient, the optimiser's state, and the temporary copies of these.
    pub fixed_bytes: u64,
    /// The activations of one pass.
    pub activation_bytes: u64,
    /// What CUDA graphs take besides, while one is being checked.
    pub graph_bytes: u64,
    pub available_bytes: Option<u64>,
    /// Whether all of it fits, with a margin. This is true if the device's memory is unknown.
    pub fits: bool,
}

impl MemoryPlan {
    /// `global_batch` is the number of windows in an update, over all processes.
    pub fn new(
        settings: CommonSettings,
        global_batch: usize,
        size: &ModelSize,
        hardware: Hardware,
    ) -> Self {
        let compute = settings.compute;
        let Hardware { is_gpu, processes, .. } = hardware;
        let [state, copies] = weight_bytes(settings, size, hardware);
        let per_window = window_bytes(compute.recompute, size, hardware.is_bf16);
        let reserved = CUDA_BYTES * f64::from(is_gpu) * if processes > 1 { 2.0 } else { 1.0 };
        let spare = hardware.bytes.map_or(f64::MAX, |all| all as f64 - reserved - state - copies);

        let max_windows = match compute.accumulate {
            Accumulate::Passes(passes) => settings.training.batch.div_ceil(passes.get()),
            Accumulate::Auto => {
                let limit = if is_gpu { f64::MAX } else { MAX_CPU_PASS_BYTES };
                (((spare / ACTIVATION_MARGIN).min(limit) / per_window) as usize).max(1)
            }
        };
        let windows = global_batch.div_ceil(processes);
        let passes = windows.div_ceil(max_windows);
        let windows_per_pass = windows.div_ceil(passes);
        let activations = per_window * windows_per_pass as f64;

        // A graph has a pool of its own, beside that of eager passes. Its check holds the gradient from
        // before and after the eager pass, and the difference from the replay's.
        let check = copies + 3.0 * F32_BYTES * size.parameters as f64;
        let has_room = 2.0 * ACTIVATION_MARGIN * activations + check <= spare;
        let uses_graphs = processes == 1 && compute.graphs.decide(is_gpu && has_room);
        Self {
            processes,
            precision: if hardware.is_bf16 { "bf16" } else { "f32" },
            passes,
            windows_per_pass,
            uses_graphs,
            fixed_bytes: (state + copies) as u64,
            activation_bytes: activations as u64,
            graph_bytes: if uses_graphs { (activations + check) as u64 } else { 0 },
            available_bytes: hardware.bytes,
            fits: if uses_graphs { has_room } else { ACTIVATION_MARGIN * activations <= spare },
        }
    }

    pub fn total_bytes(&self) -> u64 {
        self.fixed_bytes.saturating_add(self.activation_bytes).saturating_add(self.graph_bytes)
    }

    /// Refuses a model that cannot fit, since the system would kill the process without a word.
    pub(crate) fn check(&self, device: &ChosenDevice, progress: &dyn Progress) -> Result<()> {
        let Some(available) = self.available_bytes else { return Ok(()) };
        let gigabytes = |bytes| format!("{:.1} GB", bytes as f64 / 1e9);
        let limit = format!("the {} has {}", device.name(), gigabytes(available));
        ensure!(
            self.fixed_bytes <= available,
            "the weights and their optimiser take {}, and {limit}; choose a smaller --preset or \
             --config, or see with --dry-run whether several GPUs would hold them",
            gigabytes(self.fixed_bytes)
        );
        if !self.fits {
            let needed = gigabytes(self.total_bytes());
            let risk = format!("training may need {needed} or more, and {limit}");
            progress.warn(&format!("{risk}; {LESS_MEMORY_ADVICE}"));
        }
        Ok(())
    }
}

/// Returns the bytes of the vectors that last through training, and those of temporary copies. The
/// second copy of the weights, while they move into their vector, comes before the gradient exists.
fn weight_bytes(settings: CommonSettings, size: &ModelSize, hardware: Hardware) -> [f64; 2] {
    let vector = F32_BYTES * size.parameters as f64;
    let layer = vector / size.layers as f64;
    let optimiser = vector * if settings.weight_averaging > 0.0 { 3.0 } else { 2.0 };
    let state = 2.0 * vector + optimiser / hardware.processes as f64;

    // The backward pass needs the weights' bf16 copies, unless it makes them again for each layer.
    let rounded = if settings.compute.recompute { vector.min(2.0 * layer) } else { vector } / 2.0;
    // New gradients wait to be added until there are enough, and the last may be a large one.
    let collected = vector.min(F32_BYTES * MAX_COLLECTED_VALUES as f64 + layer);
    let exchanged = match (hardware.processes, hardware.is_gpu) {
        (1, _) => 0.0,
        // A checkpoint passes through a GPU one bucket at a time.
        (_, true) => vector.min(F32_BYTES * MAX_BUCKET_VALUES as f64),
        // The leader gathers the whole state to save it. That exceeds Gloo's copy of the gradient.
        (_, false) => optimiser,
    };
    [state, f64::from(hardware.is_bf16) * rounded + collected + exchanged]
}

fn window_bytes(recompute: bool, ModelSize { layers, cost, .. }: &ModelSize, is_bf16: bool) -> f64 {
    // With bf16, the tokens between layers and their norms stay in f32.
    let per_layer = cost.layer_activations * if is_bf16 { 2.6 } else { F32_BYTES };
    // The backward pass works on about one layer's worth more.
    let in_layers = match recompute {
        true => 2.0 * per_layer + (*layers as f64 + 2.0) * F32_BYTES * cost.layer_inputs,
        false => (*layers as f64 + 1.0) * per_layer,
    };
    // A cross-entropy holds the log-probabilities, their gradient and the logits' gradient.
    in_layers + 3.0 * F32_BYTES * cost.logits
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Config, config::Settings};

    /// A window takes about 1.1 GB in bf16, and the weights 3 GB.
    const SIZE: ModelSize = ModelSize {
        parameters: 150_000_000,
        layers: 10,
        cost: Cost { flops: 0.0, layer_activations: 4e7, layer_inputs: 1e6, logits: 0.0 },
    };

    fn plan(changes: &str, gigabytes: u64, processes: usize) -> MemoryPlan {
        let config = Config::preset("tiny").unwrap().with_changes(changes).unwrap();
        let gpus = Hardware::gpus(gigabytes * 1_000_000_000, Precision::Auto, processes);
        MemoryPlan::new(config.common(), config.training.batch, &SIZE, gpus)
    }

    #[test]
    fn auto_takes_the_fewest_passes_that_fit_and_graphs_only_with_room_to_spare() {
        for (gigabytes, passes, uses_graphs) in [(80, 1, true), (24, 1, false), (12, 3, false)] {
            let auto = plan("", gigabytes, 1);
            assert_eq!((auto.passes, auto.uses_graphs, auto.fits), (passes, uses_graphs, true));
            assert!(auto.total_bytes() < auto.available_bytes.unwrap());
        }
        assert!(!plan("compute.accumulate = 2", 12, 1).fits);
        assert_eq!(plan("compute.accumulate = 4", 80, 1).passes, 4);
        let too_small = plan("", 2, 1);
        assert!(too_small.windows_per_pass == 1 && !too_small.fits);
    }

    #[test]
    fn processes_divide_the_batch_and_the_optimisers_state_and_use_no_graphs() {
        let [two, four] = [2, 4].map(|processes| plan("compute.graphs = 'always'", 80, processes));
        assert_eq!((two.windows_per_pass, four.windows_per_pass, four.uses_graphs), (6, 3, false));
        // Each moment takes 4 bytes for a weight, and a process goes from a half to a quarter.
        assert_eq!(two.fixed_bytes - four.fixed_bytes, 2 * SIZE.parameters as u64);
    }
}
