//! The settings of WHAM and WHAMM, which `presets/world/tiny.toml` explains.

use std::path::Path;

use anyhow::{Result, ensure};
use playtrace_schemas::{Rate, Size, corpus::flag};
use serde::{Deserialize, Serialize};

use crate::{
    autoencoder::{Architecture, unstated},
    config::{
        AutoencoderTraining, CommonSettings, CommonSettingsMut, ComputeConfig, DataConfig,
        NumberRanges, Settings, TrainingConfig, ensure_divisible,
    },
    nn::Grid,
    pretrained::hub,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    #[serde(deserialize_with = "Size::or_square", serialize_with = "Size::side_if_square")]
    pub picture: Size,
    pub frame_rate: f64,
    pub temperature: f64,
    pub weight_averaging: f64,
    pub tokenizer: TokenizerConfig,
    pub model: ModelConfig,
    pub refiner: RefinerConfig,
    #[serde(default)]
    pub flow: FlowConfig,
    pub loss: LossConfig,
    pub eval: EvalConfig,
    pub data: DataConfig,
    pub training: TrainingConfig,
    pub compute: ComputeConfig,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TokenizerConfig {
    #[serde(default = "unstated::cell")]
    pub cell: i64,
    #[serde(default = "unstated::blocks")]
    pub blocks: i64,
    #[serde(default)]
    pub background: bool,
    pub width: i64,
    pub codes: i64,
    pub channels: i64,
    pub frames: usize,
    pub perceptual: f64,
    pub encoder: String,
    pub adversarial: f64,
    pub training: TrainingConfig,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ModelConfig {
    pub layers: i64,
    pub width: i64,
    pub heads: i64,
    pub feed_forward: i64,
    pub context: usize,
    pub bins: usize,
    pub context_noise: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RefinerConfig {
    pub layers: i64,
    pub passes: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FlowConfig {
    pub width: i64,
    pub keep_threshold: f64,
}

impl Default for FlowConfig {
    fn default() -> Self {
        Self { width: 0, keep_threshold: 0.001 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LossConfig {
    pub actions: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct EvalConfig {
    pub clips: usize,
    pub frames: usize,
}

impl Config {
    pub(crate) fn architecture(&self) -> Architecture {
        let TokenizerConfig { cell, channels, width, blocks, background, .. } = self.tokenizer;
        Architecture { picture: self.picture, cell, channels, width, blocks, background }
    }

    /// Returns the tokens of a frame.
    pub fn grid(&self) -> Grid {
        Grid::new(self.picture, self.tokenizer.cell)
    }

    /// Returns the number of steps that one frame spans.
    pub fn stride(&self, rate: Rate) -> usize {
        rate.stride(self.frame_rate)
    }

    /// Returns the length in frames of a window for training, and of a clip for evaluation.
    pub fn window_frames(&self) -> [usize; 2] {
        [1, self.eval.frames].map(|more| self.model.context + more)
    }
}

impl Settings for Config {
    const PRESETS: &[(&str, &str)] = &[
        ("tiny", include_str!("../../../presets/world/tiny.toml")),
        ("small", include_str!("../../../presets/world/small.toml")),
        ("base", include_str!("../../../presets/world/base.toml")),
        ("paper", include_str!("../../../presets/world/paper.toml")),
    ];
    const NUMBER_RANGES: NumberRanges = NumberRanges {
        non_negative: &[
            "tokenizer.perceptual",
            "tokenizer.adversarial",
            "temperature",
            "flow.width",
        ],
        shares: &["model.context_noise", "flow.keep_threshold"],
    };
    /// A world model is given each whole action, so it cannot use a step that lacks a part of one.
    const UNUSABLE_FLAGS: &[&str] = &[flag::MISSING_INPUT, flag::POINTER_MOTION];

    fn common(&self) -> CommonSettings<'_> {
        CommonSettings {
            picture: self.picture,
            weight_averaging: self.weight_averaging,
            autoencoder: Some(AutoencoderTraining {
                frames: self.tokenizer.frames,
                training: self.tokenizer.training,
            }),
            eval_examples: self.eval.clips,
            data: &self.data,
            training: self.training,
            compute: self.compute,
        }
    }

    fn common_mut(&mut self) -> CommonSettingsMut<'_> {
        let Self { tokenizer, data, training, compute, .. } = self;
        CommonSettingsMut { autoencoder: Some(&mut tokenizer.training), data, training, compute }
    }

    fn window_steps(&self, rate: Rate) -> [usize; 2] {
        self.window_frames().map(|frames| frames * self.stride(rate))
    }

    fn validate(&self) -> Result<()> {
        let ModelConfig { width, heads, bins, .. } = self.model;
        ensure!(self.tokenizer.cell % 2 == 0, "tokenizer.cell must be even");
        ensure_divisible(self.picture, self.tokenizer.cell)?;
        ensure!(self.frame_rate >= 0.1, "frame_rate must be 0.1 or more");
        ensure!(
            width % (2 * heads) == 0 && width / heads >= 6,
            "model.width over model.heads must be even, and 6 or more"
        );
        ensure!(bins >= 3 && bins % 2 == 1, "model.bins must be odd, and 3 or more");
        ensure!(
            (2..=1 << 15).contains(&self.tokenizer.codes),
            "tokenizer.codes must be from 2 to 32768"
        );
        ensure!(self.eval.frames >= 2, "eval.frames must be 2 or more");
        Ok(())
    }

    fn keep_autoencoder_of(&mut self, Self { tokenizer: kept, .. }: &Self) {
        self.tokenizer.blocks = kept.blocks;
        self.tokenizer.background = kept.background;
    }

    fn resolve_paths(&mut self, before: &Self, file: &Path) -> Result<()> {
        if self.tokenizer.encoder != before.tokenizer.encoder {
            self.tokenizer.encoder =
                hub::resolve(&self.tokenizer.encoder, &file.with_file_name("."))?;
        }
        Ok(())
    }
}
