//! The training loop: updates, metrics, checkpoints and resuming.

use std::{
    fmt::Debug,
    ops::Range,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use playtrace_loader::prefetched;
use playtrace_torch::Download;
use tch::{Kind, Tensor};

use super::{
    adamw::learning_rate,
    checkpoint::TrainState,
    job::{Job, MicroBatch, STOPPED, TrainContext},
    metrics::{MetricsLog, is_validated},
    process_group::TIMEOUT,
    report::Outcome,
};
use crate::{
    device::use_one_thread,
    nn::{Gradient, Graphs, MapTensors, tensors},
};

const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(20);
/// A large model saves less often, so that saving stays under a twentieth of the time.
const INTERVAL_PER_SAVE_TIME: u32 = 20;
/// This guess is used until a save has been timed.
const SAVE_TIME_PER_WEIGHT: Duration = Duration::from_nanos(25);

struct Trainer<'a> {
    job: &'a Job<'a>,
    state: TrainState<'a>,
    /// Only the leader has a log.
    log: Option<MetricsLog<'a>>,
    pending: Option<PendingUpdate>,
}

/// An update that the device may still be working on.
struct PendingUpdate {
    update: u64,
    /// The losses, followed by the gradient's norm.
    measures: Download,
    /// The losses on held-out examples after the update, if they were due.
    validation: Option<Download>,
    data_wait: Duration,
}

/// Trains from the job's checkpoint, if there is one, to its last update. The three functions follow
/// the rules of `loader`, `upload` and `losses` in [`Model`](crate::Model), and `upload` also returns the graph's key.
pub fn fit<B: Send, Key: Debug, Input: MapTensors>(
    job: &Job,
    mut load: impl FnMut(MicroBatch) -> Result<B> + Send,
    upload: impl Fn(B) -> (Key, Input),
    backward: impl Fn(&Key, &Input, &Gradient) -> Tensor,
) -> Result<Outcome> {
    let TrainContext { group, progress, .. } = job.context;
    let state = TrainState::restore(job)?;
    // libtorch would keep the memory that the weights have moved out of, which NCCL may need.
    job.context.device.release_memory()?;
    let first = state.update;
    let last = job.training.steps;
    ensure!(
        group.all_equal(&format!("{:?} {first}", std::path::absolute(&job.checkpoint)?))?,
        "the processes have different runs or checkpoints; all must see the same --out"
    );

    let device = job.params.device;
    let ranges = micro_batches(job);
    // One batch beyond the last update shows whether the final weights are sound.
    let batches = (first + 1..=last + u64::from(first < last))
        .flat_map(|update| {
            ranges.iter().cloned().map(move |examples| MicroBatch { update, examples })
        })
        .map(|micro_batch| {
            if !device.is_cuda() {
                use_one_thread();
            }
            load(micro_batch)
        });

    let log = group.is_leader().then(|| MetricsLog::open(job, first)).transpose()?;
    let mut trainer = Trainer { job, state, log, pending: None };
    // A graph would leave out the collectives that start during a pass.
    let mut graphs = Graphs::new("an update", job.use_graphs && !group.is_joined());
    let watchdog = group.watchdog();
    let mut save_at = next_save(SAVE_TIME_PER_WEIGHT.mul_f64(job.params.count() as f64));
    progress.stage(job.title, first, last);
    prefetched(batches, |next_batch| {
        let mut is_running = first < last;
        while is_running {
            let mut losses = Tensor::zeros([job.loss_names.len() as i64], (Kind::Float, device));
            let mut data_wait = Duration::ZERO;
            let optimiser = &mut trainer.state.optimiser;
            for remaining in (0..ranges.len()).rev() {
                let asked_at = Instant::now();
                let batch = next_batch()?;
                data_wait += asked_at.elapsed();
                let (key, input) = upload(batch);
                let mut pass = |gradient: &Gradient| {
                    let work = |input: &Input| backward(&key, input, gradient);
                    graphs.run(&key, &input, &[&gradient.vector], work)
                };
                losses += match remaining {
                    0 => optimiser.last_pass(pass),
                    _ => pass(&optimiser.gradient),
                };
            }
            let _ = watchdog.as_ref().map(|watchdog| watchdog.send(()));
            let measures = optimiser.reduce(&losses)?;
            // This vote also finds a process that is gone, for which NCCL would wait.
            let is_time_to_save = group.is_leader() && Instant::now() >= save_at;
            let [is_stopping, is_save_due] =
                group.any_each([job.context.is_stopping(), is_time_to_save])?;
            is_running = !is_stopping && trainer.state.update < last;
            if (is_save_due || !is_running) && trainer.state.update > first {
                save_at = next_save(trainer.save(&measures)?);
            }
            if is_running {
                trainer.update(&measures, data_wait)?;
            }
        }
        // A launcher ends all processes when one ends, and the leader may still be saving.
        group.barrier()?;
        ensure!(trainer.state.update >= last, STOPPED);
        let speed = trainer.log.as_ref().and_then(|log| log.speed);
        Ok(Outcome { speed, graph_use: graphs.replays().into() })
    })
}

