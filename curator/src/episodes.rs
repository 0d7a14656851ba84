//! Finds where each of a recording's episodes lies in its steps table and its video.

use std::ops::Range;

use anyhow::Result;
use playtrace_schemas::corpus::{Entry, Episode, read_table};
use playtrace_storage::Location;

/// Reads a recording's episodes, each with its rows of the steps table.
pub fn read_with_rows(location: &Location, entry: &Entry) -> Result<Vec<(Episode, Range<u32>)>> {
    let mut episodes = Vec::new();
    let mut end = 0_u32;
    read_table(&location.verified(&entry.episodes)?, |episode: Episode| {
        let rows = end..end.saturating_add(episode.steps);
        end = rows.end;
        episodes.push((episode, rows));
        Ok(())
    })?;
    Ok(episodes)
}
