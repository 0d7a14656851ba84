//! The settings of the inverse dynamics model, which `presets/idm/tiny.toml` explains.

use std::path::Path;

use anyhow::{Result, ensure};
use playtrace_schemas::{Rate, Size, corpus::flag};
use serde::{Deserialize, Serialize};

use super::motion::CELL;
use crate::config::{
    CommonSettings, CommonSettingsMut, ComputeConfig, DataConfig, NumberRanges, Settings,
    TrainingConfig, ensure_divisible,
};

/// Of a corpus that is given to `eval`, no more steps than this are scored.
const MAX_SCORED_STEPS: usize = 1 << 16;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    #[serde(deserialize_with = "Size::or_square", serialize_with = "Size::side_if_square")]
    pub picture: Size,
    pub weight_averaging: f64,
    pub model: ModelConfig,
    pub augment: AugmentConfig,
    pub eval: EvalConfig,
    pub data: DataConfig,
    pub training: TrainingConfig,
    pub compute: ComputeConfig,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ModelConfig {
    pub channels: i64,
    pub pixel_channels: i64,
    pub width: i64,
    pub layers: i64,
    pub window: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AugmentConfig {
    pub hide_pixels: f64,
    pub motion_noise: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct EvalConfig {
    pub steps: usize,
}

impl ModelConfig {
    /// Returns how many steps each layer over time reaches.
    pub fn dilations(&self) -> impl Iterator<Item = i64> {
        [1, 2, 4].into_iter().cycle().take(self.layers as usize)
    }

    /// Returns how many pictures on each side of a step decide its answer. The furthest step needs
    /// one more, to measure its motion from.
    pub fn context(&self) -> usize {
        self.dilations().sum::<i64>() as usize + 1
    }
}

impl Settings for Config {
    const PRESETS: &[(&str, &str)] = &[
        ("tiny", include_str!("../../../presets/idm/tiny.toml")),
        ("small", include_str!("../../../presets/idm/small.toml")),
        ("base", include_str!("../../../presets/idm/base.toml")),
    ];
    const NUMBER_RANGES: NumberRanges = NumberRanges {
        non_negative: &["model.pixel_channels", "augment.motion_noise"],
        shares: &["augment.hide_pixels"],
    };
    /// Only a log can teach what input a picture shows.
    const UNUSABLE_FLAGS: &[&str] = &[flag::MISSING_INPUT, flag::INFERRED_INPUT];

    fn common(&self) -> CommonSettings<'_> {
        CommonSettings {
            picture: self.picture,
            weight_averaging: self.weight_averaging,
            autoencoder: None,
            eval_examples: MAX_SCORED_STEPS,
            data: &self.data,
            training: self.training,
            compute: self.compute,
        }
    }

    fn common_mut(&mut self) -> CommonSettingsMut<'_> {
        let Self { data, training, compute, .. } = self;
        CommonSettingsMut { autoencoder: None, data, training, compute }
    }

    fn window_steps(&self, _: Rate) -> [usize; 2] {
        [self.model.window; 2]
    }

    fn validate(&self) -> Result<()> {
        // The encoder halves the grid of cells.
        ensure_divisible(self.picture, 2 * CELL)?;
        let context = self.model.context();
        ensure!(
            self.model.window > context,
            "model.window must be above {context}, which is how far the layers reach"
        );
        ensure!(self.eval.steps >= self.model.window, "eval.steps must be model.window or more");
        Ok(())
    }

    fn resolve_paths(&mut self, _: &Self, _: &Path) -> Result<()> {
        Ok(())
    }
}