/// Splits this process's shard of the global batch as evenly as possible.
fn micro_batches(job: &Job) -> Vec<Range<usize>> {
    let shard = job.context.group.shard(job.global_batch);
    let count = shard.len().div_ceil(job.micro_batch);
    let boundary = |index| shard.start + shard.len() * index / count;
    (0..count).map(|index| boundary(index)..boundary(index + 1)).collect()
}

fn next_save(save_time: Duration) -> Instant {
    Instant::now() + CHECKPOINT_INTERVAL.max(save_time * INTERVAL_PER_SAVE_TIME)
}

impl Trainer<'_> {
    /// Applies the gradient. It waits only for the update before, so a GPU always has work.
    fn update(&mut self, measures: &Tensor, data_wait: Duration) -> Result<()> {
        let Job { training, params, .. } = self.job;
        self.state.update += 1;
        let update = self.state.update;
        self.state.optimiser.update(measures, update, learning_rate(training, update))?;
        let measures = Download::start(measures)?;
        self.log_pending()?;
        let validate = self.job.validate.filter(|_| is_validated(update, training.steps));
        let validation = validate.map(|validate| Download::start(&validate())).transpose()?;
        self.pending = Some(PendingUpdate { update, measures, validation, data_wait });
        let can_defer = params.device.is_cuda() && update < training.steps;
        if can_defer { Ok(()) } else { self.log_pending() }
    }

    fn log_pending(&mut self) -> Result<()> {
        let Some(pending) = self.pending.take() else { return Ok(()) };
        let measures = Vec::<f32>::try_from(pending.measures.finish(TIMEOUT)?)?;
        self.ensure_finite(pending.update, &measures)?;
        let losses = &mut self.state.losses;
        losses.sums.iter_mut().zip(&measures).for_each(|(sum, loss)| *sum += f64::from(*loss));
        losses.updates += 1;
        self.job.context.progress.advance(&format!("loss {:.4}", measures[0]));
        let Some(log) = &mut self.log else { return Ok(()) };
        let PendingUpdate { update, validation, data_wait, .. } = pending;
        let finish = |losses: Download| anyhow::Ok(Vec::try_from(losses.finish(TIMEOUT)?)?);
        let validation = validation.map(finish).transpose()?;
        log.record(update, losses, validation, measures[measures.len() - 1].into(), data_wait)
    }

    fn ensure_finite(&self, update: u64, measures: &[f32]) -> Result<()> {
        ensure!(
            measures.iter().all(|measure| measure.is_finite()),
            "the {} diverged at update {update}, and the last checkpoint is intact; add --resume, \
             with a lower learning_rate in --config",
            self.job.title,
        );
        Ok(())
    }

    /// Saves the weights, if the `measures` that they have just given are finite.
    /// Returns how long saving took.
    fn save(&mut self, measures: &Tensor) -> Result<Duration> {
        self.log_pending()?;
        self.ensure_finite(self.state.update, &tensors::values(measures))?;
        let began = Instant::now();
        // The log goes first: a row beyond the checkpoint is dropped, but none can be remade.
        self.log.iter().try_for_each(MetricsLog::sync)?;
        self.state.save(self.job)?;
        Ok(began.elapsed())
    }
}
