//! `forget`: removes a person or a recording from corpora, and keeps them out.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use playtrace_schemas::{
    corpus::{Entry, Manifest, Subset},
    document::Document,
    folder::{FolderKind, is_remote},
    run::{
        self, Header,
        trained_on::{TRAINED_ON_FILE, TrainedSpan},
    },
};
use playtrace_storage::Location;
use playtrace_util::{
    WriteLock,
    progress::{Failure, Progress},
};
use serde::Serialize;

use crate::{
    ids,
    pipeline::{ShardStaging, Transaction, commit},
    store::{Store, remove_path},
};

/// This stands for a forgotten tester in the filters that describe a subset.
const FORGOTTEN_TESTER: &str = "(forgotten)";

#[derive(Debug, Default, Serialize)]
pub struct ForgetReport {
    pub recordings: usize,
    pub steps: u64,
    /// The number of runs whose caches and pictures were deleted.
    pub runs: usize,
    pub failed: Vec<Failure>,
}

/// The paths that were named. The runs are locked, so that none can refuse after a corpus has changed.
struct Targets<'a> {
    corpora: Vec<&'a Path>,
    runs: Vec<(&'a Path, WriteLock)>,
}

/// Forgets a tester. Each path is a corpus or a run.
pub fn forget(paths: &[PathBuf], tester: &str, progress: &dyn Progress) -> Result<ForgetReport> {
    ensure!(!tester.is_empty(), "--tester is empty; give the id that the episodes table has");
    let targets = Targets::lock(paths)?;
    let mut report = ForgetReport::default();
    let mut is_known = targets.corpora.is_empty();
    for corpus in &targets.corpora {
        let mut txn = Transaction::begin_unchecked(Store::open(corpus)?, None, progress)?;
        let knows_tester = remove_tester(&mut txn, tester, &mut report)?;
        if !knows_tester {
            progress.warn(&format!(
                "{} has no recording by {tester}, who will be kept out; check the spelling with \
                 `playtrace inspect --ledger`",
                corpus.display()
            ));
        }
        is_known |= knows_tester;
        report.failed.extend(commit(txn)?.failed);
    }
    if is_known {
        report.runs = targets.clear_runs(progress)?;
    } else {
        for (run, _) in &targets.runs {
            let run = run.display();
            progress.warn(&format!("{run} was left as it is; name it alone to clear it anyway"));
        }
    }
    Ok(report)
}

/// Forgets the recording whose id is or begins with `id`. Each path is a corpus or a run.
pub fn forget_recording(
    paths: &[PathBuf],
    id: &str,
    progress: &dyn Progress,
) -> Result<ForgetReport> {
    ensure!(!id.is_empty(), "--recording is empty; give a recording_id from the episodes table");
    let targets = Targets::lock(paths)?;
    let begin = |corpus: &&Path| Transaction::begin_unchecked(Store::open(corpus)?, None, progress);
    let txns: Vec<Transaction> = targets.corpora.iter().map(begin).collect::<Result<_>>()?;
    let entries = txns.iter().flat_map(|txn| &txn.manifest.recordings);
    let was_forgotten = txns.iter().any(|txn| txn.tombstones.has_recording(id));
    let id = if was_forgotten || txns.is_empty() {
        id.to_owned()
    } else {
        let remedy = "give a recording_id from the episodes table";
        ids::resolve(id, entries.map(|entry| entry.id.clone()))?.with_context(|| {
            format!("there is no recording {id}, and nothing was changed; {remedy}")
        })?
    };
    let mut report = ForgetReport::default();
    for mut txn in txns {
        txn.tombstones.add_recording(&id);
        report.count(&txn.forget_recordings(|entry| entry.id == id)?);
        report.failed.extend(commit(txn)?.failed);
    }
    report.runs = targets.clear_runs(progress)?;
    Ok(report)
}

/// Deletes the real frames and input that runs hold.
pub fn clear_runs(paths: &[PathBuf], progress: &dyn Progress) -> Result<ForgetReport> {
    let targets = Targets::lock(paths)?;
    if let Some(corpus) = targets.corpora.first() {
        let remedy = "say what to forget with --tester or --recording";
        bail!("{} holds a corpus, and nothing was changed; {remedy}", corpus.display());
    }
    Ok(ForgetReport { runs: targets.clear_runs(progress)?, ..ForgetReport::default() })
}

