//! Runs the image-text model in the executable that links libtorch.

use std::{
    fmt,
    io::{self, BufRead, BufReader, Write},
    process::{Child, ChildStdout, Command, Stdio},
    thread::{self, JoinHandle},
};

use playtrace_schemas::protocol::embed::{About, COMMAND, Reply, Request};
use playtrace_util::progress::Progress;

use crate::search::query::PictureModel;

/// Says why the model cannot be used. The rest of a search can go on without it.
#[derive(Debug)]
pub struct ModelError(String);

impl fmt::Display for ModelError {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for ModelError {}

pub struct ModelProcess {
    pub about: About,
    streams: Streams,
}

/// The process ends when its stdin closes, and so it ends with the search.
struct Streams {
    child: Child,
    stdout: BufReader<ChildStdout>,
    stderr: Option<JoinHandle<io::Result<String>>>,
}

impl ModelProcess {
    /// Waits until the model is loaded, which the first time includes its download.
    pub fn start(model: &PictureModel, progress: &dyn Progress) -> Result<Self, ModelError> {
        let mut command = Command::new(&model.executable);
        command.args([COMMAND, "--", &model.name]).stdin(Stdio::piped());
        let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child = child.map_err(|cause| {
            ModelError(format!("cannot run {}: {cause}", model.executable.display()))
        })?;
        let stdout = BufReader::new(child.stdout.take().expect("stdout is piped"));
        let stderr = child.stderr.take().expect("stderr is piped");
        let stderr = Some(thread::spawn(|| io::read_to_string(stderr)));
        let mut streams = Streams { child, stdout, stderr };
        loop {
            match streams.receive() {
                Some(Reply::Note(note)) => progress.note(&note),
                Some(Reply::About(about)) => return Ok(Self { about, streams }),
                _ => return Err(streams.failure()),
            }
        }
    }

    pub fn embed(&mut self, request: &Request) -> Result<Vec<f32>, ModelError> {
        match self.streams.send(request).and_then(|()| self.streams.receive()) {
            Some(Reply::Embedding(embedding)) => Ok(embedding),
            _ => Err(self.streams.failure()),
        }
    }
}

impl Streams {
    fn send(&mut self, request: &Request) -> Option<()> {
        let line = serde_json::to_string(request).ok()? + "\n";
        self.child.stdin.as_mut()?.write_all(line.as_bytes()).ok()
    }

    fn receive(&mut self) -> Option<Reply> {
        let mut line = String::new();
        self.stdout.read_line(&mut line).ok()?;
        serde_json::from_str(&line).ok()
    }

    /// Lets the process end, and returns the error that it printed.
    fn failure(&mut self) -> ModelError {
        let status =
            self.child.wait().map_or_else(|cause| cause.to_string(), |own| own.to_string());
        let printed = self.stderr.take().and_then(|reader| reader.join().ok()?.ok());
        ModelError(match printed.as_deref().unwrap_or_default().trim() {
            "" => format!("its process ended with {status}"),
            printed => printed.trim_start_matches("error: ").into(),
        })
    }
}

impl Drop for Streams {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}
