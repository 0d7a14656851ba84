//! The training loop that every model shares: updates, metrics, checkpoints and resuming.

use std::{
    collections::BTreeMap,
    io::Write,
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, Ordering},
    time::{Duration, Instant},
};

use anyhow::{Result, bail, ensure};
use playtrace_schemas::{
    document::write_atomically,
    progress::Progress,
    run::{Metrics, read_metrics},
};
use tch::Tensor;

use crate::{
    adamw::{AdamW, learning_rate},
    config::Training,
    params::Params,
    tensors::{self, Named, TensorFile},
};

const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(20);
/// A large model saves less often, so that saving stays under a twentieth of the time.
const INTERVAL_PER_SAVE_TIME: u32 = 20;
const METRICS_ROWS: u64 = 50;
const MOST_STEPS_PER_ROW: u64 = 100;
const STEP: &str = "state.step";
const SUM_PREFIX: &str = "state.sum.";
const SUMMED_STEPS: &str = "state.summed_steps";

/// How the user watches and stops a long job.
#[derive(Clone, Copy)]
pub struct Control<'a> {
    pub stop: &'a AtomicBool,
    pub progress: &'a dyn Progress,
}

impl Control<'_> {
    pub fn ensure_running(&self) -> Result<()> {
        ensure!(
            !self.stop.load(Ordering::Relaxed),
            "stopped; add --resume to the same command to go on"
        );
        Ok(())
    }
}

pub struct Job<'a, const LOSSES: usize> {
    pub title: &'a str,
    pub params: &'a Params,
    pub training: Training,
    /// The first is the one to lower, and the others its parts.
    pub loss_names: [&'static str; LOSSES],
    pub checkpoint: PathBuf,
    pub metrics: PathBuf,
}

struct State<const LOSSES: usize> {
    step: u64,
    adamw: AdamW,
    /// Since the last row of metrics.
    sums: [f64; LOSSES],
    summed_steps: u64,
}

pub fn checkpoint_step(checkpoint: &TensorFile) -> Result<u64> {
    Ok(u64::try_from(checkpoint.get(STEP)?.f_int64_value(&[0])?)?)
}

impl<const LOSSES: usize> Job<'_, LOSSES> {
    /// Trains from the checkpoint, if there is one, to the last step. `losses` is given the number
    /// of each step and must depend on nothing else. Returns how many steps it took.
    pub fn fit(
        &self,
        control: Control,
        mut losses: impl FnMut(u64) -> Result<[Tensor; LOSSES]>,
    ) -> Result<u64> {
        let mut state = self.restore()?;
        let (first, last) = (state.step, self.training.steps);
        let mut log = reopen_log(&self.metrics, first)?;
        let steps_per_row = (last / METRICS_ROWS).clamp(1, MOST_STEPS_PER_ROW);
        let mut save_at = Instant::now() + CHECKPOINT_INTERVAL;
        control.progress.stage(self.title, first, last);
        while state.step < last {
            let losses = losses(state.step + 1)?;
            let loss = self.update(&mut state, &losses)?;
            control.progress.advance(&format!("loss {loss:.4}"));
            if state.step.is_multiple_of(steps_per_row) || state.step == last {
                log.write_all(line(&self.take_row(&mut state))?.as_bytes())?;
            }
            let stopping = control.ensure_running();
            if state.step == last || stopping.is_err() || Instant::now() >= save_at {
                let began = Instant::now();
                // The log goes first: a row beyond the checkpoint is dropped, but none can be remade.
                log.sync_data()?;
                self.save(&state)?;
                save_at = Instant::now()
                    + CHECKPOINT_INTERVAL.max(began.elapsed() * INTERVAL_PER_SAVE_TIME);
            }
            if state.step < last {
                stopping?;
            }
        }
        Ok(state.step - first)
    }

    fn update(&self, state: &mut State<LOSSES>, losses: &[Tensor; LOSSES]) -> Result<f32> {
        let gradient = self.params.gradient(&losses[0]);
        let measures = Tensor::hstack(&[Tensor::stack(losses, 0).detach(), gradient.norm()]);
        let measures = tensors::values(&measures);
        state.step += 1;
        if !measures.iter().all(|measure| measure.is_finite()) {
            bail!(
                "the {} diverged at step {}, and no checkpoint was touched; train again with a \
                 lower learning_rate in --config",
                self.title,
                state.step
            );
        }
        let rate = learning_rate(&self.training, state.step);
        state.adamw.update(&gradient, measures[LOSSES].into(), state.step, rate);
        state.sums.iter_mut().zip(&measures).for_each(|(sum, loss)| *sum += f64::from(*loss));
        state.summed_steps += 1;
        Ok(measures[0])
    }

    fn take_row(&self, state: &mut State<LOSSES>) -> Metrics {
        let count = std::mem::take(&mut state.summed_steps) as f64;
        let means = std::mem::replace(&mut state.sums, [0.0; LOSSES]).map(|sum| sum / count);
        let mut values: BTreeMap<_, _> =
            self.loss_names.map(String::from).into_iter().zip(means).collect();
        values.insert("learning_rate".into(), learning_rate(&self.training, state.step));
        Metrics { step: state.step, values }
    }

    /// Weights, optimiser and step go in one file, which is what makes a checkpoint atomic.
    fn save(&self, state: &State<LOSSES>) -> Result<()> {
        let mut all: Named = state.adamw.state(self.params);
        all.extend(self.params.named.iter().map(|(name, weight)| (name.clone(), weight.detach())));
        for (name, count) in [(STEP, state.step), (SUMMED_STEPS, state.summed_steps)] {
            all.push((name.into(), Tensor::from_slice(&[count as i64])));
        }
        for (name, sum) in self.loss_names.iter().zip(state.sums) {
            all.push((format!("{SUM_PREFIX}{name}"), Tensor::from_slice(&[sum])));
        }
        tensors::save(&self.checkpoint, &all)
    }

    fn restore(&self) -> Result<State<LOSSES>> {
        let mut state =
            State { step: 0, adamw: AdamW::new(self.params), sums: [0.0; LOSSES], summed_steps: 0 };
        if self.checkpoint.exists() {
            let file = TensorFile::open(&self.checkpoint)?;
            file.load_into(&self.params.named)?;
            file.load_into(&state.adamw.state(self.params))?;
            state.step = checkpoint_step(&file)?;
            state.summed_steps = file.get(SUMMED_STEPS)?.f_int64_value(&[0])?.try_into()?;
            for (name, sum) in self.loss_names.iter().zip(&mut state.sums) {
                // A version 1 run had fewer losses.
                if let Some(stored) = file.optional(&format!("{SUM_PREFIX}{name}")) {
                    *sum = stored.f_double_value(&[0])?;
                }
            }
        }
        Ok(state)
    }
}

/// Drops the rows that a killed run wrote after its last checkpoint.
fn reopen_log(path: &Path, step: u64) -> Result<fs_err::File> {
    let rows = read_metrics(path)?;
    let kept: String =
        rows.iter().filter(|row| row.step <= step).map(line).collect::<Result<_>>()?;
    write_atomically(path, |partial| Ok(fs_err::write(partial, kept)?))?;
    Ok(fs_err::OpenOptions::new().append(true).open(path)?)
}

fn line(row: &Metrics) -> Result<String> {
    Ok(serde_json::to_string(row)? + "\n")
}
