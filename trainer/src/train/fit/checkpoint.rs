//! Weights, optimiser and step in one file, which is what makes a checkpoint atomic.

use std::path::Path;

use anyhow::Result;
use playtrace_schemas::run::tensor_file::AVERAGE_PREFIX;
use tch::Tensor;

use super::Job;
use crate::{
    nn::tensors::{self, Named, TensorFile},
    train::adamw::AdamW,
};

const STEP: &str = "state.step";
const SUM_PREFIX: &str = "state.sum.";
const SUMMED_STEPS: &str = "state.summed_steps";

pub struct State {
    pub step: u64,
    pub adamw: AdamW,
    pub tally: Tally,
}

/// The losses since the last row of metrics.
pub struct Tally {
    pub sums: Vec<f64>,
    pub steps: u64,
}

pub fn checkpoint_step(checkpoint: &TensorFile) -> Result<u64> {
    Ok(u64::try_from(checkpoint.get(STEP)?.f_int64_value(&[0])?)?)
}

/// A checkpoint whose weights are those to use: their average, if it has one.
pub fn open_for_use(path: &Path) -> Result<TensorFile> {
    let mut file = TensorFile::open(path)?;
    file.promote(AVERAGE_PREFIX);
    Ok(file)
}

impl State {
    /// From the job's checkpoint, if there is one.
    pub fn restore(job: &Job) -> Result<Self> {
        let tally = Tally { sums: vec![0.0; job.loss_names.len()], steps: 0 };
        let mut state = Self { step: 0, adamw: AdamW::new(job.params, job.averaging), tally };
        if job.checkpoint.exists() {
            let file = TensorFile::open(&job.checkpoint)?;
            file.load_into(&job.params.named)?;
            file.load_into(&state.adamw.state(job.params))?;
            state.step = checkpoint_step(&file)?;
            state.tally.steps = file.get(SUMMED_STEPS)?.f_int64_value(&[0])?.try_into()?;
            for (name, sum) in job.loss_names.iter().zip(&mut state.tally.sums) {
                // A version 1 run had fewer losses.
                if let Some(stored) = file.optional(&format!("{SUM_PREFIX}{name}")) {
                    *sum = stored.f_double_value(&[0])?;
                }
            }
        }
        Ok(state)
    }

    pub fn save(&self, job: &Job) -> Result<()> {
        let mut all: Named = self.adamw.state(job.params);
        all.extend(job.params.named.iter().map(|(name, weight)| (name.clone(), weight.detach())));
        for (name, count) in [(STEP, self.step), (SUMMED_STEPS, self.tally.steps)] {
            all.push((name.into(), Tensor::from_slice(&[count as i64])));
        }
        for (name, &sum) in job.loss_names.iter().zip(&self.tally.sums) {
            all.push((format!("{SUM_PREFIX}{name}"), Tensor::from_slice(&[sum])));
        }
        tensors::save(&job.checkpoint, &all)
    }
}
