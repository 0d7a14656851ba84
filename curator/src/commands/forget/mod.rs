//! `forget`: removes a person or a recording from corpora, and keeps them out.

mod keys;
mod tombstones;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use playtrace_schemas::{
    corpus::{Corrections, Entry, Manifest},
    folder::{FolderKind, is_remote},
    run,
};
use playtrace_storage::Location;
use playtrace_util::{WriteLock, progress::Progress};
use serde::Serialize;

use crate::{
    Failure, commands::rebuild::discard_set_aside, ids, parts, store::Store, update::Update,
};
pub use tombstones::{Tombstones, location_digest};

#[derive(Debug, Default, Serialize)]
pub struct Forgotten {
    pub recordings: usize,
    pub steps: u64,
    /// The runs whose caches and pictures were deleted.
    pub runs: usize,
    pub failed: Vec<Failure>,
}

/// The paths that were named. The runs are locked, so that none can refuse after a corpus has changed.
struct Targets<'a> {
    corpora: Vec<&'a Path>,
    runs: Vec<(&'a Path, WriteLock)>,
}

/// Forgets a tester. Each path is a corpus or a run.
pub fn forget(paths: &[PathBuf], tester: &str, progress: &dyn Progress) -> Result<Forgotten> {
    ensure!(!tester.is_empty(), "--tester is empty; give the id that the episodes table has");
    let targets = Targets::lock(paths)?;
    let mut forgotten = Forgotten::default();
    let mut is_known = targets.corpora.is_empty();
    for corpus in &targets.corpora {
        let mut update = Update::begin_removal(Store::open(corpus)?, progress)?;
        let knows_tester = remove_tester(&mut update, tester, &mut forgotten)?;
        if !knows_tester {
            progress.warn(&format!(
                "{} has no recording by {tester}, who will be kept out; check the spelling with \
                 `playtrace inspect --ledger`",
                corpus.display()
            ));
        }
        is_known |= knows_tester;
        forgotten.failed.extend(update.finish()?.failed);
    }
    if is_known {
        forgotten.runs = targets.clear_runs(progress)?;
    } else {
        for (run, _) in &targets.runs {
            let run = run.display();
            progress.warn(&format!("{run} was left as it is; name it alone to clear it anyway"));
        }
    }
    Ok(forgotten)
}

/// Forgets the recording whose id is or begins with `id`. Each path is a corpus or a run.
pub fn forget_recording(paths: &[PathBuf], id: &str, progress: &dyn Progress) -> Result<Forgotten> {
    ensure!(!id.is_empty(), "--recording is empty; give a recording_id from the episodes table");
    let targets = Targets::lock(paths)?;
    let begin = |corpus: &&Path| Update::begin_removal(Store::open(corpus)?, progress);
    let updates: Vec<Update> = targets.corpora.iter().map(begin).collect::<Result<_>>()?;
    let entries = updates.iter().flat_map(|update| &update.manifest.recordings);
    let was_forgotten = updates.iter().any(|update| update.tombstones.has_recording(id));
    let id = match was_forgotten || updates.is_empty() {
        true => id.to_owned(),
        false => ids::resolve(id, entries.map(|entry| entry.id.clone()))?.with_context(|| {
            format!(
                "there is no recording {id}, and nothing was changed; give a recording_id from the \
                 episodes table"
            )
        })?,
    };
    let mut forgotten = Forgotten::default();
    for mut update in updates {
        update.tombstones.add_recording(&id);
        forgotten.count(&remove_recordings(&mut update, |entry| entry.id == id)?);
        forgotten.failed.extend(update.finish()?.failed);
    }
    forgotten.runs = targets.clear_runs(progress)?;
    Ok(forgotten)
}

/// Deletes the real frames and input that runs hold.
pub fn clear_runs(paths: &[PathBuf], progress: &dyn Progress) -> Result<Forgotten> {
    let targets = Targets::lock(paths)?;
    if let Some(corpus) = targets.corpora.first() {
        bail!(
            "{} holds a corpus, and nothing was changed; say what to forget with --tester or \
             --recording",
            corpus.display()
        );
    }
    Ok(Forgotten { runs: targets.clear_runs(progress)?, ..Forgotten::default() })
}

