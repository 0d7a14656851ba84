//! Sealed files where they have come to rest, and whether they are still what they were.

use std::{
    collections::BTreeSet,
    sync::{Mutex, MutexGuard, PoisonError},
    time::UNIX_EPOCH,
};

use anyhow::Result;
use playtrace_schemas::corpus::LiveFile;
use playtrace_storage::{Lease, Location};

pub struct Live {
    pub place: Location,
    /// In a bucket, so that no file costs a request.
    names: Mutex<BTreeSet<String>>,
}

impl Live {
    pub fn of(place: Location) -> Result<Self> {
        let listed = if matches!(place, Location::Remote(..)) { place.list()? } else { Vec::new() };
        Ok(Self::listed(place, listed.into_iter().map(|(name, _)| name)))
    }

    pub fn listed(place: Location, names: impl IntoIterator<Item = String>) -> Self {
        Self { place, names: Mutex::new(names.into_iter().collect()) }
    }

    /// On a disk, its content is checked only if it has been touched.
    pub fn find(&self, file: &LiveFile) -> Result<Lease> {
        if let Location::Disk(folder) = &self.place {
            let path = file.found_in(folder)?;
            let modified = fs_err::metadata(&path)?.modified()?.duration_since(UNIX_EPOCH);
            if modified.is_ok_and(|time| time.subsec_nanos() == seal_ns(&file.sha256)) {
                return Ok(path.into());
            }
        }
        self.place.verified(file)
    }

    pub fn has(&self, file: &LiveFile) -> bool {
        match self.place {
            Location::Disk(_) => self.find(file).is_ok(),
            Location::Remote(..) => self.names().contains(&file.path),
        }
    }

    pub(super) fn add(&self, name: &str) {
        self.names().insert(name.into());
    }

    pub(super) fn names(&self) -> MutexGuard<'_, BTreeSet<String>> {
        self.names.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The fraction of a second that a file's time is given, which any write to it will change.
pub(super) fn seal_ns(sha256: &str) -> u32 {
    let number = sha256.get(..8).and_then(|digits| u32::from_str_radix(digits, 16).ok());
    1000 * (1 + number.unwrap_or(0) % 999_999)
}
