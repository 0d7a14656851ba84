//! `playtrace doctor`.

use std::{
    path::Path,
    process::{Command, Stdio},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use clap::Args;
use playtrace_cli::{
    child::output_within,
    finding::Finding,
    output::{Facts, Format},
    parse_seconds,
    terminal::Terminal,
};
use playtrace_recorder::doctor::{self, Check, Status};

use super::model;
use crate::args::MachineArgs;

/// One of these exists where NVIDIA's driver does: on Linux, under WSL and on Windows.
const DRIVER_FILES: [&str; 3] =
    ["/dev/nvidiactl", "/usr/lib/wsl/lib/libcuda.so.1", r"C:\Windows\System32\nvcuda.dll"];
/// The first use of CUDA's libraries reads gigabytes from the disk.
const GPU_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Args)]
pub struct DoctorArgs {
    /// Measure sync for this many seconds; measuring drift needs a minute or more
    #[arg(long, value_name = "S", value_parser = parse_seconds, default_value = "8")]
    duration: Duration,
    /// Check only that a GPU can train, and fail if it cannot
    #[arg(long, conflicts_with = "duration")]
    gpu: bool,
    #[command(flatten)]
    machine: MachineArgs,
}

pub fn run(args: &DoctorArgs, format: Format) -> Result<()> {
    let mut report = doctor::Report::default();
    if args.gpu {
        report.checks = check_gpu(model::command(), Status::Failed);
    } else {
        let settings = args.machine.settings(false)?;
        report = doctor::run_checks(&settings, args.duration, &Terminal::default());
        // A tester's machine often has a GPU and no libtorch, and needs neither to record.
        if DRIVER_FILES.iter().any(|file| Path::new(file).exists())
            && let Ok(command) = model::command()
        {
            report.checks.extend(check_gpu(Ok(command), Status::Warning));
        }
    }
    format.print(&report, describe)?;
    ensure!(report.failures() == 0, "checks that failed: {}", report.failures());
    Ok(())
}

/// Asks `playtrace-model`. A check that does not pass gets the status `if_bad`.
fn check_gpu(model: Result<Command>, if_bad: Status) -> Vec<Check> {
    let ask = || {
        let output = output_within(model?.arg("diagnose").stderr(Stdio::null()), GPU_TIMEOUT);
        let output =
            output.context("the check did not finish; `playtrace diagnose` shows its messages")?;
        anyhow::Ok(serde_json::from_slice(&output)?)
    };
    let findings = ask().unwrap_or_else(|cause| vec![Finding::new("device", Err(cause))]);
    let check = |Finding { name, passed, detail }| Check {
        name: name.leak(),
        status: if passed { Status::Ok } else { if_bad },
        detail,
    };
    findings.into_iter().map(check).collect()
}

fn describe(report: &doctor::Report) -> String {
    let mut facts = Facts::default();
    for check in &report.checks {
        let status = match check.status {
            Status::Ok => "ok",
            Status::Warning => "WARNING",
            Status::Failed => "FAILED",
        };
        facts.add(check.name, format_args!("{status:<9}{}", check.detail));
    }
    if !report.programs.is_empty() {
        facts.add("open programs", report.programs.join(", "));
    }
    facts.text()
}
