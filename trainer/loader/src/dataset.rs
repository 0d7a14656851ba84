//! The step tables of some corpora, in 16 bytes a step, and 4 more for each axis or slot of state.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    ops::Range,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use playtrace_schemas::{
    Mode, Rate, Size,
    corpus::{self, Entry, Manifest, Split, SplitBy, flag, read_table, sha256_of},
};
use playtrace_storage::Location;
use playtrace_util::progress::Progress;
use rayon::prelude::*;

use crate::{Filter, Span, Video, slots::Slots, step_table::StepTable};

pub struct Dataset {
    pub rate: Rate,
    /// That of most of its pictures.
    pub size: Size,
    /// Changes whenever any step or picture does, and not when the corpora move.
    pub fingerprint: String,
    pub videos: Vec<Video>,
    pub episodes: Vec<Episode>,
    pub clips: Vec<Clip>,
    /// Some corpus asks that no tester be in two splits.
    pub splits_by_tester: bool,
    /// Steps, by the flag for which they were left out.
    pub left_out: BTreeMap<&'static str, u64>,
    /// Each set of keys and buttons that is ever held together.
    chords: Vec<Vec<String>>,
}

pub struct Episode {
    /// Of the corpus's episode that it is all or a part of, and the step of that at which it begins.
    pub id: String,
    pub first_step: usize,
    pub recording_id: String,
    pub tester: String,
    /// Its place among the corpora.
    pub corpus: usize,
    pub split: Split,
    pub task: String,
    pub start_ns: i64,
    pub rows: Vec<Row>,
    pub axes: Slots,
    pub state: Slots,
    pub(crate) video: usize,
    pub(crate) video_start: usize,
}

#[derive(Clone, Copy, Debug)]
pub struct Row {
    /// Raw counts, right and down.
    pub motion: [f32; 2],
    /// False if the source has only the pointer's travel. `motion` is then 0, and teaches nothing.
    pub has_motion: bool,
    /// `None` if the mode or the input is unknown: such a step teaches no action.
    pub mode: Option<Mode>,
    pub(crate) chord: u32,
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub episode: usize,
    pub step: usize,
}

impl Position {
    /// This step and those after it, `count` in all.
    pub fn onward(self, count: usize) -> impl Iterator<Item = Self> + Clone {
        (self.step..self.step + count).map(move |step| Self { step, ..self })
    }
}

/// What is kept while recordings are read.
#[derive(Default)]
struct Index {
    chords: HashMap<Vec<String>, u32>,
    /// For a corpus's episode: each of ours that is a part of it, and the step where that begins.
    parts: HashMap<(usize, String), Vec<Position>>,
}

impl Dataset {
    /// A recording that is in several of the corpora counts once, for the first.
    pub fn open(corpora: &[PathBuf], filter: &Filter, progress: &dyn Progress) -> Result<Self> {
        let places = corpora.iter().map(|path| Location::open(path)).collect::<Result<Vec<_>>>()?;
        Location::read_corpora(&places, |manifests| {
            Self::read(&places, manifests, filter, progress)
        })
    }

    fn read(
        places: &[Location],
        manifests: Vec<Manifest>,
        filter: &Filter,
        progress: &dyn Progress,
    ) -> Result<Self> {
        let corpora: &[PathBuf] = &places.iter().map(Location::name).collect::<Vec<_>>();
        let splits_by_tester = manifests.iter().any(|it| it.settings.split_by == SplitBy::Tester);
        let (mut entries, mut clip_tables) = (BTreeMap::new(), Vec::new());
        let mut sizes = vec![HashMap::new(); places.len()];
        let mut corrections = Vec::new();
        for (corpus, manifest) in manifests.into_iter().enumerate() {
            let (folder, place) = (&corpora[corpus], &places[corpus]);
            corrections.push(place.corrections()?);
            corrections[corpus].ensure_none_lost(&manifest, folder)?;
            manifest.unsearched_warning().inspect(|warning| progress.warn(warning));
            let Manifest { recordings, clips, .. } = manifest;
            if let Location::Remote(..) = place {
                sizes[corpus].extend(place.list()?);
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
            StepTable::read(&places[*corpus], entry, &corrections[*corpus], filter)
        };
        let tables: Vec<Result<StepTable>> = entries.par_iter().map(read).collect();
        for ((corpus, entry), table) in entries.iter().zip(tables) {
            let table = table?;
            content.extend(table.newly_excluded_ns.iter().map(|t_ns| format!(" {t_ns}")));
            dataset.add(*corpus, table, &mut index);
            dataset.videos.push(Video::of(&places[*corpus], &sizes[*corpus], entry)?);
        }
        dataset.fingerprint = sha256_of(content.as_bytes());
        for (corpus, table) in clip_tables.into_iter().enumerate() {
            let Some(table) = table.filter(|table| table.count > 0) else { continue };
            read_table(&places[corpus].verified(&table.file)?, |clip: corpus::Clip| {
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

    /// The keys and buttons that are down in a step.
    pub fn held(&self, row: &Row) -> &[String] {
        &self.chords[row.chord as usize]
    }

    pub fn all_keys(&self) -> BTreeSet<&String> {
        self.chords.iter().flatten().collect()
    }

    /// In how many of the steps of `spans` each key is down, if in any.
    pub fn steps_held(&self, spans: &[Span]) -> BTreeMap<&String, u64> {
        let (mut of_chords, mut of_keys) = (vec![0; self.chords.len()], BTreeMap::new());
        let rows = spans.iter().flat_map(|span| span.rows(self));
        rows.for_each(|row| of_chords[row.chord as usize] += 1);
        for (chord, steps) in self.chords.iter().zip(of_chords).filter(|(_, steps)| *steps > 0) {
            chord.iter().for_each(|key| *of_keys.entry(key).or_default() += steps);
        }
        of_keys
    }

    /// The index of the video that holds a step's picture, and the frame's number in it.
    pub fn frame_of(&self, at: Position) -> (usize, usize) {
        let episode = &self.episodes[at.episode];
        (episode.video, episode.video_start + at.step)
    }

    /// For the video that is to be the next.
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
    let (entries, blind): (Vec<_>, Vec<_>) =
        all.into_iter().partition(|entry| entry.video.is_some());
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

fn common_rate(entries: &[(usize, Entry)], corpora: &[PathBuf]) -> Result<Rate> {
    let rate = entries.iter().map(|(_, entry)| entry.rate).min().context("name a corpus")?;
    if let Some((corpus, other)) = entries.iter().find(|(_, entry)| entry.rate != rate) {
        bail!(
            "steps at {rate} Hz and {} Hz cannot train one model; even them, for each such input, with \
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
    pub(crate) fn sketched(recordings: &[(Split, &str)]) -> Self {
        let row = |mark| Row {
            motion: [0.0; 2],
            has_motion: true,
            mode: Some(Mode::gui_if(mark == 'G')),
            chord: 0,
        };
        let episode = |(video, (split, modes)): (usize, &(Split, &str))| Episode {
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
