//! The filters that only the studio has: the figures of the overview, and the episodes' search box.

use std::{ops::Range, path::PathBuf, str::FromStr};

use anyhow::{Result, anyhow, bail};
use playtrace_schemas::{
    Mode,
    corpus::{Corrections, Entry, InputSource, LiveFile, Status, read_columns},
};
use serde::Deserialize;

use super::{state::Corpus, summary::motion_bin};
use crate::player::episode::EpisodeRow;

#[derive(Default, PartialEq)]
pub struct Figure {
    recording: Option<String>,
    /// Words in lower case, which an episode's id, game, tester or task must contain.
    text: Option<String>,
    /// A reason for which some of the recording was left out.
    left_out: Option<String>,
    lags_ms: Option<Range<f64>>,
    /// A key or a button.
    held: Option<String>,
    /// The axis and the histogram bin of the mouse's motion.
    motion: Option<(usize, usize)>,
}

/// The columns that were not read keep their defaults.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Input {
    keys: Vec<String>,
    buttons: Vec<String>,
    mouse_dx: f64,
    mouse_dy: f64,
    flags: Vec<String>,
}

impl Figure {
    pub fn parse(query: &[(String, String)]) -> Result<Self> {
        let axis = match parameter::<String>(query, "axis")?.as_deref() {
            None => None,
            Some("dx") => Some(0),
            Some("dy") => Some(1),
            Some(other) => bail!("the mouse has no axis {other:?}; give dx or dy"),
        };
        let lags_ms = parameter(query, "lag_from")?.zip(parameter(query, "lag_below")?);
        Ok(Self {
            recording: parameter(query, "recording")?,
            text: parameter::<String>(query, "text")?.map(|text| text.trim().to_lowercase()),
            left_out: parameter(query, "left_out")?,
            lags_ms: lags_ms.map(|(from, below)| from..below),
            held: parameter(query, "held")?,
            motion: axis.zip(parameter(query, "bin")?),
        })
    }

    pub fn matches_recording(&self, entry: &Entry, corrections: &Corrections) -> bool {
        let Entry { id, game, tester, task, .. } = entry;
        let changed = entry.task_changes.iter().map(|change| &change.task);
        let corrected = corrections.for_recording(id).iter().flat_map(|line| &line.task);
        let has_lag = |lags: &Range<f64>| entry.sync.is_some_and(|own| lags.contains(&own.lag_ms));
        let left_out = || entry.ledger.iter().filter(|row| row.status == Status::LeftOut);
        self.recording.as_ref().is_none_or(|wanted| wanted == id)
            && self.lags_ms.as_ref().is_none_or(has_lag)
            && (self.left_out.is_none() || left_out().any(|row| row.reason == self.left_out))
            && (self.short_episode_id().is_some_and(|(prefix, _)| id.starts_with(prefix))
                || self.matches_text([id, game, tester, task].into_iter().chain(changed))
                || self.matches_text(corrected))
    }

    pub fn matches_episode(&self, row: &EpisodeRow) -> bool {
        self.matches_text([&row.episode_id, &row.game, &row.tester, &row.task])
            || self.short_episode_id().is_some_and(|(prefix, number)| {
                row.episode_id.starts_with(prefix) && row.episode_id.ends_with(number)
            })
    }

    /// Whether a recording may have a matching step in `mode`, judged without reading its table.
    pub fn may_match_in(&self, mode: Mode, corpus: &Corpus, entry: &Entry) -> bool {
        let has_motion = |(axis, bin): (usize, usize)| {
            let summary = corpus.summaries.get(entry);
            summary.is_none_or(|summary| summary.motion[mode][axis].get(bin) > Some(&0))
        };
        self.held.as_ref().is_none_or(|name| entry.stats.modes[mode].held.contains_key(name))
            && self.motion.is_none_or(has_motion)
    }

    /// Leaves only the steps with matching logged input selected, as the figures count no other.
    pub fn narrow(
        &self,
        entry: &mut Entry,
        find: impl Fn(&LiveFile) -> Result<PathBuf>,
    ) -> Result<()> {
        let held = self.held.iter().flat_map(|_| ["keys", "buttons"]);
        let motion = self.motion.iter().flat_map(|_| ["mouse_dx", "mouse_dy"]);
        let mut columns: Vec<&str> = held.chain(motion).collect();
        if columns.is_empty() {
            return Ok(());
        }
        columns.push("flags");
        let mut matches = Vec::new();
        read_columns(&find(&entry.steps)?, Some(&columns), |input: Input| {
            let holds = |name| input.keys.contains(name) || input.buttons.contains(name);
            let motion = [input.mouse_dx, input.mouse_dy];
            let moves = |(axis, bin): (usize, usize)| motion_bin(motion[axis]) == bin;
            let source = InputSource::from_flags(|name| input.flags.iter().any(|own| own == name));
            matches.push(
                source == InputSource::Logged
                    && self.held.as_ref().is_none_or(holds)
                    && self.motion.is_none_or(moves),
            );
            Ok(())
        })?;
        entry.keep_selected(|row| matches.get(row as usize) == Some(&true));
        Ok(())
    }

    fn matches_text<'a>(&self, fields: impl IntoIterator<Item = &'a String>) -> bool {
        let Some(text) = &self.text else { return true };
        fields.into_iter().any(|field| field.to_lowercase().contains(text))
    }

    /// Parses the text as an id that a page has shortened: a recording id's prefix, and a number.
    fn short_episode_id(&self) -> Option<(&str, &str)> {
        let parts = self.text.as_ref()?.rsplit_once('-');
        parts.filter(|(prefix, number)| !prefix.is_empty() && number.parse::<u32>().is_ok())
    }
}

/// Parses the first value that a URL's query has under `name`.
pub fn parameter<T: FromStr>(query: &[(String, String)], name: &str) -> Result<Option<T>> {
    let parse = |(_, value): &(String, String)| {
        value.parse().map_err(|_| anyhow!("{value:?} is no value for {name}; check the address"))
    };
    query.iter().find(|(given, _)| given == name).map(parse).transpose()
}
