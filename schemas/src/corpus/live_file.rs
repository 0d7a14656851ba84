//! The files that `corpus.json` names, and their checksums.

use std::{
    io::{self, BufReader, Write},
    path::{Component, Path, PathBuf},
};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::Manifest;
use crate::document::Document;

const RESTORE: &str = "copy the corpus again, or curate its recording again";

/// A file that `corpus.json` lists, as opposed to one that a later commit has replaced.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LiveFile {
    /// The path relative to the corpus, with `/` between its parts.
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

    /// Returns the file's path, and fails if the file is missing.
    pub fn found_in(&self, corpus: &Path) -> Result<PathBuf> {
        let path = self.path_in(corpus)?;
        ensure!(path.is_file(), Self::missing(&path));
        Ok(path)
    }

    /// Returns the file's path, and fails unless the file matches its checksum.
    pub fn verified_in(&self, corpus: &Path) -> Result<PathBuf> {
        let path = self.found_in(corpus)?;
        let is_same = sha256_of_file(&path)? == self.sha256;
        ensure!(is_same, Self::changed(&path));
        Ok(path)
    }

    pub fn missing(path: impl AsRef<Path>) -> String {
        format!("{} is missing; {RESTORE}", path.as_ref().display())
    }

    pub fn changed(path: impl AsRef<Path>) -> String {
        let path = path.as_ref().display();
        format!("{path} has changed since it was curated; delete it, then {RESTORE}")
    }
}

/// A writer that hashes the bytes which pass through it.
pub struct Sha256Writer<W>(W, Sha256);

impl<W> Sha256Writer<W> {
    pub fn new(inner: W) -> Self {
        Self(inner, Sha256::new())
    }

    pub fn finish(self) -> String {
        hex(&self.1.finalize())
    }
}

impl<W: Write> Write for Sha256Writer<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).inspect(|&length| self.1.update(&bytes[..length]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

pub fn sha256_of(bytes: &[u8]) -> String {
    hex(&Sha256::digest(bytes))
}

pub fn sha256_of_file(path: &Path) -> Result<String> {
    let mut hasher = Sha256Writer::new(io::sink());
    io::copy(&mut BufReader::with_capacity(1 << 16, fs_err::File::open(path)?), &mut hasher)?;
    Ok(hasher.finish())
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