impl<'a> Targets<'a> {
    fn lock(paths: &'a [PathBuf]) -> Result<Self> {
        let mut targets = Self { corpora: Vec::new(), runs: Vec::new() };
        for path in paths {
            let kind = match is_remote(path) {
                true => Location::open(path)?.manifest().map(|_| FolderKind::Corpus)?,
                false => FolderKind::detect(path)?,
            };
            let name = path.display();
            match kind {
                FolderKind::Corpus => targets.corpora.push(path),
                FolderKind::Run => {
                    let Some(lock) = WriteLock::try_take(path)? else {
                        let remedy = "stop its training, then run this again";
                        bail!(
                            "another playtrace is writing to {name}, and nothing was changed; {remedy}"
                        );
                    };
                    targets.runs.push((path, lock));
                }
                _ => bail!(
                    "{name} {}, and nothing was changed; give corpora, and the runs trained on them",
                    kind.predicate()
                ),
            }
        }
        Ok(targets)
    }

    /// Returns how many runs there are.
    fn clear_runs(&self, progress: &dyn Progress) -> Result<usize> {
        let mut remaining = HashSet::new();
        for corpus in self.corpora.iter().filter(|_| !self.runs.is_empty()) {
            let recordings = Location::open(corpus)?.manifest()?.recordings;
            remaining.extend(recordings.into_iter().map(|entry| entry.id));
        }
        for (run, _) in &self.runs {
            // The table says when each player opened a menu or made a mark. It stays only if it is
            // known to describe no forgotten play.
            let spans = Header::read(run).and_then(|header| TrainedSpan::read_all(run, &header));
            let remains = |span: &TrainedSpan| remaining.contains(&span.recording_id);
            if !spans.is_ok_and(|spans| spans.iter().flatten().all(remains)) {
                remove_path(&run.join(TRAINED_ON_FILE))?;
            }
            run::COPIES_OF_PLAY.iter().try_for_each(|name| remove_path(&run.join(name)))?;
            progress.note(&format!(
                "{} keeps its weights and the ids of what it learnt from; train again to be rid of \
                 those",
                run.display()
            ));
        }
        Ok(self.runs.len())
    }
}

impl ForgetReport {
    fn count(&mut self, removed: &[Entry]) {
        self.recordings += removed.len();
        self.steps += removed.iter().map(|entry| entry.stats.steps).sum::<u64>();
    }
}

/// Returns whether the corpus has or had the tester.
fn remove_tester(txn: &mut Transaction, tester: &str, report: &mut ForgetReport) -> Result<bool> {
    // An entry that could not be upgraded names its tester only in its episodes table.
    for entry in txn.manifest.recordings.iter().filter(|entry| entry.evidence.is_none()) {
        txn.store.staging.find(&entry.episodes)?;
    }
    let was_forgotten = txn.tombstones.has_tester(tester);
    txn.tombstones.add_tester(tester)?;
    let removed =
        txn.forget_recordings(|entry| entry.tester == tester || entry.origin.tester == tester)?;
    removed.iter().try_for_each(|entry| txn.tombstones.add_location(entry))?;
    report.count(&removed);
    let Manifest { profiles, team_profiles, .. } = &mut txn.manifest;
    for profile in profiles.iter_mut().chain(team_profiles) {
        profile.testers.remove(tester);
    }
    for Subset { selection, .. } in &mut txn.manifest.subsets {
        let names = selection.testers.iter_mut().chain(&mut selection.skip_testers);
        names.filter(|name| *name == tester).for_each(|name| *name = FORGOTTEN_TESTER.into());
    }
    let is_known = was_forgotten || !removed.is_empty();
    let shards = ShardStaging::open(txn.store.staging.location())?;
    if is_known {
        shards.discard(txn.progress)?;
    } else {
        shards.discard_if(txn.progress, |input| {
            input.origin.tester == tester
                || input.encoded.as_ref().is_some_and(|entry| entry.tester == tester)
        })?;
    }
    Ok(is_known)
}
