//! The result of one check of a device, as `playtrace doctor` and `gpu-check` report it.

use anyhow::Result;
use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize)]
pub struct Finding {
    pub name: String,
    pub passed: bool,
    pub detail: String,
}

impl Finding {
    /// An error makes a finding that has not passed.
    pub fn new(name: &str, result: Result<String>) -> Self {
        let passed = result.is_ok();
        let detail = result.unwrap_or_else(|cause| format!("{cause:#}"));
        Self { name: name.into(), passed, detail }
    }
}
