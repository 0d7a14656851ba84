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
    /// `None` if Python has no PyTorch for the `device`.
    pub fn in_folder(folder: &Path, device: &'static str) -> Option<Self> {
        let uses = format!("import torch; torch.ones(1, device='{device}')");
        let has_torch = python().args(["-c", &uses]).output().is_ok_and(|it| it.status.success());
        has_torch.then(|| Self { script: folder.join("compare_twin.py"), device })
    }

    /// By kind of result.
    pub fn differences(&self, run_and_case: [&Path; 2]) -> Result<BTreeMap<String, f64>> {
        self.ask(run_and_case, &[], Duration::MAX)
    }

    pub fn windows_per_second(
        &self,
        run_and_case: [&Path; 2],
        (steps, compiles): (u64, bool),
        patience: Duration,
    ) -> Result<f64> {
        let arguments = ["--time", &steps.to_string(), "--compile"];
        self.ask(run_and_case, &arguments[..2 + usize::from(compiles)], patience)
    }

    fn ask<T: DeserializeOwned>(
        &self,
        paths: [&Path; 2],
        more: &[&str],
        patience: Duration,
    ) -> Result<T> {
        let mut command = python();
        command.arg("-B").arg(&self.script).args(paths).args(["--device", self.device]).args(more);
        let (mut twin, began) = (command.stdout(Stdio::piped()).spawn()?, Instant::now());
        while twin.try_wait()?.is_none() {
            if began.elapsed() > patience {
                twin.kill()?;
                twin.wait()?;
                bail!("the twin took over {} s", patience.as_secs());
            }
            std::thread::sleep(Duration::from_millis(100));
        }
        let output = twin.wait_with_output()?;
        ensure!(output.status.success(), "the twin failed; its reason is above");
        Ok(serde_json::from_slice(&output.stdout)?)
    }
}
