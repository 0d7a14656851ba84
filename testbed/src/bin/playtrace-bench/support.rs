//! Measuring tools that several benchmarks share.

use std::path::PathBuf;

use anyhow::{Context, Result};

/// Each figure is the median of this many runs.
pub const RUNS: usize = 5;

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
