//! A corpus on a disk. A lock keeps other writers out.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use playtrace_schemas::{
    corpus::{BACKUP_FILE, Manifest},
    document::{self, Document},
    folder::FolderKind,
};
use playtrace_util::WriteLock;

use super::staging::{KINDS, STEPS};

const STAGING: &str = ".staging";

pub struct Disk {
    pub folder: PathBuf,
    /// What was there at first, and is put back if nothing is ever committed.
    found: FolderKind,
    _lock: WriteLock,
}

/// Fails unless a corpus is there, or may be made.
pub fn expect_room(folder: &Path) -> Result<FolderKind> {
    let found = FolderKind::detect(folder)?;
    if !found.is_free() && found != FolderKind::Corpus {
        bail!(no_room(folder, found));
    }
    Ok(found)
}

pub fn no_room(path: &Path, found: FolderKind) -> String {
    format!(
        "{} {}, and nothing was changed; give --out a new folder, or a corpus to add to",
        path.display(),
        found.predicate()
    )
}

impl Disk {
    pub fn open(folder: &Path) -> Result<(Self, Manifest)> {
        let (found, lock) = (expect_room(folder)?, WriteLock::take(folder)?);
        if FolderKind::detect(folder)?.is_free() {
            Manifest::default().write(folder)?;
        }
        let manifest = Manifest::read(folder)?;
        let disk = Self { folder: folder.into(), found, _lock: lock };
        disk.clear_staging()?;
        fs_err::create_dir(disk.staging())?;
        Ok((disk, manifest))
    }

    pub fn staging(&self) -> PathBuf {
        self.folder.join(STAGING)
    }

    pub fn create_folders(&self) -> Result<()> {
        Ok(KINDS
            .iter()
            .try_for_each(|kind| fs_err::create_dir_all(self.folder.join(kind.folder)))?)
    }

    /// `json` is the manifest's text.
    pub fn commit(&self, manifest: &Manifest, json: &str) -> Result<()> {
        let folder = &self.folder;
        self.create_folders()?;
        for file in manifest.files() {
            if let Ok(staged) = file.found_in(&self.staging()) {
                fs_err::rename(staged, file.path_in(folder)?)?;
            }
        }
        KINDS.iter().for_each(|kind| document::sync_name(&folder.join(kind.folder).join("any")));
        document::write_atomically(&folder.join(Manifest::FILE), |new| {
            Ok(fs_err::write(new, json)?)
        })
    }

    fn clear_staging(&self) -> Result<()> {
        if self.staging().exists() {
            fs_err::remove_dir_all(self.staging())?;
        }
        Ok(())
    }
}

/// Whether the backup is intact and says something else than `corpus.json`, as it does when that was
/// restored from an older copy.
pub fn has_outdated_manifest(corpus: &Path) -> Result<bool> {
    let backup_path = corpus.join(BACKUP_FILE);
    let Ok(backup) = fs_err::read(&backup_path) else { return Ok(false) };
    if backup == fs_err::read(corpus.join(Manifest::FILE))? {
        return Ok(false);
    }
    let manifest = Manifest::read(corpus)?;
    Ok(Manifest::parse(&*backup, &backup_path).is_ok_and(|backup| backup != manifest))
}

pub fn file_names(corpus: &Path) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for kind in KINDS.iter().filter(|kind| corpus.join(kind.folder).is_dir()) {
        for file in fs_err::read_dir(corpus.join(kind.folder))? {
            names.push(format!("{}/{}", kind.folder, file?.file_name().to_string_lossy()));
        }
    }
    Ok(names)
}

impl Drop for Disk {
    /// Only tidies, so errors can pass: the next curation clears the staging folder again.
    fn drop(&mut self) {
        let _ = self.clear_staging();
        if self.found.is_free() && !self.folder.join(STEPS.folder).exists() {
            let _ = fs_err::remove_file(self.folder.join(Manifest::FILE));
            if self.found == FolderKind::Nothing {
                let _ = fs_err::remove_dir(&self.folder);
            }
        }
    }
}
