//! Runs a model in the executable that links libtorch, and exchanges lines of JSON with it.

use std::{
    fmt,
    io::{self, BufRead, BufReader, Write},
    process::{Child, ChildStdout, Command, Stdio},
    thread::{self, JoinHandle},
};

use serde::{Serialize, de::DeserializeOwned};

/// Says why a model cannot be used.
#[derive(Debug)]
pub struct ModelError(String);

impl fmt::Display for ModelError {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for ModelError {}

/// The process ends when its stdin closes, and so it never outlives this one.
pub struct ChildProcess {
    child: Child,
    stdout: BufReader<ChildStdout>,
    stderr: Option<JoinHandle<io::Result<String>>>,
}

impl ChildProcess {
    pub fn spawn(command: &mut Command) -> Result<Self, ModelError> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().map_err(|cause| {
            ModelError(format!("cannot run {}: {cause}", command.get_program().display()))
        })?;
        let stdout = BufReader::new(child.stdout.take().expect("stdout is piped"));
        let stderr = child.stderr.take().expect("stderr is piped");
        let stderr = Some(thread::spawn(|| io::read_to_string(stderr)));
        Ok(Self { child, stdout, stderr })
    }

    /// Sends a request and waits for the reply. If there is none, [`Self::failure`] says why.
    pub fn ask<Reply: DeserializeOwned>(&mut self, request: &impl Serialize) -> Option<Reply> {
        let line = serde_json::to_string(request).ok()? + "\n";
        self.child.stdin.as_mut()?.write_all(line.as_bytes()).ok()?;
        self.receive()
    }

    pub fn receive<Reply: DeserializeOwned>(&mut self) -> Option<Reply> {
        let mut line = String::new();
        self.stdout.read_line(&mut line).ok()?;
        serde_json::from_str(&line).ok()
    }

    /// Lets the process end, and returns the error that it printed.
    pub fn failure(&mut self) -> ModelError {
        let status =
            self.child.wait().map_or_else(|cause| cause.to_string(), |own| own.to_string());
        let printed = self.stderr.take().and_then(|reader| reader.join().ok()?.ok());
        ModelError(match printed.as_deref().unwrap_or_default().trim() {
            "" => format!("its process ended with {status}"),
            printed => printed.trim_start_matches("error: ").into(),
        })
    }
}

impl Drop for ChildProcess {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}
