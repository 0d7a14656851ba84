//! Reads the steps that a clip covers from the corpus, and decides which of them it may show.

use std::ops::{Range, RangeInclusive};

use anyhow::{Result, bail, ensure};
use playtrace_schemas::corpus::{Corrections, Entry, Episode, Step, flag, read_rows};
use playtrace_storage::{Lease, Location};

use super::types::ClipOptions;
use crate::{
    episodes,
    lists::{RecordingClock, is_erased},
};

const IS_EXCLUDED: &str =
    "is excluded, and no clip shows excluded play; `playtrace correct --include` undoes that";

/// Consecutive steps of one episode. The first and the last are never hidden.
pub struct Excerpt<'a> {
    pub entry: &'a Entry,
    pub episode: Episode,
    pub clock: RecordingClock,
    /// The number of the first step's row in the table, which is also its frame in the video.
    pub first_row: u32,
    /// A step is `None` if a correction excludes it.
    pub steps: Vec<Option<Step>>,
    /// The index in `steps` of the mark that the clip is for.
    pub mark: Option<usize>,
}

impl Excerpt<'_> {
    pub fn shown_steps(&self) -> impl DoubleEndedIterator<Item = &Step> {
        self.steps.iter().flatten()
    }

    pub fn first(&self) -> &Step {
        self.shown_steps().next().expect("an excerpt has a step that is shown")
    }

    /// Returns the step that the clip is about: that of its mark, or else its first.
    pub fn subject(&self) -> &Step {
        self.mark.and_then(|index| self.steps[index].as_ref()).unwrap_or(self.first())
    }

    /// Returns the time from the clip's start to the step with this index.
    pub fn offset_ns(&self, index: usize) -> i64 {
        self.entry.rate.start_ns(index as i64)
    }

    pub fn duration_ns(&self) -> i64 {
        self.offset_ns(self.steps.len())
    }

    /// Returns the index of the step that spans a time, which is counted from the clip's start.
    pub fn index_at(&self, offset_ns: i64) -> usize {
        ((self.entry.rate.tick_after(offset_ns) - 1) as usize).min(self.steps.len() - 1)
    }

    pub fn last_step_number(&self) -> u32 {
        self.first().step + self.steps.len() as u32 - 1
    }

    /// Returns the name of the clip's files, without their extensions.
    pub fn name(&self) -> String {
        // An id comes from a source, and must not lead out of the folder.
        let id = self.episode.episode_id.replace(|c: char| !c.is_alphanumeric() && c != '_', "-");
        match self.mark {
            Some(_) => format!("{id}-mark-{:06}", self.subject().step),
            None => format!("{id}-steps-{}-{}", self.first().step, self.last_step_number()),
        }
    }
}

/// One recording's steps table.
pub struct StepsTable<'a> {
    entry: &'a Entry,
    corrections: &'a Corrections,
    path: Lease,
    clock: RecordingClock,
    /// Each episode, with its rows.
    episodes: Vec<(Episode, Range<u32>)>,
}

impl<'a> StepsTable<'a> {
    pub fn open(
        location: &Location,
        entry: &'a Entry,
        corrections: &'a Corrections,
    ) -> Result<Self> {
        let episodes = episodes::read_with_rows(location, entry)?;
        let path = location.verified(&entry.steps)?;
        let clock = RecordingClock::new(entry, &path)?;
        Ok(Self { entry, corrections, path, clock, episodes })
    }

    pub fn around_mark(
        &self,
        episode_id: &str,
        step: u32,
        options: &ClipOptions,
    ) -> Result<Excerpt<'a>> {
        let (episode, first_row) = self.episode(episode_id, step)?;
        let steps_in =
            |seconds: f64| (seconds * self.entry.rate.per_second() as f64).round() as u32;
        let start = step.saturating_sub(steps_in(options.seconds_before_mark));
        let last = step.saturating_add(steps_in(options.seconds_after_mark));
        let mut excerpt = self.read(episode, first_row, start..last.min(episode.steps - 1) + 1)?;
        let index =
            excerpt.steps.iter().position(|own| own.as_ref().is_some_and(|own| own.step == step));
        ensure!(index.is_some(), "step {step} of {episode_id} {IS_EXCLUDED}");
        excerpt.mark = index;
        Ok(excerpt)
    }

    pub fn span(
        &self,
        episode_id: &str,
        steps: Option<RangeInclusive<u32>>,
    ) -> Result<Excerpt<'a>> {
        let (episode, first_row) =
            self.episode(episode_id, steps.as_ref().map_or(0, |steps| *steps.end()))?;
        let steps = steps.map_or(0..episode.steps, |steps| *steps.start()..steps.end() + 1);
        ensure!(
            steps.clone().any(|step| self.entry.is_selected(first_row + step)),
            "the subset has none of these steps of {episode_id}; give the corpus without @NAME"
        );
        self.read(episode, first_row, steps)
    }

    /// Returns whether the saved corrections exclude or erase a step, whether or not they are applied.
    pub fn is_excluded_at(&self, t_ns: i64) -> bool {
        self.corrections.exclude(self.entry, t_ns) || is_erased(self.corrections, self.entry, t_ns)
    }

    /// Returns an episode that must have this `step`, and the number of its first row.
    fn episode(&self, episode_id: &str, step: u32) -> Result<(&Episode, u32)> {
        let found = self.episodes.iter().find(|(episode, _)| episode.episode_id == episode_id);
        let Some((episode, rows)) = found else {
            bail!("{} lacks {episode_id}; curate it again", self.entry.episodes.path);
        };
        ensure!(
            step < episode.steps,
            "{episode_id} has the steps 0-{}; give --steps within those",
            episode.steps.saturating_sub(1)
        );
        Ok((episode, rows.start))
    }

    fn read(&self, episode: &Episode, first_row: u32, numbers: Range<u32>) -> Result<Excerpt<'a>> {
        let Self { entry, corrections, .. } = *self;
        let rows = (first_row + numbers.start) as usize..(first_row + numbers.end) as usize;
        let mut steps = Vec::new();
        read_rows(&self.path, None, Some(rows), |mut step: Step| {
            let is_hidden = step.has_flag(flag::EXCLUDED) || self.is_excluded_at(step.t_ns);
            step.note = corrections.note_at(entry, step.t_ns).map(String::from).or(step.note);
            let saved_task = corrections.task_at(entry, step.t_ns);
            step.span_task = saved_task.map(String::from).or(step.span_task);
            steps.push((!is_hidden).then_some(step));
            Ok(())
        })?;
        let hidden_at_start = steps.iter().take_while(|step| step.is_none()).count();
        steps.drain(..hidden_at_start);
        while steps.pop_if(|step| step.is_none()).is_some() {}
        ensure!(
            !steps.is_empty(),
            "every step from {} to {} of {} {IS_EXCLUDED}",
            numbers.start,
            numbers.end - 1,
            episode.episode_id
        );
        Ok(Excerpt {
            entry,
            episode: episode.clone(),
            clock: self.clock,
            first_row: first_row + numbers.start + hidden_at_start as u32,
            steps,
            mark: None,
        })
    }
}
