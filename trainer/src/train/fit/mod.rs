//! The training loop that every model shares: updates, metrics, checkpoints and resuming.

mod checkpoint;
mod events;
mod log;

use std::{
    ops::Range,
    path::PathBuf,
    sync::atomic::{AtomicBool, Ordering},
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use playtrace_loader::prefetched;
use playtrace_torch::Download;
use playtrace_util::progress::Progress;
use tch::{Kind, Tensor};

use crate::{
    config::Training,
    device::work_alone,
    nn::{
        params::{Gradient, Params},
        tensors,
    },
    train::{
        adamw::learning_rate,
        process_group::{PATIENCE, Team},
    },
};
use checkpoint::State;
pub use checkpoint::{checkpoint_step, open_for_use};
use log::Log;
pub use log::Speed;

const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(20);
/// A large model saves less often, so that saving stays under a twentieth of the time.
const INTERVAL_PER_SAVE_TIME: u32 = 20;
/// Until a save has been timed.
const SAVE_TIME_FOR_A_WEIGHT: Duration = Duration::from_nanos(25);
const STOPPED: &str = "stopped; add --resume to the same command to go on";

/// How the user watches and stops a long job.
#[derive(Clone, Copy)]
pub struct Control<'a> {
    pub stop: &'a AtomicBool,
    pub progress: &'a dyn Progress,
}

impl Control<'_> {
    pub fn ensure_running(&self) -> Result<()> {
        ensure!(!self.stop.load(Ordering::Relaxed), STOPPED);
        Ok(())
    }
}

pub struct Job<'a> {
    pub title: &'a str,
    pub params: &'a Params,
    pub team: &'a Team,
    pub training: Training,
    /// In an update, by all the processes together.
    pub examples: usize,
    /// The most that one pass takes.
    pub at_once: usize,
    pub averaging: f64,
    /// The first is the one to lower, and the others its parts.
    pub loss_names: &'a [&'static str],
    /// What an example would take at the devices' peak. With it, the job reports its speed.
    pub least_seconds: Option<f64>,
    pub checkpoint: PathBuf,
    pub metrics: PathBuf,
}

/// Some of the examples of an update, by their places in it.
pub struct Pass {
    /// Counted from 1.
    pub step: u64,
    pub examples: Range<usize>,
}

/// An update that the device may still be working on.
struct Unread {
    step: u64,
    /// The losses, and then the gradient's norm.
    measures: Download,
    waited: Duration,
}

struct Fitting<'a> {
    job: &'a Job<'a>,
    control: Control<'a>,
    state: State,
    /// The leader's.
    log: Option<Log<'a>>,
    unread: Option<Unread>,
}

impl Job<'_> {
    /// Trains from the checkpoint, if there is one, to the last step. `prepare` runs ahead on
    /// another thread, and must depend on nothing but its pass. `learn` adds to the gradient, and
    /// returns the losses; both must sum, over the passes of an update, to those of the whole.
    pub fn fit<T: Send>(
        &self,
        control: Control,
        mut prepare: impl FnMut(Pass) -> Result<T> + Send,
        mut learn: impl FnMut(T, &Gradient) -> Tensor,
    ) -> Result<Option<Speed>> {
        let (state, passes) = (State::restore(self)?, self.passes());
        let (first, last) = (state.step, self.training.steps);
        ensure!(
            self.team.all_have(&format!("{:?} {first}", std::path::absolute(&self.checkpoint)?))?,
            "the processes have different runs or checkpoints; all must see the same --out"
        );
        let is_on_cpu = !self.params.device.is_cuda();
        // The passes of one step more try out the last weights.
        let inputs = (first + 1..=last + u64::from(first < last))
            .flat_map(|step| passes.iter().cloned().map(move |examples| Pass { step, examples }))
            .map(|pass| {
                if is_on_cpu {
                    work_alone();
                }
                prepare(pass)
            });
        let log = self.team.leads().then(|| Log::reopen(self, first)).transpose()?;
        let mut fitting = Fitting { job: self, control, state, log, unread: None };
        let (gradient, watchdog) = (Gradient::of(self.params), self.team.watchdog());
        let mut save_at = next_save(SAVE_TIME_FOR_A_WEIGHT.mul_f64(self.params.count() as f64));
        control.progress.stage(self.title, first, last);
        prefetched(inputs, |next| {
            let mut goes_on = first < last;
            while goes_on {
                let (mut losses, mut waited) = (self.no_losses(), Duration::ZERO);
                for _ in &passes {
                    let (asked, input) = (Instant::now(), next()?);
                    waited += asked.elapsed();
                    losses += learn(input, &gradient);
                }
                let _ = watchdog.as_ref().map(|watchdog| watchdog.send(()));
                // This also finds a process that is gone, for which NCCL would wait.
                let stops = self.team.any(control.stop.load(Ordering::Relaxed))?;
                goes_on = !stops && fitting.state.step < last;
                let is_due = !goes_on || self.team.leads() && Instant::now() >= save_at;
                if is_due && fitting.state.step > first {
                    save_at = next_save(fitting.save(&gradient.vector, &losses)?);
                }
                if goes_on {
                    fitting.update(&gradient.vector, &losses, waited)?;
                }
            }
            fitting.finish()
        })
    }

    /// This process's share of an update, in passes that are as even as can be.
    fn passes(&self) -> Vec<Range<usize>> {
        let ours = self.team.share_of(self.examples);
        let count = ours.len().div_ceil(self.at_once);
        let edge = |pass| ours.start + ours.len() * pass / count;
        (0..count).map(|pass| edge(pass)..edge(pass + 1)).collect()
    }

    fn no_losses(&self) -> Tensor {
        Tensor::zeros([self.loss_names.len() as i64], (Kind::Float, self.params.device))
    }
}

