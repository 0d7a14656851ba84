//! Tells which steps are selected by their episodes' ids, for tables that do not have a row for each
//! step.

use std::{
    collections::HashMap,
    ops::{Deref, Range},
    path::Path,
};

use anyhow::Result;

use crate::corpus::{Episode, LiveFile, Manifest, read_table};

/// For each episode that has any, its selected steps as sorted ranges.
pub struct SelectedEpisodes(HashMap<String, Vec<Range<u32>>>);

impl SelectedEpisodes {
    /// `find` fetches a file of the corpus. Only partly selected recordings' files are read.
    pub fn read<P: Deref<Target = Path>>(
        manifest: &Manifest,
        find: impl Fn(&LiveFile) -> Result<P>,
    ) -> Result<Self> {
        let mut all = HashMap::<String, Vec<Range<u32>>>::new();
        for entry in &manifest.recordings {
            let Some(selected) = &entry.selected else {
                for number in 0..entry.stats.episodes {
                    all.entry(entry.episode_id(number)).or_default().push(0..u32::MAX);
                }
                continue;
            };
            let mut first_row = 0;
            read_table(&find(&entry.episodes)?, |episode: Episode| {
                let end_row = first_row + episode.steps;
                let later = &selected[selected.partition_point(|rows| rows.end <= first_row)..];
                for rows in later.iter().take_while(|rows| rows.start < end_row) {
                    let steps =
                        rows.start.saturating_sub(first_row)..rows.end.min(end_row) - first_row;
                    all.entry(episode.episode_id.clone()).or_default().push(steps);
                }
                first_row = end_row;
                Ok(())
            })?;
        }
        Ok(Self(all))
    }

    pub fn has_episode(&self, episode_id: &str) -> bool {
        self.0.contains_key(episode_id)
    }

    /// A clip is selected if the step of its event is.
    pub fn has_step(&self, episode_id: &str, step: u32) -> bool {
        self.0.get(episode_id).is_some_and(|ranges| {
            let next = ranges.partition_point(|steps| steps.end <= step);
            ranges.get(next).is_some_and(|steps| steps.contains(&step))
        })
    }
}
