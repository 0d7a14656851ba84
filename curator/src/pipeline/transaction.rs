//! One command's change to a corpus, from opening the corpus until the commit.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use playtrace_schemas::{
    corpus::{Corrections, Entry, Manifest},
    profile::Profile,
};
use playtrace_util::progress::{Failure, Progress};

use super::{context::Config, shards::ShardStaging, upgrade::upgrade};
use crate::{
    encode::Workers,
    store::{Store, Tombstones},
};

pub struct Transaction<'a> {
    pub store: Store,
    /// The manifest as it will be committed.
    pub manifest: Manifest,
    pub corrections: Corrections,
    pub tombstones: Tombstones,
    pub workers: Workers,
    pub progress: &'a dyn Progress,
    pub failed: Vec<Failure>,
    /// Why some entries could not be upgraded, by id. Those that remain at the commit are reported.
    pub(super) upgrade_errors: HashMap<String, anyhow::Error>,
    /// The profile that `--game` gave to this command.
    pub(super) given_profile: Option<Profile>,
    pub(super) input_ids: HashSet<String>,
    /// Whether the command is one that mends the tables of all recordings, and not only its inputs'.
    pub checks_every_table: bool,
    pub(super) encoded_ids: HashSet<String>,
    pub(super) relabelled_ids: HashSet<String>,
    /// The number of inputs that needed no encoding.
    pub(super) unchanged: usize,
}

impl<'a> Transaction<'a> {
    pub fn begin(store: Store, jobs: Option<usize>, progress: &'a dyn Progress) -> Result<Self> {
        let txn = Self::begin_unchecked(store, jobs, progress)?;
        txn.ensure_no_corrections_lost()?;
        Ok(txn)
    }

    /// Begins even if corrections are lost, which does no harm to recordings that are to be removed.
    pub fn begin_unchecked(
        store: Store,
        jobs: Option<usize>,
        progress: &'a dyn Progress,
    ) -> Result<Self> {
        store.check_files_are_explained(progress)?;
        let mut manifest = store.initial_manifest.clone();
        let mut tombstones = Tombstones::read(&manifest)?;
        if let Some(key) = tombstones.upgrade()? {
            progress.note(&format!(
                "the testers that the corpus has forgotten are now hashed with the key {}; keep it, \
                 and copy it to each machine that curates into this corpus",
                key.display()
            ));
        }
        let workers = Workers::start(jobs)?;
        Ok(Self {
            corrections: Corrections::read(store.folder())?,
            upgrade_errors: upgrade(&mut manifest.recordings, &store.staging, &workers, progress),
            store,
            manifest,
            tombstones,
            workers,
            progress,
            failed: Vec::new(),
            given_profile: None,
            input_ids: HashSet::new(),
            checks_every_table: true,
            encoded_ids: HashSet::new(),
            relabelled_ids: HashSet::new(),
            unchanged: 0,
        })
    }

    /// Applies the settings and the profile that hold for the whole corpus.
    pub fn configure(&mut self, config: &Config) {
        config.apply_to_corpus(&mut self.manifest, &self.tombstones);
        self.given_profile.clone_from(&config.profile);
    }

    pub fn reload_corrections(&mut self) -> Result<()> {
        self.corrections = Corrections::read(self.store.folder())?;
        Ok(())
    }

    /// Removes recordings for good, with their corrections and any copies that wait for a merge.
    pub fn forget_recordings(&mut self, matches: impl Fn(&Entry) -> bool) -> Result<Vec<Entry>> {
        let removed: Vec<_> =
            self.manifest.recordings.extract_if(.., |entry| matches(entry)).collect();
        self.ensure_no_corrections_lost()?;
        removed.iter().flat_map(Entry::names).for_each(|id| self.tombstones.add_recording(id));
        self.store.discard_set_aside(&removed)?;
        ShardStaging::open(self.store.staging.location())?.discard_if(self.progress, |input| {
            input.encoded.is_some() && input.ids().any(|id| self.tombstones.has_recording(id))
        })?;
        Corrections::erase(self.store.folder(), |id| self.tombstones.has_recording(id))?;
        self.reload_corrections()?;
        Ok(removed)
    }

    fn ensure_no_corrections_lost(&self) -> Result<()> {
        self.corrections.ensure_none_lost(&self.manifest, &self.store.staging.location().name())
    }
}
