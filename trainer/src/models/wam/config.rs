//! GameWAM's settings, which `presets/tiny.toml` explains.

use std::path::Path;

use anyhow::{Result, ensure};
use playtrace_schemas::{Rate, Size};
use serde::{Deserialize, Serialize};

use super::window::{
    BLOCK, CELL, FRAMES_PER_LATENT, PATCH, PLANS, RECENT_SEGMENTS, STEPS, STEPS_PER_FRAME,
};
use crate::{
    autoencoder::{Architecture, unstated},
    config::{
        Accumulate, AutoencoderTraining, CommonSettings, CommonSettingsMut, ComputeConfig,
        DataConfig, NumberRanges, Precision, Settings, TrainingConfig, When, ensure_divisible,
    },
    nn::Grid,
    pretrained::{hub, text},
};

/// A version 1 run lacks the settings that have a default here, and the default is what it did.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    #[serde(deserialize_with = "Size::or_square", serialize_with = "Size::side_if_square")]
    pub picture: Size,
    pub(crate) eval_windows: usize,
    #[serde(default)]
    pub(crate) weight_averaging: f64,
    pub(crate) autoencoder: AutoencoderConfig,
    pub(crate) model: ModelConfig,
    #[serde(default = "version_1::history")]
    pub(crate) history: HistoryConfig,
    #[serde(default = "version_1::text")]
    pub(crate) text: TextConfig,
    #[serde(default)]
    pub(crate) state: StateConfig,
    #[serde(default = "version_1::loss")]
    pub(crate) loss: LossConfig,
    #[serde(default)]
    pub(crate) data: DataConfig,
    pub(crate) training: TrainingConfig,
    #[serde(default = "version_1::compute")]
    pub(crate) compute: ComputeConfig,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AutoencoderConfig {
    pub width: i64,
    pub channels: i64,
    #[serde(default = "unstated::blocks")]
    pub blocks: i64,
    #[serde(default)]
    pub background: bool,
    #[serde(default)]
    pub perceptual: f64,
    #[serde(default = "unstated::encoder")]
    pub encoder: String,
    /// The name or the folder of a frozen VAE to use instead, unless this is empty.
    #[serde(default)]
    pub pretrained: String,
    pub frames: usize,
    pub training: TrainingConfig,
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
    pub glance: i64,
    #[serde(default)]
    pub mask: Mask,
    #[serde(default = "version_1::plan")]
    pub plan: usize,
    #[serde(default = "version_1::frame_stride")]
    pub frame_stride: usize,
    #[serde(default = "version_1::per_mode_heads")]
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
    #[serde(default)]
    pub pure_noise: f64,
}

mod version_1 {
    use super::*;

    pub fn compute() -> ComputeConfig {
        let precision = Precision::F32;
        ComputeConfig {
            precision,
            accumulate: Accumulate::Auto,
            recompute: false,
            cache: When::Auto,
            graphs: When::Auto,
            validate: true,
        }
    }

    pub fn history() -> HistoryConfig {
        HistoryConfig { memory: MemoryKind::None, segments: 6, dropout: 0.1 }
    }

    pub fn text() -> TextConfig {
        TextConfig { encoder: text::NONE.into(), dropout: 0.1 }
    }

    pub fn loss() -> LossConfig {
        LossConfig { video: 1.0, video_plans: PLANS, pure_noise: 0.0 }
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
    pub(crate) fn architecture(&self) -> Architecture {
        let AutoencoderConfig { channels, width, blocks, background, .. } = self.autoencoder;
        Architecture { picture: self.picture, cell: CELL, channels, width, blocks, background }
    }

    /// Returns the tokens of a latent.
    pub(crate) fn grid(&self) -> Grid {
        Grid::new(self.picture, CELL * PATCH)
    }

    /// Returns the number of values in one token of a latent.
    pub(crate) fn token_values(&self) -> i64 {
        FRAMES_PER_LATENT as i64 * self.autoencoder.channels * PATCH * PATCH
    }

    pub(crate) fn blocks_per_plan(&self) -> usize {
        self.model.plan / BLOCK
    }

    /// Returns how many finished cycles a window looks back on.
    pub(crate) fn segments(&self) -> usize {
        if self.history.memory == MemoryKind::None { 0 } else { self.history.segments }
    }
}

impl Settings for Config {
    const PRESETS: &[(&str, &str)] = &[
        ("tiny", include_str!("../../../presets/tiny.toml")),
        ("small", include_str!("../../../presets/small.toml")),
        ("base", include_str!("../../../presets/base.toml")),
    ];
    const NUMBER_RANGES: NumberRanges = NumberRanges {
        non_negative: &["model.stem", "model.glance", "loss.video", "autoencoder.perceptual"],
        shares: &["history.dropout", "text.dropout", "state.dropout", "loss.pure_noise"],
    };

