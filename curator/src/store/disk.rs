//! Stores a corpus on a disk, where a lock keeps other writers out.

use std::{
    collections::BTreeSet,
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use playtrace_schemas::{
    corpus::{BACKUP_FILE, Manifest},
    document::{self, Document},
    folder::FolderKind,
};
use playtrace_util::WriteLock;

use super::layout::{MAIN_KINDS, STEPS, folders};

pub const STAGING: &str = ".staging";

pub struct DiskStore {
    pub folder: PathBuf,
    /// What was at the path on opening, which is put back if nothing is ever committed.
    found: FolderKind,
    _lock: WriteLock,
}

/// Fails unless the folder holds a corpus, or one may be created there.
pub fn ensure_usable(folder: &Path) -> Result<FolderKind> {
    let found = FolderKind::detect(folder)?;
    ensure!(found.is_free() || found == FolderKind::Corpus, occupied_message(folder, found));
    Ok(found)
}

pub fn occupied_message(path: &Path, found: FolderKind) -> String {
    let remedy = "give --out a new folder, or a corpus to add to";
    format!("{} {}, and nothing was changed; {remedy}", path.display(), found.predicate())
}

impl DiskStore {
    pub fn open(folder: &Path) -> Result<Self> {
        let found = ensure_usable(folder)?;
        let lock = WriteLock::take(folder)?;
        if FolderKind::detect(folder)?.is_free() {
            Manifest::default().write(folder)?;
        }
        Ok(Self { folder: folder.into(), found, _lock: lock })
    }

    pub fn create_folders(&self) -> Result<()> {
        let mut folders = MAIN_KINDS.iter().map(|kind| self.folder.join(kind.folder));
        Ok(folders.try_for_each(fs_err::create_dir_all)?)
    }

    /// Moves in the staged files that are to be `live`, and then swaps the manifest, whose text is `json`.
    pub fn commit(&self, live: &BTreeSet<String>, json: &str) -> Result<()> {
        let folder = &self.folder;
        self.create_folders()?;
        for name in file_names(&folder.join(STAGING))?.iter().filter(|name| live.contains(*name)) {
            let path = folder.join(name);
            fs_err::create_dir_all(path.with_file_name(""))?;
            fs_err::rename(folder.join(STAGING).join(name), path)?;
        }
        folders().for_each(|name| document::sync_name(&folder.join(name).join("any")));
        document::write_atomically(&folder.join(Manifest::FILE), |new| {
            Ok(fs_err::write(new, json)?)
        })
    }
}

/// Removes a file or a whole folder, if it exists.
pub fn remove_path(path: &Path) -> Result<()> {
    if path.is_dir() {
        fs_err::remove_dir_all(path)?;
    } else if path.exists() {
        fs_err::remove_file(path)?;
    }
    Ok(())
}

/// Whether the backup is intact and differs from `corpus.json`, as it does when the manifest was
/// restored from an older copy.
pub fn has_outdated_manifest(corpus: &Path) -> Result<bool> {
    let backup_path = corpus.join(BACKUP_FILE);
    let Ok(backup_header) = read_header(&backup_path) else { return Ok(false) };
    if backup_header == read_header(&corpus.join(Manifest::FILE))? {
        return Ok(false);
    }
    let manifest = Manifest::read(corpus)?;
    let backup = Manifest::parse(fs_err::File::open(&backup_path)?, &backup_path);
    Ok(backup.is_ok_and(|backup| backup != manifest))
}

/// Reads the start of a manifest, which has the checksum of the whole.
fn read_header(path: &Path) -> Result<Vec<u8>> {
    let mut header = Vec::new();
    fs_err::File::open(path)?.take(4096).read_to_end(&mut header)?;
    Ok(header)
}

pub fn file_names(corpus: &Path) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for folder in folders().filter(|folder| corpus.join(folder).is_dir()) {
        for file in fs_err::read_dir(corpus.join(&folder))? {
            names.push(format!("{folder}/{}", file?.file_name().to_string_lossy()));
        }
    }
    Ok(names)
}

impl Drop for DiskStore {
    /// Errors can pass here, since the next curation clears the staging folder again.
    fn drop(&mut self) {
        let _ = remove_path(&self.folder.join(STAGING));
        if self.found.is_free() && !self.folder.join(STEPS.folder).exists() {
            let _ = fs_err::remove_file(self.folder.join(Manifest::FILE));
            if self.found == FolderKind::Nothing {
                let _ = fs_err::remove_dir(&self.folder);
            }
        }
    }
}
