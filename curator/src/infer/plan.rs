//! Decides which of a corpus's steps the model must see, and divides them into tasks.

use std::{ops::Range, path::Path};

use anyhow::{Result, anyhow, ensure};
use playtrace_schemas::{
    Mode,
    corpus::{Corrections, Entry, LiveFile, flag, read_columns},
};
use playtrace_storage::Location;
use playtrace_util::progress::Failure;
use serde::{Deserialize, Serialize};

use super::{
    job::{Job, Unit},
    suitability::{other_game, other_rate},
};
use crate::{diagnostics::shell_word, privacy, sources::VPT, tasks::catch_panic};

/// The model answers for this many steps at a time.
const CHUNK_STEPS: usize = 256;
/// The answers are stored after this many steps, which is all that a kill can lose.
const PIECE_STEPS: u32 = 2048;
/// The audit sees no more of a recording than this.
const MAX_AUDIT_SECONDS: u64 = 600;

/// One request to the model. Both ranges are of a recording's rows, within one episode.
pub struct Chunk {
    /// The steps whose answers are wanted.
    pub steps: Range<u32>,
    /// Those steps, and the context on either side of them.
    pub pictures: Range<u32>,
}

pub struct Task {
    pub unit: Unit,
    pub chunks: Vec<Chunk>,
}

/// A recording that the model does not suit.
#[derive(Debug, Serialize)]
pub struct Skipped {
    pub recording_id: String,
    pub source: String,
    pub reason: String,
}

/// The work that a corpus's entries lack, whether or not some of it waits in `.labelling`.
#[derive(Default)]
pub struct Plan {
    /// Each recording's index in the manifest, and its tasks.
    pub recordings: Vec<(usize, Vec<Task>)>,
    pub skipped: Vec<Skipped>,
    pub failed: Vec<Failure>,
}

pub struct Planner<'a> {
    pub job: &'a Job,
    pub corpus: &'a Location,
    pub corrections: &'a Corrections,
    /// Says whether the corpus has a file intact.
    pub has_file: &'a dyn Fn(&LiveFile) -> bool,
}

impl Planner<'_> {
    pub fn plan(&self, entries: &[Entry]) -> Plan {
        let mut plan = Plan::default();
        for (index, entry) in entries.iter().enumerate().filter(|(_, own)| own.video.is_some()) {
            let fail = |cause| Failure::new(&entry.source, &cause);
            let skip = |reason| Skipped {
                recording_id: entry.id.clone(),
                source: entry.source.clone(),
                reason,
            };
            let tasks = match catch_panic(|| self.tasks(entry)) {
                Ok(tasks) if tasks.is_empty() => continue,
                Ok(tasks) => tasks,
                Err(cause) => {
                    plan.failed.push(fail(cause));
                    continue;
                }
            };
            if let Some(reason) = other_game(entry, self.job) {
                plan.skipped.push(skip(reason));
            } else if let Some(reason) = other_rate(entry, self.job, &self.corpus.name()) {
                match has_pieces(&tasks) {
                    true => plan.failed.push(fail(anyhow!(reason))),
                    false => plan.skipped.push(skip(reason)),
                }
            } else {
                plan.recordings.push((index, tasks));
            }
        }
        plan
    }

    fn tasks(&self, entry: &Entry) -> Result<Vec<Task>> {
        let Self { job, .. } = self;
        let flagged = |name: &str| -> u64 {
            Mode::ALL.iter().filter_map(|&mode| entry.stats.modes[mode].flags.get(name)).sum()
        };
        let unlogged = flagged(flag::MISSING_INPUT) + flagged(flag::INFERRED_INPUT);
        let with_mode: u64 = Mode::ALL.iter().map(|&mode| entry.stats.modes[mode].steps).sum();
        let is_labelled =
            job.has_labelled(entry) && entry.inferred_file().is_none_or(self.has_file);
        // VPT flags a step that lacks either the mouse or the keyboard, and the other is logged.
        let needs_pieces = !is_labelled
            && entry.source_format != VPT
            && (unlogged > 0 || with_mode < entry.stats.steps);
        let needs_audit = job.audits && !job.has_audited(entry) && unlogged < with_mode;
        if !needs_pieces && !needs_audit {
            return Ok(Vec::new());
        }
        let erasures = privacy::erasures(self.corrections.for_recording(&entry.id));
        ensure!(
            erasures.without(&entry.redaction).is_empty(),
            "it has a saved erasure that is not applied yet; run `playtrace curate --out {}`, and \
             then label again",
            shell_word(&self.corpus.name())
        );

        let spans = Spans::read(&self.corpus.verified(&entry.steps)?, entry)?;
        let mut tasks: Vec<Task> = Vec::new();
        let unlogged = spans.unlogged.iter().filter(|_| needs_pieces).flat_map(split_at_pieces);
        for chunk in unlogged.flat_map(|span| spans.chunks(span, job.model.context)) {
            let unit = Unit::Piece(chunk.steps.start / PIECE_STEPS);
            match tasks.last_mut().filter(|task| task.unit == unit) {
                Some(task) => task.chunks.push(chunk),
                None => tasks.push(Task { unit, chunks: vec![chunk] }),
            }
        }
        if needs_audit {
            let logged = spans.logged.iter().cloned();
            let chunks = logged.flat_map(|span| spans.chunks(span, job.model.context)).collect();
            let budget = MAX_AUDIT_SECONDS * entry.rate.per_second() as u64;
            tasks.push(Task { unit: Unit::Audit, chunks: spread_evenly(chunks, budget) });
        }
        Ok(tasks)
    }
}

