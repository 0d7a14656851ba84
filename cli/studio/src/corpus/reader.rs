//! Reads a corpus's manifest, corrections and tables, and nothing that a link leads out to.

use std::{
    ops::Range,
    path::PathBuf,
    sync::{Arc, Mutex},
};

use anyhow::{Context, Result, ensure};
use playtrace_schemas::{
    checksum::sha256_of,
    corpus::{
        Correction, Corrections, Entry, Episode, LiveFile, Manifest, StepTime, read_rows,
        read_table,
    },
    document::Document,
};

use crate::{
    folder::{FileStamp, Folder, lock},
    player::episode::EpisodeRow,
};

/// The remedy for a damaged table or video.
pub const CURATE_AGAIN: &str = "curate its recording again";

pub struct Reader {
    pub folder: Folder,
    cached_manifest: Mutex<Option<(FileStamp, Arc<Manifest>)>>,
}

/// An episode, and where it is stored.
pub struct StoredEpisode {
    pub entry: Entry,
    pub row: EpisodeRow,
    /// Its rows in the recording's steps table, which are also its frames in the video.
    pub rows: Range<usize>,
    /// The ids of the episodes before and after it in the corpus.
    pub neighbours: [Option<String>; 2],
}

impl Reader {
    pub fn new(folder: Folder) -> Self {
        Self { folder, cached_manifest: Mutex::default() }
    }

    pub fn manifest(&self) -> Result<Arc<Manifest>> {
        let mut cached = lock(&self.cached_manifest);
        let stamp = self.folder.stamp(Manifest::FILE)?;
        let manifest = match cached.take() {
            Some((cached_stamp, manifest)) if cached_stamp == stamp => manifest,
            _ => Arc::new(Manifest::read(&self.folder.path)?),
        };
        *cached = Some((stamp, manifest.clone()));
        Ok(manifest)
    }

    pub fn corrections(&self) -> Result<Corrections> {
        let folder = self.folder.file(Correction::FOLDER)?;
        if folder.is_dir() {
            for entry in fs_err::read_dir(folder)? {
                self.folder.file(entry?.path())?;
            }
        }
        Corrections::read(&self.folder.path)
    }

    /// The path of a file, whose checksum is not verified. That would take too long for a video.
    pub fn path(&self, file: &LiveFile) -> Result<PathBuf> {
        self.folder.file(file.found_in(&self.folder.path)?)
    }

    pub fn verified_path(&self, file: &LiveFile) -> Result<PathBuf> {
        self.path(file)?;
        file.verified_in(&self.folder.path)
    }

    /// The times of some rows of a recording's steps table.
    pub fn step_times(&self, entry: &Entry, rows: Range<usize>) -> Result<Vec<StepTime>> {
        let path = self.verified_path(&entry.steps)?;
        let mut times = Vec::new();
        read_rows(&path, Some(&StepTime::COLUMNS), Some(rows.clone()), |time| {
            times.push(time);
            Ok(())
        })?;
        ensure!(times.len() == rows.len(), "{} lacks steps; {CURATE_AGAIN}", path.display());
        Ok(times)
    }

    pub fn episodes(&self, entry: &Entry) -> Result<Vec<EpisodeRow>> {
        let mut rows = Vec::new();
        read_table(&self.verified_path(&entry.episodes)?, |episode: Episode| {
            rows.push(EpisodeRow {
                episode_id: episode.episode_id,
                recording_id: episode.recording_id,
                game: episode.game,
                tester: episode.tester,
                task: episode.task,
                split: Some(episode.split),
                rate: episode.rate,
                steps: episode.steps as usize,
                has_video: episode.video.is_some(),
                footage: footage_digest(entry),
            });
            Ok(())
        })?;
        Ok(rows)
    }

    pub fn find_episode(&self, id: &str) -> Result<StoredEpisode> {
        let name = &self.folder.name;
        let unknown = || format!("{name} has no episode {id}; choose one of its episodes");
        let (recording_id, _) = id.rsplit_once('-').with_context(unknown)?;
        let entries = &self.manifest()?.recordings;
        let at = entries.iter().position(|entry| entry.id == recording_id).with_context(unknown)?;
        let mut episodes = self.episodes(&entries[at])?;
        let index = episodes.iter().position(|row| row.episode_id == id).with_context(unknown)?;
        let first: usize = episodes[..index].iter().map(|row| row.steps).sum();

        let has_episodes = |entry: &&Entry| entry.stats.episodes > 0;
        let last_id = |entry: &Entry| entry.episode_id(entry.stats.episodes - 1);
        let earlier = entries[..at].iter().rfind(has_episodes).map(last_id);
        let later = entries[at + 1..].iter().find(has_episodes).map(|entry| entry.episode_id(0));
        let id_at = |index: usize| Some(episodes.get(index)?.episode_id.clone());
        let previous = index.checked_sub(1).and_then(id_at).or(earlier);
        let neighbours = [previous, id_at(index + 1).or(later)];
        let row = episodes.swap_remove(index);
        let entry = entries[at].clone();
        Ok(StoredEpisode { entry, rows: first..first + row.steps, row, neighbours })
    }
}

/// A hash that changes whenever a step's number might come to mean another moment or picture.
pub fn footage_digest(Entry { video, rate, stats, .. }: &Entry) -> String {
    let video = video.as_ref().map(|file| &file.sha256);
    let identity = format!("{video:?} {rate} {} {}", stats.steps, stats.episodes);
    sha256_of(identity.as_bytes())[..16].into()
}

/// A hash that changes with a recording's footage or corrections. An edit must quote it.
pub fn revision(entry: &Entry, corrections: &Corrections) -> String {
    format!("{}.{}", footage_digest(entry), corrections.digest_of(&entry.id))
}

/// A hash that changes with any steps table or correction, so that a page can tell that it is stale.
pub fn corpus_version(manifest: &Manifest, corrections: &Corrections) -> String {
    let mut identity = String::new();
    for Entry { id, steps, labelling, .. } in &manifest.recordings {
        identity.extend(
            [&steps.sha256, &labelling.digest, &corrections.digest_of(id)].map(|part| &**part),
        );
    }
    sha256_of(identity.as_bytes())[..16].into()
}
