//! Finds out whether a video is part of something else, and so is no plain video.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use playtrace_schemas::{document::Document, folder::FolderKind, recording};

use crate::sources::{lerobot, owamcap::OwaMcap, owl, support::paths::has_extension};

/// The last line of a clip's text begins so.
pub const CLIP_SIGNATURE: &str = "Written by playtrace clip.";
/// A LeRobot data set keeps its videos furthest down: in `videos/CAMERA/CHUNK`.
const MAX_DEPTH: usize = 4;

/// Remembers which videos the OWAMcap logs of each folder name.
#[derive(Default)]
pub struct Owners(HashMap<PathBuf, Vec<(PathBuf, PathBuf)>>);

impl Owners {
    /// Returns the words for what a video is part of, if it is part of anything.
    pub fn describe(&mut self, video: &Path) -> Option<String> {
        let text = std::fs::read(video.with_extension("txt")).unwrap_or_default();
        if String::from_utf8_lossy(&text).contains(CLIP_SIGNATURE) {
            return Some("a clip that playtrace wrote".into());
        }
        let mut folders = video.ancestors().skip(1).take(MAX_DEPTH);
        folders.find_map(|folder| {
            let below = video.strip_prefix(folder).ok()?;
            if let Some(kind) = kind_that_holds(folder, below) {
                return Some(format!("part of the {kind} {}", folder.display()));
            }
            let named = self.0.entry(folder.into()).or_insert_with(|| named_by_logs(folder));
            let (log, _) = named.iter().find(|(_, own)| own == video)?;
            Some(format!("part of the recording {}", log.display()))
        })
    }
}

/// Returns what `folder` is, if it is of a kind that keeps a video at the path `below` it.
fn kind_that_holds(folder: &Path, below: &Path) -> Option<&'static str> {
    let has = |file: &str| folder.join(file).is_file();
    let is_corpus = || {
        let kind = FolderKind::detect(folder);
        matches!(kind, Ok(FolderKind::Corpus | FolderKind::CorpusWithoutManifest))
    };
    if below.starts_with("video") && has(recording::Manifest::FILE)
        || below.components().count() == 1 && has(owl::LOG)
    {
        Some("recording")
    } else if below.starts_with("videos") && has(lerobot::INFO) {
        Some("data set")
    } else if (below.starts_with("video") || below.starts_with("set-aside")) && is_corpus() {
        Some("corpus")
    } else {
        None
    }
}

/// Pairs each OWAMcap log in a folder with each video that it names.
fn named_by_logs(folder: &Path) -> Vec<(PathBuf, PathBuf)> {
    let files = std::fs::read_dir(folder).into_iter().flatten().flatten().map(|own| own.path());
    let pairs = |log: PathBuf| {
        OwaMcap(log.clone()).videos().into_iter().map(move |video| (log.clone(), video))
    };
    files.filter(|file| has_extension(file, "mcap") && file.is_file()).flat_map(pairs).collect()
}
