//! Applies the saved corrections to the tables, by an incremental curation in the background.

use std::{
    collections::HashMap,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    thread,
};

use anyhow::{Result, anyhow};
use playtrace_curator::{Options, curate};
use playtrace_schemas::{corpus::Manifest, document::Document};
use playtrace_util::progress::Progress;
use serde::Serialize;

use super::{
    changes::{ChangeReport, Snapshot},
    state::{ApplyJob, Corpus},
};
use crate::folder::lock;

const CRASHED: &str = "applying the corrections crashed; `playtrace verify` may find the damage";

/// The state of a corpus's corrections, which every page of the corpus shows.
#[derive(Serialize)]
pub struct Status {
    /// The number of recordings whose saved corrections are not those that their tables have.
    pending: usize,
    /// The files of corrections that the tables were made with, and that are gone.
    lost: Vec<String>,
    job: Option<ApplyJob>,
}

pub fn status(corpus: &Corpus) -> Result<Status> {
    // The job is read first, so that a finished job is never shown beside an older manifest.
    let job = last_job(corpus);
    let manifest = corpus.reader.manifest()?;
    let corrections = corpus.reader.corrections()?;
    let lost = corrections.lost_files(&manifest).into_iter().collect();
    Ok(Status { pending: corrections.pending(&manifest).count(), lost, job })
}

/// A failure is forgotten once another command has curated the corpus.
fn last_job(corpus: &Corpus) -> Option<ApplyJob> {
    let mut job = lock(&corpus.job);
    let stamp = corpus.reader.folder.stamp(Manifest::FILE).ok();
    job.take_if(|job| matches!(job, ApplyJob::Failed { manifest, .. } if *manifest != stamp));
    job.clone()
}

/// Starts the job, unless it is running already.
pub fn start(corpus: &Arc<Corpus>) -> Result<()> {
    let reader = &corpus.reader;
    reader.corrections()?.ensure_none_lost(&*reader.manifest()?, &reader.folder.path)?;
    let mut job = lock(&corpus.job);
    if !matches!(*job, Some(ApplyJob::Running { .. })) {
        *job = Some(ApplyJob::Running { stage: "reading the labels".into(), done: 0, total: 0 });
        let corpus = corpus.clone();
        thread::spawn(move || {
            let result = catch_unwind(AssertUnwindSafe(|| apply(&corpus)));
            let result = result.unwrap_or_else(|_| Err(anyhow!(CRASHED)));
            let manifest = corpus.reader.folder.stamp(Manifest::FILE).ok();
            let failed = |error| ApplyJob::Failed { error: format!("{error:#}"), manifest };
            *lock(&corpus.job) = Some(result.map_or_else(failed, ApplyJob::Done));
        });
    }
    Ok(())
}

fn apply(corpus: &Corpus) -> Result<ChangeReport> {
    let Corpus { reader, summaries, .. } = corpus;
    let old = reader.manifest()?;
    let saved = reader.corrections()?;
    summaries.read_all(&old);
    let snapshots: HashMap<_, _> = (old.recordings.iter())
        .map(|entry| (&entry.id, Snapshot::take(summaries, entry, !saved.are_applied_to(entry))))
        .collect();
    let options = Options { out: reader.folder.path.clone(), ..Options::default() };
    let report = curate(&options, corpus)?;
    let failures = report.failed.iter();
    let mut faults: Vec<_> =
        failures.map(|failure| format!("{}: {}", failure.input, failure.cause)).collect();

    corpus.stage("comparing", 0, 0);
    let new = reader.manifest()?;
    let applied = reader.corrections()?;
    summaries.read_all(&new);
    let mut changes = Vec::new();
    for entry in &new.recordings {
        let id = &entry.id;
        let Some(snapshot) = snapshots.get(id) else { continue };
        match snapshot.changes(summaries, entry, applied.for_recording(id)) {
            Ok(found) => changes.extend(found),
            Err(cause) => faults.push(format!("The changes to {id} are not listed: {cause:#}.")),
        }
    }
    Ok(ChangeReport::new(report.relabelled, faults, changes))
}

/// The curator's progress is kept in the corpus's job, which the page polls.
impl Progress for Corpus {
    fn stage(&self, name: &str, done: u64, total: u64) {
        *lock(&self.job) = Some(ApplyJob::Running { stage: name.into(), done, total });
    }

    fn advance(&self, _status: &str) {
        if let Some(ApplyJob::Running { done, .. }) = &mut *lock(&self.job) {
            *done += 1;
        }
    }

    fn note(&self, _message: &str) {}

    fn warn(&self, _message: &str) {}
}
