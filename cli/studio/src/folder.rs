//! Safe access to a folder that the studio shows, which other tabs and programs may be changing.

use std::{
    fmt,
    path::{Path, PathBuf},
    sync::{Mutex, MutexGuard, PoisonError},
    time::SystemTime,
};

use anyhow::{Result, ensure};
use walkdir::WalkDir;

/// The folder of a recording, a corpus or a run.
#[derive(Clone)]
pub struct Folder {
    /// Requests identify the folder by this name, and never by a path.
    pub name: String,
    /// This path is canonical, so it has no link in it.
    pub path: PathBuf,
    /// The path on the command line under which the folder was found.
    pub root: PathBuf,
}

/// A file's length and modification time, which change when it is written.
pub type FileStamp = (u64, SystemTime);

impl Folder {
    /// The path of one of the folder's files. Fails if a link leads it out of `root`.
    pub fn file(&self, relative: impl AsRef<Path>) -> Result<PathBuf> {
        let path = self.path.join(relative);
        ensure!(
            !path.exists() || fs_err::canonicalize(&path)?.starts_with(&self.root),
            "{} is a link that leads out of {}; open the studio on a folder that holds both",
            path.display(),
            self.root.display()
        );
        Ok(path)
    }

    /// Fails if a link anywhere in one of the folder's own folders leads out of `root`.
    pub fn check_links(&self, relative: &str) -> Result<()> {
        // What cannot be walked cannot be read either, and whoever reads it reports that.
        let entries = WalkDir::new(self.file(relative)?).follow_links(true).into_iter().flatten();
        let mut links = entries.filter(|entry| entry.path_is_symlink());
        links.try_for_each(|link| self.file(link.path()).map(drop))
    }

    pub fn stamp(&self, relative: impl AsRef<Path>) -> Result<FileStamp> {
        let metadata = fs_err::metadata(self.file(relative)?)?;
        Ok((metadata.len(), metadata.modified()?))
    }
}

/// The error for a request about data that has changed since the page read it.
#[derive(Debug)]
pub struct Conflict(pub &'static str);

impl fmt::Display for Conflict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}

/// Ignores poisoning, so that a request that panicked does not fail the later ones.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
