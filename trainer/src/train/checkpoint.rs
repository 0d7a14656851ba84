//! Saving and restoring training. All of its state is in one file, so a checkpoint is atomic.

use anyhow::Result;
use tch::Tensor;

use super::{job::Job, optimiser::Optimiser};
use crate::{
    nn::tensors::{self, TensorFile},
    run::{STEP_TENSOR, checkpoint_updates},
};

const SUM_PREFIX: &str = "state.sum.";
const SUMMED_UPDATES: &str = "state.summed_steps";

pub struct TrainState<'a> {
    /// The number of updates that are done.
    pub update: u64,
    pub optimiser: Optimiser<'a>,
    pub losses: RunningLosses,
}

/// The losses since the last row of metrics.
pub struct RunningLosses {
    pub sums: Vec<f64>,
    pub updates: u64,
}

impl<'a> TrainState<'a> {
    /// Loads the job's checkpoint, weights included. Without one, training starts afresh.
    pub fn restore(job: &Job<'a>) -> Result<Self> {
        let mut optimiser = Optimiser::new(job.params, job.weight_averaging, job.context.group);
        let mut losses = RunningLosses { sums: vec![0.0; job.loss_names.len()], updates: 0 };
        if !job.checkpoint.exists() {
            return Ok(Self { update: 0, optimiser, losses });
        }
        let file = TensorFile::open(&job.checkpoint)?;
        file.load_into(&job.params.named)?;
        optimiser.load_state(&file)?;
        losses.updates = file.get(SUMMED_UPDATES)?.f_int64_value(&[0])?.try_into()?;
        for (name, sum) in job.loss_names.iter().zip(&mut losses.sums) {
            // A version 1 run had fewer losses.
            if let Some(stored) = file.optional(&format!("{SUM_PREFIX}{name}")) {
                *sum = stored.f_double_value(&[0])?;
            }
        }
        Ok(Self { update: checkpoint_updates(&file)?, optimiser, losses })
    }

    /// Every process must call this, to send its shard to the leader, which writes the file.
    pub fn save(&self, job: &Job) -> Result<()> {
        let mut all = self.optimiser.gather_state()?;
        if !job.context.group.is_leader() {
            return Ok(());
        }
        all.extend(job.params.named.iter().map(|(name, weight)| (name.clone(), weight.detach())));
        for (name, count) in [(STEP_TENSOR, self.update), (SUMMED_UPDATES, self.losses.updates)] {
            all.push((name.into(), Tensor::from_slice(&[count as i64])));
        }
        for (name, &sum) in job.loss_names.iter().zip(&self.losses.sums) {
            all.push((format!("{SUM_PREFIX}{name}"), Tensor::from_slice(&[sum])));
        }
        tensors::save(&job.checkpoint, &all)
    }
}