fn next_save(save_time: Duration) -> Instant {
    Instant::now() + CHECKPOINT_INTERVAL.max(save_time * INTERVAL_PER_SAVE_TIME)
}

impl Fitting<'_> {
    /// Leaves `gradient` at zero. It waits only for the update before, so a GPU always has work.
    fn update(&mut self, gradient: &Tensor, losses: &Tensor, waited: Duration) -> Result<()> {
        self.job.team.sum(gradient)?;
        self.job.team.sum(losses)?;
        self.state.step += 1;
        let (step, training) = (self.state.step, &self.job.training);
        let norm = self.state.adamw.update(gradient, step, learning_rate(training, step))?;
        let _ = gradient.shallow_clone().zero_();
        let measures = Download::start(&Tensor::hstack(&[losses, &norm]))?;
        self.catch_up()?;
        self.unread = Some(Unread { step, measures, waited });
        if gradient.device().is_cuda() && step < training.steps { Ok(()) } else { self.catch_up() }
    }

    fn catch_up(&mut self) -> Result<()> {
        let Some(Unread { step, measures, waited }) = self.unread.take() else { return Ok(()) };
        let measures = tensors::values(&measures.finish(PATIENCE)?);
        self.ensure_finite(step, &measures)?;
        let tally = &mut self.state.tally;
        tally.sums.iter_mut().zip(&measures).for_each(|(sum, loss)| *sum += f64::from(*loss));
        tally.steps += 1;
        self.control.progress.advance(&format!("loss {:.4}", measures[0]));
        let norm = measures[measures.len() - 1].into();
        self.log.as_mut().map_or(Ok(()), |log| log.count(step, tally, norm, waited))
    }

    fn ensure_finite(&self, step: u64, measures: &[f32]) -> Result<()> {
        ensure!(
            measures.iter().all(|measure| measure.is_finite()),
            "the {} diverged at step {step}, and the last checkpoint is whole; add --resume, with a \
             lower learning_rate in --config",
            self.job.title,
        );
        Ok(())
    }

    /// The weights replace the checkpoint only if the `gradient` and `losses` that they have just
    /// given are finite. Returns how long it took.
    fn save(&mut self, gradient: &Tensor, losses: &Tensor) -> Result<Duration> {
        self.catch_up()?;
        let measures = tensors::values(&Tensor::hstack(&[losses, &gradient.norm()]));
        self.ensure_finite(self.state.step, &measures)?;
        let began = Instant::now();
        if let Some(log) = &self.log {
            // The log goes first: a row beyond the checkpoint is dropped, but none can be remade.
            log.sync()?;
            self.state.save(self.job)?;
        }
        Ok(began.elapsed())
    }

    fn finish(&self) -> Result<Option<Speed>> {
        // A launcher ends them all when one ends, and the leader may still be saving.
        self.job.team.wait_for_all()?;
        ensure!(self.state.step >= self.job.training.steps, STOPPED);
        Ok(self.log.as_ref().and_then(|log| log.speed))
    }
}
