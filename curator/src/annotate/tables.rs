//! Writes one recording's steps, episodes and events, and counts them.

use std::collections::BTreeMap;

use anyhow::Result;
use playtrace_schemas::corpus::{Clip, Entry, Episode, Stats, Status, Step, StepLedger};

use super::events::Events;
use crate::{
    lists::UsageCounter,
    store::{EPISODES, EVENTS, STEPS, StagedTable, Staging},
};

pub struct Tables<'a> {
    staging: &'a Staging,
    entry: &'a Entry,
    steps: StagedTable<Step>,
    episodes: StagedTable<Episode>,
    clips: StagedTable<Clip>,
    open: Option<(Episode, Events)>,
    stats: Stats,
    ledger: StepLedger,
    usage: UsageCounter,
    steps_by_screen: BTreeMap<String, u64>,
}

impl<'a> Tables<'a> {
    pub fn create(staging: &'a Staging, entry: &'a Entry) -> Result<Self> {
        let steps = StagedTable::create(staging)?;
        let episodes = StagedTable::create(staging)?;
        let clips = StagedTable::create(staging)?;
        let stats = Stats::default();
        let ledger = StepLedger::default();
        Ok(Self {
            staging,
            entry,
            steps,
            episodes,
            clips,
            open: None,
            stats,
            ledger,
            usage: UsageCounter::new(entry.rate),
            steps_by_screen: BTreeMap::new(),
        })
    }

    pub fn push(&mut self, mut step: Step) -> Result<()> {
        if step.step == 0 {
            self.end_episode()?;
        }
        let (episode, events) = self.open.get_or_insert_with(|| {
            (next_episode(self.entry, &self.stats, step.t_ns), Events::default())
        });
        step.episode_id.clone_from(&episode.episode_id);
        episode.steps += 1;
        events.push(&step);
        self.stats.count(&step);
        self.ledger.count(&step);
        self.usage.count(&step);
        if let Some(screen) = &step.screen {
            *self.steps_by_screen.entry(screen.clone()).or_default() += 1;
        }
        self.steps.push(step)
    }

    /// Returns the entry, with these tables in place of its old ones.
    pub fn finish(mut self) -> Result<Entry> {
        self.end_episode()?;
        let Self { staging, entry, .. } = self;
        let left_out = entry.ledger.iter().filter(|row| row.status == Status::LeftOut).cloned();
        Ok(Entry {
            steps: self.steps.seal(staging, STEPS, &entry.id)?,
            episodes: self.episodes.seal(staging, EPISODES, &entry.id)?,
            events: Some(self.clips.seal(staging, EVENTS, &entry.id)?),
            stats: self.stats,
            usage: Some(self.usage.finish()),
            steps_by_screen: self.steps_by_screen,
            ledger: self.ledger.rows(entry.rate).chain(left_out).collect(),
            ..entry.clone()
        })
    }

    fn end_episode(&mut self) -> Result<()> {
        let Some((mut episode, events)) = self.open.take() else { return Ok(()) };
        episode.task = events.main_task().map_or(episode.task, String::from);
        events.clips(&episode).into_iter().try_for_each(|clip| self.clips.push(clip))?;
        self.episodes.push(episode)
    }
}

/// Returns the empty episode that follows the steps counted so far.
fn next_episode(entry: &Entry, so_far: &Stats, start_ns: i64) -> Episode {
    Episode {
        episode_id: entry.episode_id(so_far.episodes),
        recording_id: entry.id.clone(),
        source: entry.source.clone(),
        game: entry.game.clone(),
        tester: entry.tester.clone(),
        task: entry.task_at(start_ns).into(),
        build: entry.build().map(String::from),
        date: entry.date(),
        split: entry.split,
        rate: entry.rate,
        width: entry.size.width,
        height: entry.size.height,
        steps: 0,
        video: entry.video.as_ref().map(|video| video.path.clone()),
        video_start: entry.video.as_ref().map(|_| so_far.steps as u32),
        audio: entry.audio.as_ref().map(|audio| audio.path.clone()),
        consent_version: entry.consent_version().map(String::from),
    }
}
