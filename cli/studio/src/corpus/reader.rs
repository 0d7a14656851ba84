//! Reads the manifest, corrections and tables of a corpus or a subset, and nothing that a link
//! leads out to.

use std::{
    collections::BTreeSet,
    ops::Range,
    path::PathBuf,
    sync::{Arc, Mutex},
};

use anyhow::{Context, Result, bail, ensure};
use playtrace_schemas::{
    checksum::sha256_of,
    corpus::{
        Correction, Corrections, Entry, Episode, LiveFile, Manifest, StepTime, read_rows,
        read_table,
    },
    document::Document,
};
use playtrace_storage::Location;

use crate::{
    folder::{FileStamp, Folder, lock},
    player::episode::{EpisodeRow, Span},
};

/// The remedy for a damaged table or video.
pub const CURATE_AGAIN: &str = "curate its recording again";

pub struct Reader {
    pub folder: Folder,
    /// If a subset is read, this is its name and the reader of the whole corpus.
    subset: Option<(String, Arc<Reader>)>,
    cached_manifest: ManifestCache,
    cached_totals: ManifestCache,
}

/// What was made from `corpus.json` when it had this stamp.
type ManifestCache = Mutex<Option<(FileStamp, Arc<Manifest>)>>;

/// An episode, and where it is stored.
pub struct StoredEpisode {
    pub entry: Entry,
    pub row: EpisodeRow,
    /// Its rows in the recording's steps table, which are also its frames in the video.
    pub rows: Range<usize>,
}

impl Reader {
    pub fn new(folder: Folder) -> Self {
        let [cached_manifest, cached_totals] = Default::default();
        Self { folder, subset: None, cached_manifest, cached_totals }
    }

    pub fn subset(self: &Arc<Self>, name: &str) -> Self {
        let folder = Folder { name: format!("{}@{name}", self.folder.name), ..self.folder.clone() };
        Self { subset: Some((name.into(), self.clone())), ..Self::new(folder) }
    }

    pub fn subset_name(&self) -> Option<&str> {
        self.subset.as_ref().map(|(name, _)| &**name)
    }

    pub fn ensure_writable(&self) -> Result<()> {
        let Some((_, whole)) = &self.subset else { return Ok(()) };
        let [subset, corpus] = [&self.folder.name, &whole.folder.name];
        bail!("{subset} is a subset, which never changes; make the change in {corpus}")
    }

    /// In a subset's manifest, only the rows that each entry has selected belong to the subset.
    pub fn manifest(&self) -> Result<Arc<Manifest>> {
        self.cached(&self.cached_manifest, || {
            let Some((name, whole)) = &self.subset else {
                return Manifest::read(&self.folder.path);
            };
            let manifest = whole.manifest()?;
            let subset = manifest.subset(name, whole.folder.name.as_ref())?;
            manifest.of_subset(subset, &self.verified_path(&subset.file)?)
        })
    }

    /// A manifest for reporting totals. That of a subset counts only the subset's own steps.
    pub fn totals(&self) -> Result<Arc<Manifest>> {
        let count = || self.manifest()?.totals_of_selected(|file| self.verified_path(file));
        if self.subset.is_some() {
            self.cached(&self.cached_totals, count)
        } else {
            self.manifest()
        }
    }

    fn cached(
        &self,
        cache: &ManifestCache,
        read: impl FnOnce() -> Result<Manifest>,
    ) -> Result<Arc<Manifest>> {
        let mut cached = lock(cache);
        let stamp = self.folder.stamp(Manifest::FILE)?;
        let manifest = match cached.take() {
            Some((cached_stamp, manifest)) if cached_stamp == stamp => manifest,
            _ => Arc::new(read()?),
        };
        *cached = Some((stamp, manifest.clone()));
        Ok(manifest)
    }

