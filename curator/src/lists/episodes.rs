//! Lists episodes, opening as few tables as it can.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use playtrace_schemas::{
    corpus::{Entry, LiveFile, Manifest, PerInputSource, Split, read_columns},
    seconds,
};
use playtrace_storage::{Location, Selected};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::input::InputSources;

#[derive(Clone, Debug, Serialize)]
pub struct EpisodeRow {
    pub episode_id: String,
    pub recording_id: String,
    pub source: String,
    pub game: String,
    pub tester: String,
    pub task: String,
    pub build: Option<String>,
    pub date: Option<String>,
    pub split: Split,
    /// The number of the episode's steps that are selected, and the time that they span.
    pub steps: u32,
    pub seconds: f64,
    pub seconds_by_input: PerInputSource<f64>,
    /// The number of steps in the whole episode.
    pub total_steps: u32,
    pub has_video: bool,
}

/// The columns of the episodes table that a recording's entry does not give.
#[derive(Clone, Deserialize)]
struct StoredEpisode {
    episode_id: String,
    recording_id: String,
    task: String,
    steps: u32,
}

/// Returns a row for each episode that has a selected step, in order of id.
pub fn episodes(location: &Location, selected: &Selected) -> Result<Vec<EpisodeRow>> {
    let packed = read_packs(location, &selected.manifest)?;
    let rows_of = |entry: &Entry| {
        let stored = match (only_episode(entry), packed.get(&entry.id)) {
            (Some(episode), _) => vec![episode],
            (None, Some(episodes)) => episodes.clone(),
            (None, None) => read(location, &entry.episodes)?,
        };
        Ok(selected_episodes(entry, stored, &InputSources::read(location, entry)?))
    };
    let rows: Vec<_> =
        selected.manifest.recordings.par_iter().map(rows_of).collect::<Result<_>>()?;
    Ok(rows.into_iter().flatten().collect())
}

/// Returns a recording's episode if it has just one, and nothing can have given that another task.
fn only_episode(entry: &Entry) -> Option<StoredEpisode> {
    let keeps_task = entry.task_changes.is_empty() && entry.labelling.corrections.is_empty();
    (entry.stats.episodes == 1 && keeps_task).then(|| StoredEpisode {
        episode_id: entry.episode_id(0),
        recording_id: entry.id.clone(),
        task: entry.task.clone(),
        steps: entry.stats.steps as u32,
    })
}

/// Returns the episodes of packed recordings by recording, if the packs are the fewer files to open.
fn read_packs(
    location: &Location,
    manifest: &Manifest,
) -> Result<HashMap<String, Vec<StoredEpisode>>> {
    let is_wanted = |entry: &&Entry| entry.is_packed() && only_episode(entry).is_none();
    let wanted: HashSet<&str> =
        manifest.recordings.iter().filter(is_wanted).map(|entry| &*entry.id).collect();
    let mut by_recording = HashMap::<_, Vec<_>>::new();
    if wanted.len() > manifest.packs.len() {
        let packs = manifest.packs.par_iter().map(|pack| read(location, &pack.episodes));
        let episodes = packs.collect::<Result<Vec<_>>>()?.into_iter().flatten();
        for episode in episodes.filter(|episode| wanted.contains(&*episode.recording_id)) {
            by_recording.entry(episode.recording_id.clone()).or_default().push(episode);
        }
    }
    Ok(by_recording)
}

fn read(location: &Location, table: &LiveFile) -> Result<Vec<StoredEpisode>> {
    let columns = ["episode_id", "recording_id", "task", "steps"];
    let mut episodes = Vec::new();
    read_columns(&location.verified(table)?, Some(&columns), |episode| {
        episodes.push(episode);
        Ok(())
    })?;
    Ok(episodes)
}

fn selected_episodes(
    entry: &Entry,
    stored: Vec<StoredEpisode>,
    input: &InputSources,
) -> Vec<EpisodeRow> {
    let mut rows = Vec::new();
    let mut start = 0_u32;
    for episode in stored {
        let end = start.saturating_add(episode.steps);
        let overlaps =
            entry.selected_rows().map(|own| own.end.min(end).saturating_sub(own.start.max(start)));
        let steps: u32 = overlaps.sum();
        let seconds_by_input = input.seconds_in(entry, start..end);
        start = end;
        rows.extend((steps > 0).then(|| EpisodeRow {
            episode_id: episode.episode_id,
            recording_id: episode.recording_id,
            source: entry.source.clone(),
            game: entry.game.clone(),
            tester: entry.tester.clone(),
            task: episode.task,
            build: entry.build().map(String::from),
            date: entry.date(),
            split: entry.split,
            steps,
            seconds: seconds(entry.rate.start_ns(steps.into())),
            seconds_by_input,
            total_steps: episode.steps,
            has_video: entry.video.is_some(),
        }));
    }
    rows
}
