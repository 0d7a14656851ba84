//! The files that `corpus.json` names, and their checksums.

use std::{
    io::Read,
    path::{Component, Path, PathBuf},
};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::Manifest;
use crate::document::Document;

const RESTORE: &str = "copy the corpus again, or curate its recording again";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LiveFile {
    /// Relative to the corpus, with `/` between its parts.
    pub path: String,
    pub sha256: String,
}

impl LiveFile {
    pub fn path_in(&self, corpus: &Path) -> Result<PathBuf> {
        let inside = Path::new(&self.path).components().all(|c| matches!(c, Component::Normal(_)));
        ensure!(
            inside,
            "{} names {}, which is outside the corpus; curate into a new folder",
            corpus.join(Manifest::FILE).display(),
            self.path
        );
        Ok(corpus.join(&self.path))
    }

    /// Its path, if it is there.
    pub fn found_in(&self, corpus: &Path) -> Result<PathBuf> {
        let path = self.path_in(corpus)?;
        ensure!(path.is_file(), "{} is missing; {RESTORE}", path.display());
        Ok(path)
    }

    /// Its path, if it is there with the content that was curated.
    pub fn verified_in(&self, corpus: &Path) -> Result<PathBuf> {
        let path = self.found_in(corpus)?;
        let is_same = sha256_of_file(&path)? == self.sha256;
        ensure!(
            is_same,
            "{} has changed since it was curated; delete it, then {RESTORE}",
            path.display()
        );
        Ok(path)
    }
}

pub fn sha256_of(bytes: &[u8]) -> String {
    hex(&Sha256::digest(bytes))
}

pub fn sha256_of_file(path: &Path) -> Result<String> {
    let mut file = fs_err::File::open(path)?;
    let (mut hasher, mut block) = (Sha256::new(), vec![0; 1 << 16]);
    loop {
        match file.read(&mut block)? {
            0 => return Ok(hex(&hasher.finalize())),
            length => hasher.update(&block[..length]),
        }
    }
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