    pub fn corrections(&self) -> Result<Corrections> {
        self.folder.check_links(Correction::FOLDER)?;
        let mut corrections = Corrections::read(&self.folder.path)?;
        if self.subset.is_some() {
            corrections.keep_erasures_missing_from(&*self.manifest()?);
        }
        Ok(corrections)
    }

    /// The corpus as the curator's functions read it. Those follow any link, so this fails if one
    /// in the corpus's own folders leads out of the studio's.
    pub fn stored(&self) -> Result<playtrace_storage::Corpus> {
        let whole = self.subset.as_ref().map_or(self, |(_, whole)| whole).manifest()?;
        let folders: BTreeSet<&str> =
            whole.files().filter_map(|file| file.path.split('/').next()).collect();
        for folder in folders.into_iter().chain([Correction::FOLDER]) {
            self.folder.check_links(folder)?;
        }
        let location = Location::Disk(self.folder.path.clone());
        Ok(playtrace_storage::Corpus { location, subset: self.subset_name().map(Into::into) })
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
                has_audio: episode.audio.is_some(),
                footage: footage_digest(entry),
            });
            Ok(())
        })?;
        Ok(rows)
    }

    pub fn find_episode(&self, id: &str) -> Result<StoredEpisode> {
        let name = &self.folder.name;
        let unknown = || format!("{name} has no episode {id}; choose one of its episodes");
        let recording_id = Entry::id_from_episode(id).with_context(unknown)?;
        let manifest = self.manifest()?;
        let entry = manifest.recordings.iter().find(|entry| entry.id == recording_id);
        let entry = entry.with_context(unknown)?.clone();
        let mut episodes = self.episodes(&entry)?;
        let index = episodes.iter().position(|row| row.episode_id == id).with_context(unknown)?;
        let first: usize = episodes[..index].iter().map(|row| row.steps).sum();
        let row = episodes.swap_remove(index);
        Ok(StoredEpisode { entry, rows: first..first + row.steps, row })
    }

    /// The ids of the episodes before and after one, among those that have a selected step.
    pub fn neighbours(&self, episode: &StoredEpisode) -> Result<[Option<String>; 2]> {
        let StoredEpisode { entry, row, .. } = episode;
        let manifest = self.manifest()?;
        let with_steps = || manifest.recordings.iter().filter(|other| other.stats.episodes > 0);
        let earlier = with_steps().take_while(|other| other.id != entry.id).last();
        let later = with_steps().skip_while(|other| other.id != entry.id).nth(1);
        let selected_ids = |entry: Option<&Entry>| -> Result<Vec<String>> {
            let Some(entry) = entry else { return Ok(Vec::new()) };
            if entry.selected.is_none() {
                return Ok((0..entry.stats.episodes).map(|at| entry.episode_id(at)).collect());
            }
            let rows = self.episodes(entry)?;
            let spans = spans_by_episode(entry, &rows);
            let selected = rows.into_iter().zip(spans).filter(|(_, spans)| !spans.is_empty());
            Ok(selected.map(|(row, _)| row.episode_id).collect())
        };
        let own = selected_ids(Some(entry))?;
        let previous = own.iter().rfind(|id| **id < row.episode_id).cloned();
        let next = own.iter().find(|id| **id > row.episode_id).cloned();
        let first_later = selected_ids(later)?.into_iter().next();
        Ok([previous.or(selected_ids(earlier)?.pop()), next.or(first_later)])
    }
}

/// The runs of selected steps in each of a recording's `episodes`.
pub fn spans_by_episode(entry: &Entry, episodes: &[EpisodeRow]) -> Vec<Vec<Span>> {
    let mut end = 0;
    let spans = |episode: &EpisodeRow| {
        let first = end;
        end += episode.steps;
        let step = |row: u32| (row as usize).clamp(first, end) - first;
        let clamped = entry.selected_rows().map(|rows| [step(rows.start), step(rows.end)]);
        clamped.filter(|[from, to]| from < to).collect()
    };
    episodes.iter().map(spans).collect()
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
