//! Records the play that the Minetest recipe's inverse dynamics model learns from.

use std::{ops::Range, path::Path, time::Duration};

use anyhow::Result;
use playtrace_testbed::record_roaming;

use crate::support::playtrace_executable;

pub fn record(seeds: Range<u64>, seconds: u64, out: &Path) -> Result<()> {
    let playtrace = playtrace_executable()?;
    for seed in seeds {
        let folder = out.join(format!("map-{seed}"));
        if !folder.exists() {
            eprintln!("recording {}", folder.display());
            record_roaming(&playtrace, seed, Duration::from_secs(seconds), &folder)?;
        }
    }
    Ok(())
}
