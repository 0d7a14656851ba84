//! The arithmetic, memory and disk that a run would take, as `train --dry-run` prints them.

use serde::Serialize;

use super::{
    frame_cache::FrameCache,
    memory::{H100_BYTES, Hardware, MemoryPlan, ModelSize},
};
use crate::{config::Settings, data::Data, run::RunManifest};

/// A machine with H100s usually has this many.
const GPUS_PER_MACHINE: usize = 8;

/// What a dry run estimates for, in place of one process on this machine's device.
#[derive(Clone, Copy)]
pub struct Cluster {
    pub processes: usize,
    /// If this is given, each process has a GPU with that much memory.
    pub gpu_bytes: Option<u64>,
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
    #[serde(flatten)]
    pub memory: MemoryPlan,
    /// The same settings on one GPU of 80 GB, and on eight.
    pub on_80_gb_gpus: [MemoryPlan; 2],
    /// The space on the disk, if latents are cached.
    pub cache_bytes: u64,
}

impl Estimate {
    /// A run that `is_new` has a batch for each process, and a resumed one keeps its total.
    pub(crate) fn new(
        manifest: &impl RunManifest,
        is_new: bool,
        size: &ModelSize,
        data: &Data,
        cache: &FrameCache,
        hardware: Hardware,
    ) -> Self {
        let settings = manifest.common().config.common();
        let steps = settings.training.steps;
        let windows_per_step = manifest.global_batch();
        let flops_per_step = size.cost.flops * windows_per_step as f64;
        let on_gpus = |processes: usize| {
            let windows =
                if is_new { settings.training.batch * processes } else { windows_per_step };
            let gpus = Hardware::gpus(H100_BYTES, settings.compute.precision, processes);
            MemoryPlan::new(settings, windows, size, gpus)
        };
        Self {
            parameters: size.parameters,
            steps,
            windows_per_step,
            epochs: steps as f64 * windows_per_step as f64 / data.mixture.epoch as f64,
            flops_per_step,
            flops: flops_per_step * steps as f64,
            memory: MemoryPlan::new(settings, windows_per_step, size, hardware),
            on_80_gb_gpus: [1, GPUS_PER_MACHINE].map(on_gpus),
            cache_bytes: cache.total_bytes(&data.dataset.videos_of(&data.train)),
        }
    }
}
