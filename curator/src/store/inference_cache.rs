//! The corpus's `.labelling` folder, where `label` keeps its results until it commits them.
//!
//! The results for a recording are in a folder named after its footage. Every file is named after
//! what it depends on and is written whole, so a process may die, or run beside others.

use std::collections::{BTreeSet, HashSet};

use anyhow::Result;
use playtrace_schemas::corpus::{Entry, Manifest};
use playtrace_storage::Location;

use crate::ids::short_hash;

const FOLDER: &str = ".labelling";

pub struct InferenceCache {
    pub location: Location,
    /// The files that were there on opening. No file that came later is ever removed.
    names: BTreeSet<String>,
}

impl InferenceCache {
    pub fn open(corpus: &Location) -> Result<Self> {
        let location = corpus.within(FOLDER);
        let names = location.list()?.into_iter().map(|(name, _)| name).collect();
        Ok(Self { location, names })
    }

    pub fn has(&self, name: &str) -> bool {
        self.names.contains(name)
    }

    pub fn with_prefix<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = &'a String> {
        self.names.range(prefix.to_owned()..).take_while(move |name| name.starts_with(prefix))
    }

    pub fn remove_if(&mut self, is_unwanted: impl Fn(&str) -> bool) -> Result<()> {
        let unwanted: Vec<String> = self.names.extract_if(.., |name| is_unwanted(name)).collect();
        self.location.remove(unwanted.iter().map(String::as_str))
    }

    /// Deletes the results for footage that the corpus no longer has, which may have been erased.
    pub fn remove_outdated(mut self, manifest: &Manifest) -> Result<()> {
        if self.names.is_empty() {
            return Ok(());
        }
        let current: HashSet<String> = manifest.recordings.iter().map(footage_key).collect();
        self.remove_if(|name| name.split_once('/').is_some_and(|(key, _)| !current.contains(key)))
    }
}

/// Hashes what decides a recording's pictures, and which of its steps have no logged input.
pub fn footage_key(entry: &Entry) -> String {
    let video = entry.video.as_ref().map_or("", |video| &video.sha256);
    let Entry { id, origin, labelling, .. } = entry;
    short_hash(&format!("{id} {video} {} {}", origin.digest, labelling.fix_sync))
}
