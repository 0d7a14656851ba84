//! Puts a corpus's files in a folder to check. Those in a bucket are downloaded afresh, a few at a time.

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::{Result, ensure};
use playtrace_schemas::corpus::{LiveFile, sha256_of_file};
use playtrace_storage::{Location, Object, Scratch};

/// Some files of a corpus on this machine.
pub struct LocalFiles {
    /// The corpus's path or address, by which messages name its files.
    corpus: PathBuf,
    downloads: Option<Scratch>,
}

impl LocalFiles {
    /// `objects` is the listing of a corpus in a bucket. A corpus on a disk is read in place.
    pub fn fetch<'a>(
        corpus: &Location,
        objects: &BTreeMap<String, Object>,
        files: impl IntoIterator<Item = &'a LiveFile>,
    ) -> Result<Self> {
        let mut downloads = None;
        if let Location::Remote(bucket, cache) = corpus {
            let wanted: Vec<_> =
                files.into_iter().flat_map(|file| objects.get(&file.path)).collect();
            let scratch =
                downloads.insert(cache.scratch(wanted.iter().map(|object| object.bytes).sum())?);
            wanted.iter().try_for_each(|object| bucket.download_into(object, scratch).map(drop))?;
        }
        Ok(Self { corpus: corpus.name(), downloads })
    }

    pub fn name(&self, file: &LiveFile) -> String {
        self.corpus.join(&file.path).display().to_string()
    }

    pub fn path(&self, file: &LiveFile) -> Result<PathBuf> {
        let in_corpus = file.path_in(&self.corpus)?;
        Ok(self.downloads.as_ref().map_or(in_corpus, |scratch| scratch.join(&file.path)))
    }

    pub fn check_checksum(&self, file: &LiveFile) -> Result<()> {
        let path = self.path(file)?;
        ensure!(path.is_file(), LiveFile::missing(self.name(file)));
        ensure!(sha256_of_file(&path)? == file.sha256, LiveFile::changed(self.name(file)));
        Ok(())
    }
}
