//! Defines usable time: the steps that training would use, and in which the player was neither
//! long idle nor stuck.

use std::collections::BTreeMap;

use anyhow::Result;
use playtrace_schemas::{
    Rate,
    corpus::{
        Corrections, Entry, InputSource, PerInputSource, Status, Step, Usage, flag, read_batches,
    },
};
use playtrace_storage::{Location, Selected};
use rayon::prelude::*;
use serde::Deserialize;

use super::{Reason, input::InputSources};
use crate::timeline::MARK;

/// A step with one of these flags is not usable. It counts under the first that it has.
const UNUSABLE_FLAGS: [&str; 10] = [
    flag::EXCLUDED,
    flag::DUPLICATE,
    flag::NO_PICTURE,
    flag::BLACK,
    flag::LOADING,
    flag::FROZEN,
    flag::OUT_OF_SYNC,
    flag::MISSING_INPUT,
    flag::STUCK,
    flag::LONG_IDLE,
];
/// The cause for the other steps of an episode that lasts less than a second, which is about one
/// training window.
pub const SHORT_EPISODE: &str = "short_episode";

/// Counts the [`Usage`] of a recording's steps, which must come in order.
pub struct UsageCounter {
    usage: Usage,
    min_episode_steps: u64,
    episode_steps: u64,
    /// The open episode's steps that are usable if it turns out to be long enough.
    episode_usable_steps: u64,
}

impl UsageCounter {
    pub fn new(rate: Rate) -> Self {
        Self {
            usage: Usage::default(),
            min_episode_steps: rate.per_second() as u64,
            episode_steps: 0,
            episode_usable_steps: 0,
        }
    }

    pub fn count(&mut self, step: &Step) {
        self.advance_to(step.step);
        self.count_flags(|name| step.has_flag(name));
        self.usage.marks += step.marks.iter().filter(|mark| *mark == MARK).count() as u64;
    }

    pub fn finish(mut self) -> Usage {
        self.end_episode();
        self.usage
    }

    fn advance_to(&mut self, step: u32) {
        if step == 0 {
            self.end_episode();
        }
        self.episode_steps += 1;
    }

    fn count_flags(&mut self, has_flag: impl Fn(&str) -> bool) {
        match UNUSABLE_FLAGS.into_iter().find(|name| has_flag(name)) {
            Some(cause) => self.count_unusable(cause, 1),
            None => self.episode_usable_steps += 1,
        }
    }

    fn end_episode(&mut self) {
        if self.episode_steps < self.min_episode_steps && self.episode_usable_steps > 0 {
            self.count_unusable(SHORT_EPISODE, self.episode_usable_steps);
        }
        self.episode_steps = 0;
        self.episode_usable_steps = 0;
    }

    fn count_unusable(&mut self, cause: &str, steps: u64) {
        *self.usage.unusable_steps.entry(cause.into()).or_default() += steps;
    }
}

/// What became of the selected time of one recording, or of several.
#[derive(Default)]
pub struct TimeAccount {
    pub usable_ns: i64,
    pub lost_ns: BTreeMap<Reason, i64>,
    /// These cover the time that is in steps, whether or not it is usable.
    pub seconds_by_input: PerInputSource<f64>,
}

impl TimeAccount {
    /// Returns an account for each selected recording, in the manifest's order.
    pub fn for_each_recording(location: &Location, selected: &Selected) -> Result<Vec<Self>> {
        let Selected { manifest, corrections } = selected;
        // A filter of steps selects none of the time that is in no step, in any recording.
        let has_whole_recordings = manifest.recordings.iter().all(|own| own.selected.is_none());
        let account = |entry: &Entry| {
            let mut account = Self::of_steps(location, entry, corrections)?;
            let left_out = entry.ledger.iter().filter(|row| row.status == Status::LeftOut);
            for row in left_out.filter(|_| has_whole_recordings) {
                let cause = row.reason.as_deref().unwrap_or_default();
                account.lose(Reason::from_cause(cause), row.duration_ns);
            }
            Ok(account)
        };
        manifest.recordings.par_iter().map(account).collect()
    }

    fn of_steps(location: &Location, entry: &Entry, corrections: &Corrections) -> Result<Self> {
        let is_whole = entry.selected.is_none();
        let stored = entry.usage.as_ref().filter(|_| is_whole && corrections.are_applied_to(entry));
        let unusable_steps = match stored {
            Some(usage) => usage.unusable_steps.clone(),
            None => recount(location, entry, corrections)?.unusable_steps,
        };
        let duration_ns = |steps: u64| entry.rate.start_ns(steps as i64);
        let usable_steps = entry.selected_steps().saturating_sub(unusable_steps.values().sum());
        let mut account = Self { usable_ns: duration_ns(usable_steps), ..Self::default() };
        let input = InputSources::read(location, entry)?;
        account.seconds_by_input = input.seconds_in(entry, 0..u32::MAX);
        for (cause, &steps) in &unusable_steps {
            account.lose(Reason::from_cause(cause), duration_ns(steps));
        }
        Ok(account)
    }

    pub fn recorded_ns(&self) -> i64 {
        self.usable_ns + self.lost_ns.values().sum::<i64>()
    }

    pub fn add(&mut self, other: &Self) {
        self.usable_ns += other.usable_ns;
        for source in InputSource::ALL {
            self.seconds_by_input[source] += other.seconds_by_input[source];
        }
        other.lost_ns.iter().for_each(|(&reason, &ns)| self.lose(reason, ns));
    }

    fn lose(&mut self, reason: Reason, duration_ns: i64) {
        *self.lost_ns.entry(reason).or_default() += duration_ns;
    }
}

#[derive(Deserialize)]
struct FlagsRow<'a> {
    step: u32,
    t_ns: i64,
    #[serde(borrow)]
    flags: Vec<&'a str>,
}

/// Counts the selected steps from their table, with the exclusions that are saved now.
fn recount(location: &Location, entry: &Entry, corrections: &Corrections) -> Result<Usage> {
    let mut counter = UsageCounter::new(entry.rate);
    let mut row_numbers = 0..;
    read_batches(&location.verified(&entry.steps)?, Some(&["step", "t_ns", "flags"]), |batch| {
        let rows: Vec<FlagsRow> = serde_arrow::from_record_batch(batch)?;
        for (row, number) in rows.into_iter().zip(&mut row_numbers) {
            counter.advance_to(row.step);
            if entry.is_selected(number) {
                let is_excluded = corrections.exclude(entry, row.t_ns);
                counter.count_flags(|name| {
                    row.flags.contains(&name) || is_excluded && name == flag::EXCLUDED
                });
            }
        }
        Ok(())
    })?;
    Ok(counter.finish())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_training_leaves_out_is_unusable_in_the_ledgers_order() {
        assert!(flag::KNOWN_WRONG.iter().all(|name| UNUSABLE_FLAGS.contains(name)));
        let ranked = flag::BY_SEVERITY.into_iter().filter(|name| UNUSABLE_FLAGS.contains(name));
        assert_eq!(Vec::from_iter(ranked), UNUSABLE_FLAGS);
    }
}
