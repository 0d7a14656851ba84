//! Logs a job's losses to its metrics file, and both its losses and its speed to TensorBoard. The
//! metrics file holds no times, so that it is the same on every run.

use std::{
    collections::BTreeMap,
    io::Write,
    path::Path,
    time::{Duration, Instant},
};

use anyhow::Result;
use playtrace_schemas::{
    document::write_atomically,
    run::{Metrics, read_metrics},
};

use super::{adamw::learning_rate, checkpoint::RunningLosses, job::Job, tensorboard::EventWriter};

const METRICS_ROWS: u64 = 50;
const MAX_UPDATES_PER_ROW: u64 = 100;
/// A run is validated about this many times.
const VALIDATIONS: u64 = 10;
/// The first updates are slow, while libraries start and memory is first allocated.
const WARM_UP_UPDATES: u64 = 3;

#[derive(Clone, Copy)]
pub struct Speed {
    /// The throughput of all processes together.
    pub windows_per_second: f64,
    /// The share of the time in which the leader waited for its loader.
    pub data_wait: f64,
    /// The model's own arithmetic, as a share of the most that the devices could do.
    pub utilisation: f64,
}

struct Stopwatch {
    began: Instant,
    updates: u64,
    data_wait: Duration,
}

impl Stopwatch {
    fn start() -> Self {
        Self { began: Instant::now(), updates: 0, data_wait: Duration::ZERO }
    }

    fn speed(&self, job: &Job) -> Option<Speed> {
        let seconds = self.began.elapsed().as_secs_f64();
        let windows_per_second = self.updates as f64 * job.global_batch as f64 / seconds;
        Some(Speed {
            windows_per_second,
            data_wait: self.data_wait.as_secs_f64() / seconds,
            utilisation: windows_per_second * job.ideal_seconds.filter(|_| self.updates > 0)?,
        })
    }
}

pub struct MetricsLog<'a> {
    job: &'a Job<'a>,
    file: fs_err::File,
    tensorboard: Option<EventWriter>,
    since_warm_up: Stopwatch,
    since_last_row: Stopwatch,
    warm_up_end: u64,
    /// The mean speed from the end of the warm-up to the latest update.
    pub speed: Option<Speed>,
}

impl<'a> MetricsLog<'a> {
    /// Drops the rows that a killed run wrote after its last checkpoint, which is of `update`.
    pub fn open(job: &'a Job<'a>, update: u64) -> Result<Self> {
        let rows = read_metrics(&job.metrics)?;
        let kept: String =
            rows.iter().filter(|row| row.step <= update).map(json_line).collect::<Result<_>>()?;
        write_atomically(&job.metrics, |partial| Ok(fs_err::write(partial, kept)?))?;
        let is_timed = job.ideal_seconds.is_some() && update < job.training.steps;
        let folder = job.metrics.parent().unwrap_or(Path::new(""));
        Ok(Self {
            job,
            file: fs_err::OpenOptions::new().append(true).open(&job.metrics)?,
            tensorboard: is_timed.then(|| EventWriter::create(folder, update + 1)).transpose()?,
            since_warm_up: Stopwatch::start(),
            since_last_row: Stopwatch::start(),
            warm_up_end: update + WARM_UP_UPDATES,
            speed: None,
        })
    }

    /// Counts an update that `losses` already includes. If a row is due, writes it and clears `losses`.
    pub fn record(
        &mut self,
        update: u64,
        losses: &mut RunningLosses,
        validation: Option<Vec<f32>>,
        gradient_norm: f64,
        data_wait: Duration,
    ) -> Result<()> {
        for stopwatch in [&mut self.since_warm_up, &mut self.since_last_row] {
            stopwatch.updates += 1;
            stopwatch.data_wait += data_wait;
        }
        let Job { training, loss_names, .. } = self.job;
        if update == self.warm_up_end && update + 1 < training.steps {
            self.since_warm_up = Stopwatch::start();
        }
        self.speed = self.since_warm_up.speed(self.job);
        if !update.is_multiple_of(updates_per_row(training.steps)) && update != training.steps {
            return Ok(());
        }
        let count = std::mem::take(&mut losses.updates) as f64;
        let means = losses.sums.iter_mut().map(|sum| std::mem::take(sum) / count);
        let mut values = BTreeMap::from_iter(loss_names.iter().map(|&name| name.into()).zip(means));
        // JSON cannot hold a loss that is not finite, and the next update reports the divergence.
        for (name, loss) in loss_names.iter().zip(validation.into_iter().flatten()) {
            values.extend(loss.is_finite().then(|| (format!("validation_{name}"), loss.into())));
        }
        values.insert("learning_rate".into(), learning_rate(training, update));
        let row = Metrics { step: update, values };
        self.file.write_all(json_line(&row)?.as_bytes())?;

        let speed = std::mem::replace(&mut self.since_last_row, Stopwatch::start()).speed(self.job);
        let Some((tensorboard, speed)) = self.tensorboard.as_mut().zip(speed) else {
            return Ok(());
        };
        let scalars = row.values.iter().map(|(name, value)| (&**name, *value)).chain([
            ("gradient_norm", gradient_norm),
            ("speed/windows_per_second", speed.windows_per_second),
            ("speed/data_wait", speed.data_wait),
            ("speed/utilisation", speed.utilisation),
        ]);
        tensorboard.add_scalars(update, scalars)
    }

    pub fn sync(&self) -> Result<()> {
        Ok(self.file.sync_data()?)
    }
}

fn updates_per_row(updates: u64) -> u64 {
    (updates / METRICS_ROWS).clamp(1, MAX_UPDATES_PER_ROW)
}

/// Returns whether the row of `update` has the validation losses. The first and the last row do.
pub fn is_validated(update: u64, updates: u64) -> bool {
    let row = updates_per_row(updates);
    let interval = (updates / VALIDATIONS).max(1).next_multiple_of(row);
    update == row || update == updates || update.is_multiple_of(interval)
}

fn json_line(row: &Metrics) -> Result<String> {
    Ok(serde_json::to_string(row)? + "\n")
}