impl<'a> Targets<'a> {
    fn lock(paths: &'a [PathBuf]) -> Result<Self> {
        let mut targets = Self { corpora: Vec::new(), runs: Vec::new() };
        for path in paths {
            let holds = match is_remote(path) {
                true => Location::open(path)?.manifest().map(|_| FolderKind::Corpus)?,
                false => FolderKind::detect(path)?,
            };
            let name = path.display();
            match holds {
                FolderKind::Corpus => targets.corpora.push(path),
                FolderKind::Run => {
                    let lock = WriteLock::try_take(path)?.with_context(|| {
                        format!(
                            "another playtrace is writing to {name}, and nothing was changed; stop \
                             its training, then run this again"
                        )
                    })?;
                    targets.runs.push((path, lock));
                }
                _ => bail!(
                    "{name} {}, and nothing was changed; give corpora, and the runs trained on them",
                    holds.predicate()
                ),
            }
        }
        Ok(targets)
    }

    /// Returns how many runs there are.
    fn clear_runs(&self, progress: &dyn Progress) -> Result<usize> {
        for (run, _) in &self.runs {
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

impl Forgotten {
    fn count(&mut self, removed: &[Entry]) {
        self.recordings += removed.len();
        self.steps += removed.iter().map(|entry| entry.stats.steps).sum::<u64>();
    }
}

/// Returns whether the corpus has or had the tester.
fn remove_tester(update: &mut Update, tester: &str, forgotten: &mut Forgotten) -> Result<bool> {
    // A version 1 entry names its tester only in its episodes table.
    for entry in update.manifest.recordings.iter().filter(|entry| entry.evidence.is_none()) {
        update.store.staging.find(&entry.episodes)?;
    }
    let was_forgotten = update.tombstones.has_tester(tester);
    update.tombstones.add_tester(tester)?;
    let removed =
        remove_recordings(update, |entry| entry.tester == tester || entry.origin.tester == tester)?;
    removed.iter().try_for_each(|entry| update.tombstones.add_location(entry))?;
    forgotten.count(&removed);
    let Manifest { profiles, team_profiles, .. } = &mut update.manifest;
    for profile in profiles.iter_mut().chain(team_profiles) {
        profile.testers.remove(tester);
    }
    let is_known = was_forgotten || !removed.is_empty();
    let place = update.store.staging.place();
    if is_known {
        parts::discard_all(place, update.progress)?;
    }
    parts::discard_if(place, update.progress, |input| {
        input.origin.tester == tester
            || input.prepared.as_ref().is_some_and(|entry| entry.tester == tester)
    })?;
    Ok(is_known)
}

/// Takes recordings out of the manifest, with their corrections and any copies that wait in parts,
/// and keeps them out.
pub fn remove_recordings(
    update: &mut Update,
    is_removed: impl Fn(&Entry) -> bool,
) -> Result<Vec<Entry>> {
    let removed: Vec<Entry> =
        update.manifest.recordings.extract_if(.., |entry| is_removed(entry)).collect();
    let place = update.store.staging.place();
    update.corrections.ensure_none_lost(&update.manifest, &place.name())?;
    removed.iter().flat_map(Entry::names).for_each(|id| update.tombstones.add_recording(id));
    discard_set_aside(place, &removed)?;
    let tombstones = &update.tombstones;
    parts::discard_if(place, update.progress, |input| {
        input.prepared.is_some() && input.names().any(|id| tombstones.has_recording(id))
    })?;
    Corrections::erase(update.store.folder(), |id| tombstones.has_recording(id))?;
    update.corrections = Corrections::read(update.store.folder())?;
    Ok(removed)
}

pub fn remove_path(path: &Path) -> Result<()> {
    if path.is_dir() {
        fs_err::remove_dir_all(path)?;
    } else if path.exists() {
        fs_err::remove_file(path)?;
    }
    Ok(())
}
