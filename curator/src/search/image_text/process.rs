//! Runs the image-text model in the executable that links libtorch.

use std::process::Command;

use playtrace_schemas::protocol::embed::{About, COMMAND, Reply, Request};
use playtrace_util::progress::Progress;

use crate::{
    model_process::{ChildProcess, ModelError},
    search::query::PictureModel,
};

/// The rest of a search can go on after a [`ModelError`].
pub struct ModelProcess {
    pub about: About,
    process: ChildProcess,
}

impl ModelProcess {
    /// Waits until the model is loaded, which the first time includes its download.
    pub fn start(model: &PictureModel, progress: &dyn Progress) -> Result<Self, ModelError> {
        let mut command = Command::new(&model.executable);
        let mut process = ChildProcess::spawn(command.args([COMMAND, "--", &model.name]))?;
        loop {
            match process.receive() {
                Some(Reply::Note(note)) => progress.note(&note),
                Some(Reply::About(about)) => return Ok(Self { about, process }),
                _ => return Err(process.failure()),
            }
        }
    }

    pub fn embed(&mut self, request: &Request) -> Result<Vec<f32>, ModelError> {
        match self.process.ask(request) {
            Some(Reply::Embedding(embedding)) => Ok(embedding),
            _ => Err(self.process.failure()),
        }
    }
}
