//! The description of one network's training, which [`fit`](super::fit::fit) carries out.

use std::{
    ops::Range,
    path::PathBuf,
    sync::atomic::{AtomicBool, Ordering},
};

use playtrace_util::progress::Progress;
use tch::Tensor;

use super::process_group::ProcessGroup;
use crate::{config::TrainingConfig, device::ChosenDevice, nn::Params};

pub const STOPPED: &str = "stopped; add --resume to the same command to go on";

/// Where training runs, and how the user watches and stops it.
#[derive(Clone, Copy)]
pub struct TrainContext<'a> {
    pub device: &'a ChosenDevice,
    pub group: &'a ProcessGroup,
    /// Setting this ends training at the next update, with a checkpoint and an error that says so.
    pub stop: &'a AtomicBool,
    pub progress: &'a dyn Progress,
}

impl TrainContext<'_> {
    pub(super) fn is_stopping(&self) -> bool {
        self.stop.load(Ordering::Relaxed)
    }
}

pub struct Job<'a> {
    pub title: &'a str,
    pub params: &'a Params,
    pub training: TrainingConfig,
    /// The examples in one update, over all processes.
    pub global_batch: usize,
    /// The most examples that one forward and backward pass takes.
    pub micro_batch: usize,
    /// Whether CUDA graphs launch the passes.
    pub use_graphs: bool,
    pub weight_averaging: f64,
    pub loss_names: &'a [&'a str],
    /// Returns those losses on held-out examples. Only the leader validates.
    pub validate: Option<&'a dyn Fn() -> Tensor>,
    /// The time that an example would take at the devices' peak. With it, the job reports its speed.
    pub ideal_seconds: Option<f64>,
    pub checkpoint: PathBuf,
    pub metrics: PathBuf,
    pub context: TrainContext<'a>,
}

/// The examples of one forward and backward pass.
pub struct MicroBatch {
    /// Updates are counted from 1.
    pub update: u64,
    /// The examples' indices in the update's global batch.
    pub examples: Range<usize>,
}
