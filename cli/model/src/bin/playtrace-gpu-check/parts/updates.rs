//! Makes the same few updates of GameWAM in other ways than the plain one, and compares the losses.

use std::{
    path::Path,
    sync::atomic::{AtomicBool, Ordering},
};

use anyhow::{Result, ensure};
use playtrace_schemas::run::{METRICS_FILE, MODEL_FILE};
use playtrace_trainer::{ProcessGroup, TrainReport};
use playtrace_util::progress::Collected;

use super::{
    losses::{self, COMPARED_UPDATES},
    stage_hook::{MODEL_STAGE, StageHook},
};
use crate::{
    lab::{Lab, Training},
    log,
};

/// The kernels are the same, and only their atomic sums may come in another order.
const TOLERANCE: f64 = 1e-3;

pub fn graphs(lab: &Lab) -> Result<()> {
    let report = training(lab, "graphs", "always")?.run()?;
    log::check("graphs", || losses::replayed(report.graphs.replays));
    compare_with_plain(lab, "losses with graphs", &report)
}

pub fn resuming(lab: &Lab) -> Result<()> {
    let mut training = training(lab, "resuming", "never")?;
    let stop = AtomicBool::new(false);
    let stage_hook = StageHook::new(|stage: &str, updates| {
        stop.store(stage == MODEL_STAGE && updates >= 2, Ordering::Relaxed);
    });
    let stopped = training.run_with(&ProcessGroup::single(), &stop, &stage_hook);
    ensure!(stopped.is_err(), "the training did not stop");
    if !training.options.out.join(MODEL_FILE).exists() {
        return stopped.map(drop);
    }
    training.options.resume = true;
    compare_with_plain(lab, "losses across a resume", &training.run()?)
}

/// A group of one process goes through all the collectives of a larger group: NCCL's on a GPU, and
/// Gloo's on the CPU.
pub fn collectives(lab: &Lab) -> Result<()> {
    let group = ProcessGroup::join_alone(&lab.device)?;
    log::check("joining", || Ok("a group of one process has met".into()));
    let mut training = training(lab, "collectives", "never")?;
    let report = training.run_with(&group, &AtomicBool::new(false), &Collected::default())?;
    compare_with_plain(lab, "losses with collectives", &report)
}

fn training<'a>(lab: &'a Lab, name: &str, graphs: &str) -> Result<Training<'a>> {
    let training = lab.fine_tuning(name, &lab.wam_run()?, COMPARED_UPDATES);
    Ok(training.with(&format!("compute.precision = 'f32'\ncompute.graphs = '{graphs}'")))
}

/// The first of these parts makes the plain run for all of them.
fn compare_with_plain(lab: &Lab, of: &str, report: &TrainReport) -> Result<()> {
    let mut plain = training(lab, "plain", "never")?;
    if !plain.options.out.join(MODEL_FILE).exists() {
        plain.run()?;
    }
    let [found, expected] =
        [Path::new(&report.run), &plain.options.out].map(|run| run.join(METRICS_FILE));
    losses::compare(of, [&found, &expected], TOLERANCE)
}
