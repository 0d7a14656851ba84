//! Commits the results that `label`, or its shards, have left in the corpus's `.labelling` folder.

use std::{collections::HashSet, path::Path};

use anyhow::{Result, anyhow, bail};
use playtrace_schemas::corpus::Entry;
use playtrace_storage::Location;
use playtrace_util::progress::{Failure, Progress};

use super::report::{AuditedRecording, LabelReport};
use crate::{
    diagnostics::shell_word,
    infer::{
        collect::with_results,
        job::Job,
        plan::{Planner, has_pieces},
    },
    pipeline::{Report, Transaction, commit},
    store::{InferenceCache, Store, footage_key},
};

/// Commits what the shards of `label` have made. Returns `None` if none has run.
pub fn merge_labels(
    path: &Path,
    jobs: Option<usize>,
    progress: &dyn Progress,
) -> Result<Option<Report>> {
    let corpus = Location::open(path)?;
    let cache = InferenceCache::open(&corpus)?;
    let mut waiting = Job::read_all(&cache)?;
    if waiting.len() > 1 {
        let entries = corpus.manifest()?.recordings;
        ensure_disjoint(&waiting, &entries, &corpus, &cache)?;
        // A job with no results was given up, or has only begun. Its shards store it again as they end.
        let has_any = |job: &Job| entries.iter().any(|entry| job.has_results(entry, &cache));
        if waiting.iter().any(has_any) {
            waiting.retain(has_any);
        }
    }
    let mut total: Option<Report> = None;
    for job in &waiting {
        let txn = Transaction::begin(Store::open(path)?, jobs, progress)?;
        let mut labels = LabelReport::default();
        let mut report = commit_job(job, txn, &HashSet::new(), OtherResults::Keep, &mut labels)?;
        let LabelReport { newly_labelled, audit, failed, .. } = labels;
        progress.note(&format!("recordings labelled with {}: {newly_labelled}", job.model.run));
        for AuditedRecording { recording_id, source, result } in &audit {
            let warn = |fault| progress.warn(&format!("{recording_id} ({source}): {fault}"));
            result.faults.iter().for_each(warn);
        }
        report.failed = failed;
        total.into_iter().for_each(|earlier| report.include(earlier));
        total = Some(report);
    }
    Ok(total)
}

/// What becomes of other models' results for the recordings that a job has finished.
#[derive(Clone, Copy, PartialEq)]
pub enum OtherResults {
    /// The user has named this job's model, and so has chosen it.
    Remove,
    Keep,
}

/// Commits each recording whose results are all stored, and completes the `report`. The corpus may
/// have changed while the model ran, so the work is planned again. The recordings with `failed_ids`
/// have been reported already.
pub fn commit_job(
    job: &Job,
    mut txn: Transaction,
    failed_ids: &HashSet<String>,
    other_results: OtherResults,
    report: &mut LabelReport,
) -> Result<Report> {
    let Transaction { store: Store { staging, .. }, manifest, corrections, failed, .. } = &mut txn;
    let corpus = staging.location().clone();
    let mut cache = InferenceCache::open(&corpus)?;
    let planner = Planner { job, corpus: &corpus, corrections, has_file: &|own| staging.has(own) };
    let plan = planner.plan(&manifest.recordings);
    let mut is_complete = true;
    for (index, tasks) in &plan.recordings {
        let entry = &mut manifest.recordings[*index];
        let missing = tasks.iter().find(|task| !cache.has(&job.result_name(entry, task.unit)));
        let labelled = match missing {
            None => with_results(entry, tasks, job, &cache, staging),
            Some(_) if job.shards == 1 => Err(anyhow!("it is not labelled yet; label again")),
            Some(task) => Err(anyhow!(
                "it is not labelled yet; run `label` again with --part {}, then merge",
                job.shard_of(entry, task.unit)
            )),
        };
        is_complete &= labelled.is_ok();
        match labelled {
            Ok(labelled) => {
                *entry = labelled;
                report.newly_labelled += usize::from(has_pieces(tasks));
            }
            Err(_) if failed_ids.contains(&entry.id) => {}
            Err(cause) => failed.push(Failure::new(&entry.source, &cause)),
        }
    }
    failed.extend(plan.failed);
    report.skipped = plan.skipped;
    let audits = manifest.recordings.iter().filter_map(|own| AuditedRecording::stored(own, job));
    report.audit = audits.collect();
    let mut committed = commit(txn)?;
    report.failed.append(&mut committed.failed);

    let entries = corpus.manifest()?.recordings;
    let is_current = |entry: &&Entry| job.has_labelled(entry);
    let inferred = || entries.iter().filter(is_current).flat_map(|entry| &entry.inferred_input);
    report.recordings = inferred().count();
    report.steps = inferred().map(|own| own.steps).sum();
    let confidence: f64 = inferred().map(|own| own.mean_confidence * own.steps as f64).sum();
    report.mean_confidence = (report.steps > 0).then(|| confidence / report.steps as f64);

    let is_settled = |entry: &&Entry| is_current(entry) || job.has_audited(entry);
    let folder = |entry: &Entry| match other_results {
        OtherResults::Remove => format!("{}/", footage_key(entry)),
        OtherResults::Keep => job.folder(entry),
    };
    let settled: HashSet<String> = entries.iter().filter(is_settled).map(folder).collect();
    cache
        .remove_if(|name| name.match_indices('/').any(|(at, _)| settled.contains(&name[..=at])))?;
    if is_complete {
        let has_results = cache.with_prefix("").any(|name| name.contains('/'));
        cache.remove_if(|name| !has_results || name == job.file_name())?;
    }
    Ok(committed)
}

/// If the shards of two models have results for one recording, neither is known to be the wanted one.
fn ensure_disjoint(
    jobs: &[Job],
    entries: &[Entry],
    corpus: &Location,
    cache: &InferenceCache,
) -> Result<()> {
    for entry in entries {
        let has_results = |job: &&Job| job.has_results(entry, cache);
        if let [one, other, ..] = jobs.iter().filter(has_results).collect::<Vec<_>>()[..] {
            bail!(
                "{} has parts that were labelled with two models, from {} and {}; run `playtrace \
                 label {} --with RUN` for the one that you want, which reuses its parts",
                entry.source,
                one.model.run,
                other.model.run,
                shell_word(&corpus.name())
            );
        }
    }
    Ok(())
}
