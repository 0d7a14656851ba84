//! Applying corrections: an incremental curation, and a list of what it changed.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap},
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
    changes::{Changed, Kind, Snapshot},
    corrections, manifest, survey,
};
use crate::{
    locked,
    places::{Place, Stamp},
};

/// The most changes of each kind that are listed.
const MAX_LISTED: usize = 60;

#[derive(Clone, Serialize)]
#[serde(tag = "state", rename_all = "lowercase")]
pub enum Job {
    Running {
        stage: String,
        done: u64,
        total: u64,
    },
    Failed {
        error: String,
        #[serde(skip)]
        manifest: Option<Stamp>,
    },
    Done(Outcome),
}

#[derive(Clone, Serialize)]
pub struct Outcome {
    relabelled: usize,
    faults: Vec<String>,
    /// A kind of change that did not occur is absent.
    totals: BTreeMap<Kind, Total>,
    changes: Vec<Changed>,
}

#[derive(Clone, Default, Serialize)]
struct Total {
    spans: usize,
    steps: usize,
}

/// A failure is forgotten once another command has curated the corpus.
pub fn last_job(place: &Place) -> Option<Job> {
    let mut job = locked(&place.corpus.job);
    let stamp = place.stamp(Manifest::FILE).ok();
    job.take_if(|job| matches!(job, Job::Failed { manifest, .. } if *manifest != stamp));
    job.clone()
}

/// Starts the job, unless it is running already.
pub fn start(place: &Arc<Place>) -> Result<()> {
    corrections(place)?.ensure_none_lost(&*manifest(place)?, &place.folder)?;
    let mut job = locked(&place.corpus.job);
    if !matches!(*job, Some(Job::Running { .. })) {
        *job = Some(Job::Running { stage: "reading the labels".into(), done: 0, total: 0 });
        let place = place.clone();
        thread::spawn(move || {
            let crashed =
                |_| Err(anyhow!("it crashed; `playtrace verify` may find what is damaged"));
            let outcome = catch_unwind(AssertUnwindSafe(|| run(&place))).unwrap_or_else(crashed);
            let manifest = place.stamp(Manifest::FILE).ok();
            let failed = |error| Job::Failed { error: format!("{error:#}"), manifest };
            *locked(&place.corpus.job) = Some(outcome.map_or_else(failed, Job::Done));
        });
    }
    Ok(())
}

fn run(place: &Place) -> Result<Outcome> {
    let old = manifest(place)?;
    let saved = corrections(place)?;
    survey::complete(place, &old);
    let snapshots: HashMap<_, _> = (old.recordings.iter())
        .map(|entry| (&entry.id, Snapshot::take(place, entry, !saved.are_applied_to(entry))))
        .collect();
    let report =
        curate(&Options { out: place.folder.clone(), ..Options::default() }, &Shown(place))?;
    let mut faults: Vec<_> = report
        .failed
        .iter()
        .map(|failure| format!("{}: {}", failure.input, failure.cause))
        .collect();

    Shown(place).stage("comparing", 0, 0);
    let new = manifest(place)?;
    let applied = corrections(place)?;
    survey::complete(place, &new);
    let mut changes = Vec::new();
    for entry in &new.recordings {
        let Some(snapshot) = snapshots.get(&entry.id) else { continue };
        let unlisted = |cause| format!("The changes to {} are not listed: {cause}.", entry.id);
        match snapshot.changes(place, entry, applied.for_recording(&entry.id)) {
            Ok(Some(found)) => changes.extend(found),
            Ok(None) => faults.push(unlisted("some of its steps were erased or moved".into())),
            Err(cause) => faults.push(unlisted(format!("{cause:#}"))),
        }
    }

    let length = |Changed { span: [first, end], .. }: &Changed| end - first;
    changes.sort_by_key(|change| (change.kind, Reverse(length(change))));
    let by_kind = || changes.chunk_by(|one, other| one.kind == other.kind);
    let total = |alike: &[Changed]| {
        (alike[0].kind, Total { spans: alike.len(), steps: alike.iter().map(length).sum() })
    };
    Ok(Outcome {
        relabelled: report.relabelled,
        faults,
        totals: by_kind().map(total).collect(),
        changes: by_kind().flat_map(|alike| alike.iter().take(MAX_LISTED).cloned()).collect(),
    })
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
