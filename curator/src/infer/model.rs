//! The model that `label` asks, and the child process in which it runs.

use std::{path::Path, process::Command};

use anyhow::{Context, Result};
use playtrace_schemas::{
    PerMode,
    protocol::infer::{About, COMMAND, Inference, Reply, Request},
};
use playtrace_util::progress::Progress;

use crate::model_process::ChildProcess;

/// A model that infers a player's input from the pictures around each step.
pub trait InverseDynamics {
    fn about(&self) -> &About;

    /// Returns an answer for each of the request's pictures.
    fn infer(&mut self, request: &Request) -> Result<Vec<PerMode<Option<Inference>>>>;
}

pub struct InverseDynamicsProcess {
    about: About,
    process: ChildProcess,
}

impl InverseDynamicsProcess {
    /// Starts `playtrace`, which is the `executable`, and waits until it has loaded the run's model.
    pub fn start(
        executable: &Path,
        run: &Path,
        device: &str,
        progress: &dyn Progress,
    ) -> Result<Self> {
        let mut command = Command::new(executable);
        let mut process =
            ChildProcess::spawn(command.args([COMMAND, "--device", device, "--"]).arg(run))?;
        loop {
            match process.receive() {
                Some(Reply::Note(note)) => progress.note(&note),
                Some(Reply::About(about)) => return Ok(Self { about, process }),
                _ => {
                    let fault = format!("the model of {} could not be started", run.display());
                    return Err(process.failure()).context(fault);
                }
            }
        }
    }
}

impl InverseDynamics for InverseDynamicsProcess {
    fn about(&self) -> &About {
        &self.about
    }

    fn infer(&mut self, request: &Request) -> Result<Vec<PerMode<Option<Inference>>>> {
        match self.process.ask(request) {
            Some(Reply::Steps(steps)) => Ok(steps),
            _ => Err(self.process.failure().into()),
        }
    }
}
