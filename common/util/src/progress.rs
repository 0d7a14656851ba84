//! Lets long-running work report its progress, warnings and failures to whoever started it.

use std::path::Path;

use serde::{Deserialize, Serialize};

/// An input that could not be used, and stopped no other.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Failure {
    pub input: String,
    pub cause: String,
}

impl Failure {
    pub fn new(input: impl AsRef<Path>, cause: &anyhow::Error) -> Self {
        Self { input: input.as_ref().display().to_string(), cause: format!("{cause:#}") }
    }
}

pub trait Progress: Sync {
    /// Starts a stage of `total` units, of which `done` were finished earlier.
    fn stage(&self, _name: &str, _done: u64, _total: u64) {}
    /// Counts one more unit, with a few words on how it is going.
    fn advance(&self, _status: &str) {}
    fn note(&self, message: &str);
    fn warn(&self, message: &str);
}

/// Keeps notes and warnings for the caller to read, and shows nothing.
#[derive(Default)]
pub struct Collected(std::sync::Mutex<String>);

impl Collected {
    pub fn messages(&self) -> String {
        self.0.lock().expect("appending cannot panic").clone()
    }
}

impl Progress for Collected {
    fn note(&self, message: &str) {
        self.0.lock().expect("appending cannot panic").extend([message, "\n"]);
    }

    fn warn(&self, message: &str) {
        self.note(message);
    }
}
