//! Applying corrections: an incremental curation, and the labels that it changed.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap},
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    thread,
};

use anyhow::{Result, anyhow};
use playtrace_curator::{Options, curate};
use playtrace_schemas::{
    Mode, Rate,
    corpus::{Correction, Entry},
    progress::Progress,
};
use serde::Serialize;

use super::{
    corrections, manifest,
    survey::{self, Labelled},
};
use crate::{locked, places::Place};

/// Of each cause.
const MOST_LISTED: usize = 60;

#[derive(Serialize)]
pub struct Status {
    /// Recordings whose corrections are not those that their tables have.
    pending: usize,
    job: Option<Job>,
}

#[derive(Clone, Serialize)]
#[serde(tag = "state", rename_all = "lowercase")]
pub enum Job {
    Running { stage: String, done: u64, total: u64 },
    Failed { error: String },
    Done(Outcome),
}

#[derive(Clone, Serialize)]
pub struct Outcome {
    relabelled: usize,
    faults: Vec<String>,
    steps: BTreeMap<Cause, u64>,
    count: usize,
    changes: Vec<Changed>,
}

#[derive(Clone, Serialize)]
struct Changed {
    episode_id: String,
    span: [u32; 2],
    rate: Rate,
    /// Before, and now.
    modes: [Option<Mode>; 2],
    cause: Cause,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
enum Cause {
    Classifier,
    Correction,
    Undo,
}

pub fn status(place: &Place) -> Result<Status> {
    // First, so that a job that is done is never shown beside the corpus from before it.
    let job = locked(&place.corpus.job).clone();
    let (manifest, corrections) = (manifest(place)?, corrections(place)?);
    let is_pending = |entry: &&Entry| !corrections.are_applied_to(entry);
    Ok(Status { pending: manifest.recordings.iter().filter(is_pending).count(), job })
}

/// Unless it is running already.
pub fn start(place: &Arc<Place>) -> Result<()> {
    manifest(place).and_then(|_| corrections(place))?;
    let mut job = locked(&place.corpus.job);
    if !matches!(*job, Some(Job::Running { .. })) {
        *job = Some(Job::Running { stage: "reading the labels".into(), done: 0, total: 0 });
        let place = place.clone();
        thread::spawn(move || {
            let crashed =
                |_| Err(anyhow!("it crashed; `playtrace verify` may find what is damaged"));
            let outcome = catch_unwind(AssertUnwindSafe(|| run(&place))).unwrap_or_else(crashed);
            let failed = |error| Job::Failed { error: format!("{error:#}") };
            *locked(&place.corpus.job) = Some(outcome.map_or_else(failed, Job::Done));
        });
    }
    Ok(())
}

fn run(place: &Place) -> Result<Outcome> {
    let old = manifest(place)?;
    survey::complete(place, &old);
    let before: HashMap<_, _> =
        old.recordings.iter().map(|entry| (&entry.id, survey::digest_of(place, entry))).collect();
    let report =
        curate(&Options { out: place.folder.clone(), ..Options::default() }, &Shown(place))?;
    Shown(place).stage("comparing", 0, 0);
    let (new, corrections, mut changes) = (manifest(place)?, corrections(place)?, Vec::new());
    survey::complete(place, &new);
    for entry in &new.recordings {
        if let (Some(Some(old)), Some(new)) =
            (before.get(&entry.id), survey::digest_of(place, entry))
        {
            changes.extend(differences(entry, &old.labels, &new.labels, corrections.of(&entry.id)));
        }
    }

    let length = |Changed { span: [first, end], .. }: &Changed| u64::from(end - first);
    changes.sort_by_key(|change| (change.cause, Reverse(length(change))));
    let mut steps =
        BTreeMap::from([Cause::Classifier, Cause::Correction, Cause::Undo].map(|it| (it, 0)));
    changes.iter().for_each(|change| *steps.entry(change.cause).or_default() += length(change));
    let by_cause = changes.chunk_by(|one, other| one.cause == other.cause);
    Ok(Outcome {
        relabelled: report.relabelled,
        faults: report
            .failed
            .iter()
            .map(|failure| format!("{}: {}", failure.input, failure.cause))
            .collect(),
        steps,
        count: changes.len(),
        changes: by_cause.flat_map(|alike| alike.iter().take(MOST_LISTED).cloned()).collect(),
    })
}

fn differences(
    entry: &Entry,
    old: &[Labelled],
    new: &[Labelled],
    corrections: &[Correction],
) -> Vec<Changed> {
    let mut changes = Vec::<Changed>::new();
    for now in new {
        let from =
            old.partition_point(|then| (then.episode, then.span[1]) <= (now.episode, now.span[0]));
        let overlapping = old[from..]
            .iter()
            .take_while(|then| (then.episode, then.span[0]) < (now.episode, now.span[1]));
        for then in overlapping.filter(|then| then.mode != now.mode) {
            let span = [then.span[0].max(now.span[0]), then.span[1].min(now.span[1])];
            let t_ns = then.times_ns[0].max(now.times_ns[0]);
            let cause = if corrections.iter().any(|it| it.mode.is_some() && it.covers(t_ns)) {
                Cause::Correction
            } else if then.confidence == 1.0 {
                Cause::Undo
            } else {
                Cause::Classifier
            };
            let (episode_id, modes) = (entry.episode_id(now.episode.into()), [then.mode, now.mode]);
            let goes_on = |last: &&mut Changed| {
                (&last.episode_id, last.span[1], last.modes, last.cause)
                    == (&episode_id, span[0], modes, cause)
            };
            match changes.last_mut().filter(goes_on) {
                Some(last) => last.span[1] = span[1],
                None => changes.push(Changed { episode_id, span, rate: entry.rate, modes, cause }),
            }
        }
    }
    changes
}

/// Progress, as the place's job.
struct Shown<'a>(&'a Place);

impl Progress for Shown<'_> {
    fn stage(&self, name: &str, done: u64, total: u64) {
        *locked(&self.0.corpus.job) = Some(Job::Running { stage: name.into(), done, total });
    }

    fn advance(&self, _status: &str) {
        if let Some(Job::Running { done, .. }) = &mut *locked(&self.0.corpus.job) {
            *done += 1;
        }
    }

    fn note(&self, _message: &str) {}

    fn warn(&self, _message: &str) {}
}
