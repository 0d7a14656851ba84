//! Finds the committed files of a corpus or of its shards, and checks that they are unchanged.

use std::{
    collections::BTreeSet,
    path::PathBuf,
    sync::{Mutex, MutexGuard, PoisonError},
    time::UNIX_EPOCH,
};

use anyhow::Result;
use playtrace_schemas::corpus::{LiveFile, Manifest};
use playtrace_storage::{Lease, Location};

/// A corpus as it was at one moment.
pub struct Snapshot {
    pub live: LiveFiles,
    pub manifest: Manifest,
}

pub struct LiveFiles {
    pub location: Location,
    /// The listing of a bucket, which saves a request for each file. A disk does not use it.
    names: Mutex<BTreeSet<String>>,
}

impl LiveFiles {
    pub fn new(location: Location, names: impl IntoIterator<Item = String>) -> Self {
        Self { location, names: Mutex::new(names.into_iter().collect()) }
    }

    /// On a disk, a file's content is checked only if the file has been touched.
    pub fn find(&self, file: &LiveFile) -> Result<Lease> {
        match self.untouched(file) {
            Some(path) => Ok(path.into()),
            None => self.location.verified(file),
        }
    }

    pub fn has(&self, file: &LiveFile) -> bool {
        match self.location {
            Location::Disk(_) => self.find(file).is_ok(),
            Location::Remote(..) => self.names().contains(&file.path),
        }
    }

    /// Returns the path of a file on a disk, if it still has the time that it was sealed with.
    fn untouched(&self, file: &LiveFile) -> Option<PathBuf> {
        let Location::Disk(folder) = &self.location else { return None };
        let path = file.path_in(folder).ok()?;
        let modified = std::fs::metadata(&path).ok()?.modified().ok()?;
        let time = modified.duration_since(UNIX_EPOCH).ok()?;
        (time.subsec_nanos() == seal_ns(&file.sha256)).then_some(path)
    }

    pub(super) fn names(&self) -> MutexGuard<'_, BTreeSet<String>> {
        self.names.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Returns the fraction of a second to give a file's time, which any write to it will change.
pub(super) fn seal_ns(sha256: &str) -> u32 {
    let number = sha256.get(..8).and_then(|digits| u32::from_str_radix(digits, 16).ok());
    1000 * (1 + number.unwrap_or(0) % 999_999)
}
