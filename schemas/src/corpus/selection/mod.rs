//! The one way to choose steps, for training, evaluation, export, summaries, Python and the studio.
//!
//! A [`Selection`] is what a user asks for. A [`Selector`] applies it to manifests: it removes the
//! recordings that have no chosen step, and sets [`Entry::selected`](super::Entry::selected) in
//! the others. A reader then takes only the selected rows.

mod dates;
mod episodes;
mod recount;
mod selector;
mod spans;
mod step_filter;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Split, flag};
use crate::Mode;
pub use dates::DateRange;
pub use episodes::SelectedEpisodes;
pub use selector::Selector;
pub use spans::StepSpan;

/// A step is chosen if it has one of the values of every list that is not empty, and none of the
/// values of any `skip_` list.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Selection {
    /// The case of a game's name does not matter.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub games: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub builds: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub testers: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub dates: Vec<DateRange>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub splits: Vec<Split>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub modes: Vec<Mode>,
    /// Each is a screen's name, or a unique prefix of its id.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub screens: Vec<String>,
    /// A step's task is that of its span if it has one, and otherwise that of its episode.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tasks: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub flags: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub skip_games: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub skip_builds: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub skip_testers: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub skip_dates: Vec<DateRange>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub skip_splits: Vec<Split>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub skip_modes: Vec<Mode>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub skip_screens: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub skip_tasks: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub skip_flags: Vec<String>,
    /// Flags to disregard, among those for which a model or an export leaves out a step by default.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub keep_flags: Vec<String>,
    /// A Parquet or CSV file of spans. Only steps within those spans are chosen.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<PathBuf>,
    /// Spans that count as if they were in the file `from`, such as the hits of a search.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spans: Option<Vec<StepSpan>>,
}

impl Selection {
    /// Whether every step is chosen.
    pub fn is_everything(&self) -> bool {
        *self == Self { keep_flags: self.keep_flags.clone(), ..Self::default() }
    }

    /// The flags for which a model or an export leaves out a chosen step, the most severe first.
    /// `unusable` adds the flags of steps that lack something which the reader needs.
    pub fn left_out_flags(&self, unusable: &[&str]) -> Vec<&'static str> {
        let is_left_out = |name: &&str| {
            let by_default = flag::KNOWN_WRONG.contains(name) || unusable.contains(name);
            *name == flag::EXCLUDED || by_default && !self.disregards(name)
        };
        flag::BY_SEVERITY.into_iter().filter(is_left_out).collect()
    }

    /// Whether steps with this flag are used like any others. Choosing a flag implies keeping it.
    pub fn disregards(&self, flag: &str) -> bool {
        self.keep_flags.iter().chain(&self.flags).any(|name| name == flag)
    }
}

/// A misspelt name would silently keep or lose play, so each name must be one that is there.
#[derive(Debug, thiserror::Error)]
pub enum SelectionError {
    #[error("there is no {kind} {name:?}; {remedy}")]
    UnknownName { kind: &'static str, name: String, remedy: String },
    #[error("no step passes all of the filters; leave one out, or widen it")]
    NothingLeft,
}
