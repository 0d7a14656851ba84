//! The settings under `[data]`: the filters that choose the steps to train on, and how they are mixed.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use playtrace_schemas::corpus::{Selection, flag};
use serde::{Deserialize, Serialize};
use toml::{Table, Value};

/// Each of these lists of a [`Selection`] has a second one, whose name begins with [`SKIP`].
const FILTER_LISTS: [&str; 9] =
    ["games", "builds", "testers", "dates", "splits", "modes", "screens", "tasks", "flags"];
const SKIP: &str = "skip_";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DataConfig {
    pub weights: Vec<f64>,
    pub clips: f64,
    #[serde(default)]
    pub mode_balance: f64,
    #[serde(default = "default_inferred_weight")]
    pub inferred_weight: f64,
    /// This list is stored even when it is empty, since its absence marks a run before version 3.
    #[serde(default = "all_flags_kept")]
    keep_flags: Vec<String>,
    #[serde(flatten)]
    filters: Selection,
}

impl Default for DataConfig {
    fn default() -> Self {
        Self {
            weights: Vec::new(),
            clips: 0.0,
            mode_balance: 0.0,
            inferred_weight: default_inferred_weight(),
            keep_flags: Vec::new(),
            filters: Selection::default(),
        }
    }
}

/// A run that stores no weight is from before input could be inferred, so any would do.
fn default_inferred_weight() -> f64 {
    0.5
}

/// Runs before version 3 left out only what `skip_flags` named.
fn all_flags_kept() -> Vec<String> {
    flag::left_out_by_default().map(String::from).collect()
}

impl DataConfig {
    pub fn selection(&self) -> Selection {
        Selection { keep_flags: self.keep_flags.clone(), ..self.filters.clone() }
    }

    /// The file of spans that `from` names. Its path is absolute in memory.
    pub fn spans_file_mut(&mut self) -> Option<&mut PathBuf> {
        self.filters.from.as_mut()
    }

    /// Adds every filter that is not set to the settings as TOML, so that a change can name it.
    pub(super) fn add_unset_filters(data: &mut Table) {
        for name in FILTER_LISTS.iter().flat_map(|name| [name.to_string(), format!("{SKIP}{name}")])
        {
            data.entry(name).or_insert(Value::Array(Vec::new()));
        }
        data.entry("from").or_insert("".into());
    }

    /// Checks the settings after a change, and takes an empty `from` for none.
    pub(super) fn settle(&mut self) -> Result<()> {
        self.filters.from.take_if(|file| file.as_os_str().is_empty());
        let weights = &self.weights;
        let are_in_range = weights.iter().all(|weight| (0.0..1e12).contains(weight));
        ensure!(
            weights.is_empty() || are_in_range && weights.iter().sum::<f64>() > 0.0,
            "data.weights must be numbers from 0 up, and not all 0"
        );
        Ok(())
    }

    /// Returns the changes that the command line's filters make to these settings. A `skip_` list
    /// adds to the one that is set, so that it cannot bring back play, and any other replaces it.
    pub(super) fn changes_for(&self, given: &Selection) -> Result<Table> {
        let current = Table::try_from(&self.filters)?;
        let mut changes = Table::try_from(given)?;
        for (name, change) in changes.iter_mut().filter(|(name, _)| name.starts_with(SKIP)) {
            if let (Some(Value::Array(skipped)), Value::Array(added)) = (current.get(name), change)
            {
                added.retain(|value| !skipped.contains(value));
                added.splice(..0, skipped.iter().cloned());
            }
        }
        Ok(changes)
    }
}
