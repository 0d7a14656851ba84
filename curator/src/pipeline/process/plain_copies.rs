//! Removes a plain video from the corpus once it has been curated with its log. The plain copy still
//! has any typing that the log cuts, and erasing from the logged recording would not reach it.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use playtrace_schemas::corpus::{Corrections, Entry, Manifest};
use playtrace_util::progress::Progress;

use crate::{
    diagnostics::Warnings,
    pipeline::plan::PendingInput,
    store::{Store, Tombstones},
};

pub struct PlainCopies<'a> {
    /// The ids of the pending inputs that bring a log, by the id of the plain video.
    logged_ids: HashMap<String, Vec<String>>,
    warnings: Warnings<'a>,
}

impl<'a> PlainCopies<'a> {
    pub fn new(pending: &[PendingInput], progress: &'a dyn Progress) -> Self {
        let mut logged_ids = HashMap::<_, Vec<_>>::new();
        for PendingInput { input, plain_copy_ids, .. } in pending {
            for id in plain_copy_ids {
                logged_ids.entry(id.clone()).or_default().push(input.id.clone());
            }
        }
        Self { logged_ids, warnings: Warnings::new(progress) }
    }

    pub fn is_empty(&self) -> bool {
        self.logged_ids.is_empty()
    }

    /// Removes those whose logged recording is among the `encoded_ids`, with their corrections, and
    /// keeps them out. The commit then removes them from the subsets.
    pub fn remove(
        &self,
        encoded_ids: &HashSet<String>,
        manifest: &mut Manifest,
        tombstones: &mut Tombstones,
        store: &Store,
    ) -> Result<()> {
        let successor =
            |id: &str| self.logged_ids.get(id)?.iter().find(|own| encoded_ids.contains(*own));
        let mut removed = Vec::new();
        for entry in manifest.recordings.extract_if(.., |entry| successor(&entry.id).is_some()) {
            let Entry { id, source, .. } = &entry;
            let warning = format!(
                "{source} now has its log, so the recording {} replaces {id}. That copy leaves the \
                 corpus and its subsets, and its corrections do not carry over",
                successor(id).expect("it was chosen for having one")
            );
            self.warnings.add("superseded", id, warning);
            entry.names().for_each(|name| tombstones.add_superseded(name));
            removed.push(entry);
        }
        if removed.is_empty() {
            return Ok(());
        }
        tombstones.write(manifest);
        store.discard_set_aside(&removed)?;
        Corrections::rewrite(store.folder(), |line| successor(&line.recording_id).is_none())
    }
}
