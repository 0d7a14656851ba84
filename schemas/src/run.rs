//! What a training run says about itself. The trainer owns the rest of its folder.

use std::{collections::BTreeMap, path::Path};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::{document::Document, text};

pub const METRICS_FILE: &str = "metrics.jsonl";
pub const CACHE_FOLDER: &str = "cache";
pub const HELD_OUT_FILE: &str = "held-out.safetensors";
pub const PREDICTIONS_FILE: &str = "eval/predictions.png";
/// All in a run that holds pictures or input of the play that it was trained on.
pub const COPIES_OF_PLAY: [&str; 3] = [CACHE_FOLDER, HELD_OUT_FILE, PREDICTIONS_FILE];

/// The fields of `run.json` that every model shares.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Header {
    pub model: String,
    pub preset: String,
    pub seed: u64,
    /// The number of updates at which training ends.
    pub steps: u64,
    pub corpora: Vec<String>,
}

impl Document for Header {
    const FILE: &'static str = "run.json";
    const FORMAT: &'static str = "playtrace-run";
    const VERSION: u32 = 2;
}

/// A line of a metrics file: means over the updates since the line before.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Metrics {
    pub step: u64,
    #[serde(flatten)]
    pub values: BTreeMap<String, f64>,
}

/// Reads a metrics file, which may be absent or end in a torn line.
pub fn read_metrics(path: &Path) -> Result<Vec<Metrics>> {
    if !path.exists() {
        return Ok(Vec::new());
    }
    let text = text::read(path)?;
    let lines = text.split_inclusive('\n').zip(1..);
    lines
        .filter(|(line, _)| line.ends_with('\n') && !line.trim().is_empty())
        .map(|(line, number)| {
            serde_json::from_str(line).with_context(|| {
                format!("line {number} of {} is damaged; delete it", path.display())
            })
        })
        .collect()
}