pub fn has_pieces(tasks: &[Task]) -> bool {
    tasks.iter().any(|task| task.unit != Unit::Audit)
}

/// Ranges of a recording's rows. An episode's last step is neither logged nor unlogged here, since
/// no picture shows what its input did.
#[derive(Default)]
struct Spans {
    episodes: Vec<Range<u32>>,
    unlogged: Vec<Range<u32>>,
    /// Excluded steps are left out of these.
    logged: Vec<Range<u32>>,
}

impl Spans {
    fn read(steps_table: &Path, entry: &Entry) -> Result<Self> {
        #[derive(Deserialize)]
        struct Row {
            step: u32,
            flags: Vec<String>,
        }
        let mut spans = Self::default();
        let mut previous_flags = Vec::new();
        let mut row = 0;
        read_columns(steps_table, Some(&["step", "flags"]), |Row { step, flags }| {
            let flags = std::mem::replace(&mut previous_flags, flags);
            let has = |name: &str| flags.iter().any(|own| own == name);
            match spans.episodes.last_mut().filter(|_| step > 0) {
                None => spans.episodes.push(row..row + 1),
                Some(episode) => {
                    episode.end += 1;
                    // Without a model of its own, an entry has inferred input only from its source.
                    let is_filled = has(flag::INFERRED_INPUT) && entry.inferred_input.is_some();
                    if has(flag::MISSING_INPUT) || is_filled {
                        append(&mut spans.unlogged, row - 1);
                    } else if !has(flag::INFERRED_INPUT) && !has(flag::EXCLUDED) {
                        append(&mut spans.logged, row - 1);
                    }
                }
            }
            row += 1;
            Ok(())
        })?;
        Ok(spans)
    }

    /// Divides a span of one episode into chunks, each with the `context` that the episode has.
    fn chunks(&self, span: Range<u32>, context: u32) -> impl Iterator<Item = Chunk> {
        let episode = &self.episodes[self.episodes.partition_point(|own| own.end <= span.start)];
        span.clone().step_by(CHUNK_STEPS).map(move |start| {
            let end = span.end.min(start + CHUNK_STEPS as u32);
            let first_picture = start.saturating_sub(context).max(episode.start);
            Chunk { steps: start..end, pictures: first_picture..episode.end.min(end + context) }
        })
    }
}

fn append(spans: &mut Vec<Range<u32>>, row: u32) {
    match spans.last_mut().filter(|span| span.end == row) {
        Some(span) => span.end += 1,
        None => spans.push(row..row + 1),
    }
}

fn split_at_pieces(span: &Range<u32>) -> impl Iterator<Item = Range<u32>> {
    let pieces = span.start / PIECE_STEPS..span.end.div_ceil(PIECE_STEPS);
    pieces.map(|piece| span.start.max(piece * PIECE_STEPS)..span.end.min((piece + 1) * PIECE_STEPS))
}

/// Keeps evenly spread chunks that have at most `budget` steps in all.
fn spread_evenly(mut chunks: Vec<Chunk>, budget: u64) -> Vec<Chunk> {
    let total: u64 = chunks.iter().map(|chunk| chunk.steps.len() as u64).sum();
    let mut seen = 0;
    let mut kept = 0;
    chunks.retain(|chunk| {
        let steps = chunk.steps.len() as u64;
        seen += steps;
        let is_due = (kept + steps) * total <= budget * seen;
        kept += if is_due { steps } else { 0 };
        is_due
    });
    chunks
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_recording_is_audited_in_evenly_spread_chunks_and_a_short_one_whole() {
        let spans = Spans { episodes: std::iter::once(0..25_601).collect(), ..Spans::default() };
        let starts = |budget| -> Vec<u32> {
            let chunks = spread_evenly(spans.chunks(0..25_600, 4).collect(), budget);
            chunks.iter().map(|chunk| chunk.steps.start / 256).collect()
        };
        assert_eq!(starts(1024), [24, 49, 74, 99]);
        assert_eq!(starts(25_600).len(), 100);
    }
}
