//! `label`: fills in the input of steps that have none, and audits the logs of the others.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use anyhow::{Result, anyhow, bail, ensure};
use playtrace_schemas::{
    corpus::{Entry, Manifest},
    document::Document,
    folder::{self, FolderKind, is_remote},
    run::Family,
};
use playtrace_storage::Location;
use playtrace_util::progress::{Failure, Progress};
use serde::Serialize;

use crate::{
    infer::{
        InverseDynamics,
        audit::AuditResult,
        collect::{read_audit, with_results},
        job::{Job, Unit},
        plan::{Plan, Planner, Skipped, Task, has_game_name, has_pieces, shell_word},
        run::Runner,
    },
    pipeline::{Report, Shard, Transaction, commit},
    store::{self, InferenceCache, Snapshot, Store, footage_key},
};

pub struct LabelOptions {
    pub corpus: PathBuf,
    /// The name of the run's folder, which the entries record.
    pub run_name: String,
    /// A shard does only its share of the work, and leaves the results for `merge`.
    pub shard: Option<Shard>,
    /// Whether to audit the logged recordings.
    pub audits: bool,
}

#[derive(Debug, Default, Serialize)]
pub struct LabelReport {
    /// The number of recordings that have this model's input. A shard counts those that it works on.
    pub recordings: usize,
    /// The number of those recordings that this command labelled.
    pub newly_labelled: usize,
    /// The number of their steps that have inferred input. A shard counts the steps that it inferred.
    pub steps: u64,
    /// The mean `input_confidence` of those steps. A shard has none, as the merge fills the steps.
    pub mean_confidence: Option<f64>,
    /// The model's speed as a multiple of real time, if it had anything to do.
    pub speed: Option<f64>,
    pub audit: Vec<AuditedRecording>,
    pub skipped: Vec<Skipped>,
    pub failed: Vec<Failure>,
}

#[derive(Debug, Serialize)]
pub struct AuditedRecording {
    pub recording_id: String,
    pub source: String,
    #[serde(flatten)]
    pub result: AuditResult,
}

#[derive(Debug, Serialize)]
pub struct UndoReport {
    /// The number of recordings that lost their inferred input, and the steps that had it.
    pub recordings: usize,
    pub steps: u64,
    pub failed: Vec<Failure>,
}

/// Fails unless the paths are a corpus and the run of an inverse dynamics model, whose folder's name
/// it returns. It is quick, and needs no libtorch.
pub fn check_label_paths(corpus: &Path, run: &Path) -> Result<String> {
    let holds = |path: &Path, kind| FolderKind::detect(path).is_ok_and(|found| found == kind);
    if holds(corpus, FolderKind::Run) && (is_remote(run) || holds(run, FolderKind::Corpus)) {
        let [corpus, run] = [run, corpus].map(shell_word);
        bail!("the corpus and the run are swapped; run `playtrace label {corpus} --with {run}`");
    }
    open_corpus(corpus)?;
    let family = Family::from_run(run)?;
    ensure!(
        family == Family::Idm,
        "{} holds a {} model, which cannot infer input; give a run made by `playtrace train CORPUS \
         --model idm`",
        run.display(),
        family.name()
    );
    Ok(run.canonicalize()?.file_name().unwrap_or_default().to_string_lossy().into())
}

/// The corpus is locked only for the commit at the end. Until then, the results wait in its
/// `.labelling` folder, from which a later call resumes.
pub fn label(
    options: &LabelOptions,
    model: &mut dyn InverseDynamics,
    progress: &dyn Progress,
) -> Result<LabelReport> {
    let corpus = open_corpus(&options.corpus)?;
    let begin = || Transaction::begin(Store::open(&options.corpus)?, None, progress);
    let mut snapshot = store::peek(&corpus)?;
    let corrections = corpus.corrections()?;
    if options.shard.is_none() && corrections.pending(&snapshot.manifest).next().is_some() {
        // The model must not see what is about to be erased. The last commit reports any failure.
        commit(begin()?)?;
        snapshot = store::peek(&corpus)?;
    }
    let Snapshot { live, manifest } = &snapshot;
    let shards = options.shard.map_or(1, |shard| shard.count);
    let job = &Job::new(model.about(), &options.run_name, options.audits, shards);
    let planner =
        Planner { job, corpus: &corpus, corrections: &corrections, has_file: &|own| live.has(own) };
    let plan = planner.plan(&manifest.recordings);
    note_unnamed_games(&plan, manifest, job, progress);

    let cache = &InferenceCache::open(&corpus)?;
    if options.shard.is_some() {
        cache.location.write(&job.file_name(), job.to_json()?.into())?;
    }
    let is_own =
        |entry: &Entry, unit| options.shard.is_none_or(|own| job.shard_of(entry, unit) == own);
    let mut tasks: Vec<(&Entry, &Task)> = Vec::new();
    for (index, all) in &plan.recordings {
        let entry = &manifest.recordings[*index];
        tasks.extend(all.iter().filter(|task| is_own(entry, task.unit)).map(|task| (entry, task)));
    }
    let outcome = Runner { job, corpus: live, cache, progress }.run(tasks.clone(), model)?;
    let (failed_ids, failed): (HashSet<_>, Vec<_>) = outcome.failed.into_iter().unzip();
    let mut report = LabelReport { speed: outcome.speed, failed, ..LabelReport::default() };

    if options.shard.is_none() {
        commit_job(job, begin()?, &failed_ids, &mut report)?;
    } else {
        tasks.retain(|(entry, _)| !failed_ids.contains(&entry.id));
        let (audits, pieces): (Vec<_>, Vec<_>) =
            tasks.into_iter().partition(|(_, task)| task.unit == Unit::Audit);
        report.recordings = pieces.chunk_by(|(one, _), (other, _)| one.id == other.id).count();
        report.steps = outcome.steps;
        let own_entries = manifest.recordings.iter().filter(|entry| is_own(entry, Unit::Audit));
        report.audit.extend(own_entries.filter_map(|entry| stored_audit(entry, job)));
        for (entry, _) in audits {
            report.audit.push(AuditedRecording::new(entry, read_audit(entry, job, cache)?));
        }
        report.skipped = plan.skipped;
        report.failed.extend(plan.failed);
    }
    report.failed.sort();
    report.failed.dedup();
    Ok(report)
}

