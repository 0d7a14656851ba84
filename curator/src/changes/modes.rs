//! Compares the modes in two versions of a recording's steps table.

use std::{ops::Range, path::Path};

use anyhow::Result;
use arrow_array::{Int64Array, StringArray};
use playtrace_schemas::{
    Mode,
    corpus::{column, read_batches},
};

use super::{ChangeKind, ChangeLog, ChangedSpan};

/// A steps table's modes, as runs in the order of the table.
pub struct Modes(Vec<Run>);

/// Consecutive steps that have the same mode for the same reason.
struct Run {
    episode: u64,
    steps: Range<usize>,
    mode: Option<Mode>,
    /// This is `None` unless a person gave the mode.
    given_by: Option<ChangeKind>,
}

impl Modes {
    pub fn read(steps_table: &Path) -> Result<Self> {
        let mut runs = Vec::<Run>::new();
        read_batches(steps_table, Some(&["step", "mode", "mode_source"]), |batch| {
            let steps = column::<Int64Array>(batch, "step")?.values();
            let modes = column::<StringArray>(batch, "mode")?;
            let sources = column::<StringArray>(batch, "mode_source")?;
            for ((&step, mode), source) in steps.iter().zip(modes).zip(sources) {
                let step = step as usize;
                let mode = mode.and_then(Mode::from_name);
                let given_by = match source {
                    Some("correction") => Some(ChangeKind::Correction),
                    Some("screen_answer") => Some(ChangeKind::ScreenAnswer),
                    _ => None,
                };
                let episode = runs.last().map_or(0, |last| last.episode + u64::from(step == 0));
                let continues = |last: &&mut Run| {
                    (last.steps.end, last.mode, last.given_by) == (step, mode, given_by)
                };
                match runs.last_mut().filter(continues) {
                    Some(last) => last.steps.end += 1,
                    None => runs.push(Run { episode, steps: step..step + 1, mode, given_by }),
                }
            }
            Ok(())
        })?;
        Ok(Self(runs))
    }

    /// Logs each span whose mode in `new` is another than in `self`.
    pub(super) fn compare(&self, new: &Self, log: &mut ChangeLog) {
        for after in &new.0 {
            let start = (after.episode, after.steps.start);
            let end = (after.episode, after.steps.end);
            let first = self.0.partition_point(|old| (old.episode, old.steps.end) <= start);
            let overlapping =
                self.0[first..].iter().take_while(|old| (old.episode, old.steps.start) < end);
            for before in overlapping.filter(|before| before.mode != after.mode) {
                let kind = after.given_by.unwrap_or(match before.given_by {
                    Some(_) => ChangeKind::Undo,
                    None => ChangeKind::Inferred,
                });
                let steps = before.steps.start.max(start.1)..before.steps.end.min(end.1);
                let span = log.span(log.entry.episode_id(after.episode), steps, kind);
                log.push(ChangedSpan { from: before.mode, to: after.mode, ..span });
            }
        }
    }
}
