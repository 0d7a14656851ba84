//! Saving and restoring training. All of its state is in one file, so a checkpoint is atomic.

use anyhow::Result;
use tch::Tensor;

use super::{adamw::AdamW, job::Job};
use crate::{
    nn::tensors::{self, TensorFile},
    run::{STEP_TENSOR, checkpoint_updates},
};

const SUM_PREFIX: &str = "state.sum.";
const SUMMED_UPDATES: &str = "state.summed_steps";

pub struct TrainState {
    /// The number of updates that are done.
    pub update: u64,
    pub adamw: AdamW,
    pub losses: RunningLosses,
}

/// The losses since the last row of metrics.
pub struct RunningLosses {
    pub sums: Vec<f64>,
    pub updates: u64,
}

impl TrainState {
    /// Loads the job's checkpoint, weights included. Without one, training starts afresh.
    pub fn restore(job: &Job) -> Result<Self> {
        let adamw = AdamW::new(job.params, job.weight_averaging);
        let mut losses = RunningLosses { sums: vec![0.0; job.loss_names.len()], updates: 0 };
        if !job.checkpoint.exists() {
            return Ok(Self { update: 0, adamw, losses });
        }
        let file = TensorFile::open(&job.checkpoint)?;
        file.load_into(&job.params.named)?;
        file.load_into(&adamw.state(job.params))?;
        losses.updates = file.get(SUMMED_UPDATES)?.f_int64_value(&[0])?.try_into()?;
        for (name, sum) in job.loss_names.iter().zip(&mut losses.sums) {
            // A version 1 run had fewer losses.
            if let Some(stored) = file.optional(&format!("{SUM_PREFIX}{name}")) {
                *sum = stored.f_double_value(&[0])?;
            }
        }
        Ok(Self { update: checkpoint_updates(&file)?, adamw, losses })
    }

    pub fn save(&self, job: &Job) -> Result<()> {
        let mut all = self.adamw.state(job.params);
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
