//! The second part of Review: the spans that are most likely to have the wrong mode.
//!
//! The spans come from the tables, so a span stays in the queue until its correction is applied.

use std::{collections::HashSet, ops::Range};

use anyhow::Result;
use playtrace_schemas::{
    Mode, Rate,
    corpus::{Corrections, Entry, StepTime, flag, read_columns},
};
use serde::{Deserialize, Serialize};

use super::{
    reader::corpus_version,
    state::Corpus,
    summary::{Coverage, LabelSpan},
};

const MAX_LISTED_UNANSWERED: usize = 200;
/// A span takes in no further neighbours once it is this long, since a person must watch all of it.
const MAX_MERGED_SECONDS: i64 = 20;

#[derive(Serialize)]
pub struct Queue {
    #[serde(flatten)]
    coverage: Coverage,
    /// These counts include the spans that are not listed.
    count: usize,
    unanswered: usize,
    spans: Vec<UncertainSpan>,
    version: String,
}

#[derive(Serialize)]
struct UncertainSpan {
    episode_id: String,
    span: [u32; 2],
    rate: Rate,
    /// The mode that the tables have.
    mode: Mode,
    /// The sum over the steps of 1 − confidence.
    expected_errors: f64,
    state: State,
    /// The span's rows in its recording's steps table.
    #[serde(skip)]
    rows: Range<usize>,
}

/// What the saved corrections say of a span. The tables do not say so until Apply.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum State {
    /// Some step has no corrected mode, and is not excluded.
    Unanswered,
    Confirmed,
    Flipped,
    Excluded,
    /// The steps have been answered in different ways.
    Mixed,
}

/// The queue is empty until every table has been summarized.
pub fn queue(corpus: &Corpus) -> Result<Queue> {
    let manifest = corpus.reader.manifest()?;
    let corrections = corpus.reader.corrections()?;
    let (mut coverage, mut summaries) = corpus.summaries.ready(&manifest);
    if coverage.read < coverage.recordings {
        summaries.clear();
    }
    let screens = manifest.screens().into_iter();
    let just_answered: HashSet<&str> = screens
        .filter(|summary| summary.pending_answer(&corrections).is_some())
        .map(|summary| &*summary.screen.id)
        .collect();
    let mut spans = Vec::new();
    for (entry, summary) in &summaries {
        let labels = summary.uncertain.iter();
        let open = labels
            .filter(|label| !label.screen.as_deref().is_some_and(|id| just_answered.contains(id)));
        match with_states(merge(entry, open), corpus, entry, &corrections) {
            Ok(found) => spans.extend(found),
            Err(fault) => coverage.faults.push(format!("{fault:#}")),
        }
    }
    spans.sort_by(|a, b| b.expected_errors.total_cmp(&a.expected_errors));
    let count = spans.len();
    let mut unanswered = 0;
    spans.retain(|span| {
        unanswered += usize::from(span.state == State::Unanswered);
        unanswered <= MAX_LISTED_UNANSWERED
    });
    let version = corpus_version(&manifest, &corrections);
    Ok(Queue { coverage, count, unanswered, spans, version })
}

/// Joins neighbouring labels of one mode.
fn merge<'a>(entry: &Entry, labels: impl Iterator<Item = &'a LabelSpan>) -> Vec<UncertainSpan> {
    let max_steps = (MAX_MERGED_SECONDS * entry.rate.per_second()) as usize;
    let mut spans = Vec::<UncertainSpan>::new();
    for label in labels {
        let rows = label.rows();
        let expected_errors = rows.len() as f64 * f64::from(1.0 - label.confidence);
        let continues = |last: &&mut UncertainSpan| {
            (last.rows.end, last.span[1], last.mode) == (rows.start, label.span[0], label.mode)
                && last.rows.len() < max_steps
        };
        match spans.last_mut().filter(continues) {
            Some(last) => {
                last.span[1] = label.span[1];
                last.rows.end = rows.end;
                last.expected_errors += expected_errors;
            }
            None => spans.push(UncertainSpan {
                episode_id: entry.episode_id(label.episode.into()),
                span: label.span,
                rate: entry.rate,
                mode: label.mode,
                expected_errors,
                state: State::Unanswered,
                rows,
            }),
        }
    }
    spans
}

/// Gives a recording's spans their states, and drops the spans that the tables already exclude.
fn with_states(
    mut spans: Vec<UncertainSpan>,
    corpus: &Corpus,
    entry: &Entry,
    corrections: &Corrections,
) -> Result<Vec<UncertainSpan>> {
    #[derive(Deserialize)]
    struct Columns {
        t_ns: i64,
        frame_t_ns: Option<i64>,
        flags: Vec<String>,
    }
    struct StepState {
        mode: Option<Mode>,
        is_excluded: bool,
        was_excluded: bool,
    }
    let stored = corrections.for_recording(&entry.id);
    if spans.is_empty() || stored.is_empty() {
        return Ok(spans);
    }
    let mut steps = Vec::new();
    let table = corpus.reader.verified_path(&entry.steps)?;
    let columns = ["t_ns", "frame_t_ns", "flags"];
    read_columns(&table, Some(&columns), |Columns { t_ns, frame_t_ns, flags }| {
        let time = StepTime { t_ns, frame_t_ns };
        steps.push(StepState {
            mode: stored.iter().rev().find_map(|line| line.mode_at(time, entry.rate)),
            is_excluded: corrections.exclude(entry, t_ns),
            was_excluded: flags.iter().any(|name| name == flag::EXCLUDED),
        });
        Ok(())
    })?;
    spans.retain_mut(|span| {
        let steps = steps.get(span.rows.clone()).unwrap_or_default();
        let state = |step: &StepState| match step.mode {
            _ if step.is_excluded => State::Excluded,
            None => State::Unanswered,
            Some(mode) if mode == span.mode => State::Confirmed,
            Some(_) => State::Flipped,
        };
        let combine = |a, b| match (a, b) {
            (State::Unanswered, _) | (_, State::Unanswered) => State::Unanswered,
            _ if a == b => a,
            _ => State::Mixed,
        };
        let open = steps.iter().filter(|step| !(step.is_excluded && step.was_excluded));
        let combined = open.map(state).reduce(combine);
        span.state = combined.unwrap_or(State::Excluded);
        combined.is_some()
    });
    Ok(spans)
}
