//! A run's settings: a preset, with a TOML file's changes on top.

mod overlay;
mod settings;

use std::path::Path;

use anyhow::{Result, ensure};
use playtrace_loader::Filter;
use playtrace_schemas::{Size, corpus::flag};
use serde::{Deserialize, Serialize};

use crate::{
    models::wam::window::{
        BLOCK, FRAMES_PER_LATENT, PATCH, PLANS, RECENT_SEGMENTS, STEPS_PER_FRAME,
    },
    nn::conv::CELL,
};
pub use settings::Settings;

pub const DEFAULT_PRESET: &str = "tiny";

/// The settings are explained in `presets/tiny.toml`. Those with a default here are absent from a
/// version 1 run, and the default is what such a run did.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    pub(crate) picture: u32,
    pub(crate) eval_windows: usize,
    #[serde(default)]
    pub(crate) weight_averaging: f64,
    pub(crate) autoencoder: AutoencoderConfig,
    pub(crate) model: ModelConfig,
    #[serde(default = "first_version::history")]
    pub(crate) history: HistoryConfig,
    #[serde(default = "first_version::text")]
    pub(crate) text: TextConfig,
    #[serde(default)]
    pub(crate) state: StateConfig,
    #[serde(default = "first_version::loss")]
    pub(crate) loss: LossConfig,
    #[serde(default)]
    pub(crate) data: DataConfig,
    pub(crate) training: Training,
    #[serde(default = "first_version::compute")]
    pub(crate) compute: Compute,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AutoencoderConfig {
    pub width: i64,
    pub channels: i64,
    pub frames: usize,
    pub training: Training,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ModelConfig {
    pub layers: i64,
    pub heads: i64,
    pub head_size: i64,
    pub video: StreamConfig,
    pub action: StreamConfig,
    #[serde(default)]
    pub stem: i64,
    #[serde(default)]
    pub mask: Mask,
    #[serde(default = "first_version::plan")]
    pub plan: usize,
    #[serde(default = "first_version::frame_stride")]
    pub frame_stride: usize,
    #[serde(default = "first_version::per_mode_heads")]
    pub per_mode_heads: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StreamConfig {
    pub width: i64,
    pub feed_forward: i64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mask {
    #[default]
    Decoupled,
    Joint,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HistoryConfig {
    pub memory: MemoryKind,
    pub segments: usize,
    pub dropout: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum MemoryKind {
    None,
    Rebuilt,
    Persistent,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TextConfig {
    pub encoder: String,
    pub dropout: f64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StateConfig {
    pub enabled: bool,
    pub dropout: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LossConfig {
    pub video: f64,
    pub video_plans: usize,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DataConfig {
    pub weights: Vec<f64>,
    pub clips: f64,
    #[serde(default)]
    pub mode_balance: f64,
    pub games: Vec<String>,
    pub testers: Vec<String>,
    pub skip_flags: Vec<String>,
    #[serde(default = "all_flags_kept")]
    pub keep_flags: Vec<String>,
}

/// Runs before version 3 left out only what `skip_flags` named.
fn all_flags_kept() -> Vec<String> {
    flag::left_out_by_default().map(String::from).collect()
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Training {
    pub steps: u64,
    pub batch: usize,
    pub learning_rate: f64,
}

/// How the same model is arrived at.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Compute {
    pub precision: Precision,
    pub accumulate: usize,
    pub recompute: bool,
    pub cache: Caching,
}

impl Compute {
    /// The most windows that one pass takes.
    pub fn at_once(&self, training: &Training) -> usize {
        training.batch.div_ceil(self.accumulate)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Precision {
    Auto,
    F32,
    Tf32,
    Bf16,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Caching {
    Auto,
    Always,
    Never,
}

mod first_version {
    use super::*;

    pub fn compute() -> Compute {
        Compute { precision: Precision::F32, accumulate: 1, recompute: false, cache: Caching::Auto }
    }

    pub fn history() -> HistoryConfig {
        HistoryConfig { memory: MemoryKind::None, segments: 6, dropout: 0.1 }
    }

    pub fn text() -> TextConfig {
        TextConfig { encoder: crate::pretrained::text::NONE.into(), dropout: 0.1 }
    }

    pub fn loss() -> LossConfig {
        LossConfig { video: 1.0, video_plans: PLANS }
    }

    pub fn plan() -> usize {
        2 * BLOCK
    }

    pub fn frame_stride() -> usize {
        STEPS_PER_FRAME
    }

    pub fn per_mode_heads() -> bool {
        true
    }
}

impl Config {
    pub fn picture_size(&self) -> Size {
        Size::new(self.picture, self.picture)
    }

    /// Its side in tokens, and the numbers of one.
    pub(crate) fn latent(&self) -> [i64; 2] {
        let values = FRAMES_PER_LATENT as i64 * self.autoencoder.channels * PATCH * PATCH;
        [i64::from(self.picture) / CELL / PATCH, values]
    }

    pub(crate) fn blocks_per_plan(&self) -> usize {
        self.model.plan / BLOCK
    }

    pub(crate) fn windows_at_once(&self) -> usize {
        self.compute.at_once(&self.training)
    }

    /// How many finished cycles a window looks back on.
    pub(crate) fn segments(&self) -> usize {
        if self.history.memory == MemoryKind::None { 0 } else { self.history.segments }
    }
}

impl Settings for Config {
    const PRESETS: [&str; 3] = [
        include_str!("../../presets/tiny.toml"),
        include_str!("../../presets/small.toml"),
        include_str!("../../presets/base.toml"),
    ];

    fn locate(&mut self, before: &Self, file: &Path) -> Result<()> {
        if self.text != before.text {
            self.text.encoder = crate::pretrained::text::located(&self.text.encoder, file)?;
        }
        Ok(())
    }

    fn adjustable(&mut self) -> ([&mut Training; 2], &mut Compute) {
        ([&mut self.training, &mut self.autoencoder.training], &mut self.compute)
    }

    fn check(&self) -> Result<()> {
        let ModelConfig { head_size, mask, plan, frame_stride, .. } = self.model;
        let LossConfig { video, video_plans } = self.loss;
        ensure!(self.picture.is_multiple_of(16), "picture must be a multiple of 16");
        ensure!(
            head_size >= 6 && head_size % 2 == 0,
            "model.head_size must be even, and 6 or more"
        );
        ensure!([BLOCK, 2 * BLOCK].contains(&plan), "model.plan must be 8 or 16");
        ensure!([2, 4, 8].contains(&frame_stride), "model.frame_stride must be 2, 4 or 8");
        ensure!(self.history.segments > RECENT_SEGMENTS, "history.segments must be 3 or more");
        ensure!(video_plans <= PLANS, "loss.video_plans must be 1, 2 or 3");
        ensure!(
            mask == Mask::Decoupled || video > 0.0 && video_plans == PLANS,
            "the joint mask needs video in every plan: loss.video above 0, and loss.video_plans = 3"
        );
        ensure!(self.weight_averaging < 1.0, "weight_averaging must be below 1");
        self.data.check()
    }
}

impl DataConfig {
    pub fn check(&self) -> Result<()> {
        let weights = &self.weights;
        let are_sane = weights.iter().all(|weight| (0.0..1e12).contains(weight));
        ensure!(
            weights.is_empty() || are_sane && weights.iter().sum::<f64>() > 0.0,
            "data.weights must be numbers from 0 up, and not all 0"
        );
        Ok(())
    }

    pub fn filter(&self) -> Filter {
        let Self { games, testers, skip_flags, keep_flags, .. } = self.clone();
        Filter { games, testers, skip_flags, keep_flags, ..Filter::default() }
    }
}

#[cfg(test)]
impl Config {
    /// As small as a model can be while having every part.
    pub(crate) fn miniature() -> Self {
        let changes = "picture = 32
            autoencoder = { width = 4, channels = 2 }
            [model]
            layers = 2
            heads = 2
            head_size = 12
            video = { width = 48, feed_forward = 64 }
            action = { width = 32, feed_forward = 48 }";
        Self::preset(DEFAULT_PRESET).unwrap().changed(changes).unwrap()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_file(bytes: &[u8]) -> Result<Config> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(file.path(), bytes).unwrap();
        Config::preset("tiny")?.with_file(Some(file.path()))
    }

    #[test]
    fn a_file_changes_only_what_it_names_however_it_was_saved() {
        let mut expected = Config::preset("tiny").unwrap();
        expected.model.video.width = 40;
        let text = "\u{feff}# café\r\n[model.video]\r\nwidth = 40\r\n";
        let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [text.as_bytes(), &utf16, b"# caf\xe9\nmodel.video.width = 40"] {
            assert_eq!(with_file(bytes).unwrap(), expected);
        }
    }

    #[test]
    fn a_bad_setting_is_named_with_its_remedy() {
        for (text, message) in [
            ("[training]\nbach = 4", "training.bach is no setting; there are: training.batch"),
            ("[training]\nbach = 4", "Did you mean `training.batch`?"),
            ("[model]\nprecision = 'auto'", "Did you mean `compute.precision`?"),
            ("model.mask = “joint”", "Use straight quotes"),
            ("training.batch = 0", "training.batch must be a whole number above 0"),
            ("training.learning_rate = nan", "training.learning_rate must be a number above 0"),
            ("picture = 50", "multiple of 16"),
            ("text.dropout = 2", "text.dropout must be a number from 0 to 1"),
            ("model.stem = -1", "model.stem must be a whole number from 0 up"),
            ("model.mask = 'both'", "expected `decoupled` or `joint`"),
            ("data.games = 'doom'", "data.games must be a list"),
            ("data.weights = [0, 0]", "not all 0"),
            ("model.mask = 'joint'\nloss.video = 0", "the joint mask needs video"),
        ] {
            let error = format!("{:#}", with_file(text.as_bytes()).unwrap_err());
            assert!(error.contains(message), "{error}");
        }
    }
}
