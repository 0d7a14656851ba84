//! What a job tells of itself: its metrics file, and for TensorBoard also its speed. The first is
//! the same on every run, and so has no times.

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
use serde::Serialize;

use super::{Job, checkpoint::Tally, events::Events};
use crate::train::adamw::learning_rate;

const METRICS_ROWS: u64 = 50;
const MAX_STEPS_PER_ROW: u64 = 100;
/// The first are slow, while libraries start and memory is first taken.
const WARM_UP_STEPS: u64 = 3;

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Speed {
    /// Of all the processes together.
    pub windows_per_second: f64,
    /// The share of the time in which the first process waited for its loader.
    pub data_wait: f64,
    /// The model's own arithmetic, as a share of the most that the devices could do.
    pub utilisation: f64,
}

/// Some steps, and when they began.
#[derive(Clone, Copy)]
struct Lap {
    began: Instant,
    steps: u64,
    waited: Duration,
}

pub struct Log<'a> {
    job: &'a Job<'a>,
    metrics: fs_err::File,
    events: Option<Events>,
    /// Since warming up, and since the last row.
    laps: [Lap; 2],
    warm_at: u64,
    /// From its opening to the last step, but for warming up.
    pub speed: Option<Speed>,
}

impl Lap {
    fn begin() -> Self {
        Self { began: Instant::now(), steps: 0, waited: Duration::ZERO }
    }

    fn speed(&self, job: &Job) -> Option<Speed> {
        let seconds = self.began.elapsed().as_secs_f64();
        let windows_per_second = self.steps as f64 * job.examples as f64 / seconds;
        Some(Speed {
            windows_per_second,
            data_wait: self.waited.as_secs_f64() / seconds,
            utilisation: windows_per_second * job.least_seconds.filter(|_| self.steps > 0)?,
        })
    }
}

impl<'a> Log<'a> {
    /// Drops the rows that a killed run wrote after its last checkpoint, which is of `step`.
    pub fn reopen(job: &'a Job<'a>, step: u64) -> Result<Self> {
        let rows = read_metrics(&job.metrics)?;
        let kept: String =
            rows.iter().filter(|row| row.step <= step).map(line).collect::<Result<_>>()?;
        write_atomically(&job.metrics, |partial| Ok(fs_err::write(partial, kept)?))?;
        let is_watched = job.least_seconds.is_some() && step < job.training.steps;
        let folder = job.metrics.parent().unwrap_or(Path::new(""));
        Ok(Self {
            job,
            metrics: fs_err::OpenOptions::new().append(true).open(&job.metrics)?,
            events: is_watched.then(|| Events::create(folder, step + 1)).transpose()?,
            laps: [Lap::begin(); 2],
            warm_at: step + WARM_UP_STEPS,
            speed: None,
        })
    }

    /// Counts a `step` that is done and in the `tally`, and writes a row if one is due.
    pub fn count(
        &mut self,
        step: u64,
        tally: &mut Tally,
        norm: f64,
        waited: Duration,
    ) -> Result<()> {
        for lap in &mut self.laps {
            (lap.steps, lap.waited) = (lap.steps + 1, lap.waited + waited);
        }
        let Job { training, loss_names, .. } = self.job;
        if step == self.warm_at && step + 1 < training.steps {
            self.laps[0] = Lap::begin();
        }
        self.speed = self.laps[0].speed(self.job);
        let steps_per_row = (training.steps / METRICS_ROWS).clamp(1, MAX_STEPS_PER_ROW);
        if !step.is_multiple_of(steps_per_row) && step != training.steps {
            return Ok(());
        }
        let count = std::mem::take(&mut tally.steps) as f64;
        let means = tally.sums.iter_mut().map(|sum| std::mem::take(sum) / count);
        let mut values: BTreeMap<_, _> =
            loss_names.iter().map(|&it| it.into()).zip(means).collect();
        values.insert("learning_rate".into(), learning_rate(training, step));
        let row = Metrics { step, values };
        self.metrics.write_all(line(&row)?.as_bytes())?;

        let speed = std::mem::replace(&mut self.laps[1], Lap::begin()).speed(self.job);
        let Some((events, speed)) = self.events.as_mut().zip(speed) else { return Ok(()) };
        let more = [
            ("gradient_norm", norm),
            ("speed/windows_per_second", speed.windows_per_second),
            ("speed/data_wait", speed.data_wait),
            ("speed/utilisation", speed.utilisation),
        ];
        events.add(step, row.values.iter().map(|(name, value)| (&**name, *value)).chain(more))
    }

    pub fn sync(&self) -> Result<()> {
        Ok(self.metrics.sync_data()?)
    }
}

fn line(row: &Metrics) -> Result<String> {
    Ok(serde_json::to_string(row)? + "\n")
}
