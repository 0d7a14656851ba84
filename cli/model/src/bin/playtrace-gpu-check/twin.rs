//! Runs the PyTorch twin's `compare_twin.py`.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use anyhow::{Result, bail, ensure};
use serde::de::DeserializeOwned;

pub struct Twin {
    script: PathBuf,
    device: &'static str,
}

fn python() -> Command {
    Command::new(std::env::var_os("PLAYTRACE_PYTHON").unwrap_or("python3".into()))
}

impl Twin {
    /// Returns `None` if Python has no PyTorch for the `device`.
    pub fn in_folder(folder: &Path, device: &'static str) -> Option<Self> {
        let uses = format!("import torch; torch.ones(1, device='{device}')");
        let has_torch = python().args(["-c", &uses]).output().ok()?.status.success();
        has_torch.then(|| Self { script: folder.join("compare_twin.py"), device })
    }

    /// Returns the twin's relative difference from the case, for each kind of result.
    pub fn differences(&self, run: &Path, case: &Path) -> Result<BTreeMap<String, f64>> {
        self.ask([run, case], &[], Duration::MAX)
    }

    /// Returns the twin's speed of training, in windows a second.
    pub fn speed(
        &self,
        run: &Path,
        case: &Path,
        updates: u64,
        compiles: bool,
        timeout: Duration,
    ) -> Result<f64> {
        let flags = ["--time", &updates.to_string(), "--compile"];
        self.ask([run, case], &flags[..2 + usize::from(compiles)], timeout)
    }

    fn ask<T: DeserializeOwned>(
        &self,
        paths: [&Path; 2],
        flags: &[&str],
        timeout: Duration,
    ) -> Result<T> {
        let mut command = python();
        command.arg("-B").arg(&self.script).args(paths).args(["--device", self.device]).args(flags);
        let mut twin = command.stdout(Stdio::piped()).spawn()?;
        let began = Instant::now();
        while twin.try_wait()?.is_none() {
            if began.elapsed() > timeout {
                twin.kill()?;
                twin.wait()?;
                bail!("the twin took over {} s", timeout.as_secs());
            }
            std::thread::sleep(Duration::from_millis(100));
        }
        let output = twin.wait_with_output()?;
        ensure!(output.status.success(), "the twin failed; its reason is above");
        Ok(serde_json::from_slice(&output.stdout)?)
    }
}
