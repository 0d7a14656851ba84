//! The settings that every family of models shares. A run's settings are a preset, with the changes
//! from a TOML file on top; the files in `presets/` explain each of them.

mod data;
mod overlay;

use std::{num::NonZeroUsize, path::Path};

use anyhow::{Context, Result, ensure};
use playtrace_schemas::{Rate, Size, corpus::Selection, run::paths, settings::read_toml};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use toml::{Table, Value};

pub use data::DataConfig;
pub use overlay::NumberRanges;

pub const DEFAULT_PRESET: &str = "tiny";

/// The settings of one family of models.
pub trait Settings: Clone + PartialEq + Serialize + DeserializeOwned {
    /// The name and the TOML of each preset. The first is the default, and has every setting but the
    /// unset filters. The others change it.
    const PRESETS: &[(&str, &str)];
    const NUMBER_RANGES: NumberRanges;
    /// The model cannot learn from a step that has one of these flags.
    const UNUSABLE_FLAGS: &[&str] = &[];

    fn common(&self) -> CommonSettings<'_>;

    fn common_mut(&mut self) -> CommonSettingsMut<'_>;

    /// Returns the length in steps of a window for training, and of one for evaluation.
    fn window_steps(&self, rate: Rate) -> [usize; 2];

    /// Checks the family's own settings.
    fn validate(&self) -> Result<()>;

    /// Takes the kind of autoencoder from the `parent` of a fine-tuning, whatever the preset has.
    fn keep_autoencoder_of(&mut self, _parent: &Self) {}

    /// Makes absolute the paths that `file` has changed from those in `before`.
    fn resolve_paths(&mut self, before: &Self, file: &Path) -> Result<()>;

    fn preset(name: &str) -> Result<Self> {
        let preset = Self::PRESETS.iter().find(|(known, _)| *known == name);
        let (_, changes) = preset.with_context(|| {
            let names = Vec::from_iter(Self::PRESETS.iter().map(|(name, _)| *name)).join(", ");
            format!("there is no preset {name:?} of this model; choose from: {names}")
        })?;
        toml::from_str::<Self>(Self::PRESETS[0].1)?.with_changes(changes)
    }

    /// Returns these settings with the changes in `file`, if there is one.
    fn with_file(&self, file: Option<&Path>) -> Result<Self> {
        let Some(file) = file else { return Ok(self.clone()) };
        let changed = with_table(self, read_toml(file)?);
        let mut config = changed.with_context(|| format!("{} cannot be used", file.display()))?;
        config.resolve_paths(self, file)?;
        if let Some(spans) = config.common_mut().data.spans_file_mut() {
            *spans = paths::resolved(&file.with_file_name(".").join(&spans))?;
        }
        Ok(config)
    }

    /// Returns these settings with the filters that the command line gives.
    fn with_filters(&self, filters: &Selection) -> Result<Self> {
        let from = filters.from.as_deref().map(paths::resolved).transpose()?;
        let changes = self.common().data.changes_for(&Selection { from, ..filters.clone() })?;
        with_table(self, Table::from_iter([("data".into(), changes.into())]))
    }

    /// Returns these settings with the changes in a TOML text.
    fn with_changes(&self, changes: &str) -> Result<Self> {
        with_table(self, changes.parse()?)
    }
}

fn with_table<C: Settings>(config: &C, changes: Table) -> Result<C> {
    let mut settings = Table::try_from(config)?;
    if let Some(Value::Table(data)) = settings.get_mut("data") {
        DataConfig::add_unset_filters(data);
    }
    let mut config: C = overlay::apply(settings, changes, C::NUMBER_RANGES)?.try_into()?;
    config.common_mut().data.settle()?;
    let weight_averaging = config.common().weight_averaging;
    config.validate()?;
    ensure!(weight_averaging < 1.0, "weight_averaging must be below 1");
    Ok(config)
}

/// Fails unless `picture` can be cut into squares of so many pixels a `side`.
pub fn ensure_divisible(picture: Size, side: i64) -> Result<()> {
    let side = u32::try_from(side)?;
    let nearest = |length: u32| ((length + side / 2) / side).max(1) * side;
    let fitting = Size::new(nearest(picture.width), nearest(picture.height));
    ensure!(
        picture == fitting,
        "each side of the picture must be a multiple of {side}; set picture = \"{fitting}\""
    );
    Ok(())
}

/// The settings that the pipeline reads.
#[derive(Clone, Copy)]
pub struct CommonSettings<'a> {
    pub picture: Size,
    pub weight_averaging: f64,
    /// This is `None` if the family has no autoencoder.
    pub autoencoder: Option<AutoencoderTraining>,
    /// The most windows, clips or steps that `eval` scores.
    pub eval_examples: usize,
    pub data: &'a DataConfig,
    pub training: TrainingConfig,
    pub compute: ComputeConfig,
}

#[derive(Clone, Copy)]
pub struct AutoencoderTraining {
    /// The number of frames to learn from.
    pub frames: usize,
    pub training: TrainingConfig,
}

/// The settings that `--steps`, `--init` and `--resume` change.
pub struct CommonSettingsMut<'a> {
    pub autoencoder: Option<&'a mut TrainingConfig>,
    pub data: &'a mut DataConfig,
    pub training: &'a mut TrainingConfig,
    pub compute: &'a mut ComputeConfig,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TrainingConfig {
    /// The number of updates.
    pub steps: u64,
    pub batch: usize,
    pub learning_rate: f64,
}

/// These settings trade speed for memory, and change the model by rounding at most.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ComputeConfig {
    pub precision: Precision,
    pub accumulate: Accumulate,
    pub recompute: bool,
    pub cache: When,
    /// Whether CUDA graphs launch the forward and backward pass.
    #[serde(default)]
    pub graphs: When,
    /// Whether the validation loss is computed.
    #[serde(default = "validates")]
    pub validate: bool,
}

fn validates() -> bool {
    true
}

/// The number of forward and backward passes that a process's batch is split into.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Accumulate {
    /// The fewest that fit in the device's memory.
    Auto,
    #[serde(untagged)]
    Passes(NonZeroUsize),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Precision {
    Auto,
    F32,
    Tf32,
    Bf16,
}

/// When to take a faster path that has a cost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum When {
    #[default]
    Auto,
    Always,
    Never,
}

impl When {
    pub fn decide(self, automatically: bool) -> bool {
        self == Self::Always || self == Self::Auto && automatically
    }
}