    fn common(&self) -> CommonSettings<'_> {
        CommonSettings {
            picture: self.picture,
            weight_averaging: self.weight_averaging,
            autoencoder: Some(AutoencoderTraining {
                frames: self.autoencoder.frames,
                training: self.autoencoder.training,
            }),
            eval_examples: self.eval_windows,
            data: &self.data,
            training: self.training,
            compute: self.compute,
        }
    }

    fn common_mut(&mut self) -> CommonSettingsMut<'_> {
        let Self { autoencoder, data, training, compute, .. } = self;
        CommonSettingsMut { autoencoder: Some(&mut autoencoder.training), data, training, compute }
    }

    fn window_steps(&self, _: Rate) -> [usize; 2] {
        [STEPS; 2]
    }

    fn keep_autoencoder_of(&mut self, Self { autoencoder: kept, .. }: &Self) {
        self.autoencoder.blocks = kept.blocks;
        self.autoencoder.background = kept.background;
        self.autoencoder.pretrained.clone_from(&kept.pretrained);
    }

    fn resolve_paths(&mut self, before: &Self, file: &Path) -> Result<()> {
        if self.text != before.text {
            self.text.encoder = text::resolve(&self.text.encoder, file)?;
        }
        let AutoencoderConfig { encoder, pretrained, .. } = &mut self.autoencoder;
        for (name, old) in
            [(encoder, &before.autoencoder.encoder), (pretrained, &before.autoencoder.pretrained)]
        {
            if name != old && !name.is_empty() {
                *name = hub::resolve(name, &file.with_file_name("."))?;
            }
        }
        Ok(())
    }

    fn validate(&self) -> Result<()> {
        let ModelConfig { head_size, mask, plan, frame_stride, .. } = self.model;
        let LossConfig { video, video_plans, .. } = self.loss;
        ensure_divisible(self.picture, CELL * PATCH)?;
        ensure!(
            head_size >= 6 && head_size % 2 == 0,
            "model.head_size must be even, and 6 or more"
        );
        ensure!([BLOCK, 2 * BLOCK].contains(&plan), "model.plan must be 8 or 16");
        ensure!([2, 4, 8].contains(&frame_stride), "model.frame_stride must be 2, 4 or 8");
        ensure!(self.history.segments > RECENT_SEGMENTS, "history.segments must be 3 or more");
        ensure!(
            self.model.glance == 0 || self.model.stem > 0,
            "model.glance needs a model.stem above 0"
        );
        ensure!(video_plans <= PLANS, "loss.video_plans must be 1, 2 or 3");
        ensure!(
            mask == Mask::Decoupled || video > 0.0 && video_plans == PLANS,
            "the joint mask needs video in every plan: loss.video above 0, and loss.video_plans = 3"
        );
        Ok(())
    }
}

#[cfg(test)]
impl Config {
    /// Returns the smallest model that still has every part.
    pub(crate) fn miniature() -> Self {
        let changes = "picture = 32
            autoencoder = { width = 4, channels = 2 }
            [model]
            layers = 2
            heads = 2
            head_size = 12
            video = { width = 48, feed_forward = 64 }
            action = { width = 32, feed_forward = 48 }";
        Self::preset("tiny").unwrap().with_changes(changes).unwrap()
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
        for bytes in [text.as_bytes(), &utf16] {
            assert_eq!(with_file(bytes).unwrap(), expected);
        }
        assert!(with_file(b"# caf\xe9").unwrap_err().to_string().contains("is not UTF-8"));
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
            ("picture = 50", "multiple of 16; set picture = \"48x48\""),
            ("picture = '640x360'", "set picture = \"640x368\""),
            ("picture = [64, 32]", "picture must be a size such as \"128x96\""),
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
