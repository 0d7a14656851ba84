//! The step tables of some corpora in memory. A step takes 16 bytes, 4 more for each gamepad
//! axis or slot of state, and 8 more for a pointer.

pub mod episode;
pub mod filter;
mod step_table;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    ops::Range,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use playtrace_schemas::{
    Rate, Size,
    checksum::sha256_of,
    corpus::{self, Entry, Manifest, SplitBy, flag, read_table},
};
use playtrace_storage::Location;
use playtrace_util::progress::Progress;
use rayon::prelude::*;

use self::{
    episode::{Episode, Position, Row, Slots, Span},
    filter::Filter,
    step_table::StepTable,
};
use crate::video::{self, Video};

pub struct Dataset {
    pub rate: Rate,
    /// The size of most of the pictures.
    pub size: Size,
    /// Changes whenever any step or picture does, and not when the corpora move.
    pub fingerprint: String,
    pub videos: Vec<Video>,
    pub episodes: Vec<Episode>,
    pub clips: Vec<Clip>,
    /// Whether any of the corpora is split by tester.
    pub splits_by_tester: bool,
    /// The number of steps that were left out, by the flag that caused it.
    pub left_out: BTreeMap<&'static str, u64>,
    /// Each set of keys and buttons that is ever held together.
    chords: Vec<Vec<String>>,
}

/// Steps that lead up to an event.
#[derive(Clone, Debug)]
pub struct Clip {
    pub episode: usize,
    pub steps: Range<usize>,
    pub anchor: usize,
    pub event: String,
    pub task: String,
}

/// The lookup tables that are needed only while recordings are read.
#[derive(Default)]
struct Index {
    chords: HashMap<Vec<String>, u32>,
    /// For each episode of a corpus, its pieces in the dataset, and the step at which each begins.
    parts: HashMap<(usize, String), Vec<Position>>,
}

impl Dataset {
    /// Opens corpora. A recording that is in several of them counts once, as the first one's.
    pub fn open(corpora: &[PathBuf], filter: &Filter, progress: &dyn Progress) -> Result<Self> {
        let locations =
            corpora.iter().map(|path| Location::open(path)).collect::<Result<Vec<_>>>()?;
        Location::read_corpora(&locations, |manifests| {
            Self::read(&locations, manifests, filter, progress)
        })
    }

    fn read(
        locations: &[Location],
        manifests: Vec<Manifest>,
        filter: &Filter,
        progress: &dyn Progress,
    ) -> Result<Self> {
        let corpora: &[PathBuf] = &locations.iter().map(Location::name).collect::<Vec<_>>();
        let splits_by_tester =
            manifests.iter().any(|corpus| corpus.settings.split_by == SplitBy::Tester);
        let mut entries = BTreeMap::new();
        let mut clip_tables = Vec::new();
        let mut sizes = vec![HashMap::new(); locations.len()];
        let mut corrections = Vec::new();
        for (corpus, manifest) in manifests.into_iter().enumerate() {
            let folder = &corpora[corpus];
            let location = &locations[corpus];
            corrections.push(location.corrections()?);
            corrections[corpus].ensure_none_lost(&manifest, folder)?;
            manifest.unsearched_warning().inspect(|warning| progress.warn(warning));
            let Manifest { recordings, clips, .. } = manifest;
            if let Location::Remote(..) = location {
                sizes[corpus].extend(location.list()?);
            }
            clip_tables.push(clips);
            for entry in with_pictures(folder, recordings, progress)? {
                entries.entry(entry.id.clone()).or_insert((corpus, entry));
            }
        }
        filter.check(entries.values().map(|(_, entry)| entry))?;
        let entries: Vec<_> =
            entries.into_values().filter(|(_, entry)| filter.keeps(entry)).collect();
        let mut content: String = entries
            .iter()
            .flat_map(|(_, entry)| entry.video.iter().chain([&entry.steps]))
            .map(|file| &*file.sha256)
            .collect();
        let mut dataset = Self {
            rate: common_rate(&entries, corpora)?,
            size: commonest_size(&entries),
            fingerprint: String::new(),
            splits_by_tester,
            left_out: BTreeMap::new(),
            videos: Vec::new(),
            episodes: Vec::new(),
            clips: Vec::new(),
            chords: Vec::new(),
        };
        let mut index = Index::default();
        let read = |(corpus, entry): &(usize, Entry)| {
            StepTable::read(&locations[*corpus], entry, &corrections[*corpus], filter)
        };
        let tables: Vec<Result<StepTable>> = entries.par_iter().map(read).collect();
        for ((corpus, entry), table) in entries.iter().zip(tables) {
            let table = table?;
            content.extend(table.newly_excluded_ns.iter().map(|t_ns| format!(" {t_ns}")));
            dataset.add(*corpus, table, &mut index);
            dataset.videos.push(Video::new(&locations[*corpus], &sizes[*corpus], entry)?);
        }
        dataset.fingerprint = sha256_of(content.as_bytes());
        for (corpus, table) in clip_tables.into_iter().enumerate() {
            let Some(table) = table.filter(|table| table.count > 0) else { continue };
            read_table(&locations[corpus].verified(&table.file)?, |clip: corpus::Clip| {
                let parts = index.parts.get(&(corpus, clip.episode_id.clone()));
                dataset.add_clip(clip, parts.map_or(&[], Vec::as_slice));
                Ok(())
            })?;
        }
        Ok(dataset)
    }

