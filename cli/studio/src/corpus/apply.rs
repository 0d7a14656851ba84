//! Applies the saved corrections to the tables, by an incremental curation in the background.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    thread,
};

use anyhow::{Result, anyhow};
use playtrace_curator::{
    apply_corrections,
    changes::{ChangedSpan, Changes},
};
use playtrace_schemas::{corpus::Manifest, document::Document};
use playtrace_util::progress::Progress;
use serde::Serialize;

use super::{
    reader::{corpus_version, footage_digest},
    state::{ApplyJob, ApplyReport, Corpus, ShownChange},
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
    /// A hash that changes with the tables and with the saved corrections.
    version: String,
}

pub fn status(corpus: &Corpus) -> Result<Status> {
    // The job is read first, so that a finished job is never shown beside an older manifest.
    let job = last_job(corpus);
    let manifest = corpus.reader.manifest()?;
    let corrections = corpus.reader.corrections()?;
    let version = corpus_version(&manifest, &corrections);
    if corpus.reader.subset_name().is_some() {
        return Ok(Status { pending: 0, lost: Vec::new(), job, version });
    }
    let lost = corrections.lost_files(&manifest).into_iter().collect();
    Ok(Status { pending: corrections.pending(&manifest).count(), lost, job, version })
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
    reader.ensure_writable()?;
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

fn apply(corpus: &Corpus) -> Result<ApplyReport> {
    let reader = &corpus.reader;
    let (report, Changes { totals, spans, unlisted, .. }) =
        apply_corrections(&reader.folder.path, corpus)?;
    let manifest = reader.manifest()?;
    let failures = report.failed.iter();
    let failures = failures.map(|failure| format!("{}: {}", failure.input, failure.cause));
    let with_footage = |change: ChangedSpan| {
        let entry = manifest.recordings.iter().find(|entry| entry.id == change.recording_id)?;
        Some(ShownChange { change, footage: footage_digest(entry), rate: entry.rate })
    };
    Ok(ApplyReport {
        relabelled: report.relabelled,
        faults: failures.chain(unlisted).collect(),
        totals,
        changes: spans.into_iter().filter_map(with_footage).collect(),
    })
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
