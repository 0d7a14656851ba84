//! The step tables of some corpora, in 20 bytes a step.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use playtrace_schemas::{
    Mode, Rate,
    corpus::{self, Entry, Manifest, Split, Step, flag, read_table, sha256_of},
    progress::Progress,
};

use crate::Video;

/// The wheel turns too rarely to normalise as an axis, so each direction counts as a key.
const WHEEL_AWAY: &str = "wheel_away";
const WHEEL_TOWARD: &str = "wheel_toward";

pub struct Dataset {
    pub rate: Rate,
    /// Changes whenever any step or picture does, and not when the corpora move.
    pub fingerprint: String,
    pub videos: Vec<Video>,
    pub episodes: Vec<Episode>,
    /// Each set of keys and buttons that is ever held together.
    chords: Vec<Vec<String>>,
}

pub struct Episode {
    pub recording_id: String,
    pub split: Split,
    pub start_ns: i64,
    pub rows: Vec<Row>,
    video: usize,
    video_start: usize,
}

#[derive(Clone, Copy, Debug)]
pub struct Row {
    /// Raw counts, right and down.
    pub motion: [f32; 2],
    /// `None` if the mode or the input is unknown: such a step teaches no action.
    pub mode: Option<Mode>,
    chord: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub episode: usize,
    pub step: usize,
}

impl Dataset {
    /// A recording that is in several of the corpora counts once.
    pub fn open(corpora: &[PathBuf], progress: &dyn Progress) -> Result<Self> {
        let mut entries = BTreeMap::new();
        for folder in corpora {
            for entry in with_pictures(folder, progress)? {
                entries.entry(entry.id.clone()).or_insert((folder.as_path(), entry));
            }
        }
        let entries: Vec<(&Path, Entry)> = entries.into_values().collect();
        let content =
            entries.iter().flat_map(|(_, entry)| entry.video.iter().chain([&entry.steps]));
        let mut dataset = Self {
            rate: common_rate(&entries)?,
            fingerprint: sha256_of(
                content.map(|file| &*file.sha256).collect::<String>().as_bytes(),
            ),
            videos: Vec::new(),
            episodes: Vec::new(),
            chords: Vec::new(),
        };
        let mut chord_ids = HashMap::new();
        for (folder, entry) in &entries {
            dataset.add(folder, entry, &mut chord_ids)?;
        }
        Ok(dataset)
    }

    pub fn rows(&self, from: Position, count: usize) -> &[Row] {
        &self.episodes[from.episode].rows[from.step..][..count]
    }

    /// The keys and buttons that are down in a step.
    pub fn held(&self, row: &Row) -> &[String] {
        &self.chords[row.chord as usize]
    }

    pub fn all_keys(&self) -> BTreeSet<&String> {
        self.chords.iter().flatten().collect()
    }

    /// The index of the video that holds a step's picture, and the frame's number in it.
    pub fn frame_of(&self, at: Position) -> (usize, usize) {
        let episode = &self.episodes[at.episode];
        (episode.video, episode.video_start + at.step)
    }

    fn add(
        &mut self,
        folder: &Path,
        entry: &Entry,
        chord_ids: &mut HashMap<Vec<String>, u32>,
    ) -> Result<()> {
        let mut listed = HashMap::new();
        read_table(&entry.episodes.verified_in(folder)?, |episode: corpus::Episode| {
            listed.insert(episode.episode_id.clone(), episode);
            Ok(())
        })?;
        let path = entry.steps.verified_in(folder)?;
        let damaged = || {
            format!("{} does not match its episodes; curate {} again", path.display(), entry.source)
        };
        let (mut expected, mut goes_on) = (0, false);
        read_table(&path, |step: Step| {
            let listed = listed.get(&step.episode_id).with_context(damaged)?;
            let frame = listed.video_start.with_context(damaged)? as usize + step.step as usize;
            let is_in_order = step.step == 0 || step.step == expected;
            ensure!(is_in_order && (frame as u64) < entry.stats.steps, damaged());
            expected = step.step + 1;
            // Nothing is spliced: what follows an excluded span is an episode of its own.
            let is_next = std::mem::replace(&mut goes_on, !step.has_flag(flag::EXCLUDED));
            if !goes_on {
                return Ok(());
            }
            if step.step == 0 || !is_next {
                self.episodes.push(Episode {
                    recording_id: entry.id.clone(),
                    split: listed.split,
                    start_ns: step.t_ns,
                    rows: Vec::new(),
                    video: self.videos.len(),
                    video_start: frame,
                });
            }
            let episode = self.episodes.last_mut().with_context(damaged)?;
            let motion = [step.mouse_dx as f32, step.mouse_dy as f32];
            let mode = step.mode.filter(|_| !step.has_flag(flag::MISSING_INPUT));
            let chord = *chord_ids.entry(chord_of(step)).or_insert_with_key(|chord| {
                self.chords.push(chord.clone());
                self.chords.len() as u32 - 1
            });
            episode.rows.push(Row { motion, mode, chord });
            Ok(())
        })?;
        self.videos.push(Video::of(folder, entry)?);
        Ok(())
    }
}

fn chord_of(step: Step) -> Vec<String> {
    let wheel = (step.wheel != 0.0)
        .then(|| if step.wheel > 0.0 { WHEEL_AWAY } else { WHEEL_TOWARD }.into());
    step.keys.into_iter().chain(step.buttons).chain(wheel).collect()
}

fn with_pictures(folder: &Path, progress: &dyn Progress) -> Result<Vec<Entry>> {
    let (entries, blind): (Vec<_>, Vec<_>) =
        Manifest::open(folder)?.recordings.into_iter().partition(|entry| entry.video.is_some());
    let folder = folder.display();
    match (entries.len(), blind.len()) {
        (0, 0) => bail!(
            "{folder} is an empty corpus; add to it with `playtrace curate INPUT --out {folder}`"
        ),
        (0, _) => bail!("{folder} has no video to learn from; curate recordings that have some"),
        (_, 0) => {}
        (_, blind) => {
            progress.note(&format!("{folder}: recordings left out for having no video: {blind}"))
        }
    }
    Ok(entries)
}

fn common_rate(entries: &[(&Path, Entry)]) -> Result<Rate> {
    let rate = entries.iter().map(|(_, entry)| entry.rate).min().context("name a corpus")?;
    if let Some((folder, other)) = entries.iter().find(|(_, entry)| entry.rate != rate) {
        bail!(
            "steps at {rate} Hz and {} Hz cannot train one model; even them, for each such input, with \
             `playtrace curate {:?} --out {folder:?} --rate {rate}`",
            other.rate,
            other.source
        );
    }
    Ok(rate)
}

#[cfg(test)]
impl Dataset {
    /// One recording for each string: `G` is a GUI step, any other character gameplay.
    pub(crate) fn sketched(recordings: &[(Split, &str)]) -> Self {
        let row = |mark| Row { motion: [0.0; 2], mode: Some(Mode::gui_if(mark == 'G')), chord: 0 };
        let episode = |(video, (split, modes)): (usize, &(Split, &str))| Episode {
            recording_id: video.to_string(),
            split: *split,
            start_ns: 7,
            rows: modes.chars().map(row).collect(),
            video,
            video_start: 0,
        };
        let episodes = recordings.iter().enumerate().map(episode).collect();
        let chords = vec![vec!["KeyW".into()]];
        Self {
            rate: Rate::hz(20),
            fingerprint: String::new(),
            videos: Vec::new(),
            episodes,
            chords,
        }
    }
}
