//! `playtrace doctor`.

use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Args;
use playtrace_cli::{
    output::{Facts, Format},
    parse_seconds,
    terminal::Terminal,
};
use playtrace_recorder::doctor::{self, Status};

use crate::args::MachineArgs;

#[derive(Args)]
pub struct DoctorArgs {
    /// Measure sync for this many seconds; measuring drift needs a minute or more
    #[arg(long, value_name = "S", value_parser = parse_seconds, default_value = "8")]
    duration: Duration,
    #[command(flatten)]
    machine: MachineArgs,
}

pub fn run(args: &DoctorArgs, format: Format) -> Result<()> {
    let settings = args.machine.settings(false)?;
    let report = doctor::run_checks(&settings, args.duration, &Terminal::default());
    format.print(&report, describe)?;
    ensure!(report.failures() == 0, "checks that failed: {}", report.failures());
    Ok(())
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
