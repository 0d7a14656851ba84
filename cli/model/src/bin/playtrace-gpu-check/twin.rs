//! Runs the PyTorch twin's `compare_twin.py`.

use std::{
    path::Path,
    process::Command,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use playtrace_cli::child::output_within;
use serde::de::DeserializeOwned;

use crate::{lab::Lab, log};

pub const CASE_FILE: &str = "case.safetensors";
/// The twin is stopped this long before its part would be, so that it never outlives the check.
const MARGIN: Duration = Duration::from_secs(3);

fn python() -> Command {
    Command::new(std::env::var_os("PLAYTRACE_PYTHON").unwrap_or("python3".into()))
}

/// Returns the twin's answer about the case in `run`. If Python has no PyTorch for the device, it
/// says so and returns `None`.
pub fn ask<T: DeserializeOwned>(lab: &Lab, run: &Path, flags: &[&str]) -> Result<Option<T>> {
    let device = lab.device.name();
    let mut command = python();
    command
        .arg("-B")
        .arg(lab.twin_folder.join("compare_twin.py"))
        .arg(run)
        .arg(run.join(CASE_FILE));
    command.args(["--device", device]).args(flags);
    let timeout = || lab.deadline.saturating_duration_since(Instant::now() + MARGIN);
    let output = output_within(&mut command, timeout());
    if output.is_err() && !timeout().is_zero() && !has_pytorch(device) {
        let reason =
            format!("left out, as python3, or PLAYTRACE_PYTHON, has no PyTorch for {device}");
        log::check("twin", || Ok(reason));
        return Ok(None);
    }
    Ok(serde_json::from_slice(&output.context("the twin gave no answer")?)?)
}

fn has_pytorch(device: &str) -> bool {
    let uses = format!("import torch; torch.ones(1, device='{device}')");
    python().args(["-c", &uses]).output().is_ok_and(|output| output.status.success())
}
