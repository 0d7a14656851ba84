//! Holds new files until a commit. They are named after their content, and so never replace live ones.

use std::{
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use anyhow::{Context, Result};
use playtrace_schemas::{
    checksum::sha256_of_file,
    corpus::{Entry, LiveFile, Table, TableWriter},
    document,
};
use playtrace_storage::{Lease, Location};
use tempfile::TempDir;

use super::{
    layout::FileKind,
    live::{LiveFiles, seal_ns},
};

/// The folder in which any thread writes files, until a commit moves them in.
pub struct Staging {
    pub(super) folder: PathBuf,
    pub(super) live: Arc<LiveFiles>,
    drafts: AtomicUsize,
}

impl Staging {
    pub fn new(folder: PathBuf, live: Arc<LiveFiles>) -> Self {
        Self { folder, live, drafts: AtomicUsize::new(0) }
    }

    /// Creates a staging folder within this one, for files that must not meet others of equal content.
    pub fn nested(&self) -> Result<(Self, TempDir)> {
        let folder = TempDir::new_in(&self.folder)?;
        Ok((Self::new(folder.path().into(), self.live.clone()), folder))
    }

    /// Returns where the corpus is.
    pub fn location(&self) -> &Location {
        &self.live.location
    }

    /// Returns a fresh path at which to write a file.
    pub fn draft(&self) -> PathBuf {
        self.folder.join(self.drafts.fetch_add(1, Ordering::Relaxed).to_string())
    }

    pub fn is_unused(&self) -> bool {
        self.drafts.load(Ordering::Relaxed) == 0
    }

    /// Flushes a finished draft to the disk, and gives it the name that it will have in the corpus.
    pub fn seal(&self, draft: &Path, kind: FileKind, recording_id: &str) -> Result<LiveFile> {
        let sha256 = sha256_of_file(draft)?;
        let second = SystemTime::now().duration_since(UNIX_EPOCH)?.as_secs().saturating_sub(1);
        // Where times cannot be set, the file is only checked more often.
        let _ = std::fs::File::options().append(true).open(draft).and_then(|file| {
            file.set_modified(UNIX_EPOCH + Duration::new(second, seal_ns(&sha256)))
        });
        document::sync(draft)?;
        let path = kind.path(recording_id, &sha256);
        fs_err::create_dir_all(self.folder.join(kind.folder))?;
        fs_err::rename(draft, self.folder.join(&path))?;
        Ok(LiveFile { path, sha256 })
    }

    /// Takes in a file that was sealed elsewhere, and leaves it there too.
    pub fn import(&self, file: &LiveFile, from: &LiveFiles) -> Result<()> {
        if let (Location::Remote(from, _), Location::Remote(to, _)) =
            (&from.location, self.location())
        {
            from.copy(&file.path, to)?;
            self.live.names().insert(file.path.clone());
            return Ok(());
        }
        self.link(&from.find(file)?, file)
    }

    /// Stages a table in another `folder`, such as [`LiveFile::RETAINED`], unless it is there already.
    /// The commit removes it from its old place, so a kill leaves it in one place or the other.
    pub fn relocate(&self, file: &LiveFile, folder: &str) -> Result<LiveFile> {
        let moved = file.in_folder(folder);
        if !self.has(&moved) {
            self.link(&self.find(file)?, &moved)?;
        }
        Ok(moved)
    }

    /// Stages the content of `original` as `file`.
    fn link(&self, original: &Path, file: &LiveFile) -> Result<()> {
        let draft = self.draft();
        let path = file.path_in(&self.folder)?;
        if fs_err::hard_link(original, &draft).is_err() {
            fs_err::copy(original, &draft)?;
            document::sync(&draft)?;
        }
        fs_err::create_dir_all(path.with_file_name(""))?;
        Ok(fs_err::rename(draft, path)?)
    }

    /// Moves a sealed file out of the staging folder.
    pub fn move_to(&self, file: &LiveFile, to: &Location) -> Result<()> {
        to.send(file, &self.folder)?;
        Ok(fs_err::remove_file(file.path_in(&self.folder)?)?)
    }

    /// Finds a file, whether it is staged or live.
    pub fn find(&self, file: &LiveFile) -> Result<Lease> {
        file.found_in(&self.folder).map(Lease::from).or_else(|_| self.live.find(file))
    }

    pub fn has(&self, file: &LiveFile) -> bool {
        self.live.has(file) || file.found_in(&self.folder).is_ok()
    }

    /// Finds an entry's evidence. Its checksum is always verified, as every label is made from it.
    pub fn find_evidence(&self, entry: &Entry) -> Result<Lease> {
        let file =
            entry.evidence.as_ref().context("it has no evidence to label from; curate it again")?;
        file.found_in(&self.folder).map(Lease::from).or_else(|_| self.location().verified(file))
    }
}

/// A table that is being staged.
pub struct StagedTable<T> {
    path: PathBuf,
    writer: TableWriter<T>,
}

impl<T: Table> StagedTable<T> {
    pub fn create(staging: &Staging) -> Result<Self> {
        let path = staging.draft();
        TableWriter::create(&path).map(|writer| Self { path, writer })
    }

    pub fn push(&mut self, row: T) -> Result<()> {
        self.writer.push(row)
    }

    pub fn seal(self, staging: &Staging, kind: FileKind, name: &str) -> Result<LiveFile> {
        self.writer.finish()?;
        staging.seal(&self.path, kind, name)
    }
}
