//! `label`: fills in the input of steps that have none, and audits the logs of the others.

mod commit;
mod report;

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use anyhow::{Result, bail, ensure};
use playtrace_schemas::{
    corpus::{Entry, Manifest},
    document::Document,
    folder::{self, FolderKind, is_remote},
    run::Family,
};
use playtrace_storage::Location;
use playtrace_util::progress::Progress;

use crate::{
    diagnostics::shell_word,
    infer::{
        InverseDynamics,
        collect::read_audit,
        job::{Job, Unit},
        plan::{Plan, Planner, Task, has_pieces},
        run::Runner,
        suitability::has_game_name,
    },
    pipeline::{Shard, Transaction, commit},
    store::{self, InferenceCache, Snapshot, Store},
};
pub use commit::merge_labels;
use commit::{OtherResults, commit_job};
pub use report::{AuditedRecording, LabelReport, UndoReport};

pub struct LabelOptions {
    pub corpus: PathBuf,
    /// The name of the run's folder, which the entries record.
    pub run_name: String,
    /// A shard does only its share of the work, and leaves the results for `merge`.
    pub shard: Option<Shard>,
    /// Whether to audit the logged recordings.
    pub audits: bool,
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
    let store_job = || cache.location.write(&job.file_name(), job.to_json()?.into());
    if options.shard.is_some() {
        store_job()?;
    }
    let is_own =
        |entry: &Entry, unit| options.shard.is_none_or(|own| job.shard_of(entry, unit) == own);
    let mut tasks: Vec<(&Entry, &Task)> = Vec::new();
    for (index, all) in &plan.recordings {
        let entry = &manifest.recordings[*index];
        tasks.extend(all.iter().filter(|task| is_own(entry, task.unit)).map(|task| (entry, task)));
    }
    let outcome = Runner { job, corpus: live, cache, progress }.run(tasks.clone(), model);
    // Play may have been erased or forgotten while the model ran, and its answers stored after that.
    let cleaned =
        InferenceCache::open(&corpus).and_then(|own| own.remove_outdated(&corpus.manifest()?));
    let outcome = outcome?;
    cleaned?;
    let (failed_ids, failed): (HashSet<_>, Vec<_>) = outcome.failed.into_iter().unzip();
    let mut report = LabelReport { speed: outcome.speed, failed, ..LabelReport::default() };

    if options.shard.is_none() {
        commit_job(job, begin()?, &failed_ids, OtherResults::Remove, &mut report)?;
    } else {
        // The merge of an earlier try may have removed the job since this shard started.
        store_job()?;
        tasks.retain(|(entry, _)| !failed_ids.contains(&entry.id));
        let (audits, pieces): (Vec<_>, Vec<_>) =
            tasks.into_iter().partition(|(_, task)| task.unit == Unit::Audit);
        report.recordings = pieces.chunk_by(|(one, _), (other, _)| one.id == other.id).count();
        report.steps = outcome.steps;
        let own_entries = manifest.recordings.iter().filter(|entry| is_own(entry, Unit::Audit));
        report.audit.extend(own_entries.filter_map(|entry| AuditedRecording::stored(entry, job)));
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

/// Removes the input that [`label`] inferred and every audit, with any results that wait for a commit.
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