/// Commits what the shards of `label` have made. Returns `None` if none has run.
pub fn merge_labels(
    path: &Path,
    jobs: Option<usize>,
    progress: &dyn Progress,
) -> Result<Option<Report>> {
    let corpus = Location::open(path)?;
    let cache = InferenceCache::open(&corpus)?;
    let waiting = Job::read_all(&cache)?;
    if waiting.len() > 1 {
        ensure_disjoint(&waiting, &corpus, &cache)?;
    }
    let mut total: Option<Report> = None;
    for job in &waiting {
        let txn = Transaction::begin(Store::open(path)?, jobs, progress)?;
        let mut labels = LabelReport::default();
        let mut report = commit_job(job, txn, &HashSet::new(), &mut labels)?;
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

/// Removes all inferred input and every audit, with any results that wait for a commit.
pub fn undo_labels(corpus: &Path, progress: &dyn Progress) -> Result<UndoReport> {
    let mut txn = Transaction::begin(Store::open(corpus)?, None, progress)?;
    InferenceCache::open(txn.store.staging.location())?.remove_if(|_| true)?;
    let inferred = || txn.manifest.recordings.iter().flat_map(|entry| &entry.inferred_input);
    let recordings = inferred().count();
    let steps = inferred().map(|own| own.steps).sum();
    for entry in &mut txn.manifest.recordings {
        entry.set_inferred_input(None);
        entry.input_audit = None;
    }
    Ok(UndoReport { recordings, steps, failed: commit(txn)?.failed })
}

fn open_corpus(path: &Path) -> Result<Location> {
    store::refuse_subset(path)?;
    let corpus = Location::open(path)?;
    match &corpus {
        Location::Disk(_) => folder::expect(
            path,
            FolderKind::Corpus,
            "give a corpus, as made by `playtrace curate`",
        )?,
        Location::Remote(..) => drop(corpus.manifest()?),
    }
    Ok(corpus)
}

/// Commits each recording whose results are all stored, and completes the `report`. The corpus may
/// have changed while the model ran, so the work is planned again. The recordings with `failed_ids`
/// have been reported already.
fn commit_job(
    job: &Job,
    mut txn: Transaction,
    failed_ids: &HashSet<String>,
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
    let mut committed = commit(txn)?;
    report.failed.append(&mut committed.failed);

    let entries = corpus.manifest()?.recordings;
    let is_current = |entry: &&Entry| {
        entry.inferred_input.as_ref().is_some_and(|own| own.digest == job.digest(entry))
    };
    let inferred = || entries.iter().filter(is_current).flat_map(|entry| &entry.inferred_input);
    report.recordings = inferred().count();
    report.steps = inferred().map(|own| own.steps).sum();
    let confidence: f64 = inferred().map(|own| own.mean_confidence * own.steps as f64).sum();
    report.mean_confidence = (report.steps > 0).then(|| confidence / report.steps as f64);
    report.audit = entries.iter().filter_map(|entry| stored_audit(entry, job)).collect();

    // Another model's results for these recordings go too, since this model has replaced it.
    let is_settled = |entry: &&Entry| is_current(entry) || stored_audit(entry, job).is_some();
    let settled: HashSet<String> = entries.iter().filter(is_settled).map(footage_key).collect();
    cache.remove_if(|name| name.split_once('/').is_some_and(|(key, _)| settled.contains(key)))?;
    if is_complete {
        let has_results = cache.with_prefix("").any(|name| name.contains('/'));
        cache.remove_if(|name| !has_results || name == job.file_name())?;
    }
    Ok(committed)
}

/// If the shards of two models have results for one recording, neither is known to be the wanted one.
fn ensure_disjoint(jobs: &[Job], corpus: &Location, cache: &InferenceCache) -> Result<()> {
    for entry in corpus.manifest()?.recordings {
        let has_results = |job: &&Job| cache.with_prefix(&job.folder(&entry)).next().is_some();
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

/// Returns the entry's audit, if the job asks for audits and this one is up to date.
fn stored_audit(entry: &Entry, job: &Job) -> Option<AuditedRecording> {
    let audit = entry.input_audit.as_ref().filter(|_| job.audits)?;
    let result = (audit.digest == job.audit_digest(entry)).then(|| audit.result.clone())?;
    Some(AuditedRecording::new(entry, serde_json::from_value(result).ok()?))
}

fn note_unnamed_games(plan: &Plan, manifest: &Manifest, job: &Job, progress: &dyn Progress) {
    let to_label = plan.recordings.iter().filter(|(_, tasks)| has_pieces(tasks));
    let count = to_label.filter(|(index, _)| !has_game_name(&manifest.recordings[*index])).count();
    let game =
        if job.games.is_empty() { "the model's game".into() } else { job.games.join(" or ") };
    if count > 0 {
        progress.note(&format!(
            "recordings that name no game, and are taken to show {game}: {count}; `playtrace \
             curate --game` names a recording's game"
        ));
    }
}

impl AuditedRecording {
    fn new(entry: &Entry, result: AuditResult) -> Self {
        Self { recording_id: entry.id.clone(), source: entry.source.clone(), result }
    }
}