    /// One sentence on the steps that were left out, if any were.
    pub fn describe_left_out(&self) -> Option<String> {
        let total: u64 = self.left_out.values().sum();
        let counts: Vec<String> =
            self.left_out.iter().map(|(reason, steps)| format!("{reason} {steps}")).collect();
        let has_default = flag::left_out_by_default().any(|name| self.left_out.contains_key(name));
        let remedy = if has_default { "; keep_flags names those to use all the same" } else { "" };
        (total > 0).then(|| format!("steps left out: {total} ({}){remedy}", counts.join(", ")))
    }

    pub fn row(&self, at: Position) -> &Row {
        &self.episodes[at.episode].rows[at.step]
    }

    pub(crate) fn rows(&self, span: &Span) -> &[Row] {
        &self.episodes[span.episode].rows[span.steps.clone()]
    }

    /// A span for each whole episode.
    pub fn spans(&self) -> impl Iterator<Item = Span> {
        let lengths = self.episodes.iter().map(|episode| episode.rows.len());
        lengths.enumerate().map(|(episode, length)| Span { episode, steps: 0..length })
    }

    /// The keys and buttons that are down in a step.
    pub fn held(&self, row: &Row) -> &[String] {
        &self.chords[row.chord as usize]
    }

    pub fn all_keys(&self) -> BTreeSet<&String> {
        self.chords.iter().flatten().collect()
    }

    /// In how many of the steps of `spans` each key is down, if in any.
    pub fn steps_held(&self, spans: &[Span]) -> BTreeMap<&String, u64> {
        let mut by_chord = vec![0; self.chords.len()];
        let mut by_key = BTreeMap::new();
        let rows = spans.iter().flat_map(|span| self.rows(span));
        rows.for_each(|row| by_chord[row.chord as usize] += 1);
        for (chord, steps) in self.chords.iter().zip(by_chord).filter(|(_, steps)| *steps > 0) {
            chord.iter().for_each(|key| *by_key.entry(key).or_default() += steps);
        }
        by_key
    }

    /// The index of the video that holds a step's picture, and the frame's number in it.
    pub fn frame_of(&self, at: Position) -> (usize, usize) {
        let episode = &self.episodes[at.episode];
        (episode.video, episode.video_start + at.step)
    }

    /// Fills `rgb` with the pictures of `steps`, one after another.
    pub fn write_pictures(&self, steps: &[Position], size: Size, rgb: &mut [u8]) -> Result<()> {
        assert_eq!(rgb.len(), steps.len() * size.pixels() * 3);
        video::read_in_parallel(&self.videos, steps.iter().map(|&at| self.frame_of(at)), size, rgb)
    }

    /// The least and the greatest value of each slot that has any in `spans`.
    pub(crate) fn slot_ranges(
        &self,
        spans: &[Span],
        field: fn(&Episode) -> &Slots,
    ) -> BTreeMap<String, [f32; 2]> {
        let mut ranges = BTreeMap::new();
        for span in spans {
            let slots = field(&self.episodes[span.episode]);
            for (slot, name) in slots.names().iter().enumerate() {
                let values = span.steps.clone().filter_map(|step| slots.at(step, slot));
                let points = values.map(|value| [value; 2]).chain(ranges.get(name).copied());
                let range = points.reduce(|a, b| [a[0].min(b[0]), a[1].max(b[1])]);
                ranges.extend(range.map(|range| (name.clone(), range)));
            }
        }
        ranges
    }

