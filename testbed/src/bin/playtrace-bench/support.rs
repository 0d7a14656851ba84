//! Measuring tools that several benchmarks share.

use std::path::PathBuf;

use anyhow::{Context, Result};

/// Each figure is the median of this many runs.
pub const RUNS: usize = 5;
/// The kernel counts CPU time in ticks of this length.
const TICK_MS: f64 = 10.0;

pub fn playtrace_executable() -> Result<PathBuf> {
    Ok(std::env::current_exe()?.with_file_name("playtrace"))
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// A memory figure of a process, such as `VmRSS:`.
pub fn megabytes(pid: u32, field: &str) -> Result<f64> {
    let status = fs_err::read_to_string(format!("/proc/{pid}/status"))?;
    let value =
        status.lines().find_map(|line| line.strip_prefix(field)).context("process ended")?;
    Ok(value.trim().trim_end_matches(" kB").parse::<f64>()? * 1024.0 / 1e6)
}

/// The user and system time of all a process's threads.
pub fn cpu_ms(pid: u32) -> Result<f64> {
    let stat = fs_err::read_to_string(format!("/proc/{pid}/stat"))?;
    let fields = stat.rsplit_once(") ").context("the process has no name")?.1.split(' ');
    fields.skip(11).take(2).map(|ticks| Ok(ticks.parse::<f64>()? * TICK_MS)).sum()
}
