//! What a path holds, so that no command reads the wrong thing or writes over anything.

use std::{
    ffi::OsStr,
    io::{self, ErrorKind},
    path::{Path, PathBuf},
};

use anyhow::{Result, bail};

use crate::document;

pub(crate) const RECORDING_FILE: &str = "recording.json";
pub(crate) const CORPUS_FILE: &str = "corpus.json";
pub(crate) const RUN_FILE: &str = "run.json";
/// This folder of a corpus holds the results of `curate --part` until `merge` commits them.
pub const PARTS_FOLDER: &str = ".parts";
pub const BUCKET_SCHEME: &str = "s3://";

/// Whether `path` is an address in a bucket.
pub fn is_remote(path: &Path) -> bool {
    path.to_str().is_some_and(|text| text.starts_with(BUCKET_SCHEME))
}

/// Splits `CORPUS@NAME` into the corpus's path and the subset's name. A folder's own name may have
/// an `@` too, so a caller first checks whether the whole path is a corpus.
pub fn split_subset(path: &Path) -> Option<(&Path, &str)> {
    let (corpus, name) =
        path.to_str()?.trim_end_matches(std::path::is_separator).rsplit_once('@')?;
    let is_name = !corpus.is_empty() && !name.contains(std::path::is_separator);
    is_name.then(|| (Path::new(corpus), name))
}

/// Makes a local path absolute, and leaves an address in a bucket as it is.
pub fn absolute(path: &Path) -> io::Result<PathBuf> {
    Ok(match path.to_str().filter(|_| is_remote(path)) {
        Some(url) => url.trim_end_matches('/').into(),
        None => std::path::absolute(path)?.components().collect(),
    })
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FolderKind {
    Nothing,
    EmptyFolder,
    Recording,
    Corpus,
    CorpusWithoutManifest,
    /// The path is `CORPUS@NAME`. The corpus exists, and may or may not have that subset.
    Subset,
    Run,
    OtherFiles,
    File,
}

impl FolderKind {
    pub fn detect(path: &Path) -> Result<Self> {
        expect_on_disk(path)?;
        let mut entries = match fs_err::read_dir(path) {
            Ok(entries) => entries,
            Err(error) if error.kind() == ErrorKind::NotFound => {
                let is_corpus = |(corpus, _): (&Path, _)| corpus.join(CORPUS_FILE).is_file();
                let is_subset = split_subset(path).is_some_and(is_corpus);
                return Ok(if is_subset { Self::Subset } else { Self::Nothing });
            }
            Err(_) if path.is_file() => return Ok(Self::File),
            Err(error) => return Err(error.into()),
        };
        let has = |file| path.join(file).is_file();
        Ok(if has(RECORDING_FILE) {
            Self::Recording
        } else if has(CORPUS_FILE) {
            Self::Corpus
        } else if has(RUN_FILE) {
            Self::Run
        } else if ["episodes", "steps", "video"].iter().all(|name| path.join(name).is_dir()) {
            Self::CorpusWithoutManifest
        } else if entries
            .any(|entry| !entry.is_ok_and(|file| comes_before_manifest(&file.file_name())))
        {
            Self::OtherFiles
        } else {
            Self::EmptyFolder
        })
    }

    pub fn is_free(self) -> bool {
        matches!(self, Self::Nothing | Self::EmptyFolder)
    }

    /// Completes the sentence "PATH …".
    pub fn predicate(self) -> &'static str {
        match self {
            Self::Nothing => "does not exist",
            Self::EmptyFolder => "is an empty folder",
            Self::Recording => "holds a recording",
            Self::Corpus => "holds a corpus",
            Self::CorpusWithoutManifest => {
                "holds a corpus that has lost its corpus.json, which `playtrace rebuild` restores"
            }
            Self::Subset => "names a subset, which cannot be changed",
            Self::Run => "holds a training run",
            Self::OtherFiles => "holds other files",
            Self::File => "is a file",
        }
    }
}

/// Whether a folder may hold this file before it has a manifest: shards that await their merge, or
/// a first manifest whose writer was killed.
fn comes_before_manifest(name: &OsStr) -> bool {
    let manifests = [RECORDING_FILE, CORPUS_FILE, RUN_FILE];
    let unfinished = name.to_str().and_then(|name| name.strip_suffix(document::UNFINISHED));
    name == PARTS_FOLDER || unfinished.is_some_and(|name| manifests.contains(&name))
}

/// Refuses an address in a bucket, which would otherwise be taken for a local folder called `s3:`.
pub fn expect_on_disk(path: &Path) -> Result<()> {
    if is_remote(path) {
        bail!(
            "{} is in a bucket; give a folder on a disk, and copy between the two",
            path.display()
        );
    }
    Ok(())
}

/// Fails unless `path` holds what is `wanted`; `remedy` says what to give instead.
pub fn expect(path: &Path, wanted: FolderKind, remedy: &str) -> Result<()> {
    let found = FolderKind::detect(path)?;
    if found != wanted {
        bail!("{} {}; {remedy}", path.display(), found.predicate());
    }
    Ok(())
}

/// Fails unless `out` is absent or empty.
pub fn expect_free(out: &Path) -> Result<()> {
    let found = FolderKind::detect(out)?;
    if !found.is_free() {
        bail!(
            "{} {}, and nothing was changed; give --out a new or empty folder",
            out.display(),
            found.predicate()
        );
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kill_during_the_first_manifest_leaves_the_folder_free() {
        let folder = tempfile::tempdir().unwrap();
        for (name, holds) in [
            ("corpus.json.partial", FolderKind::EmptyFolder),
            ("run.json.partial", FolderKind::EmptyFolder),
            ("notes.partial", FolderKind::OtherFiles),
        ] {
            std::fs::File::create(folder.path().join(name)).unwrap();
            assert_eq!(FolderKind::detect(folder.path()).unwrap(), holds, "{name}");
        }
    }
}