    /// Adds a recording's steps. Its video must be the next to be added.
    fn add(&mut self, corpus: usize, table: StepTable, index: &mut Index) {
        for (reason, steps) in table.left_out {
            *self.left_out.entry(reason).or_default() += steps;
        }
        let mut numbers = vec![0; table.chords.len()];
        for (chord, local) in table.chords {
            numbers[local as usize] = *index.chords.entry(chord).or_insert_with_key(|chord| {
                self.chords.push(chord.clone());
                self.chords.len() as u32 - 1
            });
        }
        for mut episode in table.parts {
            let part = Position { episode: self.episodes.len(), step: episode.first_step };
            index.parts.entry((corpus, episode.id.clone())).or_default().push(part);
            episode.rows.iter_mut().for_each(|row| row.chord = numbers[row.chord as usize]);
            self.episodes.push(Episode { corpus, video: self.videos.len(), ..episode });
        }
    }

    /// Keeps as much of a clip as is in one piece with its anchor.
    fn add_clip(&mut self, clip: corpus::Clip, parts: &[Position]) {
        let corpus::Clip { start, steps, anchor, event, task, .. } = clip;
        let Some(part) = parts.iter().rfind(|part| part.step <= anchor as usize) else { return };
        let length = self.episodes[part.episode].rows.len();
        let [start, end, anchor] = [start, start.saturating_add(steps), anchor]
            .map(|step| (step as usize).saturating_sub(part.step).min(length));
        if anchor < length {
            self.clips.push(Clip { episode: part.episode, steps: start..end, anchor, event, task });
        }
    }
}

fn with_pictures(folder: &Path, all: Vec<Entry>, progress: &dyn Progress) -> Result<Vec<Entry>> {
    let (entries, no_video): (Vec<_>, Vec<_>) =
        all.into_iter().partition(|entry| entry.video.is_some());
    let folder = folder.display();
    match (entries.len(), no_video.len()) {
        (0, 0) => bail!(
            "{folder} is an empty corpus; add to it with `playtrace curate INPUT --out {folder}`"
        ),
        (0, _) => bail!("{folder} has no video to learn from; curate recordings that have some"),
        (_, 0) => {}
        (_, no_video) => {
            progress.note(&format!("{folder}: recordings left out for having no video: {no_video}"))
        }
    }
    Ok(entries)
}

fn common_rate(entries: &[(usize, Entry)], corpora: &[PathBuf]) -> Result<Rate> {
    let rate = entries.iter().map(|(_, entry)| entry.rate).min().context("name a corpus")?;
    if let Some((corpus, other)) = entries.iter().find(|(_, entry)| entry.rate != rate) {
        bail!(
            "steps at {rate} Hz and {} Hz cannot train one model; curate each such input again, with \
             `playtrace curate {:?} --out {:?} --rate {rate}`",
            other.rate,
            other.source,
            corpora[*corpus]
        );
    }
    Ok(rate)
}

fn commonest_size(entries: &[(usize, Entry)]) -> Size {
    let mut steps = BTreeMap::<_, u64>::new();
    for (_, Entry { size, stats, .. }) in entries {
        *steps.entry((size.width, size.height)).or_default() += stats.steps;
    }
    let most = steps.into_iter().max_by_key(|(_, steps)| *steps);
    most.map_or(corpus::DEFAULT_SIZE, |((width, height), _)| Size::new(width, height))
}

#[cfg(test)]
impl Dataset {
    /// One recording for each string: `G` is a GUI step, any other character gameplay.
    pub(crate) fn sketched(recordings: &[(corpus::Split, &str)]) -> Self {
        let row = |mark| Row {
            motion: [0.0; 2],
            has_motion: true,
            mode: Some(playtrace_schemas::Mode::gui_if(mark == 'G')),
            chord: 0,
        };
        let episode = |(video, (split, modes)): (usize, &(corpus::Split, &str))| Episode {
            id: video.to_string(),
            first_step: 0,
            recording_id: video.to_string(),
            tester: String::new(),
            corpus: 0,
            split: *split,
            task: String::new(),
            start_ns: 7,
            rows: modes.chars().map(row).collect(),
            axes: Slots::default(),
            state: Slots::default(),
            pointers: Vec::new(),
            video,
            video_start: 0,
        };
        Self {
            rate: Rate::hz(20),
            size: corpus::DEFAULT_SIZE,
            fingerprint: String::new(),
            videos: Vec::new(),
            episodes: recordings.iter().enumerate().map(episode).collect(),
            clips: Vec::new(),
            splits_by_tester: false,
            left_out: BTreeMap::new(),
            chords: vec![vec!["KeyW".into()]],
        }
    }
}
