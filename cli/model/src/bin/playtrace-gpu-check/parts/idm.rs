//! Trains and evaluates the inverse dynamics model.

use std::path::Path;

use anyhow::{Context, Result};
use playtrace_schemas::run::Family;
use playtrace_trainer::{DEFAULT_PRESET, Settings, idm};
use playtrace_util::progress::Collected;

use super::losses;
use crate::{lab::Lab, log};

pub fn check(lab: &Lab) -> Result<()> {
    if lab.is_gpu() {
        lab.resize_frames(idm::Config::preset(DEFAULT_PRESET)?.picture)?;
    }
    let report = lab.quick_training("idm", Family::Idm, lab.steps)?.run()?;
    losses::judge(lab, &report, None);
    let run = Path::new(&report.run);
    log::check("eval", || {
        let model = idm::Idm::open(run, &lab.device)?;
        let scores = model.evaluate(&Default::default(), &Collected::default())?;
        let axis = scores.axes.first().context("no axis was scored")?;
        Ok(format!("{} has r {:.2}", axis.name, axis.scores.model.r.unwrap_or(0.0)))
    });
    losses::compare_with_cpu(lab, Family::Idm, run)
}
