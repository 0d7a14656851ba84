//! What a training run says about itself. The trainer owns the rest of its folder.

pub mod paths;
pub mod tensor_file;
pub mod trained_on;

use std::{collections::BTreeMap, path::Path};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::{
    Mode, Rate, Size,
    document::Document,
    folder::{self, FolderKind},
    text,
};

pub const MODEL_FILE: &str = "model.safetensors";
pub const AUTOENCODER_FILE: &str = "autoencoder.safetensors";
pub const TASKS_FILE: &str = "tasks.safetensors";
pub const METRICS_FILE: &str = "metrics.jsonl";
pub const CACHE_FOLDER: &str = "cache";
pub const HELD_OUT_FILE: &str = "held-out.safetensors";
pub const PREDICTIONS_FILE: &str = "eval/predictions.png";
pub const EXAMPLE_FRAMES_FILE: &str = "eval/examples.png";
pub const SCORES_FILE: &str = "eval/scores.json";
/// The files of a run that hold pictures or input from the play that it was trained on.
pub const COPIES_OF_PLAY: [&str; 5] =
    [CACHE_FOLDER, HELD_OUT_FILE, PREDICTIONS_FILE, EXAMPLE_FRAMES_FILE, Examples::FILE];

/// The size of the run's [`COPIES_OF_PLAY`].
pub fn bytes_of_play(run: &Path) -> u64 {
    fn bytes_under(path: &Path) -> u64 {
        match std::fs::read_dir(path) {
            Ok(entries) => entries.flatten().map(|entry| bytes_under(&entry.path())).sum(),
            Err(_) => path.metadata().map_or(0, |file| file.len()),
        }
    }
    COPIES_OF_PLAY.iter().map(|name| bytes_under(&run.join(name))).sum()
}

/// The fields of `run.json` that every model shares.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Header {
    pub model: String,
    pub preset: String,
    pub seed: u64,
    /// The number of updates at which training ends.
    pub steps: u64,
    /// The corpora's paths, as [`paths::stored`] gives them.
    pub corpora: Vec<String>,
    /// A hash of the run's [table of spans](trained_on). Runs before version 5 have no such table.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub spans_fingerprint: Option<String>,
}

impl Document for Header {
    const FILE: &'static str = folder::RUN_FILE;
    const FORMAT: &'static str = "playtrace-run";
    const VERSION: u32 = 6;
    const CHECKSUM_SINCE: Option<u32> = Some(3);
}

/// A model family, as `--model` names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    Wam,
    Wham,
    Whamm,
    Idm,
}

impl Family {
    pub(crate) const ALL: [Self; 4] = [Self::Wam, Self::Wham, Self::Whamm, Self::Idm];

    pub fn name(self) -> &'static str {
        match self {
            Self::Wam => "wam",
            Self::Wham => "wham",
            Self::Whamm => "whamm",
            Self::Idm => "idm",
        }
    }

    pub fn is_world_model(self) -> bool {
        matches!(self, Self::Wham | Self::Whamm)
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|family| family.name() == name)
    }

    pub fn from_run(folder: &Path) -> Result<Self> {
        folder::expect(folder, FolderKind::Run, "give a run, as made by `playtrace train`")?;
        let model = Header::read(folder)?.model;
        Self::from_name(&model).with_context(|| {
            format!("{} has a model called {model:?}; upgrade playtrace", folder.display())
        })
    }
}

/// A few held-out windows, each with its real future and the predicted ones. In
/// [`EXAMPLE_FRAMES_FILE`], a future is a row of frames, of which the first is known.
#[derive(Debug, Serialize, Deserialize)]
pub struct Examples {
    pub rate: Rate,
    /// Version 1 has the `side` of a square.
    #[serde(alias = "side", deserialize_with = "Size::or_square")]
    pub size: Size,
    pub steps_per_frame: usize,
    pub axes: Vec<String>,
    pub windows: Vec<ExampleWindow>,
}

impl Document for Examples {
    const FILE: &'static str = "eval/examples.json";
    const FORMAT: &'static str = "playtrace-examples";
    const VERSION: u32 = 2;
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ExampleWindow {
    pub title: String,
    pub futures: Vec<ExampleFuture>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ExampleFuture {
    pub name: String,
    pub steps: Vec<ExampleStep>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ExampleStep {
    pub mode: Option<Mode>,
    pub held: Vec<String>,
    pub axes: Vec<f32>,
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
