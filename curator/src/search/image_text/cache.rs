//! Keeps the embeddings of pictures in this machine's cache, since a search changes no corpus.
//!
//! An embedding says something of its picture, so it must not outlive the picture's video. Erasing,
//! masking and forgetting all retire a video, and the commit that does so deletes its embeddings.
//! If another machine made that commit, the next search here deletes them.

use std::{
    collections::HashSet,
    io::ErrorKind,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use playtrace_schemas::{
    corpus::{Entry, Manifest},
    folder::absolute,
};
use playtrace_storage::Location;

use crate::{ids::short_hash, store::remove_path};

/// Below this folder, an embedding is at `CORPUS/VIDEO/MODEL-ROW`, in which all but the row are
/// hashes.
const FOLDER: &str = "embeddings";

pub struct EmbeddingCache {
    folder: PathBuf,
    model: String,
}

impl EmbeddingCache {
    pub fn open(corpus: &Location, model_version: &str) -> Result<Self> {
        let folder = folder_of(corpus).context("there is no home folder; set PLAYTRACE_CACHE")?;
        Ok(Self { folder, model: short_hash(model_version) })
    }

    /// Lists the rows of a recording whose pictures have an embedding.
    pub fn rows(&self, entry: &Entry) -> HashSet<u32> {
        let names = list(&self.folder.join(video_key(entry))).unwrap_or_default();
        let row = |name: &String| name.strip_prefix(&self.model)?.strip_prefix('-')?.parse().ok();
        names.iter().filter_map(row).collect()
    }

    /// A damaged file counts as absent.
    pub fn get(&self, entry: &Entry, row: u32) -> Option<Vec<f32>> {
        serde_json::from_slice(&fs_err::read(self.folder.join(self.name(entry, row))).ok()?).ok()
    }

    pub fn put(&self, entry: &Entry, row: u32, embedding: &[f32]) -> Result<()> {
        let folder = Location::Disk(self.folder.clone());
        let written = folder.write(&self.name(entry, row), serde_json::to_vec(embedding)?);
        written.context(
            "cannot keep an embedding; set PLAYTRACE_CACHE to a folder that you can write to",
        )
    }

    fn name(&self, entry: &Entry, row: u32) -> String {
        format!("{}/{}-{row}", video_key(entry), self.model)
    }
}

/// Deletes the embeddings of the videos that `old` has and `new` has not. They are looked for under
/// every corpus, since this one may have been moved since it was searched.
pub fn remove_retired(old: &Manifest, new: &Manifest) -> Result<()> {
    let Some(root) = root() else { return Ok(()) };
    let corpora = list(&root)?;
    if corpora.is_empty() {
        return Ok(());
    }
    let retired = keys(&videos(old) - &videos(new));
    let remove = |corpus: &String| remove_videos(&root.join(corpus), |key| retired.contains(key));
    corpora.iter().try_for_each(remove)
}

/// Deletes the corpus's embeddings of any videos that it no longer has.
pub fn remove_stale(corpus: &Location, manifest: &Manifest) -> Result<()> {
    let Some(folder) = folder_of(corpus).filter(|folder| folder.is_dir()) else { return Ok(()) };
    let live = match manifest.subset_name {
        None => keys(videos(manifest)),
        Some(_) => keys(videos(&corpus.manifest()?)),
    };
    remove_videos(&folder, |key| !live.contains(key))
}

fn remove_videos(folder: &Path, is_dead: impl Fn(&str) -> bool) -> Result<()> {
    let mut dead = list(folder)?.into_iter().filter(|key| is_dead(key));
    dead.try_for_each(|key| remove_path(&folder.join(key))).with_context(|| {
        format!("embeddings of removed play are left in {}; delete that folder", folder.display())
    })
}

/// The checksums of the recordings' videos, and of the files that only subsets keep.
fn videos(manifest: &Manifest) -> HashSet<&str> {
    let own = manifest.recordings.iter().flat_map(|entry| &entry.video);
    own.chain(&manifest.retained).map(|file| &*file.sha256).collect()
}

fn keys(checksums: HashSet<&str>) -> HashSet<String> {
    checksums.into_iter().map(short_hash).collect()
}

/// The checksum comes from the manifest, and is hashed again so that it cannot be a path.
fn video_key(entry: &Entry) -> String {
    short_hash(entry.video.as_ref().map_or("", |video| &video.sha256))
}

fn root() -> Option<PathBuf> {
    playtrace_util::cache_folder().map(|cache| cache.join(FOLDER))
}

fn folder_of(corpus: &Location) -> Option<PathBuf> {
    Some(root()?.join(short_hash(&absolute(&corpus.name()).ok()?.to_string_lossy())))
}

/// A folder that does not exist, or that is another user's, holds nothing of ours.
fn list(folder: &Path) -> Result<Vec<String>> {
    use ErrorKind::{NotADirectory, NotFound, PermissionDenied};
    match fs_err::read_dir(folder) {
        Err(cause) if matches!(cause.kind(), NotFound | NotADirectory | PermissionDenied) => {
            Ok(Vec::new())
        }
        entries => entries?.map(|entry| Ok(entry?.file_name().to_string_lossy().into())).collect(),
    }
}
