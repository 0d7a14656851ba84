//! Removes from a subset the play that its corpus has since erased, masked, cut or forgotten.
//!
//! The subset's own video and evidence are redacted, as they may have another rate or size than the
//! corpus has now. The steps that remain keep the labels that they were frozen with.

use std::{collections::HashMap, ops::Range};

use anyhow::{Context, Result, ensure};
use playtrace_schemas::corpus::{
    Entry, FrozenRecording, Redaction, Screen, Step, Subset, read_columns, read_table,
};
use playtrace_util::progress::{Failure, Progress};
use serde::Deserialize;

use super::{locate, read_clips, recording_of, write};
use crate::{
    annotate::{Tables, clips::choose_from},
    encode::Workers,
    privacy::redact_stored,
    store::Staging,
    tasks::catch_panic,
};

pub struct Eraser<'a> {
    /// The corpus's recordings as they are now, in order of id.
    pub recordings: &'a [Entry],
    pub staging: &'a Staging,
    pub workers: &'a Workers,
}

/// A step's place in its recording's evidence.
#[derive(Clone, Copy, Deserialize)]
struct StepPlace {
    /// The step's number within its episode.
    step: u32,
    t_ns: i64,
}

impl Eraser<'_> {
    /// Rewrites the subset if it has anything to lose. Returns the recordings for which that failed.
    pub fn update(&self, subset: &mut Subset, progress: &dyn Progress) -> Result<Vec<Failure>> {
        let table = self.staging.find(&subset.file)?;
        let mut entries = Vec::new();
        let mut failed = Vec::new();
        let mut is_changed = false;
        // The recordings whose steps are gone or renumbered, each with any new table of events.
        let mut renumbered = HashMap::new();
        for frozen in FrozenRecording::read_entries(&table, [].into_iter())? {
            let redacted = catch_panic(|| self.redact(&frozen)).unwrap_or_else(|cause| {
                let fault = format!("the subset {} still has what was erased from it", subset.name);
                failed.push(Failure::new(&frozen.source, &cause.context(fault)));
                Some(frozen.clone())
            });
            is_changed |= redacted.as_ref() != Some(&frozen);
            if redacted.as_ref().is_none_or(|new| new.steps.sha256 != frozen.steps.sha256) {
                renumbered.insert(frozen.id, redacted.as_ref().and_then(|new| new.events.clone()));
            }
            entries.extend(redacted);
        }
        if !is_changed {
            return Ok(failed);
        }

        let mut clips = read_clips(subset.clips.as_ref(), self.staging)?;
        let mut budgets = HashMap::<String, usize>::new();
        for clip in clips.extract_if(.., |clip| renumbered.contains_key(recording_of(clip))) {
            *budgets.entry(recording_of(&clip).into()).or_default() += 1;
        }
        for (id, budget) in budgets {
            clips.extend(choose_from(&Vec::from_iter(&renumbered[&id]), budget, self.staging)?);
        }
        clips.sort_by(|a, b| a.episode_id.cmp(&b.episode_id));

        let steps_before = subset.steps;
        write(subset, &entries, clips, self.staging)?;
        let removed = steps_before - subset.steps;
        subset.removed_steps += removed;
        if removed > 0 {
            progress
                .note(&format!("steps that the subset {} has lost too: {removed}", subset.name));
        }
        Ok(failed)
    }

    /// Returns the entry without what the corpus has removed, or `None` if no selected step is left.
    fn redact(&self, frozen: &Entry) -> Result<Option<Entry>> {
        let found = self.recordings.binary_search_by(|entry| entry.id.cmp(&frozen.id));
        let Ok(current) = found.map(|index| &self.recordings[index]) else { return Ok(None) };
        if current.footage_files().eq(frozen.footage_files()) {
            return Ok(Some(frozen.clone()));
        }
        let mut rules = current.redaction.clone();
        // A cut in the source leaves no rule, and typing may be found in the source alone. Both show
        // only as time that has gone. A change of rate also loses a little time, which must stay.
        let digest = &current.origin.digest;
        let has_new_source = !digest.is_empty() && *digest != frozen.origin.digest;
        if has_new_source || current.redaction.typing && !frozen.redaction.typing {
            rules.erased_ns.extend(self.lost_spans(frozen, current)?);
        }
        let mut frozen = frozen.clone();
        if has_new_source {
            frozen.origin.digest.clone_from(digest);
        }
        let frozen = &frozen;
        let rules = rules.without(&frozen.redaction);
        if rules.is_empty() {
            return Ok(Some(frozen.clone()));
        }
        let Some(redacted) = self.redact_with_margin(frozen, &rules)? else { return Ok(None) };
        if redacted.footage_files().eq(frozen.footage_files()) {
            return Ok(Some(redacted));
        }
        let entry = self.copy_tables(frozen, &redacted)?;
        Ok((entry.selected_steps() > 0).then_some(entry))
    }

    /// `--fix-sync` has moved the input of a frozen row from a time nearby, so the rows beside each
    /// removed span must go too.
    fn redact_with_margin(&self, frozen: &Entry, rules: &Redaction) -> Result<Option<Entry>> {
        let margin_ns = frozen.input_shift_ns();
        match redact_stored(frozen, rules, self.staging, self.workers)? {
            Some(redacted) if margin_ns > 0 => {
                let widen =
                    |[start_ns, end_ns]: [i64; 2]| [start_ns - margin_ns, end_ns + margin_ns];
                let erased_ns =
                    self.lost_spans(frozen, &redacted)?.into_iter().map(widen).collect();
                let margins = Redaction { erased_ns, ..Redaction::default() };
                redact_stored(&redacted, &margins, self.staging, self.workers)
            }
            redacted => Ok(redacted),
        }
    }

    /// Returns the spans of the frozen steps whose time is not wholly in the current ones.
    fn lost_spans(&self, frozen: &Entry, current: &Entry) -> Result<Vec<[i64; 2]>> {
        let mut episodes = Vec::<Range<i64>>::new();
        for StepPlace { step, t_ns } in self.places(current)? {
            let end_ns = t_ns + current.rate.start_ns(1);
            match episodes.last_mut().filter(|_| step > 0) {
                Some(episode) => episode.end = end_ns,
                None => episodes.push(t_ns..end_ns),
            }
        }
        let mut lost = Vec::<[i64; 2]>::new();
        let mut follows_lost = false;
        for StepPlace { t_ns, .. } in self.places(frozen)? {
            // The margin allows for the rounding of a step's length to whole nanoseconds.
            let end_ns = t_ns + frozen.rate.start_ns(1) - 2;
            let episode = episodes.get(episodes.partition_point(|own| own.end < end_ns));
            let is_lost = episode.is_none_or(|episode| t_ns < episode.start);
            match lost.last_mut().filter(|_| is_lost && follows_lost) {
                Some([_, last_ns]) => *last_ns = end_ns,
                None => lost.extend(is_lost.then_some([t_ns + 2, end_ns])),
            }
            follows_lost = is_lost;
        }
        Ok(lost)
    }

    fn places(&self, entry: &Entry) -> Result<Vec<StepPlace>> {
        #[derive(Deserialize)]
        struct Row {
            step: StepPlace,
        }
        let mut places = Vec::new();
        let evidence = self.staging.find_evidence(entry)?;
        read_columns(&evidence, Some(&["step.step", "step.t_ns"]), |row: Row| {
            places.push(row.step);
            Ok(())
        })?;
        Ok(places)
    }

    /// Gives `redacted` tables that have the `frozen` rows of the steps that it has left.
    fn copy_tables(&self, frozen: &Entry, redacted: &Entry) -> Result<Entry> {
        let places = self.places(redacted)?;
        let steps = locate(&frozen.steps, self.staging).context("its table of steps is missing")?;
        let mut tables = Tables::create(self.staging, redacted)?;
        let mut remaining = places.iter().peekable();
        let mut old_rows = 0..;
        let mut is_selected = Vec::new();
        read_table(&self.staging.find(&steps)?, |step: Step| {
            let was_selected = old_rows.next().is_some_and(|row| frozen.is_selected(row));
            let Some(place) = remaining.next_if(|place| place.t_ns == step.t_ns) else {
                return Ok(());
            };
            is_selected.push(was_selected);
            tables.push(Step { step: place.step, ..step })
        })?;
        ensure!(remaining.next().is_none(), "its steps do not match its evidence");
        let mut entry = Entry { selected: None, ..tables.finish()? };
        entry.keep_selected(|row| is_selected[row as usize]);
        let screens = frozen.screens.iter().filter_map(|own| renumber(own, &places, &entry));
        entry.screens = screens.collect();
        Ok(entry)
    }
}

/// Points a screen's example at the step that now has its time. Returns `None` if that is gone.
fn renumber(screen: &Screen, places: &[StepPlace], entry: &Entry) -> Option<Screen> {
    let row = places.iter().position(|place| place.t_ns == screen.example.t_ns)?;
    let earlier_episodes = places[..=row].iter().skip(1).filter(|place| place.step == 0).count();
    let mut screen = screen.clone();
    screen.example.episode_id = entry.episode_id(earlier_episodes as u64);
    screen.example.step = places[row].step;
    Some(screen)
}
